"""`eval` and `explain`."""

import os
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from wellread.agent.api import Agent
from wellread.agent.ledger import Ledger
from wellread.assistant.trials import both_sides
from wellread.cli import eval_views
from wellread.cli.agents import from_file
from wellread.cli.arguments import filter_flags, setting_flags
from wellread.cli.progress import progress_display
from wellread.cli.streams import note, output_diverted, print_json
from wellread.errors import NotFoundError, UsageError
from wellread.evaluation import case_capture, drafting, explaining, rule_trials, runner, suites, tuning
from wellread.evaluation.case_capture import NO_FILE
from wellread.evaluation.cases import Case, ExpectedSource, checked
from wellread.evaluation.checks import Judge, audit
from wellread.evaluation.runner import claimed
from wellread.evaluation.searching import Places, Searches
from wellread.evaluation.suites import Suite
from wellread.library import Library
from wellread.llm.model import from_settings
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import MODES
from wellread.settings import positive_number
from wellread.store import collections, documents, evaluation

Json = dict[str, Any]


def run(arguments: Namespace) -> int:
    action = "explain" if arguments.command == "explain" else arguments.action
    with Library(**setting_flags(arguments)) as library, output_diverted():
        result = _ACTIONS[action](library, arguments)
    print_json(result) if "json" in arguments else eval_views.show(action, result)
    for notice in result.get("notices", []):
        note(f"Note: {notice}")
    return 1 if result.get("problems") else 0


def agents_for(library: Library, arguments: Namespace) -> Callable[[Suite, Case], Agent]:
    """--agent beats a case's own. Each file is loaded once."""
    loaded = cache(partial(from_file, arguments))

    def agent_for(suite: Suite, case: Case) -> Agent:
        flag = vars(arguments).get("agent")
        if not (named := flag or case.agent):
            return library.services.assistant
        if named == NO_FILE:
            raise UsageError(f"The agent of case {case.name} is in no file. Name one with --agent, or drop the case.")
        file, variable = re.fullmatch(r"(.*?)(?::(\w+))?", named, re.DOTALL).groups()  # type: ignore[union-attr]
        agent = loaded(file if flag else str(suite.folder / file), variable)
        if variable and agent._place["variable"] != variable:
            raise UsageError(f"{file} has no agent in a variable {variable}. Check its name.")
        return agent

    return agent_for


def tried_on_cases(library: Library, arguments: Namespace, rule_id: str) -> rule_trials.CasesTried:
    retriever, memory = library.services.retriever, library.services.memory_store
    (rule, *sides), (pinned, notices) = both_sides(memory, rule_id), rule_trials.pinned_suites(retriever)
    with output_diverted():
        tried = rule_trials.try_on_cases(retriever, pinned, agents_for(library, arguments), sides, rule.user)
    tried.notices.extend(notices)
    return tried


def _suite(library: Library, arguments: Namespace) -> tuple[Suite, Path]:
    """And the folder for what it writes."""
    limit = None if arguments.limit is None else positive_number("--limit", arguments.limit)
    suite = suites.load(library.services.database, arguments.cases, arguments.split).sample(limit)
    return suite, _path(arguments.out or Path("wellread-eval", suite.name if suite.corpus else Path(suite.name).stem))


def _path(named: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(named)))


def _judge_of(library: Library, name: str | None) -> Judge:
    ingester = library.services.ingester
    if not (model := from_settings(ingester.settings, name)):
        raise UsageError("No model is set to judge with. Pass --judge PROVIDER:MODEL.")
    return Judge(model, Ledger(ingester.database, ingester.settings, "evaluation"), "default")


def _run(library: Library, arguments: Namespace) -> Json:
    suite, out = _suite(library, arguments)
    if arguments.agent and not any(each.is_for_an_agent for each in suite.cases):
        raise UsageError(
            f"No case of {suite.name} has an answer, a step or a trajectory. Add some, or leave out --agent."
        )
    options = runner.EvalOptions(
        out=out,
        modes=[each for each in MODES if each in (arguments.mode or MODES)],
        k=positive_number("-k", arguments.k),
        user=arguments.user,
        agent=arguments.agent and str(_path(arguments.agent)),
        judge=_judge_of(library, arguments.judge) if arguments.judge else None,
        allows_effects=arguments.allow_effects,
        baseline=_path(arguments.baseline) if arguments.baseline else None,
        pins=arguments.pin,
        tolerated=arguments.tolerate and positive_number("--tolerate", arguments.tolerate),
        fresh=arguments.fresh,
    )
    with progress_display("steps") as progress:
        return asdict(
            runner.evaluate(library, suite, partial(agents_for(library, arguments), suite), options, progress)
        )


