"""Collections, documents, ingests and search."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from wellread.errors import NotFoundError
from wellread.results import CollectionStatus, Passage, RemoveReport, SearchResult
from wellread.retrieval.filters import Filter
from wellread.server.api.shapes import Body, listing
from wellread.server.desk.documents import Document
from wellread.server.doors import AtDesk, Paged
from wellread.server.ingests import Ingest
from wellread.server.replies import reply

router = APIRouter(tags=["documents"])


class Search(Body):
    query: str
    k: Annotated[int, Field(ge=1, le=100)] = 10
    mode: Literal["bm25", "dense", "hybrid", "rerank"] = "rerank"
    collection: str | None = None
    type: list[str] = []
    tag: list[str] = []
    since: str | None = None
    until: str | None = None


class NewIngest(Body):
    paths: list[str] = []
    collection: str | None = None


@router.get("/collections", response_model=listing("collections", CollectionStatus, paged=False))
def list_collections(desk: AtDesk) -> Response:
    """`unfinished` is true while any ingest, also one from the command line, has files left to read."""
    return reply({"collections": desk.documents.collections()})


@router.get("/documents", response_model=listing("documents", Document))
def list_documents(desk: AtDesk, page: Paged, collection: str | None = None) -> Response:
    return reply(page.of("documents", desk.documents.every(collection)))


@router.post("/documents", response_model=Document, status_code=201)
def upload_document(desk: AtDesk, file: UploadFile, collection: str | None = None, replace: bool = True) -> Response:
    """It can be searched when this returns. It replaces your own upload of that name, and `warnings` then says so.

    With `replace=false` both are kept, and this one gets a number in its name.
    """
    added = desk.documents.upload(file.filename or "", file.file.read(), collection, may_replace=lambda _: replace)
    return reply(added, 201)


@router.get("/documents/{id}", response_model=Document)
def get_document(desk: AtDesk, id: int) -> Response:
    return reply(desk.documents.read(id)[0])


@router.get("/documents/{id}/chunks", response_model=listing("chunks", Passage))
def list_chunks(desk: AtDesk, page: Paged, id: int) -> Response:
    """What was read from it, in order."""
    return reply(page.of("chunks", desk.documents.read(id)[1]))


@router.delete("/documents/{id}", response_model=RemoveReport)
def remove_document(desk: AtDesk, id: int, purge: bool = False) -> Response:
    """Your own upload, or for an admin any document. `purge` also erases it from runs, and takes an admin."""
    return reply(desk.documents.remove(id, purge=purge))


@router.post("/ingests", response_model=Ingest, status_code=202)
def start_ingest(desk: AtDesk, body: NewIngest) -> Response:
    """For an admin: sync folders of the server. With no paths, those that were ingested before."""
    return reply(desk.documents.ingest(body.paths, body.collection), 202)


@router.get("/ingests", response_model=listing("ingests", Ingest))
def list_ingests(desk: AtDesk, page: Paged) -> Response:
    """Those that this server began since its start, newest first."""
    return reply(page.of("ingests", desk.documents.ingests()))


@router.get("/ingests/{id}", response_model=Ingest)
def get_ingest(desk: AtDesk, id: str) -> Response:
    if found := next((each for each in desk.documents.ingests() if each.id == id), None):
        return reply(found)
    raise NotFoundError("There is no such ingest. A restart forgets them; /api/collections shows what is unfinished.")


@router.post("/search", response_model=SearchResult)
def search(desk: AtDesk, body: Search) -> Response:
    """It has no filter by path, which would tell what files the server has."""
    where = Filter(type=body.type, tag=body.tag, since=body.since, until=body.until)
    return reply(desk.documents.search(body.query, body.k, mode=body.mode, collection=body.collection, where=where))
