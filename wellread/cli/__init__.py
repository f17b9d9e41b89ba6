"""The command line: parse, call, print. Heavy imports wait until a command runs, so --help is instant."""

import io
import logging
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from wellread.cli.arguments import parse
from wellread.cli.streams import NoteHandler, discard, note, print_json
from wellread.errors import UsageError, WellreadError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
_MODULES = {"chat": "chat", "memory": "memory_commands", "review": "review_commands", "serve": "serve_commands"}
_MODULES |= dict.fromkeys(("run", "runs"), "run_commands") | dict.fromkeys(
    ("keys", "users", "usage"), "access_commands"
)
_MODULES |= {"mcp": "mcp_command", "worker": "worker_command"} | dict.fromkeys(
    ("backup", "restore", "migrate", "doctor"), "upkeep_commands"
)
_MODULES |= dict.fromkeys(("eval", "explain"), "eval_commands")
_MODULES |= dict.fromkeys(("agent", "skills"), "agent_commands")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    flags = words[: words.index("--")] if "--" in words else words
    as_json, debug = "--json" in flags, "--debug" in flags  # known before parsing, which can itself fail
    _set_up_streams(debug)
    try:
        status = _run(words)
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
        if as_json:
            try:
                print_json({"error": message})
            except BrokenPipeError:
                discard(sys.stdout)
        return status


def _run(words: list[str]) -> int:
    try:
        arguments = parse(words)
        status: int = import_module(f"wellread.cli.{_MODULES.get(arguments.command, 'commands')}").run(arguments)
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):  # rich turns it into status 1
            raise end.__context__ from None
        sys.stdout.flush()  # what --help printed
        raise
    return status


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return f"Interrupted. What was saved is intact, and {str(error) or 'the same command'} goes on.", INTERRUPTED
    if isinstance(error, WellreadError):
        return str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED
    return f"Unexpected {type(error).__name__}: {error}. Run it again with --debug to see where.", FAILED


def _set_up_streams(debug: bool) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a narrow locale must not end a command
    logger = logging.getLogger("wellread")
    logger.handlers, logger.propagate = [NoteHandler()], False
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
