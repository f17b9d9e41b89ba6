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

from wellread.orders import WAKE, ExtractionOrder, IngestOrder, RunOrder, Stretch

HEARTBEAT_SECONDS = 8  # of silence, after which another worker is given the activity
PAUSE = timedelta(seconds=2)
AFTER_A_FAILURE = timedelta(minutes=1)
UNCLAIMED = timedelta(minutes=10)  # then the workflow ends, and the sweep starts another if there is still work
WIND_DOWN = timedelta(minutes=10)
BATCHES_AT_ONCE = 64
_PATIENT: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=7),  # the run's own limits bound it
    "heartbeat_timeout": timedelta(seconds=HEARTBEAT_SECONDS),
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=5)),
}


def _was_unclaimed(error: ActivityError) -> bool:
    return isinstance(error.cause, TimeoutError) and error.cause.type == TimeoutType.SCHEDULE_TO_START


async def _stretch(activity: str, arguments: list[object], queue: str) -> Stretch:
    try:
        stretch: Stretch = await workflow.execute_activity(
            activity,
            args=arguments,
            task_queue=queue,
            result_type=Stretch,
            schedule_to_start_timeout=UNCLAIMED,
            **_PATIENT,
        )
    except ActivityError as error:
        if not _was_unclaimed(error):
            raise
        return Stretch("stopped")
    return stretch


@workflow.defn(name="Run")
class RunWorkflow:
    """It lasts while its run is running. One that waits for a person has none."""

    @workflow.init
    def __init__(self, order: RunOrder) -> None:
        self._order, self._is_woken = order, False

    @workflow.signal(name=WAKE)
    def wake(self, order: RunOrder) -> None:
        self._order, self._is_woken = replace(order, returned=self._order.returned), True

    @workflow.run
    async def run(self, order: RunOrder) -> None:
        work = asyncio.create_task(self._work())
        try:
            goes_on = await asyncio.shield(work)
        except asyncio.CancelledError:
            # Through the record, as `wellread runs cancel`, so that a tool at work still logs its result.
            await workflow.execute_activity("cancel", order.run, **_PATIENT)
            await workflow.wait([work], timeout=WIND_DOWN.total_seconds())
            raise
        if goes_on or self._is_woken:
            workflow.continue_as_new(self._order)

    async def _work(self) -> bool:
        is_first = not workflow.info().continued_run_id
        for _ in range(self._order.stretches_a_history):
            self._is_woken = False
            stretch = await _stretch("advance", [self._order, is_first], self._order.queue)
            if stretch.outcome == "stopped" and not self._is_woken:
                return False
            if stretch.outcome == "later":
                await workflow.sleep(PAUSE)
                continue
            await asyncio.gather(*(self._subagent(name, id_) for name, id_ in stretch.subagents.items()))
            self._order, is_first = replace(self._order, returned=list(stretch.subagents.values())), False
            if workflow.info().is_continue_as_new_suggested():
                break
        return True

    async def _subagent(self, name: str, id_: int) -> None:
        try:
            await workflow.execute_child_workflow(
                "Run",
                replace(self._order, run=id_, returned=[]),
                id=self._order.workflow_prefix + name,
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
    def wake(self, order: ExtractionOrder) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, order: ExtractionOrder) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._is_woken = False
            stretch = await _stretch("extract", [order.space], order.queue)
            if stretch.outcome == "later":
                await workflow.sleep(AFTER_A_FAILURE)
            elif stretch.outcome == "stopped" and not self._is_woken:
                return
        workflow.continue_as_new(order)


@workflow.defn(name="Ingest")
class IngestWorkflow:
    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal(name=WAKE)
    def wake(self, order: IngestOrder) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, order: IngestOrder) -> None:
        room = asyncio.Semaphore(BATCHES_AT_ONCE)

        async def read(batch: int) -> None:
            async with room:
                while (
                    await workflow.execute_activity(
                        "read_batch", batch, task_queue=order.queue, result_type=Stretch, **_PATIENT
                    )
                ).outcome == "later":
                    await workflow.sleep(PAUSE)

        self._is_woken = False
        batches = await workflow.execute_activity("next_batches", order, result_type=list[int], **_PATIENT)
        await asyncio.gather(*map(read, batches))
        if batches or self._is_woken:
            workflow.continue_as_new(replace(order, after=max(batches, default=order.after)))


@workflow.defn(name="Sweep")
class SweepWorkflow:
    """A schedule starts it, to repair wake-ups that were lost."""

    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity("sweep", **_PATIENT)


WORKFLOWS = [RunWorkflow, ExtractionWorkflow, IngestWorkflow, SweepWorkflow]
