"""Pictures of text, and the marker for tests that need Tesseract."""

import io
import os

import pytest
from PIL import Image, ImageDraw, ImageFont

from wellread.ingest.readers import ocr
from wellread.settings import ReaderSettings

needs_ocr = pytest.mark.skipif(
    os.environ.get("REQUIRE_OCR") != "1" and "eng" not in ocr.languages(ReaderSettings()), reason="needs Tesseract"
)


def picture_of(text, size=32):
    """Black on white, with a margin."""
    font = ImageFont.load_default(size)
    _, _, width, height = ImageDraw.Draw(Image.new("L", (1, 1))).multiline_textbbox(
        (0, 0), text, font, spacing=size // 3
    )
    image = Image.new("L", (int(width) + 2 * size, int(height) + 2 * size), 255)
    ImageDraw.Draw(image).multiline_text((size, size), text, 0, font, spacing=size // 3)
    return image


def page_of(text):
    """A sheet scanned at 150 dots an inch."""
    page = Image.new("L", (1240, 1754), 255)
    page.paste(picture_of(text), (80, 100))
    return page


def picture_of_rows(rows, xs, tilt=0.0):
    page = Image.new("L", (1400, 100 + 60 * len(rows)), 255)
    for number, row in enumerate(rows):
        for x, cell in zip(xs, row, strict=False):
            ImageDraw.Draw(page).text((x, 50 + 60 * number), cell, 0, ImageFont.load_default(30))
    return page.rotate(tilt, Image.Resampling.BICUBIC, fillcolor=255)


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()
