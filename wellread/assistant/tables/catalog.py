"""`TableCatalog`: which tables a run may read, what a model is told of them, and queries over them."""

import difflib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wellread.assistant.tables import engine
from wellread.assistant.tables.table import SEPARATOR, Column, Table, tables_in, words_of
from wellread.assistant.tables.values import CURRENCY, Value
from wellread.decoding import clean
from wellread.errors import UsageError
from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock
from wellread.paths import TEXT_PREFIX
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retriever
from wellread.store import documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

__all__ = ["QueryError", "QueryResult", "Table", "TableCatalog", "describe"]
SECONDS, MEGABYTES = 20.0, 500  # for one query
LONGEST_SQL = 10_000  # characters
GRIDS = ("csv", "sheets")  # the readers whose files are tables throughout
MOST_CATEGORIES = 8
MOST_DESCRIBED = 30  # columns that are shown with their values
_AGGREGATE = r"(?i)\b(?:sum|total|avg|min|max)\s*\((?:[^()]|\([^()]*\))*?(?:\([^()]*)?\b{}\b"
_SEPARATED = r"(?is)\b(?:where|by|when|on|using)\b.*\b{}\b|\bgroup\s+by\s+\d"


class QueryError(UsageError):
    """Its message may name tables, columns or cells of the documents in `shown`."""

    def __init__(self, message: str, shown: Iterable[Table] = ()) -> None:
        super().__init__(message)
        self.shown = [table.document for table in shown]


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    rows: list[tuple[Value, ...]]  # the first `engine.MOST_ROWS`
    row_count: int  # of the whole result
    tables: list[Table]  # that were read
    notes: list[str]  # units, and what was left out or guessed
    is_part: bool  # a table was not read whole


