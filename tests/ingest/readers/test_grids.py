"""How tables are found in a grid. Delimited text is the shortest way to write one."""

import pytest

from tests.support import read_file
from wellread.ingest.blocks import table_cells


def found(grid):
    """Each table's headings, its header and the number of its rows. A slash ends a row."""
    blocks = read_file("a.csv", "sep=,\n" + grid.replace(" / ", "\n").replace("~", "") + "\n").blocks
    tables = [(block.heading, block.text.split("\n")) for block in blocks if block.kind == "table"]
    return [(" > ".join(heading), ",".join(table_cells(lines[0])), len(lines) - 2) for heading, lines in tables]


@pytest.mark.parametrize(
    ("grid", "header", "rows"),
    [
        ("Item,Price / Tea,4 / ~ / Rye,5 / ~ / ~ / Oat,6 / Jam,7", "Item,Price", 4),
        ("Name,City / Ada,Leeds / Bo,York / ~ / Cy,Hull / Di,Bath", "Name,City", 4),
        ("Item,Price / ~ / Tea,4 / Rye,5", "Item,Price", 2),
        ("Item,2023,2024 / Rent,2000,1950 / Food,300,320 / ~ / Fuel,2010,400 / Tax,50,60", "Item,2023,2024", 4),
        (",2023,2024 / Assets / Cash,5,6 / Stock,7,8 / ~ / Debts / Loans,1,2 / Total,3,4", ",2023,2024", 6),
        ("Item,,2023,,2024 / Rent,,5,,6 / Food,,7,,8 / Fuel,,9,,", "Item,2023,2024", 3),
        ("Shop,Jan 2024,Feb 2024 / Leeds,5,6 / York,7,8", "Shop,Jan 2024,Feb 2024", 2),
        ("Shop,1,2,3,4 / Leeds,5,9,2,4 / York,7,8,1,1", "Shop,1,2,3,4", 2),
        ("A,B,C,D / 1,2,3,4 / 5,6,7,8 / 9,10,11,12 / 1,1,1,1", "A,B,C,D", 4),
        ("Name,Born,Left / Ada,1990,2019 / Bo,1985,2021", "Name,Born,Left", 2),
        ("Item,Price,Stock / Tea,n/a,TBD / Rye,5,6 / Oat,7,8", "Item,Price,Stock", 3),
        ("Item,Price,Stock / Tea,ask us,sold out / Rye,5,6 / Oat,7,8", "Item,Price,Stock", 3),
        ("Item,Size,Price / Tea,4,5 / Rye,5,6 / ~ / Oat,large,7 / Jam,1,2", "Item,Size,Price", 4),
        ("Name,Mail,Phone,Town,Note / Ada,,,Leeds / Bo,,,York / Cy,,,Hull", "Name,Mail,Phone,Town,Note", 3),
        ("Ada,31,Leeds / Bo,45,York / Cy,28,Hull", ",,", 3),
        ("2024-01-05,Rent,-900 / 2024-01-06,Pay,2100", ",,", 2),
        ("Ada,ada@example.org / Bo,bo@example.org / Cy,cy@example.org", ",", 3),
        (
            ",2023,,2024, / Shop,In,Out,In,Out / Leeds,1,2,3,5 / York,5,6,7,9",
            "Shop,2023 In,2023 Out,2024 In,2024 Out",
            2,
        ),
        (
            "Shop,North,,South, / ,In,Out,In,Out / Leeds,1,2,3,5 / York,5,6,7,9",
            "Shop,North In,North Out,South In,South Out",
            2,
        ),
        ("Shop,Sum,,Town / ,Net,Tax / Mill,1,2,Hull / Quay,5,6,York", "Shop,Sum Net,Sum Tax,Town", 2),
        ("Name,Age,,Town,Mail / Ada,31,,Hull,post / Bo,45,,York,none / Cy,28", "Name,Age,Town,Mail", 3),
        ("Part,Mass,Length / ,kg,m / Beam,40,6 / Rod,2,1", "Part,Mass kg,Length m", 2),
        ("time,mass,length / s,kg,m / 1,40,6 / 2,2,1", "time s,mass kg,length m", 2),
        ("Item,Price / ,$ / Tea,4 / Rye,5", "Item,Price $", 2),
        ("Made by,Ada / Day,Payee,Sum / 2024-03-01,Rent,9 / 2024-03-02,Gas,2", "Day,Payee,Sum", 2),
    ],
)
def test_one_table_and_its_true_header(grid, header, rows):
    assert found(grid) == [("", header, rows)]


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        (
            "Acme / ~ / Sales / Item,Sum / Tea,4 / Rye,5 / ~ / Staff / Name,Age,Town / Ada,31,Leeds / Bo,45,York",
            [("Acme > Sales", "Item,Sum", 2), ("Acme > Staff", "Name,Age,Town", 2)],
        ),
        (
            "Sales / Item,Sum / Tea,4 / Rye,5 / Source: the till / ~ / Cost,Sum / Rent,3 / Gas,1",
            [("Sales", "Item,Sum", 3), ("", "Cost,Sum", 2)],
        ),
        (
            "Staff / Name,Town / Ada,Leeds / Bo,York / ~ / Rooms / Room,Use / Attic,Store / Hall,Meetings",
            [("Staff", "Name,Town", 2), ("Rooms", "Room,Use", 2)],
        ),
        (
            "Sales,,,Staff / Item,Sum,,Name,Age / Tea,4,,Ada,31 / Rye,5,,Bo,45 / Oat,6",
            [("Sales", "Item,Sum", 3), ("Staff", "Name,Age", 2)],
        ),
        (
            "2023 / Item,Sum / Tea,4 / Rye,5 / 2024 / Item,Sum / Tea,6 / Rye,7",
            [("2023", "Item,Sum", 2), ("2024", "Item,Sum", 2)],
        ),
        (
            "Item,2021,2022 / Tea,4,5 / Rye,5,6 / ~ / Item,2023,2024 / Tea,6,7 / Rye,7,8",
            [("", "Item,2021,2022", 2), ("", "Item,2023,2024", 2)],
        ),
        (
            "Account,12345 / Period,March / ~ / Day,Payee,Sum / 2024-03-01,Rent,9 / 2024-03-02,Gas,2",
            [("", ",", 2), ("", "Day,Payee,Sum", 2)],
        ),
        (
            "Invoice 7 / To:,Ada / Due:,2024-05-01 / ~ / Item,Count,Sum / Tea,1,4 / Rye,2,5",
            [("Invoice 7", "Item,Count,Sum", 2)],
        ),
        (
            "Acme / Balance / (in thousands) / ~ / ,2023,2024 / Cash,5,6 / Stock,7,8",
            [("Acme > Balance > (in thousands)", ",2023,2024", 2)],
        ),
    ],
)
def test_each_table_has_its_own_header_and_titles(grid, expected):
    assert found(grid) == expected


def test_scattered_cells_make_no_vast_table():
    text = "".join("," * at + f"a{at},b{at}\n" for at in range(600))
    blocks = read_file("a.csv", text).blocks
    assert sum(len(block.text) for block in blocks) < 30_000
    assert "b599" in blocks[-1].text
