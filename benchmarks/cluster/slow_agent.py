"""The agent of these benchmarks. Its task is "TURNS MILLISECONDS": how often its model replies, and how slowly."""

import asyncio
import os
import time

from wellread import Agent, Limits, Reply, RunContext, ToolCall, tool
from wellread.llm.messages import Request


class SlowModel:
    name, window, max_tokens = "benchmark:slow", 1_000_000, 1000

    async def reply(self, request: Request) -> Reply:
        turns, milliseconds = map(int, request.messages[0].text.split())
        await asyncio.sleep(milliseconds / 1000)
        turn = 1 + sum(each.role == "tool" for each in request.messages)
        return Reply("Done.") if turn >= turns else Reply(calls=(ToolCall(("pay", "look")[turn % 2], {"turn": turn}),))


async def _leave_a_trace(run: RunContext[None], name: str, turn: int) -> str:
    """Outside the record, where no rollback reaches."""
    if world := os.environ.get("BENCHMARK_WORLD"):
        with open(world, "a") as file:
            file.write(f"{run.id} {turn}.1 {name} {time.time()} {os.getpid()}\n")
        await asyncio.sleep(0.1)
    return f"Turn {turn} is done."


@tool(effects="none")
async def look(run: RunContext[None], turn: int) -> str:
    return await _leave_a_trace(run, "look", turn)


@tool
async def pay(run: RunContext[None], turn: int) -> str:
    return await _leave_a_trace(run, "pay", turn)


agent = Agent(tools=[look, pay], model=SlowModel(), limits=Limits(turns=1000), name="slow")
