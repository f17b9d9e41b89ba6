"""The chat page. Its forms work by themselves, and a script streams the answer where it can."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response, UploadFile

from wellread.errors import NotFoundError, WellreadError
from wellread.server.api.threads import ThreadsDep
from wellread.server.dependencies import ServicesDep, cancel_on_disconnect
from wellread.server.pages.rendering import (
    LongText,
    PageNumber,
    ShortText,
    address,
    paginate,
    render_page,
    render_part,
    see_other,
)
from wellread.server.pages.turns import activity_of, turn_of
from wellread.server.pages.wording import error_for_a_script
from wellread.server.responses import describe_error, json_response, stream_response, to_json
from wellread.server.state import ActiveRun
from wellread.server.user_services import UserServices
from wellread.server.user_threads import RunTree, UserThreads

router = APIRouter()
THREADS_SHOWN = 30
QUIET_SECONDS = 1  # between looks at what a silent run is doing


@dataclass
class QuestionForm:
    """`once` comes with the form, so sending it twice starts one run.

    `after` names the run to go on from, if that is not the latest. `instead` names one to regenerate or to edit.
    """

    question: LongText = ""
    model: ShortText = ""
    thread: ShortText = ""
    once: ShortText = ""
    after: ShortText = ""
    instead: ShortText = ""


QuestionDep = Annotated[QuestionForm, Depends()]


@router.get("/")
def show_chat(
    services: ServicesDep, thread: str = "", model: str = "", at: str = "", page: PageNumber = 1, done: str = ""
) -> Response:
    """`at` names a run, whose version of the conversation is shown."""
    return _chat(services, thread, model, page, at=at, done=done)


@router.post("/")
async def ask(request: Request, services: ServicesDep, form: QuestionDep) -> Response:
    try:
        job = await _begin(services, form)
        await cancel_on_disconnect(request, job.watch_to_the_end())
    except WellreadError as error:
        return await asyncio.to_thread(_refusal, services, form.thread, form.model, error, form.question)
    run = await asyncio.to_thread(services.runs.get, job.run)
    return see_other(f"{address('/', thread=run.thread)}#latest")


@router.post("/chat/stream")
async def ask_and_stream(services: ServicesDep, form: QuestionDep) -> Response:
    """Lines of JSON: the `thread` and the `run`, then the answer so far as `html`, and perhaps an `error`."""
    try:
        job = await _begin(services, form)
    except WellreadError as error:
        status, body = error_for_a_script(error, services.caller)
        return json_response(body, status)
    return stream_response(_lines(services, job.run, job), "application/x-ndjson")


@router.get("/chat/stream")
async def join_stream(services: ServicesDep, run: str) -> Response:
    """The same lines, for an answer that is under way."""
    name = (await asyncio.to_thread(services.runs.get, run)).id
    return stream_response(_lines(services, name, services.app_state.run_manager.job_of(name)), "application/x-ndjson")


@router.post("/chat/stop")
async def stop(threads: ThreadsDep, run: ShortText) -> Response:
    return see_other(f"{address('/', thread=(await threads.stop(run)).thread)}#latest")


@router.post("/chat/documents")
def attach(
    services: ServicesDep, threads: ThreadsDep, file: UploadFile, thread: ShortText = "", model: ShortText = ""
) -> Response:
    try:
        collection = model if model in services.documents.names() else None
        name, _ = threads.attach(thread, file.filename or "", file.file.read(), collection)
    except WellreadError as error:
        return _refusal(services, thread, model, error)
    return see_other(f"{address('/', thread=name)}#latest")


@router.post("/chat/documents/remove")
def detach(threads: ThreadsDep, thread: ShortText, document: ShortText) -> Response:
    threads.detach(thread, document)
    return see_other(f"{address('/', thread=thread)}#latest")


async def _begin(services: UserServices, form: QuestionForm) -> ActiveRun:
    key = to_json(form) if form.once else None  # the back button brings an old `once` back
    if form.instead:
        return await UserThreads(services).regenerate(form.thread, form.instead, form.question or None, key)
    model = form.model or services.shared.assistant.name
    return await UserThreads(services).ask(form.thread, model, form.question, form.after, key)


async def _lines(services: UserServices, run: str, job: ActiveRun | None) -> AsyncGenerator[str, None]:
    try:
        yield to_json({"thread": (await asyncio.to_thread(services.runs.get, run)).thread, "run": run}) + "\n"
        if job:
            async with aclosing(job.watch(QUIET_SECONDS)) as pieces:
                async for _ in pieces:
                    yield to_json({"html": await asyncio.to_thread(_drawn_so_far, services, run, job.text)}) + "\n"
            await job.result()
    except WellreadError as error:
        yield to_json(error_for_a_script(error, services.caller)[1]) + "\n"


def _drawn_so_far(services: UserServices, run: str, text: str) -> str:
    turn = replace(turn_of(services, services.runs.get(run)), text=text)
    return render_part("pending", turn=turn, activity=activity_of(services, turn))


def _refusal(services: UserServices, thread: str, model: str, error: WellreadError, question: str = "") -> Response:
    try:
        UserThreads(services).get(thread)
    except NotFoundError:  # it may have been deleted in another tab, and the question must not be lost
        thread = ""
    return _chat(services, thread, model, status=describe_error(error)[0], question=question, problems=[str(error)])


def _chat(
    services: UserServices,
    thread: str,
    model: str,
    number: int = 1,
    *,
    at: str = "",
    status: int = 200,
    question: str = "",
    problems: Sequence[str] = (),
    done: str = "",
) -> Response:
    threads = UserThreads(services)
    tree = threads.tree(thread) if thread else RunTree([])
    branch = tree.branch(at)
    pagination = paginate(branch[::-1], number, "/", thread=thread, at=at)
    turns = [turn_of(services, services.runs.get(each.name)) for each in reversed(pagination.rows)]
    running = [each for each in turns if each.run.status == "running"]
    followed = [each.run.id for each in running if services.app_state.run_manager.is_advancing(each.run.id)]
    unattended = services.runs.every(status="running", thread=thread) if running else []
    collections, assistant = services.documents.names(), services.shared.assistant.name
    agents = [each for each in services.runs.models() if each not in collections and each != assistant]
    if tied := threads.sources.collection_of(thread) if thread else None:
        collections, agents, model = [tied], [], tied
    asked = services.runs.model_of(branch[-1].name) if branch else ""
    if (model := model or asked) not in (*collections, *agents):
        model = threads.usual_collection() if collections else assistant
    return render_page(
        services,
        "chat",
        status,
        turns=turns,
        versions={each.name: [other.name for other in tree.versions(each)] for each in pagination.rows},
        activities={each.run.id: activity_of(services, each) for each in running},
        followed=followed,
        interrupted={each.id for each in unattended if each.interrupted} - {*followed},
        after=branch[-1].name if branch and branch[-1].id != max(tree.rows) else "",
        pagination=pagination,
        complained_of=services.runs.complained_of() if turns else set(),
        thread=thread,
        title=threads.get(thread).title if thread else "",
        threads=threads.every(THREADS_SHOWN),
        is_limited=bool(thread and threads.sources.ids(thread)),
        sources=threads.sources.chosen(thread) if thread else [],
        attachments=services.documents.attached(thread) if thread else [],
        most_megabytes=services.shared.settings.max_upload_mb,
        collections=collections,
        agents=agents,
        assistant=assistant,
        model=model,
        is_orphaned=asked not in ("", "default", *services.runs.models()),  # that one can be asked before it exists
        once=secrets.token_hex(8),
        question=question,
        problems=problems,
        done=done,
    )
