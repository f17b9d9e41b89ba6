"""One evaluation: each case through each part, then the baseline and the reports. It resumes from a checkpoint."""

import json
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from wellread import __version__
from wellread.agent.api import Agent
from wellread.agent.results import iso
from wellread.agent.runs import scratch_runs
from wellread.agent.tools import digest
from wellread.errors import BudgetError, ModelError, StoreError, UsageError, WellreadError
from wellread.evaluation import cases, reports, results, suites
from wellread.evaluation.agent_runner import CaseRunner
from wellread.evaluation.cases import Case
from wellread.evaluation.checks import Judge
from wellread.evaluation.reports import Report
from wellread.evaluation.results import AGENT, Baseline, CaseResult, summarise
from wellread.evaluation.searching import Searches
from wellread.evaluation.suites import Suite
from wellread.library import Library
from wellread.results import Progress
from wellread.retrieval.retriever import MODES

MARK = ".wellread-eval"  # only a folder that has it is ever cleared
WRITTEN = ("runs", "home", "corpus", "report.json", "report.html", "junit.xml")
MOST_ERRORS_IN_A_ROW = 5  # then the provider is down, and the rest would only wait for it
MOST_NOTICES = 10


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    out: Path
    modes: Sequence[str] = MODES
    k: int = 10
    user: str = "default"
    agent: str | None = None  # its file, for the baseline to remember
    judge: Judge | None = None
    allows_effects: bool = False
    baseline: Path | None = None
    pins: bool = False
    tolerated: int = 0
    fresh: bool = False


def evaluate(
    library: Library,
    suite: Suite,
    agent_for: Callable[[Case], Agent],
    options: EvalOptions,
    progress: Callable[[Progress], None],
) -> Report:
    ingester = library.services.ingester
    is_first_pin = options.pins and not (options.baseline and options.baseline.exists())
    baseline = None if is_first_pin else results.load_baseline(ingester.database, suite.key, options.baseline)
    if baseline and baseline.k != options.k and not options.pins:
        raise UsageError(f"The baseline was pinned with -k {baseline.k}. Pass that, or pin anew with --pin.")
    with output_lock(options.out), suites.opened(library, suite, options.out, progress) as (searched, ids):
        searches = Searches(searched.services.retriever, suite, options.k, ids)
        checkpoint = Checkpoint(options.out, _setup(suite, searches, agent_for, options), fresh=options.fresh)
        with scratch_runs(checkpoint.runs) as runs:
            runner = CaseRunner(
                agent_for, searches, runs, suite.folder, options.user, options.judge, options.allows_effects
            )
            outcomes, resumed = _outcomes(suite, runner, options.modes, checkpoint, progress)
        report = _report(suite, outcomes, resumed, None if options.pins else baseline, options)
        if options.pins and not report.problems:
            kept = results.pinned_of(outcomes)
            pin = Baseline(
                pinned=report.finished,
                k=options.k,
                agent=options.agent,
                collection=ingester.settings.collection,
                outcomes=kept,
            )
            results.save_baseline(ingester.database, suite.key, options.baseline, pin)
            report = replace(report, pinned=True)
        reports.write(report)
        if all(each.status != "error" for each in outcomes):
            checkpoint.finish()
    return report


def _setup(suite: Suite, searches: Searches, agent_for: Callable[[Case], Agent], options: EvalOptions) -> str:
    settings, agent_cases = searches.retriever.settings, [each for each in suite.cases if each.is_for_an_agent]
    found = (searches.retriever.look_up(name)[0] for name in sorted({searches.name_for(each) for each in suite.cases}))
    agents = [_identity_of(agent_for(each)) for each in {each.agent: each for each in agent_cases}.values()]
    chosen = [options.k, options.user, options.judge and options.judge.name, options.allows_effects, settings.reranker]
    return digest([__version__, suite.key, chosen, [each and asdict(each) for each in found], agents])


class Checkpoint:
    """`setup` is a digest of all that decides the outcomes. Under another, the run starts anew."""

    def __init__(self, folder: Path, setup: str, *, fresh: bool) -> None:
        self._file, self.runs = folder / "unfinished.jsonl", folder / "runs"
        # A crash can cut the last line short, and then it has no line break.
        lines = self._file.read_text("utf-8").split("\n")[:-1] if self._file.exists() and not fresh else []
        if not lines or lines[0].partition(" ")[0] != setup:
            lines = [f"{setup} {secrets.token_hex(4)}"]
            if self.runs.exists():
                shutil.rmtree(self.runs)
        try:
            outcomes = [CaseResult(**json.loads(line)) for line in lines[1:]]
        except (ValueError, TypeError) as error:
            raise WellreadError(f"{self._file} is damaged. Pass --fresh to start anew.") from error
        self.done = {(each.part, each.case, each.fingerprint): each for each in outcomes if each.status != "error"}
        self._errors = [(each.case, each.fingerprint) for each in outcomes if each.status == "error"]
        cases.write_atomically(self._file, "\n".join(lines) + "\n")

    def attempt(self, case: str, fingerprint: str) -> int:
        """A run that was cut off goes on. One that ended in an error is followed by another."""
        return 1 + self._errors.count((case, fingerprint))

    def add(self, outcome: CaseResult) -> None:
        try:
            with self._file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(outcome)) + "\n")
        except OSError as error:
            raise WellreadError(f"{self._file} cannot be written: {error.strerror}. Free some space.") from error

    def finish(self) -> None:
        self._file.unlink()


