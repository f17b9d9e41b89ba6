"""The record, whichever engine keeps it: its transactions, its locks, and its errors in a user's words."""

import json
import logging
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.exc import DBAPIError

from wellread.errors import StoreError

_SPACE = "Free some disk space and run the command again; all that was saved before is intact."
_ACCESS = "Check that you may write to its folder, or choose another home with --home."
_REMEDIES = {
    sqlite3.SQLITE_FULL: _SPACE,
    sqlite3.SQLITE_IOERR: f"The disk may be full. {_SPACE}",
    sqlite3.SQLITE_BUSY: "Another process is holding it; try again when that has finished.",
    sqlite3.SQLITE_CANTOPEN: _ACCESS,
    sqlite3.SQLITE_READONLY: _ACCESS,
}
log = logging.getLogger(__name__)
T = TypeVar("T")
Transaction = AbstractContextManager[sa.Connection]
BUSY_SECONDS = 120
RECORD_FILE = "wellread.db"  # in a home, and in a backup
STAGE = "restoring"  # the folder of a home in which a restore unpacks its backup
as_json = partial(json.dumps, ensure_ascii=False)
MAY_WRITE = sa.func.pg_try_advisory_xact_lock_shared(sa.bindparam("write_lock", type_=sa.BigInteger))
upgrading = threading.Lock()  # Alembic keeps its context in module globals


class Lock(ABC):
    @abstractmethod
    def attempted(self, seconds: float) -> AbstractContextManager[bool]:
        """Holds the lock if it comes free in time, and tells whether it did. Below 0, it waits for ever."""

    @contextmanager
    def held(self, waiting_message: str | None = None) -> Iterator[None]:
        with self.attempted(1) as acquired:
            if acquired:
                yield
                return
        if waiting_message:
            log.info(waiting_message)
        with self.attempted(-1):
            yield

    def discard(self) -> None:  # noqa: B027  only a file leaves something behind
        """Only for a lock that guards nothing any more: whoever holds the old one excludes no one."""


class Database(ABC):
    home: Path  # for what is derived from the record
    place: str  # as messages name it, with no password
    is_shared = False  # whether other machines, with homes of their own, may use it

    @abstractmethod
    def reading(self) -> Transaction:
        """One snapshot, which never waits for a writer."""

    @abstractmethod
    def writing(self, only: str | None = None) -> Transaction:
        """One transaction, with no other writer beside it.

        `only` names the rows that it touches, such as one run's. Writers that name others may then go on at once.
        """

    def writing_at_once(self) -> Transaction:
        """As `writing`, but it raises Busy where that might wait."""
        raise Busy

    def try_to_write(self, statement: sa.Executable, values: Mapping[str, object]) -> bool:
        """Commit one statement in one round trip, where that saves time. `MAY_WRITE` must be in its condition.

        On False, use `writing`, which waits for its turn and reports any fault. Then the statement changed no row,
        unless its connection broke just as it was committed.
        """
        return False

    @abstractmethod
    def lock(self, name: str) -> Lock: ...

    @abstractmethod
    def scrub(self) -> list[str]:
        """Leave no deleted byte in the files. Gives notices of those that are out of reach."""

    def left_behind(self) -> list[str]:
        """A notice of the home's own record, if this one has taken its place."""
        return []

    def shrink(self) -> int:
        """Give unused space back to the disk, and tell how many bytes that was."""
        return 0

    @abstractmethod
    def close(self) -> None: ...


class HomeLock(Lock):
    """Among the processes of one home."""

    def __init__(self, home: Path, name: str) -> None:
        self._file = home / "locks" / f"{name}.lock"

    def discard(self) -> None:
        with explained(self._file), suppress(PermissionError):  # Windows keeps a file that another has open
            self._file.unlink(missing_ok=True)

    @contextmanager
    def attempted(self, seconds: float) -> Iterator[bool]:
        lock = FileLock(self._file, timeout=seconds)  # a new one each time, so that threads exclude each other too
        with explained(self._file):
            self._file.parent.mkdir(exist_ok=True)
            try:
                lock.acquire(poll_interval=0.01)
            except Timeout:
                lock.release()
        try:
            yield lock.is_locked
        finally:
            lock.release()


class Busy(Exception):
    """Someone else is writing, and the caller would not wait. Nothing was begun."""


def code_of(error: Exception) -> int:
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF  # the high bytes only add detail


@contextmanager
def explained(file: Path, if_damaged: str = "") -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        remedy = _REMEDIES.get(code_of(error), if_damaged)
        raise StoreError(f"{file} cannot be used: {cause}. {remedy}".strip()) from error
    except OSError as error:
        raise StoreError(
            f"{file} cannot be written: {error.strerror or error}. "
            "Check that the home is a folder that you may write to, on a disk with free space."
        ) from error


def slices(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for one statement's parameters."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
