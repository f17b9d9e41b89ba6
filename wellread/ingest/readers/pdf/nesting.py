"""Which heading stands under which, where only their type says so."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wellread.ingest.readers.pdf.headings import Rank
from wellread.ingest.readers.pdf.shapes import letters

_LABEL = re.compile(
    r"(?i)(part|chapter|section|article|item|note|appendix|annex|teil|kapitel|chapitre|capítulo) ([\dIVX]+|[A-Z]\b)"
    r"|(\d{1,2}(?:\.\d{1,2})*)\.? "
)
_WITHOUT_PARTS = {"abstract", "contents", "tableofcontents", "index"}  # whatever their type
_CLEARLY_LARGER = 1.25  # times the size of the body's type
_REACH = 3  # pages
_DEEPEST = 7


class _Open(NamedTuple):
    rank: Rank
    page: int
    series: str  # "item" for "Item 7"
    number: str  # "2.1" for "2.1 Methods"
    is_firm: bool
    has_parts: bool


class Nesting:
    """A wrong heading misleads more than a missing one. So one that is merely bold, or whose type occurs only once,
    stands above others only nearby: a cover's or a chart's title would otherwise stand above all that follows."""

    def __init__(self, placed: Iterable[tuple[int, Rank]], body_size: float) -> None:
        pages = defaultdict(set)
        for page, rank in placed:
            pages[rank.size].add(page)
        cover = {1, 2} if any(max(each) > _REACH for each in pages.values()) else set()
        recurring = (size for size, each in pages.items() if len(each) > 1 and each != cover)
        self._firm_sizes = {size for size in recurring if size >= _CLEARLY_LARGER * body_size}
        self._open: list[_Open] = []

    def close_all(self) -> None:
        self._open = []

    def depth_of(self, text: str, rank: Rank, page: int, *, opens_page: bool, follows: Rank | None) -> int:
        """Opens the heading. `follows` is that of a heading straight before it."""
        label = _LABEL.match(text)
        series, number = ((label[1] or "").lower(), label[3] or "") if label else ("", "")
        new = _Open(
            rank,
            page,
            series,
            number,
            bool(label) or rank.size in self._firm_sizes,
            letters(text) not in _WITHOUT_PARTS,
        )
        # Straight under its like it is a second line, as a statement's name is under the company's.
        is_second_line = follows == rank and not label
        kept = 0
        while kept < min(len(self._open), _DEEPEST) and _may_hold(self._open[kept], new, is_second_line):
            kept += 1
        del self._open[kept:]
        reach = 0 if opens_page or new.is_firm else _REACH
        while self._open and not self._open[-1].is_firm and page - self._open[-1].page > reach:
            self._open.pop()
        self._open.append(new)
        return len(self._open)


def _may_hold(outer: _Open, inner: _Open, is_second_line: bool) -> bool:
    if not outer.has_parts or (outer.series and outer.series == inner.series):
        return False
    if outer.number and "." in inner.number:
        return inner.number.startswith(f"{outer.number}.")
    return outer.rank > inner.rank or (is_second_line and outer.rank == inner.rank)
