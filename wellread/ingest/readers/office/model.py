"""The content of a document or a slide, whatever its format, and the builders that parsers collect it with."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from wellread.ingest.readers.office.styles import BULLET, PLAIN, TextStyle, in_unicode
from wellread.ingest.struck import END, START, struck

PAGE_NUMBER, NOTE_MARK = "\ufdd0", "\ufdd1"  # noncharacters, which stand in the text until it is written
PASSWORD = "it is password-protected; save a copy without the password"
EMPTY = "it is empty; save it again, or delete it"
_UNSEEN = re.compile(f"[\0-\x08\x0b-\x1f\x7f\xad\u200b{PAGE_NUMBER}{NOTE_MARK}]")
_PAGE_FIELD = re.compile(r"(?i)\s*(PAGE|NUMPAGES|SECTIONPAGES)\b")
_SYMBOL_FIELD = re.compile(r'(?i)\s*SYMBOL +([0-9]{2,5})\b(?: +\\f +"([^"]*)")?')
_DEEPEST_TABLE = 20


@dataclass
class Footnote:
    content: list["Item"]
    is_endnote: bool = False


@dataclass
class OfficeParagraph:
    """The text has a `NOTE_MARK` for each note. `level` makes it a heading."""

    text: str
    level: int | None = None
    notes: list[Footnote] = field(default_factory=list)


@dataclass
class Picture:
    description: str = ""
    load: Callable[[], bytes] = bytes
    path: str = ""  # in the package, so that a background of every slide is unpacked once


@dataclass
class EmbeddedObject:
    """A file inside the document. An object that only its own program can open has no data."""

    name: str = ""
    data: bytes = b""


@dataclass
class OfficeCell:
    """`left` and `right` are its edges, in any unit that the whole table shares."""

    content: list["Item"]
    left: float
    right: float
    continues_above: bool = False


@dataclass
class OfficeTable:
    rows: list[list[OfficeCell]]


Item = OfficeParagraph | Picture | EmbeddedObject | OfficeTable


def visible_text(text: str) -> str:
    return _UNSEEN.sub("", text).replace("\u2011", "-")


def join_surrogates(text: str) -> str:
    """Several formats give the two halves of an emoji one at a time."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_page_field(instruction: str) -> bool:
    return bool(_PAGE_FIELD.match(instruction))


def leaves(items: Iterable[Item]) -> Iterator[Item]:
    """The items, with each table replaced by what its cells hold."""
    for item in items:
        if isinstance(item, OfficeTable):
            yield from leaves(inner for row in item.rows for cell in row for inner in cell.content)
        else:
            yield item


def without_headings(items: Iterable[Item]) -> list[Item]:
    return [replace(item, level=None) if isinstance(item, OfficeParagraph) and item.level else item for item in items]


def struck_items(items: Iterable[Item]) -> list[Item]:
    """Only their text."""
    return [replace(item, text=struck(item.text)) for item in leaves(items) if isinstance(item, OfficeParagraph)]


