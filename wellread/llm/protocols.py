"""The wire formats: OpenAI's Chat Completions and Responses, and Anthropic's Messages. Bodies, and reading replies."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from wellread.llm.address import Address
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text, dump, end_of_value
from wellread.llm.messages import Finish, Json, Message, Request, Usage
from wellread.llm.transport import CHAT, NO_REASONING, OLD_THINKING, RESPONSES

_FINISHES: dict[str, Finish | None] = {"length": "length", "content_filter": "refused", "error": None, "abort": None}
_THINKING = ("thinking", "redacted_thinking")
_CANNOT_THINK = re.compile(r"claude-(?:2|3-(?!7))")
_THINKS_ON_A_BUDGET = re.compile(r"claude-(?:3-7|[a-z]+-4(?![-.][6-9](?!\d)))")  # 4.6 and later take an effort
_BINDS_THINKING = re.compile(r"claude-[a-z]+-(?:5[-.][1-9]|[6-9])(?!\d)")  # 5.1 and later
_NEVER_REASONS = re.compile(r"(?:ft:)?(?:chat)?gpt-[34]")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 12_288}
_ANTHROPIC_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
    "schema_enforcement_failed": "interrupted",
}
_KINDS = {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const"}


@dataclass
class PartialCall:
    name: str = ""
    arguments: str = ""


@dataclass
class ReplyBuilder(ABC):
    text: str = ""
    reasoning: str = ""
    calls: list[PartialCall] = field(default_factory=list)
    finish: Finish | None = None
    usage: Usage = field(default_factory=Usage)
    cache_writes: int = 0
    native: Json | None = None
    from_ollama: bool = False
    thought_unseen: bool = False  # the server counted thought that it may not show

    @abstractmethod
    def read(self, event: Json) -> None:
        """Takes in one event of a stream, or a whole reply."""


def _with_own_reasoning(request: Request, address: Address, refused: frozenset[str]) -> list[Message]:
    """Reasoning goes back only to the model that wrote it, and none from before the server last refused some."""
    messages: list[Message] = []
    is_wanted = OLD_THINKING not in refused
    for message in reversed(request.messages):
        native = message.native if is_wanted and as_object(message.native).get("model") == address.name else None
        messages.append(message if native is message.native else replace(message, native=None))
        is_wanted = is_wanted and not (native and native.get("follows_refusal"))
    return messages[::-1]


def chat_completions_body(request: Request, address: Address, refused: frozenset[str], *, must_call: bool) -> Json:
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in request.tools
    ]
    # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
    new_name = address.speaks_responses and "max_completion_tokens" not in refused
    optional = {
        "tool_choice": "required" if must_call else None,
        "response_format": _response_format(request.schema) if request.schema else None,
        # A server that sent us to Responses, and then had none, takes tools here only with no thought.
        "reasoning_effort": "none" if tools and CHAT in refused else request.effort,
        "temperature": request.temperature,
        "stream": True if request.on_text else None,
        "stream_options": {"include_usage": True} if request.on_text else None,
    }
    return {
        "model": address.model,
        **({"tools": tools} if tools else {}),
        "messages": system + _chat_messages(_alternating(_with_own_reasoning(request, address, refused)), refused),
        "max_completion_tokens" if new_name or "max_tokens" in refused else "max_tokens": request.max_tokens,
        **{name: value for name, value in optional.items() if value is not None and name not in refused},
    }


@dataclass
class ChatReplyBuilder(ReplyBuilder):
    _latest: dict[int, int] = field(default_factory=dict)  # the server's index of a call, to its place in `calls`
    _ids: list[str] = field(default_factory=list)
    _extras: list[Json] = field(default_factory=list)
    _reasoning_content: str = ""
    _details: list[Json] = field(default_factory=list)
    _refused: bool = False

    def read(self, event: Json) -> None:
        self.from_ollama |= event.get("system_fingerprint") == "fp_ollama"
        if usage := as_object(event.get("usage")):
            self._count(usage)
        for choice in as_objects(event.get("choices"))[:1]:
            whole = not choice.get("delta") and isinstance(choice.get("message"), dict)
            self._add(as_object(choice.get("message" if whole else "delta")), whole)
            if (reason := as_text(choice.get("finish_reason"))) or whole:
                self.finish = _FINISHES.get(reason, "refused" if self._refused else "complete")

    def _add(self, part: Json, whole: bool) -> None:
        self.text += as_text(part.get("content"))
        for piece in as_objects(part.get("content")):
            if piece.get("type") in (None, "text", "output_text"):
                self.text += as_text(piece.get("text"))
        if refusal := as_text(part.get("refusal")):
            self.text += refusal
            self._refused = True
        self.reasoning += as_text(part.get("reasoning_content")) or as_text(part.get("reasoning"))
        self._reasoning_content += as_text(part.get("reasoning_content"))
        for fragment in as_objects(part.get("tool_calls")):
            self._add_to_call(fragment, whole)
        for detail in as_objects(part.get("reasoning_details")):
            self._add_detail(detail, whole)
        for identity, extra in zip(self._ids, self._extras, strict=True):
            if identity and any(detail.get("id") == identity for detail in self._details):
                extra["id"] = identity  # OpenRouter finds a call's signature by it
        # DeepSeek wants its reasoning back, OpenRouter the details, and Gemini the signature on a call.
        wanted = {"reasoning_content": self._reasoning_content, "reasoning_details": self._details}
        if self.from_ollama:
            wanted["reasoning"] = self.reasoning
        if (message := {name: value for name, value in wanted.items() if value}) or any(self._extras):
            self.native = {"message": message, "calls": self._extras}

    def _add_detail(self, detail: Json, whole: bool) -> None:
        """A stream gives a text or a summary in pieces, and its signature last. Encrypted details come whole."""
        last = self._details[-1] if self._details and not whole else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(as_text(detail.get("type")))
        if key and not last.get("signature") and all(last.get(each) == detail.get(each) for each in ("type", "index")):
            joined = as_text(last.get(key)) + as_text(detail.get(key))
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(dict(detail))

    def _add_to_call(self, fragment: Json, whole: bool) -> None:
        function, identity = as_object(fragment.get("function")), as_text(fragment.get("id"))
        name, arguments = as_text(function.get("name")), function.get("arguments")
        arguments = "" if arguments is None else arguments if isinstance(arguments, str) else dump(arguments)
        index = as_count(fragment.get("index"))
        if fragment.get("index") is None and identity:
            if self._ids.count(identity) == 1:
                self._latest[index] = self._ids.index(identity)
            elif name:
                self._latest.pop(index, None)
        place = self._latest.get(index)
        if whole or place is None or self._begins_another(place, identity, name, arguments):
            self._latest[index] = len(self.calls)
            self.calls.append(PartialCall(name or ("" if whole or place is None else self.calls[place].name)))
            self._ids.append(identity)
            self._extras.append({})
        call = self.calls[self._latest[index]]
        call.name = call.name or name
        call.arguments += arguments
        if "extra_content" in fragment:
            self._extras[self._latest[index]]["extra_content"] = fragment["extra_content"]

    def _begins_another(self, place: int, identity: str, name: str, arguments: str) -> bool:
        """Some servers give every call the same index or id; others repeat the name, or change the id, midway."""
        call = self.calls[place]
        if name and call.name and name != call.name:
            return True
        introduced = bool(name and call.name and identity) and identity != self._ids[place]
        if not call.arguments:
            return introduced and not arguments
        return (introduced or arguments.startswith("{")) and end_of_value(call.arguments, 0) is not None

    def _count(self, usage: Json) -> None:
        prompt, details = as_count(usage.get("prompt_tokens")), as_object(usage.get("prompt_tokens_details"))
        cached = as_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
        written = as_count(usage.get("completion_tokens"))
        thought = as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))
        # OpenAI counts thought within the completion. Gemini and xAI count it beside, which the total shows.
        written = max(written + (thought if thought > written else 0), as_count(usage.get("total_tokens")) - prompt)
        self.thought_unseen = thought > 0 or written > as_count(usage.get("completion_tokens"))
        prompt += cached if cached > prompt else 0  # some gateways count only what was not cached
        self.cache_writes = min(prompt - cached, as_count(details.get("cache_write_tokens")))
        self.usage = Usage(input_tokens=prompt, cached_tokens=cached, output_tokens=written)


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Many chat templates refuse two user messages in a row, as after a summary."""
    joined: list[Message] = []
    for message in messages:
        follows_one = joined and message.role == joined[-1].role == "user"
        joined.append(Message("user", f"{joined.pop().text}\n\n{message.text}") if follows_one else message)
    return joined


