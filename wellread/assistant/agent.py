"""The assistant, as an `Agent` like any other."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from wellread import errors
from wellread.agent.api import Agent
from wellread.agent.blocking import off_the_loop
from wellread.agent.context import RunContext
from wellread.agent.hooks import End, Middleware
from wellread.agent.middleware.limits import Limits
from wellread.agent.results import Run, snapshot
from wellread.agent.runs import record_of
from wellread.agent.state import State
from wellread.assistant import outcome, prompts
from wellread.assistant.scope import Scope, as_context
from wellread.events import RunStopped, TextDelta
from wellread.llm.messages import Json, LanguageModel
from wellread.results import Answer
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retriever
from wellread.store.runs import RunRow

NAME = "wellread"
# A long file takes a turn for each part. The assistant bounds its own retries, and quotes when they run out.
LIMITS = Limits(turns=200, repeats=None)


class Quotations(Middleware):
    async def before_agent(self, run: RunContext[Any], prompt: str) -> End:
        return End(await off_the_loop(outcome.note_quotes, run))


class Assistant(Agent):
    """Its runs take `scope.as_context(…)` as their context, and their `output` is an `Answer`."""

    _is_built_in = True
    _warns = False  # `answer_of` raises

    def __init__(self, retriever: Retriever, model: str | LanguageModel | None, memory: Middleware | None) -> None:
        shared: Json = {"name": NAME, "limits": LIMITS, "resources": retriever}
        stack = [memory] if memory else []
        if model:  # these imports would slow down a quoted answer
            from wellread.assistant.answering import CheckedAnswers
            from wellread.assistant.tools import own_tools

            stack.append(CheckedAnswers())
            super().__init__(prompts.INSTRUCTIONS, own_tools(), model=model, middleware=stack, **shared)
        else:
            super().__init__(middleware=[*stack, Quotations()], **shared)
        self._settings = retriever.settings
        self._text_of = lambda state: outcome.text_so_far(state.notes.get("pieces", ()))

    def context_for(self, collection: str | None = None, where: Filter | None = None) -> Json:
        """A run's context. A collection that does not exist is the caller's error, and not a failed run."""
        context = as_context(collection or self._settings.collection, where)
        self._resources.to_search(context["collection"])
        return context

    def ask(self, question: str, on_text: Callable[[str], object] | None, **options: Any) -> Answer:
        if on_text and self._model:
            return self._ask_aloud(question, on_text, options)
        try:
            answer = self.answer_of(self.run(question, **options))
        except errors.StoreError as error:
            if self._model:
                raise
            answer = outcome.unrecorded(Scope(self._resources, options["context"]), question, error)
        if on_text:
            on_text(answer.answer)
        return answer

    def _ask_aloud(self, question: str, on_text: Callable[[str], object], options: Json) -> Answer:
        streamed = ""
        with closing(self.stream(question, **options)) as events:
            for event in events:
                if isinstance(event, TextDelta):
                    streamed += event.text
                    on_text(event.text)
                elif isinstance(event, RunStopped):
                    answer = self.answer_of(event.result)
        if rest := answer.answer.removeprefix(streamed):
            on_text(rest)
        return answer

    def answer_of(self, run: Run) -> Answer:
        """A run that did not complete raises what stopped it, unless it had begun to answer."""
        answer: Answer = replace(run.output, notices=run.notices)
        if run.status == "completed":
            return answer
        if run.status == "limit" and answer.answer:
            notice = f"The answer is incomplete. {run.reason} See `wellread runs resume {run.id} --help`."
            return replace(answer, notices=[*answer.notices, notice])
        end = record_of(self.runs).read(run.id)[1].end
        raise getattr(errors, end.envelope.get("error", "") if end else "", errors.RunError)(run.reason)

    def _report(self, row: RunRow, state: State) -> Run:
        run = snapshot(row, state)
        return replace(run, output=outcome.answer_of(run, state.notes))
