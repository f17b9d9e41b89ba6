"""The caller's conversations. `GET /threads/{id}`, which gives one's runs, is with the runs."""

import asyncio
import re
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response, UploadFile
from pydantic import Field

from wellread.results import Receipt
from wellread.server import openapi
from wellread.server.api.runs import USUAL_WAIT, Wait, run_json
from wellread.server.dependencies import PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.responses import json_response
from wellread.server.thread_sources import SourceChoice
from wellread.server.user_documents import DocumentInfo
from wellread.server.user_threads import ExportedThread, ThreadSummary, UserThreads, thread_as_markdown

router = APIRouter(tags=["threads"])
ExportFormat = Literal["json", "markdown"]


async def get_user_threads(services: ServicesDep) -> UserThreads:
    return UserThreads(services)


ThreadsDep = Annotated[UserThreads, Depends(get_user_threads)]


def _existing(threads: ThreadsDep, id: str) -> str:
    return threads.get(id).id


ThreadId = Annotated[str, Depends(_existing)]
Sources = list_model("sources", SourceChoice, paged=False)


class TitleBody(RequestBody):
    title: Annotated[str, Field(description="If it is empty, the first question is the title again.")]


class SourcesBody(RequestBody):
    sources: Annotated[list[str], Field(description="Ids from /api/sources. An empty list lifts the limit.")]
    collection: str | None = None


class RegenerationBody(RequestBody):
    run: Annotated[str, Field(description="The run to replace. It stays as an earlier version.")]
    task: Annotated[str | None, Field(description="The edited question. Without it, the same is asked again.")] = None


def export_response(threads: UserThreads, name: str, format_: ExportFormat) -> Response:
    thread = threads.export(name)
    if format_ == "json":
        response, ending = json_response(thread), "json"
    else:
        response, ending = (
            Response(thread_as_markdown(thread).encode(errors="replace"), media_type="text/markdown"),
            "md",
        )
    stem = "-".join(re.findall(r"\w+", thread.title))[:60] or "conversation"
    response.headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(stem)}.{ending}"
    return response


@router.get("/threads", response_model=list_model("threads", ThreadSummary))
def list_threads(threads: ThreadsDep, page: PagingDep, query: Annotated[str, Query(max_length=500)] = "") -> Response:
    """The one used last comes first. With `query`, those that have all its words in titles, questions or answers."""
    return json_response(page.of("threads", threads.every(page.offset + page.limit + 1, query)))


@router.post("/threads", response_model=ThreadSummary, status_code=201)
def create_thread(threads: ThreadsDep) -> Response:
    """An empty one, so that you can choose sources or attach files before the first question."""
    return json_response(threads.create(), 201)


@router.get("/threads/{id:path}/export", response_model=ExportedThread)
def export_thread(threads: ThreadsDep, name: ThreadId, format: ExportFormat = "json") -> Response:
    """JSON has every version of each question, and Markdown the current ones."""
    return export_response(threads, name, format)


@router.get("/threads/{id:path}/learned", response_model=list_model("learned", str, paged=False))
def list_learned(threads: ThreadsDep, name: ThreadId) -> Response:
    """The facts, statements and rules that memory has from this conversation alone."""
    return json_response({"learned": threads.learned(name)})


@router.post("/threads/{id:path}/regenerate", response_model=openapi.RunReply, status_code=201)
async def regenerate(
    services: ServicesDep, name: ThreadId, body: RegenerationBody, wait: Wait = USUAL_WAIT
) -> Response:
    """Answer a question again, or an edited one in its place. The reply is as from `POST /api/runs`."""
    job = await UserThreads(services).regenerate(name, body.run, body.task)
    is_done = wait and (await asyncio.wait([job.task], timeout=wait))[0]
    run = await job.result() if is_done else await asyncio.to_thread(services.runs.get, job.run)
    return json_response(await asyncio.to_thread(run_json, services, run), 201)


@router.get("/threads/{id:path}/sources", response_model=Sources)
def list_chosen_sources(threads: ThreadsDep, name: ThreadId) -> Response:
    """The documents and folders that it is limited to."""
    return json_response({"sources": threads.sources.chosen(name)})


@router.put("/threads/{id:path}/sources", response_model=Sources)
def choose_sources(services: ServicesDep, threads: ThreadsDep, name: ThreadId, body: SourcesBody) -> Response:
    """From its next question on, the assistant reads only these and the conversation's attachments."""
    collection = services.documents.chosen(body.collection or threads.sources.collection_of(name))
    threads.sources.choose(name, collection, body.sources)
    return list_chosen_sources(threads, name)


@router.get("/threads/{id:path}/documents", response_model=list_model("attachments", DocumentInfo, paged=False))
def list_attachments(services: ServicesDep, name: ThreadId) -> Response:
    return json_response({"attachments": services.documents.attached(name)})


@router.post("/threads/{id:path}/documents", response_model=DocumentInfo, status_code=201)
def attach_file(threads: ThreadsDep, name: ThreadId, file: UploadFile, collection: str | None = None) -> Response:
    """It is read at once. Only this conversation can find it, and it is erased with the conversation."""
    return json_response(threads.attach(name, file.filename or "", file.file.read(), collection)[1], 201)


@router.delete("/threads/{id:path}/documents/{document}", status_code=204)
def detach_file(threads: ThreadsDep, name: ThreadId, document: str) -> None:
    """Answers that quote it stay."""
    threads.detach(name, document)


@router.patch("/threads/{id:path}", response_model=ThreadSummary)
def rename_thread(threads: ThreadsDep, name: ThreadId, body: TitleBody) -> Response:
    return json_response(threads.rename(name, body.title))


@router.delete("/threads/{id:path}", response_model=Receipt)
async def delete_thread(threads: ThreadsDep, name: ThreadId, keep_learned: bool = False) -> Response:
    """Erase it for good, with its attachments. What was learned there goes too, unless `keep_learned` is true."""
    return json_response(await threads.erase(name, keeps_learned=keep_learned))


@router.get("/sources", response_model=list_model("sources", SourceChoice))
def list_sources(services: ServicesDep, page: PagingDep, collection: str | None = None) -> Response:
    """The documents and folders that a conversation can be limited to."""
    return json_response(page.of("sources", services.runs.sources.choices(services.documents.chosen(collection))))


@router.get("/suggestions", response_model=list_model("questions", str, paged=False))
def suggest_questions(threads: ThreadsDep, collection: str | None = None, thread: str = "") -> Response:
    """A few questions that the collection answers, or the sources that `thread` is limited to. No model is used."""
    return json_response({"questions": threads.suggestions(collection, thread)})
