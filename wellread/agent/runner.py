"""`AgentRunner` starts an agent's runs and moves them on: in this process, or by handing them to the workers."""

import asyncio
import json
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from wellread import redaction, telemetry
from wellread.agent.client_options import ClientInstructions, ResponseFormat
from wellread.agent.context_window import ContextBudget, ToolSelection
from wellread.agent.guards import Allowlist, Approvals, GuardChecks
from wellread.agent.hooks import AgentConfig, Middleware, within_a_run
from wellread.agent.loop import AgentLoop
from wellread.agent.middleware import Limiter, Repairs, ReplyCache, StuckGuard
from wellread.agent.results import Listener, Run, stream_events
from wellread.agent.run_store import ClientHistory, checked_name, checked_text
from wellread.agent.runs import Runs, route_of
from wellread.agent.state import FINAL, State
from wellread.agent.step import HookChain, LoopOptions, ResolvedAgent, RunSession, Step
from wellread.agent.tools import digest, tools_by_name
from wellread.agent.usage import Limits, UsageTracker
from wellread.blocking import off_the_loop
from wellread.dispatch import temporal_module
from wellread.errors import UsageError
from wellread.events import RunStarted
from wellread.llm.messages import Json, LanguageModel
from wellread.settings import Settings, load_settings
from wellread.store.keys import owner_of
from wellread.store.runs import Event, RunRow
from wellread.telemetry import about_run, observed, on_behalf_of

if TYPE_CHECKING:
    from wellread.agent.schemas import TypeSchema

log = logging.getLogger(__name__)
LONGEST_TRUSTED = 1000  # characters of a system message; a longer one may hold text that the client has retrieved
being_loaded: ContextVar[Path | None] = ContextVar("being_loaded", default=None)  # an agent's file, while it is run


class StartOptions(TypedDict, total=False):
    user: str
    thread: str | None  # runs of one user and thread continue one conversation
    id: str | None  # the caller's own; giving it again gives the same run
    context: Any  # stored with the run, handed to tools and hooks, and never shown to the model
    resources: Any  # handed over likewise, but not stored
    limits: Limits | None


@dataclass(frozen=True)
class LoadedRun:
    row: RunRow
    started: Event
    context: Any = None
    resources: Any = None


