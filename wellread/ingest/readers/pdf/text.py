"""From pdfium's glyphs to words, then to spans and rows, then to paragraphs."""

import ctypes
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.ingest.boxes import TICKED, UNCHOSEN, UNTICKED
from wellread.ingest.readers.pdf.model import (
    CURRENCIES,
    RIGHT_TO_LEFT,
    SPLIT,
    Box,
    FontStyle,
    PdfParagraph,
    PdfWord,
    Row,
    Span,
    as_seen,
    as_typed,
    is_figure,
    runs_leftwards,
)
from wellread.ingest.struck import END, struck

SLANTED = 4  # in place of a number of quarter turns
_MOST_SKEW = 0.12  # of a quarter turn
_TOKEN = re.compile(rf"\.{{4,}}|…{{2,}}|_{{4,}}|(?:(?!\.{{4}}|…{{2}}|_{{4}})[^\s{SPLIT}])+{SPLIT}?|{SPLIT}")
_BRACKET = re.compile(r"[()\[\]]")
_HYPHEN = re.compile("[\x02\ufffe]")
# Old TeX fonts give only a ligature's place in the font, and macOS takes that of "ff" for an arrow.
_TEX_LIGATURES = dict(zip("\x0b\x0c\x0e\x0f\x1b\x1c\x1d\x1e\x1f↵", "ﬀﬁﬃﬄﬀﬁﬂﬃﬄﬀ", strict=True))
_TEX_LIGATURE = re.compile("[\x0b\x0c\x0e\x0f\x1b-\x1f](?=[a-z]{2})|(?<=[A-Za-z])↵|(?<=[a-z])[\x0b\x1b]")
_BOLD = re.compile(rb"(?i)bold|black|heavy|demi|-medi(?:ital)?$|(?:cm|sf|ec)(?:ss)?bx|[-.,]bd?i?$")
_ITALIC = re.compile(rb"(?i)ital|obli|cmti|-it$")
_ITALIC_FLAG, _BOLD_FLAG = 1 << 6, 1 << 18


