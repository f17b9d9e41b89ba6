"""A case through an agent: from a given state, with its memory read-only, and with no effect on the world."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from wellread.agent.api import Agent, load_module
from wellread.agent.hooks import AgentConfig, End, EndAll, Middleware, RunContext, SubagentTool, ToolResult, Verdict
from wellread.agent.results import Run
from wellread.agent.run_store import ClientHistory
from wellread.agent.runner import StartOptions
from wellread.agent.runs import Runs
from wellread.agent.schemas import as_text
from wellread.agent.state import fold
from wellread.agent.step import step_of
from wellread.agent.tools import AnyTool
from wellread.agent.usage import UsageTracker
from wellread.assistant.searching import as_context
from wellread.blocking import blocking, off_the_loop
from wellread.errors import BudgetError, ProviderError, RunError, UsageError
from wellread.evaluation import checks
from wellread.evaluation.cases import Case
from wellread.evaluation.checks import Judge, Observed
from wellread.evaluation.searching import Searches, filter_of
from wellread.llm.messages import Reply, Request, ToolCall
from wellread.memory.middleware import MemoryMiddleware, RuleTrial
from wellread.results import Answer
from wellread.store import runs

STEP_TAKEN = "The case ends with this step."
WITHHELD = " has effects, and was kept from running."  # after the tool's name
NOT_ITS_FAULT = ("ProviderError", "OutageError", "LocalOnlyError", "BudgetError", "ModelError", "UsageError")
_UNJUDGED = "Only a judge can tell whether the answer is good. Pass --judge, or say what it must contain."
_UNAVAILABLE = "The model is unavailable"


class CaseFixture(Middleware):
    """It stands outermost, so that a call that is kept from running asks no one for approval."""

    def __init__(self, case: Case, trial: RuleTrial, *, allows_effects: bool) -> None:
        self._case, self._trial, self._allows_effects = case, trial, allows_effects
        self._ends_early = bool(case.step and not (case.answer or case.trajectory))

    def applied_to(self, config: AgentConfig) -> AgentConfig:
        own = (each.on_trial(self._trial) if isinstance(each, MemoryMiddleware) else each for each in config.middleware)
        tools = {name: with_fixed_result(each, self._case) for name, each in config.tools.items()}
        return replace(config, middleware=(self, *own), tools=tools)

    def configure_subagent(self, config: AgentConfig) -> AgentConfig:
        plain = self._case.model_copy(update={"given": [], "step": None})
        return CaseFixture(plain, self._trial, allows_effects=self._allows_effects).applied_to(config)

    def _is_barred(self, tool: AnyTool, run: RunContext[Any]) -> bool:
        call, path = step_of(run).call, self._case.trajectory
        would_wait = tool.approval is True or (
            (tool.egress or tool.irreversible)
            and call
            and call.follows_untrusted
            and any(each.after_untrusted for each in run.agent.guards)
        )
        is_harmless = (
            tool.effects == "none"
            or isinstance(tool, SubagentTool)
            or tool.stays_in_workspace
            or tool.name in self._case.results
        )
        return not (is_harmless or self._allows_effects or (would_wait and path and path.status == "waiting"))

    def before_agent(self, run: RunContext[Any], prompt: str) -> None:
        if self._case.local_only:
            run.keep_local()

    def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        return End(reason=STEP_TAKEN) if self._ends_early and run.turns > len(self._case.given) else None

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        if request.purpose == "turn" and run.turns < len(self._case.given):
            given = self._case.given[run.turns]
            return Reply(calls=(ToolCall(given.tool, given.arguments),))
        return await proceed(request)

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | End:
        given = self._case.given[run.turns - 1] if run.turns <= len(self._case.given) else None
        if given and given.result is not None:
            return ToolResult(as_text(given.result))
        if self._ends_early and not given:
            return End(reason=STEP_TAKEN)
        if self._is_barred(step_of(run).session.agent.tools[call.name], run):
            return EndAll(reason=call.name + WITHHELD)
        return await proceed(call)


def with_fixed_result(tool: AnyTool, case: Case) -> AnyTool:
    """It keeps the tool's flags, so that approvals and guards act as they would."""
    if tool.name not in case.results:
        return tool
    return tool.with_function(lambda **arguments: case.results[tool.name])


