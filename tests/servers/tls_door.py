"""TLS in front of a gRPC server on loopback, since Temporal's development server has none."""

import asyncio
import threading
from contextlib import suppress

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived


class TlsDoor:
    """`first_headers` has those of each connection's first request."""

    def __init__(self, behind, context):
        context.set_alpn_protocols(["h2"])
        self._behind, self._loop, self.first_headers = behind.split(":"), asyncio.new_event_loop(), []
        self._server = self._loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=context))
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())
            self._server.close()

    async def _relay(self, client, to_client):
        server, to_server = await asyncio.open_connection(*self._behind)
        parser = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        await asyncio.gather(self._copy(client, to_server, parser), self._copy(server, to_client, None))

    async def _copy(self, source, sink, parser):
        with suppress(OSError):  # either side may hang up
            while data := await source.read(65536):
                if parser and (
                    new := [each for each in parser.receive_data(data) if isinstance(each, RequestReceived)]
                ):
                    self.first_headers.append(dict(new[0].headers))
                    parser = None
                sink.write(data)
        sink.close()

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
