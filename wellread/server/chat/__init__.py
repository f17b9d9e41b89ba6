"""OpenAI's Chat Completions protocol: the routes under /v1, and a run as one completion.

`requests` reads the body, and `conversation` finds or starts the run that answers it.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from wellread import errors
from wellread.agent.results import Run, format_call
from wellread.agent.state import fitting_length
from wellread.errors import NotFoundError, WellreadError
from wellread.llm.messages import Json
from wellread.results import Answer, Usage
from wellread.server import citations
from wellread.server.access import acting_for, common_collections, forwarded_in, usable_name
from wellread.server.chat import conversation, requests
from wellread.server.chat.conversation import FOOTER, MatchedRun
from wellread.server.chat.requests import ChatRequest, openapi_body, parse_request
from wellread.server.citations import ImageBlocker, escape_markdown
from wellread.server.dependencies import ServicesDep, cancel_on_disconnect
from wellread.server.responses import describe_error, json_response, stream_response, to_json
from wellread.server.state import ActiveRun
from wellread.server.user_services import ModelTarget, UserServices
from wellread.store import keys

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1", tags=["chat"])
POLL_SECONDS = 0.5  # between looks at a run that another process is advancing
_OPENS_A_MARKER = re.compile(r"\[(?=\d+\])")


@router.get("/models")
def list_models(services: ServicesDep) -> Response:
    """The assistant, each agent and each collection."""
    return json_response({"object": "list", "data": [_model(name) for name in services.runs.models()]})


@router.get("/models/{model}")
def get_model(services: ServicesDep, model: str) -> Response:
    services.runs.target(model)
    return json_response(_model(model))


@router.post("/chat/completions", openapi_extra={"requestBody": openapi_body()})
async def complete(services: ServicesDep, http: Request) -> Response:
    """OpenAI's protocol. `X-Thread-Id` names the thread. The reply adds `citations`, `run`, `thread` and `notices`."""
    request = await asyncio.to_thread(parse_request, await http.body())
    services = await asyncio.to_thread(for_end_user, services, request.end_user, http.headers)
    target = await asyncio.to_thread(services.runs.target, request.model)
    completion: RunCompletion | FixedCompletion
    if (fixed_text := requests.answer_side_task(request, http.headers)) is not None:
        completion = FixedCompletion(fixed_text)
    else:
        services.app_state.run_manager.reserve(services.caller.user)
        matched = await asyncio.to_thread(conversation.match_or_start_run, services, target, request, http.headers)
        completion = RunCompletion(services, target, request, matched)
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": request.model}
    pieces = completion.pieces()
    if request.stream:
        first = await cancel_on_disconnect(http, anext(pieces, ""))  # a failure before any text is still a status
        chunks = _chunks(request, completion, head | {"object": "chat.completion.chunk"}, first, pieces)
        return stream_response(chunks)
    message = {"role": "assistant", "content": await cancel_on_disconnect(http, _joined(pieces))}
    choice = {"index": 0, "message": message, "finish_reason": completion.finish}
    return json_response(
        head | {"object": "chat.completion", "choices": [choice], "usage": completion.usage} | completion.extras
    )


@router.post("/responses", include_in_schema=False)
@router.post("/completions", include_in_schema=False)
@router.post("/embeddings", include_in_schema=False)
def refuse_other_protocols() -> Response:
    raise NotFoundError(
        "Of OpenAI's API, this server has /v1/chat/completions and /v1/models. Set the client to those."
    )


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

    def __init__(self, text: str) -> None:
        self._text = text
        self.finish, self.usage = "stop", usage_of(Usage())
        self.extras: Json = {"citations": []}

    async def pieces(self) -> AsyncGenerator[str, None]:
        yield self._text