class ParagraphBuilder:
    """Collects one paragraph, and what is anchored in it."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._notes: list[Footnote] = []
        self._anchored: list[Item] = []
        self._was_raised = False

    def add(self, text: str, style: TextStyle = PLAIN) -> None:
        if style.is_hidden or not (text := visible_text(in_unicode(text, style.font))):
            return
        if style.is_deleted or style.is_struck:
            # A deleted space is gone too, but one that is crossed out still parts two words.
            marked = START + re.sub(r"[\s|]", " ", text) + END if style.is_deleted else struck(text)
            if marked[0] == START and self._pieces and self._pieces[-1][-1] == END:
                marked = self._pieces.pop()[:-1] + marked[1:]
            self._pieces.append(marked)
            return
        if style.is_raised and not self._was_raised and text.strip().lstrip("-−–").isdecimal():
            self._pieces.append("^")  # or 10 to the 6th would read as 106
        self._pieces.append(text)
        self._was_raised = style.is_raised and text[-1].isdecimal()

    def add_page_number(self) -> None:
        self._pieces.append(PAGE_NUMBER)

    def add_field(self, instruction: str, form_value: str = "") -> None:
        """Add what a field shows without storing a result: a page number, a symbol or the value of a form."""
        if is_page_field(instruction):
            self.add_page_number()
        elif symbol := _SYMBOL_FIELD.match(instruction):
            self.add(chr(int(symbol[1])), TextStyle(font=symbol[2] or ""))
        else:
            self.add(form_value)

    def add_note(self, note: Footnote, *, is_struck: bool = False) -> None:
        self._pieces.append(NOTE_MARK)
        self._notes.append(replace(note, content=struck_items(note.content)) if is_struck else note)

    def anchor(self, items: Iterable[Item]) -> None:
        """A heading in a text box would claim the body text that follows the box, so it becomes plain text."""
        self._anchored += without_headings(items)

    def finish(self, level: int | None = None, label: str = "") -> list[Item]:
        """The paragraph, after its bullet or number, and then what is anchored in it."""
        text, notes, anchored = "".join(self._pieces), self._notes, self._anchored
        self._pieces, self._notes, self._anchored, self._was_raised = [], [], [], False
        if not text.strip():
            return anchored
        text = join_surrogates(text)
        if label and not (label == BULLET and level is not None):
            text = f"{visible_text(label)} {text}"
        return [OfficeParagraph(text, level, notes), *anchored]


def paragraph_of(text: str) -> list[Item]:
    """A paragraph of plain text, or nothing if the text is blank."""
    builder = ParagraphBuilder()
    builder.add(text)
    return builder.finish()


@dataclass
class OpenField:
    is_in_instruction: bool  # of the field around it
    instruction: str = ""
    shows_result: bool = False
    form_value: str = ""


class FieldStack:
    """The fields that are open in a Word file. Each has an instruction and then a result, and both may hold fields."""

    def __init__(self) -> None:
        self.open: list[OpenField] = []

    @property
    def hides_text(self) -> bool:
        return bool(self.open) and (self.open[-1].is_in_instruction or not self.open[-1].shows_result)

    def begin(self) -> None:
        self.open.append(OpenField(self.hides_text))

    def add_to_instruction(self, text: str) -> None:
        if self.open:
            self.open[-1].instruction = (self.open[-1].instruction + text)[:100]

    def begin_result(self) -> None:
        if self.open:
            innermost = self.open[-1]
            innermost.shows_result = not (is_page_field(innermost.instruction) or innermost.form_value)

    def end(self) -> OpenField | None:
        return self.open.pop() if self.open else None


@dataclass
class CellDefinition:
    right: int = 0
    continues_left: bool = False
    continues_above: bool = False


@dataclass
class _OpenTable:
    rows: list[list[OfficeCell]] = field(default_factory=list)
    cells: list[list[Item]] = field(default_factory=list)
    content: list[Item] = field(default_factory=list)


class TableBuilder:
    """For formats that only mark where cells and rows end. `depth` is the number of tables around the text."""

    def __init__(self) -> None:
        self._open = [_OpenTable()]

    def add(self, items: list[Item], depth: int) -> None:
        self._reach(depth).content += items

    def end_cell(self, items: list[Item], depth: int) -> None:
        table = self._reach(max(depth, 1))
        table.cells.append(table.content + items)
        table.content = []

    def end_row(self, depth: int, left: int, definitions: Sequence[CellDefinition]) -> None:
        _end_row(self._reach(max(depth, 1)), left, definitions)

    def finish(self) -> list[Item]:
        return self._reach(0).content

    def _reach(self, depth: int) -> _OpenTable:
        """Close or open tables until this depth is the innermost."""
        depth = min(max(depth, 0), _DEEPEST_TABLE)
        while len(self._open) > depth + 1:
            _end_row(table := self._open.pop(), 0, ())
            self._open[-1].content += [OfficeTable(table.rows), *table.content]
        self._open += [_OpenTable() for _ in range(depth + 1 - len(self._open))]
        return self._open[-1]


def _end_row(table: _OpenTable, left: int, definitions: Sequence[CellDefinition]) -> None:
    row: list[OfficeCell] = []
    for number, content in enumerate(table.cells):
        definition = definitions[number] if number < len(definitions) else CellDefinition()
        right = max(definition.right, left + 1)
        if row and definition.continues_left and not content:
            row[-1].right = right
        else:
            row.append(OfficeCell(content, left, right, definition.continues_above))
        left = right
    table.rows.append(row)
    table.cells = []
