"""What one server process shares among its requests: the home, the agents, and the runs and ingests under way."""

import asyncio
import hashlib
import logging
import secrets
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from itsdangerous import URLSafeTimedSerializer

from wellread.admin.health import HealthChecks
from wellread.agent.api import Agent
from wellread.agent.results import Run
from wellread.agent.runs import Runs
from wellread.agent.state import FINAL
from wellread.agent.usage import Limits
from wellread.errors import UsageError, WellreadError
from wellread.evaluation.drafting import starter_questions
from wellread.events import RunStopped, TextDelta
from wellread.library import Library
from wellread.server.ingests import IngestManager
from wellread.server.responses import ShuttingDownError, TooManyRequestsError
from wellread.server.upload_queue import UploadQueue
from wellread.services import Services
from wellread.store import keys
from wellread.store.keys import owner_of
from wellread.telemetry import about_run, requesting_user

SECRET = "signing secret"
log = logging.getLogger(__name__)
SHARED = 64  # runs at once; beyond it, only a user who has less than an equal share of these starts one
MOST_AT_ONCE = 256
SUGGESTIONS_KEPT = 256  # each for one version of a collection, and one choice of its paths
DISCONNECTED = "The client disconnected, so the run was stopped. It can be resumed."
_reserving_task: ContextVar[asyncio.Task[Any] | None] = ContextVar("reserving_task", default=None)


class AppState:
    def __init__(self, library: Library, agents: Sequence[Agent] = (), *, is_loopback: bool = True) -> None:
        self.library, self.is_loopback = library, is_loopback
        assistant = self.services.assistant
        self.runs = assistant.runs
        self.run_store = self.runs.store
        self.agents: dict[str, Agent] = {assistant.name: assistant}
        for agent in (assistant, *agents):
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise UsageError(f"Two agents are named {agent.name}. Give each its own, with Agent(name=…).")
            agent.runner.check_model()  # a missing or misspelt model stops the start, and not the first request
        self.run_manager = RunManager(self.runs)
        self.ingests = IngestManager(library)
        self.upload_queue = UploadQueue(self.services.ingester)
        self.suggestions = lru_cache(SUGGESTIONS_KEPT)(
            lambda collection, paths, version: starter_questions(self.services.retriever, collection, paths)
        )
        self.health = HealthChecks(self.services.ingester, self.runs.dispatcher)
        with self.services.database.writing() as connection:
            if not (secret := keys.value(connection, SECRET)):
                keys.set_value(connection, SECRET, secret := secrets.token_hex(32))
        self._secret = secret

    @property
    def services(self) -> Services:
        return self.library.services

    def signer(self, purpose: str) -> URLSafeTimedSerializer:
        return URLSafeTimedSerializer(self._secret, salt=purpose, signer_kwargs={"digest_method": hashlib.sha256})


class ActiveRun:
    """`text` is what is final so far: the assistant's checked sentences, and another agent's answer once it has one."""

    def __init__(
        self, manager: "RunManager", agent: Agent, run: str, limits: Limits | None, *, needs_watcher: bool
    ) -> None:
        self.run, self.text, self.needs_watcher = run, "", needs_watcher
        self.user = requesting_user.get()
        self._manager, self._changed, self._watchers = manager, asyncio.Event(), 0
        self._is_dismissed = False
        self.task = asyncio.ensure_future(self._advance(agent, limits))
        self.task.add_done_callback(lambda _: self._changed.set())

    async def watch(self, quiet_seconds: float = 10) -> AsyncGenerator[str, None]:
        """The text, piece by piece, and "" after each quiet spell. When the last watcher leaves, the run stops."""
        sent, self._watchers = 0, self._watchers + 1
        try:
            while not self.task.done() or sent < len(self.text):
                if sent == len(self.text):
                    if self._is_dismissed:
                        raise ShuttingDownError(f"The server is stopping. Run {self.run} goes on when it starts again.")
                    self._changed.clear()
                    try:
                        await asyncio.wait_for(self._changed.wait(), quiet_seconds)
                    except TimeoutError:
                        yield ""
                else:
                    piece, sent = self.text[sent:], len(self.text)
                    yield piece
        finally:
            self._watchers -= 1
            if self.needs_watcher and not self._watchers and not self.task.done():
                self._manager.interrupt(self)

    async def watch_to_the_end(self) -> Run:
        """Cancelling this stops the run, and its spending."""
        async with aclosing(self.watch()) as pieces:
            async for _ in pieces:
                pass
        return await self.result()

    def dismiss_watchers(self) -> None:
        self._is_dismissed = True
        self._changed.set()

    async def result(self) -> Run:
        return await asyncio.shield(self.task)

    async def _advance(self, agent: Agent, limits: Limits | None) -> Run:
        before = await asyncio.to_thread(agent.runner.get, self.run)
        is_checked = agent.config.is_built_in  # another's verifier or middleware may yet turn down what it has cited
        # One that workers advance is told from its start, since they may write at any moment.
        if is_checked and (before.status in FINAL or not await asyncio.to_thread(agent.runner.route_of_run, self.run)):
            self._add(before.output.answer)
        async with aclosing(agent.astream_resume(self.run, limits=limits)) as events:
            async for event in events:
                if isinstance(event, TextDelta) and is_checked:
                    self._add(event.text)
        assert isinstance(event, RunStopped)
        result: Run = event.result
        self._add((result.answer or self.text).removeprefix(self.text))
        return result

    def _add(self, text: str) -> None:
        self.text += text
        self._changed.set()


