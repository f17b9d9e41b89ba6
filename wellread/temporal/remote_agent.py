"""For a process that lacks a run's agent, and leaves the run to the workers that have it."""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from wellread.agent.api import Agent
from wellread.agent.hooks import AgentConfig
from wellread.agent.results import Listener, Run
from wellread.agent.runner import AgentRunner
from wellread.agent.runs import Runs, route_of
from wellread.agent.step import LoopOptions
from wellread.agent.usage import Limits
from wellread.events import RunStarted


class RemoteRunner(AgentRunner):
    def __init__(self, config: AgentConfig, route: str) -> None:
        super().__init__(config)
        self._route = route

    def route_of_run(self, name: str) -> str:
        return self._route

    async def resume(
        self,
        name: str,
        resources: Any = None,
        listener: Listener | None = None,
        *,
        limits: Limits | None = None,
        one_step: bool = False,
    ) -> Run:
        row = await asyncio.to_thread(self.runs.store.root_of, name)
        if listener:
            listener(RunStarted(row.name, row.thread))
        options = LoopOptions(listener=listener, limits=asdict(limits) if limits else None)
        return await self.run_on_workers(row, self._route, options, calls_on_stop=False)


def remote_agent_for(runs: Runs, run: str) -> Agent | None:
    """An agent that can only resume this run. None if no worker could take it."""
    row, started = runs.store.header(run)
    route = route_of(row.agent, started.envelope)
    if not (runs.dispatcher and route):
        return None
    agent = Agent(name=row.agent)
    agent.runner = RemoteRunner(replace(agent.config, runs=runs), route)
    return agent
