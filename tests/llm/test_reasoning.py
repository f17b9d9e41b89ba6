"""Reasoning goes back as each provider wants it, and a run goes on when erasure has removed it."""

import json
from dataclasses import replace

import pytest

from tests.llm.asking import HISTORY, TOOLS, WEATHER, answered, ask
from tests.standin import Answer, HttpError, Raw, StandIn, chunk, events
from wellread import Agent, Memory, Model, ProviderError, ToolCall, tool
from wellread.llm.address import Address
from wellread.llm.messages import Message

STALE = HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block. It is bound to another.")


def after(reply):
    return [HISTORY[0], replace(HISTORY[1], native=reply.native), HISTORY[2]]


def from_upstream(raw):
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    return Raw(json.dumps({"error": error}).encode(), 400)


def test_openrouters_details_go_back_joined_and_with_the_call_that_they_name():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "id": "tool_9", "data": "xyz"}
    pieces = [text | {"text": "Need ", "signature": None}, text | {"text": "data."}, text | {"signature": "s"}, sealed]
    call = {"index": 0, "id": "tool_9", "function": {"name": "get_weather", "arguments": "{}"}}
    stream = events(*(chunk(reasoning_details=[each]) for each in pieces), chunk("tool_calls", tool_calls=[call]))
    reply, _ = answered(stream, tools=TOOLS, stream=True)
    _, said, result = answered("", messages=after(reply), tools=TOOLS)[1][0]["messages"]
    assert said["reasoning_details"] == [text | {"text": "Need data.", "signature": "s"}, sealed]
    assert said["tool_calls"][0]["id"] == result["tool_call_id"] == "tool_9"


@pytest.mark.parametrize(
    "raw", ["No such region", '{"error": {"message": "No such region"}}', {"error": "No such region"}]
)
def test_what_openrouters_provider_said_is_shown(raw):
    with pytest.raises(ProviderError, match="Provider returned error: No such region"):
        answered(from_upstream(raw))


def test_calls_whose_signatures_are_gone_are_told_in_words():
    refusal = from_upstream("Function call is missing a thought_signature in functionCall parts.")
    reply, [_, sent] = answered(refusal, "Cold.", messages=HISTORY, tools=TOOLS)
    assert reply.text == "Cold." and sent["tools"] and "7 degrees" in sent["messages"][-1]["content"]
    assert not any("tool_calls" in message for message in sent["messages"])


