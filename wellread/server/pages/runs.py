"""The chat page and the run pages: asking, timelines, costs, and decisions on calls that wait.

The chat's form works by itself, and a script streams the answer where it can.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response

from wellread.agent.results import Run, RunSummary
from wellread.agent.state import Status
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.evaluation.cases import Fault
from wellread.llm.messages import Json
from wellread.results import Answer
from wellread.server import citations
from wellread.server.dependencies import ServicesDep, cancel_on_disconnect
from wellread.server.pages.rendering import (
    LongText,
    NoteText,
    PageNumber,
    SentFields,
    ShortText,
    address,
    paginate,
    render_page,
    render_part,
    rows_needed,
    see_other,
)
from wellread.server.responses import describe_error, json_error, stream_response, to_json
from wellread.server.state import ActiveRun
from wellread.server.user_services import UserServices

router = APIRouter()
RUNS_LOOKED_AT, THREADS_SHOWN = 200, 15
Call = Annotated[str, Form(min_length=1, max_length=100)]  # never optional, which would decide on calls unseen
Back = Annotated[Literal["run", "chat", "review"], Form()]
WAIT_SECONDS = 2  # for a run to stop, before the page shows it as running


@dataclass(frozen=True)
class TurnView:
    """Only an agent that cites has a `checked` answer. `links` has an address for each citation's number."""

    run: Run
    text: str
    checked: Answer | None
    links: dict[int, str]


def turn_of(services: UserServices, run: Run) -> TurnView:
    checked = run.output if isinstance(run.output, Answer) else None
    links = {each["n"]: each["url"].removeprefix(services.address) for each in citations.with_links(services, run)}
    return TurnView(run, run.answer or (checked.answer if checked else ""), checked, links)


@router.get("/")
def show_chat(
    services: ServicesDep, thread: str = "", model: str = "", page: PageNumber = 1, done: str = ""
) -> Response:
    return _chat(services, thread, model, page, done=done)


@router.post("/")
async def ask(
    request: Request,
    services: ServicesDep,
    question: LongText = "",
    model: ShortText = "",
    thread: ShortText = "",
    once: ShortText = "",
) -> Response:
    """`once` comes with the form, so sending it twice starts one run."""
    try:
        job = await _begin(services, question, model, thread, once)
        await cancel_on_disconnect(request, job.watch_to_the_end())
    except WellreadError as error:
        return await asyncio.to_thread(
            _chat, services, thread, model, status=describe_error(error)[0], question=question, problems=[str(error)]
        )
    return see_other(f"{await _thread_address(services, job)}#latest")


@router.post("/chat/stream")
async def ask_and_stream(
    services: ServicesDep, question: LongText = "", model: ShortText = "", thread: ShortText = "", once: ShortText = ""
) -> Response:
    """Lines of JSON: the conversation's `address`, then the answer so far as `html`, and perhaps an `error`."""
    try:
        job = await _begin(services, question, model, thread, once)
    except WellreadError as error:
        return json_error(error)
    return stream_response(_lines(services, job), "application/x-ndjson")


async def _begin(services: UserServices, question: str, model: str, thread: str, once: str) -> ActiveRun:
    model = model or services.shared.assistant.name
    key = to_json([once, model, thread, question]) if once else None  # the back button brings an old `once` back
    return await services.runs.ask(model, question, thread or None, key=key, needs_watcher=True)


async def _lines(services: UserServices, job: ActiveRun) -> AsyncGenerator[str, None]:
    yield to_json({"address": await _thread_address(services, job)}) + "\n"
    async with aclosing(job.watch()) as pieces:
        async for _ in pieces:
            yield to_json({"html": await asyncio.to_thread(_drawn_so_far, services, job.run, job.text)}) + "\n"
    try:
        await job.result()
    except WellreadError as error:
        yield to_json(describe_error(error)[1]) + "\n"


def _drawn_so_far(services: UserServices, run: str, text: str) -> str:
    return render_part("pending", turn=replace(turn_of(services, services.runs.get(run)), text=text))


async def _thread_address(services: UserServices, job: ActiveRun) -> str:
    return address("/", thread=(await asyncio.to_thread(services.runs.get, job.run)).thread)


def _chat(
    services: UserServices,
    thread: str,
    model: str,
    number: int = 1,
    *,
    status: int = 200,
    question: str = "",
    problems: Sequence[str] = (),
    done: str = "",
) -> Response:
    newest = services.runs.every(thread=thread, limit=rows_needed(number)) if thread else []
    if thread and not newest and not problems:
        raise NotFoundError("There is no such conversation.")
    pagination = paginate(newest, number, "/", thread=thread)
    model = model or (services.runs.model_of(newest[0].id) if newest else "")
    collections, assistant = services.documents.names(), services.shared.assistant.name
    agents = [each for each in services.runs.models() if each not in collections and each != assistant]
    usual = services.documents.chosen(None) if collections else assistant
    return render_page(
        services,
        "chat",
        status,
        turns=[turn_of(services, services.runs.get(each.id)) for each in reversed(pagination.rows)],
        is_live=any(each.status == "running" and not each.interrupted for each in pagination.rows),
        pagination=pagination,
        complained_of=services.runs.complained_of() if newest else set(),
        thread=thread if newest else "",
        threads=_openers(services.runs.every(limit=RUNS_LOOKED_AT)),
        collections=collections,
        agents=agents,
        assistant=assistant,
        model=model if model in (*collections, *agents) else usual,
        once=secrets.token_hex(8),
        question=question,
        problems=problems,
        done=done,
    )


def _openers(newest_first: Sequence[RunSummary]) -> list[RunSummary]:
    """Each thread's earliest run, with the thread that was used last in front."""
    return list({each.thread: each for each in newest_first}.values())[:THREADS_SHOWN]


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
    return render_page(
        services,
        "run",
        status,
        run=run,
        turn=turn_of(services, run),
        pagination=paginate(services.runs.timeline(id), page, address("/runs", id)),
        is_interrupted=is_interrupted,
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
async def resume(services: ServicesDep, id: str, back: Back = "run") -> Response:
    return await _resume_and_redirect(services, id, back, "resumed")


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


async def _resume_and_redirect(services: UserServices, name: str, back: str, done: str) -> Response:
    """With `done`, the page folds away the buttons of each call that waits, where a second click would land."""
    run = await services.runs.resume(name, wait=WAIT_SECONDS)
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
