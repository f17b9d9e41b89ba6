"""What the harness returns. The command line prints the same fields as JSON."""

import datetime
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from wellread.agent.calls import Call, Why
from wellread.agent.state import State, Status
from wellread.llm.messages import Json, Usage
from wellread.results import Answer
from wellread.store.runs import RunRow


@dataclass(frozen=True, kw_only=True)
class WaitingCall:
    """A call that needs a person. `why` is approval, in_doubt, repeat, changed or gone.

    A subagent's call has its parent's key before its own, as in 2.1/1.1. `id` names the call as it waits now,
    as in 2.1@7: a decision that gives it can never apply to anything else.
    """

    id: str
    call: str
    tool: str
    arguments: Json
    why: Why
    reason: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run as it stood at one moment. `reason` says why it has no answer."""

    id: str
    status: Status
    answer: str | None
    output: Any  # the answer as the agent's output type, if it has one
    reason: str | None
    waiting: list[WaitingCall]
    task: str
    agent: str
    user: str
    thread: str
    turns: int
    steps: int
    seconds: float
    usage: Usage
    notices: list[str]
    updated: str


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    id: str
    status: Status
    task: str
    agent: str
    user: str
    thread: str
    updated: str
    interrupted: bool  # it is running, but no process is advancing it
    parent: str | None = None  # the run whose subagent it is


@dataclass(frozen=True, kw_only=True)
class TimelineStep:
    n: int
    at: str
    kind: str
    title: str
    text: str
    seconds: float
    usage: Usage | None


@dataclass(frozen=True, kw_only=True)
class PruneReport:
    pruned: int
    kept: int
    freed_bytes: int


def waiting_in(state: State) -> list[WaitingCall]:
    return [each for call in state.calls.values() for each in _waiting(call)]


def _waiting(call: Call) -> list[WaitingCall]:
    if not (on := call.hold):
        return []
    if on.why == "child":
        # A log from before calls had ids holds none.
        within: list[Json] = [{"id": f"{each['call']}@{on.step}", **each} for each in on.within]
        return [WaitingCall(**each) for each in within]
    about: Json = {"tool": call.request.name, "arguments": on.arguments, "why": on.why, "reason": on.reason}
    return [WaitingCall(id=f"{call.key}@{on.step}", call=call.key, **about)]


def snapshot(row: RunRow, state: State) -> Run:
    waiting = [] if state.end else waiting_in(state)
    reason = state.end.payload.get("reason") if state.end else " ".join(each.reason for each in waiting)
    return Run(
        id=row.name,
        status=state.status,
        answer=state.answer,
        output=None,
        reason=reason or None,
        waiting=waiting,
        task=state.task,
        agent=row.agent,
        user=row.user,
        thread=row.thread,
        turns=state.turns,
        steps=state.seq,
        seconds=round(state.seconds, 3),
        usage=state.usage,
        notices=list(state.notices),
        updated=iso(state.updated),
    )


def as_json(result: Run) -> Json:
    fields = asdict(replace(result, output=None))
    if isinstance(result.output, Answer):
        answer = asdict(result.output)
        fields |= {
            name: answer[name] for name in ("answered", "citations", "nearest", "method", "unfinished", "memories")
        }
    elif result.output is not None:
        fields["output"] = json.loads(result.answer or "null")
    return {"run": fields.pop("id"), **fields}


def iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")
