"""Pictures of text, and the marker for tests that need Tesseract."""

import os

import pytest
from PIL import Image, ImageDraw, ImageFont

from wellread.ingest.readers import ocr
from wellread.settings import Reading

needs_ocr = pytest.mark.skipif(
    os.environ.get("REQUIRE_OCR") != "1" and "eng" not in ocr.languages(Reading()), reason="needs Tesseract"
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
