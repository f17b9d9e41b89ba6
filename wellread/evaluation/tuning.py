"""Fitting a collection's ranking weights to half of some questions, and testing them on the other half."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice, product

import numpy as np

from wellread.agent.tools import digest
from wellread.errors import StoreError, UsageError
from wellread.evaluation.cases import Case
from wellread.evaluation.results import interval, ranking_scores
from wellread.evaluation.searching import Searches, filter_of, is_from, query_of, ranks_of
from wellread.evaluation.suites import Suite
from wellread.results import Progress
from wellread.retrieval import ranking
from wellread.retrieval.filters import predicates_of
from wellread.retrieval.presets import preset_of
from wellread.retrieval.ranking import Weights
from wellread.retrieval.retriever import Ranked
from wellread.store import collections
from wellread.store.collections import Collection

FEWEST_QUESTIONS = 20
CONFIDENCE = 0.90  # between two bounds, and so 95% that the gain is above the lower
GRID = {
    "dense_share": (0.0, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0),
    "feedback": (0.0, 1.0, 2.0),
    "document_share": (0.0, 0.2, 0.4),
    "rerank_weight": (0.0, 0.025, 0.05, 0.1, 0.2, 0.5),
}
PRICE_OF_A_CHANGE = 0.002  # of nDCG, for each weight that moves: of near equals, the one closest to the present wins


@dataclass(frozen=True, kw_only=True)
class TuningSplit:
    questions: int
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The figures are nDCG@k. `interval` is that of the gain on the questions held back."""

    collection: str
    k: int
    before: dict[str, float]
    after: dict[str, float]
    fitted: TuningSplit
    held_back: TuningSplit
    interval: tuple[float, float] | None
    wins: bool
    kept: bool
    reason: str
    notices: list[str]


def tune(searches: Searches, suite: Suite, progress: Callable[[Progress], None], *, keeps: bool) -> Tuning:
    collection = searches.retriever.existing(searches.retriever.settings.collection)
    own = [each for each in suite.cases if each.sources and searches.name_for(each) == collection.name]
    usable = [each for each in own if len(searches.unknown(each)) < len(each.sources)]
    cases = sorted({each.question: each for each in usable}.values(), key=lambda each: digest(each.question))
    if len(cases) < FEWEST_QUESTIONS:
        raise UsageError(
            f"Tuning takes {FEWEST_QUESTIONS} different questions whose sources are in collection {collection.name}, "
            f"and {suite.name} has {len(cases)}. Add more; a hundred can show a smaller gain."
        )
    present = preset_of(collection).weights
    values = [dict.fromkeys([getattr(present, name), *steps]) for name, steps in GRID.items()]
    tried = [Weights(**dict(zip(GRID, each, strict=True))) for each in product(*values)]  # the first is the present
    rows = []
    for done, case in enumerate(cases, 1):
        rows.append(_scores(searches, collection, case, tried))
        progress(Progress(done=done, total=len(cases), fraction=done / len(cases)))
    fitted, held = np.array(rows[::2]), np.array(rows[1::2])
    moved = np.array([sum(getattr(each, name) != getattr(present, name) for name in GRID) for each in tried])
    best = int(np.argmax(fitted.mean(axis=0) - PRICE_OF_A_CHANGE * moved))
    bounds = interval((held[:, best] - held[:, 0]).tolist(), CONFIDENCE)
    wins = bool(bounds and bounds[0] > 0)
    obstacle = _obstacle(suite, cases, wins=wins, has_moved=best > 0, keeps=keeps)
    if not obstacle:
        _keep(searches, collection, asdict(tried[best]))
    halves = [
        TuningSplit(questions=len(each), before=float(each[:, 0].mean()), after=float(each[:, best].mean()))
        for each in (fitted, held)
    ]
    return Tuning(
        collection=collection.name,
        k=searches.k,
        before=asdict(present),
        after=asdict(tried[best]),
        fitted=halves[0],
        held_back=halves[1],
        interval=bounds,
        wins=wins,
        kept=not obstacle,
        reason=obstacle or "They win on the questions held back. `wellread eval tune --reset` undoes this.",
        notices=[
            f"{len(own) - len(cases)} questions are repeats, or have no source in the collection, and were left out."
        ]
        * (len(own) > len(cases)),
    )


def _obstacle(suite: Suite, cases: Sequence[Case], *, wins: bool, has_moved: bool, keeps: bool) -> str | None:
    if not has_moved:
        return "No other weights did better than the present ones."
    if not wins:
        return "On the questions held back they gain nothing, or no more than chance explains."
    if sum(each.labelled_by == "rule" for each in cases) > len(cases) / 2:
        return "Most of the questions are rule-made from their sources' words, which real questions are not."
    if suite.corpus:
        return "They win on the BEIR folder's corpus, which is not the collection's documents."
    return None if keeps else "They win on the questions held back, but this was a dry run."


def _scores(searches: Searches, collection: Collection, case: Case, tried: Sequence[Weights]) -> list[float]:
    """The encoders read each passage once, however many weights are tried."""
    retriever, query, sources = searches.retriever, query_of(case), searches.sources_of(case)
    found = retriever.gather(
        collection, query, ranking.CANDIDATES, "rerank", predicates_of(filter_of(case)), local_only=case.local_only
    )
    if not (signals := found.signals()):
        return [0.0] * len(tried)
    tried = [ranking.for_query(each, query) for each in tried]
    unweighted = dict.fromkeys(replace(each, rerank_weight=0) for each in tried)
    fused = {each: ranking.hybrid(signals, each) for each in unweighted}
    worth = [ranking.worth_reranking(fused[replace(each, rerank_weight=0)], each.rerank_weight) for each in tried]
    logits = retriever.logits(found, list(dict.fromkeys(id_ for ids in worth for id_ in ids)))
    hits = {id_: Ranked(stored, 0).hit() for id_, stored in found.stored.items()}
    fitting = {(id(each), id(hit)) for each in sources for hit in hits.values() if is_from(each, hit)}
    scores, threshold = [], preset_of(collection).answer_threshold
    for weights in tried:
        order = fused[replace(weights, rerank_weight=0)]
        read = ranking.read_until_settled(
            order, weights.rerank_weight, threshold, lambda ids: {id_: logits[id_] for id_ in ids}
        )
        order = ranking.with_neighbours(ranking.blend(order, read, weights.rerank_weight), found.neighbours)
        ranks = ranks_of(
            sources, [hits[id_] for id_ in islice(order, 5 * searches.k)], lambda a, b: (id(a), id(b)) in fitting
        )
        scores.append(
            ranking_scores([(rank, each.gain) for rank, each in zip(ranks, sources, strict=True)], searches.k)["ndcg"]
        )
    return scores


def _keep(searches: Searches, collection: Collection, weights: dict[str, float]) -> None:
    with searches.retriever.database.writing() as connection:
        if collections.models_of(collections.current(connection, collection)) != collections.models_of(collection):
            raise StoreError(f"Collection {collection.name} was reindexed with other models meanwhile. Tune it again.")
        collections.set_weights(connection, collection, weights)
