"""`wellread serve`: listen, watch folders if asked to, and drain at a signal."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import uvicorn

from wellread import telemetry
from wellread.agent.api import Agent
from wellread.errors import UsageError, WellreadError
from wellread.ingest.watching import RETRY_SECONDS
from wellread.library import Library
from wellread.paths import identify
from wellread.results import Remark
from wellread.server.access import is_loopback
from wellread.server.app import make_app
from wellread.server.oidc import open_provider
from wellread.server.state import AppState
from wellread.store import collections, keys

DRAIN_SECONDS = 20  # for requests that are under way
SWITCH_SECONDS = 0.001  # the event loop waits this long for each busy thread, several times in a request
log = logging.getLogger(__name__)
DISCOVERY_SECONDS = 2


class _UvicornServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, app_state: AppState, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._app_state, self._on_ready = app_state, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app_state.run_manager.detach_all()
        # Before uvicorn cuts their connections, so that clients are told why.
        asyncio.get_running_loop().call_later(DRAIN_SECONDS - 1, self._app_state.run_manager.dismiss_watchers)
        await super().shutdown(sockets)


def serve(
    library: Library,
    agents: Sequence[Agent],
    host: str,
    port: int,
    on_ready: Callable[[str, bool], None],
    watched: Sequence[str] | None = None,
) -> None:
    """`on_ready` gets the address, and whether keys are needed. With `watched`, even empty, edits are followed."""
    for path in watched or ():
        if not os.path.exists(identify(path)):
            raise UsageError(f"{path} does not exist. Check the spelling, and that its drive is mounted.")
    telemetry.without_memories()
    app_state = AppState(library, agents, is_loopback=is_loopback(host))
    oidc = open_provider(app_state)
    with app_state.services.database.reading() as connection:
        has_keys = bool(oidc) or keys.any_exist(connection)
    if not has_keys and not app_state.is_loopback:
        raise UsageError(
            f"There are no keys, so anyone who reached {host} would have everything. "
            "Run `wellread keys create --user NAME --role admin` first, or leave out --host."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise WellreadError(
            f"It cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from error
    with listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            make_app(app_state, address, oidc),
            log_level="warning",
            log_config=None if app_state.services.settings.log_format == "json" else uvicorn.config.LOGGING_CONFIG,
            access_log=False,  # a citation's address can be its proof
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_keep_alive=75,
            lifespan="on",
            ws="none",
        )
        server = _UvicornServer(config, app_state, lambda: on_ready(address, has_keys))
        sys.setswitchinterval(SWITCH_SECONDS)
        signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining: a clean stop
        with nullcontext() if watched is None else watching(app_state, watched):
            server.run([listener])
    if not server.started:
        raise WellreadError("The server could not start. The lines above say why.")


@contextmanager
def watching(app_state: AppState, paths: Sequence[str]) -> Iterator[None]:
    """`paths` are added to the server's own collection. Collections that are made later are followed too."""
    stop = threading.Event()
    threads: dict[str, threading.Thread] = {}

    def begin(name: str, added: Sequence[str] = ()) -> None:
        threads[name] = threading.Thread(
            target=_watch_collection, args=(app_state, name, added, stop), name="wellread-watch"
        )
        threads[name].start()

    def discover_collections() -> None:
        pause = 0.0
        while not stop.wait(pause):
            pause = DISCOVERY_SECONDS
            try:
                with app_state.services.database.reading() as connection:
                    with_folders = [
                        each.name for each in collections.every(connection) if collections.roots_of(connection, each)
                    ]
            except WellreadError as error:
                log.warning("New collections cannot be looked for: %s", error)
                with_folders, pause = [], RETRY_SECONDS
            for name in set(with_folders) - threads.keys():
                begin(name)

    if paths:
        begin(app_state.services.settings.collection, paths)
    discovery = threading.Thread(target=discover_collections, name="wellread-watch")
    discovery.start()
    try:
        yield
    finally:
        stop.set()
        discovery.join()
        for thread in threads.values():
            thread.join()


def _watch_collection(app_state: AppState, name: str, added: Sequence[str], stop: threading.Event) -> None:
    told: set[Remark] = set()
    while not stop.is_set():
        try:
            for report in app_state.library.watch(*added, collection=name, stop=stop):
                if any(counts := (report.added, report.updated, report.removed)):
                    log.info("Collection %s: %d added, %d updated, %d removed.", name, *counts)
                remarks = {*report.problems, *report.secrets, *report.stored_secrets}
                for problem in sorted(remarks - told):
                    log.warning("Problem: %s: %s", problem.path, problem.reason)
                told = remarks
                if added:  # they are among its roots now
                    added = ()
                    break
        except Exception as error:  # the server goes on, and so must the watch
            is_expected = isinstance(error, WellreadError)
            log.warning("Collection %s was not synced: %s It is tried again.", name, error, exc_info=not is_expected)
            stop.wait(RETRY_SECONDS)
