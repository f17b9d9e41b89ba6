import datetime
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.stores import sqlite_only
from tests.support import NOTES, WORDS, found, names, pdf, prose, searchable, write
from wellread import Filter, Library, WellreadError
from wellread.retrieval.retriever import MODES


@pytest.fixture(params=[None, ":memory:"], ids=["embedded", "qdrant"])
def library(request, home):
    with Library(home, qdrant_url=request.param) as opened:
        yield opened


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_ranks_the_right_passage_first(notes, mode):
    hits = notes.search("butter and milk deliveries", 3, mode=mode)
    assert hits[0].heading == ["Suppliers", "Dairy"]
    assert len(hits) <= 3
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_meaning_is_found_where_no_word_is_shared(notes):
    assert found(notes, "peanut intolerance") == []
    assert notes.search("peanut intolerance")[0].heading[-1] == "Allergens"


def test_titles_headings_and_file_names_are_indexed(notes):
    assert "Sesame" in notes.search("allergens", mode="bm25")[0].text
    assert set(found(notes, "pricing")) == {"pricing.py"}


@given(
    st.lists(st.sampled_from(['"', "*", "NEAR(", "AND", "NOT ", "-", ":", "^", "\0", "\ud800"]) | st.text(max_size=5))
)
def test_no_query_is_read_as_syntax(notes, junk):
    assert "lease.txt" in names(notes.search("landlord " + "".join(junk).replace('"', '" "" '), mode="hybrid"))


def test_a_query_too_long_for_the_embedder_says_so(notes):
    assert "first 254 tokens" in notes.search(prose(0, 60)).notices[0]


@pytest.mark.parametrize("mode", MODES)
def test_a_quoted_phrase_must_stand_in_the_passage(library, docs, mode):
    write(docs / "apart.md", "Notice: the period of notice is a period of which we give notice.")
    write(docs / "together.md", f"{prose(0, 6)} The Notice-Period is short.")
    library.ingest(docs)
    assert found(library, '"notice period"', mode) == ["together.md"]
    missing = library.search('"period notice"', mode=mode)
    assert len(missing) == 2 and "quot" in missing.notices[0]


def test_a_phrase_is_found_behind_more_near_misses_than_there_are_candidates(library, docs):
    write(docs / "near.md", "".join(f"# {number}\n\nto be, not or\n\n" for number in range(130)))
    write(docs / "play.md", f"To be, or not to be. {prose(0, 8)}")
    library.ingest(docs)
    assert names(library.search('"to be or not to be"')) == ["play.md"]


def test_filters_narrow_before_ranking(library, docs, monkeypatch):
    write(docs / "crowd.md", "".join(f"# Budget {number}\n\nThe budget.\n\n" for number in range(120)))
    write(docs / "work" / "2025" / "old.md", "---\ndate: 2025-03-01\ntags: [Work, q1]\n---\nMoney, and a budget.")
    write(docs / "work" / "[new].md", "---\ndate: 2026-03-01\ntags: work\n---\nMoney, and a budget.")
    write(docs / "sums.py", "money = budget")
    write(docs / "scan.PDF", pdf(["Money, and a budget."]))
    os.utime(docs / "scan.PDF", (0, datetime.datetime(2020, 6, 1, 23, 59, 59, 999_999).timestamp()))
    library.ingest(docs)
    monkeypatch.chdir(docs)

    def passing(**fields):
        return sorted(names(library.search("the budget", mode="hybrid", where=Filter(**fields))))

    assert passing(path="work") == passing(path=docs / "work") == passing(path="./work/**") == ["[new].md", "old.md"]
    assert passing(path="work/*.md") == passing(path=docs / "work" / "[new].md") == ["[new].md"]
    assert passing(path="[new].md") == passing(path="?n[a-f]w?.md") == ["[new].md"]
    assert passing(path=["*.py", f"{docs}/**/old.*"]) == ["old.md", "sums.py"]
    assert passing(type=".pdf") == passing(until="2020-06-01") == ["scan.PDF"]
    assert passing(type=["code", "PDF"]) == ["scan.PDF", "sums.py"]
    assert passing(tag="#WORK") == ["[new].md", "old.md"]
    assert passing(tag=["work", "q1"]) == passing(since=datetime.date(2025, 3, 1), until="2025-03-01") == ["old.md"]
    assert library.search("budget", where=Filter(tag="q1", type="pdf")).notices == ["No document passes the filters."]


