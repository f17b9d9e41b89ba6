"""A real worker in a process of its own, and what Temporal has kept of its work."""

import asyncio
import json
import os
import subprocess

from temporalio.client import Client

from tests.stores import opened
from tests.support import Cli
from wellread.store.serving import keys


class Worker:
    def __init__(self, folder, *flags, **variables):
        self.home, self._log = folder / "home", folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                Cli.line("worker", "--json", "--home", self.home, *flags),
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self._ready = None

    @property
    def ready(self):
        self._ready = self._ready or json.loads(self.process.stdout.readline())
        assert "agents" in self._ready, self._ready
        return self._ready

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def close(self):
        self.process.kill()
        self.process.communicate()
        assert "Traceback" not in self.log, self.log


def prefix():
    with opened() as database, database.reading() as connection:
        return f"wellread-{keys.value(connection, keys.IDENTITY)}-"


def with_temporal(request):
    async def ask():
        return await request(await Client.connect(os.environ["WELLREAD_TEMPORAL_ADDRESS"]))

    return asyncio.run(ask())


def histories(kind=""):
    """Of this test's workflows that have ended, oldest first."""
    query = f"WorkflowId STARTS_WITH '{prefix()}{kind}' AND ExecutionStatus != 'Running'"

    async def fetch(client):
        return [each async for each in client.list_workflows(query).map_histories()]

    return sorted(with_temporal(fetch), key=lambda each: each.events[0].event_time.ToNanoseconds())


def as_bytes(kept):
    return b"".join(event.SerializeToString() for history in kept for event in history.events)
