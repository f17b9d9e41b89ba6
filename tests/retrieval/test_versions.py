import os
from pathlib import Path

import pytest

from tests.support import names, write
from wellread import Library, ScriptedModel

POLICY = (
    "# Leave policy\n\nEach employee has {} days of paid leave a year. Requests go to the team lead two weeks ahead."
)
QUESTION = "How many days of paid leave are there?"


def saved_on(day, path, text):
    os.utime(write(path, text), (day * 86_400 + 43_200,) * 2)


@pytest.mark.parametrize(
    ("old", "new", "front"),
    [
        ("policy.md", "policy final.md", None),
        ("policy_v9.md", "policy_v10.md", "names"),
        ("policy-2023.md", "policy-2024.md", "names"),
        ("b.md", "a.md", "dates"),
    ],
)
def test_the_newer_version_leads_and_names_the_older(library, docs, old, new, front):
    for name, days, year in ((old, 25, 2023), (new, 30, 2024)):
        matter = f"---\ndate: {year}-03-01\n---\n" if front == "dates" else ""
        saved_on(20_000 + (-days if front else days), docs / name, matter + POLICY.format(days))
    write(docs / "bees.md", "Bees gather nectar.")
    library.ingest(docs)
    hits = library.search(QUESTION)
    assert names(hits) == [new, "bees.md", old]
    assert (hits[0].older, hits[2].newer, bool(hits[0].date)) == ([str(docs / old)], [str(docs / new)], True)
    answer = library.ask(QUESTION)
    assert ("30 days" in answer.answer, "25" in answer.answer) == (True, False)
    assert any(old in each and hits[0].date in each for each in answer.notices)


def test_a_query_that_names_the_older_version_gets_it_and_hears_of_the_newer(library, docs, home):
    write(docs / "policy-2023.md", POLICY.format(25))
    write(docs / "policy-2024.md", POLICY.format(30))
    library.ingest(docs)
    first = library.search("paid leave in 2023")[0]
    assert (Path(first.path).name, first.newer) == ("policy-2023.md", [str(docs / "policy-2024.md")])
    model = ScriptedModel(["Each employee has 30 days of paid leave a year [1]."])
    with Library(home, model=model) as writing:
        assert writing.ask(QUESTION).method == "checked"
    prompt = model.requests[0].messages[-1].text
    assert prompt.index("the newest version") < prompt.index("30 days") < prompt.index("an older version")


def test_copies_do_not_crowd_out_other_passages(library, docs):
    for number in range(25):
        write(docs / str(number) / "policy.md", POLICY.format(25))
    write(docs / "unpaid.md", "Unpaid leave needs the director's consent.")
    library.ingest(docs)
    for mode in ("bm25", "dense", "hybrid", "rerank"):
        hits = library.search(QUESTION, 100, mode=mode)
        assert (names(hits[:2]), len(hits[0].copies), len(hits)) == (["policy.md", "unpaid.md"], 24, 26)
        assert [each.score for each in hits] == sorted((each.score for each in hits), reverse=True)


@pytest.mark.parametrize(("files", "apart"), [(6, 30), (2, 0)], ids=["a form filled in often", "no sign of age"])
def test_look_alikes_are_not_taken_for_versions(library, docs, files, apart):
    for number in range(files):
        text = f"# Invoice\n\nThe amount of {number + 1}00 euros is due to the mill within thirty days of delivery."
        saved_on(20_000 + number * apart, docs / f"invoice_{number}.md", text)
    library.ingest(docs)
    assert not any(each.older or each.newer or each.copies for each in library.search("amount due to the mill"))


@pytest.mark.parametrize(
    ("old", "new", "are_versions"),
    [
        ("flat-1", "flat-2", False),
        ("flat-1 2023", "flat-1 2024", True),
        ("flat (1)", "flat (2)", True),
        ("flat draft 1", "flat draft 2", True),
        ("flat 15.03.2023", "flat 02.04.2024", True),
    ],
)
def test_a_number_that_is_no_date_or_version_names_another_thing(library, docs, old, new, are_versions):
    for name, days in ((old, 25), (new, 30)):
        saved_on(20_000 + days, docs / f"{name}.md", POLICY.format(days))
    library.ingest(docs)
    assert bool(library.search(QUESTION)[0].older) == are_versions


def test_what_a_file_repeats_is_set_back_unless_a_word_differs(library, docs):
    clause = POLICY.partition("\n\n")[2].format(25) + " Days that are left over may be carried into the next year."
    sections = {"One": clause, "Two": clause, "Three": clause.replace("may be", "may not be"), "Four": "Bees hum."}
    write(docs / "terms.md", "".join(f"# {name}\n\n{text}\n\n" for name, text in sections.items()))
    library.ingest(docs)
    texts = [hit.text for hit in library.search(QUESTION)]
    assert (set(texts[:2]), texts[2:]) == ({clause, sections["Three"]}, ["Bees hum.", clause])
