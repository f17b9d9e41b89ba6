"""Replaying questions with and without a proposal. The runs live in a temporary home, and memory is only read."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wellread.agent.api import Agent
from wellread.agent.runs import scratch_runs
from wellread.agent.usage import UsageTracker
from wellread.assistant.pipeline import NAME, Assistant, answer_or_raise
from wellread.assistant.remembering import AssistantMemory
from wellread.assistant.searching import as_context
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.llm.messages import LanguageModel
from wellread.memory import procedures
from wellread.memory.language.speech import sentences
from wellread.memory.middleware import RuleTrial
from wellread.memory.store import MemoryStore
from wellread.results import Answer, Trial
from wellread.retrieval.retriever import Retriever
from wellread.store import proposals, runs
from wellread.store.memories import MemoryRows
from wellread.store.proposals import Proposal


class NothingToTry(WellreadError):
    """No question was given, and the user has asked none."""


def both_sides(store: MemoryStore, name: str) -> tuple[Proposal, RuleTrial, RuleTrial]:
    """The rule, and the rules without it and with it. A new version takes the place of the earlier ones."""
    with store.database.reading() as connection:
        rule = proposals.named(connection, name)
        if not rule or rule.kind not in ("procedural", proposals.RETIREMENT):
            raise NotFoundError(f"There is no rule {name}. `wellread review list` shows those that wait.")
        outdated = {each.name for each in procedures.versions_before(connection, rule)}
    added = (rule,) if rule.kind == "procedural" else ()
    return (
        rule,
        RuleTrial((), frozenset({rule.name})),
        RuleTrial(added, frozenset({rule.name, *outdated, *rule.retires})),
    )


def try_rule(
    retriever: Retriever,
    store: MemoryStore,
    model: str | LanguageModel | None,
    name: str,
    questions: Sequence[str],
    most: int,
    user: str | None = None,
    collection: str | None = None,
) -> list[Trial]:
    """With `user`, the questions and memories are theirs and not the proposer's. With `collection`, all go to that."""
    rule, *sides = both_sides(store, name)
    if not model:
        raise UsageError("A rule only steers a language model, and none is set. Set WELLREAD_MODEL or --model.")
    user, default = user or rule.user, as_context(collection or store.settings.collection, None)
    asked = [(question, default) for question in questions] or _recent(store, user, most, default)
    asked = [(question, default if collection else context) for question, context in asked]
    if not asked:
        raise NothingToTry(f"{user} has asked nothing yet. Give a question to try.")
    tracker = UsageTracker(store.database, store.settings, "trial")
    configs = [Assistant(retriever, model, AssistantMemory(store, None, trial=side)).config for side in sides]
    trials = []
    with tempfile.TemporaryDirectory() as home, scratch_runs(home) as scratch:
        agents = [Agent.from_config(each.for_trial(scratch, tracker)) for each in configs]
        for question, context in asked:
            results = (each.run(question, user=user, context=context) for each in agents)
            before, after = (_unrecorded(answer_or_raise(scratch, each)) for each in results)
            trials.append(Trial(question=question, without_rule=before, with_rule=after))
    return trials


def _unrecorded(answer: Answer) -> Answer:
    """Nothing may point to its run, which is not kept."""
    notices = [each.partition(f" `wellread runs show {answer.run}`")[0] for each in answer.notices]
    return replace(answer, run=None, thread=None, notices=notices)


def _recent(store: MemoryStore, user: str, most: int, default: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Questions that opened a thread, since a follow-up would not stand alone."""
    found: dict[str, dict[str, Any]] = {}
    with store.reading(store.open(user)) as items:
        for message in reversed(items.every()):
            asks = any(each.mood in ("question", "request") for each in sentences(message.text))
            if (
                message.role == "user"
                and message.position == 1
                and asks
                and not (message.withheld or message.local_only)
            ):
                found.setdefault(message.text, _context_of(items, message.run) or default)
            if len(found) >= most:
                break
    return list(found.items())


def _context_of(items: MemoryRows, run: str | None) -> dict[str, Any] | None:
    row = runs.find(items.connection, run) if run else None
    return (
        runs.events(items.connection, row.id, through=1)[0].payload.get("context")
        if row and row.agent == NAME
        else None
    )
