"""Proposals for rules and team facts, and people's decisions on them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, TypeVar

import sqlalchemy as sa

from wellread.agent.hooks import within_a_run
from wellread.agent.results import iso
from wellread.errors import UsageError, WellreadError
from wellread.memory.language.wording import gist, is_denial
from wellread.memory.results import MemoryRecord
from wellread.memory.store import MemoryStore, vector_of
from wellread.store import proposals
from wellread.store.memories import Evidence, MemoryRows
from wellread.store.proposals import ERASURE, RETIREMENT, Proposal

TEAM = "team"
SCOPES = "user, user:NAME, team, collection:NAME or agent:NAME"
STATUSES = ("proposed", "active", "rejected", "revoked", "replaced")
NO_MODEL = "No language model is set, so rules have no effect on Wellread's answers. Set WELLREAD_MODEL or --model."
ALIKE = 0.85  # the cosine above which one more word does not make another rule
RELATED = 0.55
# Any of these says "do it", and the other words say what.
_LIGHT = set(gist("answer question use give write include provide show add keep make put want prefer like need speak"))
Record = TypeVar("Record", bound=MemoryRecord)


@dataclass(frozen=True)
class ProposalOutcome:
    proposal: Proposal
    how: Literal["new", "merged", "active", "rejected"]

    @property
    def told(self) -> str:
        what, name = "rule" if self.proposal.kind == "procedural" else "team fact", self.proposal.name
        if self.how == "active":
            return f"That is already an approved {what} ({name})."
        if self.how == "rejected":
            return f"A reviewer has {self.proposal.closed} that {what} ({name}), so it is not proposed again."
        return f"The {what} “{self.proposal.text}” awaits review, and has no effect until it is approved ({name})."


def notices_for(outcomes: Sequence[ProposalOutcome], *, has_model: bool) -> list[str]:
    """What a reply says after `told`: once, however many rules it speaks of."""
    has_rules = any(each.proposal.kind == "procedural" and each.how != "rejected" for each in outcomes)
    return [NO_MODEL] if has_rules and not has_model else []


def with_notices(store: MemoryStore, record: Record) -> Record:
    """Says so if a rule lacks a model. A rule for another agent steers that agent's own."""
    is_for_the_assistant = not record.scope.startswith("agent:") or record.scope == "agent:wellread"
    is_idle = record.form == "rule" and record.status in ("proposed", "active") and not store.has_model
    return replace(record, notices=[NO_MODEL]) if is_idle and is_for_the_assistant else record


def scope_of_user(user: str) -> str:
    return f"user:{user}"


def checked_scope(scope: object, proposer: str) -> str:
    kind, colon, name = str(scope).partition(":")
    if scope in ("user", TEAM):
        return scope_of_user(proposer) if scope == "user" else TEAM
    if kind in ("user", "collection", "agent") and colon and name.strip() and name.isprintable():
        return str(scope)
    raise UsageError(f"The scope is {scope!r}. Use {SCOPES}.")


def draft_of(text: str, vector: bytes, memories: MemoryRows, reason: str, *, team_slot: str | None = None) -> Proposal:
    """A rule for its user, or with `team_slot` a fact for the team."""
    kind, scope = ("semantic", TEAM) if team_slot else ("procedural", scope_of_user(memories.space.user))
    return Proposal(kind, text, scope, reason, time.time(), memories.space.embedder, vector, slot=team_slot)


