"""reStructuredText's four kinds of table. Each function gives None for what it cannot read, which then stays text."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wellread.ingest.blocks import Lines

_GRID_RULE = re.compile(r" *\+(?:[-=]+\+)+")
_SIMPLE_RULE = re.compile(r" *=+(?: +=+)+")
_SPAN_RULE = re.compile(r" *-+(?: +-+)*")
_ITEM = re.compile(r"( *)([*-] +)?[*-](?: +(.*))?")


class Table(NamedTuple):
    rows: list[list[str]]
    lines: list[Lines]
    end: int  # the index of the line after it

    def add(self, number: int, cells: list[str], *, continues: bool) -> None:
        if continues:
            self.rows[-1] = [f"{old} {new}" for old, new in zip(self.rows[-1], cells, strict=True)]
            self.lines[-1] = (self.lines[-1][0], number + 1)
        else:
            self.rows.append(cells)
            self.lines.append((number + 1, number + 1))


def drawn(lines: Sequence[str], at: int) -> Table | None:
    if _GRID_RULE.fullmatch(lines[at]):
        return _grid(lines, at)
    return _simple(lines, at) if _SIMPLE_RULE.fullmatch(lines[at]) else None


def _grid(lines: Sequence[str], at: int) -> Table | None:
    end = at
    while end < len(lines) and lines[end].lstrip().startswith(("+", "|")):
        end += 1
    rules = [line for line in lines[at:end] if _GRID_RULE.fullmatch(line)]
    edges = sorted({found.start() for rule in rules for found in re.finditer(r"\+", rule)})
    table, is_open = Table([], [], end), False
    for number in range(at, end):
        if _GRID_RULE.fullmatch(lines[number]):
            is_open = False
            continue
        places = _places(lines[number])
        if len(places) != edges[-1] + 1 or any(places[edge] != "|" for edge in edges):
            return None  # merged cells, which read best as drawn
        table.add(number, ["".join(places[left + 1 : right]) for left, right in pairwise(edges)], continues=is_open)
        is_open = True
    return table if table.rows else None


def _simple(lines: Sequence[str], at: int) -> Table | None:
    starts = [found.start() for found in re.finditer("=+", lines[at])]
    table = Table([], [], at)
    for number in range(at + 1, len(lines)):
        if _SIMPLE_RULE.fullmatch(lines[number]):
            if number + 1 == len(lines) or not lines[number + 1]:
                return table._replace(end=number + 1) if table.rows else None
        elif lines[number] and not _SPAN_RULE.fullmatch(lines[number]):
            places = _places(lines[number])
            if (
                any("".join(places[start - 1 : start]).strip() for start in starts[1:])
                or lines[number][: starts[0]].strip()
            ):
                return None
            cells = ["".join(places[left:right]) for left, right in pairwise([*starts, len(places)])]
            table.add(number, cells, continues=bool(table.rows) and not cells[0].strip())
    return None


def _places(line: str) -> list[str]:
    """What stands in each column of the screen. A Chinese or Japanese character takes two."""
    return [each for letter in line for each in [letter, *[""] * (unicodedata.east_asian_width(letter) in "WF")]]


def listed(lines: Sequence[str], _directive: int, body: int, end: int) -> Table | None:
    table, row_margin, cell_margin = Table([], [], end), None, None
    for number in range(body, end):
        item = _ITEM.fullmatch(lines[number])
        if item and item[2] and row_margin in (None, len(item[1])):
            row_margin, cell_margin = len(item[1]), len(item[1] + item[2])
            table.add(number, [item[3] or ""], continues=False)
        elif lines[number]:
            if not table.rows:
                return None
            if item and len(item[1]) == cell_margin:
                table.rows[-1].append((item[2] or "") + (item[3] or ""))
            else:
                table.rows[-1][-1] += " " + lines[number]
            table.lines[-1] = (table.lines[-1][0], number + 1)
    return table if table.rows else None


def separated(lines: Sequence[str], directive: int, body: int, end: int) -> Table | None:
    table = Table([], [], end)
    for number in range(directive + 1, body):
        name, _, value = lines[number].strip()[1:].partition(":")
        if name in ("delim", "quote", "escape", "file", "url"):
            return None
        if name == "header":
            table.add(number, next(csv.reader([value.strip()], skipinitialspace=True)), continues=False)
    rows, done = csv.reader((line.strip() + "\n" for line in lines[body:end]), skipinitialspace=True), 0
    for row in rows:
        if row:
            table.rows.append(row)
            table.lines.append((body + done + 1, body + rows.line_num))
        done = rows.line_num
    return table if table.rows else None
