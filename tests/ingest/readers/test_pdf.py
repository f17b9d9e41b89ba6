import io
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.readers.ocr_support import page_of
from tests.ingest.readers.pdf_support import drawn, picture, read, text, texts, widget, wrapped
from tests.support import pdf, prose, read_file
from wellread.errors import UnreadableError
from wellread.ingest.readers import ocr

TEXT = [text(72, 100, "Text.")]
SCAN = [picture(600)]
GARBLED = [text(72, 100 + 12 * line, "\0\x05\0\x13\0\x07\0\x11\0\x06\0\x15" * 5, font="unmapped") for line in range(4)]


def test_paragraphs_have_their_page_and_bookmarked_heading():
    first, second, third = prose(1, 6), prose(2, 6), prose(3, 6)
    document = read_file("a.pdf", pdf([first, "# Tides", second], [third, "# Winds", "Calm."]))
    assert [(block.page, block.heading, " ".join(block.text.split())) for block in document.blocks] == [
        (1, (), first),
        (1, ("Tides",), "Tides"),
        (1, ("Tides",), second),
        (2, ("Tides",), third),
        (2, ("Winds",), "Winds"),
        (2, ("Winds",), "Calm."),
    ]
    assert document.warnings == []


def test_a_bookmark_that_is_not_printed_begins_where_it_points():
    file = FPDF()
    file.set_font("helvetica")
    file.add_page()
    file.cell(text="Before.")
    file.ln(30)
    file.start_section("Moorings")
    file.cell(text="After.")
    assert texts(read_file("a.pdf", bytes(file.output()))) == ["Before.", "Moorings", "After."]


def test_a_file_with_only_an_owners_password_opens():
    assert texts(read_file("a.pdf", pdf(["Open."], password=""))) == ["Open."]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (drawn([], []), "no page has any text"),
        (pdf(["x"], password="x"), "password"),
        (b"%PDF-1.7\n", "damaged"),
        (pdf(["x"])[:300], "damaged"),
    ],
    ids=["blank", "locked", "header", "cut"],
)
def test_a_bad_pdf_is_named_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_file("a.pdf", data)


def test_a_missing_end_is_reported():
    document = read_file("a.pdf", drawn(TEXT)[:-12])
    assert texts(document) == ["Text."] and "end is missing" in document.warnings[0]


def test_a_damaged_page_costs_only_itself():
    document = read_file("a.pdf", drawn(TEXT, TEXT).replace(b"[5 0 R 7 0 R]", b"[5 0 R 9 0 R]"))
    assert texts(document) == ["Text."] and "page 2 could not be read" in document.warnings[0]


def test_too_many_pages_are_refused():
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_PAGES"):
        read_file("a.pdf", drawn(TEXT, TEXT, TEXT), max_pages=2)


def test_a_long_file_keeps_its_page_numbers():
    document = read(*([text(72, 300, f"Leaf {number} of the log.")] for number in range(1, 206)))
    assert [(block.page, block.text) for block in document.blocks] == [
        (n, f"Leaf {n} of the log.") for n in range(1, 206)
    ]


def test_attached_documents_are_read():
    file, saved = pypdfium2.PdfDocument(drawn(TEXT)), io.BytesIO()
    file.new_attachment("terms.pdf").set_data(pdf(["Payable in May."]))
    file.new_attachment("press.joboptions").set_data(b"/CompressPages true")
    file.save(saved)
    assert texts(read_file("a.pdf", saved.getvalue())) == ["Text.", "terms.pdf", "Payable in May."]


def test_threads_may_read_at_once():
    data = pdf(*([prose(page, 30)] for page in range(3)))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read_file, ["a.pdf"] * 16, [data] * 16)) == [read_file("a.pdf", data)] * 16


@settings(max_examples=60)
@given(st.data())
def test_damaged_bytes_give_a_result_or_a_cause(data):
    file = bytearray(drawn(wrapped(72, 100, prose(1, 8)), TEXT, annotations=[widget(72, 300, "/FT /Tx /T (a) /V (b)")]))
    for place, byte in data.draw(st.lists(st.tuples(st.integers(9, len(file) - 1), st.integers(0, 255)), max_size=30)):
        file[place] = byte
    try:
        assert all(block.page for block in read_file("a.pdf", bytes(file), ocr=False).blocks)
    except UnreadableError as error:
        assert "cannot be read as pdf" not in str(error)


