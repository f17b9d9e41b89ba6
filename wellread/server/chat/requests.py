"""A request's body, checked. What would change the meaning of a reply, and cannot be honoured, is refused by name."""

from dataclasses import dataclass
from typing import Any

from wellread.decoding import clean
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.server.access import usable_name
from wellread.server.replies import Refused

# Each with the values that ask for nothing, and why no other is served.
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "n": ((1,), "Each request gets one answer."),
    "logprobs": ((False, 0), "Answers are checked and mended, so they have no token probabilities."),
    "top_logprobs": ((0,), "Answers are checked and mended, so they have no token probabilities."),
    "logit_bias": (({},), "The tokens depend on the server's own model."),
    "response_format": (({"type": "text"},), "Answers are text with citations."),
    "modalities": ((["text"], []), "Answers are text."),
    "audio": ((), "Answers are text."),
    "web_search_options": ((), "It searches the documents, and not the web."),
    "tool_choice": (("auto", "none"), "It runs its own tools, and never calls a client's."),
    "function_call": (("auto", "none"), "It runs its own tools, and never calls a client's."),
}
MOST_MESSAGES = 2000
_NOT_USED = ("system", "developer", "tool", "function")
SOURCE_TAG = "<source id="  # before each excerpt that Open WebUI has retrieved itself
SYSTEM_IGNORED = "System messages are not used. How the assistant behaves is set by approved rules."


@dataclass(frozen=True)
class ChatRequest:
    model: str
    user: str | None  # the person that it is for, as the client names them
    history: list[tuple[str, str]]  # roles and texts, before the task
    task: str
    names: list[str | None]  # of the speakers: one for each message of the history, and the last for the task
    stream: bool
    wants_usage: bool
    max_tokens: int | None
    stop: list[str]
    notices: list[str]
    has_own_sources: bool  # the client has numbered sources of its own, for which it would take [1]


def parsed(body: object) -> ChatRequest:
    if not isinstance(body, dict):
        raise UsageError("The body must be a JSON object with model and messages.")
    for name, (harmless, reason) in _UNSUPPORTED.items():
        if body.get(name) is not None and body[name] not in harmless:
            raise Refused(name, f"The parameter {name} cannot be honoured. {reason} Leave it out.")
    model, messages = _typed(body, "model", str, "a text"), _typed(body, "messages", list, "a list")
    if not model or not messages:
        missing = "messages" if model else "model"
        raise Refused(missing, f"The parameter {missing} is missing or empty. Give it.")
    if len(messages) > MOST_MESSAGES:
        raise Refused(
            "messages",
            f"The request has {len(messages):,} messages, and the limit is {MOST_MESSAGES:,}. Start a new chat, "
            "or send the latest ones. `wellread memory import` takes a history of any length.",
        )
    said = [_message(each, is_last=place == len(messages)) for place, each in enumerate(messages, 1)]
    talk = [(role, text) for role, text in said if role not in _NOT_USED]
    names = [_name(each) for each, (role, text) in zip(messages, said, strict=True) if role not in _NOT_USED and text]
    if not talk or talk[-1][0] != "user" or not talk[-1][1]:
        raise Refused("messages", "The last message must be the user's, and hold text. No answer is continued.")
    return ChatRequest(
        model=model,
        user=_end_user(body),
        history=[(role, text) for role, text in talk[:-1] if text],
        task=talk[-1][1],
        names=names,
        stream=bool(_typed(body, "stream", bool, "true or false")),
        wants_usage=(_typed(body, "stream_options", dict, "an object") or {}).get("include_usage") is True,
        max_tokens=_most_tokens(body),
        stop=_stops(body.get("stop")),
        notices=[SYSTEM_IGNORED] if any(role in ("system", "developer") and text for role, text in said) else [],
        has_own_sources=any(SOURCE_TAG in text for role, text in said if role != "assistant"),
    )


def _typed(body: Json, name: str, kind: type, described: str) -> Any:
    if body.get(name) is not None and type(body[name]) is not kind:
        raise Refused(name, f"The parameter {name} must be {described}.")
    return body.get(name)


def _message(message: object, *, is_last: bool) -> tuple[str, str]:
    if not isinstance(message, dict) or message.get("role") not in ("user", "assistant", *_NOT_USED):
        raise Refused("messages", "Each message must be an object with a role such as user or assistant.")
    content = message.get("content") or ""
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        if is_last and (others := [part for part in content if part.get("type") != "text"]):
            raise Refused("messages", f"A part of type {others[0].get('type')!r:.40} cannot be read. Send text.")
        content = "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    if not isinstance(content, str):
        raise Refused("messages", "A message's content must be a text, a list of parts, or null.")
    return message["role"], clean(content).strip()


def _name(message: Json) -> str | None:
    if message["role"] != "user" or (name := message.get("name")) is None:
        return None
    if not isinstance(name, str):
        raise Refused("messages", "A message's name must be a text.")
    return usable_name(name.strip()) or None


def _end_user(body: Json) -> str | None:
    for name in ("user", "safety_identifier"):
        given = body.get(name)
        given = given.get("id", given) if isinstance(given, dict) else given  # as Open WebUI sends it to a pipeline
        if given is not None and type(given) not in (str, int):
            raise Refused(name, f"The parameter {name} must be a text.")
        if given is not None and str(given).strip():
            return str(given)
    return None


def _most_tokens(body: Json) -> int | None:
    for name in ("max_completion_tokens", "max_tokens"):
        if (most := _typed(body, name, int, "a whole number")) not in (None, -1):  # some clients send -1 for no limit
            if most < 1:
                raise Refused(name, f"The parameter {name} must be 1 or more.")
            return min(int(most), 10**6)
    return None


def _stops(given: object) -> list[str]:
    listed = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(listed, list) or len(listed) > 16 or not all(isinstance(each, str) for each in listed):
        raise Refused("stop", "The parameter stop must be a text, or a list of up to 16.")
    return [each for each in listed if each]
