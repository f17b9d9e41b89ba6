"""`run` and `runs`."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import click

from wellread.cli.agents import agent_for_new_runs, load_agent, new_run_options, override, parse_json
from wellread.cli.documents import answer_view, citation_view, unsupported_view
from wellread.cli.options import PATH, CliGroup, CommonFlags, combined, command, limit_options, report, words_argument
from wellread.cli.terminal import (
    INDENT,
    Json,
    Lines,
    Prompter,
    count_of,
    discard_typeahead,
    display,
    input_lines,
    is_interactive,
    local_time,
    login_name,
    note,
    one_line,
    output_diverted,
    print_json,
    styled,
    with_tables,
    wrapped,
)
from wellread.decoding import visible
from wellread.errors import RunError, UsageError

if TYPE_CHECKING:
    from rich.text import Text

    from wellread.agent.api import Agent
    from wellread.agent.results import Run
    from wellread.agent.runner import StartOptions
    from wellread.agent.runs import Runs
    from wellread.agent.usage import Limits
    from wellread.events import RunEvent

LISTED = 30
_STATUS = click.Choice(["running", "waiting", "completed", "failed", "cancelled", "limit"])
_COLOURS = {"completed": "green", "waiting": "yellow", "running": "cyan", "limit": "yellow", "failed": "red"}
runs = CliGroup("runs", help="Look at runs, decide on them, and go on with them.")
_run_argument = click.argument("run_id", metavar="RUN", help="The run's id.")
_call_option = click.option("--call", metavar="ID", help="Only this call, such as 3.1@7.")
_resume_options = combined(  # with the run's id, the last parameters of `_decide_and_resume`
    click.option("--agent", "file", type=PATH, metavar="FILE.py", help="The agent's file. Default: the run's own."),
    limit_options,
)


@command()
@words_argument("task", "The task, or - to read one from each line of input and print JSON lines.")
@click.option("--id", metavar="ID", help="Your own id for the run. Giving it again goes on with the same run.")
@new_run_options
def run(flags: CommonFlags, task: str, id: str | None, **choices: Any) -> int:
    """Give a task to an agent."""
    with agent_for_new_runs(flags, **choices) as (agent, options):
        if task != "-":
            return _start(flags, agent, task, options | {"id": id})
        if id:
            raise UsageError("One --id cannot serve several tasks. Leave it out, or give one task.")
        status = 0
        for line in input_lines():
            if line:
                status |= _start(replace(flags, json=True), agent, line, options)
            else:  # each line gets its reply, so that a caller never falls out of step
                print_json({"run": None, "status": "failed", "answer": None, "error": "The task is empty."})
        return status


@runs.command("list")
@click.option("--status", type=_STATUS, help="Only runs in this state.")
@click.option("--user", metavar="NAME", help="Only this user's runs.")
@click.option("--thread", metavar="NAME", help="Only the runs of this conversation.")
@click.option("-n", type=int, metavar="N", help=f"How many to list. Default: {LISTED}, or all with --json.")
def list_runs(flags: CommonFlags, status: str | None, user: str | None, thread: str | None, n: int | None) -> int:
    """List the runs, newest first."""
    limit = LISTED if n is None and not flags.json else n
    with _open_runs(flags) as stored:
        found = map(asdict, stored.list(status=status, user=user, thread=thread, limit=limit))
        return report(flags, {"runs": [{"run": each.pop("id"), **each} for each in found]}, _list_view)


@runs.command()
@_run_argument
@click.option("--full", is_flag=True, help="Shorten no text.")
def show(flags: CommonFlags, run_id: str, full: bool) -> None:
    """Print a run's timeline and cost."""
    from wellread.agent.results import as_json
    from wellread.evaluation.stored_answers import with_answer

    with _open_runs(flags) as stored:
        row, state = stored.store.read(run_id)
        result = with_answer(stored.result_of(row, state), state)
        shown = as_json(result) | {"timeline": [asdict(step) for step in stored.timeline(run_id)]}
    if flags.json:
        print_json(shown)
    else:
        display(_timeline_view(flags, shown, full))


@runs.command()
@_run_argument
@_resume_options
def resume(flags: CommonFlags, run_id: str, file: str | None, limits: Json) -> int:
    """Go on after a crash, a failure or a limit."""
    with _open_runs(flags) as stored:
        return _decide_and_resume(flags, stored, None, run_id, file, limits)


