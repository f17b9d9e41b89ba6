"""A document's original file and its pages, and where a citation stands in it now."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Path, Response

from wellread.decoding import clean
from wellread.ingest import originals
from wellread.ingest.ingester import Ingester
from wellread.ingest.page_images import MEDIA_TYPE, PageLayout
from wellread.results import Citation
from wellread.server import citations, viewer
from wellread.server.dependencies import ServicesDep
from wellread.server.responses import json_response
from wellread.store.documents import DocumentRow

router = APIRouter(tags=["sources"])
_BYTES = "application/octet-stream"


@dataclass(frozen=True)
class CitationPlace:
    """`document` is null for a memory or a computed result. `layout` is null where the page has no image.

    With `has_changed`, the quoted words are gone, and `citation` has the closest ones of the new version.
    """

    citation: Citation
    document: int | None = None
    layout: PageLayout | None = None
    has_changed: bool = False


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/documents/{id}/original", **_gives(_BYTES))
def get_original(services: ServicesDep, id: int) -> Response:
    """The bytes that were read. 404 if they were not kept, and 409 if the file has changed or holds secrets."""
    return download(services.shared.ingester, services.documents.row(id))


@router.get("/documents/{id}/pages/{number}", **_gives(MEDIA_TYPE))
def get_page_image(services: ServicesDep, id: int, number: Annotated[int, Path(ge=1, le=10**6)]) -> Response:
    """A page of a PDF, or a picture, as an image."""
    image = originals.image_of(services.shared.ingester, services.documents.row(id), number)
    return Response(image, media_type=MEDIA_TYPE)


@router.get("/runs/{id}/citations/{n}", response_model=CitationPlace)
def get_citation(services: ServicesDep, id: str, n: int) -> Response:
    """The citation under its file's present name, and the rectangles of its words on the page's image.

    With `n` as -1, -2 and so on, the nearest passages of a declined answer.
    """
    run = services.runs.get(id)
    cited = citations.open_citation(services.app_state, services.caller, run.id, n)
    citation = services.documents.without_paths(cited.citation, run.collection)
    if isinstance(cited, citations.CitedResult) or not cited.document:
        return json_response(CitationPlace(citation))
    layout = viewer.view_of(services.shared.ingester, cited.document, None, cited).layout
    return json_response(CitationPlace(citation, cited.document.id, layout, cited.has_changed))


def download(ingester: Ingester, row: DocumentRow) -> Response:
    """As an attachment of no type that a browser runs, and in a sandbox in case one does."""
    name = "".join(each if each.isprintable() else "_" for each in os.path.basename(clean(row.path)))
    plain = re.sub(r"[^\w .()-]", "_", name, flags=re.ASCII)
    headers = {
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}",
        "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    }
    return Response(originals.bytes_of(ingester, row), headers=headers, media_type=_BYTES)
