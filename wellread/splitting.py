"""Splitting text into sentences, and into pieces within a token budget."""

import heapq
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

Span = tuple[int, int]

_ABBREVIATIONS = frozenset(
    """mr mrs ms dr prof st jr sr vs cf al fig figs eq no nos vol pp approx ca inc ltd co corp dept gen gov sen rev
    mt ft jan feb apr aug sep sept oct nov dec np tzw tj ul art ust pkt nr godz tys mgr inż św im ok bzw
    вул див ім проф ст тис рис""".split()  # noqa: SIM905
)
_BREAK = regex.compile(
    r"""(?P<stop>(?<![.!?…])[.!?…؟।]++["'”’»)\]*_]*+(?:\[\w{1,3}\])*+)\s++|[。！？]++[」』”）]*+\s*+|\n\s*+"""
)
_LAST_WORD = regex.compile(r"(?r)[\w.°]*+$")
_ITEM = regex.compile(r"(?:[-*+•◦▪–|#]+|\(?\d{1,3}[.)]|\(?[a-z]\))\s")
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)*\p{L}")
_OPENER = regex.compile(r"(?:The|This|These|That|There|It|They|We|He|She|In|If|But|However|An?)[ ,]")  # not a surname
# German writes "the 9th of August" as "der 9. August", and its nouns have capitals.
_ORDINAL = regex.compile(r"(?i)\b(?:am|im|zum|zur|vom|beim|ab|bis|de[rnms]|das|die|jede[nrms]?) \d\d?$")
_SHORT_LINE = 0.6  # of the paragraph's longest: such a line was ended by its writer, not by wrapping
_NARROWEST_WRAP = 50
Splitter = Callable[[str], list[Span]]
# A tokenizer turns a whole unknown word into one token, so tokens alone do not bound a chunk's length.
CHARACTERS_PER_TOKEN = 10
STUB_SHARE = 0.25  # of the budget


def trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())


def sentence_spans(text: str) -> list[Span]:
    """Sentences, list items and lines that stand alone. Together they hold all but the white space."""
    spans, start = [], 0
    for paragraph_end in [*(gap.end() for gap in regex.finditer(r"\n[^\S\n]*\n", text)), len(text)]:
        paragraph = text[start:paragraph_end]
        width = max(_NARROWEST_WRAP, *(min(len(line), 100) for line in paragraph.split("\n")))
        cuts = [start + found.end() for found in _BREAK.finditer(paragraph) if _ends_sentence(paragraph, found, width)]
        spans += [trimmed(text, *span) for span in zip([start, *cuts], [*cuts, paragraph_end], strict=True)]
        start = paragraph_end
    return [(start, end) for start, end in spans if start < end]


def _ends_sentence(text: str, found: regex.Match[str], width: int) -> bool:
    at, following = found.start(), text[found.end() : found.end() + 1]
    if "\n" in found[0]:
        line_length = at - text.rfind("\n", 0, at) - 1
        if _ITEM.match(text, found.end()) or (line_length < _SHORT_LINE * width and not following.islower()):
            return True
    if not found["stop"]:
        return not found[0].startswith("\n")
    if text[at] != ".":
        return not following.islower()
    before = _LAST_WORD.search(text[max(0, at - 20) : at])
    word = before[0] if before else ""
    if not word:
        return True
    if word.isdigit() and _ORDINAL.search(text[max(0, at - 20) : at]) and not _OPENER.match(text, found.end()):
        return False
    is_item_number = word.isdigit() and not text[max(0, at - 20) : at - len(word)].rpartition("\n")[2].strip()
    is_initial = _INITIALS.fullmatch(word) and not _OPENER.match(text, found.end())
    return not (following.islower() or is_item_number or is_initial or word.lower() in _ABBREVIATIONS)


def _cut_after(pattern: str) -> Splitter:
    boundary = re.compile(pattern)

    def split(text: str) -> list[Span]:
        cuts = [found.end() for found in boundary.finditer(text)]
        return list(zip([0, *cuts], [*cuts, len(text)], strict=True))

    return split


