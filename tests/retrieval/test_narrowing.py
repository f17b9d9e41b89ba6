"""What a question names narrows its search, and what no document has is reported."""

import datetime
import os

import pytest

from tests.support import pdf, write
from wellread import Filter, Library
from wellread.retrieval.narrowing import document_names
from wellread.retrieval.page_furniture import furniture_among
from wellread.store.chunks import Chunk, StoredChunk
from wellread.store.documents import DocumentLabels, DocumentRow
from wellread.store.relative_paths import RelativePaths

CONTENTS = "Contents\nDescaling ........ 2\nWarranty ........ 3\nSpare parts ........ 4"
FOOTER = "Kettle guide: descaling, warranty and spares, {}"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    docs, yesterday = tmp_path_factory.mktemp("office"), datetime.date.today() - datetime.timedelta(1)
    for client, days in (("Ashby", 14), ("Birley", 60), ("A", 7)):
        write(docs / "clients" / client / "terms.md", f"# Terms\n\nInvoices are payable within {days} days.")
    for day, fish in (("2025-03-04", "perch"), ("2025-04-03", "pike"), (yesterday, "roach")):
        write(docs / "diary" / f"{day}.md", f"Caught a {fish} at the weir.")
    for scan, number, total in ((7, 1187, 410), (8, 1181, 95)):
        write(
            docs / f"scan{scan}.pdf", pdf([f"Bill INV-{number} is from the sawmill."], [f"The total is {total} euros."])
        )
    for year, premium in ((2023, 300), (2024, 350)):
        write(docs / "insurance" / str(year) / "renewal.md", f"The insurance premium is {premium} euros.")
    write(docs / "phones.md", "Birley answers the phone on 555 0142. The depot is run by the National Health Service.")
    write(docs / "lease-2019.md", "The rent is 900 euros a month. Edit rates.csv to change it.")
    write(docs / "beds.md", "# Beds\n\n## 2025-05-01\n\nSowed leeks.\n\n## 2025-05-02\n\nSowed beans.")
    pages = [
        "Descaling\nFor descaling, boil vinegar in it.",
        "Warranty\nIt lasts two years.",
        "Spare parts\nOrder a lid.",
    ]
    write(docs / "kettle.pdf", pdf(*(each.split("\n") for each in [CONTENTS, *pages])))
    with Library(tmp_path_factory.mktemp("home")) as library:
        library.ingest(docs)
        yield lambda question, mode="hybrid", **where: library.services.retriever.find(
            question, 50, mode, "default", Filter(**where)
        )


def texts(found):
    return " ".join(each.stored.chunk.text for each in found.ranked)


@pytest.mark.parametrize(
    ("question", "first", "never"),
    [
        ("When must Birley pay invoices?", "60 days", "14 days"),
        ("when must ashby pay invoices", "14 days", "60 days"),
        ("When must Birely pay invoices?", "60 days", "14 days"),
        ("When must client A pay invoices?", "7 days", "60 days"),
        ("What is the phone number of Birley?", "0142", "14 days"),
        ("When are invoices payable in Ashby/terms.md?", "14 days", "60 days"),
        ("What is the total in scan8.pdf?", "95", "410"),
        ("What is the total of INV-1187?", "410", "95"),
        ("What is the total of bill 1181?", "95", "410"),
        ("What did I catch on 4 March 2025?", "perch", "pike"),
        ("What did I catch in April 2025?", "pike", "perch"),
        ("What did I catch yesterday?", "roach", "pike"),
        ("Was habe ich gestern am Wehr gefangen, und wie?", "roach", "pike"),
        ("What did I sow on 2 May 2025?", "beans", "leeks"),
        ("What was the premium in 2023?", "300", "350"),
        ("What is the rent in 2021?", "900", "350"),
        ("What does the kettle have on page 3?", "two years", "vinegar"),
    ],
)
@pytest.mark.parametrize("most_taken_apart", [100, 0])
def test_what_a_question_names_gets_no_other_ones_passage(
    office, question, first, never, most_taken_apart, monkeypatch
):
    monkeypatch.setattr(document_names, "MOST_TAKEN_APART", most_taken_apart)
    found = office(question, "rerank")
    assert (found.missing, never in texts(found)) == ([], False)
    assert any(first in each.stored.chunk.text for each in found.ranked[:2])


@pytest.mark.parametrize("mode", ["bm25", "dense"])
def test_each_mode_narrows(office, mode):
    found = texts(office("invoices of Birley", mode))
    assert "60 days" in found and "14 days" not in found


