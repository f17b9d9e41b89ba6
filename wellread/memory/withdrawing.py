"""A message that its author has edited away no longer counts, and counts again if they go back to it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from wellread.memory import facts
from wellread.memory.bench import Bench
from wellread.memory.facts import WITHDRAWN
from wellread.memory.language.wording import stands_in
from wellread.store.memory.items import Item, Items
from wellread.store.memory.spaces import Space

_APART = "-withdrawn-"  # in a slot, before the fact's name: it takes the fact out of its line in time


def choose_versions(bench: Bench, space: Space, kept: Collection[str], replaced: Collection[str], coming: str) -> int:
    """By the messages' ids. `coming` is the newest text, which may not be stored yet. Counts the facts taken back."""
    with bench.reading(space) as items:
        if not any(_out_of_step(items, kept, replaced)):
            return 0
    with bench.writing(space) as items:
        back, away = _out_of_step(items, kept, replaced)
        for message in back:
            _restore(items, message)
        return sum(_withdraw(items, message, coming) for message in away)


def _out_of_step(items: Items, kept: Collection[str], replaced: Collection[str]) -> tuple[list[Item], list[Item]]:
    return (
        [each for each in items.keyed("message", kept).values() if WITHDRAWN in each.details],
        [each for each in items.keyed("message", replaced).values() if WITHDRAWN not in each.details],
    )


def _facts_of(items: Items, message: Item) -> Iterator[Item]:
    """Each is read when its turn comes, since moving one may change the next."""
    for each in items.resting_on(message.key):
        yield from items.with_ids([each.id]).values()


def _withdraw(items: Items, message: Item, coming: str) -> int:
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
                facts.supersede(items, earlier, fact.until, fact.successor)
        facts.supersede(items, items.update(fact, slot=f"{fact.slot}{_APART}{fact.name}"), fact.since, None)
        count += 1
    return count


def _restore(items: Items, message: Item) -> None:
    """Its facts take their places as of when it was said, so a later statement still outranks them."""
    items.update(
        message, until=None, details={name: each for name, each in message.details.items() if name != WITHDRAWN}
    )
    for fact in _facts_of(items, message):
        slot, is_apart, _ = (fact.slot or "").partition(_APART)
        if not is_apart:
            facts.supersede(items, fact, fact.until, fact.successor)  # the message lapses with it, as before
            continue
        (first, *others), pieces = items.evidence([fact.id])[fact.id], items.pieces("memory_id", [fact.id])
        items.delete([fact.id])
        if placed := facts.place(items, replace(fact, id=0, slot=slot, until=None), pieces, first)[0]:
            items.add_evidence(placed, others)
