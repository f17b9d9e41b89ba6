"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from wellread.server.access import COOKIE, SESSION_SECONDS, Unknown, cookie_for
from wellread.server.doors import hub_of
from wellread.server.pages.addresses import local, see_other
from wellread.server.pages.forms import Field
from wellread.server.pages.rendering import bare_page

router = APIRouter()


@router.get("/sign-in")
def show_sign_in(next: str = "/") -> Response:
    return bare_page("sign_in", next=local(next))


@router.post("/sign-in")
def sign_in(request: Request, key: Field = "", next: Field = "/") -> Response:
    try:
        cookie = cookie_for(hub_of(request), key)
    except Unknown as error:
        return bare_page("sign_in", 401, next=local(next), problems=[str(error)])
    # Behind a proxy that ends TLS, only the Origin, which the gate has checked, tells the browser's scheme.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https://")
    response = see_other(next)
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https)
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = see_other("/sign-in")
    response.delete_cookie(COOKIE, httponly=True)
    return response
