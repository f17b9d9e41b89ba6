"""A real worker in a process of its own, and what Temporal has kept of its work."""

import asyncio
import json
import os

from temporalio.client import Client

from tests.agent.support import wait_until
from tests.forking import Forked
from tests.stores import opened
from wellread.store import keys


class Worker:
    def __init__(self, folder, *flags, **variables):
        self.home = folder / "home"
        self.process = Forked(["worker", "--json", "--home", self.home, *flags], variables, os.getcwd())

    @property
    def ready(self):
        wait_until(lambda: "\n" in self.process.read("out") or self.process.poll() is not None, 600)
        first = json.loads(self.process.read("out").partition("\n")[0])
        assert "agents" in first, first
        return first

    @property
    def log(self):
        return self.process.read("err")

    def close(self):
        self.process.kill()
        log = self.process.finished().stderr
        assert "Traceback" not in log, log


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
