import gc
import os
import socket

import pytest
from hypothesis import HealthCheck, settings

from tests import shortcuts, stores
from tests.support import NOTES, Cli
from wellread import Library, Memory
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.presets import PRESETS
from wellread.store import schema

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
shortcuts.remember_encoder_outputs()


@pytest.fixture(autouse=True)
def _no_user_settings(tmp_path, request):
    with (
        stores.fresh_store(is_on_server=not request.node.get_closest_marker("sqlite_only")) as store,
        stores.only(store | {"WELLREAD_HOME": tmp_path / "home"}),
    ):
        yield


@pytest.fixture(autouse=True)
def _quick_new_records(_no_user_settings, monkeypatch, request):
    if request.path.parent.name != "store":
        monkeypatch.setattr(schema, "upgrade", shortcuts.upgrade)


# Other tests of ingest patch or kill the parsers, so each needs processes of its own.
LEAVE_PARSERS_ALONE = {
    "test_sync",
    "test_removal_and_reindex",
    "test_languages",
    "test_unmounted_drives",
    "test_secrets",
}


@pytest.fixture(autouse=True)
def _shared_parsers(monkeypatch, request):
    if "ingest" not in request.path.parts[-3:] or request.path.stem in LEAVE_PARSERS_ALONE:
        shortcuts.share_parsers(monkeypatch)


def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # many tests wait for a process or a browser


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the tests import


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
    with stores.fresh_store() as store:
        with stores.only(store):
            library = Library(tmp_path_factory.mktemp("home"))
            library.ingest(NOTES)
        with library:
            yield library
