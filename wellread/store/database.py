"""Connections and transactions."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import sqlalchemy as sa

from wellread.errors import StoreError, UsageError
from wellread.settings import Settings
from wellread.store import schema
from wellread.store.failures import code_of, explained
from wellread.store.locks import Lock

T = TypeVar("T")
BUSY_SECONDS = 120
WORTH_REWRITING = 0.05  # the share of unused pages; fewer are left for later writes to fill
_IF_DAMAGED = "If it is damaged, restore it from a backup, or move it away and ingest again."
_upgrading = threading.Lock()  # Alembic keeps its context in module globals


class Busy(Exception):
    """Someone else is writing, and the caller would not wait. Nothing was begun."""


def connect_sqlite(file: Path, patience: float = BUSY_SECONDS) -> sqlite3.Connection:
    """A connection whose owner begins each transaction by hand."""
    connection = sqlite3.connect(file, timeout=patience, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 33554432")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def rewrite(connection: sqlite3.Connection, file: Path) -> None:
    """Leave no deleted byte in the file or its log. `secure_delete` alone misses the copies that page splits leave."""
    connection.execute("VACUUM")
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StoreError(f"Another process keeps reading {file}, so its log cannot be emptied. Close that process.")


def slices(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for one statement's parameters."""
    for start in range(0, len(items), size):
        yield items[start : start + size]


def refuse_other_stores(settings: Settings) -> None:
    if settings.database_url:
        raise UsageError("This release keeps its record in SQLite, in the home. Unset WELLREAD_DATABASE_URL.")


class Database:
    def __init__(self, home: Path) -> None:
        self.home, self.file = home, home / "wellread.db"
        self._engine, self._impatient = (
            sa.create_engine(
                "sqlite://",
                creator=partial(connect_sqlite, self.file, patience),
                poolclass=sa.QueuePool,
                max_overflow=-1,
                json_serializer=partial(json.dumps, ensure_ascii=False),
            )
            for patience in (BUSY_SECONDS, 0)
        )
        with explained(home):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._upgrade()
        except BaseException:
            self.close()
            raise

    @classmethod
    def of(cls, settings: Settings) -> Self:
        refuse_other_stores(settings)
        return cls(settings.home)

    def _upgrade(self) -> None:
        with self.reading() as connection:
            if not schema.needs_upgrade(connection, self.file):
                return
        with _upgrading, Lock(self.home, "upgrade").held():
            with explained(self.file, _IF_DAMAGED), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.writing() as connection:
                schema.upgrade(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot, which never waits for a writer."""
        with explained(self.file, _IF_DAMAGED), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. It takes the write lock first, because SQLite does not wait for it later."""
        with explained(self.file, _IF_DAMAGED), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def writing_at_once(self) -> Iterator[sa.Connection]:
        """As `writing`, but it raises Busy where that would wait."""
        with explained(self.file, _IF_DAMAGED), ExitStack() as stack:
            try:
                connection = stack.enter_context(self._impatient.connect())
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            except sa.exc.OperationalError as error:
                if code_of(error) == sqlite3.SQLITE_BUSY:
                    raise Busy from error
                raise
            yield connection
            connection.commit()

    def scrub(self) -> None:
        with explained(self.file, _IF_DAMAGED), closing(connect_sqlite(self.file)) as connection:
            rewrite(connection, self.file)

    def shrink(self) -> int:
        """Give unused pages back to the disk, and tell how many bytes that was."""
        with explained(self.file, _IF_DAMAGED), self._engine.connect() as connection:
            free, pages, size = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("freelist_count", "page_count", "page_size")
            )
            if free >= WORTH_REWRITING * pages:
                connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            return max(0, int(pages - connection.exec_driver_sql("PRAGMA page_count").scalar_one()) * int(size))

    def close(self) -> None:
        self._engine.dispose()
        self._impatient.dispose()
