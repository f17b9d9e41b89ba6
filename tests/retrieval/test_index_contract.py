"""What every index must do. Qdrant is a stand-in, and also a real server if TEST_QDRANT_URL names one.

TEST_QDRANT_API_KEY is its key. Run them in one process, since they share the names of their indexes.
"""

import os
import random
from contextlib import ExitStack, closing

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from tests.retrieval.qdrant_standin import QdrantStandIn
from wellread.retrieval.analyzer import parse_query
from wellread.retrieval.indexes import Entry, embedded
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.retrieval.indexes.qdrant import QdrantIndexes
from wellread.settings import Settings


def vector(seed):
    values = np.random.default_rng(seed).normal(size=16).astype(np.float32)
    return values / np.linalg.norm(values)


def entry(id_, words):
    return Entry(id_, words.split(), vector(id_))


REAL = ["real qdrant", "real qdrant tenant"] if os.environ.get("TEST_QDRANT_URL") else []


@pytest.fixture(params=["embedded", "qdrant", "qdrant tenant", *REAL])
def indexes(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "embedded":
            yield EmbeddedIndexes(tmp_path)
            return
        url = os.environ["TEST_QDRANT_URL"] if request.param in REAL else stack.enter_context(QdrantStandIn()).url
        settings = Settings(
            tmp_path,
            qdrant_url=url,
            qdrant_api_key=os.environ.get("TEST_QDRANT_API_KEY") if request.param in REAL else None,
        )
        place = stack.enter_context(closing(QdrantIndexes(settings, as_tenants="tenant" in request.param)))
        yield place
        for name in ("first-1", "second-1"):
            place.drop(name)


@pytest.fixture
def index(indexes):
    opened = indexes.open("first-1")
    yield opened
    opened.close()


@pytest.fixture
def filled(index):
    index.apply({1: [entry(1, "red fox"), entry(2, "red hen")], 2: [entry(3, "grey fox")], 3: [entry(4, "owl")]}, 3)
    return index


def test_a_new_index_is_empty(index):
    assert (index.cursor(), index.nearest(vector(0), 5), index.matching(["fox"], 5)) == (0, {}, {})


def test_entries_are_found_by_terms_and_by_vector(filled):
    assert filled.cursor() == 3
    assert set(filled.matching(["fox", "absent"], 10)) == {1, 3}
    assert filled.matching([], 10) == {}
    assert filled.nearest(vector(3), 1) == {3: pytest.approx(1, abs=1e-5)}
    assert set(filled.nearest(vector(3), 10)) == {1, 2, 3, 4}


def test_a_group_is_replaced_whole_and_repeating_that_is_harmless(filled):
    filled.nearest(vector(0), 10)  # so that anything kept in memory must be refreshed
    for _ in range(2):
        filled.apply({1: [entry(5, "red kite")], 2: [], 9: []}, 6)
        assert set(filled.matching(["red", "fox"], 10)) == {5}
        assert set(filled.nearest(vector(0), 10)) == {4, 5}
        assert filled.cursor() == 6


def test_filters_apply_before_the_limit(filled):
    assert list(filled.nearest(vector(1), 1, within={3})) == [4]
    assert list(filled.matching(["red", "fox"], 1, within={2})) == [3]
    assert filled.nearest(vector(1), 5, within=set()) == filled.matching(["red"], 5, within=set()) == {}


def test_a_rare_term_outweighs_a_common_one_even_among_two_entries(index):
    index.apply({1: [entry(1, "fox fox fox")], 2: [entry(2, "fox wren and more words")]}, 1)
    scores = index.matching(["fox", "wren"], 10)
    assert list(scores) == [2, 1] and scores[1] > 0.1


def test_required_terms_must_all_be_there(filled):
    assert list(filled.matching(["fox", "owl"], 10, required=["red", "fox"])) == [1]
    assert filled.matching(["fox"], 10, required=["absent"]) == {}


@pytest.mark.parametrize(
    "term", ["#", "OR", "NOT", "NEAR(red", '"', "fo*", "^", "terms:", "-", "'; DROP TABLE entries; --"]
)
def test_a_term_is_never_syntax(filled, term):
    assert set(filled.matching([term, "owl"], 10)) == {4}


def test_terms_are_matched_whole(index):
    words = ["1.2.3", "1.2", "~1.2", "c++", "c#", "c", "合同", "угод"]
    index.apply({id_: [entry(id_, word)] for id_, word in enumerate(words, 1)}, 1)
    assert [list(index.matching([word], 10)) for word in words] == [[id_] for id_ in range(1, len(words) + 1)]


def test_clearing_starts_over(filled):
    filled.nearest(vector(0), 10)
    filled.clear()
    assert (filled.cursor(), filled.nearest(vector(0), 5), filled.matching(["fox"], 5)) == (0, {}, {})
    filled.apply({1: [entry(1, "fox")]}, 1)
    assert list(filled.nearest(vector(0), 5)) == [1]


def test_a_second_handle_sees_each_change(indexes, filled):
    other = indexes.open("first-1")
    assert len(other.nearest(vector(0), 10)) == 4
    filled.apply({1: [], 7: [entry(8, "wren")]}, 5)
    assert (other.cursor(), set(other.nearest(vector(0), 10)), list(other.matching(["wren"], 10))) == (
        5,
        {3, 4, 8},
        [8],
    )
    other.close()


def test_indexes_are_apart_and_can_be_dropped(indexes, filled):
    other = indexes.open("second-1")
    other.apply({1: [entry(1, "wren")]}, 1)
    other.close()
    assert (indexes.names("first") + indexes.names("second"), filled.matching(["wren"], 5)) == (
        ["first-1", "second-1"],
        {},
    )
    indexes.drop("second-1")
    indexes.drop("never made")
    assert (indexes.names("first"), indexes.names("second")) == (["first-1"], [])


def test_random_changes_leave_an_exact_scan(index):
    chance, groups, ids = random.Random(1), {}, iter(range(1, 10**6))
    for cursor in range(1, 60):
        change = {chance.randrange(12): [entry(next(ids), "word") for _ in range(chance.randrange(5))]}
        index.apply(change, cursor)
        groups |= change
        cosines = {each.id: float(each.vector @ vector(0)) for entries in groups.values() for each in entries}
        assert list(index.nearest(vector(0), 7)) == sorted(cosines, key=cosines.get, reverse=True)[:7]


def test_scores_follow_the_reference_bm25(index):
    chance, words = random.Random(2), [f"w{number}" for number in range(3000)]
    corpus = [
        chance.choices(words, [1 / (rank + 20) for rank in range(3000)], k=chance.randint(160, 400)) for _ in range(150)
    ]
    index.apply({id_: [entry(id_, " ".join(text))] for id_, text in enumerate(corpus, 1)}, 1)
    for _ in range(10):
        query = chance.sample(words[800:1600], 4)
        expected = {id_: score for id_, score in enumerate(BM25Okapi(corpus, k1=1.2).get_scores(query), 1) if score}
        scores = index.matching(query, 1000)
        assert list(scores.values()) == sorted(scores.values(), reverse=True)
        assert scores == pytest.approx(expected, rel=0.2)  # Qdrant adds 1 inside the IDF's logarithm


def test_an_audit_sees_any_entry_that_differs(index):
    assert (index.audited_size(), index.holds({1: []}), index.holds({1: [entry(1, "red fox")]})) == (0, True, False)
    index.apply({1: [entry(1, "red fox"), entry(2, "red hen")], 2: [entry(3, "owl")]}, 2)
    assert index.audited_size() == 3 and index.holds({1: [entry(1, "red fox"), entry(2, "red hen")], 9: []})
    for other in ({2: [entry(3, "bat")]}, {2: [Entry(3, ["owl"], vector(0))]}, {5: [entry(3, "owl")]}):
        assert not index.holds(other)


@pytest.mark.parametrize("spacing", [1, 1000])
def test_a_shortlist_gives_the_hits_and_scores_of_scoring_every_entry(tmp_path, monkeypatch, spacing):
    chance, words = random.Random(0), [f"w{number}" for number in range(300)]
    texts = [chance.choices(words, [1 / rank for rank in range(1, 301)], k=chance.randint(20, 40)) for _ in range(2000)]
    index = EmbeddedIndexes(tmp_path).open("large")
    index.apply({1: [Entry(at * spacing, terms, vector(0)) for at, terms in enumerate(texts, 1)]}, 1)
    queries = [chance.sample(words[:60], size) for size in (1, 2, 4, 8) for _ in range(10)] + [["absent"]]
    exact = [index.matching(each, 5) for each in queries]
    monkeypatch.setattr(embedded, "FEWEST_TO_SHORTLIST", 0)
    quick = [index.matching(each, 5) for each in queries]
    assert sum(len(a.items() & b.items()) for a, b in zip(exact, quick, strict=True)) >= 0.97 * 200
    assert 150 <= len(embedded._shortlist(index._connection, words[10:18], 5)) < 400
    index.close()


def test_a_word_that_a_query_repeats_counts_again(filled):
    query = parse_query("The fox, and only that fox.")
    assert (query.terms.count("fox"), query.repeats.count("fox")) == (1, 1)
    once, twice = filled.matching(["fox"], 5), filled.matching(["fox", "fox"], 5)
    assert once and twice == pytest.approx({id_: 2 * score for id_, score in once.items()})
