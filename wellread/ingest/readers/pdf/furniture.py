"""Running headers, footers and page numbers: what nearby pages repeat at their top or their foot."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wellread.ingest.readers.pdf.pages import Page
from wellread.ingest.readers.pdf.shapes import Row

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

    page: int
    pattern: str  # its text with "#" for each number
    numbers: tuple[int, ...]
    height: float
    is_in_margin: bool


_Seen = tuple[Page, list[_Edge], list[_Edge]]


def without_furniture(pages: Iterable[Page], count: int) -> Iterator[Page]:
    """A repeated line stays where it first appears, since it may be the only place that names the author."""
    window: deque[_Seen] = deque(maxlen=2 * _NEARBY + 1)
    waiting: deque[_Seen] = deque()
    said: set[str] = set()
    for page in pages:
        window.append((page, _edges(page, page.rows[:_MOST_ROWS]), _edges(page, page.rows[: -_MOST_ROWS - 1 : -1])))
        waiting.append(window[-1])
        if len(waiting) > _NEARBY:
            yield _stripped(waiting.popleft(), window, said, count)
    for seen in waiting:
        yield _stripped(seen, window, said, count)


def _edges(page: Page, rows: Sequence[Row]) -> list[_Edge]:
    edges, margin = [], _MARGIN * (page.box.bottom - page.box.top)
    for row in rows:
        text, height = "\t".join(span.text for span in row).lower(), row[0].baseline - page.box.top
        numbers = tuple(map(_value, _NUMBER.findall(text)))
        is_in_margin = min(height, page.box.bottom - row[0].baseline) < margin
        edges.append(_Edge(page.number, _NUMBER.sub("#", text), numbers, height, is_in_margin))
    return edges


def _value(number: str) -> int:
    if number.isdigit():
        return int(number)
    values = [_ROMAN[letter] for letter in number]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def _stripped(seen: _Seen, window: Iterable[_Seen], said: set[str], count: int) -> Page:
    page, tops, feet = seen
    others = [other for other in window if other is not seen]
    dropped: list[Row] = []
    for edges, rows, nearby in (
        (tops, page.rows, [edge for other in others for edge in other[1]]),
        (feet, page.rows[::-1], [edge for other in others for edge in other[2]]),
    ):
        depth = 0
        while depth < len(edges) and _is_furniture(edges[depth], nearby, count):
            depth += 1
        while depth and not _is_set_off(rows, depth, edges[depth - 1], page.usual_size):
            depth -= 1
        for edge, row in zip(edges[:depth], rows, strict=False):
            if _ONLY_A_NUMBER.fullmatch(edge.pattern) or edge.pattern in said:
                dropped.append(row)
            else:
                page.repeated += row
                said.add(edge.pattern)
    page.furniture = list({id(span): span for row in dropped for span in row}.values())
    return page


def _is_furniture(edge: _Edge, nearby: list[_Edge], count: int) -> bool:
    alike = [other for other in nearby if other.pattern == edge.pattern]
    counting = [other for other in alike if _counts_pages(edge, other)]
    if _ONLY_A_NUMBER.fullmatch(edge.pattern):
        # A first page, or a chapter's, may be the only one with its number in this place.
        return bool(counting) or (edge.is_in_margin and edge.numbers[0] == edge.page)
    if counting and _NAMES_A_PAGE.search(edge.pattern):
        return edge.is_in_margin or edge.pattern.count("\t") < 2
    same = [other for other in alike if other.numbers == edge.numbers]
    # "Invoice 12" and "Question 3" go up with the pages too, so other numbers count only in longer lines.
    same += counting if len(edge.pattern.split()) > 3 and edge.page in edge.numbers else []
    pages = {other.page for other in same if abs(other.height - edge.height) < 4}
    return edge.is_in_margin and len(pages) >= (1 if count < 4 else 2)


def _counts_pages(edge: _Edge, other: _Edge) -> bool:
    steps = [one - another for one, another in zip(edge.numbers, other.numbers, strict=False) if one != another]
    return steps == [edge.page - other.page]


def _is_set_off(rows: Sequence[Row], depth: int, edge: _Edge, usual_size: float) -> bool:
    """Slides repeat their titles, and tables their headers, but those are large or close to what follows."""
    row = rows[depth - 1]
    if depth == len(rows):
        return bool(_ONLY_A_NUMBER.fullmatch(edge.pattern))
    size, inner = row[0].style.size, rows[depth]
    gap = abs(inner[0].baseline - row[0].baseline) / size
    if _ONLY_A_NUMBER.fullmatch(edge.pattern):
        return gap > 1.5 or edge.is_in_margin
    heads_a_table = len(row) > 1 and len(inner) >= len(row) and gap < 3.6
    return size < 1.25 * usual_size and gap > 1.6 and not heads_a_table
