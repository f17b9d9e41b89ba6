import io

import openpyxl
import pytest

from tests.support import read_file
from wellread.errors import UnreadableError
from wellread.ingest.readers.html import DEEPEST, refuse_deep_nesting
from wellread.ingest.readers.source import ReadLimitError, Source

DEEP = "<html><body>" + "<div>" * 100_000 + "x</div>"


@pytest.mark.parametrize(
    ("name", "content"), [("a.html", DEEP), ("a.xls", DEEP), ("a.xml", f"<a><![CDATA[{DEEP}]]></a>")], ids="abc"
)
def test_deep_html_is_refused(name, content):
    with pytest.raises(UnreadableError, match="nested more than 10,000 deep"):
        read_file(name, content)


def test_a_mail_with_deep_html_keeps_its_headers():
    document = read_file("a.eml", f"Subject: Ferry\nContent-Type: text/html\n\n{DEEP}")
    assert document.title == "Ferry" and "nested more than" in document.warnings[0]


@pytest.mark.parametrize("unit", ["<b>", "<ul><li>", "<table><tr><td>", "<span><div></span>", "<div/>"])
def test_every_kind_of_nesting_counts(unit):
    with pytest.raises(UnreadableError):
        refuse_deep_nesting(unit * (DEEPEST + 1))


@pytest.mark.parametrize(
    "unit", ["<p><font>x", "<li><p>x", "<tr><td><b>x<td>y", "<a name=x>", "<br>", "<path/>", "<div><i>x</div>"]
)
def test_tags_that_need_no_end_do_not_nest(unit):
    assert refuse_deep_nesting(unit * (DEEPEST + 1)) is None


def workbook(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for number in range(rows):
        book.active.append([number])
    book.save(buffer)
    return buffer.getvalue()


LONG = {
    "a.csv": lambda rows: '1,"two\nlines"\n\n' * rows,
    "a.jsonl": lambda rows: '{"a": "[{"}\n' * rows,
    "a.json": lambda rows: "[" + '{"a": 1},' * (rows - 1) + "]",
    "a.xml": lambda rows: "<r>" + "<a><b>1</b></a>" * (rows - 1) + "</r>",
    "a.xlsx": workbook,
}


@pytest.mark.parametrize("name", LONG)
def test_too_many_rows_are_refused_before_any_is_read(name, monkeypatch):
    assert read_file(name, LONG[name](50), max_rows=50).blocks
    counted, count_rows = [], Source.count_rows
    monkeypatch.setattr(Source, "count_rows", lambda source, rows: count_rows(source, counted.append(rows) or rows))
    with pytest.raises(ReadLimitError, match="WELLREAD_MAX_ROWS"):
        read_file(name, LONG[name](60), max_rows=50)
    assert counted == [51]
