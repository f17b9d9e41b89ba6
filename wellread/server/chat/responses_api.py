"""OpenAI's Responses protocol: its body as a chat request, and an answer as its objects and events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from wellread.llm.messages import Json
from wellread.redaction import redacted
from wellread.results import Usage
from wellread.server.chat.requests import FOOTER, MOST_MESSAGES, ChatRequest, chat_request, fields_in, refusal_of
from wellread.server.responses import ParameterError, describe_error, to_json

RESPONSE, MESSAGE = "resp_", "msg_"  # before a run's id
_AS_IN_CHAT = ("model", "stream", "user", "safety_identifier", "tools", "tool_choice", "top_logprobs")
_FROM_CHAT = {"messages": "input", "max_tokens": "max_output_tokens", "response_format": "text.format"}
_UNSUPPORTED = {
    "background": "POST /api/runs starts a run that goes on without you.",
    "conversation": "Use previous_response_id, or the header X-Thread-Id.",
    "prompt": "This server keeps no prompt templates.",
}
_TYPES = {
    "input": ((str, list), "a text or a list of items"),
    "instructions": (str, "a text"),
    "previous_response_id": (str, "a text"),
    "store": (bool, "true or false"),
    "text": (dict, "an object"),
    "metadata": (dict, "an object"),
}
_TEXT_IN = {"input_text": "text", "output_text": "text", "refusal": "refusal"}
_MARKER = re.compile(r"\[\u200b?(\d+)\]")


@dataclass(frozen=True)
class ResponseRequest:
    chat: ChatRequest
    previous: str | None  # the id of the response or of the message that it follows
    kept: Json  # the parameters that are stored with the run, and come back in its response


def parse_response_request(body: bytes) -> ResponseRequest:
    fields = fields_in(body, "input")
    for name, reason in _UNSUPPORTED.items():
        if fields.get(name):
            raise refusal_of(name, reason)
    for name, (types, described) in _TYPES.items():
        if fields.get(name) is not None and not isinstance(fields[name], types):  # type: ignore[arg-type]
            raise ParameterError(name, f"The parameter {name} must be {described}.")
    metadata = fields.get("metadata") or {}
    if len(metadata) > 16 or not all(
        isinstance(v, str) and len(k) <= 64 and len(v) <= 512 for k, v in metadata.items()
    ):
        raise ParameterError("metadata", "The parameter metadata takes up to 16 texts of up to 512 characters.")
    messages, referred = _messages_in(fields.get("input") or [])
    if messages and fields.get("instructions"):
        messages.insert(0, {"role": "system", "content": fields["instructions"]})
    format_ = (fields.get("text") or {}).get("format")
    chat = chat_request(
        {name: fields.get(name) for name in _AS_IN_CHAT}
        | {"messages": messages, "max_tokens": fields.get("max_output_tokens")}
        | {"response_format": format_ | {"json_schema": format_} if isinstance(format_, dict) else format_}
    )
    kept = {
        "model": chat.model,
        "previous_response_id": fields.get("previous_response_id") or None,
        "max_output_tokens": chat.token_limit,
        "store": fields.get("store") is not False,
        "metadata": {name: redacted(text) for name, text in metadata.items()},
    }
    return ResponseRequest(chat, referred or fields.get("previous_response_id") or None, kept)


def in_its_own_terms(error: ParameterError) -> ParameterError:
    """A fault of the chat request, under the name that this protocol has for the parameter."""
    name = _FROM_CHAT.get(error.parameter, error.parameter)
    return ParameterError(name, str(error).replace(f"parameter {error.parameter}", f"parameter {name}"))


def openapi_body() -> Json:
    properties = {
        "model": {"type": "string", "examples": ["wellread"]},
        "input": {"anyOf": [{"type": "string"}, {"type": "array", "items": {}, "maxItems": MOST_MESSAGES}]},
        "instructions": {"type": "string", "description": "For tone and format, in this request only."},
        "previous_response_id": {"type": "string"},
        "store": {"type": "boolean", "description": "False keeps it from being retrieved or continued by its id."},
        "stream": {"type": "boolean"},
        "max_output_tokens": {"type": "integer", "minimum": 1},
        "text": {"type": "object", "description": "Its `format` asks a served agent for JSON."},
        "metadata": {"type": "object"},
        "user": {"type": "string", "description": "The person that it is for, who gets a memory of their own."},
    }
    schema = {"type": "object", "properties": properties, "required": ["model", "input"]}
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def _messages_in(given: str | list[Any]) -> tuple[list[Any], str | None]:
    """Also the last of our own messages that is given by its id alone. Its run's thread has all that came before."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}], None
    messages: list[Any] = []
    instructing: list[Any] = []
    referred = None
    for item in given:
        if not isinstance(item, dict):
            raise ParameterError("input", "Each item of the input must be an object, such as a message with a role.")
        kind = item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference")
        if kind == "message":
            content = item.get("content")
            message = item | {"content": [*map(_chat_part, content)] if isinstance(content, list) else content}
            (instructing if item.get("role") in ("system", "developer") else messages).append(message)
        elif kind == "item_reference" and str(item.get("id")).startswith(MESSAGE):
            messages, referred = [], item["id"]
        elif str(kind).endswith("_call"):  # of a client's tool, in an earlier turn with another model
            messages.append({"role": "assistant"})
    return instructing + messages, referred


