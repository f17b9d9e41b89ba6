"""`eval` and `explain`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.agents import load_agent
from wellread.cli.documents import previews, short
from wellread.cli.options import (
    MODE,
    PATH,
    CliGroup,
    CommonFlags,
    combined,
    command,
    count_option,
    filter_options,
    report,
    words_argument,
)
from wellread.cli.terminal import (
    INDENT,
    Json,
    Lines,
    columns,
    count_of,
    output_diverted,
    progress_display,
    styled,
    wrapped,
)
from wellread.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.evaluation.cases import Case
    from wellread.evaluation.checks import Judge
    from wellread.evaluation.suites import Suite
    from wellread.library import Library

MOST_CASES = 10
_FAULT = click.Choice(["ingest", "retrieval", "context", "tool", "guardrail", "model"])
_COLOURS = dict.fromkeys(("better", "gained", "mends", "found"), "green")
_COLOURS |= dict.fromkeys(("worse", "lost", "breaks", "failed", "error"), "red")
_STAGES = {"bm25": "by words", "dense": "by meaning", "hybrid": "fused", "rerank": "reranked", "final": "final"}
eval_group = CliGroup("eval", help="Measure search and agents on your own cases.", default_command="run")
_suite_options = combined(
    click.argument("cases", type=PATH, required=False, help="A file or a BEIR folder. Default: the home's own cases."),
    count_option("--limit", None, "Take an evenly spaced sample of this size."),
    click.option("--split", metavar="NAME", help="Which of a BEIR folder's qrels to use. Default: test."),
    click.option("--out", type=PATH, metavar="DIR", help="For reports and a BEIR index. Default: wellread-eval/NAME."),
    into="selection",
    names=["cases", "limit", "split", "out"],
)
_k_option = count_option("-k", 10, "The last rank that counts as found.")


@eval_group.command()
@_suite_options
@_k_option
@click.option("--mode", "modes", multiple=True, type=MODE, help="A search mode to measure. Repeatable. Default: all.")
@click.option("--agent", type=PATH, metavar="FILE.py", help="The agent. Default: each case's own, or the assistant.")
@click.option("--user", default="default", metavar="NAME", help="Whose memory applies, where a case names no one.")
@click.option("--judge", metavar="PROVIDER:MODEL", help="The model for the checks `judge`, `reference` and `bad`.")
@click.option("--baseline", type=PATH, metavar="FILE", help="Keep the baseline in this file, and not in the home.")
@click.option("--tolerate", default=0, metavar="N", help="How many cases may newly fail.")
@click.option("--pin", "pins", is_flag=True, help="Make this run the baseline.")
@click.option("--allow-effects", "allows_effects", is_flag=True, help="Let tools that have effects really run.")
@click.option("--fresh", is_flag=True, help="Start anew, though an earlier run is unfinished.")
def run(
    flags: CommonFlags,
    selection: Json,
    k: int,
    modes: list[str],
    agent: str | None,
    user: str,
    judge: str | None,
    baseline: str | None,
    tolerate: int,
    **switches: bool,
) -> int:
    """Measure search and agents on some cases. The word `run` may be left out."""
    from wellread.evaluation import runner
    from wellread.settings import positive_number

    with _open_library(flags) as library:
        suite, out = _load_suite(library, **selection)
        if agent and not any(each.is_for_an_agent for each in suite.cases):
            raise UsageError(
                f"No case of {suite.name} has an answer, a step or a trajectory. Add some, or leave out --agent."
            )
        options = runner.EvalOptions(
            out=out,
            modes=[each for each in MODE.choices if not modes or each in modes],
            k=k,
            user=user,
            agent=agent and str(_absolute(agent)),
            judge=_open_judge(library, judge) if judge else None,
            baseline=_absolute(baseline) if baseline else None,
            tolerated=tolerate and positive_number("--tolerate", tolerate),
            **switches,
        )
        agent_for = partial(agent_loader(flags, library, agent), suite)
        with progress_display("steps") as progress:
            result = runner.evaluate(library, suite, agent_for, options, progress)
    return report(flags, asdict(result), _run_view)


@eval_group.command()
@_suite_options
@_k_option
@click.option("--dry-run", is_flag=True, help="Keep nothing.")
@click.option("--reset", is_flag=True, help="Go back to the preset's weights.")
def tune(flags: CommonFlags, selection: Json, k: int, dry_run: bool, reset: bool) -> int:
    """Fit the ranking weights to some cases, and keep them if they win on others."""
    if dry_run and reset:
        raise click.UsageError("Give either --dry-run or --reset.")
    with _open_library(flags) as library:
        result = _reset_weights(library) if reset else _fit_weights(library, selection, k, keeps=not dry_run)
    return report(flags, result, _tune_view)


def _reset_weights(library: "Library") -> Json:
    from wellread.store import collections

    collection = library.services.retriever.existing(library.services.settings.collection)
    with library.services.database.writing() as connection:
        collections.set_weights(connection, collection, None)
    return {"collection": collection.name, "reset": True}


def _fit_weights(library: "Library", selection: Json, k: int, *, keeps: bool) -> Json:
    from wellread.evaluation import runner, suites, tuning
    from wellread.evaluation.searching import Searches

    suite, out = _load_suite(library, **selection)
    with progress_display("steps") as progress:
        if not suite.corpus:
            return asdict(tuning.tune(Searches(library.services.retriever, suite, k), suite, progress, keeps=keeps))
        with runner.output_lock(out), suites.opened(library, suite, out, progress) as (searched, ids):
            searches = Searches(searched.services.retriever, suite, k, ids)
            return asdict(tuning.tune(searches, suite, progress, keeps=False))


@eval_group.command()
@count_option("-n", 50, "How many questions to draft.")
@click.option("--out", default="questions.jsonl", type=PATH, metavar="FILE", help="The file to write.")
@click.option("--seed", default=0, metavar="N", help="Another seed picks other passages.")
@filter_options
def make(flags: CommonFlags, n: int, out: str, seed: int, filters: Json) -> int:
    """Draft questions from your documents, with the language model or else by rule."""
    from wellread.evaluation.drafting import draft
    from wellread.llm.model import from_settings
    from wellread.retrieval.filters import Filter

    with _open_library(flags) as library, progress_display("questions") as progress:
        retriever = library.services.retriever
        collection = retriever.existing(retriever.settings.collection)
        model = from_settings(retriever.settings)
        result = draft(
            retriever, collection, model, _absolute(out), progress, most=n, where=Filter(**filters), seed=seed
        )
    return report(flags, asdict(result), _make_view)


@eval_group.command()
@click.argument("run_id", metavar="RUN", help="The run's id.")
@click.option("--fault", type=_FAULT, help="What went wrong. Default: the earliest stage that shows a fault.")
@click.option("--expect", "sources", multiple=True, type=PATH, help="A file that holds the answer. Repeatable.")
@click.option("--answer", "contains", multiple=True, help="Words that the answer must contain. Repeatable.")
@click.option("--call", "calls", multiple=True, metavar="TOOL", help="A tool that must be called. Repeat, in order.")
@click.option(
    "--forbid", "forbidden", multiple=True, metavar="TOOL", help="A tool that must not be called. Repeatable."
)
@click.option("--declines", is_flag=True, help="The assistant must decline.")
@click.option("--note", default="", show_default=False, help="A note to keep with the case.")
def add(flags: CommonFlags, run_id: str, **complaint: Any) -> int:
    """Keep a bad run as a case, with its class of fault."""
    from wellread.evaluation import case_capture, suites

    with _open_library(flags) as library:
        earlier = {each.id for each in suites.kept(library.services.database).cases}
        case, reason = case_capture.capture_case(library.services, run_id, case_capture.CaseRequest(**complaint))
    notices = []
    if case.id in earlier:
        notices.append("It replaces the earlier case of that run, and what was expected there.")
    if case.answer and case.answer.bad:
        notices.append("It cannot pass without --judge. Say what is right with --answer or --expect.")
    return report(flags, {"case": case.plain(), "reason": reason, "notices": notices}, _add_view)


@eval_group.command("cases")
def list_cases(flags: CommonFlags) -> int:
    """List the cases that the home keeps. With --json, that is a file of cases."""
    from wellread.evaluation import suites

    with flags.open_library() as library:
        cases = [each.plain() for each in suites.kept(library.services.database).cases]
    return report(flags, {"cases": cases}, _cases_view)


@eval_group.command()
@click.argument("ids", nargs=-1, required=True, help="The ids of the cases.")
def drop(flags: CommonFlags, ids: list[str]) -> int:
    """Delete cases that the home keeps."""
    from wellread.store import evaluation

    with flags.open_library() as library, library.services.database.writing() as connection:
        dropped = evaluation.drop(connection, None, lambda case: case.name in ids)
        if absent := [each for each in ids if each not in dropped]:
            raise NotFoundError(f"There is no case {absent[0]}, so none was dropped. `wellread eval cases` lists them.")
    return report(flags, {"dropped": dropped}, lambda _: [styled(f"Dropped {count_of(len(dropped), 'case')}.")])


@eval_group.command("judge")
@click.argument("file", type=PATH, help="A file of labelled answers.")
@click.option("--judge", metavar="PROVIDER:MODEL", help="The judge to check. Default: the model that is set.")
def check_judge(flags: CommonFlags, file: str, judge: str | None) -> int:
    """Check a judge against labelled answers."""
    from wellread.evaluation.checks import audit

    with _open_library(flags) as library, progress_display("cases") as progress:
        result = audit(_open_judge(library, judge), _absolute(file), progress)
    return report(flags, asdict(result), _judge_view)


@command()
@words_argument("query", "The search to explain.")
@click.option("--expect", required=True, type=PATH, help="The file that you expect, or the end of its path.")
@click.option("--text", help="Words of the passage. Default: the file's best passage.")
@click.option("--page", type=int, metavar="N", help="The page that the passage is on.")
@_k_option
@filter_options
def explain(
    flags: CommonFlags, query: str, expect: str, text: str | None, page: int | None, k: int, filters: Json
) -> int:
    """Say where a search loses a passage that you expect."""
    from wellread.evaluation import explaining
    from wellread.evaluation.cases import ExpectedSource, checked
    from wellread.evaluation.searching import SourceResolver
    from wellread.retrieval.filters import Filter
    from wellread.store import documents

    with _open_library(flags) as library:
        collection = library.services.retriever.existing(library.services.settings.collection)
        with library.services.database.reading() as connection:
            places = SourceResolver((each.path for each in documents.every(connection, collection)), Path.cwd())
        source = checked(ExpectedSource, {"path": expect, "page": page, "text": text}, "What you expect")
        result = explaining.explain(library.services, collection, query, places.resolved(source), k, Filter(**filters))
    return report(flags, asdict(result), _explain_view)


eval_group.add_command(explain)


def try_rule_on_cases(flags: CommonFlags, library: "Library", rule_id: str) -> Json:
    from wellread.assistant.trials import both_sides
    from wellread.evaluation import rule_trials

    retriever = library.services.retriever
    rule, *sides = both_sides(library.services.memory_store, rule_id)
    pinned, notices = rule_trials.pinned_suites(retriever)
    with output_diverted():
        tried = rule_trials.try_on_cases(retriever, pinned, agent_loader(flags, library, None), sides, rule.user)
    tried.notices.extend(notices)
    return asdict(tried)


@contextmanager
def _open_library(flags: CommonFlags) -> Iterator["Library"]:
    with flags.open_library() as library, output_diverted():
        yield library


def agent_loader(flags: CommonFlags, library: "Library", chosen: str | None) -> Callable[["Suite", "Case"], "Agent"]:
    """The chosen agent takes the place of each case's own. Each file is loaded once."""
    from wellread.evaluation.case_capture import NO_FILE

    load = cache(partial(load_agent, flags))

    def agent_for(suite: "Suite", case: "Case") -> "Agent":
        if not (named := chosen or case.agent):
            return library.services.assistant
        if named == NO_FILE:
            raise UsageError(f"The agent of case {case.name} is in no file. Name one with --agent, or drop the case.")
        file, variable = re.fullmatch(r"(.*?)(?::(\w+))?", named, re.DOTALL).groups()  # type: ignore[union-attr]
        agent = load(file if chosen else str(suite.folder / file), variable)
        if variable and agent.config.location()["variable"] != variable:
            raise UsageError(f"{file} has no agent in a variable {variable}. Check its name.")
        return agent

    return agent_for


