"""Documents: listing, reading, uploading, removing, and an admin's ingests."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile

from wellread.errors import UnreadableError, UsageError
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk
from wellread.server.pages import rendering
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import Field, PageNumber
from wellread.server.pages.paging import sheet_of

router = APIRouter(prefix="/documents")


@router.get("")
def show_documents(
    desk: AtDesk, collection: str = "", q: str = "", troubled: bool = False, page: PageNumber = 1, done: str = ""
) -> Response:
    return _documents(desk, collection, q.strip(), troubled, page, done=done)


@router.post("")
def upload(
    desk: AtDesk, files: list[UploadFile], collection: Field = "", replace: Annotated[bool, Form()] = False
) -> Response:
    """One file that cannot be read does not stop the others, and none replaces another of the same batch."""
    problems, notes, paths = [], [], set[str]()
    for file in files:
        try:
            added = desk.documents.upload(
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
    collection = collection if collection in desk.documents.names() else ""
    if not problems:
        return _documents(desk, collection, notes=notes, done="uploaded")
    if count := len(files) - len(problems):
        problems.append(f"The rest were added: {count:,} of {len(files):,}.")
    return _documents(desk, collection, status=400, problems=problems, notes=notes)


@router.post("/ingest")
def ingest(desk: AtDesk, path: Field = "", collection: Field = "") -> Response:
    try:
        begun = desk.documents.ingest([path.strip()] if path.strip() else [], collection.strip() or None)
    except UsageError as error:
        return _documents(
            desk, collection if collection in desk.documents.names() else "", status=400, problems=[str(error)]
        )
    return see_other(address("/documents", collection=begun.collection))


@router.get("/{id}")
def show_document(desk: AtDesk, id: int, page: PageNumber = 1) -> Response:
    document, chunks = desk.documents.read(id)
    return rendering.page(desk, "document", document=document, sheet=sheet_of(chunks, page, address("/documents", id)))


@router.post("/{id}/remove")
def remove(desk: AtDesk, id: int, purge: Annotated[bool, Form()] = False) -> Response:
    collection = desk.documents.read(id)[0].collection
    if problems := [each.reason for each in desk.documents.remove(id, purge=purge).problems]:
        return _documents(desk, collection, status=409, problems=problems)
    return see_other(address("/documents", collection=collection, done="removed"))


def _documents(
    desk: Desk,
    collection: str,
    query: str = "",
    only_troubled: bool = False,
    number: int = 1,
    *,
    status: int = 200,
    problems: Sequence[str] = (),
    notes: Sequence[str] = (),
    done: str = "",
) -> Response:
    names = desk.documents.names()
    ingests = desk.documents.ingests() if desk.caller.has("admin") else []  # their reports name the server's folders
    # An ingest makes its collection a moment after it begins, and one that fails may never make it.
    is_coming = collection not in names and any(each.collection == collection for each in ingests)
    collection = collection if is_coming else desk.documents.chosen(collection or None)
    every = [] if is_coming else desk.documents.every(collection)
    troubled = [each for each in every if each.problems or each.warnings]
    rows = [
        each
        for each in (troubled if only_troubled else every)
        if query.casefold() in f"{each.path}\n{each.title or ''}".casefold()
    ]
    return rendering.page(
        desk,
        "documents",
        status,
        collections=names,
        collection=collection,
        sheet=sheet_of(rows, number, "/documents", collection=collection, q=query, troubled=only_troubled),
        total=len(every),
        troubled=len(troubled),
        only_troubled=only_troubled,
        query=query,
        ingest=next((each for each in ingests if each.collection == collection), None),
        most_megabytes=desk.hub.settings.max_upload_mb,
        problems=problems,
        notes=notes,
        done=done,
    )