def propose(memories: MemoryRows, draft: Proposal, evidence: Sequence[Evidence]) -> ProposalOutcome:
    """Merge it with one that says the same, if there is one. Saying the same words again is no new evidence."""
    connection = memories.connection
    shared = proposals.active(connection, [scope_of_user(memories.space.user), TEAM])
    alike = [each for each in [*shared, *proposals.of_space(connection, memories.space)] if _say_the_same(each, draft)]
    for status, how in (("active", "active"), ("proposed", "merged")):
        if same := next((each for each in alike if each.status == status), None):
            if same.user == memories.space.user:
                proposals.add_evidence(connection, same, evidence)
            return ProposalOutcome(same, how)  # type: ignore[arg-type]
    refused = [each for each in alike if each.closed in ("rejected", "revoked")]
    heard = {gist(each.quote) for old in refused for each in proposals.evidence_of(connection, old)}
    heard |= {gist(old.text) for old in refused}
    if refused and not any(each.message is not None and gist(each.quote) not in heard for each in evidence):
        return ProposalOutcome(refused[-1], "rejected")
    if refused:
        draft = replace(
            draft, reason=f"{draft.reason} Proposal {refused[-1].name} was like it, and was {refused[-1].closed}."
        )
    if draft.kind == "semantic":
        draft = replace(draft, previous=next((each.name for each in shared if each.slot == draft.slot), None))
    saved = proposals.add(connection, memories.space, draft)
    proposals.add_evidence(connection, saved, evidence)
    return ProposalOutcome(saved, "new")


def conflicts(connection: sa.Connection, proposal: Proposal) -> list[Proposal]:
    """Active rules on the same subject that could apply with it. Words cannot prove that they contradict it."""
    return [
        other
        for other in proposals.for_reviewers(connection, waiting=False)
        if other.kind == proposal.kind and other.name not in (proposal.name, proposal.previous, *proposal.pair)
        if other.scope == proposal.scope or not all(each.scope.startswith("user:") for each in (other, proposal))
        if not _say_the_same(other, proposal) and _are_related(other, proposal)
    ]


def related_pairs(active: Sequence[Proposal]) -> list[tuple[Proposal, Proposal]]:
    """Rules on one subject, where the second applies wherever the first does. Of equal scopes, the older is first."""
    rules = sorted(active, key=lambda each: (each.scope == TEAM, each.approved_at))
    return [
        (first, second)
        for first, second in combinations((each for each in rules if each.kind == "procedural"), 2)
        if second.scope in (first.scope, TEAM) and _are_related(first, second)
    ]


def is_repeat(draft: Proposal, other: Proposal) -> bool:
    """A model words one rule differently each time, so a close meaning is enough."""
    is_close = is_denial(draft.text) == is_denial(other.text) and (_cosine(draft, other) or 0) >= ALIKE
    return draft.kind == other.kind and (is_close or _say_the_same(draft, other))


def approve(
    connection: sa.Connection, proposal: Proposal, scope: str | None, by: str, note: str, seen: str = "proposed"
) -> None:
    _only_people("approve")
    wanted = _scope_for(proposal, scope)
    if proposal.status == "active" and wanted == proposal.scope and _was_decided_by(connection, proposal, by):
        return
    check_seen(connection, proposal, seen)
    if proposal.status in ("active", "replaced"):
        raise _conflict(connection, proposal)
    if proposal.pair and proposal.approved_at is None:
        _retire(connection, proposal, wanted, by)
    if proposal.kind == RETIREMENT:
        proposals.log(connection, proposal, "approved", by, note)
        proposals.mark_applied(connection, proposal)
        return
    if proposal.status == "revoked" and proposal.kind == "procedural" and scope is None:
        raise UsageError(f"{proposal.name} was revoked for {proposal.scope}. Give a scope to approve it for: {SCOPES}.")
    earlier = {each.name for each in versions_before(connection, proposal)}
    for other in _conflicting(connection, proposal, earlier):
        is_newer = other.name not in earlier and (other.approved_at or 0) > proposal.recorded
        if is_newer and not _was_decided_by(connection, other, by):  # this reviewer may never have seen it
            raise WellreadError(
                f"{proposal.name} would replace {other.name}, which someone else has approved since: “{other.text}” "
                f"Nothing was changed. Revoke {other.name} first, or reject this one."
            )
        proposals.close(connection, other, "replaced", by, f"By {proposal.name}.")
    proposals.approve(connection, proposal, wanted, by, note)


