"""Hands work to Temporal, and follows a run's log while workers take its steps. The SDK loads at the first call."""

import asyncio
import hashlib
import heapq
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from wellread.agent.results import Listener, stream_events
from wellread.agent.run_store import RunStore
from wellread.agent.state import FINAL, State
from wellread.agent.step import LoopOptions
from wellread.dispatch import TemporalError
from wellread.errors import StoreError
from wellread.events import TextDelta, ToolFinished, ToolStarted
from wellread.llm.messages import Json
from wellread.settings import Settings
from wellread.store import keys, runs
from wellread.store.database import Database
from wellread.store.runs import Event, RunRow
from wellread.temporal.payloads import WAKE, ExtractionInput, IngestInput, RunInput

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowHandle
    from temporalio.runtime import Runtime

log = logging.getLogger(__name__)
T = TypeVar("T")
OUTAGE_SECONDS = 30
FIRST_PATIENCE = 3  # seconds; at the start a wrong address is likelier than a restart
CALL_SECONDS = 10
TASK_TIMEOUT = timedelta(seconds=5)  # what a worker that dies while it decides costs a run
QUIET_SECONDS = 5
RECHECK_SECONDS = 60  # seldom, since the watcher tells of all news
_NEGLECTED = "Run %s waits for a worker. If all that have its agent are busy, or there is none, start one: %s"
READS = 3  # a restart of the database may cut one off


@cache
def _runtime() -> "Runtime":
    """Its core would write coloured lines of its own, about each retry, between ours."""
    from temporalio import runtime

    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
    only_errors = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding=forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=only_errors))


