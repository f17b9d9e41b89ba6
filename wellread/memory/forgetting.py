"""Erasing memories from the record, with all that was derived from them."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from wellread.agent.erasure import Erased, erase_runs
from wellread.memory.bench import Bench
from wellread.memory.language.wording import stands_in
from wellread.memory.procedures import scope_of_user
from wellread.memory.tombstones import FEWEST_WORDS, digest_of
from wellread.observing import observed
from wellread.results import Receipt
from wellread.retrieval.analyzer import fold, surface
from wellread.store import evaluation, runs
from wellread.store.memory import proposals, spaces, traces
from wellread.store.memory.items import Evidence, Item, Items
from wellread.store.memory.proposals import Proposal
from wellread.store.memory.spaces import Space

SHORTEST_SOUGHT = 12  # characters; a shorter text of few words is too common to erase wherever it stands
LONG = 40  # characters, from which no longer phrase begins with the same words by chance
_CLAUSE_ENDS = r"(?! (?!(?:and|but|so|now|too|again|with|since|because)\b)[a-z])"
MOST_NAMED = 10


@dataclass
class _Doomed:
    items: dict[int, Item] = field(default_factory=dict)
    proposals: dict[int, Proposal] = field(default_factory=dict)
    words: list[tuple[str, str]] = field(default_factory=list)  # each text that is to go, and its message's id
    echoes: list[tuple[str, str]] = field(default_factory=list)  # likewise of replies, which may be stock phrases

    def values(self) -> list[str]:
        """What the facts say, such as a city."""
        return [each.details["value"] for each in self.items.values() if each.details.get("value")]

    def holds(self) -> Callable[[str], bool]:
        """Whether a text has one of them as a whole clause: "I like tea" does not stand in "I like tea tree oil"."""
        sought = [words for words in {surface(text) for text, _ in self.words} if _is_telling(words)]
        patterns = {words: re.compile(r"\W*".join(map(re.escape, words.split())) + _CLAUSE_ENDS) for words in sought}

        def holds(text: str) -> bool:
            plain = surface(text) if patterns else ""
            return any(
                words in plain and (len(words) > LONG or pattern.search(fold(text)))
                for words, pattern in patterns.items()
            )

        return holds


def _is_telling(words: str) -> bool:
    return len(words.split()) >= FEWEST_WORDS or len(words.strip()) >= SHORTEST_SOUGHT


@observed("delete_memory")
def forget(bench: Bench, space: Space, names: Sequence[str] | None, by: str, receipt: Receipt) -> None:
    """None means all of the user's memories and runs. Call `scrubbing.scrub` afterwards."""
    with bench.writing(space) as items:
        connection, own = items.connection, proposals.of_space(items.connection, space)
        doomed = _gather(items, own, names)
        holds, private = doomed.holds(), scope_of_user(space.user)
        if names is not None:
            _add_whatever_holds(items, own, doomed, holds)
        shared = [each for each in doomed.proposals.values() if each.approved_at and each.scope != private]
        if shared:
            _erase_from_other_users(connection, shared, by, receipt)
        facts = [each.name for each in doomed.items.values()]
        sources, took_part = (
            {f"memory:{name}" for name in facts},
            {each.run for each in doomed.items.values() if each.run},
        )
        erased = erase_runs(
            connection,
            space.user,
            origins={each.run for each in doomed.items.values() if each.run and each.details.get("is_task")},
            readers={*traces.uses_of(connection, facts), *took_part},
            sources=sources,
            holds=holds if names is not None else lambda text: False,
        )
        _erase(items, doomed, by, receipt)
        threads = {
            each.thread: each.said for each in sorted(doomed.items.values(), key=lambda each: -each.said) if each.run
        }

        def is_derived(item: Item) -> bool:
            follows = item.said >= threads.get(item.thread or item.details.get("thread"), float("inf"))
            return follows or item.run in took_part or drew_on(item, sources)

        erase_what_runs_left(connection, erased, [space], is_derived, by, receipt)
        now = time.time()
        traces.add_tombstones(
            connection, space.user, {digest_of(space.user, *each): now for each in doomed.words + doomed.echoes}
        )
        if names is None:
            delete_runs(connection, space.user, receipt)
        else:
            receipt.notices += _still_mentioned(doomed, items.every())


def delete_runs(connection: sa.Connection, user: str, receipt: Receipt) -> None:
    rows = runs.newest(connection, None, user=user)
    receipt.cached_replies += sum(runs.blank(connection, row.id, 0) for row in rows)
    runs.delete(connection, [row.id for row in rows])
    receipt.cases += evaluation.drop(connection, user, lambda case: True)
    traces.drop_uses(connection, "run", (row.name for row in rows))
    receipt.runs = list(dict.fromkeys([*receipt.runs, *(row.name for row in rows)]))


def drew_on(item: Item, sources: set[str]) -> bool:
    return not sources.isdisjoint(item.details.get("sources", ()))


