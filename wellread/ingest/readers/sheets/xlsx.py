"""Workbooks of Excel 2007 and later. XLSX has its parts as XML, and XLSB as the binary records of [MS-XLSB]."""

import re
import struct
from collections.abc import Iterator

from xlrd import error_text_from_code
from xlrd.sheet import unpack_RK

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.model import join_surrogates
from wellread.ingest.readers.office.ole import overruns_as_damage, unpack
from wellread.ingest.readers.office.xml import (
    TRUE,
    Element,
    PackagePart,
    ZipPackage,
    attributes,
    main_part,
    name_of,
    release_element,
)
from wellread.ingest.readers.sheets.number_formats import built_in_format, format_iso_date, format_number, format_text
from wellread.ingest.readers.sheets.worksheet import (
    CellRange,
    CellStyle,
    Worksheet,
    cell_position,
    cell_range,
    filled_rows,
)
from wellread.ingest.readers.source import Source
from wellread.ingest.struck import struck

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_PLAIN = CellStyle()
_STRUCK = 0x8  # among the flags of an XLSB font
# The types of XLSB records
_ROW, _PACKED, _SHARED, _SHARED_ITEM, _RICH = 0, 2, 7, 19, 62
_ERROR, _BOOLEAN, _REAL, _STRING = (3, 11), (4, 10), (5, 9), (6, 8)  # a constant, and a formula's result
_FONT, _FORMAT, _STYLE, _BEGIN_CELL_STYLES, _END_CELL_STYLES = 43, 44, 47, 617, 618
_PROPERTIES, _SHEET, _FILTER, _MERGE, _COMMENT, _COMMENT_TEXT = 153, 156, 161, 176, 635, 637
_SHORT_CELLS, _SHORT_OFFSET = range(12, 19), 11  # the constants again, with no column: each follows the cell before