def test_form_values_stand_after_their_labels():
    labels = [text(72, 100, "Surname:"), text(90, 160, "I own a boat"), text(90, 220, "Weekly"), text(72, 268, "Port")]
    box = "/AP << /N << /Yes 3 0 R >> >> /FT /Btn"
    fields = [
        widget(130, 100, "/FT /Tx /T (f1) /V (Okafor)"),
        widget(72, 130, "/FT /Tx /T (f2) /TU (Date of birth) /V (1 May 1980)"),
        widget(72, 160, f"{box} /T (f3) /V /Yes /AS /Yes", 12),
        widget(72, 190, f"{box} /T (insured) /V /Off /AS /Off", 12),
        widget(72, 220, f"{box} /Ff 32768 /T (rent) /V /Yes /AS /Yes", 12),
        widget(72, 282, "/FT /Ch /Ff 131072 /T (f5) /Opt [[(a) (Bergen)] [(b) (Oban)]] /V (b)"),
        widget(72, 330, "/FT /Tx /T (unfilled)"),
        widget(72, 360, "/FT /Tx /Ff 8192 /T (pin) /V (1234)"),
        "<< /Type /Annot /Subtype /FreeText /Rect [72 300 200 320] /Contents (Paid in cash) >>",
    ]
    entries = [line for block in read(labels, annotations=fields).blocks for line in block.text.split("\n")]
    assert entries == [
        "Surname: Okafor",
        "Date of birth: 1 May 1980",
        "☒ I own a boat",
        "☐ insured",
        "☒ Weekly",
        "Port: Oban",
        "Paid in cash",
    ]


def test_a_field_is_read_when_the_list_of_fields_is_lost():
    document = read(
        [text(72, 100, "Surname")], annotations=[widget(130, 100, "/FT /Tx /T (f) /V (Ito)")], has_form=False
    )
    assert texts(document) == ["Surname: Ito"]


@pytest.fixture
def pictures(monkeypatch):
    """The size of each picture that is given to OCR, which is unsure of the second."""
    sizes = []

    def recognise(source, image, dpi):
        sizes.append(image.size)
        return ocr.OcrResult(["Scanned words.", "Received"], is_doubtful=len(sizes) == 2)

    monkeypatch.setattr(ocr, "unavailable_reason", lambda source: None)
    monkeypatch.setattr(ocr, "recognise", recognise)
    return sizes


def test_only_pages_that_need_it_go_to_ocr(pictures):
    stamped, blank_scan = [picture(700), text(72, 40, "Received")], [picture(800, "fafafafa")]
    document = read(TEXT, SCAN, GARBLED, [], stamped, blank_scan, [picture(700), *wrapped(72, 100, prose(1, 8))])
    assert [(block.page, block.text) for block in document.blocks if block.page < 7] == [
        (1, "Text."),
        (2, "Scanned words."),
        (2, "Received"),
        (3, "Scanned words."),
        (3, "Received"),
        (5, "Received"),
        (5, "Scanned words."),
    ]
    assert len(pictures) == 3
    assert [warning.partition(";")[0] for warning in document.warnings] == ["OCR was unsure of page 3"]


def test_a_scan_with_an_archives_notice_in_the_margin_goes_to_ocr(pictures):
    assert texts(read([picture(700), *wrapped(72, 750, prose(1, 4))]))[:2] == [prose(1, 4), "Scanned words."]


def test_a_huge_page_is_drawn_smaller(pictures):
    read([picture(14000)], page_entries="/MediaBox [0 0 14400 14400]")
    ((wide, high),) = pictures
    assert 4000 < wide == high < 4500


def test_without_ocr_the_pages_are_named_with_the_remedy(monkeypatch):
    monkeypatch.setattr(ocr, "unavailable_reason", lambda source: "install it")
    document = read(TEXT, SCAN, [], SCAN, SCAN, GARBLED)
    assert texts(document) == ["Text."]
    assert document.warnings == ["no text on pages 2, 4-5; install it", "the text on page 6 is garbled; install it"]
    with pytest.raises(UnreadableError, match=r"no page has any text.*; install it"):
        read(SCAN, GARBLED)


def test_writing_that_ocr_cannot_read_is_named_though_the_page_has_a_stamp(pictures, monkeypatch):
    monkeypatch.setattr(ocr, "recognise", lambda *_: ocr.OcrResult([], is_doubtful=True))
    (warning,) = read([picture(700), text(72, 40, "Received")]).warnings
    assert warning.startswith("OCR could not read the writing on page 1; ")


@pytest.mark.parametrize(("top", "is_read"), [(40, True), (400, False)], ids=["under a caption", "as a background"])
def test_a_scan_pasted_into_a_page_goes_to_ocr(pictures, top, is_read):
    maker = FPDF(unit="pt")
    maker.add_page()
    maker.image(page_of("Forty crates of lemons\narrived on Monday"), 100, 100, 400)
    maker.set_font("helvetica", size=10)
    maker.text(120, top, "Annex 1: the note that came with the goods")
    assert ("Scanned words." in texts(read_file("a.pdf", bytes(maker.output())))) == is_read
    assert [round(wide / high, 1) for wide, high in pictures] == [0.7] * is_read
