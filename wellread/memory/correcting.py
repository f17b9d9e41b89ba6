"""Correcting a fact or a statement by hand. It retires that, and its other wordings, and nothing else."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wellread.errors import UsageError, WellreadError
from wellread.memory import facts, recall, remainders
from wellread.memory.editing import claims_by_hand
from wellread.memory.intake import statements_of
from wellread.memory.language.speech import sentences
from wellread.memory.language.statements import FactClaim, clause_spans, independent_parts
from wellread.memory.language.wording import gist, is_denial, stands_in
from wellread.memory.store import MemoryStore
from wellread.memory.understanding import Interpreter, content_words
from wellread.store.memories import Evidence, MemoryFilter, MemoryPiece, MemoryRow, MemoryRows, new_name
from wellread.store.spaces import Space

LONGEST_VALUE = 4  # words
MOST_WORDS = 40  # of a text in which a value's place is sought
SAME_SHAPE, FOR_EACH_WORD, LEAD = 0.25, 0.04, 0.1  # in cosines
MOST_WORDINGS = 200
ON_A_TOPIC = 0.75  # high, since a city's name alone suggests a home
_WORD = re.compile(r"[$€£]?\w+(?:[.,:'’@+/-]\w+)*%?")


@dataclass(frozen=True)
class Rewording:
    """Other words for what is corrected: a fact, or a clause of a message."""

    row: MemoryRow
    words: str


def correct(store: MemoryStore, space: Space, name: str, text: str) -> MemoryRow:
    """The old words stay as history. What else the text states becomes facts of its own."""
    interpreter, now = store.interpreter(space), time.time()
    with store.reading(space) as memories:
        row = _correctable(memories, name)
        was = row.text if row.form == "fact" else _part_meant(interpreter, row, text)
        resting = [each for each in memories.resting_on(row.key) if each.until is None]
        quotes = memories.evidence(each.id for each in resting)
        row = next((each for each in resting if any(_is_same(own.quote, was) for own in quotes[each.id])), row)
    was, value = row.text if row.form == "fact" else was, row.details.get("value", "")
    new_value = text.strip(" .") if _is_only_a_value(interpreter, was, text) else ""
    if new_value:
        value = value if value != was and value and value in was else _value_like(interpreter, was, new_value)
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", lambda _: new_value, was, count=1)
    first, *others = sorted(claims_by_hand(text, now), key=lambda each: facts.slot_of(each, row.subject) != row.slot)
    drafts = [facts.draft_of(each, row.subject, now, local_only=row.local_only) for each in (first, *others)]
    kept = {key: row.details[key] for key in (facts.PINNED, "core") if key in row.details}
    if first.slot.startswith("said:"):
        kept |= {"value": new_value or first.quote, "topic": row.details.get("topic", "") if new_value else ""}
    drafts[0] = replace(drafts[0], details=drafts[0].details | kept)
    rewordings = list(_rewordings(store, space, row, was, value, text))
    of_the_old, pieces, *more = store.pieces(space, [as_a_fact(row, was), *drafts])
    with store.writing(space) as memories:
        old = _correctable(memories, row.name)
        old = old if old.form == "fact" else add_statement(memories, old, was, of_the_old)
        draft = replace(drafts[0], slot=old.slot) if first.slot.startswith("said:") else drafts[0]
        still_there = memories.with_ids(each.row.id for each in rewordings)
        said_again = [each for each in rewordings if each.row.form == "message" and each.row.id in still_there]
        memories.add_evidence(old, [Evidence(each.row.key, each.words, each.row.said) for each in said_again])
        old = facts.supersede(memories, old, now, None)
        fact = facts.place(memories, replace(draft, said=max(now, old.said)), pieces, Evidence(None, first.quote, now))[
            0
        ]
        if not fact:
            raise UsageError("That denies something other than what is known. Correct the fact that says it.")
        for each in (old, *(each for each in still_there.values() if each.form == "fact" and each.id != fact.id)):
            facts.supersede(memories, each, now, fact.name)
        for other, beside, parts in zip(others, drafts[1:], more, strict=True):
            facts.place(memories, beside, parts, Evidence(None, other.quote, now))
        return fact


def as_a_fact(message: MemoryRow, words: str) -> MemoryRow:
    """Some of a message's words, in a slot of their own. A fact can be superseded or erased apart from the rest."""
    claim = FactClaim(words, f"#{new_name('')}", "")
    return facts.draft_of(claim, message.subject, message.said, local_only=message.local_only)


def add_statement(memories: MemoryRows, message: MemoryRow, words: str, pieces: Sequence[MemoryPiece]) -> MemoryRow:
    fact, _ = facts.place(memories, as_a_fact(message, words), pieces, Evidence(message.key, words, message.said))
    assert fact
    return fact


def _correctable(memories: MemoryRows, name: str) -> MemoryRow:
    """A message is given as far as it still holds."""
    row = memories.named(name)
    if not row or not (row.form == "fact" or (row.role == "user" and row.citable)):
        raise UsageError(
            f"{name} is no fact or statement of a user. A rule or a team fact is changed with `wellread review edit`."
        )
    if row.form == "message":
        row = remainders.current_rows(memories, [row], MemoryFilter(time.time())).get(row.id)
    if not row or row.until is not None:
        raise WellreadError(f"{name} has been superseded. `wellread memory why {name}` shows by what.")
    return row


