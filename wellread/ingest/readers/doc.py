"""Word 97 to 2003 documents, and the text of older ones. The layout is in Microsoft's [MS-DOC]."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import accumulate, pairwise

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import model
from wellread.ingest.readers.office.ole import overruns_as_damage, pictures_in, read_streams, unpack
from wellread.ingest.readers.office.render import render_document
from wellread.ingest.readers.office.styles import (
    BULLET,
    TITLE,
    ListCounters,
    ListLevel,
    TextStyle,
    level_of_paragraph,
    level_of_style,
    style_chain,
)
from wellread.ingest.readers.source import Source

_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_LAST_OF_WORD_95 = 105
_BEFORE_WORD_6 = (b"\xdb\xa5", b"\x9b\xa5", b"\x31\xbe", b"\xfe\x37")
_PAGE = 512  # bytes in a page of formatting
_COMPRESSED = 0x40000000  # in the offset of a piece with one byte for each character
_STORIES = ("body", "footnotes", "margins", "macros", "comments", "endnotes", "boxes", "boxes in margins")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # by a code's top three bits
_BUILT_IN = {62: TITLE, **{level: level for level in range(1, 10)}}
_NUMBER_STYLES = {1: "I", 2: "i", 3: "A", 4: "a", 22: "01", 23: BULLET, 255: ""}
_PLACES = {depth: f"%{depth + 1}" for depth in range(9)}
_RULE_SIZE = _LEVEL_SIZE = 28
_LIST_SIZE = 16
_CHARACTERS = {0x0B: "\n", 0x0E: "\n", 0x1E: "-"}
_TOKEN = re.compile("[\x01\x02\x07\x08\x0c\r\x13-\x15]|[^\x01\x02\x07\x08\x0c\r\x13-\x15]+")
_PICTURE, _CELL_END, _FIELD_START, _FIELD_RESULT, _FIELD_END = "\x01", "\x07", "\x13", "\x14", "\x15"
_PARAGRAPH_END = re.compile("[\r\x07]")
_SEPARATOR_STORIES = 6  # the lines above notes, which come before the headers
_NOT_SET = 25  # the value of a form field that has its default
_FAST_SAVED, _MACINTOSH = 0x4, 0x100
_LANGUAGES = {
    "cp1250": (0x05, 0x0E, 0x15, 0x18, 0x1A, 0x1B, 0x1C, 0x24),
    "cp1251": (0x02, 0x19, 0x22, 0x23, 0x2F),
    "cp1253": (0x08,),
    "cp1254": (0x1F,),
    "cp1255": (0x0D,),
    "cp1256": (0x01, 0x20, 0x29),
    "cp1257": (0x25, 0x26, 0x27),
    "cp874": (0x1E,),
    "cp932": (0x11,),
    "cp949": (0x12,),
    "gb18030": (0x04,),
}
_TAIWAN = 0x404


def read(source: Source) -> Document:
    if source.data.startswith(_BEFORE_WORD_6):
        raise UnreadableError("it is from Word 5 or earlier; open it in LibreOffice and save it as .docx")
    main, first_table, second_table, data = read_streams(source, "WordDocument", "0Table", "1Table", "Data")
    with overruns_as_damage():
        if (flags := unpack("H", main, 10)) & _ENCRYPTED:
            raise UnreadableError(model.PASSWORD)
        if unpack("H", main, 2) <= _LAST_OF_WORD_95:
            return _read_word_95(source, main)
        if not (table := second_table if flags & _SECOND_TABLE else first_table):
            raise UnreadableError(DAMAGED)
        reader = _DocReader(source, _WordFile(main, table, data))
        body, margins = reader.body(), reader.margins()
    body += pictures_in(main)  # those that float, which follow the text
    return render_document(source, body, margins)


class _FibEntry(IntEnum):
    """The places in the file's header that point into the table stream."""

    STYLES = 1
    FOOTNOTE_MARKS = 2
    FOOTNOTES = 3
    MARGINS = 11
    CHARACTER_PAGES = 12
    PARAGRAPH_PAGES = 13
    FONTS = 15
    PIECES = 33
    ANCHORS = 40
    ENDNOTE_MARKS = 46
    ENDNOTES = 47
    BOXES = 56
    LISTS = 73
    LIST_USES = 74


