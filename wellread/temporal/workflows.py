"""The workflows. They only decide which activity comes next; the record holds all else.

Running workflows are replayed through this code after an upgrade. Guard any change with `workflow.patched`.
"""

import asyncio
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ChildWorkflowError, TimeoutError, TimeoutType

from wellread.temporal.payloads import WAKE, ActivityResult, ExtractionInput, IngestInput, RunInput

HEARTBEAT_SECONDS = 8  # of silence, after which another worker is given the activity
PAUSE = timedelta(seconds=2)
AFTER_A_FAILURE = timedelta(minutes=1)
UNCLAIMED = timedelta(minutes=10)  # then the workflow ends, and the sweep starts another if there is still work
WIND_DOWN = timedelta(minutes=10)
BATCHES_AT_ONCE = 64
_ACTIVITY_OPTIONS: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=7),  # the run's own limits bound it
    "heartbeat_timeout": timedelta(seconds=HEARTBEAT_SECONDS),
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=5)),
}


def _was_unclaimed(error: ActivityError) -> bool:
    return isinstance(error.cause, TimeoutError) and error.cause.type == TimeoutType.SCHEDULE_TO_START


async def _run_activity(activity: str, arguments: list[object], queue: str) -> ActivityResult:
    try:
        result: ActivityResult = await workflow.execute_activity(
            activity,
            args=arguments,
            task_queue=queue,
            result_type=ActivityResult,
            schedule_to_start_timeout=UNCLAIMED,
            **_ACTIVITY_OPTIONS,
        )
    except ActivityError as error:
        if not _was_unclaimed(error):
            raise
        return ActivityResult("stopped")
    return result


@workflow.defn(name="Run")
class RunWorkflow:
    """It lasts while its run is running. One that waits for a person has none."""

    @workflow.init
    def __init__(self, payload: RunInput) -> None:
        self._payload, self._is_woken = payload, False

    @workflow.signal(name=WAKE)
    def wake(self, payload: RunInput) -> None:
        self._payload, self._is_woken = replace(payload, returned=self._payload.returned), True

    @workflow.run
    async def run(self, payload: RunInput) -> None:
        work = asyncio.create_task(self._work())
        try:
            goes_on = await asyncio.shield(work)
        except asyncio.CancelledError:
            # Through the record, as `wellread runs cancel`, so that a tool at work still logs its result.
            await workflow.execute_activity("cancel", payload.run, **_ACTIVITY_OPTIONS)
            await workflow.wait([work], timeout=WIND_DOWN.total_seconds())
            raise
        if goes_on or self._is_woken:
            workflow.continue_as_new(self._payload)

    async def _work(self) -> bool:
        is_first = not workflow.info().continued_run_id
        for _ in range(self._payload.stretches_a_history):
            self._is_woken = False
            result = await _run_activity("advance", [self._payload, is_first], self._payload.queue)
            if result.outcome == "stopped" and not self._is_woken:
                return False
            if result.outcome == "later":
                await workflow.sleep(PAUSE)
                continue
            await asyncio.gather(*(self._subagent(name, id_) for name, id_ in result.subagents.items()))
            self._payload, is_first = replace(self._payload, returned=list(result.subagents.values())), False
            if workflow.info().is_continue_as_new_suggested():
                break
        return True

    async def _subagent(self, name: str, id_: int) -> None:
        try:
            await workflow.execute_child_workflow(
                "Run",
                replace(self._payload, run=id_, returned=[]),
                id=self._payload.workflow_prefix + name,
                task_timeout=workflow.info().task_timeout,
            )
        except ChildWorkflowError:
            workflow.logger.info("A subagent's workflow was stopped. Its log tells its parent what became of it.")


@workflow.defn(name="Extraction")
class ExtractionWorkflow:
    """One for each user, so that their messages are read in order."""

    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal(name=WAKE)
    def wake(self, payload: ExtractionInput) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, payload: ExtractionInput) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._is_woken = False
            result = await _run_activity("extract", [payload.space], payload.queue)
            if result.outcome == "later":
                await workflow.sleep(AFTER_A_FAILURE)
            elif result.outcome == "stopped" and not self._is_woken:
                return
        workflow.continue_as_new(payload)


@workflow.defn(name="Ingest")
class IngestWorkflow:
    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal(name=WAKE)
    def wake(self, payload: IngestInput) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, payload: IngestInput) -> None:
        room = asyncio.Semaphore(BATCHES_AT_ONCE)

        async def read(batch: int) -> None:
            async with room:
                while (
                    await workflow.execute_activity(
                        "read_batch", batch, task_queue=payload.queue, result_type=ActivityResult, **_ACTIVITY_OPTIONS
                    )
                ).outcome == "later":
                    await workflow.sleep(PAUSE)

        self._is_woken = False
        batches = await workflow.execute_activity("next_batches", payload, result_type=list[int], **_ACTIVITY_OPTIONS)
        await asyncio.gather(*map(read, batches))
        if batches or self._is_woken:
            workflow.continue_as_new(replace(payload, after=max(batches, default=payload.after)))


@workflow.defn(name="Sweep")
class SweepWorkflow:
    """A schedule starts it, to repair wake-ups that were lost."""

    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity("sweep", **_ACTIVITY_OPTIONS)


WORKFLOWS = [RunWorkflow, ExtractionWorkflow, IngestWorkflow, SweepWorkflow]
