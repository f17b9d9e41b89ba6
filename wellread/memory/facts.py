"""The facts of each slot form a timeline. Statements add to it, and an edited message is withdrawn from it."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from wellread.memory.language.statements import FactClaim
from wellread.memory.language.wording import gist, stands_in
from wellread.memory.store import MemoryStore
from wellread.store import traces
from wellread.store.memories import Evidence, MemoryPiece, MemoryRow, MemoryRows
from wellread.store.spaces import Space

WITHDRAWN = "withdrawn"  # in the details of a message that was edited away
CONTEXT = "context"  # in a fact's details: the ids of earlier turns that it takes words from
PINNED = "pinned"  # in a fact's details, which its successor inherits
READ = "read"  # in the details of a message that a model has read
FLAGS = (PINNED, READ, "by_model", "core")  # details that an import keeps
_LINKED = "linked"  # in a withdrawn fact's details: the facts of other slots that came before and after it
_WITHDRAWN_SLOT = "-withdrawn-"  # in a slot, before the fact's name: it takes the fact out of its timeline


def place(
    memories: MemoryRows, draft: MemoryRow, pieces: Sequence[MemoryPiece], evidence: Evidence
) -> tuple[MemoryRow | None, bool]:
    """Put a statement in its slot's timeline. Gives the fact that it supports, and whether that is new."""
    timeline, moment = memories.in_slot(draft.slot or ""), draft.said
    known = memories.evidence(each.id for each in timeline)
    for each in timeline:
        if evidence in known[each.id] and agree(each, draft):
            return each, False
    before = next((each for each in reversed(timeline) if each.said <= moment), None)
    after = next((each for each in timeline if each.said > moment), None)
    if before and not _holds(before, after, moment):
        before = None
    if before and agree(before, draft):
        memories.add_evidence(before, [evidence])
        return _update_messages(memories, memories.update(before, expires=draft.expires or before.expires)), False
    if before and draft.details["denies"] and not _is_about_the_same(before, draft):
        return None, False  # "I don't live in Rome" says nothing against living in Oslo
    if before:
        later = [each for each in known[before.id] if each.said > moment]
        after = _split(memories, before, later) if later else after
        repeated = max((each.said for each in known[before.id] if each.said <= moment), default=before.said)
        draft = replace(draft, since=max(draft.since, repeated))
    if after and agree(after, draft):
        fact, is_new = memories.update(after, said=moment, since=min(draft.since, after.since)), False
    else:
        if after:
            draft = replace(draft, until=max(after.since, moment), successor=after.name)
        elif before:
            draft = replace(draft, until=before.until)
        (fact,), is_new = memories.add([(draft, pieces)]), True
    memories.add_evidence(fact, [evidence])
    if before:
        supersede(memories, before, fact.since, fact.name)
    return _update_messages(memories, memories.with_ids([fact.id])[fact.id]), is_new


def put_in_order(memories: MemoryRows, fact: MemoryRow, other: MemoryRow) -> None:
    """Two facts of different slots cannot both hold. The one that was last said supersedes the other."""
    if last_said(memories, other) > last_said(memories, fact):
        while earlier := [each for each in memories.superseded_by(other.name) if fact.said < each.said < other.said]:
            other = earlier[0]
        until = max(other.since if other.said >= fact.said else last_said(memories, other)[0], fact.since)
        if fact.until is None or until < fact.until:
            supersede(memories, fact, until, other.name)
    elif other.until is None or other.until > fact.said:
        if other.until is not None and fact.until is None:
            supersede(memories, fact, other.until, other.successor)
        supersede(memories, other, max(fact.since, other.said), fact.name)


def last_said(memories: MemoryRows, fact: MemoryRow) -> tuple[float, int]:
    """When, and in which message's row: an imported conversation may have one time for all of its turns."""
    evidence = memories.evidence([fact.id])[fact.id]
    said_in = memories.keyed("message", (each.message for each in evidence if each.message))
    moments = ((each.said, said_in.get(each.message or "", fact).id) for each in evidence)
    return max(moments, default=(fact.said, fact.id))


