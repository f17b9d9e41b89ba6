"""The file system's events. They only say that a walk is worth making now, so a lost one costs time and no more."""

import logging
import os
import re
import threading
from collections.abc import Collection

import psutil
import watchfiles

from wellread.ingest import skipping
from wellread.paths import Subtrees, ancestry

log = logging.getLogger(__name__)
QUIET_MS, LONGEST_BURST_MS = 150, 700  # an editor's save is several events
_SENDS_NO_EVENTS = re.compile(r"(?i)nfs|cifs|smb|fuse|9p|vboxsf|drvfs|virtiofs|afpfs|webdav|ceph|lustre|remote")


class Listener:
    """Sets `heard` when something may have changed under these roots."""

    def __init__(self, roots: Collection[str], own_folders: set[str], heard: threading.Event) -> None:
        self._roots, self._own, self._heard = set(roots), Subtrees(own_folders), heard
        self._ways = {folder for root in roots for folder in ancestry(root)}
        self._ended = threading.Event()
        self.is_deaf = _any_remote(roots)
        folders = {root for root in roots if os.path.isdir(root)}
        # The folder above hears of a file that is saved anew, and of a root that is replaced or comes back.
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
                if burst or not number:  # what changed before the listening began was not heard
                    self._heard.set()
        except (OSError, RuntimeError, UnicodeError) as error:
            log.info("The file system sends no events (%s), so the folders are polled.", error)
            self.is_deaf = True
            self._heard.set()

    def _matters(self, path: str) -> bool:
        if path in self._ways:
            return True
        for each in ancestry(path):
            if each in self._roots:
                return path not in self._own
            name = os.path.basename(each)
            if skipping.reason_by_name(name) and name not in skipping.IGNORE_FILES:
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
