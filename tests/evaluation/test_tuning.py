import pytest

from tests.support import WORDS, write
from wellread.evaluation import tuning
from wellread.store import collections

THINGS = WORDS.split()


@pytest.fixture
def questions(library, docs):
    """Each question has a code that only its source holds, and otherwise resembles a decoy."""
    for number, thing in enumerate(THINGS):
        write(docs / f"{number}.md", f"Shelf list: zq{number}x.")
        write(docs / f"{number + 100}.md", f"The {thing} is kept in the shed, and costs five euros.")
    library.ingest(docs)
    return [{"question": f"zq{number}x", "sources": f"{number}.md"} for number in range(len(THINGS))]


def weigh(library, **weights):
    with library.services.database.writing() as connection:
        collections.set_weights(connection, collections.find(connection, "default"), weights)


def test_weights_that_win_on_questions_held_back_are_kept_and_used(library, questions, cases, command):
    weigh(library, dense_share=1.0, feedback=50.0, rerank_weight=0.0)
    file, measure = cases(*questions), ("eval", "cases.jsonl", "--mode", "rerank")
    before = command(*measure)["summaries"][0]["scores"]["ndcg"]["mean"]
    assert "Not kept" in command("eval", "tune", file, "--dry-run", as_json=False)
    ruled = cases(*(each | {"labelled_by": "rule"} for each in questions), name="ruled.jsonl")
    assert "rule-made" in command("eval", "tune", ruled)["reason"]

    tuned = command("eval", "tune", file)
    assert (tuned["kept"], library.status().collections[0].weights) == (True, tuned["after"])
    halves = [tuned["fitted"], tuned["held_back"]]
    for side, measured in (("before", before), ("after", command(*measure)["summaries"][0]["scores"]["ndcg"]["mean"])):
        assert sum(each[side] * each["questions"] for each in halves) / len(questions) == pytest.approx(measured)
    command("eval", "tune", "--reset")
    assert library.status().collections[0].weights is None


def test_weights_that_win_only_where_they_were_fitted_are_not_kept(library, questions, cases, command, monkeypatch):
    turns = iter(range(1000))
    monkeypatch.setattr(tuning, "_scores", lambda *given: [0.5] + [(0.9, 0.4)[next(turns) % 2]] * (len(given[-1]) - 1))
    tuned = command("eval", "tune", cases(*questions))
    assert (tuned["fitted"]["after"], tuned["kept"]) == (pytest.approx(0.9), False)
    assert library.status().collections[0].weights is None
    assert "takes 20" in command("eval", "tune", cases(*questions[:5]), status=2)["error"]
