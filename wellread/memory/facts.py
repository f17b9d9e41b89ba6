"""Each slot's facts form a line in time, in the order in which they were said."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wellread.memory.language.statements import Claim
from wellread.memory.language.wording import gist, stands_in
from wellread.store.memory import traces
from wellread.store.memory.items import Evidence, Item, Items, Piece

WITHDRAWN = "withdrawn"  # in the details of a message that was edited away


def draft_of(claim: Claim, subject: str, said: float, *, local_only: bool = False) -> Item:
    return Item(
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


def slot_of(claim: Claim, subject: str) -> str:
    """A digest, because a successor inherits it, and must not keep the words of a fact that is forgotten."""
    return f"{subject.casefold()}|{claim.slot if claim.slot.startswith('#') else '#' + traces.digest(claim.slot)}"


def place(items: Items, draft: Item, pieces: Sequence[Piece], evidence: Evidence) -> tuple[Item | None, bool]:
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


def supersede(items: Items, fact: Item, until: float | None, successor: str | None) -> Item:
    return _spread(items, items.update(fact, until=until, successor=successor))


def set_expiry(items: Items, fact: Item, expires: float | None) -> Item:
    return _spread(items, items.update(fact, expires=expires))


def _holds(fact: Item, after: Item | None, moment: float) -> bool:
    """A fact whose successor was forgotten stays superseded."""
    is_open = fact.until is None or moment < fact.until or bool(after and fact.successor == after.name)
    return is_open and (fact.expires is None or moment < fact.expires)


def _is_about_the_same(fact: Item, draft: Item) -> bool:
    """ "Porto" repeats "Porto, Portugal"."""
    old, new = gist(fact.details["value"]), gist(draft.details["value"])
    return old == new or (bool(new) and old[: len(new)] == new and not any(map(str.isdigit, "".join(old))))


def _agree(fact: Item, draft: Item) -> bool:
    return fact.details["denies"] == draft.details["denies"] and _is_about_the_same(fact, draft)


def _split(items: Items, fact: Item, later: Sequence[Evidence]) -> Item:
    """A statement has come between two that agree, so the later ones become a fact of their own."""
    copy = replace(fact, id=0, name="", key="", said=later[0].said, since=later[0].said, recorded=time.time())
    (again,) = items.add([(copy, items.pieces("memory_id", [fact.id]))])
    items.drop_evidence_from(fact, later[0].said)
    items.add_evidence(again, later)
    return _spread(items, again)


def _spread(items: Items, fact: Item) -> Item:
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


def _lapse(items: Items, message: Item, ends: Iterable[float | None], expiries: Iterable[float | None]) -> None:
    until, expires = (min((each for each in times if each is not None), default=None) for times in (ends, expiries))
    until = message.until if WITHDRAWN in message.details else until
    if (until, expires) != (message.until, message.expires):
        items.update(message, until=until, expires=expires)
