import asyncio
import itertools
import json
import signal
import subprocess
import sys
from collections import Counter

import pytest
from psycopg.errors import DiskFull

from tests.agent import crashing_agent
from tests.agent.support import kinds, scripted, wait_until
from tests.stores import opened, sqlite_only
from tests.support import posix_only, write
from wellread import RunContext, RunError, Runs, ToolCall, WellreadError, tool
from wellread.store import runs as stored_runs

EXTERNAL = {"notify", "pay", "ship"}
pytestmark = posix_only


def effects_in(home):
    world = home.with_suffix(".effects")
    return [tuple(json.loads(line)) for line in world.read_text().splitlines()] if world.exists() else []


def calls(agent, kind):
    steps = agent.runs.timeline("order") if agent.runs.list() else []
    names = (
        step.text.partition("(")[0] if kind == "called" else step.title.split()[3][:-1]
        for step in steps
        if step.kind == kind
    )
    return set(names)


def recover(home):
    """Resume as a person would, who can look at the world to settle a call. Gives the run, and the calls in doubt."""
    agent = crashing_agent.make_agent()
    finished, before = calls(agent, "returned"), Counter(name for name, _ in effects_in(home))
    in_flight, doubted = calls(agent, "called") - finished, set()
    run = agent.run("Order a soup", id="order")
    assert {each.tool for each in run.waiting if each.why == "in_doubt"} == in_flight & EXTERNAL
    while run.waiting:
        for each in run.waiting:
            if each.why == "approval":
                agent.runs.approve(run.id, each.call)
                continue
            doubted.add(each.tool)
            assert Counter(name for name, _ in effects_in(home))[each.tool] == before[each.tool]
            agent.runs.settle(
                run.id, "done" if before[each.tool] else "retry", each.call, result=f"{each.tool} is done."
            )
        run = agent.resume(run.id)
    after = Counter(name for name, _ in effects_in(home))
    assert all(after[name] == before[name] for name in finished)
    assert all(after[name] == 1 for name in EXTERNAL)
    assert len(set(effects_in(home))) == 5  # a repeated call kept its key
    with agent.runs:
        return (run.status, run.answer, run.turns, kinds(agent, run).count("summarised")), doubted


