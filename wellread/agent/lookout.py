"""Notices runs that were stopped from elsewhere. One query serves all the runs that this process is advancing."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wellread.errors import StoreError
from wellread.store import runs
from wellread.store.database import Database

log = logging.getLogger(__name__)
WATCH_SECONDS = 0.2


class Lookout:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._alarms: dict[Callable[[], object], int] = {}
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, run_id: int, alarm: Callable[[], object]) -> Iterator[None]:
        """`alarm` is called on another thread, again and again, while the run may have been stopped."""
        with self._lock:
            self._alarms[alarm] = run_id
            if not (self._thread and self._thread.is_alive()):  # a fork has none of its parent's threads
                self._thread = threading.Thread(target=self._watch, name="wellread-lookout", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                del self._alarms[alarm]

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                if not (watched := list(self._alarms.values())):
                    self._thread = None
                    return
            stopped = self._stopped(watched)
            with self._lock:
                for alarm, run_id in self._alarms.items():
                    if run_id in stopped:
                        alarm()

    def _stopped(self, watched: list[int]) -> set[int]:
        try:
            with self._database.reading() as connection:
                return runs.with_status(connection, watched, ("cancelled", "failed"))
        except StoreError as error:
            log.debug("Each run looks for itself, and reports this: %s", error)
            return set(watched)
