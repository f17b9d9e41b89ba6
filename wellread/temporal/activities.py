"""What workflows have done. An error goes to the log and the record, since its words must stay out of a history."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wellread.agent.api import Agent
from wellread.agent.journal import LeaseLost
from wellread.agent.routes import route_of
from wellread.agent.runs import Runs, interrupt, record_of
from wellread.agent.state import FINAL
from wellread.agent.working import work_on
from wellread.dispatch import Dispatcher
from wellread.errors import IndexOutageError, StoreError, WellreadError
from wellread.ingest.distributed import give_up, read_batch
from wellread.ingest.ingester import Ingester
from wellread.memory.extraction import Extractor
from wellread.orders import IngestOrder, RunOrder, Stretch
from wellread.store import batches, jobs, runs
from wellread.store.runs import Event, RunRow
from wellread.telemetry import about_run

log = logging.getLogger(__name__)
T = TypeVar("T")
STRETCH_SECONDS = 20  # the log has each step, so Temporal need not hear of each
PULSE_SECONDS = 2  # shorter work costs Temporal no heartbeat
MOST_ATTEMPTS = 10  # each but the first follows a worker's death or silence
MOST_SETBACKS = 3  # failures of the store at one step of a run, on one worker
NEGLECTED_SECONDS = 10
BATCHES_A_HISTORY = 500
_DEADLY = f"{MOST_ATTEMPTS} workers in a row died or fell silent in this run. See their logs before you resume it."


async def _beating(work: Callable[[threading.Event], Coroutine[Any, Any, T]]) -> T:
    """When Temporal takes an activity back, the step in hand still ends, so that its call is not left in doubt."""
    stop = threading.Event()
    task, draining = asyncio.ensure_future(work(stop)), asyncio.ensure_future(activity.wait_for_worker_shutdown())
    draining.add_done_callback(lambda _: stop.set())
    task.add_done_callback(lambda _: draining.cancel())
    try:
        while not (await asyncio.wait([task], timeout=PULSE_SECONDS))[0]:
            activity.heartbeat()
    except asyncio.CancelledError:
        stop.set()
        try:
            if activity.is_worker_shutdown():  # the drain is over
                raise
            await asyncio.wait([task])
        finally:
            task.cancel()
    try:
        return task.result()
    except Exception as error:  # noqa: BLE001  it is logged, and Temporal tries again
        _log(f"Activity {activity.info().activity_type} failed", error)
        kind = type(error).__name__
    # In any other category, the SDK would log it again, with a traceback that says nothing. It is retried alike.
    raise ApplicationError("The worker's log says why.", type=kind, category=ApplicationErrorCategory.BENIGN)


def _log(what: str, error: Exception) -> None:
    log.warning("%s: %s", what, error, exc_info=None if isinstance(error, WellreadError) else error)


class RunActivities:
    """For one agent's queue."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._record = agent, record_of(agent.runs)
        self._setbacks = deque[tuple[int, int]](maxlen=1000)  # each a run, and the step at which it stood

    @activity.defn(name="advance")
    async def advance(self, order: RunOrder, is_first: bool) -> Stretch:
        return await _beating(lambda stop: self._advance(order, is_first, stop))

    async def _advance(self, order: RunOrder, is_first: bool, stop: threading.Event) -> Stretch:
        with ExitStack() as stack:
            try:
                if not (found := await asyncio.to_thread(self._header, order.run)):
                    return Stretch("stopped")
                stack.enter_context(about_run(found[0].name, found[1].envelope.get("traceparent")))
                return await self._stretch(found[0], order, is_first, stop)
            except (StoreError, LeaseLost) as error:
                _log("A run is taken up again", error)
                return Stretch("later")

    async def _stretch(self, row: RunRow, order: RunOrder, is_first: bool, stop: threading.Event) -> Stretch:
        deadline = time.monotonic() + STRETCH_SECONDS
        try:
            if activity.info().attempt > MOST_ATTEMPTS:
                raise WellreadError(_DEADLY)
            stretch = await work_on(
                self._agent, row, order, lambda: stop.is_set() or time.monotonic() > deadline, is_first=is_first
            )
        except Exception as error:  # it becomes the run's reason
            if self._may_pass(error, row):
                raise
            _log(f"Run {row.name} cannot go on here", error)
            reason = str(error) if isinstance(error, WellreadError) else f"{type(error).__name__}: {error}"
            kind = {"error": type(error).__name__} if isinstance(error, StoreError) else {}
            await asyncio.to_thread(
                interrupt, self._record, row.name, f"A worker could not go on with it. {reason}", **kind
            )
            return Stretch("stopped")
        if stretch.outcome == "stopped" and (now := await asyncio.to_thread(self._header, row.id)):
            log.info("Run %s stopped: %s.", row.name, now[0].status)
        return stretch

    def _may_pass(self, error: Exception, row: RunRow) -> bool:
        """A transaction that a restart cut off is tried again, but no one should wait for a fault that stays."""
        if isinstance(error, IndexOutageError) or not isinstance(error, StoreError):
            return isinstance(error, LeaseLost)
        self._setbacks.append((row.id, row.last_seq))
        return self._setbacks.count((row.id, row.last_seq)) < MOST_SETBACKS

    def _header(self, id_: int) -> tuple[RunRow, Event] | None:
        with self._record.database.reading() as connection:
            row = runs.by_id(connection, id_)
            return (row, runs.events(connection, id_, through=1)[0]) if row else None


