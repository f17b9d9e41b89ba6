"""What came of each case, and the sums over them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from wellread.evaluation.metrics import interval

AGENT = "agent"  # the part for an agent's checks; each other part is a search mode
COSTS = ("turns", "tokens", "cost")  # the scores of which less is better


@dataclass(frozen=True, kw_only=True)
class Outcome:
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


def by_part(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    parts = defaultdict(list)
    for each in outcomes:
        parts[each.part].append(each)
    return parts


def summarise(outcomes: Sequence[Outcome]) -> list[Summary]:
    return [_summary(part, own) for part, own in by_part(outcomes).items()]


def _summary(part: str, outcomes: Sequence[Outcome]) -> Summary:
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
