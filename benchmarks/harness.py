"""The harness beside LangGraph: time for each turn, and storage, with a scripted model. Prints JSON lines.

Needs the `benchmarks` extra. Both commit each step to SQLite (WAL, synchronous=FULL) before the next begins.
Each measurement is a new process with a new folder, and starts after a short run that loads the code.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from typing import Any

RESULT_BYTES = 500
WARM_UP_TURNS = 5


class Script:
    """Asks for one page in each turn, and notes when each turn began."""

    def __init__(self, turns: int) -> None:
        self.turns = turns
        self.times: list[float] = []

    def next_page(self) -> int | None:
        self.times.append(time.perf_counter())
        return len(self.times) if len(self.times) <= self.turns else None


def read_page(page: int) -> str:
    """Read one page."""
    return f"Page {page} says this. ".ljust(RESULT_BYTES, "x")


def wellread(script: Script, folder: Path) -> None:
    from wellread import Agent, Limits, ScriptedModel, ToolCall

    def reply(_: object) -> ToolCall | str:
        return ToolCall("read_page", {"page": page}) if (page := script.next_page()) else "Done."

    model = ScriptedModel(reply, window=10**9)  # nothing is shortened, as in the other
    agent = Agent("Read.", [read_page], model=model, limits=Limits(turns=None, tokens=None), home=folder)
    with agent.runs:
        assert agent.run("Read every page.").answer == "Done."


def langgraph(script: Script, folder: Path) -> None:
    """The bare graph of two nodes, which does less than LangChain's `create_agent`."""
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def model(state: MessagesState) -> dict[str, Any]:
        page = script.next_page()
        calls = [{"name": "read_page", "args": {"page": page}, "id": f"call{page}"}] if page else []
        return {"messages": [AIMessage("" if page else "Done.", tool_calls=calls)]}

    graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([read_page]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    with closing(sqlite3.connect(folder / "graph.db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous = FULL")
        config = {"configurable": {"thread_id": "1"}, "recursion_limit": 10**6}
        compiled = graph.compile(checkpointer=SqliteSaver(connection))
        state = compiled.invoke({"messages": [("user", "Read every page.")]}, config, durability="sync")
    assert state["messages"][-1].content == "Done."


PROGRAMS = {"wellread": wellread, "langgraph": langgraph}


def measure(program: str, turns: int) -> dict[str, float]:
    for script in (Script(WARM_UP_TURNS), Script(turns)):
        with tempfile.TemporaryDirectory() as folder:
            PROGRAMS[program](script, Path(folder))
            size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    each = [1000 * (later - earlier) for earlier, later in pairwise(script.times)]
    assert len(each) == turns
    return {"ms_a_turn": mean(each), "ms_first_25": mean(each[:25]), "ms_last_25": mean(each[-25:]), "mb": size / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--repeats", type=int, default=5, help="the median is reported")
    parser.add_argument("--one", choices=PROGRAMS, help="measure this program once, in this process")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.one, options.turns[0])))
        return
    for turns in options.turns:
        samples: dict[str, list[dict[str, float]]] = {program: [] for program in PROGRAMS}
        for program in [*PROGRAMS] * options.repeats:  # in turn, so that both meet the same noise
            line = [sys.executable, __file__, "--one", program, "--turns", str(turns)]
            printed = subprocess.check_output(line, env=os.environ | {"LANGSMITH_TRACING": "false"})
            samples[program].append(json.loads(printed))
        for program, rows in samples.items():
            medians = {name: round(median(row[name] for row in rows), 2) for name in rows[0]}
            print(json.dumps({"program": program, "turns": turns} | medians), flush=True)


if __name__ == "__main__":
    main()