def _response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "strict": is_strict(schema), "schema": schema}}


def _chat_messages(messages: Sequence[Message], refused: frozenset[str]) -> list[Json]:
    sent = [_chat_message(message) for message in messages]
    # DeepSeek wants the field on every reply. Where erasure or another model left none, it takes an empty one.
    is_required = NO_REASONING in refused or any("reasoning_content" in each for each in sent)
    ids: dict[str, str] = {}
    for message, each in zip(messages, sent, strict=True):
        ids.update((own.id, call["id"]) for own, call in zip(message.calls, each.get("tool_calls", ()), strict=True))
        if message.role == "tool":
            each["tool_call_id"] = ids.get(message.call_id, message.call_id)
        elif "reasoning_content" in refused:
            each.pop("reasoning_content", None)
        elif message.role == "assistant" and is_required:
            each.setdefault("reasoning_content", "")
    return sent


def _chat_message(message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    native = message.native or {}
    if not message.calls:
        # Ollama needs only the thought behind a call. Without that, a model writes its answer as its next thought.
        own = {name: value for name, value in native.get("message", {}).items() if name != "reasoning"}
        return {"role": message.role, "content": message.text, **own}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": dump(call.arguments)}}
        for call in message.calls
    ]
    for call, extra in zip(calls, native.get("calls", ()), strict=False):
        call.update(extra)
    return {"role": "assistant", "content": message.text, "tool_calls": calls, **native.get("message", {})}


