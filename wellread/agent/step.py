"""One step of a run, and what it works with: the resolved agent, its hooks, and the session that holds the run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NoReturn, TypeVar

from wellread.agent.hooks import HOOKS, AgentConfig, Block, End, Middleware, RunContext, UnsavedChanges
from wellread.agent.results import Listener
from wellread.agent.run_store import RunWriter
from wellread.agent.runs import Runs
from wellread.agent.state import Call, State, Why
from wellread.agent.tools import AnyTool
from wellread.agent.usage import Limits, UsageTracker
from wellread.blocking import awaited
from wellread.errors import UsageError
from wellread.llm.messages import Json, LanguageModel, Reply, Request, Usage
from wellread.settings import Settings
from wellread.store import runs
from wellread.store.runs import Event

T = TypeVar("T")


class HookExit(BaseException):
    """Carries a hook's Block or End to the loop, past any wrapper's `except Exception`."""

    def __init__(self, outcome: Block | End, by: str) -> None:
        self.outcome, self.by = outcome, by


class StepTaken(BaseException):
    """A built-in hook has committed a step of its own, such as a summary, so the next one is decided anew."""


class CallHeld(BaseException):
    """The call waits for a person. No wrapper should catch this."""


class HookChain:
    """Calls the hooks of a stack of middleware, in order."""

    def __init__(self, stack: Sequence[Middleware]) -> None:
        self._overriding = {
            name: [each for each in stack if getattr(type(each), name) is not getattr(Middleware, name)]
            for name in HOOKS
        }

    async def apply(
        self,
        name: Literal["before_agent", "before_model", "after_model", "after_agent"],
        run: RunContext[Any],
        value: T,
    ) -> T:
        """The value as the hooks leave it."""
        stack = self._overriding[name]
        for each in reversed(stack) if name.startswith("after") else stack:
            returned = await awaited(getattr(each, name)(run, value))
            value = value if returned is None else _checked(returned, type(value), each, name)
        return value

    def wrap(
        self,
        name: Literal["wrap_model_call", "wrap_tool_call"],
        run: RunContext[Any],
        innermost: Callable[[Any], Awaitable[T]],
        returns: type[T],
    ) -> Callable[[Any], Awaitable[T]]:
        async def wrapped(each: Middleware, proceed: Callable[[Any], Awaitable[T]], value: Any) -> T:
            return _checked(await awaited(getattr(each, name)(run, value, proceed)), returns, each, name)

        for each in reversed(self._overriding[name]):
            innermost = partial(wrapped, each, innermost)
        return innermost


def _checked(returned: object, expected: type[T], middleware: Middleware, hook: str) -> T:
    by = type(middleware).__name__
    if isinstance(returned, Block | End):
        raise HookExit(returned, by)
    if not isinstance(returned, expected):
        raise UsageError(f"{by}.{hook} returned {returned!r:.80}. Return a {expected.__name__}, Block or End.")
    return returned


@dataclass(frozen=True)
class ResolvedAgent:
    """An `AgentConfig` with its model and its home opened, and the built-in tools and middleware added."""

    config: AgentConfig
    settings: Settings
    runs: Runs
    model: LanguageModel | None
    tools: Mapping[str, AnyTool]
    hooks: HookChain
    usage_tracker: UsageTracker

    def subagent_config(self, config: AgentConfig) -> AgentConfig:
        """A subagent runs in this agent's home, under its guards, and with its model if it has none."""
        config = replace(
            config,
            settings=self.settings,
            runs=self.runs,
            usage_tracker=self.config.usage_tracker,
            is_trial=self.config.is_trial,
            model=config.model or self.model,
            guards=(*config.guards, *self.config.guards),
        )
        for each in self.config.middleware:
            config = each.configure_subagent(config)
        return config


@dataclass(frozen=True)
class RemoteSubagents:
    """On a worker, a run does not run its subagents. It lists them, and is taken up again when they have stopped."""

    returned: frozenset[int]
    pending: dict[str, int] = field(default_factory=dict)  # the ids of their runs, by name


@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    listener: Listener | None = None
    limits: Json | None = None  # new ones for this run
    resumes: bool = True  # whether a run that failed, or met a limit, goes on
    one_step: bool = False
    should_pause: Callable[[], Awaitable[bool]] | None = None  # asked after each step
    remote_subagents: RemoteSubagents | None = None
    parent: "RunSession | None" = None  # of a subagent


@dataclass
class RunSession:
    """One process's work on one run, for as long as it holds the lease."""

    agent: ResolvedAgent
    writer: RunWriter
    context: Any
    resources: Any
    options: LoopOptions
    is_cancelled: bool = False
    scratch: dict[str, Any] = field(default_factory=dict)

    @property
    def state(self) -> State:
        return self.writer.state

    @property
    def limits(self) -> Limits:
        """The run's own beat its agent's."""
        limits = self.agent.config.limits
        return replace(limits, **self.state.limits) if self.state.limits else limits

    def lineage(self) -> list["RunSession"]:
        """This one, then its parent's, up to that of the run that a person started."""
        parent = self.options.parent
        return [self, *parent.lineage()] if parent else [self]


