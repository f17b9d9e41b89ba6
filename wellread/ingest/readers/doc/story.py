"""A Word file's text, in which control characters mark paragraphs, cells, fields and anchors."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from wellread.ingest.readers.doc.formatting import Looks, RunLook, cell_shapes
from wellread.ingest.readers.doc.lists import Lists
from wellread.ingest.readers.doc.structure import Entry, WordFile, stretches
from wellread.ingest.readers.office.compound import number, pictures_in
from wellread.ingest.readers.office.content import (
    Embedded,
    Item,
    Note,
    Picture,
    Runs,
    is_page_field,
    symbol_of_field,
    without_headings,
)
from wellread.ingest.readers.office.nesting import Nesting
from wellread.ingest.readers.source import Source

CHARACTERS = {0x0B: "\n", 0x0E: "\n", 0x1E: "-"}
_TOKEN = re.compile("[\x01\x02\x07\x08\x0c\r\x13-\x15]|[^\x01\x02\x07\x08\x0c\r\x13-\x15]+")
_PICTURE, _CELL_END, _FIELD_START, _FIELD_RESULT, _FIELD_END = "\x01", "\x07", "\x13", "\x14", "\x15"
_SEPARATOR_STORIES = 6  # the lines above notes, which come before the headers
_NOT_SET = 25


@dataclass
class _Field:
    is_in_code: bool  # of another field
    instruction: str = ""
    is_shown: bool = False
    value: str = ""  # of a form's check box or list


class Stories:
    def __init__(self, source: Source, file: WordFile) -> None:
        self._source, self._file, self._looks, self._lists = source, file, Looks(file), Lists(file)
        self._anchored: dict[int, list[Note | Item]] = {}

    def body(self) -> list[Item]:
        for story, marks, texts in (
            ("footnotes", Entry.FOOTNOTE_MARKS, Entry.FOOTNOTES),
            ("endnotes", Entry.ENDNOTE_MARKS, Entry.ENDNOTES),
        ):
            positions = (start for start, _, _ in stretches(self._file.entry(marks), 2))
            for position, (content, _) in zip(positions, self._parts(story, texts, 0), strict=False):
                self._anchored[position] = [Note(content, story == "endnotes")]
        loose = self._anchor_boxes()
        return self._read(*self._file.stories["body"]) + without_headings(loose)

    def margins(self) -> list[Item]:
        parts = list(self._parts("margins", Entry.MARGINS, 0))[_SEPARATOR_STORIES:]
        return [item for content, _ in parts for item in content] + self._read(*self._file.stories["boxes in margins"])

    def _parts(self, story: str, entry: Entry, size: int) -> Iterator[tuple[list[Item], bytes]]:
        first, last = self._file.stories[story]
        reached = first
        for start, end, record in stretches(self._file.entry(entry), size):
            start, reached = max(first + start, reached), max(min(first + end, last), reached)
            yield self._read(start, reached), record

    def _anchor_boxes(self) -> list[Item]:
        """Gives those that have no anchor. The shapes of a group are numbered on from the group's own number."""
        anchors = sorted((number("I", record), at) for at, _, record in stretches(self._file.entry(Entry.ANCHORS), 26))
        shapes, loose = [shape for shape, _ in anchors], list[Item]()
        for content, record in self._parts("boxes", Entry.BOXES, 22):
            if found := bisect_right(shapes, number("I", record, 14)):
                self._anchored.setdefault(anchors[found - 1][1], []).extend(content)
            else:
                loose += content
        return loose

    def _read(self, start: int, end: int) -> list[Item]:
        runs, nesting, fields = Runs(), Nesting(), list[_Field]()
        for first, last, formatting in self._file.runs(start, end):
            look = self._looks.run(formatting)
            for token in _TOKEN.finditer(self._file.text, first, last):
                text, position = token[0], token.start()
                is_seen = not (look.is_deleted or look.is_hidden)
                is_code = bool(fields) and (fields[-1].is_in_code or not fields[-1].is_shown)
                if text in (_FIELD_START, _FIELD_RESULT, _FIELD_END):
                    _mark_field(text, fields, runs if is_seen else Runs(), is_code)
                elif text in ("\r", "\f", _CELL_END):
                    self._end(text, position, look, runs, nesting)
                elif is_code:
                    fields[-1].instruction = (fields[-1].instruction + text)[:100]
                    if text == _PICTURE and look.data_offset is not None and "FORM" in fields[-1].instruction:
                        fields[-1].value = _form_value(self._file.data, look.data_offset)
                else:
                    self._add(text, position, look, runs if is_seen else Runs())
        nesting.add(runs.finish(), 0)
        return nesting.finish()

    def _add(self, text: str, position: int, look: RunLook, runs: Runs) -> None:
        anchored = self._anchored.pop(position, [])
        for each in anchored:
            if isinstance(each, Note):
                runs.add_note(each)
            else:
                runs.anchor([each])
        if text == _PICTURE:
            runs.anchor([Picture(load=partial(_inline_picture, self._file.data, look.data_offset))])
        elif not (anchored and len(text) <= 2):  # a note's own sign, such as an asterisk
            shown = look.symbol * len(text) or text.translate(CHARACTERS)
            runs.add(shown, raised=look.is_raised, font=look.font, struck=look.is_struck)

    def _end(self, mark: str, position: int, run: RunLook, runs: Runs, nesting: Nesting) -> None:
        look = self._looks.paragraph(self._file.paragraph_formatting(position))
        ends_cell = mark == _CELL_END or look.ends_inner_cell
        if look.ends_row:
            nesting.end_row(look.table_depth, *cell_shapes(look.cells))
        elif mark == "\f":  # a page break may stand inside a paragraph, and must not count as an item of its list
            nesting.add(runs.finish(look.level), look.table_depth)
        elif ends_cell or not run.is_deleted:
            items = runs.finish(look.level, self._lists.next_label(look.list_use, look.list_depth))
            (nesting.end_cell if ends_cell else nesting.add)(items, look.table_depth)
        self._source.progress()


