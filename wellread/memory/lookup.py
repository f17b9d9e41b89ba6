"""Searching, listing and explaining one user's memories, as records."""

import time
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from wellread.agent.results import iso
from wellread.errors import NotFoundError
from wellread.memory import procedures, recall, remainders
from wellread.memory.bench import Bench
from wellread.memory.records import decision_of, record_of_proposal, records_of
from wellread.memory.results import Explanation, MemoryHit, MemoryRecord, Use
from wellread.store.memory import proposals, spaces, traces
from wellread.store.memory.items import Form, Item, Items, Sieve
from wellread.store.memory.proposals import Proposal
from wellread.store.memory.spaces import Space
from wellread.store.users import owner_of

_FORMS: dict[str, tuple[Form, ...]] = {"semantic": ("fact",), "episodic": ("message", "episode"), "procedural": ()}
LONGEST_QUERY = 10_000  # characters; the encoders read far fewer


def search(
    bench: Bench,
    user: str,
    space: Space | None,
    query: str,
    k: int,
    mode: str,
    kinds: Sequence[str],
    as_of: float | None,
    barred: frozenset[str],
) -> list[MemoryHit]:
    sieve = replace(_sieve(kinds, as_of), barred=barred)
    with bench.database.reading() as connection:
        shared = _approved(connection, user, space, kinds, as_of)
    if not space and not shared:
        return []
    space = space or bench.open(user)
    found = recall.search(bench, space, query[:LONGEST_QUERY], k, mode, sieve, shared)
    with bench.reading(space) as items:
        links = sorted(items.neighbours(each.row.id for each in found if isinstance(each.row, Item)))
        near = remainders.with_ids(items, {other for _, _, other in links}, sieve)
        around = dict(zip(near, records_of(items, list(near.values())), strict=True))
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
            for each, record in zip(found, records_of(items, [each.row for each in found]), strict=True)
        ]


def listing(
    bench: Bench, user: str, kinds: Sequence[str], as_of: float | None, barred: frozenset[str], *, every: bool
) -> list[MemoryRecord]:
    sieve = _sieve(kinds, as_of)
    with bench.database.reading() as connection:
        space = spaces.find(connection, user)
        shared = _approved(connection, user, space, kinds, as_of)
        if space and every:
            own = [each for each in proposals.of_space(connection, space) if each.kind in kinds]
            shared = sorted({*shared, *own}, key=lambda each: each.id)
        records = [record_of_proposal(connection, each, user) for each in shared]
        if not space:
            return records
        items = Items(connection, space)
        rows = items.every() if every else remainders.standing(items, items.every(sieve), sieve).values()
        return (
            records_of(items, [each for each in rows if each.form in sieve.forms and _may_show(each, barred)]) + records
        )


def explain(bench: Bench, space: Space, name: str, barred: frozenset[str]) -> Explanation:
    with bench.reading(space) as items:
        connection, own = items.connection, proposals.of_space(items.connection, space)
        row = items.named(name) or next((each for each in own if each.name == name), None)
        if not row or not _may_show(row, barred):
            raise NotFoundError(f"There is no memory {name}. `wellread memory list --all` shows the ids.")
        derived: list[Item | Proposal] = []
        if isinstance(row, Proposal):
            later = [each for each in own if row in procedures.versions_before(connection, each)]
            history: Sequence[Item | Proposal] = [*procedures.versions_before(connection, row), row, *later]
        else:
            history = _history(items, row)
        if isinstance(row, Item) and row.form == "message":
            derived += [*items.resting_on(row.key), *items.keyed("episode", [row.key]).values()]
            derived += [
                each
                for each in own
                if any(ground.message == row.key for ground in proposals.evidence_of(connection, each))
            ]
        return Explanation(
            memory=records_of(items, [row])[0],
            history=records_of(items, history),
            derived=records_of(items, [each for each in derived if _may_show(each, barred)]),
            decisions=[decision_of(each) for each in proposals.audit(connection, [each.name for each in history])],
            uses=[Use(run=run, at=iso(at)) for run, at in traces.uses_of(connection, [name]).items()],
        )


def _may_show(row: Item | Proposal, barred: frozenset[str]) -> bool:
    return isinstance(row, Proposal) or barred.isdisjoint(row.details.get("collections", ()))


def _history(items: Items, item: Item) -> list[Item]:
    """Its slot, and the slots that a correction by hand has tied to it."""
    if item.form != "fact":
        return [item]
    every = [each for each in items.every() if each.form == "fact"]
    slots, by_name = {item.slot}, {each.name: each for each in every}
    links = [{each.slot, by_name[each.successor].slot} for each in every if each.successor in by_name]
    while more := {slot for link in links if link & slots for slot in link} - slots:
        slots |= more
    return [each for each in every if each.slot in slots]


def _sieve(kinds: Sequence[str], as_of: float | None) -> Sieve:
    return Sieve(time.time(), as_of, tuple(form for kind in kinds for form in _FORMS[kind]), with_partial_messages=True)


def _approved(
    connection: sa.Connection, user: str, space: Space | None, kinds: Sequence[str], as_of: float | None
) -> list[Proposal]:
    """What a reviewer has made active for this user or the team, or for any scope if it came from this user."""
    scopes = [*map(procedures.scope_of_user, {user, owner_of(user)}), procedures.TEAM]
    found = {*proposals.in_scopes(connection, scopes)}
    found |= {*(proposals.of_space(connection, space) if space else ())}

    def holds(each: Proposal) -> bool:
        if as_of is None or each.approved_at is None:
            return each.status == "active"
        return each.approved_at <= as_of and (each.closed_at is None or as_of < each.closed_at)

    return sorted((each for each in found if each.kind in kinds and holds(each)), key=lambda each: each.id)
