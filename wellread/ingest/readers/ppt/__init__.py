"""PowerPoint 97 to 2003 presentations, as last saved. The masters' text is boilerplate, and is left out."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.compound import number, overruns_as_damage, picture_at, streams
from wellread.ingest.readers.office.content import Cell, Embedded, Item, Paragraph, Picture, Table, seen
from wellread.ingest.readers.office.slides import Box, Shape, Slide, grouped, in_reading_order, slide_document
from wellread.ingest.readers.ppt.records import Kind, Record, current_objects
from wellread.ingest.readers.ppt.text import paragraphs
from wellread.ingest.readers.source import Source

_SLIDES, _NOTES = 0, 2  # lists
_TITLES = (0, 6)  # kinds of text
_FOOTERS, _SLIDE_NUMBER = (7, 9, 10), 8  # kinds of placeholder
_WORD_ART, _PICTURE, _FILL_PICTURE, _DESCRIPTION, _IS_TABLE = 0xC0, 0x104, 0x186, 0x381, 0x39F  # shapes' properties
_IS_DELETED, _IS_OBJECT = 0x8, 0x10
_DEEPEST_GROUP, _WIDEST_TABLE = 100, 100


@dataclass
class _Listed:
    """Titles and bullets may be kept in the list of slides, for the outline view."""

    record: Record
    texts: list[list[Record]] = field(default_factory=list)


def read(source: Source) -> Document:
    stream, user, pictures = streams(source, "PowerPoint Document", "Current User", "Pictures")
    with overruns_as_damage():
        presentation = _Presentation(stream, user, pictures)
        source.count_pages(len(presentation.slides))
        return slide_document(source, map(presentation.slide, presentation.slides))


class _Presentation:
    def __init__(self, stream: bytes, user: bytes, pictures: bytes) -> None:
        self._stream, self._pictures = stream, pictures
        document, self._offsets = current_objects(stream, user)
        self.slides = [listed for _, listed in self._listed(document.child(Kind.SLIDE_LIST, instance=_SLIDES))]
        self._notes = dict(self._listed(document.child(Kind.SLIDE_LIST, instance=_NOTES)))
        fonts = (each for each in document.child(Kind.ENVIRONMENT, Kind.FONTS) if each.kind == Kind.FONT)
        self._fonts = {font.instance: _string(font.data[:64]) for font in fonts}
        stored = document.child(Kind.DRAWING_GROUP, Kind.ALL_DRAWINGS, Kind.PICTURES)
        self._picture_offsets = {at: int.from_bytes(each.data[28:32], "little") for at, each in enumerate(stored, 1)}
        self._footers = document.child(Kind.FOOTERS, instance=3)

    def slide(self, listed: _Listed) -> Slide:
        if (record := listed.record).kind != Kind.SLIDE:
            raise UnreadableError(DAMAGED)
        transition = record.child(Kind.TRANSITION)
        slide = Slide(is_hidden=bool(transition and number("H", transition.data, 10) & 4))
        slide.shapes += self._drawing(listed, slide)
        footers = record.child(Kind.FOOTERS) or self._footers
        if (shown := footers.child(Kind.FOOTER_SETTINGS)) and number("H", shown.data, 2) & 0x20:
            slide.footers.append(Paragraph(_string(footers.child(Kind.STRING, instance=2).data)))
        if notes := self._notes.get(number("I", record.child(Kind.SLIDE_SETTINGS).data, 16)):
            slide.notes = in_reading_order(self._drawing(notes, Slide()))
        return slide

    def _listed(self, records: Record) -> Iterator[tuple[int, _Listed]]:
        """Each with its identifier. Its texts are added as the list is read on."""
        listed = _Listed(Record())
        for record in records:
            if record.kind == Kind.LISTED_SLIDE:
                offset = self._offsets.get(number("I", record.data))
                listed = _Listed(Record() if offset is None else Record.at(self._stream, offset))
                yield number("I", record.data, 12), listed
            elif record.kind == Kind.TEXT_HEADER:
                listed.texts.append([record])
            elif listed.texts:
                listed.texts[-1].append(record)

    def _drawing(self, listed: _Listed, slide: Slide) -> list[Shape]:
        drawing = listed.record.child(Kind.DRAWING, Kind.SHAPES)
        outermost = [*list(drawing.child(Kind.GROUP))[1:], drawing.child(Kind.SHAPE)]  # the last is the background
        return list(self._shapes(outermost, listed, slide, 0))

    def _shapes(self, records: Iterable[Record], listed: _Listed, slide: Slide, depth: int) -> Iterator[Shape]:
        """Titles and footers go to `slide` instead."""
        if depth > _DEEPEST_GROUP:
            raise UnreadableError(DAMAGED)
        for record in records:
            if record.kind == Kind.GROUP:
                own, *members = record
                shapes = list(self._shapes(members, listed, slide, depth + 1))
                is_table = _properties(own.child(Kind.MORE_PROPERTIES)).get(_IS_TABLE, b"\0")[:1] in (b"\1", b"\3")
                yield Shape(_table(shapes), _box(own)) if is_table else grouped(shapes, _box(own))
            elif record.kind == Kind.SHAPE and not _flags(record) & _IS_DELETED:
                text = list(record.child(Kind.TEXT_BOX))
                if reference := record.child(Kind.TEXT_BOX, Kind.OUTLINE_REFERENCE):
                    index = number("I", reference.data)
                    text = listed.texts[index] if index < len(listed.texts) else []
                shape = Shape(paragraphs(text, self._fonts) or self._drawn(record), _box(record))
                placeholder = record.child(Kind.SHAPE_DATA, Kind.PLACEHOLDER)
                if (role := placeholder.data[4] if placeholder else 0) in _FOOTERS:
                    slide.footers += shape.content
                elif any(each.kind == Kind.TEXT_HEADER and number("I", each.data) in _TITLES for each in text):
                    slide.add_title(shape)
                elif role != _SLIDE_NUMBER:
                    yield shape

    def _drawn(self, shape: Record) -> list[Item]:
        properties = _properties(shape.child(Kind.PROPERTIES))
        if _flags(shape) & _IS_OBJECT:
            return [Embedded()]
        if _WORD_ART in properties:
            return [Paragraph(_string(properties[_WORD_ART]))]
        index = int.from_bytes(properties.get(_PICTURE) or properties.get(_FILL_PICTURE, b""), "little")
        if (offset := self._picture_offsets.get(index)) is None:
            return []
        return [Picture(_string(properties.get(_DESCRIPTION, b"")), partial(picture_at, self._pictures, offset))]


def _string(data: bytes) -> str:
    return seen(data.decode("utf-16-le", "replace").partition("\0")[0])


def _flags(shape: Record) -> int:
    return int.from_bytes(shape.child(Kind.SHAPE_FLAGS).data[4:8], "little")


def _properties(record: Record) -> dict[int, bytes]:
    """Long values follow the list, which has their sizes."""
    data, found = record.data, {}
    at = 6 * min(record.instance, len(data) // 6)
    for key, value in struct.iter_unpack("<H4s", data[:at]):
        if key & 0x8000:
            value, at = data[at : at + number("I", value)], at + number("I", value)
        found[key & 0x3FFF] = value
    return found


def _box(shape: Record) -> Box | None:
    if in_group := shape.child(Kind.PLACE_IN_GROUP):
        left, top, right, bottom = struct.unpack_from("<4i", in_group.data)
    elif len(place := shape.child(Kind.PLACE).data) in (8, 16):
        top, left, right, bottom = struct.unpack("<4h" if len(place) == 8 else "<4i", place)
    else:
        return None
    return left, top, right, bottom


def _table(shapes: list[Shape]) -> list[Item]:
    """A table is a group with a rectangle for each cell and a line for each border."""
    cells = [(each.box, each.content) for each in shapes if each.box and each.box[0] < each.box[2]]
    by_top: dict[float, list[tuple[Box, list[Item]]]] = {}
    for box, content in cells:
        if box[1] < box[3]:
            by_top.setdefault(box[1], []).append((box, content))
    rows, tall = list[list[Cell]](), list[Box]()
    for top, starting in sorted(by_top.items()):
        tall = [box for box in tall if box[3] > top + 1][:_WIDEST_TABLE]
        row = [Cell([], box[0], box[2], continues_above=True) for box in tall]
        rows.append(sorted(row + [Cell(content, box[0], box[2]) for box, content in starting], key=lambda at: at.left))
        tall += [box for box, _ in starting]
    return [Table(rows)]
