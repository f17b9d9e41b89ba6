"""The FastAPI application: its routes, its errors, and the jobs that run in the background while it lives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

import httpx2
from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from wellread import __version__
from wellread.admin.cleanup import TIDY_SECONDS, tidy
from wellread.admin.health import METRICS_TYPE
from wellread.errors import NotFoundError, WellreadError
from wellread.retrieval.encoders import Embedder, Reranker
from wellread.retrieval.presets import chosen_models
from wellread.server import api, chat, openapi, pages
from wellread.server.access import ROUTE_THREADS, AccessMiddleware, FairShare
from wellread.server.dependencies import get_app_state
from wellread.server.oidc import OidcClient
from wellread.server.responses import ParameterError, json_error, json_response
from wellread.server.state import AppState
from wellread.services import Services
from wellread.store import collections, keys, proposals, spaces

DRAIN_SECONDS = 10  # for runs that no request is waiting on
THREADS = 48  # most of them wait for the encoders, or for the record
WITHOUT_V1 = ("/chat/completions", "/models")
FOR_PROGRAMS = ("/api/", "/v1/", "/mcp", "/openapi.json", "/metrics", *WITHOUT_V1)
log = logging.getLogger(__name__)
ANNOUNCED = "last announced proposal"
EXTRACTION_SECONDS, WEBHOOK_SECONDS, BACKOFF_SECONDS = 60, 2, 30
RESUMED_AT_ONCE = 8


def make_app(app_state: AppState, address: str, oidc: OidcClient | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS, "wellread-server"))
        current_default_thread_limiter().total_tokens = ROUTE_THREADS
        await asyncio.to_thread(_load_encoders, app_state.services)
        background_jobs = asyncio.ensure_future(run_background_jobs(app_state, address))
        app_state.upload_queue.start()
        mcp = _McpEndpoint(app_state)
        app.router.routes.append(Route("/mcp", mcp))  # a mount would answer only at /mcp/
        yield
        await mcp.close()
        background_jobs.cancel()
        await asyncio.to_thread(app_state.upload_queue.close)
        await app_state.run_manager.drain(DRAIN_SECONDS)

    shares = FairShare()
    app = FastAPI(
        dependencies=[Depends(shares.dependency)],
        title="Wellread",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.app_state, app.state.oidc = app_state, oidc
    app.add_api_route(
        "/healthz",
        _health,
        response_model=openapi.Liveness,
        tags=["health"],
        summary="200 once it can answer. It needs no key.",
    )
    app.add_api_route("/healthz", _health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route(
        "/readyz",
        _readiness,
        response_model=openapi.Readiness,
        tags=["health"],
        summary="503 while the record fails. It needs no key.",
    )
    app.add_api_route(
        "/metrics",
        _metrics,
        response_class=PlainTextResponse,
        tags=["health"],
        summary="For Prometheus, with an admin's key.",
    )
    for path in WITHOUT_V1:
        app.add_api_route(path, _point_to_v1, methods=["GET", "POST"], include_in_schema=False)
    for router in (chat.router, api.router):
        app.include_router(router)
    pages.mount(app)
    openapi.complete(app)
    for kind in (WellreadError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, error_response)
    app.add_middleware(shares.middleware)
    app.add_middleware(AccessMiddleware, app_state=app_state, on_error=error_response)
    return app


class _McpEndpoint:
    """It loads at the first request, because the SDK would be a quarter of the server's start."""

    def __init__(self, app_state: AppState) -> None:
        self._is_wanted = asyncio.Event()
        self._transport = asyncio.Future[ASGIApp]()
        # The SDK must start and end in one task.
        self._serving: asyncio.Future[Any] = asyncio.ensure_future(self._serve(app_state))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._is_wanted.set()
        await asyncio.wait([self._transport, self._serving], return_when=asyncio.FIRST_COMPLETED)
        if self._serving.done():
            self._serving.result()
        await self._transport.result()(scope, receive, send)

    async def _serve(self, app_state: AppState) -> None:
        await self._is_wanted.wait()
        mcp = await asyncio.to_thread(import_module, "wellread.server.mcp")
        async with mcp.http_transport(app_state) as transport:
            self._transport.set_result(transport)
            await asyncio.Event().wait()

    async def close(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving])


