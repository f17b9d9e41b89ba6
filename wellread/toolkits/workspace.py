"""A folder that an agent reads and writes through five tools, and cannot leave."""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import regex
from pathspec import GitIgnoreSpec

from wellread.agent import family
from wellread.agent.api import Agent, altered, middleware_of, tools_of, verifier_of
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Heritable, OneProcess, Reading, ToolResult
from wellread.agent.tools import Tool
from wellread.decoding import decode, is_binary
from wellread.errors import UsageError
from wellread.llm.messages import ToolCall
from wellread.paths import PathLike
from wellread.settings import positive_number
from wellread.toolkits.desks import Desk
from wellread.toolkits.folders import Folder, Refused, patterns_of
from wellread.typecheck import typechecked

LONGEST_RESULT = 12_000  # characters
PREVIEW = 1500
LONGEST_LINE = 300  # of a search's match
SEARCH_SECONDS = 2  # for one file
RESULTS = ".results"


class Workspace(Heritable, OneProcess, Reading):
    """Gives list_files, read_file, write_file, edit_file and search_files, and saves large tool results as files.

    With no `folder`, each thread starts empty. The files of a folder are untrusted, unless it is `trusted`. `protected`
    has patterns, as in .gitignore, of paths that the agent may not change or create.
    """

    @typechecked
    def __init__(
        self,
        folder: PathLike | None = None,
        *,
        trusted: bool = False,
        protected: PathLike | Sequence[PathLike] = (),
        max_mb: int = 200,
    ) -> None:
        self._folder = None if folder is None else Path(os.path.realpath(os.path.expanduser(folder)))
        if self._folder and not self._folder.is_dir():
            raise UsageError(f"The workspace {self._folder} is no folder. Make it, or name none for an empty one.")
        self._trusted, self._on_a_copy, self._most_mb = trusted, False, positive_number("max_mb", max_mb)
        self._protected = patterns_of(protected, self._folder)
        self.label, self.is_private = f"the workspace {self._folder}", bool(self._folder)
        readers: list[Callable[..., Any]] = [list_files, read_file, search_files]
        self.tools = [
            *(Tool(each, effects="none") for each in readers),
            *(Tool(each, effects="idempotent", parallel=False) for each in (write_file, edit_file)),
        ]
        for each in self.tools:
            each.stays_in_workspace = True

    def is_untrusted(self) -> bool:
        return bool(self._folder) and not self._trusted

    def protects(self, folder: Path | None) -> list[str]:
        return self._protected

    def on_a_copy(self) -> Self:
        """For an evaluation, which must leave the folder as it is."""
        other = copy.copy(self)
        other._on_a_copy = True
        return other

    def bequeath(self, child: Agent) -> Agent:
        """Its large results go to files too, if it has the tools to read them."""
        has_tools = any(each.function is read_file for each in tools_of(child))
        has_one = any(isinstance(each, Workspace) for each in middleware_of(child))
        return altered(child, [self, *middleware_of(child)]) if has_tools and not has_one else child

    async def before_agent(self, run: RunContext[Any], prompt: str) -> None:
        if self._folder:  # so that a fork from any step knows the files
            async with desk_of(run).held():
                pass

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult:
        result = await proceed(call)
        if len(result.text) <= LONGEST_RESULT or call.name in ("read_file", "read_result", "load_skill"):
            return result
        if (called := step_of(run).session.blueprint.tools.get(call.name)) and called.delegate:
            return result  # a report has its own limit, and a team has no model that could read the file
        name = f"{RESULTS}/{call.name}-{run.idempotency_key[:8]}.txt"
        try:
            await _changing(run, lambda folder: _saved(folder, name, result.text), f"{run.idempotency_key}-result")
        except (Refused, OSError) as error:
            step_of(run).notices.append(f"A large result of {call.name} was not saved as a file: {error}")
            return result
        told = f"[The result has {len(result.text):,} characters, and is in {name}. Use read_file or search_files.]"
        return ToolResult(f"{result.text[:PREVIEW]}\n{told}\n{result.text[-PREVIEW:]}", result.is_error)

    def _desk(self, run: RunContext[Any]) -> Desk:
        root = family.root_of(step_of(run).session)
        home, folder = root.journal.database.home, self._folder
        if (
            folder
            and any(each.is_relative_to(folder) for each in (home, Path.home().resolve()))
            and not self._on_a_copy
        ):
            raise UsageError(
                f"The workspace {folder} holds your home folder or Wellread's, {home}. Name one beside them."
            )
        return Desk(
            root,
            folder,
            lambda place: Folder(place, (), self._most_mb),
            lambda caller: _protected_from(caller, folder),
            trusted=self._trusted,
            on_a_copy=self._on_a_copy,
        )


def _protected_from(run: RunContext[Any], folder: Path | None) -> list[str]:
    """A verifier binds its agent and those below it. The outermost come last, so that no "!" below lifts theirs."""
    agents = [each.blueprint.agent for each in family.lineage(step_of(run).session)]
    parts = [
        *_middleware_below(agents[-1]),
        *(of for each in agents for of in (*middleware_of(each), verifier_of(each))),
    ]
    return [each for part in parts for each in getattr(part, "protects", lambda _: ())(folder)]


def _middleware_below(agent: Agent) -> list[object]:
    """Such as a subagent's skills, which no other agent may change either."""
    below = [each.delegate for each in tools_of(agent) if each.delegate]
    own = (part for each in below for part in middleware_of(each) if not isinstance(part, Workspace))
    return [*own, *(part for each in below for part in _middleware_below(each))]