def _load_suite(
    library: "Library", cases: str | None, limit: int | None, split: str | None, out: str | None
) -> tuple["Suite", Path]:
    """Returns it with the folder for its reports."""
    from wellread.evaluation import suites

    suite = suites.load(library.services.database, cases, split).sample(limit)
    return suite, _absolute(out or Path("wellread-eval", suite.name if suite.corpus else Path(suite.name).stem))


def _absolute(named: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(named)))


def _open_judge(library: "Library", name: str | None) -> "Judge":
    from wellread.agent.usage import UsageTracker
    from wellread.evaluation.checks import Judge
    from wellread.llm.model import from_settings

    services = library.services
    if not (model := from_settings(services.settings, name)):
        raise UsageError("No model is set to judge with. Pass --judge PROVIDER:MODEL.")
    return Judge(model, UsageTracker(services.database, services.settings, "evaluation"), "default")


def _run_view(result: Json) -> Lines:
    from wellread.evaluation.results import AGENT

    resumed = f", with {result['resumed']:,} outcomes from the unfinished run" if result["resumed"] else ""
    yield styled((result["suite"], "bold"), f": {count_of(result['cases'], 'case')}{resumed}")
    for is_agent in (False, True):
        if own := [each for each in result["summaries"] if (each["part"] == AGENT) == is_agent and each["scores"]]:
            yield styled()
            yield from _summaries(own, result["k"])
    if result["comparison"]:
        yield from _comparison(result["comparison"], result["k"])
    last_mode = next((each["part"] for each in reversed(result["summaries"]) if each["part"] != AGENT), None)
    if notable := _notable_outcomes(result, failures_of=[] if result["comparison"] else [AGENT, last_mode]):
        yield styled()
        yield from (line for word, each in notable[:MOST_CASES] for line in _case(word, each))
    if len(notable) > MOST_CASES:
        yield styled(f"…and {len(notable) - MOST_CASES:,} more, which the report lists.")
    yield styled()
    if result["problems"]:
        yield from (styled((each, "red")) for each in result["problems"])
    elif result["pinned"] or result["comparison"]:
        yield styled(("Pinned as the baseline." if result["pinned"] else "No regression.", "green"))
    else:
        yield styled("There is no baseline yet: --pin makes one.")
    yield styled("Report: ", (short(result["files"]["html"]), "cyan"), ", with JSON and JUnit beside it")


