"""Justified text. In a narrow column its spaces grow wider than a table's gaps, but on each line they are equal."""

from collections.abc import Sequence
from itertools import pairwise

from wellread.ingest.readers.pdf.shapes import Word

# In ems.
_WIDE, _WIDEST, _EQUAL = 0.7, 10, 0.04


def mark_stretched_spaces(words: Sequence[Word]) -> None:
    lines: list[list[Word]] = []
    for word in words:
        last = lines[-1][-1] if lines else None
        if last and abs(word.baseline - last.baseline) < 0.3 * word.style.size and word.left > last.left:
            lines[-1].append(word)
        else:
            lines.append([word])
    for line in lines:
        _mark_equal_spaces(line)
    # A line of two words has one space, so its edges must be those of the justified line beside it.
    for line, beside in (*pairwise(lines), *pairwise(reversed(lines))):
        if len(line) == 2 and len(beside) > 1 and _WIDE < _gap(*line) < _WIDEST and _is_prose(line):
            is_flush = abs(line[0].left - beside[0].left) < 1 and abs(line[1].right - beside[-1].right) < 1
            if is_flush and all(word.is_stretched or _gap(before, word) < _WIDE for before, word in pairwise(beside)):
                line[1].is_stretched = True


def _gap(before: Word, word: Word) -> float:
    return (word.left - before.right) / word.style.size


def _is_prose(words: Sequence[Word]) -> bool:
    """Cells that repeat, as in "yes no yes", are evenly spaced as well."""
    texts = {word.text for word in words}
    return len(texts) == len(words) and any(text.islower() for text in texts) and sum(t[0].isalpha() for t in texts) > 1


def _mark_equal_spaces(line: list[Word]) -> None:
    gaps = [_gap(before, word) for before, word in pairwise(line)]
    wide = [index for index, gap in enumerate(gaps) if _WIDE < gap < _WIDEST]
    is_even = len(wide) == len(gaps) > 1 and max(gaps) - min(gaps) < 3 * _EQUAL
    if is_even and len({word.text for word in line}) > 2 and sum(word.text.islower() for word in line) > len(line) / 3:
        for word in line[1:]:
            word.is_stretched = True
    for index in wide:
        for other in (index - 1, index + 1):
            if 0 <= other < len(gaps) and _is_prose(line[min(index, other) : max(index, other) + 2]):
                # TeX widens the space after punctuation still further.
                is_wider = line[index].text[-1] in ".,;:?!" and 0.45 < gaps[other] < gaps[index] < min(
                    3 * gaps[other], 2
                )
                line[index + 1].is_stretched |= is_wider or abs(gaps[index] - gaps[other]) < _EQUAL
