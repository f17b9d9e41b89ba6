"""The real command in a process that is forked with its libraries and models loaded, which saves seconds for each."""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_AT_THE_START = dict(os.environ)


def is_possible(variables):
    """Python and its libraries read other variables as they start. The last four kinds are those that they set."""
    changed = (name for name, value in (os.environ | variables).items() if _AT_THE_START.get(name) != value)
    return all(
        name.startswith(("WELLREAD_", "PYTEST_", "KMP_", "ORT_", "TOKENIZERS_", "TORCHINDUCTOR_")) for name in changed
    )


def _live(words, variables, folder, streams):
    # The fork server ignores an ImportError of what it preloads, and every command would then be slow.
    assert "tests.warming" in sys.modules or sys.platform != "linux", "tests/warming.py cannot be imported"
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    for number, name in enumerate(("in", "out", "err")):
        os.dup2(os.open(streams / name, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    from wellread.cli import main

    if words[:1] == ["-c"]:
        sys.argv = ["-c", *words[2:]]
    status = exec(words[1], {"__name__": "__main__"}) if words[:1] == ["-c"] else main(words)
    threading._shutdown()  # as at any exit; multiprocessing would skip the second
    atexit._run_exitfuncs()
    sys.exit(status)


class Forked:
    """As much of Popen as tests need. Its streams are files. Words that begin with -c are as Python takes them."""

    def __init__(self, words, variables, folder, given=""):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = Path(self._folder.name)
        for name, text in (("in", given), ("out", ""), ("err", "")):
            (self._streams / name).write_text(text, "utf-8")
        context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        context.set_forkserver_preload(["tests.warming", __name__])
        self.args = list(map(str, words))
        self._process = context.Process(target=_live, args=(self.args, os.environ | variables, folder, self._streams))
        self._process.start()
        self.pid = self._process.pid

    def read(self, stream):
        return (self._streams / stream).read_text("utf-8")

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()

    def finished(self, timeout=None):
        with self._folder:
            try:
                return subprocess.CompletedProcess(self.args, self.wait(timeout), self.read("out"), self.read("err"))
            finally:
                self.kill()
