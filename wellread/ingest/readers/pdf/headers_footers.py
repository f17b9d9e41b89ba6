"""Running headers, footers and page numbers: what nearby pages repeat at their top or their foot."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from wellread.ingest.readers.pdf.model import Row, Span
from wellread.ingest.readers.pdf.pages import Page

_NEARBY = 6  # pages on either side; no more are held in memory
_MOST_ROWS = 4
_MARGIN = 0.14  # of the page's height
_NUMBER = re.compile(r"(?<!\d)\d{1,5}(?!\d)|^[ivxl]{1,7}$")
_PAGE_WORD = r"(?:page|p\.|pg\.?|seite|página|pagina|strona|sida|side|стр\.|страница|第|صفحه|صفحة|עמוד)"
_ONLY_A_NUMBER = re.compile(
    rf"[-–—\[( ]*(?:{_PAGE_WORD} ?|[a-z]-|#-)?#(?: ?(?:/|of|von|de|sur|di|van) ?#)?[-–—\]) 页]*"
)
_NAMES_A_PAGE = re.compile(rf"(?:^|\W){_PAGE_WORD} ?#|(?:^|\t|[|•·–—-] )#(?:$|\t| [|•·–—-])|# ?(?:/|of) ?#")
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


@dataclass(frozen=True)
class _Edge:
    """A row near the top or the foot of a page."""

    row: Row
    page: int
    pattern: str  # its text with "#" for each number
    numbers: tuple[int, ...]
    folio: Span | None  # a number on its own at either end
    height: float
    is_in_margin: bool
    is_set_off: bool

    @property
    def is_only_a_number(self) -> bool:
        return bool(_ONLY_A_NUMBER.fullmatch(self.pattern))


# By pattern: the page on which it was last kept, and its numbers there.
_LastKept = dict[str, tuple[int, tuple[int, ...]]]


class _PageEdges(NamedTuple):
    page: Page
    sides: tuple[list[_Edge], list[_Edge]]  # the top and the foot, each from the outside in


def without_headers_footers(pages: Iterable[Page], count: int) -> Iterator[Page]:
    """A repeated line stays where it first appears, since it may be the only place that names the author."""
    window: deque[_PageEdges] = deque(maxlen=2 * _NEARBY + 1)
    waiting: deque[_PageEdges] = deque()
    kept: _LastKept = {}
    for page in pages:
        window.append(_PageEdges(page, (_edges(page, page.rows), _edges(page, page.rows[::-1]))))
        waiting.append(window[-1])
        if len(waiting) > _NEARBY:
            yield _stripped(waiting.popleft(), window, kept, count)
    for seen in waiting:
        yield _stripped(seen, window, kept, count)


def _edges(page: Page, rows: Sequence[Row]) -> list[_Edge]:
    edges, margin = [], _MARGIN * (page.box.bottom - page.box.top)
    for row, inner in zip(rows[:_MOST_ROWS], [*rows[1 : _MOST_ROWS + 1], []], strict=False):
        text, height = "\t".join(span.text for span in row).lower(), row[0].baseline - page.box.top
        pattern, numbers = _NUMBER.sub("#", text), tuple(map(_value, _NUMBER.findall(text)))
        folio = next((span for span in (row[-1], row[0]) if span.text.isdecimal() and len(span.text) < 6), None)
        is_in_margin = min(height, page.box.bottom - row[0].baseline) < margin
        gap = abs(inner[0].baseline - row[0].baseline) / row[0].style.size if inner else 0
        if _ONLY_A_NUMBER.fullmatch(pattern):
            is_set_off = gap > 1.5 or is_in_margin
        else:  # slides repeat their titles, and tables their headers
            is_small = row[0].style.size < 1.25 * page.usual_size
            is_set_off = gap > 1.6 and is_small and not (gap < 3.6 and _share_columns(row, inner))
        edges.append(_Edge(row, page.number, pattern, numbers, folio, height, is_in_margin, is_set_off))
    return edges


def _share_columns(row: Row, other: Row) -> bool:
    is_aligned = len(row) > 2 and any(abs(one.left - each.left) < 1 for one in row[1:] for each in other[1:])
    return is_aligned or len(row) == len(other) == 2 or min(len(row), len(other)) > 2


def _value(number: str) -> int:
    if number.isdecimal():
        return int(number)
    values = [_ROMAN[letter] for letter in number]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def _stripped(seen: _PageEdges, window: Iterable[_PageEdges], kept: _LastKept, count: int) -> Page:
    page, found = seen.page, dict[float, _Edge]()
    for side, edges in enumerate(seen.sides):
        nearby = [edge for other in window if other is not seen for edge in other.sides[side]]
        repeated = list(takewhile(partial(_is_header_or_footer, nearby=nearby, count=count), edges))
        while repeated and not _is_mostly_set_off(repeated[-1], nearby):
            repeated.pop()
        found |= {edge.height: edge for edge in repeated}
    for edge in found.values():
        if edge.is_only_a_number or _was_kept(edge, kept.get(edge.pattern)):
            page.headers_footers += edge.row
        else:
            kept[edge.pattern] = edge.page, edge.numbers
            page.repeated += edge.row
    return page


def _was_kept(edge: _Edge, earlier: tuple[int, tuple[int, ...]] | None) -> bool:
    if not earlier:
        return False
    page, numbers = earlier
    return all(now - then in (0, edge.page - page) for now, then in zip(edge.numbers, numbers, strict=False))


def _is_mostly_set_off(edge: _Edge, nearby: list[_Edge]) -> bool:
    """On a full page the body may come up close."""
    twins = [other for other in nearby if other.pattern == edge.pattern and abs(other.height - edge.height) < 4]
    return edge.is_set_off or (bool(twins) and 3 * sum(other.is_set_off for other in twins) >= len(twins))


def _is_header_or_footer(edge: _Edge, nearby: list[_Edge], count: int) -> bool:
    alike = [other for other in nearby if other.pattern == edge.pattern]
    counting = [other for other in alike if _counts_pages(edge, other)]
    if edge.is_only_a_number:
        # A first page, or a chapter's, may be the only one with its number in this place.
        return bool(counting) or (edge.is_in_margin and edge.numbers[:1] == (edge.page,))
    if counting and _NAMES_A_PAGE.search(edge.pattern):
        return edge.is_in_margin or edge.pattern.count("\t") < 2
    same = [other for other in alike if other.numbers == edge.numbers]
    # "Invoice 12" and "Question 3" go up with the pages too, so other numbers count only in longer lines.
    same += counting if len(edge.pattern.split()) > 3 and edge.page in edge.numbers else []
    # A book's header names the section, which changes, beside the page's number.
    same += [other for other in nearby if len(edge.row) < 4 and _first_folio(edge) == _first_folio(other) is not None]
    pages = {other.page for other in same if abs(other.height - edge.height) < 4}
    return edge.is_in_margin and len(pages) >= (1 if count < 4 else 2)


def _first_folio(edge: _Edge) -> int | None:
    """What the first page's number would be, if this row holds its page's."""
    return int(edge.folio.text) - edge.page + 1 if edge.folio else None


def _counts_pages(edge: _Edge, other: _Edge) -> bool:
    steps = [one - another for one, another in zip(edge.numbers, other.numbers, strict=False) if one != another]
    return steps == [edge.page - other.page]
