"""What people do with runs. None of it needs the agent, or the process that started the run."""

import builtins
import json
import secrets
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, Self

import sqlalchemy as sa

from wellread.agent.results import (
    PruneReport,
    Run,
    RunSummary,
    TimelineStep,
    WaitingCall,
    iso,
    snapshot,
    timeline,
    waiting_in,
    with_subagents,
)
from wellread.agent.run_store import RunStore, checked_name, checked_text
from wellread.agent.state import FINAL, State, fold
from wellread.dispatch import open_dispatcher
from wellread.errors import RunError, UsageError
from wellread.llm.messages import Json
from wellread.paths import PathLike
from wellread.redaction import redacted
from wellread.settings import Settings, load_settings, one_of, positive_number
from wellread.store import files, open_database, runs
from wellread.store.runs import Event, RunRow
from wellread.typecheck import typechecked

UNNAMED = ("agent", "team")  # the default names, which do not tell agents apart
STATUSES = ("running", "waiting", "completed", "failed", "cancelled", "limit")
DAY = 86_400
APPROVABLE = ("approval", "changed", "repeat")
IN_DOUBT = ("in_doubt",)
REJECTABLE = (*APPROVABLE, "gone", *IN_DOUBT)
_NOTHING: tuple[object, ...] = (None, "", [], {})


