"""The shapes of the replies that routes put together by hand, for the OpenAPI document and the reference page."""

from dataclasses import fields
from typing import Any, Literal, get_type_hints

from fastapi import FastAPI
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema

from wellread.agent.results import Run, RunSummary, TimelineStep, WaitingCall
from wellread.agent.state import Status
from wellread.llm.messages import Json
from wellread.results import Citation, Hit

SCHEMAS = "#/components/schemas/{model}"
_of_streams: list[type[BaseModel]] = []


def _fields_of(shape: type, **renamed: str) -> dict[str, Any]:
    types = get_type_hints(shape)
    return {renamed.get(each.name, each.name): (types[each.name], ...) for each in fields(shape)}


def stream_of(event: type[BaseModel], media_type: str = "text/event-stream") -> dict[int | str, Json]:
    """For a route's `responses`. FastAPI collects only the shapes of JSON replies, so `complete` adds these."""
    _of_streams.append(event)
    return {200: {"content": {media_type: {"schema": {"$ref": SCHEMAS.format(model=event.__name__)}}}}}


def complete(app: FastAPI) -> None:
    """Add the streams' shapes, and put this server's errors in the place of FastAPI's, which it never sends."""
    generate = app.openapi

    def document() -> Json:
        if app.openapi_schema:
            return app.openapi_schema
        made = generate()
        shapes: list[type[BaseModel]] = [ErrorReply, *_of_streams]
        added = models_json_schema([(each, "serialization") for each in shapes], ref_template=SCHEMAS)
        schemas = added[1]["$defs"] | made["components"]["schemas"]
        made["components"]["schemas"] = {
            name: schemas[name] for name in sorted(schemas) if "ValidationError" not in name
        }
        error = {"application/json": {"schema": {"$ref": SCHEMAS.format(model=ErrorReply.__name__)}}}
        for operation in (each for methods in made["paths"].values() for each in methods.values()):
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error", "content": error}
        return made

    app.openapi = document  # type: ignore[method-assign]


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None = Field(description="The parameter at fault.")
    code: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class Liveness(BaseModel):
    status: Literal["ok"]


class Readiness(BaseModel):
    status: Literal["ok", "degraded", "unavailable"]
    checks: dict[str, Literal["ok", "down"]] = Field(description="The record, and Qdrant and Temporal if they are set.")


# Runs


class LinkedCitation(create_model("CitationFields", **_fields_of(Citation))):  # type: ignore[misc]
    """The passage, memory or computed result behind the marker `[n]`."""

    label: str
    url: str = Field(description="Of a page that shows it.")
    file_count: int = Field(description="How many files a result was computed from. `files` names at most 20.")


class AnswerFields(BaseModel):
    answered: bool | None = Field(None, description="False if it declined. Only an agent that cites has this.")
    method: str | None = Field(None, description="quoted, checked or unchecked.")
    citations: list[LinkedCitation] = []
    unsupported: list[str] = Field([], description="The model's sentences that the sources do not back.")


class RunReply(AnswerFields, create_model("RunFields", **_fields_of(Run, id="run"))):  # type: ignore[misc]
    """A run as it stands. `reason` says why it has no answer, and `output` is the answer in the agent's own type."""

    nearest: list[Hit] = Field([], description="The nearest passages, if it declined.")
    unfinished: bool | None = Field(None, description="Whether an ingest had files left to read.")
    memories: list[str] = Field([], description="The ids of the memories and rules that it was given.")


class RunWithTimeline(RunReply):
    timeline: list[TimelineStep]


ListedRun = create_model("ListedRun", **_fields_of(RunSummary, id="run"))


class ThreadRuns(BaseModel):
    runs: list[RunReply]
    next_offset: int | None


class CaseReply(BaseModel):
    case: str
    fault: str | None


class RunEvents(BaseModel):
    """Each field is an event's name, with the shape of its data."""

    step: TimelineStep | None = Field(None, description="Its event's id is `n`.")
    stopped: RunReply | None = None
    error: ErrorReply | None = None


# OpenAI's protocols


class ListedModel(BaseModel):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[ListedModel]