def _notable_outcomes(result: Json, failures_of: Sequence[str | None]) -> list[tuple[str, Json]]:
    """Each with a word for what happened, the most urgent first. A plain failure counts only in the named parts."""
    parts = result["comparison"]["parts"] if result["comparison"] else []
    flips = {(each["part"], case): word for each in parts for word in ("lost", "gained") for case in each[word]}
    order = ["lost", "error", "gained", "failed", "skipped"]
    notable = []
    for each in result["outcomes"]:
        word = flips.get((each["part"], each["case"]), each["status"])
        if word in order and (word != "failed" or each["part"] in failures_of):
            notable.append((word, each))
    return sorted(notable, key=lambda pair: order.index(pair[0]))


def _summaries(summaries: Sequence[Json], k: int) -> Lines:
    from wellread.evaluation.reports import figure, label_of

    names = [name for name in summaries[0]["scores"] if name != "passed"]
    rows = [
        [
            each["part"],
            f"{each['passed']:,} of {each['passed'] + each['failed']:,}",
            *(figure(name, each["scores"][name]["mean"]) for name in names),
            *(f"{each[name]:,.0f} ms" for name in ("p50_ms", "p95_ms")),
        ]
        for each in summaries
    ]
    return columns([["", "Pass", *(label_of(name, k) for name in names), "p50", "p95"], *rows])


