"""`Agent`: configuration, and the calls that start and advance its runs."""

import asyncio
import copy
import json
import logging
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from wellread import redaction, telemetry
from wellread.agent import loading
from wellread.agent.blocking import blocking, iterated
from wellread.agent.context import Step, within_a_run
from wellread.agent.driver import Drive, drive
from wellread.agent.handover import Handover, hand_over
from wellread.agent.hooks import Aftercare, Heritable, Hooks, Middleware
from wellread.agent.ledger import Ledger
from wellread.agent.middleware.approvals import Approvals
from wellread.agent.middleware.budget import ContextBudget
from wellread.agent.middleware.cache import ReplyCache
from wellread.agent.middleware.effort import Effort, EffortChoice
from wellread.agent.middleware.guards import Allowlist, Guarding, Guards, refuse_unknown_names
from wellread.agent.middleware.limits import Limiter, Limits
from wellread.agent.middleware.output import TypedOutput
from wellread.agent.middleware.repairs import Repairs
from wellread.agent.middleware.selection import ToolSelection
from wellread.agent.middleware.stuck import StuckGuard
from wellread.agent.middleware.verifier import Verification, Verifier
from wellread.agent.record import Resent, checked_name, checked_text
from wellread.agent.results import Run, snapshot
from wellread.agent.routes import route_of
from wellread.agent.runs import Runs, dispatcher_of, record_of, runs_on
from wellread.agent.session import Blueprint, Listener, Session
from wellread.agent.state import FINAL, State
from wellread.agent.tools import AnyTool, Tool, digest
from wellread.errors import UsageError
from wellread.events import RunEvent, RunStarted, RunStopped
from wellread.llm.messages import Json, LanguageModel
from wellread.paths import PathLike
from wellread.settings import Settings, load_settings
from wellread.store.runs import Event, RunRow
from wellread.telemetry import observed
from wellread.typecheck import typechecked

if TYPE_CHECKING:
    from wellread.agent.schemas import Shape

log = logging.getLogger(__name__)
A = TypeVar("A", bound="Agent")


class StartOptions(TypedDict, total=False):
    user: str
    thread: str | None  # runs of one user and thread continue one conversation
    id: str | None  # the caller's own; giving it again gives the same run
    context: Any  # stored with the run, handed to tools and hooks, and never shown to the model
    resources: Any  # handed over likewise, but not stored
    limits: Limits | None


