"""XLSB: the parts of an XLSX file as binary records, numbered as in [MS-XLSB]. No library gives its number formats."""

import struct
from collections.abc import Iterator

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.sheets.formats import built_in, shown, shown_text
from wellread.ingest.readers.sheets.package import Package
from wellread.ingest.readers.sheets.sheet import ERRORS, Area, Sheet, Style
from wellread.ingest.readers.source import Source

ROW, PACKED, SHARED, SHARED_ITEM, RICH = 0, 2, 7, 19, 62
ERROR, BOOLEAN, REAL, STRING = (3, 11), (4, 10), (5, 9), (6, 8)  # a constant, and a formula's result
FONT, FORMAT, STYLE, BEGIN_CELL_STYLES, END_CELL_STYLES = 43, 44, 47, 617, 618
PROPERTIES, SHEET, FILTER, MERGE, COMMENT, COMMENT_TEXT = 153, 156, 161, 176, 635, 637
SHORT_CELLS, SHORT_OFFSET = range(12, 19), 11  # the constants again, with no column: each follows the cell before


def sheets(source: Source, package: Package) -> Iterator[Sheet]:
    try:
        book, relations = _Book(package), package.relations(package.workbook)
        for kind, record in _records(package, package.workbook):
            if kind == SHEET and _integer(record, 8) != 0xFFFFFFFF:  # that is a module of macros
                name = _string(record, 12 + 2 * _integer(record, 8))
                sheet = Sheet(source, name, hidden=_integer(record) != 0)
                book.fill(sheet, relations[_string(record, 8)][1])
                yield sheet
    except (struct.error, LookupError) as error:
        raise UnreadableError(DAMAGED) from error


class _Book:
    def __init__(self, package: Package) -> None:
        self._package, workbook = package, package.workbook
        self._from_1904 = any(kind == PROPERTIES and record[0] & 1 for kind, record in _records(package, workbook))
        self._styles = dict(enumerate(_styles(_records(package, *package.related(workbook, "styles")))))
        items = _records(package, *package.related(workbook, "sharedStrings"))
        self._strings = [_string(record, 1) for kind, record in items if kind == SHARED_ITEM]

    def fill(self, sheet: Sheet, part: str) -> None:
        row, column = 1, -1
        for kind, record in _records(self._package, part):
            if kind in SHORT_CELLS:
                kind, record = kind - SHORT_OFFSET, struct.pack("<I", column + 1) + record
            if kind == ROW:
                row, column = _integer(record) + 1, -1
            elif kind < SHORT_CELLS.start or kind == RICH:
                column, style = _integer(record), self._styles.get(_integer(record, 4) & 0xFFFFFF, Style())
                sheet.put(row, column, self._shown(kind, record[8:], style.code), bold=style.bold)
            elif kind == MERGE:
                sheet.merged.append(_area(record))
            elif kind == FILTER:
                sheet.header_rows.add(_area(record).top)
        for kind, record in _records(self._package, *self._package.related(part, "comments")):
            if kind == COMMENT:
                row, column = _area(record[4:])[:2]
            elif kind == COMMENT_TEXT:
                sheet.comment(row, column, _string(record, 1))
        self._package.add_threads(sheet, part)
        self._package.add_text_boxes(sheet, part)

    def _shown(self, kind: int, value: bytes, code: str) -> str:
        if kind == PACKED or kind in REAL:
            return shown(
                _unpacked(value) if kind == PACKED else struct.unpack_from("<d", value)[0], code, self._from_1904
            )
        if kind == SHARED:
            return shown_text(self._strings[_integer(value)], code)
        if kind in STRING or kind == RICH:
            return shown_text(_string(value, int(kind == RICH)), code)
        if kind in BOOLEAN:
            return "TRUE" if value[0] else "FALSE"
        return ERRORS.get(value[0], "#N/A") if kind in ERROR else ""


def _styles(records: Iterator[tuple[int, bytes]]) -> Iterator[Style]:
    codes, bold, is_of_cells = dict[int, str](), list[bool](), False
    for kind, record in records:
        if kind == FORMAT:
            codes[struct.unpack_from("<H", record)[0]] = _string(record, 2)
        elif kind == FONT:
            bold.append(struct.unpack_from("<H", record, 4)[0] >= 700)
        elif kind in (BEGIN_CELL_STYLES, END_CELL_STYLES):
            is_of_cells = kind == BEGIN_CELL_STYLES
        elif kind == STYLE and is_of_cells:
            number, font = struct.unpack_from("<HH", record, 2)
            yield Style(codes.get(number) or built_in(number), font < len(bold) and bold[font])


def _records(package: Package, *parts: str) -> Iterator[tuple[int, bytes]]:
    for part in parts:
        with package.open(part) as file:
            data, at = file.read(), 0
        while at < len(data):
            kind, at = _varying(data, at)
            size, at = _varying(data, at)
            if at + size > len(data):
                raise UnreadableError(DAMAGED)
            yield kind, data[at : at + size]
            at += size


def _varying(data: bytes, at: int) -> tuple[int, int]:
    """A number with seven bits in each of up to four bytes, and where it ends."""
    number = 0
    for count in range(4):
        number |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            break
    return number, at + count + 1


def _integer(record: bytes, at: int = 0) -> int:
    return int(struct.unpack_from("<I", record, at)[0])


def _string(record: bytes, at: int) -> str:
    return record[at + 4 : at + 4 + 2 * _integer(record, at)].decode("utf-16-le", "replace")


def _area(record: bytes) -> Area:
    top, bottom, left, right = struct.unpack_from("<4I", record)
    return Area(top + 1, left, bottom + 1, right)


def _unpacked(value: bytes) -> float:
    """Thirty bits of an integer or of a double's top, and a flag for hundredths."""
    (bits,) = struct.unpack_from("<i", value)
    number: float = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<ii", 0, bits & ~3))[0]
    return number / 100 if bits & 1 else number
