"""Borderless tables: runs of rows whose spans line up."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from wellread.ingest.readers.pdf.model import (
    CURRENCIES,
    Box,
    Item,
    PdfTable,
    Row,
    Span,
    is_figure,
    runs_leftwards,
)
from wellread.ingest.readers.pdf.text import BULLETS, joined, paragraphs_of, span_of, whole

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
    return has_amounts([span.text for span in row])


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
    first_amount = next(span for span in data[1:] if is_amount(span.text))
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


# --- The columns, header and rows of a borderless table, from where its text stands.

Column = tuple[float, float]
_DEEPEST_HEADER, _MOST_COLUMNS = 9, 80


def table_of(rows: list[Row]) -> PdfTable | None:
    """None if they do not line up, as the wide gaps of justified text and of formulas do not."""
    full = [row for row in rows if len(row) > 1]
    if len(full) < 2 or max(map(len, full)) > _MOST_COLUMNS:
        return None
    depth, is_sure = _header_depth(rows)
    head, body = rows[:depth], rows[depth:]
    columns = _columns(body, head)
    if len(columns) < 2 or not _line_up(full, columns):
        return None
    if len(full) == 2 and len(columns) == 2 and not any(is_figure(row[-1].text) for row in full):
        return None
    spans = [span for row in rows for span in row]
    box = Box(min(s.left for s in spans), spans[0].box.top, max(s.right for s in spans), spans[-1].box.bottom)
    return finished(PdfTable(_body(body, columns), box, columns, _header(head, columns), is_sure))


def _header_depth(rows: list[Row]) -> tuple[int, bool]:
    """How many lines the header has, and whether more than their place says so."""
    with_amounts = [has_amounts([span.text for span in row]) for row in rows]
    first_full = next(index for index, row in enumerate(rows) if len(row) > 1)
    data = with_amounts.index(True) if any(with_amounts) else len(rows)
    if data < len(rows) and data <= _DEEPEST_HEADER:
        labels_end = rows[data][1].left - rows[data][1].style.size
        over_values = [i for i, row in enumerate(rows[:data]) if len(row) > 1 or row[0].left > rows[data][0].right]
        depth = over_values[-1] + 1 if over_values else 0
        while depth and len(rows[depth - 1]) == 1 and rows[depth - 1][0].right < labels_end:
            depth -= 1
        labelled = [row for row in rows[:depth] if len(row) > 1 and abs(row[0].left - rows[data][0].left) < 2]
        if depth and (len(labelled) < 2 or all(span.style.is_bold for span in labelled[-1])):
            return depth, True
    plain = next((index for index, row in enumerate(rows) if not all(span.style.is_bold for span in row)), 0)
    if first_full < plain <= _DEEPEST_HEADER and sum(with_amounts[:plain]) < 2:
        return plain, not any(with_amounts[:plain]) or not rows[plain][-1].style.is_bold
    if data == first_full or max(map(len, rows)) == 2:
        return 0, False
    return first_full + 1, False


def _under(span: Span, columns: Sequence[Column]) -> list[int]:
    return [index for index, (left, right) in enumerate(columns) if left < span.right and span.left < right]


def _nearest(span: Span, columns: Sequence[Column]) -> int:
    overlaps = [min(span.right, right) - max(span.left, left) for left, right in columns]
    return overlaps.index(max(overlaps))


def _columns(body: list[Row], head: list[Row]) -> list[Column]:
    """The fullest rows set them, so that a cell across two does not join them."""
    columns: list[Column] = []
    for row in sorted(body, key=len, reverse=True):
        for span in row:
            if not (under := _under(span, columns)):
                columns.append((span.left, span.right))
            elif len(under) == 1:
                left, right = columns[under[0]]
                columns[under[0]] = min(left, span.left), max(right, span.right)
    for span in max(reversed(head), key=len, default=[]):
        if not _under(span, columns):
            columns.append((span.left, span.right))
    columns.sort()
    # Neighbours that no row fills both of are one: a header set left of its figures, or an indented label.
    filled = [{_nearest(span, columns) for span in row} for row in (*head, *body) if len(row) > 1]
    for index in range(len(columns) - 1, 0, -1):
        if not any({index - 1, index} <= row for row in filled):
            columns[index - 1 : index + 1] = [(columns[index - 1][0], columns[index][1])]
            filled = [{each - (each >= index) for each in row} for row in filled]
    return columns


def _line_up(rows: list[Row], columns: list[Column]) -> bool:
    placed: list[list[Span]] = [[] for _ in columns]
    for row in rows:
        for span in row:
            placed[_nearest(span, columns)].append(span)
    aligned = sum(
        min(abs(one.left - other.left), abs(one.right - other.right), abs(one.middle - other.middle)) < 1.5
        or (is_figure(other.text) and (len(spans) == 2 or is_figure(one.text)))
        for spans in placed[1:]
        for one, other in pairwise(spans)
    )
    return aligned >= max(1, 0.5 * sum(max(len(spans) - 1, 0.5) for spans in placed[1:]))


def _header(head: list[Row], columns: list[Column]) -> list[str] | None:
    names: list[list[str]] = [[] for _ in columns]
    for number, row in enumerate(head, 1):
        groups = _groups(row, columns) if number < len(head) else [[_nearest(span, columns)] for span in row]
        for span, group in zip(row, groups, strict=True):
            # What holds for every column is said once, in the corner.
            for column in [0] if len(group) >= max(len(columns) - 1, 2) or group[0] == 0 else group:
                names[column].append(span.text)
    return [joined(name) for name in names] if head else None


def _groups(row: Row, columns: list[Column]) -> list[list[int]]:
    """The columns that each span of a header's upper line names."""
    groups = [_under(span, columns) or [_nearest(span, columns)] for span in row]
    over_values = [index for index, group in enumerate(groups) if group[0] > 0]
    if not over_values or (len(columns) - 1) % len(over_values):
        return groups
    if len(over_values) == 1 and len(groups[over_values[0]]) == 1 and " " not in row[over_values[0]].text:
        return groups  # the first word of the middle column's name
    share = (len(columns) - 1) // len(over_values)
    even = {index: list(range(1 + n * share, 1 + (n + 1) * share)) for n, index in enumerate(over_values)}
    for index, group in even.items():
        left, right = columns[group[0]][0], columns[group[-1]][1]
        if abs(row[index].middle - (left + right) / 2) > 0.2 * (right - left):
            return groups
    return [even.get(index, group) for index, group in enumerate(groups)]


