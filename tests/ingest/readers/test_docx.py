import io
import zipfile

import docx
import pytest

from tests.ingest.readers.parts_support import texts, zipped
from tests.support import read_file, saved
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


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        ([["Dues", "", ""], ["Port", "In", "Out"], ["Oslo", "1", "2"]], "Port | In | Out"),
        ([["Port", "2024", None], ["", "In", "Out"], ["Oslo", "1", "2"]], "Port | 2024 In | 2024 Out"),
        ([["Port", "Dues", None], ["", "1", "2"], ["Oslo", "1", "2"]], "Port | Dues | Dues"),
        ([["Name:", "Ann Lee"], ["Born:", "1980"]], " | "),
    ],
    ids=["under a title", "of two rows", "above amounts", "a form"],
)
def test_a_tables_header_is_found_without_merged_rows(rows, header):
    source = docx.Document()
    table = source.add_table(len(rows), len(rows[0]))
    for row, listed in zip(table.rows, rows, strict=True):
        for at, text in enumerate(listed):
            if text is None:
                row.cells[at - 1].merge(row.cells[at])
            else:
                row.cells[at].text = text
    document = read_file("a.docx", saved(source))
    assert document.blocks[-1].text.split("\n")[0] == f"| {header} |"
    assert all(text in " ".join(texts(document)) for row in rows for text in row if text)


def test_crossed_out_text_is_left_out():
    source = docx.Document()
    paragraph = source.add_paragraph("Now ")
    for text in ("1", "00 "):
        paragraph.add_run(text).font.strike = True
    paragraph.add_run("80")
    assert texts(read_file("a.docx", saved(source))) == ["Now 80"]


def test_smart_art_and_charts_give_their_words_and_data():
    link = '<Relationship Id="{0}" Type="any" Target="{0}.xml"/>'.format
    node = '<pt modelId="{0}"><t><p><r><t>{0}</t></r></p></t></pt>'.format
    drawn = "<p><r><drawing><graphicData>{}</graphicData></drawing></r></p>".format
    cache = '<{0}><strCache><pt idx="0"><v>{1}</v></pt></strCache></{0}>'.format
    content = drawn('<relIds r:dm="art"/>') + drawn('<chart r:id="chart"/>')
    members = {
        "word/document.xml": f'<document xmlns:r="urn:relationships"><body>{content}</body></document>',
        "word/_rels/document.xml.rels": f"<Relationships>{link('art')}{link('chart')}</Relationships>",
        "word/art.xml": f"<dataModel><ptLst>{node('Crew')}{node('Captain')}</ptLst>"
        '<cxnLst><cxn srcId="Captain" destId="Crew"/></cxnLst></dataModel>',
        "word/chart.xml": f"<c><ser>{cache('tx', 'Dues')}{cache('cat', 'Oslo')}{cache('val', '4')}</ser></c>",
    }
    assert texts(read_file("a.docm", zipped(members))) == ["Captain", "Crew", "|  | Dues |\n| - | - |\n| Oslo | 4 |"]


def test_a_package_saved_as_one_xml_file():
    source = docx.Document()
    source.add_heading("Leave", 1)
    source.add_paragraph("Ask early.")
    with zipfile.ZipFile(io.BytesIO(saved(source))) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist() if name.endswith((".xml", ".rels"))}
    flat = "".join(
        f'<pkg:part pkg:name="/{name}"><pkg:xmlData>{markup.split("?>", 1)[-1]}</pkg:xmlData></pkg:part>'
        for name, markup in parts.items()
    )
    document = read_file(
        "a.xml", f'<?mso-application progid="Word.Document"?><pkg:package xmlns:pkg="p">{flat}</pkg:package>'
    )
    assert body(document) == [("text", ("Leave",), "Ask early.")]


@pytest.mark.parametrize("name", ["a.xml", "a.doc"])
def test_the_xml_of_word_2003(name):
    run = "<w:r><w:t>{}</w:t></w:r>".format
    change = '<aml:annotation w:type="Word.{}"><aml:content>{}</aml:content></aml:annotation>'.format
    markup = f"""<?xml version="1.0"?><w:wordDocument xmlns:w="w" xmlns:wx="wx" xmlns:aml="aml">
    <w:lists><w:listDef w:listDefId="0"><w:lvl w:ilvl="0"><w:start w:val="1"/><w:nfc w:val="4"/>
    <w:lvlText w:val="%1)"/></w:lvl></w:listDef><w:list w:ilfo="1"><w:ilst w:val="0"/></w:list></w:lists>
    <w:styles><w:style w:styleId="H"><w:name w:val="heading 1"/></w:style></w:styles>
    <w:body><wx:sect><wx:sub-section><w:p><w:pPr><w:pStyle w:val="H"/></w:pPr>{run("Leave")}</w:p>
    <w:p><w:pPr><w:listPr><w:ilvl w:val="0"/><w:ilfo w:val="1"/></w:listPr></w:pPr><w:hlink>{run("Ask ")}</w:hlink>
    {change("Deletion", run("late"))}{change("Insertion", run("early"))}
    <w:r><w:footnote><w:p>{run("By May")}</w:p></w:footnote></w:r></w:p>
    <w:sectPr><w:ftr><w:p>{run("Staff only")}</w:p></w:ftr></w:sectPr></wx:sub-section></wx:sect></w:body>
    </w:wordDocument>"""
    document = read_file(name, markup)
    assert (document.title, texts(document)) == ("Leave", ["a) Ask early[^1]", "[^1]: By May", "Staff only"])
