from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import pdf, prose
from wellread.errors import UnreadableError
from wellread.ingest.readers import READERS
from wellread.ingest.readers.source import Source


def read(data):
    return READERS["pdf"].read(Source(data, ".pdf"))


def test_paragraphs_have_their_page_and_bookmarked_heading():
    first, second, third = prose(1, 6), prose(2, 6), prose(3, 6)
    document = read(pdf([first, "# Tides", second], [third, "# Winds", "Calm."]))
    assert [(block.page, block.heading, " ".join(block.text.split())) for block in document.blocks] == [
        (1, (), first),
        (1, ("Tides",), "Tides"),
        (1, ("Tides",), second),
        (2, ("Tides",), third),
        (2, ("Winds",), "Winds"),
        (2, ("Winds",), "Calm."),
    ]
    assert document.warnings == []


def test_pages_with_no_text_are_reported():
    document = read(pdf(["Text."], None, ["More."], [], None))
    assert [block.page for block in document.blocks] == [1, 3]
    assert "no text on pages 2, 4-5" in document.warnings[0]


def test_a_file_with_only_an_owners_password_opens():
    assert read(pdf(["Open."], password="")).blocks[0].text == "Open."


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pdf(None, None), "no page has any text.*OCR"),
        (pdf(["x"], password="x"), "password"),
        (b"%PDF-1.7\n", "damaged"),
        (b"", "damaged"),
    ],
    ids=["scan", "locked", "cut", "empty"],
)
def test_a_bad_pdf_is_named_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(data)


def test_threads_may_read_at_once():
    data = pdf(*([prose(page, 30)] for page in range(5)))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, [data] * 32)) == [read(data)] * 32
