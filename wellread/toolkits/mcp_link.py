"""A connection to one MCP server, on a thread of its own, so that it serves any run on any loop."""

import asyncio
import atexit
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from wellread.errors import WellreadError

T = TypeVar("T")
CONNECT_SECONDS = 60
MOST_PAGES = 100


class McpError(WellreadError):
    """An MCP server cannot be reached, has died, or reports a failure."""


class Link:
    """It connects at the first use, and again after the server has died."""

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
        if not self._holder or self._holder.done():
            self._ready = self._loop.create_future()
            self._holder = asyncio.ensure_future(self._hold(self._ready))
        holder, ready = self._holder, self._ready
        either: list[asyncio.Future[Any]] = [holder, ready]
        await asyncio.wait(either, timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            cause = _cause(holder) if holder.done() else f"it did not answer in {CONNECT_SECONDS} s"
            await self._disconnect()
            raise McpError(f"The MCP server {self._label} cannot be reached: {cause}. Check its command or URL.")
        call = asyncio.ensure_future(work(*ready.result()))
        try:
            await asyncio.wait([holder, call], return_when=asyncio.FIRST_COMPLETED)
            if call.done() and not _is_lost(call.exception()):
                return call.result()
        finally:
            call.cancel()
        cause = _cause(holder if holder.done() else call)
        await self._disconnect()
        raise McpError(
            f"the MCP server {self._label} has died ({cause}), and this call may or may not have taken effect"
        )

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

    async def _disconnect(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)


def _is_lost(error: BaseException | None) -> bool:
    return getattr(error, "code", None) == types.CONNECTION_CLOSED or isinstance(error, OSError | httpx2.TransportError)


def _cause(task: "asyncio.Future[Any]") -> str:
    error = None if not task.done() or task.cancelled() else task.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__) if error else "the connection was closed"
