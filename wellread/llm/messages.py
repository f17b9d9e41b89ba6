"""What goes to a language model and what comes back, the same for every provider."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from wellread.llm.tokens import estimate
from wellread.results import Usage as Usage
from wellread.typecheck import typechecked

Json = dict[str, Any]
Effort = Literal["none", "low", "medium", "high"]
# "interrupted": the connection broke after text was streamed, or the provider withdrew the reply.
# "stopped": `on_text` asked for that.
Finish = Literal["complete", "length", "refused", "interrupted", "stopped"]
FRAMING_TOKENS = 6  # what a chat template puts around a message, a call or a tool


@dataclass(frozen=True)
class ToolCall:
    """A model's wish to run a tool. If its arguments could not be read, `problem` says why."""

    name: str
    arguments: Json = field(default_factory=dict)
    id: str = ""  # set by the harness, because providers omit and reuse theirs
    problem: str | None = None


@typechecked
@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # of the call that a tool's message answers
    is_error: bool = False
    native: Json | None = field(default=None, repr=False)  # what a provider wants back unchanged, as thinking blocks

    @cached_property
    def tokens(self) -> int:
        calls = (f"{call.name} {call.id} {json.dumps(call.arguments, ensure_ascii=False)}" for call in self.calls)
        thought = (self.native or {}).get("message", {}).get("reasoning") if self.calls else None  # it is sent back
        return sum(FRAMING_TOKENS + estimate(text) for text in (self.text, *calls, *filter(None, [thought])))


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json  # a JSON schema

    @cached_property
    def tokens(self) -> int:
        return 4 * FRAMING_TOKENS + estimate(f"{self.name} {self.description} {json.dumps(self.parameters)}")


@typechecked
@dataclass(frozen=True, kw_only=True)
class Request:
    """One model call. With `schema`, a reply that calls no tool is a JSON object that fits it."""

    instructions: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[ToolSpec] = ()
    tools_optional: bool = False  # True leaves the tools out if the server refuses them, in place of a JSON schema
    schema: Json | None = None
    effort: Effort | None = None
    temperature: float | None = None
    max_tokens: int | None = None  # of the answer, besides thought; None means the model's `max_tokens`
    local_only: bool = False
    purpose: Literal["turn", "plan", "summary", "extraction"] = "turn"
    # Receives the reply's text as it arrives. It returns True to stop the model.
    on_text: Callable[[str], Awaitable[bool | None]] | None = field(default=None, compare=False, repr=False)

    @property
    def tokens(self) -> int:
        """An estimate of the prompt's size, which errs high."""
        fixed = self.instructions + (json.dumps(self.schema) if self.schema else "")
        parts = sum([message.tokens for message in self.messages]) + sum(tool.tokens for tool in self.tools)
        return FRAMING_TOKENS + estimate(fixed) + parts


@typechecked
@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Finish = field(default="complete", kw_only=True)
    usage: Usage = field(default=Usage(), kw_only=True)
    model: str = field(default="", kw_only=True)  # the one that answered, which may be a fallback
    reasoning: str = field(default="", kw_only=True)
    native: Json | None = field(default=None, kw_only=True, repr=False)
    notices: tuple[str, ...] = field(default=(), kw_only=True)  # what the user should know, as that a fallback answered
    limit: int = field(default=0, kw_only=True, compare=False)  # in tokens; `usage` also counts earlier attempts


def why_cut(reply: Reply) -> str:
    """The cause and the remedy, for a reply that ended at its length limit."""
    model, limit = reply.model or "The model", f"its limit of {reply.limit or reply.usage.output_tokens:,} tokens"
    if reply.text.strip() or reply.calls:
        cause = f"The reply of {model} was cut off at {limit}{', which includes its thinking' * bool(reply.reasoning)}."
    else:
        cause = f"{model} was still thinking when its reply was cut off at {limit}."
    server = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH" if model.startswith("ollama:") else "serve a larger one"
    return f"{cause} Raise WELLREAD_MAX_TOKENS. If the window is full, {server} and set WELLREAD_WINDOW to match."


class LanguageModel(Protocol):
    """`window` is the most tokens of prompt and reply together; `max_tokens`, the usual most of a reply."""

    @property
    def name(self) -> str: ...
    @property
    def window(self) -> int: ...
    @property
    def max_tokens(self) -> int: ...
    async def reply(self, request: Request) -> Reply: ...
