"""Pages whose text layer is missing, garbled or the work of poor OCR, and so need OCR."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import pypdfium2

from wellread.errors import UnreadableError
from wellread.ingest.readers.pdf import ocr_layers
from wellread.ingest.readers.pdf.drawings import Drawings, drawings_of
from wellread.ingest.readers.pdf.shapes import Box
from wellread.ingest.readers.pdf.words import TextLayer
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.table_heads import Rows

if TYPE_CHECKING:
    from PIL.Image import Image

_PAGE_NUMBER, _STAMP, LITTLE_TEXT = 20, 80, 600  # characters; the last is as long as an archive's notice in the margin
_DPI, _MOST_PIXELS, _LONGEST_SIDE = 300, 20_000_000, 20_000
_CHECKED_EVERY = 25  # of the pages with an OCR layer that looks sound
_PASTED = 0.3  # of the page
_OUTLINED_TEXT = 300  # segments of paths, which is a few words
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
_UNNAMED_IN_A_WORD = re.compile("[a-z]\ufffd[a-z]{2}")
_WRONG_CODE_PAGE = re.compile("[\xc0-\xff]{4,}")  # as Cyrillic looks through a Latin font
_SPOKEN_WORD = re.compile(r"\W*[A-Z]?[a-z]*[aeiouy][a-z]*\W*")


class Scanner:
    """Reads such pages, and keeps what the user should know of them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._doubts = defaultdict[str, list[int]](list)  # each has "{}" for its pages
        self._obstacle: str | None = None
        self._trusted_pages = 0  # how many more OCR layers pass unchecked

    @staticmethod
    def is_garbled(layer: TextLayer) -> bool:
        return _garbled_share(layer) > 0.25

    @staticmethod
    def is_beyond_use(layer: TextLayer) -> bool:
        return _garbled_share(layer) > 0.6

    @staticmethod
    def is_scan(page: pypdfium2.PdfPage, layer: TextLayer, drawings: Drawings) -> bool:
        characters, covered = (
            len("".join(layer.text.split())),
            drawings.picture_area / (math.prod(page.get_size()) or 1),
        )
        if not characters:
            return covered > 0.002 or drawings.segments > _OUTLINED_TEXT
        if characters < _PAGE_NUMBER:
            return covered > 0.3
        return covered > 0.6 and (layer.is_only_in_the_margins() or (characters < _STAMP and not layer.is_hidden()))

    def recognise(self, page: pypdfium2.PdfPage, number: int, text: str, *, is_garbled: bool) -> list[str | Rows]:
        if not is_garbled and _is_blank(page):
            return []
        fault = "the text on {} is garbled" if is_garbled else "no text on {}"
        fault = "only a picture and a few words on {}" if text.strip() and not is_garbled else fault
        return self._read(page, number, fault, is_needed=is_garbled or not text.strip())

    def recognise_again(self, page: pypdfium2.PdfPage, number: int, layer: TextLayer) -> list[str | Rows]:
        """A reading to replace a poor OCR layer. Errors such as "rn" for "m" show only beside a second reading."""
        is_poor = ocr_layers.is_misshapen(layer.text)
        if not (is_poor or layer.is_hidden()) or len(layer.text.split()) < ocr_layers.FEWEST_WORDS:
            return []
        if self._trusted_pages and not is_poor:
            self._trusted_pages -= 1
            return []
        if drawings_of(page).picture_area < 0.6 * math.prod(page.get_size()):
            return []
        from wellread.ingest.readers import ocr

        poor = "the text that an earlier OCR left on {} is full of errors"
        if obstacle := ocr.obstacle(self._source):
            if is_poor:
                self._doubts[f"{poor}; {obstacle}"].append(number)
            return []
        found = ocr.recognise(self._source, *_for_ocr(page))
        cells = (
            [each] if isinstance(each, str) else [cell for row in each for cell in row] for each in found.paragraphs
        )
        reading = " ".join(text for each in cells for text in each)
        is_whole = 2 * len("".join(reading.split())) > len("".join(layer.text.split()))
        shared = ocr_layers.shared(layer.text, reading)
        # An unsure reading that shares next to nothing is of a script that Tesseract lacks.
        differs = is_whole and shared < ocr_layers.LEAST_SHARED and (shared > 0.2 or not found.is_doubtful)
        is_better = differs and (not found.is_doubtful or (is_poor and not ocr_layers.is_misshapen(reading)))
        self._trusted_pages = 0 if differs else _CHECKED_EVERY - 1
        remedy = "check the text, scan it again more sharply, or install its language for Tesseract"
        if is_better and found.is_doubtful:
            self._doubts[f"{poor}, and a new OCR, which replaced it, was unsure too; {remedy}"].append(number)
        elif is_poor and not is_better and (found.is_doubtful or not is_whole):
            self._doubts[f"{poor}, and a new OCR did no better; {remedy}"].append(number)
        elif differs and not is_better:
            self._doubts[f"a new OCR did not confirm the text that an earlier one left on {{}}; {remedy}"].append(
                number
            )
        return found.paragraphs if is_better else []

    def recognise_pasted(
        self, page: pypdfium2.PdfPage, text_page: pypdfium2.PdfTextPage, number: int, box: Box
    ) -> list[str | Rows]:
        """A scan between a heading and a caption. A picture with text over it is a background, or was read before."""
        from wellread.ingest.readers.image import looks_written

        left, bottom, right, top = page.get_bbox()
        box = Box(max(box.left, left), max(box.top, -top), min(box.right, right), min(box.bottom, -bottom))
        if min(box.right - box.left, box.bottom - box.top) < 72 or box.area() < _PASTED * math.prod(page.get_size()):
            return []
        is_overprinted = text_page.get_text_bounded(box.left + 3, -box.bottom + 3, box.right - 3, -box.top - 3).strip()
        if is_overprinted or not looks_written(_picture(page, 1200 / max(*page.get_size(), 1), box)):
            return []
        return self._read(page, number, "a picture on {} may hold text", box=box)

    def _read(
        self, page: pypdfium2.PdfPage, number: int, fault: str, *, is_needed: bool = False, box: Box | None = None
    ) -> list[str | Rows]:
        from wellread.ingest.readers import ocr

        if obstacle := ocr.obstacle(self._source):
            self._obstacle = obstacle
            self._doubts[f"{fault}; {obstacle}"].append(number)
            return []
        found = ocr.recognise(self._source, *_for_ocr(page, box))
        if found.paragraphs and found.is_doubtful:
            self._doubts["OCR was unsure of {}; check the text, or scan it again more sharply"].append(number)
        elif found.is_doubtful:
            remedy = "scan it again more sharply, or install its language for Tesseract"
            self._doubts[f"OCR could not read the writing on {{}}; {remedy}"].append(number)
        elif not found.paragraphs and is_needed:
            self._doubts[f"{fault}, and OCR found nothing to read there"].append(number)
        return found.paragraphs

    def note_unnamed_letters(self, number: int, text: str) -> None:
        if _UNNAMED_IN_A_WORD.search(text):
            self._doubts["a font on {} does not name some letters, which were read as \ufffd"].append(number)

    def warnings(self) -> list[str]:
        return [doubt.replace("{}", named_pages(numbers), 1) for doubt, numbers in self._doubts.items()]

    def refusal(self) -> UnreadableError:
        """For a file in which nothing was read."""
        if self._obstacle:
            return UnreadableError(f"no page has any text that can be read; {self._obstacle}")
        cause = "no page has any text, even to OCR" if self._doubts else "no page has any text"
        return UnreadableError(f"{cause}; if it should have some, export or scan it again")


