"""The ingests that a server runs in the background."""

import logging
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from wellread.errors import WellreadError
from wellread.ingest.uploading import StoppedError
from wellread.library import Library
from wellread.results import IngestReport, Progress

log = logging.getLogger(__name__)
INGESTS_KEPT = 50


@dataclass
class IngestJob:
    """`status` is running, completed, stopped or failed."""

    id: str
    collection: str
    status: str = "running"
    progress: Progress | None = None
    report: IngestReport | None = None
    error: str | None = None


class IngestManager:
    """Ingests that run in the background. One that a stop cuts short goes on when it is asked for again."""

    def __init__(self, library: Library) -> None:
        self._library, self._lock = library, threading.Lock()
        self._all: list[IngestJob] = []
        self._stopping: set[str] = set()

    def every(self) -> list[IngestJob]:
        """Newest first."""
        return self._all[::-1]

    def start(
        self, collection: str, paths: Sequence[str], *, allow_mass_delete: bool = False, waits: bool = False
    ) -> IngestJob:
        """One that `waits` follows the collection's running ingest, and is not refused."""
        with self._lock:
            if not waits and any(each.collection == collection and each.status == "running" for each in self._all):
                raise WellreadError(f"An ingest of collection {collection} is running. Wait for it to end, or stop it.")
            ingest = IngestJob(secrets.token_hex(6), collection)
            self._all = [
                *(each for each in self._all[:-INGESTS_KEPT] if each.status == "running"),
                *self._all[-INGESTS_KEPT:],
                ingest,
            ]
        threading.Thread(
            target=self._run, args=(ingest, paths, allow_mass_delete), name="wellread-ingest", daemon=True
        ).start()
        return ingest

    def stop(self, id_: str) -> None:
        """It ends a moment later. What it has saved stays, and the next ingest goes on from there."""
        self._stopping.add(id_)

    def _run(self, ingest: IngestJob, paths: Sequence[str], allow_mass_delete: bool) -> None:
        def note(progress: Progress) -> None:
            ingest.progress = progress
            if ingest.id in self._stopping:
                raise StoppedError

        try:
            ingest.report = self._library.ingest(
                *paths, collection=ingest.collection, allow_mass_delete=allow_mass_delete, progress=note
            )
            ingest.status = "completed"
        except StoppedError:
            ingest.status = "stopped"
        except Exception as error:  # it is shown to whoever asks for the progress
            log.warning("Ingest %s failed: %s", ingest.id, error, exc_info=not isinstance(error, WellreadError))
            ingest.error, ingest.status = str(error), "failed"
        self._stopping.discard(ingest.id)
