from tests.ingest.readers.pdf_support import (
    cells,
    centred,
    ending_at,
    grid,
    lines,
    read,
    rule,
    tables,
    text,
    texts,
    wrapped,
)
from tests.support import prose

XS = [72, 220, 360]
HEADER = ["Boat", "Owner", "Berth"]
BOATS = [["Petrel", "Ada Lund", "North"], ["Skua", "Bo Reyes", "South"], ["Tern", "Cy Okafor", "East"]]


def amounts(y, label, *values):
    drawing = [text(72, y, label)]
    for right, value in zip((380, 450, 520, 590), values, strict=False):
        drawing += [text(right - 55, y, "$")] if value.startswith("$") else []
        drawing += [text(right + 9, y, ")")] if value.endswith(")") else []
        drawing.append(ending_at(right, y, value.strip("$)")))
    return drawing


def test_a_financial_statement():
    page = [
        *wrapped(72, 60, prose(1, 5)),
        text(72, 150, "Statement of Income", font="bold"),
        text(72, 162, "(in thousands)"),
        centred(425, 186, "Years ended 31 May"),
        *amounts(198, "", "2031", "2030", "2029"),
        text(72, 210, "Income:"),
        *amounts(222, "Harbour dues", "$1,250", "$1,100", "$980"),
        text(72, 234, "Gains and losses on the sale of boats, cranes"),
        *amounts(246, "and other equipment", "(35)", "-", "(4)"),
        *amounts(258, "Total . . . . . . . . . . . .", "$1,215", "$1,100", "$976"),
        *wrapped(72, 290, prose(2, 5)),
    ]
    document = read(page)
    assert tables(document) == [
        [
            ["(in thousands) Years ended 31 May", "2031", "2030", "2029"],
            ["Income:", "", "", ""],
            ["Harbour dues", "$1,250", "$1,100", "$980"],
            ["Gains and losses on the sale of boats, cranes and other equipment", "(35)", "-", "(4)"],
            ["Total", "$1,215", "$1,100", "$976"],
        ]
    ]
    assert (document.blocks[-2].heading, texts(document)[-1]) == (("Statement of Income",), prose(2, 5))


def test_a_header_over_several_columns_names_each():
    page = [centred(402, 100, "First half"), centred(542, 100, "Full year"), *amounts(112, "", *["2031", "2030"] * 2)]
    page += [*amounts(124, "Dues", "10", "20", "30", "40"), *amounts(136, "Rents", "1", "2", "3", "4")]
    assert tables(read(page))[0][0] == ["", "First half 2031", "First half 2030", "Full year 2031", "Full year 2030"]


def test_a_table_drawn_column_by_column_is_read_row_by_row():
    page = sorted(cells(XS, 100, [HEADER, *BOATS]), key=lambda drawing: float(drawing.split()[8]))
    assert tables(read(page)) == [[HEADER, *BOATS]]


def test_empty_and_wrapped_cells_keep_their_places():
    rows = [HEADER, ["Petrel", "Ada Lund and", "North"], ["", "her two sisters", ""], ["Skua", "", "South"]]
    assert tables(read(cells(XS, 100, rows, pitch=12))) == [
        [HEADER, ["Petrel", "Ada Lund and her two sisters", "North"], ["Skua", "", "South"]]
    ]


def test_a_ruled_table_with_merged_cells_and_a_turned_header():
    page = [*grid([70, 150, 330], [100, 180, 240]), rule(150, 120, 330, 120), rule(240, 120, 240, 240)]
    page += [rule(150, 210, 330, 210), text(75, 115, "Quay"), text(220, 115, "Depth"), text(155, 170, "Low")]
    page += [text(280, 175, "High", angle=90), text(75, 195, "North"), *lines(155, 192, ["Dries", "Out"])]
    page += [text(245, 195, "4.5"), *cells([155, 245], 225, [["1.0", "5.5"]])]
    assert tables(read(page)) == [
        [["Quay", "Depth Low", "Depth High"], ["North", "Dries Out", "4.5"], ["North", "1.0", "5.5"]]
    ]


