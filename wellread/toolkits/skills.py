"""Skills: folders with a SKILL.md, which the model sees by name and loads when it needs one. Rules export as such."""

import asyncio
import os
import re
import shlex
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import yaml

from wellread.agent.hooks import InputSource, Middleware, RunContext
from wellread.agent.tools import Tool
from wellread.decoding import decode
from wellread.errors import UnreadableError, UsageError, WellreadError, warn_once
from wellread.llm.messages import Request
from wellread.memory.middleware import MemoryMiddleware
from wellread.paths import PathLike
from wellread.retrieval.analyzer import fold
from wellread.store.proposals import Proposal
from wellread.toolkits.folders import Folder, Refused
from wellread.toolkits.shell import CapOptions, Mounts, caps_of, in_workspace, run_command
from wellread.toolkits.workspace import workspace_of
from wellread.typecheck import typechecked

MOUNTED_AT = "/skills"
NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
MOST_MB, MOST_LISTED = 20, 50
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_INTERPRETERS = {".py": "python", ".sh": "sh", ".js": "node"}
_WRITTEN_AS_A_SKILL = re.compile(r"Skill ([a-z0-9]+(?:-[a-z0-9]+)*): (.+)\n\n((?s:.+))")
_RULE = re.compile(rb"(?m)^metadata:\s+rule: (\w+)")
LONGEST_DESCRIPTION = 1024  # the format's own limit


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


def read_skill(file: Path) -> Skill:
    remedy = "Begin it with a name and a description between two lines of ---."
    try:
        text, warnings = decode(file.read_bytes())
        found = _FRONT_MATTER.match(text)
        fields = _fields(found[1].replace("\xa0", " ")) if found else {}
    except (OSError, UnreadableError, yaml.YAMLError) as error:
        raise UsageError(f"{file} cannot be read: {' '.join(str(error).split())}. {remedy}") from error
    for warning in warnings:
        warn_once(str(file), warning)
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not found or not isinstance(description, str) or not description.strip():
        raise UsageError(f"{file} has no description. {remedy}")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w -]{0,63}", name):
        raise UsageError(f"{file} is named {name!r}. Use up to 64 letters, digits and hyphens.")
    return Skill(name, " ".join(description.split()), text[found.end() :].strip(), file.parent.resolve())


def _fields(block: str) -> dict[str, Any]:
    try:
        fields = yaml.load(block, yaml.BaseLoader)
    except yaml.YAMLError:  # people write "description: Use when: …", which other programs take
        if not (fields := dict(re.findall(r"(?m)^(name|description): *(\S.*)$", block))):
            raise
    return fields if isinstance(fields, dict) else {}


def _skill_files(folder: Path) -> Iterator[Path]:
    own = [each for each in sorted(folder.iterdir()) if each.name.lower() == "skill.md"]
    yield from own[:1]
    for below in [] if own else sorted(folder.iterdir()):
        if below.is_dir() and not below.name.startswith("."):
            yield from [each for each in sorted(below.iterdir()) if each.name.lower() == "skill.md"][:1]