def change_scope(
    connection: sa.Connection, rule: Proposal, scope: str, by: str, note: str, seen_scope: str | None
) -> None:
    """A new approval takes the old one's place, so the rule never lapses in between."""
    _only_people("change the scope of")
    if rule.status != "active":
        raise _conflict(connection, rule, ", and only an active rule's scope can be changed")
    if (wanted := _scope_for(rule, scope)) == rule.scope:
        return
    if seen_scope not in (None, rule.scope):
        raise _conflict(connection, rule, f", but no longer for {seen_scope}")
    proposals.approve(connection, rule, wanted, by, f"Before, it was for {rule.scope}. {note}".strip())


def _retire(connection: sa.Connection, proposal: Proposal, scope: str, by: str) -> None:
    """End the rules that a merge or a retirement names, if both of its pair still stand as they did."""
    if scope != proposal.scope:
        raise UsageError(f"{proposal.name} changes rules for {proposal.scope}, and takes no other scope.")
    for name in proposal.pair:
        rule, ends = proposals.named(connection, name), name in proposal.retires
        if not rule or rule.status != "active" or rule.scope not in ((scope,) if ends else (scope, TEAM)):
            raise WellreadError(
                f"{proposal.name} rests on {name}, which is no longer active for {scope}. Nothing was changed. "
                f"Reject {proposal.name}."
            )
        if ends:
            how = "revoked" if proposal.kind == RETIREMENT else "replaced"
            proposals.close(connection, rule, how, by, f"By {proposal.name}.")


def _conflicting(connection: sa.Connection, proposal: Proposal, earlier: set[str]) -> list[Proposal]:
    """What is active and cannot hold beside it: another version of the rule, or a team fact on the same thing."""
    return [
        other
        for other in proposals.for_reviewers(connection, waiting=False)
        if earlier.intersection(each.name for each in (other, *versions_before(connection, other)))
        or (other.kind == proposal.kind == "semantic" and other.slot == proposal.slot)
    ]


def approve_erasure(connection: sa.Connection, request: Proposal, by: str, seen: str) -> None:
    """The caller then erases what it names."""
    _only_people("approve")
    check_seen(connection, request, seen)
    proposals.log(connection, request, "approved", by)


def close(
    connection: sa.Connection, proposal: Proposal, how: Literal["rejected", "revoked"], by: str, note: str
) -> None:
    _only_people("reject or revoke")
    if proposal.status == ("proposed" if how == "rejected" else "active"):
        proposals.close(connection, proposal, how, by, note)
    elif proposal.status != how or not _was_decided_by(connection, proposal, by):
        raise _conflict(connection, proposal, f", so it cannot be {how}")


def edit(
    memories: MemoryRows,
    proposal: Proposal,
    text: str,
    vector: bytes,
    by: str,
    scope: str | None = None,
    note: str = "",
) -> Proposal:
    """The new version is only proposed. An active one stays in force until that is approved."""
    connection = memories.connection
    if proposal.kind == ERASURE:
        raise UsageError(f"{proposal.name} asks to erase {proposal.previous}. Approve or reject it, or edit that one.")
    if proposal.kind == RETIREMENT:
        raise UsageError(f"{proposal.name} asks to retire {proposal.previous}. Approve or reject it, or edit that one.")
    if proposal.status == "replaced":
        raise _conflict(connection, proposal)
    if proposal.pair and proposal.approved_at is not None:
        proposal = replace(proposal, slot=None)  # the merge is done, and this is a rule like any other
    elif proposal.pair and _scope_for(proposal, scope) != proposal.scope:
        raise UsageError(f"{proposal.name} changes rules for {proposal.scope}, and takes no other scope.")
    if scope is None and proposal.status == "revoked" and proposal.kind == "procedural":
        scope = "user"  # the old scope was part of the approval that was withdrawn
    fresh = {"id": 0, "name": "", "closed": None, "closed_at": None, "recorded": time.time(), "previous": proposal.name}
    fresh |= {"text": text, "scope": _scope_for(proposal, scope), "vector": vector, "embedder": memories.space.embedder}
    saved = proposals.add(connection, memories.space, replace(proposal, **fresh))  # type: ignore[arg-type]
    proposals.add_evidence(connection, saved, proposals.evidence_of(connection, proposal))
    proposals.log(connection, saved, "edited", by, f"From {proposal.name}. {note}".strip())
    if proposal.status == "proposed":
        proposals.close(connection, proposal, "replaced", by, f"By {saved.name}.")
    return saved


