"""Measure the sentence checker: planted false sentences caught, and true ones wrongly stopped, by kind.

Prints one JSON line for each kind, then the totals. The cases are model-labelled. The rules were tuned on the
development set; the held-out set was written separately, over other passages.
"""

import argparse
import json
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from wellread.assistant.checking.checker import Checker
from wellread.assistant.checking.splitter import Splitter
from wellread.assistant.checking.verdicts import Checked, SentenceSource

from wellread.retrieval.encoders import Embedder, Entailer
from wellread.retrieval.presets import PRESETS

Row = dict[str, Any]
SETS = ("development", "heldout")
WRONG_RESULTS = 20  # for each computed figure


@dataclass(frozen=True)
class Case:
    kind: str
    is_true: bool
    sources: list[SentenceSource]
    question: str
    answer: str
    preset: str = "english"
    conversation: tuple[tuple[str, str], ...] = ()
    cites: list[int] | None = None  # where given, a true answer must end up citing exactly these
    result: str | None = None  # the figure that it computes


def rows_of(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def written_cases(name: str) -> Iterator[Case]:
    """A line with `sources` holds the passages for the cases that follow it."""
    sources: list[SentenceSource] = []
    for row in rows_of(Path(__file__).with_name(f"verifier_{name}.jsonl")):
        if "sources" in row:
            sources = [SentenceSource(n, **source) for n, source in enumerate(row["sources"], 1)]
        else:
            yield Case(sources=sources, **row)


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


def short_answers(folder: Path) -> Iterator[Case]:
    """Each gold answer of xquad-answers, and the gold answer to another question on the same passage."""
    texts = [row["text"] for row in rows_of(folder / "corpus.jsonl")]
    questions = [row for row in rows_of(folder / "questions.jsonl") if row["answer"]]
    chance = random.Random(0)
    for row in questions:
        asked = set(re.findall(r"\w{4,}", row["question"].lower()))
        holding = [text for text in texts if row["answer"] in text]
        text = max(holding, key=lambda each: len(asked & set(re.findall(r"\w{4,}", each.lower()))))
        sources = [SentenceSource(n, each, "") for n, each in enumerate([text, *chance.sample(texts, 4)], 1)]
        yield Case("gold short answer", True, sources, row["question"], f"{row['answer']} [1].")
        others = [each["answer"] for each in questions if each["answer"] in text]
        if others := [each for each in others if each not in row["answer"] and row["answer"] not in each]:
            yield Case("other span of the passage", False, sources, row["question"], f"{chance.choice(others)} [1].")


def checked(case: Case, embedder: Embedder | None, entailer: Entailer | None, times: list[float]) -> list[Checked]:
    splitter, verdicts = Splitter(), []
    started = time.perf_counter()
    checker = Checker(case.sources, case.question, case.conversation, embedder, entailer=entailer)
    for sentence in splitter.feed(case.answer) + splitter.finish():
        verdicts.append(checker.check(sentence))
    if checker.notice:
        sys.exit(checker.notice)
    times.append((time.perf_counter() - started) / len(verdicts))
    return verdicts


def measure(name: str, cases: Iterable[Case], embeds: bool, infers: bool, shows_errors: bool) -> Iterator[Row]:
    embedders = {preset: Embedder(models.embedder) for preset, models in PRESETS.items()} if embeds else {}
    entailers = {preset: Entailer(models.entailer) for preset, models in PRESETS.items() if infers and models.entailer}
    totals: Counter[tuple[bool, str]] = Counter()
    stopped: Counter[tuple[bool, str]] = Counter()
    times: list[float] = []
    for case in cases:
        verdicts = checked(case, embedders.get(case.preset), entailers.get(case.preset), times)
        failure = next((verdict.failure for verdict in verdicts if verdict.failure), None)
        cited = sorted({support.n for verdict in verdicts for support in verdict.supports})
        if not failure and case.cites not in (None, cited):
            failure = f"It cites {cited}."
        for kind in (case.kind, "all"):
            totals[case.is_true, kind] += 1
            stopped[case.is_true, kind] += bool(failure)
        if shows_errors and bool(failure) == case.is_true:
            print(f"{case.kind}: {case.question} | {case.answer!r} -> {failure or 'passed'}", file=sys.stderr)
    for key in sorted(totals, key=lambda key: (key[1] == "all", key)):
        is_true, kind = key
        yield {"set": name, "kind": kind, "wrongly_stopped" if is_true else "caught": stopped[key], "of": totals[key]}
    yield {"set": name, "median_ms_a_sentence": round(1000 * median(times), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, action="append", help="only this set of written cases")
    parser.add_argument("--xquad", type=Path, help="a folder with corpus.jsonl and questions.jsonl, for short answers")
    parser.add_argument("--no-embedder", action="store_true")
    parser.add_argument("--no-entailer", action="store_true")
    parser.add_argument("--errors", action="store_true", help="list the misjudged cases on stderr")
    options = parser.parse_args()
    runs: dict[str, Iterable[Case]] = {}
    for name in options.set or SETS:
        runs |= {name: written_cases(name), f"{name} arithmetic": wrong_results(written_cases(name))}
    if options.xquad:
        runs["xquad"] = short_answers(options.xquad)
    for name, cases in runs.items():
        for row in measure(name, cases, not options.no_embedder, not options.no_entailer, options.errors):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