def sheets(source: Source, package: ZipPackage) -> Iterator[Worksheet]:
    workbook = main_part(package, "xl/workbook.xml")
    if workbook.path.endswith(".bin"):
        with overruns_as_damage():
            yield from _XlsbWorkbook(source, workbook).sheets()
        return
    files = (package.open(part.path) for part in workbook.all_of_kind("worksheet"))
    rows = (row for file in files for row in filled_rows(file, b"</row>", (b"</v>", b"</is>")))
    source.expect_rows(source.tally.unpacked // len("<row><c><v>1</v></c></row>"), rows)
    yield from _XlsxWorkbook(source, workbook).sheets()


def _sheet_part(workbook: PackagePart, identifier: str) -> PackagePart:
    if not (part := workbook.with_id(identifier)):
        raise UnreadableError(DAMAGED)
    return part


def _related_elements(part: PackagePart, kind: str, name: str) -> Iterator[Element]:
    for related in part.all_of_kind(kind):
        yield from related.stream(name)


def _add_threads_and_text_boxes(sheet: Worksheet, part: PackagePart) -> None:
    """Both are XML in XLSB files too."""
    threads = set()
    for reply in _related_elements(part, "threadedComment", "threadedComment"):
        if cell := cell_range(reply.get("ref", "")):
            if (place := (cell.top, cell.left)) not in threads:
                sheet.comments.pop(place, None)  # a copy of the thread, with a notice for older versions of Excel
                threads.add(place)
            sheet.comment(*place, reply.findtext("{*}text", ""))
    for box in _related_elements(part, "drawing", "txBody"):
        if next(box.iterancestors("{*}Fallback"), None) is None:
            paragraphs = (each.iter("{*}t", "{*}br") for each in box.iter("{*}p"))
            sheet.text_boxes.append("\n".join("".join(run.text or " " for run in each) for each in paragraphs))


class _XlsxWorkbook:
    def __init__(self, source: Source, workbook: PackagePart) -> None:
        self._source = source
        self._workbook = workbook
        self._from_1904 = any(each.get("date1904") in TRUE for each in workbook.stream("workbookPr"))
        # Libraries that cannot compute save 0 as each result, and ask for the workbook to be computed when it opens.
        self._is_stale = any(each.get("fullCalcOnLoad") in TRUE for each in workbook.stream("calcPr"))
        self._zeros: list[tuple[int, int, str]] | None = None  # a sheet's formulas, while all their results are 0
        self._styles = {str(number): style for number, style in enumerate(_xlsx_styles(workbook.root_of("styles")))}
        self._strings: list[str] = []
        self._in_struck_cells: dict[str, str] = {}  # the strings whose parts have fonts of their own, by their number
        for item in _related_elements(workbook, "sharedStrings", "si"):
            if len(item) > 1:
                self._in_struck_cells[str(len(self._strings))] = _rich_text(item, is_struck=True)
            self._strings.append(_rich_text(item))
            release_element(item)
            source.progress()

    def sheets(self) -> Iterator[Worksheet]:
        for entry in map(attributes, self._workbook.stream("sheet")):
            if entry.get("id"):  # a module of macros has none
                is_hidden = entry.get("state", "visible") != "visible"
                sheet = Worksheet(self._source, _unescaped(entry.get("name", "")), hidden=is_hidden)
                self._fill(sheet, _sheet_part(self._workbook, entry["id"]))
                yield sheet

    def _fill(self, sheet: Worksheet, part: PackagePart) -> None:
        row = 0
        self._zeros = [] if self._is_stale else None
        for element in part.stream("row", "mergeCell", "autoFilter"):
            if name_of(element) == "row":
                row = int(element.get("r") or row + 1)
                self._add_row(sheet, row, element)
            elif covered := cell_range(element.get("ref", "")):
                if name_of(element) == "mergeCell":
                    sheet.merged.append(covered)
                else:
                    sheet.header_rows.add(covered.top)
            release_element(element)
        for formula in self._zeros or ():
            sheet.put_formula(*formula)
        for table in _related_elements(part, "table", "table"):
            if table.get("headerRowCount") != "0" and (covered := cell_range(table.get("ref", ""))):
                sheet.header_rows.add(covered.top)
        for comment in _related_elements(part, "comments", "comment"):
            sheet.comment(*cell_position(comment.get("ref", "")), _rich_text(comment))
        _add_threads_and_text_boxes(sheet, part)

    def _add_row(self, sheet: Worksheet, row: int, cells: Element) -> None:
        column = -1
        for cell in cells:
            column = cell_position(reference)[1] if (reference := cell.get("r")) else column + 1
            kind, value, formula = cell.get("t", "n"), "", None
            style = self._styles.get(cell.get("s", "0"), _PLAIN)
            for child in cell:
                if (name := name_of(child)) == "v":
                    value = child.text or ""
                elif name == "f":
                    formula = child.text or ""
                elif name == "is":
                    kind, value = "inlineStr", _rich_text(child, is_struck=style.is_struck)
            if style.is_struck and kind == "s" and value in self._in_struck_cells:
                kind, value = "inlineStr", self._in_struck_cells[value]
            if value:
                text, is_struck = self._cell_text(kind, value, style.code), style.is_struck and kind != "inlineStr"
                sheet.put(row, column, text, bold=style.bold, is_struck=is_struck)
                if formula is not None and self._zeros is not None:
                    self._zeros.append((row, column, formula))
                    if value != "0":
                        self._zeros = None
            elif formula is not None and kind != "str":
                sheet.put_formula(row, column, formula)

    def _cell_text(self, kind: str, value: str, code: str) -> str:
        if kind == "n":
            try:
                return format_number(float(value), code, self._from_1904)
            except ValueError:
                return value  # text that its writer did not mark as text
        if kind == "s":
            if not value.strip().isdecimal() or int(value) >= len(self._strings):
                raise UnreadableError(DAMAGED)
            return format_text(self._strings[int(value)], code)
        if kind == "b":
            return "TRUE" if value in TRUE else "FALSE"
        if kind == "d":
            return format_iso_date(value, code)
        return value if kind == "e" else format_text(_unescaped(value) if kind == "str" else value, code)


def _xlsx_styles(listing: Element | None) -> Iterator[CellStyle]:
    if listing is None:
        return
    codes = {each.get("numFmtId"): each.get("formatCode") for each in listing.iterfind("{*}numFmts/{*}numFmt")}
    fonts = {str(at): font for at, font in enumerate(listing.iterfind("{*}fonts//{*}font"))}
    for style in listing.iterfind("{*}cellXfs/{*}xf"):
        number, font = style.get("numFmtId", "0"), fonts.get(style.get("fontId", ""))
        yield CellStyle(codes.get(number) or built_in_format(int(number)), _is_set(font, "b"), _is_set(font, "strike"))


def _is_set(font: Element | None, name: str) -> bool:
    return font is not None and any(each.get("val", "1") in TRUE for each in font.iterfind("{*}" + name))


def _rich_text(item: Element, *, is_struck: bool = False) -> str:
    """Without the phonetic guides of Japanese text. A part with no font of its own has the cell's."""
    pieces = []
    for run in item.iter("{*}t"):
        if (parent := run.getparent()) is None or name_of(parent) != "rPh":
            text, font = _unescaped(run.text or ""), run.getprevious()
            pieces.append(struck(text) if (is_struck if font is None else _is_set(font, "strike")) else text)
    return "".join(pieces)


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    return join_surrogates(_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text))


