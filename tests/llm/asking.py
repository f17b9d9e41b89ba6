import asyncio
import json
from pathlib import Path

from tests.standin import StandIn
from wellread.llm.messages import Message, Request, ToolCall, ToolSpec
from wellread.llm.model import Model


def wire(name):
    return (Path(__file__).parent / "wire" / name).read_bytes()


TOOLS = [ToolSpec(**tool["function"]) for tool in json.loads(wire("ollama_tool_call.request.json"))["tools"]]
WEATHER = ToolCall("get_weather", {"city": "Gdansk"})
HISTORY = [
    Message("user", "What is the weather in Gdańsk?"),
    Message("assistant", "", (ToolCall("get_weather", {"city": "Gdansk"}, id="abcdefghi"),)),
    Message("tool", "7 degrees", call_id="abcdefghi"),
]
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    "additionalProperties": False,
}
PROTOCOLS = ["openai:any", "anthropic:any"]


def ask(model, text="Hello?", *, stream=False, **fields):
    """Also checks that what was streamed is the reply's text."""
    heard = []

    async def listen(piece):
        heard.append(piece)

    fields = {"messages": [Message("user", text)], "on_text": listen if stream else None, **fields}
    reply = asyncio.run(model.reply(Request(**fields)))
    if stream:
        assert "".join(heard) == reply.text
    return reply


def answered(*script, model="openai:any", options=None, **fields):
    """The reply to one request, and the bodies that the server received."""
    with StandIn(script) as server:
        return ask(Model(model, base_url=server.url, **(options or {})), **fields), server.requests
