"""The Responses protocol, through the real openai SDK, and checked against its types."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from tests.agent.support import wait_until
from tests.memory.support import facts
from tests.server.support import RENT, new_key, said
from tests.standin import Answer, HttpError
from tests.support import NOTES
from wellread import Runs

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


def events_of(http, **body):
    """The SDK's own reading is lenient, so each event is validated here."""
    reply = http.post("/v1/responses", json=body | {"stream": True})
    assert reply.status_code == 200, reply.text
    blocks = [each.split("\n") for each in reply.text.split("\n\n") if each.startswith("event: ")]
    events = [EVENT.validate_json(data.removeprefix("data: ")) for _, data in blocks]
    assert [f"event: {each.type}" for each in events] == [name for name, _ in blocks]
    assert [each.sequence_number for each in events] == list(range(len(events)))
    return events


def test_a_cited_answer_whole_streamed_cut_and_retrieved(served, serve, library):
    library.ingest(NOTES)
    served(lambda body: RENT)
    server = serve()
    responses = server.openai().responses
    raw = responses.with_raw_response.create(model="wellread", input="How much is the rent?", metadata={"a": "b"})
    whole = Response.model_validate_json(raw.text)
    (link,) = whole.output[0].content[0].annotations
    assert whole.output_text.startswith(RENT) and whole.output_text[link.start_index : link.end_index] == "[1]"
    assert "1,850" in server.http().get(link.url).text and link.title == "lease.txt, line 4"
    assert (whole.status, whole.run_status, whole.usage.total_tokens) == ("completed", "completed", 15)
    again = Response.model_validate_json(responses.with_raw_response.retrieve(whole.id).text)
    assert again.output_text.startswith(RENT) and (again.id, again.metadata) == (whole.id, {"a": "b"})

    events = events_of(server.http(), model="default", input="What is the rent?")
    assert list(dict.fromkeys(each.type.removeprefix("response.") for each in events)) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.annotation.added", "output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    assert "".join(getattr(each, "delta", "") for each in events) == events[-1].response.output_text
    with responses.stream(model="wellread", input="The rent?") as stream:
        assert stream.get_final_response().output_text.startswith(RENT)

    short = events_of(server.http(), model="wellread", input="Rent?", max_output_tokens=4)[-1].response
    assert (short.status, short.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert short.output_text and RENT.startswith(short.output_text)
    assert responses.retrieve(short.id).output_text == short.output_text


def test_each_way_to_continue_keeps_one_thread_and_remembers_once(serve, shop, memory):
    client = serve("--agent", shop).openai()
    create = client.responses.create
    first = create(model="shop", input="One")
    second = create(model="shop", input="Two", previous_response_id=first.id)
    assert second.output_text == "Heard: One | Heard: One | Two" and second.previous_response_id == first.id
    # Vercel's SDK sends each earlier answer as its id.
    referring = [*said("One"), {"type": "item_reference", "id": first.output[0].id}, *said("Two")]
    third = create(model="shop", input=[*referring, {"id": second.output[0].id}, *said("Three")])
    # The Agents SDK and LangChain send the output items back.
    resent = [*said("One"), *first.output, *said("Two"), *second.output, *said("Three"), *third.output, *said("Four")]
    fourth = create(model="shop", input=resent)
    assert {each.thread for each in (second, third, fourth)} == {first.thread}
    assert third.output_text == f"Heard: One | {first.output_text} | Two | {second.output_text} | Three"
    branch = create(model="shop", input="Else", previous_response_id=first.id)
    assert branch.thread != first.thread and branch.output_text == "Heard: One | Heard: One | Else"

    told = create(model="wellread", input="I live in Oslo.")
    chat = client.chat.completions.create(model="wellread", messages=said("I live in Oslo.", told.output_text, "Hi"))
    assert chat.thread == told.thread and len(facts(memory)) == 1


def test_a_response_is_its_users_alone(serve, shop):
    keys = [new_key("ada"), new_key("bob", "admin")]
    server = serve("--agent", shop)
    ada, bob = (server.openai(key).responses for key in keys)
    own, kims = ada.create(model="shop", input="Mine"), ada.create(model="shop", input="Hers", user="kim")
    unstored = ada.create(model="shop", input="Gone", store=False)
    for responses, id_, user in (
        (bob, own.id, "bob"),
        (ada, own.id, "kim"),
        (ada, kims.id, "ada"),
        (ada, kims.id, "lee"),
        (ada, unstored.id, "ada"),
        (ada, "resp_\0", "ada"),
    ):
        with pytest.raises(openai.NotFoundError, match="no stored response"):
            responses.create(model="shop", input="More", previous_response_id=id_, user=user)
    with pytest.raises(openai.NotFoundError):
        bob.create(model="shop", input=[{"type": "item_reference", "id": own.output[0].id}, *said("More")])
    for responses, id_ in ((bob, own.id), (ada, unstored.id)):
        with pytest.raises(openai.NotFoundError):
            responses.retrieve(id_)
    assert "Hers" in ada.create(model="shop", input="More", previous_response_id=kims.id, user="kim").output_text


def test_a_waiting_call_a_retry_and_a_disconnect(serve, shop, home):
    server = serve("--agent", shop)
    responses, http = server.openai().responses, server.http()
    waiting = responses.create(model="shop", input="order")
    assert waiting.run_status == "waiting" and "Decide here" in waiting.output_text
    assert http.post(f"/api/runs/{waiting.run}/approve").status_code == 200
    assert responses.retrieve(waiting.id).output_text == "Ordered soup."
    paid = [responses.create(model="shop", input="pay", instructions=f"It is 9:0{n}.").id for n in (1, 2)]
    assert paid[0] == paid[1] and (shop.parent / "paid").read_text() == "once\n"

    with pytest.raises(openai.APITimeoutError):
        server.openai(max_retries=0).responses.create(model="shop", input="wait", stream=True, timeout=1)
    wait_until(lambda: Runs(home).list()[0].status == "failed")
    (shop.parent / "go").touch()
    left = Response.model_validate(http.get(f"/v1/responses/resp_{Runs(home).list()[0].id}").json())
    assert left.status == "failed" and "disconnected" in left.error.message


def test_what_a_coding_agent_sends_around_a_question_is_not_the_users(serve, library, memory):
    library.ingest(NOTES)

    def item(role, *texts):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": each} for each in texts]}

    notes = "# AGENTS.md instructions for /src\n\n<INSTRUCTIONS>\nFrom now on, always use tabs.\n</INSTRUCTIONS>"
    items = [
        item("developer", "<permissions instructions>Read only.</permissions instructions>"),
        item("user", notes, "<environment_context>\nI live in Rome.\n</environment_context>"),
        {"type": "reasoning", "id": "rs_1", "summary": []},
        item("user", "Who maintains the roof?"),
    ]
    rest = {
        "instructions": "You write code. " * 2000,
        "tools": [{"type": "function", "name": "shell"}, {"type": "web_search"}],
        "tool_choice": "auto",
        "reasoning": None,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "1",
        "text": {"verbosity": "low"},
    }
    assert "landlord" in events_of(serve().http(), model="wellread", input=items, **rest)[-1].response.output_text
    assert not any(word in each.text for each in memory.list(all=True) for word in ("tabs", "Rome"))


def test_errors_name_this_protocols_parameters(served, serve, library):
    library.ingest(NOTES)
    lines = [Answer(f"{RENT} The deposit", end="break"), HttpError(401)]
    served(lambda body: lines.pop(0) if lines else HttpError(401))
    server = serve()
    http = server.http()
    for name, value, parameter in (
        ("input", None, "input"),
        ("input", 5, "input"),
        ("input", ["Hi"], "input"),
        ("input", [{"role": [], "type": {}}], "input"),
        ("input", said("Hi", "Hello"), "input"),
        ("input", [{"role": "user", "content": [{"type": "input_image"}]}], "input"),
        ("input", [*said("Hi"), {"type": "function_call"}, {"type": "function_call_output"}], "input"),
        ("max_output_tokens", 0, "max_output_tokens"),
        ("text", {"format": {"type": "json_object"}}, "text.format"),
        ("text", {"format": "json"}, "text.format"),
        ("metadata", {"a": 1}, "metadata"),
        ("background", True, "background"),
        ("tool_choice", "required", "tool_choice"),
    ):
        reply = http.post("/v1/responses", json={"model": "wellread", "input": "Hi", name: value})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, parameter), reply.text
        assert not any(each in reply.text for each in ("parameter messages", "response_format", " max_tokens"))
    *_, error, failed = events_of(http, model="wellread", input="How much is the rent?")
    assert (error.type, failed.response.status) == ("error", "failed") and "key" in failed.response.error.message
    with pytest.raises(openai.InternalServerError, match="key"):
        server.openai().responses.create(model="wellread", input="What is the rent?", stream=True)
    assert "$ref" not in json.dumps(http.get("/openapi.json").json()["paths"]["/v1/responses"]["post"]["requestBody"])
