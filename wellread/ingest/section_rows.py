"""Rows of a table that only name the rows below them, such as "Harbour shop". They become headings for its chunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock, table_cells

Section = tuple[str, ...]
_LONGEST = 80  # characters
_NAME = re.compile(r".*[^\W\d_].*|(?:19|20)\d\d(?:[-/–]\d{2,4})?")
_FIGURE = re.compile(r"\W*\d[\d\W]*")


def in_sections(blocks: Sequence[DocumentBlock]) -> Iterator[DocumentBlock]:
    """The blocks, with each such table in parts. The stored table stays whole, for queries."""
    parts = {id(table): own for tables in _whole_tables(blocks) for table, own in _divided(tables)}
    for block in blocks:
        yield from parts.get(id(block), [block])


def _whole_tables(blocks: Sequence[DocumentBlock]) -> Iterator[list[DocumentBlock]]:
    """A table may go on over several pages."""
    tables: list[DocumentBlock] = []
    for block in (each for each in blocks if each.kind == "table"):
        last = tables[-1] if tables else block
        is_alike = (last.heading, last.text.partition("\n")[0]) == (block.heading, block.text.partition("\n")[0])
        if tables and not (is_alike and last.page and block.page == last.page + 1):
            yield tables
            tables = []
        tables.append(block)
    if tables:
        yield tables


def _divided(tables: list[DocumentBlock]) -> Iterator[tuple[DocumentBlock, list[DocumentBlock]]]:
    bodies = [table.text.split("\n")[TABLE_HEADER_LINES:] for table in tables]
    if not bodies[0] or not _title(table_cells(bodies[0][0])):
        return
    rows = [table_cells(row) for body in bodies for row in body]
    sections = _sections(rows, is_printed=tables[0].page is not None)
    labels = {(row[0], section) for row, section in zip(rows, sections, strict=True) if section and row[0]}
    if len(set(filter(None, sections))) < 2:
        return
    # On a page, a label that wraps looks the same, and the sections of a financial statement end with no mark.
    if tables[0].page and len({label for label, _ in labels}) > 0.6 * len(labels):
        return
    remaining = iter(sections)
    for table, body in zip(tables, bodies, strict=True):
        yield table, list(_parts(table, [next(remaining) for _ in body]))


def _title(row: list[str]) -> str:
    """A merged cell's text stands in each place that it covers."""
    filled = list(filter(None, row))
    if len(row) < 2 or len(set(filled)) != 1 or (len(filled) > 1 and not row[0]):
        return ""
    return filled[0].strip("*_: ") if len(filled[0]) <= _LONGEST and _NAME.fullmatch(filled[0]) else ""


def _sections(rows: list[list[str]], *, is_printed: bool) -> list[Section | None]:
    """For each row, its section, or None if it names one. Names that follow each other are levels."""
    column = next(at for at, cell in enumerate(rows[0]) if cell)
    labels = {row[column] for row in rows if row[column:] and not _title(row)}
    titles = [
        _title(row) if any(row[: column + 2]) and row[column:] and row[column] not in labels else "" for row in rows
    ]
    runs = [list(run) for _, run in groupby(titles, bool)]
    found: list[Section | None] = []
    section: Section = ()
    for run in runs:
        if not run[0] or run is runs[-1]:
            found += [section] * len(run)
            continue
        depth = min(len(run), len(section) or len(run))
        found += [()] * (len(run) - depth)  # a name with no rows under it stays a row
        found += [None] * depth
        section = (*section[: max(len(section) - depth, 0)], *run[-depth:])
    if _ends_in_a_total(rows, found, is_printed=is_printed):
        found[-1] = ()
    return found


def _ends_in_a_total(rows: list[list[str]], sections: list[Section | None], *, is_printed: bool) -> bool:
    """Whether the last row adds up all sections, with or without their own totals."""
    *above, last = rows
    if sum(section == sections[-1] for section in sections) < 2:
        return False
    before = [{row[0] for row, own in zip(rows, sections, strict=True) if own == each} for each in _last_two(sections)]
    if is_printed and len(before) == 2 and last[0] not in before[0]:  # its figures may be rounded, or net of others
        return True
    matches = []
    for column, cell in enumerate(last):
        if column and (total := _digits(cell)):
            figures = sum(_digits(row[column]) for row in above if row[column:])
            matches.append(figures in (total, 2 * total))
    return 2 * sum(matches) >= len(matches) > 0


def _last_two(sections: list[Section | None]) -> list[Section]:
    return [section for section in dict.fromkeys(sections) if section][-2:]


def _digits(cell: str) -> int:
    return int(re.sub(r"\D", "", cell)) if len(cell) < 30 and _FIGURE.fullmatch(cell) else 0


def _parts(table: DocumentBlock, sections: list[Section | None]) -> Iterator[DocumentBlock]:
    lines, origins = table.text.split("\n"), table.origins
    if table.line and not origins:
        origins = tuple((line, line) for line in range(table.line, table.line + len(lines)))
    end = TABLE_HEADER_LINES
    for section, run in groupby(sections):
        start, end = end, end + len(list(run))
        if section is not None:
            text = "\n".join([*lines[:TABLE_HEADER_LINES], *lines[start:end]])
            own = origins[start : start + 1] * TABLE_HEADER_LINES + origins[start:end]
            yield replace(table, text=text, heading=table.heading + section, line=None, origins=own)
