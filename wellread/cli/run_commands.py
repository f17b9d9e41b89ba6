"""`run` and `runs`."""

import getpass
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, replace

from wellread import events
from wellread.agent.api import Agent, StartOptions, check_resumable, is_left_to_workers
from wellread.agent.middleware.limits import Limits
from wellread.agent.results import Run, as_json, snapshot
from wellread.agent.runs import APPROVABLE, Runs, as_first_shown, record_of
from wellread.agent.stand_in import stand_in
from wellread.agent.state import FINAL
from wellread.agent.timeline import written
from wellread.cli import agents
from wellread.cli.streams import input_lines, note, output_diverted, print_json
from wellread.errors import RunError, UsageError
from wellread.llm.messages import Json

LISTED = 30
STOPPED_SHORT = ("failed", "cancelled", "limit")


def run(arguments: Namespace) -> int:
    if arguments.command == "run":
        return _start(arguments)
    with Runs(vars(arguments).get("home")) as runs:
        if arguments.action in _WITHOUT_AGENT:
            _print(arguments, arguments.action, _WITHOUT_AGENT[arguments.action](runs, arguments))
            return 0
        if arguments.action == "approve" and "json" not in arguments and sys.stdin.isatty() and sys.stdout.isatty():
            arguments.call = _confirmed(runs, arguments)
        return _decide_and_go_on(runs, arguments)


def _confirmed(runs: Runs, arguments: Namespace) -> str | None:
    """At a terminal, a command that is repeated from the history asks before it approves the run's next call."""
    from wellread.cli.chat import discard_typeahead, readers
    from wellread.cli.run_views import call_line
    from wellread.cli.typesetting import display

    try:
        return as_first_shown(runs, arguments.run, arguments.call, APPROVABLE)
    except RunError:
        waiting = runs.get(arguments.run).waiting
        if not (meant := [each for each in waiting if each.why in APPROVABLE and arguments.call in (None, each.call)]):
            raise
    display(call_line(vars(each)) for each in meant)
    discard_typeahead()
    with suppress(EOFError):
        if readers([])[1]("This run has had a decision before. Approve this too? yes or no: ").strip() in ("y", "yes"):
            return ",".join(each.id for each in meant)
    raise RunError("Nothing was approved. The run still waits.")


def person() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None


def command_for(arguments: Namespace) -> str:
    """How to name this home in a command that the user is told to run."""
    flags = (f" --{name} {shlex.quote(getattr(arguments, name))}" for name in ("home", "model") if name in arguments)
    return f"wellread{''.join(flags)} runs"


def _print(arguments: Namespace, view: str, result: Json) -> None:
    if "json" in arguments or vars(arguments).get("query") == ["-"]:
        print_json(result)
    else:
        from wellread.cli.run_views import show  # rich is imported only for people

        show(view, result | {"command": command_for(arguments), "full": vars(arguments).get("full")})
    for notice in result.get("notices", []) if view != "show" else ():
        note(f"Note: {notice}")


def _start(arguments: Namespace) -> int:
    with agents.starter(arguments) as (agent, options):
        if arguments.query != ["-"]:
            return _start_one(arguments, agent, " ".join(arguments.query), options | {"id": arguments.id})
        if arguments.id:
            raise UsageError("One --id cannot serve several tasks. Leave it out, or give one task.")
        status = 0
        for line in input_lines():
            if line:
                status |= _start_one(arguments, agent, line, options)
            else:  # each line gets its reply, so that a caller never falls out of step
                print_json({"run": None, "status": "failed", "answer": None, "error": "The task is empty."})
        return status


def _start_one(arguments: Namespace, agent: Agent, task: str, options: StartOptions) -> int:
    started = agent.start(task, **options)
    return _go_on(arguments, agent, started.id, options["limits"] if started.steps > 1 else None)


def _go_on(arguments: Namespace, agent: Agent, run_id: str, limits: Limits | None) -> int:
    try:
        with output_diverted():
            if "json" in arguments or vars(arguments).get("query") == ["-"]:
                result = agent.resume(run_id, limits=limits)
            else:
                result = _with_progress(agent, run_id, limits)
    except KeyboardInterrupt:
        if is_left_to_workers(agent, run_id):
            note(f"The run is still with the workers. To end it: {command_for(arguments)} cancel {shlex.quote(run_id)}")
        raise KeyboardInterrupt(f"`{command_for(arguments)} resume {shlex.quote(run_id)}`") from None
    _print(arguments, "run", as_json(result))
    return int(result.status in STOPPED_SHORT)