class HomeActivities:
    """Those that need no agent."""

    def __init__(self, ingester: Ingester, all_runs: Runs, extractor: Extractor | None, dispatcher: Dispatcher) -> None:
        self._ingester, self._runs, self._extractor, self._dispatcher = ingester, all_runs, extractor, dispatcher

    @activity.defn(name="cancel")
    async def cancel(self, id_: int) -> None:
        def cancel() -> None:
            with self._ingester.database.reading() as connection:
                row = runs.by_id(connection, id_)
            if row and row.status not in FINAL:
                self._runs.cancel(row.name)

        await _beating(lambda _: asyncio.to_thread(cancel))

    @activity.defn(name="extract")
    async def extract(self, space: int) -> Stretch:
        def extract(stop: threading.Event) -> Stretch:
            assert self._extractor
            deadline = time.monotonic() + STRETCH_SECONDS
            try:
                while self._extractor.read_next(space):
                    if stop.is_set() or time.monotonic() > deadline:
                        return Stretch("more")
            except Exception as error:  # noqa: BLE001  the queue keeps the message
                _log("A message waits to be read for memory", error)
                return Stretch("later")
            return Stretch("stopped")

        return await _beating(lambda stop: asyncio.to_thread(extract, stop))

    @activity.defn(name="next_batches")
    async def next_batches(self, order: IngestOrder) -> list[int]:
        def look() -> list[int]:
            with self._ingester.database.reading() as connection:
                return batches.undone(connection, order.collection, order.after, BATCHES_A_HISTORY)

        return await _beating(lambda _: asyncio.to_thread(look))

    @activity.defn(name="read_batch")
    async def read_batch(self, id_: int) -> Stretch:
        """One that keeps failing is left to the process that began the ingest, which can tell a person why."""
        if activity.info().attempt > MOST_ATTEMPTS // 2:
            await _beating(lambda _: asyncio.to_thread(give_up, self._ingester, id_))
            return Stretch("stopped")
        is_done = await _beating(lambda stop: asyncio.to_thread(read_batch, self._ingester, id_, stop))
        log.info("Batch %d of an ingest is %s.", id_, "read" if is_done else "handed back")
        return Stretch("stopped" if is_done else "later")

    @activity.defn(name="sweep")
    async def sweep(self) -> None:
        async def sweep(stop: threading.Event) -> None:
            neglected, unread, ingesting = await asyncio.to_thread(self._neglected)
            for row, route in neglected:
                await self._dispatcher.wake_run(row.id, row.name, route, only_if_absent=True)
            for space in unread:
                await self._dispatcher.wake_extraction(space, only_if_absent=True)
            for collection in ingesting:
                await self._dispatcher.wake_ingest(collection, only_if_absent=True)

        await _beating(sweep)

    def _neglected(self) -> tuple[list[tuple[RunRow, str]], list[int], list[int]]:
        """Runs with their routes, users' spaces, and collections."""
        before, found = time.time() - NEGLECTED_SECONDS, []
        with self._ingester.database.reading() as connection:
            unread = jobs.spaces_due(connection, before) if self._extractor else []
            for row in reversed(runs.newest(connection, None, roots_only=True, status="running")):
                if row.updated >= before or runs.events(connection, row.id, row.last_seq - 1)[0].envelope.get(
                    "stepped"
                ):
                    continue
                if route := route_of(row.agent, runs.events(connection, row.id, through=1)[0].envelope):
                    found.append((row, route))
            return found, unread, batches.collections_with_undone(connection)
