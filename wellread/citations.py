"""`Citations`: the assistant's numbered passages, document tools and check, for any agent."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from wellread.agent.client_options import response_schema
from wellread.agent.hooks import Block, End, InputSource, Notes, RunContext
from wellread.agent.results import Run
from wellread.assistant.checked_answers import CheckedAnswers
from wellread.assistant.gathering import Gatherer, Lookup
from wellread.assistant.planning import SearchPlan
from wellread.assistant.searching import FixedScope, Question, as_context, document_tool, search
from wellread.assistant.writing import CITING, document_tools
from wellread.blocking import off_the_loop
from wellread.library import Library
from wellread.llm.messages import Reply, Request
from wellread.results import Answer
from wellread.retrieval.filters import Filter
from wellread.settings import collection_name
from wellread.typecheck import typechecked

BEFORE, AS_JSON = "before the passages", "answers in JSON"  # notes


class Citations(CheckedAnswers, FixedScope):
    """Gives an agent the best passages for its task, and tools to search, read and query the documents.

    Each sentence of the agent's answer is checked against all that it was given. The run's `output` is an `Answer`.
    """

    input_source = InputSource("documents", is_private=True, is_untrusted=True)

    @typechecked
    def __init__(self, library: Library, *, collection: str | None = None, where: Filter | None = None) -> None:
        services = library.services
        self.collection = collection_name("collection", collection or services.settings.collection)
        self.retriever, self.context = services.retriever, as_context(self.collection, where)
        # Many an agent has a `search` of its own.
        others = (each for each in document_tools() if each.function is not search)
        self.tools = [document_tool(search, "search_passages"), *others]

    async def before_agent(self, run: RunContext[Any], prompt: str) -> str:
        if run.agent.has_typed_output or response_schema(run):
            run.note(AS_JSON, True)
            run.notify("The answer is JSON, so it was not checked against the documents.")
        question = Question(run.task, run.history)
        gatherer = await off_the_loop(Gatherer, run, question)
        passages: str = await off_the_loop(gatherer.passages_for, Lookup(SearchPlan(question.query)))
        run.note(BEFORE, prompt.replace(run.task, ""))  # what other middleware added, such as memories
        return f"{passages}\n\n{prompt}"

    def given_beside_passages(self, run: RunContext[Any], request: Request) -> list[str]:
        prompt = next((each.text for each in reversed(request.messages) if "Passages:\n\n" in each.text), "")
        added = [*run.notes(BEFORE), prompt.partition("Passages:\n\n")[0], run.agent.instructions]
        return [*super().given_beside_passages(run, request), *filter(str.strip, added)]

    async def before_model(self, run: RunContext[Any], request: Request) -> Request | End:
        if run.notes(AS_JSON):
            return request
        return await super().before_model(run, replace(request, instructions=f"{request.instructions}\n\n{CITING}"))

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        return await (proceed(request) if run.notes(AS_JSON) else super().wrap_model_call(run, request, proceed))

    async def after_model(self, run: RunContext[Any], reply: Reply) -> Block | End | None:
        return None if run.notes(AS_JSON) else await super().after_model(run, reply)

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        return answer if run.notes(AS_JSON) else super().after_agent(run, answer)

    def output_of(self, result: Run, notes: Notes) -> Answer | None:
        return None if notes.get(AS_JSON) else super().output_of(result, notes)
