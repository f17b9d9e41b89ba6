"""What may go to which server: keys, and local-only text."""

import pytest

from tests.llm.asking import PROTOCOLS, ask
from tests.standin import HttpError, Raw, StandIn
from wellread.errors import LocalOnlyError, OutageError, ProviderError, UsageError
from wellread.llm.address import locate
from wellread.llm.messages import Reply
from wellread.llm.model import Model, from_settings
from wellread.llm.scripted import ScriptedModel
from wellread.settings import load_settings


@pytest.fixture
def server():
    with StandIn(lambda request: "Fine.") as started:
        yield started


@pytest.mark.parametrize(
    ("name", "url", "declared", "local"),
    [
        ("openai:x", "http://localhost:8080/v1", None, True),
        ("openai:x", "http://127.3.2.1/v1", None, True),
        ("openai:x", "http://[::1]:8080/v1", None, True),
        ("openai:x", "http://192.168.1.5/v1", None, False),
        ("openai:x", "http://192.168.1.5/v1", True, True),
        ("openai:x", "http://localhost/v1", False, False),
        ("openai:x", "http://localhost.example.com/v1", None, False),
        ("openai:x", "http://127.0.0.1@example.com/v1", None, False),
        ("openai:x", None, True, False),
        ("anthropic:x", None, None, False),
        ("ollama:x", None, None, True),
        ("ollama:gpt-oss:120b-cloud", None, True, False),
        ("openai:glm:cloud", "http://localhost:8080/v1", None, False),
    ],
)
def test_what_counts_as_local(name, url, declared, local):
    assert Model(name, base_url=url, local=declared).local is local


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":5000", "http://127.0.0.1:5000/v1"),
        ("box:5000", "http://box:5000/v1"),
        ("https://box/v1/", "https://box/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert locate("ollama:x").url == url


def test_local_only_text_goes_to_no_remote_model(server):
    class Unknown:
        name, window, max_tokens = "mine", 4096, 100

        async def reply(self, request):
            return Reply("Leaked.")

    with pytest.raises(LocalOnlyError, match="nothing was sent"):
        ask(Model("openai:a", base_url=server.url, local=False, fallbacks=["openai:b", Unknown()]), local_only=True)
    assert server.requests == []


def test_local_only_text_skips_to_a_local_fallback(server):
    reply = ask(
        Model("openai:a", base_url=server.url, local=False, fallbacks=[ScriptedModel(["Hi."])]), local_only=True
    )
    assert reply.text == "Hi." and "local-only" in reply.notices[0] and server.requests == []


def test_an_outage_does_not_send_local_only_text_on(server, unanswered_url):
    model = Model("openai:a", base_url=unanswered_url, fallbacks=[Model("openai:b", base_url=server.url, local=False)])
    with pytest.raises(OutageError):
        ask(model, local_only=True)
    assert server.requests == [] and ask(model).model == "openai:b"


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_loopback_server_is_reached_without_the_proxy(name, server, unanswered_url, monkeypatch):
    for variable in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, unanswered_url)
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    assert ask(Model(name, base_url=server.url)).text == "Fine."


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_redirect_is_not_followed(name, server):
    moved = Raw(b"", 307, {"location": f"{server.url}/chat/completions"})
    with StandIn([moved]) as first, pytest.raises(ProviderError, match="Redirects are not followed"):
        ask(Model(name, base_url=first.url))
    assert server.requests == []


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_server_needs_no_key(name, server):
    ask(Model(name, base_url=server.url))
    assert not server.headers[0].keys() & {"authorization", "x-api-key"}


def test_wellreads_variables_come_before_the_providers(server, unanswered_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    ask(Model("openai:x"))
    monkeypatch.setenv("OPENAI_BASE_URL", unanswered_url)
    monkeypatch.setenv("WELLREAD_BASE_URL", server.url)
    monkeypatch.setenv("WELLREAD_API_KEY", "ours")
    monkeypatch.setenv("WELLREAD_BASE_URL_IS_LOCAL", "false")
    for model in (Model("openai:x"), from_settings(load_settings(), "openai:x")):
        assert ask(model).text == "Fine." and not model.local
    assert [each["authorization"] for each in server.headers] == ["Bearer usual", "Bearer ours", "Bearer ours"]


@pytest.mark.parametrize(("other", "variable"), [("ollama:b", "OLLAMA_HOST"), ("anthropic:b", "ANTHROPIC_BASE_URL")])
def test_another_provider_gets_neither_the_key_nor_the_url(other, variable, server, monkeypatch):
    with StandIn(lambda request: HttpError(503)) as first:
        variables = {"WELLREAD_MODEL": "openai:a", "WELLREAD_BASE_URL": first.url, "WELLREAD_FALLBACK_MODELS": other}
        secrets = dict.fromkeys(["WELLREAD_API_KEY", "OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"], "secret")
        for name, value in {**variables, **secrets, "OPENAI_CUSTOM_HEADERS": "X: secret", variable: server.url}.items():
            monkeypatch.setenv(name, value)
        for model in (from_settings(load_settings()), from_settings(load_settings(), other), Model(other)):
            assert ask(model).model == other
    assert len(server.requests) == 3 and "secret" not in str(server.headers)


def test_the_key_of_one_base_url_does_not_go_to_another(server, unanswered_url, monkeypatch):
    monkeypatch.setenv("WELLREAD_BASE_URL", unanswered_url)
    monkeypatch.setenv("WELLREAD_API_KEY", "secret")
    ask(Model("openai:x", base_url=server.url))
    assert "secret" not in str(server.headers)


def test_a_damaged_key_is_refused_without_being_shown():
    with pytest.raises(UsageError, match="Copy it again") as raised:
        Model("openai:x", api_key="sk-secret\u200b")
    assert "secret" not in str(raised.value)
