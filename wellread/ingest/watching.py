"""Keeping a collection in sync. A file event only prompts a scan, so a lost one costs time and no more."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import psutil
import watchfiles

from wellread.errors import MassDeletionError, WellreadError
from wellread.ingest import scan
from wellread.ingest.ingester import Ingester
from wellread.ingest.sync import Manifest, sync
from wellread.paths import Subtrees, ancestry
from wellread.results import IngestReport, Progress, Remark
from wellread.retrieval.encoders import Embedder

log = logging.getLogger(__name__)
QUIET_MS, LONGEST_BURST_MS = 150, 700  # an editor's save is several events
_SENDS_NO_EVENTS = re.compile(r"(?i)nfs|cifs|smb|fuse|9p|vboxsf|drvfs|virtiofs|afpfs|webdav|ceph|lustre|remote")
FRESH_SECONDS = 2.0  # the coarsest tick of a file system's clock: a second edit within it can keep the stamp
RETURN_SECONDS = 0.5  # some editors move a file away before they write it anew
RETRY_SECONDS = 30.0
STOP_SECONDS = 0.1
# The pause between polls: at least these seconds, and this many times what a walk takes.
WITH_EVENTS, WITHOUT_EVENTS = (2.0, 100), (1.0, 10)


class Watch:
    """Syncs a collection once, and then again whenever a snapshot of its files differs from the last."""

    def __init__(self, ingester: Ingester, name: str, paths: Sequence[str], stop: threading.Event) -> None:
        self._ingester, self._name, self._paths, self._stop = ingester, name, paths, stop
        self._changed = threading.Event()
        self._has_missed_events = False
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
                seen = self._take_snapshot()
                first = self._sync(allow_mass_delete, local_only, progress, allow_secrets)
                if collection := Manifest.of(self._ingester, self._name, with_documents=False).collection:
                    Embedder(collection.embedder, self._ingester.settings)  # so that no edit waits for it
                yield replace(first, changes=[])
                yield from self._follow(seen, first)
        finally:
            if self._listener:
                self._listener.close()

    def _follow(self, seen: _Snapshot, reported: IngestReport) -> Generator[IngestReport, None, None]:
        # A sync scans for itself, and may store a file that no snapshot saw. So one with news is followed by another.
        has_failed, had_news = False, True
        while True:
            had_event = self._wait(RETRY_SECONDS if has_failed else self._pause(seen))
            try:
                snapshot = self._take_snapshot()
                if snapshot == seen and not (has_failed or had_news):
                    continue
                if not had_event and snapshot.stamps != seen.stamps and not self._changed.wait(RETURN_SECONDS):
                    self._has_missed_events = True
                if seen.stamps.keys() - snapshot.stamps.keys():
                    self._stop.wait(RETURN_SECONDS)
                    snapshot = self._take_snapshot()
                seen = snapshot
                has_failed = False
                report = self._sync() if snapshot.roots else IngestReport()
            except WellreadError as error:
                has_failed = not isinstance(error, MassDeletionError)  # only a change can mend that
                report = IngestReport(problems=[Remark(min(seen.roots, default=self._name), str(error))])
            had_news = bool(report.changes) or _remarks(report) != _remarks(reported)
            if had_news:
                yield (reported := report)

    def _sync(
        self,
        allow_mass_delete: bool = False,
        local_only: bool | None = None,
        progress: Callable[[Progress], None] | None = None,
        allow_secrets: bool = False,
    ) -> IngestReport:
        def stop_or_report(so_far: Progress) -> None:
            if self._stop.is_set():
                raise _Stopped
            if progress:
                progress(so_far)

        return sync(
            self._ingester, self._name, self._paths, allow_mass_delete, local_only, stop_or_report, allow_secrets
        )

    def _pause(self, seen: _Snapshot) -> float:
        needs_polling = self._has_missed_events or not self._listener or self._listener.needs_polling
        least, times = WITHOUT_EVENTS if needs_polling else WITH_EVENTS
        return least if seen.fresh else max(least, times * seen.seconds)

    def _wait(self, seconds: float) -> bool:
        """Whether an event ended the wait."""
        until = time.monotonic() + seconds
        while not self._stop.is_set():
            if self._changed.wait(STOP_SECONDS):
                self._changed.clear()
                return True
            if time.monotonic() >= until:
                return False
        raise _Stopped

    def _take_snapshot(self) -> _Snapshot:
        started, now = time.monotonic(), time.time()
        manifest = Manifest.of(self._ingester, self._name, with_documents=False)
        scanned = manifest.scan_files(self._paths)
        roots = {root.path: _inode_of_folder(root.path) for root in scanned.roots}
        index = manifest.collection and (
            manifest.collection.key,
            manifest.collection.generation,
        )  # a restore changes it
        snapshot = _Snapshot(
            {path: found.stamp for path, found in scanned.files.items()},
            {path for path, found in scanned.files.items() if abs(now - found.modified) < FRESH_SECONDS},
            roots,
            (scanned.missing, {*scanned.problems, *scanned.secrets}, manifest.removals, index),
            time.monotonic() - started,
        )
        if roots != self._listening_to:
            if self._listener:
                self._listener.close()
            self._listener, self._listening_to = Listener(roots, manifest.own_folders, self._changed), roots
        return snapshot


@dataclass(frozen=True)
class _Snapshot:
    """All that decides what a sync would do. `seconds` is how long the scan took."""

    stamps: dict[str, str]
    fresh: set[str]
    roots: dict[str, int | None]  # with their inodes, since events follow a folder and not its name
    rest: tuple[object, ...]
    seconds: float = field(compare=False)


class _Stopped(Exception):
    """`stop` was set during a sync."""


def _remarks(report: IngestReport) -> tuple[list[Remark], ...]:
    return report.problems, report.warnings, report.secrets, report.stored_secrets


def _inode_of_folder(path: str) -> int | None:
    try:
        return os.stat(os.path.join(path, os.curdir)).st_ino
    except OSError:
        return None  # a file, or missing


class Listener:
    """Sets `changed` when something may have changed under these roots."""

    def __init__(self, roots: Collection[str], own_folders: set[str], changed: threading.Event) -> None:
        self._roots = set(roots)
        self._own = Subtrees(own_folders)
        self._changed = changed
        self._ancestors = {folder for root in roots for folder in ancestry(root)}
        self._ended = threading.Event()
        self.needs_polling = _any_remote(roots)
        folders = {root for root in roots if os.path.isdir(root)}
        # Only the parent folder gets events for a file that is saved anew, or a root that is replaced or comes back.
        above = {next(filter(os.path.isdir, ancestry(os.path.dirname(root))), root) for root in roots}
        self._threads = [
            threading.Thread(target=self._listen, args=(paths, recursive), name="wellread-events", daemon=True)
            for paths, recursive in ((folders, True), (above, False))
            if paths
        ]
        for thread in self._threads:
            thread.start()

    def _listen(self, paths: set[str], recursive: bool) -> None:
        try:
            bursts = watchfiles.watch(
                *paths,
                watch_filter=lambda _, path: self._matters(path),
                recursive=recursive,
                step=QUIET_MS,
                debounce=LONGEST_BURST_MS,
                stop_event=self._ended,
                rust_timeout=2 * QUIET_MS,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            )
            for number, burst in enumerate(bursts):
                if burst or not number:  # the first stands for changes made before the listening began
                    self._changed.set()
        except (OSError, RuntimeError, UnicodeError) as error:
            log.info("The file system sends no events (%s), so the folders are polled.", error)
            self.needs_polling = True
            self._changed.set()

    def _matters(self, path: str) -> bool:
        if path in self._ancestors:
            return True
        for each in ancestry(path):
            if each in self._roots:
                return path not in self._own
            name = os.path.basename(each)
            if scan.reason_by_name(name) and name not in scan.IGNORE_FILES:
                return False
        return False

    def close(self) -> None:
        self._ended.set()
        for thread in self._threads:
            thread.join()


def _any_remote(roots: Collection[str]) -> bool:
    mounts = {each.mountpoint: f"{each.fstype} {each.opts}" for each in psutil.disk_partitions(all=True)}
    kinds = (next((mounts[each] for each in ancestry(root) if each in mounts), "") for root in roots)
    return any(map(_SENDS_NO_EVENTS.search, kinds)) or any(root.startswith("\\\\") for root in roots)
