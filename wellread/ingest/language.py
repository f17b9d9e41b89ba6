"""Noticing that the English models are being given another language."""

import re

from wellread.store.chunks import Chunk

_SAMPLE_CHARACTERS = 600
_FEWEST_BYTES = 40  # on less, the detector's answer is little better than chance
_SIGN_OF_PROSE = re.compile(r"[a-z] [a-z]+[.?!](\s|$)|[^\x00-\x7f]")  # keys, names and figures have no language


class LanguageTally:
    """How many characters of an ingest's text are English, and how many are in another language."""

    def __init__(self) -> None:
        self._english = 0
        self._other = 0

    def add(self, chunk: Chunk) -> None:
        import chardet  # slow to load, and a question does not need it

        sample = chunk.text[:_SAMPLE_CHARACTERS]
        if chunk.kind != "text" or len(sample.encode()) < _FEWEST_BYTES or not _SIGN_OF_PROSE.search(sample):
            return
        language = chardet.detect(sample.encode())["language"]
        if language == "en":
            self._english += len(chunk.text)
        elif language:
            self._other += len(chunk.text)

    @property
    def counts(self) -> tuple[int, int]:
        return self._english, self._other

    def add_counts(self, english: int, other: int) -> None:
        self._english += english
        self._other += other

    def is_mostly_other(self) -> bool:
        return self._other > self._english
