"""What came of each case, and the means over them. nDCG, recall and MRR are as in trec_eval."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

RESAMPLES = 4000
AGENT = "agent"  # the part for an agent's checks; each other part is a search mode
COSTS = ("turns", "tokens", "cost")  # the scores of which less is better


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


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """`status` is passed, failed, skipped or error. An error says nothing of quality, and is in no mean."""

    case: str
    part: str
    fingerprint: str
    question: str
    status: str
    reasons: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    rank: int | None = None
    answer: str | None = None
    run: str | None = None
    fault: str | None = None
    labelled_by: str | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def counts(self) -> bool:
        return self.status in ("passed", "failed")


@dataclass(frozen=True, kw_only=True)
class Mean:
    mean: float
    interval: tuple[float, float] | None
    cases: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    part: str
    passed: int
    failed: int
    skipped: int
    errors: int
    scores: dict[str, Mean]
    p50_ms: float | None
    p95_ms: float | None


def mean_of(values: Sequence[float]) -> Mean:
    return Mean(mean=fmean(values), interval=interval(values), cases=len(values))


def by_part(outcomes: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    parts = defaultdict(list)
    for each in outcomes:
        parts[each.part].append(each)
    return parts


def summarise(outcomes: Sequence[CaseResult]) -> list[Summary]:
    return [_summary(part, own) for part, own in by_part(outcomes).items()]


def _summary(part: str, outcomes: Sequence[CaseResult]) -> Summary:
    counted, statuses = [each for each in outcomes if each.counts], [each.status for each in outcomes]
    names = sorted(dict.fromkeys(name for each in counted for name in each.scores), key=COSTS.__contains__)
    p50, p95 = np.percentile([1000 * each.seconds for each in counted], [50, 95]).tolist() if counted else (None, None)
    return Summary(
        part=part,
        passed=statuses.count("passed"),
        failed=statuses.count("failed"),
        skipped=statuses.count("skipped"),
        errors=statuses.count("error"),
        scores={name: mean_of([each.scores[name] for each in counted if name in each.scores]) for name in names},
        p50_ms=p50,
        p95_ms=p95,
    )
