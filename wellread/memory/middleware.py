"""Memory for any agent: it takes in the task, recalls, applies the approved rules, and keeps an episode."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from wellread.agent.api import Agent
from wellread.agent.client_options import response_schema
from wellread.agent.hooks import InputSource, Middleware, RunContext
from wellread.agent.results import Run
from wellread.agent.tools import AnyTool, Tool
from wellread.blocking import off_the_loop
from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.llm.messages import Reply, Request
from wellread.llm.tokens import estimate
from wellread.memory import editing, episodes, forget_requests, intake, procedures, profile, prompting, scrubbing
from wellread.memory.intake import IntakeResult
from wellread.memory.language.speech import sentences
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import MemoryStore
from wellread.memory.transfer import checked_words, parse_time
from wellread.redaction import redacted
from wellread.store import proposals, runs, traces
from wellread.store.keys import owner_of
from wellread.store.memories import Evidence, MemoryFilter, MemoryRow
from wellread.store.proposals import Proposal
from wellread.store.spaces import Space

if TYPE_CHECKING:
    from wellread.memory.extraction import Extractor

USED, TOLD = "memory.used", "memory.told"  # notes: ids that the run was given; what its reply must say of proposals
RECALL_SHARE = 0.2  # of the prompt's room, at most
RULES_SHARE, PROFILE_SHARE = 0.3, 0.1
NOTHING_REMEMBERED = "Nothing like that is remembered."
_PROFILE = "memory.profile"
RELEVANT = 0.3  # the cosine from which a message is recalled
LONGEST_QUERY = 2000  # characters


@dataclass(frozen=True)
class RuleTrial:
    """How the rules of a trial differ from the active ones."""

    added: tuple[Proposal, ...] = ()
    left_out: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class MemoryMiddleware(Middleware):
    store: MemoryStore
    extractor: "Extractor | None"
    collections: Sequence[str] = ()  # whose rules apply
    trial: RuleTrial | None = None

    input_source = InputSource("memory", is_private=True)

    def on_trial(self, trial: RuleTrial) -> Self:
        """A variant that recalls, but stores nothing."""
        return replace(self, extractor=None, trial=trial)

    def for_run(self, run: RunContext[Any]) -> "RunMemory":
        return RunMemory(self.store, run, self.trial, extracts=bool(self.extractor), collections=self.collections)

    async def before_agent(self, run: RunContext[Any], prompt: str) -> str:
        memory = self.for_run(run)
        recalled = await off_the_loop(lambda: memory.recall(memory.store_task()))
        return prompting.block_of(recalled) + prompt

    async def before_model(self, run: RunContext[Any], request: Request) -> Request:
        memory = self.for_run(run)
        return await asyncio.to_thread(lambda: memory.with_rules(memory.with_profile(request)))

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        if request.purpose == "summary":  # which passes no `before_model`
            request = await self.before_model(run, request)
        with self.extractor.yielding() if self.extractor else nullcontext():
            return await proceed(request)

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        told = " ".join(run.notes(TOLD))
        if told and (run.agent.has_typed_output or response_schema(run)):
            run.notify(told)
            return answer
        return f"{answer}\n\n{told}" if told else answer

    def on_stop(self, result: Run) -> list[str]:
        """Store the reply and the episode. They stay queued until that is done, so a crash loses neither."""
        if self.trial:
            return []
        try:
            space = self.store.find(result.user)
            outcomes = episodes.settle(self.store, space, extracts=bool(self.extractor)) if space else []
            notices = forget_requests.carry_out_confirmed(self.store, space) if space else []
            if self.extractor:
                self.extractor.wake(result.user, result.id)
        except WellreadError as error:
            return [f"Memory is not yet up to date with this run, which is caught up later. {error}"]
        return [*(each.told for each in outcomes), *notices]


@dataclass(frozen=True)
class StoredTask:
    """A run's task as a message in its user's memory, and the facts and proposals that came of it."""

    space: Space
    parsed: intake.ParsedMessage
    result: IntakeResult


@dataclass(frozen=True)
class RunMemory:
    """What one run may read from memory and add to it."""

    store: MemoryStore
    run: RunContext[Any]
    trial: RuleTrial | None
    extracts: bool
    collections: Sequence[str]
    stores_task: bool = True  # and so its reply and its episode
    for_remote_reader: bool = False  # the answer goes on to a model that may be remote

    def store_task(self) -> StoredTask:
        store, run = self.store, self.run
        if run.database.home != store.database.home and not self.trial:
            raise UsageError(
                f"The agent's home is {run.database.home}, and its Memory has another. Give both the same home."
            )
        space = store.open(run.user)
        if not self.trial:
            scrubbing.finish_scrubbing(store)
            episodes.settle(store, space, extracts=self.extracts)
            forget_requests.carry_out_confirmed(store, space)
        draft = intake.message(run.task_id or "", run.thread, "user", clean(run.task), run.started_at, run.user)
        draft = replace(draft, run=run.id, local_only="local_only" in run.marks, details={"is_task": True})
        stores = run.task_id is not None and not self.trial and self.stores_task
        if stores:  # first, since the models for its language are to read it
            stated = [each.core for each in sentences(draft.text) if each.mood in ("statement", "fragment")]
            space = editing.open_for(store, run.user, stated, draft.text)
        parsed = intake.parse_message(draft, store.interpreter(space))
        if not stores:
            return StoredTask(space, parsed, IntakeResult())
        result = intake.store_messages(store, space, [parsed], extracts=self.extracts, is_new_speech=True)
        if not result.messages:  # the turn is regenerated, or a crash came before this step's commit
            result = intake.taken_before(store, space, draft.key)
        for told in dict.fromkeys(each.told for each in result.outcomes):
            run.note(TOLD, told)
        for notice in procedures.notices_for(result.outcomes, has_model=bool(run.model)):
            run.note(TOLD, notice)
        return StoredTask(space, parsed, result)

    def recall(self, task: StoredTask) -> list[RecalledMemory]:
        """The facts, messages and episodes to put before the task, within the token budget."""
        message = task.parsed.message
        query = message.text[:LONGEST_QUERY]

        def is_useful(memory: RecalledMemory) -> bool:
            found = memory.found
            if isinstance(found.row, MemoryRow) and found.row.recorded >= message.recorded:
                return False
            # A fact is offered even if it seems beside the point: an allergy shares no word with a dinner order.
            return not memory.is_message or found.cosine >= RELEVANT or found.is_in_period

        stated = prompting.statements(self.store, task.space, query, self.run.thread, message.key)
        recipes = prompting.recipes(self.store, task.space, query, self.run.agent.name)
        tokens = self.token_budget()
        recipes = prompting.within(self.allowed(recipes), 0.6 * tokens)
        tokens -= estimate(prompting.block_of(recipes))
        useful = self._with_corrections(task.space, filter(is_useful, stated), message.key)
        useful = sorted(prompting.within(self.allowed(useful), tokens), key=lambda each: each.order, reverse=True)
        return self.use([*useful, *recipes])

    def has_statements(self) -> bool:
        if not (space := self.store.find(self.run.user)):
            return False
        with self.store.reading(space) as memories:
            return bool(
                memories.newest_ids(MemoryFilter(time.time(), only_citable=True, with_partial_messages=True), 1)
            )

    def search(self, query: str, since: str, until: str) -> list[RecalledMemory]:
        """For a model's own search. With dates and no query, it gives all that was said between them."""
        first = parse_time("`since`", since) if since else 0.0
        last = parse_time("`until`", until, day_ends=True) if until else prompting.NEVER
        space, own_key = self.store.open(self.run.user), self.run.task_id or ""
        if query.strip():
            within = (first, last) if since or until else None
            found = prompting.statements(self.store, space, query[:LONGEST_QUERY], None, own_key, within=within)
        else:
            said = prompting.everything(self.store, space, own_key, [(first, last)])
            found = prompting.stated_parts(self.store, space, said[: prompting.CONSIDERED])
        found = prompting.within(self.allowed(self._with_corrections(space, found, own_key)), self.token_budget())
        return self.use(sorted(found, key=lambda each: each.order, reverse=True))

    def _with_corrections(self, space: Space, found: Iterable[RecalledMemory], own_key: str) -> list[RecalledMemory]:
        """Each stands behind its correction, so that no budget keeps it alone."""
        pairs = ((*prompting.corrections_of(self.store, space, each, own_key), each) for each in found)
        return list({each.name: each for pair in pairs for each in pair}.values())

    def with_profile(self, request: Request) -> Request:
        """It is read once for a run. `use` leaves out what has been erased since."""
        if request.purpose != "turn" or not (space := self.store.find(self.run.user)):
            return request
        if _PROFILE not in self.run.scratch:
            whole = self.allowed(profile.profile_of(self.store, space, self.run.task_id or ""))
            tokens = min(profile.SHARE * self.store.settings.memory_tokens, PROFILE_SHARE * self.run.prompt_budget())
            self.run.scratch[_PROFILE] = prompting.within(whole, tokens)
        text = profile.as_text(self.use(self.run.scratch[_PROFILE]))
        return replace(request, instructions=f"{request.instructions}\n\n{text}".lstrip()) if text else request

    def propose_rule(self, text: str) -> str:
        """Queue a rule that the agent has written for review. Gives what to tell the agent."""
        if self.trial:
            return "It awaits review."
        run = self.run
        space = self.store.open(run.user)
        text = redacted(checked_words("The skill", text))
        (vector,) = self.store.embed(space, [text])
        why = f"The agent {run.agent.name} wrote it, in run {run.id}."
        if "untrusted" in run.marks:
            why += f" It had read untrusted text, from: {'; '.join(run.untrusted_origins)[:600]}."
        with self.store.writing(space) as items:
            draft = procedures.draft_of(text, vector, items, why)
            draft = replace(draft, untrusted="untrusted" in run.marks, local_only="local_only" in run.marks)
            outcome = procedures.propose(items, draft, [Evidence(None, text, draft.recorded)])
        run.notify(outcome.told)
        return outcome.told

    def token_budget(self) -> float:
        tokens = self.store.settings.memory_tokens
        return min(tokens, RECALL_SHARE * self.run.prompt_budget()) if self.run.model else tokens

    def allowed(self, recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        kept = [each for each in recalled if self._may_read() or not is_local_only(self.store, each.found.row)]
        if len(kept) < len(recalled):
            self.run.notify("Some memories hold local-only text, and were kept from the remote model.")
        # One marked run would otherwise mark all that follow, and each of those would ask for approvals.
        tools = self.run.lineage()[-1].agent.reachable_tools()
        if any(each.egress or each.irreversible for each in tools):
            return [each for each in kept if not each.found.row.untrusted or isinstance(each.found.row, Proposal)]
        return kept

    def _may_read(self) -> bool:
        """Whether local-only text may enter this run."""
        is_local = self.run.model is None or getattr(self.run.model, "local", False) is True
        return is_local and not self.for_remote_reader

    def use(self, recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        """Record that the run is given these, and pass their marks on to it. Those erased meanwhile are left out."""
        there = self._record_uses([each.name for each in recalled])
        kept = [each for each in recalled if each.name in there]
        for row in (each.found.row for each in kept):
            self.run.add_sources(f"memory:{row.name}")
            if isinstance(row, MemoryRow):
                self.run.add_sources(*row.details.get("collections", ()))
            if row.untrusted:
                self.run.mark_untrusted(f"the memory {row.name}")
            if row.local_only:
                self.run.keep_local()
        return kept

    def _record_uses(self, names: Sequence[str]) -> set[str]:
        if self.trial:
            return set(names)
        known = set(self.run.notes(USED))
        if new := [name for name in names if name not in known]:
            with self.store.database.writing() as connection:
                there = traces.record_uses(connection, self.run.id, new)
            for name in filter(there.__contains__, new):
                self.run.note(USED, name)
        return set(self.run.notes(USED))

    def _scopes(self) -> list[str]:
        searched = collections_searched_by(self.run.agent.reachable_tools())
        collections = (f"collection:{name}" for name in (*self.collections, *searched) if name)
        own = map(procedures.scope_of_user, {self.run.user, owner_of(self.run.user)})
        return [*own, procedures.TEAM, f"agent:{self.run.agent.name}", *collections]

    def _rules(self) -> list[Proposal]:
        """Read for each call, so that a revoked rule is gone from the next."""
        with self.store.database.reading() as connection:
            active = [each for each in proposals.active(connection, self._scopes()) if each.kind == "procedural"]
        trial = self.trial or RuleTrial()
        return [*(each for each in active if each.name not in trial.left_out), *trial.added]

    def with_rules(self, request: Request) -> Request:
        kept = []
        tokens = RULES_SHARE * self.run.prompt_budget()
        if request.purpose != "turn":
            tokens = min(tokens, self.run.prompt_budget() - request.tokens - estimate(prompting.RULES_HEADING) - 5)
        for rule in self._rules():
            if rule.local_only and not self._may_read():
                self.run.notify(f"Rule {rule.name} holds local-only text, and was kept from the remote model.")
            elif (size := estimate(rule.text) + 2) > tokens:
                self.run.notify(f"Rule {rule.name} was left out: there is no room for it in the model's window.")
            else:
                kept.append(rule)
                tokens -= size
                if rule.local_only:
                    self.run.keep_local()
        self._record_uses([each.name for each in kept])
        return replace(request, instructions=prompting.with_rules(request.instructions, [each.text for each in kept]))


def memory_tool(middleware: MemoryMiddleware) -> AnyTool:
    def search_memory(run: RunContext[Any], query: str, since: str = "", until: str = "") -> str:
        """Search what the user said in earlier conversations.

        Args:
            query: A question or some words. Leave it empty for all that was said between the dates.
            since: The first day, as in 2026-05-01.
            until: The last day.
        """
        return prompting.block_of(middleware.for_run(run).search(query, since, until)).strip() or NOTHING_REMEMBERED

    return Tool(search_memory, effects="none", private=True, parallel=False)


def has_memory(agent: Agent) -> bool:
    return bool(agent.config.middleware_of_type(MemoryMiddleware))


def collections_searched_by(tools: Iterable[AnyTool]) -> list[str]:
    """Those that `Library.as_tool` has named on its function."""
    return [name for each in tools if (name := getattr(each.function, "collection", None))]


def is_local_only(store: MemoryStore, row: MemoryRow | Proposal) -> bool:
    """A collection may have been marked since the memory drew on it."""
    read = row.details.get("collections", []) if isinstance(row, MemoryRow) else []
    if row.local_only or not read:
        return row.local_only
    with store.database.reading() as connection:
        return runs.any_local_only(connection, read)
