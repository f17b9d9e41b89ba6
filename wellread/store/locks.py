"""Locks between processes and threads. The system releases them when their holder dies."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from wellread.store.failures import explained

log = logging.getLogger(__name__)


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
