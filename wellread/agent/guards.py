"""Guards that hold even when the model obeys a planted instruction, and the report on an agent's exposure to one.

docs/reference/security.md says what they promise.
"""

import base64
import binascii
import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote, urlsplit

from wellread.agent.hooks import AgentConfig, Block, Middleware, RunContext, SubagentTool, ToolResult
from wellread.agent.step import Step, step_of
from wellread.agent.tools import AnyTool, Guards, Rule
from wellread.blocking import awaited
from wellread.llm.messages import Json, Request, ToolCall
from wellread.redaction import holds_a_secret
from wellread.settings import Settings

MOST_ORIGINS = 8
_IN_TEXT = re.compile(r"""[a-zA-Z][\w+.-]{0,20}://[^\s<>"']+|(?<![^\s<>"',;(])[^\s<>"',;(]+@[\w.-]*\w""")
_MAIL = re.compile(r"[\w.+'-]+@[a-z0-9.-]+", re.ASCII)
_HOST = re.compile(r"[a-z0-9.:-]+")
SHORTEST_KNOWN = 12  # characters; a shorter value would be found by chance
_NAMES_A_SECRET = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}")
_READABLE = re.compile(rb"[ -~\n]{12,}")  # the bytes of a picture would hold "pw=" by chance
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){12,}")


