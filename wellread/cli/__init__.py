"""The command line. Each command parses, calls the API and prints.

Every module here is loaded for `--help` and for shell completion, so the rest of Wellread is imported inside functions.
"""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import click

from wellread import __version__
from wellread.cli import admin, agents, chat, documents, evaluation, memory, review, runs, setup, verify
from wellread.cli.options import CliGroup
from wellread.cli.terminal import NoteHandler, discard, note, print_json
from wellread.errors import UsageError, WellreadError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
OBJECTS_AT_THE_START = 200_000  # an `ask` makes about 120,000
SECTIONS = {
    "Start here": [documents.ingest, documents.ask, chat.chat, admin.serve, review.review, setup.setup],
    "Documents": [documents.search, documents.show, documents.status, documents.remove, documents.mark],
    "Agents and memory": [runs.run, runs.runs, agents.agent_group, agents.skills, memory.memory_group],
    "Evaluation": [evaluation.eval_group, evaluation.explain, verify.verify],
    "Servers and access": [admin.mcp, admin.worker, admin.keys_group, admin.users, admin.usage],
    "Maintenance": [admin.doctor, admin.backup, admin.restore, admin.migrate, admin.reindex, admin.fetch],
}
_EXAMPLES = """\b
Examples:
  wellread ingest ~/notes
  wellread ask "When does the lease end?"
  wellread search '"notice period"' --type pdf -k 5
  wellread setup
  wellread chat --model ollama:llama3.2
  wellread run "Order a soup" --agent order_food.py"""

command_line = CliGroup(
    "wellread",
    help="Ask questions of your own documents, and get answers with citations.",
    sections=SECTIONS,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
click.version_option(__version__, message="wellread %(version)s")(command_line)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if os.environ.get("_WELLREAD_COMPLETE"):
        command_line.main(prog_name="wellread")  # click answers the shell, and exits
    if argv is None:  # the process is this command's own
        _tune_process()
    words = list(sys.argv[1:] if argv is None else argv)
    flags = words[: words.index("--")] if "--" in words else words  # parsing can fail, so look for two of them here
    debug = "--debug" in flags
    _set_up_streams(debug)
    try:
        status = _invoke(words or ["--help"])
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has all it wants, as with `| head`
        discard(sys.stdout)
        return 0
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001  every failure is reported here
        if debug:
            traceback.print_exc()
        message, status = _explain(error)
        note(f"wellread: {message}")
        if "--json" in flags:
            try:
                print_json({"error": message})
            except BrokenPipeError:
                discard(sys.stdout)
        return status


def _invoke(words: list[str]) -> int:
    """In place of click's `main`, which has exit statuses of its own for Ctrl-C and a closed pipe."""
    try:
        with command_line.make_context("wellread", words) as context:
            return command_line.invoke(context) or 0
    except click.exceptions.Exit as end:  # after --help or --version
        return end.exit_code
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):  # rich turns it into status 1
            raise end.__context__ from None
        raise


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return f"Interrupted. What was saved is intact, and {str(error) or 'the same command'} goes on.", INTERRUPTED
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "wellread"
        return f"{error.format_message()} See `{command} --help`.", WRONG_USAGE
    if isinstance(error, WellreadError):
        return str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED
    return f"Unexpected {type(error).__name__}: {error}. Run it again with --debug to see where.", FAILED


def _tune_process() -> None:
    """A start makes many objects and hardly any garbage, so looking for that would take a fifth of a short command."""
    usual = gc.get_threshold()

    def after_the_first(phase: str, _: object) -> None:
        if phase == "stop":
            gc.set_threshold(*usual)
            gc.callbacks.remove(after_the_first)

    gc.set_threshold(OBJECTS_AT_THE_START)
    gc.callbacks.append(after_the_first)
    atexit.register(gc.freeze)  # so that the exit does not look either
    # NumPy's threads would else spin for a tenth of a second, at its import and after each product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def _set_up_streams(debug: bool) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a narrow locale must not end a command
    logger = logging.getLogger("wellread")
    logger.handlers = [NoteHandler()]
    logger.propagate = False
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
