"""Readers run in child processes under limits on time and memory, so that a crash or a hang costs one file.

`ParserPool.read` sends a job from the parent, and `serve` does it in the child.
"""

from __future__ import annotations

import faulthandler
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
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import Any, BinaryIO

from wellread.errors import UnreadableError, WellreadError
from wellread.ingest import secrets
from wellread.ingest.blocks import Document
from wellread.ingest.boxes import read_boxes
from wellread.ingest.readers import READERS, read_any, secrets_in, suffix_of
from wellread.ingest.readers.source import BESIDE, ReadUsage, Source
from wellread.settings import ReaderSettings

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1
START_SECONDS = 120
MOST_IDLE_MB = 250  # a process that stays larger than this after a file is replaced
QUICK_SECONDS = 0.01  # too short to grow much, and measuring the size would add a tenth
# -P and our own path: a json.py in the folder of documents must not be imported.
_START = "import sys; sys.path[:] = sys.argv[1:]; from wellread.ingest.parser_pool import serve; serve()"
HEARTBEAT_SECONDS = 0.1
ORPHAN_SECONDS = 30  # past the time limit. By then a parent that is alive has killed this process.
OnPreview = Callable[[Document], None]


@dataclass(frozen=True)
class ParseJob:
    data: bytes
    suffix: str
    reader: str | None  # None lets the content decide
    settings: ReaderSettings
    name: str = ""
    allows_secrets: bool = False
    function: Callable[[bytes], Any] | None = None  # called in place of a reader
    previews: bool = False


@dataclass(frozen=True)
class ParseResult:
    """A job's progress, or its end. If it is done with no document and no problem, the file was no document."""

    relied_on: tuple[str, ...] = ()  # the file's own reader comes first
    is_done: bool = False
    document: Document | None = field(default=None, repr=False)
    problem: str | None = None
    is_transient: bool = False  # the problem may not be the file's, so the next ingest tries again
    secret: str | None = None  # why it is a file of secrets
    secret_parts: tuple[tuple[str, str], ...] = ()
    value: Any = field(default=None, repr=False)  # of the job's function
    preview: Document | None = field(default=None, repr=False)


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
        self,
        data: bytes,
        path: str,
        reader: str | None,
        stop: threading.Event,
        *,
        allows_secrets: bool = False,
        on_preview: OnPreview | None = None,
    ) -> ParseResult:
        job = ParseJob(data, suffix_of(path), reader, self._settings, path, allows_secrets, previews=bool(on_preview))
        return self._run(job, stop, on_preview)

    def call(self, function: Callable[[bytes], Any], data: bytes) -> ParseResult:
        """Other work on a file's bytes, under the same limits. The function is pickled."""
        return self._run(ParseJob(data, "", None, self._settings, function=function), threading.Event())

    def _run(self, job: ParseJob, stop: threading.Event, on_preview: OnPreview | None = None) -> ParseResult:
        parser, started = self._take(), time.monotonic()
        try:
            result = parser.parse(job, stop, on_preview)
        except BaseException:
            parser.end()
            raise
        was_quick = time.monotonic() - started < QUICK_SECONDS
        if parser.is_usable() and (was_quick or parser.megabytes(with_children=False) <= MOST_IDLE_MB):
            with self._lock:
                self._idle.append(parser)
        else:
            parser.end()
        return result

    def _take(self) -> _ParserProcess:
        with self._lock:
            while self._idle:
                if (parser := self._idle.pop()).is_usable():
                    return parser
                parser.end()
        return _ParserProcess()

    def stop_idle(self, keep: int = 1) -> None:
        """End idle processes. One stays by default, so that the next saved edit or added text waits for no start."""
        with self._lock:
            spare = self._idle[keep:]
            del self._idle[keep:]
        _end_all(spare)


def _end_all(parsers: list[_ParserProcess]) -> None:
    while parsers:
        parsers.pop().end()


