"""The columns, header and rows of a borderless table, from where its text stands."""

from collections.abc import Sequence
from itertools import pairwise

from wellread.ingest.readers.pdf import cells
from wellread.ingest.readers.pdf.paragraphs import joined
from wellread.ingest.readers.pdf.shapes import Box, Row, Span, Table, is_figure

Column = tuple[float, float]
_DEEPEST_HEADER, _MOST_COLUMNS = 9, 80


def table_of(rows: list[Row]) -> Table | None:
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
    return cells.finished(Table(_body(body, columns), box, columns, _header(head, columns), is_sure))


def _header_depth(rows: list[Row]) -> tuple[int, bool]:
    """How many lines the header has, and whether more than their place says so."""
    with_amounts = [cells.has_amounts([span.text for span in row]) for row in rows]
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
        return is_tight or not any(above[1:]) or not any(map(cells.is_amount, line))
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
