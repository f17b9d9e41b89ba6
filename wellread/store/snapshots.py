"""The record as a whole: copying it out, checking it, and putting a copy in its place."""

import sqlite3
from contextlib import closing
from pathlib import Path

from wellread.store.database import connect_sqlite
from wellread.store.failures import code_of, explained
from wellread.store.memory import tables as memory_tables  # noqa: F401  it adds its tables to `metadata`
from wellread.store.serving import tables as serving_tables
from wellread.store.tables import metadata

# A restore must not bring back a revoked key, an old role or a spent budget. These only gain what they lack.
_NEVER_ROLLED_BACK = serving_tables.keys, serving_tables.members, serving_tables.spending, serving_tables.server_values
_COUNTED = {
    "collections": "collections",
    "documents": "documents WHERE digest IS NOT NULL",
    "memories": "memories",
    "proposals": "proposals",
    "runs": "runs",
}


def copy_out(record: Path, copy: Path) -> None:
    """One moment of it, with no deleted byte. Writers do not wait."""
    with explained(copy), closing(connect_sqlite(record)) as connection:
        connection.execute("VACUUM INTO ?", [str(copy)])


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


def counts(record: Path) -> dict[str, int]:
    with explained(record), closing(connect_sqlite(record)) as connection:
        return {
            name: connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0] for name, rows in _COUNTED.items()
        }


def put_in_place(copy: Path, record: Path) -> None:
    """In one transaction, so that other processes see the old record or the new. Both must have today's format."""
    with explained(record), closing(connect_sqlite(record)) as sql:
        sql.execute("PRAGMA foreign_keys = OFF")  # the copy has been checked
        sql.execute("ATTACH ? AS copy", [str(copy)])
        with sql:
            sql.execute("BEGIN IMMEDIATE")
            # No process may go on with a run from the state that it holds.
            sql.execute("UPDATE copy.runs SET lease = lease + 1 + (SELECT coalesce(max(lease), 0) FROM main.runs)")
            marked = "SELECT name FROM main.collections WHERE local_only"
            sql.execute(f"UPDATE copy.collections SET local_only = 1 WHERE name IN ({marked})")
            for table in metadata.sorted_tables:
                columns, stays = ", ".join(f'"{column.name}"' for column in table.columns), table in _NEVER_ROLLED_BACK
                if not stays:
                    sql.execute(f'DELETE FROM main."{table.name}"')
                into = f'INSERT {"OR IGNORE " * stays}INTO main."{table.name}" ({columns})'
                sql.execute(f'{into} SELECT {columns} FROM copy."{table.name}"')
            _keep_ids_unused(sql)


def _keep_ids_unused(sql: sqlite3.Connection) -> None:
    both = "SELECT name, seq FROM main.sqlite_sequence UNION ALL SELECT name, seq FROM copy.sqlite_sequence"
    highest = sql.execute(f"SELECT name, max(seq) FROM ({both}) GROUP BY name").fetchall()
    sql.execute("DELETE FROM main.sqlite_sequence")
    sql.executemany("INSERT INTO main.sqlite_sequence VALUES (?, ?)", highest)
