import csv
import io

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support import read_file
from wellread.errors import UnreadableError
from wellread.ingest.blocks import table_cells
from wellread.ingest.readers.csv import records

STOCK = [["Item", "Price", "Note"], ["Tea", "4,50", "green, loose"], ["Rye", "12,00", 'the "dark" one']]


def written(rows, delimiter=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


def cells(table):
    header, _, *body = table.text.split("\n")
    return [table_cells(row) for row in (header, *body)]


def tables(document):
    return [cells(block) for block in document.blocks if block.kind == "table"]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_every_dialect_gives_the_same_table(delimiter, quoting, ending):
    document = read_file("a.csv", written(STOCK, delimiter, quoting=quoting, lineterminator=ending))
    assert (tables(document), document.warnings) == ([STOCK], [])


def test_a_declared_separator_is_used_and_its_line_counted():
    (table,) = read_file("a.csv", "sep=^\n" + written(STOCK, "^")).blocks
    assert (cells(table), table.origins[2:]) == (STOCK, ((3, 3), (4, 4)))


def test_tab_separated_text_that_is_called_xls():
    assert tables(read_file("a.xls", written(STOCK, "\t").encode("utf-16"))) == [STOCK]


def test_rows_know_their_lines_past_line_breaks_and_empty_rows():
    document = read_file("a.csv", 'Name,Address\nAda,"1 Mill Lane, Leeds\nEngland, UK"\n\n,\nBo,York\n')
    (table,) = document.blocks
    assert cells(table)[1:] == [["Ada", "1 Mill Lane, Leeds England, UK"], ["Bo", "York"]]
    assert (table.origins, document.warnings) == (((1, 1), (1, 1), (2, 3), (6, 6)), [])


@pytest.mark.parametrize("last", ["nail", 'nail 2"', '"nail"'])
def test_a_stray_quote_swallows_no_rows(last):
    document = read_file("a.csv", f'Id,Part,Count\n1,"bolt,5\n2,nut,6\n3,{last},7\n')
    ((_, *rows),) = tables(document)
    assert [row[::2] for row in rows] == [["1", "5"], ["2", "6"], ["3", "7"]]
    assert "not closed on line 2" in document.warnings[0]


@pytest.mark.parametrize("field", ['"a red, "big" nut"', r'"a red, \"big\" nut"', ' "a red, ""big"" nut" '])
def test_quotes_inside_quotes_however_they_are_marked(field):
    assert tables(read_file("a.csv", f"Id,Part,Count\n1,{field},5\n2,nut,6\n"))[0][1] == ["1", 'a red, "big" nut', "5"]


def test_a_row_with_too_many_values_is_kept_and_named():
    document = read_file("a.csv", "Item,Price\nTea,4\nRye,1,200\nOat\nJam,3\n")
    assert tables(document)[0][2:4] == [["Rye", "1", "200"], ["Oat", "", ""]]
    assert "on line 3" in document.warnings[0]


def test_a_file_that_is_cut_short_says_so():
    assert "cut short" in read_file("a.csv", "Item,Price,Stock\nTea,4,10\nRye,1").warnings[0]


def test_titles_become_headings_and_comments_stay_text():
    text = (
        "# made by till 4, at night\nStock, spring 2024\nShop:,Leeds\n\n" + written(STOCK) + "\nPrices include tax.\n"
    )
    document = read_file("a.csv", text)
    assert [block.text for block in document.blocks if block.kind == "text"] == [
        "# made by till 4, at night",
        "Shop: Leeds",
        "Prices include tax.",
    ]
    (table,) = (block for block in document.blocks if block.kind == "table")
    assert (cells(table), table.heading, table.origins[0]) == (STOCK, ("Stock, spring 2024",), (5, 5))


@pytest.mark.parametrize("name", ["#", "# of items", "#id"])
def test_a_header_may_begin_with_a_hash(name):
    assert tables(read_file("a.csv", f"{name},Item\n1,Tea\n2,Rye\n"))[0][0] == [name, "Item"]


@pytest.mark.parametrize("values", [["1,5", "2,25", "3"], ["Lee, Ann", "Ash, Tom", "Roe, Jo"], ["red", "tan", "blue"]])
def test_one_column_keeps_its_commas(values):
    assert tables(read_file("a.csv", "\n".join(["Value", *values, ""]))) == [[["Value"], *([each] for each in values)]]


def test_decimal_commas_do_not_part_fields_even_with_no_header():
    assert tables(read_file("a.csv", "1,5;2,5\n3,5;4,5\n")) == [[["", ""], ["1,5", "2,5"], ["3,5", "4,5"]]]


def test_guarded_leading_zeros_and_a_huge_field():
    (table,) = tables(read_file("a.csv", f'Code,Text\n="007","{"word " * 100_000}"\n="008",short\n'))
    assert (table[1][0], len(table[1][1])) == ("007", 499_999)


def test_too_many_rows_are_refused():
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_ROWS"):
        read_file("a.csv", "a,b\n" * 20, max_rows=10)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.lists(st.text('ab ,;"\n', max_size=6), min_size=2, max_size=4), max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(rows, delimiter):
    text = written(rows, delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n")
    assert [record.fields for record in records(text, delimiter)] == rows


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["word", "word", "7", "2024", ",", ",", ";", '"', "\n", "\n", " ", "#", ":"]), max_size=60)
)
def test_no_word_is_lost_and_each_is_cited_by_its_line(pieces):
    text = "x\n" + "".join(f"w{number}w" if piece == "word" else piece for number, piece in enumerate(pieces))
    blocks = read_file("a.csv", text).blocks
    for number in (number for number, piece in enumerate(pieces) if piece == "word"):
        line = text[: text.index(f"w{number}w")].count("\n") + 1
        block = next(each for each in blocks if f"w{number}w" in each.text)
        if block.kind != "heading":
            first, last = block.origins[block.text[: block.text.index(f"w{number}w")].count("\n")]
            assert first <= line <= last
