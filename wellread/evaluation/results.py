"""Each case's result, the means over them, and how they differ from a baseline.

nDCG, recall and MRR are as in trec_eval. A baseline holds ids and scores, and none of the words.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel, ValidationError

from wellread.errors import UsageError
from wellread.evaluation import cases
from wellread.store import evaluation
from wellread.store.database import Database

RESAMPLES = 4000
AGENT = "agent"  # the part for an agent's checks; each other part is a search mode
COSTS = ("unsupported", "turns", "tokens", "cost")  # the scores of which less is better
BASELINE_FORMAT = 1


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
    unsupported: list[str] = field(default_factory=list)
    run: str | None = None
    fault: str | None = None
    labelled_by: str | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def counts(self) -> bool:
        return self.status in ("passed", "failed")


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


def by_part(outcomes: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    parts = defaultdict(list)
    for each in outcomes:
        parts[each.part].append(each)
    return parts


def mean_of(values: Sequence[float]) -> Mean:
    return Mean(mean=fmean(values), interval=interval(values), cases=len(values))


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


class Pinned(BaseModel):
    case: str
    part: str
    fingerprint: str
    status: str
    scores: dict[str, float]


class Baseline(BaseModel):
    format: int = BASELINE_FORMAT
    pinned: str  # when, in ISO 8601
    k: int
    agent: str | None = None
    collection: str | None = None
    outcomes: list[Pinned]


@dataclass(frozen=True, kw_only=True)
class ScoreChange:
    score: str
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    verdict: str  # better, worse, same or unclear


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Of one part, over the cases that both runs have."""

    part: str
    cases: int
    changes: list[ScoreChange]
    lost: list[str]
    gained: list[str]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    pinned: str
    parts: list[Difference]
    new: list[str]  # cases that were added or edited since
    absent: list[str]
    regressions: list[str]


def pinned_of(outcomes: Sequence[CaseResult]) -> list[Pinned]:
    """A skipped case is kept too, so that it counts as lost if its bad answer comes back."""
    return [Pinned.model_validate(each, from_attributes=True) for each in outcomes if each.status != "error"]


def load_baseline(database: Database, key: str, file: Path | None) -> Baseline | None:
    if file and not file.exists():
        raise UsageError(f"There is no baseline {file}. Check its name, or write it with --pin.")
    with database.reading() as connection:
        stored = None if file else evaluation.baselines(connection).get(key)
    try:
        content = json.loads(cases.read_text(file)) if file else stored
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > BASELINE_FORMAT:
            raise UsageError(f"The baseline {file or key} was pinned by a newer Wellread. Upgrade, or pin anew.")
        return Baseline.model_validate(content) if file or stored else None
    except (json.JSONDecodeError, ValidationError) as error:
        raise UsageError(f"{file or key} is not a baseline. Name the file that --pin --baseline wrote.") from error


def save_baseline(database: Database, key: str, file: Path | None, baseline: Baseline) -> None:
    if file:
        cases.write_atomically(
            file, baseline.model_dump_json(indent=1, exclude={"agent"}) + "\n"
        )  # a path would not travel
        return
    with database.writing() as connection:
        evaluation.pin(connection, key, baseline.model_dump(mode="json"))


def compare(baseline: Baseline, outcomes: Sequence[CaseResult], tolerated: int = 0) -> Comparison:
    before = {(each.part, each.case, each.fingerprint): each for each in baseline.outcomes}
    parts, new = [], list[str]()
    for part, own in by_part([each for each in outcomes if each.counts]).items():
        looked_up = [(before.get((part, each.case, each.fingerprint)), each) for each in own]
        new += [now.case for then, now in looked_up if not then]
        if pairs := [(then, now) for then, now in looked_up if then]:
            parts.append(_difference(part, pairs))
    ran = {each.case for each in outcomes if each.status != "skipped"}  # one that erred has not left the file
    ran |= {each.case for each in baseline.outcomes if each.status == "skipped"} & {each.case for each in outcomes}
    return Comparison(
        pinned=baseline.pinned,
        parts=parts,
        new=list(dict.fromkeys(new)),
        absent=list(dict.fromkeys(each.case for each in baseline.outcomes if each.case not in ran)),
        regressions=[reason for each in parts if (reason := _regression(each, tolerated))],
    )


def change_of(score: str, pairs: Sequence[tuple[float, float]]) -> ScoreChange:
    """From each case's score before and after."""
    steps = [round(after - before, 12) for before, after in pairs]
    low, high = (bounds := interval(steps)) or (0, 0)
    rise, fall = ("worse", "better") if score in COSTS else ("better", "worse")
    before, after = (fmean(side) for side in zip(*pairs, strict=True))
    if low > 0:
        verdict = rise
    elif high < 0:
        verdict = fall
    else:
        verdict = "unclear" if any(steps) else "same"
    return ScoreChange(score=score, before=before, after=after, change=fmean(steps), interval=bounds, verdict=verdict)


def _difference(part: str, pairs: Sequence[tuple[Pinned, CaseResult]]) -> Difference:
    scores = defaultdict(list)
    for then, now in pairs:
        for name in filter(then.scores.__contains__, now.scores):
            scores[name].append((then.scores[name], now.scores[name]))
    changes = [change_of(name, own) for name, own in scores.items()]
    flipped = [now for then, now in pairs if then.status != now.status]
    lost, gained = ([each.case for each in flipped if each.status == status] for status in ("failed", "passed"))
    return Difference(part=part, cases=len(pairs), changes=changes, lost=lost, gained=gained)


def _regression(difference: Difference, tolerated: int) -> str | None:
    """A small suite never narrows its intervals enough, so lost cases count too. Ranking always trades some."""
    if worse := [each.score for each in difference.changes if each.verdict == "worse" and each.score not in COSTS]:
        return f"{difference.part}: {', '.join(worse)} fell by more than chance explains."
    is_trade = difference.part != AGENT and (difference.gained or difference.changes[0].change >= 0)
    if len(difference.lost) > tolerated and not is_trade:
        return f"{difference.part}: {len(difference.lost)} that passed now failed: {', '.join(difference.lost[:10])}."
    return None