def check_seen(connection: sa.Connection, proposal: Proposal, seen: str) -> None:
    """A decision holds only for the status that its reviewer saw."""
    if seen not in STATUSES:
        raise UsageError(f"`seen` is {seen!r:.80}. Give the status that you saw: {', '.join(STATUSES)}.")
    if proposal.status != seen:
        raise _conflict(connection, proposal, f", not {seen}")


def _conflict(connection: sa.Connection, proposal: Proposal, consequence: str = "") -> WellreadError:
    name, status = proposal.name, proposal.status
    told = [f"{name} is {status}{consequence}."]
    for last in proposals.audit(connection, [name])[-1:]:
        told.append(f"It was {last.action} by {last.by} at {iso(last.at)}, for {last.scope}.")
        told += [f"The note says: “{last.note}”"] if last.note else []
    scope = " --scope SCOPE" if status == "revoked" and proposal.kind == "procedural" else ""
    remedy = {
        "proposed": "Use `review approve` or `review reject`.",
        "active": "`review revoke` ends it, and `review scope` gives it another scope.",
        "erased": "What it named is gone.",
        "applied": f"To undo it: `wellread review approve {proposal.previous} --seen revoked --scope SCOPE`.",
        "replaced": f"It has a newer version, which `wellread memory why {name}` shows.",
    }.get(
        status,
        f"To go on all the same, open its page again. Or say that you have seen this: `--seen {status}{scope}` on "
        f"the command line, and `seen` in the API.",
    )
    return WellreadError(" ".join([*told, "Nothing was changed.", remedy]))


def _was_decided_by(connection: sa.Connection, proposal: Proposal, by: str) -> bool:
    """One's own decision may be sent twice."""
    return any(each.by == by for each in proposals.audit(connection, [proposal.name])[-1:])


def _scope_for(proposal: Proposal, scope: str | None) -> str:
    wanted = proposal.scope if scope is None else checked_scope(scope, proposal.user)
    if proposal.kind == "semantic" and wanted != TEAM:
        raise UsageError(f"{proposal.name} is a fact for the team, and takes no other scope.")
    return wanted


def versions_before(connection: sa.Connection, proposal: Proposal) -> list[Proposal]:
    """Oldest first."""
    found: list[Proposal] = []
    while proposal.previous and (earlier := proposals.named(connection, proposal.previous)) and earlier not in found:
        found.insert(0, proposal := earlier)
    return found


def _only_people(action: str) -> None:
    if within_a_run.get():
        raise WellreadError(
            f"A tool or a hook may not {action} a proposal. A person does that, with `wellread review`."
        )


def _cosine(one: Proposal, other: Proposal) -> float | None:
    return float(vector_of(one.vector) @ vector_of(other.vector)) if one.embedder == other.embedder else None


def _point(text: str) -> list[str]:
    return [stem for stem in gist(text) if stem not in _LIGHT] or list(gist(text)) or [text]


def _say_the_same(one: Proposal, other: Proposal) -> bool:
    """Vectors alone would merge "first" with "last", so the words must agree too, and in their order."""
    if one.kind != other.kind or is_denial(one.text) != is_denial(other.text):
        return False
    shorter, longer = sorted((_point(one.text), _point(other.text)), key=len)
    has_one_more = any(longer[:at] + longer[at + 1 :] == shorter and longer[at].isalpha() for at in range(len(longer)))
    return shorter == longer or (has_one_more and (_cosine(one, other) or 0) >= ALIKE)


def _are_related(one: Proposal, other: Proposal) -> bool:
    mine, theirs, cosine = set(_point(one.text)), set(_point(other.text)), _cosine(one, other)
    return 2 * len(mine & theirs) > min(len(mine), len(theirs)) or (cosine or 0) >= RELATED
