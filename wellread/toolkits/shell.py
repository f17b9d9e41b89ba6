"""Commands in the workspace, as a tool and as a verifier, and the bubblewrap sandbox that confines them."""

import asyncio
import os
import re
import secrets
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypedDict, Unpack, runtime_checkable

import psutil

from wellread.agent.hooks import Middleware, RunContext, Verdict
from wellread.agent.tools import Tool
from wellread.errors import UsageError, WellreadError
from wellread.paths import PathLike
from wellread.toolkits.folders import CACHES, INSIDE, Folder, is_untracked, patterns_of
from wellread.toolkits.workspace import session_of
from wellread.typecheck import typechecked

MOST_MOUNTS = 300  # beyond that, a change to a protected file is only undone afterwards
LONGEST_REASON = 3000  # characters, from the end of the output
NOT_FOUND = 127
# The tests, and the files through which a test runner can be told to skip them or be replaced.
JUDGED_BY = (
    *("tests/", "test/", "spec/", "__tests__/", "test_*.py", "*_test.*", "*.test.*", "*.spec.*", "conftest.py"),
    *(
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "pyproject.toml",
        "setup.cfg",
        "tox.ini",
        "noxfile.py",
    ),
    *(
        "/pytest.py",
        "/pytest/",
        "/_pytest/",
        "/unittest.py",
        "/unittest/",
        "sitecustomize.py",
        "usercustomize.py",
        "*.pth",
    ),
    *("*.dist-info/", "*.egg-info/", "Makefile", "GNUmakefile", "package.json"),
)
_DURATION = re.compile(r"\b\d+\.\d+ ?(?:s|ms|seconds)\b|0x[0-9a-f]{8,}")
LOOK_SECONDS = 0.05
SCRATCH_MB = 256
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_OF_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "mime.types")
# Shells disagree on the flag for processes. The kernel does not hold root to that limit, so they are counted as well.
_CAPPED = (
    "ulimit -c 0; ulimit -d {kilobytes}; ulimit -f {blocks}; "
    'ulimit -u {processes} 2>/dev/null || ulimit -p {processes}; exec /bin/sh -c "$1"'
)


class NoSandbox(WellreadError):
    """A command was not run, because it could not be confined."""


@dataclass(frozen=True, kw_only=True)
class Caps:
    seconds: float = 120
    memory_mb: int = 2000  # of all its processes together
    processes: int = 128
    output_kb: int = 1000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not value > 0:
                raise UsageError(f"The sandbox's {name} is {value!r}. Give a number above 0.")


@dataclass(frozen=True)
class Mounts:
    workspace: Path
    read_only: Sequence[str] = ()  # within the workspace
    hidden: Sequence[str] = ()  # folders within it that seem empty, and keep nothing
    beside: Mapping[str, Path] = field(default_factory=dict)  # read-only, by their place in the sandbox


@dataclass(frozen=True)
class CommandResult:
    status: int | None  # None if a cap stopped it
    output: str
    stopped: str = ""

    def __str__(self) -> str:
        ending = f"It was stopped: {self.stopped}." if self.status is None else f"Exit status {self.status}."
        return f"{self.output.rstrip()}\n[{ending}]".lstrip("\n")


class CapOptions(TypedDict, total=False):
    seconds: float
    memory_mb: int
    processes: int
    output_kb: int


@runtime_checkable
class MountsFolders(Protocol):
    """A middleware with folders that commands may read, by their place in the sandbox."""

    def mounts(self) -> dict[str, Path]: ...


class Shell(Middleware):
    """Gives the tool `shell`, which runs in a sandbox. With `unsandboxed` it has all of your rights, and says so."""

    @typechecked
    def __init__(self, *, unsandboxed: bool = False, **caps: Unpack[CapOptions]) -> None:
        self._sandboxed, self._caps = not unsandboxed, caps_of(caps)
        timeout = self._caps.seconds + 86_400  # it may wait for the workspace, and keeps its own time
        if unsandboxed:
            made = Tool(
                self.shell,
                private=True,
                untrusted=True,
                egress=True,
                irreversible=True,
                parallel=False,
                timeout=timeout,
            )
        else:
            made = Tool(self.shell, effects="idempotent", parallel=False, timeout=timeout)
            made.stays_in_workspace = True
        self.tools = [made]

    def before_agent(self, run: RunContext[Any], prompt: str) -> None:
        session_of(run)  # the lack of a workspace is the author's to mend, and as a result only the model would read it

    async def shell(self, run: RunContext[Any], command: str) -> str:
        """Run a shell command in your workspace, and get its output. Each command starts anew."""
        return await in_workspace(run, command, self._caps, sandboxed=self._sandboxed)


