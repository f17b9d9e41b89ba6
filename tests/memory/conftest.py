import pytest

from wellread.memory.understanding import Interpreter
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.presets import PRESETS
from wellread.settings import load_settings


@pytest.fixture(scope="session")
def interpreter(tmp_path_factory):
    name = PRESETS["english"].embedder
    return Interpreter(Embedder(name, load_settings(tmp_path_factory.mktemp("settings"))).embed_passages, name)
