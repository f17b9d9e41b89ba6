"""The hook API: `Middleware`, the `RunContext` that hooks and tools are given, and the `AgentConfig` that holds both.

The three refer to each other, so they share this module.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeAlias, TypeVar

from wellread.agent.results import Run
from wellread.agent.run_store import RunWriter
from wellread.agent.runs import Runs
from wellread.agent.state import Call, TurnOutcome
from wellread.agent.tools import AnyTool, Guards, InjectedArgument, Tool
from wellread.agent.usage import Limits, UsageTracker
from wellread.decoding import visible
from wellread.errors import UsageError
from wellread.llm.messages import LanguageModel, Message, Reply, Request, ToolCall, Usage
from wellread.paths import PathLike
from wellread.settings import Settings, load_settings
from wellread.typecheck import typechecked

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
LONGEST_ORIGIN = 300  # characters
Notes = Mapping[str, Sequence[Any]]  # the values of `RunContext.note`, by name
within_a_run = ContextVar("within_a_run", default=False)
HOOKS = ("before_agent", "before_model", "after_model", "after_agent", "wrap_model_call", "wrap_tool_call")


@typechecked
@dataclass(frozen=True)
class Block:
    """Turn down a tool call, a reply or an answer: the model reads the reason, and goes on.

    Before a model call there is no one to read it, so the run fails with that reason.
    """

    reason: str


@typechecked
@dataclass(frozen=True)
class End:
    """End the run: completed with `answer`, if `after_agent` and the verifier pass it, or else failed with `reason`."""

    answer: str | None = None
    reason: str = field(default="", kw_only=True)


@typechecked
@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Verdict:
    """`Verdict(True)` is PASSED. `Verdict(False, reason)` is FAILED, and the model reads the reason."""

    passed: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return bool(self.passed)

    def __str__(self) -> str:
        return ("PASSED" if self.passed else "FAILED") + (f": {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Malformed(Block):
    """A block that counts toward the bound on repairs."""


@dataclass(frozen=True)
class Unverified(Block):
    """Its reason quotes what may be false, so no episode keeps it."""


@dataclass(frozen=True)
class Continue(Block):
    """The reply stands, but there is more to do."""


@dataclass(frozen=True)
class OverLimit(End):
    """An end from which the run can go on under a higher limit."""


@dataclass(frozen=True)
class EndAll(End):
    """A subagent's failure that ends each run above it too. All of them can be resumed."""


@typechecked
@dataclass(frozen=True)
class InputSource:
    """Text that a middleware puts into the prompt by itself, as `wellread agent check` reports it."""

    label: str
    is_private: bool = False
    is_untrusted: bool = False


HookResult: TypeAlias = Awaitable[T | Block | End | None] | T | Block | End | None


