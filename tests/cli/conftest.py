from contextlib import ExitStack

import pytest

from tests.standin import StandIn


@pytest.fixture
def served(monkeypatch):
    """Starts a scripted model server, and points the commands at it."""
    with ExitStack() as stack:

        def serve(script):
            server = stack.enter_context(StandIn(script))
            settings = {"MODEL": "openai:any", "BASE_URL": server.url, "WINDOW": "16000", "PRICE": "100,200"}
            for name, value in (settings | {"RETRIES": "0"}).items():
                monkeypatch.setenv(f"WELLREAD_{name}", value)
            return server

        yield serve
