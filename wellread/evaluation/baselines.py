"""The pinned run, and how a later one differs from it. A baseline holds ids and scores, and none of the words."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, ValidationError

from wellread.errors import UsageError
from wellread.evaluation import case_files
from wellread.evaluation.results import AGENT, COSTS, CaseResult, by_part, interval
from wellread.store import evaluation
from wellread.store.database import Database

FORMAT = 1


class Pinned(BaseModel):
    case: str
    part: str
    fingerprint: str
    status: str
    scores: dict[str, float]


class Baseline(BaseModel):
    format: int = FORMAT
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


def load(database: Database, key: str, file: Path | None) -> Baseline | None:
    if file and not file.exists():
        raise UsageError(f"There is no baseline {file}. Check its name, or write it with --pin.")
    with database.reading() as connection:
        stored = None if file else evaluation.baselines(connection).get(key)
    try:
        content = json.loads(case_files.text_of(file)) if file else stored
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise UsageError(f"The baseline {file or key} was pinned by a newer Wellread. Upgrade, or pin anew.")
        return Baseline.model_validate(content) if file or stored else None
    except (json.JSONDecodeError, ValidationError) as error:
        raise UsageError(f"{file or key} is not a baseline. Name the file that --pin --baseline wrote.") from error


def save(database: Database, key: str, file: Path | None, baseline: Baseline) -> None:
    if file:
        case_files.write(file, baseline.model_dump_json(indent=1, exclude={"agent"}) + "\n")  # a path would not travel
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
    verdict = rise if low > 0 else fall if high < 0 else "unclear" if any(steps) else "same"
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
