"""Lines to paragraphs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from wellread.ingest.readers.pdf import bidi
from wellread.ingest.readers.pdf.lines import usual_style
from wellread.ingest.readers.pdf.shapes import SPLIT, Box, Paragraph, Span

BULLETS = "•◦▪■□●○‣·∙►▶➢✓"
_LIST_ITEM = re.compile(rf"[{BULLETS}]|[-–*] |\(?(?:\d{{1,2}}|[a-z]|[ivx]{{2,4}})[.)] |\[\d+\] ")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_SENTENCE_END = re.compile(r"[.!?:;。！？؟][\"'”’)\]]*$")
_PARAGRAPH_GAP = 1.25  # times the usual distance between lines


def joined(lines: Iterable[str]) -> str:
    """Lines that were wrapped, as one."""
    pieces: list[str] = []
    for line in filter(None, lines):
        if pieces:
            pieces[-1] = _leading_to(pieces[-1], line)
        pieces.append(line)
    return "".join(pieces)


def _leading_to(line: str, following: str) -> str:
    if line[-1] == "\xad":
        return line[:-1]
    if ends_in_a_hyphen(line) and following[0].isalnum():
        # Only a lower-case letter can go on with a word: "COVID-19" and "Lucene-BM25" keep their hyphens.
        is_one_word = line[-2].isalpha() and (following[0].islower() or (line[-3:] + following[:2]).isupper())
        return line[:-1] + SPLIT if is_one_word else line
    return line if _UNSPACED.fullmatch(line[-1] + following[0]) else line + " "


def ends_in_a_hyphen(line: str) -> bool:
    return len(line) > 1 and line[-1] in "-\u2010\xad" and line[-2].isalnum()


def runs_on(earlier: Paragraph, later: Paragraph) -> bool:
    """Whether one sentence goes from the foot of a column to the head of the next."""
    if not earlier.style or not later.style or abs(earlier.style.size - later.style.size) > 0.5:
        return False
    is_open = len(earlier.text) > 30 and not _SENTENCE_END.search(earlier.text[-6:])
    return (is_open or ends_in_a_hyphen(earlier.text)) and later.text[0].islower() and not _LIST_ITEM.match(later.text)


def paragraphs_of(lines: Sequence[Span], left: float, right: float) -> Iterator[Paragraph]:
    """`left` and `right` are the edges of the column that the lines stand in."""
    drops = sorted((below.baseline - above.baseline) / below.style.size for above, below in pairwise(lines))
    wrapped = sorted(
        (below.baseline - above.baseline) / below.style.size
        for above, below in pairwise(lines)
        if below.text[0].islower() and not _SENTENCE_END.search(above.text[-6:]) and _is_full(above, below, left, right)
    )
    usual = min(wrapped[len(wrapped) // 2], 2.6) if wrapped else min(drops[len(drops) // 4], 1.6) if drops else 0
    start = 0
    for end in range(1, len(lines) + 1):
        if end == len(lines) or _begins_anew(lines[end - 1], lines[end], max(usual, 1.1), left, right):
            yield _paragraph(lines[start:end], left, right)
            start = end


def _is_full(line: Span, following: Span, left: float, right: float) -> bool:
    """Whether the next line's first word would not have fitted."""
    if bidi.runs_leftwards(line.text):
        word, room = following.words[-1], line.left - left
    else:
        word, room = following.words[0], right - line.right
    return room < word.right - word.left + max(1.5 * line.style.size, 0.08 * (right - left))


def _begins_anew(above: Span, line: Span, usual: float, left: float, right: float) -> bool:
    size = max(above.style.size, line.style.size)
    drop = (line.baseline - above.baseline) / size
    is_mid_sentence = line.text[0].islower() and not _SENTENCE_END.search(above.text[-6:])
    is_double_spaced = is_mid_sentence and drop < 2.9 and len(above.words) > 7 and _is_full(above, line, left, right)
    if drop > usual * (1.6 if is_mid_sentence else _PARAGRAPH_GAP) and not is_double_spaced:
        return True
    if is_mid_sentence and size < 1.3 * min(above.style.size, line.style.size):
        return False
    if abs(above.style.size - line.style.size) > 0.08 * size:
        return True
    is_full = _is_full(above, line, left, right)
    if above.style[1:] != line.style[1:]:
        return not is_full or bool(_SENTENCE_END.search(above.text[-6:])) or above.style.is_bold
    if above.style.is_bold and not is_full and line.text[0] + line.text[-1] == "()":
        return True  # a note under a title
    is_indented = 0.8 * size < line.left - above.left < 5 * size and not _LIST_ITEM.match(above.text)
    return is_indented and bool(_SENTENCE_END.search(above.text[-6:]))


def _paragraph(lines: Sequence[Span], left: float, right: float) -> Paragraph:
    groups, own = [[lines[0].text]], (min(line.left for line in lines), max(line.right for line in lines))
    for above, line in pairwise(lines):
        is_narrow = len(lines) > 3 and _is_full(above, line, *own)  # as beside a picture
        is_wrapped = _is_full(above, line, left, right) or (
            line.text[0].islower() and (is_narrow or ends_in_a_hyphen(above.text))
        )
        is_item = _LIST_ITEM.match(line.text) and (line.text[0] in BULLETS or _SENTENCE_END.search(above.text[-6:]))
        if is_wrapped and not is_item:
            groups[-1].append(line.text)
        else:
            groups.append([line.text])
    box = Box(
        min(line.left for line in lines), lines[0].box.top, max(line.right for line in lines), lines[-1].box.bottom
    )
    style = usual_style([word for line in lines for word in line.words])
    is_centred = box.left - left > 2 * style.size and abs(box.left - left - right + box.right) < 0.1 * (right - left)
    return Paragraph("\n".join(map(joined, groups)), box, style, len(lines), is_centred)