class Step(RunContext[Any]):
    """The `RunContext` as the harness itself sees it: it can also write events and call the model."""

    def __init__(self, session: RunSession, call: Call | None = None, outer: "Step | None" = None) -> None:
        """Each tool call has a step of its own, within the `outer` step that runs all the calls of a reply."""
        self.session = session
        self.state = session.state
        self.call = call
        self.unsaved = UnsavedChanges()
        self.allowed_tools: set[str] = set()  # the names that this step's reply may call
        self.agent = session.agent.config
        self.model = session.agent.model
        self.context = session.context
        self.resources = session.resources
        self.scratch = session.scratch
        super().__init__(session.writer, call, [outer.unsaved, self.unsaved] if outer else [self.unsaved])

    async def commit(
        self,
        kind: str,
        envelope: Json | None = None,
        payload: Json | None = None,
        only_if: Callable[[State], bool] | None = None,
    ) -> None:
        """Append an event, with all that is unsaved. Raises `StaleStep` if `only_if` no longer holds."""
        envelope, payload = {**(envelope or {})}, {**(payload or {})}
        for changes in self._all_unsaved:
            if changes.usage:
                envelope["usage"] = dict(vars(changes.usage))
            if changes.delegated_usage:
                envelope["delegated_usage"] = dict(vars(changes.delegated_usage))
            notices = [each for each in dict.fromkeys(changes.notices) if each not in self.state.notices]
            origins = [each for each in dict.fromkeys(changes.origins) if each not in self.state.origins]
            for target, name, values in (
                (envelope, "marks", sorted(changes.marks)),
                (envelope, "sources", sorted(changes.sources)),
                (payload, "notes", changes.notes),
                (payload, "notices", notices),
                (payload, "origins", origins),
            ):
                if values:
                    target[name] = [*target.get(name, ()), *values]
            changes.clear()
        await self.session.writer.append(Event(kind, envelope, payload), only_if)

    async def call_model(self, request: Request) -> Reply:
        """Every model call goes through the wrappers, and is paid for, whatever they do with its reply."""
        agent = self.session.agent
        offered = request.tools
        request = replace(request, local_only=request.local_only or await self.is_local_only())

        async def send(final: Request) -> Reply:
            nonlocal offered
            if not agent.model:
                raise UsageError("No language model is set. Give the agent a model, or set WELLREAD_MODEL.")
            offered = final.tools
            if request.local_only or "local_only" in self.unsaved.marks:  # no wrapper can lift it
                final = replace(final, local_only=True)
            reply = await agent.usage_tracker.reply(agent.model, final, self.user)
            self.add_usage(reply.usage)
            self.unsaved.notices += reply.notices
            return reply

        reply = await agent.hooks.wrap("wrap_model_call", self, send, Reply)(request)
        self.allowed_tools |= {spec.name for spec in offered}
        return reply

    def add_usage(self, usage: Usage) -> None:
        self.unsaved.usage = (self.unsaved.usage or Usage()) + usage

    async def is_local_only(self) -> bool:
        """A source may have been marked local-only since the thread read from it."""
        if "local_only" in self.marks:
            return True
        sources = self.sources

        def look() -> bool:
            with self.database.reading() as connection:
                return runs.any_local_only(connection, sources)

        return bool(sources) and await asyncio.to_thread(look)

    async def hold(self, why: Why, reason: str, arguments: Json) -> NoReturn:
        """Make this step's tool call wait for a person."""
        assert self.call
        name = self.call.request.name
        tool = self.session.agent.tools.get(name)
        envelope = {"call": self.call.key, "why": why, "tool": tool.fingerprint if tool else None}
        await self.commit("held", envelope, {"name": name, "arguments": arguments, "reason": reason})
        raise CallHeld

    def reply_budget(self, request: Request | None) -> int:
        """How many tokens the reply to this request may have."""
        if request and request.max_tokens:
            return request.max_tokens
        return self.model.max_tokens if self.model else 0

    def prompt_budget(self, request: Request | None = None) -> int:
        if not self.model:
            raise UsageError("No language model is set, so there is no window. Check `run.model` first.")
        window = min([self.model.window, *self.state.windows])
        return window - min(self.reply_budget(request), window // 2)

    def lineage(self) -> list[RunContext[Any]]:
        return [Step(each) for each in self.session.lineage()]

    async def save(self, title: str, text: str = "") -> None:
        await self.commit("noted", payload={"title": title, "text": text})

    async def save_shown(self, text: str) -> None:
        await self.commit("shown", payload={"text": text})


def step_of(run: RunContext[Any]) -> Step:
    """For the harness's own middleware, which writes events."""
    assert isinstance(run, Step)
    return run
