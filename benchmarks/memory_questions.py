"""Answers from memory with no model, on model-written conversations. It prints one JSON line for each figure.

score  says each conversation through `ask`, then asks its questions
acts   how often a sentence's act is told rightly, on sentences that are not among the examples
fit    fits the weights of memory/matching.py to the development set, and writes them
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wellread import Answer, Library
from wellread.memory import matching, prompting
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import stands_in
from wellread.memory.matching import MemoryMatcher, Signals
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import MemoryStore
from wellread.retrieval.analyzer import surface
from wellread.retrieval.presets import PRESETS
from wellread.settings import load_settings
from wellread.store import open_database

Row = dict[str, Any]
SETS = ("development", "heldout")
ABOUT_DOCUMENTS = 8  # questions for each conversation, which memory must leave alone
PENALTY = 0.3  # on the weights' squares


def rows(name: str) -> list[Row]:
    return [json.loads(line) for line in Path(__file__).with_name(f"{name}.jsonl").read_text("utf-8").splitlines()]


def tell(library: Library, case: Row) -> None:
    for number, thread in enumerate(case["said"]):
        for message in thread:
            library.ask(message, user=case["name"], thread=f"said {number}")


def grade(asked: Row, answer: Answer) -> str:
    """An answer misleads if it lacks the value, or gives an outdated one first."""
    if not answer.answered:
        return "right" if "decline" in asked else "declined"
    text = surface(" ".join(each.quote for each in answer.citations))

    def place(phrases: str) -> int:
        return min((at for each in phrases.split("|") if (at := text.find(surface(each))) >= 0), default=len(text))

    last = max(map(place, asked.get("has", ())), default=len(text))
    return "right" if last < len(text) and all(place(each) >= last for each in asked.get("stale", ())) else "misleading"


def score(name: str, home: str, shows_errors: bool) -> Iterator[Row]:
    counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    with Library(home) as library:
        for case in rows(f"memory_conversations_{name}"):
            tell(library, case)
            for asked in case["asked"]:
                answer = library.ask(asked["question"], user=case["name"])
                result, is_unsure = grade(asked, answer), answer.answer.startswith("This may be")
                counts[case["language"] == "en"].update(
                    {"n": 1, result: 1, "quotations": len(answer.citations), "answered": answer.answered}
                    | {"misleading, said to be unsure": result == "misleading" and is_unsure}
                )
                if shows_errors and result != "right":
                    print(result, asked, "->", answer.answer, file=sys.stderr)
    for is_english, each in counts.items():
        yield {"set": name, "english": is_english} | {key: int(count) for key, count in each.items()}


def acts(home: str) -> Iterator[Row]:
    for preset in PRESETS:
        store = _store(home, preset)
        interpreter = store.interpreter(store.open(preset))
        cases = [each for each in rows("memory_acts") if preset != "english" or each["language"] == "en"]
        told = [(each["act"], interpreter.act_of(sentences(each["text"])[-1])) for each in cases]
        counts = Counter(f"{act} as {found}" for act, found in told if act != found)
        yield {"preset": preset, "n": len(told), "right": len(told) - counts.total(), "wrong": dict(counts)}


def fit(home: str) -> Iterator[Row]:
    weights = {}
    for preset in PRESETS:
        cases = [
            each for each in rows("memory_conversations_development") if preset != "english" or each["language"] == "en"
        ]
        if not Path(home, preset).exists():
            with Library(Path(home, preset), preset=preset) as library:
                for case in cases:
                    tell(library, case)
        store = _store(f"{home}/{preset}", preset)
        questions = [each for case in cases for each in _questions(store, case)]
        answers = [
            (signals, _bears(match.source, said))
            for matcher, recalled, said, _ in questions
            for match, signals in matcher.answer_signals(recalled)
        ]
        weights[preset] = matching.weights()[preset] = {"answers": _logistic(answers)}
        updates = []
        for matcher, recalled, said, _ in (each for each in questions if each[2]):
            scored = matcher.scored(recalled)
            for old in (each for each in scored[:3] if _bears(each.source, said)):
                later = matcher.said_after(old.source, scored, "")
                updates += [(signals, _bears(new, said)) for new, signals in matcher.update_signals(old, later, scored)]
        weights[preset]["updates"] = _logistic(updates)
        yield {"preset": preset, "questions": len(questions), "statements": len(answers), "later ones": len(updates)}
    matching.WEIGHTS.write_text(json.dumps(weights, indent=2) + "\n", "utf-8")


def _store(home: str, preset: str) -> MemoryStore:
    settings = load_settings(home, preset=preset)
    return MemoryStore(open_database(settings), settings)


def _questions(store: MemoryStore, case: Row) -> Iterator[tuple[MemoryMatcher, list[RecalledMemory], list[str], Row]]:
    """Each with the memories that are found for it, and the messages that bear on it."""
    space = store.open(case["name"])
    others = random.Random(case["name"]).sample(rows("notes_questions"), ABOUT_DOCUMENTS * (case["language"] == "en"))
    for asked in [*case["asked"], *others]:
        places = (each.split(".") for each in asked.get("rests_on", ()))
        said = [case["said"][int(thread)][int(message)] for thread, message in places]
        recalled = prompting.statements(store, space, asked["question"], None, mode="hybrid")
        yield MemoryMatcher(store, space, asked["question"]), recalled, said, asked


def _bears(memory: RecalledMemory, said: Sequence[str]) -> bool:
    return any(stands_in(sentences(memory.quote)[0].text, each) for each in said)


def _logistic(examples: Sequence[tuple[Signals, bool]]) -> Signals:
    """By Newton's method."""
    names = ["bias", *examples[0][0]]
    x = np.array([[1, *signals.values()] for signals, _ in examples], float)
    y, weights = np.array([label for _, label in examples]), np.zeros(len(names))
    for _ in range(20):
        p = 1 / (1 + np.exp(-x @ weights))
        curvature = (x.T * (p * (1 - p))) @ x + PENALTY * np.eye(len(names))
        weights -= np.linalg.solve(curvature, x.T @ (p - y) + PENALTY * weights)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["score", "acts", "fit"])
    parser.add_argument("--set", choices=SETS, default="heldout")
    parser.add_argument("--errors", action="store_true", help="list the misjudged cases on stderr")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        parts = {"score": score(options.set, home, options.errors), "acts": acts(home), "fit": fit(home)}
        for row in parts[options.part]:
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
