"""Running a command in bubblewrap: no network, a clean environment, one writable folder, and caps."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from wellread.errors import UsageError, WellreadError
from wellread.toolkits.folders import INSIDE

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


def obstacle() -> str | None:
    """Why there is no sandbox here, if there is none."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    return (
        _flaw_of(program)
        if (program := shutil.which("bwrap"))
        else "bubblewrap is not installed (`apt install bubblewrap`)"
    )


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
    if sandboxed and (cause := await asyncio.to_thread(obstacle)):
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
    reading, deadline, stopped = (
        asyncio.ensure_future(_read(process, output, most)),
        time.monotonic() + caps.seconds,
        "",
    )
    try:
        while process.returncode is None and not stopped:
            await asyncio.wait([reading], timeout=LOOK_SECONDS) if not reading.done() else await asyncio.sleep(0.002)
            stopped = (
                f"it took more than {caps.seconds:g} s" if time.monotonic() > deadline else _excess(process.pid, caps)
            )
            stopped = f"it printed more than {caps.output_kb:,} kB" if len(output) > most else stopped
    finally:
        await _kill(process)
        await asyncio.wait([reading], timeout=1)  # outside a sandbox, a process that has left may hold the pipe
        reading.cancel()
    return CommandResult(None if stopped else process.returncode, output[:most].decode(errors="replace"), stopped)


async def _read(process: asyncio.subprocess.Process, output: bytearray, most: int) -> None:
    assert process.stdout
    while data := await process.stdout.read(65_536):
        output += data[: most + 1 - len(output)]


def _family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).children(recursive=True)
    return []


def _excess(pid: int, caps: Caps) -> str:
    family, memory = _family(pid), 0
    if len(family) > caps.processes + 1:  # one is bubblewrap's own
        return f"it started more than {caps.processes} processes"
    for each in family:
        with suppress(psutil.NoSuchProcess):
            memory += each.memory_info().rss
    return f"it used more than {caps.memory_mb:,} MB of memory" if memory > caps.memory_mb * 10**6 else ""


async def _kill(process: asyncio.subprocess.Process) -> None:
    """The sandbox's first process takes all others with it, and ends only after them."""
    family = _family(process.pid) if process.returncode is None else []
    for each in family:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    with suppress(ProcessLookupError, PermissionError):  # macOS says the second of a group that has ended
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline and (process.returncode is None or any(map(_is_alive, family[:1]))):
        await asyncio.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
