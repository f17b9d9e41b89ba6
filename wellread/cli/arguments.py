"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from wellread import __version__
from wellread.cli.eval_arguments import add_eval, add_explain, with_action
from wellread.cli.memory_arguments import AddCommand, add_memory, add_review
from wellread.cli.serve_arguments import add_serving
from wellread.errors import UsageError

_EXAMPLES = """examples:
  wellread ingest ~/notes
  wellread ask "When does the lease end?"
  wellread search '"notice period"' --type pdf -k 5
  wellread chat --model ollama:llama3.2
  wellread run "Order a soup" --agent order_food.py"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


class _Collection(argparse.Action):
    """The last one counts, except for keys, which take them all."""

    def __call__(
        self, parser: argparse.ArgumentParser, to: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        to.collection, to.collections = value, [*vars(to).get("collections", ()), value]


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="wellread",
        description="Ask questions of your own documents, and get answers with citations.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would stop working when a new flag shares it
    )
    parser.add_argument("--version", action="version", version=f"wellread {__version__}")
    _add_common(parser)
    command = _commands_of(parser, "command")

    ingest = command("ingest", "read files and folders, or sync them again")
    ingest.add_argument("paths", nargs="*", metavar="PATH", help="default: all that were ingested before")
    ingest.add_argument(
        "--allow-mass-delete", action="store_true", help="go on though a folder is missing, empty or mostly gone"
    )
    ingest.add_argument(
        "--allow-secrets",
        action="store_true",
        help="read the files of passwords and keys at these paths, now and later",
    )
    _add_local_only(ingest)
    how = ingest.add_mutually_exclusive_group()
    how.add_argument("--watch", action="store_true", help="then follow edits, until Ctrl-C")
    how.add_argument("--dry-run", action="store_true", help="list what would change, and change nothing")

    ask = command("ask", "answer a question, with citations")
    ask.add_argument("query", nargs="+", metavar="QUESTION", help="or - to read one a line and print JSON lines")
    _add_conversation(ask)

    chat = command("chat", "hold a conversation with the assistant, or with an agent")
    _add_conversation(chat)
    _add_agent(chat, "default: the built-in assistant")

    search = command("search", "list the best passages")
    search.add_argument("query", nargs="+", metavar="QUERY", help="or - to read one a line and print JSON lines")
    search.add_argument("-k", type=int, default=10, help="how many passages (default: 10)")
    search.add_argument(
        "--mode", choices=["bm25", "dense", "hybrid", "rerank"], default="rerank", help="default: rerank"
    )
    _add_filters(search)

    command("show", "print what was read from a file").add_argument("file", metavar="PATH")

    remove = command("remove", "take files or folders out of search, and keep them out")
    remove.add_argument("paths", nargs="+", metavar="PATH", help="the files themselves are not touched")
    remove.add_argument("--undo", action="store_true", help="let the next ingest read them again")
    remove.add_argument(
        "--purge", action="store_true", help="erase their words from runs, memory and every byte of the home"
    )

    mark = command("mark", "mark a collection as local-only or as trusted, or lift that")
    _add_local_only(mark)
    mark.add_argument(
        "--trusted", action=argparse.BooleanOptionalAction, help="whether only people whom you trust can write its text"
    )
    command("status", "list the collections and their problems")
    command("reindex", "rebuild the index, or switch to another --preset")
    command("fetch", "download and convert the models, for use offline")
    _add_upkeep(command)

    run = command("run", "give a task to an agent")
    run.add_argument("query", nargs="+", metavar="TASK", help="or - to read one a line and print JSON lines")
    run.add_argument("--id", help="your own id for the run; giving it again goes on with the same run")
    _add_conversation(run)
    _add_agent(run, "default: the built-in assistant")
    for each in (run, chat):
        each.add_argument("--context", metavar="JSON", help="for the agent's tools; the model never sees it")
    _add_runs(_commands_of(command("runs", "look at runs, decide on them, and go on with them"), "action"))
    _add_agent_actions(_commands_of(command("agent", "look at an agent's powers and its MCP tools"), "action"))
    export = _commands_of(command("skills", "work with skills"), "action")(
        "export", "write the approved rules as skills"
    )
    export.add_argument("folder", metavar="DIR")
    export.add_argument("--user", help="only those that this user proposed")
    add_memory(_commands_of(command("memory", "search, add, import and forget what is remembered"), "action"))
    review = command("review", "decide on proposed rules; with no action, step through them")
    add_review(review, _commands_of(review, "action", required=False))
    add_eval(_commands_of(command("eval", "measure search and agents on your own cases"), "action"), _add_filters)
    add_explain(command, _add_filters)
    add_serving(command, lambda added: _commands_of(added, "action"))
    return parser.parse_args(with_action(words) or ["--help"])


def _commands_of(parser: argparse.ArgumentParser, kind: str, *, required: bool = True) -> AddCommand:
    commands = parser.add_subparsers(dest=kind, metavar=kind.upper(), required=required, title=f"{kind}s")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        _add_common(added)
        return added

    return command


def _add_upkeep(command: AddCommand) -> None:
    backup = command("backup", "save the whole home to one file, also while it is in use")
    backup.add_argument("file", metavar="FILE", help="or a folder, for a file with the date in its name")
    backup.add_argument("--replace", action="store_true", help="overwrite an earlier backup of that name")
    restore = command("restore", "make the home what a backup holds, also while it is in use")
    restore.add_argument("file", metavar="FILE")
    restore.add_argument("--replace", action="store_true", help="lose what the home holds now")
    migrate = command("migrate", "copy the home's record to PostgreSQL, and leave the home as it is")
    migrate.add_argument("--to", required=True, metavar="URL", help="as in postgresql://USER@HOST/DATABASE")
    doctor = command("doctor", "check the record, indexes, models, OCR and provider, and repair what is derived")
    doctor.add_argument("--dry-run", action="store_true", help="repair nothing")


def _add_agent_actions(action: AddCommand) -> None:
    check = action("check", "tell which of the three powers an agent has, and what closes the gap")
    consent = action("consent", "read the new and changed descriptions of an agent's MCP tools, and consent to them")
    consent.add_argument("--yes", action="store_true", help="consent without being asked")
    for each in (check, consent):
        each.add_argument("file", metavar="FILE.py")


def _add_runs(action: AddCommand) -> None:
    def on_a_run(name: str, summary: str, *, goes_on: bool = True) -> argparse.ArgumentParser:
        added = action(name, summary)
        added.add_argument("run", metavar="RUN")
        if goes_on:
            _add_agent(added, "default: the file that the run recorded")
        return added

    listing = action("list", "list the runs, newest first")
    listing.add_argument("--status", choices=["running", "waiting", "completed", "failed", "cancelled", "limit"])
    listing.add_argument("--user", help="default: everyone")
    listing.add_argument("--thread")
    listing.add_argument("-n", type=int, help="how many (default: 30, or all with --json)")

    show = on_a_run("show", "print a run's timeline and cost", goes_on=False)
    show.add_argument("--full", action="store_true", help="shorten no text")
    on_a_run("resume", "go on after a crash, a failure or a limit")

    approve = on_a_run("approve", "approve the waiting calls, and go on")
    approve.add_argument(
        "--edit", metavar="JSON", help="the call's new arguments; an optional one that you leave out is not passed"
    )
    reject = on_a_run("reject", "reject the waiting calls, and go on")
    reject.add_argument("--reason", default="", help="for the model")
    settle = on_a_run("settle", "say what became of a call in doubt, and go on")
    settle.add_argument("outcome", choices=["done", "failed", "retry"], help="it took effect; it did not; run it again")
    settle.add_argument("--result", default="", help="what the model is told")
    for each in (approve, reject, settle):
        each.add_argument("--call", metavar="ID", help="only this call, such as 3.1@7")

    send = on_a_run("send", "send a message into a run, for the model's next turn", goes_on=False)
    send.add_argument("text", nargs="+", metavar="TEXT")
    on_a_run("cancel", "end a run for good", goes_on=False)
    fork = on_a_run("fork", "go on from any step, as a new run")
    fork.add_argument("--at", type=int, metavar="N", help="the last step to keep (default: the last)")
    fork.add_argument("--message", metavar="TEXT", help="something to tell the model there")

    prune = action("prune", "delete old runs that have ended")
    prune.add_argument("--older-than", type=float, default=30, metavar="DAYS", help="default: 30")


def _add_conversation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", default="default", help="who asks")
    parser.add_argument("--thread", help="the conversation to continue (default: a new one)")
    _add_filters(parser)


def _add_agent(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--agent", metavar="FILE.py", help=f"a file that defines `agent` ({default})")
    group = parser.add_argument_group("limits, in place of the agent's")
    for name, kind, unit in (
        ("turns", int, "N"),
        ("tokens", int, "N"),
        ("cost", float, "USD"),
        ("seconds", float, "S"),
    ):
        group.add_argument(f"--max-{name}", type=kind, metavar=unit, dest=f"limit_{name}")


def _add_local_only(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--local-only",
        action=argparse.BooleanOptionalAction,
        help="whether the collection's text is kept from remote models; it stays as it is set",
    )


def _add_common(parser: argparse.ArgumentParser) -> None:
    """These may stand before or after the command, so an absent one must leave no default behind."""
    group = parser.add_argument_group("for every command", argument_default=argparse.SUPPRESS)
    group.add_argument("--home", metavar="DIR", help="where the data lives (default: your user data folder)")
    group.add_argument(
        "--collection", action=_Collection, metavar="NAME", help="which set of documents (default: default)"
    )
    group.add_argument("--preset", choices=["english", "multilingual"], help="the models of a new collection")
    group.add_argument("--jobs", type=int, metavar="N", help="how many cores to use (default: all)")
    group.add_argument(
        "--model", metavar="PROVIDER:MODEL", help="a language model; without one, answers are quotations"
    )
    group.add_argument("--json", action="store_true", help="print JSON alone on standard output")
    group.add_argument("--debug", action="store_true", help="show tracebacks and detailed logs")


def _add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    group.add_argument("--path", action="append", default=[], metavar="GLOB", help="a file, folder or glob; repeatable")
    group.add_argument("--type", action="append", default=[], help="an extension, or 'code'; repeatable")
    group.add_argument("--tag", action="append", default=[], help="a front-matter tag; repeat to require several")
    group.add_argument("--since", metavar="DATE", help="dated on or after YYYY-MM-DD")
    group.add_argument("--until", metavar="DATE", help="dated on or before YYYY-MM-DD")


def setting_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("home", "collection", "preset", "jobs", "model")
    return {name: value for name, value in vars(arguments).items() if name in names}


def filter_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("path", "type", "tag", "since", "until")}
