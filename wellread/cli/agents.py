"""`agent` and `skills`, and how every command loads an agent."""

import difflib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.options import PATH, CliGroup, CommonFlags, combined, conversation_options, limit_options, report
from wellread.cli.terminal import Json, Lines, count_of, note, output_diverted, styled, wrapped
from wellread.decoding import visible
from wellread.errors import UsageError

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.agent.runner import StartOptions
    from wellread.agent.usage import Limits
    from wellread.toolkits.mcp import McpServer

_CAPABILITIES = {
    "private": "Reads private data",
    "untrusted": "Reads untrusted text",
    "egress": "Sends data out",
    "irreversible": "Cannot be undone",
}
agent_group = CliGroup("agent", help="Check what an agent can do, and consent to its MCP tools.")
skills = CliGroup("skills", help="Export approved rules as skills.")
_file_argument = click.argument("file", type=PATH, metavar="FILE.py", help="A file that defines `agent`.")
new_run_options = combined(  # the parameters of `agent_for_new_runs`
    click.option("--agent", "file", type=PATH, metavar="FILE.py", help="The agent's file. Default: the assistant."),
    click.option("--context", metavar="JSON", help="Data for the agent's tools. The model never sees it."),
    conversation_options,
    limit_options,
)


@agent_group.command()
@_file_argument
def check(flags: CommonFlags, file: str) -> int:
    """Tell whether an agent could leak private data, and how to prevent it."""
    from wellread.agent.guards import exposure_of

    return report(flags, asdict(exposure_of(load_agent(flags, file).config)), _exposure_view)


def _exposure_view(exposure: Json) -> Lines:
    for name, label in _CAPABILITIES.items():
        yield styled((f"{label}: ", "bold"), ", ".join(exposure[name]) or "no")
    yield styled(("\n" + wrapped(exposure["verdict"]), "red" if exposure["problems"] else "green"))
    yield from (styled(("Problem: ", "red"), each) for each in exposure["problems"])
    yield from (styled(("Advice: ", "yellow"), each) for each in exposure["advice"])


@agent_group.command()
@_file_argument
@click.option("--yes", is_flag=True, help="Consent without being asked.")
def consent(flags: CommonFlags, file: str, yes: bool) -> int:
    """Read the new and changed descriptions of an agent's MCP tools, and consent to them."""
    from wellread.store import open_database

    given, refused = [], []
    with closing(open_database(flags.load_settings())) as database:
        for server in _mcp_servers(load_agent(flags, file)):
            for tool, before, now in server.unreviewed(database):
                lines = now.split("\n")
                if before is not None and before != now:
                    lines = list(difflib.unified_diff(before.split("\n"), lines, "before", "now", n=999, lineterm=""))
                note("\n".join([f"{server.name}, tool {visible(tool)}:", *map(visible, lines)]))
                if yes or _consents():
                    server.consent(database, {tool: now})
                    given.append(tool)
                else:
                    refused.append(tool)
    summary = f"You have consented to {count_of(len(given), 'tool')}."
    if not given and not refused:
        summary = "No description is new or changed."
    return report(flags, {"consented": given, "refused": refused}, lambda _: [styled(summary)])


def _consents() -> bool:
    if not sys.stdin.isatty():
        raise UsageError("Consent takes a terminal. After you have read the descriptions, you may pass --yes.")
    note("Consent? yes or no:")
    return input().strip().lower() in ("y", "yes")


def _mcp_servers(agent: "Agent") -> list["McpServer"]:
    """Its own, and those of its subagents."""
    from wellread.toolkits.mcp import McpServer

    servers = (each for config in agent.config.with_descendants() for each in config.middleware_of_type(McpServer))
    return list(dict.fromkeys(servers))


