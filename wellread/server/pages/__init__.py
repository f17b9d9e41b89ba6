"""The web pages."""

from http import HTTPStatus
from urllib.parse import quote, urlsplit

from fastapi import Depends, FastAPI, Request, Response

from wellread.server.access import Unknown
from wellread.server.pages import assets, chat, cited, documents, memories, reference, review, runs, sessions
from wellread.server.pages.addresses import address, local, see_other
from wellread.server.pages.rendering import PAGE_USER, bare_page, load_templates
from wellread.server.replies import described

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
_NOT_TYPED = {PAGE_USER, "key", "next", "once", "thread", "model", "call", "back", "seen", "outcome", "what", "kind"}


def mount(app: FastAPI) -> None:
    load_templates()
    for part in (assets, chat, cited, documents, memories, reference, review, runs, sessions):
        app.include_router(part.router, include_in_schema=False, dependencies=[Depends(sessions.check_page_user)])


def refusal(request: Request, error: Exception) -> Response:
    """The gate calls this on the event loop, so it reads nothing."""
    if isinstance(error, Unknown) and request.method in ("GET", "HEAD"):
        path, query = quote(request.scope["path"], errors="replace"), request.scope["query_string"].decode("latin-1")
        return see_other(address("/sign-in", next=f"{path}?{query}" if query else None if path == "/" else path))
    status, body = described(error)
    message = body["error"]["message"]
    if isinstance(error, Unknown):
        message = "Your session has ended, so nothing was changed."
    elif message in (HTTPStatus.NOT_FOUND.phrase, HTTPStatus.METHOD_NOT_ALLOWED.phrase):
        message = "There is no page at this address."
    is_other = isinstance(error, sessions.OtherUser)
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


def _came_from(request: Request) -> str:
    try:
        referrer = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return local(f"{referrer.path}?{referrer.query}".removesuffix("?"))