class TemporalDispatcher:
    """The connection to Temporal. It names the queues and workflows of one home, and starts or signals them."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._client: Client | None = None

    @cached_property
    def _prefix(self) -> str:
        """Of all names, so that several records can share a namespace."""
        with self._database.reading() as connection:
            identity = keys.value(connection, keys.IDENTITY)
        if not identity:
            with self._database.writing() as connection:
                if not (identity := keys.value(connection, keys.IDENTITY)):
                    keys.set_value(connection, keys.IDENTITY, identity := secrets.token_hex(4))
        return f"wellread-{identity}"

    def named(self, kind: str) -> str:
        """A task queue, a schedule or a workflow. Call `client` first, or this may block."""
        return f"{self._prefix}-{kind}"

    def queue_of(self, route: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_.-]+", "_", route)[:60]
        suffix = "" if plain == route else f"-{hashlib.sha256(ascii(route).encode()).hexdigest()[:8]}"
        return self.named(f"agent-{plain}{suffix}")

    async def client(self, patience: float = FIRST_PATIENCE) -> "Client":
        if not self._client:
            connect = await asyncio.to_thread(self._connector)
            self._client = await self._with_retries(connect, patience)
        return self._client

    @property
    def _uses_tls(self) -> bool:
        own = self._settings
        is_implied = bool(own.temporal_api_key or own.temporal_ca_file or own.temporal_cert_file)
        return is_implied if own.temporal_tls is None else own.temporal_tls

    def _connector(self) -> Callable[[], Awaitable["Client"]]:
        from temporalio.client import Client, TLSConfig

        own = self._settings
        self.named("workflows")  # reads the prefix here, where blocking does no harm
        authority, pair = (
            Path(each).read_bytes() if each else None for each in (own.temporal_ca_file, own.temporal_cert_file)
        )
        tls = TLSConfig(server_root_ca_cert=authority, client_cert=pair, client_private_key=pair)
        return lambda: Client.connect(
            own.temporal_address or "",
            namespace=own.temporal_namespace,
            api_key=own.temporal_api_key,
            runtime=_runtime(),
            tls=tls if self._uses_tls else False,
        )

    async def call(self, request: Callable[["Client"], Awaitable[T]], patience: float = OUTAGE_SECONDS) -> T:
        """The request must be safe to repeat."""
        client = await self.client(min(patience, FIRST_PATIENCE))
        return await self._with_retries(lambda: request(client), patience)

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
        from temporalio.service import RPCError, RPCStatusCode

        lasting = ("NOT_FOUND", "PERMISSION_DENIED", "UNAUTHENTICATED", "INVALID_ARGUMENT")
        deadline = time.monotonic() + seconds
        while True:
            try:
                return await asyncio.wait_for(attempt(), CALL_SECONDS)
            except (RPCError, RuntimeError, TimeoutError) as error:  # a failed connection is a RuntimeError
                is_refusal = isinstance(error, RPCError) and RPCStatusCode(error.status).name in lasting
                if is_refusal or time.monotonic() >= deadline:
                    raise TemporalError(self._explained(error)) from error
            await asyncio.sleep(0.5)

    def _explained(self, error: Exception) -> str:
        words, remedy = str(error) or "no answer", "Check the server, and the WELLREAD_TEMPORAL_* settings."
        if flaw := re.search(r"InvalidCertificate\((\w+)", words):
            words = f"its certificate is not accepted ({flaw[1]})"
            remedy = "Check its name in the address, and give a private authority in WELLREAD_TEMPORAL_CA_FILE."
        cause = (re.findall(r'(?:message: |ConnectError\()"([^"]+)"', words) or [words])[-1].rstrip(".")
        if self._uses_tls and not (flaw or self._settings.temporal_cert_file or "refused" in cause):
            remedy += " If it asks clients for a certificate, set WELLREAD_TEMPORAL_CERT_FILE."
        return f"Temporal at {self._settings.temporal_address} failed: {cause}. {remedy}"

    async def ping(self) -> None:
        await self.call(lambda client: client.service_client.check_health(), 0)

    async def recent_workers(self) -> int:
        from temporalio.api.enums.v1 import TaskQueueType
        from temporalio.api.taskqueue.v1 import TaskQueue
        from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

        await self.client()
        request = DescribeTaskQueueRequest(
            namespace=self._settings.temporal_namespace,
            task_queue=TaskQueue(name=self.named("workflows")),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        return len((await self.call(lambda client: client.workflow_service.describe_task_queue(request), 0)).pollers)

    async def runs_in_hand(self) -> set[str]:
        """The names of the runs that have a workflow. Temporal's list may lag, and is empty if it cannot be had."""

        async def listed(client: "Client") -> set[str]:
            prefix = self.named("run-")
            query = f"TaskQueue = '{self.named('workflows')}' AND ExecutionStatus = 'Running'"
            return {
                each.id.removeprefix(prefix)
                async for each in client.list_workflows(query)
                if each.id.startswith(prefix)
            }

        try:
            return await self.call(listed, 0)
        except TemporalError as error:
            log.debug("Each run is asked for by itself: %s", error)
            return set()

    async def ended(self, workflow: "WorkflowHandle[Any, Any]") -> None:
        """It waits through any outage."""
        from temporalio.client import WorkflowFailureError
        from temporalio.service import RPCError, RPCStatusCode

        while True:
            try:
                await workflow.result()
                return
            except WorkflowFailureError as error:
                raise TemporalError(
                    f"Workflow {workflow.id} was stopped in Temporal. What it saved is kept."
                ) from error
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise TemporalError(f"Temporal has lost workflow {workflow.id}. Run the command again.") from error
            await asyncio.sleep(1)

    async def wake_run(
        self,
        id_: int,
        name: str,
        route: str,
        *,
        only_if_absent: bool = False,
        is_followed: bool = False,
        streams: bool = False,
    ) -> "WorkflowHandle[Any, Any]":
        await self.client()
        payload = RunInput(id_, self.named("run-"), self.queue_of(route), is_followed, streams)
        return await self._wake("Run", f"run-{name}", payload, only_if_absent, OUTAGE_SECONDS)

    async def wake_extraction(self, space: int, *, only_if_absent: bool = False) -> None:
        """It does not wait out an outage, since the sweep finds what was missed."""
        await self.client(0)
        await self._wake(
            "Extraction", f"extraction-{space}", ExtractionInput(space, self.named("extraction")), only_if_absent, 0
        )

    async def wake_ingest(self, collection: int, *, only_if_absent: bool = False) -> "WorkflowHandle[Any, Any]":
        await self.client()
        payload = IngestInput(collection, self.named("ingest"))
        return await self._wake("Ingest", f"ingest-{collection}", payload, only_if_absent, OUTAGE_SECONDS)

    async def run_ingest(self, collection: int) -> None:
        await self.ended(await self.wake_ingest(collection))

    async def _wake(
        self, workflow: str, name: str, payload: object, only_if_absent: bool, patience: float
    ) -> "WorkflowHandle[Any, Any]":
        """Start it, or signal the one that runs, in one request, so that it cannot end between the two."""
        from temporalio.common import WorkflowIDConflictPolicy

        how: dict[str, Any] = {} if only_if_absent else {"start_signal": WAKE, "start_signal_args": [payload]}
        return await self.call(
            lambda client: client.start_workflow(
                workflow,
                payload,
                id=self.named(name),
                task_queue=self.named("workflows"),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=TASK_TIMEOUT,
                **how,
            ),
            patience,
        )


