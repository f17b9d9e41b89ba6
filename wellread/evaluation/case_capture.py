"""Turning a bad run into a case, with its class of fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wellread.agent.run_store import RunStore, checked_text
from wellread.agent.state import ERASED, State, fold
from wellread.assistant.checked_answers import UNVERIFIED
from wellread.assistant.notes import UNSUPPORTED, citations_of
from wellread.errors import RunError, UsageError
from wellread.evaluation.cases import Case, checked
from wellread.evaluation.explaining import explain
from wellread.evaluation.searching import Searches, filter_of, query_of
from wellread.evaluation.stored_answers import has_answer
from wellread.evaluation.suites import KEPT, Suite
from wellread.llm.messages import Json
from wellread.memory.middleware import TOLD
from wellread.retrieval.ranking import RERANKED
from wellread.services import Services
from wellread.store import evaluation, runs
from wellread.store.runs import Event

_FAULT_OF_VERDICT = {"never read": "ingest", "chunked badly": "ingest", "found": None}
MOST_TURNS = 10  # of the conversation before
NO_FILE = "-"  # in place of the file of an agent that only a program held


@dataclass(frozen=True, kw_only=True)
class CaseRequest:
    """What a person says should have happened. All of it is optional."""

    fault: str | None = None
    sources: Sequence[str] = ()
    contains: Sequence[str] = ()
    declines: bool = False
    calls: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    note: str = ""


def capture_case(services: Services, run: str, complaint: CaseRequest) -> tuple[Case, str]:
    """The case, which replaces an earlier one of that run, and the reason for its class of fault."""
    record = RunStore(services.database)
    with record.database.reading() as connection:
        row = record.row(connection, run)
        events = runs.events(connection, row.id)
        state, drew_on = fold(events, record.past(connection, row)), runs.drawn_on(connection, row.name, "sources")
    if state.status == "running":
        raise RunError(f"Run {run} has not stopped. Wait for it, or resume or cancel it.")
    if ERASED in (state.task, state.answer):
        raise RunError(f"The words of run {run} have been erased. Ask the question again, and keep that run.")
    fields = _setting(state, events, row.user) | _expectations(state, complaint, run) | {"run": row.name}
    case: Case = checked(Case, fields, f"Run {run}")
    searches = Searches(services.retriever, Suite(KEPT, [case], Path.cwd()), RERANKED)
    if case.sources:
        case = case.model_copy(update={"sources": searches.sources_of(case)})
    fault, why = (
        (complaint.fault, "You said so.") if complaint.fault else _diagnosed(services, searches, case, state, events)
    )
    case = checked(
        Case, case.plain() | {"fault": fault, "fault_by": "person" if complaint.fault else "rule"}, f"Run {run}"
    )
    with record.database.writing() as connection:
        if (now := runs.by_id(connection, row.id)) is None or now.lease != row.lease:  # as an erasure leaves it
            raise RunError(f"Run {run} has changed meanwhile. Try again.")
        evaluation.keep(connection, row.name, row.user, drew_on, case.plain())
    return case.model_copy(update={"id": row.name}), why


def _setting(state: State, events: Sequence[Event], user: str) -> Json:
    started, context = state.start.envelope, state.start.payload.get("context")
    history = [
        {"role": role, "content": text} for role, text in state.past.exchanges[-2 * MOST_TURNS :] if text.strip()
    ]
    fields = {"question": state.task, "history": history, "user": user, "local_only": "local_only" in state.marks}
    if started["built_in"]:
        return fields | {"collection": (context or {}).get("collection"), "where": (context or {}).get("where", {})}
    with_effects = {
        each.envelope["call"] for each in events if each.kind == "called" and each.envelope["effects"] != "none"
    }
    returned = (each for each in events if each.kind == "returned" and each.envelope["call"] in with_effects)
    results = {each.payload["name"]: each.payload["text"] for each in returned if "text" in each.payload}
    agent = f"{started['file']}:{started['variable']}" if "file" in started else None
    return fields | {"context": context, "results": results, "agent": agent or NO_FILE}


def _expectations(state: State, complaint: CaseRequest, run: str) -> Json:
    """Told nothing, it expects a run that completes, with another answer."""
    cites = has_answer(state)
    if complaint.declines and (complaint.contains or not cites):
        raise UsageError("Only an agent that cites declines, and then its answer holds nothing. Leave out --declines.")
    answer: Json = (
        {"contains": [checked_text("The expected answer", each) for each in complaint.contains]}
        if complaint.contains
        else {}
    )
    answer |= {"declines": True} if complaint.declines else {"cites": True} if complaint.sources and cites else {}
    path: Json = {"order": list(complaint.calls), "forbidden": list(complaint.forbidden)}
    judges_path = complaint.calls or complaint.forbidden or not (state.answer or "").strip()
    if not answer and not judges_path:
        answer = {"bad": (state.answer or "").removesuffix("\n\n" + " ".join(state.notes[TOLD]))}
    note = checked_text("The note", complaint.note) if complaint.note.strip() else ""
    return {
        "sources": list(complaint.sources),
        "answer": answer or None,
        "trajectory": path if judges_path else None,
        "note": note,
    }


def _diagnosed(
    services: Services, searches: Searches, case: Case, state: State, events: Sequence[Event]
) -> tuple[str, str]:
    """The earliest stage that shows a fault."""
    places = [each["place"] for each in state.notes["passages"]] + [vars(each) for each in citations_of(state.notes)]
    shown = {path for each in places for path in (each["path"], *each.get("files", ()))}
    for source in searches.sources_of(case):
        if source.path in shown:
            continue
        told = explain(
            services,
            searches.collection_of(case),
            query_of(case),
            source,
            RERANKED,
            filter_of(case),
            local_only=case.local_only,
        )
        if fault := _FAULT_OF_VERDICT.get(told.verdict, "retrieval"):
            return fault, f"{source.path}: {told.verdict}. {told.reason}"
        if has_answer(state):
            return (
                "context",
                f"Search finds {source.path}, at rank {told.ranks['final']}, but the run was not given it.",
            )
    outcomes = {each.envelope["outcome"] for each in events if each.kind == "returned"}
    if "error" in outcomes:
        return "tool", "A tool failed."
    was_stopped = state.end and state.end.envelope.get("by")
    failed_the_check = UNSUPPORTED.stored_in(state.notes) or UNVERIFIED in (state.answer or "")
    if "blocked" in outcomes or was_stopped or state.held or failed_the_check:
        return "guardrail", "A guard, a limit or the check of answers stopped something."
    if any(each.kind in ("summarised", "shortened") for each in events):
        return "context", "The conversation was shortened to fit the window."
    if not case.sources and {"declined", "no quotation"} & {each["kind"] for each in state.notes["pieces"]}:
        return (
            "retrieval",
            "Nothing that answers was found. Name the right file with --expect, to learn where it was lost.",
        )
    return "model", "No earlier stage shows a fault."