def choose_versions(
    store: MemoryStore, space: Space, kept: Collection[str], replaced: Collection[str], coming: str
) -> int:
    """After a chat is edited, withdraw the `replaced` messages and restore the `kept` ones, both given by id.

    `coming` is the newest text, which may not be stored yet. Gives the number of facts that were withdrawn.
    """
    with store.reading(space) as memories:
        if not any(_to_restore_and_withdraw(memories, kept, replaced)):
            return 0
    with store.writing(space) as memories:
        back, away = _to_restore_and_withdraw(memories, kept, replaced)
        for message in back:
            _restore(memories, message)
        return sum(_withdraw(memories, message, coming) for message in away)


def draft_of(claim: FactClaim, subject: str, said: float, *, local_only: bool = False) -> MemoryRow:
    return MemoryRow(
        "fact",
        "",
        claim.text,
        subject,
        said,
        recorded=time.time(),
        since=said if claim.since is None else min(claim.since, said),
        expires=claim.expires,
        citable=True,
        local_only=local_only,
        slot=slot_of(claim, subject),
        details={"value": claim.value, "denies": claim.denies, "topic": claim.topic},
    )


def slot_of(claim: FactClaim, subject: str) -> str:
    """A digest, because a successor inherits it, and must not keep the words of a fact that is forgotten."""
    return f"{subject.casefold()}|{claim.slot if claim.slot.startswith('#') else '#' + traces.digest(claim.slot)}"


def supersede(memories: MemoryRows, fact: MemoryRow, until: float | None, successor: str | None) -> MemoryRow:
    heir = memories.named(successor) if PINNED in fact.details and successor and successor != fact.successor else None
    if heir and PINNED not in heir.details:
        memories.update(heir, details=heir.details | {PINNED: fact.details[PINNED]})
    return _update_messages(memories, memories.update(fact, until=until, successor=successor))


def set_expiry(memories: MemoryRows, fact: MemoryRow, expires: float | None) -> MemoryRow:
    return _update_messages(memories, memories.update(fact, expires=expires))


def _holds(fact: MemoryRow, after: MemoryRow | None, moment: float) -> bool:
    """A fact whose successor was forgotten stays superseded."""
    is_open = fact.until is None or moment < fact.until or bool(after and fact.successor == after.name)
    return is_open and (fact.expires is None or moment < fact.expires)


def _is_about_the_same(fact: MemoryRow, draft: MemoryRow) -> bool:
    """ "Porto" repeats "Porto, Portugal"."""
    old, new = gist(fact.details["value"]), gist(draft.details["value"])
    return old == new or (bool(new) and old[: len(new)] == new and not any(map(str.isdigit, "".join(old))))


def agree(fact: MemoryRow, draft: MemoryRow) -> bool:
    return fact.details["denies"] == draft.details["denies"] and _is_about_the_same(fact, draft)


def _split(memories: MemoryRows, fact: MemoryRow, later: Sequence[Evidence]) -> MemoryRow:
    """A statement has come between two that agree, so the later ones become a fact of their own."""
    copy = replace(fact, id=0, name="", key="", said=later[0].said, since=later[0].said, recorded=time.time())
    (again,) = memories.add([(copy, memories.pieces("memory_id", [fact.id]))])
    memories.drop_evidence_from(fact, later[0].said)
    memories.add_evidence(again, later)
    return _update_messages(memories, again)


