"""What ruled and borderless tables share: telling a header from data, and going on from the page before."""

import re
from collections.abc import Sequence

from wellread.ingest.readers.pdf import bidi
from wellread.ingest.readers.pdf.shapes import CURRENCIES, Table, is_figure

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


def finished(table: Table) -> Table:
    """Without empty columns, in reading order, and with a header only if the first row can be one."""
    rows = [table.header, *table.rows] if table.header else table.rows
    used = [column for column in range(len(table.columns)) if any(row[column] for row in rows)]
    if bidi.runs_leftwards("".join(cell for row in rows[:20] for cell in row)):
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


def _restore_empty_columns(earlier: Table, later: Table) -> None:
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


def carry_header(earlier: Table, later: Table) -> bool:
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
