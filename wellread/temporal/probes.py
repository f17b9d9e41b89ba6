"""A worker's only listener: /metrics, /healthz and /readyz."""

import json
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wellread.admin.health import METRICS_TYPE, HealthChecks
from wellread.errors import WellreadError

log = logging.getLogger(__name__)


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """Its own would print past the log. Mostly a scraper has given up."""
        level = logging.DEBUG if isinstance(sys.exception(), ConnectionError) else logging.ERROR
        log.log(level, "A probe was not answered.", exc_info=True)


@contextmanager
def answering_probes(health: HealthChecks, host: str, port: int) -> Iterator[str]:
    """Gives its address. It asks for no key, so it shows this process's own metrics, and nothing of the record."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = 404, "application/json", b'{"error": "It has /metrics, /healthz and /readyz."}'
            if self.path == "/metrics":
                status, kind, body = 200, METRICS_TYPE, health.counters() + health.gauges(of_the_record=False)
            elif self.path == "/healthz":
                status, body = 200, b'{"status": "ok"}'
            elif self.path == "/readyz":
                status, report = health.readiness()
                body = json.dumps(report).encode()
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """A probe every few seconds would drown the log."""

    try:
        server = _Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise WellreadError(f"It cannot listen on {host}, port {port}: {error}. Choose another --port.") from error
    with server:
        threading.Thread(target=server.serve_forever, name="wellread-probes", daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.shutdown()
