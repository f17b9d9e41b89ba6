"""The record as one SQLite file in the home."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from wellread.errors import StoreError
from wellread.store import schema
from wellread.store.database import (
    BUSY_SECONDS,
    RECORD_FILE,
    Busy,
    Database,
    HomeLock,
    Lock,
    as_json,
    code_of,
    explained,
    upgrading,
)

log = logging.getLogger(__name__)
_JSON = json.JSONDecoder()
WORTH_REWRITING = 0.05  # the share of unused pages; fewer are left for later writes to fill
_IF_DAMAGED = "If it is damaged, restore it from a backup, or move it away and ingest again."


class Sqlite(Database):
    def __init__(self, home: Path) -> None:
        self.home, self.file = home, home / RECORD_FILE
        self.place = str(self.file)
        self._engine, self._no_wait_engine = (
            sa.create_engine(
                "sqlite://",
                creator=partial(connect_sqlite, self.file, timeout),
                poolclass=sa.QueuePool,
                max_overflow=-1,
                json_serializer=as_json,
                json_deserializer=_from_json,
            )
            for timeout in (BUSY_SECONDS, 0)
        )
        with explained(home):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._upgrade()
            with self.reading() as connection:
                self._has_a_log = connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        except BaseException:
            self.close()
            raise

    def _upgrade(self) -> None:
        with self.reading() as connection:
            if not schema.needs_upgrade(connection, self.place):
                return
        with upgrading, self.lock("upgrade").held():
            with explained(self.file, _IF_DAMAGED), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.writing() as connection:
                is_old = sa.inspect(connection).has_table("chunks")
                schema.upgrade(connection)
            if is_old:
                self._compact()

    def _compact(self) -> None:
        try:
            self.scrub()
        except StoreError as error:
            log.warning("The record is upgraded, but keeps its earlier size. %s", error)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with explained(self.file, _IF_DAMAGED), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, only: str | None = None) -> Iterator[sa.Connection]:
        """It takes the write lock first, because SQLite does not wait for it later."""
        with explained(self.file, _IF_DAMAGED), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def writing_at_once(self) -> Iterator[sa.Connection]:
        if not self._has_a_log:  # as in a file made from a dump, where a commit must wait for readers
            raise Busy
        with explained(self.file, _IF_DAMAGED), ExitStack() as stack:
            try:
                connection = stack.enter_context(self._no_wait_engine.connect())
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            except sa.exc.OperationalError as error:
                if code_of(error) == sqlite3.SQLITE_BUSY:
                    raise Busy from error
                raise
            yield connection
            connection.commit()

    def lock(self, name: str) -> Lock:
        return HomeLock(self.home, name)

    def scrub(self) -> list[str]:
        with explained(self.file, _IF_DAMAGED), closing(connect_sqlite(self.file)) as connection:
            rewrite(connection, self.file)
        return []

    def shrink(self) -> int:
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
        self._no_wait_engine.dispose()


def _from_json(text: str) -> object:
    """A search decodes some 800 values, most of them empty lists, and `json.loads` takes three times as long."""
    return [] if text == "[]" else _JSON.raw_decode(text)[0]


def connect_sqlite(file: Path, timeout: float = BUSY_SECONDS) -> sqlite3.Connection:
    """A connection whose owner begins each transaction by hand."""
    connection = sqlite3.connect(file, timeout=timeout, isolation_level=None, check_same_thread=False)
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
