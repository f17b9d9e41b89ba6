"""Reading order: a page's rows, cut at the gutters between columns of text and not at those of a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from statistics import median

from wellread.ingest.readers.pdf.lines import in_rows
from wellread.ingest.readers.pdf.shapes import Row, Span, is_figure

_NARROWEST_COLUMN = 6  # ems
_MOST_GUTTERS_TRIED, _DEEPEST_CUT = 12, 12


def regions(spans: Sequence[Span], is_right_to_left: bool, depth: int = 0) -> Iterator[list[Row]]:
    """Each is read from its top to its bottom."""
    rows = in_rows(spans)
    found = [(start, end, x) for x in _gutters(spans) for start, end in _in_columns(rows, x)] if rows else []
    if not found or depth > _DEEPEST_CUT:
        yield from [rows] if rows else []
        return
    start, end, x = max(found, key=lambda cut: (cut[1] - cut[0], -cut[2]))
    beside = [span for row in rows[start:end] for span in row]
    sides = [[span for span in beside if span.left < x], [span for span in beside if span.left >= x]]
    above, below = ([span for row in part for span in row] for part in (rows[:start], rows[end:]))
    for part in (above, *(sides[::-1] if is_right_to_left else sides), below):
        yield from regions(part, is_right_to_left, depth + 1)


def _is_wordy(span: Span) -> bool:
    is_wide = span.right - span.left > _NARROWEST_COLUMN * span.style.size
    return is_wide and (span.table is not None or 2 * sum(map(str.isalpha, span.text[:40])) > len(span.text[:40]))


def _gutters(spans: Sequence[Span]) -> list[float]:
    """Just before the places where lines of text begin."""
    margin = min(span.left for span in spans)
    later = (span for span in spans if span.left - margin > _NARROWEST_COLUMN * span.style.size)
    starts = Counter(span.left // 2 * 2 - 2 for span in later if _is_wordy(span))
    return [x for x, _ in starts.most_common(_MOST_GUTTERS_TRIED)]


def _in_columns(rows: list[Row], x: float) -> Iterator[tuple[int, int]]:
    """The runs of rows in which `x` lies between two columns."""
    start = 0
    for is_crossed, group in groupby(rows, lambda row: any(span.left < x < span.right for span in row)):
        run = list(group)
        if not is_crossed and _is_two_sided(run, x):
            parts = [(a, b) for a, b in _drawn_together(run) if b - a > 1 and _is_two_sided(run[a:b], x)]
            if _are_rows_of_a_table(run, parts, x):
                parts = []
            elif not (parts := [(a, b) for a, b in parts if _are_columns(run[a:b], x)]) and _are_columns(run, x):
                parts = [_without_strays(run, x)]
            for first, end in parts:
                while first and run[first - 1][-1].left < x:
                    first -= 1
                while end < len(run) and run[end][0].left >= x:
                    end += 1
                yield start + first, start + end
        start += len(run)


def _are_rows_of_a_table(rows: list[Row], parts: list[tuple[int, int]], x: float) -> bool:
    """Long cells wrap as columns do, but the stream draws them a few lines at a time."""
    level = sum(_is_two_sided([list(filter(_is_wordy, rows[start])) or rows[start][:1]], x) for start, _ in parts)
    return (level > 1 or len(parts) > 2) and all(end - start < 12 for start, end in parts)


def _is_two_sided(rows: list[Row], x: float) -> bool:
    return any(row[0].left < x for row in rows) and any(row[-1].left >= x for row in rows)


def _drawn_together(rows: list[Row]) -> Iterator[tuple[int, int]]:
    """The rows, cut wherever the stream has drawn all that is above before anything below."""
    latest = list(accumulate((max(span.order for span in row) for row in rows), max))
    earliest = list(accumulate((min(span.order for span in row) for row in reversed(rows)), min))[::-1]
    cuts = [index for index in range(1, len(rows)) if latest[index - 1] < earliest[index]]
    return pairwise([0, *cuts, len(rows)])


def _without_strays(rows: list[Row], x: float) -> tuple[int, int]:
    """A date above the columns, or a table below them, may leave the gutter free as well."""
    prose = [index for index, row in enumerate(rows) if 2 * sum(map(_is_wordy, row)) >= len(row)]
    first, end = (prose[0], prose[-1] + 1) if prose else (0, len(rows))
    while end < len(rows) and len(rows[end]) < 4 and _follows(rows[end - 1][0], rows[end][0]):
        end += 1
    return (first, end) if _is_two_sided(rows[first:end], x) else (0, len(rows))


def _are_columns(rows: list[Row], x: float) -> bool:
    left = [next(s for s in reversed(row) if s.left < x) for row in rows if row[0].left < x]
    right = [next(s for s in row if s.left >= x) for row in rows if row[-1].left >= x]
    flowing = _flows(left) + _flows(right)
    if flowing == 2:
        return True
    if min(len(left), len(right)) < 3 or all(span.style.is_bold for span in (*left, *right)):
        return False  # too little to tell from a table's header
    # With less to go by, the stream must agree: it draws one side, and then the other.
    sides = [span.left < x for span in sorted((span for row in rows for span in row), key=lambda span: span.order)]
    if sum(one != other for one, other in pairwise(sides)) > max(1, min(len(left), len(right)) // 4):
        return False
    shared = sum(row[0].left < x <= row[-1].left for row in rows)
    is_ragged = shared < 0.6 * min(len(left), len(right))
    if not (any(map(_is_wordy, left)) and any(map(_is_wordy, right))):
        return bool(flowing) and is_ragged
    if 3 * sum(is_figure(span.text) for row in rows for span in row) > len(sides):
        return bool(flowing)
    return bool(flowing) or is_ragged or (len(rows) < 8 and all(len(row) <= 2 for row in rows))


def _flows(lines: list[Span]) -> bool:
    """Whether sentences run on from line to line."""
    if not (widths := [line.right - line.left for line in lines if _is_wordy(line)]):
        return False
    full = 0.75 * median(widths)
    wraps = sum(
        above.right - above.left >= full
        and _is_wordy(above)
        and _follows(above, below)
        and below.text[:1].isalpha()
        and not below.text[0].isupper()
        for above, below in pairwise(lines)
    )
    return wraps >= max(2, 0.25 * len(lines))


def _follows(above: Span, below: Span) -> bool:
    return below.baseline - above.baseline < 2.4 * above.style.size