class AgentRunner:
    """It opens the home and the model at their first use, and keeps no state of any run."""

    def __init__(self, config: AgentConfig) -> None:
        self.config = config

    @cached_property
    def settings(self) -> Settings:
        return self.config.settings or load_settings(self.config.home)

    @cached_property
    def runs(self) -> Runs:
        return self.config.runs or Runs(self.settings)

    async def run(self, task: str, options: StartOptions, listener: Listener | None = None) -> Run:
        row = await asyncio.to_thread(self.start, task, options)
        limits = options.get("limits") if row.last_seq > 1 else None  # the caller's id named a run that exists
        return await self.resume(row.name, options.get("resources"), listener, limits=limits)

    async def resume(
        self,
        name: str,
        resources: Any = None,
        listener: Listener | None = None,
        *,
        limits: Limits | None = None,
        one_step: bool = False,
    ) -> Run:
        """Go on with a run until it ends or waits. Workers take the steps if they can, and else this process."""
        loaded = await asyncio.to_thread(self.load, name, resources)
        row = loaded.row
        if row.parent_id:  # alone it would have neither its parent's guards nor its limits
            root = await asyncio.to_thread(self.runs.store.root_of, name)
            raise UsageError(f"Run {name} is a subagent's. Resume run {root.name}, which goes on with it.")
        if listener:
            listener(RunStarted(row.name, row.thread))
        if row.status in FINAL:
            return await asyncio.to_thread(self.get, name)
        options = LoopOptions(listener=listener, limits=_as_json(limits), resumes=not one_step, one_step=one_step)
        may_leave = self.runs.dispatcher and resources is None and not one_step
        if may_leave and (route := self._route_of(loaded.started)):
            result = await self.run_on_workers(row, route, options)
        else:
            result = await self.run_locally(loaded, options)
        result.notices.extend(await self.on_stop(result))
        has_just_failed = result.steps > row.last_seq and result.status in ("failed", "limit")
        if has_just_failed and self.config.logs_failures and not listener:
            log.warning("Run %s stopped: %s", result.id, result.reason)
        return result

    async def run_locally(self, run: LoadedRun, options: LoopOptions) -> Run:
        """Lease the run, and take its steps here."""
        event_loop = asyncio.get_running_loop()

        def on_event(event: Event) -> None:  # on the thread that wrote it
            if options.listener:
                for each in stream_events(run.row.name, event):
                    event_loop.call_soon_threadsafe(options.listener, each)

        async with self.runs.store.leased(run.row, on_event) as writer:
            if writer:
                if options.one_step:  # so that no worker takes it from its caller
                    writer.stamp = {"stepped": True}
                session = RunSession(self.resolved, writer, run.context, run.resources, options)
                with _traced(session):
                    await _loop_until_cancelled(session)
                if writer.state.children:  # what they cost is read from the record
                    return await asyncio.to_thread(self._result, run.row, writer.state)
                return self._result(run.row, writer.state)
        result = await asyncio.to_thread(self.get, run.row.name)
        if result.status == "running":
            result.notices.append("Another process is advancing this run, so this one left it alone.")
        return result

    async def run_on_workers(self, row: RunRow, route: str, options: LoopOptions, *, calls_on_stop: bool = True) -> Run:
        """Wake the workers, and follow the run's log. Unless this process `calls_on_stop`, the worker does."""
        assert self.runs.dispatcher
        driver: RemoteDriver = temporal_module().TemporalDriver(self.runs.store, self.runs.dispatcher)
        state = await driver.run(row, route, options, self._shown_text, calls_on_stop=calls_on_stop)
        return await asyncio.to_thread(self._result, row, state)

    async def on_stop(self, result: Run) -> list[str]:
        notices: list[str] = []
        for each in self.config.middleware:
            if type(each).on_stop is not Middleware.on_stop:
                with on_behalf_of(owner_of(result.user)):
                    notices += await off_the_loop(each.on_stop, result) or ()
        return notices

    def start(self, task: str, options: StartOptions, history: ClientHistory | None = None) -> RunRow:
        """Record a new run, and take no step."""
        if file := being_loaded.get():
            raise UsageError(f'{file} starts a run when it is loaded. Put that under `if __name__ == "__main__":`.')
        if unknown := sorted(options.keys() - StartOptions.__optional_keys__):
            raise UsageError(f"A run takes no {unknown[0]}. It takes: {', '.join(StartOptions.__annotations__)}.")
        user = checked_name("The user", options.get("user", "default"))
        envelope = self.config.location() | self._start_envelope(options)
        payload = {"task": checked_text("The task", task), "context": self._dump_context(options.get("context"))}
        if payload["task"] != task:
            payload["notices"] = [redaction.NOTICE]
        if history:
            envelope["message"] = history.message
            payload["history"] = [[role, redaction.redacted(text)] for role, text in history.unseen]
            payload |= {name: value for name, value in vars(history.options).items() if value}
            if origins := _untrusted_in(history):
                envelope["marks"], payload["origins"] = ["untrusted"], origins
        if self._must_stay_here():
            envelope["stays"] = True
        if (name := options.get("id")) is not None:
            checked_name("The run's id", name)
        if (thread := options.get("thread")) is not None:
            checked_name("The thread", thread)
        with observed("invoke_workflow", self.config.name) as span:  # the root of its trace, in all processes
            started = Event("started", envelope | telemetry.trace_context(), payload)
            row = self.runs.store.start(name, self.config.name, user, thread, started, history)
            span.note({"gen_ai.workflow.name": self.config.name, "wellread.run.id": row.name})
        return row

    def start_as_subagent(self, parent: Step, task: str) -> RunRow:
        """It starts with its parent's marks, since its task may repeat whatever that has read."""
        assert parent.call
        state = parent.state
        envelope = self._start_envelope({}) | telemetry.trace_context()
        envelope |= {"marks": sorted(state.marks), "sources": sorted(state.sources), "message": None}
        payload = {
            "task": checked_text("The task", task),
            "context": state.start.payload.get("context"),
            "origins": [*state.origins],
        }
        name = digest([parent.id, state.start.envelope["nonce"], parent.call.key])[:12]
        started = Event("started", envelope, payload)
        return self.runs.store.start_subagent(parent.session.writer.row, name, self.config.name, started)

    def load(self, name: str, resources: Any = None, *, even_if_final: bool = False) -> LoadedRun:
        """What a run needs to go on. Raises if this agent cannot go on with it."""
        return self.load_from(*self.runs.store.header(name), resources, even_if_final=even_if_final)

    def load_from(
        self, row: RunRow, started: Event, resources: Any = None, *, even_if_final: bool = False
    ) -> LoadedRun:
        """As `load`, for a caller that has read the run's first event."""
        name = row.name
        if row.agent != self.config.name:
            raise UsageError(
                f"Run {name} belongs to the agent named {row.agent}, and this is {self.config.name}. Use that."
            )
        if row.status in FINAL and not even_if_final:
            return LoadedRun(row, started)
        if (model := started.envelope["model"]) and not (self.config.model or self.settings.model):
            raise UsageError(f"Run {name} used {model}, and no model is set now. Set WELLREAD_MODEL or --model.")
        if resources is None:
            resources = self.config.resources
        if resources is None and started.envelope["needs_resources"]:
            raise UsageError(f"Run {name} began with resources, which are not stored. Pass resources= again.")
        self.check_model()
        return LoadedRun(row, started, self._load_context(started.payload.get("context")), resources)

    def get(self, name: str) -> Run:
        """As `Runs.get`, but with the run's `output`."""
        return self._result(*self.runs.store.read(name))

    def route_of_run(self, name: str) -> str | None:
        """The route to the workers that take this run's steps. None if this process takes them."""
        return self._route_of(self.runs.store.header(name)[1]) if self.runs.dispatcher else None

    def _route_of(self, started: Event) -> str | None:
        return None if self._must_stay_here() else route_of(self.config.name, started.envelope)

    def check_model(self) -> LanguageModel | None:
        """Open the model now, so that one that is missing or misspelt raises here."""
        return self.resolved.model

    @cached_property
    def resolved(self) -> ResolvedAgent:
        config = self.config
        model = config.model
        if isinstance(model, str) or (model is None and self.settings.model):
            from wellread.llm.model import from_settings

            model = from_settings(self.settings, model)
        if model is None and not config.is_built_in:
            raise UsageError("No language model is set. Give the agent a model, or set WELLREAD_MODEL or --model.")
        stack = [Limiter(), StuckGuard(), ResponseFormat(), *config.middleware, ClientInstructions()]
        if (allowed := config.guards[0].tools) is not None:
            stack.append(Allowlist(config.tools.keys() - set(allowed)))
        stack.append(Repairs())  # so that no one's after_model meets a reply that is cut off
        tools = list(config.tools.values())
        if model:  # these come late, so that they count what the other hooks have added
            for each in (ToolSelection(config.tools, model.window), ContextBudget(has_tools=bool(config.tools))):
                stack.append(each)
                tools += each.tools
        if self.settings.reply_cache:
            stack.append(ReplyCache())
        stack.append(GuardChecks(config.guards, config.tools, self.settings))
        stack.append(Approvals())  # innermost, so that what is approved is what runs
        tracker = config.usage_tracker or UsageTracker(self.runs.store.database, self.settings)
        return ResolvedAgent(config, self.settings, self.runs, model, tools_by_name(tools), HookChain(stack), tracker)

    def _must_stay_here(self) -> bool:
        """Workers would not have its model, or it was started by a tool, which holds a worker's place meanwhile."""
        return self.settings.has_own_model or within_a_run.get()

    def _start_envelope(self, options: StartOptions) -> Json:
        config, model = self.config, self.resolved.model
        return {
            "tools": {each.name: each.record | {"fingerprint": each.fingerprint} for each in config.tools.values()},
            "limits": _as_json(options.get("limits")),
            "needs_resources": options.get("resources") is not None,
            "built_in": config.is_built_in,
            "brief": config.is_built_in,  # later runs of the thread read only its task and answer
            "model": model and model.name,
            "nonce": secrets.token_hex(8),  # keeps idempotency keys apart, even if a caller's id is used again
        }

    def _result(self, row: RunRow, state: State) -> Run:
        result = self.runs.result_of(row, state)
        for each in self.config.middleware:
            if (output := each.output_of(result, state.notes)) is not None:
                return replace(result, output=output)
        return result

    def _shown_text(self, state: State) -> str | None:
        texts = (each.shown_text(state.notes) for each in self.config.middleware)
        return next((text for text in texts if text is not None), None)

    @cached_property
    def _context_schema(self) -> "TypeSchema | None":
        if self.config.context_type is None:
            return None
        from wellread.agent.schemas import TypeSchema

        return TypeSchema(self.config.context_type, "The context (pass what is live as resources)")

    def _dump_context(self, context: Any) -> Any:
        schema = self._context_schema
        try:
            stored = json.loads(json.dumps(schema.dump(context) if schema else context))
        except (TypeError, ValueError) as error:
            remedy = "Give the agent its context_type, and pass what is live as resources."
            raise UsageError(f"The context cannot be stored: {error}. {remedy}") from error
        self._load_context(stored)
        return stored

    def _load_context(self, stored: Any) -> Any:
        try:
            return self._context_schema.load(stored) if self._context_schema else stored
        except UsageError:
            raise
        except ValueError as error:
            name = getattr(self.config.context_type, "__name__", self.config.context_type)
            raise UsageError(f"The run's context must be a {name} ({error}). Pass one as context=.") from error


