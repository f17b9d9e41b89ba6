"""Scans and screenshots among the text of documents and slides."""

import io
import random

import docx
import pptx
import pytest
from PIL import Image, ImageChops

from tests.ingest.readers.ocr_support import encoded, needs_ocr, page_of, picture_of
from tests.ingest.readers.parts_support import placed
from tests.support import read_file, saved
from wellread.ingest.readers.image import looks_written

NOTE = "Forty crates of lemons arrived on Monday\nThe driver signed for them at the gate"
SCAN = encoded(page_of(NOTE))
PHOTOGRAPH = encoded(Image.frombytes("L", (90, 60), random.Random(1).randbytes(5400)).resize((900, 600)), "JPEG")


def report(*pictures):
    source = docx.Document()
    source.add_heading("Annex", 1)
    for picture in pictures:
        source.add_picture(io.BytesIO(picture))
    source.add_paragraph("The end.")
    return saved(source)


def deck(picture, slides):
    source = pptx.Presentation()
    for number in range(slides):
        slide = source.slides.add_slide(source.slide_layouts[5])
        slide.shapes.title.text = f"Delivery {number + 1}"
        slide.shapes.add_picture(io.BytesIO(picture), 0, 0)
    return saved(source)


@needs_ocr
def test_a_scan_among_text_is_read_in_its_place():
    document = read_file("a.docx", report(SCAN), ocr_languages=("eng",))
    assert placed(document) == [(("Annex", "picture 1.png"), NOTE.replace("\n", " ")), (("Annex",), "The end.")]
    assert (document.title, document.warnings) == ("Annex", [])


@needs_ocr
def test_a_scan_under_a_slides_title_is_read():
    block = read_file("a.pptx", deck(SCAN, 1), ocr_languages=("eng",)).blocks[-1]
    assert (block.page, block.heading[0], block.text[:12]) == (1, "Delivery 1", "Forty crates")


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.docx", report(SCAN, SCAN)), ("a.rtf", rf"{{\rtf1 Annex{{\pict\pngblip {SCAN.hex()}}}}}")],
    ids=["docx", "rtf"],
)
def test_without_ocr_a_scan_is_named_once(name, data):
    (warning,) = read_file(name, data, ocr=False).warnings
    assert warning.startswith("picture 1.png in it was not read") and "WELLREAD_OCR" in warning


def test_photographs_and_logos_among_text_are_left_alone():
    assert read_file("a.docx", report(PHOTOGRAPH, encoded(picture_of("Acme"))), ocr=False).warnings == []


def test_a_picture_on_every_slide_is_unpacked_once():
    assert len(read_file("a.pptx", deck(PHOTOGRAPH + bytes(10**6), 5), max_unpacked_mb=3).blocks) == 5


def test_a_full_page_photographed_in_uneven_light_looks_written():
    page = page_of("\n".join([NOTE.replace("\n", " ")] * 36))
    light = Image.linear_gradient("L").resize(page.size).point(lambda shade: 130 + shade // 3)
    assert looks_written(ImageChops.multiply(page, light))
