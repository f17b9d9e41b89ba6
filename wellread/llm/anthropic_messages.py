"""Anthropic's Messages, with prompt caching and thinking."""

import re
from dataclasses import dataclass, field

from wellread.llm.address import Address
from wellread.llm.draft import DraftCall, ReplyBuilder
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text, dump
from wellread.llm.messages import Finish, Json, Message, Request, Usage
from wellread.llm.quirks import OLD_THINKING

_THINKING = ("thinking", "redacted_thinking")
_CANNOT_THINK = re.compile(r"claude-(?:2|3-(?!7))")
_THINKS_ON_A_BUDGET = re.compile(r"claude-(?:3-7|[a-z]+-4(?![-.][6-9](?!\d)))")  # 4.6 and later take an effort
_BUDGETS = {"low": 1024, "medium": 4096, "high": 12_288}
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


def body(request: Request, address: Address, refused: frozenset[str], *, must_call: bool) -> Json:
    turns = _turns(request, None if OLD_THINKING in refused else address.name)
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": {"type": "object", **tool.parameters}}
        for tool in request.tools
    ]
    system = _text_blocks(request.instructions)
    # The mark on the turn before the last finds the previous call's entry, however many blocks came since.
    for blocks in (tools, system, *(turn["content"] for turn in turns[-3::2] if turn["role"] == "user")):
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
    thinking, effort = _thinking(request, address.model, turns)
    thinks = thinking is not None and thinking["type"] != "disabled" and "thinking" not in refused
    output: Json = {"effort": effort} if effort and "output_config.effort" not in refused else {}
    if request.schema:
        from anthropic import transform_schema

        output["format"] = {"type": "json_schema", "schema": transform_schema(request.schema)}
    optional = {
        "thinking": thinking,
        "output_config": output or None,
        # Thinking goes with neither of these two.
        "tool_choice": {"type": "any"} if must_call and not thinks else None,
        "temperature": None if thinks or request.temperature is None else min(request.temperature, 1),
        "stream": True if request.on_text else None,
    }
    return {
        "model": address.model,
        **{name: blocks for name, blocks in (("tools", tools), ("system", system)) if blocks},
        "messages": turns,
        "max_tokens": request.max_tokens,
        **{name: value for name, value in optional.items() if value is not None and name not in refused},
    }


def _thinking(request: Request, model: str, turns: list[Json]) -> tuple[Json | None, str | None]:
    if request.effort is None or _CANNOT_THINK.search(model):
        return None, None
    if not _THINKS_ON_A_BUDGET.search(model):
        return ({"type": "disabled"}, "low") if request.effort == "none" else ({"type": "adaptive"}, request.effort)
    budget = min(_BUDGETS.get(request.effort, 0), (request.max_tokens or 0) * 3 // 4)
    if budget < _BUDGETS["low"] or _began_without_thinking(turns):
        return None, None
    return {"type": "enabled", "budget_tokens": budget}, None


def _began_without_thinking(turns: list[Json]) -> bool:
    """These models cannot start to think in the middle of a round of tool calls."""
    first = len(turns) - 1
    while first >= 2 and turns[first]["content"][0]["type"] == "tool_result":
        first -= 2
    return first + 1 < len(turns) and turns[first + 1]["content"][0]["type"] not in _THINKING


def _turns(request: Request, model: str | None) -> list[Json]:
    """Turns that alternate, from the user's to the user's."""
    turns: list[Json] = [{"role": "user", "content": []}]
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = _blocks(message, model)
        if role == turns[-1]["role"]:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    if turns[-1]["role"] == "assistant":
        turns.append({"role": "user", "content": []})
    for turn in turns[::2]:
        results_first = sorted(turn["content"], key=lambda block: block["type"] != "tool_result")
        turn["content"] = results_first or _text_blocks("Go on.")
    return turns


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _blocks(message: Message, model: str | None) -> list[Json]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text.strip() or "(empty)"}
        return [{**result, "is_error": True} if message.is_error else result]
    blocks = _text_blocks(message.text)
    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
    if blocks and model and message.native and message.native.get("model") == model:
        for place, block in message.native["thinking"]:
            blocks.insert(min(place, len(blocks) - 1), dict(block))
    return blocks


@dataclass
class AnthropicDraft(ReplyBuilder):
    _blocks: list[Json] = field(default_factory=list)
    _counts: Json = field(default_factory=dict)

    def read(self, event: Json) -> None:
        kind, delta = event.get("type"), as_object(event.get("delta"))
        if kind == "content_block_start":
            self._start(as_object(event.get("content_block")), streamed=True)
        elif kind == "content_block_delta":
            self._add(delta)
        elif kind == "message_start":
            self._count(as_object(event.get("message")))
        elif kind == "message_delta":
            self._count(event)
            if reason := as_text(delta.get("stop_reason")):
                self.finish = _FINISHES.get(reason, "complete")
        elif isinstance(event.get("content"), list):
            for block in as_objects(event["content"]):
                self._start(block, streamed=False)
            self._count(event)
            self.finish = _FINISHES.get(as_text(event.get("stop_reason")), "complete")
            if self.finish == "length" and self._blocks and self._blocks[-1].get("type") == "tool_use":
                self.calls[-1].arguments = ""  # the server closed the JSON of a call that it had not finished

    def _start(self, block: Json, *, streamed: bool) -> None:
        self._blocks.append(block)
        self.text += as_text(block.get("text"))
        self.reasoning += as_text(block.get("thinking"))
        if block.get("type") == "tool_use":
            arguments = block.get("input")
            self.calls.append(
                DraftCall(as_text(block.get("name")), "" if streamed and not arguments else dump(arguments))
            )
        elif block.get("type") in _THINKING:
            self.native = self.native or {"thinking": []}
            self.native["thinking"].append([len(self._blocks) - 1, block])

    def _add(self, delta: Json) -> None:
        self.text += as_text(delta.get("text"))
        self.reasoning += as_text(delta.get("thinking"))
        block = self._blocks[-1] if self._blocks else {}
        if block.get("type") == "tool_use":
            self.calls[-1].arguments += as_text(delta.get("partial_json"))
        for key in delta.keys() & {"thinking", "signature"}:
            block[key] = as_text(block.get(key)) + as_text(delta[key])

    def _count(self, holder: Json) -> None:
        self._counts |= {name: count for name, count in as_object(holder.get("usage")).items() if count}
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        fresh, cached, self.cache_writes, written = (as_count(self._counts.get(name)) for name in names)
        self.usage = Usage(input_tokens=fresh + cached + self.cache_writes, cached_tokens=cached, output_tokens=written)
