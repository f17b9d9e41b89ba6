"""Ruled tables: lines that cross each other, and the words between them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from wellread.ingest.readers.pdf.model import (
    Box,
    PdfTable,
    PdfWord,
    Row,
    Span,
    is_figure,
    runs_leftwards,
)
from wellread.ingest.readers.pdf.tables import finished, has_amounts, is_amount
from wellread.ingest.readers.pdf.text import in_rows, joined, span_of, usual_style

_TOUCHING = 3.0
_MOST_CROSSINGS = 200_000
_LONGEST_CELL = 2_000  # characters; more is a frame around a part of the page


class _Rule(NamedTuple):
    at: float
    start: float
    end: float

    def passes(self, place: float) -> bool:
        return self.start - _TOUCHING <= place <= self.end + _TOUCHING


@dataclass
class _Grid:
    xs: list[float]
    ys: list[float]
    uprights: list[_Rule]
    levels: list[_Rule]

    def holds(self, span: Span) -> bool:
        return self.xs[0] < span.middle < self.xs[-1] and self.ys[0] < _height(span) < self.ys[-1]


def with_ruled_tables(spans: list[Span], turned: list[Span], rules: Sequence[Box]) -> tuple[list[Span], list[Span]]:
    """Both lists again, with one span for each table in place of its text. `turned` is text that runs another way."""
    for grid in _grids(rules):
        inside = [span for span in spans if grid.holds(span)]
        if len(grid.ys) == 2 and not _is_last_row(grid, inside, spans):
            continue
        if inside and (table := _table(grid, inside + [span for span in turned if grid.holds(span)])):
            style, order = usual_style(inside[0].words), min(span.order for span in inside)
            standing_in = Span([], "", grid.xs[0], grid.xs[-1], grid.ys[0] + style.size, style, order, table)
            spans = [*(span for span in spans if span.table or not grid.holds(span)), standing_in]
            turned = [span for span in turned if not grid.holds(span)]
    return spans, turned


def _is_last_row(grid: _Grid, inside: list[Span], spans: list[Span]) -> bool:
    """One ruled row is a table only where it opens a page with amounts, as the rest of the table before."""
    texts = [span.text for span in sorted(inside, key=lambda span: span.left)]
    return has_amounts(texts) and all(_height(span) > grid.ys[0] for span in spans)


def _grids(rules: Sequence[Box]) -> list[_Grid]:
    upright = [box.bottom - box.top > box.right - box.left for box in rules]
    if not any(upright):
        return []
    pairs = list(zip(rules, upright, strict=True))
    uprights = _merged([_Rule((b.left + b.right) / 2, b.top, b.bottom) for b, is_upright in pairs if is_upright])
    levels = _merged([_Rule((b.top + b.bottom) / 2, b.left, b.right) for b, is_upright in pairs if not is_upright])
    if len(uprights) * len(levels) > _MOST_CROSSINGS:
        return []
    groups: list[tuple[set[_Rule], set[_Rule]]] = []
    for rule in uprights:
        if crossed := {level for level in levels if rule.passes(level.at) and level.passes(rule.at)}:
            met = [group for group in groups if group[1] & crossed]
            groups = [group for group in groups if not group[1] & crossed]
            groups.append(({rule}.union(*(group[0] for group in met)), crossed.union(*(group[1] for group in met))))
    grids = [_Grid(_edges(down, across), _edges(across, down), sorted(down), sorted(across)) for down, across in groups]
    grids = [grid for grid in grids if len(grid.xs) > 2 and len(grid.ys) > 1]
    return sorted(grids, key=lambda grid: (grid.xs[-1] - grid.xs[0]) * (grid.ys[-1] - grid.ys[0]))


def _merged(pieces: list[_Rule]) -> list[_Rule]:
    """Many producers draw each cell's border on its own."""
    lanes: list[list[_Rule]] = []
    for piece in sorted(pieces):
        if not lanes or piece.at - lanes[-1][0].at > _TOUCHING:
            lanes.append([])
        lanes[-1].append(piece)
    rules: list[_Rule] = []
    for lane in lanes:
        for index, piece in enumerate(sorted(lane, key=lambda piece: piece.start)):
            if index and piece.start <= rules[-1].end + _TOUCHING:
                rules[-1] = rules[-1]._replace(end=max(rules[-1].end, piece.end))
            else:
                rules.append(piece._replace(at=lane[0].at))
    return rules


def _edges(along: set[_Rule], across: set[_Rule]) -> list[float]:
    """A table may have no outer border, so the ends of the other lines count too."""
    edges = sorted({rule.at for rule in along})
    start, end = min(rule.start for rule in across), max(rule.end for rule in across)
    before = [start] if start < edges[0] - 2 * _TOUCHING else []
    after = [end] if end > edges[-1] + 2 * _TOUCHING else []
    return before + edges + after


def _height(span: Span) -> float:
    return span.baseline - 0.3 * span.style.size