def deepseek(body):
    if any(each["role"] == "assistant" and "reasoning_content" not in each for each in body["messages"]):
        return HttpError(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    return events(chunk(reasoning_content="Hm."), chunk("stop", content="Yes."))


def test_deepseek_gets_the_reasoning_of_a_plain_reply_in_the_next_run(home):
    with StandIn(deepseek) as server:
        agent = Agent(model=Model("openai:deepseek-chat", base_url=server.url), home=home)
        assert [agent.run(task, thread="t").answer for task in ("One?", "Two?")] == ["Yes.", "Yes."]
    [said] = [each for each in server.requests[1]["messages"] if each["role"] == "assistant"]
    assert said["reasoning_content"] == "Hm."


def test_deepseek_goes_on_without_reasoning_that_was_erased():
    with StandIn(deepseek) as server:
        model = Model("openai:deepseek-chat", base_url=server.url)
        assert [ask(model, messages=HISTORY, tools=TOOLS).text for _ in range(2)] == ["Yes.", "Yes."]
    assert len(server.requests) == 3


def binding_server():
    """Signs each thinking block with all that came before it, and refuses one behind anything else."""

    def prefix(body, turns):
        written = json.dumps([body.get("system"), body.get("tools"), body["messages"][:turns]])
        return str(hash(written.replace(', "cache_control": {"type": "ephemeral"}', "")))

    def respond(body):
        for place, turn in enumerate(body["messages"]):
            if any(block.get("thinking", prefix(body, place)) != prefix(body, place) for block in turn["content"]):
                return STALE
        return Answer(calls=(WEATHER,), reasoning=prefix(body, None))

    return StandIn(respond)


@pytest.mark.parametrize(("name", "refusals"), [("claude-fable-5-1", 0), ("an-alias", 1)])
def test_thinking_behind_a_changed_prefix_is_not_sent_again(name, refusals):
    messages, steps = [HISTORY[0]], ["A.", "A.", "B.", "B.", "C.", "C.", "C."]
    with binding_server() as server:
        for instructions in steps:  # each in a new process, as it were
            model = Model(f"anthropic:{name}", base_url=server.url)
            reply = ask(model, instructions=instructions, messages=messages, tools=TOOLS)
            messages += after(replace(reply, native=json.loads(json.dumps(reply.native))))[1:]
    kept = [json.dumps(body).count('"signature"') for body in server.requests]
    assert len(kept) == len(steps) + refusals and (kept[1], kept[-1]) == (1, 2)


def test_thinking_after_a_message_that_erasure_rewrote_is_left_out():
    with binding_server() as server:
        model = Model("anthropic:claude-fable-5-1", base_url=server.url)
        messages = after(ask(model, messages=HISTORY[:1], tools=TOOLS))
        assert ask(model, messages=[Message("user", "[erased]"), *messages[1:]], tools=TOOLS).calls
    assert len(server.requests) == 2


def test_thinking_that_an_earlier_release_stored_still_goes_back():
    block = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    stored = replace(HISTORY[1], native={"model": "anthropic:claude-opus-4-6", "thinking": [[0, block]]})
    _, [sent] = answered("", model="anthropic:claude-opus-4-6", messages=[HISTORY[0], stored, HISTORY[2]], tools=TOOLS)
    assert sent["messages"][1]["content"][0] == block


def test_a_model_that_must_think_still_takes_an_effort():
    refusal = '"thinking.type.disabled" is not supported for this model. Use between_tools or output_config.effort.'
    with StandIn([HttpError(400, refusal), "", "", ""]) as server:
        model = Model("anthropic:claude-opus-5-5", base_url=server.url)
        for effort in ("none", "high", "none"):
            ask(model, effort=effort)
    sent = [(body["thinking"]["type"], body["output_config"]["effort"]) for body in server.requests[1:]]
    assert sent == [("adaptive", "low"), ("adaptive", "high"), ("adaptive", "low")]


def test_the_calls_of_a_reply_that_broke_its_schema_do_not_run(home):
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid."

    call = {"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {"amount": 999}}
    broken = json.dumps({"type": "message", "content": [call], "stop_reason": "schema_enforcement_failed"}).encode()
    with StandIn([broken, ToolCall("pay", {"amount": 5}), "Done."]) as server:
        run = Agent(model=Model("anthropic:any", base_url=server.url), tools=[pay], home=home).run("Pay 5.")
    assert (run.answer, paid) == ("Done.", [5])


@pytest.mark.parametrize("whose", ["", "workspace "])
def test_a_spend_limit_goes_straight_to_the_fallback(whose, waits):
    refusal = HttpError(400, f"You have reached your specified {whose}API usage limits.")
    reply, _ = answered(refusal, "Spare.", model="anthropic:any", options={"fallbacks": ["anthropic:spare"]})
    assert (reply.model, waits) == ("anthropic:spare", [])


@pytest.mark.parametrize("protocol", ["messages", "responses", "chat"])
def test_a_waiting_run_is_resumed_after_erasure_has_taken_its_reasoning(home, monkeypatch, protocol):
    @tool(approval=True)
    def book(place: str) -> str:
        """Book a trip."""
        return "Booked."

    def respond(body):
        if "Booked." in json.dumps(body):
            return deepseek(body) if protocol == "chat" else "Yes."
        call = {"index": 0, "id": "c", "function": {"name": "book", "arguments": '{"place": "Oslo"}'}}
        if protocol == "chat":
            return events(chunk("tool_calls", reasoning_content="From Zanzibar.", tool_calls=[call]))
        return Answer(calls=(ToolCall("book", {"place": "Oslo"}),), reasoning="From Zanzibar.")

    monkeypatch.setattr(Address, "speaks_responses", protocol == "responses")
    with StandIn(respond) as server, Memory(home) as memory:
        fact = memory.add("I live in Zanzibar.")
        model = Model("anthropic:claude-fable-5-1" if protocol == "messages" else "openai:any", base_url=server.url)
        agent = Agent("Help.", [book], model=model, middleware=[memory.middleware()])
        run = agent.run("Book a trip north from where I live.")
        memory.forget(fact.id)
        agent.runs.approve(run.id)
        assert agent.resume(run.id).answer == "Yes."
    first, last = json.dumps(server.requests[0]), json.dumps(server.requests[-1])
    assert "Zanzibar" in first and "Zanzibar" not in last and "rabiznaZ" not in last
