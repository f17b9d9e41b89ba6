"""Runs a second on 1 worker and on 4, and what a step costs under each driver. Prints JSON lines.

Run it as `python -m benchmarks.cluster.scaling [CONCURRENCY…]`. The default is 1, 2, 4 and 8.
"""

import asyncio
import json
import logging
import os
import statistics
import sys
import time
from unittest.mock import patch

from benchmarks.cluster.rig import new_agent, rigged
from wellread import Agent

TASK, RUNS_A_PLACE, TURNS, REPEATS = "5 200", 16, 50, 7


async def runs_a_second(agent: Agent, count: int) -> float:
    started = time.perf_counter()
    ends = await asyncio.gather(*(agent.arun(TASK) for _ in range(count)))
    assert all(each.status == "completed" for each in ends)
    return count / (time.perf_counter() - started)


def overheads(agents: dict[str, Agent]) -> None:
    """With a model that takes no time. The difference between a long run and a short one is that of its steps."""
    times: dict[tuple[str, int], list[float]] = {}
    for _ in range(REPEATS):
        for name, agent in agents.items():
            for turns in (1, 1 + TURNS):
                started = time.perf_counter()
                assert agent.run(f"{turns} 0").status == "completed"
                times.setdefault((name, turns), []).append(1000 * (time.perf_counter() - started))
    for name in agents:
        short, long = (statistics.median(times[name, turns]) for turns in (1, 1 + TURNS))
        a_step = (long - short) / (2 * TURNS)  # a turn is the model's step and the tools'
        print(
            json.dumps({"driver": name, "ms a step": round(a_step, 1), "ms a run of one turn": round(short)}),
            flush=True,
        )


def main() -> None:
    logging.getLogger("wellread.temporal.driver").setLevel(logging.ERROR)  # runs wait for a worker on purpose
    with rigged() as rig:
        agents = {"Temporal, PostgreSQL": (agent := new_agent())}
        with patch.dict(os.environ, WELLREAD_TEMPORAL_ADDRESS=""):
            agents["local, PostgreSQL"] = new_agent()
            with patch.dict(os.environ, WELLREAD_DATABASE_URL=""):
                agents["local, SQLite"] = new_agent()
        for concurrency in [*map(int, sys.argv[1:])] or (1, 2, 4, 8):
            rates = {}
            for count in (1, 4):
                rig.add_workers(count - len(rig.workers), concurrency)
                asyncio.run(runs_a_second(agent, 2 * count * concurrency))  # to warm up
                total, before = RUNS_A_PLACE * count * concurrency, rig.processor_seconds()
                rates[count] = round(asyncio.run(runs_a_second(agent, total)), 2)
            costs = {name: round(1000 * (now - before[name]) / total) for name, now in rig.processor_seconds().items()}
            row = {"concurrency": concurrency, "runs a second": rates, "times": round(rates[4] / rates[1], 2)}
            print(json.dumps(row | {"processor ms a run on 4": costs}), flush=True)
            if concurrency == 2:
                overheads(agents)
            for each in list(rig.workers):
                each.terminate()
                each.wait()
                rig.kill(each)


if __name__ == "__main__":
    main()
