"""The text of an OpenDocument file, with its lists, tables and frames."""

import base64
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from wellread.ingest.readers.odf.styles import OUTLINE, Styles
from wellread.ingest.readers.office.content import Cell, Embedded, Item, Note, Paragraph, Picture, Runs, Table
from wellread.ingest.readers.office.elements import Element, attribute, child, descendants, integer, name_of, parse
from wellread.ingest.readers.office.equations import mathml
from wellread.ingest.readers.office.headings import level_of_paragraph
from wellread.ingest.readers.office.numbering import BULLET, Counters
from wellread.ingest.readers.office.package import Archive
from wellread.ingest.readers.source import Source

SHAPES = {"frame", "g", "custom-shape", "rect", "ellipse", "circle", "line", "connector", "caption", "measure"}
SHAPES |= {"polygon", "polyline", "regular-polygon", "path"}
_UNSEEN = {"", "tracked-changes", "annotation", "forms", "number", "ruby-text", "script", "hidden-paragraph", "shapes"}
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_MOST_EMPTY_CELLS = 64  # a sheet's rows end in thousands


@dataclass(frozen=True)
class _List:
    identity: Hashable
    style: str
    depth: int


@dataclass(frozen=True)
class _Look:
    is_hidden: bool = False
    is_raised: bool = False
    font: str = ""
    is_struck: bool = False