@typechecked
class Agent:
    """A model, its tools and the rules around them. It keeps no run state, so one agent serves any number of runs.

    Each blocking method has an async form whose name starts with `a`. A run that fails is returned, not raised.
    """

    _is_built_in = False
    _text_of: Callable[[State], str] | None = None  # for an agent that logs its text as it is written
    _trial_ledger: Ledger | None = None  # on trial its runs are in another home, but it spends in the real one
    _warns = True  # of a run that stops short, since a caller who reads only `answer` would see None and no cause

    def __init__(
        self,
        instructions: str = "",
        tools: Sequence[Callable[..., Any]] = (),
        *,
        model: str | LanguageModel | None = None,
        middleware: Sequence[Middleware] = (),
        verifier: Verifier | None = None,
        limits: Limits | None = None,
        guards: Guards | None = None,
        output: Any = None,
        effort: EffortChoice = None,
        context_type: Any = None,
        resources: Any = None,
        name: str = "agent",
        home: PathLike | None = None,
    ) -> None:
        middleware = list(middleware)
        self.name, self.limits = checked_name("The agent's name", name), limits or Limits()
        self._instructions, self._model, self._home, self._resources = instructions, model, home, resources
        self._tools = _by_name([*tools, *(own for each in middleware for own in each.tools)])
        self._guards, self._verifier = [guards or Guards()], verifier
        refuse_unknown_names(self._guards[0], self._tools, [*self._tools.values(), *reachable_tools(self)])
        self._output = None if output in (None, str) else TypedOutput(output)
        self._middleware: list[Middleware] = [
            *([Verification(verifier, self._output)] if verifier else []),  # first, so that it has the last word
            *([self._output] if self._output else []),
            *([Effort(effort)] if effort else []),
            *middleware,
        ]
        declared = (each.signature.context_type for each in self._tools.values())
        self._context_type = context_type or next((each for each in declared if each not in (None, Any)), None)
        self._module = loading.enclosing_module()
        self._place: dict[str, str] = {}

    @cached_property
    def runs(self) -> Runs:
        """The runs of this agent's home, to look at and decide on."""
        return runs_on(self._settings)

    async def astart(self, task: str, **options: Unpack[StartOptions]) -> Run:
        """Record a new run, and take no step."""
        return await asyncio.to_thread(self._get, (await asyncio.to_thread(self._begin, task, options)).name)

    async def aadvance(self, run: str, *, resources: Any = None) -> Run:
        """Take one step, if there is one: call it for as long as the status is running."""
        return await self._drive(run, resources, resumes=False, one_step=True)

    async def arun(self, task: str, **options: Unpack[StartOptions]) -> Run:
        """Start a run, and go on until it ends or waits for a person."""
        return await self._run(task, options)

    async def aresume(self, run: str, *, resources: Any = None, limits: Limits | None = None) -> Run:
        """Go on after a decision, a crash, a failure or a limit."""
        return await self._drive(run, resources, limits=_as_json(limits))

    def astream(self, task: str, **options: Unpack[StartOptions]) -> AsyncGenerator[RunEvent, None]:
        """`run`, as the events of `wellread.events`. Closing the stream early leaves the run to be resumed."""
        return _streamed(partial(self._run, task, options))

    def astream_resume(
        self, run: str, *, resources: Any = None, limits: Limits | None = None
    ) -> AsyncGenerator[RunEvent, None]:
        """`resume`, as events."""
        return _streamed(partial(self._drive, run, resources, limits=_as_json(limits)))

    def cancel(self, run: str) -> Run:
        """End a run for good, from any thread or process."""
        return self.runs.cancel(run)

    start, advance, run, resume = blocking(astart), blocking(aadvance), blocking(arun), blocking(aresume)
    stream, stream_resume = iterated(astream), iterated(astream_resume)

    @cached_property
    def _settings(self) -> Settings:
        return load_settings(self._home)

    @cached_property
    def _blueprint(self) -> Blueprint:
        model = self._model
        if isinstance(model, str) or (model is None and self._settings.model):
            from wellread.llm.model import from_settings

            model = from_settings(self._settings, model)
        if model is None and not self._is_built_in:
            raise UsageError("No language model is set. Give the agent a model, or set WELLREAD_MODEL or --model.")
        fitting = (
            [ToolSelection(self._tools, model.window), ContextBudget(has_tools=bool(self._tools))] if model else []
        )
        allowed = self._guards[0].tools
        stack = [
            Limiter(self.limits),
            StuckGuard(self.limits),
            *self._middleware,
            *([] if allowed is None else [Allowlist(self._tools.keys() - set(allowed))]),
            Repairs(),  # so that no one's after_model meets a reply that is cut off
            *fitting,  # so that they count what the other hooks have added
            *([ReplyCache()] if self._settings.reply_cache else []),
            Guarding(self._guards, self._tools, self._settings),
            Approvals(),  # innermost, so that what is approved is what runs
        ]
        tools = _by_name([*self._tools.values(), *(own for each in fitting for own in each.tools)])
        return Blueprint(
            self._instructions, model, tools, Hooks(stack), self._output is not None, self._ledger(), self.limits, self
        )

    def _ledger(self) -> Ledger:
        return self._trial_ledger or Ledger(record_of(self.runs).database, self._settings)

    @cached_property
    def _context_shape(self) -> "Shape | None":
        if self._context_type is None:
            return None
        from wellread.agent.schemas import Shape

        return Shape(self._context_type, "The context (pass what is live as resources)")

    def _begin(self, task: str, options: StartOptions, resent: Resent | None = None) -> RunRow:
        if file := loading.being_loaded.get():
            raise UsageError(f'{file} starts a run when it is loaded. Put that under `if __name__ == "__main__":`.')
        if unknown := sorted(options.keys() - StartOptions.__optional_keys__):
            raise UsageError(f"A run takes no {unknown[0]}. It takes: {', '.join(StartOptions.__annotations__)}.")
        user = checked_name("The user", options.get("user", "default"))
        thread, name = options.get("thread"), options.get("id")
        envelope = self._header(options)
        payload = {"task": checked_text("The task", task), "context": self._stored(options.get("context"))}
        payload |= {} if payload["task"] == task else {"notices": [redaction.NOTICE]}
        if resent:
            envelope |= {"message": resent.message}
            payload |= {"history": [[role, redaction.redacted(text)] for role, text in resent.unseen]}
            if any(role == "assistant" for role, _ in resent.unseen):  # no log says what those replies had read
                envelope["marks"], payload["origins"] = ["untrusted"], ["earlier replies that the client sent"]
        with observed("invoke_workflow", self.name) as seen:  # the root of its trace, in whatever processes follow
            row = record_of(self.runs).start(
                None if name is None else checked_name("The run's id", name),
                self.name,
                user,
                None if thread is None else checked_name("The thread", thread),
                Event(
                    "started", envelope | telemetry.trace_context() | ({"stays": True} if self._stays else {}), payload
                ),
                resent,
            )
            seen.note({"gen_ai.workflow.name": self.name, "wellread.run.id": row.name})
        return row

    @property
    def _stays(self) -> bool:
        """Workers would not have its model, or it was started by a tool, which holds a worker's place meanwhile."""
        return self._settings.has_own_model or within_a_run.get()

    def _route(self, name: str) -> str | None:
        """Of a run that this process leaves to the workers."""
        if not dispatcher_of(self.runs) or self._stays:
            return None
        return route_of(self.name, record_of(self.runs).header(name)[1].envelope)

    def _header(self, options: StartOptions) -> Json:
        return {
            **(self._place or loading.place_of(self, self._module)),
            "tools": {each.name: each.record | {"fingerprint": each.fingerprint} for each in self._tools.values()},
            "limits": _as_json(options.get("limits")),
            "needs_resources": options.get("resources") is not None,
            "built_in": self._is_built_in,
            "brief": self._is_built_in,  # later runs of the thread read only its task and answer
            "model": self._blueprint.model and self._blueprint.model.name,
            "nonce": secrets.token_hex(8),  # keeps idempotency keys apart, even if a caller's id is used again
        }

    def _stored(self, context: Any) -> Any:
        shape = self._context_shape
        try:
            stored = json.loads(json.dumps(shape.dump(context) if shape else context))
        except (TypeError, ValueError) as error:
            remedy = "Give the agent its context_type, and pass what is live as resources."
            raise UsageError(f"The context cannot be stored: {error}. {remedy}") from error
        self._restored(stored)
        return stored

    def _restored(self, stored: Any) -> Any:
        try:
            return self._context_shape.load(stored) if self._context_shape else stored
        except UsageError:
            raise
        except ValueError as error:
            name = getattr(self._context_type, "__name__", self._context_type)
            raise UsageError(f"The run's context must be a {name} ({error}). Pass one as context=.") from error

    async def _run(self, task: str, options: StartOptions, listener: Listener | None = None) -> Run:
        row = await asyncio.to_thread(self._begin, task, options)
        limits = _as_json(options.get("limits")) if row.last_seq > 1 else None
        return await self._drive(row.name, options.get("resources"), listener, limits=limits)

    async def _drive(self, name: str, resources: Any, listener: Listener | None = None, **how: Any) -> Run:
        is_here = resources is not None or how.get("one_step")
        row, blueprint, context, resources = await asyncio.to_thread(self._ready, name, resources)
        if row.parent_id:  # alone it would have neither its parent's guards nor its limits
            root = await asyncio.to_thread(record_of(self.runs).root_of, name)
            raise UsageError(f"Run {name} is a subagent's. Resume run {root.name}, which goes on with it.")
        if listener:
            listener(RunStarted(row.name, row.thread))
        if not blueprint:
            return await asyncio.to_thread(self._get, name)
        record, dispatcher = record_of(self.runs), dispatcher_of(self.runs)
        if dispatcher and not is_here and (route := await asyncio.to_thread(self._route, name)):
            handover = Handover(dispatcher, route, listener, how.get("limits"), self._text_of)
            run = self._report(*await hand_over(record, row, handover))
        else:
            run = await drive(record, row, Drive(blueprint, context, resources, listener, **how), self._report)
        run.notices.extend(await aftercare(self, row))
        if self._warns and not listener and run.steps > row.last_seq and run.status in ("failed", "limit"):
            log.warning("Run %s stopped: %s", run.id, run.reason)
        return run

    def _ready(
        self, name: str, resources: Any, *, even_if_final: bool = False
    ) -> tuple[RunRow, Blueprint | None, Any, Any]:
        row, started = record_of(self.runs).header(name)
        if row.agent != self.name:
            raise UsageError(f"Run {name} belongs to the agent named {row.agent}, and this is {self.name}. Use that.")
        if row.status in FINAL and not even_if_final:
            return row, None, None, None
        if (model := started.envelope["model"]) and not (self._model or self._settings.model):
            raise UsageError(f"Run {name} used {model}, and no model is set now. Set WELLREAD_MODEL or --model.")
        resources = self._resources if resources is None else resources
        if resources is None and started.envelope["needs_resources"]:
            raise UsageError(f"Run {name} began with resources, which are not stored. Pass resources= again.")
        return row, self._blueprint, self._restored(started.payload.get("context")), resources

    def _get(self, name: str) -> Run:
        return self._report(*record_of(self.runs).read(name))

    def _report(self, row: RunRow, state: State) -> Run:
        run = snapshot(row, state)
        return replace(run, output=self._output.parsed(run.answer)) if self._output and run.answer else run


