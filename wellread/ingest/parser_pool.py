"""Parsers run in worker processes under caps on time and memory, so that a crash or a hang costs one file."""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import fields, replace

from wellread.errors import WellreadError
from wellread.ingest.parser_process import ParseJob, ParseResult
from wellread.ingest.readers import suffix_of
from wellread.settings import ReaderSettings

log = logging.getLogger(__name__)
LOOK_SECONDS = 0.1
START_SECONDS = 120
MOST_IDLE_MB = 250  # a worker that a large file left larger is replaced
# -P and our own path: a json.py in the folder of documents must not be imported.
_START = "import sys; sys.path[:] = sys.argv[1:]; from wellread.ingest.parser_process import main; main()"


class Abandoned(Exception):
    """The ingest is stopping, and no one waits for this file."""


class ParserPool:
    """Each caller has a process to itself for one file. They start when they are first needed."""

    def __init__(self, settings: ReaderSettings) -> None:
        # Only these: the other settings hold keys, which a parser has no use for.
        self._settings = ReaderSettings(**{each.name: getattr(settings, each.name) for each in fields(ReaderSettings)})
        self._idle: list[_ParserProcess] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _end_all, self._idle)

    def read(
        self, data: bytes, path: str, reader: str | None, stop: threading.Event, *, allows_secrets: bool = False
    ) -> ParseResult:
        worker = self._take()
        try:
            outcome = worker.do(ParseJob(data, suffix_of(path), reader, self._settings, path, allows_secrets), stop)
        except BaseException:
            worker.end()
            raise
        if worker.is_usable() and worker.megabytes(with_children=False) <= MOST_IDLE_MB:
            with self._lock:
                self._idle.append(worker)
        else:
            worker.end()
        return outcome

    def _take(self) -> "_ParserProcess":
        with self._lock:
            while self._idle:
                if (worker := self._idle.pop()).is_usable():
                    return worker
                worker.end()
        return _ParserProcess()

    def rest(self, keep: int = 1) -> None:
        """One stays by default, so that the next saved edit or added text need not wait for a start."""
        with self._lock:
            spare = self._idle[keep:]
            del self._idle[keep:]
        _end_all(spare)


def _end_all(parsers: list["_ParserProcess"]) -> None:
    while parsers:
        parsers.pop().end()


class _ParserProcess:
    def __init__(self) -> None:
        self._parent, self._replies = os.getpid(), queue.SimpleQueue[ParseResult | None]()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *map(os.path.abspath, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for us to act on, and Tesseract ends with its group
            )
        except OSError as error:
            raise WellreadError(f"No process could be started to read files: {error}. Check free memory.") from error
        threading.Thread(target=self._listen, name="wellread-worker", daemon=True).start()
        with suppress(queue.Empty):
            if self._replies.get(timeout=START_SECONDS):
                return
        self.end()
        raise WellreadError("The process that reads files does not start. Run it again with --debug to see why.")

    def _listen(self) -> None:
        assert self._process.stdout
        try:
            # It ends between two replies, or is cut off in one.
            with self._process.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._replies.put(pickle.load(replies))
        finally:
            self._replies.put(None)

    def do(self, job: ParseJob, stop: threading.Event) -> ParseResult:
        assert self._process.stdin
        with suppress(OSError):  # it has died, which the replies show
            pickle.dump(job, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        latest, caps = ParseResult(), job.settings
        heard_at = weighed_at = time.monotonic()
        while not latest.is_done:
            if stop.is_set():
                raise Abandoned
            with suppress(queue.Empty):
                if not (reply := self._replies.get(timeout=LOOK_SECONDS)):
                    return self._crashed(latest)
                latest, heard_at = reply, time.monotonic()
            if time.monotonic() - heard_at > caps.max_read_seconds:
                return self._over(latest, "max_read_seconds", f"made no progress for {caps.max_read_seconds:g} s")
            if not latest.is_done and time.monotonic() - weighed_at >= LOOK_SECONDS:
                weighed_at = time.monotonic()
                if self.megabytes(with_children=True) > caps.max_read_mb:
                    return self._over(latest, "max_read_mb", f"took more than {caps.max_read_mb:,} MB of memory")
        return latest

    def _over(self, latest: ParseResult, setting: str, cause: str) -> ParseResult:
        self.end()
        problem = f"reading it {cause}; save it again, or raise WELLREAD_{setting.upper()}"
        return ParseResult((*latest.relied_on, setting), True, problem=problem)

    def _crashed(self, latest: ParseResult) -> ParseResult:
        self.end()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        problem = f"its reader crashed ({cause}); open it and save it again, or check free memory"
        return replace(latest, is_done=True, problem=problem, may_pass=True)

    def is_usable(self) -> bool:
        return self._parent == os.getpid() and self._process.poll() is None  # a fork must not share its parent's

    def megabytes(self, *, with_children: bool) -> float:
        import psutil

        size = 0
        with suppress(psutil.NoSuchProcess):  # one that has ended takes none
            process = psutil.Process(self._process.pid)
            for each in (process, *(process.children(recursive=True) if with_children else ())):
                size += each.memory_info().rss
        return size / 1e6

    def end(self) -> None:
        if self._parent != os.getpid():
            return
        if self._process.returncode is None:
            if sys.platform == "win32":
                self._process.kill()
            else:
                with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a dead group
                    os.killpg(self._process.pid, signal.SIGKILL)
        with suppress(OSError):  # what was not sent yet has nowhere to go
            assert self._process.stdin
            self._process.stdin.close()
        self._process.wait()
