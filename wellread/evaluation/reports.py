"""A finished evaluation as JSON, JUnit and one HTML file with its plots."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from wellread.evaluation import cases
from wellread.evaluation.results import AGENT, COSTS, CaseResult, Comparison, Difference, Summary, by_part

Bounds = tuple[float, float] | None
FILES = {"json": "report.json", "junit": "junit.xml", "html": "report.html"}
_LABELS = {"ndcg": "nDCG", "recall": "Recall", "mrr": "MRR"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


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


def ranks(outcomes: Sequence[CaseResult], part: str) -> list[Bar]:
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


@dataclass(frozen=True, kw_only=True)
class Report:
    """`problems` are the reasons for exiting with 1."""

    suite: str
    finished: str
    k: int
    cases: int
    resumed: int
    judge: str | None
    summaries: list[Summary]
    faults: dict[str, int]  # of the cases that failed
    comparison: Comparison | None
    pinned: bool = False
    problems: list[str]
    notices: list[str]
    files: dict[str, str]
    outcomes: list[CaseResult]


def label_of(score: str, k: int) -> str:
    return f"{_LABELS[score]}@{k}" if score in _LABELS else score.capitalize()


def figure(score: str, value: float, sign: str = "") -> str:
    decimals = {"unsupported": 2, "turns": 1, "tokens": 0, "cost": 4}.get(score, 3)
    return f"{round(value, decimals) + 0.0:{sign},.{decimals}f}"


def moment(iso: str) -> str:
    """For a person. A baseline's file may have been edited, so any other text stays as it is."""
    return re.sub(r"T(\d\d:\d\d):[\d.]+\+00:00$", r" \1 UTC", iso)


def write(report: Report) -> None:
    texts = {"json": json.dumps(asdict(report), indent=1) + "\n", "junit": _junit(report), "html": _html(report)}
    for kind, text in texts.items():
        cases.write_atomically(Path(report.files[kind]), text)


def _junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name=report.suite)
    parts = by_part(report.outcomes)
    if report.comparison:
        regressions = report.comparison.regressions
        verdict = "failed" if regressions else "passed"
        parts["baseline"] = [
            CaseResult(case="no regression", part="", fingerprint="", question="", status=verdict, reasons=regressions)
        ]
    for part, outcomes in parts.items():
        statuses = [each.status for each in outcomes]
        counts = {
            name: str(statuses.count(status))
            for name, status in (("failures", "failed"), ("errors", "error"), ("skipped", "skipped"))
        }
        seconds = f"{sum(each.seconds for each in outcomes):.3f}"
        suite = ElementTree.SubElement(
            root, "testsuite", counts, name=f"{report.suite}.{part}", tests=str(len(outcomes)), time=seconds
        )
        for each in outcomes:
            case = ElementTree.SubElement(
                suite, "testcase", name=each.case, classname=f"{report.suite}.{part}", time=f"{each.seconds:.3f}"
            )
            if each.status != "passed":
                tag = "failure" if each.status == "failed" else each.status
                ElementTree.SubElement(case, tag, message=" ".join(each.reasons)).text = "\n\n".join(
                    filter(
                        None,
                        [each.question, each.answer, *(f"Not found in the sources: {s}" for s in each.unsupported)],
                    )
                )
    ElementTree.indent(root)
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        + _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
        + "\n"
    )


def _html(report: Report) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    searches = [each for each in report.summaries if each.part != AGENT and each.scores]
    differences = report.comparison.parts if report.comparison else []
    flips = {
        (each.part, case): word for each in differences for word in ("lost", "gained") for case in getattr(each, word)
    }
    return pages.get_template("report.html").render(
        report=report,
        searches=searches,
        agent=next((each for each in report.summaries if each.part == AGENT and each.scores), None),
        flips=flips,
        notable=sorted(
            (each for each in report.outcomes if each.status != "passed" or (each.part, each.case) in flips),
            key=lambda each: ((each.part, each.case) not in flips, each.part != AGENT, each.part != "rerank"),
        ),
        label=lambda score: label_of(score, report.k),
        figure=figure,
        moment=moment,
        plots={each.__name__: each for each in (changes, quality, latency, ranks, levels, counts)},
    )