def _comparison(comparison: Json, k: int) -> Lines:
    from wellread.evaluation.reports import figure, label_of, moment

    yield styled(f"\nSince the baseline of {moment(comparison['pinned'])}:")
    moved = [
        (part["part"], each) for part in comparison["parts"] for each in part["changes"] if each["verdict"] != "same"
    ]
    rows = [
        [
            f"{part} {label_of(each['score'], k)}",
            *(figure(each["score"], each[side]) for side in ("before", "after")),
            figure(each["score"], each["change"], "+"),
            _range(each["score"], each["interval"]),
            each["verdict"],
        ]
        for part, each in moved
    ]
    if rows:
        yield from columns([["", "Before", "After", "Change", "95% interval", ""], *rows], _COLOURS)
    else:
        yield styled("No score has changed.")
    if comparison["new"] or comparison["absent"]:
        yield styled(
            f"Not compared: {len(comparison['new']):,} new or edited, "
            f"and {len(comparison['absent']):,} that only the baseline has."
        )


def _range(score: str, bounds: Sequence[float] | None) -> str:
    from wellread.evaluation.reports import figure

    return f"{figure(score, bounds[0], '+')} to {figure(score, bounds[1], '+')}" if bounds else "none, for one case"


def _case(word: str, outcome: Json) -> Lines:
    yield styled(
        (f"{word} ", _COLOURS.get(word, "")),
        (f"{outcome['case']} ({outcome['part']}) ", "cyan"),
        shorten(outcome["question"], 80),
    )
    yield from (styled(wrapped(shorten(each, 400), INDENT)) for each in outcome["reasons"])
    for each in outcome["unsupported"]:
        yield styled((wrapped(shorten(f"Not found in the sources: {each}", 400), INDENT), "yellow"))