@runs.command()
@_run_argument
@_call_option
@click.option("--edit", metavar="JSON", help="The call's new arguments. One that you leave out is not passed.")
@_resume_options
def approve(flags: CommonFlags, run_id: str, call: str | None, edit: str | None, file: str | None, limits: Json) -> int:
    """Approve the waiting calls, and go on."""
    with _open_runs(flags) as stored:
        if is_interactive() and not flags.json:
            call = _confirm_call(stored, run_id, call)
        decide = partial(stored.approve, run_id, call, edit=parse_json("--edit", edit), by=login_name())
        return _decide_and_resume(flags, stored, decide, run_id, file, limits)


@runs.command()
@_run_argument
@_call_option
@click.option("--reason", default="", show_default=False, help="The reason, for the model.")
@_resume_options
def reject(flags: CommonFlags, run_id: str, call: str | None, reason: str, file: str | None, limits: Json) -> int:
    """Reject the waiting calls, and go on."""
    with _open_runs(flags) as stored:
        decide = partial(stored.reject, run_id, call, reason=reason, by=login_name())
        return _decide_and_resume(flags, stored, decide, run_id, file, limits)


@runs.command()
@_run_argument
@click.argument("outcome", type=click.Choice(["done", "failed", "retry"]), help="It took effect; it did not; rerun it.")
@_call_option
@click.option("--result", default="", show_default=False, help="What the model is told.")
@_resume_options
def settle(
    flags: CommonFlags,
    run_id: str,
    outcome: Literal["done", "failed", "retry"],
    call: str | None,
    result: str,
    file: str | None,
    limits: Json,
) -> int:
    """Say what became of a call that was cut short, and go on."""
    with _open_runs(flags) as stored:
        decide = partial(stored.settle, run_id, outcome, call, result=result, by=login_name())
        return _decide_and_resume(flags, stored, decide, run_id, file, limits)


@runs.command()
@_run_argument
@click.option("--at", type=int, metavar="N", help="The last step to keep. Default: the last.")
@click.option("--message", help="Something to tell the model there.")
@_resume_options
def fork(flags: CommonFlags, run_id: str, at: int | None, message: str | None, file: str | None, limits: Json) -> int:
    """Go on from any step, as a new run."""
    with _open_runs(flags) as stored:
        decide = partial(stored.fork, run_id, at, message=message)
        return _decide_and_resume(flags, stored, decide, run_id, file, limits, forks=True)


@runs.command()
@_run_argument
@words_argument("text", "The message.")
def send(flags: CommonFlags, run_id: str, text: str) -> None:
    """Send a message into a run, for the model's next turn."""
    with _open_runs(flags) as stored:
        _report_run(flags, stored.send(run_id, text), _send_view)


@runs.command()
@_run_argument
def cancel(flags: CommonFlags, run_id: str) -> None:
    """End a run for good."""
    with _open_runs(flags) as stored:
        _report_run(flags, stored.cancel(run_id), lambda _, run: [styled(f"Run {run['run']} is cancelled.")])


@runs.command()
@click.option("--older-than", type=float, default=30, metavar="DAYS", help="How old a run must be.")
def prune(flags: CommonFlags, older_than: float) -> int:
    """Delete old runs that have ended."""
    with _open_runs(flags) as stored:
        return report(flags, asdict(stored.prune(older_than)), _prune_view)


def _open_runs(flags: CommonFlags) -> "Runs":
    from wellread.agent.runs import Runs

    return Runs(flags.home)


def _start(flags: CommonFlags, agent: "Agent", task: str, options: "StartOptions") -> int:
    started = agent.start(task, **options)
    return _resume(flags, agent, started.id, options["limits"] if started.steps > 1 else None)


def _resume(flags: CommonFlags, agent: "Agent", run_id: str, limits: "Limits | None") -> int:

    try:
        with output_diverted():
            result = agent.resume(run_id, limits=limits) if flags.json else _resume_with_progress(agent, run_id, limits)
    except KeyboardInterrupt:
        if agent.runner.route_of_run(run_id):
            note(f"The run is still with the workers. To end it: {_command_line(flags, 'cancel', run_id)}")
        raise KeyboardInterrupt(f"`{_command_line(flags, 'resume', run_id)}`") from None
    return _report_run(flags, result, run_view)


