"""The caller's own runs and threads."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from wellread.agent.results import Run, as_json
from wellread.agent.state import Status
from wellread.errors import NotFoundError, StoreError
from wellread.evaluation.cases import Fault
from wellread.llm.messages import Json
from wellread.results import Answer
from wellread.server import citations, openapi
from wellread.server.dependencies import PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.responses import describe_error, json_response, stream_response, to_json
from wellread.server.user_documents import without_folders
from wellread.server.user_services import UserServices

router = APIRouter(tags=["runs"])
Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the run to stop, before replying.")]
CallId = Annotated[
    str | None,
    Field(max_length=2000, description="The `id` of a waiting call. Only a run's first decision may leave it out."),
]
POLL_SECONDS = 0.25
POLLS_BETWEEN_COMMENTS = 40
USUAL_WAIT = 30


class RunBody(RequestBody):
    task: str
    model: str = "wellread"
    thread: str | None = None


class CallApprovalBody(RequestBody):
    call: CallId = None
    arguments: Annotated[dict[str, Any] | None, Field(description="All that the call is to run with.")] = None
    edit: Annotated[dict[str, Any] | None, Field(description="The same, but required ones may be left out.")] = None


class CallRejectionBody(RequestBody):
    call: CallId = None
    reason: str = ""


class CallSettlementBody(RequestBody):
    outcome: Literal["done", "failed", "retry"]
    call: CallId = None
    result: str = ""


class RunLimits(RequestBody):
    """One that is left out stays as it is."""

    turns: Annotated[int | None, Field(gt=0)] = None
    tokens: Annotated[int | None, Field(gt=0)] = None
    cost: Annotated[float | None, Field(gt=0, allow_inf_nan=False, description="In US dollars.")] = None
    seconds: Annotated[float | None, Field(gt=0, allow_inf_nan=False)] = None


class ResumeBody(RequestBody):
    limits: RunLimits = RunLimits()


class CaseBody(RequestBody):
    fault: Fault | None = None
    expected: Annotated[str, Field(max_length=2000)] = ""
    note: Annotated[str, Field(max_length=2000)] = ""


def run_json(services: UserServices, run: Run) -> Json:
    """It reads the record, so call it off the event loop."""
    if isinstance(run.output, Answer):
        run = replace(run, output=services.documents.without_paths(run.output, run.collection))
    if not services.caller.has("admin"):
        run = replace(run, notices=[*map(without_folders, run.notices)])
    fields = as_json(run)
    return fields | {"citations": citations.with_links(services, run)} if "citations" in fields else fields


@router.get("/runs", response_model=list_model("runs", openapi.ListedRun))
def list_runs(
    services: ServicesDep, page: PagingDep, status: Status | None = None, thread: str | None = None
) -> Response:
    """Newest first."""
    found = services.runs.every(status=status, thread=thread, limit=page.offset + page.limit + 1)
    return json_response(
        page.of("runs", [{"run": each.id} | {k: v for k, v in vars(each).items() if k != "id"} for each in found])
    )


@router.post("/runs", response_model=openapi.RunReply, status_code=201)
async def start_run(
    services: ServicesDep,
    body: RunBody,
    wait: Wait = USUAL_WAIT,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> Response:
    """It goes on whether or not you wait. `model` is one of /v1/models."""
    job = await services.runs.ask(body.model, body.task, body.thread, key=idempotency_key)
    is_done = wait and (await asyncio.wait([job.task], timeout=wait))[0]
    run = await job.result() if is_done else await asyncio.to_thread(services.runs.get, job.run)
    return json_response(await asyncio.to_thread(run_json, services, run), 201)


@router.get("/runs/{id}", response_model=openapi.RunWithTimeline)
def get_run(services: ServicesDep, id: str) -> Response:
    """With its timeline."""
    return json_response(run_json(services, services.runs.get(id)) | {"timeline": services.runs.timeline(id)})


@router.get("/runs/{id}/events", response_class=StreamingResponse, responses=openapi.stream_of(openapi.RunEvents))
async def stream_events(
    services: ServicesDep,
    id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """Server-sent events: a `step` for each after the given one, and last `stopped`, or `error` if the store fails."""
    await asyncio.to_thread(services.runs.get, id)
    steps = _steps(services, id, after if last_event_id is None else last_event_id)
    return stream_response(steps)


async def _steps(services: UserServices, name: str, seen: int) -> AsyncGenerator[str, None]:
    for look in itertools.count(1):
        is_advancing = services.app_state.run_manager.is_advancing(name)
        try:
            run = await asyncio.to_thread(services.runs.get, name)
            steps = await asyncio.to_thread(services.runs.timeline, name) if run.steps > seen else []
        except NotFoundError:  # it has been pruned or erased meanwhile
            return
        except StoreError as error:
            yield f"event: error\ndata: {to_json(describe_error(error)[1])}\n\n"
            return
        for step in steps[seen:]:
            yield f"id: {step.n}\nevent: step\ndata: {to_json(step)}\n\n"
        seen = max(seen, len(steps))
        if run.status != "running" and not is_advancing:
            yield f"event: stopped\ndata: {to_json(await asyncio.to_thread(run_json, services, run))}\n\n"
            return
        if look % POLLS_BETWEEN_COMMENTS == 0:
            yield ": still working\n\n"
        await asyncio.sleep(POLL_SECONDS)


@router.post("/runs/{id}/approve", response_model=openapi.RunReply)
async def approve_calls(
    services: ServicesDep, id: str, body: CallApprovalBody | None = None, wait: Wait = USUAL_WAIT
) -> Response:
    """Approve one waiting call or all, and go on. 409 if it has been decided, or now waits about something else."""
    body = body or CallApprovalBody()
    await asyncio.to_thread(services.runs.approve, id, body.call, body.edit, body.arguments)
    return await resume_run(services, id, wait)


@router.post("/runs/{id}/reject", response_model=openapi.RunReply)
async def reject_calls(
    services: ServicesDep, id: str, body: CallRejectionBody | None = None, wait: Wait = USUAL_WAIT
) -> Response:
    body = body or CallRejectionBody()
    await asyncio.to_thread(services.runs.reject, id, body.call, body.reason)
    return await resume_run(services, id, wait)


@router.post("/runs/{id}/settle", response_model=openapi.RunReply)
async def settle_call(services: ServicesDep, id: str, body: CallSettlementBody, wait: Wait = USUAL_WAIT) -> Response:
    """Say what became of a call in doubt, and go on."""
    await asyncio.to_thread(services.runs.settle, id, body.outcome, body.call, body.result)
    return await resume_run(services, id, wait)


@router.post("/runs/{id}/resume", response_model=openapi.RunReply)
async def resume_run(
    services: ServicesDep, id: str, wait: Wait = USUAL_WAIT, body: ResumeBody | None = None
) -> Response:
    """A run at a limit goes on under higher `limits`. The monthly budgets bind it all the same."""
    limits = (body or ResumeBody()).limits.model_dump(exclude_none=True)
    run = await services.runs.resume(id, wait=wait, limits=limits)
    return json_response(await asyncio.to_thread(run_json, services, run))


@router.post("/runs/{id}/cancel", response_model=openapi.RunReply)
def cancel_run(services: ServicesDep, id: str) -> Response:
    return json_response(run_json(services, services.runs.cancel(id)))


@router.post("/runs/{id}/case", response_model=openapi.CaseReply, status_code=201)
def keep_as_a_case(services: ServicesDep, id: str, body: CaseBody | None = None) -> Response:
    """A thumbs-down, kept as a case for evaluation. `expected` is words that a right answer contains."""
    body = body or CaseBody()
    case = services.runs.report_bad_answer(id, body.fault, body.expected, body.note)
    return json_response({"case": case.id, "fault": case.fault}, 201)


@router.delete("/runs/{id}/case", status_code=204)
def drop_the_case(services: ServicesDep, id: str) -> None:
    services.runs.withdraw_complaint(id)


@router.get("/threads/{id}", response_model=openapi.ThreadRuns)
def get_thread(services: ServicesDep, page: PagingDep, id: str) -> Response:
    """Its runs, oldest first."""
    return json_response(page.of("runs", [run_json(services, each) for each in services.runs.thread(id)]))
