"""OpenAI's Chat Completions and Responses protocols: the routes under /v1, and a run as one completion.

`requests` reads the body, `side_tasks` answers what needs no run, and `conversation` finds or starts the run.
`responses_api` translates the second protocol to and from the first.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from wellread import errors
from wellread.agent.api import Agent
from wellread.agent.results import Run, format_call
from wellread.agent.state import fitting_length
from wellread.errors import NotFoundError, WellreadError
from wellread.llm.messages import Json
from wellread.results import Answer, Usage
from wellread.server import citations, openapi
from wellread.server.access import acting_for, common_collections, forwarded_in, usable_name
from wellread.server.chat import conversation, responses_api
from wellread.server.chat.conversation import MatchedRun
from wellread.server.chat.requests import FOOTER, ChatRequest, openapi_body, parse_request, refusal_of
from wellread.server.chat.responses_api import MESSAGE, RESPONSE, ResponseRequest, ResponseWriter
from wellread.server.chat.side_tasks import answer_side_task
from wellread.server.citations import NOT_FOUND, ImageBlocker, escape_markdown
from wellread.server.dependencies import ServicesDep, cancel_on_disconnect
from wellread.server.responses import ParameterError, describe_error, json_response, stream_response, to_json
from wellread.server.state import ActiveRun
from wellread.server.user_documents import without_folders
from wellread.server.user_services import UserServices
from wellread.store import keys
from wellread.store.runs import Event, RunRow

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1", tags=["chat"])
POLL_SECONDS = 0.5  # between looks at a run that another process is advancing
RESULT_LINES, LINE_LENGTH = 12, 500  # of a computed result in the footer. Its link has all of it
STILL_WORKING = ": still working\n\n"
_OPENS_A_MARKER = re.compile(r"\[(?=\d+\])")


@router.get("/models", response_model=openapi.ModelList)
def list_models(services: ServicesDep) -> Response:
    """The assistant, each agent and each collection."""
    return json_response({"object": "list", "data": [_model(name) for name in services.runs.models()]})


@router.get("/models/{model}", response_model=openapi.ListedModel)
def get_model(services: ServicesDep, model: str) -> Response:
    services.runs.target(model)
    return json_response(_model(model))


@router.post(
    "/chat/completions",
    response_model=openapi.ChatCompletion,
    responses=openapi.stream_of(openapi.ChatCompletionChunk),
    openapi_extra={"requestBody": openapi_body()},
)
async def complete(services: ServicesDep, http: Request) -> Response:
    """OpenAI's protocol. `X-Thread-Id` names the thread. The reply adds `citations`, `run`, `thread` and `notices`."""
    request = await asyncio.to_thread(parse_request, await http.body())
    completion = await _start(services, request, http.headers)
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": request.model}
    pieces = completion.pieces()
    if request.stream:
        first = await cancel_on_disconnect(http, anext(pieces, ""))  # a failure before any text is still a status
        chunks = _chunks(request, completion, head | {"object": "chat.completion.chunk"}, first, pieces)
        return stream_response(chunks)
    text = await cancel_on_disconnect(http, _joined(pieces))
    message = {"role": "assistant", "content": None} | _message_fields(request, completion, text)
    choice = {"index": 0, "message": message, "finish_reason": completion.finish}
    return json_response(
        head
        | {"object": "chat.completion", "choices": [choice], "usage": usage_of(completion.usage)}
        | completion.extras
    )


