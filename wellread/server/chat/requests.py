"""A chat request: its validated body, and whether it is the user's question or a side task of the front end."""

import json
import re
import textwrap
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    SkipValidation,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wellread.decoding import clean
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.server.access import usable_name
from wellread.server.responses import ParameterError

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
_SPEAKING_ROLES = ("user", "assistant")
SOURCE_TAG = "<source id="  # before each excerpt that Open WebUI has retrieved itself
SYSTEM_IGNORED = "System messages are not used. How the assistant behaves is set by approved rules."
# By the field in which pydantic finds a fault.
_FAULTS = {
    "model": "The parameter model must be a text.",
    "messages": "The parameter messages must be a list.",
    "role": "Each message must be an object with a role such as user or assistant.",
    "content": "A message's content must be a text, a list of parts, or null.",
    "user": "The parameter user must be a text.",
    "safety_identifier": "The parameter safety_identifier must be a text.",
    "stream": "The parameter stream must be true or false.",
    "stream_options": "The parameter stream_options must be an object.",
    "max_completion_tokens": "The parameter max_completion_tokens must be a whole number, 1 or more.",
    "max_tokens": "The parameter max_tokens must be a whole number, 1 or more.",
    "stop": "The parameter stop must be a text, or a list of up to 16.",
}
TASK_HEADERS = ("x-wellread-task", "x-openwebui-task")
_EMPTY = {
    "tags": {"tags": ["General"]},
    "follow": {"follow_ups": []},
    "quer": {"queries": []},
    "autocomplet": {"text": ""},
    "text": {"text": ""},
}
# These need a model to rework text that is not the user's, so they have no answer in code.
_NOT_SERVED = re.compile("image_prompt|function_calling|memory_review|compaction")
_MERGES_ANSWERS = "You have been provided with a set of responses from various models"
NOT_MERGED = "Wellread does not merge answers, since each is checked against its own sources."
_TRANSCRIPT = re.compile(r"(?i)<chat_history>|\n(?:conversation|chat history):\s*\n|\n\W*(?:user|human): ")
_ORDERS_ONE = re.compile(
    r"(?is)(?:### Task:\s*)?[^\n]{0,200}?\b(?:generate|suggest|create|write|provide|analy[sz]e|you are an?)\b"
    r"[^\n]{0,200}?\b(title|tags|follow-up|search quer|autocompletion)"
)
_TITLES_THE_ABOVE = re.compile(
    r"(?is).{0,120}\b(?:title\b.{0,80}\b(?:for|of|summari[sz]ing) (?:this|the|our) (?:above )?(?:conversation|chat)\b"
    r"|(?:conversation|chat)\b.{0,80}\b(?:words?|short|concise)\b.{0,40}\btitle\b)"
)
# Wordings change from release to release. The JSON that is asked for does not.
_ASKS_FOR_A_KEY = re.compile(
    r'(?s)### Task:(?:(?!<chat_history>|<context>).){0,6000}?\{\s*"(title|tags|follow_ups|queries|text)"\s*:'
)
_ATTACHMENTS = re.compile(r"(?s)(?:### Task:.*</context>\s*)?(?:<attached_files>.*?</attached_files>\s*)?")
NOT_READ = "Files that are attached in the chat are not read. Upload them to Wellread."
# One inside the context is a file's, and not the user's.
_OWN_QUERY = re.compile(r"(?s)### Task:(?>(?:.*</context>)?).*<user_query>\s*(.+?)\s*</user_query>")


class ChatMessage(BaseModel, strict=True):
    role: Literal["user", "assistant", "system", "developer", "tool", "function"]
    content: Annotated[str | list[Json] | None, BeforeValidator(lambda given: given or None)] = None
    name: Annotated[SkipValidation[str | None], Field(description="The speaker of a user's message.")] = None

    @cached_property
    def text(self) -> str:
        content = self.content or ""
        if isinstance(content, list):
            content = "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
        return clean(content).strip()

    @cached_property
    def speaker(self) -> str | None:
        if self.role != "user" or self.name is None:
            return None
        return usable_name(self.name.strip()) or None

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        """Only a name that is used can be at fault."""
        if self.role == "user" and self.text and not isinstance(self.name, str | None):
            raise ValueError("A message's name must be a text.")
        return self


