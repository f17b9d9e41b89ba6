"""Measure the facts, retirements and proposals that memory finds in messages, and print one JSON line.

With WELLREAD_MODEL set, the model reads each message after the rules. Both sets are model-labelled. Nothing was tuned
on the fresh set.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from wellread import Memory
from wellread.memory.language.wording import stands_in
from wellread.retrieval.analyzer import surface
from wellread.settings import load_settings

Row = dict[str, Any]


def has_key_words(fact: str, keys: list[str]) -> bool:
    """Each key is a word or the beginning of one, with | between alternatives."""
    return all(any(surface(each).rstrip() in surface(fact) for each in key.split("|")) for key in keys)


def measure(memory: Memory, case: Row, user: str, *, has_model: bool, shows_errors: bool) -> Counter[str]:
    """A fact is right if it holds the key words of a labelled fact. Only what the last message gives is counted."""
    at = datetime.fromisoformat(case["at"])
    _store_known(memory, case["known"], at - timedelta(days=30), user)
    turns = [*case["before"], {"role": "user", "content": case["message"]}]
    *before, last = (
        turn | {"id": str(n), "thread": "1", "at": (at - timedelta(minutes=len(turns) - n)).isoformat()}
        for n, turn in enumerate(turns, 1)
    )
    memory.add_messages(before, user=user, extract=False)
    earlier = {each.id for each in memory.list(all=True, user=user)}
    memory.add_messages([last], user=user)
    waiting = memory.extract(user=user).waiting if has_model else 0

    every = memory.list(all=True, user=user)
    new = [each for each in every if each.id not in earlier]
    facts = [each.text for each in new if each.kind == "semantic"]
    proposes = any(each.kind == "procedural" for each in new)
    ended = [each.text for each in every if each.id in earlier and each.kind == "semantic" and each.status != "active"]
    retired = {n for n, text in enumerate(case["known"]) if any(stands_in(text, each) for each in ended)}
    matches = [[has_key_words(fact, keys) for keys in case["facts"]] for fact in facts]
    right, found = sum(map(any, matches)), sum(map(any, zip(*matches, strict=True)))
    outcome = right, found, retired, proposes
    if shows_errors and outcome != (len(facts), len(case["facts"]), set(case["retires"]), case["instruction"]):
        print(case, "->", facts, "retired", sorted(retired), "proposed" * proposes, file=sys.stderr, flush=True)
    return Counter(
        messages=1,
        bad_replies=waiting,
        labelled_facts=len(case["facts"]),
        found_facts=found,
        facts=len(facts),
        right_facts=right,
        known_facts=len(case["known"]),
        labelled_retirements=len(case["retires"]),
        retirements=len(retired),
        right_retirements=len(retired.intersection(case["retires"])),
        instructions=int(case["instruction"]),
        proposals=int(proposes),
        right_proposals=int(proposes and case["instruction"]),
    )


def _store_known(memory: Memory, texts: list[str], at: datetime, user: str) -> None:
    """Through an export, since a fact that is added by hand is dated now, and no older message could retire it."""
    for text in texts:
        memory.add(text, user=f"{user}-known")
    lines = [_dated(line, at.isoformat()) for line in memory.export(user=f"{user}-known")] if texts else []
    memory.add_messages(lines, user=user, extract=False)


def _dated(line: Row, at: str) -> Row:
    evidence = {"evidence": [_dated(each, at) for each in line["evidence"]]} if "evidence" in line else {}
    return line | evidence | {name: at for name in ("at", "since") if line.get(name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=["development", "fresh"])
    parser.add_argument("--line", type=int, nargs="+", help="only these lines of the set, counted from 1")
    parser.add_argument("--errors", action="store_true", help="list the misjudged cases on stderr")
    options = parser.parse_args()
    lines = Path(__file__).with_name(f"memory_extraction_{options.set}.jsonl").read_text("utf-8").splitlines()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as home, Memory(home) as memory:
        model = load_settings(home).model
        for number in options.line or range(1, len(lines) + 1):
            case = json.loads(lines[number - 1])
            counts.update(measure(memory, case, f"user{number}", has_model=bool(model), shows_errors=options.errors))
    print(json.dumps({"set": options.set, "model": model} | counts))


if __name__ == "__main__":
    main()
