"""The record in PostgreSQL, which any number of machines may share, with advisory locks among them."""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from wellread.errors import StoreError, UsageError, missing_extra
from wellread.store import schema
from wellread.store.database import (
    BUSY_SECONDS,
    RECORD_FILE,
    Database,
    Lock,
    Transaction,
    as_json,
    explained,
    upgrading,
)

try:
    import psycopg
    from psycopg import errors
    from psycopg.conninfo import conninfo_to_dict
except ModuleNotFoundError as error:
    raise missing_extra("postgres", "Using PostgreSQL") from error
T = TypeVar("T")
OLDEST_VERSION = 14  # the first that ends an idle session, which is how a paused process loses its locks
OUTAGE_SECONDS = 30
# So that a server that has vanished is noticed. The URL may overrule each.
_DEFAULTS = {
    "application_name": "wellread",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
# libpq gives no code for a refused connection, only these words.
_REFUSALS = re.compile("authentication failed|does not exist|no password supplied|pg_hba|certificate|permission denied")
_REMEDIES: dict[type, str] = {
    errors.InsufficientPrivilege: "Use a role that owns the database.",
    errors.DiskFull: "Free some space on the server; all that was saved before is intact.",
    errors.LockNotAvailable: "Another process is holding it; try again when that has finished.",
    errors.ProgramLimitExceeded: "A path or a name is too long for it. Shorten that to 2,000 bytes.",
    errors.ReadOnlySqlTransaction: "It is a standby. Name the primary, or add target_session_attrs=read-write.",
}
log = logging.getLogger(__name__)
SILENCE_SECONDS = 12
HEARTBEAT_SECONDS = 1.0
POLL_SECONDS = 0.05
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
        self.home, self._connector = home, PostgresConnector(url)
        self.place, self._locks = self._connector.place, LockSession(self._connector)
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=self._connector.arguments,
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
            with self._connector.explained():
                with_retries(self._connector.examine, FIRST_PATIENCE)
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

    def try_to_write(self, statement: sa.Executable, values: Mapping[str, object]) -> bool:
        # Its snapshot is older than its lock, but an UPDATE tests a row again that has changed since.
        with self._connector.explained():
            try:
                with self._engine.connect() as connection:
                    return bool(
                        connection.execute(statement, {**values, "write_lock": self._connector.key("write")}).rowcount
                    )
            except sa.exc.StatementError as error:
                log.debug("A statement is repeated in a transaction, after %s.", type(error.orig).__name__)
                return False

    def _writing(self, only: str | None, stalled: int) -> Transaction:
        everything = self._connector.key("write")
        locks = f"pg_advisory_xact_lock({everything})"
        if only is not None:
            rows = self._connector.key(f"only {only}")
            locks = f"pg_advisory_xact_lock_shared({everything}), pg_advisory_xact_lock({rows})"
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

        with self._connector.explained(), with_retries(begun) as connection:
            yield connection
            connection.commit()

    def lock(self, name: str) -> Lock:
        return AdvisoryLock(self._locks, self._connector.key(f"lock {name}"))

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
        if not file.exists():
            return []
        return [f"{file} is not in use, and no erasure reaches it. Delete it once you no longer need it."]

    def _outwait_older_snapshots(self) -> bool:
        """A rewrite keeps the rows that such a snapshot could still see."""
        deadline = time.monotonic() + SNAPSHOT_PATIENCE
        with self._connector.explained(), self._engine.connect() as connection:
            now = connection.exec_driver_sql("SELECT pg_current_xact_id()::text").scalar_one()
            while connection.scalar(_HAS_OLDER_SNAPSHOTS, {"now": now}):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        return True

    def _rewrite(self, table: str) -> bool:
        with self._connector.explained(), self._engine.connect() as connection:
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


class PostgresConnector:
    def __init__(self, url: str) -> None:
        try:
            if not re.match(r"postgres(ql)?(\+psycopg)?://", url):
                raise psycopg.ProgrammingError
            given = conninfo_to_dict(url.replace("+psycopg://", "://", 1))
        except psycopg.ProgrammingError:
            raise UsageError(  # libpq's own message would quote the password
                "The database URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
                "with %40 for an @ in the password."
            ) from None
        # Transactions are begun by hand, so that their first statement can be repeated.
        self.arguments: dict[str, Any] = _DEFAULTS | given | {"autocommit": True, "client_encoding": "UTF8"}
        host = ":".join(str(given[name]).rpartition("@")[2] for name in ("host", "port") if name in given)
        self.place = f"PostgreSQL at {host or 'its usual socket'}/{given.get('dbname', '')}".rstrip("/")
        self._schema = ""

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(**self.arguments)

    def examine(self) -> None:
        with self.connect() as connection:
            version, encoding = connection.info.server_version, connection.info.parameter_status("server_encoding")
            self._schema = next(connection.execute("SELECT current_schema()"))[0]
        if version < OLDEST_VERSION * 10_000:
            raise StoreError(f"{self.place} is version {version // 10_000}. Upgrade it to {OLDEST_VERSION} or newer.")
        if encoding != "UTF8":
            raise StoreError(f"{self.place} keeps text as {encoding}. Make the database with `createdb -E UTF8`.")

    def key(self, name: str) -> int:
        """Of an advisory lock. Those are shared by all the schemas of a database."""
        digest = hashlib.sha256(f"wellread {self._schema} {name}".encode(errors="surrogatepass")).digest()
        return int.from_bytes(digest[:8]) >> 1

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            remedy = _REMEDIES.get(type(cause), "Check WELLREAD_DATABASE_URL, and the server's log.")
            if is_outage(error):
                remedy = "Check WELLREAD_DATABASE_URL and the server, and try again; all that was saved is intact."
            first_line = " ".join(str(cause).partition("\n")[0].split()).rstrip(".")  # the rest may quote a row
            raise StoreError(f"{self.place} cannot be used: {first_line}. {remedy}") from error
        except sa.exc.TimeoutError as error:
            raise StoreError(f"Every connection to {self.place} stayed busy. Add a process, or try later.") from error


def is_outage(error: Exception) -> bool:
    cause = getattr(error, "orig", error)
    if isinstance(cause, errors.IdleInTransactionSessionTimeout):
        return True
    if not isinstance(cause, psycopg.OperationalError):
        return False
    return cause.sqlstate.startswith(("08", "57P", "53300")) if cause.sqlstate else not _REFUSALS.search(str(cause))


def with_retries(attempt: Callable[[], T], seconds: float | None = None) -> T:
    deadline, pause = time.monotonic() + (OUTAGE_SECONDS if seconds is None else seconds), 0.0
    while True:
        try:
            return attempt()
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            if not is_outage(error) or (pause and time.monotonic() > deadline):
                raise
        time.sleep(pause)  # none at first, since mostly only that connection was stale
        pause = min(2 * pause + 0.05, 1)


class LockSession:
    def __init__(self, connector: PostgresConnector) -> None:
        self._connector, self._using = connector, threading.Lock()
        self._connection: psycopg.Connection[Any] | None = None
        self._held: set[int] = set()  # a session may take its own lock again, so this keeps threads apart
        self._heartbeat: threading.Thread | None = None

    def take(self, key: int, patience: float | None) -> bool:
        def attempt() -> bool:
            with self._using:
                if key in self._held or not self._call("pg_try_advisory_lock", key):
                    return False
                self._held.add(key)
                if not self._heartbeat:
                    self._heartbeat = threading.Thread(target=self._keep_alive, name="wellread-locks", daemon=True)
                    self._heartbeat.start()
                return True

        with self._connector.explained():
            return with_retries(attempt, patience)

    def release(self, key: int) -> None:
        with self._using:
            self._held.discard(key)
            try:
                if self._connection:
                    self._call("pg_advisory_unlock", key)
            except psycopg.Error as error:
                log.debug("The lock went with its session: %s", error)

    def _call(self, function: str, key: int) -> bool:
        try:
            if not self._connection:
                self._connection = self._connector.connect()
                self._connection.execute(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'")
                for each in self._held:  # one that another has taken meanwhile is lost; a run's lease shuts us out
                    self._connection.execute("SELECT pg_try_advisory_lock(%s)", [each])
            return bool(next(self._connection.execute(f"SELECT {function}(%s)", [key]))[0])
        except BaseException:
            self._disconnect()
            raise

    def _keep_alive(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            with self._using:
                try:
                    if not self._held:
                        self._heartbeat = None
                        self._disconnect()
                        return
                    self._call("abs", 0)
                except psycopg.Error as error:
                    log.debug("The locks are taken again once PostgreSQL answers: %s", error)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def close(self) -> None:
        with self._using:
            self._held.clear()
            self._disconnect()


class AdvisoryLock(Lock):
    def __init__(self, session: LockSession, key: int) -> None:
        self._session, self._key = session, key

    @contextmanager
    def attempted(self, seconds: float) -> Iterator[bool]:
        deadline, patience = time.monotonic() + seconds, None if seconds else 0  # an event loop may be the caller
        while not (acquired := self._session.take(self._key, patience)) and (
            seconds < 0 or time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)
        try:
            yield acquired
        finally:
            if acquired:
                self._session.release(self._key)
