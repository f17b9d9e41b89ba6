"""For a process that lacks a run's agent, and leaves it to the workers that have it."""

import asyncio
from typing import Any

from wellread.agent.api import Agent
from wellread.agent.handover import Handover, hand_over
from wellread.agent.results import Run, snapshot
from wellread.agent.routes import route_of
from wellread.agent.runs import Runs, dispatcher_of, record_of
from wellread.agent.session import Listener
from wellread.dispatch import Dispatcher
from wellread.events import RunStarted


class StandIn(Agent):
    def __init__(self, runs: Runs, dispatcher: Dispatcher, name: str, route: str) -> None:
        super().__init__(name=name)
        self.runs, self._dispatcher, self._queue = runs, dispatcher, route

    def _route(self, name: str) -> str:
        return self._queue

    async def _drive(self, name: str, resources: Any, listener: Listener | None = None, **how: Any) -> Run:
        record = record_of(self.runs)
        row = await asyncio.to_thread(record.root_of, name)
        if listener:
            listener(RunStarted(row.name, row.thread))
        handover = Handover(self._dispatcher, self._queue, listener, how.get("limits"), has_aftercare=False)
        return snapshot(*await hand_over(record, row, handover))


def stand_in(runs: Runs, run: str) -> StandIn | None:
    row, started = record_of(runs).header(run)
    dispatcher, route = dispatcher_of(runs), route_of(row.agent, started.envelope)
    return StandIn(runs, dispatcher, row.agent, route) if dispatcher and route else None