@pytest.mark.parametrize(
    ("question", "missing"),
    [
        ("When must Halloran pay invoices?", "Halloran"),
        ("within how many days are invoices payable for halloran", "halloran"),
        ("What is the total of INV-1188?", "INV-1188"),
        ("What is the total in scan9.pdf?", "scan9.pdf"),
        ("What did I catch at the weir on 9 March 2025?", "9 March 2025"),
        ("What was the insurance premium in 2021?", "2021"),
        ("Was habe ich am 9. Mai 2025 am weir gefangen, und wie?", "9. Mai 2025"),
    ],
)
def test_what_no_document_has_is_reported_and_the_search_still_gives_hits(office, question, missing):
    found = office(question)
    assert (found.missing, found.notices) == ([missing], [f"No document mentions {missing}."])
    assert found.ranked


@pytest.mark.parametrize(
    "question",
    [
        "Roughly what is the rent?",
        "What Is The Monthly Rent Nowadays?",
        "Wie hoch ist die Miete für das Lager?",
        "Is the depot run by the Natoinal Health Service?",
        "What is the NHS's part in the depot?",
        "I have just moved here from Lisbon. What is the rent?",
        "What is the rent on Sundays?",
        "What is the rent today?",
        "What does rates.csv change?",
        "What is the rent in lease-2019.pdf?",
    ],
)
def test_an_answerable_question_is_not_turned_away(office, question):
    assert office(question).missing == []


def test_names_are_found_across_blocks_and_by_a_stem_that_ends_otherwise(monkeypatch):
    monkeypatch.setattr(document_names, "BLOCK", 7)
    paths = {1: "/d/Dry Fly/terms.md", 2: "/d/Żółć 2024.md", 3: "/d/BestBuy.pdf", 4: "/d/best-buy.md"}
    names = document_names.DocumentNames(DocumentLabels(paths, {}, {}), RelativePaths(frozenset({("/d", "")})))
    found = [names.with_words("words", each.split()) for each in ("fly", "dry fly", "zolc", "Best Buy", "buy best")]
    assert found == [{1}, {1}, {2}, {3, 4}, set()]
    assert (names.containing(".md\n"), names.containing("2024")) == ({1, 2, 4}, {2})


def test_a_letter_or_a_word_is_sought_only_where_a_word_of_a_name_may_stand():
    names = ["client-h.md", "ClientH2.md", "hotel.md", "either.md", "Żółć H.md", "2024hotels.md", "grandHotel.md"]
    labels = DocumentLabels({id_: f"/d/{each}" for id_, each in enumerate([*names, "photel.md"])}, {}, {})
    names = document_names.DocumentNames(labels, RelativePaths(frozenset({("/d", "")})))
    assert names.containing("h", begins=True, ends=True) == {0, 1, 4}
    assert names.containing("hote", begins=True) == names.with_words("words", ["Hotel"]) == {2, 5, 6}
    assert names.with_words("words", ["H"]) == {0, 1, 4}


def test_only_the_documents_that_pass_the_filters_count(office):
    assert office("When must Birley pay invoices?", path="**/Ashby/*").missing == ["Birley"]


def test_a_file_name_is_left_out_of_the_wording_and_a_day_is_written_as_its_note_has_it(office):
    found = office("What is the total in scan8.pdf?")
    assert (found.query, found.narrowed) == ("What is the total?", ["scan8.pdf"])
    assert office("What is the total of INV-1187?").query == "What is the total?"
    assert office("What did I catch on 4 March 2025?").query == "What did I catch on 2025-03-04?"


def test_a_contents_page_ranks_below_the_text_that_it_points_to(office):
    found = office("descaling and warranty", "rerank")
    pages = [
        each.stored.chunk.page for each in found.ranked if os.path.basename(each.stored.document.path) == "kettle.pdf"
    ]
    assert set(pages[:2]) == {2, 3} and 1 in pages


def test_running_footers_and_bare_headings_are_told_from_short_facts():
    lines = [(FOOTER.format(7), 2), (FOOTER.format(8), 3), ("Total: 40", 2), ("Total: 95", 3), ("WARRANTY", 4)]
    stored = [
        StoredChunk(id_, DocumentRow("a.pdf"), b"", Chunk("text", text, ["Warranty"], page, None, None, None, ""))
        for id_, (text, page) in enumerate(lines)
    ]
    assert furniture_among(stored) == {0, 1, 4}