def _garbled_share(layer: TextLayer) -> float:
    words = layer.text.split()
    if not (length := sum(map(len, words))):
        return 0
    if length > 20 and layer.unmapped_share() > 0.5:
        # Old TeX fonts name no letters either, but their codes are ASCII, and so make words.
        longer = [word for word in words if len(word) > 2 and not re.fullmatch(r"[\d.,]+", word)]
        if sum(bool(_SPOKEN_WORD.fullmatch(word[:40])) for word in longer) < 0.3 * len(longer):
            return 1
    # A symbol that stands alone is a bullet or a tick.
    text = " ".join(word for word in words if len(word) > 1) if any(map(str.isalpha, layer.text)) else layer.text
    return (len(_NO_LETTER.findall(text)) + sum(map(len, _WRONG_CODE_PAGE.findall(text)))) / length


def _for_ocr(page: pypdfium2.PdfPage, box: Box | None = None) -> "tuple[Image, int]":
    """The picture, and its dots an inch."""
    width, height = page.get_size()
    scale = min(_DPI / 72, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    return _picture(page, scale, box), max(round(72 * scale), 1)


def _picture(page: pypdfium2.PdfPage, scale: float, box: Box | None = None) -> "Image":
    with closing(page.render(scale=scale, grayscale=True, may_draw_forms=False)) as bitmap:
        picture: Image = bitmap.to_pil().copy()
        if not box:
            return picture
        place = bitmap.get_posconv(page).to_bitmap
        xs, ys = zip(place(box.left, -box.top), place(box.right, -box.bottom), strict=True)
    return picture.crop((max(min(xs), 0), max(min(ys), 0), min(max(xs), picture.width), min(max(ys), picture.height)))


def _is_blank(page: pypdfium2.PdfPage) -> bool:
    """As the back of a sheet is, in a scan of both sides."""
    shades = _picture(page, 600 / max(*page.get_size(), 1)).histogram()
    paper = shades.index(max(shades))
    return sum(count for shade, count in enumerate(shades) if abs(shade - paper) > 40) < 8


def named_pages(numbers: Sequence[int]) -> str:
    """As in "pages 2, 5-9"."""
    present = set(numbers)
    runs = zip((n for n in numbers if n - 1 not in present), (n for n in numbers if n + 1 not in present), strict=True)
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"page {listed}" if len(numbers) == 1 else f"pages {listed}"