@router.post(
    "/responses",
    response_model=openapi.ResponseObject,
    responses=openapi.stream_of(openapi.ResponseEvent),
    openapi_extra={"requestBody": responses_api.openapi_body()},
)
async def create_response(services: ServicesDep, http: Request) -> Response:
    """OpenAI's Responses protocol. The reply adds a chat completion's fields, with `status` as `run_status`."""
    try:
        request = await asyncio.to_thread(responses_api.parse_response_request, await http.body())
        request.chat.check_no_call_is_forced()
        completion = await _start(services, request.chat, http.headers, request)
    except ParameterError as error:
        raise responses_api.in_its_own_terms(error) from error
    if isinstance(completion, RunCompletion):
        name = completion.matched.run.name
        started = (await asyncio.to_thread(services.app_state.run_store.header, name))[1]
        writer = _writer_of(name, started, request.kept)
    else:
        writer = ResponseWriter(secrets.token_hex(12), time.time(), request.kept | {"store": False})
    pieces = completion.pieces()
    if request.chat.stream:
        first = await cancel_on_disconnect(http, anext(pieces, ""))
        return stream_response(_response_events(writer, completion, first, pieces))
    writer.text = await cancel_on_disconnect(http, _joined(pieces))
    return json_response(_final_response(writer, completion))


@router.get("/responses/{id}", response_model=openapi.ResponseObject)
def get_response(services: ServicesDep, id: str, stream: bool = False) -> Response:
    """As its run stands now. So one that waited for approval has its answer afterwards."""
    if stream:
        raise refusal_of("stream", "/api/runs/{id}/events follows a run.")
    row, started = _stored_response(services, id)
    if not started.payload:
        raise NotFoundError("That response has been erased.")
    writer = _writer_of(row.name, started, {"model": services.runs.model_of(row.name)})
    limits = ReplyLimits(writer.head.get("max_output_tokens"), is_json="schema" in started.payload)
    completion = RunCompletion(services, None, limits, MatchedRun(row, "", []))
    run = services.runs.get(row.name)
    writer.text = completion.stored_text(run)
    if run.status == "running" or (run.status == "cancelled" and not completion.is_cut):
        return json_response(writer.response("in_progress" if run.status == "running" else "cancelled"))
    if run.status == "failed" and not completion.is_cut:
        return json_response(writer.failed(completion.cause(run)))
    return json_response(_final_response(writer, completion))


@router.post("/completions", include_in_schema=False)
@router.post("/embeddings", include_in_schema=False)
def refuse_other_protocols() -> Response:
    raise NotFoundError(
        "Of OpenAI's API, this server has /v1/chat/completions, /v1/responses and /v1/models. Set the client to those."
    )


async def _start(
    services: UserServices, request: ChatRequest, headers: Mapping[str, str], asked: ResponseRequest | None = None
) -> "Completion":
    """The one way from a request of either protocol to its run."""
    services = await asyncio.to_thread(for_end_user, services, request.end_user, headers)
    target = await asyncio.to_thread(services.runs.target, request.model)
    if (fixed_text := await asyncio.to_thread(answer_side_task, request, headers)) is not None:
        return FixedCompletion(fixed_text, "tool_calls" if request.forced_function else "stop")
    request.check_answerable()
    if target.agent is services.shared.assistant and request.answer_schema:
        raise refusal_of("response_format", "The assistant's answers are text with citations. Served agents take it.")
    previous = None
    if asked and asked.previous:
        previous, _ = await asyncio.to_thread(_stored_response, services, asked.previous, is_continued=True)
    services.app_state.run_manager.reserve(services.caller.user)
    matched = await asyncio.to_thread(
        conversation.match_or_start_run, services, target, request, headers, previous, asked.kept if asked else None
    )
    hides_markers = request.has_own_sources and not request.answer_schema
    if hides_markers:
        hides_markers = isinstance((await asyncio.to_thread(services.runs.get, matched.run.name)).output, Answer)
    limits = ReplyLimits(request.token_limit, request.stops, bool(request.answer_schema), hides_markers)
    return RunCompletion(services, target.agent, limits, matched)


