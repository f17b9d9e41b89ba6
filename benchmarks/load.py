"""Many clients on one server, with no ingest, while one reads, and while one embeds. Prints JSON lines. Linux only.

Each client asks cranfield's questions through the chat endpoint, and states a fact in every fifth message. There is no
language model, so the encoders are the bottleneck. What they alone allow is measured in the same run: by the share of
the cores' time that the server's threads spend inside them.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import httpx2
from run import write_corpus

from wellread import Library, Memory
from wellread.cli import main as wellread
from wellread.retrieval.encoders.backends import OnnxBackend
from wellread.store import keys
from wellread.store.sqlite import Sqlite

Row = dict[str, Any]


def serve_and_count(home: str) -> None:
    """The server, which keeps the processor time of its encoders in a file."""
    run, seconds, lock = OnnxBackend.run, [0.0], threading.Lock()

    def timed(*arguments: Any) -> Any:
        started = time.thread_time()
        try:
            return run(*arguments)
        finally:
            with lock:
                seconds[0] += time.thread_time() - started

    def report() -> None:
        while True:
            Path(home, "new").write_text(json.dumps([seconds[0], time.process_time()]))
            Path(home, "new").replace(Path(home, "seconds"))
            time.sleep(0.5)

    OnnxBackend.run = timed
    threading.Thread(target=report, daemon=True).start()
    wellread(["serve", "--home", home, "--port", "0", "--json"])


class Load:
    def __init__(self, url: str, pid: int, seconds: float) -> None:
        self.url, self.pid, self.end = url, pid, time.monotonic() + seconds
        self.statuses: Counter[int | str] = Counter()
        self.told: dict[str, set[str]] = {}
        self.answer_ms: list[float] = []
        self.health_ms: list[float] = []
        self.megabytes: list[int] = []

    def http(self, key: str = "none") -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            base_url=self.url, headers={"authorization": f"Bearer {key}"}, timeout=300, trust_env=False
        )

    async def client(self, http: httpx2.AsyncClient, user: str, queries: list[str]) -> None:
        sent, self.told[user] = 0, set()
        while time.monotonic() < self.end:
            sent, started = sent + 1, time.perf_counter()
            text = queries[sent % len(queries)] if sent % 5 else f"I like {user}thing{sent}."
            try:
                body = {"model": "wellread", "messages": [{"role": "user", "content": text}]}
                status: int | str = (await http.post("/v1/chat/completions", json=body)).status_code
            except httpx2.HTTPError as error:
                status = type(error).__name__
            self.statuses[status] += 1
            self.answer_ms.append(1000 * (time.perf_counter() - started))
            self.told[user] |= {text} if status == 200 and not sent % 5 else set()

    async def watch(self, http: httpx2.AsyncClient) -> None:
        while time.monotonic() < self.end:
            started = time.perf_counter()
            (await http.get("/healthz")).raise_for_status()
            self.health_ms.append(1000 * (time.perf_counter() - started))
            self.megabytes.append(
                int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) // 1000
            )
            await asyncio.sleep(0.2)

    async def run(self, secrets: dict[str, str], admin: str, queries: list[str], folder: Path | None) -> Row | None:
        clients, own = {user: self.http(key) for user, key in secrets.items()}, self.http(admin)
        ingest = (await own.post("/api/ingests", json={"paths": [str(folder)]})).json()["id"] if folder else None
        turns = (
            self.client(http, user, queries[7 * n :] + queries[: 7 * n])
            for n, (user, http) in enumerate(clients.items())
        )
        await asyncio.gather(self.watch(own), *turns)
        if not ingest:
            return None
        state = (await own.get(f"/api/ingests/{ingest}")).json()
        return {"status": state["status"], "progress": state["progress"]}


def compare(kit: Path, clients: int, seconds: float) -> Iterator[Row]:
    """Each run has a new server, on its own copy of one home."""
    with tempfile.TemporaryDirectory() as scratch:
        home, first, second, joined = (Path(scratch, name) for name in ("home", "cranfield", "scifact", "joined"))
        queries = write_corpus(kit, "cranfield", first)
        write_corpus(kit, "scifact", second)
        joined.mkdir()  # one file, which is read in a moment
        (joined / "all.md").write_bytes(b"\n\n".join(each.read_bytes() for each in sorted(second.iterdir())[:2000]))
        with Library(home) as library:
            library.ingest(first)
        medians = []
        for name, folder in (("no ingest", None), ("while it reads", second), ("while it embeds", joined)):
            row = measure(shutil.copytree(home, Path(scratch, name)), clients, seconds, queries, folder)
            medians.append(row["answer_p50_ms"])
            yield {"run": name} | row
    yield {"answer_p50_ratios": [round(each / medians[0], 2) for each in medians[1:]]}


def measure(home: Path, clients: int, seconds: float, queries: list[str], folder: Path | None) -> Row:
    with Sqlite(home).writing() as connection:
        secrets = {
            f"user{n}": keys.create(connection, f"user{n}", "user", None, forwards=False)[1] for n in range(clients)
        }
        admin = keys.create(connection, "admin", "admin", None, forwards=False)[1]
    with subprocess.Popen([sys.executable, __file__, "--serve", home], stdout=subprocess.PIPE) as server:
        try:
            load = Load(json.loads(server.stdout.readline())["url"], server.pid, seconds)
            started, before = time.monotonic(), json.loads((home / "seconds").read_text())
            ingest = asyncio.run(load.run(secrets, admin, queries, folder))
            took, after = time.monotonic() - started, json.loads((home / "seconds").read_text())
        finally:
            server.kill()  # so that whatever was acknowledged must already be on disk
    with Memory(home) as memory:
        lost = sum(
            len(told - {each.text for each in memory.list(statements=True, user=user)})
            for user, told in load.told.items()
        )
    cores, fifth = len(os.sched_getaffinity(0)), len(load.megabytes) // 5
    return {
        "statuses": load.statuses,
        "requests_a_second": round(load.statuses[200] / took, 2),
        "answer_p50_ms": round(median(load.answer_ms)),
        "facts_told": sum(map(len, load.told.values())),
        "facts_lost": lost,
        "healthz_p99_ms": round(quantiles(load.health_ms, n=100)[-1]),
        "peak_mb_by_fifth": [max(load.megabytes[at * fifth : (at + 1) * fifth]) for at in range(5)],
        "encoders_share_of_the_cores": round((after[0] - before[0]) / (cores * took), 3),
        "servers_share_of_the_cores": round((after[1] - before[1]) / (cores * took), 3),
        "ingest": ingest,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300, help="of each run")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve_and_count(str(options.kit))
    else:
        for row in compare(options.kit, options.clients, options.seconds):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
