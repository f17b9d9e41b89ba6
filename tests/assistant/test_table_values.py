"""Cells become numbers and dates, and only rows of data are kept."""

import datetime
import io
import random

import openpyxl
import pytest

from tests.support import read_file
from wellread.assistant.tables.table import tables_in
from wellread.assistant.tables.values import read_columns
from wellread.ingest.blocks import DocumentBlock, table_text
from wellread.store.documents import DocumentRow


def block(text, **place):
    return DocumentBlock("table", table_text([line.split("|") for line in text.split(";")]), **place)


def table(text):
    return tables_in(DocumentRow("t.md"), [block(text)], "t")[0]


def values(table):
    return {column.name: column.values for column in table.columns}


def from_file(name, data):
    blocks = [DocumentBlock.from_stored(each.stored()) for each in read_file(name, data).blocks]
    return tables_in(DocumentRow(name), blocks, "t")[0]


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        ("1.234,50 €|7,00 €|2.000 €", [1234.5, 7, 2000], "€"),
        ("$1,234.50|($500)|-$3|$(4)|12", [1234.5, -500, -3, -4, 12], "$"),
        ("12%|0.5%|(3)%", [12, 0.5, -3], "%"),
        ("1 234,5|−2|3-|—", [1234.5, -2, -3, None], None),
        ("CHF 1'234.50|CHF 2", [1234.5, 2], "CHF"),
        ("₹12,34,567|₹1", [1234567, 1], "₹"),
        ("1,234|56", [1234, 56], None),
        ("0,125|1,234", [0.125, 1.234], None),
        ("1.234 €|950 €", [1234, 950], "€"),
        ("5 kg|2.5 kg", [5, 2.5], "kg"),
        ("€5|6 EUR", [5, 6], "EUR"),
        ("1.5E+03|.5", [1500, 0.5], None),
        ("4|n/a|6|", [4, None, 6, None], None),
    ],
)
def test_numbers(cells, expected, unit):
    (column,) = read_columns([cells.split("|")])
    assert (column.type, column.values, column.unit) == ("number", expected, unit)


@pytest.mark.parametrize(
    "cells",
    [
        "007|12|345",
        "12345678901234567890|1",
        "+4915112345678|+4915112345679",
        "INV 1001|INV 1002",
        "1.2.10|1.3.11",
        "12|12a|14|15b",
        "10.0.0.1|10.0.0.2",
        "1-2|3-4",
        "9:30|10:15",
    ],
)
def test_identifiers_stay_text(cells):
    (column,) = read_columns([cells.split("|")])
    assert (column.type, column.values) == ("text", cells.split("|"))


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ("03/04/2026|13/04/2026", "2026-04-03"),
        ("03/04/2026|04/13/2026", "2026-03-04"),
        ("03.04.26|01.02.26", "2026-04-03"),
        ("2026/4/3", "2026-04-03"),
        ("3-Apr-26", "2026-04-03"),
        ("3rd April 2026", "2026-04-03"),
        ("Friday, April 3, 2026", "2026-04-03"),
        ("2026年4月3日", "2026-04-03"),
        ("4/13/2026 1:05 PM", "2026-04-13 13:05:00"),
        ("2026-04-03T12:30:15Z", "2026-04-03 12:30:15"),
    ],
)
def test_dates(cells, first):
    (column,) = read_columns([cells.split("|")])
    assert (column.type, column.values[0], column.guess) == ("date", first, "")


def test_an_ambiguous_column_follows_its_neighbours_or_says_how_it_was_read():
    assert values(table("a|b|c|d;1.234|2,5|01/02/2026|12/31/2026")) == {
        "a": [1234],
        "b": [2.5],
        "c": ["2026-01-02"],
        "d": ["2026-12-31"],
    }
    number, date = table("a|b;1.234|03/01/2026;5|03/09/2026").columns
    assert number.values == [1.234, 5] and "ambiguous" in number.notes[0]
    assert date.values == ["2026-03-01", "2026-03-09"] and "ambiguous" in date.notes[0]


