"""One flow of text in a Word document: its body, a note, a header or a text box."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from wellread.ingest.readers.docx.styles import RunLook, Styles, is_on
from wellread.ingest.readers.office import drawingml
from wellread.ingest.readers.office.content import (
    Cell,
    Embedded,
    Item,
    Note,
    Runs,
    Table,
    is_page_field,
    symbol_of_field,
)
from wellread.ingest.readers.office.elements import Element, attribute, child, children, integer, name_of
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.package import Part
from wellread.ingest.readers.source import Source

_REMOVED = ("del", "moveFrom")
_WRAPPERS = {"sdt", "sdtContent", "customXml", "ins", "moveTo", "smartTag", "hyperlink", "dir", "bdo", "rubyBase"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


@dataclass
class _Field:
    instruction: str = ""
    is_shown: bool = False  # its result is, once the instruction has ended
    is_in_code: bool = False  # of another field


def _unwrapped(elements: Iterable[Element]) -> Iterator[Element]:
    for element in elements:
        if (name := name_of(element)) in _WRAPPERS:
            yield from _unwrapped(element)
        elif name == "AlternateContent":
            yield from _unwrapped(drawingml.preferred(element))
        else:
            yield element


class Story:
    def __init__(self, source: Source, part: Part, styles: Styles, notes: dict[tuple[str, str], list[Item]]) -> None:
        self._source, self._part, self._styles, self._notes = source, part, styles, notes
        self._fields: list[_Field] = []
        self._runs = Runs()

    def blocks(self, parent: Element) -> list[Item]:
        items: list[Item] = []
        for element in _unwrapped(parent):
            if (name := name_of(element)) == "p":
                items += self._paragraph(element)
            elif name == "tbl":
                items += self._runs.finish()
                rows = (row for row in _unwrapped(element) if name_of(row) == "tr")
                items.append(Table([self._cells(row) for row in rows if child(row, "trPr", "del") is None]))
            elif name == "altChunk" and (inserted := self._part.named_by(element)):
                items.append(Embedded("inserted" + posixpath.splitext(inserted.path)[1], inserted.read()))
            elif name in ("r", "oMath", "oMathPara"):
                self._inline([element])
            self._source.progress()
        return items + self._runs.finish()

    def _paragraph(self, paragraph: Element) -> list[Item]:
        self._inline(paragraph)
        settings = child(paragraph, "pPr")
        mark = child(settings, "rPr")
        if any(child(mark, name) is not None for name in _REMOVED):
            return []  # its text runs on into the next paragraph
        return self._runs.finish(*self._styles.paragraph(settings))

    def _cells(self, row: Element) -> list[Cell]:
        cells, left = list[Cell](), integer(child(row, "trPr", "gridBefore"), "val")
        for cell in _unwrapped(row):
            if name_of(cell) != "tc" or child(settings := child(cell, "tcPr"), "cellDel") is not None:
                continue
            right = left + max(integer(child(settings, "gridSpan"), "val"), 1)
            if cells and _continues(child(settings, "hMerge")):
                cells[-1].right = right
                cells[-1].content += self.blocks(cell)
            else:
                cells.append(Cell(self.blocks(cell), left, right, _continues(child(settings, "vMerge"))))
            left = right
        return cells

    def _inline(self, elements: Iterable[Element]) -> None:
        for element in _unwrapped(elements):
            if (name := name_of(element)) == "r":
                look = self._styles.run(child(element, "rPr"))
                for piece in _unwrapped(element):
                    self._piece(piece, look)
            elif name == "fldSimple" and is_page_field(attribute(element, "instr")):
                self._runs.add_page_number()
            elif name == "fldSimple":
                self._inline(element)
            elif name in ("oMath", "oMathPara"):
                self._runs.add(office_math(element))
            elif name in _REMOVED:
                # Only part of a field may be deleted, and an instruction that never ended would hide all that follows.
                for mark in element.iterfind("{*}r/{*}fldChar"):
                    self._field(mark, is_shown=False)

    def _piece(self, piece: Element, look: RunLook) -> None:
        if (name := name_of(piece)) == "fldChar":
            self._field(piece, is_shown=not look.is_hidden)
        elif name == "instrText" and self._fields:
            self._fields[-1].instruction = (self._fields[-1].instruction + (piece.text or ""))[:100]
        elif name == "rPr" or look.is_hidden or self._is_in_code(is_text=name == "t"):
            return
        elif name == "t":
            text = (piece.text or "").replace("\n", " ")
            self._runs.add(text, raised=look.is_raised, font=look.font, struck=look.is_struck)
        elif name in _CHARACTERS:
            self._runs.add(_CHARACTERS[name])
        elif name == "sym" and len(code := attribute(piece, "char").lstrip("0")) in (2, 3, 4):
            self._runs.add(chr(int(code, 16)), font=attribute(piece, "font"))
        elif name in ("footnoteReference", "endnoteReference"):
            kind = name.removesuffix("Reference")
            if content := self._notes.pop((kind, attribute(piece, "id")), None):
                self._runs.add_note(Note(content, kind == "endnote"))
        elif name == "ruby":
            self._inline(children(piece, "rubyBase"))
        elif name in ("drawing", "pict", "object"):
            self._runs.anchor(self._drawn(piece, None))

    def _is_in_code(self, *, is_text: bool) -> bool:
        return bool(self._fields) and (self._fields[-1].is_in_code or (is_text and not self._fields[-1].is_shown))

    def _field(self, mark: Element, *, is_shown: bool) -> None:
        kind, fields = attribute(mark, "fldCharType"), self._fields
        if kind == "begin":
            fields.append(_Field(is_in_code=self._is_in_code(is_text=True)))
            if is_shown and (form := child(mark, "ffData")) is not None:
                self._runs.add(_form_value(form))
        elif kind == "separate" and fields:
            fields[-1].is_shown = not is_page_field(fields[-1].instruction)
        elif kind == "end" and fields:
            if is_page_field(instruction := fields.pop().instruction):
                self._runs.add_page_number()
            self._runs.add(symbol_of_field(instruction))

    def _drawn(self, parent: Element, described: Element | None) -> Iterator[Item]:
        for element in _unwrapped(parent):
            if (name := name_of(element)) == "docPr":
                described = element
            elif name == "txbxContent":
                yield from Story(self._source, self._part, self._styles, self._notes).blocks(element)
            elif name == "pic" or (name == "imagedata" and child(parent.getparent(), "OLEObject") is None):
                yield drawingml.picture(self._part, element, parent if described is None else described)
                described = None
            elif name == "textpath":  # WordArt and watermarks
                (runs := Runs()).add(attribute(element, "string"))
                yield from runs.finish()
            elif name == "txBody":
                yield from drawingml.text_body(element)
            elif name in ("OLEObject", "objectEmbed"):
                yield drawingml.embedded(self._part, element)
            elif name == "graphicData" and (items := drawingml.graphic(self._part, element)):
                yield from items
            elif name:
                yield from self._drawn(element, described)


def _continues(merge: Element | None) -> bool:
    return merge is not None and attribute(merge, "val") != "restart"


def _form_value(form: Element) -> str:
    """Check boxes and drop-down lists keep their value in the field, and have no result."""
    if (box := child(form, "checkBox")) is not None:
        checked = child(box, "checked")
        return "☒" if is_on(child(box, "default") if checked is None else checked) else "☐"
    choices = child(form, "ddList")
    chosen = integer(child(choices, "result"), "val", integer(child(choices, "default"), "val"))
    return "".join(attribute(entry, "val") for at, entry in enumerate(children(choices, "listEntry")) if at == chosen)
