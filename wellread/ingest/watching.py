"""Keeping a collection in sync: walk at each event and now and then, and sync when the walk has changed."""

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from wellread.errors import MassDeletionError, WellreadError
from wellread.ingest.holdings import Holdings
from wellread.ingest.listening import Listener
from wellread.ingest.sync import sync
from wellread.ingest.workbench import Workbench
from wellread.results import IngestReport, Progress, Remark
from wellread.retrieval.encoders import Embedder

FRESH_SECONDS = 2.0  # the coarsest tick of a file system's clock: a second edit within it can keep the stamp
RETURN_SECONDS = 0.5  # some editors move a file away before they write it anew
RETRY_SECONDS = 30.0
STOP_SECONDS = 0.1
# The pause between polls: at least these seconds, and this many times what a walk takes.
WITH_EVENTS, WITHOUT_EVENTS = (2.0, 100), (1.0, 10)


class _Stopped(Exception):
    """`stop` was set during a sync."""


@dataclass(frozen=True)
class _Sight:
    """All that decides what a sync would do."""

    stamps: dict[str, str]
    fresh: set[str]
    roots: dict[str, int | None]  # with their inodes, since events follow a folder and not its name
    rest: tuple[object, ...]
    seconds: float = field(compare=False)


class Watch:
    def __init__(self, bench: Workbench, name: str, paths: Sequence[str], stop: threading.Event) -> None:
        self._bench, self._name, self._paths, self._stop = bench, name, paths, stop
        self._heard, self._has_missed = threading.Event(), False
        self._listener: Listener | None = None
        self._listening_to: dict[str, int | None] = {}

    def reports(
        self,
        allow_mass_delete: bool,
        local_only: bool | None,
        progress: Callable[[Progress], None] | None,
        allow_secrets: bool,
    ) -> Generator[IngestReport, None, None]:
        try:
            with suppress(_Stopped):
                seen = self._look()
                first = self._sync(allow_mass_delete, local_only, progress, allow_secrets)
                if collection := Holdings.of(self._bench, self._name, with_documents=False).collection:
                    Embedder(collection.embedder, self._bench.settings)  # so that no edit waits for it
                yield replace(first, changes=[])
                yield from self._follow(seen, first)
        finally:
            if self._listener:
                self._listener.close()

    def _follow(self, seen: _Sight, told: IngestReport) -> Generator[IngestReport, None, None]:
        # A sync walks for itself, and may have met a file that was gone again by the next look. So it looks again.
        has_failed, had_news = False, True
        while True:
            was_heard = self._wait(RETRY_SECONDS if has_failed else self._pause(seen))
            try:
                sight = self._look()
                if sight == seen and not (has_failed or had_news):
                    continue
                if not was_heard and sight.stamps != seen.stamps and not self._heard.wait(RETURN_SECONDS):
                    self._has_missed = True
                if seen.stamps.keys() - sight.stamps.keys():
                    self._stop.wait(RETURN_SECONDS)
                    sight = self._look()
                seen, has_failed = sight, False
                report = self._sync() if sight.roots else IngestReport()
            except WellreadError as error:
                has_failed = not isinstance(error, MassDeletionError)  # only a change can mend that
                report = IngestReport(problems=[Remark(min(seen.roots, default=self._name), str(error))])
            had_news = bool(report.changes) or _remarks(report) != _remarks(told)
            if had_news:
                yield (told := report)

    def _sync(
        self,
        allow_mass_delete: bool = False,
        local_only: bool | None = None,
        progress: Callable[[Progress], None] | None = None,
        allow_secrets: bool = False,
    ) -> IngestReport:
        def go_on(so_far: Progress) -> None:
            if self._stop.is_set():
                raise _Stopped
            if progress:
                progress(so_far)

        return sync(self._bench, self._name, self._paths, allow_mass_delete, local_only, go_on, allow_secrets)

    def _pause(self, seen: _Sight) -> float:
        is_deaf = self._has_missed or not self._listener or self._listener.is_deaf
        least, times = WITHOUT_EVENTS if is_deaf else WITH_EVENTS
        return least if seen.fresh else max(least, times * seen.seconds)

    def _wait(self, seconds: float) -> bool:
        """Whether an event ended the wait."""
        until = time.monotonic() + seconds
        while not self._stop.is_set():
            if self._heard.wait(STOP_SECONDS):
                self._heard.clear()
                return True
            if time.monotonic() >= until:
                return False
        raise _Stopped

    def _look(self) -> _Sight:
        started, now = time.monotonic(), time.time()
        holdings = Holdings.of(self._bench, self._name, with_documents=False)
        survey = holdings.survey(self._paths)
        roots = {root.path: _inode_of_folder(root.path) for root in survey.roots}
        index = holdings.collection and (holdings.collection.key, holdings.collection.generation)  # a restore moves it
        sight = _Sight(
            {path: found.stamp for path, found in survey.files.items()},
            {path for path, found in survey.files.items() if abs(now - found.modified) < FRESH_SECONDS},
            roots,
            (survey.missing, {*survey.problems, *survey.secrets}, holdings.removals, index),
            time.monotonic() - started,
        )
        if roots != self._listening_to:
            if self._listener:
                self._listener.close()
            self._listener, self._listening_to = Listener(roots, holdings.own_folders, self._heard), roots
        return sight


def _remarks(report: IngestReport) -> tuple[list[Remark], ...]:
    return report.problems, report.warnings, report.secrets, report.stored_secrets


def _inode_of_folder(path: str) -> int | None:
    try:
        return os.stat(os.path.join(path, os.curdir)).st_ino
    except OSError:
        return None  # a file, or missing