class Story:
    def __init__(self, source: Source, archive: Archive | None, styles: Styles, *, has_bullets: bool = True) -> None:
        self._source, self._archive, self._styles, self._has_bullets = source, archive, styles, has_bullets
        self._counters, self._lists = Counters(), dict[tuple[str, str], Hashable]()
        self._looks: dict[tuple[str, str, _Look], _Look] = {}
        self._in_an_object = False

    def blocks(self, elements: Iterable[Element], around: _List | None = None, label: str | None = None) -> list[Item]:
        """`label` is the first paragraph's, in an item of a list."""
        items: list[Item] = []
        for element in elements:
            name = name_of(element)
            if name in ("p", "h"):
                items += self._paragraph(element, label)
                label = label and ""
            elif name in ("list", "numbered-paragraph"):
                items += self._list(element, around)
            elif name == "table":
                items.append(Table(list(self._rows(element))))
            elif name in SHAPES:
                items += self.drawn(element)
            elif name not in _UNSEEN and not name.endswith("-source") and attribute(element, "display") != "none":
                items += self.blocks(element)
            self._source.progress()
        return items

    def drawn(self, shape: Element) -> list[Item]:
        """A frame may hold the same thing in several forms, the best first."""
        if name_of(shape) != "frame":
            return self.blocks(shape)
        for form in shape:
            if (name := name_of(form)) in ("text-box", "table"):
                return self.blocks([form])
            if name == "object" and not self._in_an_object:
                return self._object(form)
            if name == "object-ole":
                return [Embedded()]
            if name == "image":
                described = (each.text for part in ("desc", "title") for each in shape.iterchildren("{*}" + part))
                picture = Picture(
                    next(filter(None, described), ""), partial(self._image, form), attribute(form, "href")
                )
                return [picture, *self.blocks(form)]
        return []

    def _image(self, image: Element) -> bytes:
        if (inline := child(image, "binary-data")) is not None:
            return base64.b64decode(inline.text or "")
        path = attribute(image, "href")
        return self._archive.read(path) if self._archive and path in self._archive else b""

    def _object(self, reference: Element) -> list[Item]:
        """A formula, a chart with the table of its data, or a sheet."""
        path = attribute(reference, "href") + "/content.xml"
        is_apart = self._archive and path != "/content.xml" and path in self._archive
        root = parse(self._archive.read(path)) if self._archive and is_apart else reference
        runs, body = Runs(), next(descendants(root, "body", "math"), None)
        if body is None:
            return [Embedded()]
        if name_of(body) == "math":
            runs.add(mathml(body))
            return runs.finish()
        inner = Story(self._source, None, Styles(None, body.getparent()))
        inner._in_an_object = True
        return inner.blocks(body)

    def _paragraph(self, paragraph: Element, label: str | None) -> list[Item]:
        style, runs = attribute(paragraph, "style-name"), Runs()
        self._inline(paragraph, runs, self._look("paragraph", style, _Look()))
        outline = integer(paragraph, "outline-level", 1) if name_of(paragraph) == "h" else None
        is_numbered = outline and attribute(paragraph, "is-list-header") != "true"
        if (
            outline
            and is_numbered
            and label is None
            and self._styles.setting("paragraph", style, "list-style-name") != ""
        ):
            if attribute(paragraph, "restart-numbering") == "true":
                self._counters.restart(OUTLINE, outline - 1, integer(paragraph, "start-value", 1))
            label = self._counters.next_label(OUTLINE, self._styles.list_levels(OUTLINE), min(outline, 10) - 1)
        return runs.finish(level_of_paragraph(outline, self._styles.level(style)), label or "")

    def _inline(self, parent: Element, runs: Runs, look: _Look) -> None:
        def add(text: str | None) -> None:
            if text and not look.is_hidden:
                runs.add(re.sub("[\t\r\n]", " ", text), raised=look.is_raised, font=look.font, struck=look.is_struck)

        add(parent.text)
        for element in parent:
            name = name_of(element)
            if name in _CHARACTERS:
                runs.add(_CHARACTERS[name])
            elif name in ("page-number", "page-count"):
                runs.add_page_number()
            elif name == "note":
                content = self.blocks(element.iterchildren("{*}note-body"))
                runs.add_note(Note(content, attribute(element, "note-class") == "endnote"))
            elif name in SHAPES:
                self._anchor(element, runs)
            elif name not in _UNSEEN and attribute(element, "is-hidden") != "true":
                self._inline(element, runs, self._look("text", attribute(element, "style-name"), look))
            add(element.tail)

    def _anchor(self, shape: Element, runs: Runs) -> None:
        items = self.drawn(shape)
        if child(shape, "object") is not None and len(items) == 1 and isinstance(items[0], Paragraph):
            runs.add(items[0].text)  # a formula is part of its sentence
        else:
            runs.anchor(items)

    def _look(self, family: str, style: str, outer: _Look) -> _Look:
        if (key := (family, style, outer)) not in self._looks:
            look, setting = outer, partial(self._styles.setting, family, style)
            if display := setting("display"):
                look = replace(look, is_hidden=display == "none")
            if position := setting("text-position"):
                look = replace(look, is_raised=bool(re.match("super|[1-9]", position)))
            if line := setting("text-line-through-style"):
                look = replace(look, is_struck=line != "none")
            self._looks[key] = replace(look, font=setting("font-name") or look.font)
        return self._looks[key]

    def _list(self, element: Element, around: _List | None) -> Iterator[Item]:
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

    def _open_list(self, element: Element, around: _List | None) -> _List:
        style = attribute(element, "style-name")
        if around:
            return _List(around.identity, style or around.style, around.depth + 1)
        first = attribute(next(descendants(element, "p", "h"), None), "style-name")
        style = style or self._styles.setting("paragraph", first, "list-style-name") or ""
        identity = self._lists.get(("id", attribute(element, "continue-list") or attribute(element, "list-id") or "-"))
        if not identity and attribute(element, "continue-numbering") == "true":
            identity = self._lists.get(("style", style))
        identity = identity or object()
        self._lists["id", attribute(element, "id") or attribute(element, "list-id")] = identity
        self._lists["style", style] = identity
        return _List(identity, style, min(max(integer(element, "level", 1), 1), 10) - 1)

    def _rows(self, parent: Element) -> Iterator[list[Cell]]:
        for element in parent:
            if (name := name_of(element)) == "table-row":
                row = self._cells(element)
                content = [item for cell in row for item in cell.content]
                times = self._times(element, "number-rows-repeated", content, len(row)) if content else 1
                yield from [row] * times
            elif name in ("table-rows", "table-header-rows", "table-row-group"):
                yield from self._rows(element)

    def _cells(self, row: Element) -> list[Cell]:
        cells, column = list[Cell](), 0
        for element in row.iterchildren("{*}table-cell", "{*}covered-table-cell"):
            is_covered = name_of(element) == "covered-table-cell"
            content = [] if is_covered else self.blocks(element)
            width = max(integer(element, "number-columns-spanned"), 1)
            for _ in range(self._times(element, "number-columns-repeated", content, 1)):
                if not (is_covered and cells and cells[-1].right > column):
                    cells.append(Cell(content, column, column + width, is_covered))
                column += 1
        return cells

    def _times(self, element: Element, name: str, content: list[Item], cells: int) -> int:
        """Only plain text is repeated: repeats of nested tables would multiply."""
        if (times := integer(element, name, 1)) <= 1:
            return 1
        texts = [item.text for item in content if isinstance(item, Paragraph) and not item.notes]
        if len(texts) < len(content):
            return 1
        times = times if content else min(times, _MOST_EMPTY_CELLS)
        self._source.count_unpacked(times * (200 * cells + sum(map(len, texts))))
        return times
