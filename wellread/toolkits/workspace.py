"""A folder that an agent reads and writes through five tools, and cannot leave."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import regex
from pathspec import GitIgnoreSpec

from wellread.agent.hooks import AgentConfig, InputSource, Middleware, RunContext, SubagentTool, ToolResult
from wellread.agent.tools import Tool
from wellread.decoding import decode, is_binary
from wellread.errors import UsageError
from wellread.llm.messages import ToolCall
from wellread.paths import PathLike
from wellread.settings import positive_number
from wellread.toolkits.folders import Folder, Refused, patterns_of
from wellread.toolkits.workspace_session import WorkspaceSession
from wellread.typecheck import typechecked

LONGEST_RESULT = 12_000  # characters
PREVIEW = 1500
LONGEST_LINE = 300  # of a search's match
SEARCH_SECONDS = 2  # for one file
RESULTS = ".results"


@runtime_checkable
class ProtectsFiles(Protocol):
    """A middleware or a verifier with files that the agent may not change."""

    def protects(self, folder: Path | None, /) -> list[str]: ...


class Workspace(Middleware):
    """Gives list_files, read_file, write_file, edit_file and search_files, and saves large tool results as files.

    With no `folder`, each thread starts empty. The files of a folder are untrusted, unless it is `trusted`. `protected`
    has patterns, as in .gitignore, of paths that the agent may not change or create.
    """

    needs_one_process = True

    @typechecked
    def __init__(
        self,
        folder: PathLike | None = None,
        *,
        trusted: bool = False,
        protected: PathLike | Sequence[PathLike] = (),
        max_mb: int = 200,
    ) -> None:
        self.folder = None if folder is None else Path(os.path.realpath(os.path.expanduser(folder)))
        if self.folder and not self.folder.is_dir():
            raise UsageError(f"The workspace {self.folder} is no folder. Make it, or name none for an empty one.")
        self._trusted = trusted
        self._most_mb = positive_number("max_mb", max_mb)
        self._protected = patterns_of(protected, self.folder)
        if self.folder:
            self.input_source = InputSource(f"the workspace {self.folder}", is_private=True, is_untrusted=not trusted)
        readers: list[Callable[..., Any]] = [list_files, read_file, search_files]
        self.tools = [
            *(Tool(each, effects="none") for each in readers),
            *(Tool(each, effects="idempotent", parallel=False) for each in (write_file, edit_file)),
        ]
        for each in self.tools:
            each.stays_in_workspace = True

    def protects(self, folder: Path | None) -> list[str]:
        return self._protected

    def configure_subagent(self, config: AgentConfig) -> AgentConfig:
        """Its large results go to files too, if it has the tools to read them."""
        has_tools = any(each.function is read_file for each in config.tools.values())
        if has_tools and not config.middleware_of_type(Workspace):
            return replace(config, middleware=(self, *config.middleware))
        return config

    async def before_agent(self, run: RunContext[Any], prompt: str) -> None:
        if self.folder:  # so that a fork from any step knows the files
            async with session_of(run).held():
                pass

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult:
        result = await proceed(call)
        if len(result.text) <= LONGEST_RESULT or call.name in ("read_file", "read_result", "load_skill"):
            return result
        if isinstance(run.agent.tools.get(call.name), SubagentTool):
            return result  # a report has its own limit, and a team has no model that could read the file
        name = f"{RESULTS}/{call.name}-{run.idempotency_key[:8]}.txt"
        try:
            await _changing(run, lambda folder: _saved(folder, name, result.text), f"{run.idempotency_key}-result")
        except (Refused, OSError) as error:
            run.notify(f"A large result of {call.name} was not saved as a file: {error}")
            return result
        told = f"[The result has {len(result.text):,} characters, and is in {name}. Use read_file or search_files.]"
        return ToolResult(f"{result.text[:PREVIEW]}\n{told}\n{result.text[-PREVIEW:]}", result.is_error)

    def open_session(self, root: RunContext[Any]) -> WorkspaceSession:
        home, folder = root.database.home, self.folder
        if (
            folder
            and any(each.is_relative_to(folder) for each in (home, Path.home().resolve()))
            and not root.agent.is_trial
        ):
            raise UsageError(
                f"The workspace {folder} holds your home folder or Wellread's, {home}. Name one beside them."
            )
        return WorkspaceSession(
            root,
            folder,
            lambda place: Folder(place, (), self._most_mb),
            lambda caller: _protected_from(caller, folder),
            trusted=self._trusted,
        )


def workspace_of(run: RunContext[Any]) -> Workspace | None:
    """The outermost one serves all subagents."""
    return next((each for above in reversed(run.lineage()) for each in above.agent.middleware_of_type(Workspace)), None)


def session_of(run: RunContext[Any]) -> WorkspaceSession:
    if not (workspace := workspace_of(run)):
        raise UsageError("This needs a workspace, and the agent has none. Add Workspace() to its middleware.")
    root = run.lineage()[-1]
    if "workspace" not in root.scratch:
        root.scratch.setdefault("workspace", workspace.open_session(root))  # a blocking tool's thread may be first
    session: WorkspaceSession = root.scratch["workspace"]
    if any(
        each.folder not in (None, session.named_folder)
        for each in (workspace, *run.agent.middleware_of_type(Workspace))
    ):
        raise UsageError("A run and its subagents share one workspace, and these name two folders. Name one.")
    return session


def _protected_from(run: RunContext[Any], folder: Path | None) -> list[str]:
    """A verifier binds its agent and those below it. The outermost come last, so that no "!" below lifts theirs."""
    agents = [each.agent for each in run.lineage()]
    subagents = agents[-1].with_descendants()[1:]  # their skills, for example, bind every agent
    parts: list[object] = [each for agent in subagents for each in agent.middleware if not isinstance(each, Workspace)]
    for agent in agents:
        parts += [*agent.middleware, agent.verifier]
    return [pattern for each in parts if isinstance(each, ProtectsFiles) for pattern in each.protects(folder)]


async def _changing(run: RunContext[Any], work: Callable[[Folder], str], key: str | None = None) -> str:
    return await session_of(run).change(run, key or run.idempotency_key, lambda folder: asyncio.to_thread(work, folder))


def _saved(folder: Folder, path: str, text: str) -> str:
    name = folder.name_of(path, to_write=True)
    if (folder.root / name).is_dir():
        raise Refused(f"{path} is a folder. Name a file")
    if blocking := next((each for each in Path(name).parents if (folder.root / each).is_file()), None):
        raise Refused(f"{blocking.as_posix()} is a file, so nothing can be in it. Name another folder")
    folder.write(name, text.encode(errors="replace"))
    return f"Wrote {name}."


def _matching(session: WorkspaceSession, path: str, glob: str) -> list[str]:
    top, spec = session.folder.name_of(path), GitIgnoreSpec.from_lines([glob])
    return [
        name for name in session.listing if (top == "." or f"{name}/".startswith(f"{top}/")) and spec.match_file(name)
    ]


def _within_limit(lines: Iterator[tuple[str, str]], what: str) -> tuple[list[str], str]:
    """The files that the lines come from, and the text."""
    names, kept, size = [], [], 0
    for name, line in lines:
        if (size := size + len(line) + 1) > LONGEST_RESULT - 100:
            kept.append(f"[There are more {what}. Narrow the path or the glob.]")
            break
        names.append(name)
        kept.append(line)
    return names, "\n".join(kept) or f"There are no {what}."


async def list_files(run: RunContext[Any], path: str = ".", glob: str = "*") -> str:
    """List the files of your workspace, at every depth.

    Args:
        path: A folder.
        glob: As in *.py.
    """
    async with (session := session_of(run)).held():
        names, text = _within_limit(((each, each) for each in sorted(_matching(session, path, glob))), "files")
        await session.take_marks(run, names)
        return text


async def read_file(run: RunContext[Any], path: str, line: int = 1, column: int = 1) -> str:
    """Read a text file. A long one comes in parts.

    Args:
        line: Where to start.
    """
    async with (session := session_of(run)).held() as folder:
        await session.take_marks(run, _on_the_way(session, path))
        text, warnings = decode(await asyncio.to_thread(folder.read, folder.name_of(path)))
    rest = "".join(f"{each}\n" for each in text.split("\n")[max(line, 1) - 1 :])[max(column, 1) - 1 : -1]
    part = rest if len(rest) <= LONGEST_RESULT else rest[: rest.rfind("\n", 0, LONGEST_RESULT) + 1 or LONGEST_RESULT]
    shown = part or "[There is no text there.]"
    if part != rest:
        goes_on = f"line={max(line, 1) + part.count(chr(10))}"
        if "\n" not in part:
            goes_on += f", column={max(column, 1) + len(part)}"
        shown += f"\n[It goes on at {goes_on}.]"
    return shown + "".join(f"\n[Warning: {each}.]" for each in warnings)


def _links_in(session: WorkspaceSession, path: str) -> list[str]:
    """The symlinks that the path may pass. A result would show their targets."""
    return [name for name, (_, kind) in session.listing.items() if kind == "link" and os.path.basename(name) in path]


def _on_the_way(session: WorkspaceSession, path: str) -> list[str]:
    name = session.folder.name_of(path)
    links = _links_in(session, path)
    return [*links, name] if (session.folder.root / name).is_file() else links


async def search_files(run: RunContext[Any], pattern: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that match a regular expression.

    Args:
        path: A folder or a file.
        glob: As in *.py.
    """
    compiled = regex.compile(pattern)

    def matches(session: WorkspaceSession) -> Iterator[tuple[str, str]]:
        for name in sorted(_matching(session, path, glob)):
            if session.listing[name][1] != "link" and not is_binary(data := session.folder.read(name)):
                for number, line in enumerate(decode(data)[0].split("\n"), 1):
                    if found := compiled.search(line, timeout=SEARCH_SECONDS):
                        start = max(found.start() - LONGEST_LINE // 3, 0) if len(line) > LONGEST_LINE else 0
                        yield name, f"{name}:{number}: {line[start : start + LONGEST_LINE]}"

    async with (session := session_of(run)).held():
        names, text = await asyncio.to_thread(_within_limit, matches(session), "matches")
        await session.take_marks(run, dict.fromkeys(names))
        return text


async def write_file(run: RunContext[Any], path: str, text: str) -> str:
    """Create a file, or replace all of it."""

    async def write(folder: Folder) -> str:
        await session_of(run).take_marks(run, _links_in(session_of(run), path))
        return await asyncio.to_thread(_saved, folder, path, text)

    return await session_of(run).change(run, run.idempotency_key, write)


async def edit_file(run: RunContext[Any], path: str, old: str, new: str) -> str:
    """Replace one piece of a file.

    Args:
        old: Text that stands in it exactly once.
    """

    async def edit(folder: Folder) -> str:
        await session_of(run).take_marks(
            run, _on_the_way(session_of(run), path)
        )  # the rest of the file stays its writer's
        name = folder.name_of(path, to_write=True)
        await asyncio.to_thread(lambda: folder.write(name, _edited(folder.read(name), old, new)))
        return f"Edited {name}."

    return await session_of(run).change(run, run.idempotency_key, edit)


def _edited(data: bytes, old: str, new: str) -> bytes:
    """Every other byte stays, with the file's own line endings."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise Refused("the file is not UTF-8, so an edit could damage it. Write it anew with write_file") from None
    if "\r\n" in text and "\n" not in text.replace("\r\n", ""):
        old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
    if not old or (count := text.count(old)) != 1:
        raise Refused(
            f"that text stands {count if old else 'no'} times in the file. Read it, and give a piece that stands once"
        )
    return text.replace(old, new).encode(errors="replace")
