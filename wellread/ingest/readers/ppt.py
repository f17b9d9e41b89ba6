"""PowerPoint 97 to 2003 presentations, as last saved. The layout is in Microsoft's [MS-PPT] and [MS-ODRAW].

The masters' text is boilerplate, and is left out.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import model
from wellread.ingest.readers.office.ole import overruns_as_damage, picture_at, read_streams, unpack
from wellread.ingest.readers.office.render import Box, Slide, SlideShape, grouped, in_reading_order, render_slides
from wellread.ingest.readers.office.styles import TextStyle
from wellread.ingest.readers.source import Source

_SLIDES, _NOTES = 0, 2  # lists
_TITLES = (0, 6)  # kinds of text
_FOOTERS, _SLIDE_NUMBER = (7, 9, 10), 8  # kinds of placeholder
_WORD_ART, _PICTURE, _FILL_PICTURE, _DESCRIPTION, _IS_TABLE = 0xC0, 0x104, 0x186, 0x381, 0x39F  # shapes' properties
_IS_DELETED, _IS_OBJECT = 0x8, 0x10
_DEEPEST_GROUP, _WIDEST_TABLE = 100, 100
_HEADER = 8
_ENCRYPTED = 0xF3D1C4DF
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


def read(source: Source) -> Document:
    stream, user, pictures = read_streams(source, "PowerPoint Document", "Current User", "Pictures")
    with overruns_as_damage():
        presentation = _Presentation(stream, user, pictures)
        source.count_pages(len(presentation.slides))
        return render_slides(source, map(presentation.slide, presentation.slides))


class _RecordType(IntEnum):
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
class _PptRecord:
    """Iterating gives the records inside it. `_PptRecord()` stands for a missing one, and is false."""

    stream: bytes = field(default=b"", repr=False)
    kind: int = 0
    instance: int = 0
    start: int = 0
    end: int = 0

    @staticmethod
    def at(stream: bytes, offset: int) -> "_PptRecord":
        options, kind, size = struct.unpack_from("<HHI", stream, offset)
        if offset + _HEADER + size > len(stream):
            raise UnreadableError(DAMAGED)
        return _PptRecord(stream, kind, options >> 4, offset + _HEADER, offset + _HEADER + size)

    @property
    def data(self) -> bytes:
        return self.stream[self.start : self.end]

    def __bool__(self) -> bool:
        return bool(self.kind)

    def __iter__(self) -> Iterator["_PptRecord"]:
        offset = self.start
        while offset + _HEADER <= self.end:
            yield (inner := _PptRecord.at(self.stream, offset))
            offset = inner.end

    def child(self, *path: _RecordType, instance: int | None = None) -> "_PptRecord":
        """`instance` tells apart the records of the last kind."""
        found = self
        for kind in path:
            wanted = instance if kind == path[-1] else None
            found = next(
                (each for each in found if each.kind == kind and wanted in (None, each.instance)), _PptRecord()
            )
        return found


@dataclass
class _ListedSlide:
    """Titles and bullets may be kept in the list of slides, for the outline view."""

    record: _PptRecord
    texts: list[list[_PptRecord]] = field(default_factory=list)


class _Presentation:
    def __init__(self, stream: bytes, user: bytes, pictures: bytes) -> None:
        self._stream, self._pictures = stream, pictures
        document, self._offsets = _current_objects(stream, user)
        self.slides = [listed for _, listed in self._listed(document.child(_RecordType.SLIDE_LIST, instance=_SLIDES))]
        self._notes = dict(self._listed(document.child(_RecordType.SLIDE_LIST, instance=_NOTES)))
        fonts = (
            each for each in document.child(_RecordType.ENVIRONMENT, _RecordType.FONTS) if each.kind == _RecordType.FONT
        )
        self._fonts = {font.instance: _string(font.data[:64]) for font in fonts}
        stored = document.child(_RecordType.DRAWING_GROUP, _RecordType.ALL_DRAWINGS, _RecordType.PICTURES)
        self._picture_offsets = {at: int.from_bytes(each.data[28:32], "little") for at, each in enumerate(stored, 1)}
        self._footers = document.child(_RecordType.FOOTERS, instance=3)

    def slide(self, listed: _ListedSlide) -> Slide:
        if (record := listed.record).kind != _RecordType.SLIDE:
            raise UnreadableError(DAMAGED)
        transition = record.child(_RecordType.TRANSITION)
        slide = Slide(is_hidden=bool(transition and unpack("H", transition.data, 10) & 4))
        slide.shapes += self._drawing(listed, slide)
        footers = record.child(_RecordType.FOOTERS) or self._footers
        if (shown := footers.child(_RecordType.FOOTER_SETTINGS)) and unpack("H", shown.data, 2) & 0x20:
            slide.footers.append(model.OfficeParagraph(_string(footers.child(_RecordType.STRING, instance=2).data)))
        if notes := self._notes.get(unpack("I", record.child(_RecordType.SLIDE_SETTINGS).data, 16)):
            slide.notes = in_reading_order(self._drawing(notes, Slide()))
        return slide

    def _listed(self, records: _PptRecord) -> Iterator[tuple[int, _ListedSlide]]:
        """Each slide with its id. Its texts follow it in the list, so they are added after it is yielded."""
        listed = _ListedSlide(_PptRecord())
        for record in records:
            if record.kind == _RecordType.LISTED_SLIDE:
                offset = self._offsets.get(unpack("I", record.data))
                listed = _ListedSlide(_PptRecord() if offset is None else _PptRecord.at(self._stream, offset))
                yield unpack("I", record.data, 12), listed
            elif record.kind == _RecordType.TEXT_HEADER:
                listed.texts.append([record])
            elif listed.texts:
                listed.texts[-1].append(record)

    def _drawing(self, listed: _ListedSlide, slide: Slide) -> list[SlideShape]:
        drawing = listed.record.child(_RecordType.DRAWING, _RecordType.SHAPES)
        outermost = [
            *list(drawing.child(_RecordType.GROUP))[1:],
            drawing.child(_RecordType.SHAPE),
        ]  # the last is the background
        return list(self._shapes(outermost, listed, slide, 0))

    def _shapes(
        self, records: Iterable[_PptRecord], listed: _ListedSlide, slide: Slide, depth: int
    ) -> Iterator[SlideShape]:
        """Titles and footers go to `slide` instead."""
        if depth > _DEEPEST_GROUP:
            raise UnreadableError(DAMAGED)
        for record in records:
            if record.kind == _RecordType.GROUP:
                own, *members = record
                shapes = list(self._shapes(members, listed, slide, depth + 1))
                is_table = _properties(own.child(_RecordType.MORE_PROPERTIES)).get(_IS_TABLE, b"\0")[:1] in (
                    b"\1",
                    b"\3",
                )
                yield SlideShape(_table(shapes), _box(own)) if is_table else grouped(shapes, _box(own))
            elif record.kind == _RecordType.SHAPE and not _flags(record) & _IS_DELETED:
                text = list(record.child(_RecordType.TEXT_BOX))
                if reference := record.child(_RecordType.TEXT_BOX, _RecordType.OUTLINE_REFERENCE):
                    index = unpack("I", reference.data)
                    text = listed.texts[index] if index < len(listed.texts) else []
                shape = SlideShape(_paragraphs(text, self._fonts) or self._drawn(record), _box(record))
                placeholder = record.child(_RecordType.SHAPE_DATA, _RecordType.PLACEHOLDER)
                if (role := placeholder.data[4] if placeholder else 0) in _FOOTERS:
                    slide.footers += shape.content
                elif any(each.kind == _RecordType.TEXT_HEADER and unpack("I", each.data) in _TITLES for each in text):
                    slide.add_title(shape)
                elif role != _SLIDE_NUMBER:
                    yield shape

    def _drawn(self, shape: _PptRecord) -> list[model.Item]:
        properties = _properties(shape.child(_RecordType.PROPERTIES))
        if _flags(shape) & _IS_OBJECT:
            return [model.EmbeddedObject()]
        if _WORD_ART in properties:
            return [model.OfficeParagraph(_string(properties[_WORD_ART]))]
        index = int.from_bytes(properties.get(_PICTURE) or properties.get(_FILL_PICTURE, b""), "little")
        if (offset := self._picture_offsets.get(index)) is None:
            return []
        return [model.Picture(_string(properties.get(_DESCRIPTION, b"")), partial(picture_at, self._pictures, offset))]


def _string(data: bytes) -> str:
    return model.visible_text(data.decode("utf-16-le", "replace").partition("\0")[0])


def _flags(shape: _PptRecord) -> int:
    return int.from_bytes(shape.child(_RecordType.SHAPE_FLAGS).data[4:8], "little")


def _properties(record: _PptRecord) -> dict[int, bytes]:
    """Long values follow the list, which has their sizes."""
    data, found = record.data, {}
    at = 6 * min(record.instance, len(data) // 6)
    for key, value in struct.iter_unpack("<H4s", data[:at]):
        if key & 0x8000:
            value, at = data[at : at + unpack("I", value)], at + unpack("I", value)
        found[key & 0x3FFF] = value
    return found


def _box(shape: _PptRecord) -> Box | None:
    if in_group := shape.child(_RecordType.PLACE_IN_GROUP):
        left, top, right, bottom = struct.unpack_from("<4i", in_group.data)
    elif len(place := shape.child(_RecordType.PLACE).data) in (8, 16):
        top, left, right, bottom = struct.unpack("<4h" if len(place) == 8 else "<4i", place)
    else:
        return None
    return left, top, right, bottom


def _table(shapes: list[SlideShape]) -> list[model.Item]:
    """A table is a group with a rectangle for each cell and a line for each border."""
    cells = [(each.box, each.content) for each in shapes if each.box and each.box[0] < each.box[2]]
    by_top: dict[float, list[tuple[Box, list[model.Item]]]] = {}
    for box, content in cells:
        if box[1] < box[3]:
            by_top.setdefault(box[1], []).append((box, content))
    rows: list[list[model.OfficeCell]] = []
    tall: list[Box] = []
    for top, starting in sorted(by_top.items()):
        tall = [box for box in tall if box[3] > top + 1][:_WIDEST_TABLE]
        row = [model.OfficeCell([], box[0], box[2], continues_above=True) for box in tall]
        rows.append(
            sorted(
                row + [model.OfficeCell(content, box[0], box[2]) for box, content in starting], key=lambda at: at.left
            )
        )
        tall += [box for box, _ in starting]
    return [model.OfficeTable(rows)]


def _current_objects(stream: bytes, user: bytes) -> tuple[_PptRecord, dict[int, int]]:
    """The document, and where each object lies now. A fast save appends, and leaves the old slides in the file."""
    if unpack("I", user, 12) == _ENCRYPTED:
        raise UnreadableError(model.PASSWORD)
    latest = edit = _PptRecord.at(stream, unpack("I", user, 16))
    offsets: dict[int, int] = {}
    visited: set[int] = set()
    while edit.start not in visited:
        visited.add(edit.start)
        if edit.kind != _RecordType.EDIT:
            raise UnreadableError("it is damaged, or from PowerPoint 95 or earlier; open it and save it as .pptx")
        if len(edit.data) >= 32 and unpack("I", edit.data, 28):
            raise UnreadableError(model.PASSWORD)
        earlier, directory = struct.unpack_from("<2I", edit.data, 8)
        for identifier, offset in _directory(_PptRecord.at(stream, directory)):
            offsets.setdefault(identifier, offset)
        edit = _PptRecord.at(stream, earlier) if earlier else edit
    document = offsets.get(unpack("I", latest.data, 16))
    if document is None or (found := _PptRecord.at(stream, document)).kind != _RecordType.DOCUMENT:
        raise UnreadableError(DAMAGED)
    return found, offsets


def _directory(record: _PptRecord) -> Iterator[tuple[int, int]]:
    data, at = record.data, 0
    if record.kind != _RecordType.DIRECTORY:
        raise UnreadableError(DAMAGED)
    while at < len(data):
        count, first = divmod(unpack("I", data, at), 1 << 20)
        yield from enumerate(struct.unpack_from(f"<{count}I", data, at + 4), first)
        at += 4 + 4 * count


_FIELDS = {
    _RecordType.SLIDE_NUMBER,
    0x0FF7,
    0x0FF8,
    0x0FF9,
    0x0FFA,
    0x1015,
}  # and dates, headers and footers: each is a "*"


def _paragraphs(records: Sequence[_PptRecord], fonts: dict[int, str]) -> list[model.Item]:
    """`records` are a text's header and those that follow it."""
    by_kind = {record.kind: record for record in records}
    wide = by_kind.get(_RecordType.TEXT_UTF16, _PptRecord()).data
    units = struct.unpack_from(f"<{len(wide) // 2}H", wide) or by_kind.get(_RecordType.TEXT_BYTES, _PptRecord()).data
    characters = list(map(chr, units))  # styles count the halves of an emoji apart
    for marker in (record for record in records if record.kind in _FIELDS):
        if characters[(at := unpack("I", marker.data)) : at + 1] == ["*"]:
            characters[at] = " "
    text = "".join(characters)
    items: list[model.Item] = []
    builder = model.ParagraphBuilder()
    start = 0
    styled = list(_character_runs(by_kind.get(_RecordType.TEXT_STYLE, _PptRecord()).data, len(text)))
    for length, settings in [*styled, (len(text), {})]:
        stretch, start = text[start : start + length].replace("\v", "\n"), start + length
        for count, line in enumerate(stretch.split("\r")):
            if count:
                items += builder.finish()
            font = settings.get(_SYMBOL_FONT if re.search("[\uf020-\uf0ff]", line) else _FONT, -1)
            builder.add(line, TextStyle(is_raised=settings.get(_POSITION, 0) > 0, font=fonts.get(font, "")))
    return items + builder.finish()


def _character_runs(style: bytes, length: int) -> Iterator[tuple[int, dict[int, int]]]:
    """The length and the settings of each run of characters. The paragraphs' runs come first, and are skipped."""
    at = 0
    for layout, mask_at in ((_OF_PARAGRAPHS, 6), (_OF_CHARACTERS, 4)):
        covered = 0
        while covered <= length and at + mask_at + 4 <= len(style):
            count, mask, settings = unpack("I", style, at), unpack("I", style, at + mask_at), {}
            at, covered = at + mask_at + 4, covered + count
            for bits, size in layout:
                if mask & bits:
                    settings[bits] = int.from_bytes(style[at : at + size], "little", signed=True)
                    at += size + (4 * abs(settings[bits]) if bits == _TABS else 0)
            if layout is _OF_CHARACTERS:
                yield count, settings
