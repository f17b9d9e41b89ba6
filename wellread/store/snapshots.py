"""The record as a whole: copying it between engines, checking it, and putting a copy in its place."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from wellread.store import tables
from wellread.store.database import Database, code_of, explained
from wellread.store.keys import IDENTITY
from wellread.store.sqlite import Sqlite, connect_sqlite
from wellread.store.tables import (
    collections,
    decisions,
    forgotten,
    ingest_batches,
    metadata,
    proposals,
    runs,
    server_values,
)

Rows = list[dict[str, Any]]
MOST_ROWS, MOST_BYTES = 2000, 8_000_000  # of one batch
TABLES = [each for each in metadata.sorted_tables if each is not ingest_batches]  # owners first
# A restore must not bring back a revoked key, an old role or a spent budget. These only gain what they lack.
_NEVER_ROLLED_BACK = (
    *(tables.keys, tables.accounts, tables.members, tables.sessions),
    *(tables.spending, tables.server_values),
)
_COUNTED = {
    "collections": "collections",
    "documents": "documents WHERE digest IS NOT NULL",
    "memories": "memories",
    "proposals": "proposals",
    "runs": "runs",
}


@dataclass(frozen=True)
class TableChecksum:
    """The digest is a sum, so it does not depend on the order in which an engine sorts."""

    rows: int = 0
    digest: int = 0


def checksum(connection: sa.Connection, table: sa.Table, first: int | None = None) -> TableChecksum:
    count = total = 0
    for row in islice(_rows(connection, table, in_order=first is not None), first):
        digest = hashlib.sha256()
        for value in row:
            digest.update(hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).digest())
        count, total = count + 1, total + int.from_bytes(digest.digest())
    return TableChecksum(count, total % 2**256)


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


def copy_out(database: Database, folder: Path) -> None:
    """One moment of it as a SQLite file, with no deleted byte. Writers do not wait."""
    if isinstance(database, Sqlite):
        with explained(folder), closing(connect_sqlite(database.file)) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / database.file.name)])
        return
    with closing(Sqlite(folder)) as copy, database.reading() as source, copy.writing() as target:
        for table in TABLES:
            for rows in batches(source, table):
                target.execute(sa.insert(table), rows)
        keep_ids_unused(target, source)


def damage(record: Path) -> str | None:
    """The first thing that is wrong with the file's structure."""
    with explained(record):
        try:
            with closing(connect_sqlite(record)) as connection:
                if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                    return " ".join(verdict.split())
                orphan = connection.execute("PRAGMA foreign_key_check").fetchone()
                return f"a row of {orphan[0]} has lost its row of {orphan[2]}" if orphan else None
        except sqlite3.DatabaseError as error:
            if code_of(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            return str(error)


def counts(database: Database) -> dict[str, int]:
    with database.reading() as connection:
        return {
            name: connection.exec_driver_sql(f"SELECT count(*) FROM {rows}").scalar_one()
            for name, rows in _COUNTED.items()
        }


def add_decisions(copy: sa.Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        copy.execute(sa.insert(decisions), rows)


def close_proposal(copy: sa.Connection, id_: int, how: str, at: float) -> None:
    """For a decision that the audit log has already."""
    copy.execute(sa.update(proposals).filter_by(id=id_).values(closed=how, closed_at=at))


def add_tombstones(copy: sa.Connection, record: sa.Connection) -> None:
    had = {(row.owner, row.digest): row.at for row in copy.execute(sa.select(forgotten))}
    for row in record.execute(sa.select(forgotten)).all():
        if row.at > had.get((row.owner, row.digest), -1):
            copy.execute(sa.delete(forgotten).filter_by(owner=row.owner, digest=row.digest))
            copy.execute(sa.insert(forgotten), dict(row._mapping))


def put_in_place(
    copy: Database, record: Database, prepare: Callable[[sa.Connection, sa.Connection], list[str]]
) -> list[str]:
    """In one transaction, so that other processes see the old record or the new.

    `prepare` gets the record and the copy within it, so that it misses no change. Its notices are given back.
    """
    with copy.writing() as source, record.writing() as target:
        notices = prepare(target, source)
        source.execute(sa.delete(tables.sessions))  # one that was signed out since must not work again
        distrusted = list(target.scalars(sa.select(collections.c.key).where(~collections.c.trusted)))
        last_lease = target.scalar(sa.select(sa.func.max(runs.c.lease))) or 0
        marked = list(target.scalars(sa.select(collections.c.name).where(collections.c.local_only)))
        keep_ids_unused(target, source)
        for table in (ingest_batches, *reversed(TABLES)):
            if table not in _NEVER_ROLLED_BACK:
                target.execute(sa.delete(table))
        for table in TABLES:
            kept = {tuple(row) for row in target.execute(sa.select(*table.primary_key or table.c))}
            for rows in batches(source, table):
                if new := [row for row in rows if tuple(row[each.name] for each in table.primary_key) not in kept]:
                    target.execute(sa.insert(table), new)
        # No process may go on with a run from the state that it holds.
        target.execute(sa.update(runs).values(lease=runs.c.lease + 1 + last_lease))
        target.execute(sa.update(collections).where(collections.c.name.in_(marked)).values(local_only=True))
        target.execute(sa.update(collections).where(collections.c.key.in_(distrusted)).values(trusted=False))
    return notices


def _rows(connection: sa.Connection, table: sa.Table, *, in_order: bool) -> Iterator[sa.Row[Any]]:
    query = sa.select(table).where(server_values.c.name != IDENTITY) if table is server_values else sa.select(table)
    query = query.order_by(*(table.primary_key.columns or table.columns)) if in_order else query
    with connection.execute(query.execution_options(yield_per=50)) as result:
        yield from result
