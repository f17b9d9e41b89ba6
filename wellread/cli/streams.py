"""The standard streams. Documents and file names are not trusted to drive a terminal."""

import codecs
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TextIO

_ESCAPE_SEQUENCE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|(?:\x1b\]|\x9d)[^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"  # with text-direction overrides
_UNSAFE = re.compile(f"{_ESCAPE_SEQUENCE}|{_CONTROL}")


def printable(text: str) -> str:
    return _UNSAFE.sub("", text)


def note(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except BrokenPipeError:  # the work goes on though no one reads its notes
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """For one whose reader has gone. Python would fail again when it flushes the stream at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def input_lines() -> Iterator[str]:
    """Each line as soon as it arrives. Input is UTF-8, or UTF-16 with its mark, whatever the locale says."""
    decoder, pending = None, ""
    while data := sys.stdin.buffer.readline():
        if decoder is None:
            is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("replace")
        *lines, pending = (pending + decoder.decode(data)).split("\n")
        yield from (line.strip() for line in lines)
    if pending.strip():
        yield pending.strip()


class Streamer:
    """Prints text as it arrives, and ends the line."""

    def __init__(self) -> None:
        self.text = ""

    def write(self, text: str) -> None:
        self.text += text
        print(printable(text), end="", flush=True)

    def end_line(self) -> None:
        if self.text and not self.text.endswith("\n"):
            print(flush=True)
        self.text = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end_line()


@contextmanager
def output_diverted() -> Iterator[None]:
    """What an agent's file, its tools or their programs print goes to standard error, apart from the result."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_debugging = logging.getLogger("wellread").isEnabledFor(logging.DEBUG)
        note(self.format(record) if is_debugging else record.getMessage())  # no traceback without --debug