def responses_body(request: Request, address: Address, refused: frozenset[str], *, must_call: bool) -> Json:
    # Unless told otherwise, this protocol makes every parameter of a tool a required one.
    tools = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters, "strict": False}
        for t in request.tools
    ]
    reasons = not _NEVER_REASONS.match(address.model)
    schema = request.schema and {"type": "json_schema", **_response_format(request.schema)["json_schema"]}
    optional = {
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "reasoning": {"effort": request.effort} if request.effort and reasons else None,
        "tool_choice": "required" if must_call else None,
        "text": {"format": schema} if schema else None,
        "temperature": request.temperature,
        "stream": True if request.on_text else None,
    }
    return {
        "model": address.model,
        "store": False,
        **{name: value for name, value in (("tools", tools), ("instructions", request.instructions)) if value},
        "input": [item for each in _with_own_reasoning(request, address, refused) for item in _response_items(each)],
        "max_output_tokens": max(request.max_tokens or 0, 16),  # the least that it takes
        **{name: value for name, value in optional.items() if value is not None and name not in refused},
    }


def _response_items(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    native = message.native or {}
    phase = {"phase": native["phase"]} if native.get("phase") else {}
    items = [{"role": message.role, "content": message.text, **phase}] if message.text or message.role == "user" else []
    items += [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": dump(call.arguments)}
        for call in message.calls
    ]
    return [*native.get("reasoning", ()), *items] if items else []  # reasoning that led to nothing is refused


@dataclass
class ResponsesReplyBuilder(ReplyBuilder):
    _items: list[Json] = field(default_factory=list)

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.text += as_text(event.get("delta"))
        elif kind == "response.output_item.added":
            self.text += "\n\n" if self.text and as_object(event.get("item")).get("type") == "message" else ""
        elif kind == "response.output_item.done":
            self._items.append(as_object(event.get("item")))
        elif kind in ("response.completed", "response.incomplete"):
            self._end(as_object(event.get("response")))
        elif event.get("status") in ("completed", "incomplete"):
            self._end(event)

    def _end(self, response: Json) -> None:
        items = as_objects(response.get("output")) or self._items
        messages, thoughts, calls = (
            [item for item in items if item.get("type") == kind] for kind in ("message", "reasoning", "function_call")
        )
        self.text = self.text or "\n\n".join(_text_of(item.get("content")) for item in messages)
        self.reasoning = "\n\n".join(filter(None, (_text_of(t.get("content") or t.get("summary")) for t in thoughts)))
        self.calls = [PartialCall(as_text(call.get("name")), as_text(call.get("arguments"))) for call in calls]
        # The server stores nothing, so an item without its encrypted content could not be looked up.
        kept = [{k: v for k, v in t.items() if k != "status" and v is not None} for t in thoughts]
        kept = [item for item in kept if item.get("encrypted_content")]
        if (phase := messages[-1].get("phase") if messages else None) or kept:
            self.native = {"reasoning": kept, "phase": phase}
        reason = as_object(response.get("incomplete_details")).get("reason")
        refuses = any(part.get("type") == "refusal" for item in messages for part in as_objects(item.get("content")))
        is_cut = reason or response.get("status") == "incomplete"
        self.finish = "refused" if refuses or reason == "content_filter" else "length" if is_cut else "complete"
        usage = as_object(response.get("usage"))
        prompt, details = as_count(usage.get("input_tokens")), as_object(usage.get("input_tokens_details"))
        cached = min(prompt, as_count(details.get("cached_tokens")))
        self.cache_writes = min(prompt - cached, as_count(details.get("cache_write_tokens")))
        self.thought_unseen = bool(thoughts)
        self.usage = Usage(
            input_tokens=prompt, cached_tokens=cached, output_tokens=as_count(usage.get("output_tokens"))
        )


def _text_of(parts: object) -> str:
    return "".join(as_text(part.get("text") or part.get("refusal")) for part in as_objects(parts))


def anthropic_body(request: Request, address: Address, refused: frozenset[str], *, must_call: bool) -> Json:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": {"type": "object", **tool.parameters}}
        for tool in request.tools
    ]
    system = _text_blocks(request.instructions)
    messages = _with_own_reasoning(request, address, refused)
    if _BINDS_THINKING.search(address.model) or any(as_object(m.native).get("follows_refusal") for m in messages):
        messages = _without_stale_thinking(messages, {"tools": tools, "system": system})
    turns = _anthropic_turns(messages)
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


