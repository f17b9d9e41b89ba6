"""An agent with parallel tools, an approval and a summary, and a process that dies at its Nth commit.

The model is a function of the request alone, so that any process continues the same script.
"""

import json
import os
import re
import signal
import sys
from pathlib import Path

from wellread import Agent, Reply, RunContext, Runs, ScriptedModel, ToolCall, tool

FILLER = "The kitchen is busy tonight, and the menu is long. " * 18


def effect(run, name):
    """The world outside, which no rollback reaches."""
    with open(Path(os.environ["WELLREAD_HOME"]).with_suffix(".effects"), "a") as world:
        print(json.dumps([name, run.idempotency_key]), file=world)
    return f"{name} is done."


@tool(effects="none")
def look(run: RunContext):
    return effect(run, "look")


@tool(effects="idempotent")
def reserve(run: RunContext):
    return effect(run, "reserve")


@tool
def notify(run: RunContext):
    return effect(run, "notify")


@tool(approval=True)
def pay(run: RunContext):
    return effect(run, "pay")


@tool
def ship(run: RunContext):
    return effect(run, "ship")


def script(request):
    done = sorted(set(re.findall(r"(\w+) is done\.", " ".join(message.text for message in request.messages))))
    if request.purpose == "summary":
        return " ".join(f"{name} is done." for name in done)
    for names in (["look", "reserve", "notify"], ["pay"], ["ship"]):
        if names[0] not in done:
            return Reply(FILLER, tuple(map(ToolCall, names)))
    return f"Finished: {', '.join(done)}."


def make_agent():
    return Agent("Order.", [look, reserve, notify, pay, ship], model=ScriptedModel(script, window=1400))


def die_at(nth, when):
    """Just before the Nth commit reaches the database, or just after."""
    from sqlalchemy.engine.default import DefaultDialect

    commit, commits = DefaultDialect.do_commit, iter(range(1, 10**6))

    def counted(dialect, connection):
        is_last = next(commits) == nth
        if not (is_last and when == "before"):
            commit(dialect, connection)
        if is_last:
            os.kill(os.getpid(), signal.SIGKILL)

    DefaultDialect.do_commit = counted


def live(nth, when):
    agent = make_agent()
    agent.runs  # noqa: B018  the home is made before the counting starts
    die_at(nth, when)
    run = agent.run("Order a soup", id="order")
    agent.resume(agent.runs.approve(run.id).id)


def main():
    """For each line of input, a child process. They are forked, to spare each the imports."""
    Runs(Path(os.environ["WELLREAD_HOME"])).close()
    for line in sys.stdin:
        home, nth, when = json.loads(line)
        if (child := os.fork()) == 0:
            os.environ["WELLREAD_HOME"] = home
            live(nth, when)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