class RemoteDriver(Protocol):
    """Has workers take a run's steps, and gives its state once it ends or waits."""

    async def run(
        self,
        row: RunRow,
        route: str,
        options: LoopOptions,
        shown_text: Callable[[State], str | None],
        *,
        calls_on_stop: bool,
    ) -> State: ...


async def _loop_until_cancelled(session: RunSession) -> None:
    """Run the loop in a task, which is cancelled if another thread or process stops the run."""

    async def run_loop() -> None:
        within_a_run.set(True)  # for this task alone, and the tools and hooks that it calls
        await AgentLoop(session).run()

    work = asyncio.ensure_future(run_loop())
    woken = asyncio.Event()
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
    work.add_done_callback(lambda _: woken.set())
    try:
        with session.agent.runs.store.watcher.watching(session.writer.row.id, wake):
            while await woken.wait() and not work.done():
                woken.clear()
                if not session.is_cancelled and await session.writer.was_cancelled():
                    session.is_cancelled = True
                    work.cancel()
    except BaseException:  # the caller gave up, which leaves the run to be resumed
        session.is_cancelled = False
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        raise
    if work.cancelled() and session.is_cancelled:
        await session.writer.refresh()
    else:
        work.result()


@contextmanager
def _traced(session: RunSession) -> Iterator[None]:
    row, state = session.writer.row, session.state
    with (
        about_run(row.name),
        on_behalf_of(owner_of(row.user)),
        observed("invoke_agent", row.agent, parent=state.start.envelope.get("traceparent")) as span,
    ):
        span.note({"gen_ai.agent.name": row.agent, "gen_ai.conversation.id": row.thread, "wellread.run.id": row.name})
        yield
        span.note({"wellread.run.status": state.status})
        span.error = state.end.envelope.get("error", "failed") if state.end and state.status == "failed" else ""


def _untrusted_in(history: ClientHistory) -> list[str]:
    origins = []
    if any(role == "assistant" for role, _ in history.unseen):  # no log says what those replies had read
        origins.append("earlier replies that the client sent")
    if len(history.options.instructions or "") > LONGEST_TRUSTED:
        origins.append("a long system message that the client sent")
    return origins


def _as_json(limits: Limits | None) -> Json:
    return asdict(limits) if limits else {}
