"""Reaching PostgreSQL: its address, its outages, and its errors in words that a user can act on."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from wellread.errors import StoreError, UsageError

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


def is_outage(error: Exception) -> bool:
    cause = getattr(error, "orig", error)
    if isinstance(cause, errors.IdleInTransactionSessionTimeout):
        return True
    if not isinstance(cause, psycopg.OperationalError):
        return False
    return cause.sqlstate.startswith(("08", "57P", "53300")) if cause.sqlstate else not _REFUSALS.search(str(cause))


def patiently(attempt: Callable[[], T], seconds: float | None = None) -> T:
    deadline, pause = time.monotonic() + (OUTAGE_SECONDS if seconds is None else seconds), 0.0
    while True:
        try:
            return attempt()
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            if not is_outage(error) or (pause and time.monotonic() > deadline):
                raise
        time.sleep(pause)  # none at first, since mostly only that connection was stale
        pause = min(2 * pause + 0.05, 1)


class Link:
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
