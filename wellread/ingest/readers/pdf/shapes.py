"""What a page is made of. Lengths are in points, with x along the text and y downwards."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

SPLIT = "\x02"  # stands for a hyphen at a line's end, until the whole document can say whether it stays
CURRENCIES = "$€£¥₹₩"
_FIGURE = re.compile(
    rf"[-+−–—~<>≈({CURRENCIES} ]*(?:[.,]?\d[\d.,'’ ^]*|[-−–—]+)[ %)*x×{CURRENCIES}]*(?:\(\w\)|pts?|bps)?"
)


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def turned(self, quarters: int) -> "Box":
        """As a reader sees it whose text runs this many quarter turns further anticlockwise."""
        left, top, right, bottom = self
        for _ in range(quarters % 4):
            left, top, right, bottom = -bottom, left, -top, right
        return Box(left, top, right, bottom)


class Style(NamedTuple):
    size: float
    is_bold: bool = False
    is_italic: bool = False


@dataclass(slots=True)
class Word:
    """Right-to-left text is held as it is seen, from the left, until a line is put together."""

    text: str
    left: float
    right: float
    baseline: float
    style: Style
    order: int  # its place in the content stream
    follows_space: bool = True
    is_stretched: bool = False  # the space before it, to justify the line


@dataclass(slots=True)
class Table:
    rows: list[list[str]]
    box: Box
    columns: list[tuple[float, float]]
    header: list[str] | None = None
    is_header_sure: bool = False  # if not, it is only the first row, and may go on from the page before


@dataclass(slots=True)
class Span:
    """Words on one line with no wide gap between them: a cell, or a line of one column. Or a whole ruled table."""

    words: list[Word]
    text: str
    left: float
    right: float
    baseline: float
    style: Style
    order: int
    table: Table | None = None

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    @property
    def box(self) -> Box:
        size = self.style.size
        return Box(self.left, self.baseline - 0.8 * size, self.right, self.baseline + 0.2 * size)


Row = list[Span]  # side by side, from the left


@dataclass(slots=True)
class Paragraph:
    text: str
    box: Box = field(default=Box(0, 0, 0, 0))
    style: Style | None = None  # None if the type is not known, as in a scan
    lines: int = 1
    is_centred: bool = False
    is_furniture: bool = False
    is_plain: bool = False  # its type says nothing, as in the text that OCR has hidden behind a scan


Item = Paragraph | Table


def is_figure(text: str) -> bool:
    """An amount as a table prints it, or the dash that stands for none."""
    return len(text) < 40 and bool(_FIGURE.fullmatch(text))


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))
