"""Finds the rows that only add up other rows, so that a query does not count them twice.

Such a row must equal a run of its neighbours. Data can do so by chance (10, 20, 30), so the signs are weighed.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np

from wellread.assistant.tables.values import ColumnValues

_ENOUGH = 5  # points, each about one digit that agrees
_SMALL = 500  # rows. In a longer table, only those that stand out are tried.
_MOST_STARTS = 40
_NAMED = re.compile(r"(?i)\b(?:(?:sub)?total|sum\b)")  # one sign among others, and never enough by itself
_FORMULA = re.compile(r"=(?:SUM|SUBTOTAL|AVERAGE)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")  # with no saved result


def find_totals(columns: Sequence[ColumnValues], labels: Sequence[str], sections: Collection[int]) -> set[int]:
    """`sections` are the rows with which a section begins. Totals stand below their rows, or else above."""
    count, figures = len(labels), list(filter(_are_amounts, columns))
    if formulas := {row for row, label in enumerate(labels) if "=" in label and _FORMULA.search(label)}:
        return formulas
    if not figures or count < 3:
        return set()
    others = [each for each in columns if not any(each is figure for figure in figures)]
    gaps = np.array([[value is None for value in each.values] for each in columns])
    has_gap = gaps[gaps.mean(axis=1) <= 0.6].any(axis=0)
    if has_gap.mean() > 0.6:  # as where each row has a debit or a credit
        has_gap = gaps[gaps.sum(axis=1) <= max(0.2 * count, 1)].any(axis=0)
    is_named = np.array([bool(_NAMED.search(label)) for label in labels])
    is_record = sum(each.values.count(None) < count / 2 for each in others) > 1 or any(
        each.type == "date" for each in others
    )
    signs = 3 * has_gap + 4 * is_named - 3 * (is_record & ~has_gap & ~is_named)
    numbers = np.nan_to_num(np.array([each.values for each in figures], float).T)
    steps = np.array([10.0**-each.decimals for each in figures])

    def totals(signs: np.ndarray) -> set[int]:
        if below := _totals_below(numbers, steps, signs, set(sections)):
            return below
        above = _totals_below(numbers[::-1], steps, signs[::-1] - 1, {count - each for each in sections})
        return {count - 1 - row for row in above}

    found = totals(signs)
    if found and 2 * has_gap[list(found)].sum() < has_gap.sum():  # so gaps are common in its records too
        signs[:-1] -= ((3 + 3 * (is_record & ~is_named)) * has_gap)[:-1]
        found = totals(signs)
    return found or _outdated_total(numbers, has_gap, signs)


def _are_amounts(column: ColumnValues) -> bool:
    """Years and the numbers of the rows are not."""
    if column.type != "number" or column.unit:
        return column.type == "number"
    filled = [value for value in column.values if value is not None]
    are_years = all(isinstance(value, int) and 1900 <= value <= 2100 for value in filled)
    return not are_years and not (len(filled) > 2 and all(value == n for n, value in enumerate(filled, 1)))


def _totals_below(numbers: np.ndarray, steps: np.ndarray, signs: np.ndarray, sections: set[int]) -> set[int]:
    """Subtotals with few signs of their own count if a grand total in the last row bears them out."""
    for least in range(1, _ENOUGH + 1):
        found = _scan(numbers, steps, signs, sections, least)
        if not found or (len(found) > 2 and found.get(len(numbers) - 1) == 0):
            break
    return set(found)


def _scan(numbers: np.ndarray, steps: np.ndarray, signs: np.ndarray, sections: set[int], least: int) -> dict[int, int]:
    """Each total's row, with the first row that it covers. A run begins at the top, a section or an earlier total."""
    last = len(numbers) - 1
    above, left_out = np.cumsum(numbers, axis=0) - numbers, np.zeros(len(steps))
    starts = [(0, left_out, 0)]  # each with the sum and the number of the rows of data above it
    found: dict[int, int] = {}
    tried = range(last + 1) if last < _SMALL else sorted({*np.flatnonzero(signs > 0).tolist(), *sections, last})
    for row in tried:
        so_far, rows_so_far = above[row] - left_out, row - len(found)
        if row not in sections and numbers[row].any():
            _, sums, counts = zip(*starts, strict=True)
            runs, lengths = so_far - np.array(sums), rows_so_far - np.array(counts)
            points, start = _best_run(numbers[row], runs, lengths, steps, int(signs[row]), is_last=row == last)
            if points and points + 2 * (row == last or row + 1 in sections or bool(found)) >= least:
                found[row], left_out = starts[start][0], left_out + numbers[row]
        if row in found or row in sections:
            starts = [starts[0], *starts[1:][-_MOST_STARTS:], (row, so_far, rows_so_far)]
    return found


def _best_run(
    row: np.ndarray, runs: np.ndarray, lengths: np.ndarray, steps: np.ndarray, signs: int, *, is_last: bool
) -> tuple[int, int]:
    """The points of the run that this row adds up best, and its place. Rounded figures may miss by a little."""
    slack = np.minimum(steps * np.sqrt(lengths)[:, None], 0.002 * abs(row)) + 1e-10 * abs(row)
    agree = (abs(runs - row) <= slack) & (row != 0)
    if is_last and signs >= 3:  # it may be their average
        agree[0] |= (abs(runs[0] / max(lengths[0], 1) - row) <= np.minimum(steps, 0.002 * abs(row))) & (row % 1 != 0)
    best = (0, 0)
    for at in np.flatnonzero(agree.any(axis=1)):
        if signs < 2 and (lengths[at] < 2 or 2 * agree[at].sum() < np.count_nonzero(row)):
            continue
        figures = {f"{abs(each):.10g}".replace(".", "").strip("0") for each in row[agree[at]]}
        digits = max(sum(min(len(each), 4) for each in figures), 1 + (abs(row[agree[at]]).max() >= 100))
        points = signs + (digits + min(lengths[at] - 2, 2, digits + (lengths[at] > 4)) if lengths[at] > 1 else 0)
        best = max(best, (int(points), int(at)), key=lambda each: each[0])
    return best


def _outdated_total(numbers: np.ndarray, has_gap: np.ndarray, signs: np.ndarray) -> set[int]:
    """A typed total that missed a correction: the last row, unlike all others, and near their sum."""
    row, rest = numbers[-1], numbers[:-1]
    is_unlike = signs[-1] >= 3 and not has_gap[:-1].any() and len(rest) > 2
    is_near = (abs(rest.sum(axis=0) - row) <= 0.2 * abs(row)) & (abs(row) > abs(rest).max(axis=0))
    return {len(rest)} if is_unlike and is_near.any() else set()
