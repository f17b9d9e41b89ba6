"""The process in which parsers run. It takes jobs on standard input, and ends when that closes."""

import faulthandler
import logging
import os
import pickle
import time
from dataclasses import dataclass, field
from typing import BinaryIO

from wellread.errors import UnreadableError
from wellread.ingest import secrets
from wellread.ingest.blocks import Document
from wellread.ingest.readers import READERS, read_any, secrets_in
from wellread.ingest.readers.source import ReadUsage, Source
from wellread.settings import ReaderSettings

HEARTBEAT_SECONDS = 0.1
ORPHAN_SECONDS = 30  # past the time limit. By then a parent that is alive has killed this process.


@dataclass(frozen=True)
class ParseJob:
    data: bytes
    suffix: str
    reader: str | None  # None lets the content decide
    settings: ReaderSettings
    name: str = ""
    allows_secrets: bool = False


@dataclass(frozen=True)
class ParseResult:
    """How far a job is. One that is done with no document and no problem was no document."""

    relied_on: tuple[str, ...] = ()  # the file's own reader comes first
    is_done: bool = False
    document: Document | None = field(default=None, repr=False)
    problem: str | None = None
    may_pass: bool = False  # the problem may not be the file's, so the next ingest tries again
    secret: str | None = None  # why it is a file of secrets
    secret_parts: tuple[tuple[str, str], ...] = ()


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a parser prints must not get among the replies
    logging.basicConfig(level=logging.ERROR)
    logging.getLogger("wellread").setLevel(logging.DEBUG)  # standard error is shown only under --debug
    _send(replies, ParseResult())
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        _send(replies, _do(pickle.load(jobs), replies))
        faulthandler.cancel_dump_traceback_later()


def _do(job: ParseJob, replies: BinaryIO) -> ParseResult:
    tally, told, told_at = ReadUsage(allows_secrets=job.allows_secrets), -1, 0.0

    def beat() -> None:
        nonlocal told, told_at
        if len(tally.relied_on) > told or time.monotonic() - told_at > HEARTBEAT_SECONDS:
            told, told_at = len(tally.relied_on), time.monotonic()
            # This timer needs no GIL, so it also ends a parser that hangs in C after its parent was killed.
            faulthandler.dump_traceback_later(job.settings.max_read_seconds + ORPHAN_SECONDS, exit=True)
            _send(replies, ParseResult(tuple(tally.relied_on)))

    tally.on_progress = beat
    beat()
    try:
        source = Source(job.data, job.suffix, job.settings, tally=tally)
        document = read_any(source, READERS[job.reader] if job.reader else None)
        secret = secrets_in(source, document, job.name) if document else None
        if document and not (secret or job.allows_secrets) and secrets.has_a_stray_key(document.blocks):
            document.warnings.append(secrets.STRAY_KEY)
        return ParseResult(tuple(tally.relied_on), True, document, secret=secret, secret_parts=tuple(tally.secrets))
    except UnreadableError as error:
        return ParseResult(tuple(tally.relied_on), True, problem=str(error))
    except MemoryError:
        problem = "there was not enough memory to read it; close other programs, or split the file"
        return ParseResult(tuple(tally.relied_on), True, problem=problem, may_pass=True)


def _send(replies: BinaryIO, outcome: ParseResult) -> None:
    replies.write(pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL))
    replies.flush()
