"""`agent check`, `agent consent` and `skills export`."""

import difflib
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from wellread.agent.api import Agent, middleware_of, tools_of
from wellread.agent.exposure import Exposure, exposure_of
from wellread.cli.agents import from_file
from wellread.cli.arguments import setting_flags
from wellread.cli.streams import note, print_json
from wellread.cli.typesetting import count_of, display, styled, wrapped
from wellread.decoding import visible
from wellread.errors import UsageError
from wellread.settings import load_settings
from wellread.store import open_database, proposals
from wellread.store.database import Database
from wellread.toolkits.skill_export import export, withdraw

if TYPE_CHECKING:
    from wellread.toolkits.mcp_tools import McpServer

_POWERS = {
    "private": "Reads private data",
    "untrusted": "Reads untrusted text",
    "egress": "Sends data out",
    "irreversible": "Cannot be undone",
}


def run(arguments: Namespace) -> int:
    if arguments.action == "check":
        exposure = exposure_of(from_file(arguments, arguments.file))
        print_json(asdict(exposure)) if "json" in arguments else display(_exposure(exposure))
        return int(bool(exposure.problems))
    with closing(open_database(load_settings(**setting_flags(arguments)))) as database:
        return (_consent if arguments.action == "consent" else _export)(database, arguments)


def _exposure(exposure: Exposure) -> Iterator[Text]:
    for name, label in _POWERS.items():
        yield styled((f"{label}: ", "bold"), ", ".join(getattr(exposure, name)) or "no")
    yield styled(("\n" + wrapped(exposure.verdict), "red" if exposure.problems else "green"))
    yield from (styled(("Problem: ", "red"), each) for each in exposure.problems)
    yield from (styled(("Advice: ", "yellow"), each) for each in exposure.advice)


def _servers(agent: Agent) -> list["McpServer"]:
    from wellread.toolkits.mcp_tools import McpServer

    own = [each for each in middleware_of(agent) if isinstance(each, McpServer)]
    return list(
        dict.fromkeys(
            [*own, *(server for each in tools_of(agent) if each.delegate for server in _servers(each.delegate))]
        )
    )


def _consent(database: Database, arguments: Namespace) -> int:
    given, refused = [], []
    for server in _servers(from_file(arguments, arguments.file)):
        for tool, then, now in server.unreviewed(database):
            lines = (
                now.split("\n")
                if then in (None, now)
                else difflib.unified_diff(str(then).split("\n"), now.split("\n"), "before", "now", n=999, lineterm="")
            )
            note("\n".join([f"{server.name}, tool {visible(tool)}:", *map(visible, lines)]))
            if not (arguments.yes or sys.stdin.isatty()):
                raise UsageError("Consent takes a terminal. After you have read the descriptions, you may pass --yes.")
            if not arguments.yes:
                note("Consent? yes or no:")
            if arguments.yes or input().strip().lower() in ("y", "yes"):
                server.consent(database, {tool: now})
                given.append(tool)
            else:
                refused.append(tool)
    told = (
        f"You have consented to {count_of(len(given), 'tool')}."
        if given or refused
        else "No description is new or changed."
    )
    print_json({"consented": given, "refused": refused}) if "json" in arguments else display([styled(told)])
    return 0


def _is_another_users(scope: str) -> bool:
    return scope.startswith("user:") and scope != "user:default"


def _export(database: Database, arguments: Namespace) -> int:
    with database.reading() as connection:
        active = proposals.for_reviewers(connection, waiting=False)
        ended = {each.proposal for each in proposals.audit(connection)} - {each.name for each in active}
    rules = [each for each in active if each.kind == "procedural" and arguments.user in (None, each.user)]
    if not arguments.user and (private := [each for each in rules if _is_another_users(each.scope)]):
        note(f"Note: Other users' own rules were left out ({len(private)}). Name a user with --user to export theirs.")
        rules = [each for each in rules if each not in private]
    folder = Path(arguments.folder).expanduser().resolve()
    for file in withdraw(ended, folder):
        note(f"Note: Its rule is no longer active, so this skill was deleted: {file}")
    written = export([each for each in rules if not each.local_only], folder)
    if kept := [each.name for each in rules if each.local_only]:
        note(f"Note: A skill cannot be marked as local-only, so these rules were left out: {', '.join(kept)}")
    told = [styled(f"Wrote {count_of(len(written), 'skill')}."), *(styled((str(each), "cyan")) for each in written)]
    print_json({"skills": list(map(str, written))}) if "json" in arguments else display(told)
    return 0
