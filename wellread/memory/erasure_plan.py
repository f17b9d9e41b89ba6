"""What forgetting some memories takes with it, and what it must leave."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from wellread.memory.erased_words import FEWEST_WORDS, ErasedWords, Phrases, split
from wellread.memory.language.wording import stands_in
from wellread.memory.store import ASSISTANT
from wellread.retrieval.analyzer import surface
from wellread.store import proposals, spaces
from wellread.store.memories import Evidence, MemoryRow, MemoryRows
from wellread.store.proposals import Proposal


@dataclass
class ErasurePlan:
    rows: dict[int, MemoryRow] = field(default_factory=dict)
    shortened: dict[int, tuple[MemoryRow, str]] = field(default_factory=dict)  # messages, each with what is left of it
    requoted: list[tuple[MemoryRow, Evidence]] = field(default_factory=list)  # facts that stay, and quote erased words
    proposals: dict[int, Proposal] = field(default_factory=dict)
    dropped_evidence: list[tuple[Proposal, Evidence]] = field(default_factory=list)  # of proposals that stay
    referred: dict[int, Proposal] = field(default_factory=dict)  # approved for others, so a reviewer decides
    said: list[tuple[str, str]] = field(default_factory=list)  # each text that goes, and its message's id
    still_said: Phrases = field(default_factory=lambda: Phrases(()))  # what facts that stay say too
    words: ErasedWords = field(default_factory=lambda: ErasedWords((), ()))

    @property
    def facts(self) -> list[MemoryRow]:
        return [each for each in self.rows.values() if each.form == "fact"]


def plan_erasure(
    memories: MemoryRows, every: Sequence[MemoryRow], names: Collection[str] | None, *, as_reviewer: bool
) -> ErasurePlan:
    """Plan to erase the memories of these `names`, or with None, `every` memory of the user.

    `as_reviewer` lets a name erase what was approved for others.
    """
    plan = ErasurePlan()
    listed = proposals.of_space(memories.connection, memories.space)
    own = [each for each in listed if each.kind not in proposals.REQUESTS]
    grounds = {each.id: proposals.evidence_of(memories.connection, each) for each in own}
    # A suggestion only copies the runs that it cites, so erasing it leaves them alone.
    copies = {ground for each in own for ground in grounds[each.id] if each.run_cited_by(ground)}
    evidence = memories.evidence(each.id for each in every if each.form == "fact")
    named = [each for each in every if names is None or each.name in names]
    keys = {each.key for each in named if each.form == "message"}
    resting = [each for each in every if any(ground.message in keys for ground in evidence.get(each.id, ()))]
    plan.rows = {each.id: each for each in (*named, *resting)}

    chosen = [
        each
        for each in own
        if names is None or each.name in names or any(ground.message in keys for ground in grounds[each.id])
    ]
    decided = {
        each.name for each in _versions([each for each in own if as_reviewer and each.name in (names or ())], own)
    }
    for each in _versions(chosen, own):
        is_kept = each.name not in decided and proposals.was_shared(memories.connection, each)
        (plan.referred if is_kept else plan.proposals)[each.id] = each
        plan.dropped_evidence += [(each, ground) for ground in grounds[each.id] if is_kept]

    quoted = [ground for fact in plan.facts for ground in evidence[fact.id]]
    quoted += [ground for id_ in (*plan.proposals, *plan.referred) for ground in grounds[id_] if ground not in copies]
    plan.said = [(each.text, _key_of(each)) for each in plan.rows.values() if not _is_written_from_a_run(each)]
    plan.said += [(each.quote, each.message or "") for each in quoted]
    plan.said += [(each.text, "") for each in plan.proposals.values()]
    if names is not None:
        _find_words(plan, [each for each in every if each.form == "fact"], evidence)
        staying = [ground for each in own if each.id not in plan.proposals for ground in grounds[each.id]]
        staying += [ground for id_, each in evidence.items() if id_ not in plan.rows for ground in each]
        _add_messages(plan, memories, every, quoted, [each for each in staying if each not in quoted], evidence)
        _add_proposals(plan, memories, own, grounds)
        changed = (*plan.rows.values(), *(each for each, _ in plan.shortened.values()))
        add_suggestions(plan, memories, {each.run for each in changed if each.run})
    erased = {each.name for each in plan.proposals.values()}
    plan.proposals |= {each.id: each for each in listed if each.kind == proposals.ERASURE and each.previous in erased}
    return plan


def add_suggestions(plan: ErasurePlan, memories: MemoryRows, runs: Collection[str]) -> None:
    """A model wrote a suggestion from the runs that it cites, so it goes when any of them loses words."""
    connection = memories.connection
    own = proposals.of_space(connection, memories.space) if runs else []
    for each in (each for each in own if each.slot == proposals.SUGGESTED and each.id not in plan.proposals):
        if cited := [ground for ground in proposals.evidence_of(connection, each) if each.run_cited_by(ground) in runs]:
            is_shared = proposals.was_shared(connection, each)
            (plan.referred if is_shared else plan.proposals)[each.id] = each
            plan.dropped_evidence += [(each, ground) for ground in cited if is_shared]


def add_merges(plan: ErasurePlan, memories: MemoryRows) -> None:
    """A merged rule has the words of both its rules, and a request to retire is void without them. Any user's."""
    connection, gone = memories.connection, list(plan.proposals.values())
    on_pairs = proposals.on_pairs(connection) if gone else []
    for rule in gone:  # which grows, since a merged rule may have been merged again
        for merge in (each for each in on_pairs if rule.name in each.pair):
            space = spaces.holding(connection, merge.name)
            for each in _versions([merge], proposals.of_space(connection, space)) if space else ():
                is_wider = proposals.was_shared(connection, each) and not proposals.was_shared(connection, rule)
                if is_wider and each.kind == "procedural" and each.id not in plan.proposals:
                    plan.referred[each.id] = each
                elif each.id not in plan.proposals:
                    plan.proposals[each.id] = each
                    gone.append(each)