async def aftercare(agent: Agent, row: RunRow) -> list[str]:
    carers = (each for each in agent._middleware if isinstance(each, Aftercare))
    return [notice for each in carers for notice in await asyncio.to_thread(each.after_stop, row)]


def route_for(agent: Agent) -> str:
    """By which its runs reach a worker."""
    return route_of(agent.name, {**agent._place, "built_in": agent._is_built_in}) or agent.name


def is_left_to_workers(agent: Agent, run: str) -> bool:
    return agent._route(run) is not None


def for_command_line(agent: Agent, settings: Settings, place: dict[str, str], model: str | None) -> Agent:
    """The agent in the command's home, and with its --model if it has one."""
    bound = copy.copy(agent)
    for cached in ("runs", "_blueprint"):
        vars(bound).pop(cached, None)
    bound._settings, bound._place, bound._model, bound._warns = settings, place, model or agent._model, False
    return bound


def on_trial(
    agent: A, runs: Runs, ledger: Ledger, middleware: Sequence[Middleware], tools: dict[str, AnyTool] | None = None
) -> A:
    """The agent with its runs in another home. It takes no cached reply, which would measure nothing."""
    bound = altered(agent, middleware, tools)
    bound.runs, bound._trial_ledger, bound._warns = runs, ledger, False
    bound._settings = replace(agent._settings.alone_in(record_of(runs).database.home), reply_cache=False)
    return bound


