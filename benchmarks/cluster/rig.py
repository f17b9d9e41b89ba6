"""Real servers that sync to the disk, and real workers, all on loopback."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from scripts.servers import PostgresServer, TemporalServer
from wellread import Agent
from wellread.agent.api import load_module

AGENT_FILE = str(Path(__file__).with_name("slow_agent.py"))


def new_agent() -> Agent:
    """With the settings that the environment has now."""
    agent: Agent = load_module(AGENT_FILE)["agent"]
    agent.runs.list(limit=1)
    return agent


@dataclass
class Rig:
    folder: Path
    postgres: PostgresServer
    temporal: TemporalServer
    workers: list["subprocess.Popen[bytes]"] = field(default_factory=list)

    def add_workers(self, count: int, concurrency: int) -> None:
        line = [sys.executable, "-m", "wellread", "worker", "--json", "--agent", AGENT_FILE]
        with (self.folder / "workers.log").open("ab") as log:
            for _ in range(count):
                own = ["--concurrency", str(concurrency), "--home", tempfile.mkdtemp(dir=self.folder)]
                self.workers.append(subprocess.Popen([*line, *own], stdout=subprocess.PIPE, stderr=log))
        for each in self.workers[-count:]:
            if b"agents" not in (first := each.stdout.readline() if each.stdout else b""):
                raise RuntimeError(f"A worker did not start: {first!r}")

    def processor_seconds(self) -> dict[str, float]:
        """What each part has used so far."""
        assert self.postgres.process and self.temporal.process
        postgres, temporal = psutil.Process(self.postgres.process.pid), psutil.Process(self.temporal.process.pid)
        sessions = 0.0
        for each in postgres.children():
            with suppress(psutil.NoSuchProcess):  # then its parent counts it
                sessions += sum(each.cpu_times()[:2])
        return {
            "client": time.process_time(),
            "workers": sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in self.workers),
            "Temporal": sum(temporal.cpu_times()[:2]),
            "PostgreSQL": sessions + sum(postgres.cpu_times()[:4]),
        }

    def kill(self, worker: "subprocess.Popen[bytes]") -> None:
        worker.kill()
        worker.communicate()
        self.workers.remove(worker)


@contextmanager
def rigged() -> Iterator[Rig]:
    with (
        tempfile.TemporaryDirectory() as folder,
        PostgresServer(is_durable=True) as postgres,
        TemporalServer(is_durable=True) as temporal,
    ):
        os.environ["WELLREAD_HOME"], os.environ["WELLREAD_DATABASE_URL"] = folder, postgres.url
        os.environ["WELLREAD_TEMPORAL_ADDRESS"] = temporal.address
        rig = Rig(Path(folder), postgres, temporal)
        try:
            yield rig
        finally:
            for each in list(rig.workers):
                rig.kill(each)
