"""The assistant with a model: retrieve, let the model write, and check what it writes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from wellread.agent.blocking import off_the_loop
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Block, End, GoOn, Middleware
from wellread.assistant import briefing, outcome, prompts
from wellread.assistant.draft import StreamVerifier
from wellread.assistant.quoting import DECLINED
from wellread.errors import LocalOnlyError, OutageError
from wellread.llm.history import retold
from wellread.llm.messages import Message, Reply, Request

MOST_DRAFTS = 3
MOST_LOOKS = 4  # turns of tool calls
UNVERIFIED = "The model's answer could not be verified"


class CheckedAnswers(Middleware):
    """The verifier. Only what it lets through reaches the answer, or the stream."""

    async def before_agent(self, run: RunContext[Any], prompt: str) -> str:
        return str(await off_the_loop(briefing.brief, run))

    async def before_model(self, run: RunContext[Any], request: Request) -> Request | End:
        laps = step_of(run).state.laps
        failures = [lap for lap in laps if lap.failed]
        repeats_itself = len(set(failures)) < len(failures) and not run.notes("parts")
        if len(failures) >= MOST_DRAFTS or repeats_itself:
            notice = f"The model failed the check {len(failures)} times. `wellread runs show {run.id}` says how."
            return await _fall_back(run, UNVERIFIED, notice)
        messages, tools, reminders = list(request.messages), request.tools, []
        if run.notes("parts"):
            messages, tools = [Message("user", briefing.part_prompt(run, _part(run)))], ()
            reminders += [lap.results[0] for lap in laps[-1:]]
        looks = [lap.calls for lap in laps if lap.calls]
        if len(looks) >= MOST_LOOKS or len(set(looks)) < len(looks):
            messages, tools, reminders = _without_calls(messages), (), [*reminders, prompts.answer_now(run.task)]
        elif laps and not laps[-1].calls and not run.notes("parts"):  # or a small model answers the rebuke
            reminders.append(prompts.answer_now(run.task))
        if said := "".join(piece["own_words"] for piece in _pieces_of_this_part(run)).strip():
            reminders.append(prompts.go_on(said))
        # A model too small for tools wanders off when it is made to choose among actions.
        return replace(request, messages=_with_reminders(messages, reminders), tools=tools, tools_optional=True)

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        draft, is_turn = StreamVerifier(run, request.on_text), request.purpose == "turn"
        try:
            reply = await proceed(replace(request, on_text=draft.hear) if request.on_text else request)
        except OutageError as error:
            return await _fall_back(run, "The model is unavailable", str(error))
        except LocalOnlyError as error:
            return await _fall_back(run, "Local-only text may not go to the remote model", str(error))
        if not is_turn or reply.calls:
            return reply
        if reply.finish == "refused":
            return await _fall_back(run, "The model refused to answer", "The model or its provider refused to answer.")
        await draft.hear(reply.text.removeprefix(draft.heard))
        if reply.finish == "complete":
            await draft.finish()
        run.note("failures", draft.failure or (None if reply.finish == "complete" else prompts.CUT_OFF))
        return reply if reply.finish == "complete" else replace(reply, finish="stopped")

    def after_model(self, run: RunContext[Any], reply: Reply) -> Block | None:
        if reply.calls:
            return None
        if failure := run.notes("failures")[-1]:
            parts, failed = len(run.notes("parts")), sum(lap.failed for lap in step_of(run).state.laps) + 1
            if not (parts and failed >= MOST_DRAFTS and (_part(run) < parts or run.notes("pieces"))):
                return Block(failure)
            # One bad part should not cost the summary of the others.
            step_of(run).notices.append(f"Some of the summary of part {_part(run)} of {parts} failed, and is left out.")
        if _part(run) < len(run.notes("parts")):
            return _next_part(run)
        return None if run.notes("pieces") or run.notes("parts") else Block("Your reply held no sentence. Answer.")

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        if not run.notes("pieces"):  # no part of a file had anything to say
            outcome.note_piece(run, DECLINED, "declined")
        if not {piece["kind"] for piece in run.notes("pieces")} & {"quoted", "no quotation", "unchecked", "noted"}:
            step_of(run).verdict = "PASSED"
        return outcome.text_so_far(run.notes("pieces"))


def _part(run: RunContext[Any]) -> int:
    return len(run.notes("parts done")) + 1


def _next_part(run: RunContext[Any]) -> GoOn:
    run.note("parts done", len(run.notes("pieces")))
    return GoOn(f"Part {_part(run)} of {len(run.notes('parts'))} is next.")


def _pieces_of_this_part(run: RunContext[Any]) -> list[Any]:
    return run.notes("pieces")[(run.notes("parts done") or [0])[-1] :]


def _without_calls(messages: list[Message]) -> list[Message]:
    """Results stay, once each. A model that still saw its calls would write more of them as text."""
    results = {message.text: message for message in messages if message.role == "tool"}
    kept = (each for each in messages if not each.calls and (each.role != "tool" or results[each.text] is each))
    return retold([Message("user", each.text) if each.role == "tool" else each for each in kept])


def _with_reminders(messages: list[Message], reminders: list[str]) -> list[Message]:
    if not reminders:
        return messages
    if messages[-1].role == "user":  # some chat templates refuse two in a row
        return [*messages[:-1], Message("user", "\n\n".join([messages[-1].text, *reminders]))]
    return [*messages, Message("user", "\n\n".join(reminders))]


async def _fall_back(run: RunContext[Any], why: str, notice: str) -> End:
    step_of(run).notices.append(notice)
    await off_the_loop(outcome.note_quotes, run, why)
    return End(outcome.text_so_far(run.notes("pieces")))
