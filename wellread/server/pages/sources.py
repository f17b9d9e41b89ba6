"""The page that a citation opens."""

from fastapi import APIRouter, Request, Response

from wellread.server import citations
from wellread.server.access import COOKIE, Caller, identify, require_key_or_loopback
from wellread.server.dependencies import get_app_state
from wellread.server.pages.rendering import bare_page

router = APIRouter()


@router.get("/cite/{token}")
def show_citation(request: Request, token: str) -> Response:
    def signed_in() -> Caller:
        """The middleware lets every link pass, since only the link tells whether it needs a sign-in."""
        caller: Caller = identify(get_app_state(request), request.headers, request.cookies.get(COOKIE))
        require_key_or_loopback(caller, request.url.hostname)
        request.state.caller = caller  # so that a refusal says who is signed in, and offers to sign out
        return caller

    cited = citations.open_link(get_app_state(request), token, signed_in)
    if isinstance(cited, citations.CitedResult):
        return bare_page("computed", **vars(cited), files=cited.citation.files[: citations.MOST_FILES])
    return bare_page("cited", citation=cited.citation, passages=cited.passages, place=cited.place)