class TableCatalog:
    """The tables of the documents in a scope. Each call asks the record whether what it has kept still stands."""

    def __init__(self, retriever: Retriever, collection: Collection, where: Filter) -> None:
        self.collection, self._retriever, self._where = collection, retriever, where
        self._paths: dict[int, str] = {}  # of the whole collection, so they are not to be shown
        self._by_stem: dict[str, list[int]] = {}
        self._kept: dict[int, tuple[DocumentRow, str, list[Table]]] = {}

    def table_at(self, stored: StoredChunk) -> Table | None:
        """The whole table that a chunk is a part of. The long rows of a sheet are chunks of text, and count too."""
        chunk = stored.chunk
        if chunk.kind != "table" and stored.document.reader not in GRIDS:
            return None
        row = chunk.text.split("\n")[TABLE_HEADER_LINES:][:1]

        def holds_it(block: DocumentBlock) -> bool:
            above = tuple(chunk.heading[: len(block.heading)])  # a section row adds to a chunk's headings
            if (block.page, block.sheet, block.heading) != (chunk.page, chunk.sheet, above):
                return False
            if chunk.lines and block.origins and not block.origins[0][0] <= chunk.lines[1] <= block.origins[-1][1]:
                return False
            if chunk.kind != "table":
                return bool(chunk.lines)
            return block.text.startswith(chunk.text.partition("\n")[0]) and all(each in block.text for each in row)

        return next((table for table in self.tables_of(stored.document) if any(map(holds_it, table.blocks))), None)

    def tables_of(self, document: DocumentRow) -> list[Table]:
        """Empty if the document is out of scope, or has gone."""
        if self._paths.get(document.id) != document.path:
            self._list_paths()
        named = self._prefixes(_stem(document.path))
        return next((self._tables(each, prefix) for prefix, each in named.items() if each.id == document.id), [])

    def documents(self, name: str = "") -> Iterator[DocumentRow]:
        """Those in scope that hold a table, sheets first. With `name`, the files that have it in theirs."""
        if name:
            self._list_paths()
            part = _stem(name)
            in_scope = self._in_scope(self._ids(part) or [k for k, path in self._paths.items() if part in _stem(path)])
        else:
            in_scope = self._retriever.documents(self.collection, self._where)
        in_scope.sort(key=lambda each: each.reader not in GRIDS)
        for start in range(0, len(in_scope), 200):
            yield from self._with_tables(in_scope[start : start + 200])

    def query(self, sql: str) -> QueryResult:
        """Run one SELECT. A `QueryError` tells a model how to mend it."""
        sql = clean(sql).strip()
        if len(sql) > LONGEST_SQL:
            raise QueryError(f"The query is longer than {LONGEST_SQL:,} characters. Shorten it.")
        if not re.match(r"(?is)(?:\s|--[^\n]*+|/\*.*?\*/)*+(?:select|with)\b", sql):
            raise QueryError("Only a SELECT from the documents' tables is allowed.")
        self._list_paths()
        reply, loaded = self._run(sql)
        if problem := reply.get("error"):
            hint = " Put text in single quotes." if problem.startswith("no such column") and '"' in sql else ""
            listed = "".join(
                f"\n{each.name} has: {', '.join(c.name for c in each.columns)}" for each in loaded.values()
            )
            raise QueryError(f"{problem}{hint}{listed if 'column' in problem else ''}", loaded.values())
        if not loaded:  # or any figure could be made into a source
            raise QueryError("The query reads no table. Compute the figure FROM one.")
        read = {
            table: [column for column in table.columns if (name, column.name) in reply["read"]]
            for name, table in loaded.items()
        }
        columns = [column for each in read.values() for column in each]
        for column in columns:
            is_added_up = column.unit_column and re.search(_AGGREGATE.format(column.name), sql)
            if is_added_up and not re.search(_SEPARATED.format(column.unit_column), sql):
                raise QueryError(f"{column.name} mixes units. Select and GROUP BY {column.unit_column}.", read)
        notes = [note for table, each in read.items() for note in _notes(table, each)]
        is_part = any(column.is_part for column in columns) or any(table.is_cut for table in read)
        return QueryResult(reply["columns"], _tidy(reply["rows"], columns), reply["count"], [*read], notes, is_part)

    def _run(self, sql: str) -> tuple[dict[str, Any], dict[str, Table]]:
        loaded: dict[str, Table] = {}
        command, pipe = [sys.executable, "-I", "-S", engine.__file__], subprocess.PIPE
        with suppress(BrokenPipeError), subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            assert process.stdin and process.stdout and process.stderr
            try:
                engine.send(process.stdin, (sql, SECONDS, MEGABYTES))
                while name := (reply := engine.receive(process.stdout)).get("needs"):
                    table = loaded[name.lower()] = self._named(name)
                    engine.send(process.stdin, [(each.name, each.type, each.values) for each in table.columns])
                return reply, loaded
            except EOFError:
                if (said := process.stderr.read().decode(errors="replace").strip()).startswith("Timeout"):
                    raise QueryError(f"The query took over {SECONDS:g} seconds. Join rows by a key.") from None
                raise QueryError(f"The query's process failed. {said.rpartition(os.linesep)[2]}") from None
            finally:
                process.kill()
        raise QueryError("The query's process ended before it had read the tables. Query a smaller one.")

    def _named(self, name: str) -> Table:
        stem = _stem(name.partition(SEPARATOR)[0])
        near = self._tables_named(stem)
        if table := next((each for each in near if each.name == name.lower()), None):
            return table
        if not near:
            close = difflib.get_close_matches(stem, set(map(_stem, self._paths.values())), 3, 0.5)
            near = [table for each in close for table in self._tables_named(each)]
        names = f"Did you mean {', '.join(each.name for each in near[:8])}?" if near else "List the tables first."
        raise QueryError(f"There is no table {name}. {names}", near[:8])

    def _tables_named(self, stem: str) -> list[Table]:
        return [table for prefix, each in self._prefixes(stem).items() for table in self._tables(each, prefix)]

    def _list_paths(self) -> None:
        with self._retriever.database.reading() as connection:
            self._paths, self._by_stem = documents.paths(connection, self.collection), {}

    def _ids(self, stem: str) -> list[int]:
        """Of the files whose tables' names begin so. A quick look for one word spares most paths the slow `_stem`."""
        if stem not in self._by_stem:
            word = max(stem.removeprefix("table").removeprefix("t").split("_"), key=len)
            likely = (id_ for id_, path in self._paths.items() if word in path.lower() or not path.isascii())
            self._by_stem[stem] = [id_ for id_ in likely if _stem(self._paths[id_]) == stem]
        return self._by_stem[stem]

    def _prefixes(self, stem: str) -> dict[str, DocumentRow]:
        """Files of one name are told apart by their folder, their type, both, or at last their id."""
        rivals = self._in_scope(self._ids(stem))
        if len(rivals) > 1:
            rivals = self._with_tables(rivals)
        if len(rivals) < 2:
            return dict.fromkeys([stem], rivals[0]) if rivals else {}
        folders = [words_of(os.path.basename(os.path.dirname(each.path))) for each in rivals]
        types = [words_of(os.path.splitext(each.path)[1]) for each in rivals]
        both = [words_of(f"{folder} {type_}") for folder, type_ in zip(folders, types, strict=True)]
        choices = (folders, types, both, [str(each.id) for each in rivals])
        marks = next(each for each in choices if all(each) and len(set(each)) == len(rivals))
        return {stem + SEPARATOR + mark: each for mark, each in zip(marks, rivals, strict=True)}

    def _in_scope(self, ids: Sequence[int]) -> list[DocumentRow]:
        with self._retriever.database.reading() as connection:
            found = sorted(documents.by_id(connection, ids).values(), key=lambda each: each.path)
        return self._retriever.shown(self.collection, self._where, found)

    def _with_tables(self, some: Sequence[DocumentRow]) -> list[DocumentRow]:
        with self._retriever.database.reading() as connection:
            ids = documents.with_tables(connection, [each.id for each in some])
        return [each for each in some if each.id in ids]

    def _tables(self, document: DocumentRow, prefix: str) -> list[Table]:
        if self._kept.get(document.id, ())[:2] != (document, prefix):
            with self._retriever.database.reading() as connection:
                blocks = [DocumentBlock.from_stored(each) for each in documents.blocks_of(connection, document.id)]
            self._kept[document.id] = (document, prefix, tables_in(document, blocks, prefix))
        return self._kept[document.id][2]


