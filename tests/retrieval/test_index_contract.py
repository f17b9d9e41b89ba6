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
from tests.support import indexed_terms
from wellread.retrieval.analyzer import parse_query
from wellread.retrieval.indexes import Entry, embedded, vectors
from wellread.retrieval.indexes import words as word_index
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.retrieval.indexes.qdrant import QdrantIndexes
from wellread.settings import Settings
from wellread.store.chunks import NO_VECTOR


def vector(seed):
    values = np.random.default_rng(seed).normal(size=16).astype(np.float32)
    return values / np.linalg.norm(values)


def entry(id_, text):
    return Entry(id_, text.split(), vector(id_))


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
    assert filled.nearest(vector(3), 1) == {3: pytest.approx(1, abs=0.005)}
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
    for cursor in range(1, 30):
        change = {chance.randrange(12): [entry(next(ids), "word") for _ in range(chance.randrange(5))]}
        index.apply(change, cursor)
        groups |= change
        cosines = {each.id: float(each.vector @ vector(0)) for entries in groups.values() for each in entries}
        found, best = index.nearest(vector(0), 7), sorted(cosines.values(), reverse=True)[:7]
        assert [cosines[id_] for id_ in found] == pytest.approx(best, abs=0.01)  # codes have 8 bits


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


def test_an_entry_with_no_vector_is_found_by_its_terms_until_it_gets_one(filled):
    bare = {4: [Entry(5, ["wren"], NO_VECTOR)]}
    filled.apply(bare, 4)
    assert (list(filled.matching(["wren"], 5)), set(filled.nearest(vector(5), 9))) == ([5], {1, 2, 3, 4})
    assert filled.holds(bare) and not filled.holds({4: [entry(5, "wren")]}) and filled.audited_size() == 5
    filled.apply({4: [entry(5, "wren")]}, 5)
    assert (list(filled.matching(["wren"], 5)), list(filled.nearest(vector(5), 1))) == ([5], [5])


def test_among_many_vectors_the_sign_bits_find_the_nearest_also_after_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MOST_SCANNED", 500)
    monkeypatch.setattr(vectors, "SHORTLIST", 400)
    monkeypatch.setattr(vectors, "SLICED", 256)
    monkeypatch.setattr(vectors, "MOST_MAPPED", 0)
    chance, index = np.random.default_rng(0), EmbeddedIndexes(tmp_path).open("large")
    # All lean one way, as an embedder's do, so that signs without a centre would say little.
    every = chance.normal(size=(3000, 12)) @ chance.normal(size=(12, 100)) + 6 * chance.normal(size=100)
    every = (every / np.linalg.norm(every, axis=1, keepdims=True)).astype(np.float32)
    groups = {group: [Entry(at, [], every[at]) for at in range(100 * group, 100 * group + 100)] for group in range(30)}
    for first in range(0, 30, 6):
        index.apply({group: groups[group] for group in range(first, first + 6)}, first + 1)
    index.apply({0: [], 1: groups[1]}, 31)
    assert index.holds(groups | {0: []}) and list((tmp_path / "indexes").rglob("*.signs"))
    for within, ids in ((None, np.arange(100, 3000)), (set(range(20)), np.arange(100, 2000))):
        found = [set(index.nearest(query, 10, within)) for query in every[:40]]
        exact = [set(ids[np.argsort(-every[ids] @ query)[:10]].tolist()) for query in every[:40]]
        assert set().union(*found) <= set(ids.tolist())
        assert sum(len(a & b) for a, b in zip(found, exact, strict=True)) >= 0.93 * 400
    assert next(iter(index.nearest(every[2999], 1))) == 2999  # which is not sliced yet

    (slices,) = (tmp_path / "indexes").rglob("*.slices")
    slices.write_bytes(bytes(slices.stat().st_size))
    assert not EmbeddedIndexes(tmp_path).open("large").holds(groups | {0: []})


@pytest.mark.parametrize("digits", [1, 3, 6])
def test_bit_sliced_counting_chooses_the_rows_that_plain_counting_does(digits):
    chance = np.random.default_rng(digits)
    bits, allowed = chance.random((2**digits - 1, 640)) < 0.5, chance.random(640) < 0.7
    counts = vectors._counts(np.packbits(bits, axis=1).view(np.uint64), digits)
    chosen = vectors._highest(counts, np.packbits(allowed).view(np.uint64), 50)
    least = np.sort(bits.sum(axis=0)[allowed])[-50]
    assert np.array_equal(np.unpackbits(chosen.view(np.uint8)), allowed & (bits.sum(axis=0) >= least))


