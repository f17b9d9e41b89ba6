"""What went wrong lately in one user's runs: the evidence from which rules are suggested."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from wellread.agent.state import ERASED, State, fitting_length, fold
from wellread.assistant.notes import PIECES, UNSUPPORTED
from wellread.evaluation.agent_runner import NOT_ITS_FAULT
from wellread.redaction import redacted
from wellread.store import evaluation, runs
from wellread.store.evaluation import CaseRow
from wellread.store.memories import Evidence
from wellread.store.proposals import RUN
from wellread.store.runs import Event, RunRow

RECENT_RUNS = 200
PART_TOKENS = 80  # of each question, answer or remark


@dataclass(frozen=True, kw_only=True)
class Incident:
    """The model reads `evidence` and `answer`. Only `evidence` is kept, since a reviewer may be barred from the
    documents that an answer quotes.
    """

    evidence: Sequence[Evidence]
    answer: str
    untrusted: bool
    local_only: bool
    sources: frozenset[str] = frozenset()
    is_follow_up: bool = False  # the user wrote again, and only a model can tell whether that was a correction

    @property
    def at(self) -> float:
        return self.evidence[-1].said

    @property
    def runs(self) -> list[str]:
        return [(each.message or "").removeprefix(RUN) for each in self.evidence]

    def __str__(self) -> str:
        first, *rest = (each.quote for each in self.evidence)
        return " ".join([first, *filter(None, [self.answer]), *rest])


def incidents_of(connection: sa.Connection, user: str, cited: Collection[str]) -> list[Incident]:
    """Newest first. The runs in `cited` have been learnt from already."""
    cases = {each.name: each for each in evaluation.cases_of(connection, user)[-RECENT_RUNS:]}
    found = [_of_case(connection, each) for each in cases.values()]
    rows = {each.id: each for each in runs.newest(connection, RECENT_RUNS, roots_only=True, user=user)}
    logs = {id_: runs.events(connection, id_) for id_ in rows}
    states = {id_: state for id_, log in logs.items() if ERASED not in ((state := fold(log)).task, state.answer)}
    for id_, state in states.items():
        row = rows[id_]
        if row.name not in cases and (faults := list(_faults(state, logs[id_]))):
            quote = " ".join([f"The user asked: {_quoted(state.task)}", *faults])
            unsupported = " ".join(UNSUPPORTED.stored_in(state.notes))
            told = f"They were: {_quoted(unsupported)}" if unsupported else ""
            found.append(_of_runs(connection, [(row, quote)], told))
        if row.previous_id and (before := states.get(row.previous_id)) and before.answer:
            is_declined = any(each.kind in ("declined", "no quotation") for each in PIECES.stored_in(before.notes))
            asked = f"The user asked: {_quoted(before.task)}" + " The assistant declined." * is_declined
            said = [(rows[row.previous_id], asked), (row, f"The user then said: {_quoted(state.task)}")]
            found.append(_of_runs(connection, said, "" if is_declined else f"The answer: {_quoted(before.answer)}"))
    return sorted((each for each in found if each.runs[-1] not in cited), key=lambda each: -each.at)


def _faults(state: State, events: Sequence[Event]) -> Iterator[str]:
    """An outage or a spent budget is left out, since no rule mends it."""
    if UNSUPPORTED.stored_in(state.notes):
        yield "The answer had sentences that the sources do not back."
    for each in events:
        if each.envelope.get("decision") == "reject" and (why := each.payload.get("text")):
            yield f"A person rejected a call of {each.payload['name']}, and said: {_quoted(why)}"
    if state.end and state.status in ("failed", "limit") and state.end.envelope.get("error") not in NOT_ITS_FAULT:
        yield f"The run failed: {_quoted(state.end.payload.get('reason', ''))}"
        errors = [each.payload for each in events if each.kind == "returned" and each.envelope["outcome"] != "ok"]
        yield from (f"The tool {each['name']} gave: {_quoted(each['text'])}" for each in errors[-1:] if each)


def _of_case(connection: sa.Connection, case: CaseRow) -> Incident:
    """A case outlives its run, and then nothing says that what it read was trusted."""
    content, marks = case.content, runs.drawn_on(connection, case.name, "marks")
    checks, path = content.get("answer") or {}, content.get("trajectory") or {}
    remarks = {
        "Their note": content.get("note"),
        "The right answer has": ", ".join(checks.get("contains", ())),
        "The right calls are": ", ".join(each["tool"] for each in path.get("order", ())),
        "It must not call": ", ".join(each["tool"] for each in path.get("forbidden", ())),
    }
    quote = [f"The user asked: {_quoted(content['question'])} A person marked the answer as wrong."]
    quote += ["It should have declined."] if checks.get("declines") else []
    quote += [f"{label}: {_quoted(text)}" for label, text in remarks.items() if text]
    row = runs.find(connection, case.name)
    answer = fold(runs.events(connection, row.id)).answer if row else checks.get("bad")
    return Incident(
        evidence=[Evidence(RUN + case.name, " ".join(quote), case.created)],
        answer=f"The wrong answer: {_quoted(answer)}" if answer else "",
        untrusted="untrusted" in marks or not row,
        local_only=bool(content.get("local_only")) or runs.any_local_only(connection, case.drew_on),
        sources=frozenset(case.drew_on),
    )


def _of_runs(connection: sa.Connection, said: Sequence[tuple[RunRow, str]], answer: str) -> Incident:
    marks, sources = (runs.drawn_on(connection, said[-1][0].name, field) for field in ("marks", "sources"))
    return Incident(
        evidence=[Evidence(RUN + row.name, quote, row.updated) for row, quote in said],
        answer=answer,
        untrusted="untrusted" in marks,
        local_only="local_only" in marks or runs.any_local_only(connection, sources),
        sources=frozenset(sources),
        is_follow_up=len(said) > 1,
    )


def _quoted(text: str) -> str:
    """On one line, so that nothing in it can pass for another item of the prompt."""
    line = " ".join(redacted(text).split())
    kept = line[: fitting_length(line, PART_TOKENS)]
    return f"“{kept}{'…' * (kept != line)}”"
