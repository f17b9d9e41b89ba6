"""The arithmetic of ranking: fusing BM25 with vectors, and blending in the reranker."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from wellread.retrieval.indexes import Scores, Vector

CANDIDATES = 100  # from each of BM25 and the vectors
RERANKED, FEWEST_RERANKED, RERANKED_AT_A_TIME = 20, 4, 2
HITS_WITH_NOTES = 6  # on a newer document
SURPRISE, PERFECT_LOGIT = 6, 10  # an unread passage seldom beats the best logit so far by more, or passes this one
REACH = 12  # logits: about what the reranker puts between a right passage and a wrong one
HITS_WITH_NEIGHBOURS, NEIGHBOUR_SHARE = 3, 0.35
LEAST_LEAD, OUTER_SHARE = 0.4, 0.25  # of the search with the whole query, beside that within the files that it names
HEADING_WEIGHT, SECTION_WEIGHT = 0.3, 0.15  # within those files; chosen on financebench
LONG_QUERY, RERANKER_ON_A_LONG_QUERY = 600, 0.2  # characters, and a share of its weight; chosen on cranfield
FEEDBACK_HITS = 5
FEEDBACK_SPREAD = 0.15  # of the fused score; a hit that far behind the best counts about a third as much


@dataclass(frozen=True, kw_only=True)
class Weights:
    dense_share: float  # of the fused score; BM25 has the rest
    feedback: float = 1.0  # how far the query's vector moves toward the best hits
    document_share: float = 0.0  # of a chunk's score comes from its document; off, as it gave no steady gain
    rerank_weight: float  # what one logit of the reranker adds to a fused score between 0 and 1


@dataclass(frozen=True)
class Signals:
    """What is known of the candidates before the reranker reads any.

    `ids`, `vectors` and `documents` run alike.
    """

    lexical: Scores
    query: Vector
    ids: Sequence[int]
    vectors: Vector
    documents: Sequence[int]
    within_named: "Signals | None" = None  # of a second search, in the files that the query names
    shares: Mapping[int, float] = field(default_factory=dict)  # of their scores that some candidates keep
    sections: Mapping[int, Hashable] = field(default_factory=dict)  # these two only for a second search
    headings: Mapping[int, float] = field(default_factory=dict)  # the share of its heading's words that the query has


def hybrid(signals: Signals, weights: Weights) -> Scores:
    """Fuse, move the query's vector toward the best hits, and fuse again."""
    first = fuse(signals.lexical, cosines_of(signals), weights.dense_share)
    moved = signals.query + weights.feedback * _centre_of_the_best(first, signals)
    fused = fuse(signals.lexical, cosines_of(signals, moved), weights.dense_share)
    fused = _with_documents(fused, dict(zip(signals.ids, signals.documents, strict=True)), weights.document_share)
    if not (named := signals.within_named):
        scores = with_shares(fused, signals.shares)
    else:
        # The second search gives the order within the named files, and the first how well they answer at all.
        inner = hybrid(named, weights)
        lead = max(LEAST_LEAD, *(fused[id_] for id_ in inner))
        for id_, score in inner.items():
            fused[id_] += (1 - OUTER_SHARE) * (lead * score - fused[id_]) + HEADING_WEIGHT * named.headings[id_]
        scores = _with_sections(with_shares(fused, signals.shares), named.sections)
    top = next(iter(scores.values()), 0) if named or signals.shares else 0
    return {id_: score / top for id_, score in scores.items()} if top > 0 else scores


def _with_sections(scores: Scores, sections: Mapping[int, Hashable]) -> Scores:
    """A section's best chunk gains from its next two, since a long table's rows answer together."""
    members = defaultdict(list)
    for id_ in filter(sections.__contains__, scores):
        members[sections[id_]].append(id_)
    gains = {best: SECTION_WEIGHT * sum(scores[id_] for id_ in rest[:2]) for best, *rest in members.values()}
    return best_first({id_: score + gains.get(id_, 0) for id_, score in scores.items()})


def with_shares(scores: Scores, shares: Mapping[int, float]) -> Scores:
    kept = ((id_, score, shares.get(id_, 1)) for id_, score in scores.items())
    return best_first({id_: min(score, score * share) for id_, score, share in kept if share})


def cosines_of(signals: Signals, query: Vector | None = None) -> Scores:
    values = np.vecdot(signals.vectors, signals.query if query is None else query)
    return best_first(dict(zip(signals.ids, values.tolist(), strict=True)))


def cosines(query: Vector, vectors: Mapping[int, Vector]) -> Scores:
    if not vectors:
        return {}
    return best_first(dict(zip(vectors, np.vecdot(np.stack(list(vectors.values())), query).tolist(), strict=True)))


