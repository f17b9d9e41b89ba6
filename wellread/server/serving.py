"""Listening, and draining at a signal."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import uvicorn

from wellread import telemetry
from wellread.agent.api import Agent
from wellread.errors import UsageError, WellreadError
from wellread.library import Library
from wellread.paths import identify
from wellread.server.app import make_app
from wellread.server.gate import is_loopback
from wellread.server.state import AppState
from wellread.server.watches import watching
from wellread.store import keys

DRAIN_SECONDS = 20  # for requests that are under way
SWITCH_SECONDS = 0.001  # the event loop waits this long for each busy thread, several times in a request


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, hub: AppState, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._hub, self._on_ready = hub, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._hub.work.keep_all_going()
        # Before uvicorn cuts their connections, so that clients are told why.
        asyncio.get_running_loop().call_later(DRAIN_SECONDS - 1, self._hub.work.dismiss_watchers)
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
    hub = AppState(library, agents, is_loopback=is_loopback(host))
    with hub.database.reading() as connection:
        has_keys = keys.any_exist(connection)
    if not has_keys and not hub.is_loopback:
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
            make_app(hub, address),
            log_level="warning",
            log_config=None if hub.settings.log_format == "json" else uvicorn.config.LOGGING_CONFIG,
            access_log=False,  # a citation's address can be its proof
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_keep_alive=75,
            lifespan="on",
            ws="none",
        )
        server = _Server(config, hub, lambda: on_ready(address, has_keys))
        sys.setswitchinterval(SWITCH_SECONDS)
        signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining: a clean stop
        with nullcontext() if watched is None else watching(hub, watched):
            server.run([listener])
    if not server.started:
        raise WellreadError("The server could not start. The lines above say why.")
