"""Tables among the words that OCR found.

Tesseract reads a table as a paragraph, or one column after another. Only the words' places show its rows.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from wellread.ingest.readers.tesseract import Word

_WIDE_GAP, _SAME_ROW, _WIDEST_DROP = 1.7, 0.7, 4.5  # in heights of a word
_RULE = re.compile(r"[|\[\]_¦]+|[-—–=_|]{3,}")  # as a table's lines are read
_MARKER = re.compile(r"\W|[eo«»]|\(?\w{1,3}[.)]|\d{1,2}(\.\d{1,2})+\.?")
_FIGURE = re.compile(r"\D{0,4}\d[\d\W]*+\D{0,4}")  # with its currency or unit
_FEWEST_ROWS, _MOST_LINES_BETWEEN = 3, 2


class Table(NamedTuple):
    rows: list[list[str]]
    words: set[Word]


class _Cell(NamedTuple):
    middle: float  # down the page, as if it lay straight
    left: int
    right: int
    words: list[Word]

    @property
    def text(self) -> str:
        return " ".join(word.text.strip("|") for word in self.words)


_Row = list[_Cell]


def tables_among(words: Sequence[Word]) -> list[Table]:
    if not words or not (height := median(word.height for word in words)):
        return []
    paragraphs = [
        [list(line) for _, line in groupby(each, lambda word: word.line)]
        for _, each in groupby(words, lambda word: word.paragraph)
    ]
    slope, cells = _slope([line for lines in paragraphs for line in lines], height), list[_Cell]()
    for lines in paragraphs:
        cut = [_cells(line, height, slope) for line in lines]
        if not _is_prose(cut):
            cells += [cell for line in cut for cell in line]
    found = (_table(run, words) for run in _runs(_rows(cells, height), height))
    return [table for table in found if table]


def _middle(word: Word, slope: float = 0) -> float:
    return word.top + word.height / 2 - slope * (word.left + word.right) / 2


def _slope(lines: list[list[Word]], height: float) -> float:
    """No sheet lies quite straight on a scanner."""
    slopes = [
        (_middle(last) - _middle(first)) / (last.left - first.left)
        for line in lines
        for first, last in zip(line, line[(len(line) + 1) // 2 :], strict=False)
        if last.left - first.left > 10 * height
    ]
    return median(slopes) if slopes else 0


def _cells(line: list[Word], height: float, slope: float) -> _Row:
    groups: list[list[Word]] = [[]]
    height = max(height, median(word.height for word in line) * 0.75)  # a title's spaces are wider
    for word in line:
        is_rule, last = _RULE.fullmatch(word.text), groups[-1][-1] if groups[-1] else None
        if is_rule or (last and max(word.left - last.right, last.left - word.right) > _WIDE_GAP * height):
            groups.append([])
        groups[-1] += [] if is_rule else [word]
    groups = [group for group in groups if group]
    if len(groups) == 2 and _MARKER.fullmatch(" ".join(word.text for word in groups[0])):  # an item of a list
        groups = [groups[0] + groups[1]]
    return [
        _Cell(median(_middle(w, slope) for w in each), min(w.left for w in each), max(w.right for w in each), each)
        for each in groups
    ]


def _is_prose(lines: list[_Row]) -> bool:
    """Columns of text stand side by side too, but their sentences run on from line to line."""
    texts = [line[0].text if len(line) == 1 else "" for line in lines]
    runs_on = sum(len(above) > 20 and text[:1].isalpha() and not text[0].isupper() for above, text in pairwise(texts))
    return runs_on >= max(2, len(lines) / 3)


def _rows(cells: list[_Cell], height: float) -> list[_Row]:
    rows: list[_Row] = []
    for cell in sorted(cells, key=lambda cell: cell.middle):
        if rows and cell.middle - rows[-1][0].middle < _SAME_ROW * height:
            rows[-1].append(cell)
        else:
            rows.append([cell])
    return [sorted(row, key=lambda cell: cell.left) for row in rows]


def _overlap(one: _Cell, left: int, right: int) -> int:
    return min(one.right, right) - max(one.left, left)


def _runs(rows: list[_Row], height: float) -> Iterator[list[_Row]]:
    """Rows of several cells that follow closely, with the wrapped lines and the labels between them."""
    run, between = list[_Row](), list[_Row]()
    for above, row in pairwise([*rows[:1], *rows]):
        is_far = row[0].middle - above[0].middle > _WIDEST_DROP * height
        runs_across = run and len(row) == 1 and sum(_overlap(c, row[0].left, row[0].right) > 0 for c in run[-1]) > 1
        if is_far or runs_across or len(between) > _MOST_LINES_BETWEEN or _is_new_header(row, run, between):
            yield run
            run, between = [], []
        if len(row) > 1:
            run, between = [*run, *between, row], []
        elif run:
            between.append(row)
    yield run


def _is_new_header(row: _Row, run: list[_Row], between: list[_Row]) -> bool:
    """As below a letterhead, whose lines have two sides as well."""
    is_wider = len(run) + len(between) > 1 and len(row) > max(2, *map(len, run))
    return is_wider and not any(_FIGURE.fullmatch(cell.text) for cell in row)


def _columns(rows: list[_Row]) -> list[tuple[int, int]]:
    """The fullest rows set them, so that a cell across two does not join them."""
    columns: list[tuple[int, int]] = []
    for cell in (cell for row in sorted(rows, key=len, reverse=True) for cell in row):
        under = [column for column in columns if _overlap(cell, *column) > 0]
        if len(under) < 2:
            left, right = under[0] if under else (cell.left, cell.right)
            columns = [each for each in columns if each not in under] + [(min(left, cell.left), max(right, cell.right))]
    columns.sort()
    # Neighbours that no row fills both of are one: a header set left of its figures.
    filled = [{_nearest(cell, columns) for cell in row} for row in rows]
    for index in range(len(columns) - 1, 0, -1):
        if not any({index - 1, index} <= row for row in filled):
            columns[index - 1 : index + 1] = [(columns[index - 1][0], columns[index][1])]
            filled = [{each - (each >= index) for each in row} for row in filled]
    return columns


def _nearest(cell: _Cell, columns: list[tuple[int, int]]) -> int:
    return max(range(len(columns)), key=lambda index: _overlap(cell, *columns[index]))


def _table(run: list[_Row], words: Sequence[Word]) -> Table | None:
    full = [row for row in run if len(row) > 1]
    if len(full) < _FEWEST_ROWS or len(columns := _columns(full)) < 2:
        return None
    rows = [_texts(row, columns) for row in _unwrapped(run, columns)]
    if not _holds_data(rows):
        return None
    taken = {word for row in run for cell in row for word in cell.words}
    lines = {(word.paragraph, word.line) for word in taken}
    return Table(rows, taken | {w for w in words if (w.paragraph, w.line) in lines and _RULE.fullmatch(w.text)})


def _unwrapped(lines: list[_Row], columns: list[tuple[int, int]]) -> list[_Row]:
    """A line that holds only a part of long cells joins the nearest row, which is below it where cells are centred."""

    def is_wrapped(line: _Row) -> bool:
        is_lone = len(line) == 1 and _nearest(line[0], columns) > 0 and not _FIGURE.fullmatch(line[0].text)
        return is_lone or (2 * len(line) <= len(columns) and all(cell.text[:1].islower() for cell in line))

    rows = [list(line) for line in lines if line is lines[0] or not is_wrapped(line)]
    for line in filter(is_wrapped, lines[1:]):
        middle = line[0].middle
        above = next(row for row in reversed(rows) if row[0].middle <= middle)
        below = next((row for row in rows if row[0].middle > middle), None)
        begins = below and line[0].text[:1].isupper() and below[0].middle - middle < 0.7 * (middle - above[0].middle)
        (below if below and begins else above).extend(line)
    return rows


def _texts(row: _Row, columns: list[tuple[int, int]]) -> list[str]:
    texts: list[list[str]] = [[] for _ in columns]
    for cell in sorted(row, key=lambda cell: cell.middle):
        texts[_nearest(cell, columns)].append(cell.text)
    return [" ".join(each) for each in texts]


def _holds_data(rows: list[list[str]]) -> bool:
    """Two addresses side by side do not, nor do columns of short paragraphs."""
    columns = [[text for text in column if text] for column in zip(*rows, strict=True)]
    figures = (sum(bool(_FIGURE.fullmatch(text)) for text in column) for column in columns)
    if any(count >= max(2, len(rows) / 2) for count in figures):
        return True
    is_form = sum(row[0].endswith(":") for row in rows) > len(rows) / 2
    short = sum(len(column) > len(rows) / 2 and median(map(len, column)) <= 20 for column in columns)
    return is_form or (len(columns) > 2 and short > 1)
