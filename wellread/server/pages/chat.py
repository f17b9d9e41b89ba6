"""The chat page. Its form works by itself, and a script streams the answer where it can."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from wellread.agent.results import RunSummary
from wellread.errors import NotFoundError, WellreadError
from wellread.server.dependencies import ServicesDep, cancel_on_disconnect
from wellread.server.pages.rendering import (
    LongText,
    PageNumber,
    ShortText,
    address,
    paginate,
    render_page,
    render_part,
    rows_needed,
    see_other,
)
from wellread.server.pages.turns import turn_of
from wellread.server.responses import describe_error, json_error, stream_response, to_json
from wellread.server.state import ActiveRun
from wellread.server.user_services import UserServices

router = APIRouter()
RUNS_LOOKED_AT, THREADS_SHOWN = 200, 15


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