class TextLayer:
    def __init__(self, layer: pypdfium2.PdfTextPage) -> None:
        self._page_text, self._layer = layer, layer.raw
        self._rectangle, self._matrix = pdfium.FS_RECTF(), pdfium.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._name, self._flags = ctypes.create_string_buffer(256), ctypes.c_int()
        self._faces: dict[tuple[bytes, int], tuple[bool, bool]] = {}
        count = layer.count_chars()
        self._characters: str = layer.get_text_range(errors="replace") if count > 0 else ""
        if len(self._characters) != count:  # pdfium left some out, so places in the text are not those of its glyphs
            codes = (pdfium.FPDFText_GetUnicode(self._layer, index) for index in range(count))
            self._characters = "".join(chr(code) if 0 < code <= 0x10FFFF else "\ufffd" for code in codes)
        self._characters = _TEX_LIGATURE.sub(
            lambda code: _TEX_LIGATURES[code[0]], _HYPHEN.sub(self._hyphen, self._characters)
        )
        self.text = _paired(self._characters)

    def _hyphen(self, mark: re.Match[str]) -> str:
        """pdfium has one mark both for a hyphen that ends a line and for a glyph that has no letter."""
        return SPLIT if pdfium.FPDFText_IsHyphen(self._layer, mark.start()) == 1 else "\ufffd"

    def unmapped_share(self) -> float:
        """Of the glyphs, those whose font does not say which letter they are. pdfium then gives the glyph's code."""
        sample = range(0, len(self._characters), len(self._characters) // 50 + 1)
        return sum(pdfium.FPDFText_HasUnicodeMapError(self._layer, index) == 1 for index in sample) / (len(sample) or 1)

    def is_only_in_the_margins(self) -> bool:
        left, bottom, right, top = self._page_text.page.get_bbox()
        across, down = 0.1 * (right - left), 0.1 * (top - bottom)
        return not self._page_text.get_text_bounded(left + across, bottom + down, right - across, top - down).strip()

    def is_hidden(self) -> bool:
        """As the text is that OCR puts behind a scan."""
        middle = re.compile(r"\w").search(self._characters, len(self._characters) // 2)
        drawn = pdfium.FPDFText_GetTextObject(self._layer, middle.start()) if middle else None
        return bool(drawn) and pdfium.FPDFTextObj_GetTextRenderMode(drawn) == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE

    def words(self) -> dict[int, list[PdfWord]]:
        """By the quarter turns, anticlockwise, that their text makes on the unrotated page."""
        found, characters = defaultdict(list), self._characters
        has_right_to_left = bool(RIGHT_TO_LEFT.search(characters))
        for token in _TOKEN.finditer(characters):
            start, end = token.span()
            turns, style = self._setting(start)
            first, baseline = self._box(start, turns), self._baseline(start, turns)
            # pdfium moves spaces about when it reorders a right-to-left line.
            follows_space = not has_right_to_left and self._follows_space(start)
            last = self._box(end - 1, turns) if end - start > 1 else first
            is_plain = (
                abs(last.bottom - first.bottom) < 0.15 * style.size
                and first.left <= last.left <= first.left + (end - start - 0.5) * style.size
            )
            if turns == SLANTED or (is_plain and not has_right_to_left):
                text = _paired(token[0])
                found[turns].append(PdfWord(text, first.left, last.right, baseline, style, start, follows_space))
            else:
                found[turns] += self._glyph_by_glyph(start, end, turns, follows_space)
        if has_right_to_left and runs_leftwards(characters):
            for word in (word for own in found.values() for word in own):
                word.is_on_a_leftward_page = True
        return found

    def middles(self, word: PdfWord, turns: int) -> list[tuple[float, int]]:
        """For each of its characters, where it is along the line, and its place in the stream."""
        boxes = ((self._box(index, turns), index) for index in range(word.order, word.order + len(word.text)))
        return [((box.left + box.right) / 2, index) for box, index in boxes]

    def marked(self, glyphs: set[int]) -> str:
        """The text, with these glyphs struck."""
        runs = groupby(enumerate(self._characters), lambda each: each[0] in glyphs)
        return "".join((struck if is_struck else str)(_paired("".join(c for _, c in run))) for is_struck, run in runs)

    def _follows_space(self, index: int) -> bool:
        """A real one. pdfium makes up spaces and line breaks, also where a word is only drawn in two parts."""
        index -= 3 if self._characters[index - 2 : index] == "\r\n" else 1
        is_space = index >= 0 and self._characters[index].isspace()
        return is_space and pdfium.FPDFText_IsGenerated(self._layer, index) != 1

    def _glyph_by_glyph(self, start: int, end: int, turns: int, follows_space: bool) -> Iterator[PdfWord]:
        """pdfium's word may hold a footnote's mark, text from elsewhere on the page, or right-to-left letters."""
        # pdfium may move the space beside a mirrored bracket, and gives that bracket the box of its ink.
        has_bracket = RIGHT_TO_LEFT.search(self._characters, max(start - 3, 0), end + 3) and _BRACKET.search(
            self._characters, start, end
        )
        widest_gap = 0.25 if has_bracket else 0.6
        while start < end:
            style, baseline, boxes = self._setting(start)[1], self._baseline(start, turns), [self._box(start, turns)]
            for index in range(start + 1, end):
                box = self._box(index, turns)
                apart = max(
                    box.left - max(each.right for each in boxes[-9:]), min(b.left for b in boxes[-9:]) - box.right
                )
                is_on_the_line = abs(self._baseline(index, turns) - baseline) < 0.2 * style.size
                is_mark = unicodedata.category(self._characters[index])[0] == "M"
                if not is_mark and (apart > widest_gap * style.size or not is_on_the_line):
                    break
                boxes.append(box)
            text = self._characters[start : start + len(boxes)]
            if RIGHT_TO_LEFT.search(text) or boxes[-1].right <= boxes[0].left + 0.1:
                text = as_seen(text, boxes)
            left, right = min(box.left for box in boxes), max(box.right for box in boxes)
            yield PdfWord(_paired(text), left, right, baseline, style, start, follows_space)
            start, follows_space = start + len(boxes), False

    def _setting(self, index: int) -> tuple[int, FontStyle]:
        matrix = self._matrix
        pdfium.FPDFText_GetMatrix(self._layer, index, matrix)
        stated = pdfium.FPDFText_GetFontSize(self._layer, index)
        a, b = matrix.a, matrix.b
        size = abs(stated * (a * matrix.d - b * matrix.c)) / (math.hypot(a, b) or 1)
        if not math.isfinite(size):
            return SLANTED, FontStyle(1)
        angle = math.atan2(b, a) / (math.pi / 2) + (2 if stated < 0 else 0)
        turns = round(angle) % 4 if abs(angle - round(angle)) < _MOST_SKEW else SLANTED
        if not 2 < size < 100:  # a font that draws its own glyphs may do so at any scale
            box = self._box(index, turns)
            size = size if 0.3 * size < box.bottom - box.top < 2 * size else 1.4 * (box.bottom - box.top)
        pdfium.FPDFText_GetFontInfo(self._layer, index, self._name, len(self._name), self._flags)
        name, flags = font = self._name.value, self._flags.value
        if font not in self._faces:
            is_bold = bool(_BOLD.search(name) or flags & _BOLD_FLAG)
            self._faces[font] = is_bold, bool(_ITALIC.search(name) or flags & _ITALIC_FLAG)
        return turns, FontStyle(max(round(size, 1), 1), *self._faces[font])

    def _box(self, index: int, turns: int) -> Box:
        found = self._rectangle
        pdfium.FPDFText_GetLooseCharBox(self._layer, index, found)
        box = Box(found.left, -found.top, found.right, -found.bottom)
        return box.turned(turns) if turns else box

    def _baseline(self, index: int, turns: int) -> float:
        pdfium.FPDFText_GetCharOrigin(self._layer, index, self._x, self._y)
        x, y = self._x.value, self._y.value
        return (-y, x, y, -x)[turns % 4]


def _paired(text: str) -> str:
    """pdfium gives a character beyond U+FFFF as two."""
    text = text.replace(SPLIT, "-")
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


# --- Justified text. In a narrow column its spaces grow wider than a table's gaps, but on each line they are equal.

# In ems.
_WIDE, _WIDEST, _EQUAL = 0.7, 10, 0.04


def mark_stretched_spaces(words: Sequence[PdfWord]) -> None:
    lines: list[list[PdfWord]] = []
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


def _gap(before: PdfWord, word: PdfWord) -> float:
    return (word.left - before.right) / word.style.size


def _is_prose(words: Sequence[PdfWord]) -> bool:
    """Cells that repeat, as in "yes no yes", are evenly spaced as well."""
    texts = {word.text for word in words}
    return len(texts) == len(words) and any(text.islower() for text in texts) and sum(t[0].isalpha() for t in texts) > 1


def _mark_equal_spaces(line: list[PdfWord]) -> None:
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


# --- Words to spans, and spans to rows.

# In ems.
_WIDE_GAP, _GAP_BETWEEN_FIGURES, _NO_GAP, _SAME_LINE = 0.85, 0.45, 0.1, 0.45
_LEADER = re.compile(r"\.{4,}|…{2,}|_{4,}")
_SYMBOL_BULLETS = str.maketrans(dict.fromkeys("\uf0b7\uf0a7\uf0d8\uf076\uf06e\uf0fc", "•"))


def rows_of(words: Sequence[PdfWord]) -> list[Row]:
    """From the top. Words that follow each other in the stream stay on one line, even if it is askew."""
    runs: list[list[PdfWord]] = []
    mark_stretched_spaces(words)
    for word in _without_leaders(words):
        last = runs[-1][-1] if runs else None
        size = max(word.style.size, last.style.size) if last else 0
        if last and abs(word.baseline - last.baseline) < 0.5 * size and -0.5 * size < word.left - last.right < size:
            runs[-1].append(word)
        else:
            runs.append([word])
    return [_spans([word for span in row for word in span.words]) for row in in_rows(map(_untexted, runs))]


def runs_downwards(words: Sequence[PdfWord]) -> bool:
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


def _without_leaders(words: Sequence[PdfWord]) -> list[PdfWord]:
    """The dots that lead to a page number or an amount are a gap, and each would cost a token."""
    kept: list[PdfWord] = []
    dots: list[PdfWord] = []
    for word in words:
        if word.text == ".":
            dots.append(word)
        elif not _LEADER.fullmatch(word.text):
            kept += [*dots, word] if len(dots) < 5 else [word]
            dots = []
    return kept + dots if len(dots) < 5 else kept


def _spans(words: list[PdfWord]) -> Row:
    words.sort(key=attrgetter("left"))
    groups = [[words[0]]]
    for before, word in pairwise(words):
        if _stand_apart(before, word):
            groups.append([word])
        else:
            groups[-1].append(word)
    return [span_of(group) for group in groups]


def _stand_apart(before: PdfWord, word: PdfWord) -> bool:
    if word.is_stretched:
        return False
    gap = (word.left - before.right) / max(before.style.size, word.style.size)
    if len(word.text) == 1 and word.text in CURRENCIES and is_figure(before.text):
        # It opens the next cell, unless it closes this one, as in "12,50 €".
        return gap > _GAP_BETWEEN_FIGURES or (word.text == "$" and before.text[-3:-2] != ",")
    return gap > _WIDE_GAP or (gap > _GAP_BETWEEN_FIGURES and is_figure(before.text) and is_figure(word.text))


def span_of(words: list[PdfWord]) -> Span:
    span = _untexted(words)
    span.text = _marked_text(words) if any(word.is_struck for word in words) else _text(words)
    return span


def _marked_text(words: list[PdfWord]) -> str:
    runs = [list(run) for _, run in groupby(words, attrgetter("is_struck"))]
    pieces = []
    for before, run in zip([None, *runs], runs, strict=False):
        pieces += [_between(before[-1], run[0]) if before else "", (struck if run[0].is_struck else str)(_text(run))]
    return "".join(pieces[::-1] if runs_leftwards("".join(pieces)) else pieces)


def _text(words: list[PdfWord]) -> str:
    pieces, before = [words[0].text], words[0]
    for word in words[1:]:
        pieces += (_between(before, word), word.text)
        before = before if word.right < before.right and len(word.text) == 1 else word  # an accent lies within its word
    text = "".join(pieces)
    return (
        text
        if text.isascii()
        else as_typed(text, is_on_a_leftward_page=words[0].is_on_a_leftward_page).translate(_SYMBOL_BULLETS)
    )


def _between(before: PdfWord, word: PdfWord) -> str:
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


def _untexted(words: list[PdfWord]) -> Span:
    style = usual_style(words)
    typical = [word for word in words if word.style.size == style.size]
    right, order = max(word.right for word in words), min(word.order for word in words)
    return Span(words, "", words[0].left, right, typical[len(typical) // 2].baseline, style, order)


def usual_style(words: Sequence[PdfWord]) -> FontStyle:
    """The size of most letters. It is bold or italic only if nearly all of them are."""
    first = words[0].style
    if all(word.style == first for word in words):
        return first
    sizes = Counter[float]()
    for word in words:
        sizes[word.style.size] += len(word.text)
    wordy = [word.style for word in words if len(word.text) > 2 or word.text.isalpha()] or [first]
    is_bold, is_italic = all(style.is_bold for style in wordy), all(style.is_italic for style in wordy)
    return FontStyle(sizes.most_common(1)[0][0], is_bold, is_italic)


def whole(row: Row) -> Span:
    return row[0] if len(row) == 1 else span_of([word for span in row for word in span.words])


# --- Lines to paragraphs.

BULLETS = "•◦▪■□●○‣·∙►▶➢✓"
_ITEM_MARKS = BULLETS + TICKED + UNTICKED + UNCHOSEN + "☑"
_LIST_ITEM = re.compile(rf"[{_ITEM_MARKS}]|[-–*] |\(?(?:\d{{1,2}}|[a-z]|[ivx]{{2,4}})[.)] |\[\d+\] ")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_SENTENCE_END = re.compile(rf"[.!?:;。！？؟][\"'”’)\]{END}]*$")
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


def runs_on(earlier: PdfParagraph, later: PdfParagraph) -> bool:
    """Whether one sentence goes from the foot of a column to the head of the next."""
    if not earlier.style or not later.style or abs(earlier.style.size - later.style.size) > 0.5:
        return False
    is_open = len(earlier.text) > 30 and not _SENTENCE_END.search(earlier.text[-6:])
    return (is_open or ends_in_a_hyphen(earlier.text)) and later.text[0].islower() and not _LIST_ITEM.match(later.text)


def runs_over_the_page(earlier: PdfParagraph, later: PdfParagraph) -> bool:
    """Whether one sentence goes on from a page's last paragraph to the next page's first."""
    is_open = len(earlier.text) > 30 and not _SENTENCE_END.search(earlier.text[-6:])
    is_prose = earlier.lines > 1 or later.text[:1].islower()
    return is_open and is_prose and earlier.style == later.style is not None and not _LIST_ITEM.match(later.text)


def paragraphs_of(lines: Sequence[Span], left: float, right: float) -> Iterator[PdfParagraph]:
    """`left` and `right` are the edges of the column that the lines stand in."""
    drops = sorted((below.baseline - above.baseline) / below.style.size for above, below in pairwise(lines))
    wrapped = sorted(
        (below.baseline - above.baseline) / below.style.size
        for above, below in pairwise(lines)
        if below.text[0].islower() and not _SENTENCE_END.search(above.text[-6:]) and _is_full(above, below, left, right)
    )
    usual = min(drops[len(drops) // 4], 1.6) if drops else 0
    if wrapped:  # lines that surely belong together show the spacing best
        usual = min(wrapped[len(wrapped) // 2], 2.6)
    start = 0
    for end in range(1, len(lines) + 1):
        if end == len(lines) or _begins_anew(lines[end - 1], lines[end], max(usual, 1.1), left, right):
            yield _paragraph(lines[start:end], left, right)
            start = end


def _is_full(line: Span, following: Span, left: float, right: float) -> bool:
    """Whether the next line's first word would not have fitted."""
    if runs_leftwards(line.text):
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


def _paragraph(lines: Sequence[Span], left: float, right: float) -> PdfParagraph:
    groups, own = [[lines[0].text]], (min(line.left for line in lines), max(line.right for line in lines))
    for above, line in pairwise(lines):
        is_narrow = len(lines) > 3 and _is_full(above, line, *own)  # as beside a picture
        is_wrapped = _is_full(above, line, left, right) or (
            line.text[0].islower() and (is_narrow or ends_in_a_hyphen(above.text))
        )
        is_item = _LIST_ITEM.match(line.text) and (line.text[0] in _ITEM_MARKS or _SENTENCE_END.search(above.text[-6:]))
        if is_wrapped and not is_item:
            groups[-1].append(line.text)
        else:
            groups.append([line.text])
    box = Box(
        min(line.left for line in lines), lines[0].box.top, max(line.right for line in lines), lines[-1].box.bottom
    )
    style = usual_style([word for line in lines for word in line.words])
    is_centred = box.left - left > 2 * style.size and abs(box.left - left - right + box.right) < 0.1 * (right - left)
    return PdfParagraph("\n".join(map(joined, groups)), box, style, len(lines), is_centred)