@sqlite_only
def test_a_kill_before_or_after_any_commit_ends_in_the_same_state(tmp_path, monkeypatch):
    ends, doubted, kills = set(), set(), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, crashing_agent.__file__], **pipes) as parent:
        for nth, when in ((nth, when) for nth in itertools.count(1) for when in ("before", "after")):
            home = tmp_path / f"{when}{nth}"
            print(json.dumps([str(home), nth, when]), file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            monkeypatch.setenv("WELLREAD_HOME", str(home))
            end, in_doubt = recover(home)
            ends.add(end)
            doubted |= in_doubt
            if status == 0:
                break
            kills += 1
    ((status, answer, turns, summaries),) = ends
    assert (status, answer, turns) == ("completed", "Finished: look, notify, pay, reserve, ship.", 4)
    assert summaries and doubted == EXTERNAL and kills >= 40


SLOW_AGENT = """
import os, pathlib, time
from wellread import Agent, ScriptedModel, ToolCall, tool

@tool
def step(n: int):
    with open("steps", "a") as steps:
        print(n, os.getpid(), file=steps)
    while not pathlib.Path("go").exists():
        time.sleep(0.01)

def script(request):
    n = len(request.messages) // 2
    return ToolCall("step", {"n": n}) if n < 20 else "Done."

agent = Agent(tools=[step], model=ScriptedModel(script))
if __name__ == "__main__":
    agent.start("Go", id="r")
"""


@pytest.fixture
def started(tmp_path):
    subprocess.run([sys.executable, write(tmp_path / "slow.py", SLOW_AGENT)], check=True, cwd=tmp_path)
    return tmp_path / "steps"


def test_processes_that_resume_one_run_together_do_not_both_advance_it(cli, started, tmp_path):
    resumers = [cli.start("runs", "resume", "r", "--json") for _ in range(3)]
    wait_until(lambda: started.exists() and sum(each.poll() is not None for each in resumers) == 2)
    (tmp_path / "go").touch()
    outputs = [each.communicate() for each in resumers]
    assert sorted(json.loads(out)["status"] for out, _ in outputs) == ["completed", "running", "running"]
    assert sum("Another process is advancing" in error for _, error in outputs) == 2
    numbers, processes = zip(*map(str.split, started.read_text().splitlines()), strict=True)
    assert (list(map(int, numbers)), len(set(processes))) == (list(range(20)), 1)


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_restart_takes_over_from_a_dead_process_and_doubts_its_call(cli, started, tmp_path, stop):
    with cli.start("runs", "resume", "r") as first:
        wait_until(started.exists)
        assert cli.json("runs", "list")["runs"][0]["interrupted"] is False
        first.send_signal(getattr(signal, stop))
        assert ("runs resume r" in first.communicate()[1]) == (stop == "SIGINT")
    (tmp_path / "go").touch()
    assert "interrupted" in cli.run("runs", "list").stdout
    assert cli.json("runs", "resume", "r")["waiting"][0]["why"] == "in_doubt"
    assert cli.json("runs", "settle", "r", "done")["answer"] == "Done."
    assert len(started.read_text().splitlines()) == 20


def test_a_live_run_is_cancelled_from_another_process(cli, started, tmp_path):
    with cli.start("runs", "resume", "r", "--json") as live:
        wait_until(started.exists)
        assert cli.json("runs", "cancel", "r")["status"] == "cancelled"
        (tmp_path / "go").touch()
        assert json.loads(live.communicate()[0])["status"] == "cancelled"
    assert len(started.read_text().splitlines()) == 1


def test_a_holder_whose_lease_was_taken_appends_nothing_more(home):
    @tool
    def stall(run: RunContext):
        with opened(home) as database, database.writing() as connection:
            stored_runs.take_lease(connection, stored_runs.find(connection, run.id).id)

    agent, model = scripted([ToolCall("stall"), "Done."], [stall])
    with pytest.raises(RunError, match="taken over"):
        agent.run("Go", id="r")
    assert (Runs(home).timeline("r")[-1].kind, len(model.requests)) == ("called", 1)


def test_a_lost_lease_stays_the_reason_for_later_refusals(home):
    async def go(store, row):
        async with store.leased(row, print) as writer:
            with store.database.writing() as connection:
                stored_runs.take_lease(connection, row.id)
            for _ in range(2):  # as when an erasure is noticed first by a step, and then by the run's watcher
                with pytest.raises(RunError, match="erased"):
                    await writer.refresh()

    agent, _ = scripted(["Done."])
    agent.run("Go", id="r")
    with agent.runs.store.database.reading() as connection:
        row = stored_runs.find(connection, "r")
    asyncio.run(go(agent.runs.store, row))


def test_a_write_that_fails_stops_the_run_and_leaves_it_resumable(monkeypatch):
    insert, ran = stored_runs.insert, []

    def full(connection, id_, added):
        if added[0].kind == "called":
            is_sqlite = connection.dialect.name == "sqlite"
            raise OSError(28, "No space left on device") if is_sqlite else DiskFull("No space left on device")
        insert(connection, id_, added)

    agent, _ = scripted([ToolCall("pay"), "Done."], [tool(lambda: ran.append(1), name="pay")])
    with monkeypatch.context() as patch:
        patch.setattr(stored_runs, "insert", full)
        patch.setattr(stored_runs, "try_to_append", lambda *_: False)
        with pytest.raises(WellreadError, match="No space"):
            agent.run("Go", id="r")
    assert ran == []
    assert (agent.resume("r").answer, ran) == ("Done.", [1])
