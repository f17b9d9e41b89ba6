"""A page's text layer as words, each with its place and type."""

import ctypes
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.ingest.readers.pdf import bidi
from wellread.ingest.readers.pdf.shapes import SPLIT, Box, Style, Word

SLANTED = 4  # in place of a number of quarter turns
_MOST_SKEW = 0.12  # of a quarter turn
_TOKEN = re.compile(rf"\.{{4,}}|…{{2,}}|_{{4,}}|(?:(?!\.{{4}}|…{{2}}|_{{4}})[^\s{SPLIT}])+{SPLIT}?|{SPLIT}")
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

    def words(self) -> dict[int, list[Word]]:
        """By the quarter turns, anticlockwise, that their text makes on the unrotated page."""
        found, characters = defaultdict(list), self._characters
        has_right_to_left = bool(bidi.RIGHT_TO_LEFT.search(characters))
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
                found[turns].append(Word(text, first.left, last.right, baseline, style, start, follows_space))
            else:
                found[turns] += self._glyph_by_glyph(start, end, turns, follows_space)
        return found

    def _follows_space(self, index: int) -> bool:
        """A real one. pdfium makes up spaces and line breaks, also where a word is only drawn in two parts."""
        index -= 3 if self._characters[index - 2 : index] == "\r\n" else 1
        is_space = index >= 0 and self._characters[index].isspace()
        return is_space and pdfium.FPDFText_IsGenerated(self._layer, index) != 1

    def _glyph_by_glyph(self, start: int, end: int, turns: int, follows_space: bool) -> Iterator[Word]:
        """pdfium's word may hold a footnote's mark, text from elsewhere on the page, or right-to-left letters."""
        while start < end:
            style, baseline, boxes = self._setting(start)[1], self._baseline(start, turns), [self._box(start, turns)]
            for index in range(start + 1, end):
                box = self._box(index, turns)
                apart = max(
                    box.left - max(each.right for each in boxes[-9:]), min(b.left for b in boxes[-9:]) - box.right
                )
                is_on_the_line = abs(self._baseline(index, turns) - baseline) < 0.2 * style.size
                is_mark = unicodedata.category(self._characters[index])[0] == "M"
                if not is_mark and (apart > 0.6 * style.size or not is_on_the_line):
                    break
                boxes.append(box)
            text = self._characters[start : start + len(boxes)]
            if bidi.RIGHT_TO_LEFT.search(text) or boxes[-1].right <= boxes[0].left + 0.1:
                text = bidi.as_seen(text, boxes)
            left, right = min(box.left for box in boxes), max(box.right for box in boxes)
            yield Word(_paired(text), left, right, baseline, style, start, follows_space)
            start, follows_space = start + len(boxes), False

    def _setting(self, index: int) -> tuple[int, Style]:
        matrix = self._matrix
        pdfium.FPDFText_GetMatrix(self._layer, index, matrix)
        stated = pdfium.FPDFText_GetFontSize(self._layer, index)
        a, b = matrix.a, matrix.b
        size = abs(stated * (a * matrix.d - b * matrix.c)) / (math.hypot(a, b) or 1)
        if not math.isfinite(size):
            return SLANTED, Style(1)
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
        return turns, Style(max(round(size, 1), 1), *self._faces[font])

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
