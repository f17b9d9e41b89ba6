"""What one caller may do with memories, runs and proposals. Methods block, unless they are async."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from wellread.agent.api import Agent
from wellread.agent.results import Run, RunSummary, TimelineStep, snapshot
from wellread.agent.run_store import ClientHistory
from wellread.agent.runner import StartOptions
from wellread.agent.runs import APPROVABLE, IN_DOUBT, REJECTABLE, as_first_shown
from wellread.assistant.searching import as_context
from wellread.assistant.trials import NothingToTry, both_sides, try_rule
from wellread.citations import Citations
from wellread.errors import NotFoundError, RunError
from wellread.evaluation import suites
from wellread.evaluation.case_capture import CaseRequest, capture_case
from wellread.evaluation.cases import Case
from wellread.evaluation.rule_trials import CasesTried, try_on_cases
from wellread.evaluation.stored_answers import with_answer
from wellread.memory import episodes, forgetting, procedures, prompting, scrubbing
from wellread.memory.api import Memory, memory_on
from wellread.memory.lookup import record_of_proposal
from wellread.memory.middleware import LONGEST_QUERY, collections_searched_by
from wellread.memory.prompting import RecalledMemory
from wellread.memory.results import Decision, Explanation, MemoryRecord
from wellread.results import Receipt, Trial
from wellread.retrieval.retriever import checked_query
from wellread.server.access import Caller
from wellread.server.responses import ModelNotFoundError
from wellread.server.state import ActiveRun, AppState
from wellread.server.user_documents import UserDocuments
from wellread.services import Services
from wellread.store import evaluation, proposals, runs, spending
from wellread.store.keys import owner_of
from wellread.store.proposals import Proposal
from wellread.store.runs import RunRow
from wellread.store.spending import Spending
from wellread.store.traces import digest
from wellread.temporal.remote_agent import remote_agent_for

QUESTIONS_TRIED = 3  # recent questions
MOST_CASES = 10


@dataclass(frozen=True)
class ModelTarget:
    """What a model id stands for."""

    agent: Agent
    context: dict[str, Any] | None


class UserServices:
    """One caller's view of the server. Routes reach data through it, and what is not the caller's is not found."""

    def __init__(self, app_state: AppState, caller: Caller, address: str) -> None:
        """`address` is the server's as this caller reached it. Links use it unless a public URL is set."""
        self.app_state, self.caller = app_state, caller
        self.shared = app_state.services  # the whole home, with no check of access
        self.address = (app_state.services.settings.public_url or address).rstrip("/")
        self.documents = UserDocuments(app_state, caller)
        self.runs = UserRuns(app_state, caller, self.documents)
        self.reviews = UserReviews(self.shared, caller, self.documents)

    @cached_property
    def memory(self) -> Memory:
        """Bound to the caller's user. Decide on proposals through `reviews`, which checks the role."""
        return memory_on(self.shared.memory_store, self.shared.extractor, self.caller.user, self.documents.barred)

    def statements(self, query: str) -> list[RecalledMemory]:
        """What a prompt may be given: never a question, an instruction or a reply of the assistant. Best first."""
        store = self.shared.memory_store
        query = checked_query(query)[:LONGEST_QUERY]
        scrubbing.finish_scrubbing(store)
        space = store.open(self.caller.user)
        episodes.settle(store, space, extracts=bool(self.shared.extractor))
        return prompting.statements(store, space, query, None)

    def rules(self) -> list[Proposal]:
        """Those approved for the caller or the team."""
        with self.shared.database.reading() as connection:
            active = proposals.active(connection, [procedures.scope_of_user(self.caller.user), procedures.TEAM])
        return [each for each in active if each.kind == "procedural"]

    def why(self, name: str) -> Explanation:
        """Other users' runs that used a shared rule are left out."""
        about = self.memory.why(name)
        with self.shared.database.reading() as connection:
            own = {each.name for each in runs.newest(connection, None, user=self.caller.user)} if about.uses else set()
        return replace(about, uses=[each for each in about.uses if each.run in own])

    def forget(self, name: str, *, dry_run: bool = False) -> Receipt:
        """What was approved for others goes only if a reviewer names it. Otherwise reviewers are asked."""
        self.memory.why(name)  # another's memory does not exist
        store, user = self.shared.memory_store, self.caller.user
        is_reviewer = self.caller.has("reviewer")
        receipt = forgetting.erase(store, {user: [name]}, user, as_reviewer=is_reviewer, dry_run=dry_run)
        with self.shared.database.reading() as connection:
            own = {each.name for each in runs.newest(connection, None, user=user)}
        return replace(
            receipt,
            places=[] if dry_run else ["the record", "your memory index"],
            texts={id_: text for id_, text in receipt.texts.items() if self._may_read(id_)},
            prompts=[each for each in receipt.prompts if each in own],
        )

    def _may_read(self, name: str) -> bool:
        """A team fact's erasure also takes it from other users' replies."""
        try:
            self.memory.why(name)
        except NotFoundError:
            return False
        return True

    def usage(self, month: str | None = None) -> list[Spending]:
        """An admin sees everyone's."""
        with self.shared.database.reading() as connection:
            user = None if self.caller.has("admin") else self.caller.user
            return spending.of_month(connection, month or spending.this_month(), user)


