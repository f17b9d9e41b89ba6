"""Collections, documents, uploads, ingests and search."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from wellread.errors import UsageError
from wellread.results import CollectionStatus, Passage, RemoveReport, SearchResult
from wellread.retrieval.filters import Filter
from wellread.server.dependencies import PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.ingests import IngestJob
from wellread.server.responses import json_response
from wellread.server.user_documents import DocumentInfo, Order
from wellread.server.user_uploads import RemovedFile, UploadInfo

router = APIRouter(tags=["documents"])


class SearchBody(RequestBody):
    query: str
    k: Annotated[int, Field(ge=1, le=100)] = 10
    mode: Literal["bm25", "dense", "hybrid", "rerank"] = "rerank"
    collection: str | None = None
    type: list[str] = []
    tag: list[str] = []
    since: str | None = None
    until: str | None = None


class IngestBody(RequestBody):
    paths: list[str] = []
    collection: str | None = None
    allow_mass_delete: bool = False


class RemoveBody(RequestBody):
    ids: Annotated[list[int], Field(min_length=1, max_length=500)]
    purge: bool = False


@router.get("/collections", response_model=list_model("collections", CollectionStatus, paged=False))
def list_collections(services: ServicesDep) -> Response:
    """`unfinished` is true while any ingest, also one from the command line, has files left to read."""
    return json_response({"collections": services.documents.collections()})


@router.get("/documents", response_model=list_model("documents", DocumentInfo))
def list_documents(
    services: ServicesDep, page: PagingDep, collection: str | None = None, q: str = "", sort: Order = "path"
) -> Response:
    """`q` keeps those that have each of its words in their name, their title or their uploader's name."""
    listed = page.of("documents", services.documents.every(collection, q, sort))
    shown = services.documents.without_paths(listed["documents"], services.documents.listed(collection))
    return json_response(listed | {"documents": shown})


@router.post("/documents", response_model=DocumentInfo, status_code=201)
def upload_document(
    services: ServicesDep,
    file: UploadFile,
    collection: str | None = None,
    replace: bool = True,
    replaces: int | None = None,
) -> Response:
    """It can be searched when this returns. It replaces your own upload of that name, and `warnings` then says so.

    With `replace=false` both are kept, and this one gets a number in its name. `replaces` is the id of a document
    that is removed once this one has been read: your own upload, or for an admin any.
    """
    name, data = file.filename or "", file.file.read()
    return json_response(services.documents.upload(name, data, collection, overwrites=replace, replaces=replaces), 201)


@router.post("/documents/remove", response_model=RemoveReport)
def remove_documents(services: ServicesDep, body: RemoveBody) -> Response:
    """Several of one collection. If you may not remove one of them, none is removed."""
    return json_response(services.documents.remove_all(body.ids, purge=body.purge))


@router.get("/documents/{id}", response_model=DocumentInfo)
def get_document(services: ServicesDep, id: int) -> Response:
    document = services.documents.read(id)[0]
    return json_response(services.documents.without_paths(document, document.collection))


@router.get("/documents/{id}/chunks", response_model=list_model("chunks", Passage))
def list_chunks(services: ServicesDep, page: PagingDep, id: int) -> Response:
    """What was read from it, in order."""
    document, chunks = services.documents.shown(id)
    return json_response(page.of("chunks", services.documents.without_paths(chunks, document.collection)))


@router.delete("/documents/{id}", response_model=RemoveReport)
def remove_document(services: ServicesDep, id: int, purge: bool = False) -> Response:
    """Your own upload, or for an admin any document. `purge` also erases it from runs, and takes an admin."""
    return json_response(services.documents.remove(id, purge=purge))


@router.post("/uploads", response_model=list_model("queued", UploadInfo, paged=False), status_code=202)
def queue_uploads(
    services: ServicesDep,
    files: list[UploadFile],
    collection: str | None = None,
    replace: bool = False,
    replaces: int | None = None,
) -> Response:
    """The files are read in the background, also after a restart. A file's name may have folders, which are kept.

    `replace` and `replaces` are as for POST /api/documents, but a file with no text replaces nothing.
    """
    if replaces is not None and len(files) > 1:
        raise UsageError("Send one file to replace a document.")
    read = ((each.filename or "", each.file.read()) for each in files)
    return json_response({"queued": services.uploads.add(read, collection, overwrites=replace, replaces=replaces)}, 202)