def _table(grid: _Grid, spans: list[Span]) -> PdfTable | None:
    if any(span.table for span in spans):
        return None
    bands = defaultdict[int, list[Span]](list)
    for span in spans:
        bands[bisect_right(grid.ys, _height(span)) - 1].append(span)
    rows: list[list[str]] = []
    reaches: list[dict[int, int]] = []  # for each row, the last column of each cell that spans several
    is_bold, above, crowded, line_count = [], -2, 0, 0
    for band, inside in sorted(bands.items()):
        middle = (grid.ys[band] + grid.ys[band + 1]) / 2
        walls = sorted({grid.xs[0], grid.xs[-1], *(r.at for r in grid.uprights if r.start < middle < r.end)})
        lines = [_cut_at(walls, grid.xs, line) for line in in_rows(inside)]
        crowded += sum(any(map(_holds_two_cells, line.values())) for line in lines)
        line_count += len(lines)
        reach = {bisect_left(grid.xs, left): bisect_left(grid.xs, right) - 1 for left, right in pairwise(walls)}
        for index, group in enumerate(_rows_in_band(lines)):
            row = [_text(group, column) for column in range(len(grid.xs) - 1)]
            if not index and band == above + 1 and len(rows) > 1:
                _fill_from_above(row, rows[-1], grid, grid.ys[band])
            rows.append(row)
            reaches.append(reach)
            is_bold.append(all(span.style.is_bold for line in group for cell in line.values() for span in cell))
        above = band
    if crowded > 0.3 * line_count:
        return None  # its columns are not all ruled
    if sum(sum(map(bool, row)) > 1 for row in rows) < min(2, len(grid.ys) - 1) or any(
        len(c) > _LONGEST_CELL for row in rows for c in row
    ):
        return None
    return _with_header(grid, rows, reaches, is_bold[0] and not all(is_bold))


def _holds_two_cells(cell: list[Span]) -> bool:
    texts = [span.text for span in cell if any(map(str.isalnum, span.text))]
    return len(texts) > 1 and is_figure(texts[-1])


def _cut_at(walls: list[float], xs: list[float], line: Row) -> dict[int, list[Span]]:
    """A line's text by the column in which its cell begins."""

    def column(left: float, right: float) -> int:
        wall = min(max(bisect_right(walls, (left + right) / 2), 1), len(walls) - 1) - 1
        return bisect_left(xs, walls[wall])

    def column_of(word: PdfWord) -> int:
        return column(word.left, word.right)

    found = defaultdict(list)
    for span in line:
        if not span.words:
            found[column(span.left, span.right)].append(span)
        for index, words in groupby(span.words, column_of):
            found[index].append(span_of(list(words)))
    return found


def _rows_in_band(lines: list[dict[int, list[Span]]]) -> Iterator[list[dict[int, list[Span]]]]:
    """Between two rules there is one row, unless figures stand under figures: then not every row is ruled."""
    figures = [{column for column, cell in line.items() if is_figure(cell[-1].text)} for line in lines]
    start, seen = 0, set[int]()
    for index, columns in enumerate(figures):
        if columns & seen and len(lines[index]) > 1:
            yield lines[start:index]
            start, seen = index, set()
        seen |= columns
    yield lines[start:]


def _text(lines: list[dict[int, list[Span]]], column: int) -> str:
    texts = [[span.text for span in line[column]] for line in lines if column in line]
    return joined(" ".join(text[::-1] if runs_leftwards("".join(text)) else text) for text in texts)


def _fill_from_above(row: list[str], above: list[str], grid: _Grid, top: float) -> None:
    """A label that spans several rows holds for each of them."""
    rules = [rule for rule in grid.levels if rule.at == top]
    for column, (left, right) in enumerate(pairwise(grid.xs)):
        is_label = len(above[column]) < 80 and not is_figure(above[column])
        if is_label and not row[column] and not any(rule.passes((left + right) / 2) for rule in rules):
            row[column] = above[column]


def _with_header(grid: _Grid, rows: list[list[str]], reaches: list[dict[int, int]], is_marked: bool) -> PdfTable:
    def is_divided_below(index: int) -> bool:
        row, below = rows[index], rows[index + 1]
        spanning = [(first, last) for first, last in reaches[index].items() if last > first and row[first]]
        is_divided = any(sum(map(bool, below[first : last + 1])) > 1 for first, last in spanning)
        is_data = 3 * sum(map(is_amount, below)) >= sum(map(bool, below))
        return (is_divided or (bool(spanning) and sum(map(bool, row)) == 1)) and not is_data

    depth = 1
    while depth < min(len(rows) - 1, 4) and is_divided_below(depth - 1):
        depth += 1
    for row, reach in zip(rows[: depth - 1], reaches, strict=False):
        for first, last in reach.items():
            if last - first < len(row) - 1:  # a title across the whole table is said once
                row[first : last + 1] = [row[first]] * (last + 1 - first)
    header = [joined(filter(None, column)) for column in zip(*rows[:depth], strict=True)]
    box = Box(grid.xs[0], grid.ys[0], grid.xs[-1], grid.ys[-1])
    return finished(PdfTable(rows[depth:], box, list(pairwise(grid.xs)), header, is_marked or depth > 1))
