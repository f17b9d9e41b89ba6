import pytest

from tests.stores import fresh_store, only
from tests.support import pdf, prose, write
from wellread import Library

QUESTION = "When does the ferry to Skye leave?"


@pytest.fixture(scope="module")
def store():
    with fresh_store() as variables:
        yield variables


@pytest.fixture(scope="module")
def place(tmp_path_factory, store):
    folder = tmp_path_factory.mktemp("explained")
    for number in range(110):
        write(folder / f"docs/boats/{number}.md", f"Ferry {number} will leave pier {number * 7} when it is full.")
    write(folder / "docs/skye.md", "The ferry to Skye leaves at six.")
    write(folder / "docs/bees.md", "Bees gather nectar from spring until autumn.")
    write(folder / "docs/broken.pdf", b"%PDF-1.4 and nothing more")
    write(folder / "docs/.hidden.md", "A hidden note.")
    write(folder / "docs/gone.md", "A removed note.")
    write(folder / "outside.md", "Elsewhere.")
    first, second = f"{prose(1, 6)} The combination of the cellar safe is", f"4711, says the caretaker. {prose(2, 6)}"
    write(folder / "docs/safe.pdf", pdf([first], [second]))
    with only(store), Library(folder / "home") as library:
        library.ingest(folder / "docs")
        library.remove(folder / "docs/gone.md")
    write(folder / "docs/new.md", "A later note.")
    return folder


@pytest.fixture
def explain(place, store, command):
    with only(store | {"WELLREAD_HOME": place / "home"}):
        yield lambda query, path, *flags, **options: command(
            "explain", query, "--expect", place / path, *flags, **options
        )


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("docs/broken.pdf", "Its reading failed"),
        ("docs/.hidden.md", "Ingest skips it"),
        ("docs/gone.md", "It was removed"),
        ("docs/new.md", "newer than the last ingest"),
        ("outside.md", "No folder that was ingested"),
        ("docs/boats", "a folder"),
        ("nowhere.md", "nor has any file"),
    ],
)
def test_a_file_that_was_never_read_is_named_with_the_cause(explain, path, reason):
    told = explain(QUESTION, path)
    assert (told["verdict"], reason in told["reason"]) == ("never read", True)


def test_the_ranks_are_those_that_a_search_gives(explain, command, place):
    assert explain(QUESTION, "docs/skye.md")["verdict"] == "found"
    line = ("search", QUESTION, "-k", 100, "--home", place / "home")
    path = command(*line)["hits"][14]["path"]
    told = explain(QUESTION, path)
    assert (told["verdict"], told["ranks"]["final"], told["missing_words"]) == ("ranked down", 15, ["skye"])
    for mode in ("bm25", "dense", "hybrid"):
        assert command(*line, "--mode", mode)["hits"][told["ranks"][mode] - 1]["path"] == path
    assert told["ahead"][0]["path"].endswith("skye.md")
    assert "Ranked down" in explain(QUESTION, path, as_json=False)


def test_a_passage_that_is_no_candidate_still_has_its_rank(explain):
    told = explain(QUESTION, "docs/bees.md")
    assert (told["verdict"], told["ranks"]["bm25"], told["ranks"]["dense"] > 100) == ("not a candidate", None, True)
    assert explain(QUESTION, "docs/skye.md", "--type", "pdf")["verdict"] == "filtered out"


def test_words_that_were_cut_apart_or_not_read_are_told_apart(explain):
    assert explain(QUESTION, "docs/safe.pdf", "--text", "safe is 4711")["verdict"] == "chunked badly"
    assert explain(QUESTION, "docs/safe.pdf", "--text", "safe is 9999")["verdict"] == "never read"


def test_an_older_version_is_told_as_that_however_few_hits_are_wanted(library, docs, command):
    for year in (2023, 2024):
        write(docs / f"ferry-{year}.md", f"The ferry to Skye leaves from the north pier each day at {year - 2017}.")
    write(docs / "bees.md", "Bees gather nectar.")
    library.ingest(docs)
    assert "older version" in command("explain", QUESTION, "--expect", "ferry-2023.md", "-k", 1)["reason"]
