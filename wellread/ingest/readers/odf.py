"""OpenDocument texts, presentations and drawings, zipped or flat."""

import base64
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import model
from wellread.ingest.readers.office.equations import mathml
from wellread.ingest.readers.office.render import (
    Box,
    Slide,
    SlideShape,
    grouped,
    in_reading_order,
    render_document,
    render_slides,
)
from wellread.ingest.readers.office.styles import (
    BULLET,
    PLAIN,
    ListCounters,
    ListLevel,
    TextStyle,
    level_of_paragraph,
    level_of_style,
    style_chain,
)
from wellread.ingest.readers.office.xml import (
    Element,
    ZipPackage,
    attribute,
    child,
    children,
    descendants,
    integer,
    name_of,
    open_package,
    parse,
)
from wellread.ingest.readers.source import Source

_LENGTH = re.compile(r"(-?[0-9]*\.?[0-9]+)(cm|mm|in|pt|pc|px)")
_POINTS = {"cm": 28.35, "mm": 2.835, "in": 72, "pt": 1, "pc": 12, "px": 0.75}
_OUTLINE = "\0"  # stands for the name of the list style that numbers headings
_SHAPES = {"frame", "g", "custom-shape", "rect", "ellipse", "circle", "line", "connector", "caption", "measure"}
_SHAPES |= {"polygon", "polyline", "regular-polygon", "path"}
_UNSEEN = {"", "tracked-changes", "annotation", "forms", "number", "ruby-text", "script", "hidden-paragraph", "shapes"}
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_MOST_EMPTY_CELLS = 64  # a sheet's rows end in thousands


def read(source: Source) -> Document:
    if source.data and not source.data.startswith(b"PK"):
        whole = parse(source.data)
        return _read(source, None, whole, whole)
    with open_package(source) as package:
        package.refuse_encrypted_odf()
        content = parse(package.read("content.xml"))
        return _read(source, package, content, parse(package.read("styles.xml")) if "styles.xml" in package else None)


def _read(source: Source, package: ZipPackage | None, content: Element, common: Element | None) -> Document:
    if (body := child(content, "body", "*")) is None:
        raise UnreadableError(DAMAGED)
    styles = _OdfStyles(common, content)
    if name_of(body) in ("presentation", "drawing"):
        pages = list(children(body, "page"))
        source.count_pages(len(pages))
        footers = {attribute(each, "name"): each.text or "" for each in children(body, "footer-decl")}
        reader = _OdfReader(source, package, styles, has_bullets=False)
        return render_slides(source, (_slide(page, reader, styles, footers) for page in pages))
    if name_of(body) != "text":
        raise UnreadableError(f"an OpenDocument {name_of(body)} is not supported; export it as PDF")
    items = _OdfReader(source, package, styles).blocks(body)
    in_margins = _OdfReader(source, package, _OdfStyles(common, common))
    margins = [item for each in styles.margins() for item in in_margins.blocks(each)]
    return render_document(source, items, margins)


class _OdfStyles:
    def __init__(self, common: Element | None, own: Element | None) -> None:
        sections = child(common, "styles"), child(own, "automatic-styles")
        self._masters = child(common, "master-styles")
        self._styles = {
            (attribute(style, "family"), attribute(style, "name")): style
            for section in sections
            for style in children(section, "style")
        }
        self._lists = {attribute(each, "name"): _levels(each) for at in sections for each in children(at, "list-style")}
        self._lists[_OUTLINE] = _levels(child(sections[0], "outline-style"))
        self._settings: dict[tuple[str, str, str], str | None] = {}
        self._headings: dict[str, int | None] = {}

    def setting(self, family: str, style: str, name: str) -> str | None:
        if (key := (family, style, name)) not in self._settings:
            holders = (holder for each in reversed(self._chain(family, style)) for holder in (each, *each))
            values = (value for holder in holders for key, value in holder.items() if key.endswith("}" + name))
            self._settings[key] = next(values, None)
        return self._settings[key]

    def level(self, style: str) -> int | None:
        if style not in self._headings:
            level = None
            for each in self._chain("paragraph", style):
                if name_of(each.getparent()) == "styles":  # type: ignore[arg-type]  # not one paragraph's own changes
                    name = attribute(each, "name").replace("_20_", " ")
                    is_stated = attribute(each, "default-outline-level", "-") != "-"
                    level = level_of_style(name, integer(each, "default-outline-level") if is_stated else None, level)
            self._headings[style] = level
        return self._headings[style]

    def list_levels(self, name: str) -> dict[int, ListLevel]:
        return self._lists.get(name, {})

    def margins(self) -> Iterator[Element]:
        """The headers and footers that are switched on."""
        for master in children(self._masters, "master-page"):
            for each in master:
                if name_of(each).startswith(("header", "footer")) and attribute(each, "display") != "false":
                    yield each

    def _chain(self, family: str, name: str) -> list[Element]:
        def parent_of(each: str) -> str | None:
            return attribute(self._styles.get((family, each)), "parent-style-name") or None

        return [self._styles[family, each] for each in style_chain(name, parent_of) if (family, each) in self._styles]


