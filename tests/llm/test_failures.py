import time
import traceback
from email.utils import formatdate

import pytest

from tests.llm.asking import PERSON, PROTOCOLS, TOOLS, answered, ask, wire
from tests.standin import Answer, HttpError, Raw, StandIn
from wellread.errors import OutageError, ProviderError
from wellread.llm.model import Model
from wellread.llm.scripted import ScriptedModel

KEY = "sk-a-secret-for-tests"


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (HttpError(401, f"Incorrect API key provided: {KEY}"), "rejected the API key.*WELLREAD_API_KEY"),
        (HttpError(403, f"{KEY} may not"), "Check that the API key"),
        (Raw(wire("ollama_unknown_model.json"), 404), "no model named 'any'.*WELLREAD_MODEL"),
        (HttpError(404, "model: any"), "no model named"),
        (Raw(b"404 page not found", 404), "WELLREAD_BASE_URL"),
        (HttpError(400, "Something is odd"), "HTTP 400: Something is odd"),
    ],
)
def test_a_users_mistake_fails_at_once_and_never_shows_the_key(name, line, message):
    with StandIn([line, "Too late."]) as server:
        model = Model(name, base_url=server.url, api_key=KEY, fallbacks=[f"{name}2"])
        with pytest.raises(ProviderError, match=message) as raised:
            ask(model)
    assert type(raised.value) is ProviderError and len(server.requests) == 1
    assert KEY not in "".join(traceback.format_exception(raised.value)) + repr(model)


@pytest.mark.parametrize(
    "line",
    [
        *map(HttpError, (408, 409, 429, 500, 529)),
        Raw(b"<html><h1>Bad gateway</h1></html>", 502),
        *(b"<html>Log in</html>", b"\xff\x00garbage", b"", b"[]", b"{}", b'{"choices": [7]}', b'{"error": "busy"}'),
        Answer("Cut", end="break"),
    ],
    ids=str,
)
def test_a_passing_fault_is_retried(line):
    reply, sent = answered(line, "Fine.")
    assert reply.text == "Fine." and sent[0] == sent[1]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_retries_back_off_and_are_made_in_one_layer(name, waits):
    with StandIn(lambda request: HttpError(503, "Busy")) as server, pytest.raises(OutageError, match="HTTP 503: Busy"):
        ask(Model(name, base_url=server.url))
    assert len(server.requests) == 4 and waits == sorted(waits) and 2 < sum(waits) <= 3.5


def test_silence_times_out():
    with pytest.raises(OutageError, match=r"WELLREAD_TIMEOUT allows 0\.05 seconds"):
        answered(Answer(end="hang"), options={"timeout": 0.05, "retries": 0})


def test_a_refused_connection_names_the_server_but_not_its_password(unanswered_url):
    with pytest.raises(OutageError, match=f"at {unanswered_url} did not answer") as raised:
        ask(Model("openai:any", base_url=unanswered_url.replace("//", "//me:hunter2@")))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"retry-after": "7"}, 7), ({"retry-after": "7", "retry-after-ms": "250"}, 0.25), ({"retry-after": "0"}, 0)],
)
def test_retry_after_is_honoured(headers, seconds, waits):
    answered(HttpError(429, headers=headers), "Fine.")
    assert waits == [seconds]


def test_retry_after_may_be_a_date_or_nonsense(waits, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    dates = [formatdate(1_800_000_030, usegmt=True), "nan", "-5"]
    answered(*(HttpError(429, headers={"retry-after": date}) for date in dates), "Fine.")
    assert waits[0] == 30 and all(0 < wait <= 2 for wait in waits[1:])


@pytest.mark.parametrize(
    "line",
    [
        HttpError(429, headers={"retry-after": "3600"}),
        HttpError(500, headers={"x-should-retry": "false"}),
        HttpError(429, code="insufficient_quota"),
        HttpError(400, "Your credit balance is too low"),
    ],
)
def test_a_hopeless_retry_goes_straight_to_the_fallback(line, waits):
    reply, sent = answered(line, "Spare.", options={"fallbacks": ["openai:spare"]})
    assert ([body["model"] for body in sent], reply.model, waits) == (["any", "spare"], "openai:spare", [])
    assert "fallback openai:spare answered" in reply.notices[0]


def test_fallbacks_that_cannot_serve_are_passed_over():
    fallbacks = [ScriptedModel(["Small."], window=5), "openai:misspelt", ScriptedModel(["Last."])]
    script = HttpError(503), HttpError(404, "model not found")
    reply, _ = answered(*script, options={"fallbacks": fallbacks, "retries": 0})
    assert reply.text == "Last." and "no model named 'misspelt'" in reply.notices[0]


def test_the_rate_limit_allows_a_burst_and_then_waits(waits):
    with StandIn(lambda request: "Fine.") as server:
        model = Model("openai:any", base_url=server.url, requests_per_minute=2)
        waited = [(ask(model), sum(waits))[1] for _ in range(5)]
    assert waited == [0, 0, 60, 60, 120]


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("reasoning_effort", '"smol" does not support thinking'),
        ("response_format", "This response_format type is unavailable now"),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
    ],
)
def test_a_refused_parameter_is_dropped_for_good(parameter, message):
    with StandIn(lambda request: HttpError(400, message) if parameter in request else "{}") as server:
        model = Model("openai:any", base_url=server.url, window=4096, effort="low", temperature=0, retries=0)
        first, second = (ask(model, schema=PERSON, stream=True) for _ in range(2))
    assert len(server.requests) == 3 and first.notices == second.notices and parameter in first.notices[0]
    assert server.requests[2].keys() & {"max_tokens", "max_completion_tokens"}


def test_a_guess_that_did_not_help_is_bounded_and_forgotten():
    with StandIn([HttpError(400, "temperature, max_completion_tokens")] * 4 + ["Fine."]) as server:
        model = Model("openai:any", base_url=server.url, temperature=0)
        with pytest.raises(ProviderError, match="HTTP 400"):
            ask(model)
        ask(model)
    assert server.requests[-1] == server.requests[0]


def test_one_bad_schema_does_not_disable_schemas():
    with StandIn([HttpError(400, "Invalid schema for response_format 'reply'"), "{}", "{}"]) as server:
        model = Model("openai:any", base_url=server.url)
        assert [ask(model, schema=PERSON).text for _ in range(2)] == ["{}", "{}"]
    assert ["response_format" in sent for sent in server.requests] == [True, False, True]


def test_a_servers_limit_on_the_reply_is_learnt():
    refusal = HttpError(400, "max_tokens is too large: 1024. This model supports at most 256 completion tokens")
    assert answered(refusal, "Fine.")[1][1]["max_tokens"] == 256


def test_native_tools_are_kept_when_the_user_chose_them():
    with pytest.raises(ProviderError, match="WELLREAD_TOOL_MODE=schema"):
        answered(Raw(wire("ollama_tools_stock_template.json"), 400), options={"tools": "native"}, tools=TOOLS)
