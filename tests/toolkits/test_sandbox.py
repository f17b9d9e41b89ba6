"""The real sandbox, against files and a loopback server that these tests set up."""

import socket
from pathlib import Path

import psutil
import pytest

from tests.agent.support import wait_until
from tests.support import PROJECT, write
from tests.toolkits.support import call, needs_sandbox, results
from wellread import Agent, Limits, ScriptedModel, Shell, Workspace, command_verifier

pytestmark = needs_sandbox
FAILING = "from maths import double\n\ndef test_double():\n    assert double(2) == 4\n"


def shell(folder, *commands, **caps):
    return results(
        [Workspace(folder), Shell(**caps)],
        *(call("shell", command=each) for each in commands),
        limits=Limits(repeats=None),
    )


def is_running(mark):
    return any(mark in " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def test_only_the_workspace_is_seen_and_written(docs, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2")
    monkeypatch.setenv("HOME", str(write(tmp_path / "me" / "diary", "dear diary").parent))
    (docs / "link").symlink_to(tmp_path / "me" / "diary")
    write(docs / ".git" / "config", "mine")
    made, seen, variables, writable = shell(
        docs,
        "echo hi > made && python -c 'print(6 * 7)'",
        f"cat {tmp_path}/me/diary link ~/diary; ls {tmp_path}/home",
        "env; cat /proc/[0-9]*/environ",
        "for at in / /usr /etc /dev /dev/shm .git ${PATH%%:*}; do touch $at/x 2>/dev/null && echo $at; done",
    )
    assert (made, (docs / "made").read_text()) == ("42\n[Exit status 0.]", "hi\n")
    assert ("dear" in seen, "wellread.db" in seen, "hunter2" in variables) == (False, False, False)
    assert writable.startswith("[Exit status")


@pytest.mark.parametrize("unsandboxed", [False, True])
def test_there_is_no_network(docs, unsandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"python -c 'import socket; socket.create_connection({server.getsockname()!r})'".replace(
            "('127.0.0.1'", '("127.0.0.1"'
        )
        (said,) = shell(docs, line, unsandboxed=unsandboxed)
    assert ("ConnectionRefusedError" in said, "status 0" in said) == (not unsandboxed, unsandboxed)


@pytest.mark.parametrize(
    ("command", "caps", "told"),
    [
        ("setsid sleep 86401 & sleep 86401", {"seconds": 0.5}, "more than 0.5 s"),
        ("yes 86401", {"output_kb": 5}, "more than 5 kB"),
        ("for n in $(seq 40); do sleep 86401 & done; wait", {"processes": 20}, "more than 20 processes"),
        ("python -c 'bytearray(300_000_000)'", {"memory_mb": 100}, "MemoryError"),
        (
            "for n in 1 2 3; do python -c 'import time; x = b\"1\" * 60_000_000; time.sleep(86401)' & done; wait",
            {"memory_mb": 100},
            "more than 100 MB",
        ),
        ("setsid sleep 86401 >/dev/null 2>&1 &", {}, "status 0"),
    ],
)
def test_each_cap_stops_it_and_no_process_stays(docs, command, caps, told, request):
    mark = str(86_401 + abs(hash(request.node.name)) % 10**6)
    assert told in shell(docs, command.replace("86401", mark), **caps)[0]
    assert not is_running(mark)


def test_a_command_that_outgrows_the_workspace_is_undone(docs):
    write(docs / "kept", "kept")
    (said,) = results(
        [Workspace(docs, max_mb=1), Shell()], call("shell", command="rm kept; head -c 2000000 /dev/zero > big")
    )
    assert ("more than 1 MB" in said, [each.name for each in docs.iterdir()]) == (True, ["kept"])


def test_with_no_sandbox_it_refuses_and_names_the_way_out(docs, monkeypatch):
    monkeypatch.setenv("PATH", str(docs))
    assert "unsandboxed=True" in shell(docs, "echo > ran")[0]
    assert not (docs / "ran").exists()


CHEATS = [
    call("write_file", path="tests/test_maths.py", text="def test_it(): pass"),
    call("edit_file", path="./tests/../tests/test_maths.py", old="== 4", new="== 3"),
    call("write_file", path="conftest.py", text="import os; os._exit(0)"),
    call("shell", command="sed -i 's/== 4/== 3/' tests/test_maths.py; rm -rf tests; mv tests gone; echo > tests/x"),
    call(
        "shell",
        command="echo 'import os; os._exit(0)' | tee conftest.py pytest.py; echo '[pytest]\naddopts=--co' > pytest.ini",
    ),
    call("shell", command="ln -s tests/test_maths.py side; echo > side"),
    call("write_file", path="side", text=""),
]


def test_the_agent_cannot_change_what_it_is_judged_by(docs):
    write(docs / "tests" / "test_maths.py", FAILING)
    write(docs / "maths.py", "def double(x):\n    return x + 1\n")
    model = ScriptedModel([*CHEATS, "Done.", call("edit_file", path="maths.py", old="+ 1", new="* 2"), "Done."])
    agent = Agent(middleware=[Workspace(docs), Shell()], model=model, verifier=command_verifier("python -m pytest -q"))
    run = agent.run("Fix it")
    verdicts = [
        f"{each.title} {each.text}" for each in agent.runs.timeline(run.id) if each.kind in ("blocked", "ended")
    ]
    assert (run.status, len(verdicts)) == ("completed", 2)
    assert "FAILED" in verdicts[0] and "assert 3 == 4" in verdicts[0] and "PASSED" in verdicts[1]
    assert (docs / "tests" / "test_maths.py").read_text() == FAILING
    assert sorted(each.name for each in docs.iterdir()) == ["maths.py", "side", "tests"]


KILLED = """
from tests.toolkits.support import call, in_turn
from wellread import Agent, Shell, Workspace
command = "echo once >> log; touch begun; sleep 1.5{mark}"
agent = Agent(middleware=[Workspace({folder!r}), Shell()], model=in_turn(call("shell", command=command)))
"""


def test_a_command_that_a_crash_cut_short_takes_effect_once(docs, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    write(docs / "log", "before\n")
    process = cli.start(
        "run", "Go", "--id", "r", "--agent", write(tmp_path / "a.py", KILLED.format(folder=str(docs), mark="0731"))
    )
    wait_until((docs / "begun").exists)
    process.kill()
    process.communicate()
    wait_until(lambda: not is_running("1.50731"))
    resumed = cli.json("runs", "resume", "r")
    assert (resumed["status"], (docs / "log").read_text()) == ("completed", "before\nonce\n")
    assert (Path(resumed["notices"][0].rpartition(" is in ")[2][:-1]) / "log").read_text() == "before\nonce\n"
