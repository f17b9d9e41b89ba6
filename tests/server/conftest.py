from contextlib import ExitStack, closing

import pytest

from tests.cli.conftest import served  # noqa: F401  a scripted model server; ask for it before `serve`
from tests.server.support import SHOP, Server
from tests.support import write


@pytest.fixture
def serve():
    """Starts `wellread serve` in the test's home. Keyword arguments are settings."""
    with ExitStack() as stack:
        yield lambda *flags, **settings: stack.enter_context(closing(Server(*flags, **settings)))


@pytest.fixture
def shop(tmp_path):
    """The file of an agent named shop. The tasks pay, order and wait each call the tool of that name."""
    return write(tmp_path / "shop" / "shop.py", SHOP)
