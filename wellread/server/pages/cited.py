"""The page that a citation's link opens."""

from dataclasses import fields

from fastapi import APIRouter, Request, Response

from wellread.results import Passage
from wellread.server import citations
from wellread.server.doors import hub_of
from wellread.server.pages.rendering import bare_page

router = APIRouter()


@router.get("/cite/{token}")
def show_citation(request: Request, token: str) -> Response:
    cited = citations.opened(hub_of(request), token)
    citation, around = cited.citation, cited.around
    passage = Passage(**{each.name: getattr(citation, each.name) for each in fields(Passage)})
    alike = [at for at, each in enumerate(around) if each.text == citation.text]
    place = next((at for at in alike if around[at].lines == citation.lines), alike[0] if alike else 0)
    has_changed = citation.path is not None and not around
    return bare_page("cited", citation=citation, passages=around or [passage], place=place, has_changed=has_changed)