def test_a_sync_reaches_the_index(library, docs):
    write(docs / "kept.md", "Otters hold hands.")
    write(docs / "gone.md", "Herons stand still.")
    library.ingest(docs)
    write(docs / "kept.md", "Beavers build dams.")
    (docs / "gone.md").unlink()
    library.ingest(docs)
    library.reindex()
    assert (searchable(library), found(library, "otters herons"), found(library, "beaver")) == (
        ["kept.md"],
        [],
        ["kept.md"],
    )


@pytest.mark.parametrize("preset", ["english", "multilingual"])
def test_one_word_queries_work_in_other_languages_under_both_presets(home, docs, preset):
    texts = {
        "pl": "Wypowiedzenie umowy najmu.",
        "uk": "Умови договору оренди.",
        "zh": "租赁合同五月到期。",
        "ja": "明日の会議は中止です。",
    }
    for language, text in texts.items():
        write(docs / f"{language}.txt", text)
    with Library(home, preset=preset) as library:
        library.ingest(docs, NOTES)
        best = [names(library.search(query))[0] for query in ("umowa", "договір", "合同", "会議")]
    assert best == ["pl.txt", "uk.txt", "zh.txt", "ja.txt"]


def test_a_lost_or_damaged_index_is_rebuilt_from_the_record(home, cli):
    cli.json("ingest", NOTES)
    expected = cli.json("search", "rent")
    shutil.rmtree(home / "indexes")
    assert cli.json("search", "rent") == expected

    next((home / "indexes").rglob("*.term")).write_bytes(b"damage" * 1000)
    assert "wellread reindex" in cli.json("search", "rent", status=1)["error"]
    assert cli.json("reindex")["embedded"] == 0
    assert cli.json("search", "rent") == expected
    assert len(list((home / "indexes").iterdir())) == 1


@sqlite_only
def test_an_index_newer_than_a_restored_record_is_rebuilt(home, tmp_path):
    with Library(home) as library:
        library.add_text("Otters hold hands.", "animals")
    shutil.copy(home / "wellread.db", tmp_path / "backup")
    with Library(home) as library:
        library.add_text("Herons stand still.", "animals")
    shutil.copy(tmp_path / "backup", home / "wellread.db")
    with Library(home) as library:
        assert (found(library, "otters"), found(library, "herons")) == (["text:animals"], [])


def test_an_index_that_lags_shows_no_deleted_text_and_says_that_it_lags(home, docs, monkeypatch):
    from wellread.store import collections, documents
    from wellread.store.database import HomeLock

    monkeypatch.setattr("wellread.retrieval.index_sync.PATIENCE_SECONDS", 0)
    with Library(home) as library:
        library.ingest(write(docs / "secret.md", "Otters hold hands."))
        with library.services.database.writing() as connection:
            collection = collections.find(connection, "default")
            documents.delete(connection, collection, [each.id for each in documents.every(connection, collection)])
        with HomeLock(home, f"index-{collection.id}").held():
            result = library.search("otters")
    assert result.hits == []
    assert "incomplete" in result.notices[0]


def test_a_qdrant_server_that_is_down_is_an_error_and_not_an_empty_list(home, unanswered_url):
    with Library(home) as library:
        library.add_text("Otters hold hands.")
    with Library(home, qdrant_url=unanswered_url) as library, pytest.raises(WellreadError, match="WELLREAD_QDRANT_URL"):
        library.search("otters")


def test_words_that_name_a_long_file_choose_it_and_do_not_rank_within_it(library, docs):
    for company in ("acme", "zenith"):
        for year in (2022, 2023):
            boasts = [
                f"# Part {n}\n\nIn {year} {company} was proud of its {word}." for n, word in enumerate(WORDS.split())
            ]
            write(
                docs / f"{company}_{year}.md",
                "\n\n".join([*boasts, f"# Figures\n\nTurnover was {len(company) * year} euros."]),
            )
    library.ingest(docs)

    def rank():
        hits = library.search("What revenue did Acme have in 2023?", 200, mode="hybrid")
        return next(place for place, hit in enumerate(hits) if "8092" in hit.text)

    assert rank() == 0


def test_the_rest_of_an_answer_that_runs_over_a_cut_is_raised(library, docs, monkeypatch):
    write(docs / "long.md", f"{prose(1, 40)} The lighthouse keeper retires in May. {prose(2, 120)}")
    library.ingest(docs)
    order = [each.text for each in library.show(docs / "long.md")]

    def scores():
        hits = library.search("When does the lighthouse keeper retire?", 100)
        return next(each.score for each in hits if each.text == order[order.index(hits[0].text) + 1])

    raised = scores()
    monkeypatch.setattr("wellread.retrieval.ranking.NEIGHBOUR_SHARE", 0)
    assert raised > scores() + 0.1
