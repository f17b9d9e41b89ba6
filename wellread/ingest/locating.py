"""Finding quoted words in another rendering of their text, such as a PDF's text layer or drawn Markdown.

Only letters and digits are compared, so hyphens, line breaks, ligatures and markup do not matter.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from operator import eq

from wellread.splitting import Span

DISTINCT = 16  # letters. A part of a quotation that is shorter, or stands twice, counts only near the rest
NEAR = 200  # letters
MOST_PLACES, MOST_PARTS = 1000, 60
_LINE_END_HYPHENS = "\x02\ufffe"  # as pdfium gives them
CONTEXT = 500  # letters on each side


@dataclass(frozen=True)
class QuotedWords:
    """`before` and `after` are the rest of its passage. They decide where the same words stand more than once."""

    words: str
    before: str = ""
    after: str = ""


def locate(quotation: QuotedWords, text: str) -> list[Span]:
    """The stretches of `text` that hold the quotation, in order. Empty if over half of it is missing."""
    letters, wanted = _letters(text), _letters(quotation.words)
    if not wanted:
        return []
    before, after = _letters(quotation.before)[::-1][:CONTEXT], _letters(quotation.after)[:CONTEXT]

    def agreement(at: int) -> int:
        left, right = letters[max(at - CONTEXT, 0) : at][::-1], letters[at + len(wanted) : at + len(wanted) + CONTEXT]
        return sum(takewhile(bool, map(eq, left, before))) + sum(takewhile(bool, map(eq, right, after)))

    if (best := max(_places(wanted, letters), key=agreement, default=None)) is not None:
        found = [(best, best + len(wanted))]
    else:
        found = _in_parts(list(filter(None, map(_letters, quotation.words.split()))), letters)
    if 2 * sum(end - start for start, end in found) < len(wanted):
        return []
    origins = [at for at, character in enumerate(text) for _ in _folded(character)]
    return sorted(_with_signs(text, origins[start], origins[end - 1] + 1, quotation.words) for start, end in found)


def _in_parts(words: list[str], letters: str) -> list[Span]:
    """For text in another order, as a table's cells may be, or with something between, such as a footnote."""
    parts: list[str] = []
    for word in (half for each in words for half in _halves(each, letters)):
        if parts and parts[-1] + word in letters:
            parts[-1] += word
        else:
            parts.append(word)
    found = list[Span]()

    def gap(place: Span) -> int:
        """To the nearest part so far. It is below 0 if they overlap."""
        return min((max(start - place[1], place[0] - end) for start, end in found), default=0)

    for part in sorted(parts, key=len, reverse=True)[:MOST_PARTS]:
        places = [(at, at + len(part)) for at in _places(part, letters)]
        nearest = min((each for each in places if gap(each) >= 0), key=gap, default=None)
        if nearest and (gap(nearest) <= NEAR or (len(part) >= DISTINCT and len(places) == 1)):
            found.append(nearest)
    return found


def _halves(word: str, letters: str) -> list[str]:
    """The word, or its two halves if it is broken over lines that do not follow each other in the text."""
    cuts = () if word in letters or len(word) > NEAR else range(len(word) - 2, 1, -1)
    return next(([word[:at], word[at:]] for at in cuts if word[:at] in letters and word[at:] in letters), [word])


def _places(part: str, letters: str) -> Iterator[int]:
    at = -1
    for _ in range(MOST_PLACES):
        if (at := letters.find(part, at + 1)) < 0:
            return
        yield at


def _with_signs(text: str, start: int, end: int, words: str) -> Span:
    """With the signs that cling to it and are quoted too, as in $5 or 5%."""

    def is_sign(at: int) -> bool:
        return 0 <= at < len(text) and not _folded(text[at]) and not text[at].isspace() and text[at] in words

    while is_sign(start - 1):
        start -= 1
    while is_sign(end) or (end < len(text) and text[end] in _LINE_END_HYPHENS):
        end += 1
    return start, end


def _letters(text: str) -> str:
    return "".join(map(_folded, text))


@cache
def _folded(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", character).casefold()))
