"""Replaying questions with and without a proposal. The runs live in a temporary home, and memory is only read."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from wellread.agent.blocking import off_the_loop
from wellread.agent.context import RunContext
from wellread.assistant.agent import NAME, Assistant
from wellread.assistant.remembering import AssistantMemory
from wellread.assistant.scope import as_context
from wellread.assistant.shelf import Shelf
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.llm.messages import LanguageModel
from wellread.memory import procedures
from wellread.memory.bench import Bench
from wellread.memory.language.speech import sentences
from wellread.results import Trial
from wellread.store import runs
from wellread.store.memory import proposals
from wellread.store.memory.items import Items
from wellread.store.memory.proposals import Proposal
from wellread.store.runs import RunRow


class _Trying(AssistantMemory):
    def __init__(self, bench: Bench, rule: Proposal, outdated: set[str], *, applies: bool) -> None:
        super().__init__(bench, None)
        self._added, self._outdated = ([rule], {rule.name, *outdated}) if applies else ([], {rule.name})

    async def before_agent(self, run: RunContext[Any], prompt: str) -> str:
        await off_the_loop(self._recall, run, self._bench.open(run.user), "")
        return prompt

    def after_stop(self, row: RunRow) -> list[str]:
        return []

    def _record_uses(self, run: RunContext[Any], names: Sequence[str]) -> set[str]:
        return set(names)

    def _rules(self, run: RunContext[Any]) -> list[Proposal]:
        return [*(each for each in super()._rules(run) if each.name not in self._outdated), *self._added]


def try_rule(
    shelf: Shelf,
    bench: Bench,
    model: str | LanguageModel | None,
    name: str,
    questions: Sequence[str],
    most: int,
    user: str | None = None,
    collection: str | None = None,
) -> list[Trial]:
    """With `user`, the questions and memories are theirs and not the proposer's. With `collection`, all go to that."""
    with bench.database.reading() as connection:
        rule = proposals.named(connection, name)
        if not rule or rule.kind != "procedural":
            raise NotFoundError(f"There is no rule {name}. `wellread review list` shows those that wait.")
        outdated = {each.name for each in procedures.versions_before(connection, rule)}
    if not model:
        raise UsageError("A rule only steers a language model, and none is set. Set WELLREAD_MODEL or --model.")
    user, default = user or rule.user, as_context(collection or bench.settings.collection, None)
    asked = [(question, default) for question in questions] or _recent(bench, user, most, default)
    asked = [(question, default if collection else context) for question, context in asked]
    if not asked:
        raise WellreadError(f"{user} has asked nothing yet. Give a question to try.")
    trials = []
    with tempfile.TemporaryDirectory() as home:
        without, with_it = (
            Assistant(shelf, model, _Trying(bench, rule, outdated, applies=applies), home=Path(home))
            for applies in (False, True)
        )
        with closing(without.runs), closing(with_it.runs):
            for question, context in asked:
                before, after = (each.ask(question, None, user=user, context=context) for each in (without, with_it))
                before, after = (replace(each, run=None, thread=None) for each in (before, after))
                trials.append(Trial(question=question, without_rule=before, with_rule=after))
    return trials


def _recent(bench: Bench, user: str, most: int, default: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Questions that opened a thread, since a follow-up would not stand alone."""
    found: dict[str, dict[str, Any]] = {}
    with bench.reading(bench.open(user)) as items:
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


def _context_of(items: Items, run: str | None) -> dict[str, Any] | None:
    row = runs.find(items.connection, run) if run else None
    return (
        runs.events(items.connection, row.id, through=1)[0].payload.get("context")
        if row and row.agent == NAME
        else None
    )
