"""The agent that a command runs: the one in a file, or the built-in assistant."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from wellread.agent import loading
from wellread.agent.api import Agent, StartOptions, for_command_line
from wellread.agent.middleware.limits import Limits
from wellread.cli.arguments import filter_flags, setting_flags
from wellread.cli.streams import output_diverted
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.settings import OF_A_PROVIDER, Settings, load_settings


@contextmanager
def starter(arguments: Namespace) -> Iterator[tuple[Agent, StartOptions]]:
    """For new runs: the agent, and the options that the flags give."""
    options: StartOptions = {"user": arguments.user, "thread": arguments.thread}
    if arguments.agent:
        if any(filter_flags(arguments).values()):
            raise UsageError("Filters serve the built-in assistant. In an agent's file, use Library.as_tool(where=…).")
        agent = from_file(arguments, arguments.agent)
        context = json_flag("--context", arguments.context)
        yield agent, options | {"context": context, "limits": limits_of(arguments, agent.limits)}
        return
    if arguments.context:
        raise UsageError("--context serves an agent's tools. Name its file with --agent.")
    from wellread.library import Library
    from wellread.retrieval.filters import Filter

    with Library(**setting_flags(arguments)) as library:
        assistant, context = (
            library.services.assistant,
            library.services.assistant.context_for(where=Filter(**filter_flags(arguments))),
        )
        yield assistant, options | {"context": context, "limits": limits_of(arguments, assistant.limits)}


@contextmanager
def owner(arguments: Namespace, started: Json, name: str) -> Iterator[Agent | None]:
    """The agent of a run that exists. None if it lives only in the program that started the run."""
    if file := arguments.agent or started.get("file"):
        yield from_file(arguments, file, started.get("variable"), name)
    elif started["built_in"]:
        from wellread.library import Library

        with Library(**setting_flags(arguments)) as library:
            yield library.services.assistant
    else:
        yield None


def from_file(arguments: Namespace, file: str, variable: str | None = None, name: str | None = None) -> Agent:
    flags = setting_flags(arguments)
    settings = load_settings(**flags)
    # So that a Library which the file opens follows the flags too.
    os.environ.update({f"WELLREAD_{flag.upper()}": str(value) for flag, value in flags.items()})
    os.environ["WELLREAD_HOME"] = str(settings.home)
    for setting in OF_A_PROVIDER:
        if getattr(settings, setting) == getattr(Settings, setting):  # unset, or meant for another provider's model
            os.environ.pop(f"WELLREAD_{setting.upper()}", None)
    with output_diverted():
        module = loading.load(file)
    named = (key for key, value in module.items() if isinstance(value, Agent) and value.name == name)
    variable = next((key for key in (variable, *named, "agent") if key and isinstance(module.get(key), Agent)), None)
    if not variable:
        raise UsageError(f"{file} defines no agent. Add `agent = Agent(…)` at its top level.")
    place = {"file": module["__file__"], "variable": variable}
    return for_command_line(module[variable], settings, place, flags.get("model"))


def limits_of(arguments: Namespace, base: Limits) -> Limits | None:
    flags = {key.removeprefix("limit_"): value for key, value in vars(arguments).items() if key.startswith("limit_")}
    given = {name: value for name, value in flags.items() if value is not None}
    return replace(base, **given) if given else None


def json_flag(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise UsageError(f"""{flag} is not JSON ({error}). Write it as '{{"name": "value"}}'.""") from error