class RunCompletion:
    """`finish`, `usage` and `extras` are set once `pieces` has ended."""

    def __init__(self, services: UserServices, target: ModelTarget, request: ChatRequest, matched: MatchedRun) -> None:
        self._services, self._target, self._request, self._matched = services, target, request, matched
        self.finish, self.usage, self.extras = "stop", usage_of(Usage()), Json()
        self._sent, self._is_cut = "", False

    async def pieces(self) -> AsyncGenerator[str, None]:
        services, safe = self._services, ImageBlocker()
        job = await services.app_state.run_manager.advance(
            self._target.agent, self._matched.run.name, needs_watcher=True
        )
        async with aclosing(job.watch()) as watched:
            async for piece in watched:
                yield safe.feed(self._with_own_markers(self._within_limits(piece)))
                if self._is_cut:
                    break
        run = await self._stopped(job)
        if run.status not in ("completed", "waiting", "limit") and not self._is_cut:
            raise await asyncio.to_thread(self._cause, run)
        rest = self._within_limits((run.answer or job.text).removeprefix(job.text))
        if not rest and not self._sent:
            rest = _status_text(run)
        await asyncio.to_thread(conversation.note_reply, services, self._matched, self._sent or rest)
        yield safe.feed(self._with_own_markers(rest + await asyncio.to_thread(self._conclude, run)), is_last=True)

    def _with_own_markers(self, sentences: str) -> str:
        """Open WebUI would draw [1] as the name of an attached file. A zero-width space keeps it a number."""
        is_at_risk = self._request.has_own_sources and self._target.agent is self._services.shared.assistant
        return _OPENS_A_MARKER.sub("[\u200b", sentences) if is_at_risk else sentences

    async def _stopped(self, job: ActiveRun) -> Run:
        run = await job.result()
        while run.status == "running":
            await asyncio.sleep(POLL_SECONDS)
            run = await (await self._services.app_state.run_manager.advance(self._target.agent, run.id)).result()
        return run

    def _within_limits(self, piece: str) -> str:
        text, request = self._sent + piece, self._request
        end = min((at for stop in request.stops if (at := text.find(stop)) >= 0), default=len(text))
        if request.token_limit and (room := fitting_length(text, request.token_limit + 1)) < end:
            end, self.finish = room, "length"
        piece = "" if self._is_cut else text[len(self._sent) : end]
        self._sent, self._is_cut = self._sent + piece, self._is_cut or end < len(text)
        return piece

    def _cause(self, run: Run) -> Exception:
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
        notices = [*self._matched.notices, *run.notices]
        reviews = self._services.reviews.count_waiting()
        if run.status == "limit":
            self.finish = "length"
        self.usage = usage_of(run.usage)
        self.extras = {"citations": cited, "run": run.id, "thread": run.thread, "status": run.status}
        self.extras |= {"waiting": run.waiting, "notices": self._request.notices + notices, "waiting_reviews": reviews}
        if isinstance(run.output, Answer):
            self.extras |= {"answered": run.output.answered, "method": run.output.method}
        return "" if self._is_cut else self._footer(run, cited, notices, reviews)

    def _footer(self, run: Run, cited: list[Json], notices: list[str], reviews: int) -> str:
        caller = self._services.caller
        lines = [f"- [{each['n']}] [{escape_markdown(each['label'])}]({each['url']})" for each in cited]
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
        return FOOTER + "\n".join(lines) if lines else ""

    def _link(self, run: Run) -> str:
        return f"{self._services.address}/runs/{quote(run.id, safe='')}"


def _status_text(run: Run) -> str:
    if run.waiting and all(each.why == "approval" for each in run.waiting):
        return "This waits for your approval."
    if run.status == "waiting":
        return "This waits for your decision."
    return "A limit stopped this before it had an answer." if run.status == "limit" else ""


async def _joined(pieces: AsyncGenerator[str, None]) -> str:
    async with aclosing(pieces):
        return "".join([piece async for piece in pieces])


async def _chunks(
    request: ChatRequest,
    completion: RunCompletion | FixedCompletion,
    head: Json,
    first: str,
    rest: AsyncGenerator[str, None],
) -> AsyncGenerator[str, None]:
    def chunk(delta: Json, finish: str | None = None, **more: object) -> str:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]} | more)

    try:
        async with aclosing(rest):
            yield chunk({"role": "assistant", "content": first})
            async for piece in rest:
                yield chunk({"content": piece}) if piece else ": still working\n\n"
        yield chunk({}, completion.finish, **completion.extras)
        if request.wants_usage:
            yield _event(head | {"choices": [], "usage": completion.usage})
    except Exception as error:  # the status has been sent, so it goes into the stream
        if not isinstance(error, WellreadError):
            log.exception("A streamed answer failed.")
        yield _event(describe_error(error)[1])
    yield "data: [DONE]\n\n"


def _event(value: Json) -> str:
    return f"data: {to_json(value)}\n\n"


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "wellread"}
