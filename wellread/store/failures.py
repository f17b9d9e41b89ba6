"""SQLite's and the file system's errors, in words that a user can act on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
