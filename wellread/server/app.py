"""The application: its routes, its errors, and its start and stop."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from wellread import __version__
from wellread.admin.health import METRICS_TYPE
from wellread.errors import NotFoundError, WellreadError
from wellread.retrieval.encoders import Embedder, Reranker
from wellread.retrieval.presets import chosen_models
from wellread.server import api, fair_share, mcp, pages
from wellread.server.chat import routes as chat
from wellread.server.gate import Gate
from wellread.server.housekeeping import keep_house
from wellread.server.replies import Refused, failure, reply
from wellread.server.state import AppState
from wellread.store import collections

DRAIN_SECONDS = 10  # for runs that no request is waiting on
THREADS = 48  # most of them wait for the encoders, or for the record
WITHOUT_V1 = ("/chat/completions", "/models")
FOR_PROGRAMS = ("/api/", "/v1/", "/mcp", "/openapi.json", "/metrics", *WITHOUT_V1)


def make_app(hub: AppState, address: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS, "wellread-server"))
        current_default_thread_limiter().total_tokens = fair_share.THREADS
        await asyncio.to_thread(_load_encoders, hub)
        chores = asyncio.ensure_future(keep_house(hub, address))
        async with mcp.mounted(app, hub):
            yield
        chores.cancel()
        await hub.work.drain(DRAIN_SECONDS)

    shares = fair_share.FairShare()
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
    app.state.hub = hub
    app.add_api_route("/healthz", _health, tags=["health"], summary="200 once it can answer. It needs no key.")
    app.add_api_route("/healthz", _health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/readyz", _readiness, tags=["health"], summary="503 while the record fails. It needs no key.")
    app.add_api_route("/metrics", _metrics, tags=["health"], summary="For Prometheus, with an admin's key.")
    for path in WITHOUT_V1:
        app.add_api_route(path, _point_to_v1, methods=["GET", "POST"], include_in_schema=False)
    for router in (chat.router, api.router):
        app.include_router(router)
    pages.mount(app)
    for kind in (WellreadError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, refusal)
    app.add_middleware(shares.middleware)
    app.add_middleware(Gate, hub=hub, refusal=refusal)
    return app


def refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][1:] or first["loc"]))
        error = Refused(name, f"{name}: {first['msg']}. /api/docs describes each route.")
    path = request.scope["path"]
    return failure(error) if path.startswith(FOR_PROGRAMS) and path != "/api/docs" else pages.refusal(request, error)


async def _health() -> Response:
    return reply({"status": "ok"})


def _readiness(request: Request) -> Response:
    status, report = request.app.state.hub.health.readiness()
    return reply(report, status)


def _metrics(request: Request) -> Response:
    request.state.caller.require("admin")
    health = request.app.state.hub.health
    return Response(health.counters() + health.gauges(), media_type=METRICS_TYPE)


async def _point_to_v1() -> Response:
    raise NotFoundError("The client's base URL lacks /v1. Add that to its end.")


def _load_encoders(hub: AppState) -> None:
    with hub.database.reading() as connection:
        used = {(each.embedder, each.reranker) for each in collections.every(connection)}
    usual = chosen_models(hub.settings)
    for embedder, reranker in used or {(usual.embedder, usual.reranker)}:
        Embedder(embedder, hub.settings)
        Reranker(hub.settings.reranker or reranker, hub.settings.device)
