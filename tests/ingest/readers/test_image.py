import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps

from tests.ingest.readers.ocr_support import encoded, needs_ocr, picture_of, picture_of_rows
from tests.ingest.readers.parts_support import texts
from tests.ingest.readers.pdf_support import tables
from tests.support import read_file
from wellread.errors import UnreadableError
from wellread.ingest.readers import ocr
from wellread.ingest.readers.ocr import tables_among
from wellread.ingest.readers.source import Source
from wellread.settings import ReaderSettings

SENTENCE = "The ferry leaves the harbour at seven"


def seen(data, name="scan.png"):
    return read_file(name, data, ocr_languages=("eng",))


def turned_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.rotate(90, expand=True), "JPEG", exif=exif)


def white_on_nothing(image):
    clear = Image.new("RGBA", image.size, "white")
    clear.putalpha(ImageOps.invert(image))
    return encoded(clear)


@needs_ocr
@pytest.mark.parametrize(
    "save",
    [
        turned_by_exif,
        white_on_nothing,
        lambda image: encoded(image.convert("I").point(lambda value: value * 200 + 3000).convert("I;16")),
        lambda image: encoded(image.rotate(180)),
        lambda _: encoded(picture_of(SENTENCE, 11)),
    ],
    ids=["exif", "transparent", "16-bit", "upside down", "screenshot"],
)
def test_a_picture_is_read_however_it_was_saved(save):
    document = seen(save(picture_of(SENTENCE, 24)))
    assert (texts(document), document.warnings) == ([SENTENCE], [])


@needs_ocr
def test_a_tiff_has_pages_and_broken_words_are_joined():
    first, second = picture_of("The keeper lights the lan-\ntern every single evening"), picture_of(SENTENCE)
    document = seen(encoded(first, "TIFF", save_all=True, append_images=[second], dpi=(300, 300)), "fax.TIF")
    assert [(block.page, block.text) for block in document.blocks] == [
        (1, "The keeper lights the lantern every single evening"),
        (2, SENTENCE),
    ]


@needs_ocr
def test_a_picture_without_text_gives_nothing():
    blots = Image.frombytes("L", (60, 40), random.Random(1).randbytes(2400)).resize((360, 240))
    document = seen(encoded(blots.filter(ImageFilter.GaussianBlur(2))))
    assert (document.blocks, document.warnings) == ([], [])


def test_without_tesseract_a_picture_names_the_remedy_and_an_icon_does_not(monkeypatch):
    monkeypatch.setattr(ocr, "tesseract_program", lambda: None)
    with pytest.raises(UnreadableError, match="OCR needs Tesseract; install it with `"):
        seen(encoded(picture_of(SENTENCE)))
    icon = seen(encoded(Image.new("RGB", (48, 48))))
    assert (icon.blocks, icon.warnings, ocr.languages(ReaderSettings())) == ([], [], ())


@pytest.fixture
def installed(monkeypatch):
    models = ["deu", "eng", "osd"]
    monkeypatch.setattr(ocr, "tesseract_program", lambda: "tesseract")
    monkeypatch.setattr(ocr, "installed_models", lambda: tuple(models))
    return models


def test_the_obstacle_names_the_setting_or_the_language(installed):
    source = Source(b"", settings=ReaderSettings(ocr_languages=("eng+fra",)))
    assert "lacks fra" in ocr.unavailable_reason(source) and "ocr" in source.tally.relied_on
    assert "WELLREAD_OCR=true" in ocr.unavailable_reason(Source(b"", settings=ReaderSettings(ocr=False)))
    assert (ocr.languages(ReaderSettings()), ocr.languages(source.settings)) == (("deu", "eng"), ("eng",))
    installed.append("fra")
    assert (ocr.languages(source.settings), ocr.unavailable_reason(source)) == (("eng", "fra"), None)


def test_of_many_languages_only_those_of_the_script_are_used(installed, monkeypatch):
    installed += ["afr", "amh", "ara", "jpn", "script/Japanese", "script/Latin"]
    asked = []

    def words(_picture, languages, *_, **__):
        asked.append(list(languages))
        text, confidence = ("東京 の 天気 は 晴れ", 95) if "script/Japanese" in languages else ("RR OD KK", 30)
        return [ocr.OcrWord(("1", "1"), "1", 0, 9, confidence, word) for word in text.split()]

    monkeypatch.setattr(ocr, "tesseract_words", words)
    monkeypatch.setattr(ocr, "tesseract_orientation", lambda *_: ocr.Orientation(0, "Japanese"))
    assert ocr.recognise(Source(b""), picture_of("x"), 300) == ocr.OcrResult(["東京の天気は晴れ"], False)
    assert asked == [["script/Latin"], ["script/Japanese"]]


