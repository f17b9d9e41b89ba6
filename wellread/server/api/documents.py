"""Collections, documents, ingests and search."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from wellread.errors import NotFoundError
from wellread.results import CollectionStatus, Passage, RemoveReport, SearchResult
from wellread.retrieval.filters import Filter
from wellread.server.dependencies import PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.ingests import IngestJob
from wellread.server.responses import json_response
from wellread.server.user_documents import DocumentInfo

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


@router.get("/collections", response_model=list_model("collections", CollectionStatus, paged=False))
def list_collections(services: ServicesDep) -> Response:
    """`unfinished` is true while any ingest, also one from the command line, has files left to read."""
    return json_response({"collections": services.documents.collections()})


@router.get("/documents", response_model=list_model("documents", DocumentInfo))
def list_documents(services: ServicesDep, page: PagingDep, collection: str | None = None) -> Response:
    return json_response(page.of("documents", services.documents.every(collection)))


@router.post("/documents", response_model=DocumentInfo, status_code=201)
def upload_document(
    services: ServicesDep, file: UploadFile, collection: str | None = None, replace: bool = True
) -> Response:
    """It can be searched when this returns. It replaces your own upload of that name, and `warnings` then says so.

    With `replace=false` both are kept, and this one gets a number in its name.
    """
    added = services.documents.upload(file.filename or "", file.file.read(), collection, may_replace=lambda _: replace)
    return json_response(added, 201)


@router.get("/documents/{id}", response_model=DocumentInfo)
def get_document(services: ServicesDep, id: int) -> Response:
    return json_response(services.documents.read(id)[0])


@router.get("/documents/{id}/chunks", response_model=list_model("chunks", Passage))
def list_chunks(services: ServicesDep, page: PagingDep, id: int) -> Response:
    """What was read from it, in order."""
    return json_response(page.of("chunks", services.documents.shown(id)[1]))


@router.delete("/documents/{id}", response_model=RemoveReport)
def remove_document(services: ServicesDep, id: int, purge: bool = False) -> Response:
    """Your own upload, or for an admin any document. `purge` also erases it from runs, and takes an admin."""
    return json_response(services.documents.remove(id, purge=purge))


@router.post("/ingests", response_model=IngestJob, status_code=202)
def start_ingest(services: ServicesDep, body: IngestBody) -> Response:
    """For an admin: sync folders of the server. With no paths, those that were ingested before."""
    return json_response(services.documents.ingest(body.paths, body.collection), 202)


@router.get("/ingests", response_model=list_model("ingests", IngestJob))
def list_ingests(services: ServicesDep, page: PagingDep) -> Response:
    """Those that this server began since its start, newest first."""
    return json_response(page.of("ingests", services.documents.ingests()))


@router.get("/ingests/{id}", response_model=IngestJob)
def get_ingest(services: ServicesDep, id: str) -> Response:
    if found := next((each for each in services.documents.ingests() if each.id == id), None):
        return json_response(found)
    raise NotFoundError("There is no such ingest. A restart forgets them; /api/collections shows what is unfinished.")


@router.post("/search", response_model=SearchResult)
def search(services: ServicesDep, body: SearchBody) -> Response:
    """It has no filter by path, which would tell what files the server has."""
    where = Filter(type=body.type, tag=body.tag, since=body.since, until=body.until)
    return json_response(
        services.documents.search(body.query, body.k, mode=body.mode, collection=body.collection, where=where)
    )
