"""Whether a hyphen at a line's end belongs to its word. The document's other words are the dictionary."""

import re
from collections.abc import Iterable

from wellread.ingest.readers.pdf.shapes import SPLIT

_WORD = re.compile(rf"[^\W\d_]+(?:[-{SPLIT}][^\W\d_]+)*")
_AFTER_A_LOOSE_HYPHEN = {"and", "or", "und", "oder", "bzw", "och", "og"}  # as in "pre- and post-war"


class Speller:
    def __init__(self, texts: Iterable[str]) -> None:
        self._known: set[str] = set()
        for text in texts:
            self._known.update(_WORD.findall(text.lower()))
        split = [word for word in self._known if SPLIT in word]
        closed = sum(word.replace(SPLIT, "") in self._known for word in split)
        hyphenated = sum(word.replace(SPLIT, "-") in self._known for word in split)
        # Browsers and word processors mostly break a line only at a hyphen that was there.
        self._splits_words = closed >= hyphenated or hyphenated < 3

    def mended(self, text: str) -> str:
        if SPLIT in text:
            text = _WORD.sub(lambda word: self._mended(word[0]), text).replace(SPLIT, "-")
        return text.replace("\xad", "")

    def _mended(self, word: str) -> str:
        if SPLIT not in word:
            return word
        closed, hyphenated = word.replace(SPLIT, ""), word.replace(SPLIT, "-")
        if closed.lower() in self._known:
            return closed
        if hyphenated.lower() in self._known:
            return hyphenated
        head, _, tail = word.lower().rpartition(SPLIT)
        if tail in _AFTER_A_LOOSE_HYPHEN and (tail != "or" or head in self._known or head == "pre"):
            return word.replace(SPLIT, "- ")
        before, after = head.rpartition("-")[2], tail.partition("-")[0]
        if before + after in self._known:
            return closed
        is_compound = "-" in word and (after in self._known or head.count("-") > 1)
        return closed if self._splits_words and not is_compound and not word.isupper() else hyphenated
