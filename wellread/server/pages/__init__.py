"""The web pages: mounting each area's routes, and those of no area: errors and static files."""

from http import HTTPStatus
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response

from wellread.errors import WellreadError
from wellread.llm.messages import Json as Json
from wellread.server.dependencies import ServicesDep as ServicesDep
from wellread.server.dependencies import get_app_state as get_app_state
from wellread.server.pages import (
    admin,
    chat,
    collections,
    documents,
    memories,
    reference,
    runs,
    sign_in,
    sources,
    threads,
)
from wellread.server.pages.rendering import (
    ASSET_TYPES,
    ASSETS,
    PAGE_USER,
    address,
    bare_page,
    load_templates,
    local,
    see_other,
)
from wellread.server.pages.rendering import ShortText as ShortText
from wellread.server.pages.rendering import render_page as render_page
from wellread.server.responses import NotAuthenticatedError, describe_error

_TITLES = {
    400: "That did not work",
    401: "You are not signed in",
    403: "That is not allowed",
    404: "Nothing is here",
    405: "Nothing is here",
    409: "That cannot be done now",
    413: "That is too large",
    429: "A limit has been reached",
}
# A refusal gives back each field but these, which are secret or were not typed.
_NOT_TYPED = {
    "ids",
    "replaces",
    "shown",
    PAGE_USER,
    "key",
    "next",
    "once",
    "thread",
    "model",
    "call",
    "back",
    "seen",
    "outcome",
    "what",
    "kind",
}
_NOT_TYPED |= {"after", "instead", "run", "source", "learned", "lift", "document"}
router = APIRouter()


class OtherUserError(WellreadError):
    """The page was drawn for another user than the one who is now signed in."""


def mount(app: FastAPI) -> None:
    load_templates()
    areas = (
        chat,
        threads,
        runs,
        sources,
        documents,
        collections,
        memories,
        admin,
        sign_in,
        reference,
    )
    for area in (*(each.router for each in areas), router):
        app.include_router(area, include_in_schema=False, dependencies=[Depends(check_page_user)])


def error_page(request: Request, error: Exception) -> Response:
    """The middleware calls this on the event loop, so it reads nothing."""
    if isinstance(error, NotAuthenticatedError) and request.method in ("GET", "HEAD"):
        path, query = quote(request.scope["path"], errors="replace"), request.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return see_other(address("/sign-in", next=None if wanted == "/" else wanted))
    status, body = describe_error(error)
    message = body["error"]["message"]
    if isinstance(error, NotAuthenticatedError):
        message = "Your session has ended, so nothing was changed."
    elif message in (HTTPStatus.NOT_FOUND.phrase, HTTPStatus.METHOD_NOT_ALLOWED.phrase):
        message = "There is no page at this address."
    is_other = isinstance(error, OtherUserError)
    state = request.scope.get("state", {})
    response = bare_page(
        "error",
        status,
        state.get("caller"),
        code=status,
        title="Someone else is signed in" if is_other else _TITLES.get(status, "Something went wrong"),
        message=message,
        typed=[(name, text) for name, text in state.get("fields", ()) if text.strip() and name not in _NOT_TYPED],
        needs_sign_in=status == 401 or is_other,
        back=_came_from(request),
    )
    response.headers.update(getattr(error, "headers", None) or {})
    return response


async def check_page_user(request: Request) -> None:
    """All tabs share one cookie, so each form says whom its page was drawn for."""
    fields = await request.form() if request.method == "POST" else request.query_params
    caller, drawn_for = getattr(request.state, "caller", None), fields.get(PAGE_USER)
    is_other = caller and drawn_for not in (None, caller.user)
    if request.method == "POST" or is_other:
        request.state.fields = [(name, value) for name, value in fields.multi_items() if isinstance(value, str)]
    if caller and is_other:
        raise OtherUserError(
            f"This page was opened by {drawn_for}, but {caller.user} is signed in now, so nothing was done. "
            f"Sign in as {drawn_for} again, or open the page anew to go on as {caller.user}."
        )


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    kind = ASSET_TYPES.get(name.rpartition(".")[2])
    if name not in ASSETS or not kind:
        raise HTTPException(404)
    return Response(ASSETS[name], media_type=kind, headers={"cache-control": "public, max-age=604800"})


def _came_from(request: Request) -> str:
    try:
        referrer = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return local(f"{referrer.path}?{referrer.query}".removesuffix("?"))
