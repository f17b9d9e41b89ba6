"""Moving a home's record to PostgreSQL. The home is only read."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from wellread.errors import StoreError, UsageError
from wellread.results import Progress
from wellread.store import runs, schema, snapshots
from wellread.store.database import RECORD_FILE, explained
from wellread.store.postgres import Postgres
from wellread.store.sqlite import Sqlite, connect_sqlite
from wellread.store.tables import collections, server_values, spaces

_CHANGED = (
    "{} changed while it was copied, so the copy is not in use yet. Stop its servers and ingests, and run the same "
    "command again, which copies what differs."
)


@dataclass(frozen=True)
class Migration:
    """`rows` are by table. `copied` leaves out those that an earlier attempt had brought."""

    to: str
    rows: dict[str, int]
    copied: int
    notices: list[str]


def migrate(home: Path, url: str, progress: Callable[[Progress], None] | None = None) -> Migration:
    if not (home / RECORD_FILE).is_file():
        raise UsageError(f"{home} has no record to copy. Check --home.")
    with (
        _reading(home) as (source, has_changed),
        closing(Postgres(url, home, is_being_filled=True)) as target,
        target.lock("migrate").held("Waiting for another migration to that database to finish."),
    ):
        _claim(target)
        checksums = {table: snapshots.checksum(source, table) for table in snapshots.TABLES}
        total, done, copied = max(sum(each.rows for each in checksums.values()), 1), 0, 0
        for table, expected in checksums.items():
            kept = _keep_what_agrees(source, target, table)
            done += kept
            for rows in snapshots.batches(source, table, skip=kept):
                with target.writing_at_length() as connection:
                    connection.execute(sa.insert(table), rows)
                done, copied = done + len(rows), copied + len(rows)
                if progress:
                    progress(Progress(done=done, total=total, fraction=done / total))
            with target.reading() as connection:
                if (found := snapshots.checksum(connection, table)) != expected:
                    raise StoreError(
                        f"Table {table.name} differs after the copy ({found.rows:,} rows for {expected.rows:,}), so "
                        f"{target.place} is not in use yet. Run the same command again."
                    )
        if has_changed():
            raise StoreError(_CHANGED.format(home))
        _open_for_use(source, target)
        notices = target.left_behind()
        if running := ", ".join(row.name for row in runs.newest(source, None, roots_only=True, status="running")):
            notices.append(
                f"These runs were unfinished, and a server or worker resumes them unless you cancel them: {running}."
            )
    return Migration(target.place, {table.name: each.rows for table, each in checksums.items()}, copied, notices)


@contextmanager
def _reading(home: Path) -> Iterator[tuple[sa.Connection, Callable[[], bool]]]:
    """One moment of the record. An older format is upgraded in a copy."""
    file = home / RECORD_FILE
    with explained(file), closing(connect_sqlite(file)) as watcher, tempfile.TemporaryDirectory() as scratch:

        def version() -> int:
            return int(watcher.execute("PRAGMA data_version").fetchone()[0])

        first = version()
        found = watcher.execute("SELECT CAST(version_num AS INTEGER) FROM alembic_version").fetchone()[0]
        schema.refuse_if_too_old(found, file)
        if found != schema.FORMAT:
            watcher.execute("VACUUM INTO ?", [str((home := Path(scratch)) / RECORD_FILE)])
        with closing(Sqlite(home)) as database, database.reading() as source:
            yield source, lambda: version() != first


def _claim(target: Postgres) -> None:
    with target.writing() as connection:
        if sa.inspect(connection).has_table(schema.BEING_FILLED):
            return
        tables = (each for each in snapshots.TABLES if each is not server_values)  # a server's start writes those
        if any(connection.execute(sa.select(1).select_from(each).limit(1)).first() for each in tables):
            raise UsageError(f"{target.place} holds a record already. Name an empty database. Nothing was changed.")
        connection.exec_driver_sql(f"CREATE TABLE {schema.BEING_FILLED} ()")


def _keep_what_agrees(source: sa.Connection, target: Postgres, table: sa.Table) -> int:
    """How many of the source's first rows are there already. If they differ, they go, with all that they own."""
    with target.reading() as connection:
        there = snapshots.checksum(connection, table)
    if there == snapshots.checksum(source, table, first=there.rows):
        return there.rows
    with target.writing() as connection:
        connection.exec_driver_sql(f'TRUNCATE "{table.name}" CASCADE')
    return 0


def _open_for_use(source: sa.Connection, target: Postgres) -> None:
    with target.writing_at_length() as connection:
        snapshots.keep_ids_unused(connection, source)
        for table in (collections, spaces):  # the two records part ways here, so they must share no index
            connection.execute(sa.update(table).values(generation=table.c.generation + 1))
        connection.exec_driver_sql(f"DROP TABLE {schema.BEING_FILLED}")
