"""Keeps the prompt inside the model's window. Only the model's view is shortened: the log keeps everything."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from wellread.agent.context import RunContext, Step, step_of
from wellread.agent.hooks import End, Middleware, StepTaken
from wellread.agent.middleware import summaries
from wellread.agent.tools import Tool
from wellread.agent.transcript import fitting, placeholder
from wellread.errors import WindowError
from wellread.llm.messages import Message, Reply, Request

TARGET = 0.6  # of the room: shortening breaks the provider's cache, so it is done seldom and by a lot
KEPT = 0.25  # of the room stays word for word after a summary
READ_BACK = 0.3  # of the room, for one call of read_result
PREVIEW = 80  # characters that an old result keeps
MOST_OVERFLOWS = 3


class ContextBudget(Middleware):
    def __init__(self, *, has_tools: bool) -> None:
        self.tools = [Tool(read_result, effects="none")] if has_tools else []

    async def before_model(self, run: RunContext[Any], request: Request) -> Request | End:
        step = step_of(run)
        transcript, room = step.state.transcript, room_of(run, request)
        if not transcript.shortened:
            request = replace(request, tools=[spec for spec in request.tools if spec.name != read_result.__name__])
        size = request.tokens
        if size <= room:
            return request
        older, newest = _split_results(transcript.messages)
        fixed = size - sum(message.tokens for message in transcript.view() if message is not transcript.prompt)
        if fixed < room:
            if shown := _shortening(step, older, size - TARGET * room):
                await step.commit("shortened", {"shown": shown})
                raise StepTaken
            is_bulky = sum(message.tokens for message in newest) > (room - fixed) / 2
            if is_bulky and (shown := _heads(step, newest, (room - fixed) // 3)):
                await step.commit("shortened", {"shown": shown})
                raise StepTaken
            if await summaries.summarise(step, room, kept_tokens=KEPT * (room - fixed), most=(room - fixed) // 3):
                raise StepTaken
        return End(
            reason=f"The prompt needs about {size:,} tokens, and the model has room for {room:,}. Nothing was cut or "
            "sent. Shorten the task or the instructions, or set WELLREAD_WINDOW if the model's window is larger."
        )

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """Counts are estimates, and a window may be smaller than declared: a server's refusal corrects both."""
        try:
            return await proceed(request)
        except WindowError as error:
            step = step_of(run)
            if len(step.state.windows) >= MOST_OVERFLOWS:
                raise
            refused = request.tokens + _reserve(step, request)
            window = min(error.window or refused, int(0.8 * refused))
            step.notices.append(f"{error} The run goes on with a window of about {window:,} tokens.")
            await step.commit("overflowed", {"window": window})
            raise StepTaken from error


def room_of(run: RunContext[Any], request: Request | None = None) -> int:
    """How many tokens a prompt may have."""
    step = step_of(run)
    model = step.session.blueprint.model
    assert model
    window = min([model.window, *step.state.windows])
    return window - min(_reserve(step, request), window // 2)


def _reserve(step: Step, request: Request | None) -> int:
    model = step.session.blueprint.model
    return (request and request.max_tokens) or (model.max_tokens if model else 0)


def read_result(run: RunContext[Any], id: str, offset: int = 0) -> str:
    """Read a tool result that was left out.

    Args:
        id: From the note that stands in its place.
        offset: The character to start at.
    """
    text = step_of(run).state.transcript.results.get(id)
    if text is None:
        raise LookupError(f"there is no result {id}")
    start = max(offset, 0)
    end = start + fitting(text[start:], int(READ_BACK * room_of(run)))
    return placeholder(id, text, end)[start:] if end < len(text) else text[start:] or "There is no more."


def _split_results(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """The results that the model has read, and those of its last reply."""
    last_reply = max((place for place, each in enumerate(messages) if each.role == "assistant"), default=0)
    older, newest = messages[:last_reply], messages[last_reply:]
    return [each for each in older if each.role == "tool"], [each for each in newest if each.role == "tool"]


def _shortening(step: Step, results: Sequence[Message], excess: float) -> dict[str, int]:
    """Oldest first, until enough is saved."""
    shown: dict[str, int] = {}
    for message in results:
        saved = _saved(step, message, PREVIEW)
        if saved > 0 and excess > 0:
            shown[message.call_id], excess = PREVIEW, excess - saved
    return shown


def _heads(step: Step, results: Sequence[Message], tokens: int) -> dict[str, int]:
    """Results too large to be read at once keep as much of their start as fits."""
    whole = step.state.transcript.results
    shown = {each.call_id: fitting(whole[each.call_id], tokens // len(results)) for each in results}
    return {each.call_id: shown[each.call_id] for each in results if _saved(step, each, shown[each.call_id]) > 0}


def _saved(step: Step, message: Message, shown: int) -> int:
    transcript, call_id = step.state.transcript, message.call_id
    if shown >= transcript.shortened.get(call_id, len(message.text)):
        return 0
    return message.tokens - Message("tool", placeholder(call_id, transcript.results[call_id], shown)).tokens
