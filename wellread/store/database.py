"""The record, whichever engine keeps it: transactions, and locks among all who share it."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from wellread.settings import Settings
from wellread.store.locks import Lock

T = TypeVar("T")
Transaction = AbstractContextManager[sa.Connection]
BUSY_SECONDS = 120
RECORD_FILE = "wellread.db"  # in a home, and in a backup
STAGE = "restoring"  # the folder of a home in which a restore unpacks its backup
as_json = partial(json.dumps, ensure_ascii=False)
upgrading = threading.Lock()  # Alembic keeps its context in module globals


class Busy(Exception):
    """Someone else is writing, and the caller would not wait. Nothing was begun."""


def slices(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for one statement's parameters."""
    for start in range(0, len(items), size):
        yield items[start : start + size]


class Database(ABC):
    home: Path  # for what is derived from the record
    place: str  # as messages name it, with no password
    is_shared = False  # whether other machines, with homes of their own, may use it

    @staticmethod
    def of(settings: Settings) -> "Database":
        if settings.database_url:
            from wellread.store.postgres import Postgres

            return Postgres(settings.database_url, settings.home)
        from wellread.store.sqlite import Sqlite

        return Sqlite(settings.home)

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