def altered(agent: A, middleware: Sequence[Middleware], tools: dict[str, AnyTool] | None = None) -> A:
    """A copy that has these in place of its own."""
    bound = copy.copy(agent)
    vars(bound).pop("_blueprint", None)
    bound._middleware, bound._tools = list(middleware), agent._tools if tools is None else tools
    return bound


def as_child(agent: Agent, parent: Session) -> Agent:
    """The agent in its parent's home, under its parent's guards, and with its model if it has none."""
    above, child = parent.blueprint.agent, altered(agent, agent._middleware)
    child.runs, child._settings, child._trial_ledger = above.runs, above._settings, parent.blueprint.ledger
    child._model, child._guards = agent._model or parent.blueprint.model, [*agent._guards, *above._guards]
    for each in above._middleware:
        child = each.bequeath(child) if isinstance(each, Heritable) else child
    return child


def start_child(child: Agent, parent: Step, task: str) -> RunRow:
    """It starts with its parent's marks, since its task may repeat whatever that has read. No person said it."""
    assert parent.call
    state, above = parent.state, parent.session.journal.row
    envelope = {name: value for name, value in child._header({}).items() if name not in ("file", "variable")}
    envelope |= {
        "marks": sorted(state.marks),
        "sources": sorted(state.sources),
        "message": None,
        **telemetry.trace_context(),
    }
    payload = {
        "task": checked_text("The task", task),
        "context": state.start.payload.get("context"),
        "origins": [*state.origins],
    }
    name = digest([above.name, state.start.envelope["nonce"], parent.call.key])[:12]
    return parent.session.record.start_below(above, name, child.name, Event("started", envelope, payload))


