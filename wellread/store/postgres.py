"""The record in PostgreSQL, which any number of machines may share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa

from wellread.errors import StoreError
from wellread.store import schema
from wellread.store.database import BUSY_SECONDS, RECORD_FILE, Database, Transaction, as_json, upgrading
from wellread.store.failures import explained
from wellread.store.locks import Lock
from wellread.store.postgres_link import Link, patiently
from wellread.store.postgres_locks import AdvisoryLock, LockSession

MOST_CONNECTIONS = 12  # all are kept, since opening one costs the server as much as a whole run
STALLED_WRITER_SECONDS = 15  # a process that is paused inside a transaction holds up other writers for this long
STALLED_READER_SECONDS = 600
FIRST_PATIENCE = 3  # seconds; at the start a wrong address is likelier than a restart
LARGEST_REWRITTEN = 64_000_000  # bytes; a table is locked against readers too while it is rewritten
SNAPSHOT_PATIENCE, REWRITE_PATIENCE = 10, 3  # seconds; readers queue behind the second
_HAS_OLDER_SNAPSHOTS = sa.text(  # an older writer in any of the server's databases would age the rewrite's own
    "SELECT pg_snapshot_xmin(pg_current_snapshot()) <= CAST(:now AS xid8) OR EXISTS (SELECT FROM pg_stat_activity "
    "WHERE datname = current_database() AND age(backend_xmin) >= age(xid(CAST(:now AS xid8))))"
)
_SIZES = sa.text(
    "SELECT relname, pg_total_relation_size(oid) FROM pg_class WHERE relkind = 'r' AND relname = ANY(:names) "
    "AND relnamespace = to_regnamespace(quote_ident(current_schema())) AND pg_has_role(relowner, 'USAGE')"
)
# Those whose rows hold words, names of files, or vectors.
_ERASED_FROM = (
    *("documents", "blocks", "chunks", "memories", "evidence", "pieces", "proposals", "proposal_evidence"),
    *("approvals", "decisions", "runs", "run_events", "cached_replies", "eval_cases", "file_contents"),
    "ingest_batches",
)
_BEYOND_REACH = "PostgreSQL's write-ahead log, replicas and backups keep the erased words until they expire."


class Postgres(Database):
    is_shared = True

    def __init__(self, url: str, home: Path, *, is_being_filled: bool = False) -> None:
        self.home, self._link = home, Link(url)
        self.place, self._locks = self._link.place, LockSession(self._link)
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=self._link.arguments,
            pool_size=MOST_CONNECTIONS,
            max_overflow=0,
            pool_timeout=BUSY_SECONDS,
            pool_use_lifo=True,
            json_serializer=as_json,
            hide_parameters=True,
        )
        with explained(home):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with self._link.explained():
                patiently(self._link.examine, FIRST_PATIENCE)
            self._upgrade(is_being_filled)
        except BaseException:
            self.close()
            raise

    def _upgrade(self, is_being_filled: bool) -> None:
        with self.reading() as connection:
            if not is_being_filled and sa.inspect(connection).has_table(schema.BEING_FILLED):
                raise StoreError(f"A migration to {self.place} is unfinished. Run that `wellread migrate` again.")
            if not schema.needs_upgrade(connection, self.place):
                return
        with upgrading, self.writing_at_length() as connection:
            if schema.needs_upgrade(connection, self.place):  # another process may have had the lock first
                schema.upgrade(connection)

    def reading(self) -> Transaction:
        return self._transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY", STALLED_READER_SECONDS)

    def writing(self, only: str | None = None) -> Transaction:
        return self._writing(only, STALLED_WRITER_SECONDS)

    def writing_at_length(self) -> Transaction:
        """For a writer that does other work between its statements."""
        return self._writing(None, STALLED_READER_SECONDS)

    def _writing(self, only: str | None, stalled: int) -> Transaction:
        everything = self._link.key("write")
        locks = f"pg_advisory_xact_lock({everything})"
        if only is not None:
            locks = (
                f"pg_advisory_xact_lock_shared({everything}), pg_advisory_xact_lock({self._link.key('only ' + only)})"
            )
        # At this level each statement sees all that was committed while it waited for the locks.
        return self._transaction("ISOLATION LEVEL READ COMMITTED", stalled, f"SELECT {locks}")

    @contextmanager
    def _transaction(self, mode: str, stalled: int, first: str = "") -> Iterator[sa.Connection]:
        """Its start is repeated through an outage. What is cut off later is rolled back, and raises."""

        def begun() -> sa.Connection:
            connection = self._engine.connect()
            try:
                connection.exec_driver_sql(
                    f"BEGIN {mode}; SET LOCAL idle_in_transaction_session_timeout = '{stalled}s'; "
                    f"SET LOCAL lock_timeout = '{BUSY_SECONDS}s'; {first}"
                )
            except BaseException:
                connection.close()
                raise
            return connection

        with self._link.explained(), patiently(begun) as connection:
            yield connection
            connection.commit()

    def lock(self, name: str) -> Lock:
        return AdvisoryLock(self._locks, self._link.key(f"lock {name}"))

    def scrub(self) -> list[str]:
        with self.reading() as connection:
            sizes = {row[0]: row[1] for row in connection.execute(_SIZES, {"names": list(_ERASED_FROM)})}
        small = [name for name in _ERASED_FROM if sizes.get(name, LARGEST_REWRITTEN) < LARGEST_REWRITTEN]
        rewritten = [name for name in small if self._rewrite(name)] if self._outwait_older_snapshots() else []
        notices = [_BEYOND_REACH, *self.left_behind()]
        if left := [name for name in _ERASED_FROM if name not in rewritten]:
            remedy = f"Their owner can run: VACUUM (FULL, ANALYZE) {', '.join(left)}"
            notices += [f"Deleted bytes may remain in tables that are large, or were in use. {remedy}"]
        return notices

    def left_behind(self) -> list[str]:
        file = self.home / RECORD_FILE
        return [
            f"{file} is not in use, and no erasure reaches it. Delete it once you no longer need it."
        ] * file.exists()

    def _outwait_older_snapshots(self) -> bool:
        """A rewrite keeps the rows that such a snapshot could still see."""
        deadline = time.monotonic() + SNAPSHOT_PATIENCE
        with self._link.explained(), self._engine.connect() as connection:
            now = connection.exec_driver_sql("SELECT pg_current_xact_id()::text").scalar_one()
            while connection.scalar(_HAS_OLDER_SNAPSHOTS, {"now": now}):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        return True

    def _rewrite(self, table: str) -> bool:
        with self._link.explained(), self._engine.connect() as connection:
            connection.exec_driver_sql(f"SET lock_timeout = '{REWRITE_PATIENCE}s'")
            try:
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table}")
            except sa.exc.OperationalError as error:
                if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                    raise
                return False
        return True

    def close(self) -> None:
        self._locks.close()
        self._engine.dispose()