class RunManager:
    """The runs that this server is advancing. Each is a task, which requests only watch. Use it on the event loop."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._jobs: dict[str, ActiveRun] = {}
        self._stopping: dict[str, asyncio.Future[None]] = {}
        self._reserved: dict[asyncio.Task[Any] | None, str] = {}

    def reserve(self, user: str | None = None) -> None:
        """Hold a place until this task calls `advance`, or ends. Give `user` if the request's body names one."""
        user = owner_of(user or requesting_user.get())
        held = Counter([*(job.user for job in self._jobs.values()), *self._reserved.values()])
        if held.total() >= SHARED and held[user] >= max(SHARED // len({*held, user}), 1):
            raise TooManyRequestsError(
                f"The server is busy, and {held[user]} runs are yours. Try again when one has ended."
            )
        # Resuming needs no place, so one user can have more than `SHARED`.
        if sum(min(count, SHARED) for count in held.values()) >= MOST_AT_ONCE:
            raise TooManyRequestsError(f"The server is working on {MOST_AT_ONCE} runs already. Try again in a moment.")
        task = asyncio.current_task()
        assert task
        self._reserved[task] = user
        task.add_done_callback(self._release)
        requesting_user.set(user)
        _reserving_task.set(task)

    def is_advancing(self, run: str) -> bool:
        return run in self._jobs

    def job_of(self, run: str) -> ActiveRun | None:
        return self._jobs.get(run)

    async def advance(
        self, agent: Agent, run: str, limits: Limits | None = None, *, needs_watcher: bool = False
    ) -> ActiveRun:
        """The job of this run, which is begun unless it is under way."""
        if stopping := self._stopping.get(run):
            await asyncio.shield(stopping)
        self._release(_reserving_task.get())
        if run not in self._jobs or self._jobs[run].task.done():
            job = self._jobs[run] = ActiveRun(self, agent, run, limits, needs_watcher=needs_watcher)
            job.task.add_done_callback(lambda _: self._forget(job))
        self._jobs[run].needs_watcher &= needs_watcher
        return self._jobs[run]

    def interrupt(self, job: ActiveRun) -> None:
        async def stop() -> None:
            try:
                await asyncio.to_thread(self._runs.store.interrupt, job.run, DISCONNECTED)
                await asyncio.wait([job.task])
            except WellreadError as error:
                log.warning("Run %s could not be stopped: %s", job.run, error)
            finally:
                del self._stopping[job.run]

        if job.run not in self._stopping:
            self._stopping[job.run] = asyncio.ensure_future(stop())

    async def drain(self, seconds: float) -> None:
        """What has not ended by then stays as it is, for the next start."""
        if tasks := [job.task for job in self._jobs.values()]:
            for task in (await asyncio.wait(tasks, timeout=seconds))[1]:
                task.cancel()
            await asyncio.wait(tasks, timeout=5)

    def detach_all(self) -> None:
        """At a stop, a connection that the server cuts is not a client that left."""
        for job in self._jobs.values():
            job.needs_watcher = False

    def dismiss_watchers(self) -> None:
        for job in self._jobs.values():
            job.dismiss_watchers()

    def _release(self, task: asyncio.Task[Any] | None) -> None:
        self._reserved.pop(task, None)

    def _forget(self, job: ActiveRun) -> None:
        if self._jobs.get(job.run) is job:
            del self._jobs[job.run]
        if not job.task.cancelled() and (error := job.task.exception()):
            with about_run(job.run):
                log.warning(
                    "Run %s stopped: %s", job.run, error, exc_info=None if isinstance(error, WellreadError) else error
                )
