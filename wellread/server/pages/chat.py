"""The chat page. Its form works by itself, and a script streams the answer where it can."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from wellread.agent.results import RunSummary
from wellread.errors import NotFoundError, WellreadError
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk, unless_gone
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import Field, LongText, PageNumber
from wellread.server.pages.paging import rows_needed, sheet_of
from wellread.server.pages.rendering import page
from wellread.server.pages.turns import turn_of
from wellread.server.replies import described, encoded, failure
from wellread.server.work import Job

router = APIRouter()
RUNS_LOOKED_AT, THREADS_SHOWN = 200, 15


@router.get("/")
def show_chat(desk: AtDesk, thread: str = "", model: str = "", page: PageNumber = 1, done: str = "") -> Response:
    return _chat(desk, thread, model, page, done=done)


@router.post("/")
async def ask(
    request: Request, desk: AtDesk, question: LongText = "", model: Field = "", thread: Field = "", once: Field = ""
) -> Response:
    """`once` comes with the form, so sending it twice starts one run."""
    try:
        job = await _begin(desk, question, model, thread, once)
        await unless_gone(request, _watch_to_the_end(job))
        await job.result()
    except WellreadError as error:
        return await asyncio.to_thread(
            _chat, desk, thread, model, status=described(error)[0], question=question, problems=[str(error)]
        )
    return see_other(f"{await _thread_address(desk, job)}#latest")


@router.post("/chat/stream")
async def ask_and_stream(
    desk: AtDesk, question: LongText = "", model: Field = "", thread: Field = "", once: Field = ""
) -> Response:
    """Lines of JSON: the conversation's `address`, then pieces of `text`, and perhaps an `error`."""
    try:
        job = await _begin(desk, question, model, thread, once)
    except WellreadError as error:
        return failure(error)
    return StreamingResponse(_lines(desk, job), media_type="application/x-ndjson", headers={"x-accel-buffering": "no"})


async def _begin(desk: Desk, question: str, model: str, thread: str, once: str) -> Job:
    model = model or desk.hub.assistant.name
    key = encoded([once, model, thread, question]) if once else None  # the back button brings an old `once` back
    return await desk.runs.ask(model, question, thread or None, key=key, needs_watcher=True)


async def _watch_to_the_end(job: Job) -> None:
    async with aclosing(job.watch()) as pieces:
        async for _ in pieces:
            pass


async def _lines(desk: Desk, job: Job) -> AsyncGenerator[str, None]:
    yield encoded({"address": await _thread_address(desk, job)}) + "\n"
    async with aclosing(job.watch()) as pieces:
        async for piece in pieces:
            yield encoded({"text": piece}) + "\n"
    try:
        await job.result()
    except WellreadError as error:
        yield encoded(described(error)[1]) + "\n"


async def _thread_address(desk: Desk, job: Job) -> str:
    return address("/", thread=(await asyncio.to_thread(desk.runs.get, job.run)).thread)


def _chat(
    desk: Desk,
    thread: str,
    model: str,
    number: int = 1,
    *,
    status: int = 200,
    question: str = "",
    problems: Sequence[str] = (),
    done: str = "",
) -> Response:
    newest = desk.runs.every(thread=thread, limit=rows_needed(number)) if thread else []
    if thread and not newest and not problems:
        raise NotFoundError("There is no such conversation.")
    sheet = sheet_of(newest, number, "/", thread=thread)
    model = model or (desk.runs.model_of(newest[0].id) if newest else "")
    collections, assistant = desk.documents.names(), desk.hub.assistant.name
    agents = [each for each in desk.runs.models() if each not in collections and each != assistant]
    usual = desk.documents.chosen(None) if collections else assistant
    return page(
        desk,
        "chat",
        status,
        turns=[turn_of(desk, desk.runs.get(each.id)) for each in reversed(sheet.rows)],
        is_live=any(each.status == "running" and not each.interrupted for each in sheet.rows),
        sheet=sheet,
        complained_of=desk.runs.complained_of() if newest else set(),
        thread=thread if newest else "",
        threads=_openers(desk.runs.every(limit=RUNS_LOOKED_AT)),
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
