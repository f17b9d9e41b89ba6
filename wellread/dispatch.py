"""Handing work to Temporal. Its SDK is imported only once there is some."""

import asyncio
import hashlib
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from wellread.errors import WellreadError
from wellread.orders import WAKE, ExtractionOrder, IngestOrder, RunOrder
from wellread.settings import Settings
from wellread.store import keys
from wellread.store.database import Database

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowHandle
    from temporalio.runtime import Runtime

T = TypeVar("T")
OUTAGE_SECONDS = 30
FIRST_PATIENCE = 3  # seconds; at the start a wrong address is likelier than a restart
CALL_SECONDS = 10
TASK_TIMEOUT = timedelta(seconds=5)  # what a worker that dies while it decides costs a run


class TemporalError(WellreadError):
    """Temporal cannot be reached, or refuses."""


@cache
def _runtime() -> "Runtime":
    """Its core would write coloured lines of its own, about each retry, between ours."""
    from temporalio import runtime

    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
    only_errors = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding=forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=only_errors))


class Dispatcher:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._client: Client | None = None

    @cached_property
    def _prefix(self) -> str:
        """Of all names, so that several records can share a namespace."""
        with self._database.reading() as connection:
            identity = keys.value(connection, keys.IDENTITY)
        if not identity:
            with self._database.writing() as connection:
                if not (identity := keys.value(connection, keys.IDENTITY)):
                    keys.set_value(connection, keys.IDENTITY, identity := secrets.token_hex(4))
        return f"wellread-{identity}"

    def named(self, kind: str) -> str:
        """A task queue, a schedule or a workflow. Call `client` first, or this may block."""
        return f"{self._prefix}-{kind}"

    def queue_of(self, route: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_.-]+", "_", route)[:60]
        suffix = "" if plain == route else f"-{hashlib.sha256(ascii(route).encode()).hexdigest()[:8]}"
        return self.named(f"agent-{plain}{suffix}")

    async def client(self, patience: float = FIRST_PATIENCE) -> "Client":
        if not self._client:
            connect = await asyncio.to_thread(self._connector)
            self._client = await self._patiently(connect, patience)
        return self._client

    @property
    def _uses_tls(self) -> bool:
        own = self._settings
        is_implied = bool(own.temporal_api_key or own.temporal_ca_file or own.temporal_cert_file)
        return is_implied if own.temporal_tls is None else own.temporal_tls

    def _connector(self) -> Callable[[], Awaitable["Client"]]:
        from temporalio.client import Client, TLSConfig

        own, _ = self._settings, self._prefix
        authority, pair = (
            Path(each).read_bytes() if each else None for each in (own.temporal_ca_file, own.temporal_cert_file)
        )
        tls = TLSConfig(server_root_ca_cert=authority, client_cert=pair, client_private_key=pair)
        return lambda: Client.connect(
            own.temporal_address or "",
            namespace=own.temporal_namespace,
            api_key=own.temporal_api_key,
            runtime=_runtime(),
            tls=tls if self._uses_tls else False,
        )

    async def call(self, request: Callable[["Client"], Awaitable[T]], patience: float = OUTAGE_SECONDS) -> T:
        """The request must be safe to repeat."""
        client = await self.client(min(patience, FIRST_PATIENCE))
        return await self._patiently(lambda: request(client), patience)

    async def _patiently(self, attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
        from temporalio.service import RPCError, RPCStatusCode

        lasting = ("NOT_FOUND", "PERMISSION_DENIED", "UNAUTHENTICATED", "INVALID_ARGUMENT")
        deadline = time.monotonic() + seconds
        while True:
            try:
                return await asyncio.wait_for(attempt(), CALL_SECONDS)
            except (RPCError, RuntimeError, TimeoutError) as error:  # a failed connection is a RuntimeError
                is_refusal = isinstance(error, RPCError) and RPCStatusCode(error.status).name in lasting
                if is_refusal or time.monotonic() >= deadline:
                    raise TemporalError(self._explained(error)) from error
            await asyncio.sleep(0.5)

    def _explained(self, error: Exception) -> str:
        words, remedy = str(error) or "no answer", "Check the server, and the WELLREAD_TEMPORAL_* settings."
        if flaw := re.search(r"InvalidCertificate\((\w+)", words):
            words = f"its certificate is not accepted ({flaw[1]})"
            remedy = "Check its name in the address, and give a private authority in WELLREAD_TEMPORAL_CA_FILE."
        cause = (re.findall(r'(?:message: |ConnectError\()"([^"]+)"', words) or [words])[-1].rstrip(".")
        if self._uses_tls and not (flaw or self._settings.temporal_cert_file or "refused" in cause):
            remedy += " If it asks clients for a certificate, set WELLREAD_TEMPORAL_CERT_FILE."
        return f"Temporal at {self._settings.temporal_address} failed: {cause}. {remedy}"

    async def ping(self) -> None:
        await self.call(lambda client: client.service_client.check_health(), 0)

    async def recent_workers(self) -> int:
        from temporalio.api.enums.v1 import TaskQueueType
        from temporalio.api.taskqueue.v1 import TaskQueue
        from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

        await self.client()
        request = DescribeTaskQueueRequest(
            namespace=self._settings.temporal_namespace,
            task_queue=TaskQueue(name=self.named("workflows")),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        return len((await self.call(lambda client: client.workflow_service.describe_task_queue(request), 0)).pollers)

    async def ended(self, workflow: "WorkflowHandle[Any, Any]") -> None:
        """It waits through any outage."""
        from temporalio.client import WorkflowFailureError
        from temporalio.service import RPCError, RPCStatusCode

        while True:
            try:
                await workflow.result()
                return
            except WorkflowFailureError as error:
                raise TemporalError(
                    f"Workflow {workflow.id} was stopped in Temporal. What it saved is kept."
                ) from error
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise TemporalError(f"Temporal has lost workflow {workflow.id}. Run the command again.") from error
            await asyncio.sleep(1)

    async def wake_run(
        self, id_: int, name: str, route: str, *, only_if_absent: bool = False, **manner: bool
    ) -> "WorkflowHandle[Any, Any]":
        await self.client()
        order = RunOrder(id_, self.named("run-"), self.queue_of(route), **manner)  # type: ignore[arg-type]
        return await self._wake("Run", f"run-{name}", order, only_if_absent, OUTAGE_SECONDS)

    async def wake_extraction(self, space: int, *, only_if_absent: bool = False) -> None:
        """It does not wait out an outage, since the sweep finds what was missed."""
        await self.client(0)
        await self._wake(
            "Extraction", f"extraction-{space}", ExtractionOrder(space, self.named("extraction")), only_if_absent, 0
        )

    async def wake_ingest(self, collection: int, *, only_if_absent: bool = False) -> "WorkflowHandle[Any, Any]":
        await self.client()
        order = IngestOrder(collection, self.named("ingest"))
        return await self._wake("Ingest", f"ingest-{collection}", order, only_if_absent, OUTAGE_SECONDS)

    async def _wake(
        self, workflow: str, name: str, order: object, only_if_absent: bool, patience: float
    ) -> "WorkflowHandle[Any, Any]":
        """Start it, or signal the one that runs, in one request, so that it cannot end between the two."""
        from temporalio.common import WorkflowIDConflictPolicy

        how: dict[str, Any] = {} if only_if_absent else {"start_signal": WAKE, "start_signal_args": [order]}
        return await self.call(
            lambda client: client.start_workflow(
                workflow,
                order,
                id=self.named(name),
                task_queue=self.named("workflows"),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=TASK_TIMEOUT,
                **how,
            ),
            patience,
        )