def _levels(style: Element | None) -> dict[int, ListLevel]:
    levels = {}
    for rule in () if style is None else style:
        if name_of(rule) in ("list-level-style-number", "outline-level-style"):
            level = min(max(integer(rule, "level", 1), 1), 10)
            first = max(level - integer(rule, "display-levels", 1), 0) + 1
            counts = ".".join(f"%{at}" for at in range(first, min(level, 9) + 1))
            if not (form := attribute(rule, "num-format")):
                counts = ""
            pattern = re.sub(r"(%\d)%", r"\1", attribute(rule, "num-list-format"))
            pattern = pattern or attribute(rule, "num-prefix") + counts + attribute(rule, "num-suffix")
            style_ = form.partition(",")[0] if form[:1] in "aAiI0" else "1"
            levels[level - 1] = ListLevel(style_, pattern, integer(rule, "start-value", 1))
    return levels


@dataclass(frozen=True)
class _OpenList:
    identity: Hashable
    style: str
    depth: int


class _OdfReader:
    """Reads text with its lists, tables and frames."""

    def __init__(
        self,
        source: Source,
        package: ZipPackage | None,
        styles: _OdfStyles,
        *,
        has_bullets: bool = True,
        in_object: bool = False,
    ) -> None:
        self._source, self._package, self._styles, self._has_bullets = source, package, styles, has_bullets
        self._counters = ListCounters()
        self._lists: dict[tuple[str, str], Hashable] = {}
        self._text_styles: dict[tuple[str, str, TextStyle], TextStyle] = {}
        self._in_an_object = in_object
        self._deleted: dict[str, str] = {}  # a tracked deletion is kept apart from its place

    def blocks(
        self, elements: Iterable[Element], around: _OpenList | None = None, label: str | None = None
    ) -> list[model.Item]:
        """In a list item, `label` is the bullet or number of its first paragraph."""
        items: list[model.Item] = []
        for element in elements:
            name = name_of(element)
            if name in ("p", "h"):
                items += self._paragraph(element, label)
                label = label and ""
            elif name in ("list", "numbered-paragraph"):
                items += self._list(element, around)
            elif name == "table":
                items.append(model.OfficeTable(list(self._rows(element))))
            elif name in _SHAPES:
                items += self.drawing(element)
            elif name == "tracked-changes":
                self._deleted |= {attribute(region, "id"): _deleted_text(region) for region in element}
            elif name not in _UNSEEN and not name.endswith("-source") and attribute(element, "display") != "none":
                items += self.blocks(element)
            self._source.progress()
        return items

    def drawing(self, shape: Element) -> list[model.Item]:
        """A frame may hold the same thing in several forms, the best first."""
        if name_of(shape) != "frame":
            return self.blocks(shape)
        for form in shape:
            if (name := name_of(form)) in ("text-box", "table"):
                return self.blocks([form])
            if name == "object" and not self._in_an_object:
                return self._object(form)
            if name == "object-ole":
                return [model.EmbeddedObject()]
            if name == "image":
                described = (each.text for part in ("desc", "title") for each in shape.iterchildren("{*}" + part))
                picture = model.Picture(
                    next(filter(None, described), ""), partial(self._image, form), attribute(form, "href")
                )
                return [picture, *self.blocks(form)]
        return []

    def _image(self, image: Element) -> bytes:
        if (inline := child(image, "binary-data")) is not None:
            return base64.b64decode(inline.text or "")
        path = attribute(image, "href")
        return self._package.read(path) if self._package and path in self._package else b""

    def _object(self, reference: Element) -> list[model.Item]:
        """A formula, a chart with the table of its data, or a sheet."""
        path = attribute(reference, "href") + "/content.xml"
        is_apart = self._package and path != "/content.xml" and path in self._package
        root = parse(self._package.read(path)) if self._package and is_apart else reference
        body = next(descendants(root, "body", "math"), None)
        if body is None:
            return [model.EmbeddedObject()]
        if name_of(body) == "math":
            return model.paragraph_of(mathml(body))
        return _OdfReader(self._source, None, _OdfStyles(None, body.getparent()), in_object=True).blocks(body)

    def _paragraph(self, paragraph: Element, label: str | None) -> list[model.Item]:
        style, builder = attribute(paragraph, "style-name"), model.ParagraphBuilder()
        self._inline(paragraph, builder, self._text_style("paragraph", style, PLAIN))
        outline = integer(paragraph, "outline-level", 1) if name_of(paragraph) == "h" else None
        is_numbered = attribute(paragraph, "is-list-header") != "true" and label is None
        if outline and is_numbered and self._styles.setting("paragraph", style, "list-style-name") != "":
            if attribute(paragraph, "restart-numbering") == "true":
                self._counters.restart(_OUTLINE, outline - 1, integer(paragraph, "start-value", 1))
            label = self._counters.next_label(_OUTLINE, self._styles.list_levels(_OUTLINE), min(outline, 10) - 1)
        return builder.finish(level_of_paragraph(outline, self._styles.level(style)), label or "")

    def _inline(self, parent: Element, builder: model.ParagraphBuilder, text_style: TextStyle) -> None:
        def add(text: str | None) -> None:
            if text:
                builder.add(re.sub("[\t\r\n]", " ", text), text_style)

        add(parent.text)
        for element in parent:
            name = name_of(element)
            if name in _CHARACTERS:
                builder.add(_CHARACTERS[name])
            elif name in ("page-number", "page-count"):
                builder.add_page_number()
            elif name == "note":
                content = self.blocks(element.iterchildren("{*}note-body"))
                note = model.Footnote(content, attribute(element, "note-class") == "endnote")
                builder.add_note(note, is_struck=text_style.is_struck)
            elif name in _SHAPES:
                self._anchor(element, builder)
            elif name == "change":
                builder.add(self._deleted.get(attribute(element, "change-id"), ""), TextStyle(is_deleted=True))
            elif name not in _UNSEEN and attribute(element, "is-hidden") != "true":
                self._inline(element, builder, self._text_style("text", attribute(element, "style-name"), text_style))
            add(element.tail)

    def _anchor(self, shape: Element, builder: model.ParagraphBuilder) -> None:
        items = self.drawing(shape)
        if child(shape, "object") is not None and len(items) == 1 and isinstance(items[0], model.OfficeParagraph):
            builder.add(items[0].text)  # a formula is part of its sentence
        else:
            builder.anchor(items)

    def _text_style(self, family: str, style: str, outer: TextStyle) -> TextStyle:
        if (key := (family, style, outer)) not in self._text_styles:
            text_style, setting = outer, partial(self._styles.setting, family, style)
            if display := setting("display"):
                text_style = replace(text_style, is_hidden=display == "none")
            if position := setting("text-position"):
                text_style = replace(text_style, is_raised=bool(re.match("super|[1-9]", position)))
            if line := setting("text-line-through-style") or setting("text-line-through-type"):
                text_style = replace(text_style, is_struck=line != "none")
            self._text_styles[key] = replace(text_style, font=setting("font-name") or text_style.font)
        return self._text_styles[key]

    def _list(self, element: Element, around: _OpenList | None) -> Iterator[model.Item]:
        own = self._open_list(element, around)
        levels = self._styles.list_levels(own.style)
        for item in [element] if name_of(element) == "numbered-paragraph" else element:
            label = ""
            first = next(item.iterchildren("{*}p", "{*}h", "{*}list"), None)
            if name_of(item) != "list-header" and first is not None and name_of(first) != "list":
                if attribute(item, "start-value"):
                    self._counters.restart(own.identity, own.depth, integer(item, "start-value"))
                if self._has_bullets or any(first.itertext()):
                    label = self._counters.next_label(own.identity, levels, own.depth)
            yield from self.blocks(item, own, "" if label == BULLET and not self._has_bullets else label)

    def _open_list(self, element: Element, around: _OpenList | None) -> _OpenList:
        style = attribute(element, "style-name")
        if around:
            return _OpenList(around.identity, style or around.style, around.depth + 1)
        first = attribute(next(descendants(element, "p", "h"), None), "style-name")
        style = style or self._styles.setting("paragraph", first, "list-style-name") or ""
        identity = self._lists.get(("id", attribute(element, "continue-list") or attribute(element, "list-id") or "-"))
        if not identity and attribute(element, "continue-numbering") == "true":
            identity = self._lists.get(("style", style))
        identity = identity or object()
        self._lists["id", attribute(element, "id") or attribute(element, "list-id")] = identity
        self._lists["style", style] = identity
        return _OpenList(identity, style, min(max(integer(element, "level", 1), 1), 10) - 1)

    def _rows(self, parent: Element) -> Iterator[list[model.OfficeCell]]:
        for element in parent:
            if (name := name_of(element)) == "table-row":
                row = self._cells(element)
                content = [item for cell in row for item in cell.content]
                times = self._times(element, "number-rows-repeated", content, len(row)) if content else 1
                yield from [row] * times
            elif name in ("table-rows", "table-header-rows", "table-row-group"):
                yield from self._rows(element)

    def _cells(self, row: Element) -> list[model.OfficeCell]:
        cells: list[model.OfficeCell] = []
        column = 0
        for element in row.iterchildren("{*}table-cell", "{*}covered-table-cell"):
            is_covered = name_of(element) == "covered-table-cell"
            content = [] if is_covered else self.blocks(element)
            width = max(integer(element, "number-columns-spanned"), 1)
            for _ in range(self._times(element, "number-columns-repeated", content, 1)):
                if not (is_covered and cells and cells[-1].right > column):
                    cells.append(model.OfficeCell(content, column, column + width, is_covered))
                column += 1
        return cells

    def _times(self, element: Element, name: str, content: list[model.Item], cells: int) -> int:
        """How often to repeat a row or a cell. Only plain text is repeated, since nested repeats would multiply."""
        if (times := integer(element, name, 1)) <= 1:
            return 1
        texts = [item.text for item in content if isinstance(item, model.OfficeParagraph) and not item.notes]
        if len(texts) < len(content):
            return 1
        times = times if content else min(times, _MOST_EMPTY_CELLS)
        self._source.count_unpacked(times * (200 * cells + sum(map(len, texts))))
        return times


