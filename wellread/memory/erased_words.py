"""Recognising forgotten words: by their digests, as they were said, or as a model has retold them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from urllib.parse import unquote

import sqlalchemy as sa

from wellread.agent.state import ERASED
from wellread.memory.language.wording import gist
from wellread.retrieval.analyzer import fold, surface
from wellread.splitting import sentence_spans
from wellread.store import traces

FEWEST_WORDS = 3
SHORTEST_SOUGHT = 12  # characters; a shorter text of few words is too common to erase wherever it stands
LONG = 40  # characters, from which no longer phrase begins with the same words by chance
_CLAUSE_ENDS = r"(?! (?!(?:and|but|so|now|too|again|with|since|because)\b)[a-z])"
_NUMBER = re.compile(r"\d[\d ()./-]*\d")
FEWEST_DIGITS = 6
_WORD = re.compile(r"[^\W_]+")


class ErasedWords:
    """`said` are messages and quotations. `facts` are texts, each with its value if it has one."""

    def __init__(self, said: Iterable[str], facts: Iterable[tuple[str, str]]) -> None:
        self._facts = facts = set(facts)
        self._texts = texts = {*said, *(text for text, _ in facts)}
        sentences = {text[start:end] for text in texts for start, end in sentence_spans(text)}
        self.anywhere = Phrases(filter(_is_distinctive, texts))
        # A prompt has only some sentences of a message, and a fact of one word is recalled like any other.
        self.recalled = Phrases([*filter(_is_distinctive, sentences), *(text for text, _ in facts)])
        self._statements = [_Statement.of(text, value) for text, value in facts]
        self._numbers = {number for text, value in facts for number in numbers_in(value or text)}
        # A sentence that gave a fact is known by that fact's value.
        self._statements += [
            _Statement.of(each, "") for each in sentences if _is_distinctive(each) and not self._tells(each)
        ]

    def including(self, said: Iterable[str]) -> ErasedWords:
        return ErasedWords({*self._texts, *said}, self._facts)

    def _tells(self, sentence: str) -> bool:
        stems = set(gist(sentence))
        return any(each.value and each.value <= stems for each in self._statements)

    def are_retold(self, sentence: str, known: Set[str] = frozenset()) -> bool:
        """`known` are the stems that its writer had from elsewhere, which therefore prove nothing."""
        sentence = unquote(sentence)  # as in a link that a model has built
        stems, words = set(gist(sentence)), set(_WORD.findall(sentence))
        return (
            self.recalled.stand_in(sentence)
            or any(each.is_retold(stems, words, known) for each in self._statements)
            or any(own in other for own in self._numbers - known for other in numbers_in(sentence))
        )

    def taken_out(self, text: str, known: Set[str] | None = None) -> str:
        """With "(erased)" for each sentence that has them. With `known`, also for each that retells them."""

        def is_found(part: str) -> bool:
            return self.recalled.stand_in(part) if known is None else self.are_retold(part, known)

        if not is_found(text) and not self.anywhere.stand_in(text):
            return text
        left = _replaced(text, is_found)
        return ERASED if self.anywhere.stand_in(left) else left


class Phrases:
    """Tells whether a text has one as a whole clause: "I like tea" does not stand in "I like tea tree oil"."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._patterns = {
            words: re.compile(r"\W*".join(map(re.escape, words.split())) + _CLAUSE_ENDS)
            for words in map(surface, texts)
            if words.strip()
        }

    def stand_in(self, text: str) -> bool:
        if not self._patterns:
            return False
        if "\\" in text:  # JSON inside a text, as tools return it
            text = text.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\")
        plain = surface(text)
        return any(
            words in plain and (len(words) > LONG or pattern.search(fold(text)))
            for words, pattern in self._patterns.items()
        )


@dataclass(frozen=True)
class _Statement:
    stems: frozenset[str]  # of all of it
    value: frozenset[str]  # of what it tells, such as a city
    names: frozenset[str]  # the value's names and figures, as they are written

    @classmethod
    def of(cls, text: str, value: str) -> _Statement:
        words = _WORD.findall(value or text)[0 if value and value != text else 1 :]  # any sentence opens in upper case
        names = (
            each for each in words if (len(each) > 3 if each.isdigit() else len(each) > 2 and each != each.lower())
        )
        told = (stem for stem in gist(value or text) if len(stem) > 1 or not stem.isascii())
        return cls(frozenset(gist(text)), frozenset(told), frozenset(names))

    def is_retold(self, stems: Set[str], words: Set[str], known: Set[str]) -> bool:
        if len(self.stems) > 1 and self.stems <= stems:
            return True
        if not (own := (self.value - known) & stems):
            return False
        has_a_name = any(not own.isdisjoint(gist(name)) for name in self.names & words)
        needed = min(len(self.value), max(2, (len(self.value) + 1) // 2))
        asked_about = max(len(self.value & known), len(self.stems & known) - 1)  # an answer need not repeat those
        return has_a_name or len(own) + asked_about >= needed


def numbers_in(text: str) -> set[str]:
    """Long ones, such as of a phone or an account, without their spacing and leading zeros."""
    digits = (re.sub(r"\D", "", each).lstrip("0") for each in _NUMBER.findall(text))
    return {each for each in digits if len(each) >= FEWEST_DIGITS}


def split(text: str, goes: Callable[[str], bool]) -> tuple[str, list[str]]:
    """What is left of a text, and the sentences that go."""
    spans = sentence_spans(text)
    ends = [*(start for start, _ in spans[1:]), len(text)]
    parts = [(text[start:end], goes(text[start:stop])) for (start, stop), end in zip(spans, ends, strict=False)]
    return "".join(part for part, gone in parts if not gone).strip(), [part.strip() for part, gone in parts if gone]


def _replaced(text: str, is_found: Callable[[str], bool]) -> str:
    for start, end in reversed(sentence_spans(text)):
        if is_found(text[start:end]):
            text = text[:start] + ERASED + text[end:]
    return text


def _is_distinctive(text: str) -> bool:
    words = surface(text)
    return len(words.split()) >= FEWEST_WORDS or len(words.strip()) >= SHORTEST_SOUGHT


class Tombstones:
    def __init__(self, connection: sa.Connection, user: str) -> None:
        self._user, self._times = user, traces.tombstones(connection, user)

    def cover(self, texts: Iterable[str], key: str, said: float | None) -> bool:
        """Words that are known to have been said again since are new."""
        times = (self._times.get(digest_of(self._user, text, key)) for text in texts) if self._times else ()
        return any(time is not None and (said is None or said <= time) for time in times)


def digest_of(user: str, text: str, key: str) -> str:
    """A bare "Yes" is known only together with its message's id, so that every other "Yes" is left alone."""
    words = surface(text)
    return traces.digest(user, words if words.strip() else text, "" if len(words.split()) >= FEWEST_WORDS else key)


def digest_of_everything(user: str, space_key: str) -> str:
    """Stands for all that a user had, runs included. The key tells this home's user from a namesake in another."""
    return traces.digest(user, "", "everything", space_key)
