"""Runs, for a person. They are drawn from the JSON form, so the two cannot disagree."""

import datetime
import shlex
from collections.abc import Iterator

from rich.text import Text

from wellread.agent.runs import APPROVABLE
from wellread.agent.timeline import written
from wellread.cli import views
from wellread.cli.typesetting import INDENT, count_of, display, styled, wrapped
from wellread.decoding import visible
from wellread.llm.messages import Json

PREVIEW_CHARACTERS = 240
_COLOURS = {"completed": "green", "waiting": "yellow", "running": "cyan", "limit": "yellow", "failed": "red"}


def show(view: str, result: Json) -> None:
    if view == "run" and result.get("citations") is not None and result["status"] == "completed":
        views.show("ask", result)
        result = result | {"answer": None}
    display(_VIEWS[view](result))


def call_line(waiting: Json) -> Text:
    """Nothing is shortened or hidden here: this is what a person approves."""
    call = visible(written(waiting["tool"], waiting["arguments"]))
    return styled((f"Call {waiting['call']}: ", "bold"), (call, "cyan"), f"\n{INDENT}{waiting['reason']}")


def next_steps(run: Json) -> Iterator[Text]:
    command, name = run["command"], shlex.quote(run["run"])
    whys = {each["why"] for each in run["waiting"]}

    def calls(*reasons: str) -> list[str]:
        return [each["id"] for each in run["waiting"] if each["why"] in reasons]

    # Each command names what is shown here, so that running it twice decides nothing else.
    hints = [
        *((True, f"approve {name} --call {each} [--edit JSON]") for each in calls(*APPROVABLE)),
        *((True, f"reject {name} --call {each} [--reason TEXT]") for each in calls(*APPROVABLE, "gone")),
        *((True, f"settle {name} done|failed|retry --call {each}") for each in calls("in_doubt")),
        (run["status"] == "failed" or whys & {"changed", "gone"}, f"resume {name}"),
        (run["status"] == "limit", f"resume {name} --max-turns|--max-tokens|--max-cost|--max-seconds N"),
    ]
    yield from (styled((f"Next: {command} {hint}", "dim")) for applies, hint in hints if applies)


def _spent(usage: Json) -> str:
    cached = f" ({usage['cached_tokens']:,} cached)" if usage["cached_tokens"] else ""
    tokens = f"{'about ' * usage['estimated']}{usage['input_tokens']:,}{cached} + {usage['output_tokens']:,} tokens"
    return f"{tokens}, " + ("cost unknown" if usage["cost"] is None else f"${usage['cost']:.4f}")


def _state(run: Json) -> Iterator[Text]:
    totals = [count_of(run["turns"], "turn"), f"{run['seconds']:.1f} s"] + [_spent(run["usage"])] * bool(run["turns"])
    yield from map(call_line, run["waiting"])
    if run["reason"] and not run["waiting"]:
        yield styled((wrapped(run["reason"]), _COLOURS.get(run["status"], "")))
    status = (run["status"], _COLOURS.get(run["status"], ""))
    yield styled(f"Run {run['run']}: ", status, (f"  {', '.join(totals)}; thread {run['thread']}", "dim"))
    yield from next_steps(run)


def _run(run: Json) -> Iterator[Text]:
    if run["answer"] is not None:
        yield styled(wrapped(run["answer"]))
    if run["status"] == "completed":
        yield styled()
    yield from _state(run)


def _local(at: str) -> str:
    return f"{datetime.datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M:%S}"


def _preview(text: str, most: int) -> str:
    words = " ".join(text.split())
    return words if len(words) <= most else f"{words[:most]}…"


def _show(run: Json) -> Iterator[Text]:
    yield styled((f"Agent {run['agent']}, user {run['user']}\n", "dim"))
    for step in run["timeline"]:
        details = [_local(step["at"])] + [f"{step['seconds']:.1f} s"] * (step["seconds"] >= 0.05)
        details += [_spent(step["usage"])] if step["usage"] else []
        yield styled((f"{step['n']:>3} {step['title']}", "bold"), (f"  {', '.join(details)}", "dim"))
        if step["text"]:
            yield styled(wrapped(step["text"] if run["full"] else _preview(step["text"], PREVIEW_CHARACTERS), INDENT))
    yield styled()
    yield from (views.place(f"[{citation['n']}]", citation) for citation in run.get("citations", ()))
    yield from (styled(("Note: ", "yellow"), notice) for notice in run["notices"])
    yield from _state(run)


def _list(result: Json) -> Iterator[Text]:
    if not result["runs"]:
        yield styled("There are no such runs.")
    width = max((len(run["run"]) for run in result["runs"]), default=0)
    for run in result["runs"]:
        status = "interrupted" if run["interrupted"] else run["status"]
        yield styled(
            f"{run['run']:<{width}}  ",
            (f"{status:<11}", _COLOURS.get(status, "")),
            (f"  {_local(run['updated'])[:-3]}  {run['agent']}  ", "dim"),
            _preview(run["task"], 60),
        )


def _send(run: Json) -> Iterator[Text]:
    yield styled(f"The model of run {run['run']} reads that at its next turn. The run is {run['status']}.")
    yield from next_steps(run)


def _cancel(run: Json) -> Iterator[Text]:
    yield styled(f"Run {run['run']} is cancelled.")


def _prune(report: Json) -> Iterator[Text]:
    freed = f"{report['freed_bytes'] / 1e6:,.1f} MB"
    yield styled(f"Deleted {count_of(report['pruned'], 'run')}, kept {report['kept']:,}, and freed {freed}.")


_VIEWS = {"run": _run, "show": _show, "list": _list, "send": _send, "cancel": _cancel, "prune": _prune}
