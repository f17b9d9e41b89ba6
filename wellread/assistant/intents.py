"""`IntentClassifier`: tells what kind of request a message is, from the vectors of the examples in intents.toml.

A sentence's vector hardly moves for one "not" or "need". So the words are compared one by one too.
"""

import tomllib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import regex

from wellread.retrieval.analyzer import fold, stem
from wellread.retrieval.encoders.backends import Floats
from wellread.retrieval.encoders.fitted import Fields, fitted, unit

Embed = Callable[[str], Floats]
OTHER, SUBJECT = "other", "X"
# Cosines here are taken after the examples' mean is subtracted, which makes embedders comparable.
SAME_WORD, LIKE_WORD = 0.8, 0.6
RIDGE = 0.5
EXAMPLES = Path(__file__).with_suffix(".toml")
_WORD = regex.compile(
    r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}]|§+|[<>=%]|"
    r"(?P<part>[[\w]--[\p{Han}\p{Hiragana}\p{Katakana}]]+)(?:[-./\\](?&part)|['’](?!s\b)(?&part)|\((?&part)\)|\+\+|#)*"
)
_POSSESSIVE = regex.compile(r"(?<=\w)['’]s\b")


class Wording:
    """A message as words, some of which can be replaced."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._spans = [each.span() for each in _WORD.finditer(_POSSESSIVE.sub("  ", text))]
        self.words = [text[start:end] for start, end in self._spans]

    def between(self, places: Sequence[int]) -> str:
        return self.text[self._spans[places[0]][0] : self._spans[places[-1]][1]] if places else ""

    def masked(self, masks: dict[int, str]) -> str:
        """Neighbours with one mask become one word."""
        text, done = "", 0
        for at in sorted(masks):
            if masks.get(at - 1) != masks[at]:
                text += self.text[done : self._spans[at][0]] + masks[at]
            done = self._spans[at][1]
        return text + self.text[done:]


class IntentClassifier:
    """For one group of examples. `name` is that of the embedder, which runs on this machine."""

    def __init__(self, group: str, embed: Embed, name: str) -> None:
        self._embed, known = embed, _fitted(group, embed, name)
        self._vectors, self._kinds, self._lists = known.vectors, known.kinds, known.lists
        self._words, self._stems, self._cues = known.words, known.stems, known.cues

    def scores(self, text: str) -> dict[str, float]:
        """For each kind, near 1 if the text is of that kind and near 0 if not. The best comes first."""
        cosines = self._vectors["examples"] @ unit(self._embed(text) - self._vectors["example mean"])
        # Ridge regression knows what tells the kinds apart, and the nearest example whether any kind is close.
        scores = (cosines @ self._vectors["weights"] + (cosines[:, None] * self._vectors["kinds"]).max(axis=0)) / 2
        return {self._kinds[at]: float(scores[at]) for at in np.argsort(-scores)}

    def meaning(self, word: str, least: float = SAME_WORD) -> str | None:
        """The examples' word that it is or stands for, folded. None if that is no word of a request."""
        if (key := fold(word)) in self._words or not word.replace("'", "").replace("’", "").isalpha():
            return key if self._words.get(key) else None
        nearest = self._inflected(key) or self.nearest(word, self._words, least, self._vectors["words"])
        return nearest if self._words.get(nearest or "") else None

    def has(self, word: str) -> bool:
        return fold(word) in self._words

    def is_marked(self, word: str) -> bool:
        """A test that embeds nothing."""
        return self._inflected(fold(word)) in self._cues

    def cues(self, word: str) -> set[str]:
        """The kinds in whose examples its meaning is marked."""
        return set(self._cues.get(self.meaning(word) or "", ()))

    def is_among(self, word: str, title: str) -> bool:
        return not {fold(word), self.meaning(word)}.isdisjoint(self._lists[title])

    def nearest(
        self, word: str, among: Collection[str], least: float = LIKE_WORD, vectors: Floats | None = None
    ) -> str | None:
        """The one that means the same, if any. "Unpaid" is near "paid", so a prefix makes another word."""
        if not among:
            return None
        cosines = (np.stack([*map(self._word_vector, among)]) if vectors is None else vectors) @ self._word_vector(word)
        found = [*among][int(cosines.argmax())]
        return found if cosines.max() >= least and not fold(word)[1:].endswith(fold(found)) else None

    def _inflected(self, word: str) -> str | None:
        return next(filter(None, map(self._stems.get, _stems_of(word))), None)

    def _word_vector(self, word: str) -> Floats:
        return unit(self._embed(word.lower()) - self._vectors["word mean"])


def _vocabulary(lines: Iterable[str]) -> dict[str, str]:
    words = (word for word in Wording("\n".join(lines)).words if word != SUBJECT and not word.isdigit())
    return {fold(word): word.lower() for word in words}


def _stems_of(word: str) -> list[str]:
    """The English stem, and one that does for long words of other languages. Both keep "large" from "largest"."""
    return [each for each, shortest in ((stem(word), 4), (word.rstrip("aeiouymn"), 6)) if len(each) >= shortest]


@dataclass(frozen=True)
class FittedExamples:
    vectors: dict[str, Floats]
    kinds: list[str]
    words: dict[str, bool]  # folded, and whether a request has it
    stems: dict[str, str]
    cues: dict[str, list[str]]  # the kinds in which a word is marked
    lists: dict[str, list[str]]


def _fitted(group: str, embed: Embed, name: str) -> FittedExamples:
    def fit() -> Fields:
        return vars(_fit(tomllib.loads(EXAMPLES.read_text("utf-8"))[group], embed))

    return FittedExamples(**fitted(f"intents-{group}", name, [Path(__file__), EXAMPLES], fit))


def _fit(kinds: dict[str, Any], embed: Embed) -> FittedExamples:
    lists: dict[str, str] = kinds.pop("words")
    marked = [(kind, line) for kind, lines in kinds.items() for line in lines.splitlines()]
    examples = [(kind, line.replace("*", "")) for kind, line in marked]
    cues: dict[str, list[str]] = {}
    for kind, line in marked:
        for word in map(fold, regex.findall(r"\*(\w+)", line)):
            if cues.setdefault(word, []) != ["sum"]:  # "spent" tells a total, whatever else it stands in
                cues[word].append(kind)
    own = _vocabulary(line for kind, line in examples if kind != OTHER)
    own |= _vocabulary(words for title, words in lists.items() if title != "conditions")
    words = _vocabulary([*lists.values(), *(line for _, line in examples)])
    vectors = {"kinds": np.array([[kind == each for each in kinds] for kind, _ in examples], np.float32)}
    for title, texts in (("example", [line for _, line in examples]), ("word", [*words.values()])):
        raw = np.stack([*map(embed, texts)])
        vectors |= {f"{title} mean": raw.mean(axis=0), f"{title}s": unit(raw - raw.mean(axis=0))}
    gram = vectors["examples"] @ vectors["examples"].T + RIDGE * np.eye(len(examples))
    vectors["weights"] = np.linalg.solve(gram, vectors["kinds"]).astype(np.float32)
    stems = {each: word for word in [*words, *cues] for each in _stems_of(word)}
    listed = {title: fold(each).split() for title, each in lists.items()}
    return FittedExamples(vectors, [*kinds], {word: word in own for word in words}, stems, cues, listed)
