import os
import socket
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests import stores
from tests.support import NOTES, Cli
from wellread import Library, Memory
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.presets import PRESETS

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch, tmp_path, request):
    for name in [name for name in os.environ if name.startswith(("WELLREAD_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WELLREAD_HOME", str(tmp_path / "home"))
    with ExitStack() as stack:
        if stores.SERVER and not request.node.get_closest_marker("sqlite_only"):
            monkeypatch.setenv("WELLREAD_DATABASE_URL", stack.enter_context(stores.new_database()))
        yield


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


@pytest.fixture
def library(home):
    with Library(home) as opened:
        yield opened


@pytest.fixture
def memory(home):
    with Memory(home) as opened:
        yield opened


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def unanswered_url():
    """A loopback port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session", params=list(PRESETS))
def embedder(request):
    return Embedder(PRESETS[request.param].embedder)


@pytest.fixture(scope="session")
def notes(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("home"), preset="english", collection="default") as library:
        library.ingest(NOTES)
        yield library
