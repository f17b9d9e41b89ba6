"""Searching, listing and explaining one user's memories, as the records that users see."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from wellread.agent.results import iso
from wellread.errors import NotFoundError
from wellread.memory import procedures, profile, prompting, recall, remainders
from wellread.memory.facts import PINNED
from wellread.memory.results import Decision, Explanation, MemoryHit, MemoryRecord, Quotation, TrialSummary, Use
from wellread.memory.store import MemoryStore, collections_drawn_on
from wellread.store import proposals, spaces, traces
from wellread.store.keys import owner_of
from wellread.store.memories import Evidence, Form, MemoryFilter, MemoryRow, MemoryRows
from wellread.store.proposals import Proposal
from wellread.store.spaces import Space

_FORMS: dict[str, tuple[Form, ...]] = {"semantic": ("fact",), "episodic": ("message", "episode"), "procedural": ()}
STATEMENTS = "statements"  # beside "semantic" among the kinds: the messages that state something, and no others
_FORMS[STATEMENTS] = ("message",)
NO_ROOM = "The profile has no room for it, so prompts leave it out. Unpin another, or raise `memory_tokens`."
Reaches = Callable[[str], bool]  # whether the reader may use the collection or the agent that a scope names
NO_SUCH_MEMORY = "There is no memory {}. It may have been forgotten. The list of memories has the ids."
LONGEST_QUERY = 10_000  # characters; the encoders read far fewer


def search(
    store: MemoryStore,
    user: str,
    space: Space | None,
    query: str,
    k: int,
    mode: str,
    kinds: Sequence[str],
    as_of: float | None,
    barred: frozenset[str],
    reaches: Reaches,
) -> list[MemoryHit]:
    memory_filter = replace(_filter(kinds, as_of), barred=barred)
    with store.database.reading() as connection:
        shared = _approved(connection, user, space, kinds, as_of, reaches)
    if not space and not shared:
        return []
    space = space or store.open(user)
    found = recall.search(store, space, query[:LONGEST_QUERY], k, mode, memory_filter, shared)
    with store.reading(space) as memories:
        if STATEMENTS in kinds:
            rows = [each.row for each in found if isinstance(each.row, MemoryRow)]
            kept = remainders.without_repeats(memories, rows)
            found = [each for each in found if each.row in kept or each.row not in rows]
        links = sorted(memories.neighbours(each.row.id for each in found if isinstance(each.row, MemoryRow)))
        near = remainders.current_with_ids(memories, {other for _, _, other in links}, memory_filter)
        around = dict(zip(near, records_of(memories, list(near.values())), strict=True))
        return [
            MemoryHit(
                **vars(record),
                score=round(each.score, 6),
                neighbours=[
                    around[other]
                    for id_, _, other in links
                    if record.form == "message" and id_ == each.row.id and other in around
                ],
            )
            for each, record in zip(found, records_of(memories, [each.row for each in found]), strict=True)
        ]


def listing(
    store: MemoryStore,
    user: str,
    kinds: Sequence[str],
    as_of: float | None,
    barred: frozenset[str],
    reaches: Reaches,
    *,
    every: bool,
) -> list[MemoryRecord]:
    memory_filter = _filter(kinds, as_of)
    with store.database.reading() as connection:
        space = spaces.find(connection, user)
        shared = _approved(connection, user, space, kinds, as_of, reaches)
        if space and every:
            own = [each for each in proposals.of_space(connection, space) if each.kind in kinds]
            shared = sorted({*shared, *own}, key=lambda each: each.id)
        if not space:
            return [record_of_proposal(connection, each, user) for each in shared]
        memories = MemoryRows(connection, space)
        records = records_of(memories, shared)
        rows = (
            memories.every()
            if every
            else remainders.current_rows(memories, memories.every(memory_filter), memory_filter).values()
        )
        if STATEMENTS in kinds:
            rows = remainders.without_repeats(memories, [each for each in rows if each.citable])
        return (
            records_of(
                memories, [each for each in rows if each.form in memory_filter.forms and _may_show(each, barred)]
            )
            + records
        )


def profile_records(store: MemoryStore, space: Space) -> list[MemoryRecord]:
    """Each has the words that prompts are given."""
    whole = profile.profile_of(store, space)
    fitting = prompting.within(whole, profile.SHARE * store.settings.memory_tokens)
    with store.reading(space) as memories:
        records = records_of(memories, [each.found.row for each in whole])
    return [
        replace(record, text=each.text, notices=[] if each in fitting else [NO_ROOM])
        for each, record in zip(whole, records, strict=True)
    ]


def explain(store: MemoryStore, space: Space, name: str, barred: frozenset[str]) -> Explanation:
    with store.reading(space) as memories:
        connection, own = memories.connection, proposals.of_space(memories.connection, space)
        row = memories.named(name) or next((each for each in own if each.name == name), None)
        if not row or not _may_show(row, barred):
            raise NotFoundError(NO_SUCH_MEMORY.format(name))
        derived: list[MemoryRow | Proposal] = []
        if isinstance(row, Proposal):
            later = [each for each in own if row in procedures.versions_before(connection, each)]
            history: Sequence[MemoryRow | Proposal] = [*procedures.versions_before(connection, row), row, *later]
        else:
            history = history_of(memories, row)
        if isinstance(row, MemoryRow) and row.form == "message":
            derived += [*memories.resting_on(row.key), *memories.keyed("episode", [row.key]).values()]
            derived += [
                each
                for each in own
                if any(ground.message == row.key for ground in proposals.evidence_of(connection, each))
            ]
        return Explanation(
            memory=records_of(memories, [row])[0],
            history=records_of(memories, history),
            derived=records_of(memories, [each for each in derived if _may_show(each, barred)]),
            decisions=decisions_on(connection, [each.name for each in history]),
            uses=[Use(run=run, at=iso(at)) for run, at in traces.uses_of(connection, [name]).items()],
        )


def history_of(memories: MemoryRows, row: MemoryRow) -> list[MemoryRow]:
    """A fact's versions: those in its slot, and in the slots that a correction by hand has tied to it."""
    if row.form != "fact":
        return [row]
    every = [each for each in memories.every() if each.form == "fact"]
    slots, by_name = {row.slot}, {each.name: each for each in every}
    links = [{each.slot, by_name[each.successor].slot} for each in every if each.successor in by_name]
    while more := {slot for link in links if link & slots for slot in link} - slots:
        slots |= more
    return [each for each in every if each.slot in slots]


