import datetime
import struct
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.ingest.readers import workbooks
from tests.support import read_file, saved
from wellread.errors import UnreadableError
from wellread.ingest.chunker import chunk_blocks

SAMPLES = Path(__file__).parent / "samples"
EXCEL_XML = """<?xml version="1.0"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Styles><Style ss:ID="day"><NumberFormat ss:Format="Short Date"/></Style>
<Style ss:ID="share"><NumberFormat ss:Format="0%"/></Style></Styles>
<Worksheet ss:Name="Orders"><Table><Column ss:Index="3" ss:StyleID="share"/>
<Row ss:Index="3"><Cell><Data ss:Type="String">Item</Data></Cell><Cell><Data ss:Type="String">Day</Data></Cell>
<Cell><Data ss:Type="String">Share</Data></Cell></Row>
<Row><Cell ss:MergeDown="1"><Data ss:Type="String">Café</Data></Cell>
<Cell ss:StyleID="day"><Data ss:Type="DateTime">2024-03-04T00:00:00.000</Data></Cell>
<Cell><Data ss:Type="Number">0.25</Data></Cell></Row>
<Row><Cell ss:Index="3"><Data ss:Type="Number">0.5</Data><Comment><Data>Half</Data></Comment></Cell></Row>
</Table></Worksheet></Workbook>"""


def workbook(*rows, title="Sheet1"):
    book = openpyxl.Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    return book


def tables(document):
    return [block for block in document.blocks if block.kind == "table"]


def rows_of(table):
    header, _, *body = table.text.split("\n")
    return [row[2:-2] for row in (header, *body)]


def orders_xlsx():
    """The samples are this workbook as LibreOffice saves it, with formulas where the last numbers are."""
    book = workbook(
        ["Harbour Café orders"],
        [],
        ["Region", "Day", "Amount", None, "Code", "Open"],
        [None, None, "Net", "Share"],
        ["North", datetime.date(2024, 3, 4), 1234.5, 0.1 + 0.2, 7, datetime.timedelta(hours=36, minutes=30)],
        [None, datetime.date(2024, 3, 5), -20, 1 / 8, 42, datetime.timedelta(minutes=5)],
        [],
        ["South", datetime.date(2024, 12, 1), 1214.5, "#DIV/0!", True],
        title="Orders",
    )
    sheet, rates = book.active, book.create_sheet("Rates")
    for area in ("A1:F1", "A3:A4", "B3:B4", "C3:D3", "E3:E4", "F3:F4", "A5:A6"):
        sheet.merge_cells(area)
    for column, code in zip(
        "BCDEF", ("d mmm yyyy", '"$"#,##0.00_);("$"#,##0.00)', "0.0%", "000", "[h]:mm"), strict=True
    ):
        for row in (5, 6, 8):
            sheet[f"{column}{row}"].number_format = code
    sheet["B8"].number_format, sheet["C6"].comment = "m/d/yyyy", Comment("A refund", "Ada")
    rates.sheet_state = "hidden"
    for row in (("Tax", "Rate"), ("Low", 0.07), ("Full", 0.19)):
        rates.append(row)
    return saved(book)


ORDERS = {"xlsx": orders_xlsx(), **{kind: (SAMPLES / f"orders.{kind}").read_bytes() for kind in ("xls", "ods")}}


@pytest.mark.parametrize("kind", ORDERS)
@pytest.mark.parametrize("name", ["a.xlsx", "A.XLS", "a"])
def test_every_format_gives_what_the_sheet_shows(kind, name):
    document = read_file(name, ORDERS[kind])
    orders, rates = tables(document)
    assert rows_of(orders) == [
        "Region | Day | Amount Net | Amount Share | Code | Open",
        "North | 4 Mar 2024 | $1,234.50 | 30.0% | 007 | 36:30",
        "North | 5 Mar 2024 | ($20.00) [comment: A refund] | 12.5% | 042 | 0:05",
        "South | 12/1/2024 | $1,214.50 | #DIV/0! | TRUE | ",
    ]
    assert (orders.sheet, orders.heading) == ("Orders", ("Orders", "Harbour Café orders"))
    assert orders.origins == ((3, 4), (3, 4), (5, 5), (6, 6), (8, 8))
    assert (rates.sheet, rates.heading, document.warnings) == ("Rates", ("Rates (hidden sheet)",), [])


