"""The records of a PowerPoint 97 to 2003 file. The layout is in Microsoft's [MS-PPT] and [MS-ODRAW]."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.compound import number
from wellread.ingest.readers.office.content import PASSWORD

_HEADER = 8
_ENCRYPTED = 0xF3D1C4DF


class Kind(IntEnum):
    DOCUMENT = 0x03E8
    SLIDE = 0x03EE
    SLIDE_SETTINGS = 0x03EF
    ENVIRONMENT = 0x03F2
    LISTED_SLIDE = 0x03F3
    TRANSITION = 0x03F9
    DRAWING_GROUP = 0x040B
    DRAWING = 0x040C
    FONTS = 0x07D5
    PLACEHOLDER = 0x0BC3
    FONT = 0x0FB7
    STRING = 0x0FBA
    OUTLINE_REFERENCE = 0x0F9E
    TEXT_HEADER = 0x0F9F
    TEXT_UTF16 = 0x0FA0
    TEXT_STYLE = 0x0FA1
    TEXT_BYTES = 0x0FA8
    SLIDE_NUMBER = 0x0FD8
    FOOTERS = 0x0FD9
    FOOTER_SETTINGS = 0x0FDA
    SLIDE_LIST = 0x0FF0
    EDIT = 0x0FF5
    DIRECTORY = 0x1772
    ALL_DRAWINGS = 0xF000
    PICTURES = 0xF001
    SHAPES = 0xF002
    GROUP = 0xF003
    SHAPE = 0xF004
    SHAPE_FLAGS = 0xF00A
    PROPERTIES = 0xF00B
    TEXT_BOX = 0xF00D
    PLACE_IN_GROUP = 0xF00F
    PLACE = 0xF010
    SHAPE_DATA = 0xF011
    MORE_PROPERTIES = 0xF122


@dataclass(frozen=True)
class Record:
    """One that is missing is empty, and false."""

    stream: bytes = field(default=b"", repr=False)
    kind: int = 0
    instance: int = 0
    start: int = 0
    end: int = 0

    @staticmethod
    def at(stream: bytes, offset: int) -> "Record":
        options, kind, size = struct.unpack_from("<HHI", stream, offset)
        if offset + _HEADER + size > len(stream):
            raise UnreadableError(DAMAGED)
        return Record(stream, kind, options >> 4, offset + _HEADER, offset + _HEADER + size)

    @property
    def data(self) -> bytes:
        return self.stream[self.start : self.end]

    def __bool__(self) -> bool:
        return bool(self.kind)

    def __iter__(self) -> Iterator["Record"]:
        offset = self.start
        while offset + _HEADER <= self.end:
            yield (inner := Record.at(self.stream, offset))
            offset = inner.end

    def child(self, *path: Kind, instance: int | None = None) -> "Record":
        """`instance` tells apart the records of the last kind."""
        found = self
        for kind in path:
            wanted = instance if kind == path[-1] else None
            found = next((each for each in found if each.kind == kind and wanted in (None, each.instance)), Record())
        return found


def current_objects(stream: bytes, user: bytes) -> tuple[Record, dict[int, int]]:
    """The document, and where each object lies now. A fast save appends, and leaves the old slides in the file."""
    if number("I", user, 12) == _ENCRYPTED:
        raise UnreadableError(PASSWORD)
    latest = edit = Record.at(stream, number("I", user, 16))
    offsets, visited = dict[int, int](), set[int]()
    while edit.start not in visited:
        visited.add(edit.start)
        if edit.kind != Kind.EDIT:
            raise UnreadableError("it is damaged, or from PowerPoint 95 or earlier; open it and save it as .pptx")
        if len(edit.data) >= 32 and number("I", edit.data, 28):
            raise UnreadableError(PASSWORD)
        earlier, directory = struct.unpack_from("<2I", edit.data, 8)
        for identifier, offset in _directory(Record.at(stream, directory)):
            offsets.setdefault(identifier, offset)
        edit = Record.at(stream, earlier) if earlier else edit
    document = offsets.get(number("I", latest.data, 16))
    if document is None or (found := Record.at(stream, document)).kind != Kind.DOCUMENT:
        raise UnreadableError(DAMAGED)
    return found, offsets


def _directory(record: Record) -> Iterator[tuple[int, int]]:
    data, at = record.data, 0
    if record.kind != Kind.DIRECTORY:
        raise UnreadableError(DAMAGED)
    while at < len(data):
        count, first = divmod(number("I", data, at), 1 << 20)
        yield from enumerate(struct.unpack_from(f"<{count}I", data, at + 4), first)
        at += 4 + 4 * count
