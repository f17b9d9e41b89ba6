"""The caller's own memories, and what has been spent."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from wellread.memory.results import Explanation, ImportReport, MemoryHit, MemoryRecord
from wellread.results import Receipt
from wellread.server.access import Forbidden
from wellread.server.api.shapes import Body, listing
from wellread.server.doors import AtDesk, Paged
from wellread.server.replies import reply
from wellread.store.spending import Spending

router = APIRouter(tags=["memories"])
Kind = Literal["semantic", "episodic", "procedural"]


class NewMemory(Body):
    text: Annotated[str, Field(max_length=20_000)]
    kind: Kind = "semantic"
    team: bool = False
    expires: str | None = None


class Recall(Body):
    query: str
    k: Annotated[int, Field(ge=1, le=100)] = 10
    kind: Kind | None = None
    as_of: str | None = None


class Correction(Body):
    text: Annotated[str, Field(max_length=20_000)]


class History(Body):
    messages: list[dict[str, Any]]


@router.get("/memories", response_model=listing("memories", MemoryRecord))
def list_memories(
    desk: AtDesk, page: Paged, kind: Kind | None = None, all: bool = False, as_of: str | None = None
) -> Response:
    """The active ones, oldest first. `all` adds the rest."""
    return reply(page.of("memories", desk.memory.list(kind=kind, all=all, as_of=as_of)))


@router.post("/memories", response_model=MemoryRecord, status_code=201)
def add_memory(desk: AtDesk, body: NewMemory) -> Response:
    """A procedural one is only proposed, and so is a fact for the team."""
    return reply(desk.memory.add(body.text, body.kind, team=body.team, expires=body.expires), 201)


@router.post("/memories/search", response_model=listing("hits", MemoryHit, paged=False))
def search_memories(desk: AtDesk, body: Recall) -> Response:
    return reply(
        {"query": body.query, "hits": desk.memory.search(body.query, body.k, kind=body.kind, as_of=body.as_of)}
    )


@router.post("/memories/import", response_model=ImportReport)
def import_messages(desk: AtDesk, body: History) -> Response:
    """Each has id, thread, role and content. Giving one again changes nothing."""
    return reply(desk.memory.add_messages(body.messages))


@router.get("/memories/{id}", response_model=Explanation)
def explain_memory(desk: AtDesk, id: str) -> Response:
    """With its evidence, history and uses."""
    return reply(desk.why(id))


@router.post("/memories/{id}/correct", response_model=MemoryRecord)
def correct_memory(desk: AtDesk, id: str, body: Correction) -> Response:
    return reply(desk.memory.correct(id, body.text))


@router.delete("/memories/{id}", response_model=Receipt)
def forget_memory(desk: AtDesk, id: str, dry_run: bool = False, ask_reviewer: bool = False) -> Response:
    """Erase it for good, with its words wherever they stand. `dry_run` only lists what would go.

    Only a reviewer erases a rule or a team fact that is active for others. With `ask_reviewer`, you ask for that.
    """
    memory = desk.why(id).memory
    is_shared = memory.status == "active" and memory.scope != f"user:{memory.user}"
    if is_shared and not (dry_run or ask_reviewer or desk.caller.has("reviewer")):
        raise Forbidden("It was approved for others, so a reviewer must erase it. Add ?ask_reviewer=true to ask.")
    return reply(desk.forget(id, dry_run=dry_run))


@router.get("/usage", response_model=listing("spending", Spending), tags=["usage"])
def report_usage(
    desk: AtDesk, page: Paged, month: Annotated[str | None, Query(pattern=r"^[0-9]{4}-[0-9]{2}$")] = None
) -> Response:
    """Model calls of a month, such as 2026-05: your own, or for an admin everyone's."""
    return reply(page.of("spending", desk.usage(month)))