def _key_of(row: MemoryRow) -> str:
    return row.key if row.form == "message" else ""


def _is_written_from_a_run(row: MemoryRow) -> bool:
    return row.form == "episode" and row.subject == ASSISTANT


def _find_words(plan: ErasurePlan, facts: Sequence[MemoryRow], evidence: dict[int, list[Evidence]]) -> None:
    """Collect the words to erase, and add the other facts that have them.

    A current fact is added only if it copies a current one that goes, so forgetting an old version never erases it.
    """
    sought = ErasedWords((text for text, _ in plan.said), ()).anywhere
    current = plan.facts + list(plan.proposals.values())
    copies = {surface(each.text) for each in current if isinstance(each, Proposal) or each.until is None}
    staying = []
    for fact in (each for each in facts if each.id not in plan.rows and sought.stand_in(each.text)):
        if surface(fact.text) in copies or (fact.until is not None and copies):
            plan.rows[fact.id] = fact
            plan.said += [(fact.text, ""), *((each.quote, each.message or "") for each in evidence[fact.id])]
        else:
            staying.append(fact.text)
    plan.still_said = Phrases(text for text, _ in plan.said if any(stands_in(text, each) for each in staying))
    told = [(each.text, each.details.get("value") or "") for each in plan.facts]
    told += [(each.text, "") for each in plan.proposals.values() if each.kind == "semantic"]
    plan.words = ErasedWords(
        (text for text, _ in plan.said if not plan.still_said.stand_in(text)),
        (each for each in told if not plan.still_said.stand_in(each[0])),
    )


def _add_messages(
    plan: ErasurePlan,
    memories: MemoryRows,
    every: Sequence[MemoryRow],
    quoted: Sequence[Evidence],
    staying: Sequence[Evidence],
    evidence: dict[int, list[Evidence]],
) -> None:
    """A message loses the sentences that have the words, and goes if that leaves nothing of it."""
    words, touched = plan.words, [each for each in plan.rows.values() if each.form == "message"]
    for row in (each for each in every if each.id not in plan.rows and each.form != "fact"):
        quotes = [each.quote for each in quoted if each.message == row.key and row.form == "message"]
        if not quotes and not words.anywhere.stand_in(row.text):
            continue

        others = [each.quote for each in staying if each.message == row.key]

        def goes(sentence: str, quotes: list[str] = quotes, others: list[str] = others) -> bool:
            if _overlaps(sentence, quotes) or words.recalled.stand_in(sentence):
                return True
            return bool(quotes) and words.are_retold(sentence) and not _overlaps(sentence, others)

        left, gone = split(row.text, goes)
        if (
            row.role == "user"
            and gone
            and len(surface(left).split()) >= FEWEST_WORDS
            and not words.anywhere.stand_in(left)
        ):
            plan.shortened[row.id] = row, left
        else:
            plan.rows[row.id], gone = row, [row.text]
        if quotes:
            plan.said += [(each, row.key) for each in gone]
        if row.role == "user":
            touched.append(row)
    keys = {each.key for each in touched}
    left_by_them = (*memories.keyed("episode", keys).values(), *memories.replies_to(each.id for each in touched))
    plan.rows |= {each.id: each for each in left_by_them}
    told = [(each.text, each.details.get("value") or "") for each in plan.facts]
    plan.words = words.including(text for text, _ in plan.said if not plan.still_said.stand_in(text))
    for fact in (each for each in every if each.form == "fact" and each.id not in plan.rows):
        for ground in evidence[fact.id]:
            shares_a_sentence = ground.message in keys and any(stands_in(value, ground.quote) for _, value in told)
            if shares_a_sentence or plan.words.anywhere.stand_in(ground.quote):
                plan.requoted.append((fact, ground))


def _overlaps(sentence: str, quotes: Sequence[str]) -> bool:
    return any(stands_in(each, sentence) or stands_in(sentence, each) for each in quotes)


def _add_proposals(
    plan: ErasurePlan, memories: MemoryRows, own: Sequence[Proposal], grounds: dict[int, list[Evidence]]
) -> None:
    has_them = plan.words.anywhere.stand_in
    for each in own:
        if each.id in plan.proposals or each.id in plan.referred:
            continue
        quoting = [ground for ground in grounds[each.id] if has_them(ground.quote)]
        is_kept = not has_them(each.text) and not (quoting and plan.words.are_retold(each.text))
        if is_kept or proposals.was_shared(memories.connection, each):
            plan.dropped_evidence += [(each, ground) for ground in quoting]
            if not is_kept:
                plan.referred[each.id] = each
        else:
            plan.proposals[each.id] = each


def _versions(chosen: Sequence[Proposal], own: Sequence[Proposal]) -> list[Proposal]:
    """The chosen proposals with all their other versions, since each version carries the words of the first."""
    names, rules = {each.name for each in chosen}, [each for each in own if each.kind == "procedural" and each.previous]
    while (
        more := {name for each in rules if {each.name, each.previous} & names for name in (each.name, each.previous)}
        - names
    ):
        names |= {name for name in more if name}
    return [each for each in own if each.name in names]