def _outcomes(
    suite: Suite,
    runner: CaseRunner,
    modes: Sequence[str],
    checkpoint: Checkpoint,
    progress: Callable[[Progress], None],
) -> tuple[list[CaseResult], int]:
    """Also gives how many were there already."""
    work = [(case, mode) for case in suite.cases if case.sources for mode in modes]
    for case in suite.cases:
        runner.searches.sources_of(case)
        if case.is_for_an_agent:
            runner.check_ahead(case)
            work.append((case, AGENT))
    outcomes, resumed = list[CaseResult](), 0
    for case, part in work:
        if not (outcome := checkpoint.done.get((part, case.name, fingerprint_of(case, part, runner)))):
            attempt = checkpoint.attempt(case.name, fingerprint_of(case, part, runner))
            checkpoint.add(
                outcome := outcome_of(case, part, runner, f"{digest([case.name, case.fingerprint])[:10]}-{attempt}")
            )
        else:
            resumed += 1
        outcomes.append(outcome)
        last = outcomes[-MOST_ERRORS_IN_A_ROW:]
        if [(each.status, each.reasons) for each in last] == [("error", outcome.reasons)] * MOST_ERRORS_IN_A_ROW:
            raise WellreadError(
                f"{len(last)} cases in a row could not run. {outcome.reasons[0]} The same command goes on."
            )
        progress(Progress(done=len(outcomes), total=len(work), fraction=len(outcomes) / len(work)))
    return outcomes, resumed


def outcome_of(case: Case, part: str, runner: CaseRunner, run_id: str | None = None) -> CaseResult:
    try:
        fields = runner.run_case(case, run_id) if part == AGENT else runner.searches.measure(case, part)
    except (BudgetError, ModelError, StoreError):
        raise  # no later case would fare better
    except WellreadError as error:
        fields = {"status": "error", "reasons": [str(error)]}
    fields |= {"question": case.question, "fault": case.fault, "labelled_by": case.labelled_by}
    return CaseResult(case=case.name, part=part, fingerprint=fingerprint_of(case, part, runner), **fields)


def fingerprint_of(case: Case, part: str, runner: CaseRunner) -> str:
    """A judged outcome does not compare with one that was not."""
    is_judged = part == AGENT and runner.judge and case.answer and case.answer.wants_judge
    return case.fingerprint + ("-judged" if is_judged else "")


def _report(
    suite: Suite, outcomes: list[CaseResult], resumed: int, baseline: Baseline | None, options: EvalOptions
) -> Report:
    comparison = results.compare(baseline, outcomes, options.tolerated) if baseline else None
    problems = list(comparison.regressions) if comparison else []
    if errors := sum(each.status == "error" for each in outcomes):
        problems.append(
            f"{errors} could not run{', so nothing was pinned' * options.pins}. The same command tries those again."
        )
    elif not any(each.counts for each in outcomes):
        problems.append("Nothing was checked. These cases need --judge, or a text that the answer must contain.")
    elif comparison and not comparison.parts:
        problems.append("No case is as it was in the baseline, so nothing was compared. Pin anew with --pin.")
    if (
        not baseline
        and not options.pins
        and (failed := sum((each.part, each.status) == (AGENT, "failed") for each in outcomes))
    ):
        problems.append(f"{failed} failed. To accept that for now, and watch for regressions, pass --pin.")
    notices = list(dict.fromkeys(notice for each in outcomes for notice in each.notices))[:MOST_NOTICES]
    if unknown := {each.case for each in outcomes if any(" is not in collection " in why for why in each.reasons)}:
        notices.append(
            f"The sources of {len(unknown)} of the cases are not all in the collection, and count as missed."
        )
    labels = Counter(each.labelled_by for each in suite.cases if each.labelled_by)
    notices += [
        f"{labels['rule']} questions are rule-made. They reuse their sources' words, which flatters search."
    ] * bool(labels["rule"])
    notices += [f"{labels['model']} questions are model-labelled, and no person is known to have checked them."] * bool(
        labels["model"]
    )
    return Report(
        suite=suite.name,
        finished=iso(time.time()),
        k=options.k,
        cases=len(suite.cases),
        resumed=resumed,
        judge=options.judge.name if options.judge else None,
        summaries=summarise(outcomes),
        faults=dict(
            Counter({each.case: each.fault for each in outcomes if each.status == "failed" and each.fault}.values())
        ),
        comparison=comparison,
        problems=problems,
        notices=notices,
        files={kind: str(options.out / name) for kind, name in reports.FILES.items()},
        outcomes=outcomes,
    )


@contextmanager
def output_lock(folder: Path) -> Iterator[None]:
    try:
        if not folder.exists():  # it will hold users' questions, and by default lies in the working folder
            cases.write_atomically(
                folder / ".gitignore", "\n".join([*WRITTEN, "unfinished.jsonl", f"{MARK}*", ".gitignore\n"])
            )
        if not (folder / MARK).exists():
            for name in WRITTEN:
                if (folder / name).exists():
                    raise UsageError(
                        f"{folder / name} is not an evaluation's, and would be replaced. Name another --out."
                    )
            (folder / MARK).touch()
        lock = FileLock(folder / f"{MARK}.lock", timeout=0).acquire()
    except Timeout:
        raise WellreadError(f"Another evaluation is writing to {folder}. Wait, or name another --out.") from None
    except OSError as error:
        raise WellreadError(f"{folder} cannot be written: {error.strerror}. Name another place with --out.") from error
    with lock:
        yield


def _identity_of(agent: Agent) -> list[object]:
    """What decides its behaviour, as far as that can be told without running it."""
    from wellread.llm.model import identity_of

    resolved = agent.runner.resolved
    file = agent.config.location().get("file")
    return [
        Path(file).read_bytes().hex() if file else None,
        agent.config.instructions,
        [each.fingerprint for each in resolved.tools.values()],
        resolved.model and identity_of(resolved.model),
    ]
