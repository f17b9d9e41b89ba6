import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.llm.asking import PROTOCOLS, TOOLS, WEATHER, answered, ask
from tests.standin import Answer, Raw, StandIn, chunk, events
from wellread.errors import OutageError
from wellread.llm.messages import Message, Request
from wellread.llm.model import Model
from wellread.llm.scripted import ScriptedModel


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_listener_can_stop_the_model(name):
    async def listen(piece):
        return piece == " two"

    with StandIn([Answer("One two three", end="hang")]) as server:
        reply = ask(Model(name, base_url=server.url), on_text=listen)
        assert server.hung_up.wait(20)
    assert (reply.text, reply.finish, reply.usage.estimated) == ("One two", "stopped", True)


@pytest.mark.parametrize("error", [OutageError("mine"), ConnectionError("mine"), TimeoutError("mine")])
def test_what_a_listener_raises_passes_through(error):
    async def listen(piece):
        raise error

    spare = ScriptedModel(["Spare."])
    with pytest.raises(type(error)) as raised:
        answered("One two", options={"fallbacks": [spare]}, on_text=listen)
    assert raised.value is error and not spare.requests


@pytest.mark.parametrize("name", PROTOCOLS)
def test_cancelling_closes_the_connection(name):
    async def cancel(model):
        begun = asyncio.Event()

        async def listen(piece):
            begun.set()

        task = asyncio.create_task(model.reply(Request(messages=[Message("user", "Hi")], on_text=listen)))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled() and await asyncio.to_thread(server.hung_up.wait, 20)

    with StandIn([Answer("One", end="hang")]) as server:
        assert asyncio.run(cancel(Model(name, base_url=server.url)))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("openai:any", Answer("One two", (WEATHER,), end="break")),
        ("anthropic:any", Answer("One two", (WEATHER,), end="break")),
        ("openai:any", events(chunk(content="One two"))),
        ("openai:any", events(chunk(content="One two"), {"error": {"message": "It broke."}})),
        ("openai:any", events(chunk(content="One two")) + b'data: {"choi'),
    ],
)
def test_a_break_after_text_is_neither_retried_nor_handed_on(name, line):
    reply, sent = answered(line, model=name, options={"fallbacks": [f"{name}2"]}, tools=TOOLS, stream=True)
    assert (reply.text, reply.finish, reply.calls, len(sent)) == ("One two", "interrupted", (), 1)


def test_a_break_before_any_visible_text_is_retried():
    held = Answer('<tool_call>{"name": ', end="break")
    reply, _ = answered(Answer(reasoning="Hm, hm", end="break"), held, "Whole.", tools=TOOLS, stream=True)
    assert (reply.text, reply.reasoning) == ("Whole.", "")


def test_a_break_after_the_finish_loses_only_the_usage():
    reply, _ = answered(Raw(events(chunk(content="Done."), chunk("stop")), end="break"), stream=True)
    assert (reply.text, reply.finish, reply.usage.estimated) == ("Done.", "complete", True)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_is_kept_apart(stream):
    reply, _ = answered("<think>Let me see.</think>\n\nThe <think> tag.", stream=stream)
    assert (reply.text, reply.reasoning) == ("The <think> tag.", "Let me see.")
    reply, _ = answered(*[Answer("<think>Let me", finish="length")] * 3, stream=stream)
    assert (reply.text, reply.reasoning, reply.finish) == ("", "Let me", "length")


def test_one_model_serves_many_loops_at_once():
    with StandIn(lambda request: request["messages"][0]["content"]) as server, ThreadPoolExecutor(4) as threads:
        model, texts = Model("openai:any", base_url=server.url), [f"Number {n}" for n in range(12)]
        assert list(threads.map(lambda text: ask(model, text, stream=True).text, texts)) == texts


PROGRAM = """
import asyncio, sys
from wellread.llm.messages import Request
from wellread.llm.model import Model
model = Model("openai:any", base_url=sys.argv[1], fallbacks=["openai:other"])
assert not {"openai", "anthropic", "genai_prices", "httpx2", "pydantic"} & sys.modules.keys()
async def stop(text): return True
for on_text in (None, stop, None):
    print(asyncio.run(model.reply(Request(on_text=on_text))).text)
"""


def test_a_model_loads_late_and_leaves_quietly():
    with StandIn(lambda request: "One two") as server:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, server.url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["One two", "One", "One two"], "")
