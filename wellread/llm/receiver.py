"""From a server's events to a reply, passing visible text on as it comes."""

from wellread.llm.draft import ReplyBuilder
from wellread.llm.loose_json import dump, tool_call
from wellread.llm.messages import FRAMING_TOKENS, Finish, Json, Reply, ToolCall, Usage
from wellread.llm.plans import RequestPlan
from wellread.llm.thinking import ThinkingFilter
from wellread.llm.tokens import estimate


class Receiver:
    def __init__(self, draft: ReplyBuilder, plan: RequestPlan) -> None:
        self.draft = draft
        self.text = ""  # what has been passed on
        self.stopped = False
        self._plan, self._thinking = plan, ThinkingFilter()
        self._read_to = 0

    async def take(self, event: Json) -> bool:
        """True if no more is wanted."""
        self.draft.read(event)
        # The end is passed on by `finish`, so a reply that came whole is checked before anyone sees it.
        if not self.draft.finish:
            await self._pass_on(self._new_text())
        return self.stopped

    async def finish(self, finish: Finish) -> Reply:
        """The reply of a model that came to its end."""
        reader, written = self._plan.reader, self.draft.calls
        text = self._new_text() + reader.feed(self._thinking.close())
        rest, in_text = reader.close()
        text += rest
        cut = finish != "complete"
        calls = [tool_call(call.name, call.arguments, cut=cut and call is written[-1]) for call in written] or in_text
        answers = [call for call in calls if call.name == self._plan.answer_tool]
        calls = [call for call in calls if call not in answers]
        if answers and not calls:  # an answer beside other calls was written without their results
            text = (written[0].arguments if written else "") if answers[0].problem else dump(answers[0].arguments)
        await self._pass_on(text)
        if self.stopped:
            return self._reply("stopped", self._usage(self.draft.usage))
        return self._reply(finish, self._usage(self.draft.usage), calls=tuple(calls), native=self.draft.native)

    def abandon(self) -> Reply:
        """The reply of a stream that was stopped, or that broke. Its last count of output is out of date."""
        counted = Usage(input_tokens=self.draft.usage.input_tokens, cached_tokens=self.draft.usage.cached_tokens)
        return self._reply("stopped" if self.stopped else "interrupted", self._usage(counted))

    def _new_text(self) -> str:
        piece, self._read_to = self.draft.text[self._read_to :], len(self.draft.text)
        return self._plan.reader.feed(self._thinking.feed(piece)) if piece else ""

    async def _pass_on(self, text: str) -> None:
        self.text += text
        if text and self._plan.sent.on_text:
            self.stopped = bool(await self._plan.sent.on_text(text))

    def _usage(self, counted: Usage) -> Usage:
        if counted.input_tokens and counted.output_tokens:
            return counted
        written = [self.draft.text + self.draft.reasoning, *(call.name + call.arguments for call in self.draft.calls)]
        return Usage(
            input_tokens=counted.input_tokens or self._plan.tokens,
            cached_tokens=counted.cached_tokens,
            output_tokens=counted.output_tokens or sum(map(estimate, written)) + FRAMING_TOKENS * len(self.draft.calls),
            estimated=True,
        )

    def _reply(
        self, finish: Finish, usage: Usage, calls: tuple[ToolCall, ...] = (), native: Json | None = None
    ) -> Reply:
        reasoning = self.draft.reasoning + self._thinking.reasoning
        return Reply(self.text, calls, finish=finish, usage=usage, reasoning=reasoning, native=native)
