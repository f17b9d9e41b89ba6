import os

import pytest

LIVE = {name: value for name, value in os.environ.items() if name.startswith("WELLREAD_") and name != "WELLREAD_HOME"}


@pytest.fixture(autouse=True)
def _live_model(_no_user_settings, monkeypatch):
    if "WELLREAD_MODEL" not in LIVE:
        pytest.fail("These tests need a real model. Run them with `make test-live`.")
    for name, value in LIVE.items():
        monkeypatch.setenv(name, value)