lines = _cut_after(r"\n")
_WITHIN_A_SENTENCE = (lines, _cut_after(r";\s|；"), _cut_after(r"[,:]\s|[，、：]"))
PROSE = (sentence_spans, *_WITHIN_A_SENTENCE)
CODE = (_cut_after(r"\n[^\S\n]*\n"), *_WITHIN_A_SENTENCE)


@dataclass(frozen=True)
class TextPiece:
    start: int
    end: int
    tokens: int


class TextSplitter:
    def __init__(self, text: str, budget: int, count: Callable[[str], int]) -> None:
        self._text, self._budget, self._count = text, budget, count

    def pack(self, units: Sequence[tuple[Span, Sequence[Splitter]]]) -> list[Span]:
        """Join the units that fit together, and cut those too large by their own splitters, coarsest first."""
        pieces = [piece for span, splitters in units for piece in self._pieces(span, splitters)]
        # Joining adds up counts, which is not exact for every tokenizer, so what was joined is counted again.
        exact = set(pieces) if len(pieces) == 1 and units[0][0] == (pieces[0].start, pieces[0].end) else set()
        checked = (
            part
            for piece in self._join(pieces)
            for part in ([piece] if piece in exact else self._pieces((piece.start, piece.end), ()))
        )
        return [(piece.start, piece.end) for piece in checked]

    def _pieces(self, span: Span, splitters: Sequence[Splitter]) -> list[TextPiece]:
        start, end = trimmed(self._text, *span)
        if start >= end:
            return []
        text = self._text[start:end]
        if self._short_enough(start, end) and ((tokens := self._count(text)) <= self._budget or len(text) == 1):
            return [TextPiece(start, end, tokens)]
        for tried, splitter in enumerate(splitters, 1):
            if len(parts := splitter(text)) > 1:
                finer = splitters[tried:]
                return self._join([piece for a, b in parts for piece in self._pieces((start + a, start + b), finer)])
        space = text.rfind(" ", len(text) // 4, len(text) * 3 // 5)
        middle = start + (space if space > 0 else len(text) // 2)
        return self._pieces((start, middle), ()) + self._pieces((middle, end), ())

    def _short_enough(self, start: int, end: int) -> bool:
        return end - start <= self._budget * CHARACTERS_PER_TOKEN

    def _join(self, pieces: list[TextPiece]) -> list[TextPiece]:
        """Join neighbours until no two fit together: short pieces first, then in the order of their texts' hashes.

        Filling chunks from the top would move every later boundary when a line is added. This way a boundary
        depends only on the text near it, so an edit usually embeds one or two chunks again.
        """
        starting, ending = {piece.start: piece for piece in pieces}, {piece.end: piece for piece in pieces}
        next_start = {left.end: right.start for left, right in pairwise(pieces)}
        previous_end = {start: end for end, start in next_start.items()}
        hashes = {piece.start: zlib.crc32(self._text[piece.start : piece.end][:80].encode()) for piece in pieces}
        queue: list[tuple[bool, int, int, int, int]] = []

        def offer(left: TextPiece, right: TextPiece) -> None:
            if left.tokens + right.tokens <= self._budget and self._short_enough(left.start, right.end):
                can_wait = min(left.tokens, right.tokens) > self._budget * STUB_SHARE
                heapq.heappush(queue, (can_wait, hashes[right.start], left.start, right.start, right.end))

        for end, start in next_start.items():
            offer(ending[end], starting[start])
        while queue:
            _, _, start, middle, end = heapq.heappop(queue)
            if start not in starting or middle not in starting or starting[middle].end != end:
                continue  # one of the two has been joined to another since
            tokens = starting[start].tokens + starting.pop(middle).tokens
            joined = starting[start] = ending[end] = TextPiece(start, end, tokens)
            if start in previous_end:
                offer(ending[previous_end[start]], joined)
            if end in next_start:
                offer(joined, starting[next_start[end]])
        return sorted(starting.values(), key=lambda piece: piece.start)
