"""The caller's own runs and threads."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from wellread.agent.results import Run, as_json
from wellread.agent.state import Status
from wellread.errors import NotFoundError, StoreError
from wellread.evaluation.cases import Fault
from wellread.llm.messages import Json
from wellread.server import citations
from wellread.server.api.shapes import Body
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk, Paged
from wellread.server.replies import described, encoded, reply

router = APIRouter(tags=["runs"])
Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the run to stop, before replying.")]
CallId = Annotated[
    str | None,
    Field(max_length=2000, description="The `id` of a waiting call. Only a run's first decision may leave it out."),
]
LOOK_SECONDS = 0.25
LOOKS_BETWEEN_COMMENTS = 40
USUAL_WAIT = 30


class NewRun(Body):
    task: str
    model: str = "wellread"
    thread: str | None = None


class Approval(Body):
    call: CallId = None
    arguments: Annotated[dict[str, Any] | None, Field(description="All that the call is to run with.")] = None
    edit: Annotated[dict[str, Any] | None, Field(description="The same, but required ones may be left out.")] = None


class Rejection(Body):
    call: CallId = None
    reason: str = ""


class Settlement(Body):
    outcome: Literal["done", "failed", "retry"]
    call: CallId = None
    result: str = ""


class Complaint(Body):
    fault: Fault | None = None
    expected: Annotated[str, Field(max_length=2000)] = ""
    note: Annotated[str, Field(max_length=2000)] = ""


def _shown(desk: Desk, run: Run) -> Json:
    fields = as_json(run)
    return fields | {"citations": citations.with_links(desk, run)} if "citations" in fields else fields


@router.get("/runs")
def list_runs(desk: AtDesk, page: Paged, status: Status | None = None, thread: str | None = None) -> Response:
    """Newest first, as `wellread runs list`."""
    found = desk.runs.every(status=status, thread=thread, limit=page.offset + page.limit + 1)
    return reply(
        page.of("runs", [{"run": each.id} | {k: v for k, v in vars(each).items() if k != "id"} for each in found])
    )


@router.post("/runs", status_code=201)
async def start_run(
    desk: AtDesk, body: NewRun, wait: Wait = USUAL_WAIT, idempotency_key: Annotated[str | None, Header()] = None
) -> Response:
    """It goes on whether or not you wait. `model` is one of /v1/models. The reply is as `wellread run` prints it."""
    job = await desk.runs.ask(body.model, body.task, body.thread, key=idempotency_key)
    is_done = wait and (await asyncio.wait([job.task], timeout=wait))[0]
    return reply(_shown(desk, await job.result() if is_done else await asyncio.to_thread(desk.runs.get, job.run)), 201)


@router.get("/runs/{id}")
def get_run(desk: AtDesk, id: str) -> Response:
    """With its timeline."""
    return reply(_shown(desk, desk.runs.get(id)) | {"timeline": desk.runs.timeline(id)})


@router.get("/runs/{id}/events", response_class=StreamingResponse)
async def stream_events(
    desk: AtDesk,
    id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """Server-sent events: a `step` for each after the given one, and last `stopped`, or `error` if the store fails."""
    await asyncio.to_thread(desk.runs.get, id)
    steps = _steps(desk, id, after if last_event_id is None else last_event_id)
    return StreamingResponse(steps, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _steps(desk: Desk, name: str, seen: int) -> AsyncGenerator[str, None]:
    for look in itertools.count(1):
        is_advancing = desk.hub.work.is_advancing(name)
        try:
            run = await asyncio.to_thread(desk.runs.get, name)
            steps = await asyncio.to_thread(desk.runs.timeline, name) if run.steps > seen else []
        except NotFoundError:  # it has been pruned or erased meanwhile
            return
        except StoreError as error:
            yield f"event: error\ndata: {encoded(described(error)[1])}\n\n"
            return
        for step in steps[seen:]:
            yield f"id: {step.n}\nevent: step\ndata: {encoded(step)}\n\n"
        seen = max(seen, len(steps))
        if run.status != "running" and not is_advancing:
            yield f"event: stopped\ndata: {encoded(_shown(desk, run))}\n\n"
            return
        if look % LOOKS_BETWEEN_COMMENTS == 0:
            yield ": still working\n\n"
        await asyncio.sleep(LOOK_SECONDS)


@router.post("/runs/{id}/approve")
async def approve_calls(desk: AtDesk, id: str, body: Approval | None = None, wait: Wait = USUAL_WAIT) -> Response:
    """Approve one waiting call or all, and go on. 409 if it has been decided, or now waits about something else."""
    body = body or Approval()
    await asyncio.to_thread(desk.runs.approve, id, body.call, body.edit, body.arguments)
    return await resume_run(desk, id, wait)


@router.post("/runs/{id}/reject")
async def reject_calls(desk: AtDesk, id: str, body: Rejection | None = None, wait: Wait = USUAL_WAIT) -> Response:
    body = body or Rejection()
    await asyncio.to_thread(desk.runs.reject, id, body.call, body.reason)
    return await resume_run(desk, id, wait)


@router.post("/runs/{id}/settle")
async def settle_call(desk: AtDesk, id: str, body: Settlement, wait: Wait = USUAL_WAIT) -> Response:
    """Say what became of a call in doubt, and go on."""
    await asyncio.to_thread(desk.runs.settle, id, body.outcome, body.call, body.result)
    return await resume_run(desk, id, wait)


@router.post("/runs/{id}/resume")
async def resume_run(desk: AtDesk, id: str, wait: Wait = USUAL_WAIT) -> Response:
    return reply(_shown(desk, await desk.runs.go_on(id, wait=wait)))


@router.post("/runs/{id}/cancel")
def cancel_run(desk: AtDesk, id: str) -> Response:
    return reply(_shown(desk, desk.runs.cancel(id)))


@router.post("/runs/{id}/case", status_code=201)
def keep_as_a_case(desk: AtDesk, id: str, body: Complaint | None = None) -> Response:
    """A thumbs-down, as `wellread eval add`. `expected` is words that a right answer contains."""
    body = body or Complaint()
    case = desk.runs.complain(id, body.fault, body.expected, body.note)
    return reply({"case": case.id, "fault": case.fault}, 201)


@router.delete("/runs/{id}/case", status_code=204)
def drop_the_case(desk: AtDesk, id: str) -> None:
    desk.runs.withdraw_complaint(id)


@router.get("/threads/{id}")
def get_thread(desk: AtDesk, page: Paged, id: str) -> Response:
    """Its runs, oldest first."""
    return reply(page.of("runs", [_shown(desk, each) for each in desk.runs.thread(id)]))
