"""Who is calling and what they may reach. Every request passes `AccessMiddleware`, and then `FairShare`."""

import asyncio
import inspect
import ipaddress
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args
from urllib.parse import parse_qsl, urlsplit
from weakref import WeakValueDictionary

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wellread import telemetry
from wellread.agent.run_store import checked_name
from wellread.errors import WellreadError
from wellread.server.responses import ForbiddenError, NotAuthenticatedError, RequestTooLargeError, TooManyRequestsError
from wellread.server.state import AppState
from wellread.store import keys
from wellread.store.keys import SEPARATOR, Key, sub_user
from wellread.store.traces import digest
from wellread.telemetry import requesting_user

Role = Literal["user", "reviewer", "admin"]
ROLES: tuple[str, ...] = get_args(Role)  # each may do what those before it may
COOKIE = "wellread_session"
SESSION_SECONDS = 30 * 86_400
ACCOUNT_SECONDS = 86_400  # so that someone whom the provider has disabled is out within a day
FORWARDED_USER = ("x-wellread-user", "x-openwebui-user-id")
LONGEST_NAME = 200
UNKNOWN_KEY = "That key is unknown or revoked. Ask an admin for a new one."
# These carry their own proof or none is needed: a signed link, the form that takes a key, and its styles.
OPEN_PREFIXES, OPEN_PATHS = ("/static/", "/cite/"), ("/sign-in", "/sign-in/oidc", "/sign-in/callback")
PROBES = ("/healthz", "/readyz")
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
MOST_FIELDS = 50
MOST_COUNTED = 10_000  # callers whose rate is kept
ROUTE_THREADS = 128  # for routes that block
THREADS_OF_A_USER = 16
STREAMS_OF_A_USER = 64  # each reads the record several times a second


@dataclass(frozen=True)
class Caller:
    user: str
    role: str = "admin"
    collections: tuple[str, ...] | None = None  # None means all
    key: str | None = None  # its id; None on a server that has no keys
    by_cookie: bool = False
    is_forwarded: bool = False

    def has(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: str) -> None:
        if not self.has(role):
            raise ForbiddenError(f"That takes the role {role}, and yours is {self.role}. An admin can change it.")

    def reads(self, collection: str) -> bool:
        return self.collections is None or collection in self.collections


def identify(app_state: AppState, headers: Mapping[str, str], cookie: str | None) -> Caller:
    """The record is asked each time, so a new or revoked key counts at once."""
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    issuer = app_state.services.settings.oidc_issuer
    with app_state.services.database.reading() as connection:
        if app_state.is_loopback and not issuer and not keys.any_exist(connection):
            return Caller("default")
        if scheme.lower() != "bearer":
            if not cookie:
                raise NotAuthenticatedError("This server needs a key. Send it as `Authorization: Bearer KEY`.")
            if not (key := keys.of_session(connection, cookie, partial(session_seconds, issuer=issuer))):
                raise NotAuthenticatedError("The session has ended. Sign in again.")
            return caller_of(key, by_cookie=True)
        if not (key := keys.valid(connection, secret=secret.strip())):
            raise NotAuthenticatedError(UNKNOWN_KEY)
        forwarded = forwarded_in(headers)
        if not key.forwards or not forwarded:
            return caller_of(key)
        member = keys.member(connection, checked_name("The forwarded user", forwarded))
    collections = common_collections(key.collections, member.collections)
    return Caller(member.user, member.role, collections, key.name, is_forwarded=True)


def session_seconds(key: Key, issuer: str | None) -> int:
    """An account's sessions end when its provider is no longer the server's."""
    if not key.email:
        return SESSION_SECONDS
    return ACCOUNT_SECONDS if issuer and key.issuer == issuer.rstrip("/") else 0


def common_collections(*allowed: Sequence[str] | None) -> tuple[str, ...] | None:
    """The collections that every list allows. None means all."""
    limits = [set(each) for each in allowed if each is not None]
    return tuple(sorted(set.intersection(*limits))) if limits else None


def forwarded_in(headers: Mapping[str, str]) -> str | None:
    return next(filter(None, map(headers.get, FORWARDED_USER)), None)


def acting_for(caller: Caller, named: str | None) -> Caller:
    """With no keys, a request may name any user. Under an ordinary key, its names stay under the key's user."""
    if not named or named == caller.user or caller.is_forwarded:
        return caller
    if caller.key is None:
        return replace(caller, user=usable_name(named))
    room = LONGEST_NAME - len(caller.user) - len(SEPARATOR)
    return replace(caller, user=sub_user(caller.user, usable_name(named, room)))


