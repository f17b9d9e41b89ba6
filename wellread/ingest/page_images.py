"""A page of a PDF or of a picture as an image, and where words stand on it. This runs in a parser's process."""

import ctypes
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wellread.errors import UnreadableError
from wellread.ingest.locating import QuotedWords, locate

if TYPE_CHECKING:
    import pypdfium2

WIDTH, LONGEST_SIDE = 1700, 4000  # pixels
MEDIA_TYPE = "image/webp"
Rectangle = tuple[int, int, int, int]  # left, top, right and bottom


@dataclass(frozen=True)
class PageLayout:
    """In pixels of the page's image. `pages` counts those of the file."""

    pages: int
    width: int
    height: int
    highlights: list[Rectangle]


def layout_of(reader: str, number: int, quotation: QuotedWords | None, data: bytes) -> PageLayout:
    """A number past the end gives the last page."""
    if reader != "pdf":
        from wellread.ingest.readers.image import as_seen

        picture, count = as_seen(data, number, (WIDTH, LONGEST_SIDE))
        return PageLayout(count, *picture.size, [])
    with _pdf_page(data, number) as (page, count):
        size = _size_of(page)
        return PageLayout(count, *size, _highlights(page, size, quotation) if quotation else [])


def image_of(reader: str, number: int, data: bytes) -> bytes | None:
    """None if there is no such page. It is always encoded anew, so a browser never gets the file's own bytes."""
    if reader == "pdf":
        with _pdf_page(data, number) as (page, count):
            picture = page.render(scale=_size_of(page)[0] / page.get_width()).to_pil()
    else:
        from wellread.ingest.readers.image import as_seen

        picture, count = as_seen(data, number, (WIDTH, LONGEST_SIDE))
    picture.save(encoded := io.BytesIO(), "WEBP", quality=85, method=0)
    return encoded.getvalue() if number <= count else None


@contextmanager
def _pdf_page(data: bytes, number: int) -> Iterator[tuple["pypdfium2.PdfPage", int]]:
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(data)) as pdf:
            pdf.init_forms()  # or filled fields stay blank
            yield pdf[min(number, len(pdf)) - 1], len(pdf)
    except pypdfium2.PdfiumError as error:
        raise UnreadableError("the page is damaged") from error


def _size_of(page: "pypdfium2.PdfPage") -> tuple[int, int]:
    """As it is shown: cropped and rotated."""
    width, height = page.get_size()
    scale = min(WIDTH / width, LONGEST_SIDE / height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _highlights(page: "pypdfium2.PdfPage", size: tuple[int, int], quotation: QuotedWords) -> list[Rectangle]:
    import pypdfium2.raw as pdfium

    def on_image(x: float, y: float) -> tuple[int, int]:
        across, down = ctypes.c_int(), ctypes.c_int()
        pdfium.FPDF_PageToDevice(page, 0, 0, *size, 0, x, y, across, down)
        return min(max(across.value, 0), size[0]), min(max(down.value, 0), size[1])

    layer, lines = page.get_textpage(), list[Rectangle]()
    # One at a time, since the text in one piece leaves some characters out, which would shift the rest.
    text = "".join(chr(min(pdfium.FPDFText_GetUnicode(layer, at), 0x10FFFF)) for at in range(layer.count_chars()))
    for at in (at for span in locate(quotation, text) for at in range(*span) if not text[at].isspace()):
        left, bottom, right, top = layer.get_charbox(at, loose=True)
        (left, right), (top, bottom) = map(sorted, zip(on_image(left, top), on_image(right, bottom), strict=True))
        if left == right or top == bottom:  # it is cropped away
            continue
        if lines and (joined := _joined(lines[-1], (left, top, right, bottom))):
            lines[-1] = joined
        else:
            lines.append((left, top, right, bottom))
    return lines


def _joined(line: Rectangle, glyph: Rectangle) -> Rectangle | None:
    """Both in one, if the glyph goes on with the line, which may run across or down."""
    both = min(line[0], glyph[0]), min(line[1], glyph[1]), max(line[2], glyph[2]), max(line[3], glyph[3])
    for along, across in ((0, 1), (1, 0)):
        thickness = glyph[across + 2] - glyph[across]
        gap = max(line[along], glyph[along]) - min(line[along + 2], glyph[along + 2])
        if both[across + 2] - both[across] <= 1.4 * thickness and gap <= thickness:
            return both
    return None
