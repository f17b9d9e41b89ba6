"""A chat request: its validated body, and which of its words are the user's."""

import json
import re
from functools import cached_property
from itertools import groupby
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

from wellread.agent.schemas import InvalidValue, checked_schema
from wellread.decoding import clean
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.redaction import redacted
from wellread.server.access import usable_name
from wellread.server.responses import ParameterError

NO_CLIENT_TOOLS = "It runs its own tools, and never calls a client's."
# Each with the values that ask for nothing, and why no other is served.
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "n": ((1,), "Each request gets one answer."),
    "logprobs": ((False, 0), "Answers are checked and mended, so they have no token probabilities."),
    "top_logprobs": ((0,), "Answers are checked and mended, so they have no token probabilities."),
    "logit_bias": (({},), "The tokens depend on the server's own model."),
    "modalities": ((["text"], []), "Answers are text."),
    "audio": ((), "Answers are text."),
    "web_search_options": ((), "It searches the documents, and not the web."),
    "function_call": (("auto", "none"), NO_CLIENT_TOOLS),
}
MOST_MESSAGES = 2000
_SPEAKING_ROLES = ("user", "assistant")
SOURCE_TAG = "<source id="  # before each excerpt that Open WebUI has retrieved itself
FOOTER = "\n\n---\n"  # before the sources and notes that this server adds to an answer
LONGEST_INSTRUCTIONS = 10_000  # characters that are kept of the system messages, which is more than a model is given
LONGEST_SCHEMA = 50_000  # characters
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
    "response_format": "The parameter response_format must be an object of type text, json_object or json_schema.",
}
_ATTACHMENTS = re.compile(r"(?s)(?:### Task:.*</context>\s*)?(?:<attached_files>.*?</attached_files>\s*)?")
NOT_READ = "Files that are attached in the chat are not read. Upload them to Wellread."
# One inside the context is a file's, and not the user's.
OWN_QUERY = re.compile(r"(?s)### Task:(?>(?:.*</context>)?).*<user_query>\s*(.+?)\s*</user_query>")
_TAGGED = re.compile(r"(?s)(?:#[^\n]*\n\s*)?<[\w -]{1,60}>.*</[\w -]{1,60}>")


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

    @model_validator(mode="before")
    @classmethod
    def _refusal_as_content(cls, given: object) -> object:
        is_refusal = isinstance(given, dict) and not given.get("content") and given.get("refusal")
        return given | {"content": given["refusal"]} if isinstance(given, dict) and is_refusal else given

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
    response_format: Json | None = Field(None, description="Asks a served agent for JSON.")
    tools: SkipValidation[Any] = Field(None, description="Ignored.")
    tool_choice: SkipValidation[Any] = Field(None, description="Refused if it forces a call.")

    @cached_property
    def spoken(self) -> list[ChatMessage]:
        """The messages of the user and the assistant that hold text. The last one is the task.

        Beside a person's message, a client may put others in the user's name, such as its working folder in a tag.
        """
        spoken: list[ChatMessage] = []
        said = (each for each in self.messages if each.role in _SPEAKING_ROLES and each.text)
        for role, group in groupby(said, lambda each: each.role):
            in_a_row = list(group)
            spoken += [each for each in in_a_row if role != "user" or not _TAGGED.fullmatch(each.text)] or in_a_row
        return spoken

    @property
    def history(self) -> list[ChatMessage]:
        return self.spoken[:-1]

    @property
    def task(self) -> str:
        return self.spoken[-1].text if self.spoken else ""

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
        return [each for each in listed if each and not self.answer_schema]

    @cached_property
    def instructions(self) -> str:
        """The system messages as they may be stored, without the passages that a front end has retrieved."""
        own = "\n\n".join(filter(None, map(_without_sources, self._system_texts)))
        return redacted(own[: 2 * LONGEST_INSTRUCTIONS])[:LONGEST_INSTRUCTIONS]  # so that no secret is cut in two

    @property
    def has_files_in_instructions(self) -> bool:
        return any(SOURCE_TAG in each for each in self._system_texts)

    @property
    def _system_texts(self) -> list[str]:
        return [each.text for each in self.messages if each.role in ("system", "developer")]

    @property
    def answer_schema(self) -> Json | None:
        schema: Json | None = (self.response_format or {}).get("json_schema", {}).get("schema")
        return schema

    @cached_property
    def forced_function(self) -> Json | None:
        """The one of the client's tools that `tool_choice` names."""
        chosen = self.tool_choice.get("function") if isinstance(self.tool_choice, dict) else None
        if not isinstance(chosen, dict) or not isinstance(self.tools, list) or "name" not in chosen:
            return None
        functions = (each.get("function") for each in self.tools if isinstance(each, dict))
        return next((each for each in functions if isinstance(each, dict) and each.get("name") == chosen["name"]), None)

    def check_answerable(self) -> None:
        """For a real question. A front end's side task may force a tool, or have no message of the user's."""
        parts = self.messages[-1].content
        if isinstance(parts, list) and (others := [part for part in parts if part.get("type") != "text"]):
            raise ParameterError("messages", f"A part of type {others[0].get('type')!r:.40} cannot be read. Send text.")
        turns = [each for each in self.messages if each.role in _SPEAKING_ROLES]
        if not turns or turns[-1].role != "user" or not turns[-1].text:
            raise ParameterError(
                "messages", "The last message must be the user's, and hold text. No answer is continued."
            )
        self.check_no_call_is_forced()

    def check_no_call_is_forced(self) -> None:
        if self.tool_choice not in (None, "auto", "none"):
            raise refusal_of("tool_choice", NO_CLIENT_TOOLS)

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

    @field_validator("response_format")
    @classmethod
    def _as_a_schema(cls, given: Json | None) -> Json | None:
        if given is None or given.get("type") == "text":
            return None
        if given.get("type") not in ("json_object", "json_schema"):
            raise ValueError(_FAULTS["response_format"])
        about = given.get("json_schema") if given["type"] == "json_schema" else {"schema": {}}
        schema = about.get("schema") if isinstance(about, dict) else None
        try:
            if not isinstance(schema, dict) or schema.get("type", "object") != "object":
                raise InvalidValue("it must describe an object")
            if len(json.dumps(schema)) > LONGEST_SCHEMA:
                raise InvalidValue(f"it has more than {LONGEST_SCHEMA:,} characters")
            return {"type": "json_schema", "json_schema": {"schema": {"type": "object"} | checked_schema(schema)}}
        except (InvalidValue, RecursionError) as error:
            raise ValueError(f"The schema in the parameter response_format cannot be used: {error}.") from error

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
    return chat_request(fields_in(body, "messages"))


