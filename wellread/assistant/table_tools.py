"""The tools with which a model queries tables. A query and its result are cited as a passage is."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from wellread.agent.hooks import RunContext
from wellread.agent.tools import AnyTool
from wellread.assistant.notes import NumberedPassage
from wellread.assistant.searching import (
    RESULT_SHARE,
    catalog_of,
    document_tool,
    number_result,
    record_documents,
)
from wellread.assistant.tables.catalog import QueryError, QueryResult, describe
from wellread.assistant.tables.table import SEPARATOR
from wellread.assistant.tables.values import Value
from wellread.ingest.blocks import TABLE_HEADER_LINES, table_text
from wellread.llm.tokens import estimate

NO_TABLES = "No tables were found."
NO_ROWS = "No rows match."
MOST_ROWS = 50
LONGEST_CELL = 300  # characters


def run_query(run: RunContext[Any], sql: str) -> NumberedPassage:
    """Run a query, and number its result. A `UsageError` tells the model how to mend it."""
    if not (catalog := catalog_of(run)):
        raise QueryError(NO_TABLES)
    try:
        result = catalog.query(sql)
    except QueryError as error:
        record_documents(run, catalog.collection, error.shown)
        raise
    text, is_cut = format_result(result, RESULT_SHARE * run.prompt_budget() - estimate(sql))
    read, first = {table.document.id: table.document for table in result.tables}, result.tables[0].blocks[0]
    place = {"sheet": first.sheet, "page": first.page}
    return number_result(
        run, catalog.collection, [*read.values()], query=sql, text=text, is_part=is_cut or result.is_part, place=place
    )


def format_result(result: QueryResult, tokens: float) -> tuple[str, bool]:
    """A Markdown table and its notes within `tokens`, and whether any of the result had to be left out."""
    notes = "\n".join(result.notes)
    if not result.rows or (result.row_count == 1 and all(value is None for value in result.rows[0])):
        return f"{'No rows with a value match.' if result.rows else NO_ROWS}\n\n{notes}".strip(), False
    stored = {column.name for table in result.tables for column in table.columns}
    rows = [
        [_shown(value, is_computed=name not in stored) for name, value in zip(result.columns, row, strict=True)]
        for row in result.rows[:MOST_ROWS]
    ]
    width, room = len(result.columns), tokens - estimate(notes) - 20
    while width > 1 and estimate(table_text([result.columns[:width], rows[0][:width]])) > room:
        width = width * 3 // 4
    lines = table_text([row[:width] for row in [result.columns, *rows]]).split("\n")
    while len(lines) > TABLE_HEADER_LINES + 1 and estimate("\n".join(lines)) > room:
        lines.pop()
    count = len(lines) - TABLE_HEADER_LINES
    cuts = [f"{count} of {result.row_count:,} rows are shown."] * (count < result.row_count)
    cuts += [f"{width} of {len(result.columns)} columns are shown."] * (width < len(result.columns))
    cuts += ["Long values are cut short."] * any(len(cell) > LONGEST_CELL for row in rows[:count] for cell in row)
    return "\n".join([*lines, "", *cuts, notes]).strip(), bool(cuts)


def _shown(value: Value, *, is_computed: bool) -> str:
    """A stored number may be a year or a code, so only what was computed has its digits grouped."""
    if value is None or isinstance(value, str):
        return (value or "")[:LONGEST_CELL] + "…" * (len(value or "") > LONGEST_CELL)
    is_year = isinstance(value, int) and 1900 <= value <= 2100
    return format(Decimal(str(value)), ",f" if is_computed and not is_year else "f")


def query_tables(run: RunContext[Any], sql: str) -> str:
    """Run an SQLite SELECT over whole tables, for totals, counts and maxima."""
    return str(run_query(run, sql))


def list_tables(run: RunContext[Any], file: str = "") -> str:
    """List the tables and their columns."""
    if not (catalog := catalog_of(run)):
        return NO_TABLES
    room = RESULT_SHARE * run.prompt_budget()
    described, named = list[str](), list[str]()
    for document in catalog.documents(file.partition(SEPARATOR)[0]):
        tables = catalog.tables_of(document)
        record_documents(run, catalog.collection, [document])
        for table in [each for each in tables if each.name == file.lower()] or tables:
            if not named and (not described or _fits([*described, describe([table])], 0.8 * room)):
                described.append(describe([table]))
            elif _fits([*described, *named], room - 30):
                named.append(table.name)
            else:
                return "\n".join([*described, f"Also: {', '.join([*named, 'and more'])}. Name one for its columns."])
    others = [f"Also: {', '.join(named)}. Name one for its columns."] if named else []
    return "\n".join([*described, *others]) or NO_TABLES


def _fits(texts: Sequence[str], tokens: float) -> bool:
    return estimate("\n".join(texts)) <= tokens


def table_tools() -> list[AnyTool]:
    return [document_tool(query_tables), document_tool(list_tables)]