def _resume_with_progress(agent: "Agent", run_id: str, limits: "Limits | None") -> "Run":
    from wellread import events

    with closing(agent.stream_resume(run_id, limits=limits)) as stream:
        for event in stream:
            if line := progress_line(event):
                note(line)
    assert isinstance(event, events.RunStopped)
    result: Run = event.result
    return result


def progress_line(event: "RunEvent") -> str | None:
    from wellread import events
    from wellread.agent.results import format_call

    match event:
        case events.ToolStarted():
            return one_line(f"→ {format_call(event.tool, event.arguments)}", 200)
        case events.ToolFinished(is_error=True):
            return one_line(f"✗ {event.tool}: {event.text}", 200)
        case events.Summarised():
            return "(The earlier conversation was summarised for the model.)"
    return None


def _decide_and_resume(
    flags: CommonFlags,
    stored: "Runs",
    decide: Callable[[], "Run"] | None,
    run_id: str,
    file: str | None,
    limits: Json,
    *,
    forks: bool = False,
) -> int:
    """Records the decision, if there is one, and resumes the run if its agent can be loaded."""
    from wellread.agent.state import FINAL
    from wellread.evaluation.stored_answers import with_answer
    from wellread.temporal.remote_agent import remote_agent_for

    record = stored.store
    row, state = record.read(record.root_of(run_id).name)  # a subagent goes on through the run that started it
    own_file = state.start.envelope.get("file")
    remote = remote_agent_for(stored, row.name) if own_file and not (file or os.path.exists(own_file)) else None
    with nullcontext(remote) if remote else _agent_of_run(flags, file, state.start.envelope, row.agent) as agent:
        if agent and not remote and (forks or state.status not in FINAL):
            agent.runner.load(row.name, even_if_final=True)  # before a decision is on record
        new_limits = override(replace(agent.limits, **state.limits), limits) if agent else None
        result = decide() if decide else stored.get(run_id)
        if agent:
            return _resume(flags, agent, record.root_of(result.id).name, new_limits)
    if result.status in FINAL:
        return _report_run(flags, with_answer(result, record.read(result.id)[1]), run_view)
    remedy = "Its agent is not at the top level of a file, so its own program must resume it, or name one with --agent."
    if not decide:
        raise RunError(f"Run {run_id} cannot go on from here. {remedy}")
    _report_run(flags, replace(result, notices=[f"That is on record for run {result.id}. {remedy}"]), run_view)
    return 0


@contextmanager
def _agent_of_run(flags: CommonFlags, file: str | None, started: Json, name: str) -> Iterator["Agent | None"]:
    """None if the agent lives only in the program that started the run."""
    if file := file or started.get("file"):
        yield load_agent(flags, file, started.get("variable"), name)
    elif started["built_in"]:
        with flags.open_library() as library:
            yield library.services.assistant
    else:
        yield None


def _confirm_call(stored: "Runs", run_id: str, call: str | None) -> str | None:
    """At a terminal, a command that is repeated from the history asks before it approves the run's next call."""
    from wellread.agent.runs import APPROVABLE, as_first_shown

    try:
        return as_first_shown(stored, run_id, call, APPROVABLE)
    except RunError:
        meant = [each for each in stored.get(run_id).waiting if each.why in APPROVABLE and call in (None, each.call)]
        if not meant:
            raise
    display(call_line(vars(each)) for each in meant)
    discard_typeahead()
    with suppress(EOFError):
        if Prompter().ask("This run has had a decision before. Approve this too? yes or no: ").strip() in ("y", "yes"):
            return ",".join(each.id for each in meant)
    raise RunError("Nothing was approved. The run still waits.")


def _report_run(flags: CommonFlags, result: "Run", view: Callable[[CommonFlags, Json], Lines]) -> int:
    from wellread.agent.results import as_json

    report(flags, as_json(result), partial(view, flags))
    return int(result.status in ("failed", "cancelled", "limit"))


def run_view(flags: CommonFlags, run: Json) -> Lines:
    if run.get("citations") is not None and run["status"] == "completed":
        yield from answer_view(run)
    elif run["answer"] is not None:
        yield styled(with_tables(run["answer"]))
    if run["status"] == "completed":
        yield styled()
    yield from _state(flags, run)


