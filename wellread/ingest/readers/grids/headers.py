"""Which rows name a table's columns."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

from wellread.ingest.readers.grids.rows import Row, Sort, is_field, is_unit, sort_of

SAMPLE = 12  # rows that show what a column holds
LONGEST_PREAMBLE = 40
DEEPEST = 4  # rows in one header


def column_sorts(rows: Sequence[Row]) -> dict[int, Sort]:
    seen: dict[int, Counter[Sort]] = {}
    for row in rows[:SAMPLE]:
        for column, cell in row.cells.items():
            if not row.is_lone and (sort := sort_of(cell)) != "blank":
                seen.setdefault(column, Counter())[sort] += 1
    # On a tie the later sort wins, since the first rows may still belong to the header.
    return {column: max(reversed(counts), key=counts.__getitem__) for column, counts in seen.items()}


def contrast(row: Row, columns: dict[int, Sort]) -> tuple[int, int]:
    """How many of its cells could name the figures in their column, and how many are such figures."""
    naming = alike = 0
    for column, cell in row.cells.items():
        sort, held = sort_of(cell), columns.get(column, "label")
        if sort == "blank":
            continue
        if sort == "label" or (sort in ("year", "date") and sort != held):
            naming += held != "label"
        else:
            alike += held != "label"
    return naming, alike


def _counts_up(row: Row) -> bool:
    """As 1, 2, 3, 4 do."""
    numbers = [int(cell) for cell in row.cells.values() if len(cell) < 5 and cell.isdecimal()]
    return len(numbers) > 3 and all(after == before + 1 for before, after in pairwise(numbers))


def stands_out(row: Row, following: Sequence[Row]) -> bool:
    return row.stressed and not all(each.stressed for each in following[:3] if not each.is_lone)


def is_header(row: Row, following: Sequence[Row]) -> bool:
    """For a table's first row, which is its header unless it looks like the rest."""
    if is_field(row) and following and is_field(following[0]):
        return False
    naming, alike = contrast(row, column_sorts(following))
    alike += len(row.cells) == 2 and sort_of(row.cells[max(row.cells)]) == "value"  # a name and its value
    has_corner = row.start > min((each.start for each in following[:1]), default=row.start)
    is_numbered = _counts_up(row) and not any(map(_counts_up, following[:1]))
    return naming >= alike or has_corner or is_numbered or stands_out(row, following)


def find_header(rows: Sequence[Row]) -> tuple[int, int]:
    """Where the header starts and ends. It is empty if there is none; what stands before it is a preamble."""
    top = rows[: LONGEST_PREAMBLE + SAMPLE]
    usual = median_high([len(row.cells) for row in rows[:200] if not row.is_lone] or [1])
    main = next((at for at in range(min(len(top), LONGEST_PREAMBLE)) if _is_main(top, at, usual)), 0)
    start, end = main, main + is_header(top[main], top[main + 1 :])
    while start and end - start < DEEPEST and _sits_above(top[start - 1], top[start], has_names=end > start):
        start -= 1
    while start < end < len(top) - 1 and end - start < DEEPEST and _sits_below(top[end - 1], top[end], top[end + 1 :]):
        end += 1
    return start, end


def _is_main(rows: Sequence[Row], at: int, usual: int) -> bool:
    row = rows[at]
    if row.is_lone and usual > 1:
        return False
    if len(row.cells) >= 0.75 * usual:
        wider = (each for each in rows[at + 1 : at + SAMPLE] if len(each.cells) > len(row.cells))
        return not is_field(row) or not any(wider)
    # Sparse records are narrower than the rest too, so a narrow row is a preamble only if a header follows it.
    wide = next((later for later in range(at, len(rows)) if len(rows[later].cells) >= 0.75 * usual), None)
    return wide is None or not is_header(rows[wide], rows[wide + 1 :])


def _sits_above(row: Row, below: Row, *, has_names: bool) -> bool:
    """Whether it names groups of the columns below, or the few that the row below leaves out."""
    if below.after_gap or is_field(row) or any(sort_of(cell) == "value" for cell in row.cells.values()):
        return False
    if row.is_lone:
        return has_names and row.start > below.start and bool(row.spans)
    return not has_names or bool(row.spans) or row.start > below.start or _repeats(below)


def _sits_below(above: Row, row: Row, following: Sequence[Row]) -> bool:
    """Whether it divides the columns above, or gives their units."""
    columns = column_sorts(following)
    naming, alike = contrast(row, columns)
    if not row.after_gap and all(map(is_unit, row.cells.values())) and not alike:
        return True
    if alike or row.after_gap or (row.is_lone and row.start <= following[0].start):
        return False
    if any(last in row.cells and first in row.cells for first, last in (above.spans or {}).items()):
        return bool(naming) or row.stressed or row.cells.get(above.start) in (None, above.cells[above.start])
    figures = sum(held != "label" for column, held in columns.items() if column in row.cells)
    is_apart = row.start > following[0].start or (row.stressed and not following[0].stressed)
    divides = _repeats(above) or not row.cells.keys() <= above.cells.keys()
    return naming == figures > 0 and (is_apart or (naming > 1 and (divides or naming == len(row.cells))))


def _repeats(row: Row) -> bool:
    return len(set(row.cells.values())) < len(row.cells)


def _names_groups(row: Row, lowest: Row) -> bool:
    """An export has no merged cells. A group shows by names that repeat below it, or by others that stand alone."""
    return row is not lowest and not row.spans and (_repeats(lowest) or not row.cells.keys() <= lowest.cells.keys())


def column_names(header: Sequence[Row]) -> dict[int, str]:
    """Each column's names from top to bottom, as in "2024 Sales"."""
    columns = sorted({column for row in header for column in row.cells})
    names: dict[int, dict[str, None]] = {column: {} for column in columns}
    for row in header:
        name, reach, has_groups = "", -1, _names_groups(row, header[-1])
        for column in columns:
            if column in row.cells:
                name, reach = row.cells[column], (row.spans or {}).get(column, column)
                reach = columns[-1] if column in header[-1].cells and has_groups else reach
            if column <= reach:
                names[column][name] = None
    return {column: " ".join(parts) for column, parts in names.items()}
