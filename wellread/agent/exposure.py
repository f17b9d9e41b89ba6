"""Which of the three powers an agent has that, together, let planted text steal data."""

from dataclasses import dataclass

from wellread.agent.api import Agent, guards_of, middleware_of, reachable_tools, tools_of, verifier_of
from wellread.agent.hooks import Reading
from wellread.agent.middleware.guards import Guards
from wellread.agent.tools import AnyTool


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """Each power lists where it comes from. A problem is a way out that no guard closes."""

    agent: str
    private: list[str]
    untrusted: list[str]
    egress: list[str]
    irreversible: list[str]
    verdict: str
    problems: list[str]
    advice: list[str]


def exposure_of(agent: Agent) -> Exposure:
    tools, readers = reachable_tools(agent), _readers(agent)
    private = [*(each.name for each in tools if each.private), *(each.label for each in readers if each.is_private)]
    untrusted = [
        *(each.name for each in tools if each.is_untrusted()),
        *(each.label for each in readers if each.is_untrusted()),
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
    if _has_unconfined_verifier(agent):
        egress.append("the verifier")
        irreversible.append("the verifier")
        problems += [
            "Untrusted text can make the verifier run the agent's code with all of your rights, and no approval. "
            "Take unsandboxed=True from command_verifier."
        ] * bool(untrusted)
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


def _has_unconfined_verifier(agent: Agent) -> bool:
    below = (each.delegate for each in tools_of(agent) if each.delegate)
    return getattr(verifier_of(agent), "is_unconfined", False) or any(map(_has_unconfined_verifier, below))


def _readers(agent: Agent) -> list[Reading]:
    own = [each for each in middleware_of(agent) if isinstance(each, Reading)]
    return [*own, *(reader for each in tools_of(agent) if each.delegate for reader in _readers(each.delegate))]


def _with_guards(agent: Agent, above: list[Guards]) -> list[tuple[AnyTool, list[Guards]]]:
    guards = [*guards_of(agent), *above]
    own = [each for each in tools_of(agent) if guards[0].tools is None or each.name in guards[0].tools]
    return [
        pair for each in own for pair in (_with_guards(each.delegate, guards) if each.delegate else [(each, guards)])
    ]
