"""What a stopped run leaves behind: its reply, what people sent into it, and an episode. All come from its log."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wellread.agent.results import format_call
from wellread.agent.state import FINAL, State, fold
from wellread.decoding import clean
from wellread.llm.messages import Json
from wellread.memory import intake, procedures
from wellread.memory.procedures import ProposalOutcome
from wellread.memory.store import ASSISTANT, MemoryStore
from wellread.store import jobs, proposals, runs
from wellread.store.jobs import MemoryJob
from wellread.store.memories import Evidence, MemoryFilter, MemoryRow, MemoryRows
from wellread.store.runs import Event, RunRow
from wellread.store.spaces import Space

QUIET = "memory.quiet"  # a run with this note gave no reply that is worth keeping
MOST_STEPS = 12  # of each sort, in an episode
LONGEST_STEP = 200  # characters
LONGEST_TASK = 600
REPEATS = 3  # runs with the same failure, before a rule is proposed
EPISODES_COMPARED = 300


@dataclass(frozen=True)
class _CallAttempt:
    tool: str
    call: str
    error: str | None


def settle(store: MemoryStore, space: Space, *, extracts: bool = False) -> list[ProposalOutcome]:
    with store.reading(space) as items:
        due = jobs.to_settle(items.connection, space)
    return [outcome for job in due for outcome in _settle(store, space, job, extracts)]


def _settle(store: MemoryStore, space: Space, job: MemoryJob, extracts: bool) -> list[ProposalOutcome]:
    with store.reading(space) as items:
        task = items.with_ids([job.memory_id]).get(job.memory_id)
        row = runs.find(items.connection, task.run or "") if task else None
        events = runs.events(items.connection, row.id) if row else []
    if not task or not row or row.user != space.user or not all(map(_has_its_words, events)):
        with store.writing(space) as items:
            jobs.finish(items.connection, job)
        return []
    state = fold(events)
    sent = [
        _message_in(task, f"{task.key}-{each.seq}", "user", each.payload["text"], each.at)
        for each in events
        if each.kind == "said"
    ]
    parsed = [intake.parse_message(each, store.interpreter(space)) for each in sent]
    outcomes = intake.store_messages(store, space, parsed, extracts=extracts).outcomes
    drafts = [each for each in (_reply(task, state), _episode(task, row, state, events)) if each]
    pieces = store.pieces(space, drafts)
    with store.writing(space) as items:
        now = runs.by_id(items.connection, row.id)
        if not now or (now.lease, now.last_seq) != (row.lease, row.last_seq):
            return outcomes  # it was resumed or erased meanwhile
        if row.status in FINAL:
            is_ours = jobs.finish(items.connection, job)
        else:
            is_ours = jobs.postpone(items.connection, job, 0, row.last_seq)
        if not is_ours:
            return outcomes
        task = items.with_ids([task.id])[task.id]
        items.delete([each.id for each in items.keyed("episode", [task.key]).values()])  # from before a resume
        for draft, parts in zip(drafts, pieces, strict=True):
            marked = replace(draft, withheld=task.withheld)
            if draft.form == "message":
                intake.append(items, [(marked, parts)])
            else:
                items.add([(marked, parts)])
    return outcomes + [each for draft in drafts for each in _propose_for_repeats(store, space, draft)]


def _has_its_words(event: Event) -> bool:
    return bool(event.payload) or event.kind not in ("started", "said", "replied", "ended", "returned")


def _message_in(task: MemoryRow, key: str, role: str, text: str, at: float) -> MemoryRow:
    draft = intake.message(key, task.thread or "", role, clean(text), at, "")
    return replace(draft, run=task.run, local_only=task.local_only)


def _marked(draft: MemoryRow, state: State) -> MemoryRow:
    collections = sorted(each for each in state.sources if each.startswith("collection:"))
    return replace(
        draft,
        untrusted="untrusted" in state.marks,
        local_only=draft.local_only or "local_only" in state.marks,
        details=draft.details | {"collections": collections, "sources": sorted(state.sources)},
    )


def _reply(task: MemoryRow, state: State) -> MemoryRow | None:
    if not state.answer or not state.answer.strip() or state.notes.get(QUIET):
        return None
    return _marked(_message_in(task, f"{task.key}-reply", "assistant", state.answer, state.updated), state)


def _episode(task: MemoryRow, row: RunRow, state: State, events: Sequence[Event]) -> MemoryRow | None:
    """It holds calls and errors, and no results. A quotation that no model took part in has no recipe to keep."""
    if not state.turns or not state.end:
        return None
    attempts = _attempts(events)
    failed = [f"{each.call}: {each.error}" for each in attempts if each.error is not None]
    blocks = (each for each in events if each.kind == "blocked" and not each.envelope.get("unverified"))
    failed += [f"A reply was turned down: {each.payload.get('reason', '')}" for each in blocks]
    worked = [each.call for each in attempts if each.error is None]
    ending = state.end.payload
    heading = f"Task: {_short(task.text, LONGEST_TASK)}"
    lines = [
        heading,
        f"Outcome: {state.status}. {_short(ending.get('reason', ''))}".strip(),
        *([f"Verifier: {_short(ending['verdict'])}"] if ending.get("verdict") else []),
        *_listed("Failed", list(dict.fromkeys(failed))),
        *_listed("Worked", worked),
    ]
    details = {
        "agent": row.agent,
        "thread": row.thread,
        "task_length": len(heading),
        "has_recipe": bool(failed or worked),
        "failures": _failures(attempts),
    }
    draft = MemoryRow("episode", task.key, "\n".join(lines), ASSISTANT, state.updated, time.time(), state.updated)
    return _marked(replace(draft, run=row.name, local_only=task.local_only, details=details), state)


def _attempts(events: Sequence[Event]) -> list[_CallAttempt]:
    arguments: dict[str, Json] = {}
    found = []
    for event in events:
        about, words = event.envelope, event.payload
        if event.kind in ("replied", "revised"):
            arguments |= {
                call["key"]: own["arguments"] for call, own in zip(about["calls"], words["calls"], strict=True)
            }
        elif event.kind == "called":
            arguments[about["call"]] = words["arguments"]
        elif event.kind == "returned" or about.get("decision") in ("reject", "failed", "done"):
            outcome = about.get("outcome") or about["decision"]
            said = words.get("text", "") if event.kind == "returned" else f"A person said no. {words.get('text', '')}"
            call = format_call(words["name"], arguments.get(about["call"], {}))
            found.append(_CallAttempt(words["name"], _short(call), None if outcome in ("ok", "done") else _short(said)))
    return found


def _failures(attempts: Sequence[_CallAttempt]) -> list[dict[str, str]]:
    """Each sort of failure, with the next call of that tool that worked."""
    found = {}
    for place, each in enumerate(attempts):
        if each.error is not None:
            mended = next(
                (later.call for later in attempts[place:] if later.tool == each.tool and later.error is None), ""
            )
            sort = re.sub(r"""\d+|'[^']*'|"[^"]*\"""", "_", f"{each.tool} {each.error}")
            found[sort] = {"sort": sort, "tool": each.tool, "call": each.call, "error": each.error, "mended": mended}
    return list(found.values())[:MOST_STEPS]


