"""Calling async code from blocking code and the reverse, and keeping slow calls from blocking other threads."""

import asyncio
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from typing import Any, Generic, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
CLEAN_UP_SECONDS = 5
MOST_IDLE_THREADS = 4
_Jobs = queue.SimpleQueue[Callable[[], None]]
_idle: list[_Jobs] = []
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()
_this_thread = threading.local()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)
    os.register_at_fork(after_in_child=_idle.clear)


def _loop() -> asyncio.AbstractEventLoop:
    """A loop on a thread of its own, so that blocking calls work inside a running loop and connections are reused.

    A hook that blocks on another run would deadlock its loop, so it is given the next one.
    """
    depth = getattr(_this_thread, "depth", 0)
    with _starting:
        if len(_loops) == depth:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_serve, args=(_loops[depth], depth + 1), name="wellread-loop", daemon=True).start()
        return _loops[depth]


def is_own_loop() -> bool:
    """Whether this is one of the loops above, and no loop of the user's."""
    return hasattr(_this_thread, "depth")


def _serve(loop: asyncio.AbstractEventLoop, depth: int) -> None:
    _this_thread.depth = depth
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # the task that raised it hands it to its caller as well
            loop.run_forever()


class _BackgroundTask:
    """A coroutine on the background loop, which can be stopped and waited for."""

    def __init__(self, work: Coroutine[Any, Any, Any]) -> None:
        self._over = threading.Event()
        self.future = asyncio.run_coroutine_threadsafe(self._watched(work), _loop())

    async def _watched(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await work
        finally:
            self._over.set()

    def stop(self) -> None:
        if self.future.cancel():
            self._over.wait(CLEAN_UP_SECONDS)


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        task = _BackgroundTask(function(*arguments, **options))
        try:
            result: T = task.future.result()
            return result
        finally:
            task.stop()

    return call


def iterated(function: Callable[P, AsyncGenerator[T, None]]) -> Callable[P, Generator[T, None, None]]:
    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Generator[T, None, None]:
        items: queue.SimpleQueue[list[T]] = queue.SimpleQueue()

        async def pump() -> None:
            async with aclosing(function(*arguments, **options)) as source:
                async for item in source:
                    items.put([item])

        task = _BackgroundTask(pump())
        task.future.add_done_callback(lambda _: items.put([]))
        try:
            while batch := items.get():
                yield from batch
            task.future.result()
        finally:
            task.stop()

    return call


async def off_the_loop(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call a function of either kind. A blocking one gets a daemon thread, so that one that hangs delays no exit."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **options)
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result((function(*arguments, **options), None))
        except BaseException as error:  # noqa: BLE001  raised again below; a future cannot carry StopIteration
            future.set_result((None, error))

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_do_jobs, args=(jobs,), name="wellread-call", daemon=True).start()
    jobs.put(functools.partial(contextvars.copy_context().run, work))
    result, error = await asyncio.wrap_future(future)
    if error:
        raise error
    return await awaited(result)


def _do_jobs(jobs: _Jobs) -> None:
    """Some threads stay for the next call, since starting one costs more than most of a step."""
    jobs.get()()
    while len(_idle) < MOST_IDLE_THREADS:
        _idle.append(jobs)
        jobs.get()()


async def awaited(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


class unlocked_property(Generic[T]):
    """A `cached_property` for slow work. Before Python 3.12, that holds one lock for all instances of the class."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
