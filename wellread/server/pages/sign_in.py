"""Signing in, with a key or through OpenID Connect, signing out, and the page of one's own keys."""

import asyncio

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from itsdangerous import BadData

from wellread.errors import WellreadError
from wellread.server.access import ACCOUNT_SECONDS, COOKIE, SESSION_SECONDS, end_session, key_with, start_session
from wellread.server.administration import own_keys
from wellread.server.dependencies import ServicesDep, get_app_state
from wellread.server.oidc import OidcClient
from wellread.server.pages.rendering import ShortText, address, bare_page, local, render_page, see_other
from wellread.server.responses import NotAuthenticatedError, describe_error
from wellread.store.keys import Key

router = APIRouter()
FLOW_COOKIE, FLOW_SECONDS = "wellread_sign_in", 900  # ties the provider's reply to the browser that asked
CALLBACK = "/sign-in/callback"


@router.get("/sign-in")
def show_sign_in(request: Request, next: str = "/") -> Response:
    return _sign_in_page(request, next)


@router.post("/sign-in")
def sign_in(request: Request, key: ShortText = "", next: ShortText = "/") -> Response:
    try:
        return with_session(see_other(next), request, key_with(get_app_state(request), key))
    except NotAuthenticatedError as error:
        return _sign_in_page(request, next, error)


@router.get("/sign-in/oidc")
async def go_to_provider(request: Request, next: str = "/") -> Response:
    try:
        url, flow = await _provider(request).begin(_own_address(request) + CALLBACK)
    except WellreadError as error:
        return _sign_in_page(request, next, error)
    response = RedirectResponse(url, 303)
    cookie = get_app_state(request).signer(FLOW_COOKIE).dumps(flow | {"next": local(next[:1500])})
    response.set_cookie(FLOW_COOKIE, cookie, FLOW_SECONDS, path=CALLBACK, httponly=True, secure=_is_https(request))
    return response


@router.get(CALLBACK)
async def return_from_provider(request: Request) -> Response:
    provider, signer = _provider(request), get_app_state(request).signer(FLOW_COOKIE)
    try:
        flow = signer.loads(request.cookies.get(FLOW_COOKIE, ""), max_age=FLOW_SECONDS)
    except BadData:
        stale = NotAuthenticatedError("That sign-in took too long, or was not begun in this browser. Try again.")
        return _sign_in_page(request, "/", stale)
    try:
        account = await asyncio.to_thread(provider.admit, await provider.finish(flow, request.query_params))
        response = await asyncio.to_thread(with_session, see_other(flow["next"]), request, account)
    except WellreadError as error:
        response = _sign_in_page(request, flow["next"], error)
    response.delete_cookie(FLOW_COOKIE, path=CALLBACK, httponly=True)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    end_session(get_app_state(request), request.cookies.get(COOKIE, ""))
    response = see_other("/sign-in")
    response.delete_cookie(COOKIE, httponly=True)
    return response


@router.get("/account")
def show_account(services: ServicesDep) -> Response:
    return render_page(services, "account", keys=own_keys(services, marks_seen=True))


def with_session(response: Response, request: Request, key: Key) -> Response:
    cookie = start_session(get_app_state(request), key, request.cookies.get(COOKIE))
    seconds = ACCOUNT_SECONDS if key.email else SESSION_SECONDS
    response.set_cookie(COOKIE, cookie, seconds, httponly=True, samesite="lax", secure=_is_https(request))
    return response


def _sign_in_page(request: Request, next: str, error: WellreadError | None = None) -> Response:
    oidc: OidcClient | None = request.app.state.oidc
    return bare_page(
        "sign_in",
        describe_error(error)[0] if error else 200,
        next=local(next),
        problems=[str(error)] if error else [],
        provider=oidc and oidc.host,
        # At the address that the provider sends people back to, since a cookie is only for its own host.
        provider_link=_own_address(request) + address("/sign-in/oidc", next=local(next)),
    )


def _provider(request: Request) -> OidcClient:
    oidc: OidcClient | None = request.app.state.oidc
    if not oidc:
        raise HTTPException(404)
    return oidc


def _own_address(request: Request) -> str:
    public = get_app_state(request).services.settings.public_url
    return (public or f"{request.scope['scheme']}://{request.headers['host']}").rstrip("/")


def _is_https(request: Request) -> bool:
    """Behind a proxy that ends TLS, the checked Origin tells the browser's scheme. After a link, `public_url` does."""
    origin = _own_address(request) if request.method == "GET" else request.headers.get("origin", "")
    return request.scope["scheme"] == "https" or origin.startswith("https://")