class TemporalDriver:
    """The counterpart of `AgentRunner.run_locally`. A caller who gives up leaves the run going."""

    def __init__(self, store: RunStore, dispatcher: TemporalDispatcher) -> None:
        self._store = store
        self._dispatcher = dispatcher

    async def run(
        self,
        row: RunRow,
        route: str,
        options: LoopOptions,
        shown_text: Callable[[State], str | None],
        *,
        calls_on_stop: bool,
    ) -> State:
        state = await asyncio.to_thread(self._reopen, row, options.limits)
        follower = _LogFollower(self._store, row, state, options.listener, shown_text)
        follower.stream_text()
        if options.listener and state.children:
            await asyncio.to_thread(follower.follow_subagents, state, "")
        if state.status in FINAL:
            return state
        try:
            workflow = await self._dispatcher.wake_run(
                row.id, row.name, route, is_followed=calls_on_stop, streams=bool(options.listener)
            )
        except TemporalError as error:
            raise TemporalError(f"{error} Run {row.name} is saved, and goes on once Temporal answers.") from error
        if state.status == "waiting":  # only a worker can tell whether its tools have changed
            await follower.until(asyncio.ensure_future(self._dispatcher.ended(workflow)))
        await follower.until(None)
        return state

    def _reopen(self, row: RunRow, limits: Json | None) -> State:
        """The resume is logged before the wake-up, so that the sweep can repeat a wake-up that was lost."""
        state = self._store.read(row.name)[1]
        if state.end or limits:
            with self._store.amending(row.name) as (_, state, append):
                if state.status not in FINAL:
                    append(Event("resumed", {"limits": limits or {}}))
        return state


