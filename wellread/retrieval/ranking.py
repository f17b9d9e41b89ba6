"""The arithmetic of ranking. docs/benchmarks.md has the measurements behind it."""

from collections.abc import Mapping

import numpy as np

from wellread.retrieval.indexes import Scores, Vector

CANDIDATES = 100  # from each of BM25 and the vectors
RERANKED = 20
FEEDBACK_HITS = 3


def best_first(scores: Mapping[int, float]) -> Scores:
    return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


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


def toward_best_hits(query: Vector, fused: Scores, vectors: Mapping[int, Vector]) -> Vector:
    """The query, moved toward what both kinds of search agree on."""
    centre = np.mean([vectors[id_] for id_ in list(fused)[:FEEDBACK_HITS]], axis=0)
    moved: Vector = query + centre
    return moved


def blend(fused: Scores, logits: Mapping[int, float], weight: float) -> Scores:
    """Add the reranker's opinion. A small reranker that replaces the order loses to good fusion."""
    lowest = min(logits.values(), default=0.0)  # so that no reranked hit falls below one that was not
    return best_first({id_: score + weight * (logits.get(id_, lowest) - lowest) for id_, score in fused.items()})
