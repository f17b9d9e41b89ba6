"""Rules and team facts, the decisions on them, and requests to erase shared ones.

No column says "active". A proposal is active while an approval of its exact text and scope stands, and `approve`,
which writes the audit log in the same transaction, is the only statement that makes one.
"""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.memories import Evidence, new_name
from wellread.store.spaces import Space, holding
from wellread.store.tables import approvals, decisions, proposal_evidence, proposals, spaces

ERASURE = "erasure"  # the kind of a proposal to erase the one that its `previous` names
RETIREMENT = "retirement"  # the kind of a proposal to revoke the first of its `pair`, and keep the second
REQUESTS = (ERASURE, RETIREMENT)  # these act once, on another proposal, and are never active
SUGGESTED = "suggested"  # the slot of a rule that a model drew from runs
RUN = "run:"  # with a run's id, in place of a message's, in such a rule's evidence
PAIR = "pair:"  # with two rules' ids, the slot of a proposal to merge them or to retire one
_TRIED = "tried"  # a row of `decisions` that holds a trial's result, and is no decision
_COVERS = sa.and_(
    approvals.c.proposal_id == proposals.c.id,
    approvals.c.text == proposals.c.text,
    approvals.c.scope == proposals.c.scope,
)
_IS_ON_RECORD = sa.and_(
    decisions.c.id == approvals.c.decision_id,
    decisions.c.proposal == proposals.c.name,
    decisions.c.action == "approved",
)


@dataclass(frozen=True)
class Proposal:
    """The fields are explained at the table, in tables.py."""

    kind: str
    text: str
    scope: str
    reason: str
    recorded: float
    embedder: str
    vector: bytes
    id: int = 0
    name: str = ""
    previous: str | None = None
    closed: str | None = None
    closed_at: float | None = None
    slot: str | None = None
    untrusted: bool = False
    local_only: bool = False
    user: str = ""  # this and the next are read from other tables
    approved_at: float | None = None

    @property
    def status(self) -> str:
        return self.closed or ("proposed" if self.approved_at is None else "active")

    @property
    def pair(self) -> list[str]:
        slot = self.slot or ""
        return slot.removeprefix(PAIR).split() if self.kind != "semantic" and slot.startswith(PAIR) else []

    @property
    def retires(self) -> list[str]:
        return self.pair[:1] if self.kind == RETIREMENT else self.pair

    def run_cited_by(self, evidence: Evidence) -> str | None:
        message = evidence.message or ""
        return message.removeprefix(RUN) if self.slot == SUGGESTED and message.startswith(RUN) else None


@dataclass(frozen=True)
class DecisionRow:
    proposal: str
    action: str
    by: str
    at: float
    scope: str
    note: str


_OWN = [column.name for column in fields(Proposal) if column.name in proposals.c]
_SELECT = (
    sa.select(*(proposals.c[name] for name in _OWN), spaces.c.user, decisions.c.at)
    .select_from(proposals.join(spaces).outerjoin(approvals, _COVERS).outerjoin(decisions, _IS_ON_RECORD))
    .order_by(proposals.c.id)
)
_ACTIVE = _SELECT.where(
    proposals.c.closed.is_(None), decisions.c.id.is_not(None), proposals.c.scope.in_(sa.bindparam("scopes"))
)


def named(connection: sa.Connection, name: str) -> Proposal | None:
    return next(iter(_where(connection, proposals.c.name == name)), None)


def of_space(connection: sa.Connection, space: Space) -> list[Proposal]:
    return _where(connection, proposals.c.space_id == space.id)


def in_scopes(connection: sa.Connection, scopes: Sequence[str]) -> list[Proposal]:
    """Those that were ever approved there, whoever they came from."""
    return _where(connection, proposals.c.scope.in_(scopes), decisions.c.id.is_not(None))


def collection_and_agent_scopes(connection: sa.Connection) -> list[str]:
    """Those that anything was ever approved for."""
    is_one = sa.or_(approvals.c.scope.startswith("collection:"), approvals.c.scope.startswith("agent:"))
    return list(connection.scalars(sa.select(approvals.c.scope).where(is_one).distinct()))


def active(connection: sa.Connection, scopes: Sequence[str]) -> list[Proposal]:
    return [Proposal(*row) for row in connection.execute(_ACTIVE, {"scopes": list(scopes)})]


def for_reviewers(connection: sa.Connection, *, waiting: bool) -> list[Proposal]:
    """Everyone's open proposals: those that wait, or those that are active."""
    return _where(connection, proposals.c.closed.is_(None), decisions.c.id.is_(None) == sa.literal(waiting))


def on_pairs(connection: sa.Connection) -> list[Proposal]:
    """Everyone's merges and retirements, whatever has become of them."""
    return [each for each in _where(connection, proposals.c.slot.startswith(PAIR)) if each.pair]


def add(connection: sa.Connection, space: Space, proposal: Proposal) -> Proposal:
    name_is_free = proposal.name and not holding(connection, proposal.name)
    name = proposal.name if name_is_free else new_name("p")
    proposal = replace(proposal, name=name, user=space.user, approved_at=None)
    values = {column: getattr(proposal, column) for column in _OWN if column != "id"} | {"space_id": space.id}
    return replace(proposal, id=connection.execute(sa.insert(proposals).returning(proposals.c.id), values).scalar_one())


