"""The work that workflows ask for. Errors are logged here, since their words must stay out of Temporal's history."""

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
from wellread.agent.hooks import SubagentTool
from wellread.agent.run_store import LeaseLost, RunWriter
from wellread.agent.runner import AgentRunner
from wellread.agent.runs import UNNAMED, Runs, route_of
from wellread.agent.state import FINAL, fold
from wellread.agent.step import LoopOptions, RemoteSubagents, RunSession
from wellread.errors import IndexOutageError, StoreError, UsageError, WellreadError
from wellread.ingest.distributed import give_up, read_batch
from wellread.ingest.ingester import Ingester
from wellread.memory.extraction import Extractor
from wellread.store import batches, jobs, runs
from wellread.store.runs import Event, RunRow
from wellread.telemetry import about_run
from wellread.temporal.driver import TemporalDispatcher
from wellread.temporal.payloads import ActivityResult, IngestInput, RunInput

log = logging.getLogger(__name__)
T = TypeVar("T")
ACTIVITY_SECONDS = 20  # the log has each step, so Temporal need not hear of each
HEARTBEAT_AFTER_SECONDS = 2  # shorter work costs Temporal no heartbeat
MOST_ATTEMPTS = 10  # each but the first follows a worker's death or silence
MOST_STORE_FAILURES = 3  # failures of the store at one step of a run, on one worker
NEGLECTED_SECONDS = 10
BATCHES_A_HISTORY = 500
_TOO_MANY_DEATHS = (
    f"{MOST_ATTEMPTS} workers in a row died or fell silent in this run. See their logs before you resume it."
)
_STOPPED = "Run %s stopped: %s."
NO_LEASE = -1


async def _with_heartbeats(work: Callable[[threading.Event], Coroutine[Any, Any, T]]) -> T:
    """When Temporal takes an activity back, the step in hand still ends, so that its call is not left in doubt."""
    stop = threading.Event()
    task, draining = asyncio.ensure_future(work(stop)), asyncio.ensure_future(activity.wait_for_worker_shutdown())
    draining.add_done_callback(lambda _: stop.set())
    task.add_done_callback(lambda _: draining.cancel())
    try:
        while not (await asyncio.wait([task], timeout=HEARTBEAT_AFTER_SECONDS))[0]:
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
        self._runner = agent.runner
        self._store = agent.runs.store
        self._store_failures = deque[tuple[int, int]](maxlen=1000)  # each a run, and the step at which it stood

    @activity.defn(name="advance")
    async def advance(self, payload: RunInput, is_first: bool) -> ActivityResult:
        return await _with_heartbeats(lambda stop: self._advance(payload, is_first, stop))

    async def _advance(self, payload: RunInput, is_first: bool, stop: threading.Event) -> ActivityResult:
        with ExitStack() as stack:
            try:
                if not (found := await asyncio.to_thread(self._header, payload.run)):
                    return ActivityResult("stopped")
                stack.enter_context(about_run(found[0].name, found[1].envelope.get("traceparent")))
                return await self._advance_or_fail(*found, payload, is_first, stop)
            except (StoreError, LeaseLost) as error:
                _log("A run is taken up again", error)
                return ActivityResult("later")

    async def _advance_or_fail(
        self, row: RunRow, started: Event, payload: RunInput, is_first: bool, stop: threading.Event
    ) -> ActivityResult:
        deadline = time.monotonic() + ACTIVITY_SECONDS
        try:
            if activity.info().attempt > MOST_ATTEMPTS:
                raise WellreadError(_TOO_MANY_DEATHS)
            return await _take_steps(
                self._runner,
                row,
                started,
                payload,
                lambda: stop.is_set() or time.monotonic() > deadline,
                is_first=is_first,
            )
        except Exception as error:  # it becomes the run's reason
            if self._is_transient(error, row):
                raise
            _log(f"Run {row.name} cannot go on here", error)
            reason = str(error) if isinstance(error, WellreadError) else f"{type(error).__name__}: {error}"
            kind = {"error": type(error).__name__} if isinstance(error, StoreError) else {}
            await asyncio.to_thread(
                self._store.interrupt, row.name, f"A worker could not go on with it. {reason}", **kind
            )
            return ActivityResult("stopped")

    def _is_transient(self, error: Exception, row: RunRow) -> bool:
        """A transaction that a restart cut off is tried again, but no one should wait for a fault that stays."""
        if isinstance(error, IndexOutageError) or not isinstance(error, StoreError):
            return isinstance(error, LeaseLost)
        self._store_failures.append((row.id, row.last_seq))
        return self._store_failures.count((row.id, row.last_seq)) < MOST_STORE_FAILURES

    def _header(self, id_: int) -> tuple[RunRow, Event] | None:
        with self._store.database.reading() as connection:
            row = runs.by_id(connection, id_)
            return (row, runs.events(connection, id_, through=1)[0]) if row else None


