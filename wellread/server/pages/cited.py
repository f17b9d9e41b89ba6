"""The page that a citation's link opens."""

from fastapi import APIRouter, Request, Response

from wellread.server import cited_sources
from wellread.server.access import COOKIE, Caller, Forbidden, identify
from wellread.server.doors import hub_of
from wellread.server.gate import is_loopback
from wellread.server.pages.rendering import bare_page

router = APIRouter()


@router.get("/cite/{token}")
def show_citation(request: Request, token: str) -> Response:
    def signed_in() -> Caller:
        """The gate lets every link pass, since only the link tells whether it needs a sign-in."""
        caller: Caller = identify(hub_of(request), request.headers, request.cookies.get(COOKIE))
        if caller.key is None and not is_loopback(request.url.hostname or ""):  # through a proxy
            raise Forbidden("With no keys, this server answers only at a loopback address. Run `wellread keys create`.")
        request.state.caller = caller  # so that a refusal says who is signed in, and offers to sign out
        return caller

    cited = cited_sources.opened(hub_of(request), token, signed_in)
    return bare_page("cited", citation=cited.citation, passages=cited.passages, place=cited.place)
