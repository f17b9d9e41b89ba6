"""reStructuredText. Blocks keep the file's own text, and no directive is run.

Docutils would drop the content of Sphinx's directives, and tells the lines of few things.
"""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wellread.decoding import decode
from wellread.ingest.blocks import Document, Lines, Outline
from wellread.ingest.readers.source import Source

_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1+")
_DIRECTIVE = re.compile(r" *\.\. +([\w:.+-]+?) ?::(?: +(.*))?")
_OPTION = re.compile(r" +:[\w-]+:( .*)?")
_LABEL = re.compile(r" *\.\. +_[^:]+:")
_INLINE = re.compile(r"``(.+?)``|(?::[\w:.-]{1,40}:)?`~?([^`<]+?)(?: <[^<>`]*>)?`_{0,2}|\*\*?(\w[^*]*)\*\*?")
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "ipython", "parsed-literal", "math"}


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    reader, at = _RstParser([line.rstrip() for line in text.split("\n")]), 0
    while at < len(reader.lines):
        at = reader.take(at) if reader.lines[at] else at + 1
    return Document(reader.outline.blocks, reader.outline.title, warnings=warnings)


class _RstParser:
    """Each method that takes something starts at a line, and gives the line after it."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines, self.outline = lines, Outline()
        self._levels: dict[tuple[str, bool], int] = {}

    def take(self, at: int) -> int:
        return self._section(at) or self._table(at) or self._directive(at) or self._paragraph(at)

    def _section(self, at: int) -> int | None:
        first, second, third = [*self.lines[at : at + 3], "", ""][:3]
        has_overline = bool(_ADORNMENT.fullmatch(first) and second and third[:2] == first[:2])
        title, rule = (second, third) if has_overline else (first, second)
        if not _ADORNMENT.fullmatch(rule) or _ADORNMENT.fullmatch(title) or first[0].isspace():
            return None
        if len(rule) < min(4, sum(not unicodedata.combining(letter) for letter in title.strip())):
            return None
        level = self._levels.setdefault((rule[0], has_overline), len(self._levels) + 1)
        plain = _INLINE.sub(lambda found: found[1] or found[2] or found[3], title) if len(title) < 500 else title
        self.outline.heading(level, plain, line=at + 1 + has_overline)
        return at + 2 + has_overline

    def _table(self, at: int) -> int | None:
        if not (table := _drawn_table(self.lines, at)):
            return None
        self.outline.table(table.rows, lines=table.lines)
        return table.end

    def _directive(self, at: int) -> int | None:
        if _LABEL.fullmatch(self.lines[at]):
            return at + 1
        directive = _DIRECTIVE.fullmatch(self.lines[at])
        if not directive or (directive[1] not in _CODE and directive[1] not in ("list-table", "csv-table")):
            return None  # its content is read as any other text
        end, body = self._indented_end(at + 1, _indent(self.lines[at])), at + 1
        if directive[1] in _CODE:
            self.outline.add("code", "\n".join(self.lines[at:end]), line=at + 1)
            return end
        while body < end and _OPTION.fullmatch(self.lines[body]):
            body += 1
        parse = _list_table if directive[1] == "list-table" else _csv_table
        if not (table := parse(self.lines, at, body, end)):
            return None
        self.outline.add("text", directive[2] or "", line=at + 1)
        self.outline.table(table.rows, lines=table.lines)
        return end

    def _paragraph(self, at: int) -> int:
        end = at + 1
        while end < len(self.lines) and self.lines[end] and not _DIRECTIVE.fullmatch(self.lines[end]):
            end += 1
        text, last = "\n".join(self.lines[at:end]), self.lines[end - 1]
        if not _ADORNMENT.fullmatch(text.strip()):
            self.outline.add("code" if text.lstrip().startswith(">>>") else "text", text, line=at + 1)
        if not last.endswith("::") or _DIRECTIVE.fullmatch(last):
            return end
        marker = re.match(r" *(?:(?:[-*+]|[\d#]+\.) +)?", last)
        stop = self._indented_end(end, marker.end() if marker else 0)
        start = next((number for number in range(end, stop) if self.lines[number]), stop)
        self.outline.add("code", "\n".join(self.lines[start:stop]), line=start + 1)
        return stop

    def _indented_end(self, at: int, margin: int) -> int:
        while at < len(self.lines) and (not self.lines[at] or _indent(self.lines[at]) > margin):
            at += 1
        return at


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


# --- reStructuredText's four kinds of table. Each function gives None for what it cannot read, which then stays text.

_GRID_RULE = re.compile(r" *\+(?:[-=]+\+)+")
_SIMPLE_RULE = re.compile(r" *=+(?: +=+)+")
_SPAN_RULE = re.compile(r" *-+(?: +-+)*")
_ITEM = re.compile(r"( *)([*-] +)?[*-](?: +(.*))?")


class _RstTable(NamedTuple):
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


def _drawn_table(lines: Sequence[str], at: int) -> _RstTable | None:
    if _GRID_RULE.fullmatch(lines[at]):
        return _grid(lines, at)
    return _simple(lines, at) if _SIMPLE_RULE.fullmatch(lines[at]) else None


def _grid(lines: Sequence[str], at: int) -> _RstTable | None:
    end = at
    while end < len(lines) and lines[end].lstrip().startswith(("+", "|")):
        end += 1
    rules = [line for line in lines[at:end] if _GRID_RULE.fullmatch(line)]
    edges = sorted({found.start() for rule in rules for found in re.finditer(r"\+", rule)})
    table, is_open = _RstTable([], [], end), False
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


def _simple(lines: Sequence[str], at: int) -> _RstTable | None:
    starts = [found.start() for found in re.finditer("=+", lines[at])]
    table = _RstTable([], [], at)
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
    places = []
    for letter in line:
        places.append(letter)
        if unicodedata.east_asian_width(letter) in "WF":
            places.append("")
    return places


def _list_table(lines: Sequence[str], _directive: int, body: int, end: int) -> _RstTable | None:
    table, row_margin, cell_margin = _RstTable([], [], end), None, None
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


def _csv_table(lines: Sequence[str], directive: int, body: int, end: int) -> _RstTable | None:
    table = _RstTable([], [], end)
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
