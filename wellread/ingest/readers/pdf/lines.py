"""Words to spans, and spans to rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter

from wellread.ingest.readers.pdf import bidi
from wellread.ingest.readers.pdf.justified import mark_stretched_spaces
from wellread.ingest.readers.pdf.shapes import CURRENCIES, Row, Span, Style, Word, is_figure

# In ems.
_WIDE_GAP, _GAP_BETWEEN_FIGURES, _NO_GAP, _SAME_LINE = 0.85, 0.45, 0.1, 0.45
_LEADER = re.compile(r"\.{4,}|…{2,}|_{4,}")
_SYMBOL_BULLETS = str.maketrans(dict.fromkeys("\uf0b7\uf0a7\uf0d8\uf076\uf06e\uf0fc", "•"))


def rows_of(words: Sequence[Word]) -> list[Row]:
    """From the top. Words that follow each other in the stream stay on one line, even if it is askew."""
    runs: list[list[Word]] = []
    mark_stretched_spaces(words)
    for word in _without_leaders(words):
        last = runs[-1][-1] if runs else None
        size = max(word.style.size, last.style.size) if last else 0
        if last and abs(word.baseline - last.baseline) < 0.5 * size and -0.5 * size < word.left - last.right < size:
            runs[-1].append(word)
        else:
            runs.append([word])
    return [_spans([word for span in row for word in span.words]) for row in in_rows(map(_untexted, runs))]


def runs_downwards(words: Sequence[Word]) -> bool:
    """As Japanese and Chinese may: upright characters, each under the one before."""
    under = sum(
        len(word.text) == 1
        and word.text > "\u2e7f"
        and abs(word.left - before.left) < 0.5 * word.style.size
        and 0 < word.baseline - before.baseline < 1.5 * word.style.size
        for before, word in pairwise(words)
    )
    return 2 * under > len(words)


def in_rows(spans: Iterable[Span]) -> list[Row]:
    rows: list[Row] = []
    anchor = None
    for span in sorted(spans, key=attrgetter("baseline")):
        if anchor and _share_a_line(anchor, span) and not any(_collide(span, other) for other in rows[-1][-8:]):
            rows[-1].append(span)
            anchor = span if span.style.size > 1.2 * anchor.style.size else anchor
        else:
            rows.append([span])
            anchor = span
    return [sorted(row, key=attrgetter("left")) for row in rows]


def _share_a_line(upper: Span, lower: Span) -> bool:
    small, large = sorted((upper.style.size, lower.style.size))
    return lower.baseline - upper.baseline < _SAME_LINE * min(large, 1.6 * small)


def _collide(one: Span, other: Span) -> bool:
    """Text printed over other text would be shuffled into it."""
    return min(one.right, other.right) - max(one.left, other.left) > 2 * max(one.style.size, other.style.size)


def _without_leaders(words: Sequence[Word]) -> list[Word]:
    """The dots that lead to a page number or an amount are a gap, and each would cost a token."""
    kept: list[Word] = []
    dots: list[Word] = []
    for word in words:
        if word.text == ".":
            dots.append(word)
        elif not _LEADER.fullmatch(word.text):
            kept += [*dots, word] if len(dots) < 5 else [word]
            dots = []
    return kept + dots if len(dots) < 5 else kept


def _spans(words: list[Word]) -> Row:
    words.sort(key=attrgetter("left"))
    groups = [[words[0]]]
    for before, word in pairwise(words):
        if _stand_apart(before, word):
            groups.append([word])
        else:
            groups[-1].append(word)
    return [span_of(group) for group in groups]


def _stand_apart(before: Word, word: Word) -> bool:
    if word.is_stretched:
        return False
    gap = (word.left - before.right) / max(before.style.size, word.style.size)
    if len(word.text) == 1 and word.text in CURRENCIES and is_figure(before.text):
        # It opens the next cell, unless it closes this one, as in "12,50 €".
        return gap > _GAP_BETWEEN_FIGURES or (word.text == "$" and before.text[-3:-2] != ",")
    return gap > _WIDE_GAP or (gap > _GAP_BETWEEN_FIGURES and is_figure(before.text) and is_figure(word.text))


def span_of(words: list[Word]) -> Span:
    span = _untexted(words)
    pieces, before = [words[0].text], words[0]
    for word in words[1:]:
        pieces += (_between(before, word), word.text)
        before = before if word.right < before.right and len(word.text) == 1 else word  # an accent lies within its word
    span.text = "".join(pieces)
    if not span.text.isascii():
        span.text = bidi.as_typed(span.text).translate(_SYMBOL_BULLETS)
    return span


def _between(before: Word, word: Word) -> str:
    size = max(before.style.size, word.style.size)
    if word.left - before.right > _NO_GAP * size:
        return " "
    if before.text[-1].isdigit() and word.text[0].isdigit() and before.baseline - word.baseline > 0.2 * size:
        if word.left < before.right - 0.2 * size:
            return " "  # above it, as in a fraction
        return "^"  # a footnote's mark or a power must not become one more digit
    later = word if word.order > before.order else before
    is_mark = before.baseline < word.baseline - 0.2 * size and len(word.text) > 2
    if word.text[0].isupper() and word.text[1:2].islower() and before.text[-1].isalnum():
        return " "
    # A slanted letter's box reaches over the gap, and in a text layer made by OCR words may overlap.
    overhangs = before.style.is_italic or word.style.is_italic or before.text[-1] + word.text[0] == "fj"
    is_unsure = overhangs or word.left - before.right < -0.3 * size
    return (
        " "
        if later.follows_space or is_mark or (is_unsure and word.text[0].isalnum() and before.text[-1] != "(")
        else ""
    )


def _untexted(words: list[Word]) -> Span:
    style = usual_style(words)
    typical = [word for word in words if word.style.size == style.size]
    right, order = max(word.right for word in words), min(word.order for word in words)
    return Span(words, "", words[0].left, right, typical[len(typical) // 2].baseline, style, order)


def usual_style(words: Sequence[Word]) -> Style:
    """The size of most letters. It is bold or italic only if nearly all of them are."""
    first = words[0].style
    if all(word.style == first for word in words):
        return first
    sizes = Counter[float]()
    for word in words:
        sizes[word.style.size] += len(word.text)
    wordy = [word.style for word in words if len(word.text) > 2 or word.text.isalpha()] or [first]
    is_bold, is_italic = all(style.is_bold for style in wordy), all(style.is_italic for style in wordy)
    return Style(sizes.most_common(1)[0][0], is_bold, is_italic)


def whole(row: Row) -> Span:
    return row[0] if len(row) == 1 else span_of([word for span in row for word in span.words])
