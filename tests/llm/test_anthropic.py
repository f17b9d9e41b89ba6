import json

import pytest

from tests.llm.asking import HISTORY, PERSON, TOOLS, WEATHER, answered
from tests.standin import Answer, HttpError, events
from wellread.llm.messages import Message, ToolCall

NEW, OLD = "anthropic:claude-opus-4-6", "anthropic:claude-haiku-4-5"
MARK = {"type": "ephemeral"}


def thoughtful_history(stream=False, model=NEW):
    reply, _ = answered(
        Answer("I will look.", (WEATHER,), reasoning="Need data."), model=model, stream=stream, tools=TOOLS
    )
    assert (reply.text, reply.calls, reply.reasoning) == ("I will look.", (WEATHER,), "Need data.")
    stored = json.loads(json.dumps(reply.native))
    return [HISTORY[0], Message("assistant", reply.text, HISTORY[1].calls, native=stored), HISTORY[2]]


def test_the_stable_parts_and_the_latest_message_are_marked_for_caching():
    _, [sent] = answered("Cold.", model=NEW, instructions="Be brief.", tools=TOOLS, messages=HISTORY * 3)
    for blocks in (sent["tools"], sent["system"], sent["messages"][-1]["content"]):
        assert blocks[-1]["cache_control"] == MARK
    assert str(sent).count("cache_control") == 4  # the most that Anthropic allows


def test_input_tokens_include_cached_ones_which_cost_less():
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90, "output_tokens": 5}
    body = json.dumps({"content": [], "stop_reason": "end_turn", "usage": usage}).encode()
    reply, _ = answered(body, model=OLD, options={"local": False})
    assert (reply.usage.input_tokens, reply.usage.cached_tokens) == (1000, 900)
    assert reply.usage.cost == pytest.approx((10 + 900 * 0.1 + 90 * 1.25 + 5 * 5) / 1e6)


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_goes_back_unchanged_to_its_own_model_alone(stream):
    messages = thoughtful_history(stream)
    same, other = (answered("", model=model, messages=messages, tools=TOOLS)[1][0] for model in (NEW, OLD))
    thinking, text, call = same["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Need data.", "signature": "signed"}
    assert (text["text"], call["id"]) == ("I will look.", "abcdefghi")
    assert "thinking" not in str(other)


def test_thinking_that_the_server_no_longer_accepts_is_left_out():
    refusal = HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    reply, [_, second] = answered(refusal, "Cold.", model=NEW, messages=thoughtful_history(), tools=TOOLS)
    assert reply.text == "Cold." and "signed" not in str(second)


def test_turns_alternate_with_results_first_and_no_empty_text():
    failed = Message("tool", "", call_id="abcdefghi", is_error=True)
    messages = [*HISTORY[:2], Message("user", "Hurry."), failed, Message("assistant", " "), Message("user", "Well?")]
    _, [sent] = answered("", model=NEW, messages=[*messages, Message("assistant", "So")], tools=TOOLS)
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant", "user", "assistant", "user"]
    result, *texts = sent["messages"][2]["content"]
    assert result["is_error"] and result["content"]
    assert [block["text"] for block in texts] == ["Hurry.", "Well?"]


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "output"),
    [
        ("claude-opus-4-6", "high", {"type": "adaptive"}, {"effort": "high"}),
        ("claude-sonnet-5", "none", {"type": "disabled"}, {"effort": "low"}),
        ("claude-sonnet-5", None, None, None),
        ("claude-haiku-4-5", "medium", {"type": "enabled", "budget_tokens": 4096}, None),
        ("claude-sonnet-4-20250514", "low", {"type": "enabled", "budget_tokens": 1024}, None),
        ("claude-haiku-4-5", "none", None, None),
        ("claude-3-5-haiku-latest", "high", None, None),
    ],
)
def test_effort_is_put_as_the_model_takes_it(model, effort, thinking, output):
    _, [sent] = answered("", model=f"anthropic:{model}", effort=effort, temperature=0)
    assert (sent.get("thinking"), sent.get("output_config")) == (thinking, output)
    assert ("temperature" in sent) == (thinking in (None, {"type": "disabled"}))


def test_an_old_model_thinks_only_with_room_and_from_the_start_of_a_round():
    def thinks(**fields):
        return "thinking" in answered("", model=OLD, effort="high", tools=TOOLS, **fields)[1][0]

    assert thinks(messages=thoughtful_history(model=OLD))
    assert not thinks(messages=HISTORY)
    assert not thinks(max_tokens=500)


def test_a_schema_goes_natively_beside_tools():
    reply, [sent] = answered({"name": "Ola"}, model=NEW, schema=PERSON, tools=TOOLS, stream=True)
    assert reply.text == '{"name": "Ola"}'
    assert sent["output_config"]["format"] == {"type": "json_schema", "schema": PERSON} and len(sent["tools"]) == 3


def test_a_mapping_is_not_forced_to_be_empty():
    _, [sent] = answered("{}", model=NEW, schema={"type": "object", "additionalProperties": {"type": "integer"}})
    assert "output_config" not in sent and "integer" in sent["system"][0]["text"]


def test_a_model_without_structured_output_answers_through_a_tool():
    script = HttpError(400, "This model does not support output format."), ToolCall("final_answer", {"name": "Ola"})
    reply, _ = answered(*script, model=OLD, schema=PERSON, tools=TOOLS)
    assert (reply.text, reply.calls) == ('{"name": "Ola"}', ())


def test_a_call_that_the_limit_cut_is_not_taken_for_whole():
    reply, _ = answered(Answer(calls=(WEATHER,), finish="length"), model=NEW, tools=TOOLS)
    assert reply.calls[0].arguments == {} and "cut off" in reply.calls[0].problem


def test_an_overload_in_the_stream_is_retried():
    overloaded = events({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    assert answered(overloaded, "Hi.", model=NEW, stream=True)[0].text == "Hi."