def test_a_wide_filter_gives_what_a_narrow_one_does(tmp_path, monkeypatch):
    index = EmbeddedIndexes(tmp_path).open("wide")
    index.apply({id_: [entry(id_, "fox " * id_ + "hen " * (40 - id_))] for id_ in range(1, 40)}, 1)
    filters = set(range(1, 38)), set(range(1, 9))  # the best hits pass the first, and none of them the second
    narrow = [index.matching(["fox"], 3, each) for each in filters]
    monkeypatch.setattr(word_index, "WIDE_FILTER", 0)
    assert [index.matching(["fox"], 3, each) for each in filters] == narrow
    assert [list(each) for each in narrow] == [[37, 36, 35], [8, 7, 6]]


def test_a_scrub_leaves_no_term_or_vector_of_a_deleted_entry_and_rewrites_only_its_neighbours(tmp_path):
    index, asked = EmbeddedIndexes(tmp_path).open("erased"), []
    groups = {1: [entry(1, "zanzibar safe")], 2: [entry(2, "safe harbour")], 3: [entry(3, "owl")]}
    index.apply({1: groups[1], 2: groups[2]}, 2)
    EmbeddedIndexes(tmp_path).open("erased").apply({3: groups[3]}, 3)  # as another process would
    code = next(tmp_path.rglob("*.codes")).read_bytes()[:16]
    index.apply({1: []}, 4)

    def traces():
        files = [each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()]
        return (
            "zanzibar" in indexed_terms(tmp_path),
            any(code in each for each in files),
            len(list(tmp_path.rglob("*.term"))),
        )

    assert traces() == (True, True, 2)
    index.scrub(lambda some: asked.extend(some) or {each: groups[each] for each in some})
    assert traces() == (False, False, 2) and asked == [2]
    assert index.holds(groups | {1: []}) and index.cursor() == 4


@pytest.mark.parametrize(("most_rewritten", "most_read"), [(20_000, 299), (1000, 7)])
def test_a_scrub_of_a_large_segment_reads_each_group_once_or_has_it_merged(
    tmp_path, monkeypatch, most_rewritten, most_read
):
    monkeypatch.setattr(embedded, "MOST_REWRITTEN", most_rewritten)
    monkeypatch.setattr(embedded, "GROUPS_PER_READ", 20)
    index, asked = EmbeddedIndexes(tmp_path).open("erased"), []
    groups = {n: [Entry(60 * n + at, ["safe", f"w{n}"], NO_VECTOR) for at in range(60)] for n in range(1, 300)}
    index.apply(groups | {300: [entry(1, "zanzibar safe")]}, 1)
    index.apply({300: []}, 2)
    index.scrub(lambda some: asked.extend(some) or {each: groups[each] for each in some})
    assert "zanzibar" not in indexed_terms(tmp_path) and len(asked) <= most_read
    assert index.holds(groups | {300: []}) and index.audited_size() == 60 * 299
    fresh = EmbeddedIndexes(tmp_path / "other").open("fresh")
    fresh.apply(groups, 1)
    assert index.matching(["w7", "safe"], 60) == fresh.matching(["w7", "safe"], 60)


def test_a_write_that_was_cut_short_is_unseen_or_replayed(tmp_path, monkeypatch):
    index, change = EmbeddedIndexes(tmp_path).open("cut"), {1: [entry(5, "red kite")], 2: [entry(6, "wren")]}
    index.apply({1: [entry(1, "red fox")], 3: [entry(3, "owl")]}, 1)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(type(index), "_commit", lambda *_: 1 / 0)
        index.apply(change, 2)
    index = EmbeddedIndexes(tmp_path).open("cut")
    assert (index.cursor(), set(index.nearest(vector(0), 9))) == (1, {1, 3})
    index.apply(change, 2)
    assert index.holds(change) and index.audited_size() == 3


def test_a_word_that_a_query_repeats_counts_again(filled):
    query = parse_query("The fox, and only that fox.")
    assert (query.terms.count("fox"), query.repeats.count("fox")) == (1, 1)
    once, twice = filled.matching(["fox"], 5), filled.matching(["fox", "fox"], 5)
    assert once and twice == pytest.approx({id_: 2 * score for id_, score in once.items()}, abs=0.001)
