"""OpenAI's Chat Completions, which Ollama and most other servers also speak."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wellread.llm.address import Address
from wellread.llm.draft import DraftCall, ReplyBuilder
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text, dump, end_of_value
from wellread.llm.messages import Finish, Json, Message, Request, Usage
from wellread.llm.schemas import is_strict

_FINISHES: dict[str, Finish | None] = {"length": "length", "content_filter": "refused", "error": None, "abort": None}


def body(request: Request, address: Address, refused: frozenset[str], *, must_call: bool) -> Json:
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in request.tools
    ]
    # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
    new_name = address.official and address.provider == "openai" and "max_completion_tokens" not in refused
    optional = {
        "tool_choice": "required" if must_call else None,
        "response_format": _response_format(request.schema) if request.schema else None,
        "reasoning_effort": request.effort,
        "temperature": request.temperature,
        "stream": True if request.on_text else None,
        "stream_options": {"include_usage": True} if request.on_text else None,
    }
    return {
        "model": address.model,
        **({"tools": tools} if tools else {}),
        "messages": system + [_message(message, address.name) for message in _alternating(request.messages)],
        "max_completion_tokens" if new_name or "max_tokens" in refused else "max_tokens": request.max_tokens,
        **{name: value for name, value in optional.items() if value is not None and name not in refused},
    }


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Many chat templates refuse two user messages in a row, as after a summary."""
    joined: list[Message] = []
    for message in messages:
        follows_one = joined and message.role == joined[-1].role == "user"
        joined.append(Message("user", f"{joined.pop().text}\n\n{message.text}") if follows_one else message)
    return joined


def _response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "strict": is_strict(schema), "schema": schema}}


def _message(message: Message, model: str) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not message.calls:
        return {"role": message.role, "content": message.text}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": dump(call.arguments)}}
        for call in message.calls
    ]
    native = message.native if message.native and message.native.get("model") == model else {}
    for call, extra in zip(calls, native.get("calls", ()), strict=False):
        call.update(extra)
    return {"role": "assistant", "content": message.text, "tool_calls": calls, **native.get("message", {})}


@dataclass
class ChatDraft(ReplyBuilder):
    _latest: dict[int, int] = field(default_factory=dict)  # the server's index of a call, to its place in `calls`
    _ids: list[str] = field(default_factory=list)
    _extras: list[Json] = field(default_factory=list)
    _reasoning_content: str = ""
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
        # DeepSeek wants the reasoning behind a call back, and Gemini its signature.
        if self.calls and (self._reasoning_content or any(self._extras)):
            message = {"reasoning_content": self._reasoning_content} if self._reasoning_content else {}
            self.native = {"message": message, "calls": self._extras}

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
            self.calls.append(DraftCall(name or ("" if whole or place is None else self.calls[place].name)))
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
        cached = min(prompt, as_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")))
        self.cache_writes = min(prompt - cached, as_count(details.get("cache_write_tokens")))
        written = as_count(usage.get("completion_tokens"))
        self.usage = Usage(input_tokens=prompt, cached_tokens=cached, output_tokens=written)
