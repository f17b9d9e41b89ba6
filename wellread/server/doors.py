"""What the routes of every door share."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Query, Request

from wellread.llm.messages import Json
from wellread.server.access import for_forwarded_user
from wellread.server.desk import Desk
from wellread.server.state import AppState

T = TypeVar("T")
CLIENT_LEFT = 499


def hub_of(request: Request) -> AppState:
    hub: AppState = request.app.state.hub
    return hub


async def desk_of(request: Request) -> Desk:
    caller = for_forwarded_user(request.state.caller, request.headers)
    return Desk(hub_of(request), caller, f"{request.scope['scheme']}://{request.headers['host']}")


@dataclass
class Paging:
    limit: Annotated[int, Query(ge=1, le=500)] = 100
    offset: Annotated[int, Query(ge=0, le=10**8)] = 0

    def of(self, name: str, items: Sequence[object]) -> Json:
        """`next_offset` is null on the last page."""
        end = self.offset + self.limit
        return {name: items[self.offset : end], "next_offset": end if end < len(items) else None}


AtDesk = Annotated[Desk, Depends(desk_of)]
Paged = Annotated[Paging, Depends()]


async def unless_gone(request: Request, work: Awaitable[T]) -> T:
    """Cancels the work if the client disconnects first. Read the body before this."""

    async def gone() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(gone())
    try:
        if task not in (await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED))[0]:
            raise HTTPException(CLIENT_LEFT, "The client has left.")
        return task.result()
    finally:
        watcher.cancel()
        task.cancel()