class Middleware:
    """Override what you need. The six hooks around a run's steps, and `on_stop`, may be `def` or `async def`.

    Each of the six returns None to go on, a changed value, `Block` or `End`. `before_` hooks run in the list's order,
    `after_` hooks in reverse, and the first wrapper is the outermost. A hook may run again after a crash, and serves
    many runs, so keep what it must remember with `run.note`, not on `self`.
    """

    tools: Sequence[AnyTool] = ()
    input_source: InputSource | None = None
    needs_one_process = False  # True keeps a run and its subagents on one worker, so that they can share live objects

    def before_agent(self, run: "RunContext[Any]", prompt: str) -> HookResult[str]:
        return None

    def before_model(self, run: "RunContext[Any]", request: Request) -> HookResult[Request]:
        return None

    def after_model(self, run: "RunContext[Any]", reply: Reply) -> HookResult[Reply]:
        return None

    def after_agent(self, run: "RunContext[Any]", answer: str) -> HookResult[str]:
        return None

    async def wrap_model_call(
        self, run: "RunContext[Any]", request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | Block | End:
        return await proceed(request)

    async def wrap_tool_call(
        self, run: "RunContext[Any]", call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | Block | End:
        return await proceed(call)

    def on_stop(self, result: Run) -> Awaitable[Sequence[str] | None] | Sequence[str] | None:
        """Called when a run has ended or begun to wait. Gives notices for the caller. A crash skips it."""
        return None

    def configure_subagent(self, config: "AgentConfig") -> "AgentConfig":
        """Change a subagent of this agent before it runs, with `dataclasses.replace`."""
        return config

    def output_of(self, result: Run, notes: Notes) -> Any:
        """The value for `Run.output`, or None to leave that to other middleware."""
        return None

    def shown_text(self, notes: Notes) -> str | None:
        """For middleware that streams with `run.save_shown`: all the text so far, for a reader in another process."""
        return None


@dataclass
class UnsavedChanges:
    """What a step has gathered. It is saved with the step's next event, or not at all."""

    notes: list[tuple[str, Any]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    origins: list[str] = field(default_factory=list)
    usage: Usage | None = None
    delegated_usage: Usage | None = None  # what a subagent spent, which its own log counts as usage

    def clear(self) -> None:
        for each in (self.notes, self.notices, self.marks, self.sources, self.origins):
            each.clear()
        self.usage = self.delegated_usage = None


class RunContext(InjectedArgument, ABC, Generic[T_co]):
    """What hooks and tools know of their run. A tool gets it through a parameter of this type.

    `context` is the run's stored, typed context; `resources` is whatever live object the caller supplied.
    """

    agent: "AgentConfig"
    model: LanguageModel | None  # None only for the built-in assistant
    context: T_co
    resources: Any
    scratch: dict[str, Any]  # for live objects; it lasts for as long as this process holds the run

    def __init__(self, writer: RunWriter, call: Call | None, unsaved: Sequence[UnsavedChanges]) -> None:
        """`unsaved` ends with this step's own. A tool call also sees that of the step that it is part of."""
        self.id, self.user, self.thread = writer.row.name, writer.row.user, writer.row.thread
        self.database, self.row_id = writer.database, writer.row.id  # for Wellread's own tables; no stable API
        self.verdict: str | None = None  # set in `after_agent`, it is recorded with the answer
        self.approval_reason: str | None = None
        self._state = writer.state
        self._call = call
        self._unsaved = unsaved[-1]
        self._all_unsaved = unsaved

    @property
    def task(self) -> str:
        return self._state.task

    @property
    def task_id(self) -> str | None:
        """Names the task as a person's message. A regenerated turn has the same id. None if no person wrote it."""
        started = self._state.start.envelope
        own = f"{self.id}-{started['nonce'][:4]}"  # a caller's run id can be used again after a prune
        task_id: str | None = started.get("message", own)
        return task_id

    @property
    def started_at(self) -> float:
        return self._state.start.at

    @property
    def is_fork(self) -> bool:
        return self._state.is_fork

    @property
    def steps(self) -> int:
        """How many events the log has."""
        return self._state.seq

    @property
    def turns(self) -> int:
        """How many replies the model has given."""
        return self._state.turns

    @property
    def turn_outcomes(self) -> Sequence[TurnOutcome]:
        """What came of each reply since a person last stepped in."""
        return self._state.turn_outcomes

    @property
    def usage(self) -> Usage:
        return self._state.usage

    @property
    def messages(self) -> list[Message]:
        """The conversation as the model reads it."""
        return self._state.view()

    @property
    def history(self) -> Sequence[tuple[str, str]]:
        """The tasks and answers of the thread's earlier runs, as role and text, never shortened."""
        return self._state.past.exchanges

    @property
    def marks(self) -> set[str]:
        """Holds "untrusted" after `mark_untrusted`, and "local_only" after `keep_local`."""
        return self._state.marks | self._unsaved.marks

    @property
    def untrusted_origins(self) -> list[str]:
        """The origins that `mark_untrusted` was given in earlier steps."""
        return list(self._state.origins)

    @property
    def sources(self) -> set[str]:
        """All that `add_sources` was given in this thread."""
        return self._state.sources | self._unsaved.sources

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this tool call, in any process, and for no other call."""
        return self._tool_call("idempotency_key").idempotency_key

    @typechecked
    def require_approval(self, reason: str) -> None:
        """In `wrap_tool_call`, before `proceed`: make this call wait for a person."""
        self._tool_call("require_approval")
        self.approval_reason = reason

    @typechecked
    def note(self, name: str, value: object) -> None:
        """Add a JSON value to the run's notes of this name. It is saved with the step, or not at all."""
        try:
            self._unsaved.notes.append((name, json.loads(json.dumps(value))))
        except (TypeError, ValueError) as error:
            raise UsageError(f"Note {name} is not JSON: {error}. Use lists, dicts, text and numbers.") from error

    @typechecked
    def notes(self, name: str, *, inherited: bool = True) -> list[Any]:
        """Every value noted under this name, oldest first. A "thread." note is `inherited` from earlier runs."""
        first = 0 if inherited else len(self._state.past.notes.get(name, ()))
        unsaved = [value for each in self._all_unsaved for noted, value in each.notes if noted == name]
        return [*self._state.notes.get(name, ())[first:], *unsaved]

    @typechecked
    def notify(self, *notices: str) -> None:
        """Tell the caller, and not the model: these appear once each in `Run.notices` and in the stream."""
        self._unsaved.notices += notices

    def keep_local(self) -> None:
        """From here on, send this run and the rest of its thread to local models only."""
        self._unsaved.marks.add("local_only")

    @typechecked
    def mark_untrusted(self, origin: str) -> None:
        """The run has read text that an attacker may have written. A person who approves a call is shown `origin`."""
        self._unsaved.marks.add("untrusted")
        self._unsaved.origins.append(visible(origin[:LONGEST_ORIGIN]))

    @typechecked
    def add_sources(self, *sources: str) -> None:
        """Record whose text the run has read, as in "document:7", so that erasing that source finds this run."""
        self._unsaved.sources.update(sources)

    @abstractmethod
    def prompt_budget(self, request: Request | None = None) -> int:
        """How many tokens a prompt may have: the model's window, less the room for its reply."""

    @abstractmethod
    def lineage(self) -> list["RunContext[Any]"]:
        """A new context for this run, then one for each run above it, up to the run that a person started."""

    @abstractmethod
    async def save(self, title: str, text: str = "") -> None:
        """Save the notes, notices and marks now, as an entry of their own in the timeline."""

    @abstractmethod
    async def save_shown(self, text: str) -> None:
        """As `save`, for text that is about to be streamed to the user, so that no crash takes it back."""

    def _tool_call(self, needed_for: str) -> Call:
        if not self._call:
            raise UsageError(f"{needed_for} belongs to a tool call. Use it in a tool, or in wrap_tool_call.")
        return self._call


Verifier = Callable[[RunContext[Any], Any], Verdict | Awaitable[Verdict]]


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentConfig:
    """All that an agent is. Make a variant with `dataclasses.replace`, and run it with `Agent.from_config`."""

    name: str
    instructions: str
    model: str | LanguageModel | None  # None: the one that the settings name
    tools: Mapping[str, AnyTool]  # with those of its middleware
    middleware: tuple[Middleware, ...]  # with those that apply the verifier, the output type and the effort
    verifier: Verifier | None
    limits: Limits
    guards: tuple[Guards, ...]  # its own, then those of the agents above it
    has_typed_output: bool
    context_type: Any
    resources: Any
    location: Callable[[], dict[str, str]]  # gives the file and the variable in which other processes find it
    home: PathLike | None
    settings: Settings | None = None  # None: those of the home
    runs: Runs | None = None  # None: those of the home
    usage_tracker: UsageTracker | None = None  # for a trial, whose runs are elsewhere but which spends in the real home
    is_trial: bool = False  # its runs must leave a person's files as they are
    is_built_in: bool = False  # the assistant, which every worker has, and which needs no model
    logs_failures: bool = True  # since a caller who reads only `answer` would see None and no cause

    def allowed_tools(self) -> list[AnyTool]:
        allowed = self.guards[0].tools
        return [each for each in self.tools.values() if allowed is None or each.name in allowed]

    def reachable_tools(self) -> list[AnyTool]:
        """Those that it may call, with its subagents' in the place of each subagent."""
        reached: list[AnyTool] = []
        for each in self.allowed_tools():
            reached += each.agent.reachable_tools() if isinstance(each, SubagentTool) else [each]
        return reached

    def with_descendants(self) -> list["AgentConfig"]:
        """This agent, its subagents, theirs, and so on."""
        below = (each.agent for each in self.tools.values() if isinstance(each, SubagentTool))
        return [self, *(config for each in below for config in each.with_descendants())]

    def middleware_of_type(self, kind: type[T]) -> list[T]:
        return [each for each in self.middleware if isinstance(each, kind)]

    def for_trial(self, runs: Runs, usage_tracker: UsageTracker) -> "AgentConfig":
        """With its runs in another home. It takes no cached reply, which would measure nothing."""
        settings = (self.settings or load_settings(self.home)).alone_in(runs.store.database.home)
        settings = replace(settings, reply_cache=False)
        return replace(
            self, settings=settings, runs=runs, usage_tracker=usage_tracker, is_trial=True, logs_failures=False
        )


class SubagentTool(Tool[..., Any]):
    """What `subagent` makes: a tool that runs another agent."""

    agent: AgentConfig

    def with_function(self, function: Callable[..., Any]) -> Self:
        stub = super().with_function(function)
        stub.agent = self.agent
        return stub