class ChatRequest(BaseModel, strict=True):
    """Other parameters are ignored, unless that would change the meaning of the reply."""

    model: str = Field(examples=["wellread"])
    messages: list[ChatMessage] = Field(max_length=MOST_MESSAGES, fail_fast=True)
    user: str | int | None = Field(None, description="The person that it is for, who gets a memory of their own.")
    safety_identifier: str | int | None = Field(None, description="Used if there is no `user`.")
    stream: bool | None = None
    stream_options: Json | None = None
    max_completion_tokens: PositiveInt | None = None
    max_tokens: PositiveInt | None = Field(None, description="Used if there is no `max_completion_tokens`.")
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None

    @cached_property
    def spoken(self) -> list[ChatMessage]:
        """The messages of the user and the assistant that hold text. The last one is the task."""
        return [each for each in self.messages if each.role in _SPEAKING_ROLES and each.text]

    @property
    def history(self) -> list[ChatMessage]:
        return self.spoken[:-1]

    @property
    def task(self) -> str:
        return self.spoken[-1].text

    @property
    def end_user(self) -> str | None:
        return next((str(each) for each in (self.user, self.safety_identifier) if each is not None), None)

    @property
    def wants_usage(self) -> bool:
        return (self.stream_options or {}).get("include_usage") is True

    @property
    def token_limit(self) -> int | None:
        limit = self.max_completion_tokens or self.max_tokens
        return min(limit, 10**6) if limit else None

    @property
    def stops(self) -> list[str]:
        listed = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return [each for each in listed if each]

    @property
    def notices(self) -> list[str]:
        has_instructions = any(each.role in ("system", "developer") and each.text for each in self.messages)
        return [SYSTEM_IGNORED] if has_instructions else []

    @cached_property
    def has_own_sources(self) -> bool:
        """Whether the client has numbered sources of its own, which it would take our [1] to mean."""
        return any(SOURCE_TAG in each.text for each in self.messages if each.role != "assistant")

    @field_validator("messages", mode="before")
    @classmethod
    def _check_count(cls, given: object) -> object:
        """Before any message is read, so that the refusal is quick."""
        if isinstance(given, list) and len(given) > MOST_MESSAGES:
            raise ValueError(
                f"The request has {len(given):,} messages, and the limit is {MOST_MESSAGES:,}. Start a new chat, "
                "or send the latest ones. `wellread memory import` takes a history of any length."
            )
        return given

    @field_validator("messages")
    @classmethod
    def _check_last(cls, messages: list[ChatMessage]) -> list[ChatMessage]:
        parts = messages[-1].content
        if isinstance(parts, list) and (others := [part for part in parts if part.get("type") != "text"]):
            raise ValueError(f"A part of type {others[0].get('type')!r:.40} cannot be read. Send text.")
        turns = [each for each in messages if each.role in _SPEAKING_ROLES]
        if not turns or turns[-1].role != "user" or not turns[-1].text:
            raise ValueError("The last message must be the user's, and hold text. No answer is continued.")
        return messages

    @field_validator("user", "safety_identifier", mode="before")
    @classmethod
    def _first_name_given(cls, given: object, info: ValidationInfo) -> object:
        if isinstance(given, dict):  # as Open WebUI sends it to a pipeline
            given = given.get("id", given)
        is_blank = isinstance(given, str) and not given.strip()
        return None if is_blank or info.data.get("user") is not None else given

    @field_validator("max_completion_tokens", "max_tokens", mode="before")
    @classmethod
    def _first_limit_given(cls, given: object, info: ValidationInfo) -> object:
        is_unlimited = isinstance(given, int) and given == -1  # as some clients say it
        return None if is_unlimited or info.data.get("max_completion_tokens") else given


def parse_request(body: bytes) -> ChatRequest:
    """FastAPI would parse on the event loop, and would refuse JSON that comes with another content type."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not JSON: {error}.") from error
    if not isinstance(fields, dict):
        raise UsageError("The body must be a JSON object with model and messages.")
    for name, (harmless, reason) in _UNSUPPORTED.items():
        if fields.get(name) is not None and fields[name] not in harmless:
            raise ParameterError(name, f"The parameter {name} cannot be honoured. {reason} Leave it out.")
    for name in ("model", "messages"):
        if not fields.get(name):
            raise ParameterError(name, f"The parameter {name} is missing or empty. Give it.")
    try:
        return ChatRequest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        parameter, *inside = first["loc"]
        if first["type"] == "value_error":
            message = str(first["ctx"]["error"])
        elif parameter == "messages" and inside:
            message = _FAULTS["content" if "content" in inside else "role"]
        else:
            message = _FAULTS[str(parameter)]
        raise ParameterError(str(parameter), message) from error


def openapi_body() -> Json:
    schema = ChatRequest.model_json_schema()
    schema["properties"]["messages"]["items"] = schema.pop("$defs")[ChatMessage.__name__]
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def answer_side_task(request: ChatRequest, headers: Mapping[str, str]) -> str | None:
    """Answer what a front end asks on its own account: titles, tags, follow-ups. None for a real question.

    No model is called: such a request repeats the conversation, which may quote local-only text.
    """
    task = request.task
    kind = next((headers[name].lower() for name in TASK_HEADERS if headers.get(name)), "")
    if "moa_response" in kind or task.startswith(_MERGES_ANSWERS):
        return NOT_MERGED  # after an error, Open WebUI would go on waiting
    if _NOT_SERVED.search(kind):
        raise ParameterError(
            "messages", "Wellread does not do this task of the chat front end. Give it to another model."
        )
    if not re.search("title|tags|follow|quer|autocomplet|emoji", kind):
        ordered = None
        if _TRANSCRIPT.search(task) and not _OWN_QUERY.match(task):
            ordered = _ASKS_FOR_A_KEY.match(task) or _ORDERS_ONE.match(task)
        if ordered:
            kind = ordered[1].lower()
        elif request.history and _TITLES_THE_ABOVE.match(task):
            kind = "title"
        else:
            kind = ""
    if "title" in kind:
        return json.dumps({"title": _title(request)}) if "json" in task.lower() else _title(request)
    return next((json.dumps(empty) for word, empty in _EMPTY.items() if word in kind), "💬" if kind else None)


def question_in(task: str) -> str:
    """The user's own words, where a front end has put them into a template of its own. A file may come with none."""
    if found := _OWN_QUERY.match(task):
        return found[1]
    is_only_files = SOURCE_TAG in task or task.startswith("<attached_files>")
    return _ATTACHMENTS.sub("", task, count=1).strip() or ("" if is_only_files else task)


def _title(request: ChatRequest) -> str:
    spoken = re.findall(r"(?im)^\W*(?:user|human):\s*(.+)$", request.task)
    first = next((each.text for each in request.history if each.role == "user"), spoken[0] if spoken else "New chat")
    return textwrap.shorten(first.strip('"'), 50, placeholder="…").strip("…") or first[:50]