class _XlsbWorkbook:
    def __init__(self, source: Source, workbook: PackagePart) -> None:
        self._source = source
        self._workbook = workbook
        self._from_1904 = any(kind == _PROPERTIES and record[0] & 1 for kind, record in _records(workbook))
        self._styles = dict(enumerate(_xlsb_styles(_records(*workbook.all_of_kind("styles")))))
        items = _records(*workbook.all_of_kind("sharedStrings"))
        self._strings = [_string(record, 1) for kind, record in items if kind == _SHARED_ITEM]

    def sheets(self) -> Iterator[Worksheet]:
        for kind, record in _records(self._workbook):
            if kind == _SHEET and unpack("I", record, 8) != 0xFFFFFFFF:  # that is a module of macros
                name = _string(record, 12 + 2 * unpack("I", record, 8))
                sheet = Worksheet(self._source, name, hidden=unpack("I", record) != 0)
                self._fill(sheet, _sheet_part(self._workbook, _string(record, 8)))
                yield sheet

    def _fill(self, sheet: Worksheet, part: PackagePart) -> None:
        row, column = 1, -1
        for kind, record in _records(part):
            if kind in _SHORT_CELLS:
                kind, record = kind - _SHORT_OFFSET, struct.pack("<I", column + 1) + record
            if kind == _ROW:
                row, column = unpack("I", record) + 1, -1
            elif kind < _SHORT_CELLS.start or kind == _RICH:
                column, style = unpack("I", record), self._styles.get(unpack("I", record, 4) & 0xFFFFFF, _PLAIN)
                text = self._cell_text(kind, record[8:], style.code)
                sheet.put(row, column, text, bold=style.bold, is_struck=style.is_struck)
            elif kind == _MERGE:
                sheet.merged.append(_area(record))
            elif kind == _FILTER:
                sheet.header_rows.add(_area(record).top)
        for kind, record in _records(*part.all_of_kind("comments")):
            if kind == _COMMENT:
                row, column = _area(record[4:])[:2]
            elif kind == _COMMENT_TEXT:
                sheet.comment(row, column, _string(record, 1))
        _add_threads_and_text_boxes(sheet, part)

    def _cell_text(self, kind: int, value: bytes, code: str) -> str:
        if kind == _PACKED or kind in _REAL:
            number = unpack_RK(value[:4]) if kind == _PACKED else struct.unpack_from("<d", value)[0]
            return format_number(number, code, self._from_1904)
        if kind == _SHARED:
            return format_text(self._strings[unpack("I", value)], code)
        if kind in _STRING or kind == _RICH:
            return format_text(_string(value, int(kind == _RICH)), code)
        if kind in _BOOLEAN:
            return "TRUE" if value[0] else "FALSE"
        return error_text_from_code.get(value[0], "#N/A") if kind in _ERROR else ""


def _xlsb_styles(records: Iterator[tuple[int, bytes]]) -> Iterator[CellStyle]:
    codes: dict[int, str] = {}
    fonts: dict[int, tuple[bool, bool]] = {}
    is_of_cells = False
    for kind, record in records:
        if kind == _FORMAT:
            codes[unpack("H", record)] = _string(record, 2)
        elif kind == _FONT:
            fonts[len(fonts)] = unpack("H", record, 4) >= 700, bool(unpack("H", record, 2) & _STRUCK)
        elif kind in (_BEGIN_CELL_STYLES, _END_CELL_STYLES):
            is_of_cells = kind == _BEGIN_CELL_STYLES
        elif kind == _STYLE and is_of_cells:
            number, font = struct.unpack_from("<HH", record, 2)
            yield CellStyle(codes.get(number) or built_in_format(number), *fonts.get(font, (False, False)))


def _records(*parts: PackagePart) -> Iterator[tuple[int, bytes]]:
    for part in parts:
        with part.package.open(part.path) as file:
            data, at = file.read(), 0
        while at < len(data):
            kind, at = _varint(data, at)
            size, at = _varint(data, at)
            if at + size > len(data):
                raise UnreadableError(DAMAGED)
            yield kind, data[at : at + size]
            at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number with seven bits in each of up to four bytes, and where it ends."""
    number = 0
    for count in range(4):
        number |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            break
    return number, at + count + 1


def _string(record: bytes, at: int) -> str:
    return record[at + 4 : at + 4 + 2 * unpack("I", record, at)].decode("utf-16-le", "replace")


def _area(record: bytes) -> CellRange:
    top, bottom, left, right = struct.unpack_from("<4I", record)
    return CellRange(top + 1, left, bottom + 1, right)
