"""Measure memory, and print one JSON line for each figure.

latency     warm searches over 10,000 memories, alone and beside other users
recall KIT  the public conversation sets, with the tokens that are recalled
"""

import argparse
import json
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean, median, quantiles
from typing import Any

from wellread import Memory
from wellread.llm.tokens import estimate

Row = dict[str, Any]
MEMORIES, OTHER_USERS, QUERIES = 10_000, 100, 100


def latency(kit: Path) -> Iterator[Row]:
    """Turns of locomo, each joined to a sentence of another, so that no two are alike."""
    samples, chance = json.loads((kit / "data/locomo/locomo.json").read_text("utf-8")), random.Random(0)
    sessions = [turns for each in samples for turns in each["conversation"].values() if isinstance(turns, list)]
    said = [turn["text"] for turns in sessions for turn in turns]
    asked = chance.sample([question["question"] for each in samples for question in each["qa"]], QUERIES)
    history = [
        {
            "id": str(n),
            "thread": str(n // 25),
            "role": "user",
            "content": f"{said[n % len(said)]} {chance.choice(said).split('. ')[0]}",
        }
        for n in range(MEMORIES)
    ]
    with tempfile.TemporaryDirectory() as alone, tempfile.TemporaryDirectory() as crowded:
        with Memory(alone) as memory:
            memory.add_messages(history)
        _crowd(Path(alone), Path(crowded))
        with Memory(alone) as first, Memory(crowded) as second:
            for mode in ("hybrid", "rerank"):
                times: dict[int, list[float]] = {0: [], OTHER_USERS: []}
                for query in [asked[0], *asked]:
                    for others, memory in (
                        (0, first),
                        (OTHER_USERS, second),
                    ):  # in turn, so that both meet the same noise
                        started = time.perf_counter()
                        memory.search(query, mode=mode)
                        times[others].append(1000 * (time.perf_counter() - started))
                for others, (_, *warm) in times.items():
                    yield {
                        "mode": mode,
                        "other_users": others,
                        "p50_ms": round(median(warm)),
                        "p95_ms": round(quantiles(warm, n=20)[-1]),
                    }


def _crowd(alone: Path, crowded: Path) -> None:
    """Copy the record, and its rows for each other user: embedding a million messages would take hours."""
    with (
        closing(sqlite3.connect(alone / "wellread.db")) as source,
        closing(sqlite3.connect(crowded / "wellread.db")) as copy,
    ):
        source.backup(copy)
        for user in range(2, OTHER_USERS + 2):
            shift = f"+ {user * 10 * MEMORIES}"
            changed = {
                "id": f"id {shift}",
                "memory_id": f"memory_id {shift}",
                "space_id": user,
                "name": f"name || '{user}'",
            }
            for table, own in (
                ("spaces", "id"),
                ("memories", "space_id"),
                ("pieces", "space_id"),
                ("evidence", "space_id"),
            ):
                values = {"id": user, "user": f"'{user}'", "key": f"'{user}'"} if table == "spaces" else changed
                columns = (
                    str(values.get(row[1], f'"{row[1]}"')) for row in copy.execute(f"PRAGMA table_info({table})")
                )
                copy.execute(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table} WHERE {own} = 1")
            copy.commit()


def recall(kit: Path) -> Iterator[Row]:
    sys.path.insert(0, str(kit / "tools"))
    import score

    each, tokens = score.Product.each, list[int]()

    def counting(*arguments: Any) -> list[Row]:
        replies: list[Row] = each(*arguments)
        tokens.extend(sum(estimate(hit["text"]) for hit in reply["hits"]) for reply in replies)
        return replies

    score.Product.each = counting
    for name in ("locomo", "longmemeval"):
        tokens.clear()
        result = score.score(name, kit / "data" / name, str(Path(sys.executable).with_name("wellread")))
        yield result | {"tokens_in_the_hits": round(mean(tokens))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["latency", "recall"])
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    options = parser.parse_args()
    for row in (latency if options.part == "latency" else recall)(options.kit):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