@dataclass(frozen=True)
class _DocPiece:
    """A stretch of text that lies together in the main stream. Editing leaves the stream out of order."""

    start: int
    end: int
    offset: int
    width: int  # bytes for a character
    changes: bytes  # to its formatting, made by a fast save


def _ranges(data: bytes, size: int) -> list[tuple[int, int, bytes]]:
    """A PLC, the format's usual table: positions, and then a record of `size` bytes for the range after each."""
    if len(data) < 4:
        return []
    count = (len(data) - 4) // (4 + size)
    edges, records = struct.unpack_from(f"<{count + 1}I", data), data[4 * (count + 1) :]
    return [(start, end, records[at * size : (at + 1) * size]) for at, (start, end) in enumerate(pairwise(edges))]


def _story_ranges(main: bytes, at: int) -> dict[str, tuple[int, int]]:
    """All text is one sequence: the body, then the footnotes, and so on."""
    edges = accumulate(struct.unpack_from(f"<{len(_STORIES)}I", main, at), initial=0)
    return dict(zip(_STORIES, pairwise(edges), strict=True))


def _read_pieces(listing: bytes, main: bytes, *, is_old: bool = False) -> list[_DocPiece]:
    at, changes = 0, []
    while listing[at] == 1:
        size = unpack("H", listing, at + 1)
        changes.append(listing[at + 3 : at + 3 + size])
        at += 3 + size
    found: list[_DocPiece] = []
    for start, end, record in _ranges(listing[at + 5 : at + 5 + unpack("I", listing, at + 1)], 8):
        offset, change = struct.unpack_from("<IH", record, 2)
        width = 1 if is_old or offset & _COMPRESSED else 2
        offset = (offset - _COMPRESSED) // 2 if offset & _COMPRESSED else offset
        is_in_order = start == (found[-1].end if found else 0) and start <= end <= 4 * len(main)
        if not is_in_order or offset + (end - start) * width > len(main):
            raise UnreadableError(DAMAGED)
        found.append(_DocPiece(start, end, offset, width, _change(change, changes)))
    if not found:
        raise UnreadableError(DAMAGED)
    return found


def _change(packed: int, listed: list[bytes]) -> bytes:
    """A piece's change of formatting: an index into `listed`, or a packed change, of which three affect the text."""
    if packed & 1:
        return listed[packed >> 1] if packed >> 1 < len(listed) else b""
    code = {0x18: 0x2416, 0x19: 0x2417, 0x41: 0x0800}.get((packed & 0xFF) >> 1)
    return struct.pack("<HB", code, packed >> 8) if code else b""


class _WordFile:
    """Text is found by its position in the document, and its formatting by its offset in the main stream."""

    def __init__(self, main: bytes, table: bytes, data: bytes) -> None:
        self.main, self.table, self.data = main, table, data
        self.stories = _story_ranges(main, 0x4C)
        self._pieces = _read_pieces(self.entry(_FibEntry.PIECES), main)
        self._piece_starts = [piece.start for piece in self._pieces]
        self.text = "".join(map(self._text_of, self._pieces))
        if self.stories["body"][1] > len(self.text):
            raise UnreadableError(DAMAGED)
        self._paragraphs = self._formatting(_FibEntry.PARAGRAPH_PAGES)
        self._characters = self._formatting(_FibEntry.CHARACTER_PAGES)

    def offset_of(self, entry: _FibEntry) -> int:
        return unpack("I", self.main, 0x9A + 8 * entry)

    def entry(self, entry: _FibEntry) -> bytes:
        start = self.offset_of(entry)
        return self.table[start : start + unpack("I", self.main, 0x9E + 8 * entry)]

    def paragraph_formatting(self, position: int) -> bytes:
        """Of the paragraph that ends here: its style's number, and changes to that."""
        piece = self._pieces[bisect_right(self._piece_starts, position) - 1]
        offsets, formats = self._paragraphs
        found = formats[bisect_right(offsets, piece.offset + (position - piece.start) * piece.width) - 1]
        return (found or b"\0\0") + piece.changes

    def runs(self, start: int, end: int) -> Iterator[tuple[int, int, bytes]]:
        """Stretches of characters that are formatted alike."""
        offsets, formats = self._characters
        end = min(end, len(self.text))
        while start < end:
            piece = self._pieces[bisect_right(self._piece_starts, start) - 1]
            offset = piece.offset + (start - piece.start) * piece.width
            following = bisect_right(offsets, offset)
            length = (offsets[following] - offset) // piece.width if following < len(offsets) else end
            stop = min(start + max(length, 1), piece.end, end)
            yield start, stop, formats[following - 1] + piece.changes
            start = stop

    def _text_of(self, piece: _DocPiece) -> str:
        """One character for each position, so the halves of an emoji stay apart."""
        data = self.main[piece.offset : piece.offset + (piece.end - piece.start) * piece.width]
        if piece.width == 1:
            return data.decode("cp1252", "replace")
        return _ASTRAL.sub(_halves, data.decode("utf-16-le", "surrogatepass"))

    def _formatting(self, entry: _FibEntry) -> tuple[list[int], list[bytes]]:
        """The offsets at which the formatting changes, and the formatting from each of them on."""
        found, is_paragraph = {0: b""}, entry == _FibEntry.PARAGRAPH_PAGES
        size = 13 if is_paragraph else 1
        for page_number in sorted({unpack("I", record) & 0x3FFFFF for _, _, record in _ranges(self.entry(entry), 4)}):
            page = self.main[page_number * _PAGE : (page_number + 1) * _PAGE]
            for start, end, record in _ranges(page[: 4 + page[_PAGE - 1] * (4 + size)], size):
                found[start] = _stored(page, record[0] * 2, is_paragraph) if record[0] else b""
                found.setdefault(end, b"")
        offsets = sorted(found)
        return offsets, [found[offset] for offset in offsets]