def test_a_cut_or_a_huge_picture_is_refused(installed):
    data = encoded(picture_of(SENTENCE * 3))
    with pytest.raises(UnreadableError, match="cut short"):
        seen(data[: len(data) // 2])
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_READ_MB"):
        read_file("a.png", data, max_read_mb=1)


def test_of_a_page_in_an_unknown_script_only_sure_lines_are_kept(installed, monkeypatch):
    lines = [("Harbour Office", 95), *[("Wale AJA ols", 25)] * 9]
    words = [
        ocr.OcrWord(("1", "1"), str(number), 0, 9, confidence, word)
        for number, (line, confidence) in enumerate(lines)
        for word in line.split()
    ]
    monkeypatch.setattr(ocr, "tesseract_words", lambda *_, **__: words)
    monkeypatch.setattr(ocr, "tesseract_orientation", lambda *_: None)
    document = seen(encoded(picture_of(SENTENCE)))
    assert texts(document) == ["Harbour Office"] and "unsure" in document.warnings[0]


GOODS = [["Item", "Count", "Total"], ["Steel anchor", "12", "280.00"], ["Rope", "", "102.50"], ["Lamp", "35", "156.00"]]


@needs_ocr
@pytest.mark.parametrize(("form", "tilt"), [("PNG", 0), ("PDF", 1)])
def test_a_scanned_table_keeps_its_rows_and_header(form, tilt):
    scan = picture_of_rows(
        [[SENTENCE], [], *GOODS, [], ["Please pay within thirty days of delivery"]], (60, 600, 1000), tilt
    )
    document = seen(encoded(scan, form, dpi=(200, 200)), f"scan.{form}")
    assert [block.kind for block in document.blocks] == ["text", "table", "text"]
    assert tables(document) == [GOODS]


def recognised(monkeypatch, *columns):
    """Each column is a paragraph of its own, as Tesseract often gives them."""
    words = [
        ocr.OcrWord((str(at), "1"), str(line), left, left + 50, 95, word, 40 * line, 20)
        for at, column in enumerate(columns)
        for line, text in enumerate(column)
        for number, word in enumerate(text.split())
        for left in [600 * at + 60 * number]
    ]
    monkeypatch.setattr(ocr, "tesseract_words", lambda *_, **__: words)
    return ocr.recognise(Source(b""), picture_of("x"), 300).paragraphs


def test_a_table_that_ocr_read_column_by_column_is_put_in_rows(installed, monkeypatch):
    assert recognised(monkeypatch, *zip(*GOODS, strict=True)) == [GOODS]


@pytest.mark.parametrize(
    "columns",
    [
        [["The ferry leaves the harbour", "at seven and it comes back", "before the lamps are lit"]] * 3,
        [["Harbour Office", "Quay Street 4", "Bergen"], ["Ada Lund", "Hill Road 12", "Oslo"]],
    ],
    ids=["columns of prose", "two addresses"],
)
def test_text_side_by_side_is_no_table(installed, monkeypatch, columns):
    assert [text.split() for text in recognised(monkeypatch, *columns)] == [" ".join(each).split() for each in columns]


def test_english_does_not_get_the_first_word_on_accented_text(installed, monkeypatch):
    installed[:] = ["chi_sim", "eng", "pol", "rus"]
    asked = []
    monkeypatch.setattr(ocr, "tesseract_words", lambda _, languages, *__, **___: asked.append(languages) or [])
    ocr.recognise(Source(b""), picture_of("x"), 300)
    assert asked[0] == ["pol", "eng", "chi_sim", "rus"]


def test_a_letterhead_is_no_part_of_the_table_below_it(installed, monkeypatch):
    letterhead = [
        ["Harbour Bank", "", "Account: 40221873"],
        ["Quay Street", "", "Branch: North"],
        ["Statement", "", ""],
    ]
    wrapped = [*GOODS[:2], ["with its chain", "", ""], *GOODS[2:]]
    found = recognised(monkeypatch, *zip(*letterhead, *wrapped, strict=True))
    table = [GOODS[0], ["Steel anchor with its chain", "12", "280.00"], *GOODS[2:]]
    assert [each for each in found if isinstance(each, list)] == [table]


@given(st.lists(st.lists(st.sampled_from(["", "12", "Rope", "chain", "Due:"]), min_size=4, max_size=4), max_size=12))
def test_a_scanned_table_holds_each_word_that_it_takes_once(rows):
    words = [
        ocr.OcrWord(("1", "1"), str(line), 300 * at + 9 * line, 300 * at + 150, 95, text, 40 * line + at, 20)
        for line, row in enumerate(rows)
        for at, text in enumerate(row)
        if text
    ]
    for table in tables_among(words):
        assert sorted(" ".join(map(" ".join, table.rows)).split()) == sorted(word.text for word in table.words)
