"""What people are shown of a run: its result, its timeline, and the events of its stream."""

import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from wellread import events
from wellread.agent.state import Call, State, Status, Why
from wellread.llm.messages import Json, Usage
from wellread.results import Answer
from wellread.store import runs
from wellread.store.runs import Event, RunRow

Listener = Callable[[events.RunEvent], None]
_DECISIONS = {
    "approve": "approved",
    "reject": "rejected",
    "retry": "allowed another try at",
    "done": "confirmed the effect of",
    "failed": "ruled out the effect of",
}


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
    collection: str | None = None  # that the assistant was asked about
    subagents: list[str] = field(default_factory=list)  # their runs, whose `usage` is part of this one's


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
    collection: str | None = None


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
        collection=runs.collection_of(state.start),
        subagents=list(state.children.values()),
    )


def with_subagents(connection: sa.Connection, row: RunRow, state: State) -> Run:
    """A log learns what a subagent cost only when that returns, which one that waits or was cancelled has not."""
    if not state.children:
        return snapshot(row, state)
    log = runs.events(connection, row.id)
    forked = max((each.seq for each in log if each.kind == "forked"), default=0)
    below = runs.envelopes(connection, [each.id for each in runs.descendants(connection, row.id)])
    spent = [each.get("usage") for each in (*(event.envelope for event in log), *below)]
    spent += [each.envelope.get("delegated_usage") for each in log[:forked]]  # those subagents are the original's
    return replace(snapshot(row, state), usage=sum((Usage(**each) for each in spent if each), Usage()))


def as_json(result: Run) -> Json:
    fields = asdict(replace(result, output=None))
    if isinstance(result.output, Answer):
        answer = asdict(result.output)
        shown = ("answered", "citations", "unsupported", "nearest", "method", "unfinished", "memories")
        fields |= {name: answer[name] for name in shown}
    elif result.output is not None:
        fields["output"] = json.loads(result.answer or "null")
    return {"run": fields.pop("id"), **fields}


def iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def timeline(log: Sequence[Event]) -> list[TimelineStep]:
    steps = []
    for event in log:
        title, text = _title_and_text(event)
        usage = event.envelope.get("usage") or event.envelope.get("delegated_usage")
        steps.append(
            TimelineStep(
                n=event.seq,
                at=iso(event.at),
                kind=event.kind,
                title=title,
                text=text,
                seconds=event.envelope.get("seconds", 0),
                usage=Usage(**usage) if usage else None,
            )
        )
    return steps


def format_call(name: str, arguments: Json) -> str:
    return f"{name}({', '.join(f'{key}={json.dumps(value, ensure_ascii=False)}' for key, value in arguments.items())})"


def _title_and_text(event: Event) -> tuple[str, str]:
    about, words = event.envelope, event.payload
    call, name = about.get("call"), words.get("name", "")
    match event.kind:
        case "started":
            return "Task", words.get("task", "")
        case "prepared":
            return "Prepared", words.get("prompt", "")
        case "said":
            return "A person wrote", words.get("text", "")
        case "replied" | "revised":
            calls = [format_call(each["name"], each["arguments"]) for each in words.get("calls", ())]
            title = f"Reply of {about['model'] or 'a hook'}" if event.kind == "replied" else "A hook changed the reply"
            ending = "" if about["finish"] == "complete" else f" ({about['finish']})"
            return title + ending, "\n".join(filter(None, [words.get("text"), *calls]))
        case "blocked":
            return f"Turned down by {about['by']}", words.get("reason", "")
        case "called":
            return f"Call {call} began", format_call(name, words.get("arguments", {}))
        case "returned":
            return f"Call {call} of {name}: {about['outcome']}", words.get("text", "")
        case "held":
            return f"Call {call} waits", f"{format_call(name, words.get('arguments', {}))}\n{words.get('reason', '')}"
        case "delegated":
            return f"Call {call} is the subagent's run {about['child']}", ""
        case "noted":
            return words.get("title", "Noted"), words.get("text", "")
        case "released":
            return f"Call {call} is looked at again", ""
        case "decided":
            detail = format_call(name, words["arguments"]) if "arguments" in words else words.get("text", "")
            return f"{words.get('by') or 'A person'} {_DECISIONS[about['decision']]} call {call}", detail
        case "shortened":
            return f"Tool results shortened for the model: {len(about['shown'])}", ""
        case "summarised":
            return "Summary for the model", words.get("summary", "")
        case "ended":
            verdict = f", {words['verdict']}" if words.get("verdict") else ""
            title = "Stopped by a limit" if about["status"] == "limit" else about["status"].capitalize()
            return title + verdict, words.get("answer") or words.get("reason", "")
        case "resumed":
            return "Resumed", ", ".join(f"{name} limit {value}" for name, value in about.get("limits", {}).items())
        case "forked":
            return f"Forked from run {about['origin']}", ""
        case "overflowed":
            return "The prompt was refused as too long", " ".join(words.get("notices", ()))
        case _:
            return event.kind.capitalize(), words.get("text") or words.get("reason", "")


def stream_events(run: str, event: Event) -> Iterator[events.RunEvent]:
    """The public events that one event of the log stands for."""
    envelope, payload = event.envelope, event.payload
    yield from (events.Notice(run, notice) for notice in payload.get("notices", ()))
    match event.kind:
        case "replied":
            yield events.ModelReplied(run, payload["text"], envelope["model"])
        case "blocked":
            yield events.ReplyBlocked(run, payload["reason"])
        case "called":
            yield events.ToolStarted(run, envelope["call"], payload["name"], payload["arguments"])
        case "returned":
            yield events.ToolFinished(
                run, envelope["call"], payload["name"], payload["text"], envelope["outcome"] != "ok"
            )
        case "held":
            yield events.ToolHeld(
                run, envelope["call"], payload["name"], payload["arguments"], envelope["why"], payload["reason"]
            )
        case "summarised":
            yield events.Summarised(run, payload["summary"])
