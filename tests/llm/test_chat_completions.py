import json
from dataclasses import replace

import pytest

from tests.llm.asking import HISTORY, PERSON, PROTOCOLS, TOOLS, WEATHER, answered, ask, wire
from tests.standin import Answer, Raw, StandIn, chunk, events
from wellread.llm import protocols
from wellread.llm.address import locate
from wellread.llm.messages import Message, Request, ToolCall, Usage
from wellread.llm.model import Model


@pytest.mark.parametrize("server", ["ollama", "llama"])
@pytest.mark.parametrize(("file", "stream"), [("chat.json", False), ("chat.json", True), ("chat_stream.sse", True)])
def test_recorded_text(server, file, stream):
    reply, _ = answered(wire(f"{server}_{file}"), stream=stream)
    assert (reply.text, reply.finish, reply.model) == ("Warsaw.", "complete", "openai:any")
    assert replace(reply.usage, cached_tokens=0) == Usage(input_tokens=16, output_tokens=5, cost=0)


@pytest.mark.parametrize("server", ["ollama", "llama"])
@pytest.mark.parametrize("file", ["tool_call.json", "tool_call_stream.sse"])
def test_recorded_calls(server, file):
    reply, _ = answered(wire(f"{server}_{file}"), tools=TOOLS, stream=file.endswith("sse"))
    assert (reply.text, reply.calls) == ("", (WEATHER,))


def test_a_whole_call_survives_the_token_limit_and_cached_tokens_show():
    reply, _ = answered(wire("llama_tool_followup.json"), tools=TOOLS)
    assert (reply.calls, reply.finish, reply.usage.cached_tokens) == ((WEATHER,), "length", 452)


@pytest.mark.parametrize("server", ["ollama", "llama"])
def test_recorded_structured_output(server):
    reply, [sent] = answered(wire(f"{server}_json_schema.json"), schema=PERSON, stream=True)
    assert json.loads(reply.text)["name"] == "Ola"
    assert sent["response_format"]["json_schema"] == {"name": "reply", "strict": True, "schema": PERSON}


def test_truncated_json_is_returned_as_it_is():
    reply, _ = answered(wire("ollama_json_schema_length.json"), schema=PERSON)
    assert (reply.text, reply.finish) == ('{\n  "name": "', "length")


def test_a_schema_with_optional_fields_is_not_called_strict():
    _, [sent] = answered("{}", schema={**PERSON, "required": []})
    assert sent["response_format"]["json_schema"]["strict"] is False


def test_a_plain_request_holds_nothing_optional():
    _, [sent] = answered("Hi.")
    assert sent == {"model": "any", "messages": [{"role": "user", "content": "Hello?"}], "max_tokens": 4096}


def test_only_openai_itself_gets_the_new_name_for_the_reply_limit():
    body = protocols.chat_completions_body(Request(max_tokens=9), locate("openai:gpt-5"), frozenset(), must_call=False)
    assert body["max_completion_tokens"] == 9 and "max_tokens" not in body


def test_a_request_overrides_the_models_effort_and_temperature():
    options = {"effort": "high", "temperature": 1}
    (_, [usual]), (_, [special]) = (
        answered("", options=options, **f) for f in ({}, {"effort": "low", "temperature": 0})
    )
    assert (usual["reasoning_effort"], usual["temperature"]) == ("high", 1)
    assert (special["reasoning_effort"], special["temperature"]) == ("low", 0)


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("tools", ["native", "schema"])
def test_a_longer_conversation_keeps_the_earlier_bytes(name, tools):
    with StandIn(lambda request: "Fine.") as server:
        for messages in (HISTORY, HISTORY, [*HISTORY, Message("assistant", "Cold."), Message("user", "Why?")]):
            ask(Model(name, base_url=server.url, tools=tools), instructions="Be brief.", tools=TOOLS, messages=messages)
    assert server.bodies[0] == server.bodies[1]
    _, short, long = (body.replace(b',"cache_control":{"type":"ephemeral"}', b"") for body in server.bodies)
    assert long.startswith(short[: short.index(b'],"max_tokens"')])


