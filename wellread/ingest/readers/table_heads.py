"""The header of a table in a document or a page, where the first row is not simply that."""

import re

from wellread.ingest.struck import unmarked

Rows = list[list[str]]
_AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)\W*\d[\d\W]*")  # a year would name a column
_DEEPEST = 4


def has_amounts(row: list[str]) -> bool:
    return any(_AMOUNT.fullmatch(unmarked(cell)) for cell in row[1:])


def headed(rows: Rows) -> tuple[list[str], Rows]:
    """The titles above the header, and the rows, of which the first is the whole header. It is blank in a form."""
    titles = []
    while len(rows) > 2 and _is_title(rows[0], rows[1]):
        titles.append(rows[0][0])
        rows = rows[1:]
    if len(rows) > 1 and all(map(_is_of_a_form, rows[:2])):
        return titles, without_header(rows)
    depth = 1
    while depth < min(len(rows) - 1, _DEEPEST) and _divides(rows[depth - 1], rows[depth]):
        depth += 1
    return titles, with_header_of(rows, depth)


def without_header(rows: Rows) -> Rows:
    return [[""] * len(rows[0]), *rows]


def with_header_of(rows: Rows, depth: int) -> Rows:
    """Each column's names from top to bottom, as in "2024 Sales"."""
    names = [" ".join(filter(None, dict.fromkeys(column))) for column in zip(*rows[:depth], strict=True)]
    return [names, *rows[depth:]] if rows else []


def _is_title(row: list[str], below: list[str]) -> bool:
    """People type one into the first cell, and do not merge the row."""
    return len(row) > 2 and bool(row[0]) and not any(row[1:]) and all(below[1:]) and not has_amounts(below)


def _is_of_a_form(row: list[str]) -> bool:
    """As "Name: | Ann | Born: | 1980" is."""
    labels = [cell.endswith((":", "：")) for cell in row]
    return len(row) % 2 == 0 and all(labels[::2]) and not any(labels[1::2])


def _divides(top: list[str], below: list[str]) -> bool:
    """A merged cell's text stands in each place that it covers. The rows' labels have not begun yet."""
    spans = any(top[at] and top[at] == top[at + 1] and below[at] != below[at + 1] for at in range(len(top) - 1))
    return spans and below[0] in ("", top[0]) and not has_amounts(below)
