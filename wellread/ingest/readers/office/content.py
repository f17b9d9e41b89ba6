"""A document's content, whatever its format."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from wellread.ingest.readers.office.symbols import in_unicode

TITLE = 0  # the level above a first-level heading
PAGE_NUMBER, NOTE_MARK = "\ufdd0", "\ufdd1"  # noncharacters, which stand in the text until it is written
PASSWORD = "it is password-protected; save a copy without the password"
EMPTY = "it is empty; save it again, or delete it"
_UNSEEN = re.compile(f"[\0-\x08\x0b-\x1f\x7f\xad\u200b{PAGE_NUMBER}{NOTE_MARK}]")
_PAGE_FIELD = re.compile(r"(?i)\s*(PAGE|NUMPAGES|SECTIONPAGES)\b")
_SYMBOL_FIELD = re.compile(r'(?i)\s*SYMBOL +([0-9]{2,5})\b(?: +\\f +"([^"]*)")?')


@dataclass
class Note:
    content: list["Item"]
    is_endnote: bool = False


@dataclass
class Paragraph:
    """The text has a `NOTE_MARK` for each note. `level` makes it a heading."""

    text: str
    level: int | None = None
    notes: list[Note] = field(default_factory=list)


@dataclass
class Picture:
    description: str = ""
    load: Callable[[], bytes] = bytes
    path: str = ""  # in the package, so that a background of every slide is unpacked once


@dataclass
class Embedded:
    """A file inside the document. An object that only its own program can open has no data."""

    name: str = ""
    data: bytes = b""


@dataclass
class Cell:
    """The edges are in any unit that the whole table shares."""

    content: list["Item"]
    left: float
    right: float
    continues_above: bool = False


@dataclass
class Table:
    rows: list[list[Cell]]

    @staticmethod
    def of_texts(rows: Iterable[Iterable[str]]) -> "Table":
        return Table([[Cell([Paragraph(seen(text))], at, at + 1) for at, text in enumerate(row)] for row in rows])


Item = Paragraph | Picture | Embedded | Table


def seen(text: str) -> str:
    return _UNSEEN.sub("", text).replace("\u2011", "-")


def is_page_field(instruction: str) -> bool:
    return bool(_PAGE_FIELD.match(instruction))


def symbol_of_field(instruction: str) -> str:
    """A SYMBOL field has no result."""
    found = _SYMBOL_FIELD.match(instruction)
    return in_unicode(chr(int(found[1])), found[2] or "") if found else ""


def leaves(items: Iterable[Item]) -> Iterator[Item]:
    """Every item but tables, whose cells are entered."""
    for item in items:
        if isinstance(item, Table):
            yield from leaves(inner for row in item.rows for cell in row for inner in cell.content)
        else:
            yield item


def without_headings(items: Iterable[Item]) -> list[Item]:
    return [replace(item, level=None) if isinstance(item, Paragraph) and item.level else item for item in items]


class Runs:
    """Collects one paragraph, and what is anchored in it."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._notes: list[Note] = []
        self._anchored: list[Item] = []
        self._was_raised = False
        self._struck: list[str] = []

    def add(self, text: str, *, raised: bool = False, font: str = "", struck: bool = False) -> None:
        if not (text := seen(in_unicode(text, font))):
            return
        if struck:
            self._struck.append(text)
            return
        self._end_struck()
        if raised and not self._was_raised and text.strip().lstrip("-−–").isdecimal():
            self._pieces.append("^")  # or 10 to the 6th would read as 106
        self._pieces.append(text)
        self._was_raised = raised and text[-1].isdecimal()

    def _end_struck(self) -> None:
        """Marked as in Markdown, or a price that is crossed out would read as the one that holds."""
        text, self._struck = "".join(self._struck), []
        if text:
            self._pieces.append(text.replace(inner, f"~~{inner}~~", 1) if (inner := text.strip()) else text)

    def add_page_number(self) -> None:
        self._end_struck()
        self._pieces.append(PAGE_NUMBER)

    def add_note(self, note: Note) -> None:
        self._end_struck()
        self._pieces.append(NOTE_MARK)
        self._notes.append(note)

    def anchor(self, items: Iterable[Item]) -> None:
        """A heading in a text box would claim the body text that follows the box, so it becomes plain text."""
        self._anchored += without_headings(items)

    def finish(self, level: int | None = None, label: str = "") -> list[Item]:
        """The paragraph, after its bullet or number, and then what is anchored in it."""
        self._end_struck()
        text, notes, anchored = "".join(self._pieces), self._notes, self._anchored
        self._pieces, self._notes, self._anchored, self._was_raised = [], [], [], False
        if not text.strip():
            return anchored
        # The binary formats and RTF give the halves of an emoji one at a time.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if label and not (label == "-" and level is not None):
            text = f"{seen(label)} {text}"
        return [Paragraph(text, level, notes), *anchored]