class _ParserProcess:
    """The parent's handle on one child."""

    def __init__(self) -> None:
        self._parent = os.getpid()
        self._replies = queue.SimpleQueue[ParseResult | None]()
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
            # The child may end between two replies, or in the middle of one.
            with self._process.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._replies.put(pickle.load(replies))
        finally:
            self._replies.put(None)

    def parse(self, job: ParseJob, stop: threading.Event, on_preview: OnPreview | None) -> ParseResult:
        assert self._process.stdin
        with suppress(OSError):  # it has died, which the replies show
            pickle.dump(job, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        latest = ParseResult()
        limits = job.settings
        heard_at = measured_at = time.monotonic()
        while not latest.is_done:
            if stop.is_set():
                raise Abandoned
            with suppress(queue.Empty):
                if not (reply := self._replies.get(timeout=POLL_SECONDS)):
                    return self._crashed(latest)
                if reply.preview and on_preview:
                    on_preview(reply.preview)
                latest, heard_at = reply, time.monotonic()
            if time.monotonic() - heard_at > limits.max_read_seconds:
                cause = f"made no progress for {limits.max_read_seconds:g} s"
                return self._over_limit(latest, "max_read_seconds", cause)
            if not latest.is_done and time.monotonic() - measured_at >= POLL_SECONDS:
                measured_at = time.monotonic()
                if self.megabytes(with_children=True) > limits.max_read_mb:
                    cause = f"took more than {limits.max_read_mb:,} MB of memory"
                    return self._over_limit(latest, "max_read_mb", cause)
        return latest

    def _over_limit(self, latest: ParseResult, setting: str, cause: str) -> ParseResult:
        self.end()
        problem = f"reading it {cause}; save it again, or raise WELLREAD_{setting.upper()}"
        return ParseResult((*latest.relied_on, setting), True, problem=problem)

    def _crashed(self, latest: ParseResult) -> ParseResult:
        self.end()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        problem = f"its reader crashed ({cause}); open it and save it again, or check free memory"
        return replace(latest, is_done=True, problem=problem, is_transient=True)

    def is_usable(self) -> bool:
        return self._parent == os.getpid() and self._process.poll() is None  # a fork must start its own

    def megabytes(self, *, with_children: bool) -> float:
        import psutil

        size = 0
        with suppress(psutil.NoSuchProcess):  # an ended process uses no memory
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


def serve() -> None:
    """The child's loop. It takes jobs on standard input, and ends when that closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a parser prints must not get among the replies
    logging.basicConfig(level=logging.ERROR)
    logging.getLogger("wellread").setLevel(logging.DEBUG)  # standard error is shown only under --debug
    _send(replies, ParseResult())
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        _send(replies, _parse(pickle.load(jobs), replies))
        faulthandler.cancel_dump_traceback_later()


def _parse(job: ParseJob, replies: BinaryIO) -> ParseResult:
    usage = ReadUsage(allows_secrets=job.allows_secrets)
    sent, sent_at = -1, 0.0

    def heartbeat() -> None:
        nonlocal sent, sent_at
        if len(usage.relied_on) > sent or time.monotonic() - sent_at > HEARTBEAT_SECONDS:
            sent, sent_at = len(usage.relied_on), time.monotonic()
            # This timer needs no GIL, so it also ends a parser that hangs in C after its parent was killed.
            faulthandler.dump_traceback_later(job.settings.max_read_seconds + ORPHAN_SECONDS, exit=True)
            _send(replies, ParseResult(tuple(usage.relied_on)))

    def preview(beginning: Document) -> None:
        _send(
            replies,
            ParseResult(tuple(usage.relied_on), preview=replace(beginning, blocks=read_boxes(beginning.blocks))),
        )

    usage.on_progress, usage.on_preview = heartbeat, preview if job.previews else None
    heartbeat()
    try:
        if job.function:
            return ParseResult(is_done=True, value=job.function(job.data))
        source = Source(job.data, job.suffix, job.settings, tally=usage, beside=partial(_beside, job, usage))
        document = read_any(source, READERS[job.reader] if job.reader else None)
        secret = secrets_in(source, document, job.name) if document else None
        if document and not (secret or job.allows_secrets) and secrets.has_a_stray_key(document.blocks):
            document.warnings.append(secrets.STRAY_KEY)
        if document:
            document.blocks = read_boxes(document.blocks)
        return ParseResult(tuple(usage.relied_on), True, document, secret=secret, secret_parts=tuple(usage.secrets))
    except UnreadableError as error:
        return ParseResult(tuple(usage.relied_on), True, problem=str(error))
    except MemoryError:
        problem = "there was not enough memory to read it; close other programs, or split the file"
        return ParseResult(tuple(usage.relied_on), True, problem=problem, is_transient=True)


def _beside(job: ParseJob, usage: ReadUsage, relative: str) -> bytes | None:
    from wellread.ingest import scan  # it imports the store, which would double the time that a parser takes to start

    usage.relied_on[BESIDE + relative] = None
    path, stamp = scan.file_beside(job.name, relative)
    if not stamp or scan.is_ignored(path, set()):
        return None
    try:
        return _load(path, stamp, job.settings.max_file_mb * 1_000_000)
    except OSError as error:
        raise UnreadableError(scan.explain(error)) from error


@lru_cache(maxsize=4)  # all the days of an export ask for the same few files
def _load(path: str, stamp: str, most_bytes: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(most_bytes)


def _send(replies: BinaryIO, result: ParseResult) -> None:
    replies.write(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
    replies.flush()
