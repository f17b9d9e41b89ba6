"""The formatting that decides what text is: deleted, a heading, an item of a list, or the end of a cell."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from wellread.ingest.readers.doc.structure import Entry, WordFile
from wellread.ingest.readers.office.compound import number
from wellread.ingest.readers.office.content import TITLE
from wellread.ingest.readers.office.headings import level_of_paragraph, level_of_style
from wellread.ingest.readers.office.nesting import CellShape

_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # by a code's top three bits
_BUILT_IN = {62: TITLE, **{level: level for level in range(1, 10)}}
_LONGEST_CHAIN = 20  # of styles based on one another; a damaged file's may be a loop


class Code(IntEnum):
    DELETED = 0x0800
    HIDDEN = 0x083C
    RAISED = 0x2A48
    STRUCK = 0x0837
    STRUCK_TWICE = 0x2A53
    FONT = 0x4A4F
    SYMBOL = 0x6A09
    DATA_OFFSET = 0x6A03
    IN_TABLE = 0x2416
    ENDS_ROW = 0x2417
    TABLE_DEPTH = 0x6649
    ENDS_INNER_CELL = 0x244B
    ENDS_INNER_ROW = 0x244C
    OUTLINE_LEVEL = 0x2640
    LIST = 0x460B
    LIST_DEPTH = 0x260A
    CELLS = 0xD608
    CONTINUED = 0x6646  # in the data stream


@dataclass(frozen=True)
class RunLook:
    is_deleted: bool
    is_hidden: bool
    is_raised: bool
    is_struck: bool
    font: str
    symbol: str  # which stands for each character of the run
    data_offset: int | None


@dataclass(frozen=True)
class ParagraphLook:
    level: int | None
    list_use: int
    list_depth: int
    table_depth: int
    ends_inner_cell: bool
    ends_row: bool
    cells: bytes


@dataclass(frozen=True)
class _Style:
    name: str
    built_in: int
    based_on: int
    changes: dict[int, bytes]


def _changes(data: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at + 2 < len(data):
        code, at = number("H", data, at), at + 2
        if code == Code.CELLS:
            size, at = max(int.from_bytes(data[at : at + 2], "little") - 1, 0), at + 2
        elif (fixed := _OPERAND_SIZES[code >> 13]) is None:
            size, at = data[at], at + 1
        else:
            size = fixed
        found[code], at = data[at : at + size], at + size
    return found


def _value(changes: dict[int, bytes], code: Code) -> int:
    return int.from_bytes(changes.get(code, b""), "little")


def _outline(changes: dict[int, bytes]) -> int | None:
    return _value(changes, Code.OUTLINE_LEVEL) + 1 if Code.OUTLINE_LEVEL in changes else None


class Looks:
    def __init__(self, file: WordFile) -> None:
        self._data, self._styles = file.data, _styles(file.entry(Entry.STYLES))
        self._fonts = _fonts(file.entry(Entry.FONTS))
        self._runs: dict[bytes, RunLook] = {}
        self._paragraphs: dict[bytes, ParagraphLook] = {}

    def run(self, formatting: bytes) -> RunLook:
        if formatting not in self._runs:
            changes = _changes(formatting)
            code, font = divmod(_value(changes, Code.SYMBOL), 0x10000)
            self._runs[formatting] = RunLook(
                is_deleted=bool(_value(changes, Code.DELETED) & 1),
                is_hidden=bool(_value(changes, Code.HIDDEN) & 1),
                is_raised=_value(changes, Code.RAISED) == 1,
                is_struck=bool((_value(changes, Code.STRUCK) | _value(changes, Code.STRUCK_TWICE)) & 1),
                font=self._fonts.get(font if code else _value(changes, Code.FONT), ""),
                symbol=chr(code) if code else "",
                data_offset=_value(changes, Code.DATA_OFFSET) if Code.DATA_OFFSET in changes else None,
            )
        return self._runs[formatting]

    def paragraph(self, formatting: bytes) -> ParagraphLook:
        if formatting not in self._paragraphs:
            own = _changes(formatting[2:])
            if Code.CONTINUED in own:
                at = _value(own, Code.CONTINUED)
                own |= _changes(self._data[at + 2 : at + 2 + int.from_bytes(self._data[at : at + 2], "little")])
            level, inherited = self._of_style(int.from_bytes(formatting[:2], "little"))
            self._paragraphs[formatting] = ParagraphLook(
                level=level_of_paragraph(_outline(own), level),
                list_use=_value(inherited | own, Code.LIST),
                list_depth=min(_value(inherited | own, Code.LIST_DEPTH), 8),
                table_depth=_value(own, Code.TABLE_DEPTH) or _value(own, Code.IN_TABLE),
                ends_inner_cell=bool(_value(own, Code.ENDS_INNER_CELL)),
                ends_row=bool(_value(own, Code.ENDS_ROW) or _value(own, Code.ENDS_INNER_ROW)),
                cells=own.get(Code.CELLS, b""),
            )
        return self._paragraphs[formatting]

    def _of_style(self, index: int) -> tuple[int | None, dict[int, bytes]]:
        chain: list[_Style] = []
        while index in self._styles and len(chain) < _LONGEST_CHAIN:
            chain.append(self._styles[index])
            index = chain[-1].based_on
        level, changes = None, dict[int, bytes]()
        for style in reversed(chain):
            level = _BUILT_IN.get(style.built_in, level_of_style(style.name, _outline(style.changes), level))
            changes |= style.changes
        return level, changes


def cell_shapes(definition: bytes) -> tuple[int, list[CellShape]]:
    """A row's left edge, and its cells."""
    if not definition or len(definition) < 3 + 2 * definition[0]:
        return 0, []
    left, *rights = struct.unpack_from(f"<{definition[0] + 1}h", definition, 1)
    records = definition[3 + 2 * definition[0] :]
    flags = (int.from_bytes(records[20 * at : 20 * at + 2], "little") for at in range(len(rights)))
    return left, [
        CellShape(right, bool(bits & 2), bits & 0x60 == 0x20) for right, bits in zip(rights, flags, strict=True)
    ]


def _styles(sheet: bytes) -> dict[int, _Style]:
    """The paragraph styles."""
    if not sheet:
        return {}
    header_size, count, name_at = struct.unpack_from("<3H", sheet)
    styles, at = {}, 2 + header_size
    for index in range(count):
        size = int.from_bytes(sheet[at : at + 2], "little")
        record, at = sheet[at + 2 : at + 2 + size], at + 2 + size + size % 2
        if len(record) > name_at + 2 and number("H", record, 2) & 0xF == 1:
            name_end = name_at + 2 + 2 * number("H", record, name_at)
            name = record[name_at + 2 : name_end].decode("utf-16-le", "replace").partition(",")[0]
            rest = record[name_end + 2 :]
            changes = _changes(rest[4 : 2 + int.from_bytes(rest[:2], "little")])
            styles[index] = _Style(name, number("H", record) & 0xFFF, number("H", record, 2) >> 4, changes)
    return styles


def _fonts(listing: bytes) -> dict[int, str]:
    names, at = dict[int, str](), 4
    while at < len(listing):
        name = listing[at + 40 : at + 1 + listing[at]].decode("utf-16-le", "replace")
        names[len(names)], at = name.partition("\0")[0], at + 1 + listing[at]
    return names