def _stored_response(services: UserServices, id_: str, *, is_continued: bool = False) -> tuple[RunRow, Event]:
    """A key's holder may read a sub-user's response, as they may its run. No one continues another's."""
    with suppress(NotFoundError):
        run = services.runs.get(id_.removeprefix(RESPONSE).removeprefix(MESSAGE))
        row, started = services.app_state.run_store.header(run.id)
        is_kept = "is_lone" in started.envelope and started.payload.get("response", {}).get("store", True)
        if is_kept and id_ != row.name and (row.user == services.caller.user or not is_continued):
            return row, started
    raise NotFoundError(f"There is no stored response {id_!r:.80}. Send the whole conversation as the input.")


def _writer_of(run: str, started: Event, asked: Json) -> ResponseWriter:
    """A retry gets the first request's run, and so its parameters."""
    return ResponseWriter(run, started.at, started.payload.get("response", asked))


def for_end_user(services: UserServices, named: str | None, headers: Mapping[str, str]) -> UserServices:
    """Act for the person whom the body names. A forwarding header wins, and has been applied already."""
    caller = services.caller
    if not named or named == caller.user or forwarded_in(headers):
        return services
    with services.shared.database.reading() as connection:
        key = keys.valid(connection, name=caller.key) if caller.key else None
        member = keys.member(connection, usable_name(named)) if key and key.forwards else None
    if not member:
        return UserServices(services.app_state, acting_for(caller, named), services.address)
    collections = common_collections(caller.collections, member.collections)
    caller = replace(caller, user=member.user, role=member.role, collections=collections, is_forwarded=True)
    return UserServices(services.app_state, caller, services.address)


def usage_of(usage: Usage) -> Json:
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
    }
    return counts | {"prompt_tokens_details": {"cached_tokens": usage.cached_tokens}}


class FixedCompletion:
    """A reply that needs no run, such as a chat's title."""

    def __init__(self, text: str, finish: str) -> None:
        self._text = text
        self.finish, self.usage, self.is_refusal = finish, Usage(), False
        self.extras: Json = {"citations": []}

    async def pieces(self) -> AsyncGenerator[str, None]:
        yield self._text


@dataclass(frozen=True)
class ReplyLimits:
    """What a request allows in the text of its reply."""

    tokens: int | None
    stops: Sequence[str] = ()
    is_json: bool = False
    hides_markers: bool = False