def test_a_table_that_goes_on_keeps_its_header_and_caption():
    first = [text(72, 600, "Table 1: Boats in port"), *cells(XS, 630, [HEADER], font="bold"), *cells(XS, 646, BOATS)]
    more = [[f"{boat} II", owner, berth] for boat, owner, berth in BOATS]
    document = read(first, [*cells(XS, 60, more), *wrapped(72, 200, prose(1, 5))])
    assert tables(document) == [[HEADER, *BOATS], [HEADER, *more]]
    assert [(block.page, block.heading) for block in document.blocks if block.kind != "heading"] == [
        (1, ("Table 1: Boats in port",)),
        (2, ("Table 1: Boats in port",)),
        (2, ()),
    ]


def test_a_header_on_every_page_is_not_a_running_header():
    pages = [[HEADER, *([f"{boat} {name}", owner, berth] for boat, owner, berth in BOATS)] for name in "ABCD"]
    assert tables(read(*(cells(XS, 40, rows, pitch=20) for rows in pages))) == pages


def test_rows_that_happen_to_repeat_stay():
    pages = [[HEADER, *BOATS]] * 4
    assert (
        tables(read(*(cells(XS, 40, rows) + cells(XS, 104, BOATS * 14) for rows in pages)))
        == [[HEADER, *BOATS * 15]] * 4
    )


def test_a_first_row_of_data_is_not_made_a_header():
    rows = [["Dues", "1,250"], ["Rents", "310"], ["Fines", "45"]]
    assert tables(read(cells(XS[:2], 100, rows))) == [[["", ""], *rows]]


def test_a_currency_sign_after_an_amount_stays_with_it():
    rows = [["Item", "Price", "Sum"], ["Rope", "12,50 £", "25,00 £"], ["Tar", "3,00 £", "9,00 £"]]
    assert tables(read(cells(XS, 100, rows))) == [rows]


def test_evenly_spaced_answers_are_cells():
    rows = [["Boat", "Sail", "Oars", "Mast"], ["Petrel", "yes", "yes", "no"], ["Skua", "no", "no", "no"]]
    assert tables(read(cells([72, 150, 200, 250], 100, rows))) == [rows]


def test_a_list_is_not_a_table():
    document = read(cells([72, 110], 100, [["1.", "Slow down."], ["2.", "Call the harbour."], ["3.", "Moor."]], 12))
    assert [block.text for block in document.blocks] == ["1. Slow down.\n2. Call the harbour.\n3. Moor."]


def test_a_table_in_one_column_of_two():
    left = [*wrapped(50, 100, prose(1, 5), 48), *cells([50, 130, 220], 200, [HEADER, *BOATS], 12)]
    document = read([*left, *wrapped(50, 270, prose(2, 4), 48), *wrapped(320, 100, prose(3, 16), 48)])
    assert tables(document) == [[HEADER, *BOATS]]
    assert [texts(document)[0], *texts(document)[2:]] == [prose(1, 5), prose(2, 4), prose(3, 16)]


def test_a_right_to_left_table_begins_at_the_right():
    rows = [["שם", "עיר", "גיל"], ["דנה", "חיפה", "31"], ["יוסי", "אילת", "45"]]
    seen = [[cell if cell.isdigit() else cell[::-1] for cell in row[::-1]] for row in rows]
    assert tables(read([*grid([70, 210, 350, 450], [88, 104, 120, 136]), *cells(XS, 100, seen, font="foreign")])) == [
        rows
    ]


def test_a_last_row_alone_on_the_next_page_gets_the_header():
    header, xs, walls = ["Boat", "Crew", "Dues"], [76, 224, 364], [72, 220, 360, 500]
    first = [*cells(xs, 700, [header, ["Skua", "4", "120"]]), *grid(walls, [688, 704, 720])]
    second = [*cells(xs, 72, [["Tern", "", "95"]]), *grid(walls, [60, 76]), *wrapped(72, 120, prose(1, 4))]
    assert tables(read(first, second)) == [[header, ["Skua", "4", "120"]], [header, ["Tern", "", "95"]]]
