"""Rows of the store, as the records that users see."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from wellread.agent.results import iso
from wellread.memory import procedures, remainders
from wellread.memory.results import Decision, MemoryRecord, Quotation
from wellread.store.memory import proposals, shared
from wellread.store.memory.items import Evidence, Item, Items
from wellread.store.memory.proposals import DecisionRow, Proposal


def status_of(item: Item) -> str:
    if item.withheld:
        return "withheld"
    if item.until is not None:
        return "superseded"
    return "expired" if item.expires is not None and item.expires <= time.time() else "active"


def records_of(items: Items, rows: Sequence[Item | Proposal]) -> list[MemoryRecord]:
    evidence = items.evidence(row.id for row in rows if isinstance(row, Item) and row.form == "fact")
    return [
        _of_item(row, items.space.user, evidence.get(row.id, []))
        if isinstance(row, Item)
        else record_of_proposal(items.connection, row, items.space.user)
        for row in rows
    ]


def record_of_proposal(connection: sa.Connection, row: Proposal, reader: str | None = None) -> MemoryRecord:
    """Another user reads a shared rule without the words that it came from."""
    evidence = proposals.evidence_of(connection, row) if reader in (None, row.user) else []
    kind, form = row.kind, "rule" if row.kind == "procedural" else "fact"
    if row.kind == shared.ERASURE:  # it takes the kind of what it would erase
        target = proposals.named(connection, row.previous or "")
        kind, form = target.kind if target else "semantic", shared.ERASURE
    return MemoryRecord(
        id=row.name,
        kind=kind,
        text=row.text,
        status=row.status,
        sources=_sources(evidence),
        form=form,
        user=row.user,
        scope=row.scope,
        subject="assistant" if row.kind == "procedural" else "team",
        evidence=_quotations(evidence),
        recorded=iso(row.recorded),
        since=_when(row.approved_at),
        until=_when(row.closed_at),
        untrusted=row.untrusted,
        reason=row.reason,
        replaces=row.previous,
        conflicts=[each.name for each in procedures.conflicts(connection, row)] if row.status == "proposed" else [],
    )


def decision_of(row: DecisionRow) -> Decision:
    return Decision(**vars(row) | {"at": iso(row.at)})


def _of_item(item: Item, user: str, evidence: Sequence[Evidence]) -> MemoryRecord:
    is_by_hand = item.form == "episode" and item.key == item.name
    return MemoryRecord(
        id=item.name,
        kind="semantic" if item.form == "fact" else "episodic",
        text=remainders.text_of(item),
        status=status_of(item),
        sources=_sources(evidence) if item.form == "fact" or is_by_hand else [item.key],
        form=item.form,
        user=user,
        scope=procedures.scope_of_user(user),
        subject=item.subject,
        evidence=_quotations(evidence),
        recorded=iso(item.recorded),
        since=iso(item.since),
        until=_when(item.until),
        untrusted=item.untrusted,
        expires=_when(item.expires),
        superseded_by=item.successor,
        thread=item.thread or item.details.get("thread"),
        role=item.role,
        run=item.run,
    )


def _sources(evidence: Sequence[Evidence]) -> list[str]:
    return list(dict.fromkeys(each.message for each in evidence if each.message is not None))


def _quotations(evidence: Sequence[Evidence]) -> list[Quotation]:
    return [Quotation(message=each.message, quote=each.quote, at=iso(each.said)) for each in evidence]


def _when(seconds: float | None) -> str | None:
    return None if seconds is None else iso(seconds)
