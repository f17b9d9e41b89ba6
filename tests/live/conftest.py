import os

import pytest

from wellread import Model

MODEL = os.environ.get("WELLREAD_MODEL")


@pytest.fixture(autouse=True)
def _live_model(_no_user_settings, monkeypatch):
    if not MODEL:
        pytest.fail("These tests need a real model. Run them with `make test-live`.")
    monkeypatch.setenv("WELLREAD_MODEL", MODEL)


@pytest.fixture
def replies(monkeypatch):
    """What the model has replied in this test."""
    received, reply = [], Model.reply

    async def recording(model, request):
        received.append(await reply(model, request))
        print(received[-1])
        return received[-1]

    monkeypatch.setattr(Model, "reply", recording)
    return received
