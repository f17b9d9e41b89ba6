"""Documents: listing, reading, uploading, removing, and an admin's ingests."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response, UploadFile

from wellread.errors import UnreadableError, UsageError
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import PageNumber, ShortText, address, paginate, render_page, see_other
from wellread.server.user_services import UserServices

router = APIRouter()


@router.get("/documents")
def show_documents(
    services: ServicesDep,
    collection: str = "",
    q: str = "",
    troubled: bool = False,
    page: PageNumber = 1,
    done: str = "",
) -> Response:
    return _documents(services, collection, q.strip(), troubled, page, done=done)


@router.post("/documents")
def upload(
    services: ServicesDep, files: list[UploadFile], collection: ShortText = "", replace: Annotated[bool, Form()] = False
) -> Response:
    """One file that cannot be read does not stop the others, and none replaces another of the same batch."""
    problems, notes, paths = [], [], set[str]()
    for file in files:
        try:
            added = services.documents.upload(
                file.filename or "",
                file.file.read(),
                collection or None,
                may_replace=lambda path: replace and path not in paths,
            )
        except (UsageError, UnreadableError) as error:
            is_named = not file.filename or file.filename in str(error)
            problems.append(str(error) if is_named else f"{file.filename}: {error}")
        else:
            paths.add(added.path)
            notes += [f"{file.filename}: {each}" for each in added.warnings]
    if not problems and not notes:
        return see_other(address("/documents", collection=collection, done="uploaded"))
    collection = collection if collection in services.documents.names() else ""
    if not problems:
        return _documents(services, collection, notes=notes, done="uploaded")
    if count := len(files) - len(problems):
        problems.append(f"The rest were added: {count:,} of {len(files):,}.")
    return _documents(services, collection, status=400, problems=problems, notes=notes)


@router.post("/documents/ingest")
def ingest(services: ServicesDep, path: ShortText = "", collection: ShortText = "") -> Response:
    try:
        begun = services.documents.ingest([path.strip()] if path.strip() else [], collection.strip() or None)
    except UsageError as error:
        return _documents(
            services, collection if collection in services.documents.names() else "", status=400, problems=[str(error)]
        )
    return see_other(address("/documents", collection=begun.collection))


@router.post("/documents/{id}/remove")
def remove(services: ServicesDep, id: int, purge: Annotated[bool, Form()] = False) -> Response:
    collection = services.documents.read(id)[0].collection
    if problems := [each.reason for each in services.documents.remove(id, purge=purge).problems]:
        return _documents(services, collection, status=409, problems=problems)
    return see_other(address("/documents", collection=collection, done="removed"))


def _documents(
    services: UserServices,
    collection: str,
    query: str = "",
    only_troubled: bool = False,
    number: int = 1,
    *,
    status: int = 200,
    **messages: Any,
) -> Response:
    names = services.documents.names()
    ingests = (
        services.documents.ingests() if services.caller.has("admin") else []
    )  # their reports name the server's folders
    # An ingest makes its collection a moment after it begins, and one that fails may never make it.
    is_coming = collection not in names and any(each.collection == collection for each in ingests)
    collection = collection if is_coming else services.documents.chosen(collection or None)
    every = [] if is_coming else services.documents.every(collection)
    troubled = [each for each in every if each.problems or each.warnings]
    rows = [
        each
        for each in (troubled if only_troubled else every)
        if query.casefold() in f"{each.path}\n{each.title or ''}".casefold()
    ]
    return render_page(
        services,
        "documents",
        status,
        collections=names,
        collection=collection,
        pagination=paginate(rows, number, "/documents", collection=collection, q=query, troubled=only_troubled),
        total=len(every),
        troubled=len(troubled),
        only_troubled=only_troubled,
        query=query,
        ingest=next((each for each in ingests if each.collection == collection), None),
        most_megabytes=services.shared.settings.max_upload_mb,
        **messages,
    )
