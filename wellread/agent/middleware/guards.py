"""Guards that hold even when the model obeys a planted instruction. docs/security.md says what they promise."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wellread.agent import destinations, secrets_scan
from wellread.agent.context import RunContext, Step, step_of
from wellread.agent.hooks import Block, Middleware, ToolResult
from wellread.agent.tools import AnyTool
from wellread.errors import UsageError
from wellread.llm.messages import Json, Request, ToolCall
from wellread.settings import Settings
from wellread.typecheck import typechecked

Rule = Callable[[Any], bool] | str | Sequence[Any]
MOST_ORIGINS = 8


@typechecked
@dataclass(frozen=True, kw_only=True)
class Guards:
    """An allowlist of None allows all. A subagent is bound by these too, except for `tools`.

    `destinations` are hosts, URLs and mail addresses, as in "*.example.org" and "*@example.org". `arguments` has a rule
    for each tool and argument: a function that tells whether a value may pass, a regex for all of it, or the values.
    """

    after_untrusted: bool = True  # once untrusted text is read, a call that sends out or cannot be undone waits
    secrets: bool = True  # a call that sends out is stopped if its arguments hold one
    tools: Sequence[str] | None = None
    destinations: Sequence[str] | None = None
    arguments: Mapping[str, Mapping[str, Rule]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for tool, rules in self.arguments.items():
            for name, rule in rules.items():
                try:
                    re.compile(rule if isinstance(rule, str) else "")
                except re.error as error:
                    raise UsageError(f"The rule on {name} of {tool} is no regex: {error}. Correct it.") from error


def refuse_unknown_names(guards: Guards, own: Mapping[str, AnyTool], reached: Sequence[AnyTool]) -> None:
    """A rule with a misspelt name would guard nothing."""
    for name in guards.tools or ():
        if name not in own:
            raise UsageError(f"Guards allows the tool {name}, which the agent lacks. It has: {', '.join(own)}.")
    for name, rules in guards.arguments.items():
        has = {each for tool in reached if tool.name == name for each in tool.spec.parameters.get("properties", ())}
        if unknown := sorted(rules.keys() - has):
            raise UsageError(
                f"Guards has a rule on {unknown[0]} of {name}, and no tool of that name takes it. Correct it."
            )


class Guarding(Middleware):
    """It stands inside all other middleware, and so sees the arguments that would run."""

    def __init__(self, guards: Sequence[Guards], tools: Mapping[str, AnyTool], settings: Settings) -> None:
        self._guards, self._settings = guards, settings
        allowed = guards[0].tools
        self._barred = set() if allowed is None else tools.keys() - set(allowed)

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | Block:
        step = step_of(run)
        assert step.call
        tool = step.session.blueprint.tools[step.call.request.name]
        if refusal := self._refusal(tool, call.arguments):
            return Block(refusal)
        if (
            (tool.egress or tool.irreversible)
            and any(each.after_untrusted for each in self._guards)
            and _is_swayed(step)
        ):
            run.require_approval(" ".join(filter(None, [_why_it_waits(tool, step), step.approval_reason])))
        return await proceed(call)

    def _refusal(self, tool: AnyTool, arguments: Json) -> str | None:
        if tool.name in self._barred:
            return f"{tool.name} is not among the tools that are allowed."
        for guards in self._guards:
            for name, rule in guards.arguments.get(tool.name, {}).items():
                if not _passes(rule, arguments.get(name)):
                    return f"its {name} is not allowed."
            if tool.egress and guards.destinations is not None:
                named = destinations.of(tool, arguments)
                if barred := [each for each in named if not destinations.is_allowed(each, guards.destinations)]:
                    return f"{barred[0][:200]} is not an allowed destination."
                if not named:
                    return "its destination cannot be told, and only some are allowed."
        if (
            tool.egress
            and any(each.secrets for each in self._guards)
            and secrets_scan.finds_one(arguments, self._settings)
        ):
            return "its arguments hold a key or a password, which may not be sent out."
        return None


class Allowlist(Middleware):
    """The model is not offered what it may not call."""

    def __init__(self, barred: set[str]) -> None:
        self._barred = barred

    def before_model(self, run: RunContext[Any], request: Request) -> Request:
        return replace(request, tools=[each for each in request.tools if each.name not in self._barred])


def _passes(rule: Rule, value: Any) -> bool:
    if callable(rule):
        return rule(value) is True
    each_value = value if isinstance(value, list) else [value]
    return all(re.fullmatch(rule, str(each)) if isinstance(rule, str) else each in rule for each in each_value)


def _is_swayed(step: Step) -> bool:
    """Calls that run side by side were all chosen before any gave its result."""
    assert step.call
    return step.call.follows_untrusted or (step.call.alone and "untrusted" in step.state.marks)


def _why_it_waits(tool: AnyTool, step: Step) -> str:
    origins = list(step.state.origins) or ["an earlier step"]
    more = f"; and {len(origins) - MOST_ORIGINS} more" if len(origins) > MOST_ORIGINS else ""
    power = "sends data out" if tool.egress else "cannot be undone"
    return (
        f"{tool.name} {power}, and this run has read untrusted text, from: {'; '.join(origins[:MOST_ORIGINS])}{more}."
    )
