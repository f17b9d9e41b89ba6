"""`IntentClassifier`: tells what kind of request a message is, from the vectors of the examples in intents.toml.

A sentence's vector hardly moves for one "not" or "need". So the words are compared one by one too.
"""

import hashlib
import logging
import os
import tomllib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import regex

from wellread.retrieval.analyzer import fold, stem
from wellread.retrieval.encoders import EmbedderName
from wellread.retrieval.encoders.backends import Floats
from wellread.retrieval.encoders.cache import model_folder

log = logging.getLogger(__name__)
Embed = Callable[[str], Floats]
OTHER, SUBJECT = "other", "X"
# Cosines here are taken after the examples' mean is subtracted, which makes embedders comparable.
SAME_WORD, LIKE_WORD = 0.8, 0.6
RIDGE = 0.5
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
        self._embed, kinds = embed, dict(_groups()[group])
        self._lists: dict[str, str] = kinds.pop("words", {})
        marked = [(kind, line) for kind, lines in kinds.items() for line in lines.splitlines()]
        examples = [(kind, line.replace("*", "")) for kind, line in marked]
        self._cues: dict[str, set[str]] = {}
        for kind, line in marked:
            for word in regex.findall(r"\*(\w+)", line):
                self._cues.setdefault(fold(word), set()).add(kind)
        for kinds_of_word in self._cues.values():  # "spent" tells a total, whatever else it stands in
            kinds_of_word &= {"sum"} if "sum" in kinds_of_word else kinds_of_word
        self._own = _vocabulary(line for kind, line in examples if kind != OTHER)
        self._own |= _vocabulary(words for title, words in self._lists.items() if title != "conditions")
        self._words = _vocabulary([*self._lists.values(), *(line for _, line in examples)])
        self._stems = {each: word for word in [*self._words, *self._cues] for each in _stems_of(word)}
        texts = [*(line for _, line in examples), *self._words.values()]
        sentences, words = np.split(_vectors_of(texts, embed, name), [len(examples)])
        self._sentence_mean, self._word_mean = sentences.mean(axis=0), words.mean(axis=0)
        self._kinds, self._sentences = [*kinds], _unit(sentences - self._sentence_mean)
        self._is_of_kind = np.array([[kind == each for each in kinds] for kind, _ in examples], np.float32)
        gram = self._sentences @ self._sentences.T + RIDGE * np.eye(len(examples))
        self._weights = np.linalg.solve(gram, self._is_of_kind)
        self._word_vectors = _unit(words - self._word_mean)

    def scores(self, text: str) -> dict[str, float]:
        """For each kind, near 1 if the text is of that kind and near 0 if not. The best comes first."""
        cosines = self._sentences @ _unit(self._embed(text) - self._sentence_mean)
        # Ridge regression knows what tells the kinds apart, and the nearest example whether any kind is close.
        scores = (cosines @ self._weights + (cosines[:, None] * self._is_of_kind).max(axis=0)) / 2
        return {self._kinds[at]: float(scores[at]) for at in np.argsort(-scores)}

    def meaning(self, word: str, least: float = SAME_WORD) -> str | None:
        """The examples' word that it is or stands for, folded. None if that is no word of a request."""
        if (key := fold(word)) in self._words or not word.replace("'", "").replace("’", "").isalpha():
            return key if key in self._own else None
        nearest = self._inflected(key) or self.nearest(word, self._words, least, self._word_vectors)
        return nearest if nearest in self._own else None

    def has(self, word: str) -> bool:
        return fold(word) in self._words

    def is_marked(self, word: str) -> bool:
        """A test that embeds nothing."""
        return self._inflected(fold(word)) in self._cues

    def cues(self, word: str) -> set[str]:
        """The kinds in whose examples its meaning is marked."""
        return self._cues.get(self.meaning(word) or "", set())

    def is_among(self, word: str, title: str) -> bool:
        return not {fold(word), self.meaning(word)}.isdisjoint(fold(self._lists[title]).split())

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
        return _unit(self._embed(word.lower()) - self._word_mean)


@cache
def _groups() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def _vocabulary(lines: Iterable[str]) -> dict[str, str]:
    words = (word for word in Wording("\n".join(lines)).words if word != SUBJECT and not word.isdigit())
    return {fold(word): word.lower() for word in words}


def _stems_of(word: str) -> list[str]:
    """The English stem, and one that does for long words of other languages. Both keep "large" from "largest"."""
    return [each for each, shortest in ((stem(word), 4), (word.rstrip("aeiouymn"), 6)) if len(each) >= shortest]


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit


_vectors: dict[Path, Floats] = {}


def _vectors_of(texts: Sequence[str], embed: Embed, name: str) -> Floats:
    """They take a second or two to make, so they are kept with the converted model."""
    digest = hashlib.sha256(ascii([name, *texts]).encode()).hexdigest()[:16]
    file = model_folder(EmbedderName.parse(name).model, "embedder") / f"intents-{digest}.npy"
    if file not in _vectors:
        try:
            _vectors[file] = np.load(file)
        except (OSError, ValueError, EOFError):  # not made yet, or damaged
            _vectors[file] = np.stack([embed(text) for text in texts])
            _save(file, _vectors[file])
    return _vectors[file]


def _save(file: Path, vectors: Floats) -> None:
    partial = file.with_suffix(f".{os.urandom(4).hex()}.npy")
    try:
        np.save(partial, vectors)
        partial.replace(file)
    except OSError as error:
        log.debug("%s cannot be written, so each process makes it again: %s", file, error)