class _LogFollower:
    """Keeps a run's state up to date with what workers write, and streams that to the listener."""

    def __init__(
        self,
        store: RunStore,
        row: RunRow,
        state: State,
        listener: Listener | None,
        shown_text: Callable[[State], str | None],
    ) -> None:
        self._store, self._row, self._state = store, row, state
        self._listener = listener
        self._shown_text = shown_text
        self._seen = {row.id: state.seq}
        self._prefixes = {row.id: ""}  # a subagent's calls are told as its parent's
        self._open_calls: set[tuple[int, str]] = set()
        self._streamed = 0  # characters
        self._is_taken_up = False

    def follow_subagents(self, parent: State, prefix: str) -> None:
        """Those that were at work before this follower came."""
        for key, name in parent.children.items():
            if (call := parent.calls.get(key)) and not call.outcome:
                row, state = self._store.read(name)
                self._seen[row.id], self._prefixes[row.id] = state.seq, f"{prefix}{key}/"
                self.follow_subagents(state, self._prefixes[row.id])

    async def until(self, looked_at: "asyncio.Future[None] | None") -> None:
        """Until it is not running, or while it still waits, until a worker has `looked_at` it."""
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        with ExitStack() as stack:
            if looked_at:
                looked_at.add_done_callback(lambda _: woken.set())
                stack.callback(looked_at.cancel)
            wake = partial(loop.call_soon_threadsafe, woken.set)
            each_event = bool(self._listener or looked_at)
            stack.enter_context(self._store.watcher.following(self._seen, wake, each_event=each_event))
            while self._state.status == ("waiting" if looked_at else "running"):
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), RECHECK_SECONDS if self._is_taken_up else QUIET_SECONDS)
                was_quiet, is_over = not woken.is_set(), looked_at and looked_at.done()
                woken.clear()
                for id_, event in await self._news():
                    self._apply(id_, event)
                if looked_at and is_over:
                    return looked_at.result()
                if was_quiet and not self._is_taken_up:
                    await asyncio.to_thread(self._say_if_neglected)

    async def _news(self) -> list[tuple[int, Event]]:
        for _ in range(READS - 1):
            try:
                return await asyncio.to_thread(self._read)
            except StoreError as error:
                log.debug("The log of run %s is read again: %s", self._row.name, error)
        return await asyncio.to_thread(self._read)

    def _read(self) -> list[tuple[int, Event]]:
        with self._store.database.reading() as connection:
            self._store.row(connection, self._row.name)  # it may have been erased
            news, unread = dict[int, list[Event]](), list(self._seen)
            while unread:
                id_ = unread.pop()
                news[id_] = runs.events(connection, id_, self._seen.get(id_, 0))
                for event in news[id_]:
                    if self._listener and event.kind == "delegated":
                        child = self._store.row(connection, event.envelope["child"])
                        self._prefixes[child.id] = f"{self._prefixes[id_]}{event.envelope['call']}/"
                        unread.append(child.id)
        logs = ([(id_, event) for event in events] for id_, events in news.items())
        return list(heapq.merge(*logs, key=lambda each: each[1].at))  # which keeps each log's own order

    def _apply(self, id_: int, event: Event) -> None:
        self._seen[id_] = event.seq
        self._is_taken_up = True
        listener = self._listener
        if is_own := id_ == self._row.id:
            self._state.apply(event)
        call = id_, event.envelope.get("call", "")
        if not listener or (event.kind == "called" and call in self._open_calls):  # as to take a subagent's report
            return
        if event.kind == "called":
            self._open_calls.add(call)
        elif event.kind in ("held", "returned"):
            self._open_calls.discard(call)
        if is_own and event.kind == "shown":
            self.stream_text()
        elif is_own and event.kind == "replied" and event.payload.get("text") and self._shown_text(self._state) is None:
            listener(TextDelta(self._row.name, event.payload["text"]))
        for each in stream_events(self._row.name, event) if event.payload else ():  # erasure blanks it
            if is_own:
                listener(each)
            elif isinstance(each, ToolStarted | ToolFinished):
                listener(replace(each, call=self._prefixes[id_] + each.call))

    def stream_text(self) -> None:
        if self._listener and (new := (self._shown_text(self._state) or "")[self._streamed :]):
            self._streamed += len(new)
            self._listener(TextDelta(self._row.name, new))

    def _say_if_neglected(self) -> None:
        self._is_taken_up = True
        with self._store.lock(self._row).attempted(0) as is_unattended:
            if is_unattended:
                file = self._state.start.envelope.get("file")
                command = f"wellread worker --agent {file}" if file else "wellread worker"
                log.warning(_NEGLECTED, self._row.name, command)