def _timeline_view(flags: CommonFlags, run: Json, full: bool) -> Lines:
    collection = f", collection {run['collection']}" if run["collection"] else ""
    yield styled((f"Agent {run['agent']}, user {run['user']}{collection}\n", "dim"))
    for step in run["timeline"]:
        details = local_time(step["at"], "seconds")
        if step["seconds"] >= 0.05:
            details += f", {step['seconds']:.1f} s"
        if step["usage"]:
            details += f", {_spent(step['usage'])}"
        yield styled((f"{step['n']:>3} {step['title']}", "bold"), (f"  {details}", "dim"))
        if step["text"]:
            yield styled(wrapped(step["text"] if full else one_line(step["text"], 240), INDENT))
    yield styled()
    for each in run.get("citations", ()):
        yield from citation_view(each, full=full and each["query"] is not None)
    yield from unsupported_view(run.get("unsupported", []))
    yield from (styled(("Note: ", "yellow"), notice) for notice in run["notices"])
    yield from _state(flags, run)


def _list_view(result: Json) -> Lines:
    if not result["runs"]:
        yield styled("There are no such runs.")
    width = max((len(run["run"]) for run in result["runs"]), default=0)
    for run in result["runs"]:
        status = "interrupted" if run["interrupted"] else run["status"]
        yield styled(
            f"{run['run']:<{width}}  ",
            (f"{status:<11}", _COLOURS.get(status, "")),
            (f"  {local_time(run['updated'])}  {run['agent']}  ", "dim"),
            one_line(run["task"], 60),
        )


def _send_view(flags: CommonFlags, run: Json) -> Lines:
    yield styled(f"The model of run {run['run']} reads that at its next turn. The run is {run['status']}.")
    yield from _next_steps(flags, run)


def _prune_view(result: Json) -> Lines:
    freed = f"{result['freed_bytes'] / 1e6:,.1f} MB"
    yield styled(f"Deleted {count_of(result['pruned'], 'run')}, kept {result['kept']:,}, and freed {freed}.")


def _state(flags: CommonFlags, run: Json) -> Lines:
    totals = f"{count_of(run['turns'], 'turn')}, {run['seconds']:.1f} s"
    if run["turns"]:
        totals += f", {_spent(run['usage'])}"
    colour = _COLOURS.get(run["status"], "")
    yield from map(call_line, run["waiting"])
    if run["reason"] and not run["waiting"]:
        yield styled((wrapped(run["reason"]), colour))
    yield styled(f"Run {run['run']}: ", (run["status"], colour), (f"  {totals}; thread {run['thread']}", "dim"))
    yield from _next_steps(flags, run)


def call_line(waiting: Json) -> "Text":
    """Nothing is shortened or hidden here: this is what a person approves."""
    from wellread.agent.results import format_call

    call = visible(format_call(waiting["tool"], waiting["arguments"]))
    return styled((f"Call {waiting['call']}: ", "bold"), (call, "cyan"), f"\n{INDENT}{waiting['reason']}")


def _spent(usage: Json) -> str:
    cached = f" ({usage['cached_tokens']:,} cached)" if usage["cached_tokens"] else ""
    tokens = (
        f"{'about ' if usage['estimated'] else ''}{usage['input_tokens']:,}{cached} + {usage['output_tokens']:,} tokens"
    )
    return f"{tokens}, " + ("cost unknown" if usage["cost"] is None else f"${usage['cost']:.4f}")


def _next_steps(flags: CommonFlags, run: Json) -> Lines:
    """Each command names the call that is shown here, so that running it twice decides nothing else."""
    from wellread.agent.runs import APPROVABLE

    def calls(*reasons: str) -> list[str]:
        return [each["id"] for each in run["waiting"] if each["why"] in reasons]

    steps = [("approve", f" --call {each} [--edit JSON]") for each in calls(*APPROVABLE)]
    steps += [("reject", f" --call {each} [--reason TEXT]") for each in calls(*APPROVABLE, "gone")]
    steps += [("settle", f" done|failed|retry --call {each}") for each in calls("in_doubt")]
    if run["status"] == "failed" or calls("changed", "gone"):
        steps.append(("resume", ""))
    if run["status"] == "limit":
        steps.append(("resume", " --max-turns|--max-tokens|--max-cost|--max-seconds N"))
    for action, rest in steps:
        yield styled((f"Next: {_command_line(flags, action, run['run'])}{rest}", "dim"))


def _command_line(flags: CommonFlags, action: str, run_id: str) -> str:
    """A command for the user to run next, with the same home and model."""
    kept = [
        word for name, value in flags.overrides().items() if name in ("home", "model") for word in (f"--{name}", value)
    ]
    return shlex.join(["wellread", *kept, "runs", action, run_id])
