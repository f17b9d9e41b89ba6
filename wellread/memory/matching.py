"""Which of the user's statements answer a question, and which later ones may change those.

No one signal decides: the reranker takes "I live in Oslo" for where my sister lives, and sees no home in "We moved".
So several are weighed. `benchmarks/memory_questions.py fit` gives the weights.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from wellread.blocking import unlocked_property
from wellread.memory import prompting
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import gist, specifics, stands_in
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import USER, MemoryStore, indexed_text
from wellread.memory.understanding import ANYONE, CLEAR, NAME, ONE_AT_A_TIME, Speech, asks_who, content_words
from wellread.retrieval.dates import is_calendar_word
from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space

WEIGHTS = Path(__file__).with_name("matching_weights.json")
WEIGHED = 8  # of the recalled memories
MOST_SENTENCES = 4  # of each
SURE, POSSIBLE, UPDATES = 0.35, 0.2, 0.25  # probabilities
ON_A_TOPIC = 0.3
OF_PEOPLE = ("boss", "pet", "family")  # topics
BESIDE_THE_BEST = 0.6  # of its probability
MOST_MATCHES = 4
LONGEST_WHOLE = 200  # characters of a message that is also weighed whole
_FIGURE = re.compile(r"\d")
Part = tuple[RecalledMemory, str, str]  # a memory, some words of it, and the text by which those are judged
Signals = dict[str, float]
Allowed = Callable[[Sequence[RecalledMemory]], list[RecalledMemory]]


@dataclass(frozen=True)
class MemoryMatch:
    source: RecalledMemory
    words: str  # the sentences to quote
    probability: float
    logit: float = 0  # the reranker's
    is_update: bool = False  # it follows another match, which it may correct


def probability(preset: str, model: str, signals: Signals) -> float:
    own = weights()[preset][model]
    return 1 / (1 + math.exp(-own["bias"] - sum(own[name] * value for name, value in signals.items())))


@cache
def weights() -> dict[str, dict[str, Signals]]:
    return dict(json.loads(WEIGHTS.read_text("utf-8")))


class MemoryMatcher:
    """For one question. `last_turn` is the user's own part of it, if words were borrowed from an earlier turn."""

    def __init__(self, store: MemoryStore, space: Space, question: str, last_turn: str = "") -> None:
        self._store, self._space, self._interpreter = store, space, store.interpreter(space)
        self._question, self._last_turn = question, last_turn or question
        self._their_names: set[str] = set()  # that stand beside the kind of person who is asked about

    def scored(self, recalled: Sequence[RecalledMemory]) -> list[MemoryMatch]:
        """The best part of each memory, the likeliest first."""
        best: dict[str, MemoryMatch] = {}
        matches = [
            replace(match, probability=probability(self._space.preset, "answers", signals))
            for match, signals in self.answer_signals(recalled)
        ]
        for match in sorted(matches, key=lambda each: -each.probability):
            best.setdefault(match.source.name, match)
        return list(best.values())

    def answer(self, scored: Sequence[MemoryMatch], allowed: Allowed, skipping: str) -> list[MemoryMatch]:
        """The likely ones and what may have changed them, the latest first. All carry the best one's confidence."""
        if not scored or (best := scored[0]).probability < POSSIBLE:
            return []
        floor = max(BESIDE_THE_BEST * best.probability, POSSIBLE)
        chosen = {each.source.name: each for each in scored[: MOST_MATCHES - 1] if each.probability >= floor}
        unchecked = list(chosen.values())
        while unchecked and len(chosen) < 2 * MOST_MATCHES:
            old = unchecked.pop(0)
            later = allowed(self.said_after(old.source, scored, skipping))
            for new, signals in self.update_signals(old, later, scored):
                is_plain = signals["corrects the message before"] >= CLEAR
                is_plain |= signals["topic of all three"] >= ON_A_TOPIC
                least = SURE if old.is_update else UPDATES
                if is_plain or probability(self._space.preset, "updates", signals) >= least:
                    update = MemoryMatch(new, new.quote, best.probability, is_update=True)
                    unchecked += [update] if new.name not in chosen and not old.is_update else []
                    chosen[new.name] = update
        ordered = sorted(chosen.values(), key=lambda each: each.source.order, reverse=True)
        # An older one is never kept without all that are newer.
        kept = ordered[: max(MOST_MATCHES, [each.source.name for each in ordered].index(best.source.name) + 1)]
        return [replace(each, probability=best.probability, logit=best.logit) for each in kept]

    # --- Whether a statement answers

    def answer_signals(self, recalled: Sequence[RecalledMemory]) -> list[tuple[MemoryMatch, Signals]]:
        parts = [(each, words, read) for each in recalled[:WEIGHED] for words, read in self._parts(each)]
        theirs = (words for _, words, _ in parts if self._wanted and self._wanted & self._interpreter.people_in(words))
        self._their_names = {name for words in theirs for name in _names_in(words)}
        parts = [part for part in parts if self._has_the_last_turn(part[2]) and self._is_of_the_right_person(part[2])]
        if not (parts := self._not_of_someone_else(parts)):
            return []
        texts = [read for _, _, read in parts]
        logits = self._store.rerank(self._space, self._question, texts)
        cosines = (self._interpreter.vectors(texts) @ self._interpreter.vectors([self._question])[0]).tolist()
        names = [each for each in _names_in(self._question) if not is_calendar_word(each)]
        topic, wanted = max(self._topics, key=self._topics.__getitem__), self._wanted
        found = []
        for (source, words, read), logit, cosine in zip(parts, logits, cosines, strict=True):
            covered, speech = self._coverage(self._asked, read), self._interpreter.speech_of(read)
            topics, off_topic = self._interpreter.topics_of(read), 1 - 2 * self._topic_agreement(self._question, read)
            is_own = speech.is_personal and not speech.people and not any(stands_in(each, read) for each in names)
            signals = {
                "reranker": logit / 10,
                "cosine": cosine,
                "question has a topic": self._topics[topic],
                "another topic": min(self._topics[topic], 1) * (max(topics.values()) - topics[topic]),
                "words covered": float(covered.mean()),
                "most covered word": float(covered.max()),
                "words not covered": min(int((covered < 0.3).sum()), 4) / 4,
                "word missing, and no shared topic": float(1 - covered.min()) * max(off_topic, 0),
                "another person": bool(wanted) and bool(speech.people - {NAME, ANYONE}) and not wanted & speech.people,
                "only of the speaker": bool(wanted or names) and is_own,
                "question is personal": self._speech.is_personal,
            }
            found.append((MemoryMatch(source, words, 0, logit), signals))
        return found

    def _not_of_someone_else(self, parts: Sequence[Part]) -> list[Part]:
        """If the question names a person, what is said of another is no answer. "My son" may be the one named."""
        people_of = self._interpreter.speech_of
        names = [each for each in _names_in(self._question) if not is_calendar_word(each)]
        naming = [part for part in parts if any(stands_in(each, part[1]) for each in names)]
        if not names or NAME not in self._interpreter.people_in(self._question):
            return list(parts)
        theirs = {ANYONE, *self._wanted, *(kind for _, words, _ in naming for kind in people_of(words).people - {NAME})}
        return [part for part in parts if part in naming or people_of(part[1]).people <= theirs]

    def _parts(self, recalled: RecalledMemory) -> Iterator[tuple[str, str]]:
        """What could be quoted, each with the text by which it is judged."""
        row = recalled.found.row
        own = [each.text for each in sentences(recalled.text)] if recalled.is_message else [recalled.text]
        own = sorted(own, key=lambda each: -len({*gist(each)} & {*gist(self._question)}))[:MOST_SENTENCES]
        for words in dict.fromkeys([*own, *[recalled.text] * (len(recalled.text) <= LONGEST_WHOLE)]):
            read = words
            if self._is_about_oneself and isinstance(row, MemoryRow):
                if row.subject != USER and not stands_in(row.subject, self._question):
                    return
                read = self._interpreter.speech_of(words).own
            if content_words(read) and (not recalled.is_message or {*gist(words)} - {*gist(self._question)}):
                quote = words if recalled.is_message else recalled.quote
                yield quote, indexed_text(row, read) if isinstance(row, MemoryRow) else read

    @unlocked_property
    def _speech(self) -> Speech:
        own = self._interpreter.speech_of(self._last_turn)
        return own if own.people or own.is_personal else self._interpreter.speech_of(self._question)

    @unlocked_property
    def _is_about_oneself(self) -> bool:
        """Then what was said of someone else is no answer."""
        if not self._speech.is_personal or self._speech.people or asks_who(self._question):
            return False
        return not self._interpreter.people_in(self._question)

    @unlocked_property
    def _wanted(self) -> frozenset[str]:
        return self._speech.people - {NAME, ANYONE}

    def _is_of_the_right_person(self, text: str) -> bool:
        """My number is not my wife's, and a dog is no cat. But "I report to Ann" tells of a boss without the word."""
        if not self._wanted or any(stands_in(name, text) for name in self._their_names):
            return True
        kinds, topics = self._interpreter.people_in(text), self._interpreter.topics_of(text)
        if kinds & self._wanted or kinds - {NAME, ANYONE}:
            return bool(kinds & self._wanted)
        return ANYONE in kinds or any(min(self._topics[each], topics[each]) >= ON_A_TOPIC for each in OF_PEOPLE)

    @unlocked_property
    def _asked(self) -> list[str]:
        return content_words(self._question)

    @unlocked_property
    def _topics(self) -> dict[str, float]:
        return self._interpreter.topics_of(self._question)

    def _has_the_last_turn(self, text: str) -> bool:
        """Borrowed words cannot make up for a follow-up's own."""
        own = content_words(self._last_turn) if self._last_turn != self._question else []
        return not own or float(self._coverage(own, text).mean()) >= 0.6

    def _coverage(self, asked: Sequence[str], text: str) -> np.ndarray:
        """For each word, how close the nearest of the text's is: 1 for a form of the same word."""
        if not asked or not (words := content_words(text)):
            return np.zeros(1)
        stems, vectors = {*gist(text)}, self._interpreter.vectors
        same = [bool(stems.intersection(gist(word))) for word in asked]
        return np.asarray(np.maximum((vectors(asked) @ vectors(words).T).max(axis=1), same))

    def _topic_agreement(self, one: str, other: str) -> float:
        theirs = self._interpreter.topics_of(other)
        return max(min(score, theirs[topic]) for topic, score in self._interpreter.topics_of(one).items())

    # --- Whether a later statement changes it

    def said_after(self, old: RecalledMemory, scored: Sequence[MemoryMatch], skipping: str) -> list[RecalledMemory]:
        """The next message, and those that resemble the statement or the question."""
        if not isinstance(row := old.found.row, MemoryRow):
            return []
        store, space, since = self._store, self._space, (row.said, prompting.NEVER)
        alike = prompting.statements(store, space, old.text, None, skipping, mode="hybrid", within=since)[:WEIGHED]
        every = [*prompting.following(store, space, old, skipping), *(each.source for each in scored), *alike]
        own = (
            each for each in every if isinstance(each.found.row, MemoryRow) and each.found.row.subject == row.subject
        )
        return list({each.name: each for each in own if each.order > old.order}.values())

    def update_signals(
        self, old: MemoryMatch, later: Sequence[RecalledMemory], scored: Sequence[MemoryMatch]
    ) -> Iterator[tuple[RecalledMemory, Signals]]:
        interpreter, answers = self._interpreter, {each.source.name: each.probability for each in scored}
        next_ones = {each.name for each in prompting.following(self._store, self._space, old.source, "")}
        was, stems = interpreter.speech_of(old.words), {*gist(old.words)}
        for new in later:
            text, is_next = new.text[: 2 * LONGEST_WHOLE], new.name in next_ones
            now, corrects = interpreter.speech_of(text), is_next * interpreter.how_much_corrects(text)
            shares_a_name = any(stands_in(each, text) for each in specifics(old.words) if len(each) > 2)
            if self._is_about_oneself:
                is_of_another = not content_words(now.own)
            else:  # what I say of myself does not change what I said of my sister
                is_of_another = not content_words(was.own) and now.is_personal and not now.people and not shares_a_name
                is_of_another &= "boss" not in was.people
            if is_of_another and not (is_next and (corrects >= CLEAR or all(map(_FIGURE.search, (old.words, text))))):
                continue
            topics = interpreter.topics_of(text)
            before, after, asked = interpreter.vectors([old.words, text, self._question])
            near = np.sort(self._coverage(content_words(old.words), text))[::-1]
            yield (
                new,
                {
                    "corrects the message before": corrects,
                    "is next": is_next,
                    "is next and short": is_next and len(content_words(text)) <= 3,
                    "is next, with another figure": is_next and all(map(_FIGURE.search, (old.words, text))),
                    "cosine": float(before @ after),
                    "cosine with the question": float(asked @ after),
                    "same topic": self._topic_agreement(old.words, text),
                    "question's topic": self._topic_agreement(self._question, text),
                    "topic of all three": max(
                        min(self._topics[each], interpreter.topics_of(old.words)[each], topics[each])
                        * (topics[each] == max(topics.values()))
                        for each in ONE_AT_A_TIME
                    ),
                    "shared words": min(len(stems & {*gist(text)}), 3) / 3,
                    "shared name": shares_a_name,
                    "nearest words": float(near[:2].mean()),
                    "question's words": float(self._coverage(self._asked, text).max()),
                    "answers too": answers.get(new.name, 0),
                    "another person": bool(now.people - was.people) and not content_words(now.own),
                },
            )


def _names_in(text: str) -> list[str]:
    return [each for each in specifics(text) if each.isalpha() and len(each) > 1]
