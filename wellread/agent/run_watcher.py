"""Notices what other processes do to runs. One query serves all the runs that this process advances or follows."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from wellread.errors import StoreError
from wellread.store import runs
from wellread.store.database import Database
from wellread.store.runs import Head

log = logging.getLogger(__name__)
WATCH_SECONDS = 0.2
FOLLOW_SECONDS = 0.05
Callback = Callable[[], object]  # called on another thread, and repeatedly for as long as there is news


@dataclass(frozen=True, eq=False)
class _Watch:
    ids: Collection[int]
    is_news: Callable[[Head], bool]
    callback: Callback
    seconds: float


class RunWatcher:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._watches: set[_Watch] = set()
        self._thread: threading.Thread | None = None

    def watching(self, run_id: int, callback: Callback) -> AbstractContextManager[None]:
        """Call back once the run has been cancelled or interrupted."""
        return self._registered(
            _Watch([run_id], lambda row: row.status in ("cancelled", "failed"), callback, WATCH_SECONDS)
        )

    def following(
        self, seen: Mapping[int, int], callback: Callback, *, each_event: bool
    ) -> AbstractContextManager[None]:
        """Call back for each new event, or only when a run stops. The caller keeps each run's last event in `seen`."""

        def is_news(row: Head) -> bool:
            return row.last_seq > seen[row.id] and (each_event or row.status != "running")

        return self._registered(_Watch(seen, is_news, callback, FOLLOW_SECONDS))

    @contextmanager
    def _registered(self, watch: _Watch) -> Iterator[None]:
        with self._lock:
            self._watches.add(watch)
            if not (self._thread and self._thread.is_alive()):  # a fork has none of its parent's threads
                self._thread = threading.Thread(target=self._watch, name="wellread-run-watcher", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._watches.remove(watch)

    def _watch(self) -> None:
        seconds = FOLLOW_SECONDS
        while True:
            time.sleep(seconds)
            with self._lock:
                if not (watched := {each: list(each.ids) for each in self._watches}):
                    self._thread = None
                    return
            rows = self._rows([id_ for ids in watched.values() for id_ in ids])
            with self._lock:
                for each in self._watches & watched.keys():
                    if rows is None or any(id_ in rows and each.is_news(rows[id_]) for id_ in watched[each]):
                        each.callback()
            seconds = min(each.seconds for each in watched)

    def _rows(self, ids: list[int]) -> dict[int, Head] | None:
        try:
            with self._database.reading() as connection:
                return runs.heads(connection, ids)
        except StoreError as error:
            log.debug("Each run looks for itself, and reports this: %s", error)
            return None
