"""One caller's runs and threads. No role reaches another user's."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from wellread.agent.api import Agent, StartOptions, ledger_of, reachable_tools, report_of, start_resent
from wellread.agent.record import Resent
from wellread.agent.results import Run, RunSummary, TimelineStep
from wellread.agent.runs import APPROVABLE, IN_DOUBT, REJECTABLE, as_first_shown
from wellread.agent.stand_in import stand_in
from wellread.assistant.scope import as_context
from wellread.errors import NotFoundError, RunError
from wellread.evaluation.case_capture import Complaint, keep
from wellread.evaluation.cases import Case
from wellread.memory.middleware import collections_searched_by
from wellread.retrieval.retriever import checked_query
from wellread.server.access import Caller
from wellread.server.desk.documents import Documents
from wellread.server.replies import NoSuchModel
from wellread.server.state import AppState
from wellread.server.work import Job
from wellread.store import evaluation, runs
from wellread.store.keys import owner_of
from wellread.store.runs import RunRow
from wellread.store.traces import digest


@dataclass(frozen=True)
class Target:
    """What a model id stands for."""

    agent: Agent
    context: dict[str, Any] | None


class OwnRuns:
    def __init__(self, hub: AppState, caller: Caller, documents: Documents) -> None:
        self._hub, self._caller, self._documents = hub, caller, documents

    def models(self) -> list[str]:
        """The assistant, the agents and the collections. An agent hides a collection of its name."""
        agents = [name for name, agent in self._hub.agents.items() if self._may_use(agent)]
        return [*agents, *(name for name in self._documents.names() if name not in self._hub.agents)]

    def target(self, model: str) -> Target:
        hub, models = self._hub, self.models()
        if model not in models:
            raise NoSuchModel(f"There is no model {model[:80]!r}. The models are: {', '.join(models)}.")
        agent = hub.agents.get(model, hub.assistant)
        collection = None if model == hub.assistant.name else model
        return Target(agent, as_context(self._documents.chosen(collection), None) if agent is hub.assistant else None)

    def begin(
        self,
        target: Target,
        task: str,
        thread: str | None = None,
        *,
        key: str | None = None,
        resent: Resent | None = None,
    ) -> str:
        """Record a run, and give its id. The same idempotency `key` gives the same run."""
        user = self._caller.user
        if ledger := ledger_of(target.agent):
            ledger.check(user)
        with self._hub.database.reading() as connection:
            before = runs.newest(connection, 1, user=user, thread=thread) if thread and thread.isprintable() else []
            before += filter(None, [runs.by_id(connection, resent.after)]) if resent and resent.after else ()
        if any(self._has_read_too_much(each.name) for each in before):
            raise NotFoundError("This thread has read a collection that is not yours. Start another.")
        name = None if key is None else digest(user, key)[:16]
        options: StartOptions = {"user": user, "thread": thread, "context": target.context, "id": name}
        return start_resent(target.agent, checked_query(task), options, resent).name

    async def ask(
        self, model: str, task: str, thread: str | None = None, *, key: str | None = None, needs_watcher: bool = False
    ) -> Job:
        """Start a run. With `needs_watcher`, it stops when no one iterates over `job.watch()` any more."""
        self._hub.work.make_room()
        target = await asyncio.to_thread(self.target, model)
        run = await asyncio.to_thread(self.begin, target, task, thread, key=key)
        return await self._hub.work.advance(target.agent, run, needs_watcher=needs_watcher)

    def every(
        self, *, status: str | None = None, thread: str | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        """Newest first."""
        if thread is not None and not thread.isprintable():
            return []
        is_narrowed = bool(self._documents.barred)
        found = self._hub.runs.list(
            status=status, user=self._caller.user, thread=thread, limit=None if is_narrowed else limit, subagents=False
        )
        return list(islice((each for each in found if not self._has_read_too_much(each.id)), limit))

    def thread(self, name: str) -> list[Run]:
        """Oldest first."""
        if found := [self.get(each.id) for each in reversed(self.every(thread=name))]:
            return found
        raise NotFoundError("There is no such thread.")

    def get(self, run: str) -> Run:
        """The `output` of a run of the assistant is its `Answer`."""
        row = self._row(run)
        return report_of(agent, row.name) if (agent := self._agent_of(row)) else self._hub.runs.get(row.name)

    def model_of(self, run: str) -> str:
        """The model id that asks the same agent, about the same collection."""
        row = self._row(run)
        is_assistant = row.agent == self._hub.assistant.name
        context = self._hub.record.header(row.name)[1].payload.get("context") if is_assistant else None
        return str(context["collection"]) if context else row.agent

    def timeline(self, run: str) -> list[TimelineStep]:
        return self._hub.runs.timeline(self._row(run).name)

    def cancel(self, run: str) -> Run:
        return self.get(self._hub.runs.cancel(self._row(run).name).id)

    def complain(self, run: str, fault: str | None, expected: str, note: str) -> Case:
        """Keep it as a case. It names no file, since a caller may not learn what the server's disk holds."""
        complaint = Complaint(fault=fault, contains=[expected] if expected.strip() else [], note=note)
        return keep(self._hub.services, self._row(run).name, complaint)[0]

    def complained_of(self) -> set[str]:
        with self._hub.database.reading() as connection:
            return {each.name for each in evaluation.cases_of(connection, self._caller.user)}

    def withdraw_complaint(self, run: str) -> None:
        name = self._row(run).name
        with self._hub.database.writing() as connection:
            evaluation.drop(connection, self._caller.user, lambda case: case.name == name)

    def approve(
        self,
        run: str,
        call: str | None = None,
        edit: Mapping[str, Any] | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Run:
        """This and the next two record the decision. Follow each with `go_on`."""
        named = self._named(run, call, APPROVABLE)
        return self._hub.runs.approve(*named, arguments=arguments, edit=edit, by=self._caller.user)

    def reject(self, run: str, call: str | None = None, reason: str = "") -> Run:
        return self._hub.runs.reject(*self._named(run, call, REJECTABLE), reason=reason, by=self._caller.user)

    def settle(
        self, run: str, outcome: Literal["done", "failed", "retry"], call: str | None = None, result: str = ""
    ) -> Run:
        name, ids = self._named(run, call, IN_DOUBT)
        return self._hub.runs.settle(name, outcome, ids, result=result, by=self._caller.user)

    def _named(self, run: str, call: str | None, whys: tuple[str, ...]) -> tuple[str, str]:
        name = self._row(run).name
        return name, as_first_shown(self._hub.runs, name, call, whys)

    async def go_on(self, run: str, *, wait: float | None = 0) -> Run:
        """Resume it in the background, and give it as it stands after `wait` seconds, or with None when it stops."""
        row = await asyncio.to_thread(lambda: self._row(self._hub.record.root_of(self._row(run).name).name))
        agent = self._agent_of(row)
        if not agent and self._caller.collections is None:  # what it would read cannot be told from here
            agent = await asyncio.to_thread(stand_in, self._hub.runs, row.name)
        if not agent:
            remedy = "Serve its file with --agent, or use `wellread runs resume`."
            raise RunError(f"This server does not run the agent {row.agent}. A decision stays on record. {remedy}")
        await asyncio.to_thread(self._check_reach, row, agent)
        job = await self._hub.work.advance(agent, row.name)
        if wait != 0 and (await asyncio.wait([job.task], timeout=wait))[0]:
            return await job.result()
        stands = await asyncio.to_thread(self.get, row.name)
        return (
            replace(stands, status="running")
            if stands.status in ("failed", "limit") and not job.task.done()
            else stands
        )

    def _row(self, run: str) -> RunRow:
        with self._hub.database.reading() as connection:
            row = runs.find(connection, run) if run.isprintable() else None
        if not row or not self._answers_for(row.user) or self._has_read_too_much(row.name):
            raise NotFoundError("There is no such run.")
        return row

    def _answers_for(self, user: str) -> bool:
        """Those whom the caller can name in a chat request have no sign-in, so the caller decides their calls."""
        return self._caller.key is None or self._caller.user in (user, owner_of(user))

    def _has_read_too_much(self, run: str) -> bool:
        """It may have run under a wider key of the same user."""
        if not self._documents.barred:
            return False
        with self._hub.database.reading() as connection:
            return not self._documents.barred.isdisjoint(runs.drawn_on(connection, run, "sources"))

    def _agent_of(self, row: RunRow) -> Agent | None:
        return self._hub.agents.get(row.agent)

    def _check_reach(self, row: RunRow, agent: Agent) -> None:
        """It may have begun under a wider key."""
        context = self._hub.record.header(row.name)[1].payload.get("context") if agent is self._hub.assistant else None
        if not self._may_use(agent) or (context and not self._caller.reads(context["collection"])):
            raise NotFoundError("This run reads a collection that is not yours.")

    def _may_use(self, agent: Agent) -> bool:
        return all(map(self._caller.reads, collections_searched_by(reachable_tools(agent))))
