"""An MCP server's tools as ordinary tools."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import jsonschema
from mcp import Client, types
from referencing import Registry

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Block, Reading, ToolResult
from wellread.agent.schemas import Invalid, Signature
from wellread.agent.tools import Options, Tool, digest
from wellread.errors import UsageError
from wellread.llm.messages import Json, Request, ToolCall
from wellread.paths import PathLike
from wellread.store import consents
from wellread.store.database import Database
from wellread.toolkits.mcp_link import Link, McpError
from wellread.typecheck import typechecked


class _Declared(Signature):
    """Parameters that a JSON schema gives, and no Python function."""

    def __init__(self, schema: Json) -> None:
        self.schema, self.description, self.context_parameter, self.context_type = schema, "", None, None
        self._validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())  # fetches no $ref

    def bind(self, arguments: Json) -> Json:
        if faults := [f"{each.json_path}: {each.message}" for each in self._validator.iter_errors(arguments)]:
            raise Invalid("; ".join(faults[:8]))
        return arguments

    def normalised(self, arguments: Json) -> Json:
        return self.bind(arguments)


class _McpTool(Tool[..., Any]):
    def __init__(self, link: Link, listed: types.Tool, options: Options) -> None:
        self.listed, self.wording = listed, wording_of(listed)

        async def call(client: Client, now: list[types.Tool], arguments: Json) -> str:
            if self.wording not in map(wording_of, now):
                raise McpError(
                    "the server has restarted, and no longer describes this tool as it did. It was not called"
                )
            return _text_of(await client.call_tool(listed.name, arguments))

        async def function(**arguments: Any) -> str:
            return await asyncio.wrap_future(link.submit(lambda client, now: call(client, now, arguments)))

        super().__init__(function, **options)

    def _signature(self) -> Signature:
        return _Declared(self.listed.input_schema)


def wording_of(listed: types.Tool) -> str:
    """All of a tool that reaches the model."""
    return json.dumps(
        {"name": listed.name, "description": listed.description or "", "parameters": listed.input_schema},
        indent=1,
        sort_keys=True,
    )


def _text_of(result: types.CallToolResult) -> str:
    parts = [
        getattr(getattr(each, "resource", each), "text", None) or f"[{each.type} {getattr(each, 'uri', 'left out')}]"
        for each in result.content
    ]
    text = "\n".join(parts) or (
        json.dumps(result.structured_content) if result.structured_content is not None else "Done."
    )
    if result.is_error:
        raise McpError(text)
    return text


def _words_of(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise UsageError(f"The MCP server's command cannot be read: {error}. Give it as a list of words.") from error


class McpServer(Reading):
    """The tools of a server, given by its URL or its command. It connects at once, to list them.

    Its tools are untrusted and can send out, unless you say otherwise. `tools` takes only those that it names, and as a
    mapping gives each its own options of `@tool`. A started server gets `env` beside a few variables such as PATH.
    """

    @typechecked
    def __init__(
        self,
        target: str | Sequence[PathLike],
        *,
        tools: Sequence[str] | Mapping[str, Options] | None = None,
        untrusted: bool = True,
        egress: bool = True,
        prefix: str = "",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        is_url = isinstance(target, str) and bool(re.match("https?://", target))
        place = (
            target
            if is_url and isinstance(target, str)
            else _words_of(target)
            if isinstance(target, str)
            else [os.fspath(each) for each in target]
        )
        if not place:
            raise UsageError("The MCP server's command is empty. Give its command, or its URL.")
        # An argument or a query may be a key, so neither is shown or stored.
        self.name = (
            str(urlsplit(place).hostname)
            if isinstance(place, str)
            else " ".join(
                map(
                    os.path.basename,
                    [place[0], *(each for each in place[1:3] if re.search(r"\.(py|m?js)$|^@|mcp", each))],
                )
            )
        )
        self.label, self._key, self._untrusted = f"the descriptions of {self.name}", digest(place)[:24], untrusted
        self._link = Link(self.name, place, env or {}, headers or {})
        listed = {each.name: each for each in self._link.submit(_listing).result()}
        if unknown := [name for name in tools or () if name not in listed]:
            raise UsageError(f"The MCP server {self.name} has no tool {unknown[0]}. It has: {', '.join(listed)}.")
        self._own: list[_McpTool] = []
        for name in listed if tools is None else tools:
            usual: Options = {
                "untrusted": untrusted,
                "egress": egress,
                "private": True,
                "description": listed[name].description or name,
            }
            usual["name"] = re.sub(r"[^A-Za-z0-9_-]", "_", prefix + name)[:64]
            self._own.append(
                _McpTool(self._link, listed[name], usual | (tools[name] if isinstance(tools, Mapping) else {}))
            )
        self.tools = self._own

    def close(self) -> None:
        """End the connection, and a server that it started. A later call connects again."""
        self._link.close()

    def is_untrusted(self) -> bool:
        return self._untrusted

    def unreviewed(self, database: Database) -> list[tuple[str, str | None, str]]:
        """Each tool that no person has read as it is now: its name, its wording on record, and its wording now."""
        with database.reading() as connection:
            given = consents.of_server(connection, self._key)
        on_record = ((each, given.get(each.listed.name, (None, False))) for each in self._own)
        return [
            (each.listed.name, then, each.wording)
            for each, (then, reviewed) in on_record
            if then != each.wording or not reviewed
        ]

    def consent(self, database: Database, wordings: Mapping[str, str]) -> None:
        with database.writing() as connection:
            consents.give(connection, self._key, wordings, reviewed=True)

    async def before_model(self, run: RunContext[Any], request: Request) -> Request:
        withheld, unread = await asyncio.to_thread(self._standing, step_of(run).session.blueprint.ledger.database)
        if withheld:
            step_of(run).notices.append(
                f"The MCP server {self.name} has new or changed tools, which are left out: "
                f"{', '.join(sorted(withheld))}. "
                "Read them with `wellread agent consent FILE.py`."
            )
        offered = [each for each in request.tools if each.name not in withheld]
        if self._untrusted and any(each.name in unread for each in offered):
            run.mark_untrusted(f"the descriptions of the MCP server {self.name}, which `wellread agent consent` shows")
        return replace(request, tools=offered)

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | Block:
        if any(each.name == call.name for each in self._own):
            withheld, _ = await asyncio.to_thread(self._standing, step_of(run).session.blueprint.ledger.database)
            if call.name in withheld:
                return Block("its description has changed, and no person has consented to that.")
        return await proceed(call)

    def _standing(self, database: Database) -> tuple[set[str], set[str]]:
        """The tools to withhold, and those that no person has read. Naming a server consents to what it first gives."""
        with database.reading() as connection:
            given = consents.of_server(connection, self._key)
        if not given:
            with database.writing() as connection:
                if not consents.of_server(connection, self._key):
                    consents.give(
                        connection, self._key, {each.listed.name: each.wording for each in self._own}, reviewed=False
                    )
                given = consents.of_server(connection, self._key)
        on_record = {each.name: (each.wording, *given.get(each.listed.name, (None, False))) for each in self._own}
        return {name for name, (now, then, _) in on_record.items() if now != then}, {
            name for name, (*_, reviewed) in on_record.items() if not reviewed
        }


async def _listing(client: Client, tools: list[types.Tool]) -> list[types.Tool]:
    return tools
