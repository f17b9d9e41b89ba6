"""Offers only the relevant tools when an agent has many."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Middleware
from wellread.agent.tools import AnyTool, Tool
from wellread.llm.messages import Request, ToolSpec

MANY = 20
OFFERED = 12
FOUND = 5  # by one search
WINDOW_SHARE = 0.3  # that the tools may take before they are chosen from, however few


class ToolSelection(Middleware):
    """The choice rests on the task, and only grows, so that the prompt's prefix stays cached from turn to turn."""

    def __init__(self, tools: Mapping[str, AnyTool], window: int) -> None:
        self._specs = [each.spec for each in tools.values()]
        self._room = WINDOW_SHARE * window
        is_needed = len(tools) > MANY or (len(tools) > FOUND and sum(each.tokens for each in self._specs) > self._room)
        self.tools = [Tool(self.find_tools, effects="none")] if is_needed else []
        if is_needed:
            from rank_bm25 import BM25Plus  # unlike Okapi's, its weights stay positive in a small set

            self._index = BM25Plus([_words(_described(each)) for each in self._specs], delta=0)

    def find_tools(self, run: RunContext[Any], query: str) -> str:
        """Find more tools than those on offer. What it finds can be called from then on.

        Args:
            query: What the tool should do.
        """
        withheld = (run.notes("tools.withheld") or [[]])[-1]
        found = [spec for spec, score in self._ranked(query) if score > 0 and spec.name not in withheld]
        for spec in found[:FOUND]:
            run.note("tools.chosen", spec.name)
        return "\n".join(f"{spec.name}: {spec.description}" for spec in found[:FOUND]) or "None. Try other words."

    def before_model(self, run: RunContext[Any], request: Request) -> Request | None:
        if not self.tools:
            return None
        step, given = step_of(run), {spec.name: spec for spec in request.tools}
        step.allowed_tools |= given.keys()  # a tool that is left out only to save room may still be called
        withheld = [spec.name for spec in self._specs if spec.name not in given]
        if [withheld] != (run.notes("tools.withheld")[-1:] or [[]]):
            run.note("tools.withheld", withheld)
        if not run.notes("tools.chosen") or step.state.inbox:
            asked = [text for role, text in step.state.past.exchanges[-2:] if role == "user"]
            asked += [run.task, run.task, *(message.text for _, message in step.state.inbox)]
            for name in self._best(" ".join(asked), given):
                run.note("tools.chosen", name)
        own = {spec.name for spec in self._specs}
        names = dict.fromkeys([*(name for name in given if name not in own), *run.notes("tools.chosen")])
        return replace(request, tools=[given[name] for name in names if name in given])

    def _best(self, query: str, given: Mapping[str, ToolSpec]) -> list[str]:
        best: list[ToolSpec] = []
        for spec, _ in self._ranked(query):
            fits = sum(each.tokens for each in [*best, spec]) <= self._room / 2
            if spec.name in given and len(best) < OFFERED and (fits or not best):
                best.append(spec)
        return [spec.name for spec in best]

    def _ranked(self, query: str) -> Sequence[tuple[ToolSpec, float]]:
        scores = self._index.get_scores(_words(query)[-2000:])
        return sorted(zip(self._specs, scores, strict=True), key=lambda pair: -pair[1])


def _described(spec: ToolSpec) -> str:
    return f"{spec.name} {spec.name} {spec.description} {' '.join(spec.parameters.get('properties', ()))}"


def _words(text: str) -> list[str]:
    import Stemmer

    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=[\u3040-\u9fff])|(?<=[\u3040-\u9fff])", " ", text)
    words: list[str] = Stemmer.Stemmer("english").stemWords(re.findall(r"[^\W_]+", spaced.casefold()))
    return words
