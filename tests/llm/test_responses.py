"""OpenAI's Responses protocol: who is spoken to in it, what is sent, and how replies are read."""

from dataclasses import replace

import pytest
from openai.types.responses import response_create_params
from pydantic import TypeAdapter

from tests.llm.asking import HISTORY, PERSON, TOOLS, WEATHER, answered, ask
from tests.standin import Answer, HttpError, StandIn, events
from wellread import Model
from wellread.errors import OutageError, ProviderError, WindowError
from wellread.llm.address import Address, locate
from wellread.llm.transport import Quirks

USE_RESPONSES = HttpError(
    400,
    "Function tools with reasoning_effort are not supported for gpt-6 in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def as_openai(monkeypatch):
    monkeypatch.setattr(Address, "speaks_responses", True)


@pytest.mark.parametrize(
    ("url", "posted_to"),
    [
        (None, "https://api.openai.com/v1/responses"),
        ("https://eu.api.openai.com/v1", "https://eu.api.openai.com/v1/responses"),
        ("https://acme.openai.azure.com/", "https://acme.openai.azure.com/openai/v1/responses"),
        ("https://acme.services.ai.azure.com/openai/v1/", "https://acme.services.ai.azure.com/openai/v1/responses"),
        ("https://openrouter.ai/api/v1", "https://openrouter.ai/api/v1/chat/completions"),
        ("https://a.openai.azure.com.example/v1", "https://a.openai.azure.com.example/v1/chat/completions"),
    ],
)
def test_the_address_decides_the_protocol(url, posted_to):
    address = locate("openai:gpt-6", url)
    assert address.url + Quirks().path(address) == posted_to


def test_a_gateway_that_asks_for_responses_gets_them_from_then_on():
    with StandIn(lambda body: USE_RESPONSES if "messages" in body else WEATHER) as server:
        model = Model("openai:gpt-6", base_url=server.url, effort="high")
        assert [ask(model, tools=TOOLS, tools_optional=True).calls for _ in range(2)] == [(WEATHER,)] * 2
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert server.requests[-1]["reasoning"] == {"effort": "high"}


def test_a_gateway_that_asks_for_responses_and_has_none_gets_tools_without_thought():
    reply, sent = answered(USE_RESPONSES, HttpError(404, "Not Found"), WEATHER, tools=TOOLS)
    assert reply.calls == (WEATHER,) and sent[-1]["reasoning_effort"] == "none"


@streamed_or_not
def test_reasoning_is_carried_across_turns_with_nothing_stored(as_openai, stream):
    reply, _ = answered(Answer("I will look.", (WEATHER,), reasoning="abc"), tools=TOOLS, stream=stream)
    assert (reply.text, reply.calls, reply.usage.tokens) == ("I will look.", (WEATHER,), 15)
    messages = [HISTORY[0], replace(HISTORY[1], text=reply.text, native=reply.native), HISTORY[2]]
    _, [sent] = answered("Cold.", instructions="Be brief.", messages=messages, tools=TOOLS, effort="low")
    _, thought, said, call, result = sent["input"]
    assert thought == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "cba"}
    assert said["phase"] == "commentary" and call["call_id"] == result["call_id"]
    assert (sent["store"], sent["include"]) == (False, ["reasoning.encrypted_content"])
    of_the_sdk = TypeAdapter(response_create_params.ResponseCreateParamsNonStreaming)
    parsed = of_the_sdk.validate_python(sent)
    assert parsed.keys() == sent.keys() and len(list(parsed["tools"])) == len(TOOLS)
    assert "cba" not in str(answered("", model="openai:other", messages=messages, tools=TOOLS)[1])


@pytest.mark.parametrize(
    "refusal",
    [HttpError(400, "Unreadable.", code="invalid_encrypted_content"), HttpError(404, "Item with id 'rs_1' not found.")],
)
def test_reasoning_that_the_server_cannot_read_is_left_out(as_openai, refusal):
    reply, _ = answered(Answer(calls=(WEATHER,), reasoning="abc"), tools=TOOLS)
    messages = [HISTORY[0], replace(HISTORY[1], native=reply.native), HISTORY[2]]
    reply, [_, sent] = answered(refusal, "Cold.", messages=messages, tools=TOOLS)
    assert reply.text == "Cold." and [item.get("type") for item in sent["input"][1:]] == [
        "function_call",
        "function_call_output",
    ]


def test_a_model_that_never_reasons_is_not_asked_to(as_openai):
    _, [sent] = answered("{}", model="openai:gpt-4o-mini", schema=PERSON, effort="none")
    assert not sent.keys() & {"reasoning", "include"} and sent["max_output_tokens"] <= 16_384
    assert sent["text"]["format"] == {"type": "json_schema", "name": "reply", "strict": True, "schema": PERSON}


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("reasoning", "Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        ("include", "Encrypted content is not supported with this model."),
        ("temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        ("stream", "Your organization must be verified to stream this model."),
        ("text", "Invalid parameter: 'text.format' of type 'json_schema' is not supported with this model."),
    ],
)
def test_a_refused_parameter_is_dropped(as_openai, parameter, message):
    reply, [first, second] = answered(
        HttpError(400, message), "{}", effort="low", temperature=0, schema=PERSON, stream=True
    )
    assert reply.text == "{}" and first.keys() - second.keys() == {parameter}


@streamed_or_not
@pytest.mark.parametrize(("finish", "ours"), [("length", "length"), ("content_filter", "refused")])
def test_an_incomplete_reply_says_why(as_openai, stream, finish, ours):
    assert answered(Answer("So", finish=finish), stream=stream)[0].finish == ours


def test_a_stream_that_breaks_keeps_its_text(as_openai):
    reply, _ = answered(Answer("So far", end="break"), stream=True)
    assert (reply.text, reply.finish) == ("So far", "interrupted")


@pytest.mark.parametrize(
    ("event", "raised"),
    [
        ({"type": "error", "code": "server_error", "message": "Oh dear"}, OutageError),
        (
            {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oh dear"}}},
            OutageError,
        ),
        ({"type": "error", "error": {"code": "context_length_exceeded", "message": "Too long"}}, WindowError),
    ],
)
def test_an_error_in_a_stream_is_raised(as_openai, event, raised):
    with pytest.raises(raised, match=r"Oh dear|window"):
        answered(events(event), stream=True, options={"retries": 0})


def test_an_address_without_responses_gets_chat_completions_but_a_wrong_name_is_an_error(as_openai):
    assert "messages" in answered(HttpError(404, "Resource not found"), "Hi.")[1][1]
    with pytest.raises(ProviderError, match="no model named"):
        answered(HttpError(404, "The model `any` does not exist.", code="model_not_found"))