def test_names_are_plain_and_distinct_and_keep_the_header():
    columns = table("Group|Größe (m)|2025|Cost|cost||Share %|金额;a|b|c|d|e|f|g|h").columns
    assert " ".join(each.name for each in columns) == "group_ grosse_m c2025 cost cost_2 column6 share_percent 金额"
    assert columns[1].header == "Größe (m)"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("k|v;a|120;b|340;c|55;Razem|515", [120, 340, 55]),
        ("k|v;a|100;b|200;**Total**|**300**", [100, 200]),
        ("k|v;Welt|5,153;a|1,207;b|3,401;c|545", [1207, 3401, 545]),
        ("k|v;a|11;b|22;X|33;c|40;d|5;Y|45;Z|78", [11, 22, 40, 5]),
        ("d|k|v;2026-01-01|a|10;2026-01-02|b|20;合计||30", [10, 20]),
        ("g|k|v;N|a|10;N||10;S|b|7;S|c|8;S||15;||25", [10, 7, 8]),
        ("k|q|v;a|2|70.50;b|1|29.50;Net||100.00;VAT||19.00;Due||119.00", [70.5, 29.5, 19]),
        ("k|v;a|1,204;b|2,304;c|3,104;Alle|6,613", [1204, 2304, 3104]),  # rounded
        ("k|p|v;a|x|100;b|y|200;c|z|350;Alle||640", [100, 200, 350]),  # typed, and out of date
        ("k|p|v;a|x|10;b|y|20;c|z|35;Alle||65;Mittel||21.67", [10, 20, 35]),
        ("k|v;a|10;b|20;c|30", [10, 20, 30]),
        ("k|v;Winter|100;Spring|200;Summer|300", [100, 200, 300]),
        ("k|v;Shell|40;BP|70;Total|55", [40, 70, 55]),
        ("k|v;a|1;b|1;c|2;d|4;e|8", [1, 1, 2, 4, 8]),
        ("n|k|v;1|a|5;2|b|9;3||4", [5, 9, 4]),
        ("d|k|v;2026-01-01|a|125;2026-01-02|b|250;2026-01-03|c|375", [125, 250, 375]),
    ],
)
def test_totals_are_left_out_and_data_is_kept(text, kept):
    assert values(table(text))["v"] == kept


def test_a_ledger_whose_balance_meets_an_amount_by_chance_keeps_every_row():
    rng = random.Random(1)
    rows = [f"2026-01-01|{rng.choice(['a', 'b', 'c', ''])}|{rng.randint(-99, 99)}" for _ in range(3000)]
    assert table(";".join(["d|k|v", *rows])).row_count == 3000


def test_section_rows_become_a_column_but_a_sparse_record_stays():
    found = values(table("k|a|b;North||;x|11|2;y|23|4;Both|34|6;South||;x|5|6;y|7|9"))
    assert found["section"] == ["North", "North", "South", "South"] and found["a"] == [11, 23, 5, 7]
    assert values(table("k|a|b;Ann|1|2;Bob||;Cy|7|4"))["k"] == ["Ann", "Bob", "Cy"]


def test_a_row_of_units_is_no_data():
    _, count, cost = table("k|n|v;|-|$;a|1|１２．５;b|4|7").columns
    assert (count.unit, cost.unit, cost.values) == (None, "$", [12.5, 7])


def test_a_table_runs_over_pages_but_not_past_a_heading():
    blocks = [
        block("k|v;a|1", page=1),
        DocumentBlock("text", "Continued", page=1),
        block("k|v;b|2", page=2),
        block("|;c|7", page=3),
        DocumentBlock("heading", "Next year", page=4),
        block("k|v;d|4", page=4),
    ]
    tables = tables_in(DocumentRow("t.pdf", reader="pdf", warnings=["page 5 could not be read"]), blocks, "t")
    found = [(each.name, values(each)["v"], each.is_cut) for each in tables]
    assert found == [("t__p1", [1, 2, 7], False), ("t__p4", [4], True)]


def test_a_sheet_gives_what_its_formats_hide():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Day", "Cost", "Share", "Thousands", "Code"])
    for cost in (10.4, -0.25, 1234):
        book.active.append([datetime.date(2026, 3, 4), cost, 0.1234, 1_234_567, 7])
    for row in book.active["A2:E4"]:
        for cell, code in zip(row, ["d-mmm", '"$"#,##0;("$"#,##0)', "0%", "#,##0,", "000"], strict=True):
            cell.number_format = code
    book.active.append(["All", "=SUM(B2:B4)"])
    book.save(saved)
    found = from_file("t.xlsx", saved.getvalue())
    assert "| 4-Mar | $10 | 12% | 1,235 | 007 |" in found.blocks[0].text
    assert [each.values[0] for each in found.columns] == ["2026-03-04", 10.4, 12.34, 1234.567, "007"]
    assert (found.columns[1].values, found.columns[1].unit) == ([10.4, -0.25, 1234], "$")


def test_an_open_document_sheet_gives_them_too():
    cells = [("10.4", "10 €"), ("1234", "1.234 €"), ("2.5", "2,50 €")]
    cell = '<t:table-row><t:table-cell o:value="{}"><x:p>{}</x:p></t:table-cell></t:table-row>'
    spaces = {"o": "office", "t": "table", "x": "text"}
    declared = " ".join(f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in spaces.items())
    rows = "".join(cell.format(*each) for each in [("", "Cost"), *cells])
    body = f'<o:body><o:spreadsheet><t:table t:name="S">{rows}</t:table></o:spreadsheet></o:body>'
    found = from_file("t.fods", f"<o:document {declared}>{body}</o:document>".encode())
    assert values(found) == {"cost": [10.4, 1234, 2.5]}
