"""The caller's memories: listing, adding, correcting and forgetting."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from wellread.errors import UsageError
from wellread.memory.results import MemoryRecord
from wellread.results import Receipt
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk
from wellread.server.pages import rendering
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import PageNumber, Words
from wellread.server.pages.paging import PAGE_SIZE, sheet_of

router = APIRouter(prefix="/memories")
MOST_TASKS = 500  # older runs are listed by id
Kind = Literal["semantic", "episodic", "procedural"]


@router.get("")
def show_memories(
    desk: AtDesk, kind: Kind = "semantic", q: str = "", all: bool = False, page: PageNumber = 1
) -> Response:
    return _memories(desk, kind, q.strip(), all, page)


@router.post("")
def add_memory(
    desk: AtDesk, text: Words = "", what: Annotated[Literal["fact", "team fact", "rule"], Form()] = "fact"
) -> Response:
    kind = "procedural" if what == "rule" else "semantic"
    try:
        added = desk.memory.add(text, kind, team=what == "team fact")
    except UsageError as error:
        problem = str(error)
        return _memories(desk, kind, status=400, draft=text, problems=[problem])
    if added.user != desk.caller.user:  # the team has it already, from someone else
        return see_other(address("/memories", kind=kind))
    done = {"proposed": "proposed", "active": "remembered"}.get(added.status)
    return see_other(address("/memories", added.id, done=done))


@router.get("/{id}")
def show_memory(desk: AtDesk, id: str, done: str = "") -> Response:
    return rendering.page(desk, "memory", about=desk.why(id), done=done)


@router.post("/{id}/correct")
def correct(desk: AtDesk, id: str, text: Words = "") -> Response:
    return see_other(address("/memories", desk.memory.correct(id, text).id, done="corrected"))


@router.get("/{id}/forget")
def confirm_forgetting(desk: AtDesk, id: str) -> Response:
    return _confirmation(desk, id, desk.forget(id, dry_run=True))


@router.post("/{id}/forget")
def forget(desk: AtDesk, id: str, seen: Words = "") -> Response:
    if seen and seen != _digest_of(plan := desk.forget(id, dry_run=True)):
        return _confirmation(desk, id, plan, ["Nothing was erased, because this list has changed. Please check it."])
    return rendering.page(desk, "receipt", receipt=desk.forget(id))


def _confirmation(desk: Desk, id: str, plan: Receipt, problems: Sequence[str] = ()) -> Response:
    status, about = 409 if problems else 200, desk.why(id)
    own = {each.id: each.task for each in desk.runs.every(limit=MOST_TASKS)}
    tasks = {run: own[run] for run in (*plan.runs, *plan.prompts) if run in own}
    return rendering.page(
        desk, "forget", status, about=about, receipt=plan, tasks=tasks, seen=_digest_of(plan), problems=problems
    )


def _digest_of(plan: Receipt) -> str:
    return hashlib.sha256(ascii((plan.texts, plan.runs, plan.cases)).encode()).hexdigest()


def _memories(
    desk: Desk,
    kind: str,
    query: str = "",
    with_past: bool = False,
    number: int = 1,
    *,
    status: int = 200,
    draft: str = "",
    problems: Sequence[str] = (),
) -> Response:
    rows: Sequence[MemoryRecord]
    if query:
        rows = desk.memory.search(query, PAGE_SIZE, kind=kind)
    else:
        every = desk.memory.list(kind=kind, all=with_past or kind != "episodic")
        rows = [each for each in reversed(every) if with_past or each.status in ("active", "proposed")]
    sheet = sheet_of(rows, number, "/memories", kind=kind, all=with_past)
    return rendering.page(
        desk,
        "memories",
        status,
        sheet=sheet,
        kind=kind,
        query=query,
        with_past=with_past,
        draft=draft,
        problems=problems,
    )
