"""An MCP server's tools as ordinary tools, and the connection to that server."""

import asyncio
import atexit
import json
import os
import re
import shlex
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import jsonschema
from mcp import Client, MCPError, SessionNotFoundError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from referencing import Registry

from wellread.agent.hooks import Block, InputSource, Middleware, RunContext, ToolResult
from wellread.agent.schemas import InvalidValue, Signature
from wellread.agent.tools import Options, Tool, digest
from wellread.errors import UsageError, WellreadError
from wellread.llm.messages import Json, Request, ToolCall
from wellread.paths import PathLike
from wellread.store import keys
from wellread.store.database import Database
from wellread.typecheck import typechecked

T = TypeVar("T")
CONNECT_SECONDS = 60
MOST_PAGES = 100


class McpError(WellreadError):
    """An MCP server cannot be reached, has died, or reports a failure."""


class _ConnectionLost(Exception):
    """The server has ended, or no longer knows the session."""


class McpServer(Middleware):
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
        place = _url_or_command(target)
        if not place:
            raise UsageError("The MCP server's command is empty. Give its command, or its URL.")
        self.name = _name_of(place)
        self.input_source = InputSource(f"the descriptions of {self.name}", is_untrusted=untrusted)
        self._key = digest(place)[:24]
        self._untrusted = untrusted
        self._connection = McpConnection(self.name, place, env or {}, headers or {})
        listed = {each.name: each for each in self._connection.submit(_listing).result()}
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
                _McpTool(self._connection, listed[name], usual | (tools[name] if isinstance(tools, Mapping) else {}))
            )
        self.tools = self._own

    def close(self) -> None:
        """End the connection, and a server that it started. A later call connects again."""
        self._connection.close()

    def unreviewed(self, database: Database) -> list[tuple[str, str | None, str]]:
        """Each tool that no person has read as it is now: its name, its wording on record, and its wording now."""
        with database.reading() as connection:
            given = keys.consents_of(connection, self._key)
        on_record = ((each, given.get(each.listed.name, (None, False))) for each in self._own)
        return [
            (each.listed.name, then, each.wording)
            for each, (then, reviewed) in on_record
            if then != each.wording or not reviewed
        ]

    def consent(self, database: Database, wordings: Mapping[str, str]) -> None:
        with database.writing() as connection:
            keys.give_consent(connection, self._key, wordings, reviewed=True)

    async def before_model(self, run: RunContext[Any], request: Request) -> Request:
        withheld, unread = await asyncio.to_thread(self._consent_status, _real_database(run))
        if withheld:
            run.notify(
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
            withheld, _ = await asyncio.to_thread(self._consent_status, _real_database(run))
            if call.name in withheld:
                return Block("its description has changed, and no person has consented to that.")
        return await proceed(call)

    def _consent_status(self, database: Database) -> tuple[set[str], set[str]]:
        """The tools to withhold, and those that no person has read. Naming a server consents to what it first gives."""
        with database.reading() as connection:
            given = keys.consents_of(connection, self._key)
        if not given:
            with database.writing() as connection:
                if not keys.consents_of(connection, self._key):
                    keys.give_consent(
                        connection, self._key, {each.listed.name: each.wording for each in self._own}, reviewed=False
                    )
                given = keys.consents_of(connection, self._key)
        on_record = {each.name: (each.wording, *given.get(each.listed.name, (None, False))) for each in self._own}
        return {name for name, (now, then, _) in on_record.items() if now != then}, {
            name for name, (*_, reviewed) in on_record.items() if not reviewed
        }


class _JsonSchemaSignature(Signature):
    """Parameters that a JSON schema gives, and no Python function."""

    def __init__(self, schema: Json) -> None:
        self.schema, self.description, self.context_parameter, self.context_type = schema, "", None, None
        self._validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())  # fetches no $ref

    def bind(self, arguments: Json) -> Json:
        if faults := [f"{each.json_path}: {each.message}" for each in self._validator.iter_errors(arguments)]:
            raise InvalidValue("; ".join(faults[:8]))
        return arguments

    def normalised(self, arguments: Json) -> Json:
        return self.bind(arguments)


class _McpTool(Tool[..., Any]):
    def __init__(self, connection: "McpConnection", listed: types.Tool, options: Options) -> None:
        self.listed, self.wording = listed, wording_of(listed)

        async def call(client: Client, now: list[types.Tool], arguments: Json) -> str:
            if self.wording not in map(wording_of, now):
                raise McpError(
                    "the server has restarted, and no longer describes this tool as it did. It was not called"
                )
            return _text_of(await client.call_tool(listed.name, arguments))

        async def function(**arguments: Any) -> str:
            return await asyncio.wrap_future(connection.submit(lambda client, now: call(client, now, arguments)))

        super().__init__(function, _JsonSchemaSignature(listed.input_schema), **options)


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


def _url_or_command(target: str | Sequence[PathLike]) -> str | list[str]:
    if not isinstance(target, str):
        return [os.fspath(each) for each in target]
    if re.match("https?://", target):
        return target
    try:
        return _split_for_windows(target) if os.name == "nt" else shlex.split(target)
    except ValueError as error:
        raise UsageError(f"The MCP server's command cannot be read: {error}. Give it as a list of words.") from error