def reachable_tools(agent: Agent) -> list[AnyTool]:
    """Those that it may call, with its subagents' in the place of each subagent."""
    allowed = agent._guards[0].tools
    own = [each for each in agent._tools.values() if allowed is None or each.name in allowed]
    return [tool for each in own for tool in (reachable_tools(each.delegate) if each.delegate else [each])]


def guards_of(agent: Agent) -> list[Guards]:
    return list(agent._guards)


def verifier_of(agent: Agent) -> Verifier | None:
    return agent._verifier


def middleware_of(agent: Agent) -> list[Middleware]:
    return list(agent._middleware)


def identity_of(agent: Agent) -> list[Any]:
    """What decides its behaviour, as far as that can be told without running it."""
    from wellread.llm import model

    file, own = agent._place.get("file"), agent._blueprint
    source = Path(file).read_bytes().hex() if file else None
    return [
        source,
        own.instructions,
        [each.fingerprint for each in own.tools.values()],
        own.model and model.identity_of(own.model),
    ]


def start_resent(agent: Agent, task: str, options: StartOptions, resent: Resent | None) -> RunRow:
    return agent._begin(task, options, resent)


def ledger_of(agent: Agent) -> Ledger | None:
    """None for an agent that calls no model. A model that is wrongly named raises here."""
    return agent._blueprint.ledger if agent._blueprint.model else None


def window_of(agent: Agent) -> int | None:
    return model.window if (model := agent._blueprint.model) else None


def tools_of(agent: Agent) -> list[AnyTool]:
    return list(agent._tools.values())


def report_of(agent: Agent, run: str) -> Run:
    return agent._get(run)


def check_resumable(agent: Agent, run: str) -> None:
    agent._ready(run, None, even_if_final=True)


async def _streamed(work: Callable[[Listener], Coroutine[Any, Any, Run]]) -> AsyncGenerator[RunEvent, None]:
    arrivals: asyncio.Queue[RunEvent | None] = asyncio.Queue()
    task = asyncio.ensure_future(work(arrivals.put_nowait))
    task.add_done_callback(lambda _: arrivals.put_nowait(None))
    try:
        while event := await arrivals.get():
            yield event
        yield RunStopped(task.result().id, task.result())
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _by_name(given: Sequence[Callable[..., Any]]) -> dict[str, AnyTool]:
    tools: dict[str, AnyTool] = {}
    for each in given:
        made = each if isinstance(each, Tool) else Tool(each)
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Give yours another name, with @tool(name=…).")
    return tools


def _as_json(limits: Limits | None) -> Json:
    return asdict(limits) if limits else {}
