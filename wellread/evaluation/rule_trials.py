"""The pinned cases, run without a proposed rule and with it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from wellread.agent.api import Agent
from wellread.agent.runs import scratch_runs
from wellread.errors import UsageError
from wellread.evaluation import results, suites
from wellread.evaluation.agent_runner import CaseRunner
from wellread.evaluation.cases import Case
from wellread.evaluation.results import AGENT, CaseResult, ScoreChange, change_of
from wellread.evaluation.runner import outcome_of
from wellread.evaluation.searching import Searches
from wellread.evaluation.suites import KEPT, Suite
from wellread.memory.middleware import MemoryMiddleware, RuleTrial
from wellread.retrieval.ranking import RERANKED
from wellread.retrieval.retriever import Retriever
from wellread.store import evaluation


@dataclass(frozen=True, kw_only=True)
class CaseTrial:
    suite: str
    without_rule: CaseResult
    with_rule: CaseResult

    @property
    def effect(self) -> str:
        return {("passed", "failed"): "breaks", ("skipped", "failed"): "breaks", ("failed", "passed"): "mends"}.get(
            (self.without_rule.status, self.with_rule.status), ""
        )


@dataclass(frozen=True, kw_only=True)
class CasesTried:
    """`change` is that of the share of cases that pass."""

    trials: list[CaseTrial]
    breaks: list[str]
    mends: list[str]
    change: ScoreChange | None
    notices: list[str]


def pinned_suites(retriever: Retriever) -> tuple[list[Suite], list[str]]:
    """The home's own cases, and each file that has a baseline in the home. Also what could not be read."""
    with retriever.database.reading() as connection:
        keys = [key for key in evaluation.baselines(connection) if key != KEPT]
    found, notices = [suites.kept(retriever.database)], []
    for key in keys:
        try:
            baseline = results.load_baseline(retriever.database, key, None)
            if baseline and any(each.part == AGENT for each in baseline.outcomes):
                suite, defaults = (
                    suites.load(retriever.database, key),
                    {"agent": baseline.agent, "collection": baseline.collection},
                )
                cases = [
                    each.model_copy(
                        update={name: getattr(each, name) or value for name, value in defaults.items()}
                        | {"id": each.name}
                    )
                    for each in suite.cases
                ]
                found.append(replace(suite, cases=cases))
        except UsageError as error:
            notices.append(f"Some pinned cases were left out. {error}")
    return found, notices


def try_on_cases(
    retriever: Retriever,
    tried: Sequence[Suite],
    agent_for: Callable[[Suite, Case], Agent],
    sides: Sequence[RuleTrial],
    user: str,
) -> CasesTried:
    """The rule applies to every case, whatever its scope, since the reviewer may yet widen that."""
    trials, notices = list[CaseTrial](), list[str]()
    with tempfile.TemporaryDirectory() as home, scratch_runs(home) as runs:
        for suite in tried:
            searches = Searches(retriever, suite, RERANKED)
            runners = [
                CaseRunner(partial(agent_for, suite), searches, runs, suite.folder, user, trial=side) for side in sides
            ]
            for case in (each for each in suite.cases if each.is_for_an_agent):
                try:
                    before, after = _both(case, runners)
                except UsageError as error:
                    notices.append(f"Some cases of {suite.name} were left out. {error}")
                else:
                    trials.append(CaseTrial(suite=suite.name, without_rule=before, with_rule=after))
                    errors = (each.reasons[0] for each in (before, after) if each.status == "error")
                    if after.status == "skipped":
                        notices.append(f"Case {case.name} was skipped, since it does not say what a right answer is.")
                    notices += [f"Case {case.name} could not run. {each}" for each in errors]
    breaks, mends = (
        [each.with_rule.case for each in trials if each.effect == effect] for effect in ("breaks", "mends")
    )
    return CasesTried(
        trials=trials, breaks=breaks, mends=mends, change=_change(trials), notices=list(dict.fromkeys(notices))
    )


def _both(case: Case, runners: Sequence[CaseRunner]) -> list[CaseResult]:
    agent = runners[0].agent_for(case)
    if not any(isinstance(each, MemoryMiddleware) for each in agent.config.middleware):
        raise UsageError(f"The agent {agent.name} has no memory, so no rule reaches it.")
    runners[0].check_ahead(case)
    return [replace(outcome_of(case, AGENT, each), run=None) for each in runners]


def _change(trials: Sequence[CaseTrial]) -> ScoreChange | None:
    both = [
        (each.without_rule, each.with_rule) for each in trials if each.without_rule.counts and each.with_rule.counts
    ]
    return (
        change_of("passed", [(before.scores["passed"], after.scores["passed"]) for before, after in both])
        if both
        else None
    )
