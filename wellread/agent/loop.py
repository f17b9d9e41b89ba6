"""The four steps of a run."""

import logging

from wellread.agent import acting, thinking
from wellread.agent.context import Step
from wellread.agent.hooks import Block, End, GoOn, Malformed, OverLimit, Passing, StepTaken, Stop
from wellread.agent.journal import LeaseLost, Overtaken
from wellread.agent.session import Session
from wellread.agent.state import State, next_step
from wellread.errors import StoreError, WellreadError

log = logging.getLogger(__name__)


async def take_step(session: Session) -> bool:
    """Do what the log says is next, and tell whether there was anything."""
    name = next_step(session.journal.state)
    if not name:
        return False
    step = Step(session)
    try:
        try:
            await _obeying_hooks(step, name)
        except (StoreError, LeaseLost):
            raise  # the log cannot take a failure either, and the run can be resumed as it stands
        except Exception as error:  # noqa: BLE001  it becomes the run's reason
            await _fail(step, error)
    except (Overtaken, StepTaken):
        log.debug("The next step of run %s is decided anew.", session.journal.row.name)
    return True


async def _obeying_hooks(step: Step, name: str) -> None:
    try:
        await {"prepare": _prepare, "think": thinking.think, "act": _act, "conclude": _conclude}[name](step)
    except Stop as stop:
        await _obey(step, stop, can_retry=name in ("act", "conclude"))


async def _prepare(step: Step) -> None:
    task = step.state.task
    prompt = await step.session.blueprint.hooks.passed("before_agent", step.run, task)
    await step.commit("prepared", payload={} if prompt == task else {"prompt": prompt})


async def _act(step: Step) -> None:
    if await _stands_after_review(step):
        await acting.act(step)


async def _conclude(step: Step) -> None:
    if not await _stands_after_review(step):
        return
    if step.state.reply and not step.state.inbox:
        await _complete(step, step.state.reply.text)
    else:
        await step.commit("passed")  # but a person has spoken since, so the model goes on


async def _stands_after_review(step: Step) -> bool:
    reply = step.state.reply
    if step.state.reviewed or not reply:
        return True
    reviewed = await step.session.blueprint.hooks.passed("after_model", step.run, reply)
    if reviewed != reply:
        step.allowed_tools |= set(step.session.blueprint.tools) - thinking.refused_tools(step.state)
        await step.commit("revised", *thinking.record_of(step, reviewed, step.state.turns))
    return reviewed == reply


async def _complete(step: Step, answer: str) -> None:
    read = step.state.seq

    def no_one_spoke(state: State) -> bool:
        return is_open(state) and not any(seq > read for seq, _ in state.inbox)

    try:
        answer = await step.session.blueprint.hooks.passed("after_agent", step.run, answer)
    except Stop as stop:
        if isinstance(stop.outcome, End) and stop.outcome.answer is not None:
            reason = f"{stop.by}.after_agent returned End with an answer, which would skip the verifier."
            raise WellreadError(f"{reason} Return the answer itself.") from stop
        await _obey(step, stop, can_retry=True)
    else:
        await step.commit("ended", {"status": "completed"}, {"answer": answer, "verdict": step.verdict}, no_one_spoke)


async def _obey(step: Step, stop: Stop, *, can_retry: bool) -> None:
    outcome = stop.outcome
    if isinstance(outcome, Block) and can_retry:
        if not step.state.prepared:
            await step.commit("prepared")
        envelope = {"by": stop.by, "malformed": isinstance(outcome, Malformed)}
        await step.commit("continued" if isinstance(outcome, GoOn) else "blocked", envelope, {"reason": outcome.reason})
    elif isinstance(outcome, End) and outcome.answer is not None:
        await _complete(step, outcome.answer)
    else:
        envelope = {"status": "limit" if isinstance(outcome, OverLimit) else "failed", "by": stop.by}
        envelope |= {"passes": "up"} if isinstance(outcome, Passing) else {}
        await step.commit("ended", envelope, {"reason": outcome.reason or f"{stop.by} ended the run."}, is_open)


async def _fail(step: Step, error: Exception) -> None:
    reason = str(error)
    if not isinstance(error, WellreadError):
        reason = f"{type(error).__name__}: {error}"
        log.error("A hook, the verifier or the model of run %s raised an error.", step.run.id, exc_info=error)
    await step.commit("ended", {"status": "failed", "error": type(error).__name__}, {"reason": reason}, is_open)


def is_open(state: State) -> bool:
    return state.end is None
