"""The assistant: an `Agent` whose runs go through `answer_question`."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from wellread import errors
from wellread.agent.api import Agent
from wellread.agent.client_options import notify_of_unused_instructions
from wellread.agent.hooks import End, Middleware, Notes, RunContext
from wellread.agent.results import Run
from wellread.agent.runs import Runs
from wellread.agent.tools import Tool
from wellread.agent.usage import Limits
from wellread.assistant.direct_answers import answer_directly
from wellread.assistant.follow_ups import find_in_thread
from wellread.assistant.memory_replies import reply_from_memory
from wellread.assistant.notes import IS_STATEMENT, MEMORY_QUOTES, PIECES, add_piece, answer_of, text_of
from wellread.assistant.quoting import NOTED, quote_answer, quote_without_a_run
from wellread.assistant.remembering import (
    AssistantMemory,
    MemoryFindings,
    find_memories,
    memory_of,
    record_memories,
    search_memory,
)
from wellread.assistant.searching import Question, SearchScope, as_context
from wellread.blocking import off_the_loop
from wellread.events import RunStopped, TextDelta
from wellread.llm.messages import Json, LanguageModel
from wellread.results import Answer
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retriever
from wellread.settings import ASSISTANT_NAME

NAME = ASSISTANT_NAME
# A long file takes a turn for each part. The assistant bounds its own retries, and quotes when they run out.
LIMITS = Limits(turns=200, repeats=None)


async def answer_question(run: RunContext[Json]) -> End | str:
    """Understand, retrieve, then quote or write, and verify. Gives the whole answer, or the model's first prompt."""
    # Understand. A message that only tells or instructs is stored, and needs no more than a reply.
    question, memory = Question(run.task, run.history), memory_of(run)
    task = await off_the_loop(memory.store_task) if memory else None
    if memory and task and (reply := await off_the_loop(reply_from_memory, memory, task)):
        return End(reply)

    async def recall(query: str, earlier: Sequence[str] = ()) -> MemoryFindings:
        is_asked = memory and task and not IS_STATEMENT.of(run)
        return await off_the_loop(find_memories, memory, task, query, earlier) if is_asked else MemoryFindings(query)

    async def record(findings: MemoryFindings) -> str:
        return await off_the_loop(record_memories, memory, task, findings) if memory and task else ""

    # With no model: retrieve from memory and the documents, and quote. A quotation needs no check.
    if not run.model:
        remembered = await recall(question.text, question.earlier)
        if not remembered.is_sure and (reply := await off_the_loop(answer_directly, run, question)):
            return End(reply)
        await record(remembered)
        question = replace(question, history=()) if any(IS_STATEMENT.of(run)) else question
        found = await off_the_loop(find_in_thread, SearchScope.of(run), question)
        return End(await off_the_loop(quote_answer, run, found, MEMORY_QUOTES.of(run)))

    # With a model: it says what to look up. The agent loop then has it write, and `AnswerWriter` verifies that.
    from wellread.assistant.checked_answers import fall_back
    from wellread.assistant.gathering import Gatherer
    from wellread.assistant.writing import why_unreachable

    gatherer = await off_the_loop(Gatherer, run, question)
    if any(IS_STATEMENT.of(run)) and not await off_the_loop(gatherer.has_a_match):
        return End(add_piece(run, NOTED, "noted"))
    remembered = await recall(question.text, question.earlier)
    try:
        lookup = await gatherer.understand(is_remembered=remembered.is_sure and remembered.is_personal)
    except (errors.OutageError, errors.LocalOnlyError) as error:
        await record(remembered)
        return await fall_back(run, why_unreachable(error), str(error))
    if lookup.plan.question != question.text and not (remembered.is_sure and lookup.plan.action == "chat"):
        remembered = await recall(lookup.plan.question)
    recipes = "" if lookup.plan.action == "summary" else await record(remembered)
    prompt: str = await off_the_loop(gatherer.first_prompt, lookup, recipes)
    return prompt


class AssistantPipeline(Middleware):
    """Joins `answer_question` to the agent loop, and makes a run's `output` an `Answer`."""

    async def before_agent(self, run: RunContext[Any], prompt: str) -> End | str:
        notify_of_unused_instructions(run)
        return await answer_question(run)

    def output_of(self, result: Run, notes: Notes) -> Answer:
        return answer_of(result, notes)

    def shown_text(self, notes: Notes) -> str:
        return text_of(PIECES.stored_in(notes))


class Assistant(Agent):
    """Its runs take `context_for(…)` as their context, and their `output` is an `Answer`."""

    def __init__(self, retriever: Retriever, model: str | LanguageModel | None, memory: AssistantMemory | None) -> None:
        self._retriever = retriever
        shared: Json = {"name": NAME, "limits": LIMITS, "resources": retriever}
        stack = [memory, AssistantPipeline()] if memory else [AssistantPipeline()]
        if model:
            from wellread.assistant.writing import INSTRUCTIONS, AnswerWriter, document_tools  # slow to import

            tools = document_tools() + (
                [Tool(search_memory, effects="none", private=True, parallel=False)] if memory else []
            )
            super().__init__(INSTRUCTIONS, tools, model=model, middleware=[*stack, AnswerWriter()], **shared)
        else:
            super().__init__(middleware=stack, **shared)
        # It logs no failure, because `answer_or_raise` raises it.
        self.config = replace(self.config, settings=retriever.settings, is_built_in=True, logs_failures=False)

    def context_for(self, collection: str | None = None, where: Filter | None = None) -> Json:
        """A run's context. A collection that does not exist is the caller's error, and not a failed run."""
        context = as_context(collection or self._retriever.settings.collection, where)
        self._retriever.to_search(context["collection"])
        return context

    def ask(self, question: str, on_text: Callable[[str], object] | None, **options: Any) -> Answer:
        if on_text and self.config.model:
            return self._ask_streaming(question, on_text, options)
        try:
            answer = answer_or_raise(self.runs, self.run(question, **options))
        except errors.StoreError as error:
            if self.config.model:
                raise
            answer = quote_without_a_run(SearchScope(self._retriever, options["context"]), question, error)
        if on_text:
            on_text(answer.answer)
        return answer

    def _ask_streaming(self, question: str, on_text: Callable[[str], object], options: Json) -> Answer:
        streamed = ""
        with closing(self.stream(question, **options)) as events:
            for event in events:
                if isinstance(event, TextDelta):
                    streamed += event.text
                    on_text(event.text)
                elif isinstance(event, RunStopped):
                    answer = answer_or_raise(self.runs, event.result)
        if rest := answer.answer.removeprefix(streamed):
            on_text(rest)
        return answer


def answer_or_raise(runs: Runs, run: Run) -> Answer:
    """A run that did not complete raises what stopped it, unless it had begun to answer."""
    answer: Answer = replace(run.output, notices=run.notices)
    if run.status == "completed":
        return answer
    if run.status == "limit" and answer.answer:
        notice = f"The answer is incomplete. {run.reason} See `wellread runs resume {run.id} --help`."
        return replace(answer, notices=[*answer.notices, notice])
    end = runs.store.read(run.id)[1].end
    raise getattr(errors, end.envelope.get("error", "") if end else "", errors.RunError)(run.reason)
