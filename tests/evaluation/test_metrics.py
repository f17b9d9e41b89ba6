import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wellread.evaluation.results import Baseline, CaseResult, compare, interval, pinned_of, ranking_scores

IDS = st.integers(0, 30).map(str)


@given(st.dictionaries(IDS, st.integers(1, 3), min_size=1), st.lists(IDS, unique=True, min_size=1), st.integers(1, 20))
def test_the_scores_are_those_of_trec_eval(gains, order, k):
    run = {id_: -float(rank) for rank, id_ in enumerate(order[:k])}
    measures = {f"ndcg_cut_{k}": "ndcg", f"recall_{k}": "recall", "recip_rank": "mrr"}
    theirs = pytrec_eval.RelevanceEvaluator({"q": gains}, set(measures)).evaluate({"q": run})["q"]
    ours = ranking_scores([(order.index(id_) + 1 if id_ in order else None, gain) for id_, gain in gains.items()], k)
    assert ours == pytest.approx({name: theirs[measure] for measure, name in measures.items()})


def test_one_passage_that_holds_two_sources_is_the_best_order_and_no_better():
    assert ranking_scores([(1, 1), (1, 2)], 10) == {"ndcg": 1, "recall": 1, "mrr": 1}


def test_the_interval_is_that_of_a_standard_bootstrap():
    values = np.random.default_rng(1).beta(2, 5, 200)
    theirs = stats.bootstrap([values], np.mean, method="percentile", random_state=2).confidence_interval
    assert interval(values.tolist()) == pytest.approx(tuple(theirs), abs=0.002)
    assert interval([0.5]) is None


def outcomes(scores, part="rerank"):
    about = {"part": part, "fingerprint": "f", "question": "q"}
    return [
        CaseResult(case=str(at), status="passed" if each else "failed", scores={"ndcg": each}, **about)
        for at, each in enumerate(scores)
    ]


def compared(before, after, part="rerank", tolerated=0):
    baseline = Baseline(pinned="", k=10, outcomes=pinned_of(outcomes(before, part)))
    return compare(baseline, outcomes(after, part), tolerated)


def test_pairing_shows_a_small_steady_fall_and_noise_is_no_regression():
    chance = np.random.default_rng(3)
    before = chance.uniform(0.2, 0.9, 60)
    assert compared(before, before - 0.01).regressions == ["rerank: ndcg fell by more than chance explains."]
    assert compared(before, before + 0.01).parts[0].changes[0].verdict == "better"
    alarms = sum(bool(compared(before, before + chance.normal(0, 0.03, 60)).regressions) for _ in range(100))
    assert alarms <= 6


def test_ranking_may_trade_cases_but_not_only_lose_them_and_an_agent_may_lose_none():
    before, traded, lost = [1, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1]
    assert (compared(before, traded).parts[0].lost, compared(before, traded).parts[0].gained) == (["0"], ["1"])
    assert not compared(before, traded).regressions
    assert compared(before, lost).regressions
    assert compared(before, traded, "agent").regressions
    assert not compared(before, traded, "agent", tolerated=1).regressions