def _filter(kinds: Sequence[str], as_of: float | None) -> MemoryFilter:
    forms = tuple(form for kind in kinds for form in _FORMS[kind])
    return MemoryFilter(time.time(), as_of, forms, only_citable=STATEMENTS in kinds, with_partial_messages=True)


def _approved(
    connection: sa.Connection,
    user: str,
    space: Space | None,
    kinds: Sequence[str],
    as_of: float | None,
    reaches: Reaches,
) -> list[Proposal]:
    """What a reviewer has made active wherever it steers this user's answers, or anywhere if it came from them."""
    scopes = [*map(procedures.scope_of_user, {user, owner_of(user)}), procedures.TEAM]
    scopes += filter(reaches, proposals.collection_and_agent_scopes(connection))
    found = {*proposals.in_scopes(connection, scopes)}
    found |= {*(proposals.of_space(connection, space) if space else ())}

    def holds(each: Proposal) -> bool:
        if as_of is None or each.approved_at is None:
            return each.status == "active"
        return each.approved_at <= as_of and (each.closed_at is None or as_of < each.closed_at)

    return sorted((each for each in found if each.kind in kinds and holds(each)), key=lambda each: each.id)


def _may_show(row: MemoryRow | Proposal, barred: frozenset[str]) -> bool:
    return isinstance(row, Proposal) or barred.isdisjoint(collections_drawn_on(row))


def records_of(memories: MemoryRows, rows: Sequence[MemoryRow | Proposal]) -> list[MemoryRecord]:
    evidence = memories.evidence(row.id for row in rows if isinstance(row, MemoryRow) and row.form == "fact")
    records = [
        _record_of_row(row, memories.space.user, evidence.get(row.id, []))
        if isinstance(row, MemoryRow)
        else record_of_proposal(memories.connection, row, memories.space.user)
        for row in rows
    ]
    said = memories.keyed("message", {each.message for record in records for each in record.evidence if each.message})
    return [_with_threads(each, said) if each.evidence else each for each in records]