def _halves(character: re.Match[str]) -> str:
    return "".join(map(chr, struct.unpack("<2H", character[0].encode("utf-16-le"))))


def _stored(page: bytes, at: int, is_paragraph: bool) -> bytes:
    if not is_paragraph:
        return page[at + 1 : at + 1 + page[at]]
    return page[at + 1 : at + 2 * page[at]] if page[at] else page[at + 2 : at + 2 + 2 * page[at + 1]]


class _Sprm(IntEnum):
    """The codes of those changes of formatting that affect the text."""

    DELETED = 0x0800
    HIDDEN = 0x083C
    RAISED = 0x2A48
    STRUCK = 0x0837
    STRUCK_TWICE = 0x2A53
    FONT = 0x4A4F
    CHARACTER_STYLE = 0x4A30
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
class _CharacterProperties:
    style: TextStyle
    symbol: str  # which stands for each character of the run
    data_offset: int | None


@dataclass(frozen=True)
class _ParagraphProperties:
    level: int | None
    list_id: int
    list_depth: int
    table_depth: int
    ends_inner_cell: bool
    ends_row: bool
    cells: bytes


@dataclass(frozen=True)
class _DocStyle:
    name: str
    built_in: int
    based_on: int
    changes: dict[int, bytes]
    of_characters: dict[int, bytes]


