"""The text of one shape in an old PowerPoint file."""

import re
import struct
from collections.abc import Iterator, Sequence

from wellread.ingest.readers.office.compound import number
from wellread.ingest.readers.office.content import Item, Runs
from wellread.ingest.readers.ppt.records import Kind, Record

_FIELDS = {Kind.SLIDE_NUMBER, 0x0FF7, 0x0FF8, 0x0FF9, 0x0FFA, 0x1015}  # and dates, headers and footers: each is a "*"
_TABS, _FONT, _SYMBOL_FONT, _POSITION = 0x100000, 0x10000, 0x800000, 0x80000
# Which bits of a mask say that a setting follows, and its size, in the order in which they follow.
_OF_PARAGRAPHS = (
    *((0xF, 2), (0x80, 2), (0x10, 2), (0x40, 2), (0x20, 4), (0x800, 2), (0x1000, 2), (0x2000, 2), (0x4000, 2)),
    *((0x100, 2), (0x400, 2), (0x8000, 2), (_TABS, 2), (0x10000, 2), (0xE0000, 2), (0x200000, 2)),
)
_OF_CHARACTERS = (
    *((0xFFFF, 2), (_FONT, 2), (0x200000, 2), (0x400000, 2)),
    *((_SYMBOL_FONT, 2), (0x20000, 2), (0x40000, 4), (_POSITION, 2)),
)


def paragraphs(records: Sequence[Record], fonts: dict[int, str]) -> list[Item]:
    """`records` are a text's header and those that follow it."""
    by_kind = {record.kind: record for record in records}
    wide = by_kind.get(Kind.TEXT_UTF16, Record()).data
    units = struct.unpack_from(f"<{len(wide) // 2}H", wide) or by_kind.get(Kind.TEXT_BYTES, Record()).data
    characters = list(map(chr, units))  # styles count the halves of an emoji apart
    for field in (record for record in records if record.kind in _FIELDS):
        if characters[(at := number("I", field.data)) : at + 1] == ["*"]:
            characters[at] = " "
    text, items, runs, start = "".join(characters), list[Item](), Runs(), 0
    styled = list(_character_runs(by_kind.get(Kind.TEXT_STYLE, Record()).data, len(text)))
    for length, settings in [*styled, (len(text), {})]:
        stretch, start = text[start : start + length].replace("\v", "\n"), start + length
        for count, line in enumerate(stretch.split("\r")):
            items += runs.finish() if count else []
            font = settings.get(_SYMBOL_FONT if re.search("[\uf020-\uf0ff]", line) else _FONT, -1)
            runs.add(line, raised=settings.get(_POSITION, 0) > 0, font=fonts.get(font, ""))
    return items + runs.finish()


def _character_runs(style: bytes, length: int) -> Iterator[tuple[int, dict[int, int]]]:
    """They follow the paragraphs' runs, which have no stated size."""
    at = 0
    for layout, mask_at in ((_OF_PARAGRAPHS, 6), (_OF_CHARACTERS, 4)):
        covered = 0
        while covered <= length and at + mask_at + 4 <= len(style):
            count, mask, settings = number("I", style, at), number("I", style, at + mask_at), {}
            at, covered = at + mask_at + 4, covered + count
            for bits, size in layout:
                if mask & bits:
                    settings[bits] = int.from_bytes(style[at : at + size], "little", signed=True)
                    at += size + (4 * abs(settings[bits]) if bits == _TABS else 0)
            if layout is _OF_CHARACTERS:
                yield count, settings