def _with_progress(agent: Agent, run_id: str, limits: Limits | None) -> Run:
    with closing(agent.stream_resume(run_id, limits=limits)) as stream:
        for event in stream:
            if line := progress_line(event):
                note(line)
    assert isinstance(event, events.RunStopped)
    result: Run = event.result
    return result


def progress_line(event: events.RunEvent) -> str | None:
    match event:
        case events.ToolStarted():
            line = f"→ {written(event.tool, event.arguments)}"
        case events.ToolFinished(is_error=True):
            line = f"✗ {event.tool}: {event.text}"
        case events.Summarised():
            line = "(The earlier conversation was summarised for the model.)"
        case _:
            return None
    line = " ".join(line.split())
    return line if len(line) <= 200 else f"{line[:200]}…"


def _decide_and_go_on(runs: Runs, arguments: Namespace) -> int:
    row, state = record_of(runs).read(record_of(runs).root_of(arguments.run).name)  # a subagent goes on through that
    file = state.start.envelope.get("file")
    remote = stand_in(runs, row.name) if file and not (arguments.agent or os.path.exists(file)) else None
    with nullcontext(remote) if remote else agents.owner(arguments, state.start.envelope, row.agent) as agent:
        if not agent:
            return _decide_only(runs, arguments)
        if not remote and (state.status not in FINAL or arguments.action == "fork"):
            check_resumable(agent, row.name)  # before a decision is on record
        limits = agents.limits_of(arguments, replace(agent.limits, **state.limits))
        return _go_on(arguments, agent, record_of(runs).root_of(_decide(runs, arguments).id).name, limits)


def _decide_only(runs: Runs, arguments: Namespace) -> int:
    remedy = "Its agent is not at the top level of a file, so its own program must resume it, or name one with --agent."
    result = _decide(runs, arguments)
    if result.status in FINAL:
        _print(arguments, "run", as_json(result))
        return int(result.status in STOPPED_SHORT)
    if arguments.action == "resume":
        raise RunError(f"Run {arguments.run} cannot go on from here. {remedy}")
    _print(arguments, "run", as_json(replace(result, notices=[f"That is on record for run {result.id}. {remedy}"])))
    return 0


def _decide(runs: Runs, arguments: Namespace) -> Run:
    match arguments.action:
        case "approve":
            edit = agents.json_flag("--edit", arguments.edit)
            return runs.approve(arguments.run, arguments.call, edit=edit, by=person())
        case "reject":
            return runs.reject(arguments.run, arguments.call, reason=arguments.reason, by=person())
        case "settle":
            return runs.settle(arguments.run, arguments.outcome, arguments.call, result=arguments.result, by=person())
        case "fork":
            return runs.fork(arguments.run, arguments.at, message=arguments.message)
        case _:
            return runs.get(arguments.run)


def _list(runs: Runs, arguments: Namespace) -> Json:
    limit = LISTED if arguments.n is None and "json" not in arguments else arguments.n
    found = map(asdict, runs.list(status=arguments.status, user=arguments.user, thread=arguments.thread, limit=limit))
    return {"runs": [{"run": each.pop("id"), **each} for each in found]}


def _show(runs: Runs, arguments: Namespace) -> Json:
    row, state = record_of(runs).read(arguments.run)
    result = snapshot(row, state)
    if state.start.envelope["built_in"]:
        from wellread.assistant.outcome import answer_of

        result = replace(result, output=answer_of(result, state.notes))
    return as_json(result) | {"timeline": [asdict(step) for step in runs.timeline(arguments.run)]}


_WITHOUT_AGENT: dict[str, Callable[[Runs, Namespace], Json]] = {
    "list": _list,
    "show": _show,
    "send": lambda runs, arguments: as_json(runs.send(arguments.run, " ".join(arguments.text))),
    "cancel": lambda runs, arguments: as_json(runs.cancel(arguments.run)),
    "prune": lambda runs, arguments: asdict(runs.prune(arguments.older_than)),
}