def fields_in(body: bytes, needed: str) -> Json:
    """FastAPI would parse on the event loop, and would refuse JSON that comes with another content type."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not JSON: {error}.") from error
    if not isinstance(fields, dict):
        raise UsageError(f"The body must be a JSON object with model and {needed}.")
    return fields


def refusal_of(name: str, reason: str) -> ParameterError:
    return ParameterError(name, f"The parameter {name} cannot be honoured. {reason} Leave it out.")


def chat_request(fields: Json) -> ChatRequest:
    for name, (harmless, reason) in _UNSUPPORTED.items():
        if fields.get(name) is not None and fields[name] not in harmless:
            raise refusal_of(name, reason)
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


def _without_sources(text: str) -> str:
    """Open WebUI can put its excerpts into the system message, under a template that says how to cite them."""
    if SOURCE_TAG not in text:
        return text
    before = re.split(f"### Task:|<context>|{SOURCE_TAG}", text, maxsplit=1)[0]
    _, closing, after = text.rpartition("</context>" if "</context>" in text else "</source>")
    return f"{before.strip()}\n\n{after.strip() if closing else ''}".strip()


def question_in(task: str) -> str:
    """The user's own words, where a front end has put them into a template of its own. A file may come with none."""
    if found := OWN_QUERY.match(task):
        return found[1]
    is_only_files = SOURCE_TAG in task or task.startswith("<attached_files>")
    return _ATTACHMENTS.sub("", task, count=1).strip() or ("" if is_only_files else task)
