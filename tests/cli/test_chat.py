"""`chat`, in a real terminal and through pipes."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager

from tests.cli.test_run_commands import ORDER, ORDER_FOOD
from tests.standin import Answer
from tests.support import NOTES, Cli, posix_only
from wellread import Runs

RENT = "The rent is 1,850 euros a month [1]."


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._unread = descriptor, ""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self._unread:
            assert time.monotonic() < deadline, f"{text!r} is not in {self._unread!r}"
            if select.select([self._descriptor], [], [], 0.1)[0]:
                self._unread += os.read(self._descriptor, 4096).decode(errors="replace")
        before, _, self._unread = self._unread.partition(text)
        return before


@contextmanager
def terminal(*words, status=0):
    import fcntl
    import pty
    import termios

    def take_control():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    variables = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    process = subprocess.Popen(
        Cli.line(*words), **streams, env=variables, start_new_session=True, preexec_fn=take_control
    )
    try:
        yield Terminal(ours)
        assert process.wait(60) == status
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@posix_only
def test_ctrl_c_stops_the_turn_alone_and_the_arrow_recalls_the_question(served, library):
    library.ingest(NOTES)
    server = served([Answer(f"{RENT} The deposit is", end="hang"), RENT])
    with terminal("chat") as screen:
        screen.expect(">")
        screen.type("How much is the rent?\r")
        screen.expect(RENT)  # while the model is still writing
        screen.type("\x03")
        screen.expect("Stopped.")
        assert server.hung_up.wait(30)
        screen.expect(">")
        screen.type("\x1b[A")
        screen.expect("rent?")
        screen.type("\r")
        screen.expect(RENT)
        screen.expect("lease.txt:4")
        screen.expect(">")
        screen.type("\x04")
    with Runs() as runs:
        again, stopped = runs.list()
    assert (stopped.status, again.status) == ("cancelled", "completed")
    assert (again.task, again.thread) == (stopped.task, stopped.thread)


def test_with_no_model_it_quotes_follows_up_and_shows_sources(cli, library):
    library.ingest(NOTES)
    typed = "How large is the deposit?\nWhen is it returned?\n/sources\n/exit\n"
    shown = cli.run("chat", "--thread", "t", input=typed).stdout
    assert shown.count("within 30 days") >= 2 and "chimney swept" in shown
    assert "> When is it returned?" in cli.run("chat", "--thread", "t", input="").stdout
    (line,) = cli.run("chat", "--json", input="How much is the rent?\n").stdout.splitlines()
    assert "1,850" in json.loads(line)["answer"]


def test_an_approval_can_be_left_for_later_and_is_asked_again(cli, served):
    server = served([*ORDER, "It is ordered."])
    chat = ("chat", "--agent", ORDER_FOOD, "--thread", "t")
    first = cli.run(*chat, input="Order two soups\nperhaps\nlater\n")
    assert first.stderr.count("Approve?") == 2 and "place_order(total=13" in first.stdout
    assert "It is ordered." in cli.run(*chat, input="y\n").stdout
    assert "is placed" in server.requests[-1]["messages"][-1]["content"]
