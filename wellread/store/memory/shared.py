"""Rules and team facts that were approved for others than the user whom they came from, and requests to erase them."""

import time
from dataclasses import replace

import sqlalchemy as sa

from wellread.store.memory import proposals
from wellread.store.memory.items import Evidence
from wellread.store.memory.proposals import Proposal
from wellread.store.memory.spaces import Space
from wellread.store.memory.tables import decisions, proposal_evidence
from wellread.store.memory.tables import proposals as proposals_table

ERASURE = "erasure"  # the kind of a proposal to erase the one that its `previous` names


def was_shared(connection: sa.Connection, proposal: Proposal) -> bool:
    decisions = proposals.audit(connection, [proposal.name])
    return any(each.action == "approved" and each.scope != f"user:{proposal.user}" for each in decisions)


def drop_evidence(connection: sa.Connection, proposal: Proposal, evidence: Evidence) -> None:
    connection.execute(sa.delete(proposal_evidence).filter_by(proposal_id=proposal.id, quote=evidence.quote))


def ask_to_erase(connection: sa.Connection, space: Space, proposal: Proposal) -> None:
    """It waits in the reviewers' queue. Asking again while it does changes nothing."""
    own = proposals.of_space(connection, space)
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
    proposals.add(connection, space, request)


def close_request(connection: sa.Connection, request: Proposal) -> None:
    """Once what it names is gone. It stays, without the words, so that a late decision is told what happened."""
    values = {"text": f"Erase {request.previous}", "vector": bytes(len(request.vector)), "closed": "erased"}
    connection.execute(sa.update(proposals_table).filter_by(id=request.id).values(**values, closed_at=time.time()))
    connection.execute(sa.update(decisions).filter_by(proposal=request.name).values(note=""))
