"""Limits on how much of the server's threads one user's requests take. `Work` shares out the runs."""

import asyncio
import inspect
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from wellread.server.work import Crowded, requesting_user

THREADS = 128  # for routes that block
THREADS_OF_A_USER = 16
STREAMS_OF_A_USER = 64  # each reads the record several times a second


class FairShare:
    """Use it on the event loop only."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()
        self._streams = Counter[str]()

    async def dependency(self, request: Request) -> AsyncIterator[None]:
        """For every route. A request over its user's share of the threads waits for that user's earlier ones."""
        caller = getattr(request.state, "caller", None)
        if caller and not inspect.iscoroutinefunction(request.scope["endpoint"]):
            async with self._queue(caller.user, "routes"):
                yield
        elif caller and request.scope["path"].endswith("/events"):
            async with self._stream(caller.user):
                yield
        else:
            yield

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """It stands inside the gate, which says who is calling. MCP's route takes no dependency."""

        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            caller = scope.get("state", {}).get("caller")
            requesting_user.set(caller.user if caller else "")
            if caller and scope["path"] == "/mcp" and scope["method"] == "POST":
                async with self._queue(caller.user, "mcp"):
                    await app(scope, receive, send)
            else:
                await app(scope, receive, send)

        return call

    def _queue(self, user: str, kind: str) -> asyncio.Semaphore:
        return self._queues.setdefault((user, kind), asyncio.Semaphore(THREADS_OF_A_USER))

    @asynccontextmanager
    async def _stream(self, user: str) -> AsyncIterator[None]:
        if self._streams[user] >= STREAMS_OF_A_USER:
            raise Crowded(f"You have {STREAMS_OF_A_USER} event streams open already. Close some.")
        self._streams[user] += 1
        try:
            yield
        finally:
            self._streams -= Counter([user])
