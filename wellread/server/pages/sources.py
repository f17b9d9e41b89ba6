"""The viewer: what a citation opens, and a document's own page."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from wellread.errors import NotFoundError
from wellread.ingest import originals
from wellread.ingest.page_images import MEDIA_TYPE
from wellread.paths import ATTACHED
from wellread.server import citations, viewer
from wellread.server.access import COOKIE, Caller, identify, require_key_or_loopback
from wellread.server.api.sources import download
from wellread.server.citations import CitedResult, CitedSource
from wellread.server.dependencies import ServicesDep, get_app_state
from wellread.server.pages.rendering import PageNumber, address, bare_page, render_page
from wellread.server.responses import ForbiddenError

router = APIRouter()
ONLY_THE_PASSAGE = "This link shows only what was cited. For the whole document, sign in and look under Documents."


@router.get("/cite/{token}")
def show_citation(request: Request, token: str, page: Annotated[int | None, Query(ge=1, le=10**6)] = None) -> Response:
    cited, here = _opened(request, token), address("/cite", token)
    if isinstance(cited, CitedResult):
        return bare_page("computed", **vars(cited), files=cited.citation.files[: citations.MOST_FILES])
    view = cited.document and viewer.view_of(get_app_state(request).services.ingester, cited.document, page, cited)
    return bare_page("cited", cited=cited, citation=cited.citation, view=view, here=here)


@router.get("/cite/{token}/pages/{number}")
def get_cited_page(request: Request, token: str, number: Annotated[int, Path(ge=1, le=10**6)]) -> Response:
    cited, ingester = _opened(request, token), get_app_state(request).services.ingester
    if isinstance(cited, CitedResult) or not cited.document:
        raise NotFoundError("This source has no pages.")
    if not cited.opens_document:
        is_cited = cited.is_a_whole_page and number == (cited.citation.page or 1)
        if not is_cited or not viewer.has_image(ingester, cited.document, cited.citation):
            raise ForbiddenError(ONLY_THE_PASSAGE)
    return Response(originals.image_of(ingester, cited.document, number), media_type=MEDIA_TYPE)


@router.get("/cite/{token}/original")
def get_cited_original(request: Request, token: str) -> Response:
    cited = _opened(request, token)
    if isinstance(cited, CitedResult) or not cited.document:
        raise NotFoundError("This source is not a file.")
    if not cited.opens_document:
        raise ForbiddenError(ONLY_THE_PASSAGE)
    return download(get_app_state(request).services.ingester, cited.document)


@router.get("/documents/{id}")
def show_document(services: ServicesDep, id: int, page: PageNumber = 1, done: str = "") -> Response:
    view = viewer.view_of(services.shared.ingester, services.documents.row(id), page)
    document = services.documents.read(id)[0]
    is_attached = document.path.startswith(ATTACHED)
    return render_page(services, "document", done=done, document=document, view=view, is_attached=is_attached)


def _opened(request: Request, token: str) -> CitedSource | CitedResult:
    def signed_in() -> Caller:
        """The middleware lets every link pass, since only the link tells whether it needs a sign-in."""
        caller: Caller = identify(get_app_state(request), request.headers, request.cookies.get(COOKIE))
        require_key_or_loopback(caller, request.url.hostname)
        request.state.caller = caller  # so that a refusal says who is signed in, and offers to sign out
        return caller

    return citations.open_link(get_app_state(request), token, signed_in)
