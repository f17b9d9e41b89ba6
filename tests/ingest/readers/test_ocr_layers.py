from dataclasses import replace

import pytest
from fpdf import FPDF

from tests.ingest.readers.ocr_support import needs_ocr, page_of
from tests.support import read_file
from wellread.ingest.readers import ocr
from wellread.ingest.readers.pdf.pages import is_misshapen

PRINTED = "The monthly rent is due on the first day\nand the tenant will keep the garden clean."
MISSHAPEN = "Th3 m0nthly r~nt is d|ue on tHe f1rst day\nand the tena^nt wi11 keep the garden c1ean."
LOOK_ALIKES = "Tbe rnonthly rcnt is duc on tbe first day\naud tbe tenaut will kecp tbe gardcn clean."


def scan(*layers):
    document = FPDF()
    document.set_font("helvetica", size=11)
    for layer in layers:
        document.add_page()
        document.image(page_of(PRINTED), 0, 0, 210, 297)
        with document.local_context(text_mode="INVISIBLE"):
            document.set_xy(20, 60)
            document.multi_cell(0, 5, layer, align="L")
    return bytes(document.output())


def words(document):
    return " ".join(block.text for block in document.blocks).split()


@needs_ocr
@pytest.mark.parametrize("layer", [MISSHAPEN, LOOK_ALIKES], ids=["misshapen", "look-alikes"])
def test_a_poor_layer_is_replaced(layer):
    document = read_file("a.pdf", scan(layer))
    assert (words(document), document.warnings) == (PRINTED.split(), [])


@needs_ocr
def test_a_poor_layer_stays_beside_a_new_reading_that_is_unsure(monkeypatch):
    recognise = ocr.recognise
    monkeypatch.setattr(ocr, "recognise", lambda *given: replace(recognise(*given), is_doubtful=True))
    document = read_file("a.pdf", scan(MISSHAPEN))
    assert words(document) == PRINTED.split() + MISSHAPEN.split() and "both readings" in document.warnings[0]


@needs_ocr
def test_a_sound_layer_is_kept():
    layer = PRINTED.replace("garden", "gärden")
    assert words(read_file("a.pdf", scan(layer))) == layer.split()


def test_without_ocr_the_poor_pages_are_named():
    document = read_file("a.pdf", scan(PRINTED, MISSHAPEN), ocr=False)
    assert "m0nthly" in words(document)
    assert [each.partition(";")[0] for each in document.warnings] == [
        "the text that an earlier OCR left on page 2 is full of errors"
    ]


@pytest.mark.parametrize(
    ("text", "is_poor"),
    [
        ("Договір оренди укладено на п'ять років, і плату вносять щомісяця до 5-го числа.", False),
        ("McDonald's sold 3 iPhones at $1,200 (see https://a.test/x1y) and/or H2O on the 1st of May.", False),
        ("Д0говір ор3нди укл~дено на п'ять рокІв, і пл|ату вносять щомісяця до п'ятого.", True),
        ("A letter frorn the cornpany. " * 20 + "H^uid sug»r and me«»bers.", True),
        ("T h e r e n t i s d u e", True),
    ],
)
def test_shapes_are_judged_in_any_alphabet(text, is_poor):
    assert is_misshapen(text) == is_poor
