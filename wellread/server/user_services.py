"""What one caller may do with memories, runs and proposals. Methods block, unless they are async."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from wellread.agent.api import Agent
from wellread.agent.results import Run, RunSummary, TimelineStep
from wellread.agent.run_store import ClientHistory
from wellread.agent.runner import StartOptions
from wellread.agent.runs import APPROVABLE, IN_DOUBT, REJECTABLE, as_first_shown
from wellread.agent.usage import Limits, UsageTracker
from wellread.assistant.searching import as_context
from wellread.assistant.trials import NothingToTry, both_sides, try_rule
from wellread.errors import NotFoundError, RunError, UsageError, WellreadError
from wellread.evaluation import suites
from wellread.evaluation.case_capture import CaseRequest, capture_case
from wellread.evaluation.cases import Case
from wellread.evaluation.rule_trials import CasesTried, try_on_cases
from wellread.evaluation.stored_answers import with_answer
from wellread.evaluation.suggestions import Requester, SuggestionReport, suggest_rules
from wellread.memory import episodes, forgetting, procedures, prompting, scrubbing
from wellread.memory.api import Memory, memory_on
from wellread.memory.extraction import ExtractionCost, Extractor
from wellread.memory.lookup import decisions_on, record_of_proposal
from wellread.memory.middleware import LONGEST_QUERY
from wellread.memory.prompting import RecalledMemory
from wellread.memory.results import Decision, Explanation, MemoryRecord
from wellread.results import Receipt, Trial
from wellread.retrieval.retriever import checked_query
from wellread.server.access import Caller
from wellread.server.responses import ModelNotFoundError
from wellread.server.state import ActiveRun, AppState
from wellread.server.thread_sources import ThreadSources
from wellread.server.user_collections import UserCollections, collections_named_by
from wellread.server.user_documents import UserDocuments
from wellread.server.user_uploads import UserUploads
from wellread.store import collections, evaluation, jobs, keys, proposals, runs, spending
from wellread.store.keys import owner_of
from wellread.store.proposals import Proposal
from wellread.store.runs import RunRow
from wellread.store.spending import Spending
from wellread.store.traces import digest
from wellread.temporal.remote_agent import remote_agent_for

QUESTIONS_TRIED = 3  # recent questions
MOST_CASES = 10
NO_MODEL = "That takes a language model, and this server has none. Ask whoever runs it to set one."


@dataclass(frozen=True)
class ModelTarget:
    """What a model id stands for."""

    agent: Agent
    context: dict[str, Any] | None


@dataclass(frozen=True)
class OwnProposal:
    """A rule or a team fact that the caller proposed, and the latest decision on it."""

    proposal: MemoryRecord
    decision: Decision | None


@dataclass(frozen=True)
class LimitUse:
    """How much of one limit a run has used. `most` is None where the limit is lifted."""

    name: str
    used: float
    most: float | None

    @property
    def is_reached(self) -> bool:
        return self.most is not None and self.used >= self.most


class UserServices:
    """One caller's view of the server. Routes reach data through it, and what is not the caller's is not found."""

    def __init__(self, app_state: AppState, caller: Caller, address: str) -> None:
        """`address` is the server's as this caller reached it. Links use it unless a public URL is set."""
        self.app_state, self.caller = app_state, caller
        self.shared = app_state.services  # the whole home, with no check of access
        self.address = (app_state.services.settings.public_url or address).rstrip("/")
        self.documents = UserDocuments(app_state, caller)
        self.uploads = UserUploads(app_state, caller)
        self.runs = UserRuns(app_state, caller, self.documents)
        self.reviews = UserReviews(app_state, caller, self.documents, self.runs)
        self.collections = UserCollections(app_state, caller)

    @cached_property
    def memory(self) -> Memory:
        """Bound to the caller's user. Decide on proposals through `reviews`, which checks the role."""
        return memory_on(
            self.shared.memory_store, self.shared.extractor, self.caller.user, self.documents.barred, self.runs.reaches
        )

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

    def steering_rules(self) -> list[MemoryRecord]:
        """The active rules that can steer the caller's answers, in any scope. Newest first."""
        own = set(map(procedures.scope_of_user, {self.caller.user, owner_of(self.caller.user)}))
        active = reversed(self.memory.list(kind="procedural"))
        return [
            each
            for each in active
            if (each.scope in own if each.scope.startswith("user:") else self.runs.reaches(each.scope))
        ]

    def own_proposals(self) -> list[OwnProposal]:
        """Newest first, whatever has become of them."""
        space = self.shared.memory_store.find(self.caller.user)
        with self.shared.database.reading() as connection:
            own = proposals.of_space(connection, space) if space else []
            decided = (each for each in decisions_on(connection, [each.name for each in own]) if each.action != "moved")
            latest = {each.proposal: each for each in decided}
            records = [record_of_proposal(connection, each, self.caller.user) for each in reversed(own)]
        return [OwnProposal(each, latest.get(each.id)) for each in records]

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
            self._without_paths(receipt),
            texts={id_: text for id_, text in receipt.texts.items() if self._may_read(id_)},
            prompts=[each for each in receipt.prompts if each in own],
        )

    def forget_everything(self, *, dry_run: bool = False) -> Receipt:
        """All the caller's memories, proposals and conversations. It holds no words, since some may be barred."""
        user = self.caller.user
        return replace(self._without_paths(self.memory.forget_user(user, by=user, dry_run=dry_run)), texts={})

    def _without_paths(self, receipt: Receipt) -> Receipt:
        home = str(self.shared.database.home)
        copy = "A backup on the server may still have the words. An admin can delete it."
        notices = (each if home not in each or self.caller.has("admin") else copy for each in receipt.notices)
        places = [] if receipt.dry_run else ["the record", "your memory index"]
        return replace(receipt, places=places, notices=list(dict.fromkeys(notices)))

    def extraction_cost(self) -> ExtractionCost:
        return self._extractor().estimate_unread(self.caller.user)

    def _extractor(self) -> Extractor:
        if not (extractor := self.shared.extractor):
            raise UsageError(NO_MODEL)
        return extractor

    def count_queued(self) -> int:
        """The caller's messages that wait for the model to read them."""
        with self.shared.database.reading() as connection:
            return jobs.waiting(connection, self.caller.user)

    def read_older_messages(self) -> None:
        """Queue those that no model has read. They are read in the background, on the caller's budget."""
        extractor = self._extractor()
        UsageTracker(self.shared.database, self.shared.settings).check(self.caller.user)
        extractor.queue_unread(self.caller.user)
        extractor.wake(self.caller.user, None)

    def _may_read(self, name: str) -> bool:
        """A team fact's erasure also takes it from other users' replies."""
        try:
            self.memory.why(name)
        except NotFoundError:
            return False
        return True

    def has_new_key(self) -> bool:
        """Whether a key has been made that opens the caller's memories, and that they have not been shown."""
        with self.shared.database.reading() as connection:
            return bool(self.caller.key and keys.unseen_by(connection, self.caller.user, self.caller.key))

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
        self.sources = ThreadSources(app_state, caller.user, documents)

    def models(self) -> list[str]:
        """The assistant, the agents and the collections. An agent hides a collection of its name."""
        agents = [name for name, agent in self._app_state.agents.items() if self._may_use(agent)]
        return [*agents, *(name for name in self._documents.names() if name not in self._app_state.agents)]

    def reaches(self, scope: str) -> bool:
        """False for a rule's scope that names a collection or an agent which the caller may not use."""
        kind, _, name = scope.partition(":")
        if kind == "agent" and self._caller.collections is not None:
            usable = filter(self._may_use, self._app_state.agents.values())
            return any(each.name == name for agent in usable for each in agent.config.with_descendants())
        return kind != "collection" or self._caller.reads(name)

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
        if (context := target.context) and thread and thread.isprintable():
            paths = self.sources.paths_for(thread, context["collection"])
            options["context"] = context | {"where": context["where"] | ({"path": paths} if paths else {})}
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
        return with_answer(self._app_state.runs.result_of(row, state), state)

    def model_of(self, run: str) -> str:
        """The model id that asks the same agent, about the same collection."""
        row = self._row(run)
        is_assistant = row.agent == self._shared.assistant.name
        context = self._app_state.run_store.header(row.name)[1].payload.get("context") if is_assistant else None
        return str(context["collection"]) if context else row.agent

    def parent_of(self, run: str) -> Run | None:
        """The run whose subagent it is."""
        parent_id = self._row(run).parent_id
        with self._shared.database.reading() as connection:
            parent = runs.by_id(connection, parent_id) if parent_id else None
        return self.get(parent.name) if parent else None

    def subagents_of(self, run: Run) -> list[Run]:
        """One that has read a collection which is not the caller's is left out."""
        return [self.get(name) for name in run.subagents if not self._has_read_too_much(name)]

    def collections_of(self, run: Run) -> list[str]:
        """The one that the assistant was asked about, or those that another agent has read."""
        if run.collection:
            return [run.collection]
        with self._shared.database.reading() as connection:
            read = runs.drawn_on(connection, run.id, "sources")
            return [each.name for each in collections.every(connection) if f"collection:{each.key}" in read]

    def limits_of(self, run: str) -> list[LimitUse]:
        """Those that a resume can raise. Empty if its agent is not served here."""
        row = self._row(run)
        agent = self._app_state.agents.get(row.agent)
        return self._limit_uses(agent, row.name)[1] if agent else []

    def _limit_uses(self, agent: Agent, run: str) -> tuple[Limits, list[LimitUse]]:
        row, state = self._app_state.run_store.read(run)
        limits, usage = replace(agent.limits, **state.limits), self._app_state.runs.result_of(row, state).usage
        used = {"turns": state.turns, "tokens": usage.tokens, "cost": usage.cost or 0, "seconds": state.seconds}
        return limits, [LimitUse(name, amount, getattr(limits, name)) for name, amount in used.items()]

    def _raised(self, agent: Agent, run: str, wanted: Mapping[str, Any]) -> Limits:
        limits, uses = self._limit_uses(agent, run)
        raised = replace(limits, **wanted)
        for each in uses:
            if replace(each, most=getattr(raised, each.name)).is_reached:
                raise UsageError(
                    f"The run has used {round(each.used, 4):,}, so give a limit on {each.name} above that."
                )
        return raised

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

    async def resume(self, run: str, *, wait: float | None = 0, limits: Mapping[str, float] | None = None) -> Run:
        """Resume it in the background, and give it as it stands after `wait` seconds, or with None when it stops.

        `limits` replace the run's own of those names. The monthly budgets bind it all the same.
        """
        row = await asyncio.to_thread(lambda: self._row(self._app_state.run_store.root_of(self._row(run).name).name))
        agent = self._app_state.agents.get(row.agent)
        if not agent and self._caller.collections is None:  # what it would read cannot be told from here
            agent = await asyncio.to_thread(remote_agent_for, self._app_state.runs, row.name)
        if not agent:
            remedy = "Ask whoever runs the server to serve that agent."
            raise RunError(f"This server does not run the agent {row.agent}. A decision stays on record. {remedy}")
        await asyncio.to_thread(self._check_reach, row, agent)
        raised = await asyncio.to_thread(self._raised, agent, row.name, limits) if limits else None
        job = await self._app_state.run_manager.advance(agent, row.name, raised)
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
        return all(map(self._caller.reads, collections_named_by(agent)))


