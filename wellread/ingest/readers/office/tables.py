"""Cells, some of them merged, to rows whose columns are true."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wellread.ingest.readers.office.content import Cell, Paragraph
from wellread.ingest.readers.table_heads import headed

LONGEST_REPEATED = 120  # characters; a longer merged cell is given once


@dataclass(frozen=True, eq=False)
class _Box:
    """One cell. It stands in each place that it covers."""

    text: str


def is_layout(rows: Sequence[Sequence[Cell]]) -> bool:
    """Whether the table only arranges the page."""
    if all(len(row) < 2 for row in rows):
        return True
    opens_a_section = (
        isinstance(item, Paragraph) and item.level is not None and _is_plain_text(following)
        for row in rows
        for cell in row
        for item, following in zip(cell.content, cell.content[1:], strict=False)
    )
    return any(opens_a_section) or (len(rows) == 1 and any(len(cell.content) > 1 for cell in rows[0]))


def _is_plain_text(item: object) -> bool:
    return isinstance(item, Paragraph) and item.level is None


def grid(rows: Sequence[Sequence[Cell]], text_of: Callable[[Cell], str]) -> tuple[list[str], list[list[str]]]:
    """The titles that run across the top, and the rows below them, of which the first is the header."""
    middles = sorted((cell.left + cell.right) / 2 for cell in max(rows, key=len))
    placed: list[list[_Box]] = []
    for row in rows:
        placed.append(_place(row, middles, placed[-1] if placed else [], text_of))
    placed = [row for row in placed if any(box.text for box in row)]
    first = next((number for number, row in enumerate(placed) if not _is_one_cell(row)), len(placed))
    titles = [box.text for box in dict.fromkeys(row[0] for row in placed[:first])]
    texts = _texts(placed := placed[first:])
    if len(placed) > 2 and _heads_subcolumns(placed[0], placed[1]):
        texts[:2] = [[" ".join(filter(None, dict.fromkeys(pair))) for pair in zip(*texts[:2], strict=True)]]
    used = [column for column in range(len(middles)) if any(row[column] for row in texts)]
    typed, texts = headed([[row[column] for column in used] for row in texts])
    return titles + typed, texts


def _place(row: Sequence[Cell], middles: list[float], above: list[_Box], text_of: Callable[[Cell], str]) -> list[_Box]:
    """The fullest row sets the columns. Edges seldom line up exactly, so a cell takes those whose middles it covers."""
    places, width, free = [_Box("") for _ in middles], len(middles), 0
    for number, cell in enumerate(row):
        last_possible = width - (len(row) - number)
        first = min(max(bisect_left(middles, cell.left), free), last_possible)
        free = min(max(bisect_left(middles, cell.right), first + 1), last_possible + 1)
        text = text_of(cell)
        places[first:free] = (
            above[first:free] if cell.continues_above and above and not text else [_Box(text)] * (free - first)
        )
    return places


def _is_one_cell(row: list[_Box]) -> bool:
    return len(row) > 1 and row[0] is row[-1]


def _texts(placed: list[list[_Box]]) -> list[list[str]]:
    given, rows = set[_Box](), []
    for row in placed:
        texts = []
        for box in row:
            may_repeat = len(box.text) <= LONGEST_REPEATED and not _is_one_cell(row)
            texts.append(box.text if may_repeat or box not in given else "")
            given.add(box)
        rows.append(texts)
    return rows


def _heads_subcolumns(top: list[_Box], second: list[_Box]) -> bool:
    """A header of two rows: a cell above several others, beside one that is as tall as both rows or an empty corner."""
    spans = any(top[at] is top[at + 1] and second[at] is not second[at + 1] for at in range(len(top) - 1))
    return spans and (not top[0].text or any(upper is lower for upper, lower in zip(top, second, strict=True)))