@pytest.mark.parametrize("name", PROTOCOLS)
def test_calls_are_retold_when_no_tools_are_offered(name):
    _, [sent] = answered("Cold.", model=name, messages=HISTORY)
    assert [message["role"] for message in sent["messages"]] == ["user", "assistant", "user"]
    assert "Result of get_weather: 7 degrees" in str(sent) and "tool" not in str(sent)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_lone_surrogates_are_replaced_both_ways(name):
    line = Answer("a\ud83db", (ToolCall("get_weather", {"city": "\udc00"}),))
    reply, [sent] = answered(line, model=name, text="x\ud800y", tools=TOOLS, stream=True)
    assert "x\ufffdy" in str(sent)
    assert (reply.text, reply.calls[0].arguments) == ("a\ufffdb", {"city": "\ufffd"})


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


A, B = '{"city": "A"}', '{"city": "B"}'


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("w", A[:5], index=0), fragment("w", B, index=1), fragment(None, A[5:], index=0)],
        [fragment("w", A, index=0, id="x"), fragment("w", B, index=0, id="x")],
        [fragment("w", A[:5]), fragment(None, A[5:]), fragment("w", B)],
        [
            fragment("w", "", index=0),
            fragment(None, A, index=0),
            fragment("w", "", index=0),
            fragment(None, B, index=0),
        ],
        [fragment("w", A[:5], id="x"), fragment("w", B, id="y"), fragment(None, A[5:], id="x")],
        [fragment("w", A[:5], index=0, id="x"), fragment("w", A[5:], index=0, id="y"), fragment("w", B, index=1)],
        [fragment("w", json.loads(A), index=0), fragment("w", json.loads(B), index=1)],
        [fragment("w", A, index=0), fragment("w", "", index=0), fragment("w", B, index=1)],
    ],
    ids=["interleaved", "same id", "no index", "same index", "by id", "changing id", "objects", "name repeated"],
)
def test_fragments_are_joined_however_they_are_numbered(fragments):
    reply, _ = answered(events(*fragments, chunk("tool_calls")), tools=TOOLS, stream=True)
    assert reply.calls == (ToolCall("w", {"city": "A"}), ToolCall("w", {"city": "B"}))


def test_content_may_be_a_list_of_parts():
    parts = [{"type": "thinking", "text": "hm"}, {"type": "text", "text": "One"}, {"type": "text", "text": " two"}]
    reply, _ = answered(json.dumps({"choices": [{"message": {"content": parts}}]}, indent=1).encode())
    assert (reply.text, reply.finish) == ("One two", "complete")


def test_a_stream_may_have_comments_another_content_type_and_line_separators():
    text = json.dumps(chunk(content="a\u2028b"), ensure_ascii=False).encode()
    body = b": keep-alive\r\n\r\ndata:" + text + b"\r\n\r\n" + events(chunk("stop")).rstrip()
    reply, _ = answered(Raw(body, headers={"content-type": "text/plain"}), stream=True)
    assert (reply.text, reply.finish) == ("a\u2028b", "complete")


def test_a_refusal_is_reported():
    reply, _ = answered(events(chunk(refusal="No."), chunk("stop")), stream=True)
    assert (reply.text, reply.finish) == ("No.", "refused")


def test_what_a_server_attached_to_a_call_goes_back_to_that_model_alone():
    signed = events(chunk(reasoning_content="hm"), fragment("w", A, extra_content={"sign": 1}), chunk("tool_calls"))
    reply, _ = answered(signed, tools=TOOLS, stream=True)
    messages = [HISTORY[0], Message("assistant", "", HISTORY[1].calls, native=reply.native), HISTORY[2]]
    same, other = (answered("", model=m, messages=messages, tools=TOOLS)[1][0] for m in ("openai:any", "openai:other"))
    assert same["messages"][1]["reasoning_content"] == "hm"
    assert same["messages"][1]["tool_calls"][0]["extra_content"] == {"sign": 1}
    assert "hm" not in str(other["messages"]) and "sign" not in str(other["messages"])