def _inline_picture(data: bytes, start: int | None) -> bytes:
    record = b"" if start is None else data[start : start + int.from_bytes(data[start : start + 4], "little")]
    return next((picture.load() for picture in pictures_in(record)), b"")


def _mark_field(mark: str, fields: list[_Field], runs: Runs, is_code: bool) -> None:
    if mark == _FIELD_START:
        fields.append(_Field(is_code))
    elif mark == _FIELD_RESULT and fields:
        fields[-1].is_shown = not (is_page_field(fields[-1].instruction) or fields[-1].value)
    elif fields and not (field := fields.pop()).is_in_code:
        if is_page_field(field.instruction):
            runs.add_page_number()
        elif field.instruction.lstrip().startswith("EMBED"):
            runs.anchor([Embedded()])
        runs.add(field.value or symbol_of_field(field.instruction))


def _form_value(data: bytes, start: int) -> str:
    """Check boxes and drop-down lists keep their value in the data stream, and have no result."""
    at = start + 0x44
    if data[at : at + 4] != b"\xff" * 4 or (kind := data[at + 4] & 3) == 0:
        return ""
    chosen, at = data[at + 4] >> 2 & 0x1F, at + 10
    at += 4 + 2 * number("H", data, at)  # its name
    chosen, at = number("H", data, at) if chosen == _NOT_SET else chosen, at + 2
    if kind == 1:
        return "☒" if chosen else "☐"
    for _ in range(5):  # its format, two help texts and two macros
        at += 4 + 2 * number("H", data, at)
    if data[at : at + 2] != b"\xff\xff" or chosen >= number("H", data, at + 2):
        return ""
    at += 6
    for _ in range(chosen):
        at += 2 + 2 * number("H", data, at)
    return data[at + 2 : at + 2 + 2 * number("H", data, at)].decode("utf-16-le", "replace")
