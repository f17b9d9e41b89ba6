import random

import pytest

from wellread import Library, Memory
from wellread.retrieval import ranking
from wellread.retrieval.encoders import Reranker

WEIGHT, THRESHOLD = 0.05, -4
FUSED = {id_: 1 - 0.04 * id_ for id_ in range(30)}  # the first 15 are within reach


def read(fused, logits, at_once=1):
    calls = []

    def logits_of(ids):
        calls.append(ids)
        return {id_: logits[id_] for id_ in ids}

    return ranking.read_until_settled(fused, WEIGHT, THRESHOLD, logits_of, at_once), calls


@pytest.fixture
def scored(monkeypatch):
    pairs, score = [], Reranker.score

    def recording(own, query, texts, jobs):
        pairs.extend((query, text) for text in texts)
        return score(own, query, texts, jobs)

    monkeypatch.setattr(Reranker, "score", recording)
    return pairs


def test_two_good_passages_end_the_reading():
    assert read(FUSED, [9, 9] + [0] * 28)[1] == [[0, 1, 2, 3]]


def test_the_reading_goes_on_while_second_place_is_open():
    logits, _ = read(FUSED, [9] + [-8] * 11 + [10] + [-8] * 17)
    assert list(logits) == list(range(14))
    assert list(ranking.blend(FUSED, logits, WEIGHT))[:2] == [0, 12]


def test_nothing_is_settled_before_a_possible_answer():
    logits, _ = read(FUSED, [-6] * 12 + [9] + [-6] * 17)
    assert next(iter(ranking.blend(FUSED, logits, WEIGHT))) == 12


def test_a_reranker_with_larger_logits_is_not_cut_short():
    assert len(read(FUSED, [30, 20] + [0] * 28)[0]) > ranking.FEWEST_RERANKED


@pytest.mark.parametrize("count", range(8))
def test_few_candidates_that_tie_are_all_read(count):
    assert list(read(dict.fromkeys(range(count), 1.0), [0] * count)[0]) == list(range(count))


def test_more_cores_read_ahead_and_give_the_same_result():
    chance = random.Random(0)
    for _ in range(50):
        logits = [chance.uniform(-10, 10) for _ in FUSED]
        for at_once in (2, 3, 5, 16):
            result, calls = read(FUSED, logits, at_once)
            assert result == read(FUSED, logits)[0]
            assert len({id_ for ids in calls for id_ in ids}) == sum(map(len, calls))
        assert len(calls) == 1


def test_a_passage_of_one_sentence_is_scored_once_for_an_answer(tmp_path, scored):
    (tmp_path / "rent.md").write_text("The rent is due on the first of each month.")
    with Library(tmp_path / "home") as library:
        library.ingest(tmp_path / "rent.md")
        assert "first of each month" in library.ask("When is the rent due?").answer
    assert len(scored) == len(set(scored)) > 0


def test_recall_reranks_what_is_far_behind_only_if_no_leader_answers(tmp_path, scored):
    said = [f"The {thing} is green." for thing in ("bike", "door", "kettle", "sofa", "tent", "lamp", "mug")]
    said.append("My dentist is Doctor Okafor.")
    with Memory(tmp_path) as memory:
        memory.add_messages(
            [{"id": str(n), "thread": str(n), "role": "user", "content": text} for n, text in enumerate(said)]
        )
        scored.clear()
        hits = memory.search("Who is my dentist?", k=20)
        assert "Okafor" in hits[0].text
        assert len(scored) < len(said) == len(hits)
        scored.clear()
        memory.search("Which volcano in Iceland erupted under a glacier, and frightened a doctor?")
        assert len(scored) == len(said)