def rule_cases_view(tried: Json) -> Lines:
    if change := tried["change"]:
        shares = f"{change['before']:.0%} pass without the rule, and {change['after']:.0%} with it"
        sides = [{each["without_rule"]["status"], each["with_rule"]["status"]} for each in tried["trials"]]
        compared = sum(each <= {"passed", "failed"} for each in sides)  # the shares leave out the others
        points = change["interval"] and "{:+.0f} to {:+.0f} points".format(*(100 * n for n in change["interval"]))
        yield styled(
            (f"{count_of(compared, 'pinned case')}: ", "bold"),
            f"{shares} (95% interval of the change: {points or 'none, for one case'}).",
        )
    for word in ("breaks", "mends"):
        for each in tried["trials"]:
            if (
                each["with_rule"]["case"] in tried[word]
                and each["with_rule"]["status"] != each["without_rule"]["status"]
            ):
                yield from _case(word, each["with_rule"])


def _tune_view(result: Json) -> Lines:
    if result.get("reset"):
        yield styled(f"Collection {result['collection']} ranks with its preset's weights.")
        return
    rows = [[name, f"{value:g}", f"{result['after'][name]:g}"] for name, value in result["before"].items()]
    for name, label in (("fitted", "fitted to"), ("held_back", "held back")):
        half = result[name]
        rows.append(
            [
                f"nDCG@{result['k']}, {half['questions']:,} questions {label}",
                f"{half['before']:.3f}",
                f"{half['after']:.3f}",
            ]
        )
    yield from columns([["", "Present", "Fitted"], *rows])
    yield styled(f"\nThe gain on those held back, with 90% confidence: {_range('ndcg', result['interval'])}.")
    yield styled(("Kept. ", "green") if result["kept"] else ("Not kept. ", "yellow"), result["reason"])


def _make_view(result: Json) -> Lines:
    yield from (styled(("Problem: ", "red"), f"{each['path']}: {each['reason']}") for each in result["problems"])
    yield styled(
        f"Wrote {count_of(result['cases'], 'question')} about {count_of(result['documents'], 'document')}. Next: ",
        (f"wellread eval {short(result['path'])} --pin", "cyan"),
    )


def _add_view(result: Json) -> Lines:
    yield styled(f"Kept case {result['case']['id']}, which `wellread eval` runs.")
    yield styled(("Fault: ", "bold"), f"{result['case']['fault']}. {result['reason']}")


def _cases_view(result: Json) -> Lines:
    rows = [
        [each["id"], each["user"], each["fault"], shorten(each["question"], 60), shorten(each.get("note", ""), 40)]
        for each in result["cases"]
    ]
    if not rows:
        return [styled("No case is kept. Add one with `wellread eval add RUN`, or a thumbs-down in the web chat.")]
    return columns([["Case", "User", "Fault", "Question", "Note"], *rows])


def _judge_view(result: Json) -> Lines:
    agreement = result["agreement"]
    bounds = " (95% interval {:.0%} to {:.0%})".format(*agreement["interval"]) if agreement["interval"] else ""
    kappa = "" if result["kappa"] is None else f" Cohen's kappa is {result['kappa']:.2f}."
    yield styled(
        (result["judge"], "bold"),
        f" agrees with {agreement['mean']:.0%} of {count_of(agreement['cases'], 'label')}{bounds}.{kappa}",
    )
    yield styled(
        f"Wrongly passed: {result['wrongly_passed']:,}. Wrongly failed: {result['wrongly_failed']:,}. "
        f"Changed with the order: {result['inconsistent']:,}."
    )
    for each in result["disagreements"][:MOST_CASES]:
        yield styled((f"{short(each['case'])} ", "cyan"), shorten(each["question"], 80))
        yield styled(wrapped(f"Labelled {each['label']}, judged {shorten(each['verdict'], 300)}", INDENT))


def _explain_view(result: Json) -> Lines:
    yield styled(
        (result["verdict"].capitalize(), f"bold {_COLOURS.get(result['verdict'], 'yellow')}"),
        ": ",
        (short(result["expect"]), "cyan"),
    )
    yield styled(wrapped(f"{result['reason']} {result['remedy']}".strip()))
    if result["ranks"]:
        yield styled()
        yield from columns(
            [
                ["", *map(_STAGES.__getitem__, result["ranks"])],
                ["Rank", *(f"{rank:,}" if rank else "none" for rank in result["ranks"].values())],
            ]
        )
    for title, hits in (
        ("The passage", [result["passage"]] if result["passage"] else []),
        ("Ahead of it", result["ahead"]),
    ):
        if hits:
            yield styled((f"\n{title}:", "bold"))
            yield from previews(hits)