def _chat_part(part: object) -> object:
    if isinstance(part, dict) and (name := _TEXT_IN.get(str(part.get("type")))):
        return {"type": "text", "text": part.get(name)}
    return part


@dataclass
class ResponseWriter:
    """One response, whole or as a stream of events. `head` has the request's parameters that it repeats."""

    name: str
    created: float
    head: Json
    text: str = ""
    is_refusal: bool = False
    _numbers: Iterator[int] = field(default_factory=count)

    def response(self, status: str, usage: Usage | None = None, extras: Json | None = None, **more: object) -> Json:
        extras = {"run_status" if name == "status" else name: value for name, value in (extras or {}).items()}
        has_output = self.text and status != "in_progress"
        return {
            "id": RESPONSE + self.name,
            "object": "response",
            "created_at": int(self.created),
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "output": [self._message(status, extras.get("citations", []))] if has_output else [],
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage and _usage_of(usage),
            **self.head,
            **extras,
            **more,
        }

    def failed(self, error: Exception) -> Json:
        return self.response("failed", error={"code": "server_error", "message": _described(error)["message"]})

    def opening_events(self) -> Iterator[str]:
        for kind in ("created", "in_progress"):
            yield self._event(f"response.{kind}", response=self.response("in_progress"))

    def text_events(self, piece: str) -> Iterator[str]:
        if not self.text:
            item: Json = self._message("in_progress", []) | {"content": []}
            yield self._event("response.output_item.added", output_index=0, item=item)
            yield self._part_event("content_part.added", part=self._part([]))
        self.text += piece
        if self.is_refusal:
            yield self._part_event("refusal.delta", delta=piece)
        else:
            yield self._part_event("output_text.delta", delta=piece, logprobs=[])

    def closing_events(self, response: Json) -> Iterator[str]:
        for item in response["output"]:
            (part,) = item["content"]
            for place, each in enumerate(part.get("annotations", ())):
                yield self._part_event("output_text.annotation.added", annotation_index=place, annotation=each)
            if self.is_refusal:
                yield self._part_event("refusal.done", refusal=self.text)
            else:
                yield self._part_event("output_text.done", text=self.text, logprobs=[])
            yield self._part_event("content_part.done", part=part)
            yield self._event("response.output_item.done", output_index=0, item=item)
        yield self._event(f"response.{response['status']}", response=response)

    def error_events(self, error: Exception) -> Iterator[str]:
        """Clients differ in which of the two they heed. OpenAI's own raises an error only for a field of that name."""
        about = _described(error)
        yield self._event("error", error=about, code=about["code"], message=about["message"], param=about["param"])
        yield self._event("response.failed", response=self.failed(error))

    def _message(self, status: str, cited: list[Json]) -> Json:
        return {
            "id": MESSAGE + self.name,
            "type": "message",
            "role": "assistant",
            "status": status if status in ("in_progress", "completed") else "incomplete",
            "content": [self._part(cited)],
        }

    def _part(self, cited: list[Json]) -> Json:
        if self.is_refusal:
            return {"type": "refusal", "refusal": self.text}
        links = {str(each["n"]): {"type": "url_citation", "url": each["url"], "title": each["label"]} for each in cited}
        annotations = [
            links[marker[1]] | {"start_index": marker.start(), "end_index": marker.end()}
            for marker in _MARKER.finditer(self.text.rpartition(FOOTER)[0] or self.text)
            if marker[1] in links
        ]
        return {"type": "output_text", "text": self.text, "annotations": annotations, "logprobs": []}

    def _part_event(self, kind: str, **fields: object) -> str:
        return self._event(f"response.{kind}", item_id=MESSAGE + self.name, output_index=0, content_index=0, **fields)

    def _event(self, kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {to_json({'type': kind, 'sequence_number': next(self._numbers), **fields})}\n\n"


def _described(error: Exception) -> Json:
    about: Json = describe_error(error)[1]["error"]
    return about


def _usage_of(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.tokens,
    }
