"""Where things are in a Word file. Text is found by position, and its formatting by offset in the main stream."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, pairwise

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.compound import number

_PAGE = 512
_COMPRESSED = 0x40000000
_STORIES = ("body", "footnotes", "margins", "macros", "comments", "endnotes", "boxes", "boxes in margins")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Entry(IntEnum):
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
class Piece:
    """A stretch of text that lies together in the main stream. Editing leaves the stream out of order."""

    start: int
    end: int
    offset: int
    width: int  # bytes for a character
    changes: bytes  # to its formatting, made by a fast save


def stretches(data: bytes, size: int) -> list[tuple[int, int, bytes]]:
    """The format's usual table: positions, and then a record of `size` bytes for the stretch after each."""
    if len(data) < 4:
        return []
    count = (len(data) - 4) // (4 + size)
    edges, records = struct.unpack_from(f"<{count + 1}I", data), data[4 * (count + 1) :]
    return [(start, end, records[at * size : (at + 1) * size]) for at, (start, end) in enumerate(pairwise(edges))]


def story_ranges(main: bytes, at: int) -> dict[str, tuple[int, int]]:
    """All text is one sequence: the body, then the footnotes, and so on."""
    edges = accumulate(struct.unpack_from(f"<{len(_STORIES)}I", main, at), initial=0)
    return dict(zip(_STORIES, pairwise(edges), strict=True))


def pieces(listing: bytes, main: bytes, *, is_old: bool = False) -> list[Piece]:
    at, changes = 0, []
    while listing[at] == 1:
        size = number("H", listing, at + 1)
        changes.append(listing[at + 3 : at + 3 + size])
        at += 3 + size
    found: list[Piece] = []
    for start, end, record in stretches(listing[at + 5 : at + 5 + number("I", listing, at + 1)], 8):
        offset, change = struct.unpack_from("<IH", record, 2)
        width = 1 if is_old or offset & _COMPRESSED else 2
        offset = (offset - _COMPRESSED) // 2 if offset & _COMPRESSED else offset
        is_in_order = start == (found[-1].end if found else 0) and start <= end <= 4 * len(main)
        if not is_in_order or offset + (end - start) * width > len(main):
            raise UnreadableError(DAMAGED)
        found.append(Piece(start, end, offset, width, _change(change, changes)))
    if not found:
        raise UnreadableError(DAMAGED)
    return found


def _change(packed: int, listed: list[bytes]) -> bytes:
    """A place in the list, or one small change with its value. Of those, only these three decide what is read."""
    if packed & 1:
        return listed[packed >> 1] if packed >> 1 < len(listed) else b""
    code = {0x18: 0x2416, 0x19: 0x2417, 0x41: 0x0800}.get((packed & 0xFF) >> 1)
    return struct.pack("<HB", code, packed >> 8) if code else b""


class WordFile:
    def __init__(self, main: bytes, table: bytes, data: bytes) -> None:
        self.main, self.table, self.data = main, table, data
        self.stories = story_ranges(main, 0x4C)
        self._pieces = pieces(self.entry(Entry.PIECES), main)
        self._piece_starts = [piece.start for piece in self._pieces]
        self.text = "".join(map(self._text_of, self._pieces))
        if self.stories["body"][1] > len(self.text):
            raise UnreadableError(DAMAGED)
        self._paragraphs = self._formatting(Entry.PARAGRAPH_PAGES)
        self._characters = self._formatting(Entry.CHARACTER_PAGES)

    def offset_of(self, entry: Entry) -> int:
        return number("I", self.main, 0x9A + 8 * entry)

    def entry(self, entry: Entry) -> bytes:
        start = self.offset_of(entry)
        return self.table[start : start + number("I", self.main, 0x9E + 8 * entry)]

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

    def _text_of(self, piece: Piece) -> str:
        """One character for each position, so the halves of an emoji stay apart."""
        data = self.main[piece.offset : piece.offset + (piece.end - piece.start) * piece.width]
        if piece.width == 1:
            return data.decode("cp1252", "replace")
        return _ASTRAL.sub(_halves, data.decode("utf-16-le", "surrogatepass"))

    def _formatting(self, entry: Entry) -> tuple[list[int], list[bytes]]:
        """The offsets at which it changes, and what it is from each on."""
        found, is_paragraph = {0: b""}, entry == Entry.PARAGRAPH_PAGES
        size = 13 if is_paragraph else 1
        for page_number in sorted({number("I", record) & 0x3FFFFF for _, _, record in stretches(self.entry(entry), 4)}):
            page = self.main[page_number * _PAGE : (page_number + 1) * _PAGE]
            for start, end, record in stretches(page[: 4 + page[_PAGE - 1] * (4 + size)], size):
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