class UserReviews:
    """The review queue. A reviewer sees proposals with their quoted evidence, and nothing else of other users."""

    def __init__(self, app_state: AppState, caller: Caller, documents: UserDocuments, user_runs: UserRuns) -> None:
        self._library, self._shared = app_state.library, app_state.services
        self._caller, self._documents, self._reaches = caller, documents, user_runs.reaches
        self._review = memory_on(self._shared.memory_store, None, None).review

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

    def change_scope(self, name: str, scope: str, note: str = "", seen_scope: str | None = None) -> MemoryRecord:
        rule = self.get(name)
        self._check_scope(rule.scope)
        self._check_scope(scope)
        return self._review.change_scope(rule.id, scope, by=self._caller.user, note=note, seen_scope=seen_scope)

    def suggest(self) -> SuggestionReport:
        """On the reviewer's budget, and from no run that read a collection beyond theirs.

        Nothing is tried on the pinned cases, which are other users' or lie in the server's files.
        """
        self._caller.require("reviewer")
        if not self._shared.model:
            raise UsageError(NO_MODEL)
        database, requester = self._shared.database, Requester(self._caller.user, self._documents.barred, self._reaches)
        UsageTracker(database, self._shared.settings).check(requester.user)
        with database.lock("suggest").attempted(0) as is_free:
            if not is_free:
                raise WellreadError("The model is suggesting rules already. They appear under Review when it is done.")
            return suggest_rules(self._library, with_cases=False, requester=requester)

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

    def decisions_on(self, name: str) -> list[Decision]:
        """Newest first."""
        proposal = self.get(name)
        with self._shared.database.reading() as connection:
            return decisions_on(connection, [proposal.id])[::-1]

    def log(self) -> list[Decision]:
        """Newest first."""
        self._caller.require("reviewer")
        return self._review.log()[::-1]
