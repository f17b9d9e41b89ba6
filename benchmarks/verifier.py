"""Measure the verifier: planted false sentences caught, and true ones wrongly stopped, by kind.

Prints one JSON line for each kind, then the totals. The written cases are model-labelled. The checks were made with
the development set in view, and the classifier of sentence types was fitted on some of it.
"""

import argparse
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from wellread.assistant.verifier.markers import Splitter
from wellread.assistant.verifier.verdicts import Checked, SourceText
from wellread.assistant.verifier.verifier import AnswerVerifier
from wellread.settings import load_settings

Row = dict[str, Any]
SETS = ("development", "heldout", "planted")
WRONG_RESULTS = 5  # for each computed figure


@dataclass(frozen=True)
class Case:
    kind: str
    is_true: bool
    evidence: list[SourceText]
    question: str
    answer: str
    conversation: tuple[tuple[str, str], ...] = ()
    result: str | None = None  # the figure that it computes


def written_cases(name: str) -> Iterator[Case]:
    """A line with `sources` holds the passages for the cases that follow it."""
    evidence: list[SourceText] = []
    for row in map(json.loads, Path(__file__).with_name(f"verifier_{name}.jsonl").read_text("utf-8").splitlines()):
        if "sources" in row:
            evidence = [SourceText(n, **source) for n, source in enumerate(row["sources"], 1)]
        else:
            yield Case(evidence=evidence, **row)


def wrong_results(cases: Iterable[Case]) -> Iterator[Case]:
    """Each computed figure replaced by random ones of its size and precision."""
    chance = random.Random(0)
    for case in cases:
        if case.result:
            right, decimals = float(case.result.replace(",", "")), len(case.result.partition(".")[2])
            drawn = (f"{right * chance.uniform(0.5, 2):,.{decimals}f}" for _ in range(WRONG_RESULTS))
            before, _, after = case.answer.rpartition(case.result)
            for wrong in (each for each in drawn if each != case.result):
                yield replace(case, kind="random result", is_true=False, answer=before + wrong + after)


def checked(case: Case, times: list[float]) -> list[Checked]:
    splitter, settings = Splitter(), load_settings()
    started = time.process_time()
    verifier = AnswerVerifier(case.evidence, case.question, case.conversation, settings)
    verdicts = [verifier.check(unit) for unit in splitter.feed(case.answer) + splitter.finish()]
    times.append((time.process_time() - started) / len(verdicts))
    if verifier.notices:
        sys.exit(verifier.notices[0])
    return verdicts


def measure(name: str, cases: Iterable[Case], shows_errors: bool) -> Iterator[Row]:
    totals: Counter[tuple[bool, str]] = Counter()
    stopped: Counter[tuple[bool, str]] = Counter()
    times: list[float] = []
    for case in cases:
        reason = next((verdict.reason for verdict in checked(case, times) if verdict.reason), None)
        for kind in (case.kind, "all"):
            totals[case.is_true, kind] += 1
            stopped[case.is_true, kind] += bool(reason)
        if shows_errors and bool(reason) == case.is_true:
            print(f"{case.kind}: {case.question} | {case.answer!r} -> {reason or 'passed'}", file=sys.stderr)
    for key in sorted(totals, key=lambda key: (key[1] == "all", key)):
        is_true, kind = key
        yield {"set": name, "kind": kind, "wrongly_stopped" if is_true else "caught": stopped[key], "of": totals[key]}
    if times:
        yield {"set": name, "median_cpu_ms_a_sentence": round(1000 * median(times), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, action="append", help="only this set of written cases")
    parser.add_argument("--errors", action="store_true", help="list the misjudged cases on stderr")
    options = parser.parse_args()
    for name in options.set or SETS:
        for title, cases in ((name, written_cases(name)), (f"{name} arithmetic", wrong_results(written_cases(name)))):
            for row in measure(title, cases, options.errors):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