def describe(tables: Sequence[Table]) -> str:
    """A schema in few tokens. It holds cells, so record the documents before a model is shown it."""
    lines = []
    for table in tables:
        title = f": {table.title[:100]}" if table.title else ""
        lines.append(f"Table {table.name} ({table.row_count} rows){title}")
        lines += (f" {_described(column)}" for column in table.columns[:MOST_DESCRIBED])
        if others := table.columns[MOST_DESCRIBED:]:
            lines.append(f" and {', '.join(column.name for column in others[:100])}{', …' * (len(others) > 100)}")
    return "\n".join(lines)


def _described(column: Column) -> str:
    distinct = list(dict.fromkeys(value for value in column.values if value is not None))
    if column.type == "number":  # a sample would tempt a model to answer with it
        unit = f" in {column.unit}" if column.unit else f", GROUP BY {column.unit_column}" if column.unit_column else ""
        return f"{column.name} number{unit}"
    if column.type == "date":
        return f"{column.name} date '{min(map(str, distinct))}' to '{max(map(str, distinct))}'"
    is_small = len(distinct) <= MOST_CATEGORIES and sum(len(str(each)) for each in distinct) < 200
    shown = distinct if is_small else [f"{each:.30}{'…' * (len(str(each)) > 30)}" for each in distinct[:2]]
    values = ", ".join("'" + str(each).replace("'", "''") + "'" for each in shown)
    return f"{column.name} text {values}{'' if is_small else ', …'}".rstrip()


def _stem(path: str) -> str:
    name = path.removeprefix(TEXT_PREFIX).rpartition(os.sep)[2].rpartition("/")[2]
    stem = words_of(name.rpartition(".")[0] or name) or "table"
    return f"t{stem}" if stem[0].isdigit() or stem.startswith(("sqlite", "pragma")) else stem


def _notes(table: Table, read: Sequence[Column]) -> Iterator[str]:
    if table.title:
        yield f"{table.name}: {table.title[:200]}"
    for column in read:
        if column.unit:
            yield f"{column.name} is in {column.unit}."
        if column.unit_column and column.unit_column not in [each.name for each in read]:
            yield f"{column.name} mixes units, which {column.unit_column} gives."
        yield from column.notes
    figures = [column.name for column in read if column.type == "number"]
    for column in table.columns if figures else ():
        if column.type == "text" and column.header and column not in read:
            distinct = sorted(map(str, set(column.values) - {None}))
            if len(distinct) > 1 and all(map(CURRENCY.fullmatch, distinct)):
                yield f"The rows are in several currencies ({', '.join(distinct)}). GROUP BY {column.name}."
    if totals := table.body.totals:
        labels = (
            (next(filter(None, row.values())), [row[name] for name in figures[:3] if row[name]]) for row in totals
        )
        shown = [" ".join(dict.fromkeys([label[:40], *values])) for label, values in labels][-3:]
        yield f"The table's own totals are left out: {'…; ' * (len(totals) > 3)}{'; '.join(shown)}."
    if table.is_cut:
        yield f"{table.name} may lack rows."
    if table.document.reader in GRIDS or table.is_cut:
        yield from (f"The file has a fault: {warning}." for warning in table.document.warnings[:3])


def _tidy(rows: Iterable[Sequence[Any]], read: Sequence[Column]) -> list[tuple[Value, ...]]:
    """A difference of large figures keeps their binary error, as in 1000000.1 - 1000000, so it is rounded away."""
    figures = [column for column in read if column.type == "number"]
    size = max((sum(abs(float(value)) for value in each.values if value) for each in figures), default=0)
    decimals = 2 * max((each.decimals for each in figures), default=0)

    def tidy(value: Any) -> Value:
        if not isinstance(value, float):
            return value.hex() if isinstance(value, bytes) else value
        if decimals and abs(round(value, decimals) - value) <= min(size * 1e-15, 10.0 ** (-decimals - 1)):
            value = round(value, decimals)
        value = float(f"{value:.15g}")
        return int(value) if abs(value) < 1e15 and value.is_integer() else value

    return [tuple(map(tidy, row)) for row in rows]
