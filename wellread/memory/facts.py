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
_APART = "-withdrawn-"  # in a slot, before the fact's name: it takes the fact out of its line in time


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


def place(
    items: MemoryRows, draft: MemoryRow, pieces: Sequence[MemoryPiece], evidence: Evidence
) -> tuple[MemoryRow | None, bool]:
    """Put a statement in its place in time. Gives the fact that it supports, and whether that is new."""
    line, moment = items.in_slot(draft.slot or ""), draft.said
    known = items.evidence(each.id for each in line)
    for each in line:
        if evidence in known[each.id] and _agree(each, draft):
            return each, False
    before = next((each for each in reversed(line) if each.said <= moment), None)
    after = next((each for each in line if each.said > moment), None)
    if before and not _holds(before, after, moment):
        before = None
    if before and _agree(before, draft):
        items.add_evidence(before, [evidence])
        return _spread(items, items.update(before, expires=draft.expires or before.expires)), False
    if before and draft.details["denies"] and not _is_about_the_same(before, draft):
        return None, False  # "I don't live in Rome" says nothing against living in Oslo
    if before:
        later = [each for each in known[before.id] if each.said > moment]
        after = _split(items, before, later) if later else after
        last_said = max((each.said for each in known[before.id] if each.said <= moment), default=before.said)
        draft = replace(draft, since=max(draft.since, last_said))
    if after and _agree(after, draft):
        fact, is_new = items.update(after, said=moment, since=min(draft.since, after.since)), False
    else:
        if after:
            draft = replace(draft, until=max(after.since, moment), successor=after.name)
        elif before:
            draft = replace(draft, until=before.until)
        (fact,), is_new = items.add([(draft, pieces)]), True
    items.add_evidence(fact, [evidence])
    if before:
        supersede(items, before, fact.since, fact.name)
    return _spread(items, fact), is_new


def supersede(items: MemoryRows, fact: MemoryRow, until: float | None, successor: str | None) -> MemoryRow:
    return _spread(items, items.update(fact, until=until, successor=successor))


def set_expiry(items: MemoryRows, fact: MemoryRow, expires: float | None) -> MemoryRow:
    return _spread(items, items.update(fact, expires=expires))


def _holds(fact: MemoryRow, after: MemoryRow | None, moment: float) -> bool:
    """A fact whose successor was forgotten stays superseded."""
    is_open = fact.until is None or moment < fact.until or bool(after and fact.successor == after.name)
    return is_open and (fact.expires is None or moment < fact.expires)


def _is_about_the_same(fact: MemoryRow, draft: MemoryRow) -> bool:
    """ "Porto" repeats "Porto, Portugal"."""
    old, new = gist(fact.details["value"]), gist(draft.details["value"])
    return old == new or (bool(new) and old[: len(new)] == new and not any(map(str.isdigit, "".join(old))))


def _agree(fact: MemoryRow, draft: MemoryRow) -> bool:
    return fact.details["denies"] == draft.details["denies"] and _is_about_the_same(fact, draft)


def _split(items: MemoryRows, fact: MemoryRow, later: Sequence[Evidence]) -> MemoryRow:
    """A statement has come between two that agree, so the later ones become a fact of their own."""
    copy = replace(fact, id=0, name="", key="", said=later[0].said, since=later[0].said, recorded=time.time())
    (again,) = items.add([(copy, items.pieces("memory_id", [fact.id]))])
    items.drop_evidence_from(fact, later[0].said)
    items.add_evidence(again, later)
    return _spread(items, again)


def _spread(items: MemoryRows, fact: MemoryRow) -> MemoryRow:
    """A message lapses with any fact that rests on it, and so does a reply that repeats that fact.

    `remainders` gives the part of such a message that still holds.
    """
    keys = [each.message for each in items.evidence([fact.id])[fact.id] if each.message is not None]
    messages = list(items.keyed("message", keys).values())
    for message in messages:
        resting = items.resting_on(message.key)
        _lapse(items, message, (each.until for each in resting), (each.expires for each in resting))
    if fact.until is not None or fact.expires is not None:
        replies = items.replies_to(each.id for each in messages)
        replies += items.of_runs(traces.uses_of(items.connection, [fact.name]))
        for reply in replies:
            if reply.role == "assistant" and stands_in(fact.details["value"] or fact.text, reply.text):
                _lapse(items, reply, (reply.until, fact.until), (reply.expires, fact.expires))
    return fact


def _lapse(
    items: MemoryRows, message: MemoryRow, ends: Iterable[float | None], expiries: Iterable[float | None]
) -> None:
    until, expires = (min((each for each in times if each is not None), default=None) for times in (ends, expiries))
    until = message.until if WITHDRAWN in message.details else until
    if (until, expires) != (message.until, message.expires):
        items.update(message, until=until, expires=expires)


def choose_versions(
    store: MemoryStore, space: Space, kept: Collection[str], replaced: Collection[str], coming: str
) -> int:
    """By the messages' ids. `coming` is the newest text, which may not be stored yet. Counts the facts taken back."""
    with store.reading(space) as items:
        if not any(_out_of_step(items, kept, replaced)):
            return 0
    with store.writing(space) as items:
        back, away = _out_of_step(items, kept, replaced)
        for message in back:
            _restore(items, message)
        return sum(_withdraw(items, message, coming) for message in away)


def _out_of_step(
    items: MemoryRows, kept: Collection[str], replaced: Collection[str]
) -> tuple[list[MemoryRow], list[MemoryRow]]:
    return (
        [each for each in items.keyed("message", kept).values() if WITHDRAWN in each.details],
        [each for each in items.keyed("message", replaced).values() if WITHDRAWN not in each.details],
    )


def _facts_of(items: MemoryRows, message: MemoryRow) -> Iterator[MemoryRow]:
    """Each is read when its turn comes, since moving one may change the next."""
    for each in items.resting_on(message.key):
        yield from items.with_ids([each.id]).values()


def _withdraw(items: MemoryRows, message: MemoryRow, coming: str) -> int:
    """A fact stays if anything else bears it out. Otherwise it never held, and what it superseded holds again."""
    items.update(message, until=message.since, details=message.details | {WITHDRAWN: True})
    count = 0
    for fact in _facts_of(items, message):
        evidence = items.evidence([fact.id])[fact.id]
        said_in = items.keyed("message", (each.message for each in evidence if each.message))
        gone = {key for key, each in said_in.items() if WITHDRAWN in each.details}
        if _APART in (fact.slot or "") or any(
            each.message not in gone or stands_in(each.quote, coming) for each in evidence
        ):
            continue
        for earlier in items.in_slot(fact.slot or ""):
            if earlier.successor == fact.name:
                supersede(items, earlier, fact.until, fact.successor)
        supersede(items, items.update(fact, slot=f"{fact.slot}{_APART}{fact.name}"), fact.since, None)
        count += 1
    return count


def _restore(items: MemoryRows, message: MemoryRow) -> None:
    """Its facts take their places as of when it was said, so a later statement still outranks them."""
    items.update(
        message, until=None, details={name: each for name, each in message.details.items() if name != WITHDRAWN}
    )
    for fact in _facts_of(items, message):
        slot, is_apart, _ = (fact.slot or "").partition(_APART)
        if not is_apart:
            supersede(items, fact, fact.until, fact.successor)  # the message lapses with it, as before
            continue
        (first, *others), pieces = items.evidence([fact.id])[fact.id], items.pieces("memory_id", [fact.id])
        items.delete([fact.id])
        if placed := place(items, replace(fact, id=0, slot=slot, until=None), pieces, first)[0]:
            items.add_evidence(placed, others)