def _update_messages(memories: MemoryRows, fact: MemoryRow) -> MemoryRow:
    """A message lapses with any fact that rests on it, and so does a reply that repeats that fact.

    `remainders.current_rows` gives the part of such a message that still holds.
    """
    keys = [each.message for each in memories.evidence([fact.id])[fact.id] if each.message is not None]
    messages = list(memories.keyed("message", keys).values())
    for message in messages:
        resting = memories.resting_on(message.key)
        _end_message(memories, message, (each.until for each in resting), (each.expires for each in resting))
    if fact.until is not None or fact.expires is not None:
        replies = memories.replies_to(each.id for each in messages)
        replies += memories.of_runs(traces.uses_of(memories.connection, [fact.name]))
        for reply in replies:
            if reply.role == "assistant" and stands_in(fact.details["value"] or fact.text, reply.text):
                _end_message(memories, reply, (reply.until, fact.until), (reply.expires, fact.expires))
    return fact


def _end_message(
    memories: MemoryRows, message: MemoryRow, ends: Iterable[float | None], expiries: Iterable[float | None]
) -> None:
    until, expires = (min((each for each in times if each is not None), default=None) for times in (ends, expiries))
    until = message.until if WITHDRAWN in message.details else until
    if (until, expires) != (message.until, message.expires):
        memories.update(message, until=until, expires=expires)


def _to_restore_and_withdraw(
    memories: MemoryRows, kept: Collection[str], replaced: Collection[str]
) -> tuple[list[MemoryRow], list[MemoryRow]]:
    return (
        [each for each in memories.keyed("message", kept).values() if WITHDRAWN in each.details],
        [each for each in memories.keyed("message", replaced).values() if WITHDRAWN not in each.details],
    )


def _facts_of(memories: MemoryRows, message: MemoryRow) -> Iterator[MemoryRow]:
    """Each is read when its turn comes, since moving one may change the next."""
    for each in memories.resting_on(message.key):
        yield from memories.with_ids([each.id]).values()


def _withdraw(memories: MemoryRows, message: MemoryRow, coming: str) -> int:
    """A fact stays if anything else bears it out. Otherwise it never held, and what it superseded holds again."""
    memories.update(message, until=message.since, details=message.details | {WITHDRAWN: True})
    count = 0
    for fact in _facts_of(memories, message):
        evidence = memories.evidence([fact.id])[fact.id]
        said_in = memories.keyed("message", (each.message for each in evidence if each.message))
        gone = {key for key, each in said_in.items() if WITHDRAWN in each.details}
        if _WITHDRAWN_SLOT in (fact.slot or "") or any(
            each.message not in gone or stands_in(each.quote, coming) for each in evidence
        ):
            continue
        earlier = memories.superseded_by(fact.name)
        for each in earlier:
            supersede(memories, each, fact.until, fact.successor)
        beside = filter(None, (*earlier, memories.named(fact.successor or "")))
        details = fact.details | {_LINKED: [each.name for each in beside if each.slot != fact.slot]}
        fact = memories.update(fact, slot=f"{fact.slot}{_WITHDRAWN_SLOT}{fact.name}", details=details)
        supersede(memories, fact, fact.since, None)
        count += 1
    return count


def _restore(memories: MemoryRows, message: MemoryRow) -> None:
    """Its facts take their places as of when it was said, so a later statement still outranks them."""
    memories.update(
        message, until=None, details={name: each for name, each in message.details.items() if name != WITHDRAWN}
    )
    for fact in _facts_of(memories, message):
        slot, is_withdrawn, _ = (fact.slot or "").partition(_WITHDRAWN_SLOT)
        if not is_withdrawn:
            supersede(memories, fact, fact.until, fact.successor)  # the message lapses with it, as before
            continue
        (first, *others), pieces = memories.evidence([fact.id])[fact.id], memories.pieces("memory_id", [fact.id])
        memories.delete([fact.id])
        details = {name: each for name, each in fact.details.items() if name != _LINKED}
        if placed := place(memories, replace(fact, id=0, slot=slot, until=None, details=details), pieces, first)[0]:
            memories.add_evidence(placed, others)
            for name in fact.details.get(_LINKED, ()):
                if other := memories.named(name):
                    put_in_order(memories, memories.with_ids([placed.id])[placed.id], other)
