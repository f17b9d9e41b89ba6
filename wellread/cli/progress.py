"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import datetime
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wellread.cli.streams import note
from wellread.results import Progress

SECONDS_BETWEEN_LINES = 15


class _Clock:
    """Starts at the first finished work, so that loading a model does not count toward the rate."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self._start: tuple[float, Progress] | None = None

    def describe(self, progress: Progress) -> str:
        if self._start is None and progress.fraction:
            self._start = time.monotonic(), progress
        files = f"{progress.done:,}/{progress.total:,} {self.unit}"
        if self._start is None or progress.fraction <= self._start[1].fraction:
            return files
        seconds, first = max(time.monotonic() - self._start[0], 0.001), self._start[1]
        left = datetime.timedelta(
            seconds=round(seconds * (1 - progress.fraction) / (progress.fraction - first.fraction))
        )
        return f"{files}, {(progress.done - first.done) / seconds:.1f} {self.unit}/s, {left} left"


@contextmanager
def progress_display(unit: str = "files") -> Iterator[Callable[[Progress], None]]:
    with (_bar if sys.stderr.isatty() else _lines)(_Clock(unit)) as update:
        yield update


@contextmanager
def _bar(clock: _Clock) -> Iterator[Callable[[Progress], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = bars.SpinnerColumn(), bars.BarColumn(30), bars.TextColumn("{task.description}")
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(f"Looking at the {clock.unit}", total=None)
        yield lambda progress: bar.update(
            task, total=1, completed=progress.fraction, description=clock.describe(progress)
        )


@contextmanager
def _lines(clock: _Clock) -> Iterator[Callable[[Progress], None]]:
    printed_at = time.monotonic()

    def update(progress: Progress) -> None:
        nonlocal printed_at
        line = clock.describe(progress)
        if time.monotonic() - printed_at >= SECONDS_BETWEEN_LINES:
            note(line)
            printed_at = time.monotonic()

    yield update
