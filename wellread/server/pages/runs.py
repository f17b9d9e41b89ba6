"""The caller's runs: timelines, costs, and decisions on calls that wait."""

import asyncio
import json
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Response

from wellread.agent.state import Status
from wellread.errors import UsageError
from wellread.evaluation.cases import Fault
from wellread.llm.messages import Json
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk
from wellread.server.pages import rendering
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import LongText, Note, PageNumber, Sent
from wellread.server.pages.paging import rows_needed, sheet_of
from wellread.server.pages.turns import turn_of

router = APIRouter(prefix="/runs")
Call = Annotated[str, Form(min_length=1, max_length=100)]  # never optional, which would decide on calls unseen
Back = Annotated[Literal["run", "chat", "review"], Form()]
WAIT_SECONDS = 2  # for a run to stop, before the page shows it as running


@router.get("")
def show_runs(desk: AtDesk, status: Status | None = None, page: PageNumber = 1) -> Response:
    sheet = sheet_of(desk.runs.every(status=status, limit=rows_needed(page)), page, "/runs", status=status)
    usages = {each.id: desk.runs.get(each.id).usage for each in sheet.rows}
    return rendering.page(desk, "runs", sheet=sheet, usages=usages, wanted=status, spending=desk.usage())


@router.get("/{id}")
def show_run(desk: AtDesk, id: str, page: PageNumber = 1, done: str = "") -> Response:
    return _run(desk, id, page, done=done)


def _run(
    desk: Desk, id: str, page: int = 1, status: int = 200, *, edits: Json | None = None, **values: Any
) -> Response:
    run = desk.runs.get(id)
    unfinished = desk.runs.every(status="running", thread=run.thread) if run.status == "running" else []
    is_interrupted = any(each.id == run.id and each.interrupted for each in unfinished)
    return rendering.page(
        desk,
        "run",
        status,
        run=run,
        turn=turn_of(desk, run),
        sheet=sheet_of(desk.runs.timeline(id), page, address("/runs", id)),
        is_interrupted=is_interrupted,
        edits=edits or {},
        **values,
    )


@router.post("/{id}/approve")
async def approve(
    desk: AtDesk, id: str, call: Call, sent: Sent, arguments: LongText = "", back: Back = "run"
) -> Response:
    """The call runs with what is in the box, whichever button was used."""
    try:
        await asyncio.to_thread(desk.runs.approve, id, call, None, _parsed(arguments) if "arguments" in sent else None)
    except UsageError as error:
        return await asyncio.to_thread(_run, desk, id, status=400, edits={call: arguments}, problems=[str(error)])
    return await _go_on(desk, id, back, "decided")


@router.post("/{id}/reject")
async def reject(desk: AtDesk, id: str, call: Call, reason: Note = "", back: Back = "run") -> Response:
    await asyncio.to_thread(desk.runs.reject, id, call, reason)
    return await _go_on(desk, id, back, "decided")


@router.post("/{id}/settle")
async def settle(
    desk: AtDesk,
    id: str,
    call: Call,
    outcome: Annotated[Literal["done", "failed", "retry"], Form()],
    result: Note = "",
    back: Back = "run",
) -> Response:
    await asyncio.to_thread(desk.runs.settle, id, outcome, call, result)
    return await _go_on(desk, id, back, "decided")


@router.post("/{id}/resume")
async def resume(desk: AtDesk, id: str, back: Back = "run") -> Response:
    return await _go_on(desk, id, back, "resumed")


@router.post("/{id}/cancel")
def cancel(desk: AtDesk, id: str) -> Response:
    return see_other(address("/runs", desk.runs.cancel(id).id))


@router.post("/{id}/case")
def complain(
    desk: AtDesk, id: str, fault: Annotated[Fault | Literal[""], Form()] = "", expected: Note = "", note: Note = ""
) -> Response:
    desk.runs.complain(id, fault or None, expected, note)
    return _back_to_its_turn(desk, id)


@router.post("/{id}/case/drop")
def withdraw_complaint(desk: AtDesk, id: str) -> Response:
    desk.runs.withdraw_complaint(id)
    return _back_to_its_turn(desk, id)


def _back_to_its_turn(desk: Desk, name: str) -> Response:
    return see_other(f"{address('/', thread=desk.runs.get(name).thread)}#rating-{quote(name)}")


async def _go_on(desk: Desk, name: str, back: str, done: str) -> Response:
    """With `done`, the page folds away the buttons of each call that waits, where a second click would land."""
    run = await desk.runs.go_on(name, wait=WAIT_SECONDS)
    if back == "chat":
        return see_other(f"{address('/', thread=run.thread, done=done)}#latest")
    return see_other(address("/review", done=done) if back == "review" else address("/runs", run.id, done=done))


def _with_unique_names(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a name is given twice")
    return found


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        value = json.loads(arguments, object_pairs_hook=_with_unique_names)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not JSON: {error}. The call still waits.") from error
    if not isinstance(value, dict):
        raise UsageError("The arguments must be a JSON object of names and values. The call still waits.")
    return value
