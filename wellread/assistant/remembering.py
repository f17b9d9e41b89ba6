"""Memory, as the assistant uses it: as passages that can be cited, and quoted with no model."""

import re
import time
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import End
from wellread.assistant import memory_quotes, outcome, passages
from wellread.assistant.checking.intents import intent_in
from wellread.assistant.follow_ups import standalone
from wellread.assistant.scope import FOR_REMOTE_READER
from wellread.memory import prompting
from wellread.memory.episodes import QUIET
from wellread.memory.intake import IntakeResult, ParsedMessage
from wellread.memory.language.dates import period_in
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import stands_in
from wellread.memory.middleware import LONGEST_QUERY, RELEVANT, MemoryMiddleware
from wellread.memory.prompting import RecalledMemory
from wellread.store.spaces import Space

BY_AN_AGENT = "by_an_agent"  # in a run's context: the task is not the user's own words
MOST_PASSAGES = 6
LIKELY_MEANT = 0.5  # a cosine
_ABOUT_THE_PAST = re.compile(r"(?i)\b(?:did|was|were|had|happened)\b")
_FORGET = re.compile(
    r"(?i)(?:please |can you |could you )*forget (?:that |about )?(?P<what>(?:i|my|where i|what i)\b.*)"
)


class AssistantMemory(MemoryMiddleware):
    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        notes = {name: run.notes(name) for name in ("cited", "passages", "quoted")}
        cited = [each.memory for each in outcome.citations_of(notes)]
        claims = {piece["kind"] for piece in run.notes("pieces")} & {*outcome.CLAIMS}
        if not claims or (cited and all(cited)):  # a reply that only repeats memory would feed on itself
            run.note(QUIET, True)
        return super().after_agent(run, answer)

    def _prepare(self, run: RunContext[Any], prompt: str) -> str | End:
        space, reading, taken = self._take_in(run)
        if wish := _FORGET.match(reading.message.text):
            return End(outcome.note_piece(run, self._how_to_forget(space, wish["what"], reading.message.key), "noted"))
        if noted := _acknowledgement(reading, taken):
            return End(outcome.note_piece(run, noted, "noted"))
        if all(each.mood == "statement" for each in sentences(reading.message.text)):
            run.note("is a statement", True)
        self._recall(run, space, reading.message.key)
        return prompt

    def _recall(self, run: RunContext[Any], space: Space, own_key: str) -> None:
        step = step_of(run)
        exchanges = step.state.past.exchanges
        if intent_in(exchanges, run.task) in ("social", "summary"):
            return
        query = standalone(run.task, exchanges)[:LONGEST_QUERY]
        recalled = self._allowed(
            run, self._at_the_time(space, query, prompting.statements(self._store, space, query, None, own_key))
        )
        quotes = [] if run.notes("is a statement") else memory_quotes.choose(self._store, space, query, recalled)
        shown, recipes = [each.source for each in quotes], []
        if step.session.blueprint.model:
            related = [each for each in recalled if each.found.cosine >= RELEVANT or each.found.is_in_period]
            chosen = list({each.name: each for each in (*shown, *related)}.values())[: max(MOST_PASSAGES, len(shown))]
            recipes = self._allowed(run, prompting.recipes(self._store, space, query, step.session.journal.row.agent))
            shown = prompting.within([*chosen, *recipes], self._budget(run))
        shown = self._hand_over(run, shown)
        for quote in quotes:
            if quote.source in shown:
                run.note("memory quotes", quote.as_json())
        if step.session.blueprint.model:
            passages.add_memories(run, [each for each in shown if each not in recipes])
            run.note("recipes", prompting.block_of([each for each in shown if each in recipes]))

    def _at_the_time(self, space: Space, query: str, recalled: list[RecalledMemory]) -> list[RecalledMemory]:
        """For "Where did I live in 2024?": the facts that held then, and what was said then or names that time."""
        period = period_in(query, time.time())
        if not period or not _ABOUT_THE_PAST.search(query):
            return recalled
        end, named = min(period.intervals[0][1], time.time()), query[period.start : period.end].split()[-1]
        then = [each for each in recalled if each.found.is_in_period or stands_in(named, each.text)]
        return list(
            {each.name: each for each in (*then, *prompting.facts_as_of(self._store, space, query, end))}.values()
        )

    def _how_to_forget(self, space: Space, text: str, own_key: str) -> str:
        """Erasure cannot be undone, so a message does not bring it about."""
        names = [
            each.name
            for each in prompting.statements(self._store, space, text, None, own_key)
            if each.found.cosine >= LIKELY_MEANT
        ]
        command = f"wellread memory forget {' '.join(names[:3]) or 'ID'}"
        return f"A message cannot erase a memory. Check it with `wellread memory why`, then run `{command}`"

    def _keeps(self, run: RunContext[Any]) -> bool:
        return super()._keeps(run) and not run.context.get(BY_AN_AGENT)

    def _may_read(self, run: RunContext[Any]) -> bool:
        """A local model would repeat what it was given."""
        return super()._may_read(run) and not run.context.get(FOR_REMOTE_READER)

    def _scopes(self, run: RunContext[Any]) -> list[str]:
        return [*super()._scopes(run), f"collection:{run.context['collection']}"]


def _acknowledgement(reading: ParsedMessage, taken: IntakeResult) -> str | None:
    """A message that only tells or instructs needs no search, and no model."""
    parsed = sentences(reading.message.text)
    others = (each for each in parsed if not any(rule.start <= each.start < rule.end for rule in reading.instructions))
    asks = any(each.mood != "statement" and len(each.core.split()) > 2 * (each.mood == "fragment") for each in others)
    if asks or not (taken.facts or taken.outcomes):
        return None
    facts = " ".join(f"“{text}”" for text in dict.fromkeys(each.text for each in taken.facts))
    return f"I will remember: {facts}" if facts else "Noted."
