"""How a request is put to a model, given what that model can do, and how its text is then read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from wellread.llm.actions import Actions, as_actions, final_tool
from wellread.llm.address import Address
from wellread.llm.history import retold
from wellread.llm.loose_json import dump, unfenced
from wellread.llm.messages import Request, ToolCall, ToolSpec
from wellread.llm.quirks import SCHEMA
from wellread.llm.schemas import has_open_parts
from wellread.llm.text_calls import TextCalls


class ReplyParser(Protocol):
    """Makes a model's raw text into the text that a user may see, and calls."""

    def feed(self, piece: str) -> str: ...
    def close(self) -> tuple[str, list[ToolCall]]: ...


@dataclass(frozen=True)
class RequestPlan:
    sent: Request
    reader: ReplyParser
    tokens: int
    answer_tool: str | None = None  # a call to this tool is the reply's text


def plan(request: Request, address: Address, refused: frozenset[str], *, native_tools: bool) -> RequestPlan:
    anthropic = address.provider == "anthropic"
    if request.tools and not native_tools:
        sent = as_actions(request)
        # Anthropic takes no choice of schemas at the root.
        enforced = not anthropic and not refused & {"response_format", SCHEMA}
        unenforced = replace(sent, schema=None)
        return RequestPlan(sent if enforced else unenforced, Actions(request), unenforced.tokens)
    if not request.tools and any(message.calls or message.role == "tool" for message in request.messages):
        request = replace(request, messages=retold(request.messages))
    if not request.schema:
        return RequestPlan(request, TextCalls(request.tools) if request.tools else _Verbatim(), request.tokens)
    enforced = not refused & {"response_format", "output_config.format", SCHEMA}
    if anthropic and has_open_parts(request.schema):
        enforced = False
    if request.tools and not (anthropic and enforced):
        # A server that holds the text to a grammar leaves the model no way to call a tool.
        answer = final_tool(request, "final_answer")
        sent = replace(request, tools=[*request.tools, answer], schema=None)
        return RequestPlan(sent, _Structured(sent.tools), sent.tokens, answer.name)
    if enforced and (anthropic or address.official):
        return RequestPlan(request, _Structured(request.tools), request.tokens)
    # Other servers enforce the schema without showing it to the model, or ignore it.
    instructions = f"{request.instructions}\n\nReply with a JSON object that fits this schema: {dump(request.schema)}"
    told = replace(request, instructions=instructions.lstrip(), schema=None)
    return RequestPlan(replace(told, schema=request.schema) if enforced else told, _Structured(()), told.tokens)


class _Verbatim:
    def feed(self, piece: str) -> str:
        return piece

    def close(self) -> tuple[str, list[ToolCall]]:
        return "", []


class _Structured:
    """Streams plain JSON. Anything else is held, since a fence must come off it or a call may replace it."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools, self._held, self._streaming = tools, "", False

    def feed(self, piece: str) -> str:
        self._held += piece
        self._streaming = self._streaming or (not self._tools and self._held.lstrip().startswith("{"))
        if not self._streaming:
            return ""
        text, self._held = self._held, ""
        return text

    def close(self) -> tuple[str, list[ToolCall]]:
        reader = TextCalls(self._tools) if self._tools else _Verbatim()
        passed = reader.feed(self._held)
        rest, calls = reader.close()
        return unfenced(passed + rest), calls