class Skills(Middleware):
    """Each folder is a skill, or holds some. They are your own instructions, unless you pass `trusted=False`.

    With `propose`, the agent can write a skill, which is a rule that awaits review. That takes the memory middleware.
    """

    label = "skills"

    @typechecked
    def __init__(
        self,
        *folders: PathLike,
        trusted: bool = True,
        propose: bool = False,
        unsandboxed: bool = False,
        **caps: Unpack[CapOptions],
    ) -> None:
        self._skills: dict[str, Skill] = {}
        self._trusted, self._sandboxed, self._caps = trusted, not unsandboxed, caps_of(caps)
        self._folders = [Path(os.path.realpath(os.path.expanduser(each))) for each in folders]
        for folder in self._folders:
            if not folder.is_dir():
                raise UsageError(f"{folder} is no folder. Name one that has a SKILL.md, or whose folders have.")
            for skill in map(read_skill, _skill_files(folder)):
                if self._skills.setdefault(skill.name, skill).folder != skill.folder:
                    raise UsageError(f"Two skills are named {skill.name}. Rename the one in {skill.folder}.")
        if not self._skills and not propose:
            raise UsageError("No skill was found. Name a folder that has a SKILL.md, or whose folders have.")
        flags: dict[str, Any] = (
            dict.fromkeys(("private", "untrusted", "egress", "irreversible"), True)
            if unsandboxed
            else {"effects": "idempotent"}
        )
        script = Tool(self.run_skill_script, parallel=False, timeout=self._caps.seconds + 86_400, **flags)
        script.stays_in_workspace = not unsandboxed
        self.tools = [Tool(self.load_skill, effects="none"), script] if self._skills else []
        if propose:
            self.tools.append(Tool(propose_skill, effects="idempotent"))
        self.input_source = InputSource(self.label, is_untrusted=bool(self._skills) and not trusted)

    def protects(self, workspace: Path | None) -> list[str]:
        """A skill that the agent could edit or add would be a rule that no one has approved."""
        inside = (each.relative_to(workspace) for each in self._folders if workspace and each.is_relative_to(workspace))
        return ["/" + re.sub(r"([*?\[\\])", r"\\\1", each.as_posix()) if each.parts else "*" for each in inside] + [
            "SKILL.md"
        ]

    def mounts(self) -> dict[str, Path]:
        return {f"{MOUNTED_AT}/{name}": skill.folder for name, skill in self._skills.items()}

    def before_model(self, run: RunContext[Any], request: Request) -> Request | None:
        if not self._skills:
            return None
        if not self._trusted:
            run.mark_untrusted(f"the skills {', '.join(self._skills)}")
        listed = [f"- {each.name}: {each.description}" for each in self._skills.values()]
        told = "\n".join(["Skills. When one fits the task, call load_skill before you begin:", *listed])
        return replace(request, instructions=f"{request.instructions}\n\n{told}".strip())

    def load_skill(self, name: str, file: str = "") -> str:
        """Read a skill's instructions.

        Args:
            file: Another of its files, to read in their place.
        """
        skill = self._named(name)
        folder = Folder(skill.folder, (), MOST_MB)
        if file:
            return decode(folder.read(folder.name_of(file)))[0]
        others = [path for path, _ in folder.walk() if path.lower() != "skill.md"][:MOST_LISTED]
        return f"{skill.instructions}\n\nIts files: {', '.join(others)}" if others else skill.instructions

    async def run_skill_script(
        self, run: RunContext[Any], name: str, script: str, arguments: list[str] | None = None
    ) -> str:
        """Run one of a skill's scripts, in your workspace if you have one.

        Args:
            script: Its path within the skill.
        """
        skill = self._named(name)
        if not (skill.folder / (path := Folder(skill.folder, (), MOST_MB).name_of(script))).is_file():
            raise Refused(f"{name} has no script {script}. load_skill lists its files")
        place = f"{MOUNTED_AT}/{skill.name}/{path}" if self._sandboxed else str(skill.folder / path)
        interpreter = (
            _INTERPRETERS.get(Path(path).suffix)
            if not os.access(skill.folder / path, os.X_OK) or path.endswith(".py")
            else None
        )
        command = shlex.join([*filter(None, [interpreter]), place, *(arguments or ())])
        if workspace_of(run):
            return await in_workspace(run, command, self._caps, sandboxed=self._sandboxed)
        with tempfile.TemporaryDirectory() as scratch:
            return str(
                await run_command(
                    command, Mounts(Path(scratch), beside=self.mounts()), self._caps, sandboxed=self._sandboxed
                )
            )

    def _named(self, name: str) -> Skill:
        if name not in self._skills:
            raise Refused(f"there is no skill {name}. There are: {', '.join(self._skills)}")
        return self._skills[name]


async def propose_skill(run: RunContext[Any], name: str, description: str, instructions: str) -> str:
    """Write down a way of working for later tasks. It has no effect until a person approves it.

    Args:
        name: A few lower-case words with hyphens.
        description: When to use it, in one sentence.
    """
    memory = next(iter(run.agent.middleware_of_type(MemoryMiddleware)), None)
    if not memory:
        raise UsageError("A skill is proposed to memory, and this agent has none. Add Memory().middleware().")
    if not NAME.fullmatch(name) or len(name) > 64 or not description.strip() or not instructions.strip():
        raise Refused("a skill needs a name such as release-notes, a description and instructions")
    text = f"Skill {name}: {' '.join(description.split())}\n\n{instructions.strip()}"
    return await asyncio.to_thread(memory.for_run(run).propose_rule, text)


def withdraw(rules: Collection[str], folder: Path) -> list[Path]:
    """Delete what an earlier export wrote for these rules, or a revoked one would go on working as a skill."""
    deleted = []
    for file in sorted(folder.glob("*/SKILL.md")):
        try:
            if (found := _RULE.search(file.read_bytes())) and found[1].decode() in rules:
                file.unlink()
                deleted.append(file)
        except OSError as error:
            raise WellreadError(f"{file} cannot be replaced: {error.strerror}. Name another folder.") from error
    return deleted


def export(rules: Sequence[Proposal], folder: Path) -> list[Path]:
    """It replaces only what an earlier export of the same rule wrote."""
    written: list[Path] = []
    for rule in rules:
        own = _WRITTEN_AS_A_SKILL.fullmatch(rule.text)
        name = own[1] if own else "-".join(re.findall("[a-z0-9]+", fold(rule.text))[:6])[:48].strip("-") or "rule"
        file = folder / name / "SKILL.md"
        try:
            if file in written or (file.exists() and rule.name.encode() not in file.read_bytes()):
                file = folder / f"{name[:48].strip('-')}-{rule.name}" / "SKILL.md"
            description = (own[2] if own else " ".join(rule.text.split()))[:LONGEST_DESCRIPTION]
            fields = {
                "name": file.parent.name,
                "description": description,
                "metadata": {"rule": rule.name, "scope": rule.scope},
            }
            front = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=10**6)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"---\n{front}---\n\n{own[3] if own else rule.text}\n", "utf-8")
        except OSError as error:
            raise WellreadError(f"{file} cannot be written: {error.strerror}. Name another folder.") from error
        written.append(file)
    return written