class UserRuns:
    """One caller's runs and threads. No role reaches another user's."""

    def __init__(self, app_state: AppState, caller: Caller, documents: UserDocuments) -> None:
        self._app_state, self._shared = app_state, app_state.services
        self._caller, self._documents = caller, documents

    def models(self) -> list[str]:
        """The assistant, the agents and the collections. An agent hides a collection of its name."""
        agents = [name for name, agent in self._app_state.agents.items() if self._may_use(agent)]
        return [*agents, *(name for name in self._documents.names() if name not in self._app_state.agents)]

    def target(self, model: str) -> ModelTarget:
        models = self.models()
        if model not in models:
            raise ModelNotFoundError(f"There is no model {model[:80]!r}. The models are: {', '.join(models)}.")
        assistant = self._shared.assistant
        agent = self._app_state.agents.get(model, assistant)
        if agent is not assistant:
            return ModelTarget(agent, None)
        collection = self._documents.chosen(None if model == assistant.name else model)
        return ModelTarget(agent, as_context(collection, None))

    def begin(
        self,
        target: ModelTarget,
        task: str,
        thread: str | None = None,
        *,
        key: str | None = None,
        resent: ClientHistory | None = None,
    ) -> str:
        """Record a run, and give its id. The same idempotency `key` gives the same run."""
        user = self._caller.user
        if target.agent.runner.resolved.model:
            target.agent.runner.resolved.usage_tracker.check(user)
        with self._shared.database.reading() as connection:
            before = runs.newest(connection, 1, user=user, thread=thread) if thread and thread.isprintable() else []
            if resent and resent.after and (followed := runs.by_id(connection, resent.after)):
                before.append(followed)
        if any(self._has_read_too_much(each.name) for each in before):
            raise NotFoundError("This thread has read a collection that is not yours. Start another.")
        name = None if key is None else digest(user, key)[:16]
        options: StartOptions = {"user": user, "thread": thread, "context": target.context, "id": name}
        return target.agent.runner.start(checked_query(task), options, resent).name

    async def ask(
        self, model: str, task: str, thread: str | None = None, *, key: str | None = None, needs_watcher: bool = False
    ) -> ActiveRun:
        """Start a run. With `needs_watcher`, it stops when no one iterates over `job.watch()` any more."""
        self._app_state.run_manager.reserve()
        target = await asyncio.to_thread(self.target, model)
        run = await asyncio.to_thread(self.begin, target, task, thread, key=key)
        return await self._app_state.run_manager.advance(target.agent, run, needs_watcher=needs_watcher)

    def every(
        self, *, status: str | None = None, thread: str | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        """Newest first."""
        if thread is not None and not thread.isprintable():
            return []
        is_narrowed = bool(self._documents.barred)
        found = self._app_state.runs.list(
            status=status, user=self._caller.user, thread=thread, limit=None if is_narrowed else limit, subagents=False
        )
        return list(islice((each for each in found if not self._has_read_too_much(each.id)), limit))

    def thread(self, name: str) -> list[Run]:
        """Oldest first."""
        if found := [self.get(each.id) for each in reversed(self.every(thread=name))]:
            return found
        raise NotFoundError("There is no such thread.")

    def get(self, run: str) -> Run:
        """The `output` of a run that cites is its `Answer`, also if its agent is not served here."""
        row = self._row(run)
        if agent := self._app_state.agents.get(row.agent):
            return agent.runner.get(row.name)
        row, state = self._app_state.run_store.read(row.name)
        return with_answer(snapshot(row, state), state)

    def model_of(self, run: str) -> str:
        """The model id that asks the same agent, about the same collection."""
        row = self._row(run)
        is_assistant = row.agent == self._shared.assistant.name
        context = self._app_state.run_store.header(row.name)[1].payload.get("context") if is_assistant else None
        return str(context["collection"]) if context else row.agent

    def timeline(self, run: str) -> list[TimelineStep]:
        return self._app_state.runs.timeline(self._row(run).name)

    def cancel(self, run: str) -> Run:
        return self.get(self._app_state.runs.cancel(self._row(run).name).id)

    def report_bad_answer(self, run: str, fault: str | None, expected: str, note: str) -> Case:
        """Keep it as a case. It names no file, since a caller may not learn what the server's disk holds."""
        complaint = CaseRequest(fault=fault, contains=[expected] if expected.strip() else [], note=note)
        return capture_case(self._shared, self._row(run).name, complaint)[0]

    def complained_of(self) -> set[str]:
        with self._shared.database.reading() as connection:
            return {each.name for each in evaluation.cases_of(connection, self._caller.user)}

    def withdraw_complaint(self, run: str) -> None:
        name = self._row(run).name
        with self._shared.database.writing() as connection:
            evaluation.drop(connection, self._caller.user, lambda case: case.name == name)

    def approve(
        self,
        run: str,
        call: str | None = None,
        edit: Mapping[str, Any] | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Run:
        """This and the next two record the decision. Follow each with `resume`."""
        named = self._named(run, call, APPROVABLE)
        return self._app_state.runs.approve(*named, arguments=arguments, edit=edit, by=self._caller.user)

    def reject(self, run: str, call: str | None = None, reason: str = "") -> Run:
        return self._app_state.runs.reject(*self._named(run, call, REJECTABLE), reason=reason, by=self._caller.user)

    def settle(
        self, run: str, outcome: Literal["done", "failed", "retry"], call: str | None = None, result: str = ""
    ) -> Run:
        name, ids = self._named(run, call, IN_DOUBT)
        return self._app_state.runs.settle(name, outcome, ids, result=result, by=self._caller.user)

    def _named(self, run: str, call: str | None, whys: tuple[str, ...]) -> tuple[str, str]:
        name = self._row(run).name
        return name, as_first_shown(self._app_state.runs, name, call, whys)

    async def resume(self, run: str, *, wait: float | None = 0) -> Run:
        """Resume it in the background, and give it as it stands after `wait` seconds, or with None when it stops."""
        row = await asyncio.to_thread(lambda: self._row(self._app_state.run_store.root_of(self._row(run).name).name))
        agent = self._app_state.agents.get(row.agent)
        if not agent and self._caller.collections is None:  # what it would read cannot be told from here
            agent = await asyncio.to_thread(remote_agent_for, self._app_state.runs, row.name)
        if not agent:
            remedy = "Serve its file with --agent, or use `wellread runs resume`."
            raise RunError(f"This server does not run the agent {row.agent}. A decision stays on record. {remedy}")
        await asyncio.to_thread(self._check_reach, row, agent)
        job = await self._app_state.run_manager.advance(agent, row.name)
        if wait != 0 and (await asyncio.wait([job.task], timeout=wait))[0]:
            return await job.result()
        current = await asyncio.to_thread(self.get, row.name)
        is_restarting = current.status in ("failed", "limit") and not job.task.done()
        return replace(current, status="running") if is_restarting else current

    def _row(self, run: str) -> RunRow:
        with self._shared.database.reading() as connection:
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
        with self._shared.database.reading() as connection:
            return not self._documents.barred.isdisjoint(runs.drawn_on(connection, run, "sources"))

    def _check_reach(self, row: RunRow, agent: Agent) -> None:
        """It may have begun under a wider key."""
        context = (
            self._app_state.run_store.header(row.name)[1].payload.get("context")
            if agent is self._shared.assistant
            else None
        )
        if not self._may_use(agent) or (context and not self._caller.reads(context["collection"])):
            raise NotFoundError("This run reads a collection that is not yours.")

    def _may_use(self, agent: Agent) -> bool:
        cited = (
            each.collection
            for config in agent.config.with_descendants()
            for each in config.middleware_of_type(Citations)
        )
        return all(map(self._caller.reads, [*cited, *collections_searched_by(agent.config.reachable_tools())]))


class UserReviews:
    """The review queue. A reviewer sees proposals with their quoted evidence, and nothing else of other users."""

    def __init__(self, shared: Services, caller: Caller, documents: UserDocuments) -> None:
        self._shared, self._caller, self._documents = shared, caller, documents
        self._review = memory_on(shared.memory_store, None, None).review

    def count_waiting(self) -> int:
        """0 for a caller who is no reviewer."""
        with self._shared.database.reading() as connection:
            return len(proposals.for_reviewers(connection, waiting=True)) if self._caller.has("reviewer") else 0

    def every(self, *, active: bool = False) -> list[MemoryRecord]:
        """Everyone's that wait, or that are active. Oldest first."""
        self._caller.require("reviewer")
        with self._shared.database.reading() as connection:
            found = proposals.for_reviewers(connection, waiting=not active)
            return [
                procedures.with_notices(self._shared.memory_store, record_of_proposal(connection, each))
                for each in found
            ]

    def get(self, name: str) -> MemoryRecord:
        self._caller.require("reviewer")
        with self._shared.database.reading() as connection:
            if found := proposals.named(connection, name) if name.isprintable() else None:
                return procedures.with_notices(self._shared.memory_store, record_of_proposal(connection, found))
        raise NotFoundError("There is no such proposal.")

    def approve(self, name: str, scope: str | None = None, note: str = "", seen: str = "proposed") -> MemoryRecord:
        proposal = self.get(name)
        self._check_scope(scope or proposal.scope)
        return self._review.approve(proposal.id, by=self._caller.user, scope=scope, note=note, seen=seen)

    def effect_of(self, request: MemoryRecord) -> Receipt | None:
        """What approving a waiting request to erase would take. It holds no other user's words."""
        if request.form != "erasure" or request.status == "erased" or not request.replaces:
            return None
        names = {request.user: [request.replaces]}
        plan = forgetting.erase(self._shared.memory_store, names, self._caller.user, as_reviewer=True, dry_run=True)
        return replace(plan, texts={name: text for name, text in plan.texts.items() if name in plan.proposals})

    def reject(self, name: str, note: str = "") -> MemoryRecord:
        return self._review.reject(self.get(name).id, by=self._caller.user, note=note)

    def revoke(self, name: str, note: str = "") -> MemoryRecord:
        return self._review.revoke(self.get(name).id, by=self._caller.user, note=note)

    def edit(
        self, name: str, text: str, scope: str | None = None, note: str = "", seen: str | None = None
    ) -> MemoryRecord:
        proposal = self.get(name)
        self._check_scope(scope or "")
        return self._review.edit(proposal.id, text, by=self._caller.user, scope=scope, note=note, seen=seen)

    def _check_scope(self, scope: str) -> None:
        kind, _, collection = scope.partition(":")
        if kind == "collection" and not self._caller.reads(collection):
            raise NotFoundError("That collection is not yours.")

    def _on_questions(self, name: str, questions: Sequence[str] = (), collection: str | None = None) -> list[Trial]:
        """With the reviewer's own questions, memories, collections and budget, since the proposer's are private."""
        shared = self._shared
        rule = self.get(name)
        asked = [checked_query(each) for each in questions]
        chosen = self._documents.chosen(collection)
        return try_rule(
            shared.retriever,
            shared.memory_store,
            shared.model,
            rule.id,
            asked,
            QUESTIONS_TRIED,
            self._caller.user,
            chosen,
        )

    def _on_cases(self, name: str) -> CasesTried:
        """The reviewer's own latest cases of the assistant. Other cases are private, or lie in the server's files."""
        shared = self._shared
        _, *sides = both_sides(shared.memory_store, self.get(name).id)
        suite = suites.kept(shared.database, self._caller.user)
        with shared.database.reading() as connection:
            rows = evaluation.cases_of(connection, self._caller.user)
        allowed = {each.name for each in rows if self._documents.barred.isdisjoint(each.drew_on)}
        own = [
            each
            for each in suite.cases
            if each.id in allowed and each.collection and self._caller.reads(each.collection)
        ]
        return try_on_cases(
            shared.retriever,
            [replace(suite, cases=own[-MOST_CASES:])],
            lambda *_: shared.assistant,
            sides,
            self._caller.user,
        )

    def trials(self, name: str, questions: Sequence[str], collection: str | None) -> tuple[list[Trial], CasesTried]:
        try:
            return self._on_questions(name, questions, collection), self._on_cases(name)
        except NothingToTry:
            if not (cases := self._on_cases(name)).trials:
                raise
            return [], cases

    def log(self) -> list[Decision]:
        """Newest first."""
        self._caller.require("reviewer")
        return self._review.log()[::-1]
