"""Evaluations, for a person."""

from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import Any

from rich.text import Text

from wellread.cli.typesetting import INDENT, count_of, display, styled, wrapped
from wellread.cli.views import previews, short
from wellread.evaluation.reports import figure, label_of, moment
from wellread.evaluation.results import AGENT

Json = dict[str, Any]
MOST_CASES = 10
_COLOURS = {"better": "green", "gained": "green", "mends": "green", "found": "green"}
_COLOURS |= dict.fromkeys(("worse", "lost", "breaks", "failed", "error"), "red")
_STAGES = {"bm25": "by words", "dense": "by meaning", "hybrid": "fused", "rerank": "reranked", "final": "final"}


def show(action: str, result: Json) -> None:
    display(_VIEWS[action](result))


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[Text]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = zip(row, widths, strict=True)
        yield styled(
            *((cell.ljust(width + 2), "bold" if not number else _COLOURS.get(cell, "")) for cell, width in cells)
        )


def _range(score: str, bounds: Sequence[float] | None) -> str:
    return f"{figure(score, bounds[0], '+')} to {figure(score, bounds[1], '+')}" if bounds else "none, for one case"


def _case(word: str, outcome: Json) -> Iterator[Text]:
    yield styled(
        (f"{word} ", _COLOURS.get(word, "")),
        (f"{outcome['case']} ({outcome['part']}) ", "cyan"),
        shorten(outcome["question"], 80),
    )
    yield from (styled(wrapped(shorten(each, 400), INDENT)) for each in outcome["reasons"])


def _run(report: Json) -> Iterator[Text]:
    resumed = f", with {report['resumed']:,} outcomes from the unfinished run" * bool(report["resumed"])
    yield styled((report["suite"], "bold"), f": {count_of(report['cases'], 'case')}{resumed}")
    for is_agent in (False, True):
        if own := [each for each in report["summaries"] if (each["part"] == AGENT) == is_agent and each["scores"]]:
            yield styled()
            yield from _summaries(own, report["k"])
    flips: dict[tuple[str, str], str] = {}
    if comparison := report["comparison"]:
        flips = {
            (each["part"], case): word
            for each in comparison["parts"]
            for word in ("lost", "gained")
            for case in each[word]
        }
        yield from _comparison(comparison, report["k"])
    last_mode = next((each["part"] for each in reversed(report["summaries"]) if each["part"] != AGENT), None)
    worded = [(flips.get((each["part"], each["case"]), each["status"]), each) for each in report["outcomes"]]
    shown = ("lost", "error", "gained", *(() if comparison else ("failed",)), "skipped")
    notable = [
        (word, each)
        for first in shown
        for word, each in worded
        if word == first and (word != "failed" or each["part"] in (AGENT, last_mode))
    ]
    yield from [styled()] * bool(notable)
    yield from (line for word, each in notable[:MOST_CASES] for line in _case(word, each))
    yield from [styled(f"…and {len(notable) - MOST_CASES:,} more, which the report lists.")] * (
        len(notable) > MOST_CASES
    )
    yield styled()
    yield from (styled((each, "red")) for each in report["problems"])
    if not report["problems"]:
        yield styled(
            (
                "Pinned as the baseline."
                if report["pinned"]
                else "No regression."
                if comparison
                else "There is no baseline yet: --pin makes one.",
                "green" if report["pinned"] or comparison else "",
            )
        )
    yield styled("Report: ", (short(report["files"]["html"]), "cyan"), ", with JSON and JUnit beside it")


def _summaries(summaries: Sequence[Json], k: int) -> Iterator[Text]:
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
    return _columns([["", "Pass", *(label_of(name, k) for name in names), "p50", "p95"], *rows])


def _comparison(comparison: Json, k: int) -> Iterator[Text]:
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
    yield from (
        _columns([["", "Before", "After", "Change", "95% interval", ""], *rows])
        if rows
        else [styled("No score has changed.")]
    )
    if comparison["new"] or comparison["absent"]:
        yield styled(
            f"Not compared: {len(comparison['new']):,} new or edited, "
            f"and {len(comparison['absent']):,} that only the baseline has."
        )


def cases_tried(tried: Json) -> Iterator[Text]:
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


def _tune(result: Json) -> Iterator[Text]:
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
    yield from _columns([["", "Present", "Fitted"], *rows])
    yield styled(f"\nThe gain on those held back, with 90% confidence: {_range('ndcg', result['interval'])}.")
    yield styled(("Kept. ", "green") if result["kept"] else ("Not kept. ", "yellow"), result["reason"])


def _make(result: Json) -> Iterator[Text]:
    yield from (styled(("Problem: ", "red"), f"{each['path']}: {each['reason']}") for each in result["problems"])
    yield styled(
        f"Wrote {count_of(result['cases'], 'question')} about {count_of(result['documents'], 'document')}. Next: ",
        (f"wellread eval {short(result['path'])} --pin", "cyan"),
    )


def _add(result: Json) -> Iterator[Text]:
    yield styled(f"Kept case {result['case']['id']}, which `wellread eval` runs.")
    yield styled(("Fault: ", "bold"), f"{result['case']['fault']}. {result['reason']}")


def _cases(result: Json) -> Iterator[Text]:
    rows = [
        [each["id"], each["user"], each["fault"], shorten(each["question"], 60), shorten(each.get("note", ""), 40)]
        for each in result["cases"]
    ]
    yield from (
        _columns([["Case", "User", "Fault", "Question", "Note"], *rows])
        if rows
        else [styled("No case is kept. Add one with `wellread eval add RUN`, or a thumbs-down in the web chat.")]
    )


def _drop(result: Json) -> Iterator[Text]:
    yield styled(f"Dropped {count_of(len(result['dropped']), 'case')}.")


def _judge(result: Json) -> Iterator[Text]:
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


def _explain(told: Json) -> Iterator[Text]:
    yield styled(
        (told["verdict"].capitalize(), f"bold {_COLOURS.get(told['verdict'], 'yellow')}"),
        ": ",
        (short(told["expect"]), "cyan"),
    )
    yield styled(wrapped(f"{told['reason']} {told['remedy']}".strip()))
    if told["ranks"]:
        yield styled()
        yield from _columns(
            [
                ["", *map(_STAGES.__getitem__, told["ranks"])],
                ["Rank", *(f"{rank:,}" if rank else "none" for rank in told["ranks"].values())],
            ]
        )
    for title, hits in (("The passage", [told["passage"]] if told["passage"] else []), ("Ahead of it", told["ahead"])):
        if hits:
            yield styled((f"\n{title}:", "bold"))
            yield from previews(hits)


_VIEWS = {
    "run": _run,
    "tune": _tune,
    "make": _make,
    "add": _add,
    "cases": _cases,
    "drop": _drop,
    "judge": _judge,
    "explain": _explain,
}
