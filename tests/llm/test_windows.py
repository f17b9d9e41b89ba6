import json

import pytest

from tests.llm.asking import HISTORY, PERSON, TOOLS, answered, ask, wire
from tests.standin import Answer, HttpError, Raw, StandIn
from wellread import Agent
from wellread.errors import WindowError
from wellread.llm.messages import Message, Request, ToolSpec
from wellread.llm.model import Model
from wellread.llm.tokens import at_least, estimate

LONG = "The river flows past the old mill. " * 600
LONG_TOKENS = Request(messages=[Message("user", LONG)]).tokens


def test_a_prompt_that_cannot_fit_is_not_sent():
    with StandIn([]) as server, pytest.raises(WindowError, match="WELLREAD_WINDOW"):
        ask(Model("ollama:x", base_url=server.url), LONG)
    assert server.requests == []


def test_the_reply_gets_the_room_that_is_left():
    _, [sent] = answered("Hi.", text=LONG, options={"window": LONG_TOKENS + 100})
    assert sent["max_tokens"] == 100


@pytest.mark.parametrize("tools", ["native", "schema"])
@pytest.mark.parametrize("fields", [{"tools": [ToolSpec("t", "", {})]}, {"tools": TOOLS, "schema": PERSON}, {}])
def test_a_request_within_the_window_is_never_refused(tools, fields):
    fields = {"messages": HISTORY * 20, "max_tokens": 10, **fields}
    _, [sent] = answered("Hi.", options={"window": Request(**fields).tokens + 10, "tools": tools}, **fields)
    assert sent["max_tokens"] == 10


@pytest.mark.parametrize(
    "line",
    [
        Raw(wire("llama_overflow.json"), 400),
        HttpError(400, "This model's maximum context length is 4096 tokens. However, your messages resulted in 5629."),
        HttpError(
            400, "maximum context length is 4096 tokens. However, you requested 6653 (5629 in the messages, 1024"
        ),
        HttpError(400, "This model's maximum context length is 4096 tokens and your request has 5629 input tokens"),
        HttpError(400, "prompt is too long: 5629 tokens > 4096 maximum"),
        HttpError(400, "input length and `max_tokens` exceed context limit: 5629 + 1024 > 4096"),
    ],
)
def test_a_servers_overflow_gives_its_window_in_our_units(line):
    with pytest.raises(WindowError, match="4,096 tokens") as raised:
        answered(line, text=LONG)
    assert raised.value.window == 4096 * LONG_TOKENS // 5629


def test_an_overflow_without_numbers_still_shrinks_the_window():
    with pytest.raises(WindowError) as raised:
        answered(HttpError(400, "Too long", code="context_length_exceeded"), text=LONG)
    assert raised.value.window < LONG_TOKENS


@pytest.mark.parametrize("name", ["ollama_overflow", "ollama_overflow_history"])
def test_ollamas_silent_cut_is_caught_before_the_text_is_shown(name):
    async def listen(piece):
        pytest.fail("The answer to a cut prompt was shown.")

    recorded = json.loads(wire(f"{name}.request.json"))["messages"]
    instructions = "".join(each["content"] for each in recorded if each["role"] == "system")
    messages = [Message(each["role"], each["content"]) for each in recorded if each["role"] != "system"]
    with pytest.raises(WindowError, match="OLLAMA_CONTEXT_LENGTH") as raised:
        answered(wire(f"{name}.json"), instructions=instructions, messages=messages, on_text=listen)
    assert raised.value.window == 256


def test_a_prompt_that_filled_ollamas_window_was_cut():
    with pytest.raises(WindowError) as raised:
        answered(Answer("Hi.", usage=(4096, 1)), model="ollama:x", text="Grundstück " * 500, stream=True)
    assert raised.value.window < estimate("Grundstück " * 500)


@pytest.mark.parametrize(
    ("name", "text", "counted"),
    [
        ("openai:x", "word " * 900, 300),
        ("ollama:x", "word " * 900, 10),
        ("ollama:x", "word " * 900, 910),
        ("ollama:x", "Достопримечательности " * 150, 300),
        ("ollama:x", "我们的国家" * 300, 600),
        ("ollama:x", "-" * 4000, 80),
    ],
    ids=["not Ollama", "a mock", "honest", "Russian", "Chinese", "a rule"],
)
def test_no_false_alarm(name, text, counted):
    assert answered(Answer("Hi.", usage=(counted, 1)), model=name, text=text)[0].text == "Hi."


def test_the_estimate_is_a_little_above_what_a_server_counted():
    sent, counted = json.loads(wire("ollama_next_action.request.json")), json.loads(wire("ollama_next_action.json"))
    system, user = (message["content"] for message in sent["messages"])
    ratio = Request(instructions=system, messages=[Message("user", user)]).tokens / counted["usage"]["prompt_tokens"]
    assert 1 <= ratio < 1.35


@pytest.mark.parametrize(
    ("text", "least"), [("1234567890" * 10, 100), ("我们的国家" * 20, 100), ("a b c d " * 25, 100)]
)
def test_dense_text_is_not_underestimated(text, least):
    assert at_least(text) <= least <= estimate(text)


@pytest.mark.parametrize(
    ("name", "window", "text", "counted", "served"),
    [
        ("ollama:x", None, "Grundstück " * 600, 2050, "4,096"),
        ("ollama:x", 32_768, "word " * 9000, 2050, "4,096"),
        ("ollama:x", 6000, "Grundstück " * 900, 3002, "6,000"),
        ("openai:x", None, "word " * 3900, 2048, "2,048"),
        ("openai:x", None, "word " * 3900, 3000, "3,000"),
        ("openai:x", None, "word " * 3900, 512, "512"),
    ],
    ids=["half", "half of a smaller window", "half of an odd window", "another server", "any count", "a small window"],
)
def test_a_silent_cut_names_the_window_that_is_served(name, window, text, counted, served):
    with pytest.raises(WindowError, match=f"window seems to be {served}") as raised:
        answered(Answer("Hi.", usage=(counted, 1)), model=name, text=text, options={"window": window})
    assert raised.value.window < estimate(text)


def test_an_honest_count_of_half_the_window_is_no_cut():
    assert answered(Answer("Hi.", usage=(2050, 1)), model="ollama:x", text="word " * 2040)[0].text == "Hi."


def test_a_run_whose_prompt_was_cut_says_so(home):
    with StandIn(lambda body: Answer("Hi.", usage=(2048, 1))) as server:
        run = Agent(model=Model("openai:x", base_url=server.url), home=home).run("word " * 3900)
    assert run.status == "failed" and "server cut" in run.reason and "lower WELLREAD_WINDOW" in run.reason


@pytest.mark.parametrize("text", ["我们的国家" * 1200, "| 1 | 2 | 3 | 4 | 5 | 6 |\n" * 300], ids=["Chinese", "a table"])
def test_a_gateway_that_counts_a_quarter_of_the_characters_has_cut_nothing(text):
    line = Answer("Hi.", usage=(len(text) // 4, 1))
    assert answered(line, model="openai:x", text=text, options={"window": 32_000})[0].text == "Hi."


def test_a_server_that_leaves_out_cached_tokens_has_cut_nothing():
    with StandIn([Answer("Hi.", usage=(2600, 1)), Answer("Again.", usage=(1300, 1))]) as server:
        model = Model("openai:x", base_url=server.url, window=32_000)
        assert [ask(model, "word " * count).text for count in (2000, 3000)] == ["Hi.", "Again."]
