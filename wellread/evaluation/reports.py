"""A finished evaluation as JSON, JUnit and one HTML file."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from wellread.evaluation import files, plots
from wellread.evaluation.baselines import Comparison
from wellread.evaluation.outcomes import AGENT, Outcome, Summary, by_part

FILES = {"json": "report.json", "junit": "junit.xml", "html": "report.html"}
_LABELS = {"ndcg": "nDCG", "recall": "Recall", "mrr": "MRR"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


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
    outcomes: list[Outcome]


def label_of(score: str, k: int) -> str:
    return f"{_LABELS[score]}@{k}" if score in _LABELS else score.capitalize()


def figure(score: str, value: float, sign: str = "") -> str:
    decimals = {"turns": 1, "tokens": 0, "cost": 4}.get(score, 3)
    return f"{round(value, decimals) + 0.0:{sign},.{decimals}f}"


def moment(iso: str) -> str:
    """For a person. A baseline's file may have been edited, so any other text stays as it is."""
    return re.sub(r"T(\d\d:\d\d):[\d.]+\+00:00$", r" \1 UTC", iso)


def write(report: Report) -> None:
    texts = {"json": json.dumps(asdict(report), indent=1) + "\n", "junit": _junit(report), "html": _html(report)}
    for kind, text in texts.items():
        files.write(Path(report.files[kind]), text)


def _junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name=report.suite)
    parts = by_part(report.outcomes)
    if report.comparison:
        regressions = report.comparison.regressions
        verdict = "failed" if regressions else "passed"
        parts["baseline"] = [
            Outcome(case="no regression", part="", fingerprint="", question="", status=verdict, reasons=regressions)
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
                    filter(None, [each.question, each.answer])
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
        plots=plots,
    )
