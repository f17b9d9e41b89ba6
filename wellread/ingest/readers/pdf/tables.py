"""Borderless tables: runs of rows whose spans line up."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from wellread.ingest.readers.pdf import cells
from wellread.ingest.readers.pdf.alignment import table_of
from wellread.ingest.readers.pdf.lines import span_of, whole
from wellread.ingest.readers.pdf.paragraphs import BULLETS, paragraphs_of
from wellread.ingest.readers.pdf.shapes import CURRENCIES, Item, Row, Span, is_figure

_MARKER = re.compile(r"[^\w\s]|\(?(?:\d{1,3}|[a-zA-Z]|[ivxIVX]{2,4})[.)]|\[\w{1,8}\]|\d{1,2}(?:\.\d{1,2})+\.?|o")
_OPENERS, _CLOSERS = {*CURRENCIES, *BULLETS, "(", "$(", "$ ("}, re.compile(r"[)%]+|\) %|\([a-z]\)|\*+")
_WIDEST_GAP, _WIDEST_GAP_AMONG_AMOUNTS = 3.6, 5  # ems between two baselines
_MOST_LINES_BETWEEN = 8


def items_of(region: list[Row]) -> Iterator[Item]:
    """The paragraphs and tables of one column."""
    left, right = min(row[0].left for row in region), max(span.right for row in region for span in row)
    rows: list[Row] = []
    for row in region:
        if ruled := [span.table for span in row if span.table]:
            yield from _items(rows, left, right)
            yield from ruled
            rows = []
        if text := [span for span in row if not span.table]:
            rows.append(_as_cells(text))
    yield from _items(rows, left, right)


def _as_cells(row: Row) -> Row:
    """A currency sign, a closing bracket or a list's number is set apart, but is no cell."""
    groups = [[row[0]]]
    for before, span in pairwise(row):
        is_mark = span.style.size < 0.8 * before.style.size and span.left - before.right < 2 * before.style.size
        closes = (is_mark and len(span.text) < 7) or _CLOSERS.fullmatch(span.text)
        if before.text in _OPENERS or (closes and before.text[-1] in "0123456789)%—–"):
            groups[-1].append(span)
        else:
            groups.append([span])
    found = [whole(group) for group in groups]
    if len(found) > 1 and found[-1].text in CURRENCIES:  # as in "12 €"
        found[-2:] = [whole(found[-2:])]
    if len(found) == 2 and not is_figure(found[1].text):
        is_footnote = found[0].text.isdigit() and found[0].style.size < 0.85 * found[1].style.size
        if is_footnote or _MARKER.fullmatch(found[0].text):
            return [span_of(found[0].words + found[1].words)]
    return found


def _items(rows: list[Row], left: float, right: float) -> Iterator[Item]:
    done = start = 0
    while start < len(rows):
        if len(rows[start]) < 2:
            start += 1
            continue
        end = _end(rows, start)
        first = _start(rows, done, start, end, (left + right) / 2)
        if table := table_of(rows[first:end]):
            yield from paragraphs_of([whole(row) for row in rows[done:first]], left, right)
            yield table
            done = end
        start = end
    yield from paragraphs_of([whole(row) for row in rows[done:]], left, right)


def _drop(above: Row, below: Row) -> float:
    return (below[0].baseline - above[0].baseline) / max(above[0].style.size, below[0].style.size)


def _has_amounts(row: Row) -> bool:
    return cells.has_amounts([span.text for span in row])


def _end(rows: list[Row], start: int) -> int:
    """After the last row of the table that begins at `start`."""
    last, with_amounts = start, int(_has_amounts(rows[start]))
    for index in range(start + 1, len(rows)):
        row, above = rows[index], rows[last]
        if _drop(rows[index - 1], row) > (_WIDEST_GAP_AMONG_AMOUNTS if with_amounts > 1 else _WIDEST_GAP):
            break
        if len(row) == 1:
            if _runs_across(row[0], above, is_in_header=not with_amounts):
                break
            if index - last > _MOST_LINES_BETWEEN and row[0].left < above[0].right:
                break
            continue
        is_set_off = index > last + 1 or _drop(above, row) > 1.7
        if last == start and not with_amounts and _is_title(above, rows[start + 1]):
            break
        if with_amounts and is_set_off and not _has_amounts(row) and _has_amounts(above) and _is_header(row, above):
            break
        is_new_header = all(span.style.is_bold for span in row) and not any(span.style.is_bold for span in above)
        if not with_amounts and is_new_header and (index > last + 1 or (last > start and len(row) > len(above))):
            break
        last, with_amounts = index, with_amounts + _has_amounts(row)
    end = last + 1
    while end < len(rows) and len(rows[end]) == 1 and _is_wrapped_from(rows[last], rows[end - 1], rows[end]):
        end += 1
    return end


def _is_title(row: Row, following: Row) -> bool:
    """Whether it is a title with a name at the other margin, and the header only begins below it."""
    return (
        len(row) == 2
        and _drop(row, following) > 1.8
        and following[0].left > row[0].right
        and row[0].style.is_bold
        and row[1].right - row[1].left > 12 * row[1].style.size
        and row[0].left + 20 * row[0].style.size < following[0].left
    )


def _is_header(row: Row, data: Row) -> bool:
    """Whether it has words or years where `data` has its amounts."""
    first_amount = next(span for span in data[1:] if cells.is_amount(span.text))
    return any(span.right > first_amount.left and span.text.lower() not in ("n/a", "nm") for span in row[1:])


def _runs_across(line: Span, row: Row, *, is_in_header: bool) -> bool:
    """Whether it is prose, and not a label or one line of a cell."""
    crossed = [span for span in row if span.left < line.right and line.left < span.right]
    if line.left > row[0].right and is_in_header:
        return False
    if line.right < row[0].left:
        return False
    is_long = line.right - line.left > 0.5 * (row[-1].right - min(line.left, row[0].left))
    return len(crossed) > 1 or (is_long and line.left < row[0].left - line.style.size and line.right > row[1].left)


def _is_wrapped_from(row: Row, above: Row, line: Row) -> bool:
    text = line[0]
    if _drop(above, line) > 1.45 or _runs_across(text, row, is_in_header=False):
        return False
    return text.left > row[0].right or text.text[0].islower()


def _start(rows: Sequence[Row], earliest: int, start: int, end: int, middle: float) -> int:
    """Further up, if lines above the table stand over its later columns only: they are part of its header."""
    widest = max(rows[start:end], key=len)
    labels = max((row[0].right for row in rows[start:end] if row[0].right < widest[1].left), default=widest[0].right)
    for _ in range(4):
        if start == earliest or _drop(rows[start - 1], rows[start]) > 2.2:
            break
        line = rows[start - 1][0]
        is_title = abs(line.middle - middle) < line.style.size and line.left < widest[1].left - 3 * line.style.size
        if line.left < labels or is_title or line.style.size > 1.15 * widest[0].style.size:
            break
        start -= 1
    return start
