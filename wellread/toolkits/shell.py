"""Commands in the workspace: as a tool, and as a verifier."""

import re
import secrets
import shlex
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from wellread.agent.api import middleware_of
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Middleware
from wellread.agent.middleware.verifier import Verdict
from wellread.agent.tools import Tool
from wellread.errors import UsageError
from wellread.paths import PathLike
from wellread.toolkits.folders import CACHES, Folder, is_untracked, patterns_of
from wellread.toolkits.sandbox import Caps, CommandResult, Mounts, obstacle, run_command
from wellread.toolkits.workspace import desk_of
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


class CapOptions(TypedDict, total=False):
    seconds: float
    memory_mb: int
    processes: int
    output_kb: int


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
        desk_of(run)  # the lack of a workspace is the author's to mend, and as a result only the model would read it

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

    return await desk_of(run).change(run, run.idempotency_key, work, reads_all=True)


async def _run(run: RunContext[Any], folder: Folder, command: str, caps: Caps, *, sandboxed: bool) -> CommandResult:
    parts, beside = middleware_of(step_of(run).session.blueprint.agent), dict[str, Path]()
    for each in parts:
        beside |= getattr(each, "mounts", lambda _: {})(run)
    if sandboxed and (cause := obstacle()):
        step_of(run).notices.append(f"No command can run, since {cause}.")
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

        await desk_of(run).change(run, secrets.token_hex(8), work, reads_all=True, keeps=False)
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
