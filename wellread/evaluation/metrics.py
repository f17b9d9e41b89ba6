"""nDCG, recall and MRR as trec_eval has them, and the intervals around means."""

import math
from collections.abc import Sequence

import numpy as np

RESAMPLES = 4000


def ranking_scores(found: Sequence[tuple[int | None, float]], k: int) -> dict[str, float]:
    """From the rank (None if it has none) and the gain of each expected source."""
    ranked = sorted(((rank, gain) for rank, gain in found if rank and rank <= k), key=lambda each: (each[0], -each[1]))
    gained, place = 0.0, 0
    for rank, gain in ranked:
        place = max(rank, place + 1)  # one passage may hold several sources, and must not beat the ideal order
        gained += gain / math.log2(place + 1) if place <= k else 0
    best = sorted((gain for _, gain in found), reverse=True)[:k]
    ideal = sum(gain / math.log2(place + 1) for place, gain in enumerate(best, 1))
    return {"ndcg": gained / ideal, "recall": len(ranked) / len(found), "mrr": 1 / ranked[0][0] if ranked else 0.0}


def interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float] | None:
    """Around the mean, by a seeded bootstrap. Of the differences within pairs, it is the paired interval."""
    if len(values) < 2:
        return None
    sample, generator = np.array(values, dtype=float), np.random.default_rng(0)
    rounds = max(1, RESAMPLES * len(sample) // 2_000_000)  # which bounds the memory
    means = [generator.choice(sample, (RESAMPLES // rounds + 1, len(sample))).mean(axis=1) for _ in range(rounds)]
    low, high = np.quantile(np.concatenate(means), [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)