class GuardChecks(Middleware):
    """Applies `Guards`. It stands inside all other middleware, and so sees the arguments that would run."""

    def __init__(self, guards: Sequence[Guards], tools: Mapping[str, AnyTool], settings: Settings) -> None:
        self._guards, self._settings = guards, settings
        allowed = guards[0].tools
        self._barred = set() if allowed is None else tools.keys() - set(allowed)

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | Block:
        step = step_of(run)
        assert step.call
        tool = step.session.agent.tools[step.call.request.name]
        if refusal := self._refusal(tool, call.arguments):
            return Block(refusal)
        if (
            (tool.egress or tool.irreversible)
            and any(each.after_untrusted for each in self._guards)
            and _follows_untrusted_text(step)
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
                named = destinations_of(tool, arguments)
                if barred := [each for each in named if not is_allowed(each, guards.destinations)]:
                    return f"{barred[0][:200]} is not an allowed destination."
                if not named:
                    return "its destination cannot be told, and only some are allowed."
        if tool.egress and any(each.secrets for each in self._guards) and _carries_a_secret(arguments, self._settings):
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


def _follows_untrusted_text(step: Step) -> bool:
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


class Approvals(Middleware):
    """Holds a call until a person has approved its exact arguments."""

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult:
        step = step_of(run)
        assert step.call
        tool, approved = step.session.agent.tools[step.call.request.name], step.call.approved
        if approved is not None:
            if approved != call.arguments and tool.signature.normalised(approved) != call.arguments:
                await step.hold("approval", "A hook changed the arguments after they were approved.", call.arguments)
        elif step.approval_reason is not None:
            await step.hold("approval", step.approval_reason, call.arguments)
        elif await awaited(tool.approval(call.arguments)) if callable(tool.approval) else tool.approval:
            await step.hold("approval", f"{tool.name} needs a person's approval.", call.arguments)
        return await proceed(call)


def _texts_in(value: object) -> Iterator[str]:
    """The keys too."""
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif value is not None:
        yield str(value)


def destinations_of(tool: AnyTool, arguments: Json) -> list[str]:
    """The arguments that it declares as its destination, or else each URL and mail address in any."""
    if not tool.destination:
        return [found for text in _texts_in(arguments) for found in _IN_TEXT.findall(text)]
    declared = (text for name in tool.destination for text in _texts_in(arguments.get(name)))
    return [
        each.strip()
        for text in declared
        for each in ([text] if "://" in text else re.split("[,;]", text))
        if each.strip()
    ]


def is_allowed(destination: str, allowed: Sequence[str]) -> bool:
    """What two parsers could read in two ways is refused."""
    if re.search(r"[\s\\]", destination) or not destination.isprintable():
        return False
    if "://" in destination:
        return any(_url_fits(destination, each) for each in allowed if "@" not in each)
    plain = destination.lower()
    if "@" in plain:
        return bool(_MAIL.fullmatch(plain)) and any(fnmatchcase(plain, each.lower()) for each in allowed if "@" in each)
    hosts = (each.lower() for each in allowed if "@" not in each and "://" not in each)
    return destination in allowed or (bool(_HOST.fullmatch(plain)) and any(fnmatchcase(plain, each) for each in hosts))


def _url_fits(url: str, pattern: str) -> bool:
    try:
        parts, wanted = urlsplit(url), urlsplit(pattern if "://" in pattern else f"//{pattern}")
        ports = parts.port, wanted.port
    except ValueError:
        return False
    host, path = parts.hostname or "", unquote(parts.path)
    if "@" in parts.netloc or not _HOST.fullmatch(host) or not fnmatchcase(host, wanted.hostname or ""):
        return False
    if parts.scheme not in ([wanted.scheme] if wanted.scheme else ["http", "https"]) or ports[0] != ports[1]:
        return False
    prefix = wanted.path.rstrip("/")
    return not prefix or ("\\" not in path and f"{posixpath.normpath(path or '/')}/".startswith(f"{prefix}/"))


def _carries_a_secret(arguments: Json, settings: Settings) -> bool:
    """By the shapes of common keys, and by the values that this process holds."""
    held = [value for name, value in os.environ.items() if _NAMES_A_SECRET.search(name.upper())]
    held += filter(None, (settings.api_key, settings.qdrant_api_key, settings.embedder_api_key))
    known = [each for each in held if len(each) >= SHORTEST_KNOWN and not os.path.isabs(each)]
    forms = (form for text in _texts_in(arguments) for form in _forms(text))
    return any(holds_a_secret(form) or any(each in form for each in known) for form in forms)


def _forms(text: str) -> Iterator[str]:
    """As it is, and with one layer of a common encoding undone."""
    yield from dict.fromkeys([text, plain := unquote(text)])
    decoded = [bytes.fromhex(each) for each in _HEX.findall(plain)]
    for run in _BASE64.findall(plain):
        for shift in range(4):  # it may follow a path's letters with no break
            with suppress(binascii.Error):  # a length that base64 cannot have
                decoded.append(base64.urlsafe_b64decode(run[shift:].replace("+", "-").replace("/", "_") + "==="))
    yield from (each.decode() for data in decoded for each in _READABLE.findall(data))


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """Planted text can steal data if an agent has private data, untrusted input and a way to send data out.

    Each of these lists where it comes from. A problem is a way out that no guard closes.
    """

    agent: str
    private: list[str]
    untrusted: list[str]
    egress: list[str]
    irreversible: list[str]
    verdict: str
    problems: list[str]
    advice: list[str]


def exposure_of(agent: AgentConfig) -> Exposure:
    tools = agent.reachable_tools()
    agents = agent.with_descendants()
    inputs = [each.input_source for config in agents for each in config.middleware if each.input_source]
    private = [*(each.name for each in tools if each.private), *(each.label for each in inputs if each.is_private)]
    untrusted = [
        *(each.name for each in tools if each.is_untrusted()),
        *(each.label for each in inputs if each.is_untrusted),
    ]
    egress, irreversible = ([each.name for each in tools if getattr(each, flag)] for flag in ("egress", "irreversible"))
    guarded = [(tool, guards) for tool, guards in _with_guards(agent, []) if tool.egress or tool.irreversible]
    unguarded = [
        tool.name
        for tool, guards in guarded
        if tool.approval is not True and not any(each.after_untrusted for each in guards)
    ]
    problems = [
        f"Untrusted text can make {name} run with no approval. Set Guards(after_untrusted=True), or approval=True."
        for name in unguarded
        if untrusted
    ]
    if any(getattr(each.verifier, "is_unconfined", False) for each in agents):
        egress.append("the verifier")
        irreversible.append("the verifier")
        if untrusted:
            problems.append(
                "Untrusted text can make the verifier run the agent's code with all of your rights, and no approval. "
                "Take unsandboxed=True from command_verifier."
            )
    advice = []
    if untrusted and guarded and not problems:
        advice.append("To need no approvals, take one power away, or mark the sources that only you write as trusted.")
    if open_ended := [
        tool.name for tool, guards in guarded if tool.egress and all(each.destinations is None for each in guards)
    ]:
        advice.append(f"{', '.join(open_ended)} may send anywhere. Name the right places in Guards(destinations=…).")
    if any(tool.egress and not any(each.secrets for each in guards) for tool, guards in guarded):
        advice.append("Outgoing arguments are not scanned for keys. Set Guards(secrets=True).")
    if silent := [
        each.name
        for each in tools
        if each.effects == "external" and not (each.egress or each.irreversible or each.approval)
    ]:
        advice.append(
            f"No guard holds {', '.join(silent)}, whose effects are external. "
            "Declare egress=True or irreversible=True where that is so."
        )
    return Exposure(
        agent=agent.name,
        private=list(dict.fromkeys(private)),
        untrusted=list(dict.fromkeys(untrusted)),
        egress=list(dict.fromkeys(egress)),
        irreversible=list(dict.fromkeys(irreversible)),
        verdict=_verdict(
            sum(map(bool, (private, untrusted, egress))), is_open=bool(problems), waits=bool(untrusted and guarded)
        ),
        problems=list(dict.fromkeys(problems)),
        advice=advice,
    )


def _verdict(powers: int, *, is_open: bool, waits: bool) -> str:
    has = "It has all three powers" if powers == 3 else f"It has {powers} of the three powers"
    if is_open:
        return f"{has}, and a gap is open."
    if waits:
        return (
            f"{has}. Once a run has read untrusted text, a call that sends out or cannot be undone waits for a person."
        )
    return f"{has}. By what its tools declare, planted text has no way to send data out."


def _with_guards(agent: AgentConfig, above: list[Guards]) -> Iterator[tuple[AnyTool, list[Guards]]]:
    """Each tool that the agent can reach, with all the guards that bind it."""
    guards = [*agent.guards, *above]
    for tool in agent.allowed_tools():
        if isinstance(tool, SubagentTool):
            yield from _with_guards(tool.agent, guards)
        else:
            yield tool, guards