class AddedFields(AnswerFields):
    run: str | None = None
    thread: str | None = None
    waiting: list[WaitingCall] = []
    notices: list[str] = []
    waiting_reviews: int | None = Field(None, description="How many proposals wait, for a reviewer.")


class TokenDetails(BaseModel):
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


class CompletionUsage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: TokenDetails


class CompletionMessage(BaseModel):
    role: Literal["assistant"] | None = None
    content: str | None = None
    refusal: str | None = Field(None, description="Why there is no JSON, if that was asked for.")
    tool_calls: list[Json] = Field([], description="Only for a front end's own request, as for a title.")


class CompletionChoice(BaseModel):
    index: int
    message: CompletionMessage
    finish_reason: Literal["stop", "length", "tool_calls"]


class ChatCompletion(AddedFields):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[CompletionChoice]
    usage: CompletionUsage
    status: Status | None = Field(None, description="The run's.")


class ChunkChoice(BaseModel):
    index: int
    delta: CompletionMessage
    finish_reason: Literal["stop", "length", "tool_calls"] | None


class ChatCompletionChunk(AddedFields):
    """An event's data, with `stream`. The run's fields come with `finish_reason`. The last data is `[DONE]`."""

    id: str | None = None
    object: Literal["chat.completion.chunk"] | None = None
    created: int | None = None
    model: str | None = None
    choices: list[ChunkChoice] = []
    usage: CompletionUsage | None = Field(None, description="In the last chunk, with `stream_options.include_usage`.")
    status: Status | None = Field(None, description="The run's.")
    error: ErrorDetail | None = Field(None, description="Alone in its chunk, if the answer fails midway.")


class UrlCitation(BaseModel):
    type: Literal["url_citation"]
    url: str
    title: str
    start_index: int
    end_index: int


class OutputPart(BaseModel):
    type: Literal["output_text", "refusal"]
    text: str | None = None
    refusal: str | None = None
    annotations: list[UrlCitation] = []
    logprobs: list[Any] = Field([], description="Always empty.")


class OutputMessage(BaseModel):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    status: Literal["in_progress", "completed", "incomplete"]
    content: list[OutputPart]


class ResponseUsage(BaseModel):
    input_tokens: int
    input_tokens_details: TokenDetails
    output_tokens: int
    output_tokens_details: TokenDetails
    total_tokens: int


class ResponseObject(AddedFields):
    id: str
    object: Literal["response"]
    created_at: int
    model: str
    status: Literal["in_progress", "completed", "incomplete", "failed", "cancelled"]
    run_status: Status | None = None
    error: dict[str, str] | None = Field(description="Its `code` and `message`.")
    incomplete_details: dict[str, str] | None = Field(description="Its `reason`.")
    output: list[OutputMessage]
    usage: ResponseUsage | None
    previous_response_id: str | None = None
    max_output_tokens: int | None = None
    store: bool = True
    metadata: dict[str, str] = {}
    parallel_tool_calls: bool
    tool_choice: Literal["auto"]
    tools: list[Any] = Field(description="Always empty.")


class ResponseEvent(BaseModel):
    """An event's data, with `stream`. Its `type` is also the event's name, and says which other fields it has."""

    type: Literal[
        "response.created",
        "response.in_progress",
        "response.output_item.added",
        "response.content_part.added",
        "response.output_text.delta",
        "response.output_text.annotation.added",
        "response.output_text.done",
        "response.refusal.delta",
        "response.refusal.done",
        "response.content_part.done",
        "response.output_item.done",
        "response.completed",
        "response.incomplete",
        "response.failed",
        "error",
    ]
    sequence_number: int
    response: ResponseObject | None = None
    item: OutputMessage | None = None
    part: OutputPart | None = None
    delta: str | None = None
    text: str | None = None
    refusal: str | None = None
    annotation: UrlCitation | None = None
    item_id: str | None = None
    output_index: int | None = None
    content_index: int | None = None
    annotation_index: int | None = None
    logprobs: list[Any] = Field([], description="Always empty.")
    error: ErrorDetail | None = None
    code: str | None = None
    message: str | None = None
    param: str | None = None