class RunCompletion:
    """`finish`, `usage` and `extras` are set once `pieces` has ended, and `is_refusal` before the piece that is one."""

    def __init__(self, services: UserServices, agent: Agent | None, limits: ReplyLimits, matched: MatchedRun) -> None:
        """With no `agent`, it gives only `stored_text`."""
        self._services, self._agent, self._limits, self.matched = services, agent, limits, matched
        self.finish, self.usage, self.extras = "stop", Usage(), Json()
        self.is_refusal = False  # JSON was asked for, and the text says why there is none
        self._sent, self.is_cut = "", False

    async def pieces(self) -> AsyncGenerator[str, None]:
        safe = ImageBlocker()
        job = await self._advance(needs_watcher=True)
        async with aclosing(job.watch()) as watched:
            async for piece in watched:
                yield safe.feed(self._with_own_markers(self._within_limits(piece)))
                if self.is_cut:
                    break
        run = await self._stopped(job)
        if run.status not in ("completed", "waiting", "limit") and not self.is_cut:
            raise await asyncio.to_thread(self.cause, run)
        rest = self._within_limits((run.answer or job.text).removeprefix(job.text))
        if not rest and not self._sent:
            rest = _status_text(run)
        await asyncio.to_thread(conversation.note_reply, self._services, self.matched, self._sent or rest)
        yield safe.feed(self._with_own_markers(rest + await asyncio.to_thread(self._conclude, run)), is_last=True)

    def stored_text(self, run: Run) -> str:
        """The whole reply, from the log alone."""
        text = self._within_limits(run.answer or (run.output.answer if isinstance(run.output, Answer) else ""))
        if run.status in ("failed", "cancelled"):
            self._conclude(run)
        else:
            text = (text or _status_text(run)) + self._conclude(run)
        return ImageBlocker().feed(text, is_last=True)

    async def _advance(self, *, needs_watcher: bool = False) -> ActiveRun:
        assert self._agent
        manager = self._services.app_state.run_manager
        return await manager.advance(self._agent, self.matched.run.name, needs_watcher=needs_watcher)

    def _with_own_markers(self, sentences: str) -> str:
        """Open WebUI would draw [1] as the name of an attached file. A zero-width space keeps it a number."""
        return _OPENS_A_MARKER.sub("[\u200b", sentences) if self._limits.hides_markers else sentences

    async def _stopped(self, job: ActiveRun) -> Run:
        run = await job.result()
        while run.status == "running":
            await asyncio.sleep(POLL_SECONDS)
            run = await (await self._advance()).result()
        return run

    def _within_limits(self, piece: str) -> str:
        text, limits = self._sent + piece, self._limits
        end = min((at for stop in limits.stops if (at := text.find(stop)) >= 0), default=len(text))
        if limits.tokens and (room := fitting_length(text, limits.tokens + 1)) < end:
            end, self.finish = room, "length"
        piece = "" if self.is_cut else text[len(self._sent) : end]
        self._sent, self.is_cut = self._sent + piece, self.is_cut or end < len(text)
        return piece

    def cause(self, run: Run) -> Exception:
        end = self._services.app_state.run_store.read(run.id)[1].end
        name = end.envelope.get("error", "RunError") if end else "RunError"
        known = getattr(errors, name, None)
        cause = run.reason if known else "The agent failed."  # another kind of error may show the agent's internals
        if any(step.kind == "called" for step in self._services.runs.timeline(run.id)):
            cause = f"{cause} A tool had already run."
        return (known or errors.RunError)(f"{cause} See {self._link(run)}")

    def _conclude(self, run: Run) -> str:
        """Set the fields, and give the footer for clients that show only text."""
        cited = [each for each in citations.with_links(self._services, run) if f"[{each['n']}]" in self._sent]
        notices = [*self.matched.notices, *run.notices]
        if not self._services.caller.has("admin"):
            notices = [*map(without_folders, notices)]
        reviews = self._services.reviews.count_waiting()
        if run.status == "limit":
            self.finish = "length"
        self.usage = run.usage
        self.is_refusal = self._limits.is_json and run.status in ("waiting", "limit")
        self.extras = {"citations": cited, "run": run.id, "thread": run.thread, "status": run.status}
        self.extras |= {"waiting": run.waiting, "notices": notices, "waiting_reviews": reviews}
        if isinstance(run.output, Answer):
            self.extras |= {name: getattr(run.output, name) for name in ("answered", "method", "unsupported")}
        is_bare = self.is_cut or (self._limits.is_json and not self.is_refusal)
        return "" if is_bare else self._footer(run, cited, notices, reviews)

    def _footer(self, run: Run, cited: list[Json], notices: list[str], reviews: int) -> str:
        caller = self._services.caller
        lines = [line for each in cited for line in _source_lines(each)]
        lines += [
            f"- {escape_markdown(format_call(each.tool, each.arguments))}: {escape_markdown(each.reason)}"
            for each in run.waiting
        ]
        if run.waiting:
            lines.append(f"- [Decide here]({self._link(run)}), and then send another message.")
            if caller.is_forwarded:  # they have signed in to the front end alone
                lines.append(
                    f"- That page takes a key of the user {escape_markdown(caller.user)}. An admin can make one."
                )
        if run.status == "limit":
            lines.append(f"- {escape_markdown(run.reason or '')} [See the run]({self._link(run)})")
        lines += [f"- Note: {escape_markdown(each)}" for each in notices]
        if reviews:
            lines.append(f"- [Proposals that await review: {reviews}]({self._services.address}/review)")
        if isinstance(run.output, Answer) and run.output.unsupported:
            # As a quotation, which keeps these apart from the list that follows.
            unsupported = (f"> - {escape_markdown(each)}" for each in run.output.unsupported)
            lines = [f"> **{NOT_FOUND}:**", *unsupported, "", *lines]
        return FOOTER + "\n".join(lines).rstrip() if lines else ""

    def _link(self, run: Run) -> str:
        return f"{self._services.address}/runs/{quote(run.id, safe='')}"


