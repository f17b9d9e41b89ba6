"""Rows that hold only their filled cells, so that a far-off cell costs no more than a near one."""

import re
from dataclasses import dataclass
from typing import Literal

from wellread.ingest.blocks import Lines

Sort = Literal["label", "year", "date", "value", "blank"]
LONGEST_TITLE = 160  # characters
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(?i)(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|(?:19|20)\d\d-[01]\d|\d{{4}}年\d\d?月(?:\d\d?日)?"
    rf"|(?:\d\d?[-. ]+)?{_MONTH}[- ](?:\d\d?, )?\d{{2,4}})(?:[ T]\d\d?:[\d:.+Z-]+(?: [AP]M)?)?"
)
_UNIT = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺%‰]|[A-Z]{3}(?= |$)|kr\.?|zł|Kč)"
_VALUE = re.compile(
    rf"[-+−(\s]*{_UNIT}?[-+−(\s]*[.,]?\d[\d\s.,:/'’()-]*(?:[eE][-+]?\d+| ?[AP]M)?\s*{_UNIT}?\)?"
    r"|(?i:true|false)|[^@\s]+@[^@\s]+\.\w+|https?://\S+"
)
_UNIT_ALONE = re.compile(r"[$€£¥%](?: ?(?:'?000s?|k|m|bn))?|\[[^\]]{1,12}\]|\([^\d()]{1,12}\)")
_YEAR = re.compile(r"(?:19|20)\d\d")
_BLANK = re.compile(r"(?i)[-–—?.*\s$€£]+|n/?a|n\.a\.|nan|null|none|tb[acd]|#[A-Z/0]+[!?]?|=.+")
_SENTENCE = re.compile(r"(?s)(?:\S+\s+){4}.*[.!?]|.{12,}。|[#*].*")


@dataclass(slots=True, eq=False)
class Row:
    """`first` and `last` are a file's lines, or a sheet's row twice. Columns count from 0, and are in order."""

    first: int
    last: int
    cells: dict[int, str]
    stressed: bool = False  # bold, or declared to be a header
    spans: dict[int, int] | None = None  # the last column of each cell that is merged sideways
    comments: dict[int, str] | None = None
    after_gap: bool = False

    @property
    def lines(self) -> Lines:
        return self.first, self.last

    @property
    def is_lone(self) -> bool:
        return len(self.cells) == 1

    @property
    def start(self) -> int:
        return next(iter(self.cells))

    @property
    def text(self) -> str:
        *leading, last = map(self.commented, self.cells)
        return "".join(f"{cell} " if cell.endswith((":", "：")) else f"{cell} | " for cell in leading) + last

    def commented(self, column: int) -> str:
        if self.comments and column in self.comments and column in self.cells:
            return f"{self.cells[column]} [comment: {self.comments[column]}]"
        return self.cells.get(column, "")


def sort_of(cell: str) -> Sort:
    """By its look, since delimited text has no types and sheets often hold numbers as text."""
    if len(cell) > 100:
        return "label"
    if _YEAR.fullmatch(cell):
        return "year"
    if _DATE.fullmatch(cell):
        return "date"
    return "value" if _VALUE.fullmatch(cell) else "blank" if _BLANK.fullmatch(cell) else "label"


def is_unit(cell: str) -> bool:
    return bool(_UNIT_ALONE.fullmatch(cell))


def is_sentence(text: str) -> bool:
    return len(text) > LONGEST_TITLE or bool(_SENTENCE.fullmatch(text))


def is_field(row: Row) -> bool:
    """As in "Printed on: 3 May"."""
    return row.cells[row.start].endswith((":", "：")) and not row.is_lone


def is_title(row: Row) -> bool:
    sorts = [sort_of(cell) for cell in row.cells.values()]
    is_caption = len(sorts) == 2 and max(row.cells) - row.start > 1 and not is_field(row)
    return (row.is_lone or is_caption) and sorts[0] in ("label", "year", "date") and not is_sentence(row.text)
