"""`serve --watch`: a thread for each collection that has folders."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wellread.errors import WellreadError
from wellread.ingest.watching import RETRY_SECONDS
from wellread.results import Remark
from wellread.server.state import AppState
from wellread.store import collections

log = logging.getLogger(__name__)
LOOK_SECONDS = 2


@contextmanager
def watching(hub: AppState, paths: Sequence[str]) -> Iterator[None]:
    """`paths` are added to the server's own collection. Collections that are made later are followed too."""
    stop, threads = threading.Event(), dict[str, threading.Thread]()

    def begin(name: str, added: Sequence[str] = ()) -> None:
        threads[name] = threading.Thread(target=_follow, args=(hub, name, added, stop), name="wellread-watch")
        threads[name].start()

    def look_out() -> None:
        pause = 0.0
        while not stop.wait(pause):
            pause = LOOK_SECONDS
            try:
                with hub.database.reading() as connection:
                    fed = [
                        each.name for each in collections.every(connection) if collections.roots_of(connection, each)
                    ]
            except WellreadError as error:
                log.warning("New collections cannot be looked for: %s", error)
                fed, pause = [], RETRY_SECONDS
            for name in set(fed) - threads.keys():
                begin(name)

    if paths:
        begin(hub.settings.collection, paths)
    lookout = threading.Thread(target=look_out, name="wellread-watch")
    lookout.start()
    try:
        yield
    finally:
        stop.set()
        lookout.join()
        for thread in threads.values():
            thread.join()


def _follow(hub: AppState, name: str, added: Sequence[str], stop: threading.Event) -> None:
    told: set[Remark] = set()
    while not stop.is_set():
        try:
            for report in hub.library.watch(*added, collection=name, stop=stop):
                if any(counts := (report.added, report.updated, report.removed)):
                    log.info("Collection %s: %d added, %d updated, %d removed.", name, *counts)
                remarks = {*report.problems, *report.secrets, *report.stored_secrets}
                for problem in sorted(remarks - told):
                    log.warning("Problem: %s: %s", problem.path, problem.reason)
                told = remarks
                if added:  # they are among its roots now
                    added = ()
                    break
        except Exception as error:  # the server goes on, and so must the watch
            is_expected = isinstance(error, WellreadError)
            log.warning("Collection %s was not synced: %s It is tried again.", name, error, exc_info=not is_expected)
            stop.wait(RETRY_SECONDS)
