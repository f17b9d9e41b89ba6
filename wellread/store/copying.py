"""Copying the record's rows from one engine to the other, and telling whether two copies are the same."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa

from wellread.store.memory import tables as memory_tables  # noqa: F401  it adds its tables to `metadata`
from wellread.store.serving.keys import IDENTITY
from wellread.store.serving.tables import server_values
from wellread.store.tables import ingest_batches, metadata

Rows = list[dict[str, Any]]
MOST_ROWS, MOST_BYTES = 2000, 8_000_000  # of one batch
TABLES = [each for each in metadata.sorted_tables if each is not ingest_batches]  # owners first


@dataclass(frozen=True)
class Tally:
    """The digest is a sum, so it does not depend on the order in which an engine sorts."""

    rows: int = 0
    digest: int = 0


def _rows(connection: sa.Connection, table: sa.Table, *, in_order: bool) -> Iterator[sa.Row[Any]]:
    query = sa.select(table).where(server_values.c.name != IDENTITY) if table is server_values else sa.select(table)
    query = query.order_by(*(table.primary_key.columns or table.columns)) if in_order else query
    with connection.execute(query.execution_options(yield_per=50)) as result:
        yield from result


def tally(connection: sa.Connection, table: sa.Table, first: int | None = None) -> Tally:
    count = total = 0
    for row in islice(_rows(connection, table, in_order=first is not None), first):
        digest = hashlib.sha256()
        for value in row:
            digest.update(hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).digest())
        count, total = count + 1, total + int.from_bytes(digest.digest())
    return Tally(count, total % 2**256)


def batches(connection: sa.Connection, table: sa.Table, skip: int = 0) -> Iterator[Rows]:
    batch, size = Rows(), 0
    for row in islice(_rows(connection, table, in_order=True), skip, None):
        batch.append(dict(row._mapping))
        size += sum(len(value if isinstance(value, bytes | str) else str(value)) for value in row)
        if len(batch) == MOST_ROWS or size > MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def last_ids(connection: sa.Connection) -> dict[str, int]:
    """The highest that each table has ever given out, which may have been deleted since."""
    counted = [each for each in TABLES if each.autoincrement_column is not None]
    present = {each.name: connection.scalar(sa.select(sa.func.max(each.c.id))) or 0 for each in counted}
    if connection.dialect.name == "sqlite":
        given = {row[0]: row[1] for row in connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")}
    else:
        last = sa.text("SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(:name, 'id') AS regclass))")
        given = {name: connection.scalar(last, {"name": name}) or 0 for name in present}
    return {name: max(id_, given.get(name, 0)) for name, id_ in present.items()}


def keep_ids_unused(target: sa.Connection, source: sa.Connection) -> None:
    """An index, a log or a link may still name a deleted row."""
    own = last_ids(target)
    for name, theirs in last_ids(source).items():
        values = {"name": name, "id": max(own[name], theirs)}
        if target.dialect.name == "sqlite":
            target.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
            target.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :id)"), values)
        elif values["id"]:
            target.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :id)"), values)
