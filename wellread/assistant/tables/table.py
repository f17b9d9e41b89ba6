"""From a document's stored blocks to tables with names, typed columns and only their rows of data."""

import re
import sqlite3
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import TypeVar

from wellread.assistant.tables.totals import find_totals
from wellread.assistant.tables.values import ColumnType, ColumnValues, Value, read_columns
from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock, table_cells
from wellread.retrieval.analyzer import fold
from wellread.store.documents import DocumentRow

T = TypeVar("T")
SEPARATOR = "__"  # between the parts of a table's name. No part holds it, so two files never give one name.
_LONGEST_NAME = 40
_LONGEST_FOOTER = 200  # characters of text between two parts of one table
_NO_WORD = re.compile(r"[\W_]+")
_MARKUP = re.compile(r"^(\*\*|__|`)(.+)\1$| \[comment: .*\]$")


@dataclass(frozen=True, eq=False)
class Column:
    name: str  # in SQL
    header: str  # as the document has it
    type: ColumnType
    values: list[Value]
    unit: str | None = None
    unit_column: str | None = None  # which gives each row's unit, if they differ
    decimals: int = 0
    notes: tuple[str, ...] = ()  # for whoever reads a result that rests on it
    is_part: bool = False  # some of its figures could not be read


@dataclass(frozen=True)
class TableBody:
    columns: list[Column]
    totals: list[dict[str, str]]  # the rows that were left out, as written, by the names of the columns


@dataclass(frozen=True, eq=False)
class Table:
    """Its cells are read when they are first needed."""

    name: str
    document: DocumentRow
    blocks: Sequence[DocumentBlock]
    is_cut: bool = False  # it may go on in a part of its file that could not be read

    @property
    def title(self) -> str:
        return " > ".join(self.blocks[0].heading[-2:])

    @property
    def columns(self) -> list[Column]:
        return self.body.columns

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)

    @cached_property
    def body(self) -> TableBody:
        header = _cells(_header_of(self.blocks[0]))
        rows = [row for block in self.blocks for row in _rows(block) if any(row) and row != header]
        return _body(header, rows, is_sheet=self.blocks[0].sheet is not None)


def tables_in(document: DocumentRow, blocks: Sequence[DocumentBlock], prefix: str) -> list[Table]:
    """A file's only table is named `prefix`. Others add their sheet, their page or their number."""
    parts = list(_joined(blocks))
    places = [words_of(first.sheet or "") or (f"p{first.page}" if first.page else "table") for first, *_ in parts]
    names = [prefix + SEPARATOR + place for place in _unique(places)] if len(parts) > 1 else [unreserved(prefix)]
    lacks_its_end = any("cut short" in each or "end is missing" in each for each in document.warnings)
    pages = {block.page for block in blocks}
    lacks_pages = document.reader == "pdf" and any(re.search(r"\bpages? \d", each) for each in document.warnings)

    def is_cut(first: DocumentBlock, last: DocumentBlock) -> bool:
        beside = {max((first.page or 1) - 1, 1), (last.page or 0) + 1}
        return (lacks_its_end and last is blocks[-1]) or (lacks_pages and not beside <= pages)

    return [Table(name, document, each, is_cut(each[0], each[-1])) for name, each in zip(names, parts, strict=False)]


def words_of(text: str) -> str:
    """As a part of an SQL name."""
    return _NO_WORD.sub("_", fold(text)).strip("_")[:_LONGEST_NAME].rstrip("_")


def unreserved(name: str) -> str:
    """A column named Group or Order must work without quotes. Only SQLite knows which words it keeps."""
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            is_free = connection.execute(f"SELECT {name} FROM (SELECT 7 AS `{name}`)").fetchone() == (7,)
        except sqlite3.OperationalError:
            is_free = False
    return name if is_free else f"{name}_"


