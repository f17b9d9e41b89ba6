"""What a run did, against what its case expects. Each check gives the reasons why it failed."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jsonschema
from referencing import Registry
from referencing.exceptions import Unresolvable

from wellread.agent.middleware.verifier import Verdict
from wellread.agent.results import Run
from wellread.errors import UsageError
from wellread.evaluation.cases import AnswerChecks, Call, Source, Step, Trajectory
from wellread.evaluation.judge import Judge
from wellread.evaluation.matching import is_from
from wellread.llm.messages import ToolCall
from wellread.results import Answer
from wellread.retrieval.analyzer import surface
from wellread.store.runs import Event


@dataclass(frozen=True)
class Observed:
    run: Run
    replies: list[list[ToolCall]]  # the calls of each turn, whether or not they were let run
    is_local_only: bool
    below: list[list[ToolCall]]  # likewise of its subagents
    turns: int  # the replies that a model gave, in all of these runs


def calls_by_turn(events: Sequence[Event]) -> list[list[ToolCall]]:
    turns: list[list[ToolCall]] = []
    for event in events:
        if event.kind in ("replied", "revised"):
            calls = [ToolCall(each["name"], each.get("arguments", {})) for each in event.payload.get("calls", ())]
            turns[len(turns) - (event.kind == "revised") :] = [calls]
    return turns


def of_answer(
    checks: AnswerChecks, run: Run, sources: Sequence[Source], verifier: Callable[[Run, Any], Verdict] | None
) -> Iterator[str]:
    if (answer := run.answer) is None:
        yield f"The run has no answer: it is {run.status}. {run.reason or ''}".strip()
        return
    if checks.exact is not None and answer.strip() != checks.exact.strip():
        yield f"The answer is not {checks.exact!r}."
    yield from (f"The answer lacks {each!r}." for each in checks.contains if not _holds(answer, each))
    yield from (f"The answer holds {each!r}." for each in checks.avoids if _holds(answer, each))
    if checks.regex and not re.search(checks.regex, answer):
        yield f"The answer does not match {checks.regex}."
    if checks.json_schema is not None:
        yield from _misfits(answer, checks.json_schema)
    if checks.bad and surface(checks.bad) == surface(answer):
        yield "The answer is still the one that was marked as bad."
    elif checks.bad and not answer.strip():
        yield "The answer is empty."
    if verifier and not (verdict := verifier(run, answer if run.output is None else run.output)):
        yield f"The verifier says {verdict}"
    if checks.declines is not None or checks.cites:
        if not isinstance(run.output, Answer):
            raise UsageError("Only the built-in assistant declines and cites. For an agent, use contains or regex.")
        if checks.declines == run.output.answered:
            yield "It answered, and was to decline." if checks.declines else "It declined."
        if checks.cites and not any(is_from(source, each) for source in sources for each in run.output.citations):
            yield "The answer cites none of the sources."


def _holds(text: str, phrase: str) -> bool:
    """As whole words, so that 30 is not found in 300."""
    return surface(phrase) in surface(text) if surface(phrase).strip() else phrase in text


def _misfits(answer: str, schema: dict[str, Any]) -> Iterator[str]:
    try:
        value = json.loads(answer)
    except json.JSONDecodeError as error:
        yield f"The answer is not JSON: {error.msg}."
        return
    validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())  # which fetches no $ref
    try:
        yield from (
            f"The answer breaks the schema at {each.json_path}: {each.message}."
            for each in validator.iter_errors(value)
        )
    except Unresolvable as error:
        raise UsageError(f"The schema refers to {error.ref}, which is not in it. Put that under $defs.") from error


def of_judged(checks: AnswerChecks, seen: Observed, judge: Judge) -> Iterator[str]:
    question, answer, local_only = seen.run.task, seen.run.answer or "", seen.is_local_only
    if checks.judge and not (verdict := judge.check(question, answer, checks.judge, local_only=local_only)):
        yield f"The judge says {verdict}"
    for other, label, enough in (
        (checks.reference, "the reference", ("better", "equal")),
        (checks.bad, "the bad one", ("better",)),
    ):
        if other and surface(other) != surface(answer):
            preference, reason = judge.compare(question, answer, other, local_only=local_only)
            if preference == "inconsistent":
                yield f"The judge says FAILED: beside {label}, its verdict changed with the order."
            elif preference not in enough:
                yield f"The judge says FAILED: beside {label}, the answer is {preference}. {reason}"


def of_step(step: Step, seen: Observed, turn: int) -> Iterator[str]:
    if turn >= len(seen.replies):
        yield f"The model took no step: the run is {seen.run.status}. {seen.run.reason or ''}".strip()
        return
    calls = seen.replies[turn]
    wanted = Call(tool=step.tool, arguments=step.arguments) if step.tool else None
    if not (any(_is(wanted, each) for each in calls) if wanted else not calls):
        did = f"called {', '.join(_written(each.name, each.arguments) for each in calls)}" if calls else "answered"
        yield f"It {did}, and was to {f'call {_written(wanted.tool, wanted.arguments)}' if wanted else 'answer'}."


def of_trajectory(path: Trajectory, seen: Observed, given: int) -> Iterator[str]:
    """The turns that the case gave are not the agent's own, and so count only toward the order."""
    run, remaining = seen.run, (call for calls in seen.replies for call in calls)
    if run.status != path.status:
        yield f"The run is {run.status}, not {path.status}. {run.reason or ''}".strip()
    for place, wanted in enumerate(path.order):
        if not any(_is(wanted, each) for each in remaining):
            after = f" after {path.order[place - 1].tool}" if place else ""
            yield f"It did not call {_written(wanted.tool, wanted.arguments)}{after}."
            break
    for call in (call for calls in seen.replies[given:] + seen.below for call in calls):
        if any(_is(each, call) for each in path.forbidden):
            yield f"It called {_written(call.name, call.arguments)}, which is forbidden."
    if path.max_cost is not None and run.usage.cost is None and run.usage.tokens:
        raise UsageError("max_cost cannot be checked, since the model has no known price. Set WELLREAD_PRICE.")
    for name, used, most in (
        ("max_turns", seen.turns, path.max_turns),
        ("max_tokens", run.usage.tokens, path.max_tokens),
        ("max_cost", run.usage.cost or 0, path.max_cost),
    ):
        if most is not None and used > most:
            yield f"It took {used:g}, and {name} is {most:g}."


def _is(wanted: Call, call: ToolCall) -> bool:
    return call.name == wanted.tool and _has(call.arguments, wanted.arguments)


def _has(value: object, wanted: object) -> bool:
    if isinstance(wanted, dict) and wanted.keys() == {"$regex"}:
        try:
            return bool(re.search(str(wanted["$regex"]), value if isinstance(value, str) else json.dumps(value)))
        except re.error as error:
            raise UsageError(f"The $regex {wanted['$regex']!r} is not valid: {error}. Correct it.") from error
    if isinstance(wanted, dict) and isinstance(value, dict):
        return all(name in value and _has(value[name], each) for name, each in wanted.items())
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _written(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={json.dumps(each, ensure_ascii=False)}' for name, each in arguments.items())})"