def _deleted_text(region: Element) -> str:
    parts = (each for deletion in children(region, "deletion") for each in deletion if name_of(each) != "change-info")
    return " ".join("".join(map(str, each.itertext())) for each in parts)


def _slide(page: Element, reader: _OdfReader, styles: _OdfStyles, footers: dict[str, str]) -> Slide:
    slide = Slide(is_hidden=styles.setting("drawing-page", attribute(page, "style-name"), "visibility") == "hidden")
    slide.shapes += list(_shapes(page, reader, slide))
    if footer := footers.get(attribute(page, "use-footer-name")):
        slide.footers.append(model.OfficeParagraph(model.visible_text(footer)))
    for notes in children(page, "notes"):
        slide.notes += in_reading_order(list(_shapes(notes, reader, Slide())))
    return slide


def _shapes(elements: Iterable[Element], reader: _OdfReader, slide: Slide) -> Iterator[SlideShape]:
    """Titles and footers go to `slide` instead."""
    for element in elements:
        name = name_of(element)
        if name in ("g", "a"):
            yield grouped(list(_shapes(element, reader, slide)))
        elif name in _SHAPES and attribute(element, "display") != "none":
            content: list[model.Item] = model.without_headings(reader.drawing(element))
            if (role := attribute(element, "class")) == "title":
                slide.add_title(SlideShape(content, _box(element)))
            elif role in ("footer", "header", "date-time"):
                slide.footers += content
            elif role != "page-number":
                yield SlideShape(content, _box(element))


def _box(shape: Element) -> Box | None:
    """A rotated shape has its place in its transform."""
    corner = f"{attribute(shape, 'x')} {attribute(shape, 'y')}".strip() or attribute(shape, "transform")
    written = f"{corner[-200:]} {attribute(shape, 'width')[:50]} {attribute(shape, 'height')[:50]}"
    lengths = [float(amount) * _POINTS[unit] for amount, unit in _LENGTH.findall(written)]
    if len(lengths) != 4:
        return None
    left, top, width, height = lengths
    return left, top, left + width, top + height
