"""The pages that list, rename, export and delete conversations, and choose one's sources."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response

from wellread.server.api.threads import ExportFormat, ThreadsDep, export_response
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import (
    PageNumber,
    ShortText,
    address,
    paginate,
    render_page,
    rows_needed,
    see_other,
)

router = APIRouter(prefix="/conversations")
Words = Annotated[str, Query(max_length=500)]
CHOICES_SHOWN = 200


@router.get("")
def show_threads(services: ServicesDep, threads: ThreadsDep, query: Words = "", page: PageNumber = 1) -> Response:
    pagination = paginate(threads.every(rows_needed(page), query), page, "/conversations", query=query)
    return render_page(services, "threads", pagination=pagination, query=query)


@router.post("/rename")
def rename(threads: ThreadsDep, thread: ShortText, title: ShortText = "") -> Response:
    return see_other(address("/", thread=threads.rename(thread, title).id))


@router.get("/export")
def export(threads: ThreadsDep, thread: str, format: ExportFormat) -> Response:
    return export_response(threads, thread, format)


@router.get("/delete")
def confirm_deletion(services: ServicesDep, threads: ThreadsDep, thread: str) -> Response:
    summary, learned = threads.get(thread), threads.learned(thread)
    attachments = services.documents.attached(thread)
    return render_page(services, "delete_thread", thread=summary, learned=learned, attachments=attachments)


@router.post("/delete")
async def delete(
    threads: ThreadsDep, thread: ShortText, learned: Annotated[Literal["keep", "erase"], Form()]
) -> Response:
    await threads.erase(thread, keeps_learned=learned == "keep")
    return see_other(address("/", done="thread deleted"))


@router.get("/sources")
def show_sources(
    services: ServicesDep,
    threads: ThreadsDep,
    thread: str = "",
    collection: str = "",
    query: Words | None = None,
    source: Annotated[tuple[str, ...], Query()] = (),
) -> Response:
    """Filtering sends what is ticked so far as `source`."""
    tied = threads.sources.collection_of(threads.get(thread).id) if thread else None
    collection = services.documents.chosen(tied or (collection if collection in services.documents.names() else None))
    ticked = {*(threads.sources.ids(thread) if thread and query is None else source)}
    words, every = (query or "").casefold().split(), threads.sources.choices(collection)
    fitting = [each for each in every if all(word in each.name.casefold() for word in words)]
    first = {each.id for each in sorted(fitting, key=lambda each: each.name.count("/"))[:CHOICES_SHOWN]}
    return render_page(
        services,
        "thread_sources",
        thread=thread,
        collection=collection,
        query=query or "",
        choices=[each for each in every if each.id in ticked or each.id in first],
        ticked=ticked,
        left_out=len({each.id for each in fitting} - first - ticked),
    )


@router.post("/sources")
def choose_sources(
    services: ServicesDep,
    threads: ThreadsDep,
    collection: ShortText,
    thread: ShortText = "",
    source: Annotated[tuple[str, ...], Form()] = (),
    lift: ShortText = "",
) -> Response:
    chosen = () if lift else source
    name = threads.limit(thread, collection, chosen) if thread or chosen else ""
    return see_other(f"{address('/', thread=name, model=services.documents.chosen(collection))}#latest")
