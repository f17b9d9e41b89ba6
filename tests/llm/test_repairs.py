import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.llm.asking import PERSON, TOOLS, WEATHER, answered
from tests.standin import Answer
from wellread.llm.loose_json import tool_call
from wellread.llm.messages import ToolCall
from wellread.llm.tool_calling import TextCallParser

CALL = '{"name": "get_weather", "arguments": {"city": "Gdansk"}}'


def read(text, size):
    reader = TextCallParser(TOOLS)
    passed = "".join(reader.feed(text[start : start + size]) for start in range(0, len(text), size))
    rest, calls = reader.close()
    return passed + rest, calls


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"\n<tool_call>\n{CALL}\n</tool_call>\n",
        f"<tool_call>[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<|python_tag|>{CALL.replace('arguments', 'parameters')}",
        f"[TOOL_CALLS] [{CALL}]",
        f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
        '{"arguments": {"city": "Gdansk"}, "name": "get_weather"}',
        "{'name': 'get_weather', 'arguments': {'city': 'Gdansk',}}",
        '[TOOL_CALLS]get_weather[ARGS]{"city": "Gdansk"}',
        '<function=get_weather>{"city": "Gdansk"}</function>',
        "<tool_call>\n<function=get_weather>\n<parameter=city>\nGdansk\n</parameter>\n</function>\n</tool_call>",
    ],
)
def test_a_call_in_text_becomes_a_call_and_is_never_shown(text):
    for size in (1, 3, 1000):
        assert read(text, size) == ("", [WEATHER])
        shown, calls = read(f"Let me see.\n{text}\n{text}", size)
        assert (shown.strip(), calls) == ("Let me see.", [WEATHER] * 2)


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ola", "arguments": {}}',
        '{"name": "get_weather"}',
        '{"name": "get_weather", "description": "Weather", "parameters": {}}',
        f"You could write {CALL} for that.",
        "A <tool_call> tag opens one.",
        "```python\nprint({1: 2})\n```\n[1] says a < b, and {",
        " \n",
    ],
)
def test_other_text_is_left_alone(text):
    assert [read(text, size) for size in (1, 1000)] == [(text, [])] * 2


PIECES = ["<tool_call>", "</tool_call>", "<function=", "f>", "[TOOL_CALLS]", "```", "json", CALL, *"{}[]\"'\\\n a"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_way_that_text_is_split_changes_nothing(text):
    (shown, calls), (shown_whole, calls_whole) = read(text, 1), read(text, 10_000)
    assert (shown.rstrip(), calls) == (shown_whole.rstrip(), calls_whole) and (calls or shown == text)


def test_ordinary_text_is_not_held_back():
    reader, pieces = TextCallParser(TOOLS), ["It", " is", " 7", " [1].", "\n", "Cold"]
    assert [reader.feed(piece) for piece in pieces] == pieces


def test_a_tagged_call_may_name_an_unknown_tool():
    reply, _ = answered('<tool_call>{"name": "fly", "arguments": {}}</tool_call>', tools=TOOLS, stream=True)
    assert (reply.text, reply.calls) == ("", (ToolCall("fly"),))


def test_without_tools_nothing_is_a_call():
    assert answered(CALL, stream=True)[0].text == CALL


@pytest.mark.parametrize(
    "text", [CALL[:-1], f"<tool_call>{CALL[:-5]}", "<function=get_weather><parameter=city>Gdansk</parameter>"]
)
def test_a_cut_call_in_text_is_not_completed(text):
    shown, [call] = read(text, 2)
    assert (shown, call.name, call.arguments) == ("", "get_weather", {}) and "cut off" in call.problem


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ('{"a": [1, 2,],}', {"a": [1, 2]}),
        ("""{'a': True, 'b': None, 'c': 'it\\'s "so"'}""", {"a": True, "b": None, "c": 'it\'s "so"'}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        ('{"a": "True,} it\'s\nso",}', {"a": "True,} it's\nso"}),
        (" ", {}),
        ("null", {}),
    ],
)
def test_harmless_damage_is_mended(written, arguments):
    assert tool_call("f", written) == ToolCall("f", arguments)


@pytest.mark.parametrize(
    "written", ['{"sum": 10', '{"a": "b', "[1]", "pay", '{"a": NaN}', '{"a":1}{"a":2}', "[" * 9999]
)
def test_other_damage_is_reported(written):
    call = tool_call("f", written)
    assert call.problem and call.arguments == {}


@pytest.mark.parametrize("written", ["", '{"city": "Gda'])
def test_arguments_that_the_limit_cut_are_never_completed(written):
    line = Answer(calls=(WEATHER, ToolCall("get_weather", written)), finish="length")
    reply, _ = answered(line, tools=TOOLS, stream=True)
    assert reply.finish == "length" and reply.calls[0] == WEATHER and "cut off" in reply.calls[1].problem


def test_an_empty_reply_is_returned_without_asking_again():
    reply, sent = answered("")
    assert (reply.text, reply.calls, reply.finish, len(sent)) == ("", (), "complete", 1)


def test_a_fence_comes_off_structured_output():
    assert answered('```json\n{"name": "Ola"}\n```', schema=PERSON, stream=True)[0].text == '{"name": "Ola"}'


FINAL = ToolCall("final_answer", {"name": "Ola"})


@pytest.mark.parametrize(
    ("line", "text", "calls"),
    [
        (Answer("Here it is:", (FINAL,)), '{"name": "Ola"}', ()),
        ('<tool_call>{"name": "final_answer", "arguments": {"name": "Ola"}}</tool_call>', '{"name": "Ola"}', ()),
        ({"name": "Ola"}, '{"name": "Ola"}', ()),
        ([WEATHER, FINAL], "", (WEATHER,)),
    ],
)
def test_with_tools_a_schema_is_one_more_tool(line, text, calls):
    reply, [sent] = answered(line, tools=TOOLS, schema=PERSON, stream=True)
    assert (reply.text, reply.calls) == (text, calls)
    assert "response_format" not in sent and sent["tools"][-1]["function"]["parameters"] == PERSON