@dataclass
class CaseRunner:
    """`runs` is a home apart, so that a case leaves nothing in the user's runs or memory."""

    agent_for: Callable[[Case], Agent]
    searches: Searches
    runs: Runs
    folder: Path
    user: str = "default"
    judge: Judge | None = None
    allows_effects: bool = False
    trial: RuleTrial = field(default_factory=RuleTrial)

    def __post_init__(self) -> None:
        self._module = cache(load_module)

    def check_ahead(self, case: Case) -> None:
        """What is wrong with a case ends the command before anything is spent. A misspelt tool is never called."""
        config = self.agent_for(case).config
        known = list(dict.fromkeys([*config.tools, *(each.name for each in config.reachable_tools())]))
        calls = [*case.given, *(case.trajectory.order + case.trajectory.forbidden if case.trajectory else ())]
        named = [
            *case.results,
            *(each.tool for each in calls),
            *([case.step.tool] if case.step and case.step.tool else []),
        ]
        if unknown := next((name for name in named if name not in known), None):
            has = f"It has: {', '.join(known)}." if known else "It has no tools."
            raise UsageError(
                f"Case {case.name} names the tool {unknown}, which the agent lacks. {has} Check --agent and --model."
            )
        self._verifier(case)

    def run_case(self, case: Case, run_id: str | None = None) -> dict[str, Any]:
        """The fields of its `CaseResult`. A run of that id goes on where it was, and repeats no finished call."""
        started = time.perf_counter()
        seen, withheld = self._run(case, run_id)
        run, given, seconds = seen.run, len(case.given), time.perf_counter() - started
        failures: dict[str, list[str]] = {}
        if case.step:
            failures["step"] = list(checks.of_step(case.step, seen, given))
        if case.trajectory:
            failures["trajectory"] = list(checks.of_trajectory(case.trajectory, seen, given))
        if withheld and not any(reason.endswith("forbidden.") for reason in failures.get("trajectory", ())):
            raise RunError(
                f"The agent called {withheld}, which has effects, so it was stopped. Give the case a stand-in, as in "
                f'"results": {{"{withheld}": "Done."}}, or pass --allow-effects.'
            )
        notices = list(run.notices)
        if case.answer:
            sources = self.searches.sources_of(case) if case.answer.cites else []
            failures["answer"] = list(checks.of_answer(case.answer, run, sources, self._verifier(case)))
            if self.judge and not failures["answer"]:
                failures["answer"] += checks.of_judged(case.answer, seen, self.judge)
            elif case.answer.wants_judge and not failures["answer"]:
                notices.append("Some answers were not judged: judge, reference and bad are weighed only with --judge.")
                if case.answer.needs_judge:
                    del failures["answer"]
        reasons = [reason for own in failures.values() for reason in own]
        scores = {"passed": float(not reasons)} if failures else {}
        scores |= {level: float(not own) for level, own in failures.items()}
        unsupported = run.output.unsupported if isinstance(run.output, Answer) else []
        if isinstance(run.output, Answer) and (seen.turns or unsupported):
            scores["unsupported"] = len(unsupported)
        scores |= {"turns": seen.turns, "tokens": run.usage.tokens}
        scores |= {} if run.usage.cost is None else {"cost": run.usage.cost}
        status = "failed" if reasons else "passed" if failures else "skipped"
        about = {
            "seconds": seconds,
            "answer": run.answer,
            "unsupported": unsupported,
            "run": run.id,
            "notices": notices,
        }
        return {"status": status, "reasons": reasons if failures else [_UNJUDGED], "scores": scores, **about}

    def _run(self, case: Case, run_id: str | None) -> tuple[Observed, str | None]:
        agent, record = self._staged(case), self.runs.store
        context = (
            as_context(self.searches.name_for(case), filter_of(case)) if agent.config.is_built_in else case.context
        )
        options: StartOptions = {"user": case.user or self.user, "id": run_id, "context": context}
        history = ClientHistory(None, [(each.role, each.content) for each in case.history], None, lambda *_: None)
        run = agent.resume(agent.runner.start(case.question, options, history).name)
        while stood_in := _awaiting_stand_ins(run, case):
            for call in stood_in:
                self.runs.approve(run.id, call, by="the evaluation")
            run = agent.resume(run.id)
        with record.database.reading() as connection:
            row = record.row(connection, run.id)
            events, *below = (runs.events(connection, each.id) for each in (row, *runs.descendants(connection, row.id)))
        state = fold(events)
        if (error := state.end.envelope.get("error") if state.end else None) in NOT_ITS_FAULT:
            raise (BudgetError if error == "BudgetError" else ProviderError)(run.reason)
        if isinstance(run.output, Answer) and _UNAVAILABLE in (run.answer or "") and run.output.method == "quoted":
            raise ProviderError(" ".join([f"{_UNAVAILABLE}.", *run.notices]))
        seen = Observed(
            run,
            checks.calls_by_turn(events),
            "local_only" in state.marks,
            [calls for each in below for calls in checks.calls_by_turn(each)],
            sum(each.kind == "replied" and "usage" in each.envelope for log in (events, *below) for each in log),
        )
        return seen, reason.removesuffix(WITHHELD) if (reason := run.reason or "").endswith(WITHHELD) else None

    def _staged(self, case: Case) -> Agent:
        agent, retriever = self.agent_for(case), self.searches.retriever
        fixture = CaseFixture(case, self.trial, allows_effects=self.allows_effects)
        tracker = UsageTracker(retriever.database, retriever.settings, "evaluation")
        return Agent.from_config(fixture.applied_to(agent.config).for_trial(self.runs, tracker))

    def _verifier(self, case: Case) -> Callable[[Run, Any], Verdict] | None:
        if not (case.answer and (named := case.answer.verifier)):
            return None
        file, _, name = named.rpartition(":")
        if not file.endswith(".py") or not callable(function := self._module(str(self.folder / file)).get(name)):
            raise UsageError(f"Case {case.name} names the verifier {named}, which is no function. Write FILE.py:NAME.")

        def verify(run: Run, answer: Any) -> Verdict:
            try:
                verdict = blocking(off_the_loop)(function, run, answer)
            except Exception as error:
                raise RunError(f"The verifier {named} raised {type(error).__name__}: {error}. Correct it.") from error
            if not isinstance(verdict, Verdict | bool):
                raise RunError(f"The verifier {named} returned {verdict!r:.80}. Return a Verdict, True or False.")
            return verdict if isinstance(verdict, Verdict) else Verdict(verdict)

        return verify


def _awaiting_stand_ins(run: Run, case: Case) -> list[str]:
    """Approving these has no effect. A case that expects the wait keeps it."""
    is_expected = case.trajectory and case.trajectory.status == "waiting"
    return [
        each.call for each in run.waiting if each.tool in case.results and each.why == "approval" and not is_expected
    ]