def erase_what_runs_left(
    connection: sa.Connection,
    erased: Erased,
    within: Iterable[Space],
    is_derived: Callable[[Item], bool],
    by: str,
    receipt: Receipt,
) -> None:
    """Their replies and episodes, and rules drawn from those. What the user said in them is the user's own.

    These outlive a run that is pruned, so `is_derived` tells them by what they recorded of it.
    """
    names, existing = {row.name for row in erased.runs}, {row.name for row in runs.newest(connection, None)}
    receipt.runs += [row.name for row in erased.runs if row.name not in receipt.runs]
    receipt.cached_replies += erased.cached_replies
    receipt.cases += erased.cases
    receipt.notices += [f"Run {name} had not ended, and was cancelled." for name in erased.cancelled]
    for user in {user for user, _ in erased.answers}:
        said = (answer for whose, answer in erased.answers if whose == user)
        traces.add_tombstones(connection, user, {digest_of(user, answer, ""): time.time() for answer in said})
    for space in within:
        items = Items(connection, space)
        of_runs = (each for each in items.every() if each.run and each.role != "user")
        left = [each for each in of_runs if each.run in names or (each.run not in existing and is_derived(each))]
        keys = {each.key for each in left if each.details.get("failures")}
        drawn = [
            proposal
            for proposal in proposals.of_space(connection, space)
            if proposal.kind == "procedural" and proposal.slot
            if any(each.message in keys for each in proposals.evidence_of(connection, proposal))
        ]
        if left:
            _erase(items, _Doomed({each.id: each for each in left}, {each.id: each for each in drawn}), by, receipt)


def _gather(items: Items, own: Sequence[Proposal], names: Sequence[str] | None) -> _Doomed:
    """What was named, what rests on it, and the messages in which those words were said."""
    named = [each for each in items.every() if names is None or each.name in names]
    grounds = {each.id: proposals.evidence_of(items.connection, each) for each in own}
    keys = {each.key for each in named if each.form == "message"}
    chosen = [
        each
        for each in own
        if names is None or each.name in names or any(ground.message in keys for ground in grounds[each.id])
    ]
    resting = [fact for key in keys for fact in items.resting_on(key)] if names is not None else []
    doomed = _Doomed({each.id: each for each in (*named, *resting)}, {each.id: each for each in _versions(chosen, own)})
    evidence: list[Evidence] = [each for id_ in doomed.proposals for each in grounds[id_]]
    evidence += [each for listed in items.evidence(doomed.items).values() for each in listed]
    messages = items.keyed("message", keys | {each.message for each in evidence if each.message is not None})
    doomed.items |= {each.id: each for each in (*messages.values(), *items.keyed("episode", messages).values())}
    doomed.items |= {each.id: each for each in items.replies_to(each.id for each in messages.values())}
    for item in doomed.items.values():
        is_echo = item.role == "assistant" and item.name not in (names or ())
        (doomed.echoes if is_echo else doomed.words).append((item.text, item.key if item.form == "message" else ""))
    doomed.words += [(each.quote, each.message or "") for each in evidence]
    doomed.words += [(each.text, "") for each in doomed.proposals.values()]
    return doomed


def _add_whatever_holds(items: Items, own: Sequence[Proposal], doomed: _Doomed, holds: Callable[[str], bool]) -> None:
    every, values = items.every(), doomed.values()
    evidence = items.evidence(each.id for each in every if each.form == "fact")
    keys = {each.key for each in doomed.items.values()}
    for item in every:
        if holds(item.text):
            doomed.items[item.id] = item
        for each in evidence.get(item.id, ()) if item.id not in doomed.items else ():
            is_shared = each.message in keys and any(stands_in(value, each.quote) for value in values)
            if is_shared or holds(each.quote):
                items.requote(item, each, item.details["value"] or item.text)  # it stays, with only its own words
    for proposal in own:
        if holds(proposal.text) or any(holds(each.quote) for each in proposals.evidence_of(items.connection, proposal)):
            doomed.proposals[proposal.id] = proposal


def _versions(chosen: Sequence[Proposal], own: Sequence[Proposal]) -> list[Proposal]:
    """Each version of a rule carries the words of the first."""
    names, rules = {each.name for each in chosen}, [each for each in own if each.kind == "procedural" and each.previous]
    while (
        more := {
            name for each in rules if {each.name, each.previous} & names for name in (each.name, each.previous or "")
        }
        - names
    ):
        names |= more
    return [each for each in own if each.name in names]


def _erase_from_other_users(connection: sa.Connection, shared: Sequence[Proposal], by: str, receipt: Receipt) -> None:
    """A team fact was in other users' prompts. A rule is added to each request as it is sent, so no log holds it."""
    names = [each.name for each in shared if each.kind == "semantic"]
    holds = _Doomed(words=[(each.text, "") for each in shared]).holds()
    readers, sources = traces.uses_of(connection, names), {f"memory:{name}" for name in names}
    erased = erase_runs(connection, None, readers=readers, sources=sources, holds=holds)
    erase_what_runs_left(connection, erased, spaces.every(connection), lambda each: drew_on(each, sources), by, receipt)


def _erase(items: Items, doomed: _Doomed, by: str, receipt: Receipt) -> None:
    receipt.vectors += len(items.pieces("memory_id", doomed.items)) + len(doomed.proposals)
    items.delete(list(doomed.items))
    for form, listed in (("fact", receipt.facts), ("message", receipt.messages), ("episode", receipt.episodes)):
        listed[:] = dict.fromkeys([*listed, *(each.name for each in doomed.items.values() if each.form == form)])
    for proposal in doomed.proposals.values():
        proposals.erase(items.connection, proposal, by)
        receipt.proposals.append(proposal.name)
        receipt.notices += [f"{proposal.name} was active for {proposal.scope}."] if proposal.status == "active" else []
    traces.drop_uses(items.connection, "memory", [*(each.name for each in doomed.items.values()), *receipt.proposals])
    spaces.count_unscrubbed(items.connection, items.space, 1)


def _still_mentioned(doomed: _Doomed, remaining: Iterable[Item]) -> list[str]:
    values = doomed.values()
    names = [each.name for each in remaining if any(stands_in(value, each.text) for value in values)]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    listed = " ".join(names[:MOST_NAMED])
    return [f"Other memories mention the same thing in other words, and were kept: {listed}{more}"] if names else []