@dataclass
class AnthropicReplyBuilder(ReplyBuilder):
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
                self.finish = _ANTHROPIC_FINISHES.get(reason, "complete")
        elif isinstance(event.get("content"), list):
            for block in as_objects(event["content"]):
                self._start(block, streamed=False)
            self._count(event)
            self.finish = _ANTHROPIC_FINISHES.get(as_text(event.get("stop_reason")), "complete")
            if self.finish == "length" and self._blocks and self._blocks[-1].get("type") == "tool_use":
                self.calls[-1].arguments = ""  # the server closed the JSON of a call that it had not finished

    def _start(self, block: Json, *, streamed: bool) -> None:
        self._blocks.append(block)
        self.text += as_text(block.get("text"))
        self.reasoning += as_text(block.get("thinking"))
        if block.get("type") == "tool_use":
            arguments = block.get("input")
            self.calls.append(
                PartialCall(as_text(block.get("name")), "" if streamed and not arguments else dump(arguments))
            )
        elif block.get("type") in _THINKING:
            self.thought_unseen = True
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


def prefix_digest(body: Json) -> str:
    """Of all that Anthropic binds the thinking of its reply to. The marks for the cache are no part of it."""
    lists = [body.get("tools", ()), body.get("system", ()), *(turn["content"] for turn in body["messages"])]
    plain = [[{name: value for name, value in b.items() if name != "cache_control"} for b in each] for each in lists]
    return hashlib.sha256(dump(plain).encode()).hexdigest()[:16]


def _without_stale_thinking(messages: Sequence[Message], fixed: Json) -> list[Message]:
    """A block is refused once the instructions, the tools or an earlier message have changed."""
    kept: list[Message] = []
    for message in messages:
        native = message.native
        is_stale = native and native.get("prefix") != prefix_digest({**fixed, "messages": _anthropic_turns(kept)})
        kept.append(replace(message, native=None) if is_stale else message)
    return kept


def _anthropic_turns(messages: Sequence[Message]) -> list[Json]:
    """Turns that alternate, from the user's to the user's."""
    turns: list[Json] = [{"role": "user", "content": []}]
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = _anthropic_blocks(message)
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


def _anthropic_blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text.strip() or "(empty)"}
        return [{**result, "is_error": True} if message.is_error else result]
    blocks = _text_blocks(message.text)
    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
    if blocks and message.native:
        for place, block in message.native.get("thinking", ()):
            blocks.insert(min(place, len(blocks) - 1), dict(block))
    return blocks


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


# By the path that each is posted to.
PROTOCOLS = {
    CHAT: (chat_completions_body, ChatReplyBuilder),
    RESPONSES: (responses_body, ResponsesReplyBuilder),
    "/messages": (anthropic_body, AnthropicReplyBuilder),
}


def is_strict(schema: Json) -> bool:
    """OpenAI enforces a schema only if each object requires all its fields and allows no others."""
    return not has_open_parts(schema) and all(
        part.get("additionalProperties") is False and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in _subschemas(schema)
        if part.get("type") == "object"
    )


def has_open_parts(schema: Json) -> bool:
    """A mapping or a value of any type, which a strict mode would refuse or force to be empty."""
    return any(
        not _KINDS & part.keys()
        or (part.get("type") == "object" and part.get("additionalProperties", "properties" not in part) is not False)
        for part in _subschemas(schema)
    )


def _subschemas(schema: Json) -> Iterator[Json]:
    yield schema
    named = [*as_object(schema.get("properties")).values(), *as_object(schema.get("$defs")).values()]
    listed = [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in as_objects(schema.get(key))]
    for part in (*named, *listed, *as_objects([schema.get("items")])):
        yield from _subschemas(as_object(part))
