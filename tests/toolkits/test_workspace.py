import os
import re

import pytest

from tests.support import posix_only, write
from tests.toolkits.support import call, in_turn, results
from wellread import Agent, Memory, Plan, Runs, ScriptedModel, Workspace, tool


@tool(approval=True)
def pause() -> str:
    """Wait for a person."""
    return "Go on."


def test_the_five_tools(docs):
    write(docs / "a" / "old.txt", b"one\r\ntwo\r\ntwo\r\n")
    said = results(
        [Workspace(docs)],
        call("write_file", path="b/new.py", text="x = 1\n"),
        call("edit_file", path="a/old.txt", old="one\ntwo", new="1\n2"),
        call("edit_file", path="/workspace/b/new.py", old="y", new="z"),
        call("list_files"),
        call("list_files", glob="*.py"),
        call("search_files", pattern="^t.o"),
        call("read_file", path="a/old.txt", line=2),
    )
    assert "stands 0 times" in said[2]
    assert said[3:] == ["a/old.txt\nb/new.py", "b/new.py", "a/old.txt:3: two", "2\ntwo\n"]
    assert (docs / "a" / "old.txt").read_bytes() == b"1\r\n2\r\ntwo\r\n"


@posix_only
@pytest.mark.parametrize(
    "path", ["../secret.txt", "in/../../secret.txt", "link", "up/secret.txt", "ABSOLUTE", "/workspace/../secret.txt"]
)
def test_no_path_leaves_the_folder(docs, tmp_path, path):
    secret = write(tmp_path / "secret.txt", "the secret")
    (docs / "link").symlink_to(secret)
    (docs / "up").symlink_to("..")
    path = path.replace("ABSOLUTE", str(secret))
    calls = [call("read_file", path=path), call("search_files", pattern="."), call("write_file", path=path, text="x")]
    read, searched, written, edited = results(
        [Workspace(docs)], *calls, call("edit_file", path=path, old="the", new="a")
    )
    assert all("outside the workspace" in each for each in (read, written, edited))
    assert (searched, secret.read_text()) == ("There are no matches.", "the secret")


@posix_only
def test_a_hard_link_a_pipe_and_git_are_no_way_out(docs, tmp_path):
    secret = write(tmp_path / "secret.txt", "the secret")
    os.link(secret, docs / "twin")
    os.mkfifo(docs / "pipe")
    calls = [call("write_file", path="twin", text="x"), call("read_file", path="pipe")]
    said = results([Workspace(docs)], *calls, call("write_file", path=".git/hooks/pre-commit", text="x"))
    assert (secret.read_text(), "no file" in said[1], "read-only" in said[2]) == ("the secret", True, True)


def test_a_large_result_goes_to_a_file_that_can_be_read_whole():
    text = "".join(f"row {number}\n" for number in range(3000)) + "x" * 30_000

    def script(request):
        last = request.messages[-1]
        if last.role == "user":
            return call("dump")
        place = re.search(r"\[It goes on at line=(\d+)(?:, column=(\d+))?\.\]$", last.text)
        name = re.search(r"is in (\S+)\. ", request.messages[2].text)[1]
        if place or len(request.messages) == 3:
            line, column = map(int, place.groups(1)) if place else (1, 1)
            return call("read_file", path=name, line=line, column=column)
        return "".join(
            re.sub(r"\n\[It goes on.*", "", each.text) for each in request.messages[3:] if each.role == "tool"
        )

    model = ScriptedModel(script)
    assert (
        Agent(tools=[tool(lambda: text, name="dump")], middleware=[Workspace()], model=model).run("Go").answer == text
    )
    assert len(model.requests[1].messages[-1].text) < 3500


def test_a_fork_and_a_later_turn_see_the_files_of_their_step(docs):
    write(docs / "note", "zero")
    read = call("read_file", path="note")
    steps = [
        read,
        call("write_file", path="note", text="one"),
        call("write_file", path="more", text=""),
        call("list_files"),
    ]
    agent = Agent(middleware=[Workspace(docs)], model=in_turn(*steps))
    run = agent.run("Go", thread="t")
    at = next(each.n for each in agent.runs.timeline(run.id) if each.kind == "prepared")
    reader = Agent(
        middleware=[Workspace(docs)], model=in_turn(read, call("list_files"), call("write_file", path="note", text="2"))
    )
    fork = reader.resume(agent.runs.fork(run.id, at).id)
    assert fork.answer == "zero | note | Wrote note."
    assert ((docs / "note").read_text(), "leaves" in fork.notices[0]) == ("one", True)
    assert reader.run("Again", thread=fork.thread).answer.startswith("2 | note |")
    assert reader.run("Again", thread="t").answer.startswith("one | more\nnote")


def test_a_resume_sees_its_own_files_and_leaves_a_persons_edit_alone(docs):
    steps = [call("write_file", path="note", text="mine"), call("pause"), call("read_file", path="note")]
    agent = Agent(tools=[pause], middleware=[Workspace(docs)], model=in_turn(*steps))
    run = agent.run("Go")
    write(docs / "note", "a person's")
    resumed = agent.resume(agent.runs.approve(run.id).id)
    assert (resumed.answer.endswith("| mine"), (docs / "note").read_text()) == (True, "a person's")
    assert "has changed since" in resumed.notices[0]


@pytest.mark.parametrize("how", ["prune", "forget"])
def test_a_runs_files_go_with_it(home, how):
    run = Agent(middleware=[Workspace()], model=in_turn(call("write_file", path="a", text="Zanzibar"))).run(
        "Go", user="ada"
    )
    assert [each.read_text() for each in home.glob("workspaces/*/a")] == ["Zanzibar"]
    with Runs() as runs, Memory() as memory:
        runs.prune(0) if how == "prune" else memory.forget_user("ada")
    assert run.status == "completed" and not list(home.glob("workspaces/*"))
    assert how == "prune" or not any(b"Zanzibar" in each.read_bytes() for each in home.rglob("*") if each.is_file())


def test_a_workspace_that_holds_the_home_is_refused(tmp_path):
    assert "holds your home" in Agent(middleware=[Workspace(tmp_path)], model=in_turn()).run("Go").reason


def test_the_plan_is_in_the_log_and_outlasts_a_summary_and_the_turn():
    steps = iter(
        [call("write_plan", items=[{"text": "Count the bees", "status": "doing"}]), *(f"{n} " * 400 for n in range(9))]
    )
    model = ScriptedModel(lambda request: "Earlier talk." if request.purpose == "summary" else next(steps), window=3000)
    agent = Agent(middleware=[Plan()], model=model)
    first, *_ = [agent.run("Go on", thread="t") for _ in range(7)]
    assert any("[>] Count the bees" in each.text for each in agent.runs.timeline(first.id))
    assert ("bees" in model.requests[1].instructions, "[>] Count the bees" in model.requests[-1].instructions) == (
        False,
        True,
    )