class HomeActivities:
    """Those that need no agent."""

    def __init__(
        self, ingester: Ingester, all_runs: Runs, extractor: Extractor | None, dispatcher: TemporalDispatcher
    ) -> None:
        self._ingester, self._runs, self._extractor, self._dispatcher = ingester, all_runs, extractor, dispatcher

    @activity.defn(name="cancel")
    async def cancel(self, id_: int) -> None:
        def cancel() -> None:
            with self._ingester.database.reading() as connection:
                row = runs.by_id(connection, id_)
            if row and row.status not in FINAL:
                self._runs.cancel(row.name)

        await _with_heartbeats(lambda _: asyncio.to_thread(cancel))

    @activity.defn(name="extract")
    async def extract(self, space: int) -> ActivityResult:
        def extract(stop: threading.Event) -> ActivityResult:
            assert self._extractor
            deadline = time.monotonic() + ACTIVITY_SECONDS
            try:
                while self._extractor.read_next(space):
                    if stop.is_set() or time.monotonic() > deadline:
                        return ActivityResult("more")
            except Exception as error:  # noqa: BLE001  the queue keeps the message
                _log("A message waits to be read for memory", error)
                return ActivityResult("later")
            return ActivityResult("stopped")

        return await _with_heartbeats(lambda stop: asyncio.to_thread(extract, stop))

    @activity.defn(name="next_batches")
    async def next_batches(self, payload: IngestInput) -> list[int]:
        def look() -> list[int]:
            with self._ingester.database.reading() as connection:
                return batches.undone(connection, payload.collection, payload.after, BATCHES_A_HISTORY)

        return await _with_heartbeats(lambda _: asyncio.to_thread(look))

    @activity.defn(name="read_batch")
    async def read_batch(self, id_: int) -> ActivityResult:
        """One that keeps failing is left to the process that began the ingest, which can tell a person why."""
        if activity.info().attempt > MOST_ATTEMPTS // 2:
            await _with_heartbeats(lambda _: asyncio.to_thread(give_up, self._ingester, id_))
            return ActivityResult("stopped")
        is_done = await _with_heartbeats(lambda stop: asyncio.to_thread(read_batch, self._ingester, id_, stop))
        log.info("Batch %d of an ingest is %s.", id_, "done" if is_done else "handed back")
        return ActivityResult("stopped" if is_done else "later")

    @activity.defn(name="sweep")
    async def sweep(self) -> None:
        async def sweep(stop: threading.Event) -> None:
            in_hand = await self._dispatcher.runs_in_hand()  # or each sweep would wake every run of a long queue
            neglected, unread, ingesting = await asyncio.to_thread(self._neglected, in_hand)
            for row, route in neglected:
                await self._dispatcher.wake_run(row.id, row.name, route, only_if_absent=True)
            for space in unread:
                await self._dispatcher.wake_extraction(space, only_if_absent=True)
            for collection in ingesting:
                await self._dispatcher.wake_ingest(collection, only_if_absent=True)

        await _with_heartbeats(sweep)

    def _neglected(self, in_hand: set[str]) -> tuple[list[tuple[RunRow, str]], list[int], list[int]]:
        """Runs with their routes, users' spaces, and collections."""
        before, found = time.time() - NEGLECTED_SECONDS, []
        with self._ingester.database.reading() as connection:
            unread = jobs.spaces_due(connection, before) if self._extractor else []
            for row in reversed(runs.newest(connection, None, roots_only=True, status="running")):
                if row.updated >= before or row.name in in_hand:
                    continue
                if runs.events(connection, row.id, row.last_seq - 1)[0].envelope.get("stepped"):
                    continue
                if route := route_of(row.agent, runs.events(connection, row.id, through=1)[0].envelope):
                    found.append((row, route))
            return found, unread, batches.collections_with_undone(connection)