def caps_of(options: CapOptions) -> Caps:
    if unknown := sorted(options.keys() - CapOptions.__optional_keys__):
        raise UsageError(f"The sandbox has no cap {unknown[0]}. It has: {', '.join(CapOptions.__annotations__)}.")
    return Caps(**options)


async def in_workspace(run: RunContext[Any], command: str, caps: Caps, *, sandboxed: bool) -> str:
    async def work(folder: Folder) -> str:
        return str(await _run(run, folder, command, caps, sandboxed=sandboxed))

    return await session_of(run).change(run, run.idempotency_key, work, reads_all=True)


async def _run(run: RunContext[Any], folder: Folder, command: str, caps: Caps, *, sandboxed: bool) -> CommandResult:
    beside: dict[str, Path] = {}
    for each in run.agent.middleware:
        if isinstance(each, MountsFolders):
            beside |= each.mounts()
    if sandboxed and (cause := unavailable_reason()):
        run.notify(f"No command can run, since {cause}.")
    return await run_command(command, _mounts(folder, beside), caps, sandboxed=sandboxed)


def _mounts(folder: Folder, beside: dict[str, Path]) -> Mounts:
    read_only, hidden = dict[str, None](), []
    for name, status in folder.walk():
        if stat.S_ISLNK(status.st_mode):
            continue  # a mount would follow it
        if name.rpartition("/")[2] in CACHES and stat.S_ISDIR(status.st_mode):
            hidden.append(name)
        elif is_untracked(name):
            read_only[name] = None
        elif folder.is_protected(name) and len(read_only) < MOST_MOUNTS:
            above = (name.rsplit("/", depth)[0] for depth in range(name.count("/"), -1, -1))
            read_only[next(each for each in above if folder.is_protected(each))] = None
    return Mounts(folder.root, list(read_only), hidden, beside)


class CommandVerifier:
    def __init__(self, command: str, protected: Sequence[str], caps: Caps, *, sandboxed: bool) -> None:
        self._command, self._protected, self._caps, self._sandboxed = command, protected, caps, sandboxed
        self.is_unconfined = not sandboxed  # for `agent check`
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"The verifier's command cannot be read: {error}. Check its quotation marks.") from error
        if not self._words:
            raise UsageError('The verifier\'s command is empty. Give one, as in command_verifier("pytest").')

    def protects(self, folder: Path | None) -> list[str]:
        return patterns_of(self._protected, folder)

    async def __call__(self, run: RunContext[Any], answer: Any) -> Verdict:
        finished: list[CommandResult] = []

        async def work(folder: Folder) -> str:
            finished.append(await _run(run, folder, self._command, self._caps, sandboxed=self._sandboxed))
            return ""

        await session_of(run).change(run, secrets.token_hex(8), work, reads_all=True, keeps=False)
        if finished[0].status == 0:
            return Verdict(True, f"`{self._command}` exits with 0.")
        if finished[0].status == NOT_FOUND and self._words[0] in finished[0].output and "/" not in self._words[0]:
            raise UsageError(
                f"The verifier's `{self._words[0]}` is not in the sandbox. Install it for this Python, or system-wide."
            )
        # With no times or addresses, so that the same failure is seen to be the same, and the run to be stuck.
        return Verdict(False, f"`{self._command}`:\n{_DURATION.sub('…', str(finished[0]))[-LONGEST_REASON:]}")


@typechecked
def command_verifier(
    command: str,
    *,
    protected: PathLike | Sequence[PathLike] | None = None,
    unsandboxed: bool = False,
    **caps: Unpack[CapOptions],
) -> CommandVerifier:
    """PASSED if the command exits with 0 in the workspace. What it writes there is undone.

    The agent cannot change or create what is `protected`: by default the usual files of tests and their runners, and a
    script that the command starts.
    """
    if protected is None:
        scripts = re.findall(
            r"(?:^|&& |; )(?:(?:ba)?sh |python3? |node )?(?:\./)?([\w./-]+\.(?:sh|py|js)|(?<=\./)[\w./-]+)", command
        )
        protected = [*JUDGED_BY, *(f"/{each}" for each in scripts)]
    return CommandVerifier(command, patterns_of(protected), caps_of(caps), sandboxed=not unsandboxed)


