"""The geometry of the report's plots: rows of bars, each with its interval. The template draws them as SVG."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from wellread.evaluation.baselines import Difference
from wellread.evaluation.outcomes import COSTS, Outcome, Summary

Bounds = tuple[float, float] | None


@dataclass(frozen=True)
class Bar:
    """Places are shares of the plot's width."""

    label: str
    text: str
    start: float
    end: float
    whisker: Bounds
    tone: str


def _bars(rows: Iterable[tuple[str, str, float, Bounds, str]], least_end: float = 0) -> list[Bar]:
    listed = list(rows)
    reach = [0, least_end, *(each for _, _, value, bounds, _ in listed for each in (value, *(bounds or ())))]
    low, width = min(reach), max(reach) - min(reach) or 1

    def place(value: float) -> float:
        return round((value - low) / width, 4)

    return [
        Bar(
            label,
            text,
            place(min(value, 0)),
            place(max(value, 0)),
            bounds and (place(bounds[0]), place(bounds[1])),
            tone,
        )
        for label, text, value, bounds, tone in listed
    ]


def quality(searches: Sequence[Summary]) -> list[Bar]:
    means = ((each.part, each.scores["ndcg"]) for each in searches)
    return _bars(((part, f"{own.mean:.3f}", own.mean, own.interval, "") for part, own in means), 1)


def latency(searches: Sequence[Summary]) -> list[Bar]:
    times = ((each.part, each.p50_ms or 0, each.p95_ms or 0) for each in searches)
    return _bars((part, f"{p50:,.0f} ms", p50, (p50, p95), "") for part, p50, p95 in times)


def levels(agent: Summary) -> list[Bar]:
    shares = ((name, own) for name, own in agent.scores.items() if name not in COSTS)
    return _bars(((name, f"{own.mean:.0%} of {own.cases}", own.mean, own.interval, "") for name, own in shares), 1)


def ranks(outcomes: Sequence[Outcome], part: str) -> list[Bar]:
    found = [each.rank or 10**9 for each in outcomes if each.part == part and each.counts]
    bands = (("1", 1, 1), ("2 to 3", 2, 3), ("4 to 10", 4, 10), ("lower", 11, 10**9 - 1), ("not found", 10**9, 10**9))
    return counts({label: sum(first <= rank <= last for rank in found) for label, first, last in bands})


def counts(numbers: dict[str, int]) -> list[Bar]:
    return _bars((label, f"{number:,}", number, None, "") for label, number in numbers.items())


def changes(parts: Sequence[Difference], label: Callable[[str], str]) -> list[Bar]:
    return _bars(
        (f"{part.part} {label(each.score)}", f"{each.change:+.3f}", each.change, each.interval, each.verdict)
        for part in parts
        for each in part.changes
        if each.score not in COSTS
    )