def _is_same(one: str, other: str) -> bool:
    return gist(one) == gist(other)


def _part_meant(interpreter: Interpreter, message: MemoryRow, text: str) -> str:
    """The clause that the new text replaces. If it repeats one, it is the whole message with some words changed."""
    stated = [each.text for each in statements_of(message, interpreter)] or [message.text.strip()]
    parts = [part for each in stated for part in independent_parts(each)] or stated
    if len(parts) > 1 and any(_is_same(old, new) for old in parts for new in independent_parts(text)):
        return " ".join(stated)
    if len(parts) > 1 and _is_only_a_value(interpreter, " ".join(parts), text):
        value = _value_like(interpreter, " ".join(parts), text.strip(" ."))
        return next((each for each in stated if value in each), " ".join(stated))
    cosines = interpreter.vectors(parts) @ interpreter.vectors([text])[0]
    return parts[int(cosines.argmax())]


def _is_only_a_value(interpreter: Interpreter, old: str, text: str) -> bool:
    words, known = _WORD.findall(text), {*gist(old)}
    if not 0 < len(words) <= LONGEST_VALUE or len(_WORD.findall(old)) <= len(words):
        return False
    repeats = any(word.islower() and known.intersection(gist(word)) for word in words)
    is_a_phrase = (
        len(words) == 1 or text.istitle() or all(each.mood == "fragment" for each in sentences(text.strip(".")))
    )
    return is_a_phrase and not repeats and not interpreter.speech_of(text).is_personal


def _value_like(interpreter: Interpreter, text: str, value: str) -> str:
    """The words of the text that are the same sort of thing as the value."""
    words = list(_WORD.finditer(text))[:MOST_WORDS]
    is_name = [bool(at) and each[0][0].isupper() and bool(gist(each[0])) for at, each in enumerate(words)]
    joins = [
        bool(at) and is_name[at] and is_name[at - 1] and text[words[at - 1].end() : each.start()] == " "
        for at, each in enumerate(words)
    ] + [False]
    spans = [
        (first, last)
        for first in range(len(words))
        for last in range(first, min(first + LONGEST_VALUE, len(words)))
        if gist(words[first][0]) and gist(words[last][0]) and not joins[first] and not joins[last + 1]
    ]
    texts = [text[words[first].start() : words[last].end()] for first, last in spans]
    scored = []
    for (first, last), own, vector in zip(spans, texts, interpreter.vectors(texts) if texts else (), strict=True):
        shape = (any(map(str.isdigit, own)), is_name[first]) == (any(map(str.isdigit, value)), value[0].isupper())
        longer = abs(last - first + 1 - len(value.split()))
        scored.append(
            (vector @ interpreter.vectors([value])[0] + SAME_SHAPE * shape - FOR_EACH_WORD * longer, first, last, own)
        )
    if scored:
        score, first, last, best = max(scored)
        if all(other < score - LEAD for other, start, end, _ in scored if end < first or start > last):
            return best
    raise UsageError(f"It is unclear which words of “{text}” are to become “{value}”. Type the whole sentence.")


def _rewordings(
    store: MemoryStore, space: Space, row: MemoryRow, was: str, value: str, text: str
) -> Iterator[Rewording]:
    """They have the old value, and say the same of it: "I'm based in Berlin" does, and "I work in Berlin" does not."""
    interpreter, old = store.interpreter(space), _stems(was)
    gone = {*gist(value)} if value and not stands_in(value, text) and value != was else old - {*gist(text)}
    gone = gone or (old if is_denial(was) != is_denial(text) else set())
    if not gone:
        return

    def says_the_same(clause: str) -> bool:
        stems = _stems(clause)
        if not gone <= stems or is_denial(clause) != is_denial(was):
            return False
        if interpreter.speech_of(clause).people != interpreter.speech_of(was).people:
            return False
        if old <= stems:
            return len(stems - old) <= 3
        one_word_differs = len(stems - old) == len(old - stems) == 1
        return one_word_differs and interpreter.main_topic(clause, ON_A_TOPIC) == (interpreter.main_topic(was) or "")

    found = recall.search(store, space, was, MOST_WORDINGS, "bm25", MemoryFilter(time.time(), only_citable=True))
    for other in (each.row for each in found):
        if isinstance(other, MemoryRow) and other.subject == row.subject and other.form != "episode":
            if other.form == "fact":
                if other.id != row.id and says_the_same(other.text):
                    yield Rewording(other, other.text)
                continue
            for sentence in (each.text for each in statements_of(other, interpreter)):
                clauses = (sentence[slice(*span)] for span in clause_spans(sentence))
                own = (
                    each
                    for each in clauses
                    if says_the_same(each) and not _is_evidence(store, space, row, other, was, each)
                )
                yield from (Rewording(other, each) for each in own)


def _stems(text: str) -> set[str]:
    return {stem for word in content_words(text) for stem in gist(word)}


def _is_evidence(store: MemoryStore, space: Space, row: MemoryRow, other: MemoryRow, was: str, clause: str) -> bool:
    with store.reading(space) as memories:
        known = memories.evidence([row.id])[row.id] or [Evidence(row.key, was, row.said)]
    return any(each.message == other.key and stands_in(clause, each.quote) for each in known)
