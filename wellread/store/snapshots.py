"""The record as a whole: copying it out, checking it, and putting a copy in its place."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from wellread.store import copying
from wellread.store.database import Database
from wellread.store.failures import code_of, explained
from wellread.store.memory.tables import decisions, forgotten, proposals
from wellread.store.serving import tables as serving_tables
from wellread.store.sqlite import Sqlite, connect_sqlite
from wellread.store.tables import collections, ingest_batches, runs

# A restore must not bring back a revoked key, an old role or a spent budget. These only gain what they lack.
_NEVER_ROLLED_BACK = (
    *(serving_tables.keys, serving_tables.members, serving_tables.sessions),
    *(serving_tables.spending, serving_tables.server_values),
)
_COUNTED = {
    "collections": "collections",
    "documents": "documents WHERE digest IS NOT NULL",
    "memories": "memories",
    "proposals": "proposals",
    "runs": "runs",
}


def copy_out(database: Database, folder: Path) -> None:
    """One moment of it as a SQLite file, with no deleted byte. Writers do not wait."""
    if isinstance(database, Sqlite):
        with explained(folder), closing(connect_sqlite(database.file)) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / database.file.name)])
        return
    with closing(Sqlite(folder)) as copy, database.reading() as source, copy.writing() as target:
        for table in copying.TABLES:
            for rows in copying.batches(source, table):
                target.execute(sa.insert(table), rows)
        copying.keep_ids_unused(target, source)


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
        source.execute(sa.delete(serving_tables.sessions))  # one that was signed out since must not work again
        distrusted = list(target.scalars(sa.select(collections.c.key).where(~collections.c.trusted)))
        last_lease = target.scalar(sa.select(sa.func.max(runs.c.lease))) or 0
        marked = list(target.scalars(sa.select(collections.c.name).where(collections.c.local_only)))
        copying.keep_ids_unused(target, source)
        for table in (ingest_batches, *reversed(copying.TABLES)):
            if table not in _NEVER_ROLLED_BACK:
                target.execute(sa.delete(table))
        for table in copying.TABLES:
            kept = {tuple(row) for row in target.execute(sa.select(*table.primary_key or table.c))}
            for rows in copying.batches(source, table):
                if new := [row for row in rows if tuple(row[each.name] for each in table.primary_key) not in kept]:
                    target.execute(sa.insert(table), new)
        # No process may go on with a run from the state that it holds.
        target.execute(sa.update(runs).values(lease=runs.c.lease + 1 + last_lease))
        target.execute(sa.update(collections).where(collections.c.name.in_(marked)).values(local_only=True))
        target.execute(sa.update(collections).where(collections.c.key.in_(distrusted)).values(trusted=False))
    return notices
