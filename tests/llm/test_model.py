import pytest

from tests.llm.asking import PROTOCOLS, answered, ask
from tests.standin import Answer, StandIn
from tests.support import write
from wellread.errors import UsageError
from wellread.llm.model import Model, from_settings
from wellread.settings import load_settings


def test_with_no_model_set_there_is_none():
    assert from_settings(load_settings()) is None


@pytest.mark.parametrize("name", ["gpt-4o", "llama3:8b", "openai:", "openai"])
def test_a_malformed_name_is_refused_only_when_a_model_is_needed(name):
    settings = load_settings(model=name)
    with pytest.raises(UsageError, match="provider:model"):
        from_settings(settings)


@pytest.mark.parametrize(
    ("argument", "value"),
    [("window", 0), ("price", [1]), ("tools", "yes"), ("fallbacks", "ollama:x"), ("timeout", -1), ("local", "maybe")],
)
def test_a_wrong_argument_is_named(argument, value):
    with pytest.raises(UsageError, match=argument):
        Model("ollama:x", **{argument: value})


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://host", "http://host:port", "http://a\\@localhost", "http://["]
)
def test_a_wrong_base_url_is_refused(url):
    with pytest.raises(UsageError, match="not a web address"):
        Model("openai:x", base_url=url)


def test_the_settings_file_reaches_the_request(home):
    with StandIn(["Hi."]) as server:
        lines = f'model = "ollama:qwen3:8b"\nbase_url = "{server.url}"\nmax_tokens = 77\neffort = "low"\nprice = [1, 2]'
        write(home / "wellread.toml", lines)
        reply = ask(from_settings(load_settings()))
    assert [server.requests[0][key] for key in ("model", "max_tokens", "reasoning_effort")] == ["qwen3:8b", 77, "low"]
    assert reply.usage.cost == pytest.approx(20e-6)


@pytest.mark.parametrize(
    ("name", "window", "max_tokens"),
    [("ollama:gpt-4o", 4096, 512), ("openai:mine", 8192, 1024), ("openai:gpt-4o", 128_000, 16_000)],
)
def test_default_sizes(name, window, max_tokens):
    assert (Model(name).window, Model(name).max_tokens) == (window, max_tokens)


def test_a_known_model_is_priced_and_needs_no_warning():
    reply, _ = answered(Answer(usage=(1000, 100)), model="openai:gpt-4o", options={"local": False})
    assert reply.usage.cost == pytest.approx(0.0035) and reply.notices == ()


def test_an_unknown_model_warns_without_a_probe():
    remote, sent = answered("Hi.", options={"local": False})
    assert remote.usage.cost is None and len(sent) == 1
    assert "WELLREAD_WINDOW" in remote.notices[0] and "WELLREAD_PRICE" in remote.notices[1]
    local, _ = answered("Hi.")
    assert (local.usage.cost, local.notices) == (0, remote.notices[:1])


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("stream", [False, True])
def test_missing_usage_is_estimated(name, stream):
    reply, _ = answered(Answer("word " * 50, usage=None), model=name, text="word " * 100, stream=stream)
    assert reply.usage.estimated and 100 < reply.usage.input_tokens < 140 and 50 <= reply.usage.output_tokens < 70