Completion = RunCompletion | FixedCompletion


def _source_lines(cited: Json) -> Iterator[str]:
    link = f"- [{cited['n']}] [{escape_markdown(cited['label'])}]({cited['url']})"
    if cited["query"] is None:
        yield link
        return
    yield from (f"{link}: {escape_markdown(cited['query'])}", "")
    rows = cited["text"].splitlines()
    for row in rows[:RESULT_LINES]:
        yield f"  {escape_markdown(row[:LINE_LENGTH])}{'…' * (len(row) > LINE_LENGTH)}  "  # the spaces end a line
    if len(rows) > RESULT_LINES:
        yield from ("", "  The link has the rest.")
    yield ""


def _status_text(run: Run) -> str:
    if run.waiting and all(each.why == "approval" for each in run.waiting):
        return "This waits for your approval."
    if run.status == "waiting":
        return "This waits for your decision."
    return "A limit stopped this before it had an answer." if run.status == "limit" else ""


async def _joined(pieces: AsyncGenerator[str, None]) -> str:
    async with aclosing(pieces):
        return "".join([piece async for piece in pieces])


def _message_fields(request: ChatRequest, completion: Completion, text: str) -> Json:
    """Of a chat message, or of a delta. Only a side task calls the client's function."""
    if function := request.forced_function:
        call = {"name": function["name"], "arguments": text}
        return {
            "tool_calls": [{"index": 0, "id": f"call_{secrets.token_hex(8)}", "type": "function", "function": call}]
        }
    return {"refusal" if completion.is_refusal else "content": text}


def _final_response(writer: ResponseWriter, completion: Completion) -> Json:
    writer.is_refusal = completion.is_refusal
    status = "incomplete" if completion.finish == "length" else "completed"
    return writer.response(status, completion.usage, completion.extras)


async def _response_events(
    writer: ResponseWriter, completion: Completion, first: str, rest: AsyncGenerator[str, None]
) -> AsyncGenerator[str, None]:
    def events_of(piece: str) -> str:
        writer.is_refusal = completion.is_refusal
        return "".join(writer.text_events(piece)) if piece else STILL_WORKING

    try:
        async with aclosing(rest):
            yield "".join(writer.opening_events()) + events_of(first)
            async for piece in rest:
                yield events_of(piece)
        yield "".join(writer.closing_events(_final_response(writer, completion)))
    except Exception as error:  # the status has been sent, so it goes into the stream
        if not isinstance(error, WellreadError):
            log.exception("A streamed answer failed.")
        yield "".join(writer.error_events(error))


async def _chunks(
    request: ChatRequest,
    completion: Completion,
    head: Json,
    first: str,
    rest: AsyncGenerator[str, None],
) -> AsyncGenerator[str, None]:
    def chunk(delta: Json, finish: str | None = None, **more: object) -> str:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]} | more)

    try:
        async with aclosing(rest):
            yield chunk({"role": "assistant"} | _message_fields(request, completion, first))
            async for piece in rest:
                yield chunk(_message_fields(request, completion, piece)) if piece else STILL_WORKING
        yield chunk({}, completion.finish, **completion.extras)
        if request.wants_usage:
            yield _event(head | {"choices": [], "usage": usage_of(completion.usage)})
    except Exception as error:  # the status has been sent, so it goes into the stream
        if not isinstance(error, WellreadError):
            log.exception("A streamed answer failed.")
        yield _event(describe_error(error)[1])
    yield "data: [DONE]\n\n"


def _event(value: Json) -> str:
    return f"data: {to_json(value)}\n\n"


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "wellread"}
