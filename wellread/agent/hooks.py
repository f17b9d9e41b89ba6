"""Middleware, and the order in which its hooks run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from wellread.agent.blocking import settled
from wellread.errors import UsageError
from wellread.llm.messages import Reply, Request, ToolCall
from wellread.typecheck import typechecked

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.agent.context import RunContext
    from wellread.agent.tools import AnyTool
    from wellread.store.runs import RunRow

T = TypeVar("T")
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
class Malformed(Block):
    """A block that counts toward the bound on repairs."""


@dataclass(frozen=True)
class GoOn(Block):
    """The reply stands, but there is more to do."""


@dataclass(frozen=True)
class OverLimit(End):
    """An end from which the run can go on under a higher limit."""


@dataclass(frozen=True)
class Passing(End):
    """A subagent's failure that ends each run above it too. All of them can be resumed."""


class Stop(BaseException):
    """Carries a hook's Block or End to the loop, past any wrapper's `except Exception`."""

    def __init__(self, outcome: Block | End, by: str) -> None:
        self.outcome, self.by = outcome, by


class StepTaken(BaseException):
    """A built-in hook has committed a step of its own, such as a summary, so the next one is decided anew."""


Outcome: TypeAlias = Awaitable[T | Block | End | None] | T | Block | End | None


class Middleware:
    """Override any of the six hooks, with `def` or `async def`.

    A hook returns None to go on, a changed value, `Block` or `End`. `before_` hooks run in the list's order, `after_`
    hooks in reverse, and the first wrapper is the outermost. A hook may run again after a crash, and serves many runs,
    so keep what it must remember with `run.note`, not on `self`.
    """

    tools: Sequence["AnyTool"] = ()

    def before_agent(self, run: "RunContext[Any]", prompt: str) -> Outcome[str]:
        return None

    def before_model(self, run: "RunContext[Any]", request: Request) -> Outcome[Request]:
        return None

    def after_model(self, run: "RunContext[Any]", reply: Reply) -> Outcome[Reply]:
        return None

    def after_agent(self, run: "RunContext[Any]", answer: str) -> Outcome[str]:
        return None

    async def wrap_model_call(
        self, run: "RunContext[Any]", request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | Block | End:
        return await proceed(request)

    async def wrap_tool_call(
        self, run: "RunContext[Any]", call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | Block | End:
        return await proceed(call)


class Aftercare(Middleware):
    """Middleware with work to do whenever a process lets go of a run. A crash skips it, so it must keep a queue."""

    def after_stop(self, row: "RunRow") -> list[str]:
        """Gives notices for the caller."""
        return []


class OneProcess(Middleware):
    """It shares what is live between a run and its subagents, so workers do not spread them."""


class Heritable(Middleware):
    """Middleware that has a say in the subagents of its agent."""

    def bequeath(self, child: "Agent") -> "Agent":
        return child


class Reading(Middleware):
    """Middleware that brings text into the prompt by itself, as `wellread agent check` is to tell."""

    label: str
    is_private = False

    def is_untrusted(self) -> bool:
        return False


class Hooks:
    def __init__(self, stack: Sequence[Middleware]) -> None:
        self._having = {
            name: [each for each in stack if getattr(type(each), name) is not getattr(Middleware, name)]
            for name in HOOKS
        }

    async def passed(
        self,
        name: Literal["before_agent", "before_model", "after_model", "after_agent"],
        run: "RunContext[Any]",
        value: T,
    ) -> T:
        """The value as the hooks leave it."""
        for each in self._having[name][:: -1 if name.startswith("after") else 1]:
            returned = await settled(getattr(each, name)(run, value))
            value = value if returned is None else _checked(returned, type(value), each, name)
        return value

    def around(
        self,
        name: Literal["wrap_model_call", "wrap_tool_call"],
        run: "RunContext[Any]",
        innermost: Callable[[Any], Awaitable[T]],
        returns: type[T],
    ) -> Callable[[Any], Awaitable[T]]:
        async def wrapped(each: Middleware, proceed: Callable[[Any], Awaitable[T]], value: Any) -> T:
            return _checked(await settled(getattr(each, name)(run, value, proceed)), returns, each, name)

        for each in reversed(self._having[name]):
            innermost = partial(wrapped, each, innermost)
        return innermost


def _checked(returned: object, expected: type[T], middleware: Middleware, hook: str) -> T:
    by = type(middleware).__name__
    if isinstance(returned, Block | End):
        raise Stop(returned, by)
    if not isinstance(returned, expected):
        raise UsageError(f"{by}.{hook} returned {returned!r:.80}. Return a {expected.__name__}, Block or End.")
    return returned
