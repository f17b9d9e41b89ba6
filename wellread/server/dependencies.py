"""What routes share: FastAPI dependencies, and base models for bodies and lists."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, create_model

from wellread.llm.messages import Json
from wellread.server.access import for_forwarded_user
from wellread.server.state import AppState
from wellread.server.user_services import UserServices

T = TypeVar("T")
MemoryKind = Literal["semantic", "episodic", "procedural"]
CLIENT_LEFT = 499


def get_app_state(request: Request) -> AppState:
    app_state: AppState = request.app.state.app_state
    return app_state


def services_for(app_state: AppState, request: Request) -> UserServices:
    """For the caller whom the middleware admitted."""
    caller = for_forwarded_user(request.state.caller, request.headers)
    return UserServices(app_state, caller, f"{request.scope['scheme']}://{request.headers['host']}")


async def get_user_services(request: Request) -> UserServices:
    return services_for(get_app_state(request), request)


@dataclass
class Paging:
    limit: Annotated[int, Query(ge=1, le=500)] = 100
    offset: Annotated[int, Query(ge=0, le=10**8)] = 0

    def of(self, name: str, items: Sequence[object]) -> Json:
        """`next_offset` is null on the last page."""
        end = self.offset + self.limit
        return {name: items[self.offset : end], "next_offset": end if end < len(items) else None}


ServicesDep = Annotated[UserServices, Depends(get_user_services)]
PagingDep = Annotated[Paging, Depends()]


async def cancel_on_disconnect(request: Request, work: Awaitable[T]) -> T:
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


class RequestBody(BaseModel):
    """A misspelt field is an error, and not a silent default."""

    model_config = ConfigDict(extra="forbid")


def list_model(name: str, item: Any, *, paged: bool = True) -> Any:
    fields: dict[str, Any] = {name: (list[item], ...)} | ({"next_offset": (int | None, ...)} if paged else {})
    return create_model(f"{name.capitalize()}{'Page' if paged else 'List'}", **fields)