def approve(connection: sa.Connection, proposal: Proposal, scope: str, by: str, note: str = "") -> None:
    decision = log(connection, replace(proposal, scope=scope), "approved", by, note)
    connection.execute(sa.update(proposals).filter_by(id=proposal.id).values(scope=scope, closed=None, closed_at=None))
    connection.execute(sa.delete(approvals).filter_by(proposal_id=proposal.id))
    values = {"proposal_id": proposal.id, "decision_id": decision, "text": proposal.text, "scope": scope}
    connection.execute(sa.insert(approvals), values)


def with_scope(connection: sa.Connection, scope: str) -> list[Proposal]:
    """Whatever has become of them."""
    return _where(connection, proposals.c.scope == scope)


def rename_scope(connection: sa.Connection, old: str, new: str) -> None:
    """For another name of the same thing, so each approval stands."""
    for table in (proposals, approvals):
        connection.execute(sa.update(table).filter_by(scope=old).values(scope=new))


def texts_of(connection: sa.Connection, names: Sequence[str]) -> dict[str, str]:
    queries = (
        sa.select(proposals.c.name, proposals.c.text).where(proposals.c.name.in_(each)) for each in slices(names)
    )
    return {name: text for query in queries for name, text in connection.execute(query)}


def close(connection: sa.Connection, proposal: Proposal, how: str, by: str, note: str = "") -> None:
    log(connection, proposal, how, by, note)
    connection.execute(sa.update(proposals).filter_by(id=proposal.id).values(closed=how, closed_at=time.time()))


def log(connection: sa.Connection, proposal: Proposal, action: str, by: str, note: str = "") -> int:
    row = DecisionRow(proposal.name, action, by, time.time(), proposal.scope, note)
    return int(connection.execute(sa.insert(decisions).returning(decisions.c.id), vars(row)).scalar_one())


def audit(connection: sa.Connection, names: Sequence[str] | None = None) -> list[DecisionRow]:
    query = sa.select(*(decisions.c[column.name] for column in fields(DecisionRow))).order_by(decisions.c.id)
    query = query.where(decisions.c.action != _TRIED)
    queries = [query] if names is None else [query.where(decisions.c.proposal.in_(some)) for some in slices(names)]
    return [DecisionRow(*row) for each in queries for row in connection.execute(each)]


def keep_trial(connection: sa.Connection, proposal: Proposal, result: dict[str, Any]) -> None:
    log(connection, proposal, _TRIED, "", json.dumps(result))


def trial_of(connection: sa.Connection, proposal: Proposal) -> dict[str, Any] | None:
    query = sa.select(decisions.c.note).filter_by(proposal=proposal.name, action=_TRIED)
    note = connection.scalar(query.order_by(decisions.c.id.desc()).limit(1))
    return json.loads(note) if note else None


def erase(connection: sa.Connection, proposal: Proposal, by: str) -> None:
    connection.execute(sa.update(decisions).filter_by(proposal=proposal.name).values(note=""))
    log(connection, proposal, "erased", by)
    connection.execute(sa.delete(proposals).filter_by(id=proposal.id))


def evidence_of(connection: sa.Connection, proposal: Proposal) -> list[Evidence]:
    query = sa.select(proposal_evidence).filter_by(proposal_id=proposal.id).order_by(proposal_evidence.c.id)
    return [Evidence(row.message, row.quote, row.said) for row in connection.execute(query)]


def add_evidence(connection: sa.Connection, proposal: Proposal, given: Iterable[Evidence]) -> None:
    known = {(each.message, each.quote) for each in evidence_of(connection, proposal)}
    for each in given:
        if (each.message, each.quote) not in known:
            connection.execute(sa.insert(proposal_evidence), {"proposal_id": proposal.id, **vars(each)})


def was_shared(connection: sa.Connection, proposal: Proposal) -> bool:
    decisions = audit(connection, [proposal.name])
    return any(each.action == "approved" and each.scope != f"user:{proposal.user}" for each in decisions)


def drop_evidence(connection: sa.Connection, proposal: Proposal, evidence: Evidence) -> None:
    connection.execute(sa.delete(proposal_evidence).filter_by(proposal_id=proposal.id, quote=evidence.quote))


def ask_to_erase(connection: sa.Connection, space: Space, proposal: Proposal) -> None:
    """It waits in the reviewers' queue. Asking again while it does changes nothing."""
    own = of_space(connection, space)
    if any(each.kind == ERASURE and each.previous == proposal.name and not each.closed for each in own):
        return
    what = "rule" if proposal.kind == "procedural" else "team fact"
    request = replace(
        proposal,
        name="",
        kind=ERASURE,
        text=f"Erase the {what} “{proposal.text}”",
        reason=f"{space.user} has asked for its words to be forgotten. Approve to erase it for everyone, or reject to "
        "keep it.",
        recorded=time.time(),
        previous=proposal.name,
        closed=None,
        closed_at=None,
        slot=None,
    )
    add(connection, space, request)


def mark_applied(connection: sa.Connection, request: Proposal) -> None:
    connection.execute(sa.update(proposals).filter_by(id=request.id).values(closed="applied", closed_at=time.time()))


def close_request(connection: sa.Connection, request: Proposal) -> None:
    """Once what it names is gone. It stays, without the words, so that a late decision is told what happened."""
    values = {"text": f"Erase {request.previous}", "vector": bytes(len(request.vector)), "closed": "erased"}
    connection.execute(sa.update(proposals).filter_by(id=request.id).values(**values, closed_at=time.time()))
    connection.execute(sa.update(decisions).filter_by(proposal=request.name).values(note=""))


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Proposal]:
    return [Proposal(*row) for row in connection.execute(_SELECT.where(*conditions))]
