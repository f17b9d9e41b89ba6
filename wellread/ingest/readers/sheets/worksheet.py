"""One sheet, as each format's parser fills it in. Rows count from 1, and columns from 0."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.grids import RoundedCell, Row
from wellread.ingest.readers.source import Source
from wellread.ingest.struck import struck

CELL_BYTES = 60  # what a cell costs besides its text
LONGEST_REPEATED = 200  # characters of a merged cell that is given again in each of its rows
_ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,9})")


class CellStyle(NamedTuple):
    code: str = "General"
    bold: bool = False
    is_struck: bool = False


class CellRange(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


class Worksheet:
    def __init__(self, source: Source, name: str, *, hidden: bool = False) -> None:
        source.count_pages(1)
        self.name = " ".join(clean(name).split()) or "Sheet"
        self.hidden = hidden
        self.merged: list[CellRange] = []
        self.header_rows: set[int] = set()
        self.comments: dict[tuple[int, int], str] = {}
        self.text_boxes: list[str] = []
        self.uncomputed: list[tuple[int, int]] = []
        self._source = source
        self._rows: dict[int, Row] = {}
        self._size = 0

    def put(self, row: int, column: int, text: str, *, bold: bool = False, is_struck: bool = False) -> None:
        text = struck(text) if is_struck else text
        in_full = text.in_full if isinstance(text, RoundedCell) else None
        if not (text := (text if text.isascii() and text.isprintable() else clean(text)).strip()):
            return
        if (filled := self._rows.get(row)) is None:
            self._source.count_rows(1)
            filled = self._rows[row] = Row(row, row, {}, stressed=True)
        filled.cells[column] = RoundedCell(text, clean(in_full)) if in_full else text
        filled.stressed &= bold
        self._grow(len(text))

    def put_formula(self, row: int, column: int, formula: str) -> None:
        """For a formula that has no saved result, as when a library wrote the file."""
        self.uncomputed.append((row, column))
        self.put(row, column, f"={formula.removeprefix('=')}" if formula else "")

    def comment(self, row: int, column: int, text: str) -> None:
        if text := " ".join(clean(text).split()):
            earlier = self.comments.get((row, column))
            self.comments[row, column] = f"{earlier} / {text}" if earlier else text

    def comments_on_empty_cells(self) -> Iterator[tuple[int, int, str]]:
        for (row, column), text in sorted(self.comments.items()):
            if row not in self._rows or column not in self._rows[row].cells:
                yield row, column, text

    def rows(self) -> list[Row]:
        numbers = sorted(self._rows)
        for cell_range in self.merged:
            self._merge(cell_range, numbers)
        for (number, column), text in self.comments.items():
            if row := self._rows.get(number):
                row.comments = row.comments or {}
                row.comments[column] = text
        for number, row in self._rows.items():
            row.stressed |= number in self.header_rows
            if (columns := sorted(row.cells)) != list(row.cells):
                row.cells = {column: row.cells[column] for column in columns}
        return [self._rows[number] for number in numbers]

    def _merge(self, cell_range: CellRange, numbers: list[int]) -> None:
        """A cell that spans rows holds for each of them, and they may land in different chunks."""
        if not (first := self._rows.get(cell_range.top)) or not (text := first.cells.get(cell_range.left)):
            return
        bottom = cell_range.bottom if len(text) <= LONGEST_REPEATED else cell_range.top
        for number in numbers[bisect_left(numbers, cell_range.top) : bisect_right(numbers, bottom)]:
            row = self._rows[number]
            row.cells.setdefault(cell_range.left, text)
            self._grow(len(text))
            if cell_range.right > cell_range.left:
                row.spans = row.spans or {}
                row.spans[cell_range.left] = cell_range.right

    def _grow(self, characters: int) -> None:
        """Shared strings, merges and repeats let a small file stand for a great deal of text."""
        self._size += characters + CELL_BYTES
        if self._size > 100_000:
            self._source.count_unpacked(self._size)
            self._size = 0


def cell_position(reference: str) -> tuple[int, int]:
    """The row and the column of "B3"."""
    if not (match := _ADDRESS.fullmatch(reference)):
        raise UnreadableError(DAMAGED)
    return int(match[2]), _column(match[1])


def cell_range(reference: str) -> CellRange | None:
    """None for whole rows or columns, as in "A:C"."""
    corners = reference.split(":")
    return (
        CellRange(*cell_position(corners[0]), *cell_position(corners[-1]))
        if all(map(_ADDRESS.fullmatch, corners))
        else None
    )


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


def cell_address(row: int, column: int) -> str:
    letters, left = "", column + 1
    while left > 0:
        left, digit = divmod(left - 1, 26)
        letters = chr(65 + digit) + letters
    return f"{letters}{row}"


def filled_rows(file: IO[bytes], row_end: bytes, values: tuple[bytes, bytes]) -> Iterator[object]:
    """The rows of a sheet's XML that hold either of `values`, for a quick count. It parses nothing, and errs low."""
    first, second = values
    while piece := file.read(4_000_000):
        yield from (row for row in piece.split(row_end)[:-1] if first in row or second in row)