async def _take_steps(
    root: AgentRunner, row: RunRow, started: Event, payload: RunInput, is_due: Callable[[], bool], *, is_first: bool
) -> ActivityResult:
    """`is_due` says when to stop, between steps. A subagent's first activity also resumes it, as its parent asks."""
    runner, parent = await asyncio.to_thread(_runner_and_parent, root, row) if row.parent_id else (root, None)
    run = await asyncio.to_thread(runner.load_from, row, started, parent and parent.resources)
    if row.status in FINAL or await _is_orphaned(parent):
        log.info(_STOPPED, row.name, row.status)
        return ActivityResult("stopped")
    if not parent and row.agent in UNNAMED:
        await asyncio.to_thread(_refuse_a_namesake, runner, row)
    stays_here = any(each.needs_one_process for agent in root.config.with_descendants() for each in agent.middleware)
    subagents = None if stays_here else RemoteSubagents(frozenset(payload.returned))
    took_a_step = False

    async def should_pause() -> bool:
        nonlocal took_a_step
        took_a_step = True
        return is_due() or await _is_orphaned(parent)

    options = LoopOptions(
        listener=(lambda event: None) if payload.streams and not parent else None,  # so that text is logged as it comes
        resumes=bool(parent) and is_first,
        should_pause=should_pause,
        remote_subagents=subagents,
        parent=parent,
    )
    result = await runner.run_locally(run, options)
    if result.status == "running":
        return ActivityResult("more" if took_a_step else "later", subagents.pending if subagents else {})
    if not (parent or payload.is_followed):
        await runner.on_stop(result)
    log.info(_STOPPED, row.name, result.status)
    return ActivityResult("stopped")


def _refuse_a_namesake(runner: AgentRunner, row: RunRow) -> None:
    """Later in a run, other tools are an upgrade, which the loop sees to."""
    store = runner.runs.store
    started = store.header(row.name)[1].envelope
    if started["tools"].keys() != runner.config.tools.keys() and not store.read(row.name)[1].turns:
        raise UsageError(
            f"Its agent has other tools than that of {started['file']}, and neither has a name. Give each its own, "
            "with name=…, or restart the worker if the file has changed."
        )


def _runner_and_parent(root: AgentRunner, row: RunRow) -> tuple[AgentRunner, RunSession | None]:
    """For a subagent's run: the runner that its parent would make, and that parent's session, which is read-only."""
    if not row.parent_id:
        return root, None
    store = root.runs.store
    with store.database.reading() as connection:
        above = runs.with_ids(connection, [row.parent_id])[row.parent_id]
    runner, grandparent = _runner_and_parent(root, above)
    run = runner.load(above.name, grandparent and grandparent.resources, even_if_final=True)
    with store.database.reading() as connection:
        events = runs.events(connection, above.id)
        state = fold(events, store.past(connection, above))
    key = next(each.envelope["call"] for each in events if each.envelope.get("child") == row.name)
    name = next(each.payload.get("name") for each in events if each.kind == "called" and each.envelope["call"] == key)
    tool = runner.config.tools.get(name or "")
    if not isinstance(tool, SubagentTool):
        raise UsageError(f"The worker's agent {above.agent} has no subagent {name}. Give all workers the same file.")
    writer = RunWriter(store.database, above, NO_LEASE, state, lambda event: None)
    session = RunSession(runner.resolved, writer, run.context, run.resources, LoopOptions(parent=grandparent))
    return AgentRunner(runner.resolved.subagent_config(tool.agent)), session


async def _is_orphaned(parent: RunSession | None) -> bool:
    """Whether a run above it has been stopped, as when its client left."""

    def look() -> bool:
        assert parent
        ids = [each.writer.row.id for each in parent.lineage()]
        with parent.writer.database.reading() as connection:
            return any(each.status != "running" for each in runs.with_ids(connection, ids).values())

    return bool(parent) and await asyncio.to_thread(look)
