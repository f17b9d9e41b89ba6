"""Input, output and progress. Documents and file names are not trusted to drive a terminal."""

import codecs
import datetime
import getpass
import json
import logging
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self, TextIO

from wellread.errors import UsageError

if TYPE_CHECKING:
    from rich.text import Text

    from wellread.results import Progress

Json = dict[str, Any]
Lines = Iterable["Text"]
WIDEST = 100
NARROWEST_COLUMN = 14  # a table that cannot give each column this much is printed row by row
INDENT = "    "
STALLED_SECONDS = 2  # as on one long file, where an estimate of the time left would only grow
SECONDS_BETWEEN_LINES = 15

_ESCAPE_SEQUENCE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|(?:\x1b\]|\x9d)[^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"  # with text-direction overrides
_UNSAFE = re.compile(f"{_ESCAPE_SEQUENCE}|{_CONTROL}")
_ROWS = re.compile(r"(?m)((?:^ *\|.*\n)*^ *\|.*)")  # lines that may be a Markdown table


def printable(text: str) -> str:
    return _UNSAFE.sub("", text)


def note(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except BrokenPipeError:  # the work goes on though no one reads its notes
        discard(sys.stderr)


def note_all(notices: Iterable[str]) -> None:
    for notice in notices:
        note(f"Note: {notice}")


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_debugging = logging.getLogger("wellread").isEnabledFor(logging.DEBUG)
        note(self.format(record) if is_debugging else record.getMessage())  # no traceback without --debug


def discard(stream: TextIO) -> None:
    """For one whose reader has gone. Python would fail again when it flushes the stream at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


class Streamer:
    """Prints text as it arrives, and ends the line. On a terminal, a table waits for its last row."""

    def __init__(self) -> None:
        self.text = ""
        self._printed = 0

    def write(self, text: str) -> None:
        self.text += text
        end = len(self.text)
        if sys.stdout.isatty():
            for rows in _ROWS.finditer(self.text, self._printed):
                if self.text[rows.end() :].rstrip(" ") in ("", "\n"):
                    end = rows.start()
        self._print_up_to(end)

    def end_line(self) -> None:
        self._print_up_to(len(self.text))
        if self.text and not self.text.endswith("\n"):
            print(flush=True)
        self.text, self._printed = "", 0

    def _print_up_to(self, end: int) -> None:
        parts, self._printed = _ROWS.split(printable(self.text[self._printed : end])), end
        if sys.stdout.isatty():
            parts[1::2] = [_drawn_table(each, "") or each for each in parts[1::2]]
        print("".join(parts), end="", flush=True)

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


def display(lines: Lines) -> None:
    from rich.console import Console

    console = Console(highlight=False, soft_wrap=True)  # paths are never broken, so they stay clickable
    for line in lines:
        console.print(line)


def styled(*parts: str | tuple[str, str]) -> "Text":
    """A line of texts and (text, style) pairs. They are never read as markup, and lose their control characters."""
    from rich.text import Text

    return Text.assemble(
        *(printable(part) if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts)
    )


def wrapped(text: str, indent: str = "") -> str:
    from rich.cells import chop_cells
    from rich.console import Console

    console = Console()
    width = max(min(console.width, WIDEST) - len(indent), 20) if console.is_terminal or indent else 10**6
    lines = []
    for paragraph in printable(text).split("\n"):
        lines += textwrap.wrap(paragraph, width, break_on_hyphens=False) or [""]
    return "\n".join(indent + piece for line in lines for piece in chop_cells(line, width) or [""])


def with_tables(text: str, indent: str = "") -> str:
    """As `wrapped`, with each Markdown table in columns. An answer that goes to a file or a program stays Markdown."""
    if not (indent or sys.stdout.isatty()):
        return wrapped(text)
    shown = []
    for is_rows, lines in groupby(printable(text).split("\n"), lambda line: bool(_ROWS.match(line))):
        part = "\n".join(lines)
        shown.append((is_rows and _drawn_table(part, indent)) or wrapped(part, indent))
    return "\n".join(shown)


def _drawn_table(markdown: str, indent: str) -> str | None:
    """None if it is no table, or if a row has more cells than the header, which Markdown would drop."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    tree = SyntaxTreeNode(MarkdownIt("zero").enable("table").parse(markdown))
    rows = [[cell.children[0].content for cell in row.children] for row in tree.walk() if row.type == "tr"]
    if not rows or re.findall(r"\w+", " ".join(map(" ".join, rows))) != re.findall(r"\w+", markdown):
        return None
    head, *body = rows
    width = Console().width - len(indent)
    if body and sum(min(max(map(len, column)), NARROWEST_COLUMN) + 3 for column in zip(*rows, strict=True)) > width:
        records = ("\n".join(f"{name}: {cell}" for name, cell in zip(head, row, strict=True)) for row in body)
        return wrapped("\n\n".join(records), indent)
    named = (Column(styled(name), overflow="fold") for name in head)
    table = Table(*named, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in body:
        table.add_row(*map(styled, row))
    lines = Console(width=max(width, 20)).render_lines(table, pad=False)
    return "\n".join(indent + "".join(each.text for each in line).rstrip() for line in lines)


def columns(rows: Sequence[Sequence[str]], colours: Mapping[str, str] = {}) -> Lines:
    """The first row is the header. `colours` gives a style to the cells that have certain texts."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = zip(row, widths, strict=True)
        line = styled(*((cell.ljust(width + 2), colours.get(cell, "") if number else "bold") for cell, width in cells))
        line.rstrip()
        yield line


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def preview(text: str, most: int = 320) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def one_line(text: str, most: int = 320) -> str:
    return preview(" ".join(text.split()), most)


def local_time(at: str, timespec: str = "minutes") -> str:
    return datetime.datetime.fromisoformat(at).astimezone().replace(tzinfo=None).isoformat(" ", timespec)


@contextmanager
def progress_display(unit: str = "files") -> Iterator[Callable[["Progress"], None]]:
    """On standard error: a bar on a terminal, and an occasional line in a log."""
    meter = _ProgressMeter(unit)
    if not sys.stderr.isatty():
        yield meter.log
        return
    from rich import progress as bars
    from rich.console import Console

    parts = bars.SpinnerColumn(), bars.BarColumn(30), bars.TextColumn("{task.description}")
    with bars.Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(f"Looking at the {unit}", total=None)
        yield lambda now: bar.update(task, total=1, completed=now.fraction, description=meter.describe(now))


class _ProgressMeter:
    """Starts at the first finished work, so that loading a model does not count toward the rate."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._first: Progress | None = None
        self._is_embedding = False
        self._fraction = 0.0
        self._started_at = self._logged_at = self._moved_at = time.monotonic()

    def describe(self, now: "Progress") -> str:
        if not now.embedding:
            return self._rate(now)
        if not self._is_embedding:
            self._unit, self._first, self._is_embedding = "chunks", None, True
        return f"All files can be searched. Embedding {self._rate(now.embedding)}"

    def _rate(self, now: "Progress") -> str:
        if self._first is None and now.fraction:
            self._first = now
            self._started_at = time.monotonic()
        counts = f"{now.done:,}/{now.total:,} {self._unit}"
        if now.fraction != self._fraction:
            self._fraction, self._moved_at = now.fraction, time.monotonic()
        is_stalled = time.monotonic() - self._moved_at > STALLED_SECONDS
        if self._first is None or now.fraction <= self._first.fraction or is_stalled:
            return counts
        seconds = max(time.monotonic() - self._started_at, 0.001)
        left = datetime.timedelta(seconds=round(seconds * (1 - now.fraction) / (now.fraction - self._first.fraction)))
        return f"{counts}, {(now.done - self._first.done) / seconds:.1f} {self._unit}/s, {left} left"

    def log(self, now: "Progress") -> None:
        line = self.describe(now)
        if time.monotonic() - self._logged_at >= SECONDS_BETWEEN_LINES:
            note(line)
            self._logged_at = time.monotonic()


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


def reply_to_each_line(reply_to: Callable[[str], Json], empty_reply: Callable[[str], Json]) -> int:
    """Every line of input gets a line of JSON, also a bad one, so that a caller never falls out of step."""
    status = 0
    for line in input_lines():
        try:
            print_json(reply_to(line))
        except UsageError as error:
            print_json(empty_reply(line) | {"error": str(error)})
            status = 1 if line else status
    return status


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


class Prompter:
    """Reads what a person types, or the lines of a pipe. Raises EOFError at the end."""

    def __init__(self, history: Sequence[str] = ()) -> None:
        self._lines = input_lines()
        self._session = None
        if is_interactive():
            from prompt_toolkit import PromptSession
            from prompt_toolkit.history import InMemoryHistory

            self._session = PromptSession[str](history=InMemoryHistory(history))

    def message(self) -> str:
        return self._session.prompt("> ") if self._session else self._next_line()

    def ask(self, question: str, *, secret: bool = False) -> str:
        """The reply stays out of the history, and a secret one off the screen."""
        if self._session:
            from prompt_toolkit import prompt

            return prompt(question, is_password=secret)
        note(question)
        return self._next_line()

    def choose(self, choices: Sequence[str], question: str = "") -> str | None:
        """The start of a choice is enough. None if the reply fits no choice."""
        typed = self.ask(f"{question} {', '.join(choices[:-1])} or {choices[-1]}: ".lstrip()).strip().lower()
        return next((each for each in choices if typed and each.startswith(typed)), None)

    def _next_line(self) -> str:
        try:
            return next(self._lines)
        except StopIteration:
            raise EOFError from None
        except KeyboardInterrupt:
            self._lines = input_lines()  # the interrupt has ended the generator
            raise


def discard_typeahead() -> None:
    """What was typed before something was shown is no decision on it."""
    if is_interactive():
        from prompt_toolkit.application import get_app_session
        from prompt_toolkit.input.typeahead import clear_typeahead

        keyboard = get_app_session().input
        clear_typeahead(keyboard)
        with keyboard.raw_mode():
            while keyboard.read_keys():
                pass


def login_name() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None
