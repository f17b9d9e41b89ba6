"""Answers with no model that are no quotation of the best passage."""

from pathlib import Path

import pytest

from tests import stores
from tests.support import pdf, write
from wellread import Filter, Library

ORDERS = [
    (
        f"K{n:02}",
        f"2025-{n % 4 + 1:02}-{n % 27 + 1:02}",
        ("Seeds", "Tools", "Pots")[n % 3],
        ("Una", "O'Dea")[n % 2],
        price,
    )
    for n in range(1, 41)
    for price in [n * 37 % 101 + 5]
]
PLOTS = ("ash", "bay", "box", "elm", "oak", "yew")
FILES = {
    "orders.csv": "\n".join(["Order,Date,Goods,Buyer,Price", *(",".join(map(str, row)) for row in ORDERS)]),
    "trips.csv": "Trip,Fare,Currency\nOslo,120,EUR\nLeeds,45,GBP\nBonn,33,EUR\nYork,18,GBP",
    "teas.csv": "Tea,Size,Grams\nAssam,Small,50\nAssam,Large,200\nMint,Small,40\nMint,Large,160",
    "rules.md": (
        "# Allotment rules\n\n## 1 Plots\n\n1.1 The maximum deposit is 60 pounds.\n\n1.2 A plot is lost if:\n\n"
        "(a) it lies fallow for a year;\n\n(b) slugs are left to spread.\n\n## 2 Water\n\n2.1 Hoses are banned in July."
    ),
    "year.md": "# The year\n\n| Item | 2024 | 2025 |\n|-|-|-|\n| Rents | 700 | 810 |\n| Fairs | 55 | 91 |\n"
    "| Total income | 755 | 901 |",
    "stocktake.md": "# Autumn stocktake\n\n| Bin | Shortage | Checker |\n|-|-|-|\n| A | 3 | Una |\n"
    "| B | 9 | Ivo |\n| C | 2 | Una |\n\nTotal shortage cost: $71.50",
    "guide.md": "# Growing guide\n\n"
    + "\n\n".join(
        f"## {crop}\n\n{crop} are sown in rows. {'Weed them often. ' * 40}" for crop in ("Beans", "Leeks", "Peas")
    ),
    **{f"plots/{name}.txt": f"Slugs have eaten the lettuce of {name}." for name in PLOTS},
}


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    docs = tmp_path_factory.mktemp("docs")
    for name, text in FILES.items():
        write(docs / name, text)
    write(docs / "map.pdf", pdf(["The gate is in the north."], ["The shed is by the pond."]))
    with stores.fresh_store() as store:
        with stores.only(store):
            library = Library(tmp_path_factory.mktemp("home"))
            library.ingest(docs)
        with library:
            yield library


def prices(goods=None, buyer=None, month=None):
    asked = (goods, buyer, month)
    rows = [row for row in ORDERS if all(a in (None, b) for a, b in zip(asked, (*row[2:4], row[1][5:7]), strict=True))]
    return [row[4] for row in rows]


@pytest.mark.parametrize("question", ["Which files mention slugs?", "In which notes do slugs appear?"])
def test_every_file_that_mentions_a_word_is_listed_and_cited(garden, question):
    answer = garden.ask(question)
    assert answer.answer.startswith("7 documents mention")
    assert {Path(each.path).stem for each in answer.citations} == {"rules", *PLOTS}
    assert all("slugs" in each.quote.lower() and f"[{each.n}]" in answer.answer for each in answer.citations)


def test_the_documents_are_counted_and_listed_within_the_filter(garden):
    answer = garden.ask("How many documents do you have?")
    assert "14 documents" in answer.answer and all(name in answer.answer for name in FILES)
    assert len(answer.citations[0].files) == 14
    narrowed = garden.ask("What files do you have?", where=Filter(type="csv")).answer
    assert "3 documents" in narrowed and "rules.md" not in narrowed


def test_a_long_file_is_outlined_and_a_short_one_is_given_whole(garden):
    outline = garden.ask("Summarise the growing guide").answer
    assert "- Leeks: “Leeks are sown in rows.”" in outline and "Peas" in outline and "Weed" not in outline
    whole = garden.ask("What are the key points of rules.md?").answer
    assert all(words in whole for words in ("60 pounds", "fallow", "Hoses"))


@pytest.mark.parametrize(
    ("question", "has", "lacks"),
    [
        ("What does clause 2.1 say?", "Hoses are banned", "plot"),
        ("What is in section 1.2(b) of the allotment rules?", "A plot is lost if", "fallow"),
        ("Show me page 2 of map.pdf", "The shed", "gate"),
    ],
)
def test_a_numbered_part_is_quoted_whole_and_alone(garden, question, has, lacks):
    answer = garden.ask(question).answer
    assert has in answer and lacks not in answer


@pytest.mark.parametrize("message", ["Hi", "thanks!", "What can you do?"])
def test_small_talk_gets_a_line_and_no_citation(garden, message):
    answer = garden.ask(message)
    assert answer.answered and not answer.citations


@pytest.mark.parametrize(
    ("question", "figure"),
    [
        ("What is the total price of the orders?", f"{sum(prices()):,}"),
        ("How much did O'Dea spend on tools in February?", sum(prices("Tools", "O'Dea", "02"))),
        ("How much did Una spend on tools in March 2025?", sum(prices("Tools", "Una", "03"))),
        ("How many orders did Una place?", len(prices(buyer="Una"))),
        ("What was the most expensive order of pots?", max(prices("Pots"))),
        ("What is the average price of an order?", round(sum(prices()) / 40, 2)),
        ("Total price per buyer", f"Una: {sum(prices(buyer='Una')):,}"),
        ("What is the total fare?", "GBP: 63"),
        ("What is the total shortage of Una in the autumn stocktake?", 5),
    ],
)
def test_a_figure_over_a_table_is_computed_and_cited_by_its_query(garden, question, figure):
    answer = garden.ask(question)
    assert f" {figure}" in answer.answer
    assert [each.query.split()[0] for each in answer.citations] == ["SELECT"]


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("What is the total price of the orders without tools?", "“without”"),
        ("How many orders were cancelled?", "“cancelled”"),
        ("What is the total price of the orders from March?", "“March”"),
        ("How many orders cost over 50?", "“50”"),
        ("What is the median price of the orders?", "only a total"),
        ("Which files mention badgers?", "No document mentions “badgers”"),
        ("Summarise budget.pdf", "There is no file budget.pdf"),
        ("What is on page 9 of map.pdf?", "It has pages 1-2"),
    ],
)
def test_what_is_not_understood_or_not_there_is_declined_with_the_reason(garden, question, reason):
    answer = garden.ask(question)
    assert not answer.answered and not answer.citations and reason in answer.answer


@pytest.mark.parametrize(
    ("question", "quoted"),
    [
        ("What is the maximum deposit?", "60 pounds"),
        ("What was the total income in 2025?", "901"),
        ("What is the total shortage cost in the autumn stocktake?", "$71.50"),
        ("What was the price of order K07?", "K07"),
        ("How many grams are in an Assam tea?", "Assam"),
        ("When are hoses banned in rules.md?", "Hoses are banned"),
    ],
)
def test_what_a_sentence_or_cell_states_is_still_quoted(garden, question, quoted):
    answer = garden.ask(question)
    assert quoted in answer.answer and answer.citations[0].query is None and "is short" not in answer.answer