def _with_threads(record: MemoryRecord, said: Mapping[str, MemoryRow]) -> MemoryRecord:
    """The record's own is the conversation in which it was last said."""
    evidence = [
        replace(each, thread=said[each.message].thread) if each.message and each.message in said else each
        for each in record.evidence
    ]
    latest = next((each.thread for each in reversed(evidence) if each.thread), None)
    return replace(record, evidence=evidence, thread=record.thread or latest)


def record_of_proposal(connection: sa.Connection, row: Proposal, reader: str | None = None) -> MemoryRecord:
    """Another user reads a shared rule without the words that it came from."""
    is_whole = reader in (None, row.user)
    evidence = proposals.evidence_of(connection, row) if is_whole else []
    kind, form = row.kind, "rule" if row.kind == "procedural" else "fact"
    if row.kind == proposals.ERASURE:  # it takes the kind of what it would erase
        target = proposals.named(connection, row.previous or "")
        kind, form = target.kind if target else "semantic", proposals.ERASURE
    elif row.kind == proposals.RETIREMENT:
        kind, form = "procedural", proposals.RETIREMENT
    trial = proposals.trial_of(connection, row) if reader is None and row.slot else None
    if reader is None:  # these are read afresh, so that erasure has no copy to find
        pair = filter(None, (proposals.named(connection, name) for name in row.pair))
        evidence += [Evidence(f"rule:{each.name}", each.text, each.approved_at or each.recorded) for each in pair]
    return MemoryRecord(
        id=row.name,
        kind=kind,
        text=row.text,
        status=row.status,
        sources=_sources(evidence),
        form=form,
        user=row.user,
        scope=row.scope,
        subject="assistant" if kind == "procedural" else "team",
        evidence=_quotations(evidence),
        recorded=iso(row.recorded),
        since=_when(row.approved_at),
        until=_when(row.closed_at),
        untrusted=row.untrusted,
        reason=row.reason if is_whole else "",
        replaces=row.previous,
        conflicts=[each.name for each in procedures.conflicts(connection, row)] if row.status == "proposed" else [],
        retires=row.retires,
        trial=TrialSummary(**trial) if trial else None,
    )


def status_of(row: MemoryRow) -> str:
    if row.withheld:
        return "withheld"
    if row.until is not None:
        return "superseded"
    return "expired" if row.expires is not None and row.expires <= time.time() else "active"


def decisions_on(connection: sa.Connection, names: Sequence[str] | None) -> list[Decision]:
    """Oldest first. None means all. The words are looked up, so that erasure has no copy to find."""
    rows = proposals.audit(connection, names)
    texts = proposals.texts_of(connection, list({each.proposal for each in rows}))
    return [Decision(**vars(each) | {"at": iso(each.at)}, text=texts.get(each.proposal)) for each in rows]


def _record_of_row(row: MemoryRow, user: str, evidence: Sequence[Evidence]) -> MemoryRecord:
    is_by_hand = row.form == "episode" and row.key == row.name
    return MemoryRecord(
        id=row.name,
        kind="semantic" if row.form == "fact" else "episodic",
        text=remainders.text_of(row),
        status=status_of(row),
        sources=_sources(evidence) if row.form == "fact" or is_by_hand else [row.key],
        form=row.form,
        user=user,
        scope=procedures.scope_of_user(user),
        subject=row.subject,
        evidence=_quotations(evidence),
        recorded=iso(row.recorded),
        since=iso(row.since),
        until=_when(row.until),
        untrusted=row.untrusted,
        expires=_when(row.expires),
        superseded_by=row.successor,
        thread=row.thread or row.details.get("thread"),
        role=row.role,
        run=row.run,
        is_statement=row.form == "message" and row.citable,
        pinned=row.details.get(PINNED),
    )


def _sources(evidence: Sequence[Evidence]) -> list[str]:
    return list(dict.fromkeys(each.message for each in evidence if each.message is not None))


def _quotations(evidence: Sequence[Evidence]) -> list[Quotation]:
    return [Quotation(message=each.message, quote=each.quote, at=iso(each.said)) for each in evidence]


def _when(seconds: float | None) -> str | None:
    return None if seconds is None else iso(seconds)