def test_every_chunk_carries_its_header_its_titles_and_its_rows(embedder):
    records = ([f"part{row}", row] for row in range(4, 400))
    document = read_file("a.xlsx", saved(workbook(["Spare parts"], [], ["Part", "Count"], *records, title="Depot")))
    drafts = chunk_blocks(document.blocks, document.title, embedder)
    assert len(drafts) > 1
    for draft in drafts:
        assert draft.embedded_text.startswith("Depot > Spare parts\n| Part | Count |\n")
        assert draft.chunk.sheet == "Depot"
        assert draft.chunk.text.endswith(f"| {draft.chunk.last_line} |")


def test_xlsb():
    (table,) = tables(read_file("a.xlsb", workbooks.xlsb()))
    assert rows_of(table) == [
        "Item | Day | Sum | Paid",
        "Café | 2024-03-04 | £1,234.50 | TRUE",
        "Café | 2024-03-05 | -£20.25 [comment: A refund] | #DIV/0!",
    ]
    assert (table.sheet, table.origins[-1]) == ("Orders", (4, 4))


@pytest.mark.parametrize(("name", "encoding"), [("a.xls", "utf-8"), ("a.xml", "utf-8"), ("a.xml", "utf-16")])
def test_the_xml_of_excel_2003(name, encoding):
    (table,) = tables(read_file(name, EXCEL_XML.encode(encoding)))
    assert rows_of(table) == ["Item | Day | Share", "Café | 2024-03-04 | 25%", "Café |  | 50% [comment: Half]"]
    assert (table.sheet, table.origins[-1]) == ("Orders", (5, 5))


def test_dates_from_1904_under_a_name_that_says_nothing():
    book = workbook(["Day", "Sum"], [datetime.date(2024, 3, 4), 1], title="Tabelle1")
    book.epoch, book.active["A2"].number_format = CALENDAR_MAC_1904, "mm-dd-yy"
    (table,) = read_file("a.xlsx", saved(book)).blocks
    assert (rows_of(table)[1], table.heading, table.sheet) == ("2024-03-04 | 1", (), "Tabelle1")


def test_a_formula_with_no_result_is_named():
    document = read_file("a.xlsx", saved(workbook(["Item", "Sum"], ["Tea", 4], ["All", "=SUM(B2:B2)"])))
    assert rows_of(document.blocks[0])[-1] == "All | =SUM(B2:B2)"
    assert "no saved result (Sheet1!B3)" in document.warnings[0]


@pytest.mark.parametrize(("other", "text", "doubts"), [("0", "=1+1 | =2*0", 1), ("5", "0 | 5", 0)])
def test_zeros_that_only_stand_in_for_results_are_not_believed(other, text, doubts):
    row = f"<row><c><f>1+1</f><v>0</v></c><c><f>2*0</f><v>{other}</v></c></row>"
    document = read_file("a.xlsx", workbooks.xlsx(row, '<calcPr fullCalcOnLoad="1"/>'))
    assert (document.blocks[0].text, len(document.warnings)) == (text, doubts)


def test_runs_escapes_threads_and_text_boxes():
    runs = "<r><t>東</t></r><r><t>京_x000D_都</t></r><rPh><t>トウキョウ</t></rPh>"
    data = workbooks.xlsx(
        f'<row><c t="inlineStr"><is>{runs}</is></c><c t="str"><f>""</f><v/></c><c t="d"><v>2024-03-04</v></c></row>',
        comments='<comments><comment ref="E9"><text><t>[Threaded comment] Sure?</t></text></comment></comments>',
        threadedComment="<all>"
        + "".join(f'<threadedComment ref="E9"><text>{text}</text></threadedComment>' for text in ("Sure?", "Yes"))
        + "</all>",
        drawing="<sp><txBody><p><r><t>Keep </t></r><r><t>dry</t></r></p></txBody></sp>",
    )
    document = read_file("a.xlsx", data)
    texts = [" ".join(block.text.split()) for block in document.blocks]
    assert (texts, document.warnings) == (["東京 都 | 2024-03-04", "Comment on E9: Sure? / Yes", "Keep dry"], [])


def test_a_comment_on_a_header_is_given_once():
    book = workbook(["Item", "Sum"], ["Tea", 4])
    book.active["B1"].comment = Comment("With tax", "Ada")
    table, comment = read_file("a.xlsx", saved(book)).blocks
    assert (rows_of(table)[0], comment.text) == ("Item | Sum", "Sum [comment: With tax]")


def test_bold_tells_a_second_table_of_words_from_a_gap():
    book = workbook(["Name", "Town"], ["Ada", "Leeds"], [], ["Room", "Use"], ["Attic", "Store"], ["Hall", "Talks"])
    for cell in (*book.active[1], *book.active[4]):
        cell.font = Font(bold=True)
    assert [rows_of(table)[0] for table in read_file("a.xlsx", saved(book)).blocks] == ["Name | Town", "Room | Use"]


