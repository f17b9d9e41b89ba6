"""200 runs on 3 workers, while workers are killed or frozen and both servers crash. Prints JSON lines.

Run it as `python -m benchmarks.cluster.faults`. It exits 1 if a run is lost, or a finished call was made again.
"""

import asyncio
import json
import logging
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from typing import Any

from benchmarks.cluster.rig import Rig, new_agent, rigged
from wellread import Agent, WellreadError
from wellread.store import runs

RUNS, WORKERS, CONCURRENCY, TASK = 200, 3, 6, "10 200"
ROUNDS, FROZEN_SECONDS = 3, 20  # a lease lasts 12 s
ARRIVAL_SECONDS, GIVE_UP_SECONDS = 0.8, 300


def inflict(rig: Rig, fault: str, chance: random.Random) -> None:
    victim = chance.choice(rig.workers)
    if fault == "killed":
        rig.kill(victim)
        rig.add_workers(1, CONCURRENCY)
    elif fault == "frozen":
        victim.send_signal(signal.SIGSTOP)
        time.sleep(FROZEN_SECONDS)
        victim.send_signal(signal.SIGCONT)
    else:
        server = rig.postgres if fault == "postgres" else rig.temporal
        server.stop(signal.SIGQUIT if fault == "postgres" else signal.SIGKILL)  # with no orderly shutdown
        time.sleep(2)
        server.start()
    time.sleep(4)


async def under_faults(rig: Rig, agent: Agent) -> dict[str, Any]:
    chance, errors = random.Random(1), Counter[str]()
    faults = [each for _ in range(ROUNDS) for each in chance.sample(["killed", "frozen", "postgres", "temporal"], 4)]

    async def one(number: int) -> None:
        """A caller repeats only a start that failed. Once a run is on record, it is the workers' to finish."""
        await asyncio.sleep(number * ARRIVAL_SECONDS)
        while True:
            try:
                await agent.astart(TASK, id=f"run-{number}")
                break
            except WellreadError as error:
                errors[f"start: {type(error).__name__}"] += 1
        try:
            await agent.aresume(f"run-{number}")
        except WellreadError as error:
            errors[f"follow: {type(error).__name__}"] += 1

    started, callers = time.monotonic(), [asyncio.ensure_future(one(each)) for each in range(RUNS)]
    for fault in faults:
        await asyncio.to_thread(inflict, rig, fault, chance)
    deadline = time.monotonic() + GIVE_UP_SECONDS
    await asyncio.wait(callers, timeout=GIVE_UP_SECONDS)
    while agent.runs.list(status="running") and time.monotonic() < deadline:
        await asyncio.sleep(1)
    return {"faults": Counter(faults), "callers' errors": errors, "seconds": round(time.monotonic() - started)}


def verdict(rig: Rig, agent: Agent) -> dict[str, Any]:
    made = defaultdict(list)
    for run, call, tool, at, _ in map(str.split, (rig.folder / "world").read_text().splitlines()):
        made[run, call, tool].append(float(at))
    with agent.runs.store.database.reading() as connection:
        finished = {
            (row.name, each.envelope["call"]): each.at
            for row in runs.newest(connection, None)
            for each in runs.events(connection, row.id)
            if each.kind == "returned"
        }
    ends = [agent.runs.get(each.id) for each in agent.runs.list()]
    return {
        "ends": Counter(" ".join([each.status, *(call.why for call in each.waiting)]) for each in ends),
        "lost": RUNS - sum(each.status in ("completed", "waiting") for each in ends),
        "calls": len(made),
        "finished calls made again": sum(
            max(times) > finished.get(key[:2], float("inf")) for key, times in made.items()
        ),
        "payments made twice": sum(len(times) > 1 for key, times in made.items() if key[2] == "pay"),
        "unfinished safe calls made again": sum(len(times) > 1 for key, times in made.items() if key[2] == "look"),
    }


async def takeover(rig: Rig, agent: Agent, how: signal.Signals) -> float:
    """From the signal to the next call on another worker."""

    def callers() -> list[tuple[int, float]]:
        lines = map(str.split, (rig.folder / "world").read_text().splitlines())
        return [(int(pid), float(at)) for name, _, _, at, pid in lines if name == run.id]

    run = await agent.astart("3 2000")
    following = asyncio.ensure_future(agent.aresume(run.id))
    while not callers():
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.5)  # into its model's call
    victim = next(each for each in rig.workers if each.pid == callers()[0][0])
    victim.send_signal(how)
    struck = time.time()
    await following
    rig.kill(victim)
    await asyncio.to_thread(rig.add_workers, 1, CONCURRENCY)
    return round(callers()[1][1] - struck - 2, 1)  # less the model's call, which is made again


async def main() -> int:
    logging.getLogger("wellread.temporal.driver").setLevel(logging.ERROR)  # runs wait for a worker on purpose
    with rigged() as rig:
        os.environ["BENCHMARK_WORLD"] = str(rig.folder / "world")
        agent = new_agent()
        rig.add_workers(WORKERS, CONCURRENCY)
        result = await under_faults(rig, agent) | verdict(rig, agent)
        result["workers that exited"] = sum(each.poll() is not None for each in rig.workers)
        print(json.dumps(result), flush=True)
        for how in (signal.SIGKILL, signal.SIGSTOP):
            seconds = [await takeover(rig, agent, how) for _ in range(3)]
            print(json.dumps({f"seconds until a run moves on after {how.name}": seconds}), flush=True)
    return int(bool(result["lost"] or result["finished calls made again"] or result["payments made twice"]))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
