"""A worker process: its queues, the sweep's schedule, its health probes, and draining at a signal."""

import asyncio
import json
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from temporalio import client as temporal
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from wellread import telemetry
from wellread.admin.cleanup import TIDY_SECONDS, tidy
from wellread.admin.health import METRICS_TYPE, HealthChecks
from wellread.agent.api import Agent
from wellread.agent.runs import route_of
from wellread.dispatch import TemporalError
from wellread.errors import UsageError, WellreadError
from wellread.library import Library
from wellread.temporal.activities import HomeActivities, RunActivities
from wellread.temporal.driver import OUTAGE_SECONDS, TemporalDispatcher
from wellread.temporal.workflows import WORKFLOWS

log = logging.getLogger(__name__)
DRAIN_SECONDS = 30  # for the steps in hand
SWEEP_SECONDS = 15
SPARE_THREADS = 16


async def run_worker(
    library: Library, agents: Sequence[Agent], concurrency: int, on_ready: Callable[[list[str]], None], *, ingests: bool
) -> None:
    """Until SIGTERM or SIGINT. `on_ready` gets the names by which runs are routed here."""
    telemetry.without_memories()
    services = library.services
    assistant = services.assistant
    dispatcher = assistant.runs.dispatcher
    if not isinstance(dispatcher, TemporalDispatcher):
        raise UsageError("A worker takes its work from Temporal. Set WELLREAD_TEMPORAL_ADDRESS, as in localhost:7233.")
    routed = _by_route([assistant, *agents])
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(2 * concurrency * len(routed) + SPARE_THREADS, "wellread-worker"))
    client = await dispatcher.client(OUTAGE_SECONDS)
    own = HomeActivities(services.ingester, assistant.runs, services.extractor, dispatcher)
    await dispatcher.call(lambda client: _schedule_the_sweep(client, dispatcher))

    def polling(queue: str, at_once: int, *activities: Callable[..., Any], **more: Any) -> Worker:
        return Worker(
            client,
            task_queue=queue,
            activities=activities,
            max_concurrent_activities=at_once,
            # Each open poll of a frozen worker can swallow a task until its timeout.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=DRAIN_SECONDS),
            **more,
        )

    deciding: dict[str, Any] = {
        "workflows": WORKFLOWS,
        "workflow_runner": UnsandboxedWorkflowRunner(),  # the sandbox would import them anew for each run
        "workflow_task_poller_behavior": PollerBehaviorSimpleMaximum(2),
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
    }
    workers = [polling(dispatcher.named("workflows"), 8, own.cancel, own.next_batches, own.sweep, **deciding)]
    workers += [
        polling(dispatcher.queue_of(name), concurrency, RunActivities(each).advance) for name, each in routed.items()
    ]
    if services.extractor:
        workers.append(polling(dispatcher.named("extraction"), concurrency, own.extract))
    if ingests:
        workers.append(polling(dispatcher.named("ingest"), 1, own.read_batch))  # a batch takes all cores

    async def housekeeping() -> None:
        while True:
            try:
                await asyncio.to_thread(tidy, services.database, services.index_sync, services.memory_store.index_sync)
                await dispatcher.call(lambda client: _schedule_the_sweep(client, dispatcher))  # Temporal may be new
            except WellreadError as error:
                log.warning("%s It is tried again.", error)
            await asyncio.sleep(TIDY_SECONDS)

    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: loop.call_soon_threadsafe(stopping.set))
    running = [asyncio.ensure_future(each.run()) for each in workers]
    beside = [asyncio.ensure_future(housekeeping()), asyncio.ensure_future(stopping.wait())]
    on_ready(list(routed))
    ended, _ = await asyncio.wait([*running, *beside], return_when=asyncio.FIRST_COMPLETED)
    for task in beside:
        task.cancel()
    log.info("The worker stops after the steps in hand.")
    await asyncio.wait([asyncio.ensure_future(each.shutdown()) for each in workers], timeout=DRAIN_SECONDS + 10)
    for error in filter(None, (each.exception() for each in ended)):
        raise TemporalError(f"The worker failed: {error}. Check Temporal, and start it again.") from error


def _by_route(agents: Sequence[Agent]) -> dict[str, Agent]:
    routed: dict[str, Agent] = {}
    for agent in agents:
        agent.runner.check_model()  # a missing or misspelt model stops the start, and not the first run
        route = route_of(agent.name, {**agent.config.location(), "built_in": agent.config.is_built_in})
        if routed.setdefault(route or agent.name, agent) is not agent:
            raise UsageError(f"Two agents are named {agent.name}. Give each its own, with Agent(name=…).")
    return routed


async def _schedule_the_sweep(client: temporal.Client, dispatcher: TemporalDispatcher) -> None:
    name = dispatcher.named("sweep")
    action = temporal.ScheduleActionStartWorkflow(
        "Sweep", id=name, task_queue=dispatcher.named("workflows"), execution_timeout=timedelta(minutes=5)
    )
    every = temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(timedelta(seconds=SWEEP_SECONDS))])
    no_backlog = temporal.SchedulePolicy(catchup_window=timedelta(seconds=SWEEP_SECONDS))
    with suppress(temporal.ScheduleAlreadyRunningError):
        await client.create_schedule(name, temporal.Schedule(action, every, no_backlog))


class _ProbeServer(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """Its own would print past the log. Mostly a scraper has given up."""
        level = logging.DEBUG if isinstance(sys.exception(), ConnectionError) else logging.ERROR
        log.log(level, "A probe was not answered.", exc_info=True)


@contextmanager
def serving_probes(health: HealthChecks, host: str, port: int) -> Iterator[str]:
    """Gives its address. It asks for no key, so it shows this process's own metrics, and nothing of the record."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = 404, "application/json", b'{"error": "It has /metrics, /healthz and /readyz."}'
            if self.path == "/metrics":
                status, kind, body = 200, METRICS_TYPE, health.counters() + health.gauges(of_the_record=False)
            elif self.path == "/healthz":
                status, body = 200, b'{"status": "ok"}'
            elif self.path == "/readyz":
                status, report = health.readiness()
                body = json.dumps(report).encode()
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """A probe every few seconds would drown the log."""

    try:
        server = _ProbeServer((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise WellreadError(f"It cannot listen on {host}, port {port}: {error}. Choose another --port.") from error
    with server:
        threading.Thread(target=server.serve_forever, name="wellread-probes", daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.shutdown()