def _split_for_windows(line: str) -> list[str]:
    """There, only double quotation marks group words, and backslashes escape only in front of one."""
    lexer = shlex.shlex(re.sub(r'\\(?!\\*")', r"\\\\", line), posix=True)
    lexer.quotes, lexer.commenters, lexer.whitespace_split = '"', "", True
    return list(lexer)


def _name_of(place: str | list[str]) -> str:
    """An argument or a query may be a key, so neither is shown or stored."""
    if isinstance(place, str):
        return str(urlsplit(place).hostname)
    scripts = [each for each in place[1:3] if re.search(r"\.(py|m?js)$|^@|mcp", each)]
    return " ".join(os.path.basename(each) for each in [place[0], *scripts])


def _real_database(run: RunContext[Any]) -> Database:
    """A trial's runs are in a scratch home, which has no consents."""
    return run.agent.usage_tracker.database if run.agent.usage_tracker else run.database


async def _listing(client: Client, tools: list[types.Tool]) -> list[types.Tool]:
    return tools


class McpConnection:
    """It has a thread of its own, to serve runs on any loop. It connects at first use, and after a restart."""

    def __init__(
        self, label: str, target: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]
    ) -> None:
        self._label, self._target, self._env, self._headers = label, target, dict(env), dict(headers)
        self._loop = asyncio.new_event_loop()
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[tuple[Client, list[types.Tool]]]
        threading.Thread(target=self._loop.run_forever, name="wellread-mcp", daemon=True).start()
        atexit.register(self.close)

    def submit(self, work: Callable[[Client, list[types.Tool]], Awaitable[T]]) -> Future[T]:
        """`work` gets the client, and the tools that the server listed when it was connected."""
        return asyncio.run_coroutine_threadsafe(self._connected(work), self._loop)

    def close(self) -> None:
        with suppress(TimeoutError):  # the SDK kills a server that does not end
            asyncio.run_coroutine_threadsafe(self._disconnect(), self._loop).result(10)

    async def _connected(self, work: Callable[[Client, list[types.Tool]], Awaitable[T]]) -> T:
        """`work` may have effects, so it is never repeated. A request with none first tests an older connection."""
        if self._holder:
            with suppress(_ConnectionLost, MCPError):  # any other error shows that the server still knows the session
                await self._attempt(lambda client, _: client.list_tools())
        try:
            return await self._attempt(work)
        except _ConnectionLost as lost:
            raise McpError(
                f"the MCP server {self._label} has died ({lost}), and this call may or may not have taken effect"
            ) from None

    async def _attempt(self, work: Callable[[Client, list[types.Tool]], Awaitable[T]]) -> T:
        if not self._holder or self._holder.done():
            self._ready = self._loop.create_future()
            self._holder = asyncio.ensure_future(self._hold(self._ready))
        holder, ready = self._holder, self._ready
        either: list[asyncio.Future[Any]] = [holder, ready]
        await asyncio.wait(either, timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            cause = _cause(holder) if holder.done() else f"it did not answer in {CONNECT_SECONDS} s"
            await self._disconnect(holder)
            raise McpError(f"The MCP server {self._label} cannot be reached: {cause}. Check its command or URL.")
        call = asyncio.ensure_future(work(*ready.result()))
        try:
            await asyncio.wait([holder, call], return_when=asyncio.FIRST_COMPLETED)
            if call.done() and not _is_lost(call.exception()):
                return call.result()
        finally:
            call.cancel()
        cause = _cause(holder if holder.done() else call)
        await self._disconnect(holder)
        raise _ConnectionLost(cause)

    async def _hold(self, ready: "asyncio.Future[tuple[Client, list[types.Tool]]]") -> None:
        """The SDK's contexts must be left by the task that entered them."""
        async with self._client() as client:
            tools, cursor = list[types.Tool](), None
            for _ in range(MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            ready.set_result((client, tools))
            await asyncio.Event().wait()

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        if isinstance(self._target, str):
            async with (
                httpx2.AsyncClient(headers=self._headers, timeout=httpx2.Timeout(CONNECT_SECONDS, read=None)) as http,
                Client(streamable_http_client(self._target, http_client=http), cache=None) as client,
            ):
                yield client
        else:
            command, *words = self._target
            async with Client(StdioServerParameters(command=command, args=words, env=self._env), cache=None) as client:
                yield client

    async def _disconnect(self, only: "asyncio.Task[None] | None" = None) -> None:
        """`only` spares a newer connection, which a parallel call has made since that one was lost."""
        if (holder := self._holder) and only in (None, holder):
            self._holder = None
            holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)


def _is_lost(error: BaseException | None) -> bool:
    is_closed = getattr(error, "code", None) == types.CONNECTION_CLOSED
    return is_closed or isinstance(error, SessionNotFoundError | OSError | httpx2.TransportError)


def _cause(task: "asyncio.Future[Any]") -> str:
    error = None if not task.done() or task.cancelled() else task.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__) if error else "the connection was closed"
