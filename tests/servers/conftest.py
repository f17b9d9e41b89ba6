"""These need the servers that `make test-servers` starts."""

import os
from contextlib import ExitStack, closing

import pytest

from tests.cli.conftest import served  # noqa: F401
from tests.server.conftest import serve, shop  # noqa: F401
from tests.servers.support import Worker


@pytest.fixture
def temporal(monkeypatch):
    monkeypatch.setenv("WELLREAD_TEMPORAL_ADDRESS", os.environ["TEST_TEMPORAL_ADDRESS"])


@pytest.fixture
def worker(temporal, tmp_path_factory):
    """Starts `wellread worker` with a home of its own, as on another machine."""
    with ExitStack() as stack:

        def start(*flags, **variables):
            return stack.enter_context(closing(Worker(tmp_path_factory.mktemp("worker"), *flags, **variables)))

        yield start