@skills.command("export")
@click.argument("folder", type=PATH, metavar="DIR", help="The folder to write the skills into.")
@click.option("--user", metavar="NAME", help="Only the rules that this user proposed.")
def export_skills(flags: CommonFlags, folder: str, user: str | None) -> int:
    """Write the approved rules as skills."""
    from wellread.store import open_database, proposals
    from wellread.toolkits.skills import export, withdraw

    with closing(open_database(flags.load_settings())) as database, database.reading() as connection:
        active = proposals.for_reviewers(connection, waiting=False)
        ended = {each.proposal for each in proposals.audit(connection)} - {each.name for each in active}
    rules = [each for each in active if each.kind == "procedural" and user in (None, each.user)]
    private = [each for each in rules if each.scope.startswith("user:") and each.scope != "user:default"]
    if private and not user:
        note(f"Note: Other users' own rules were left out ({len(private)}). Name a user with --user to export theirs.")
        rules = [each for each in rules if each not in private]
    target = Path(folder).expanduser().resolve()
    for file in withdraw(ended, target):
        note(f"Note: Its rule is no longer active, so this skill was deleted: {file}")
    written = [str(file) for file in export([each for each in rules if not each.local_only], target)]
    if kept := [each.name for each in rules if each.local_only]:
        note(f"Note: A skill cannot be marked as local-only, so these rules were left out: {', '.join(kept)}")
    return report(flags, {"skills": written}, _skills_view)


def _skills_view(result: Json) -> Lines:
    yield styled(f"Wrote {count_of(len(result['skills']), 'skill')}.")
    yield from (styled((file, "cyan")) for file in result["skills"])


@contextmanager
def agent_for_new_runs(
    flags: CommonFlags,
    file: str | None,
    context: str | None,
    user: str,
    thread: str | None,
    filters: Json,
    limits: Json,
) -> Iterator[tuple["Agent", "StartOptions"]]:
    """The agent in the file, or else the assistant, and the options to start its runs with."""
    options: StartOptions = {"user": user, "thread": thread}
    if file:
        if any(filters.values()):
            raise UsageError("Filters serve the built-in assistant. In an agent's file, use Library.as_tool(where=…).")
        agent = load_agent(flags, file)
        yield agent, options | {"context": parse_json("--context", context), "limits": override(agent.limits, limits)}
        return
    if context:
        raise UsageError("--context serves an agent's tools. Name its file with --agent.")
    from wellread.retrieval.filters import Filter

    with flags.open_library() as library:
        assistant = library.services.assistant
        options["context"] = assistant.context_for(where=Filter(**filters))
        yield assistant, options | {"limits": override(assistant.limits, limits)}


def load_agent(flags: CommonFlags, file: str, variable: str | None = None, name: str | None = None) -> "Agent":
    """The agent in that variable of the file, or else the one of that name, or else the one in `agent`."""
    from wellread.agent.api import Agent, load_module
    from wellread.settings import OF_A_PROVIDER, Settings

    settings = flags.load_settings()
    # So that a Library which the file opens follows the flags too.
    os.environ.update({f"WELLREAD_{flag.upper()}": str(value) for flag, value in flags.overrides().items()})
    os.environ["WELLREAD_HOME"] = str(settings.home)
    for setting in OF_A_PROVIDER:
        if getattr(settings, setting) == getattr(Settings, setting):  # unset, or meant for another provider's model
            os.environ.pop(f"WELLREAD_{setting.upper()}", None)
    with output_diverted():
        module = load_module(file)
    named = (key for key, value in module.items() if isinstance(value, Agent) and value.name == name)
    variable = next((key for key in (variable, *named, "agent") if key and isinstance(module.get(key), Agent)), None)
    if not variable:
        raise UsageError(f"{file} defines no agent. Add `agent = Agent(…)` at its top level.")
    place = {"file": module["__file__"], "variable": variable}
    own = module[variable].config
    model = flags.model or own.model
    return Agent.from_config(replace(own, settings=settings, model=model, location=lambda: place, logs_failures=False))


def override(base: "Limits", limits: Json) -> "Limits | None":
    """The limits with those of the --max flags in their place, or None if no such flag was given."""
    given = {name: value for name, value in limits.items() if value is not None}
    return replace(base, **given) if given else None


def parse_json(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise UsageError(f"""{flag} is not JSON ({error}). Write it as '{{"name": "value"}}'.""") from error
