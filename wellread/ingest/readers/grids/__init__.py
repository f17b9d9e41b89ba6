"""A grid of cells, from a sheet or a delimited file, to headings, notes and tables."""

from collections.abc import Iterable

from wellread.ingest.blocks import Outline, labelled_cells, table_text
from wellread.ingest.readers.grids.headers import column_names
from wellread.ingest.readers.grids.layout import Section
from wellread.ingest.readers.grids.rows import Row, is_title

TITLE_LINES = 4  # more would crowd the nearest ones out of a chunk's context
SPARSEST = 20  # a table with more empty cells than this for each filled one is written without them


def add_sections(outline: Outline, sections: Iterable[Section], sheet: str | None = None) -> None:
    """Titles begin at level 2, below a sheet's name. Those that stand apart at the top hold for later tables too."""
    shared = first_titles = 0
    for number, section in enumerate(sections):
        titles = [row for row in section.above if is_title(row)][:TITLE_LINES]
        level = 2 + min(shared, max(first_titles - len(titles), 0))
        if section.header or titles:
            outline.close_headings(level)
        if number == 0:
            apart = max((at for at, row in enumerate(titles) if row.after_gap), default=0)
            shared, first_titles = (apart, len(titles)) if section.header else (len(titles), 2 * TITLE_LINES)
        for row in section.above:
            if row in titles:
                outline.heading(level + titles.index(row), row.text, sheet=sheet, line=row.first)
            else:
                outline.add("text", row.text, sheet=sheet, lines=row.lines)
        if section.body:
            _add_table(outline, section, sheet)
        for row in section.header:  # in the header itself, a comment would fill every chunk
            for column in sorted((row.comments or {}).keys() & row.cells.keys()):
                outline.add("text", row.commented(column), sheet=sheet, lines=row.lines)
        for row in section.below:
            outline.add("text", row.text, sheet=sheet, lines=row.lines)


def _add_table(outline: Outline, section: Section, sheet: str | None) -> None:
    header, body = section.header, section.body
    names = column_names(header)
    columns = sorted(set(names).union(*(row.cells for row in body)))
    if len(columns) * len(body) > SPARSEST * sum(len(row.cells) for row in body) + 100_000:
        _add_sparse(outline, section, names, sheet)
        return
    top = (header[0].first, header[-1].last) if header else body[0].lines
    cells = [[names.get(column, "") for column in columns]]
    cells += ([row.commented(column) for column in columns] for row in body)
    outline.table(cells, sheet=sheet, lines=[top, *(row.lines for row in body)])


def _add_sparse(outline: Outline, section: Section, names: dict[int, str], sheet: str | None) -> None:
    for row in section.header:
        outline.add("text", row.text, sheet=sheet, lines=row.lines)
    for row in section.body:
        outline.add("text", _labelled(row, names), sheet=sheet, lines=row.lines)


def _labelled(row: Row, names: dict[int, str]) -> str:
    pair = [[names.get(column, "") for column in row.cells], [*map(row.commented, row.cells)]]
    header, _, values = table_text(pair).split("\n")
    return labelled_cells(header, values)