def for_forwarded_user(caller: Caller, headers: Mapping[str, str]) -> Caller:
    """Call it after the rate has been counted under the key's own user. A browser acts as whoever signed in."""
    return caller if caller.by_cookie else acting_for(caller, forwarded_in(headers))


def usable_name(name: str, room: int = LONGEST_NAME) -> str:
    """The protocol allows any text, so one that cannot be a name goes by its digest."""
    is_usable = name.isprintable() and len(name) <= room and SEPARATOR not in name
    return name if is_usable else digest(ascii(name))[:32]


def key_with(app_state: AppState, secret: str) -> Key:
    with app_state.services.database.reading() as connection:
        if not (key := keys.valid(connection, secret=secret.strip())):
            raise NotAuthenticatedError(UNKNOWN_KEY)
    return key


def start_session(app_state: AppState, key: Key, earlier: str | None) -> str:
    """Gives the cookie. The browser's `earlier` one ends, since nobody could sign out of it any more."""
    with app_state.services.database.writing() as connection:
        keys.end_session(connection, earlier or "")
        return keys.start_session(connection, key, SESSION_SECONDS)


def end_session(app_state: AppState, cookie: str) -> None:
    with app_state.services.database.writing() as connection:
        keys.end_session(connection, cookie)


def caller_of(key: Key, *, by_cookie: bool = False) -> Caller:
    return Caller(key.user, key.role, None if key.collections is None else tuple(key.collections), key.name, by_cookie)


def is_loopback(host: str) -> bool:
    address = _as_address(host)
    return host == "localhost" or bool(address and address.is_loopback)


def require_key_or_loopback(caller: Caller, host: str | None) -> None:
    """A proxy in front of a server without keys would otherwise open it to everyone."""
    if caller.key is None and not is_loopback(host or ""):
        raise ForbiddenError(
            "With no keys, this server answers only at a loopback address. Make one there, under Admin."
        )


