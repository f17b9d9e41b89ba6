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
_NAMED = re.compile(r"(?i)\b(?:sub)?(?:total|sum)")  # one sign among others, and never enough by itself


def find_totals(columns: Sequence[ColumnValues], labels: Sequence[str], sections: Collection[int]) -> set[int]:
    """`sections` are the rows with which a section begins. Totals stand below their rows, or else above."""
    figures = [each for each in columns if each.type == "number" and not _are_years(each)]
    count = len(labels)
    if not figures or count < 3:
        return set()
    others = [each for each in columns if not any(each is figure for figure in figures)]
    usual = [each.values for each in others if each.values.count(None) <= 0.4 * count]
    has_gap = np.zeros(count, bool)
    for values in usual:
        has_gap |= [value is None for value in values]
    is_named = np.array([bool(_NAMED.search(label)) for label in labels])
    is_record = len(usual) > 1 or any(each.type == "date" for each in others)
    signs = 3 * has_gap + 4 * is_named - 3 * (is_record & ~has_gap & ~is_named)
    numbers = np.nan_to_num(np.array([each.values for each in figures], float).T)
    steps = np.array([10.0**-each.decimals for each in figures])
    if below := _totals_below(numbers, steps, signs, set(sections)):
        return below
    above = _totals_below(numbers[::-1], steps, signs[::-1] - 1, {count - each for each in sections})
    return {count - 1 - row for row in above} or _outdated_total(numbers, has_gap, signs)


def _are_years(column: ColumnValues) -> bool:
    years = (value is None or (isinstance(value, int) and 1900 <= value <= 2100) for value in column.values)
    return not column.unit and all(years)


def _totals_below(numbers: np.ndarray, steps: np.ndarray, signs: np.ndarray, sections: set[int]) -> set[int]:
    """Subtotals with few signs of their own count if a grand total in the last row bears them out."""
    possible = _scan(numbers, steps, signs, sections, least=1)
    if not possible or (len(possible) > 2 and possible.get(len(numbers) - 1) == 0):
        return set(possible)
    return set(_scan(numbers, steps, signs, sections, least=_ENOUGH))


def _scan(numbers: np.ndarray, steps: np.ndarray, signs: np.ndarray, sections: set[int], least: int) -> dict[int, int]:
    """Each total's row, with the first row that it covers. A run begins at the top, a section or an earlier total."""
    last = len(numbers) - 1
    above, left_out = np.cumsum(numbers, axis=0) - numbers, np.zeros(len(steps))
    starts, sums, counts = [0], [left_out], [0]  # and the sum and the number of the rows of data above each
    found: dict[int, int] = {}
    tried = range(last + 1) if last < _SMALL else sorted({*np.flatnonzero(signs > 0).tolist(), *sections, last})
    for row in tried:
        so_far, rows_so_far = above[row] - left_out, row - len(found)
        if row not in sections and numbers[row].any():
            runs, lengths = so_far - np.array(sums), rows_so_far - np.array(counts)
            points, start = _best_run(numbers[row], runs, lengths, steps, int(signs[row]), is_last=row == last)
            if points and points + 2 * (row == last or bool(found)) >= least:
                found[row], left_out = starts[start], left_out + numbers[row]
        if row in found or row in sections:
            starts.append(row), sums.append(so_far), counts.append(rows_so_far)  # type: ignore[func-returns-value]
            if len(starts) > _MOST_STARTS:
                del starts[1], sums[1], counts[1]
    return found


def _best_run(
    row: np.ndarray, runs: np.ndarray, lengths: np.ndarray, steps: np.ndarray, signs: int, *, is_last: bool
) -> tuple[int, int]:
    """The points of the run that this row adds up best, and its place. Rounded figures may miss by a little."""
    slack = np.minimum(steps * np.sqrt(lengths)[:, None], 0.002 * abs(row))
    agree = (abs(runs - row) <= slack) & (row != 0)
    if is_last and signs >= 3:  # it may be their average
        agree[0] |= (abs(runs[0] / max(lengths[0], 1) - row) <= np.minimum(steps, 0.002 * abs(row))) & (row % 1 != 0)
    best = (0, 0)
    for at in np.flatnonzero(agree.any(axis=1)):
        if signs < 2 and (lengths[at] < 2 or 2 * agree[at].sum() < np.count_nonzero(row)):
            continue
        figures = {f"{abs(each):.10g}".replace(".", "").strip("0") for each in row[agree[at]]}
        digits = max(sum(min(len(each), 4) for each in figures), 1 + (abs(row[agree[at]]).max() >= 100))
        points = signs + (digits + min(lengths[at] - 2, 2) if lengths[at] > 1 else 0)
        best = max(best, (int(points), int(at)), key=lambda each: each[0])
    return best


def _outdated_total(numbers: np.ndarray, has_gap: np.ndarray, signs: np.ndarray) -> set[int]:
    """A typed total that missed a correction: the last row, unlike all others, and near their sum."""
    row, rest = numbers[-1], numbers[:-1]
    is_unlike = signs[-1] >= 3 and not has_gap[:-1].any() and len(rest) > 2
    is_near = (abs(rest.sum(axis=0) - row) <= 0.2 * abs(row)) & (abs(row) > abs(rest).max(axis=0))
    return {len(rest)} if is_unlike and is_near.any() else set()
