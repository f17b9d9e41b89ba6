"""Word documents, as they read with every tracked change accepted."""

import base64
import io
import posixpath
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from lxml import etree

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import drawingml, model
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.render import render_document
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
    TRUE,
    Element,
    PackagePart,
    attribute,
    child,
    children,
    descendants,
    integer,
    main_part,
    name_of,
    open_package,
    parse,
    value,
)
from wellread.ingest.readers.source import Source

_FORMATS = {"bullet": BULLET, "none": "", "lowerLetter": "a", "upperLetter": "A", "decimalZero": "01"}
_FORMATS |= {"lowerRoman": "i", "upperRoman": "I"}
_OF_RUNS = ("{*}vanish", "{*}vertAlign", "{*}rFonts", "{*}strike", "{*}dstrike")
_REMOVED = ("del", "moveFrom")
_FIELD_CONTROLS = ("text", "date", "dropDownList", "comboBox")
_WRAPPERS = {"sdt", "sdtContent", "customXml", "ins", "moveTo", "smartTag", "hyperlink", "dir", "bdo", "rubyBase"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# From the names of Word 2003 to those of today
_RENAMED = {"vmerge": "vMerge", "hmerge": "hMerge", "listPr": "numPr", "ilfo": "numId", "ilst": "abstractNumId"}
_RENAMED |= {"list": "num", "listDef": "abstractNum", "nfc": "numFmt"}
_RENAMED |= dict.fromkeys(("sect", "sub-section", "pBdrGroup", "content"), "customXml")  # which only wraps
_RENAMED_ATTRIBUTES = {"ilfo": "numId", "listDefId": "abstractNumId"}
_CHANGES = {"Word.Insertion": "ins", "Word.Deletion": "del"}
_NUMBER_FORMATS = {"1": "upperRoman", "2": "lowerRoman", "3": "upperLetter", "4": "lowerLetter", "23": "bullet"}


def read(source: Source) -> Document:
    if source.data and not source.data.startswith(b"PK"):
        source = replace(source, data=_as_package(source.data))
    with open_package(source) as package:
        main = main_part(package, "word/document.xml")
        if (body := child(main.root, "body")) is None:
            raise UnreadableError(DAMAGED)
        _read_controls(body)
        styles = _DocxStyles(main.root_of("styles"), main.root_of("numbering"))
        content = _DocxReader(source, main, styles, _notes(source, main, styles)).blocks(body)
        named = (main.named_by(each) for each in descendants(body, "headerReference", "footerReference"))
        parts = {part.path: part for part in named if part}.values()
        margins = [item for part in parts for item in _DocxReader(source, part, styles, {}).blocks(part.root)]
        return render_document(source, content, margins)


def emphasis_in(data: bytes) -> list[list[tuple[str, bool, bool]]]:
    """For showing it: the runs of each paragraph and each table cell, and whether each is bold and in italics."""
    with open_package(Source(data if data.startswith(b"PK") else _as_package(data))) as package:
        main = main_part(package, "word/document.xml")
        styles, runs = _DocxStyles(main.root_of("styles"), None), {}
        for paragraph in descendants(main.root, "p"):
            style = value(paragraph, "pPr", "pStyle")
            runs[paragraph] = [
                ("".join(each.text or "" for each in children(run, "t")), *styles.emphasis(child(run, "rPr"), style))
                for run in _unwrapped(paragraph)
                if name_of(run) == "r"
            ]
        cells = ([run for each in children(cell, "p") for run in runs[each]] for cell in descendants(main.root, "tc"))
        return [*runs.values(), *cells]


def _read_controls(body: Element) -> None:
    """A control that nobody filled in shows a prompt, which is no value. One with no printed label gets its title."""
    for control in descendants(body, "sdt"):
        settings, content = child(control, "sdtPr"), child(control, "sdtContent")
        texts = list(descendants(content, "t"))
        if _is_on(child(settings, "showingPlcHdr")):
            _mark_deleted(texts)
        elif texts and (title := value(settings, "alias")) and child(settings, "dataBinding") is None:
            outer = control.getparent()
            is_alone = outer is body or (
                outer is not None and outer.getparent() is body and _count(outer) == len(texts)
            )
            if is_alone and any(child(settings, kind) is not None for kind in _FIELD_CONTROLS):
                texts[0].text = f"{title.rstrip(': ')}: {texts[0].text or ''}"


def _count(paragraph: Element) -> int:
    return len(list(descendants(paragraph, "t")))


def _mark_deleted(texts: Iterable[Element]) -> None:
    for text in texts:
        text.tag = "delText"


@dataclass(frozen=True)
class _ParagraphStyle:
    level: int | None = None
    list_id: str = "0"
    depth: int = 0


def _is_on(setting: Element | None) -> bool:
    return setting is not None and attribute(setting, "val", "1") in TRUE


class _DocxStyles:
    """What styles and numbering rules make of a paragraph or a run."""

    def __init__(self, styles: Element | None, numbering: Element | None) -> None:
        self._styles = {attribute(style, "styleId"): style for style in children(styles, "style")}
        self._lists = {attribute(each, "numId"): each for each in children(numbering, "num")}
        self._rules = {attribute(each, "abstractNumId"): each for each in children(numbering, "abstractNum")}
        self._paragraph_styles: dict[str, _ParagraphStyle] = {}
        self._text_styles: dict[tuple[str, str], TextStyle] = {}
        self._levels: dict[str, tuple[str, dict[int, ListLevel]]] = {}
        self._counters = ListCounters()
        self._begun: set[tuple[str, int]] = set()

    def run(self, settings: Element | None, paragraph_style: str) -> TextStyle:
        if (key := (paragraph_style, value(settings, "rStyle"))) not in self._text_styles:
            inherited = self._with_style(PLAIN, paragraph_style)
            self._text_styles[key] = self._with_style(TextStyle(is_struck=inherited.is_struck), key[1])
        return self._text_styles[key] if settings is None else _with_run_settings(self._text_styles[key], settings)

    def emphasis(self, settings: Element | None, paragraph_style: str) -> tuple[bool, bool]:
        """Whether a run is bold, and whether it is in italics."""
        styles = (*self._chain(paragraph_style), *self._chain(value(settings, "rStyle")))
        layers = [settings, *(child(each, "rPr") for _, each in reversed(styles))]
        bold, italic = (next((it for each in layers if (it := child(each, name)) is not None), None) for name in "bi")
        return _is_on(bold), _is_on(italic)

    def _with_style(self, style: TextStyle, identifier: str) -> TextStyle:
        for _, each in self._chain(identifier):
            style = _with_run_settings(style, child(each, "rPr"))
        return style

    def paragraph(self, settings: Element | None) -> tuple[int | None, str]:
        """Its level as a heading, and its bullet or number. Call it once for each paragraph, in order."""
        if (style_id := value(settings, "pStyle")) not in self._paragraph_styles:
            style = _ParagraphStyle()
            for identifier, each in self._chain(style_id):
                level = level_of_style(value(each, "name") or identifier, _outline(child(each, "pPr")), style.level)
                style = _with_numbering(replace(style, level=level), child(each, "pPr"))
            self._paragraph_styles[style_id] = style
        style = _with_numbering(self._paragraph_styles[style_id], settings)
        label = self._label(style.list_id, style.depth) if style.list_id in self._lists else ""
        return level_of_paragraph(_outline(settings), style.level), label

    def _chain(self, identifier: str) -> list[tuple[str, Element | None]]:
        chain = style_chain(identifier or None, lambda each: value(self._styles.get(each), "basedOn") or None)
        return [(each, self._styles.get(each)) for each in chain]

    def _label(self, list_id: str, depth: int) -> str:
        """Lists that share a rule count on from one another, unless they say where to start."""
        overrides = {integer(each, "ilvl"): each for each in children(self._lists[list_id], "lvlOverride")}
        if list_id not in self._levels:
            rule = value(self._lists[list_id], "abstractNumId")
            if style := value(self._rules.get(rule), "numStyleLink"):
                linked = self._lists.get(value(self._styles.get(style), "pPr", "numPr", "numId"))
                rule = value(linked, "abstractNumId") or rule
            levels = {integer(each, "ilvl"): _level(each) for each in children(self._rules.get(rule), "lvl")}
            levels |= {at: _level(own) for at, each in overrides.items() for own in children(each, "lvl")}
            self._levels[list_id] = rule, levels
        rule, levels = self._levels[list_id]
        if (list_id, depth) not in self._begun and (start := child(overrides.get(depth), "startOverride")) is not None:
            self._counters.restart(rule, depth, integer(start, "val"))
        self._begun.add((list_id, depth))
        return self._counters.next_label(rule, levels, depth)


def _level(rule: Element) -> ListLevel:
    style, start = _FORMATS.get(value(rule, "numFmt"), "1"), integer(child(rule, "start"), "val")
    return ListLevel(style, value(rule, "lvlText"), start, _is_on(child(rule, "isLgl")))


def _with_run_settings(style: TextStyle, settings: Element | None) -> TextStyle:
    is_hidden, is_raised, font = style.is_hidden, style.is_raised, style.font
    struck = []
    for setting in () if settings is None else settings.iterchildren(*_OF_RUNS):
        if (name := name_of(setting)) == "vanish":
            is_hidden = _is_on(setting)
        elif name == "vertAlign":
            is_raised = attribute(setting, "val") == "superscript"
        elif name == "rFonts":
            font = attribute(setting, "ascii", font)
        else:
            struck.append(_is_on(setting))
    return TextStyle(is_hidden, is_raised, any(struck) if struck else style.is_struck, font)


def _outline(settings: Element | None) -> int | None:
    outline = child(settings, "outlineLvl")
    return None if outline is None else integer(outline, "val", 9) + 1


def _with_numbering(style: _ParagraphStyle, settings: Element | None) -> _ParagraphStyle:
    if (numbered := child(settings, "numPr")) is not None:
        depth = min(max(integer(child(numbered, "ilvl"), "val", style.depth), 0), 8)
        style = replace(style, list_id=value(numbered, "numId") or style.list_id, depth=depth)
    return style


def _notes(source: Source, main: PackagePart, styles: _DocxStyles) -> dict[tuple[str, str], list[model.Item]]:
    return {
        (name_of(note), attribute(note, "id")): _DocxReader(source, part, styles, {}).blocks(note)
        for part in filter(None, map(main.of_kind, ("footnotes", "endnotes")))
        for note in part.root
    }


def _unwrapped(elements: Iterable[Element]) -> Iterator[Element]:
    for element in elements:
        if (name := name_of(element)) in _WRAPPERS:
            yield from _unwrapped(element)
        elif name == "AlternateContent":
            yield from _unwrapped(drawingml.preferred(element))
        else:
            yield element


class _DocxReader:
    """Reads one flow of text: the body, a note, a header or a text box."""

    def __init__(
        self, source: Source, part: PackagePart, styles: _DocxStyles, notes: dict[tuple[str, str], list[model.Item]]
    ) -> None:
        self._source, self._part, self._styles, self._notes = source, part, styles, notes
        self._fields = model.FieldStack()
        self._builder = model.ParagraphBuilder()
        self._paragraph_style = ""

    def blocks(self, parent: Element) -> list[model.Item]:
        items: list[model.Item] = []
        for element in _unwrapped(parent):
            if (name := name_of(element)) == "p":
                items += self._paragraph(element)
            elif name == "tbl":
                items += self._builder.finish()
                rows = (row for row in _unwrapped(element) if name_of(row) == "tr")
                items.append(model.OfficeTable(list(map(self._cells, rows))))
            elif name == "altChunk" and (inserted := self._part.named_by(element)):
                items.append(model.EmbeddedObject("inserted" + posixpath.splitext(inserted.path)[1], inserted.read()))
            elif name in ("r", "oMath", "oMathPara"):
                self._inline([element])
            self._source.progress()
        return items + self._builder.finish()

    def _paragraph(self, paragraph: Element) -> list[model.Item]:
        settings = child(paragraph, "pPr")
        self._paragraph_style = value(settings, "pStyle")
        self._inline(paragraph)
        mark = child(settings, "rPr")
        if any(child(mark, name) is not None for name in _REMOVED):
            return []  # its text runs on into the next paragraph
        return self._builder.finish(*self._styles.paragraph(settings))

    def _cells(self, row: Element) -> list[model.OfficeCell]:
        cells: list[model.OfficeCell] = []
        if child(row, "trPr", "del") is not None:
            _mark_deleted(list(descendants(row, "t")))
        left = integer(child(row, "trPr", "gridBefore"), "val")
        for cell in _unwrapped(row):
            if name_of(cell) != "tc" or child(settings := child(cell, "tcPr"), "cellDel") is not None:
                continue
            right = left + max(integer(child(settings, "gridSpan"), "val"), 1)
            if cells and _continues(child(settings, "hMerge")):
                cells[-1].right = right
                cells[-1].content += self.blocks(cell)
            else:
                cells.append(model.OfficeCell(self.blocks(cell), left, right, _continues(child(settings, "vMerge"))))
            left = right
        return cells

    def _inline(self, elements: Iterable[Element]) -> None:
        for element in _unwrapped(elements):
            if (name := name_of(element)) == "r":
                style = self._styles.run(child(element, "rPr"), self._paragraph_style)
                for piece in _unwrapped(element):
                    self._piece(piece, style)
            elif name == "fldSimple" and model.is_page_field(attribute(element, "instr")):
                self._builder.add_page_number()
            elif name == "fldSimple":
                self._inline(element)
            elif name in ("oMath", "oMathPara"):
                self._builder.add(office_math(element))
            elif name in _REMOVED:
                # Only part of a field may be deleted, and an instruction that never ended would hide all that follows.
                for piece in element.iterfind("{*}r/*"):
                    if name_of(piece) == "fldChar":
                        self._field(piece, is_shown=False)
                    elif name == "del" and name_of(piece) in ("t", "delText") and not self._fields.hides_text:
                        self._builder.add(piece.text or "", TextStyle(is_deleted=True))

    def _piece(self, piece: Element, style: TextStyle) -> None:
        if (name := name_of(piece)) == "fldChar":
            self._field(piece, is_shown=not style.is_hidden)
        elif name == "instrText":
            self._fields.add_to_instruction(piece.text or "")
        elif name in ("t", "delText") and not self._fields.hides_text:
            own = style if name == "t" else replace(style, is_deleted=True)
            self._builder.add((piece.text or "").replace("\n", " "), own)
        elif style.is_hidden or (self._fields.open and self._fields.open[-1].is_in_instruction):
            return
        elif name in _CHARACTERS:
            self._builder.add(_CHARACTERS[name])
        elif name == "sym" and len(code := attribute(piece, "char").lstrip("0")) in (2, 3, 4):
            self._builder.add(chr(int(code, 16)), TextStyle(is_struck=style.is_struck, font=attribute(piece, "font")))
        elif name in ("footnoteReference", "endnoteReference"):
            kind = name.removesuffix("Reference")
            if content := self._notes.pop((kind, attribute(piece, "id")), None):
                self._builder.add_note(model.Footnote(content, kind == "endnote"), is_struck=style.is_struck)
        elif name == "ruby":
            self._inline(children(piece, "rubyBase"))
        elif name in ("drawing", "pict", "object"):
            self._builder.anchor(self._drawing(piece, None))

    def _field(self, mark: Element, *, is_shown: bool) -> None:
        if (kind := attribute(mark, "fldCharType")) == "begin":
            self._fields.begin()
            if is_shown and (form := child(mark, "ffData")) is not None:
                self._builder.add(_form_value(form))
        elif kind == "separate":
            self._fields.begin_result()
        elif kind == "end" and (field := self._fields.end()):
            self._builder.add_field(field.instruction)

    def _drawing(self, parent: Element, described: Element | None) -> Iterator[model.Item]:
        for element in _unwrapped(parent):
            if (name := name_of(element)) == "docPr":
                described = element
            elif name == "txbxContent":
                yield from _DocxReader(self._source, self._part, self._styles, self._notes).blocks(element)
            elif name == "pic" or (name == "imagedata" and child(parent.getparent(), "OLEObject") is None):
                yield drawingml.picture(self._part, element, parent if described is None else described)
                described = None
            elif name == "textpath":  # WordArt and watermarks
                yield from model.paragraph_of(attribute(element, "string"))
            elif name == "txBody":
                yield from drawingml.text_body(element)
            elif name in ("OLEObject", "objectEmbed"):
                yield drawingml.embedded(self._part, element)
            elif name == "graphicData" and (items := drawingml.graphic(self._part, element)):
                yield from items
            elif name:
                yield from self._drawing(element, described)


def _continues(merge: Element | None) -> bool:
    return merge is not None and attribute(merge, "val") != "restart"


def _form_value(form: Element) -> str:
    """Check boxes and drop-down lists keep their value in the field, and have no result."""
    if (box := child(form, "checkBox")) is not None:
        checked = child(box, "checked")
        return "☒" if _is_on(child(box, "default") if checked is None else checked) else "☐"
    choices = child(form, "ddList")
    chosen = integer(child(choices, "result"), "val", integer(child(choices, "default"), "val"))
    return "".join(attribute(entry, "val") for at, entry in enumerate(children(choices, "listEntry")) if at == chosen)


def _as_package(data: bytes) -> bytes:
    """Make a package of a document that is one XML file. Word saves those as .xml, and report generators as .doc."""
    root, buffer = parse(data), io.BytesIO()
    if name_of(root) not in ("package", "wordDocument"):
        raise UnreadableError(DAMAGED)
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, part in dict(_parts(root) if name_of(root) == "package" else _parts_of_2003(root)).items():
            archive.writestr(path, part)
    return buffer.getvalue()


def _parts(package: Element) -> Iterator[tuple[str, bytes]]:
    for part in children(package, "part"):
        markup = child(part, "xmlData", "*")
        yield attribute(part, "name"), _binary(child(part, "binaryData")) if markup is None else etree.tostring(markup)


def _binary(element: Element | None) -> bytes:
    return b"" if element is None else base64.b64decode((element.text or "") + "==")


def _parts_of_2003(root: Element) -> Iterator[tuple[str, bytes]]:
    """Word 2003 keeps notes, headers and pictures where they are used. In a package, each is a part."""
    _rename(root)
    links = etree.Element("Relationships")
    parts: dict[str, bytes] = {}

    def add(kind: str, data: bytes) -> str:
        parts[name := f"part{len(parts)}"] = data
        etree.SubElement(links, "Relationship", Id=name, Type=kind, Target=name)
        return name

    pictures = {attribute(each, "name"): add("image", _binary(each)) for each in descendants(root, "binData")}
    for picture in descendants(root, "imagedata"):
        picture.set(_RELATIONSHIP, pictures.get(attribute(picture, "src"), ""))
    body = child(root, "body")
    for kind in ("footnote", "endnote"):
        notes = etree.Element("notes")
        for number, note in enumerate(list(descendants(body, kind))):
            etree.SubElement(notes, kind, id=str(number)).extend(list(note))
            note.tag = f"{kind}Reference"
            note.set("id", str(number))
        add(f"{kind}s", etree.tostring(notes))
    for margin in list(descendants(body, "hdr", "ftr")):
        name = add("header", etree.tostring(margin, with_tail=False))
        margin.clear()
        margin.tag = "headerReference"
        margin.set(_RELATIONSHIP, name)
    for kind, name in (("styles", "styles"), ("numbering", "lists")):
        if (listed := child(root, name)) is not None:
            add(kind, etree.tostring(listed, with_tail=False))
    yield "word/document.xml", etree.tostring(root)
    yield "word/_rels/document.xml.rels", etree.tostring(links)
    yield from ((f"word/{name}", data) for name, data in parts.items())


def _rename(root: Element) -> None:
    for element in list(descendants(root, *_RENAMED, "annotation", "hlink")):
        name = name_of(element)
        if name == "annotation":
            element.tag = _CHANGES.get(attribute(element, "type"), "comment")
        else:
            element.tag = _RENAMED.get(name, "hyperlink")
        for old, new in _RENAMED_ATTRIBUTES.items():
            if value := attribute(element, old):
                element.set(new, value)
        if name == "nfc":
            code = attribute(element, "val")
            element.clear()
            element.set("val", _NUMBER_FORMATS.get(code, "decimal"))
