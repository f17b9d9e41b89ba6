"""Memory for any agent: it takes in the task, recalls, applies the approved rules, and keeps an episode."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

from wellread.agent import family
from wellread.agent.api import Agent, middleware_of, reachable_tools
from wellread.agent.blocking import off_the_loop
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Aftercare, End, Reading
from wellread.agent.middleware.budget import room_of
from wellread.agent.tools import AnyTool
from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.llm.messages import Reply, Request
from wellread.llm.tokens import estimate
from wellread.memory import episodes, intake, procedures, prompting, scrubbing
from wellread.memory.extraction import Extractor
from wellread.memory.intake import IntakeResult
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import MemoryStore
from wellread.memory.transfer import checked_words
from wellread.redaction import redacted
from wellread.store import proposals, runs, traces
from wellread.store.keys import owner_of
from wellread.store.memories import Evidence, MemoryRow
from wellread.store.proposals import Proposal
from wellread.store.runs import RunRow
from wellread.store.spaces import Space

USED, TOLD = "memory.used", "memory.told"  # notes: ids that the run was given; what its reply must say of proposals
RECALL_SHARE = 0.2  # of the prompt's room, at most
RULES_SHARE = 0.3
RELEVANT = 0.3  # the cosine from which a message is recalled
LONGEST_QUERY = 2000  # characters


@dataclass(frozen=True)
class RuleTrial:
    """How the rules of a trial differ from the active ones."""

    added: tuple[Proposal, ...] = ()
    left_out: frozenset[str] = frozenset()


class MemoryMiddleware(Aftercare, Reading):
    label, is_private = "memory", True
    _trial: RuleTrial | None = None

    def __init__(self, store: MemoryStore, extractor: Extractor | None, collections: Sequence[str] = ()) -> None:
        self._store, self._extractor, self._collections = store, extractor, collections

    def on_trial(self, trial: RuleTrial) -> Self:
        """A copy that recalls and stores nothing."""
        reader = copy.copy(self)
        reader._trial, reader._extractor = trial, None
        return reader

    async def before_agent(self, run: RunContext[Any], prompt: str) -> str | End:
        if (home := step_of(run).session.journal.database.home) != self._store.database.home and not self._trial:
            raise UsageError(f"The agent's home is {home}, and its Memory has another. Give both the same home.")
        result: str | End = await off_the_loop(self._prepare, run, prompt)
        return result

    async def before_model(self, run: RunContext[Any], request: Request) -> Request:
        return await asyncio.to_thread(self._with_rules, run, request)

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        if request.purpose != "turn":  # which passes no `before_model`
            request = await self.before_model(run, request)
        with self._extractor.yielding() if self._extractor else nullcontext():
            return await proceed(request)

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        told = " ".join(run.notes(TOLD))
        if told and step_of(run).session.blueprint.has_typed_output:
            step_of(run).notices.append(told)
            return answer
        return f"{answer}\n\n{told}" if told else answer

    def after_stop(self, row: RunRow) -> list[str]:
        if self._trial:
            return []
        try:
            space = self._store.find(row.user)
            outcomes = episodes.settle(self._store, space, extracts=bool(self._extractor)) if space else []
            if self._extractor:
                self._extractor.wake(row.user, row.name)
        except WellreadError as error:
            return [f"The run is not yet in memory, which is caught up later. {error}"]
        return [each.told for each in outcomes]

    def propose(self, run: RunContext[Any], text: str) -> str:
        """A rule that the agent has written. Gives what to tell it."""
        if self._trial:
            return "It awaits review."
        step, space, text = step_of(run), self._store.open(run.user), redacted(checked_words("The skill", text))
        marks, (vector,) = step.state.marks | step.marks, self._store.embed(space, [text])
        read = f" It had read untrusted text, from: {'; '.join(step.state.origins)[:600]}." * ("untrusted" in marks)
        with self._store.writing(space) as items:
            draft = procedures.draft_of(
                text, vector, items, f"The agent {step.session.journal.row.agent} wrote it, in run {run.id}.{read}"
            )
            draft = replace(draft, untrusted="untrusted" in marks, local_only="local_only" in marks)
            outcome = procedures.propose(items, draft, [Evidence(None, text, draft.recorded)])
        step.notices.append(outcome.told)
        return outcome.told

    def _prepare(self, run: RunContext[Any], prompt: str) -> str | End:
        space, reading, _ = self._take_in(run)
        query = reading.message.text[:LONGEST_QUERY]
        stated = prompting.statements(self._store, space, query, run.thread, reading.message.key)
        # A fact is offered even if it seems beside the point: an allergy has no word in common with a dinner order.
        useful = [
            each for each in stated if not each.is_message or each.found.cosine >= RELEVANT or each.found.is_in_period
        ]
        useful = [
            each
            for each in useful
            if not (isinstance(row := each.found.row, MemoryRow) and row.recorded >= reading.message.recorded)
        ]
        recipes = prompting.recipes(self._store, space, query, step_of(run).session.journal.row.agent)
        tokens = self._budget(run)
        recipes = prompting.within(self._allowed(run, recipes), 0.6 * tokens)
        useful = prompting.within(self._allowed(run, useful), tokens - estimate(prompting.block_of(recipes)))
        return prompting.block_of(self._hand_over(run, [*useful, *recipes])) + prompt

    def _take_in(self, run: RunContext[Any]) -> tuple[Space, intake.ParsedMessage, IntakeResult]:
        store, state = self._store, step_of(run).state
        space = store.open(run.user)
        if not self._trial:
            scrubbing.finish_scrubbing(store)
            episodes.settle(store, space, extracts=bool(self._extractor))
        key = f"{run.id}-{state.start.envelope['nonce'][:4]}"  # a caller's id can be used again after a prune
        key = state.start.envelope.get("message", key)
        draft = intake.message(key or "", run.thread, "user", clean(run.task), state.start.at, run.user)
        draft = replace(draft, run=run.id, local_only="local_only" in state.marks, details={"is_task": True})
        reading = intake.read(draft)
        if key is None or not self._keeps(run):
            return space, reading, IntakeResult()
        taken = intake.take(store, space, [reading], extracts=bool(self._extractor), is_new_speech=True)
        if not taken.messages:  # the turn is regenerated, or a crash came before this step's commit
            taken = intake.taken_before(store, space, key)
        for told in dict.fromkeys(each.told for each in taken.outcomes):
            run.note(TOLD, told)
        return space, reading, taken

    def _keeps(self, run: RunContext[Any]) -> bool:
        """Whether the task, and so its reply and episode, enter memory."""
        return not self._trial

    def _budget(self, run: RunContext[Any]) -> float:
        tokens = self._store.settings.memory_tokens
        return min(tokens, RECALL_SHARE * room_of(run)) if step_of(run).session.blueprint.model else tokens

    def _allowed(self, run: RunContext[Any], recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        kept = [each for each in recalled if self._may_read(run) or not is_local_only(self._store, each.found.row)]
        if len(kept) < len(recalled):
            step_of(run).notices.append("Some memories hold local-only text, and were kept from the remote model.")
        # One marked run would otherwise mark all that follow, and each of those would ask for approvals.
        tools = reachable_tools(family.root_of(step_of(run).session).blueprint.agent)
        if any(each.egress or each.irreversible for each in tools):
            return [each for each in kept if not each.found.row.untrusted or isinstance(each.found.row, Proposal)]
        return kept

    def _may_read(self, run: RunContext[Any]) -> bool:
        """Whether local-only text may enter this run."""
        model = step_of(run).session.blueprint.model
        return model is None or getattr(model, "local", False) is True

    def _hand_over(self, run: RunContext[Any], recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        there, step = self._record_uses(run, [each.name for each in recalled]), step_of(run)
        kept = [each for each in recalled if each.name in there]
        for row in (each.found.row for each in kept):
            step.sources |= {
                f"memory:{row.name}",
                *(row.details.get("collections", ()) if isinstance(row, MemoryRow) else ()),
            }
            if row.untrusted:
                run.mark_untrusted(f"the memory {row.name}")
            step.marks |= {"local_only"} if row.local_only else set()
        return kept

    def _record_uses(self, run: RunContext[Any], names: Sequence[str]) -> set[str]:
        if self._trial:
            return set(names)
        known = set(run.notes(USED))
        if new := [name for name in names if name not in known]:
            with self._store.database.writing() as connection:
                there = traces.record_uses(connection, run.id, new)
            for name in filter(there.__contains__, new):
                run.note(USED, name)
        return set(run.notes(USED))

    def _scopes(self, run: RunContext[Any]) -> list[str]:
        session = step_of(run).session
        searched = collections_searched_by(reachable_tools(session.blueprint.agent))
        collections = (f"collection:{name}" for name in (*self._collections, *searched) if name)
        own = map(procedures.scope_of_user, {run.user, owner_of(run.user)})
        return [*own, procedures.TEAM, f"agent:{session.journal.row.agent}", *collections]

    def _rules(self, run: RunContext[Any]) -> list[Proposal]:
        """Read for each call, so that a revoked rule is gone from the next."""
        with self._store.database.reading() as connection:
            active = [each for each in proposals.active(connection, self._scopes(run)) if each.kind == "procedural"]
        trial = self._trial or RuleTrial()
        return [*(each for each in active if each.name not in trial.left_out), *trial.added]

    def _with_rules(self, run: RunContext[Any], request: Request) -> Request:
        kept, tokens, step = [], RULES_SHARE * room_of(run), step_of(run)
        if request.purpose != "turn":
            tokens = min(tokens, room_of(run) - request.tokens - estimate(prompting.RULES_HEADING) - 5)
        for rule in self._rules(run):
            if rule.local_only and not self._may_read(run):
                step.notices.append(f"Rule {rule.name} holds local-only text, and was kept from the remote model.")
            elif (size := estimate(rule.text) + 2) > tokens:
                step.notices.append(f"Rule {rule.name} was left out: there is no room for it in the model's window.")
            else:
                kept.append(rule)
                tokens -= size
                step.marks |= {"local_only"} if rule.local_only else set()
        self._record_uses(run, [each.name for each in kept])
        return replace(request, instructions=prompting.with_rules(request.instructions, [each.text for each in kept]))


def has_memory(agent: Agent) -> bool:
    return any(isinstance(each, MemoryMiddleware) for each in middleware_of(agent))


def collections_searched_by(tools: Iterable[AnyTool]) -> list[str]:
    """Those that `Library.as_tool` has named on its function."""
    return [name for each in tools if (name := getattr(each.function, "collection", None))]


def is_local_only(store: MemoryStore, row: MemoryRow | Proposal) -> bool:
    """A collection may have been marked since the memory drew on it."""
    read = row.details.get("collections", []) if isinstance(row, MemoryRow) else []
    if row.local_only or not read:
        return row.local_only
    with store.database.reading() as connection:
        return runs.any_local_only(connection, {each.removeprefix("collection:") for each in read})