@typechecked
class Runs:
    """The runs of one home. A decision is only recorded here: the agent's `resume` acts on it."""

    def __init__(self, home: PathLike | Settings | None = None) -> None:
        settings = home if isinstance(home, Settings) else load_settings(home)
        database = open_database(settings)
        self.store = RunStore(database)
        self.dispatcher = open_dispatcher(database, settings)  # None unless there are workers
        self.close: Callable[[], None] = weakref.finalize(self, database.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def list(
        self,
        *,
        status: str | None = None,
        user: str | None = None,
        thread: str | None = None,
        limit: int | None = None,
        subagents: bool = True,
    ) -> list[RunSummary]:
        """Newest first."""
        status = None if status is None else one_of(*STATUSES)("status", status)
        limit = None if limit is None else positive_number("limit", limit)
        with self.store.database.reading() as connection:
            rows = runs.newest(connection, limit, roots_only=not subagents, status=status, user=user, thread=thread)
            starts = [runs.events(connection, row.id, through=1)[0] for row in rows]
            parents = {
                row.id: each.name for row in rows if row.parent_id and (each := runs.by_id(connection, row.parent_id))
            }
        return [
            RunSummary(
                id=row.name,
                task=start.payload.get("task", ""),
                parent=parents.get(row.id),
                collection=runs.collection_of(start),
                updated=iso(row.updated),
                interrupted=row.status == "running"
                and not self._is_with_workers(row, start)
                and self._is_unattended(row),
                **{name: getattr(row, name) for name in ("status", "agent", "user", "thread")},
            )
            for row, start in zip(rows, starts, strict=True)
        ]

    def get(self, run: str) -> Run:
        return self.result_of(*self.store.read(run))

    def result_of(self, row: RunRow, state: State) -> Run:
        """For a caller that has read the run's log already."""
        if not state.children:
            return snapshot(row, state)
        with self.store.database.reading() as connection:
            return with_subagents(connection, row, state)

    def timeline(self, run: str) -> builtins.list[TimelineStep]:
        """Every step in full, whatever the model was later shown of it."""
        with self.store.database.reading() as connection:
            return timeline(runs.events(connection, self.store.row(connection, run).id))

    def approve(
        self,
        run: str,
        call: str | None = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        edit: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> Run:
        """Approve all calls that await approval, or those that `call` names: ids or keys, with commas between.

        `arguments` replaces the call's own. So does `edit`, but required ones that it leaves out keep their values.
        """
        if arguments is not None and edit is not None:
            raise UsageError("Give either `arguments` or `edit`.")
        given = edit if arguments is None else arguments
        changes = None if given is None else _checked_arguments(given)
        return self._decide(run, call, "approve", APPROVABLE, by, {}, changes, is_whole=edit is None)

    def reject(self, run: str, call: str | None = None, *, reason: str = "", by: str | None = None) -> Run:
        """Reject one call, or all that wait. The model reads the reason."""
        return self._decide(run, call, "reject", REJECTABLE, by, {"text": redacted(str(reason))})

    def settle(
        self,
        run: str,
        outcome: Literal["done", "failed", "retry"],
        call: str | None = None,
        *,
        result: str = "",
        by: str | None = None,
    ) -> Run:
        """Say what became of a call in doubt: it took effect, it did not, or it may run again."""
        decision = one_of("done", "failed", "retry")("The outcome", outcome)
        return self._decide(run, call, decision, IN_DOUBT, by, {"text": str(result)})

    def send(self, run: str, text: str) -> Run:
        """The model reads this at its next turn, and the run does not complete before it has."""
        with self.store.amending(run) as (row, state, append):
            _refuse_if_final(row, state, "Start another run in its thread, or fork it.")
            append(Event("said", payload={"text": checked_text("The message", text)}))
        return self.result_of(row, state)

    def cancel(self, run: str) -> Run:
        """For good, with its subagents. A live process stops within a moment, but first records its effects."""
        with self.store.database.writing() as connection:
            row, state, append = self.store.opened(connection, run)
            if state.status != "cancelled":
                _refuse_if_final(row, state, "There is nothing to cancel.")
                append(Event("ended", {"status": "cancelled"}, {"reason": "It was cancelled."}))
            for child in runs.descendants(connection, row.id):
                if child.status not in FINAL:
                    ending = Event("ended", {"status": "cancelled"}, {"reason": f"It was cancelled with run {run}."})
                    self.store.opened(connection, child.name)[2](ending)
            return with_subagents(connection, row, state)

    def fork(self, run: str, at: int | None = None, *, message: str | None = None) -> Run:
        """A new run, in a new thread, that has this one's steps up to `at`. Resume it to go on from there."""
        with self.store.database.writing() as connection:
            row = self.store.row(connection, run)
            if row.parent_id:
                raise UsageError(f"Run {run} is a subagent's, and cannot go on alone. Fork the run that started it.")
            events = runs.events(connection, row.id)
            at = len(events) if at is None else positive_number("The step", at)
            if at > len(events):
                raise UsageError(f"Run {run} has steps 1 to {len(events)}. `wellread runs show {run}` lists them.")
            added = [Event("forked", {"origin": run}), *_holds_for_repeats(fold(events[:at]), events, at)]
            if message is not None:
                added.append(Event("said", payload={"text": checked_text("The message", message)}))
            first = replace(events[0], envelope=events[0].envelope | {"nonce": secrets.token_hex(8)})
            added = [replace(event, seq=seq, at=time.time()) for seq, event in enumerate(added, at + 1)]
            copied = [first, *events[1:at], *added]
            fork = self.store.create(connection, None, row.agent, row.user, None, row.previous_id, copied)
            files.share(connection, row.id, fork.id)
            return snapshot(fork, fold(copied))

    def prune(self, older_than_days: float = 30) -> PruneReport:
        """Delete the runs that ended that long ago, except those whose conversation a remaining run continues."""
        if not isinstance(older_than_days, int | float) or not older_than_days >= 0:
            raise UsageError(f"The age is {older_than_days!r}. Give a number of days, from 0 up.")
        database, before = self.store.database, time.time() - older_than_days * DAY
        with database.writing() as connection:
            rows, needed, old = runs.newest(connection, None), set(), []
            for row in (each for each in rows if not each.parent_id):
                has_ended = row.status not in ("running", "waiting") and row.updated <= before
                if has_ended and row.id not in needed and self._is_unattended(row):
                    old += [row, *runs.descendants(connection, row.id)]
                else:
                    needed.add(row.previous_id)
            runs.delete(connection, [row.id for row in old])
        for row in old:
            self.store.lock(row).discard()
        files.sweep(database)
        return PruneReport(pruned=len(old), kept=len(rows) - len(old), freed_bytes=database.shrink() if old else 0)

    def _is_with_workers(self, row: RunRow, started: Event) -> bool:
        return bool(self.dispatcher and (row.parent_id or route_of(row.agent, started.envelope)))

    def _is_unattended(self, row: RunRow) -> bool:
        with self.store.lock(row).attempted(0) as acquired:
            return acquired

    def _decide(
        self,
        run: str,
        key: str | None,
        decision: str,
        whys: tuple[str, ...],
        by: str | None,
        words: Json,
        changes: Json | None = None,
        *,
        is_whole: bool = True,
    ) -> Run:
        if not isinstance(key, str | None):
            raise UsageError(f"The call is {key!r:.80}. Give its `id`, such as 1.1@4.")
        with self.store.database.writing() as connection:
            row, state, _ = self.store.opened(connection, run)
            waiting = [] if state.end and key is None else waiting_in(state)  # an ended run shows none
            chosen: list[str] = []
            for name in [None] if key is None else map(str.strip, key.split(",")):
                found = [each.call for each in waiting if each.why in whys and name in (None, each.call, each.id)]
                if not found or state.status in FINAL:
                    before = _decided_before(connection, row, name) if name else ""
                    raise RunError(f"{before} {_nothing_to_decide(row, state, waiting, name, whys)}".strip())
                chosen += [each for each in found if each not in chosen]
            if len(chosen) > 1 and (changes is not None or whys == IN_DOUBT):
                raise UsageError(f"Several calls wait. Name one: {', '.join(chosen)}.")
            payload = words | {"by": by and checked_name("The decider's name", by)}
            for each in chosen:
                self._decide_one(connection, run, each, decision, payload, changes, is_whole)
            return with_subagents(connection, *self.store.opened(connection, run)[:2])

    def _decide_one(
        self,
        connection: sa.Connection,
        run: str,
        key: str,
        decision: str,
        words: Json,
        changes: Json | None,
        is_whole: bool,
    ) -> None:
        """A subagent's call is decided in its own log, and then each call that waited on it is let go."""
        _, state, append = self.store.opened(connection, run)
        own, _, below = key.partition("/")
        call = state.calls.get(own)
        if below and call:
            self._decide_one(connection, state.children[own], below, decision, words, changes, is_whole)
            if call.hold:
                append(Event("released", {"call": own}))
        elif call and call.hold and not (state.end and state.status in FINAL):
            payload = words | {"name": call.request.name}
            if decision == "approve":
                payload["arguments"] = held = call.hold.arguments
                if changes is not None:
                    recorded = state.start.envelope["tools"].get(call.request.name, {})
                    schema = recorded.get("parameters", {})
                    if recorded and recorded["fingerprint"] == call.hold.fingerprint:
                        _refuse_unknown(call.request.name, schema, held, changes)
                    payload["arguments"] = _edited(schema, held, changes, is_whole=is_whole)
            append(Event("decided", {"call": call.key, "decision": decision}, payload))
        else:
            raise RunError(f"Call {key} has been decided in run {run} itself. Resume the run that started it.")


def scratch_runs(folder: PathLike) -> Runs:
    """For trials, whose runs must reach neither the real home nor the workers."""
    return Runs(Settings(Path(folder).resolve()))


def route_of(agent: str, started: Json) -> str | None:
    """The name by which a run reaches the workers that have its agent. None if no worker could take it."""
    if started.get("stays") or started.get("needs_resources") or not (started.get("built_in") or "file" in started):
        return None
    return f"{agent}.{PureWindowsPath(started['file']).stem}" if agent in UNNAMED else agent  # it knows both slashes


def _refuse_if_final(row: RunRow, state: State, remedy: str) -> None:
    if state.status in FINAL:
        raise RunError(f"Run {row.name} is {state.status}. {remedy}")


def as_first_shown(all_runs: Runs, run: str, key: str | None, whys: tuple[str, ...]) -> str:
    """For a request that may be a repetition. If it gives no id, it is about what waited before any decision."""
    with all_runs.store.database.reading() as connection:
        row = all_runs.store.row(connection, run)
        state = fold(runs.events(connection, row.id))
        waiting, named = snapshot(row, state).waiting, []
        for name in [None] if key is None else map(str.strip, key.split(",")):
            meant = [each for each in waiting if each.why in whys and name in (None, each.call)]
            if meant and (before := _decided_before(connection, row, name)):
                now = "; ".join(f"{each.id} ({each.tool})" for each in meant)
                raise RunError(f"{before} Now waiting: {now}. Look at it, and give its id as `call`.")
            named += [each.id for each in meant] or [name or ""]
        if named == [""]:
            raise RunError(_nothing_to_decide(row, state, waiting, None, whys))
    return ",".join(named)


def _decisions(connection: sa.Connection, row: RunRow, above: str = "") -> Iterator[tuple[str, Event]]:
    """With each call's whole key. Those that a fork has copied were made about another run."""
    events = runs.events(connection, row.id)
    for event in events[max((each.seq for each in events if each.kind == "forked"), default=0) :]:
        if event.kind == "decided":
            yield above + event.envelope["call"], event
        elif event.kind == "delegated" and (child := runs.find(connection, event.envelope["child"])):
            yield from _decisions(connection, child, f"{above}{event.envelope['call']}/")


def _decided_before(connection: sa.Connection, row: RunRow, name: str | None) -> str:
    """The last decision on that call, or with None on any, in words."""
    found = [each for each in _decisions(connection, row) if name is None or each[0] == name.partition("@")[0]]
    if not found:
        return ""
    key, event = max(found, key=lambda each: each[1].at)
    done = {"approve": "approved", "reject": "rejected"}.get(event.envelope["decision"], "settled")
    return f"Call {key} was {done} by {event.payload.get('by') or 'a person'} at {iso(event.at)}."


def _nothing_to_decide(
    row: RunRow, state: State, waiting: list[WaitingCall], key: str | None, whys: tuple[str, ...]
) -> str:
    if state.status in FINAL:
        return f"Run {row.name} is {state.status}. There is nothing to decide."
    wanted = "is in doubt" if whys == IN_DOUBT else "waits" if "gone" in whys else "awaits approval"
    absent = f"In run {row.name}, no call {f'{key} ' if key else ''}{wanted}."
    others = [f"Call {each.id}: {each.reason}" for each in waiting]
    if any(each.why == "in_doubt" for each in waiting):
        others.append(f"See `wellread runs settle {row.name} --help`.")
    stands = f"It is {state.status}. If it stays so, `wellread runs resume {row.name}` goes on."
    return " ".join([absent, *(others or [stands])])


def _holds_for_repeats(state: State, events: list[Event], at: int) -> list[Event]:
    """A fork must not silently do again what the original did after the fork's step."""
    later = [*events[at:], *(each for each in events[:at] if each.kind == "delegated")]  # a subagent starts anew
    made = {event.envelope["call"] for event in later if event.envelope.get("effects") == "external"}
    return [
        Event(
            "held",
            {"call": call.key, "why": "repeat", "tool": call.fingerprint},
            {
                "name": call.request.name,
                "arguments": call.hold.arguments if call.hold else call.approved or call.request.arguments,
                "reason": f"The original run made this call of {call.request.name}. Approving repeats its effect.",
            },
        )
        for call in state.calls.values()
        if call.key in made and not call.outcome and call.in_flight != "external"
    ]


def _checked_arguments(given: Mapping[str, Any]) -> Json:
    try:
        if not isinstance(given, Mapping):
            raise TypeError(f"it is {given!r:.40}")
        arguments: Json = json.loads(json.dumps(dict(given), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The edit is not a JSON object: {error}. Map argument names to values.") from error
    return arguments


def _refuse_unknown(tool: str, schema: Json, held: Json, given: Json) -> None:
    known = schema.get("properties", {})
    for name in sorted(given.keys() - known.keys() - held.keys()):
        raise UsageError(f"{tool} has no argument {name}. It has: {', '.join(known) or 'none'}.")


def _edited(schema: Json, held: Json, given: Json, *, is_whole: bool) -> Json:
    """The arguments to approve. One that is left out is not passed, and never takes a value that nobody saw.

    A required one cannot be taken away. Unless the edit `is_whole`, it keeps its value.
    """
    left_out = [name for name in held if name not in given]
    required = [name for name in left_out if name in schema.get("required", ())]
    defaults = {name: schema.get("properties", {}).get(name, {}).get("default") for name in left_out}
    removed = [name for name in left_out if name not in required and held[name] != defaults[name]]
    if required and is_whole:
        problem = f"The edit lacks {', '.join(required)}, which the tool requires."
    elif required and removed:
        problem = f"The edit gives only some arguments, so it is unclear whether {', '.join(removed)} should stay."
    elif unseen := [
        f"{name} would be {json.dumps(defaults[name])}" for name in removed if defaults[name] not in _NOTHING
    ]:
        problem = f"Left out, {' and '.join(unseen)}."
    else:
        return {name: held[name] for name in required} | given
    whole = json.dumps(held | given, ensure_ascii=False)
    raise UsageError(f"{problem} The call still waits. Give all that it should run with, as in: {whole}")