@router.get("/uploads", response_model=list_model("uploads", UploadInfo))
def list_uploads(services: ServicesDep, page: PagingDep, collection: str | None = None) -> Response:
    """Yours, oldest first, until you dismiss them. An admin also gets other people's, until they have been read."""
    return json_response(page.of("uploads", services.uploads.every(collection)))


@router.get("/uploads/{id}", response_model=UploadInfo)
def get_upload(services: ServicesDep, id: int) -> Response:
    return json_response(services.uploads.get(id))


@router.post("/uploads/{id}/stop", response_model=UploadInfo)
def stop_upload(services: ServicesDep, id: int) -> Response:
    """One that is waiting or being read. Nothing of it reaches search."""
    return json_response(services.uploads.stop(id))


@router.post("/uploads/{id}/retry", response_model=UploadInfo)
def retry_upload(services: ServicesDep, id: int) -> Response:
    """One that is `retryable`."""
    return json_response(services.uploads.retry(id))


@router.delete("/uploads/{id}", status_code=204)
def dismiss_upload(services: ServicesDep, id: int) -> Response:
    """It leaves the list, and is not read if it has not been yet. Its document stays."""
    services.uploads.dismiss(id)
    return Response(status_code=204)


@router.get("/removed", response_model=list_model("removed", RemovedFile))
def list_removed(services: ServicesDep, page: PagingDep, collection: str | None = None) -> Response:
    """Your own removed uploads. An admin gets everyone's, and the removed files and folders of the server."""
    return json_response(page.of("removed", services.uploads.removed(collection)))


@router.post("/removed/{id}/restore", response_model=RemovedFile, status_code=202)
def restore_removed(services: ServicesDep, id: str) -> Response:
    """An upload joins the queue again. For a file of the server, an ingest begins."""
    return json_response(services.uploads.bring_back(id), 202)


@router.delete("/removed/{id}", status_code=204)
def erase_removed(services: ServicesDep, id: str) -> Response:
    """Deletes the kept copy of an upload. For an admin it is a purge, which also erases its text from runs."""
    services.uploads.erase(id)
    return Response(status_code=204)


@router.post("/ingests", response_model=IngestJob, status_code=202)
def start_ingest(services: ServicesDep, body: IngestBody) -> Response:
    """For an admin: sync folders of the server. With no paths, those that were ingested before."""
    begun = services.documents.ingest(body.paths, body.collection, allow_mass_delete=body.allow_mass_delete)
    return json_response(begun, 202)


@router.get("/ingests", response_model=list_model("ingests", IngestJob))
def list_ingests(services: ServicesDep, page: PagingDep) -> Response:
    """Those that this server began since its start, newest first."""
    return json_response(page.of("ingests", services.documents.ingests()))


@router.get("/ingests/{id}", response_model=IngestJob)
def get_ingest(services: ServicesDep, id: str) -> Response:
    return json_response(services.documents.ingest_named(id))


@router.post("/ingests/{id}/stop", response_model=IngestJob, status_code=202)
def stop_ingest(services: ServicesDep, id: str) -> Response:
    """For an admin. It ends a moment later. What it has read stays, and the next ingest goes on from there."""
    return json_response(services.documents.stop_ingest(id), 202)


@router.post("/search", response_model=SearchResult)
def search(services: ServicesDep, body: SearchBody) -> Response:
    """It has no filter by path, which would tell what files the server has."""
    where = Filter(type=body.type, tag=body.tag, since=body.since, until=body.until)
    found = services.documents.search(body.query, body.k, mode=body.mode, collection=body.collection, where=where)
    return json_response(services.documents.without_paths(found, services.documents.chosen(body.collection)))