def _changes(data: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at + 2 < len(data):
        code, at = unpack("H", data, at), at + 2
        if code == _Sprm.CELLS:
            size, at = max(int.from_bytes(data[at : at + 2], "little") - 1, 0), at + 2
        elif (fixed := _OPERAND_SIZES[code >> 13]) is None:
            size, at = data[at], at + 1
        else:
            size = fixed
        found[code], at = data[at : at + size], at + size
    return found


def _value(changes: dict[int, bytes], code: _Sprm) -> int:
    return int.from_bytes(changes.get(code, b""), "little")


def _outline(changes: dict[int, bytes]) -> int | None:
    return _value(changes, _Sprm.OUTLINE_LEVEL) + 1 if _Sprm.OUTLINE_LEVEL in changes else None


class _DocStyles:
    def __init__(self, file: _WordFile) -> None:
        self._data = file.data
        self._styles = _styles(file.entry(_FibEntry.STYLES))
        self._fonts = _fonts(file.entry(_FibEntry.FONTS))
        self._runs: dict[tuple[bytes, int | None], _CharacterProperties] = {}
        self.any_strikes = any(_is_struck(style.of_characters, inherited=False) for style in self._styles.values())
        self._paragraphs: dict[bytes, _ParagraphProperties] = {}

    def run(self, formatting: bytes, paragraph_style: int | None = None) -> _CharacterProperties:
        if (key := (formatting, paragraph_style)) not in self._runs:
            changes, is_struck = _changes(formatting), False
            for each in (*self._chain(paragraph_style), *self._chain(_value(changes, _Sprm.CHARACTER_STYLE) or None)):
                is_struck = _is_struck(each.of_characters, inherited=is_struck)
            code, font = divmod(_value(changes, _Sprm.SYMBOL), 0x10000)
            style = TextStyle(
                is_hidden=bool(_value(changes, _Sprm.HIDDEN) & 1),
                is_raised=_value(changes, _Sprm.RAISED) == 1,
                is_struck=_is_struck(changes, inherited=is_struck),
                font=self._fonts.get(font if code else _value(changes, _Sprm.FONT), ""),
                is_deleted=bool(_value(changes, _Sprm.DELETED) & 1),
            )
            self._runs[key] = _CharacterProperties(
                style=style,
                symbol=chr(code) if code else "",
                data_offset=_value(changes, _Sprm.DATA_OFFSET) if _Sprm.DATA_OFFSET in changes else None,
            )
        return self._runs[key]

    def paragraph(self, formatting: bytes) -> _ParagraphProperties:
        if formatting not in self._paragraphs:
            own = _changes(formatting[2:])
            if _Sprm.CONTINUED in own:
                at = _value(own, _Sprm.CONTINUED)
                own |= _changes(self._data[at + 2 : at + 2 + int.from_bytes(self._data[at : at + 2], "little")])
            level, inherited = self._of_style(int.from_bytes(formatting[:2], "little"))
            self._paragraphs[formatting] = _ParagraphProperties(
                level=level_of_paragraph(_outline(own), level),
                list_id=_value(inherited | own, _Sprm.LIST),
                list_depth=min(_value(inherited | own, _Sprm.LIST_DEPTH), 8),
                table_depth=_value(own, _Sprm.TABLE_DEPTH) or _value(own, _Sprm.IN_TABLE),
                ends_inner_cell=bool(_value(own, _Sprm.ENDS_INNER_CELL)),
                ends_row=bool(_value(own, _Sprm.ENDS_ROW) or _value(own, _Sprm.ENDS_INNER_ROW)),
                cells=own.get(_Sprm.CELLS, b""),
            )
        return self._paragraphs[formatting]

    def _of_style(self, index: int) -> tuple[int | None, dict[int, bytes]]:
        level = None
        changes: dict[int, bytes] = {}
        for style in self._chain(index):
            level = _BUILT_IN.get(style.built_in, level_of_style(style.name, _outline(style.changes), level))
            changes |= style.changes
        return level, changes

    def _chain(self, index: int | None) -> Iterator[_DocStyle]:
        chain = style_chain(index, lambda each: self._styles[each].based_on if each in self._styles else None)
        return filter(None, map(self._styles.get, chain))


def _is_struck(changes: dict[int, bytes], *, inherited: bool) -> bool:
    """A value of 0x80 means "as the style has it", and 0x81 the opposite."""
    own = [_value(changes, code) for code in (_Sprm.STRUCK, _Sprm.STRUCK_TWICE) if code in changes]
    return any(bool(value & 1) != (inherited and value >= 0x80) for value in own) if own else inherited


def _cell_definitions(definition: bytes) -> tuple[int, list[model.CellDefinition]]:
    """A row's left edge, and its cells."""
    if not definition or len(definition) < 3 + 2 * definition[0]:
        return 0, []
    left, *rights = struct.unpack_from(f"<{definition[0] + 1}h", definition, 1)
    records = definition[3 + 2 * definition[0] :]
    flags = (int.from_bytes(records[20 * at : 20 * at + 2], "little") for at in range(len(rights)))
    return left, [
        model.CellDefinition(right, bool(bits & 2), bits & 0x60 == 0x20)
        for right, bits in zip(rights, flags, strict=True)
    ]


def _styles(sheet: bytes) -> dict[int, _DocStyle]:
    """The styles of paragraphs, which are of kind 1, and of characters."""
    if not sheet:
        return {}
    header_size, count, name_at = struct.unpack_from("<3H", sheet)
    styles, at = {}, 2 + header_size
    for index in range(count):
        size = int.from_bytes(sheet[at : at + 2], "little")
        record, at = sheet[at + 2 : at + 2 + size], at + 2 + size + size % 2
        if len(record) > name_at + 2 and (kind := unpack("H", record, 2) & 0xF) in (1, 2):
            name_end = name_at + 2 + 2 * unpack("H", record, name_at)
            name = record[name_at + 2 : name_end].decode("utf-16-le", "replace").partition(",")[0]
            rest, changes = record[name_end + 2 :], {}
            if kind == 1:
                end = 2 + int.from_bytes(rest[:2], "little")
                changes, rest = _changes(rest[4:end]), rest[end + end % 2 :]
            of_characters = _changes(rest[2 : 2 + int.from_bytes(rest[:2], "little")])
            built_in, based_on = unpack("H", record) & 0xFFF, unpack("H", record, 2) >> 4
            styles[index] = _DocStyle(name, built_in, based_on, changes, of_characters)
    return styles


def _fonts(listing: bytes) -> dict[int, str]:
    names: dict[int, str] = {}
    at = 4
    while at < len(listing):
        name = listing[at + 40 : at + 1 + listing[at]].decode("utf-16-le", "replace")
        names[len(names)], at = name.partition("\0")[0], at + 1 + listing[at]
    return names


class _DocLists:
    """Numbers list items. A paragraph names a list. Lists that share a rule count on, unless they restart."""

    def __init__(self, file: _WordFile) -> None:
        self._counters = ListCounters()
        self._lists: dict[int, tuple[int, dict[int, ListLevel]]] = {}
        self._restarts: dict[tuple[int, int], int] = {}
        if file.entry(_FibEntry.LISTS) and (listing := file.entry(_FibEntry.LIST_USES)):
            self._read_lists(listing, _rules(file.table, file.offset_of(_FibEntry.LISTS)))

    def next_label(self, list_id: int, depth: int) -> str:
        if list_id not in self._lists:
            return ""
        rule, levels = self._lists[list_id]
        if (start := self._restarts.pop((list_id, depth), None)) is not None:
            self._counters.restart(rule, depth, start)
        return self._counters.next_label(rule, levels, depth)

    def _read_lists(self, listing: bytes, rules: dict[int, dict[int, ListLevel]]) -> None:
        count = unpack("I", listing)
        at = 4 + _LIST_SIZE * count
        for index in range(count):
            rule, overrides = struct.unpack_from("<I8xB", listing, 4 + _LIST_SIZE * index)
            levels, at = dict(rules.get(rule, {})), at + 4
            for _ in range(overrides):
                start, flags = struct.unpack_from("<iI", listing, at)
                depth, at = flags & 0xF, at + 8
                if flags & 0x20:
                    levels[depth], at = _level(listing, at)
                    start = levels[depth].start
                if flags & 0x10:
                    self._restarts[index + 1, depth] = start
            self._lists[index + 1] = rule, levels


def _rules(table: bytes, start: int) -> dict[int, dict[int, ListLevel]]:
    """The levels of all rules follow the list of rules."""
    count = unpack("H", table, start)
    rules: dict[int, dict[int, ListLevel]] = {}
    at = start + 2 + _RULE_SIZE * count
    for index in range(count):
        identifier, flags = struct.unpack_from("<I22xB", table, start + 2 + _RULE_SIZE * index)
        levels = rules[identifier] = {}
        for depth in range(1 if flags & 1 else 9):
            levels[depth], at = _level(table, at)
    return rules


def _level(data: bytes, at: int) -> tuple[ListLevel, int]:
    start, style, flags, *formatting_sizes = struct.unpack_from("<iBB18xBB", data, at)
    at += _LEVEL_SIZE + sum(formatting_sizes)
    end = at + 2 + 2 * unpack("H", data, at)
    pattern = data[at + 2 : end].decode("utf-16-le", "replace").translate(_PLACES)
    return ListLevel(_NUMBER_STYLES.get(style, "1"), pattern, start, bool(flags & 4)), end


class _DocReader:
    """Reads the text, in which control characters mark paragraphs, cells, fields and anchors."""

    def __init__(self, source: Source, file: _WordFile) -> None:
        self._source = source
        self._file = file
        self._styles = _DocStyles(file)
        self._lists = _DocLists(file)
        self._anchored: dict[int, list[model.Footnote | model.Item]] = {}

    def body(self) -> list[model.Item]:
        for story, marks, texts in (
            ("footnotes", _FibEntry.FOOTNOTE_MARKS, _FibEntry.FOOTNOTES),
            ("endnotes", _FibEntry.ENDNOTE_MARKS, _FibEntry.ENDNOTES),
        ):
            positions = (start for start, _, _ in _ranges(self._file.entry(marks), 2))
            for position, (content, _) in zip(positions, self._parts(story, texts, 0), strict=False):
                self._anchored[position] = [model.Footnote(content, story == "endnotes")]
        loose = self._anchor_boxes()
        return self._read(*self._file.stories["body"]) + model.without_headings(loose)

    def margins(self) -> list[model.Item]:
        parts = list(self._parts("margins", _FibEntry.MARGINS, 0))[_SEPARATOR_STORIES:]
        return [item for content, _ in parts for item in content] + self._read(*self._file.stories["boxes in margins"])

    def _parts(self, story: str, entry: _FibEntry, size: int) -> Iterator[tuple[list[model.Item], bytes]]:
        first, last = self._file.stories[story]
        reached = first
        for start, end, record in _ranges(self._file.entry(entry), size):
            start, reached = max(first + start, reached), max(min(first + end, last), reached)
            yield self._read(start, reached), record

    def _anchor_boxes(self) -> list[model.Item]:
        """Anchor the text boxes, and return those with no anchor. A group's shapes are numbered on from its own."""
        anchors = sorted(
            (unpack("I", record), at) for at, _, record in _ranges(self._file.entry(_FibEntry.ANCHORS), 26)
        )
        shapes = [shape for shape, _ in anchors]
        loose: list[model.Item] = []
        for content, record in self._parts("boxes", _FibEntry.BOXES, 22):
            if found := bisect_right(shapes, unpack("I", record, 14)):
                self._anchored.setdefault(anchors[found - 1][1], []).extend(content)
            else:
                loose += content
        return loose

    def _read(self, start: int, end: int) -> list[model.Item]:
        builder = model.ParagraphBuilder()
        tables = model.TableBuilder()
        fields = model.FieldStack()
        for first, last, formatting in self._file.runs(start, end):
            properties = self._styles.run(formatting)
            is_removed = properties.style.is_deleted or properties.style.is_hidden
            target = model.ParagraphBuilder() if is_removed else builder  # what goes to a builder of its own is dropped
            for token in _TOKEN.finditer(self._file.text, first, last):
                text, position = token[0], token.start()
                if text in (_FIELD_START, _FIELD_RESULT, _FIELD_END):
                    _mark_field(text, fields, target)
                elif text in ("\r", "\f", _CELL_END):
                    self._end(text, position, properties, builder, tables)
                elif fields.hides_text:
                    fields.add_to_instruction(text)
                    if (
                        text == _PICTURE
                        and properties.data_offset is not None
                        and "FORM" in fields.open[-1].instruction
                    ):
                        fields.open[-1].form_value = _form_value(self._file.data, properties.data_offset)
                else:
                    is_plain = text != _PICTURE and position not in self._anchored
                    own = self._styles.run(formatting, self._style_at(position))
                    self._add(text, position, own, builder if is_plain else target)
        tables.add(builder.finish(), 0)
        return tables.finish()

    def _style_at(self, position: int) -> int | None:
        """Its paragraph's style, if that can matter. It is kept with the paragraph's end."""
        end = _PARAGRAPH_END.search(self._file.text, position) if self._styles.any_strikes else None
        return int.from_bytes(self._file.paragraph_formatting(end.start())[:2], "little") if end else None

    def _add(self, text: str, position: int, properties: _CharacterProperties, builder: model.ParagraphBuilder) -> None:
        anchored = self._anchored.pop(position, [])
        for each in anchored:
            if isinstance(each, model.Footnote):
                builder.add_note(each, is_struck=properties.style.is_struck)
            else:
                builder.anchor([each])
        if text == _PICTURE:
            builder.anchor([model.Picture(load=partial(_inline_picture, self._file.data, properties.data_offset))])
        elif not (anchored and len(text) <= 2):  # a note's own sign, such as an asterisk
            builder.add(properties.symbol * len(text) or text.translate(_CHARACTERS), properties.style)

    def _end(
        self,
        mark: str,
        position: int,
        run: _CharacterProperties,
        builder: model.ParagraphBuilder,
        tables: model.TableBuilder,
    ) -> None:
        properties = self._styles.paragraph(self._file.paragraph_formatting(position))
        ends_cell = mark == _CELL_END or properties.ends_inner_cell
        if properties.ends_row:
            tables.end_row(properties.table_depth, *_cell_definitions(properties.cells))
        elif mark == "\f":  # a page break may stand inside a paragraph, and must not count as an item of its list
            tables.add(builder.finish(properties.level), properties.table_depth)
        elif ends_cell or not run.style.is_deleted:
            items = builder.finish(properties.level, self._lists.next_label(properties.list_id, properties.list_depth))
            (tables.end_cell if ends_cell else tables.add)(items, properties.table_depth)
        self._source.progress()


def _inline_picture(data: bytes, start: int | None) -> bytes:
    record = b"" if start is None else data[start : start + int.from_bytes(data[start : start + 4], "little")]
    return next((picture.load() for picture in pictures_in(record)), b"")


def _mark_field(mark: str, fields: model.FieldStack, builder: model.ParagraphBuilder) -> None:
    if mark == _FIELD_START:
        fields.begin()
    elif mark == _FIELD_RESULT:
        fields.begin_result()
    elif (field := fields.end()) and not field.is_in_instruction:
        if field.instruction.lstrip().startswith("EMBED"):
            builder.anchor([model.EmbeddedObject()])
        builder.add_field(field.instruction, field.form_value)


def _form_value(data: bytes, start: int) -> str:
    """Check boxes and drop-down lists keep their value in the data stream, and have no result."""
    at = start + 0x44
    if data[at : at + 4] != b"\xff" * 4 or (kind := data[at + 4] & 3) == 0:
        return ""
    chosen, at = data[at + 4] >> 2 & 0x1F, at + 10
    at += 4 + 2 * unpack("H", data, at)  # its name
    if chosen == _NOT_SET:
        chosen = unpack("H", data, at)
    at += 2
    if kind == 1:
        return "☒" if chosen else "☐"
    for _ in range(5):  # its format, two help texts and two macros
        at += 4 + 2 * unpack("H", data, at)
    if data[at : at + 2] != b"\xff\xff" or chosen >= unpack("H", data, at + 2):
        return ""
    at += 6
    for _ in range(chosen):
        at += 2 + 2 * unpack("H", data, at)
    return data[at + 2 : at + 2 + 2 * unpack("H", data, at)].decode("utf-16-le", "replace")


def _read_word_95(source: Source, main: bytes) -> Document:
    """Word 6 and Word 95: the text alone, whose code page is known only by the document's language."""
    stories, encoding = _story_ranges(main, 0x34), _encoding(main)
    if unpack("H", main, 10) & _FAST_SAVED:
        start, size = struct.unpack_from("<2I", main, 0x160)
        listed = _read_pieces(main[start : start + size], main, is_old=True)
        data = b"".join(main[piece.offset : piece.offset + piece.end - piece.start] for piece in listed)
    else:
        data = main[unpack("I", main, 0x18) : unpack("I", main, 0x1C)]
    if stories["body"][1] > len(data):
        raise UnreadableError(DAMAGED)

    def paragraphs(*names: str) -> list[model.Item]:
        text = "\r".join(data[slice(*stories[name])].decode(encoding, "replace") for name in names)
        text = _without_field_codes(text).replace("\x07\x07", "\r").replace("\x07", " | ").translate(_CHARACTERS)
        return [model.OfficeParagraph(model.visible_text(line)) for line in re.split("[\r\f]", text)]

    document = render_document(source, paragraphs("body", "boxes", "footnotes", "endnotes"), paragraphs("margins"))
    document.warnings.append(
        f"it is from Word 6 or 95, and was read as plain {encoding} text, with any tracked deletions; save it as .docx"
    )
    return document


def _encoding(main: bytes) -> str:
    language = unpack("H", main, 6)
    if unpack("H", main, 0x14) == _MACINTOSH:
        return "mac_roman"
    found = (encoding for encoding, languages in _LANGUAGES.items() if language & 0x3FF in languages)
    return "cp950" if language == _TAIWAN else next(found, "cp1252")


def _without_field_codes(text: str) -> str:
    kept = []
    fields = model.FieldStack()
    for token in re.split("([\x13-\x15])", text):
        if token in (_FIELD_START, _FIELD_RESULT, _FIELD_END):
            _mark_field(token, fields, model.ParagraphBuilder())
        elif not fields.hides_text:
            kept.append(token)
    return "".join(kept)
