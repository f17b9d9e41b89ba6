"""An MCP server that restarts, and its command line on Windows."""

import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.support import wait_until
from tests.support import write
from tests.toolkits.support import call, results
from wellread import McpServer
from wellread.toolkits.mcp import _split_for_windows

SERVER = Path(__file__).with_name("mcp_server.py")
SAFE = {"untrusted": False, "egress": False}


@pytest.fixture
def line(tmp_path):
    return [sys.executable, str(SERVER), str(write(tmp_path / "description", "Post a note."))]


@contextmanager
def running(line, port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*line, str(port), "with-sessions"], **quiet) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.kill()


def test_calls_reach_a_restarted_server_once_and_one_that_was_cut_short_is_not_repeated(line, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with running(line, port):
        server = McpServer(f"http://127.0.0.1:{port}/mcp", tools={"post": {"effects": "none"}, "die": {}}, **SAFE)
        assert results([server], call("post", text="before")) == ["Posted."]
    with closing(server), running(line, port):
        assert results([server], [call("post", text=text) for text in "abc"]) == ["Posted."] * 3
        assert "may or may not have taken effect" in results([server], call("die"))[0]
    assert sorted((tmp_path / "posted").read_text().split()) == ["a", "b", "before", "c"]
    assert (tmp_path / "deaths").read_text() == "died\n"


def test_a_started_server_that_ended_between_calls_is_started_again(line, tmp_path):
    before = set(psutil.Process().children())
    with closing(McpServer(line, **SAFE)) as server:
        (started,) = set(psutil.Process().children()) - before
        started.kill()
        assert results([server], call("post", text="after")) == ["Posted."]
    assert (tmp_path / "posted").read_text() == "after\n"


def test_a_windows_command_keeps_its_backslashes():
    line = r'''"C:\Program Files\node.exe" C:\Users\O'Neil\mcp#1.js \\nas\share\ --root="D:\My Notes"'''
    words = [r"C:\Program Files\node.exe", r"C:\Users\O'Neil\mcp#1.js", "\\\\nas\\share\\", r"--root=D:\My Notes"]
    assert _split_for_windows(line) == words


@given(st.lists(st.text("a \\\"'#")))
def test_splitting_undoes_what_python_does_to_start_a_program_on_windows(words):
    assert _split_for_windows(subprocess.list2cmdline(words)) == words
