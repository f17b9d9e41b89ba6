"""Signing in and out, and refusing the forms of whoever was signed in before."""

from fastapi import APIRouter, Request, Response

from wellread.errors import WellreadError
from wellread.server.access import COOKIE, SESSION_SECONDS, Unknown, end_session, start_session
from wellread.server.doors import hub_of
from wellread.server.pages.addresses import local, see_other
from wellread.server.pages.forms import Field
from wellread.server.pages.rendering import PAGE_USER, bare_page

router = APIRouter()


class OtherUser(WellreadError):
    """The page was drawn for another user than the one who is now signed in."""


async def check_page_user(request: Request) -> None:
    """All tabs share one cookie, so each form says whom its page was drawn for."""
    fields = await request.form() if request.method == "POST" else request.query_params
    caller, drawn_for = getattr(request.state, "caller", None), fields.get(PAGE_USER)
    is_other = caller and drawn_for not in (None, caller.user)
    if request.method == "POST" or is_other:
        request.state.fields = [(name, value) for name, value in fields.multi_items() if isinstance(value, str)]
    if caller and is_other:
        raise OtherUser(
            f"This page was opened by {drawn_for}, but {caller.user} is signed in now, so nothing was done. "
            f"Sign in as {drawn_for} again, or open the page anew to go on as {caller.user}."
        )


@router.get("/sign-in")
def show_sign_in(next: str = "/") -> Response:
    return bare_page("sign_in", next=local(next))


@router.post("/sign-in")
def sign_in(request: Request, key: Field = "", next: Field = "/") -> Response:
    try:
        cookie = start_session(hub_of(request), key, request.cookies.get(COOKIE))
    except Unknown as error:
        return bare_page("sign_in", 401, next=local(next), problems=[str(error)])
    # Behind a proxy that ends TLS, only the Origin, which the gate has checked, tells the browser's scheme.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https://")
    response = see_other(next)
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    end_session(hub_of(request), request.cookies.get(COOKIE, ""))
    response = see_other("/sign-in")
    response.delete_cookie(COOKIE, httponly=True)
    return response
