"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from wellread.server.access import COOKIE, SESSION_SECONDS, end_session, start_session
from wellread.server.dependencies import get_app_state
from wellread.server.pages.rendering import (
    ShortText,
    bare_page,
    local,
    see_other,
)
from wellread.server.responses import NotAuthenticatedError

router = APIRouter()


@router.get("/sign-in")
def show_sign_in(next: str = "/") -> Response:
    return bare_page("sign_in", next=local(next))


@router.post("/sign-in")
def sign_in(request: Request, key: ShortText = "", next: ShortText = "/") -> Response:
    try:
        cookie = start_session(get_app_state(request), key, request.cookies.get(COOKIE))
    except NotAuthenticatedError as error:
        return bare_page("sign_in", 401, next=local(next), problems=[str(error)])
    # Behind a proxy that ends TLS, only the Origin, which the middleware has checked, tells the browser's scheme.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https://")
    response = see_other(next)
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    end_session(get_app_state(request), request.cookies.get(COOKIE, ""))
    response = see_other("/sign-in")
    response.delete_cookie(COOKIE, httponly=True)
    return response
