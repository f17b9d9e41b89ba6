"""What tools and hooks know of their run."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wellread.agent.calls import Call
from wellread.agent.state import State
from wellread.decoding import visible
from wellread.errors import UsageError
from wellread.llm.messages import Json, Message, Usage
from wellread.store.runs import Event
from wellread.typecheck import typechecked

if TYPE_CHECKING:
    from wellread.agent.session import Session

LONGEST_ORIGIN = 300  # characters
T_co = TypeVar("T_co", covariant=True)
within_a_run = ContextVar("within_a_run", default=False)


class RunContext(Generic[T_co]):
    """A tool gets this through a parameter of type `RunContext`, which the model never sees.

    `context` is the run's stored, typed context; `resources` is whatever live object the caller supplied.
    """

    def __init__(self, step: "Step") -> None:
        self._step, self._state = step, step.state
        row = step.session.journal.row
        self.id, self.user, self.thread = row.name, row.user, row.thread
        self.context: T_co = step.session.context
        self.resources: Any = step.session.resources

    @property
    def task(self) -> str:
        return self._state.task

    @property
    def turns(self) -> int:
        """How many replies the model has given."""
        return self._state.turns

    @property
    def usage(self) -> Usage:
        return self._state.usage

    @property
    def messages(self) -> list[Message]:
        """The conversation as the model reads it."""
        return self._state.view()

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this tool call, in any process, and for no other call."""
        return self._call("idempotency_key").idempotency_key

    @typechecked
    def require_approval(self, reason: str) -> None:
        """In `wrap_tool_call`, before `proceed`: make this call wait for a person."""
        self._call("require_approval")
        self._step.approval_reason = reason

    @typechecked
    def note(self, name: str, value: object) -> None:
        """Add a JSON value to the run's notes of this name. It is saved with the step, or not at all."""
        try:
            self._step.notes.append((name, json.loads(json.dumps(value))))
        except (TypeError, ValueError) as error:
            raise UsageError(f"Note {name} is not JSON: {error}. Use lists, dicts, text and numbers.") from error

    @typechecked
    def notes(self, name: str) -> list[Any]:
        """Every value that was noted under this name, oldest first."""
        unsaved = (note for step in self._step.lineage for note in step.notes)
        return [*self._state.notes.get(name, ()), *(value for noted, value in unsaved if noted == name)]

    def keep_local(self) -> None:
        """From here on, send this run and the rest of its thread to local models only."""
        self._step.marks.add("local_only")

    @typechecked
    def mark_untrusted(self, origin: str) -> None:
        """The run has read text that an attacker may have written. A person who approves a call is shown `origin`."""
        self._step.marks.add("untrusted")
        self._step.origins.append(visible(origin[:LONGEST_ORIGIN]))

    def _call(self, needed_for: str) -> Call:
        if not self._step.call:
            raise UsageError(f"{needed_for} belongs to a tool call. Use it in a tool, or in wrap_tool_call.")
        return self._step.call


@dataclass(eq=False)
class Step:
    """The inside of a RunContext. What a step gathers rides on its next event, so that both commit together."""

    session: "Session"
    call: Call | None = None
    parent: "Step | None" = None
    usage: Usage | None = None
    notes: list[tuple[str, Any]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)  # as "collection:KEY", "document:ID" and "memory:ID"
    origins: list[str] = field(default_factory=list)
    delegated: Usage | None = None  # what a subagent spent, which its own log counts as usage
    approval_reason: str | None = None
    verdict: str | None = None
    allowed_tools: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.run: RunContext[Any] = RunContext(self)

    @property
    def state(self) -> State:
        return self.session.journal.state

    @property
    def lineage(self) -> list["Step"]:
        return [self.parent, self] if self.parent else [self]

    async def commit(
        self,
        kind: str,
        envelope: Json | None = None,
        payload: Json | None = None,
        only_if: Callable[[State], bool] | None = None,
    ) -> None:
        envelope, payload = {**(envelope or {})}, {**(payload or {})}
        for step in self.lineage:
            if step.usage:
                envelope["usage"] = dict(vars(step.usage))
            if step.delegated:
                envelope["delegated_usage"] = dict(vars(step.delegated))
            notices = [notice for notice in dict.fromkeys(step.notices) if notice not in self.state.notices]
            for target, name, values in (
                (envelope, "marks", sorted(step.marks)),
                (envelope, "sources", sorted(step.sources)),
                (payload, "notes", step.notes),
                (payload, "notices", notices),
                (payload, "origins", [each for each in dict.fromkeys(step.origins) if each not in self.state.origins]),
            ):
                if values:
                    target[name] = [*target.get(name, ()), *values]
            step.usage, step.notes, step.notices, step.marks, step.sources = None, [], [], set(), set()
            step.origins, step.delegated = [], None
        await self.session.journal.append(Event(kind, envelope, payload), only_if)


def step_of(run: RunContext[Any]) -> Step:
    """For the built-in middleware, which reads more of a run than is public."""
    return run._step