def test_a_stray_cell_in_the_far_corner_costs_nothing():
    book = workbook(["Item", "Sum"], ["Tea", 4], ["Rye", 5])
    book.active["XFD1048576"] = "forgotten"
    table, stray = read_file("a.xlsx", saved(book), max_rows=4).blocks
    assert (rows_of(table)[0], stray.text, stray.origins) == ("Item | Sum", "forgotten", ((1048576, 1048576),))


def ods_row(cell, rows=1, columns=1):
    return (
        f'<table:table-row table:number-rows-repeated="{rows}"><table:table-cell '
        f'table:number-columns-repeated="{columns}" {cell}</table:table-cell></table:table-row>'
    )


def test_repeats_in_ods_are_counted_and_not_built():
    word = "><text:p>far<text:s/>off</text:p>"
    (block,) = read_file("a.fods", workbooks.flat_ods(ods_row(">", 10**6, 16_384) + ods_row(word, 1, 2))).blocks
    assert (block.text, block.origins) == ("far off | far off", ((1_000_001, 1_000_001),))
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_UNPACKED_MB"):
        read_file("a.fods", workbooks.flat_ods(ods_row(word, 10**6, 16_384)))


@pytest.mark.parametrize(("is_local", "text"), [("true", "2024-03-04"), ("false", "03/04/24")])
def test_a_date_that_follows_the_viewers_locale_is_made_unambiguous(is_local, text):
    styles = (
        f'<number:date-style style:name="N1" number:automatic-order="{is_local}"/>'
        '<style:style style:name="day" style:family="table-cell" style:data-style-name="N1"/>'
    )
    row = ods_row('office:value-type="date" office:date-value="2024-03-04"><text:p>03/04/24</text:p>')
    data = workbooks.flat_ods(f'<table:table-column table:default-cell-style-name="day"/>{row}', styles)
    assert read_file("a.fods", data).blocks[0].text == text


def test_passwords_are_named():
    header_record = struct.pack("<HH", 0xE1, 2)  # the first after the beginning, where the mark of encryption goes
    xls = ORDERS["xls"].replace(header_record, struct.pack("<HH", 0x2F, 2), 1)
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "encrypted-package": "x"}
    ods = workbooks.zipped(parts | {"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"})
    for name, data in (("a.xls", xls), ("a.ods", ods)):
        with pytest.raises(UnreadableError, match="password-protected"):
            read_file(name, data)


@pytest.mark.parametrize("kind", [*ORDERS, "xml"])
def test_a_file_that_is_cut_short_is_refused(kind):
    data = ORDERS.get(kind) or EXCEL_XML.encode()
    with pytest.raises(UnreadableError, match="cut short"):
        read_file("a.xls", data[: len(data) * 2 // 3])


@pytest.mark.parametrize("kind", ORDERS)
def test_too_many_rows_are_refused(kind):
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_ROWS"):
        read_file(f"a.{kind}", ORDERS[kind], max_rows=3)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.dictionaries(st.tuples(st.integers(1, 14), st.sampled_from("ABCDEFG")), st.sampled_from("wwwnny"), max_size=50)
)
def test_each_cell_is_kept_and_cited_by_its_row(sorts):
    def text_of(row, column):
        number = row * 7 + "ABCDEFG".index(column)
        return {"w": f"w{number}w", "n": f"7.{number:03}", "y": str(1900 + number)}[sorts[row, column]]

    cell = '<row r="{0}"><c r="{1}{0}" t="str"><v>{2}</v></c></row>'
    blocks = read_file("a.xlsx", workbooks.xlsx("".join(cell.format(*at, text_of(*at)) for at in sorts))).blocks
    for row, column in sorts:
        (block,) = (each for each in blocks if text_of(row, column) in each.text)
        line = block.text[: block.text.index(text_of(row, column))].count("\n")
        first, last = block.origins[line] if block.origins else (block.line, block.line)
        assert first <= row <= last


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.sampled_from([ORDERS["xlsx"], ORDERS["ods"], workbooks.xlsb()]), st.data())
def test_a_damaged_part_gives_a_result_or_a_refusal(data, draws):
    parts = workbooks.parts_of(data)
    name = draws.draw(st.sampled_from([name for name, content in parts.items() if content]))
    at = draws.draw(st.integers(0, len(parts[name]) - 1))
    parts[name] = parts[name][:at] + draws.draw(st.binary(max_size=2)) + parts[name][at + 1 :]
    try:
        document = read_file("a.xlsx", workbooks.zipped(parts))
    except UnreadableError as error:
        assert ";" in str(error)
    else:
        assert all(block.sheet for block in document.blocks if block.kind == "table")
