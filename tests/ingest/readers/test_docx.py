import docx
import pytest

from tests.support import saved
from wellread.errors import UnreadableError
from wellread.ingest.readers import READERS
from wellread.ingest.readers.source import Source


def body(document):
    return [(block.kind, block.heading, block.text) for block in document.blocks if block.kind != "heading"]


def test_docx_gives_headings_lists_and_tables():
    source = docx.Document()
    source.add_heading("Handbook", 0)
    source.add_heading("Leave", 1)
    source.add_paragraph("Ask <early> & often.")
    source.add_heading("Kinds", 2)
    source.add_paragraph("Parental", style="List Bullet")
    for cell, text in zip(source.add_table(2, 2)._cells, ["Kind", "Days", "Annual", "26"], strict=True):
        cell.text = text
    document = READERS["docx"].read(Source(saved(source), ".docx"))
    assert document.title == "Handbook"
    assert body(document) == [
        ("text", ("Handbook", "Leave"), "Ask <early> & often."),
        ("text", ("Handbook", "Leave", "Kinds"), "- Parental"),
        ("table", ("Handbook", "Leave", "Kinds"), "| Kind | Days |\n| - | - |\n| Annual | 26 |"),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (saved(docx.Document())[:900], "cut short")],
)
def test_a_bad_docx_is_named_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        READERS["docx"].read(Source(data, ".docx"))


def test_moves_controls_fields_and_equations_read_as_word_shows_them():
    source = docx.Document()
    mark = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    run = "<w:r><w:t>{}</w:t></w:r>".format
    pieces = (
        f"<w:moveFrom>{run('old')}</w:moveFrom><w:moveTo>{run('new,')}</w:moveTo>"
        f"<w:sdt><w:sdtContent>{run('chosen,')}</w:sdtContent></w:sdt>"
        f"{mark('begin')}<w:r><w:instrText>REF a</w:instrText></w:r>{mark('separate')}{run('result,')}{mark('end')}"
        '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
        "<m:oMath><m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
    )
    source.element.body.insert(0, docx.oxml.parse_xml(f"<w:p {docx.oxml.ns.nsdecls('w', 'm')}>{pieces}</w:p>"))
    assert body(READERS["docx"].read(Source(saved(source), ".docx"))) == [("text", (), "new,chosen,result,μ(a+b)/2")]