def error_response(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][1:] or first["loc"]))
        remedy = "/api/docs describes each route." if path.startswith(FOR_PROGRAMS) else "Go back, and try again."
        error = ParameterError(name, f"{name}: {first['msg']}. {remedy}")
    return (
        json_error(error) if path.startswith(FOR_PROGRAMS) and path != "/api/docs" else pages.error_page(request, error)
    )


async def run_background_jobs(app_state: AppState, address: str) -> None:
    """Resume interrupted runs, tidy the home, extract queued facts, and send new proposals to the webhook."""
    shared = app_state.services
    tidying = partial(asyncio.to_thread, tidy, shared.database, shared.index_sync, shared.memory_store.index_sync)
    jobs = [resume_runs(app_state), _repeat(tidying, TIDY_SECONDS)]
    if shared.extractor and not shared.extractor.dispatcher:
        jobs.append(_repeat(partial(asyncio.to_thread, _wake_extraction, shared), EXTRACTION_SECONDS))
    if shared.settings.webhook_url:
        jobs.append(_repeat(partial(_announce_under_lock, shared, address), WEBHOOK_SECONDS))
    await asyncio.gather(*jobs)


async def resume_runs(app_state: AppState) -> None:
    room = asyncio.Semaphore(RESUMED_AT_ONCE)

    async def resume(agent: str, run: str) -> None:
        async with room:
            await asyncio.wait([(await app_state.run_manager.advance(app_state.agents[agent], run)).task])

    running = await asyncio.to_thread(app_state.runs.list, status="running", subagents=False)
    await asyncio.gather(
        *(resume(each.agent, each.id) for each in running if each.interrupted and each.agent in app_state.agents)
    )


async def _repeat(job: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await job()
        except WellreadError as error:
            log.warning("%s It is tried again.", error)
            await asyncio.sleep(BACKOFF_SECONDS)
        await asyncio.sleep(seconds)


def _wake_extraction(shared: Services) -> None:
    with shared.database.reading() as connection:
        users = [each.user for each in spaces.every(connection)]
    for user in users:
        if shared.extractor:
            shared.extractor.wake(user, None)


async def _announce_under_lock(shared: Services, address: str) -> None:
    with shared.database.lock("webhook").attempted(0) as is_first:  # of the servers that share the record
        if is_first:
            await _announce(shared, address)


async def _announce(shared: Services, address: str) -> None:
    """At least once each, and without its words, since a channel has more readers than there are reviewers."""

    def unannounced() -> list[proposals.Proposal]:
        with shared.database.reading() as connection:
            last = int(keys.value(connection, ANNOUNCED) or 0)
            return [each for each in proposals.for_reviewers(connection, waiting=True) if each.id > last]

    def mark(id_: int) -> None:
        with shared.database.writing() as connection:
            keys.set_value(connection, ANNOUNCED, str(id_))

    for each in await asyncio.to_thread(unannounced):
        url = f"{(shared.settings.public_url or address).rstrip('/')}/review/{each.name}"
        body = {
            "event": "proposal",
            "id": each.name,
            "kind": each.kind,
            "url": url,
            "text": f"A proposal awaits review: {url}",
        }
        try:
            async with httpx2.AsyncClient(timeout=10) as client:
                status = (await client.post(shared.settings.webhook_url or "", json=body)).status_code
        except httpx2.HTTPError as error:  # its text may hold the address, which is often a secret
            raise WellreadError(f"The webhook was not reached ({type(error).__name__}). Check webhook_url.") from error
        if status >= 300:
            raise WellreadError(f"The webhook answered {status}. Check webhook_url.")
        await asyncio.to_thread(mark, each.id)


async def _health() -> Response:
    return json_response({"status": "ok"})


def _readiness(request: Request) -> Response:
    status, report = get_app_state(request).health.readiness()
    return json_response(report, status)


def _metrics(request: Request) -> Response:
    request.state.caller.require("admin")
    health = get_app_state(request).health
    return Response(health.counters() + health.gauges(), media_type=METRICS_TYPE)


async def _point_to_v1() -> Response:
    raise NotFoundError("The client's base URL lacks /v1. Add that to its end.")


def _load_encoders(shared: Services) -> None:
    with shared.database.reading() as connection:
        used = {(each.embedder, each.reranker) for each in collections.every(connection)}
    usual = chosen_models(shared.settings)
    for embedder, reranker in used or {(usual.embedder, usual.reranker)}:
        Embedder(embedder, shared.settings)
        Reranker(shared.settings.reranker or reranker, shared.settings.device)
