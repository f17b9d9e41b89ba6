"""What a reader gives: a document as blocks, each with its place."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from wellread.ingest.struck import START, in_force, unmarked

Kind = Literal["heading", "text", "code", "table"]
Lines = tuple[int, int]  # the first and the last
TABLE_HEADER_LINES = 2


@dataclass(frozen=True)
class DocumentBlock:
    """A heading, a paragraph, a function or a table. These fields are stored, so they are part of the format.

    A heading's own text ends its `heading` path. With `line`, the text's lines are consecutive lines of the
    file. Where the text is not laid out as the file is, `origins` has the file's lines, or a sheet's rows, for each
    line of the text. A table is what `table_text` gives. Where a sheet shows less than a cell holds, `unrounded` has
    the cell's row in the table's body, its column, both from 0, and its text in full.

    What a reader has marked as `struck` never stays in `text`. The text as it was given is then in `marked`.
    """

    kind: Kind
    text: str
    heading: tuple[str, ...] = ()
    page: int | None = None
    sheet: str | None = None
    line: int | None = None
    origins: tuple[Lines, ...] = ()
    unrounded: Sequence[tuple[int, int, str]] = ()
    marked: str = ""

    def __post_init__(self) -> None:
        if START not in self.text:
            return
        lines = in_force(self.text).split("\n")
        if self.kind == "table":  # a row keeps its cells, even if all are struck
            lines = [_row_text(map(in_force, table_cells(row))) for row in self.text.split("\n")]
        if not (self.line or self.origins or self.unrounded):  # else each line keeps its place
            top = TABLE_HEADER_LINES if self.kind == "table" else 0
            given = self.text.split("\n")[top:]
            lines[top:] = [now for now, was in zip(lines[top:], given, strict=True) if now.strip("| ") or now == was]
        text = "\n".join(lines).rstrip()
        object.__setattr__(self, "marked", self.text)
        object.__setattr__(self, "text", text if text.strip("|- \n") else "")
        if self.kind == "table" and not self.text:
            object.__setattr__(self, "kind", "text")

    @property
    def full_text(self) -> str:
        """With what is struck, for finding secrets and for erasure."""
        return unmarked(self.marked) or self.text

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @staticmethod
    def from_stored(values: dict[str, Any]) -> "DocumentBlock":
        heading, origins = tuple(values.get("heading", ())), tuple(map(tuple, values.get("origins", ())))
        unrounded = tuple(map(tuple, values.get("unrounded", ())))
        return DocumentBlock(**{"text": "", **values, "heading": heading, "origins": origins, "unrounded": unrounded})


@dataclass
class Document:
    blocks: list[DocumentBlock]
    title: str | None = None  # from the content and never the file's name, so that renaming embeds nothing
    date: datetime.date | None = None
    tags: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Outline:
    """Collects blocks, and tracks the headings that they stand under."""

    def __init__(self) -> None:
        self.blocks: list[DocumentBlock] = []
        self._open: dict[int, str] = {}
        self.title: str | None = None  # a top-level heading that opens the document

    def heading(
        self, level: int, text: str, *, page: int | None = None, sheet: str | None = None, line: int | None = None
    ) -> None:
        if not (text := " ".join(text.split())):
            return
        name = in_force(text)
        if level == 1 and name and not self._open:
            self.title = name
        self.close_headings(level)
        self._open |= {level: name} if name else {}
        self.add("heading", text, page=page, sheet=sheet, line=line)

    def close_headings(self, level: int = 1) -> None:
        """What follows stands under no heading of this level or below."""
        self._open = {above: name for above, name in self._open.items() if above < level}

    def add(
        self,
        kind: Kind,
        text: str,
        *,
        page: int | None = None,
        sheet: str | None = None,
        line: int | None = None,
        lines: Lines | None = None,
    ) -> None:
        """Give `line` if the text is the file's own from that line on, and `lines` if it only comes from them."""
        if (text := text.rstrip()).strip():
            origins = (lines,) * (text.count("\n") + 1) if lines else ()
            self.blocks.append(DocumentBlock(kind, text, tuple(self._open.values()), page, sheet, line, origins))

    def table(
        self,
        rows: Sequence[Sequence[str]],
        *,
        page: int | None = None,
        sheet: str | None = None,
        lines: Sequence[Lines] = (),
        unrounded: Sequence[tuple[int, int, str]] = (),
    ) -> None:
        """The first row is the header. `lines` has each row's lines in the file, or its row of the sheet twice."""
        if any(cell.strip() for row in rows for cell in row):
            origins = (lines[0], *lines) if lines else ()
            text, heading = table_text(rows), tuple(self._open.values())
            self.blocks.append(DocumentBlock("table", text, heading, page, sheet, None, origins, unrounded))


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose first row is the header. It has no padding, since every dash costs a token."""
    width = max(map(len, rows))
    header, *body = ([*row, *[""] * (width - len(row))] for row in rows)
    return "\n".join(map(_row_text, [header, ["-"] * width, *body]))


def _row_text(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def table_cells(row: str) -> list[str]:
    inner = row.strip().replace("\\|", "\0").removeprefix("|").removesuffix("|")
    return [cell.replace("\0", "|").strip() for cell in inner.split("|")]


def labelled_cells(header: str, row: str) -> str:
    """A row that reads on its own: each value after its column's name."""
    names, values = table_cells(header), table_cells(row)
    names += [""] * (len(values) - len(names))
    return "; ".join(f"{name}: {value}" if name else value for name, value in zip(names, values, strict=False) if value)
