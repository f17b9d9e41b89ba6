"""Shares the local models' cores: questions go before background work, and each user gets an equal time."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from wellread.telemetry import requesting_user

T = TypeVar("T")
R = TypeVar("R")
NICENESS = 5  # more would starve an ingest beside any other busy program
PATIENCE_SECONDS = 0.5  # then background work gets one call, however many questions wait

_is_background = ContextVar("is_background", default=False)


def mark_background() -> None:
    """From now on, this thread's model calls give way to questions. It is meant as a thread pool's `initializer`."""
    _is_background.set(True)
    if sys.platform == "linux":  # elsewhere, it would lower the whole process
        with contextlib.suppress(PermissionError):  # a sandbox may forbid it
            os.nice(NICENESS)  # for the questions of other processes


@dataclass(eq=False)
class _Request:
    user: str | None  # None for background work
    jobs: int
    idle_threads: int
    changed: threading.Condition
    waiting: deque[int]  # the places of the items that have no core yet
    since: float
    granted: deque[int] = field(default_factory=deque)


class Scheduler:
    """Calls run on their callers' threads, and so keep those threads' priority."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[_Request] = []  # the oldest first
        self._running = 0
        self._background_at = 0.0
        # Start-time fair queuing. A user who is not listed has had `_level` seconds, so idle time earns no credit.
        self._level = 0.0
        self._seconds: dict[str, float] = {}

    def map(self, call: Callable[[T], R], items: Sequence[T], jobs: int) -> list[R]:
        """Each call waits for its turn, and until fewer than `jobs` run in the whole process."""
        user = None if _is_background.get() else requesting_user.get()
        threads = 1 if user is None else min(jobs, len(items))  # background work brings a pool of its own
        places = deque(range(len(items)))
        request = _Request(user, jobs, threads, threading.Condition(self._lock), places, time.monotonic())
        results: dict[int, R] = {}

        def work() -> None:
            self._work(request, lambda at: results.update({at: call(items[at])}))

        with ThreadPoolExecutor(jobs, "wellread-encode") as pool:
            try:
                with self._lock:
                    self._requests.append(request)
                    self._grant()
                others = [pool.submit(work) for _ in range(threads - 1)]
                work()
            finally:
                self._withdraw(request)
        for each in others:
            each.result()
        return [results[at] for at in range(len(items))]

    def waiting(self) -> int:
        """The calls that have no core yet."""
        with self._lock:
            return sum(len(each.waiting) for each in self._requests)

    def _work(self, request: _Request, call: Callable[[int], None]) -> None:
        while True:
            at = None
            try:
                with self._lock:
                    request.changed.wait_for(lambda: request.granted or not request.waiting)
                    if not request.granted:
                        return
                    started, at = time.monotonic(), request.granted.popleft()
                call(at)
            except BaseException:
                self._withdraw(request)
                raise
            finally:
                if at is not None:
                    self._finish(request, time.monotonic() - started)

    def _finish(self, request: _Request, seconds: float) -> None:
        with self._lock:
            self._running -= 1
            request.idle_threads += 1
            if request.user is not None:
                self._seconds[request.user] = self._seconds_of(request.user) + seconds
            self._grant()

    def _withdraw(self, request: _Request) -> None:
        with self._lock:
            self._requests = [each for each in self._requests if each is not request]
            self._running -= len(request.granted)
            request.granted.clear()
            request.waiting.clear()
            request.changed.notify_all()
            self._seconds = {user: seconds for user, seconds in self._seconds.items() if seconds > self._level}
            self._grant()

    def _grant(self) -> None:
        while able := [each for each in self._requests if each.waiting and each.idle_threads]:
            request = min(able, key=self._urgency)
            if self._running >= request.jobs:
                return
            if request.user is None:
                self._background_at = time.monotonic()
            else:
                self._level = self._seconds_of(request.user)
            self._running += 1
            request.idle_threads -= 1
            request.granted.append(request.waiting.popleft())
            request.changed.notify_all()

    def _urgency(self, request: _Request) -> tuple[int, float]:
        """The least goes first."""
        if request.user is not None:
            return 1, self._seconds_of(request.user)
        is_overdue = time.monotonic() - max(request.since, self._background_at) >= PATIENCE_SECONDS
        return 0 if is_overdue else 2, 0

    def _seconds_of(self, user: str) -> float:
        return max(self._seconds.get(user, 0), self._level)
