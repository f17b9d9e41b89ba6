"""Noticing that the English models are being given another language."""

import regex

from wellread.retrieval.analyzer import ENGLISH
from wellread.store.chunks import Chunk

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_OTHER_SCRIPT = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_ACCENTED = regex.compile(r"(?V1)[\p{Latin}--\p{ASCII}]")
_ONLY_ENGLISH = ENGLISH - {
    "a",
    "also",
    "am",
    "an",
    "as",
    "by",
    "do",
    "i",
    "in",
    "is",
    "me",
    "my",
    "on",
    "so",
    "to",
    "was",
    "we",
}


class LanguageTally:
    def __init__(self) -> None:
        self._english = self._other = 0

    def add(self, chunk: Chunk) -> None:
        if chunk.kind != "text":
            return
        sample = chunk.text[:600].lower()
        words = _WORD.findall(sample)
        common = sum(word in _ONLY_ENGLISH for word in words)
        if len(_OTHER_SCRIPT.findall(sample)) > sum(map(len, words)) / 3:
            self._other += len(chunk.text)
        elif common > len(words) / 25:
            self._english += len(chunk.text)
        elif _ACCENTED.search(sample) or (len(words) >= 12 and ". " in sample):  # and not a list of names or figures
            self._other += len(chunk.text)

    @property
    def counts(self) -> tuple[int, int]:
        return self._english, self._other

    def add_counts(self, english: int, other: int) -> None:
        self._english, self._other = self._english + english, self._other + other

    def is_mostly_other(self) -> bool:
        return self._other > self._english