def _body(lines: list[Row], columns: list[Column]) -> list[list[str]]:
    drops = [below[0].baseline - above[0].baseline for above, below in pairwise(lines)]
    between_rows = sorted(drop for drop, line in zip(drops, lines[1:], strict=True) if len(line) == len(columns))
    pitch = between_rows[len(between_rows) // 2] if between_rows else 0
    texts = [_cells(line, columns) for line in lines]
    rows: list[list[str]] = []
    is_begun = False
    for index, (line, row) in enumerate(zip(lines, texts, strict=True)):
        is_near = bool(index) and drops[index - 1] < 1.6 * line[0].style.size
        begins = (
            index + 1 < len(lines) and drops[index] < 1.6 * line[0].style.size and _begins_row(row, texts[index + 1])
        )
        if is_near and (
            is_begun or (not begins and _is_same_row(rows[-1], row, is_tight=drops[index - 1] < 0.85 * pitch))
        ):
            rows[-1] = [joined(pair) for pair in zip(rows[-1], row, strict=True)]
        else:
            rows.append(row)
        is_begun = begins
    return rows


def _begins_row(line: list[str], following: list[str]) -> bool:
    """Where cells are aligned at the bottom, a long one begins above the line that holds the row's label."""
    pairs = [(cell, below) for cell, below in zip(line, following, strict=True) if cell]
    return (
        not line[0] and bool(following[0]) and all(cell[0].isupper() and below[:1].islower() for cell, below in pairs)
    )


def _cells(line: Row, columns: list[Column]) -> list[str]:
    row = [""] * len(columns)
    for span in line:
        under = _under(span, columns)
        column = under[0] if under and len(line) == 1 else _nearest(span, columns)
        row[column] = f"{row[column]} {span.text}".lstrip()
    return row


def _is_same_row(above: list[str], line: list[str], *, is_tight: bool) -> bool:
    """Whether a line holds the rest of cells that were wrapped."""
    if any(is_figure(upper) and is_figure(lower) for upper, lower in zip(above, line, strict=True)):
        return False
    if not line[0]:
        return is_tight or not any(above[1:]) or not any(map(is_amount, line))
    if above[0].endswith(":"):
        return False
    filled = [(upper, lower) for upper, lower in zip(above, line, strict=True) if lower]
    if any(above[1:]) and all(upper.count(" ") > 2 and lower[0].islower() for upper, lower in filled):
        return True
    is_open = above[0].endswith((",", "-", " and", " of", " the", " for", " to", " in", " at"))
    if not any(above[1:]):
        return is_open or line[0][0].islower() or line[0][0] in "($"
    is_label_only = not any(line[1:])
    return (is_label_only and is_open) or (is_tight and not any(map(is_figure, line)) and not line[0].endswith(":"))


# --- For ruled tables too: telling a header from data, and continuing a table from the page before.

_YEARS = re.compile(r"(?:(?:19|20)\d\d(?:\^\d)? ?(?:\(\w\))? ?)+")
_FOOTNOTE = re.compile(r"\(\d\)")
_LOOSE_SIGN = re.compile(rf"(?<=[({CURRENCIES}]) (?=[-−–—(.\d])|(?<=[\d)]) (?=\)|%$|%\))")


def is_amount(text: str) -> bool:
    """A figure that is not a year, which would name a column."""
    return is_figure(text) and not _YEARS.fullmatch(text)


def has_amounts(row: Sequence[str]) -> bool:
    amounts = [cell for cell in row[1:] if is_amount(cell)]
    among_words = sum(any(map(str.isalpha, cell)) for cell in row[1:]) > len(amounts)
    return bool(amounts) and not (among_words and all(map(_FOOTNOTE.fullmatch, amounts)))


def finished(table: PdfTable) -> PdfTable:
    """Without empty columns, in reading order, and with a header only if the first row can be one."""
    rows = [table.header, *table.rows] if table.header else table.rows
    used = [column for column in range(len(table.columns)) if any(row[column] for row in rows)]
    if runs_leftwards("".join(cell for row in rows[:20] for cell in row)):
        used.reverse()
    rows = [[_LOOSE_SIGN.sub("", row[column]) for column in used] for row in rows]
    table.columns = [table.columns[column] for column in used]
    first = rows[0]
    is_data = has_amounts(first) or (len(first) == 2 and first[0].endswith(":"))
    if table.header and len(rows) > 1 and (table.is_header_sure or not is_data):
        table.header, table.rows = first, rows[1:]
    else:
        table.header, table.rows = None, rows
    return table


def _restore_empty_columns(earlier: PdfTable, later: PdfTable) -> None:
    """The few rows that run over a page's end may leave a column empty. Its rules still stand where they did."""
    places = [
        at
        for left, right in later.columns
        for at, column in enumerate(earlier.columns)
        if abs(column[0] - left) < 0.5 and abs(column[1] - right) < 0.5 and right - left > 1
    ]
    if earlier.header and len(set(places)) == len(places) == len(later.columns) < len(earlier.columns):

        def widened(row: list[str]) -> list[str]:
            placed = dict(zip(places, row, strict=True))
            return [placed.get(at, "") for at in range(len(earlier.columns))]

        later.header, later.rows = later.header and widened(later.header), list(map(widened, later.rows))
        later.columns = list(earlier.columns)


def carry_header(earlier: PdfTable, later: PdfTable) -> bool:
    """Whether `later` goes on from `earlier`. If it prints no header of its own, it gets that one."""
    if not later.is_header_sure:
        _restore_empty_columns(earlier, later)
    if len(earlier.columns) != len(later.columns) or not earlier.header:
        return False
    if later.header and later.header[1:] == earlier.header[1:]:
        return True
    pairs = zip(earlier.columns, later.columns, strict=True)
    if later.is_header_sure or not all(min(one[1], other[1]) > max(one[0], other[0]) for one, other in pairs):
        return False
    later.rows = [later.header, *later.rows] if later.header else later.rows
    later.header = list(earlier.header)
    return True
