import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.llm.asking import HISTORY, PERSON, TOOLS, WEATHER, answered, ask, wire
from tests.standin import Answer, HttpError, Raw, StandIn
from wellread.llm.messages import Request, ToolCall, ToolSpec
from wellread.llm.model import Model
from wellread.llm.tool_calling import ActionParser, as_actions


def acted(line, **fields):
    return answered(line, options={"tools": "schema"}, **{"tools": TOOLS, "stream": True, **fields})


@pytest.mark.parametrize("server", ["ollama", "llama"])
def test_a_recorded_action_is_a_call(server):
    reply, [sent] = acted(wire(f"{server}_next_action.json"))
    recorded = json.loads(wire("ollama_next_action.request.json"))["response_format"]["json_schema"]["schema"]
    assert (reply.text, reply.calls) == ("", (WEATHER,))
    assert "tools" not in sent and sent["response_format"]["json_schema"]["schema"] == recorded
    assert "\n- get_weather(city): Get the current weather" in sent["messages"][0]["content"]


@pytest.mark.parametrize(
    "refusal",
    [
        Raw(wire("ollama_tools_stock_template.json"), 400),
        HttpError(500, "tools param requires --jinja flag"),
        HttpError(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
    ],
)
def test_a_refusal_of_tools_is_remembered(refusal):
    with StandIn(lambda request: refusal if "tools" in request else wire("ollama_next_action.json")) as server:
        model = Model("openai:any", base_url=server.url)
        first, second = (ask(model, tools=TOOLS) for _ in range(2))
    assert first.calls == second.calls == (WEATHER,) and len(server.requests) == 3
    assert "acts through a JSON schema" in first.notices[-1]


def test_the_history_is_retold_as_actions():
    _, [sent] = acted("Cold.", messages=[*HISTORY, HISTORY[2]])
    action, results = sent["messages"][2:]
    assert action == {"role": "assistant", "content": '{"action": "get_weather", "args": {"city": "Gdansk"}}'}
    assert results["role"] == "user"
    assert results["content"].startswith("Result of get_weather: 7 degrees\n\n" * 2 + "Answer the user now")


@given(st.text(), st.booleans())
def test_the_answer_is_passed_on_before_its_json_ends(answer, ascii_only):
    reader = ActionParser(Request(tools=TOOLS))
    written = json.dumps({"action": "final", "args": {"answer": answer + "😀"}}, ensure_ascii=ascii_only)
    assert "".join(map(reader.feed, written[:-3])) == answer + "😀"
    assert (reader.feed(written[-3:]), reader.close()) == ("", ("", []))


@pytest.mark.parametrize(
    ("line", "text", "calls"),
    [
        ("It is cold.", "It is cold.", ()),
        ('{"degrees": 7}', '{"degrees": 7}', ()),
        ('{"args": {"answer": "Cold."}, "action": "final"}', "Cold.", ()),
        ('```json\n{"action": "final", "answer": "Cold."}\n```', "Cold.", ()),
        ('I will look.\n{"action": "get_weather", "args": {"city": "Gdansk"}}', "I will look.\n", (WEATHER,)),
        ('{"action": "fly", "args": {}}', "", (ToolCall("fly"),)),
        (Answer('{"action": "final", "args": {"answer": "It is', finish="length"), "It is", ()),
        (Answer('{"act', finish="length"), "", ()),
    ],
)
def test_a_server_may_stray_from_the_schema(line, text, calls):
    reply, _ = acted(line)
    assert (reply.text, reply.calls) == (text, calls)


def test_a_cut_action_is_not_completed():
    [call] = acted(Answer('{"action": "get_weather", "args": {"city": "Gda', finish="length"))[0].calls
    assert (call.name, call.arguments) == ("get_weather", {}) and "cut off" in call.problem


def test_with_a_schema_the_final_action_holds_the_object():
    assert acted({"action": "final", "args": {"name": "Ola"}}, schema=PERSON)[0].text == '{"name": "Ola"}'


def test_a_tool_may_be_named_final():
    reply, _ = acted({"action": "final", "args": {"answer": "x"}}, tools=[ToolSpec("final", "", {})])
    assert reply.calls == (ToolCall("final", {"answer": "x"}),)


def test_the_definitions_of_two_tools_do_not_collide():
    def tool(name, kind):
        fields = {"item": {"$ref": "#/$defs/Item"}}
        return ToolSpec(name, "", {"type": "object", "properties": fields, "$defs": {"Item": {"type": kind}}})

    schema = as_actions(Request(tools=[tool("a", "string"), tool("b", "integer")])).schema
    references = [choice["properties"]["args"]["properties"]["item"]["$ref"] for choice in schema["anyOf"][:2]]
    assert [schema["$defs"][each.removeprefix("#/$defs/")]["type"] for each in references] == ["string", "integer"]
