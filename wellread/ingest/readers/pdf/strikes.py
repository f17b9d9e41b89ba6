"""Words that are struck out, by a line drawn through them or by an annotation."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from wellread.ingest.readers.pdf.model import Box, PdfWord
from wellread.ingest.readers.pdf.text import TextLayer

# In ems.
_LOWEST, _HIGHEST = 0.14, 0.52  # above the baseline; an underline is lower, and a table's rule or an overline higher
_OVERHANG = 1.0  # a line that reaches further beyond the words is a part of a drawing
_SHORTEST = 0.45
_LARGEST_TYPE = 60  # points


def struck_glyphs(
    layer: TextLayer, words: Sequence[PdfWord], turns: int, rules: Sequence[Box], marks: Sequence[Box]
) -> set[int]:
    """Their places in the stream. `marks` are the areas of annotations."""
    ordered = sorted(words, key=attrgetter("baseline"))
    baselines = [word.baseline for word in ordered]
    tallest = min(max(word.style.size for word in words), _LARGEST_TYPE)

    def across(box: Box, top: float, bottom: float) -> list[PdfWord]:
        near = ordered[bisect_left(baselines, top) : bisect_right(baselines, bottom)]
        return [word for word in near if word.left < box.right and box.left < word.right]

    def glyphs(box: Box, crossed: Sequence[PdfWord]) -> list[tuple[float, int]]:
        return [glyph for word in crossed for glyph in layer.middles(word, turns) if box.left <= glyph[0] <= box.right]

    found = []
    for box in marks:
        near = across(box, box.top, box.bottom + tallest)
        found += glyphs(box, [word for word in near if box.top < word.baseline - 0.3 * word.style.size < box.bottom])
    for box in rules:
        if box.right - box.left > box.bottom - box.top:
            height = (box.top + box.bottom) / 2
            near = across(box, height, height + _HIGHEST * tallest)
            crossed = [word for word in near if _LOWEST < (word.baseline - height) / word.style.size < _HIGHEST]
            if crossed and _follows_the_words(box, crossed):
                found += glyphs(box, crossed)
    return {index for _, index in found}


def _follows_the_words(line: Box, words: Sequence[PdfWord]) -> bool:
    size, length = max(word.style.size for word in words), line.right - line.left
    overhang = max(min(word.left for word in words) - line.left, line.right - max(word.right for word in words))
    covered = sum(min(word.right, line.right) - max(word.left, line.left) for word in words)
    is_filled = 2 * covered > length or len(words) > 2
    has_letters = any(character.isalnum() for word in words for character in word.text)
    return overhang < _OVERHANG * size and length > _SHORTEST * size and is_filled and has_letters


def with_strikes(layer: TextLayer, words: Sequence[PdfWord], turns: int, struck: set[int]) -> Iterator[PdfWord]:
    """A word that is struck only in part becomes several."""
    for word in words:
        if struck.isdisjoint(range(word.order, word.order + len(word.text))):
            yield word
            continue
        glyphs, end = sorted(layer.middles(word, turns)), 0
        step = (word.right - word.left) / len(word.text)
        for is_struck, run in groupby(index in struck for _, index in glyphs):
            start, end = end, end + len(list(run))
            yield replace(
                word,
                text=word.text[start:end],
                left=word.left + start * step,
                right=word.left + end * step,
                follows_space=word.follows_space and not start,
                order=word.order + start,
                is_struck=is_struck,
            )
