import os

import pytest


@pytest.fixture(autouse=True)
def _no_provider_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds for which a model would have slept, on a clock that moves only by them."""
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr("wellread.llm.endpoint.sleep", sleep)
    monkeypatch.setattr("wellread.llm.endpoint.monotonic", lambda: sum(slept))
    return slept
