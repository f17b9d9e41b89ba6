"""`/v1/models` and `/v1/chat/completions`."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.llm.messages import Json
from wellread.server.chat import end_users, recognition, requests, side_tasks
from wellread.server.chat.answering import Answering, Canned
from wellread.server.chat.requests import ChatRequest
from wellread.server.doors import AtDesk, unless_gone
from wellread.server.replies import described, encoded, reply

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1", tags=["chat"])
_BODY = {
    "type": "object",
    "required": ["model", "messages"],
    "properties": {
        "model": {"type": "string", "examples": ["wellread"]},
        "messages": {
            "type": "array",
            "maxItems": requests.MOST_MESSAGES,
            "items": {
                "type": "object",
                "required": ["role"],
                "properties": {"role": {"enum": ["system", "user", "assistant"]}, "content": {"type": "string"}},
            },
        },
        "user": {"type": "string", "description": "The person that it is for, who gets a memory of their own."},
        "stream": {"type": "boolean"},
        "max_tokens": {"type": "integer", "minimum": 1},
    },
}


@router.get("/models")
def list_models(desk: AtDesk) -> Response:
    """The assistant, each agent and each collection."""
    return reply({"object": "list", "data": [_model(name) for name in desk.runs.models()]})


@router.get("/models/{model}")
def get_model(desk: AtDesk, model: str) -> Response:
    desk.runs.target(model)
    return reply(_model(model))


@router.post(
    "/chat/completions",
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": _BODY}}}},
)
async def complete(desk: AtDesk, http: Request) -> Response:
    """OpenAI's protocol. `X-Thread-Id` names the thread. The reply adds `citations`, `run`, `thread` and `notices`."""
    request = await asyncio.to_thread(_parsed, await http.body())
    desk = await asyncio.to_thread(end_users.for_end_user, desk, request.user, http.headers)
    target = await asyncio.to_thread(desk.runs.target, request.model)
    answering: Answering | Canned
    if (canned := side_tasks.answer_to(request, http.headers)) is not None:
        answering = Canned(canned)
    else:
        desk.hub.work.make_room(desk.caller.user)
        answering = Answering(
            desk, target, request, await asyncio.to_thread(recognition.recognise, desk, target, request, http.headers)
        )
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": request.model}
    pieces = answering.pieces()
    if request.stream:
        first = await unless_gone(http, anext(pieces, ""))  # a failure before any text is still a status
        chunks = _chunks(request, answering, head | {"object": "chat.completion.chunk"}, first, pieces)
        return StreamingResponse(chunks, media_type="text/event-stream", headers={"x-accel-buffering": "no"})
    message = {"role": "assistant", "content": await unless_gone(http, _joined(pieces))}
    choice = {"index": 0, "message": message, "finish_reason": answering.finish}
    return reply(head | {"object": "chat.completion", "choices": [choice], "usage": answering.usage} | answering.extras)


@router.post("/responses", include_in_schema=False)
@router.post("/completions", include_in_schema=False)
@router.post("/embeddings", include_in_schema=False)
def refuse_other_protocols() -> Response:
    raise NotFoundError(
        "Of OpenAI's API, this server has /v1/chat/completions and /v1/models. Set the client to those."
    )


def _parsed(body: bytes) -> ChatRequest:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not JSON: {error}.") from error
    return requests.parsed(value)


async def _joined(pieces: AsyncGenerator[str, None]) -> str:
    async with aclosing(pieces):
        return "".join([piece async for piece in pieces])


async def _chunks(
    request: ChatRequest, answering: Answering | Canned, head: Json, first: str, rest: AsyncGenerator[str, None]
) -> AsyncGenerator[str, None]:
    def chunk(delta: Json, finish: str | None = None, **more: object) -> str:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]} | more)

    try:
        async with aclosing(rest):
            yield chunk({"role": "assistant", "content": first})
            async for piece in rest:
                yield chunk({"content": piece}) if piece else ": still working\n\n"
        yield chunk({}, answering.finish, **answering.extras)
        if request.wants_usage:
            yield _event(head | {"choices": [], "usage": answering.usage})
    except Exception as error:  # the status has been sent, so it goes into the stream
        if not isinstance(error, WellreadError):
            log.exception("A streamed answer failed.")
        yield _event(described(error)[1])
    yield "data: [DONE]\n\n"


def _event(value: Json) -> str:
    return f"data: {encoded(value)}\n\n"


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "wellread"}