def fuse(lexical: Scores, dense: Scores, dense_share: float) -> Scores:
    """A weighted sum of scores scaled to 0..1. Unlike fusing ranks, it keeps how far ahead a hit is."""
    lexical, dense = _scaled(lexical), _scaled(dense)
    share = dense_share if lexical else 1.0
    return best_first({id_: share * dense.get(id_, 0) + (1 - share) * lexical.get(id_, 0) for id_ in lexical | dense})


def _scaled(scores: Scores) -> Scores:
    if not scores:
        return {}
    # In a short list the last hit is a real one, and must not be scaled down to nothing.
    values = list(scores.values())
    floor = values[CANDIDATES - 1] if len(values) >= CANDIDATES else min(0.0, values[-1])
    spread = values[0] - floor
    return {id_: max(score - floor, 0.0) / spread if spread > 0 else 1.0 for id_, score in scores.items()}


def _centre_of_the_best(fused: Scores, signals: Signals) -> Vector:
    """The mean vector of the best hits, weighted by score, which gains 0.010 on scifact over a plain mean."""
    ids, scores = zip(*islice(fused.items(), FEEDBACK_HITS), strict=True)
    shares = np.exp((np.array(scores, np.float32) - scores[0]) / FEEDBACK_SPREAD)
    centre: Vector = np.average(signals.vectors[[signals.ids.index(id_) for id_ in ids]], axis=0, weights=shares)
    return centre


def _with_documents(fused: Scores, documents: Mapping[int, int], share: float) -> Scores:
    """A document's score is the mean of its two best candidates."""
    if not share:
        return fused
    best = defaultdict(list)
    for id_, score in fused.items():
        best[documents[id_]].append(score)
    prior = {document: sum(own[:2]) / len(own[:2]) for document, own in best.items()}
    return best_first({id_: (1 - share) * score + share * prior[documents[id_]] for id_, score in fused.items()})


def for_query(weights: Weights, query: str) -> Weights:
    """The reranker has learned from short questions, and misjudges a paragraph."""
    share = RERANKER_ON_A_LONG_QUERY if len(query) > LONG_QUERY else 1
    return replace(weights, rerank_weight=share * weights.rerank_weight)


def worth_reranking(fused: Scores, weight: float, reach: float = REACH, fewest: int = FEWEST_RERANKED) -> list[int]:
    """Those that the reranker could still lift to the top."""
    floor = next(iter(fused.values()), 0) - weight * reach
    return [id_ for rank, id_ in enumerate(islice(fused, RERANKED)) if rank < fewest or fused[id_] >= floor]


def read_until_settled(
    fused: Scores,
    weight: float,
    threshold: float,
    logits_of: Callable[[list[int]], Mapping[int, float]],
    at_once: int = 1,
) -> Scores:
    """The logits of the best candidates, up to where the next one could hardly take first or second place.

    Nothing is settled until one reaches `threshold`, and so could be an answer. With many cores, `at_once` are read
    ahead. Those that turn out not to be needed are dropped, so that the result is the same on every machine.
    """
    ids, known, logits = worth_reranking(fused, weight), Scores(), Scores()
    for count in range(FEWEST_RERANKED, len(ids) + FEWEST_RERANKED, RERANKED_AT_A_TIME):
        if len(known) < min(count, len(ids)):
            known |= logits_of(ids[len(known) : max(count, len(known) + at_once)])
        logits = {id_: known[id_] for id_ in ids[:count]}
        if count >= len(ids):
            break
        best = max(logits.values())
        hope = max(best, min(best + SURPRISE, PERFECT_LOGIT))
        second = sorted(fused[id_] + weight * logit for id_, logit in logits.items())[-2]
        if best >= threshold and fused[ids[count]] + weight * hope < second:
            break
    return logits


def blend(fused: Scores, logits: Mapping[int, float], weight: float) -> Scores:
    """Add the reranker's opinion. Taking its order alone ties on nfcorpus, and loses up to 0.03 on other sets."""
    lowest = min(logits.values(), default=0.0)  # so that no reranked hit falls below one that was not
    return best_first({id_: score + weight * (logits.get(id_, lowest) - lowest) for id_, score in fused.items()})


def with_neighbours(scores: Scores, neighbours: Callable[[int], Iterable[int]]) -> Scores:
    """Raise the chunks beside the best, since an answer often runs over a cut. It gains 0.010 on chunking-eval."""
    raised = dict(scores)
    for best, lead in islice(scores.items(), HITS_WITH_NEIGHBOURS):
        for id_ in filter(scores.__contains__, neighbours(best)):
            raised[id_] = max(raised[id_], scores[id_] + NEIGHBOUR_SHARE * (lead - scores[id_]))
    return best_first(raised)


def best_first(scores: Mapping[int, float]) -> Scores:
    return {id_: scores[id_] for id_ in sorted(sorted(scores), key=scores.__getitem__, reverse=True)}  # ties by id