def _propose_for_repeats(store: MemoryStore, space: Space, episode: MemoryRow) -> list[ProposalOutcome]:
    outcomes = []
    for failure in episode.details.get("failures", ()):
        with store.reading(space) as items:
            repeats = _repeats(items, episode.details["agent"], failure["sort"])
        if len(repeats) < REPEATS:
            continue
        mended = next((own["mended"] for _, own in reversed(repeats) if own["mended"]), "")
        remedy = f"Call it as in {mended}." if mended else "Check its arguments, or choose another way."
        text = f"Calls such as {failure['call']} fail with: {failure['error'].rstrip('.')}. {remedy}"
        (vector,) = store.embed(space, [text])
        evidence = [Evidence(each.key, f"{own['call']}: {own['error']}", each.said) for each, own in repeats]
        with store.writing(space) as items:
            if len(items.with_ids(each.id for each, _ in repeats)) < len(repeats):
                continue  # one was forgotten meanwhile
            same = [each for each in proposals.of_space(items.connection, space) if each.slot == failure["sort"]]
            if standing := next((each for each in same if not each.closed), None):
                proposals.add_evidence(items.connection, standing, evidence)
                continue
            draft = replace(
                procedures.draft_of(
                    text, vector, items, f"{failure['tool']} failed in the same way in {len(repeats)} runs."
                ),
                slot=failure["sort"],
                untrusted=any(each.untrusted for each, _ in repeats),
                local_only=any(each.local_only for each, _ in repeats),
            )
            saved = proposals.add(items.connection, space, draft)
            proposals.add_evidence(items.connection, saved, evidence)
            outcomes.append(ProposalOutcome(saved, "new"))
    return outcomes


def _repeats(items: MemoryRows, agent: str, sort: str) -> list[tuple[MemoryRow, dict[str, str]]]:
    """The episodes with this failure, since a reviewer last turned a rule for it down."""
    closed = (each.closed_at or 0 for each in proposals.of_space(items.connection, items.space) if each.slot == sort)
    since = max(closed, default=0)
    recent = items.newest_ids(MemoryFilter(time.time(), forms=("episode",)), EPISODES_COMPARED)
    return [
        (each, own)
        for each in items.with_ids(recent).values()
        if each.details.get("agent") == agent and each.said > since
        for own in each.details.get("failures", ())
        if own["sort"] == sort
    ]


def _listed(title: str, steps: Sequence[str]) -> list[str]:
    more = [f"- and {len(steps) - MOST_STEPS} more"] if len(steps) > MOST_STEPS else []
    return (
        [f"{title}:", *(f"- {_short(each, 2 * LONGEST_STEP)}" for each in steps[:MOST_STEPS]), *more] if steps else []
    )


def _short(text: str, most: int = LONGEST_STEP) -> str:
    line = " ".join(clean(text).split())
    return line if len(line) <= most else f"{line[:most]}…"