def _tune(library: Library, arguments: Namespace) -> Json:
    retriever, k = library.services.retriever, positive_number("-k", arguments.k)
    if arguments.reset:
        collection = retriever.existing(retriever.settings.collection)
        with retriever.database.writing() as connection:
            collections.weigh(connection, collection, None)
        return {"collection": collection.name, "reset": True}
    suite, out = _suite(library, arguments)
    with progress_display("steps") as progress:
        if not suite.corpus:
            return asdict(tuning.tune(Searches(retriever, suite, k), suite, progress, keeps=not arguments.dry_run))
        with claimed(out), suites.opened(library, suite, out, progress) as (searched, ids):
            return asdict(
                tuning.tune(Searches(searched.services.retriever, suite, k, ids), suite, progress, keeps=False)
            )


def _make(library: Library, arguments: Namespace) -> Json:
    retriever, most, where = (
        library.services.retriever,
        positive_number("-n", arguments.n),
        Filter(**filter_flags(arguments)),
    )
    collection, model = retriever.existing(retriever.settings.collection), from_settings(retriever.settings)
    with progress_display("questions") as progress:
        return asdict(
            drafting.draft(
                retriever,
                collection,
                model,
                _path(arguments.out),
                progress,
                most=most,
                where=where,
                seed=arguments.seed,
            )
        )


def _add(library: Library, arguments: Namespace) -> Json:
    complaint = case_capture.Complaint(
        fault=arguments.fault,
        sources=arguments.expect,
        contains=arguments.answer,
        declines=arguments.declines,
        calls=arguments.call,
        forbidden=arguments.forbid,
        note=arguments.note,
    )
    earlier = {each.id for each in suites.kept(library.services.database).cases}
    case, reason = case_capture.keep(library.services, arguments.run, complaint)
    weak = "It cannot pass without --judge. Say what is right with --answer or --expect."
    notices = ["It replaces the earlier case of that run, and what was expected there."] * (case.id in earlier)
    notices += [weak] * bool(case.answer and case.answer.bad)
    return {"case": case.plain(), "reason": reason, "notices": notices}


def _cases(library: Library, arguments: Namespace) -> Json:
    return {"cases": [each.plain() for each in suites.kept(library.services.database).cases]}


def _drop(library: Library, arguments: Namespace) -> Json:
    with library.services.database.writing() as connection:
        dropped = evaluation.drop(connection, None, lambda case: case.name in arguments.ids)
        if absent := [each for each in arguments.ids if each not in dropped]:
            raise NotFoundError(f"There is no case {absent[0]}, so none was dropped. `wellread eval cases` lists them.")
    return {"dropped": dropped}


def _judge(library: Library, arguments: Namespace) -> Json:
    with progress_display("cases") as progress:
        return asdict(audit(_judge_of(library, arguments.judge), _path(arguments.file), progress))


def _explain(library: Library, arguments: Namespace) -> Json:
    retriever = library.services.retriever
    collection = retriever.existing(retriever.settings.collection)
    with retriever.database.reading() as connection:
        places = Places((each.path for each in documents.every(connection, collection)), Path.cwd())
    source = checked(
        ExpectedSource, {"path": arguments.expect, "page": arguments.page, "text": arguments.text}, "What you expect"
    )
    query, k, where = " ".join(arguments.query), positive_number("-k", arguments.k), Filter(**filter_flags(arguments))
    return asdict(explaining.explain(library.services, collection, query, places.resolved(source), k, where))


_ACTIONS = {
    "run": _run,
    "tune": _tune,
    "make": _make,
    "add": _add,
    "cases": _cases,
    "drop": _drop,
    "judge": _judge,
    "explain": _explain,
}
