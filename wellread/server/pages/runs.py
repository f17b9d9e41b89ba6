"""The run pages: timelines, costs, and decisions on calls that wait."""

import asyncio
import json
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Response

from wellread.agent.state import FINAL, Status
from wellread.errors import UsageError
from wellread.evaluation.cases import Fault
from wellread.llm.messages import Json
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import (
    LongText,
    NoteText,
    PageNumber,
    SentFields,
    address,
    paginate,
    render_page,
    rows_needed,
    see_other,
)
from wellread.server.pages.turns import turn_of
from wellread.server.user_services import UserServices

router = APIRouter()
Call = Annotated[str, Form(min_length=1, max_length=100)]  # never optional, which would decide on calls unseen
Back = Annotated[Literal["run", "chat", "review"], Form()]
Count = Annotated[int | None, Form(gt=0)]
Amount = Annotated[float | None, Form(gt=0, allow_inf_nan=False)]
WAIT_SECONDS = 2  # for a run to stop, before the page shows it as running


@router.get("/runs")
def show_runs(services: ServicesDep, status: Status | None = None, page: PageNumber = 1) -> Response:
    pagination = paginate(services.runs.every(status=status, limit=rows_needed(page)), page, "/runs", status=status)
    usages = {each.id: services.runs.get(each.id).usage for each in pagination.rows}
    return render_page(services, "runs", pagination=pagination, usages=usages, wanted=status, spending=services.usage())


@router.get("/runs/{id}")
def show_run(services: ServicesDep, id: str, page: PageNumber = 1, done: str = "") -> Response:
    return _run(services, id, page, done=done)


def _run(
    services: UserServices, id: str, page: int = 1, status: int = 200, *, edits: Json | None = None, **values: Any
) -> Response:
    run = services.runs.get(id)
    unfinished = services.runs.every(status="running", thread=run.thread) if run.status == "running" else []
    is_interrupted = any(each.id == run.id and each.interrupted for each in unfinished)
    parent, top = services.runs.parent_of(id), run
    while above := services.runs.parent_of(top.id):
        top = above
    return render_page(
        services,
        "run",
        status,
        run=run,
        parent=parent,
        thread=top.thread,
        subagents=services.runs.subagents_of(run),
        collections=services.runs.collections_of(run),
        limits=services.runs.limits_of(id) if run.status == "limit" and not parent else [],
        turn=turn_of(services, run),
        pagination=paginate(services.runs.timeline(id), page, address("/runs", id)),
        is_interrupted=is_interrupted,
        has_workers=bool(services.app_state.runs.dispatcher),
        edits=edits or {},
        **values,
    )


@router.post("/runs/{id}/approve")
async def approve(
    services: ServicesDep, id: str, call: Call, sent: SentFields, arguments: LongText = "", back: Back = "run"
) -> Response:
    """The call runs with what is in the box, whichever button was used."""
    try:
        await asyncio.to_thread(
            services.runs.approve, id, call, None, _parsed(arguments) if "arguments" in sent else None
        )
    except UsageError as error:
        return await asyncio.to_thread(_run, services, id, status=400, edits={call: arguments}, problems=[str(error)])
    return await _resume_and_redirect(services, id, back, "decided")


@router.post("/runs/{id}/reject")
async def reject(services: ServicesDep, id: str, call: Call, reason: NoteText = "", back: Back = "run") -> Response:
    await asyncio.to_thread(services.runs.reject, id, call, reason)
    return await _resume_and_redirect(services, id, back, "decided")


@router.post("/runs/{id}/settle")
async def settle(
    services: ServicesDep,
    id: str,
    call: Call,
    outcome: Annotated[Literal["done", "failed", "retry"], Form()],
    result: NoteText = "",
    back: Back = "run",
) -> Response:
    await asyncio.to_thread(services.runs.settle, id, outcome, call, result)
    return await _resume_and_redirect(services, id, back, "decided")


@router.post("/runs/{id}/resume")
async def resume(
    services: ServicesDep,
    id: str,
    back: Back = "run",
    turns: Count = None,
    tokens: Count = None,
    cost: Amount = None,
    seconds: Amount = None,
) -> Response:
    given = {"turns": turns, "tokens": tokens, "cost": cost, "seconds": seconds}
    limits = {name: most for name, most in given.items() if most}
    if not limits and await asyncio.to_thread(_would_stop_again, services, id):
        return see_other(address("/runs", id))
    try:
        return await _resume_and_redirect(services, id, back, "resumed", limits)
    except UsageError as error:
        return await asyncio.to_thread(_run, services, id, status=400, problems=[str(error)])


def _would_stop_again(services: UserServices, id: str) -> bool:
    return services.runs.get(id).status == "limit" and any(each.is_reached for each in services.runs.limits_of(id))


@router.get("/runs/{id}/cancel")
def confirm_cancelling(services: ServicesDep, id: str) -> Response:
    if (run := services.runs.get(id)).status in FINAL:
        return see_other(address("/runs", run.id))
    return render_page(services, "cancel", run=run)


@router.post("/runs/{id}/cancel")
def cancel(services: ServicesDep, id: str) -> Response:
    return see_other(address("/runs", services.runs.cancel(id).id))


@router.post("/runs/{id}/case")
def report_bad_answer(
    services: ServicesDep,
    id: str,
    fault: Annotated[Fault | Literal[""], Form()] = "",
    expected: NoteText = "",
    note: NoteText = "",
) -> Response:
    services.runs.report_bad_answer(id, fault or None, expected, note)
    return _back_to_its_turn(services, id)


@router.post("/runs/{id}/case/drop")
def withdraw_complaint(services: ServicesDep, id: str) -> Response:
    services.runs.withdraw_complaint(id)
    return _back_to_its_turn(services, id)


def _back_to_its_turn(services: UserServices, name: str) -> Response:
    return see_other(f"{address('/', thread=services.runs.get(name).thread)}#rating-{quote(name)}")


async def _resume_and_redirect(
    services: UserServices, name: str, back: str, done: str, limits: Json | None = None
) -> Response:
    """With `done`, the page folds away the buttons of each call that waits, where a second click would land."""
    run = await services.runs.resume(name, wait=WAIT_SECONDS, limits=limits)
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