def unavailable_reason() -> str | None:
    """Why there is no sandbox here, if there is none."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    if program := shutil.which("bwrap"):
        return _flaw_of(program)
    return "bubblewrap is not installed (`apt install bubblewrap`)"


@cache
def _flaw_of(program: str) -> str | None:
    line = [program, *_confinement(), "--size", "4096", "--tmpfs", "/tmp", "/bin/sh", "-c", ":"]
    done = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else None


def _confinement() -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"]
    for path in (*_SYSTEM, *(f"/etc/{name}" for name in _OF_ETC)):
        is_link = os.path.islink(path) and path in _SYSTEM
        words += ["--symlink", os.readlink(path), path] if is_link else ["--ro-bind-try", path, path]
    return [*words, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]


def _pythons() -> list[str]:
    """This program's own Python, so that `python` and `pytest` are there, unless that would show the home folder."""
    prefixes = dict.fromkeys((sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)))
    return [
        each
        for each in prefixes
        if not any(own.is_relative_to(each) for own in (Path.home(), Path.home() / ".local/share"))
    ]


def _line(command: str, mounts: Mounts, caps: Caps) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", *_confinement(), "--size", str(SCRATCH_MB * 10**6), "--tmpfs", "/tmp"]
    for place, path in (*((each, each) for each in _pythons()), *mounts.beside.items()):
        words += ["--ro-bind", str(path), place]
    words += ["--bind", str(mounts.workspace), INSIDE]
    for name in mounts.read_only:
        words += ["--ro-bind", str(mounts.workspace / name), f"{INSIDE}/{name}"]
    for name in mounts.hidden:
        words += ["--size", str(SCRATCH_MB * 10**5), "--tmpfs", f"{INSIDE}/{name}"]
    kilobytes = caps.memory_mb * 1000
    capped = _CAPPED.format(kilobytes=int(kilobytes), blocks=int(2 * kilobytes), processes=int(8 * caps.processes))
    return [*words, "--remount-ro", "/", "--chdir", INSIDE, "/bin/sh", "-c", capped, "sh", command]


def _environment(home: str) -> dict[str, str]:
    path = os.pathsep.join([os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"])
    return {"PATH": path, "HOME": home, "LANG": "C.UTF-8", "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1"}


async def run_command(command: str, mounts: Mounts, caps: Caps, *, sandboxed: bool = True) -> CommandResult:
    if sandboxed and (cause := await asyncio.to_thread(unavailable_reason)):
        raise NoSandbox(
            f"No command is run, since {cause}. To run commands with all of your rights, pass unsandboxed=True."
        )
    if os.name != "posix":
        raise NoSandbox("Commands need a POSIX shell. On Windows, use WSL.")
    process = await asyncio.create_subprocess_exec(
        *_line(command, mounts, caps) if sandboxed else ["/bin/sh", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=mounts.workspace,
        env=_environment("/tmp" if sandboxed else str(mounts.workspace)),
        start_new_session=True,
    )
    output, most = bytearray(), int(caps.output_kb * 1000)
    reading = asyncio.ensure_future(_read(process, output, most))
    deadline = time.monotonic() + caps.seconds
    stopped = ""
    try:
        while process.returncode is None and not stopped:
            if reading.done():
                await asyncio.sleep(0.002)
            else:
                await asyncio.wait([reading], timeout=LOOK_SECONDS)
            if len(output) > most:
                stopped = f"it printed more than {caps.output_kb:,} kB"
            elif time.monotonic() > deadline:
                stopped = f"it took more than {caps.seconds:g} s"
            else:
                stopped = _excess(process.pid, caps)
    finally:
        await _kill(process)
        await asyncio.wait([reading], timeout=1)  # outside a sandbox, a process that has left may hold the pipe
        reading.cancel()
    return CommandResult(None if stopped else process.returncode, output[:most].decode(errors="replace"), stopped)


async def _read(process: asyncio.subprocess.Process, output: bytearray, most: int) -> None:
    assert process.stdout
    while data := await process.stdout.read(65_536):
        output += data[: most + 1 - len(output)]


def _descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).children(recursive=True)
    return []


def _excess(pid: int, caps: Caps) -> str:
    processes, memory = _descendants(pid), 0
    if len(processes) > caps.processes + 1:  # one is bubblewrap's own
        return f"it started more than {caps.processes} processes"
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            memory += each.memory_info().rss
    return f"it used more than {caps.memory_mb:,} MB of memory" if memory > caps.memory_mb * 10**6 else ""


async def _kill(process: asyncio.subprocess.Process) -> None:
    """The sandbox's first process takes all others with it, and ends only after them."""
    processes = _descendants(process.pid) if process.returncode is None else []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    with suppress(ProcessLookupError, PermissionError):  # macOS says the second of a group that has ended
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline and (process.returncode is None or any(map(_is_alive, processes[:1]))):
        await asyncio.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