class AccessMiddleware:
    """Checks Host and Origin, key, rate and size. `on_error` makes the page or the JSON for an error."""

    def __init__(self, app: ASGIApp, app_state: AppState, on_error: Callable[[Request, Exception], Response]) -> None:
        self._app, self._app_state, self._on_error = app, app_state, on_error
        self._settings = app_state.services.settings
        self._public = urlsplit((self._settings.public_url or "").lower())
        self._allowances: dict[tuple[str, str], tuple[float, float]] = {}
        self._pool = ThreadPoolExecutor(2, "wellread-access")  # its own, so that a refusal never queues behind work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        started = time.monotonic()

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
                if scope["path"] not in (*PROBES, "/metrics"):
                    telemetry.took("request", time.monotonic() - started, failed=message["status"] >= 500)
            await send(message)

        request = Request(scope)
        try:
            if scope["path"] not in PROBES:
                receive = await self._admit(request, receive)
        except WellreadError as error:
            await self._on_error(request, error)(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    async def _admit(self, request: Request, receive: Receive) -> Receive:
        path, address = request.scope["path"], request.client.host if request.client else ""
        self._check_host(request)
        self._check_origin(request)
        if path.startswith(OPEN_PREFIXES) or path in OPEN_PATHS:
            self._count(("address", address))
        else:
            try:
                caller = await asyncio.get_running_loop().run_in_executor(
                    self._pool, identify, self._app_state, request.headers, request.cookies.get(COOKIE)
                )
            except NotAuthenticatedError:
                self._count(("address", address))
                if request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
                    await self._keep_form(request, receive)
                raise
            require_key_or_loopback(caller, _host_in(request.headers["host"]))
            self._count(("user", caller.user))
            _check_cross_site(request, caller)
            request.state.caller = caller
        return await self._limited(request, receive)

    async def _keep_form(self, request: Request, receive: Receive) -> None:
        """So that the refusal can give back what was typed."""
        with suppress(ClientDisconnect):
            body = await Request(request.scope, await self._limited(request, receive)).body()
            request.state.fields = parse_qsl("&".join(body.decode("latin-1").split("&", MOST_FIELDS)[:MOST_FIELDS]))

    def _check_host(self, request: Request) -> None:
        """A page of another site can reach this server only under that site's name."""
        host = _host_in(request.headers.get("host", ""))
        named = {self._public.hostname, *(each.lower() for each in self._settings.allowed_hosts)}
        if host and (is_loopback(host) or (_as_address(host) and not self._app_state.is_loopback)):
            return
        if not host or host not in named:
            raise ForbiddenError(
                "This server does not go by that name. Add it to the setting allowed_hosts or public_url."
            )

    def _check_origin(self, request: Request) -> None:
        origin, host = request.headers.get("origin"), request.headers.get("host", "").lower()
        own = (f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}")
        if origin is not None and origin.lower() not in own:
            raise ForbiddenError("A page of another site may not call this server.")

    def _count(self, who: tuple[str, str]) -> None:
        most, now = self._settings.rate_limit, time.monotonic()
        left, then = self._allowances.pop(who, (most, now))
        left = min(most, left + (now - then) * most / 60)
        self._allowances[who] = (left - 1 if left >= 1 else left), now
        if len(self._allowances) > MOST_COUNTED:
            del self._allowances[next(iter(self._allowances))]
        if left < 1:
            raise TooManyRequestsError(
                f"That is more than {most:,} requests a minute. Slow down, or raise the setting rate_limit."
            )

    async def _limited(self, request: Request, receive: Receive) -> Receive:
        """The body is read here, so that one that is too large is refused before any route sees it."""
        is_multipart = request.headers.get("content-type", "").startswith("multipart/")
        is_upload = is_multipart and "caller" in request.scope.get("state", {})
        setting = (
            "max_upload_mb"
            if is_upload and request.scope["path"].endswith(("/documents", "/uploads"))
            else "max_body_mb"
        )
        megabytes = getattr(self._settings, setting)
        declared = request.headers.get("content-length", "")
        size, held = 0, list[Message]()
        while not held or held[-1].get("more_body"):
            if max(size, int(declared[:15]) if declared.isdecimal() else 0) > megabytes * 1_000_000:
                break
            held.append(await receive())
            size += len(held[-1].get("body", b""))
        if not held or size > megabytes * 1_000_000:
            raise RequestTooLargeError(
                f"The request is larger than {megabytes} MB. Send less, or raise the setting {setting}."
            )
        held.reverse()

        async def replay() -> Message:
            return held.pop() if held else await receive()

        return replay


class FairShare:
    """Limits the threads and event streams that one user's requests take. Use it on the event loop only."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()
        self._streams = Counter[str]()

    async def dependency(self, request: Request) -> AsyncIterator[None]:
        """For every route. A request over its user's share of the threads waits for that user's earlier ones."""
        caller = getattr(request.state, "caller", None)
        if caller and not inspect.iscoroutinefunction(request.scope["endpoint"]):
            async with self._queue(caller.user, "routes"):
                yield
        elif caller and request.scope["path"].endswith("/events"):
            async with self._stream(caller.user):
                yield
        else:
            yield

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """It runs inside `AccessMiddleware`, which says who is calling. MCP's route takes no dependency."""

        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            caller = scope.get("state", {}).get("caller")
            requesting_user.set(caller.user if caller else "")
            if caller and scope["path"] == "/mcp" and scope["method"] == "POST":
                async with self._queue(caller.user, "mcp"):
                    await app(scope, receive, send)
            else:
                await app(scope, receive, send)

        return call

    def _queue(self, user: str, kind: str) -> asyncio.Semaphore:
        return self._queues.setdefault((user, kind), asyncio.Semaphore(THREADS_OF_A_USER))

    @asynccontextmanager
    async def _stream(self, user: str) -> AsyncIterator[None]:
        if self._streams[user] >= STREAMS_OF_A_USER:
            raise TooManyRequestsError(f"You have {STREAMS_OF_A_USER} event streams open already. Close some.")
        self._streams[user] += 1
        try:
            yield
        finally:
            self._streams -= Counter([user])


def _check_cross_site(request: Request, caller: Caller) -> None:
    """A browser sends the cookie by itself, so a change needs its word that our own page asked."""
    site = request.headers.get("sec-fetch-site")
    is_ours = site == "same-origin" or (site is None and ("origin" in request.headers or not caller.by_cookie))
    if request.method not in ("GET", "HEAD") and not is_ours and (caller.by_cookie or caller.key is None):
        raise ForbiddenError("A page of another site may not change anything here.")


def _host_in(header: str) -> str | None:
    try:
        return None if any(mark in header for mark in "/@\\?#") else urlsplit(f"//{header}").hostname
    except ValueError:
        return None


def _as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