def workspace_of(run: RunContext[Any]) -> Workspace | None:
    """The outermost one serves all subagents."""
    agents = [each.blueprint.agent for each in family.lineage(step_of(run).session)]
    return next(
        (each for agent in reversed(agents) for each in middleware_of(agent) if isinstance(each, Workspace)),
        None,
    )


def desk_of(run: RunContext[Any]) -> Desk:
    if not (workspace := workspace_of(run)):
        raise UsageError("This needs a workspace, and the agent has none. Add Workspace() to its middleware.")
    kept = family.root_of(step_of(run).session).kept
    folder, desk = kept.get("desk") or kept.setdefault("desk", (workspace._folder, workspace._desk(run)))
    own = (each for each in middleware_of(step_of(run).session.blueprint.agent) if isinstance(each, Workspace))
    if any(each._folder not in (None, folder) for each in (workspace, *own)):
        raise UsageError("A run and its subagents share one workspace, and these name two folders. Name one.")
    shared: Desk = desk
    return shared


async def _changing(run: RunContext[Any], work: Callable[[Folder], str], key: str | None = None) -> str:
    return await desk_of(run).change(run, key or run.idempotency_key, lambda folder: asyncio.to_thread(work, folder))


def _saved(folder: Folder, path: str, text: str) -> str:
    name = folder.name_of(path, to_write=True)
    if (folder.root / name).is_dir():
        raise Refused(f"{path} is a folder. Name a file")
    if blocking := next((each for each in Path(name).parents if (folder.root / each).is_file()), None):
        raise Refused(f"{blocking.as_posix()} is a file, so nothing can be in it. Name another folder")
    folder.write(name, text.encode(errors="replace"))
    return f"Wrote {name}."


def _matching(desk: Desk, path: str, glob: str) -> list[str]:
    top, spec = desk.folder.name_of(path), GitIgnoreSpec.from_lines([glob])
    return [name for name in desk.listing if (top == "." or f"{name}/".startswith(f"{top}/")) and spec.match_file(name)]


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
    async with (desk := desk_of(run)).held():
        names, text = _within_limit(((each, each) for each in sorted(_matching(desk, path, glob))), "files")
        await desk.take_marks(run, names)
        return text


async def read_file(run: RunContext[Any], path: str, line: int = 1, column: int = 1) -> str:
    """Read a text file. A long one comes in parts.

    Args:
        line: Where to start.
    """
    async with (desk := desk_of(run)).held() as folder:
        await desk.take_marks(run, _on_the_way(desk, path))
        text, doubts = decode(await asyncio.to_thread(folder.read, folder.name_of(path)))
    rest = "".join(f"{each}\n" for each in text.split("\n")[max(line, 1) - 1 :])[max(column, 1) - 1 : -1]
    part = rest if len(rest) <= LONGEST_RESULT else rest[: rest.rfind("\n", 0, LONGEST_RESULT) + 1 or LONGEST_RESULT]
    goes_on = f"line={max(line, 1) + part.count(chr(10))}" + f", column={max(column, 1) + len(part)}" * (
        "\n" not in part
    )
    remarks = [f"\n[It goes on at {goes_on}.]"] * (part != rest) + [f"\n[A doubt: {each}.]" for each in doubts]
    return (part or "[There is no text there.]") + "".join(remarks)


def _links_in(desk: Desk, path: str) -> list[str]:
    """The symlinks that the path may pass. A result would show their targets."""
    return [name for name, (_, kind) in desk.listing.items() if kind == "link" and os.path.basename(name) in path]


def _on_the_way(desk: Desk, path: str) -> list[str]:
    name = desk.folder.name_of(path)
    return _links_in(desk, path) + [name] * (desk.folder.root / name).is_file()


async def search_files(run: RunContext[Any], pattern: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that match a regular expression.

    Args:
        path: A folder or a file.
        glob: As in *.py.
    """
    compiled = regex.compile(pattern)

    def matches(desk: Desk) -> Iterator[tuple[str, str]]:
        for name in sorted(_matching(desk, path, glob)):
            if desk.listing[name][1] != "link" and not is_binary(data := desk.folder.read(name)):
                for number, line in enumerate(decode(data)[0].split("\n"), 1):
                    if found := compiled.search(line, timeout=SEARCH_SECONDS):
                        start = max(found.start() - LONGEST_LINE // 3, 0) if len(line) > LONGEST_LINE else 0
                        yield name, f"{name}:{number}: {line[start : start + LONGEST_LINE]}"

    async with (desk := desk_of(run)).held():
        names, text = await asyncio.to_thread(_within_limit, matches(desk), "matches")
        await desk.take_marks(run, dict.fromkeys(names))
        return text


async def write_file(run: RunContext[Any], path: str, text: str) -> str:
    """Create a file, or replace all of it."""

    async def write(folder: Folder) -> str:
        await desk_of(run).take_marks(run, _links_in(desk_of(run), path))
        return await asyncio.to_thread(_saved, folder, path, text)

    return await desk_of(run).change(run, run.idempotency_key, write)


async def edit_file(run: RunContext[Any], path: str, old: str, new: str) -> str:
    """Replace one piece of a file.

    Args:
        old: Text that stands in it exactly once.
    """

    async def edit(folder: Folder) -> str:
        await desk_of(run).take_marks(run, _on_the_way(desk_of(run), path))  # the rest of the file stays its writer's
        name = folder.name_of(path, to_write=True)
        await asyncio.to_thread(lambda: folder.write(name, _edited(folder.read(name), old, new)))
        return f"Edited {name}."

    return await desk_of(run).change(run, run.idempotency_key, edit)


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
