"""Takes words out of run logs. Envelopes stay, so that costs and the order of events can still be read."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from wellread.agent.state import FINAL, State, fold
from wellread.store import evaluation, files, runs
from wellread.store.runs import Event, RunRow

STOPPED = "It was stopped, because something that it had read was erased."


@dataclass
class Erased:
    runs: list[RunRow] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)  # runs that lost only what they were offered
    mentioning: list[str] = field(default_factory=list)  # runs that had such words from elsewhere, and keep them
    cancelled: list[str] = field(default_factory=list)
    interrupted: list[str] = field(default_factory=list)
    cached_replies: int = 0
    cases: list[str] = field(default_factory=list)
    answers: list[tuple[str, str]] = field(default_factory=list)  # each with its user, whose client may resend it


def erase_runs(
    connection: sa.Connection,
    user: str | None,
    *,
    origins: Collection[str] = (),
    readers: Collection[str] = (),
    sources: Collection[str] = (),
    holds: Callable[[str], bool] = lambda text: False,
    with_later_runs: bool = True,
    erased: Erased,
) -> None:
    """Blank the runs of a user, or of everyone, that had the words, and the later runs that a model wrote after them.

    `origins` are runs whose task goes too. Other runs are found by name, by a source that they drew on, or by a text.
    Without `with_later_runs`, those are blanked only where they share a blanked run's files.
    An evaluation's case is a copy of a run, and is deleted on the same grounds.
    """
    rows = {row.id: row for row in runs.newest(connection, None, user=user)}
    by_name = {row.name: row.id for row in rows.values()}
    lose_task = {by_name[name] for name in origins if name in by_name}
    tainted = lose_task | {by_name[name] for name in readers if name in by_name}
    successors, had_a_model = defaultdict[int | None, list[int]](list), set()
    for row in reversed(rows.values()):
        if with_later_runs or (row.previous_id and files.are_used_by(connection, row.previous_id)):
            successors[row.previous_id].append(row.id)
        for event in runs.events(connection, row.id):
            if any(map(holds, texts_in(event.payload))):
                (lose_task if event.kind == "started" else tainted).add(row.id)
            if any(source in sources for source in event.envelope.get("sources", ())):
                tainted.add(row.id)
            if event.kind == "forked" and (origin := by_name.get(event.envelope["origin"])):
                successors[origin].append(row.id)
                if origin in tainted:
                    tainted.add(row.id)
                if origin in lose_task:
                    lose_task.add(row.id)
            if event.kind in ("replied", "summarised", "shown"):
                had_a_model.add(row.id)
    tainted |= lose_task
    for row in rows.values():  # newest first: a subagent's report is in its parent's log
        if row.id in tainted and row.parent_id:
            tainted.add(row.parent_id)
    reached = set(tainted)
    for row in reversed(rows.values()):  # oldest first, so that each is reached before its successors
        if row.parent_id in reached:  # its task is its parent's words
            for each in (reached, tainted, lose_task):
                each.add(row.id)
        if row.id not in reached:
            continue
        reached.update(successors[row.id])
        runs.take_lease(connection, row.id)  # shuts out a live holder, and outdates what processes have cached
        if row.id in tainted or row.id in had_a_model or row.status not in FINAL:
            _blank(connection, row, erased, keep_task=row.id not in lose_task)
    names = {*origins, *readers, *(rows[id_].name for id_ in reached)}
    erased.cases += evaluation.drop(
        connection,
        user,
        lambda case: (
            case.name in names
            or any(each in sources for each in case.drew_on)
            or any(map(holds, texts_in(case.content)))
        ),
    )


def rewrite_run(
    connection: sa.Connection, row: RunRow, before: Sequence[Event], after: Sequence[Event], erased: Erased
) -> None:
    """Store a log from which words were taken. A run that has not ended can go on, unless its calls have changed."""
    runs.take_lease(connection, row.id)  # a live holder still has the words
    old, new = fold(before), fold(after)
    if changed := [each for was, each in zip(before, after, strict=True) if was != each]:
        runs.rewrite(connection, row.id, changed)
        erased.cached_replies += runs.drop_cached_replies(connection, row.id)
        if _work_of(old) != _work_of(new):
            erased.runs.append(row)
        else:
            erased.prompts.append(row.name)
    if old.answer and old.answer != new.answer:
        erased.answers.append((row.user, old.answer))
    has_other_calls = [(each.request, each.hold) for each in old.calls.values()] != [
        (each.request, each.hold) for each in new.calls.values()
    ]
    if row.status not in FINAL and has_other_calls:
        _stop(connection, row, "cancelled")
        erased.cancelled.append(row.name)
    elif row.status == "running":
        _stop(connection, row, "failed")
        erased.interrupted.append(row.name)


def _work_of(state: State) -> object:
    messages = (each for each in state.transcript.messages if each is not state.transcript.prompt)
    return state.task, state.answer, [(each.text, each.calls) for each in messages]


def _stop(connection: sa.Connection, row: RunRow, status: str) -> None:
    end = Event("ended", {"status": status}, {"reason": STOPPED}, row.last_seq + 1, time.time())
    runs.append(connection, row.id, [end], status)


def _blank(connection: sa.Connection, row: RunRow, erased: Erased, *, keep_task: bool) -> None:
    ends = runs.events(connection, row.id, after=row.last_seq - 1)
    erased.answers += [(row.user, each.payload["answer"]) for each in ends if each.payload.get("answer")]
    erased.cached_replies += runs.blank(connection, row.id, after=int(keep_task))
    erased.runs.append(row)
    if row.status not in FINAL:  # it cannot go on without its words
        _stop(connection, row, "cancelled")
        if row.status in ("running", "waiting"):
            erased.cancelled.append(row.name)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        if "\\" in value:  # JSON inside a text, as tools return it
            yield value.replace("\\n", " ").replace('\\"', '"').replace("\\\\", "\\")
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