def _unique(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    counts = Counter[str]()
    for name in names:
        free = name
        while free in taken:
            counts[name] += 1
            free = f"{name.rstrip('_')}_{counts[name] + 1}"
        taken[free] = None
    return list(taken)


def _joined(blocks: Iterable[DocumentBlock]) -> Iterator[list[DocumentBlock]]:
    parts, between = list[DocumentBlock](), list[DocumentBlock]()
    for block in blocks:
        if block.kind != "table":
            between.append(block)
            continue
        if parts and not _continues(parts, between, block):
            yield parts
            parts = []
        parts.append(block)
        between = []
    if parts:
        yield parts


def _continues(parts: Sequence[DocumentBlock], between: Sequence[DocumentBlock], block: DocumentBlock) -> bool:
    """On the next page, or under its header again. A new heading or a paragraph begins another table."""
    last, header, own = parts[-1], table_cells(_header_of(parts[0])), table_cells(_header_of(block))
    turns_page = last.page is not None and block.page == last.page + 1
    is_alike = (own == header and any(own)) or (turns_page and len(own) == len(header) and not any(own))
    is_titled = any(each.kind == "heading" and each.text not in last.heading for each in between)
    text = sum(len(each.text) for each in between if each.kind != "heading")
    room = _LONGEST_FOOTER if turns_page or block.sheet else 0
    return is_alike and block.sheet == last.sheet and not is_titled and text <= room


def _header_of(block: DocumentBlock) -> str:
    return block.text.partition("\n")[0]


def _cells(line: str) -> list[str]:
    cells = table_cells(line)
    is_marked = "**" in line or "__" in line or "`" in line or "[comment: " in line
    return [_MARKUP.sub(r"\2", cell) for cell in cells] if is_marked else cells


def _rows(block: DocumentBlock) -> list[list[str]]:
    rows = [_cells(line) for line in block.text.split("\n")[TABLE_HEADER_LINES:]]
    for row, column, text in block.unrounded:
        rows[row][column] = text
    return rows


def _body(header: list[str], rows: list[list[str]], *, is_sheet: bool) -> TableBody:
    units = _units_row(rows)
    rows = rows[bool(units) :]
    padded = list(zip_longest(header, *rows, fillvalue=""))
    header, cells = [each[0] for each in padded], [each[1:] for each in padded]
    titles = _section_titles(rows, cells, is_sheet=is_sheet)
    sections: list[Value] = []
    starts: list[int] = []
    if titles:
        title = None
        for at in range(len(rows)):
            if at in titles:
                title = titles[at]
                starts.append(len(sections))
            else:
                sections.append(title)
        rows, cells = _without(rows, titles), [tuple(_without(each, titles)) for each in cells]
    read = read_columns(cells, is_sheet=is_sheet)
    totals = find_totals(read, [" ".join(row) for row in rows], starts)
    if totals:  # their labels are no values of the columns in which they stand
        read = read_columns([_without(each, totals) for each in cells], is_sheet=is_sheet)
    for each, unit in zip(read, units, strict=False):
        each.unit = each.unit or unit.strip("-–—[]() ") or None
    names = [_column_name(text, at) for at, text in enumerate(header, 1)]
    names = _unique([*names, "section", *(f"{name.rstrip('_')}_unit" for name in names)])
    section_name, unit_names = names[len(header)], names[len(header) + 1 :]
    columns = []
    if any(sections):
        columns.append(Column(section_name, "", "text", _without(sections, totals)))
    for name, unit_name, text, each in zip(names, unit_names, header, read, strict=False):
        column = _column(name, text, each)
        columns.append(replace(column, unit_column=unit_name) if each.units else column)
        if each.units:
            columns.append(Column(unit_name, "", "text", [*each.units]))
    return TableBody(columns, [dict(zip(names, rows[at], strict=False)) for at in sorted(totals)])


def _without(values: Sequence[T], places: Container[int]) -> list[T]:
    return [value for at, value in enumerate(values) if at not in places]


def _units_row(rows: Sequence[list[str]]) -> list[str]:
    """The first row, if all that it holds are short words above numbers."""
    if len(rows) < 2 or rows[0][0] or any(len(cell) > 12 or re.search(r"\d", cell) for cell in rows[0]):
        return []
    below = read_columns(list(zip_longest(*rows[1:50], fillvalue="")))
    return rows[0] if all(each.type == "number" for each, cell in zip(below, rows[0], strict=False) if cell) else []


def _section_titles(rows: Sequence[list[str]], cells: Sequence[Sequence[str]], *, is_sheet: bool) -> dict[int, str]:
    """Rows that hold only a title. A record may lack all but its name too, so one cell alone does not show it."""
    lone = {at: texts.pop() for at, row in enumerate(rows) if len(texts := set(row) - {""}) == 1}
    if not lone or len(cells) < 2 or 2 * len(lone) > len(rows):
        return {}
    types = [each.type for each in read_columns([_without(each, lone) for each in cells], is_sheet=is_sheet)]
    lone = {at: text for at, text in lone.items() if read_columns([[text]])[0].type == "text" or _is_year(text)}
    places = {at: rows[at].index(text) for at, text in lone.items()}
    has_figures = "number" in types and (len(cells) > 2 or len(lone) > 1)

    def is_title(at: int) -> bool:
        is_merged = rows[at].count(lone[at]) == len(cells) > 2 and "number" in types
        opens_like_the_first = has_figures and places[at] == places.get(0) and at < len(rows) - 1
        is_misplaced = types[places[at]] != "text" and not _is_year(lone[at]) and len(cells) > 2
        return is_merged or opens_like_the_first or is_misplaced

    return {at: text for at, text in lone.items() if is_title(at)}


def _is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d\d", text))


def _column_name(header: str, place: int) -> str:
    name = words_of(header.replace("%", " percent ").replace("#", " number ")) or f"column{place}"
    return unreserved(f"c{name}" if name[0].isdigit() else name)


def _column(name: str, header: str, read: ColumnValues) -> Column:
    notes = [f"In {name}, {read.guess}."] if read.guess else []
    if read.unread:
        examples = ", ".join(f'"{cell[:30]}"' for cell, _ in Counter(read.unread).most_common(3))
        cells = "1 cell is" if len(read.unread) == 1 else f"{len(read.unread):,} cells are"
        notes.append(f"In {name}, {cells} no {read.type} and left out: {examples}.")
    is_part = any(re.search(r"\d", cell) for cell in set(read.unread) if not cell.startswith("#"))
    return Column(name, header, read.type, read.values, read.unit, None, read.decimals, tuple(notes), is_part)
