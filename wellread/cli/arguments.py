"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from wellread import __version__
from wellread.errors import UsageError

_EXAMPLES = """examples:
  wellread ingest ~/notes
  wellread ask "When does the lease end?"
  wellread search '"notice period"' --type pdf -k 5"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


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
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        _add_common(added)
        return added

    ingest = command("ingest", "read files and folders, or sync them again")
    ingest.add_argument("paths", nargs="*", metavar="PATH", help="default: all that were ingested before")
    ingest.add_argument("--allow-mass-delete", action="store_true", help="go on though most of a folder has vanished")

    ask = command("ask", "answer a question with cited quotations")
    ask.add_argument("query", nargs="+", metavar="QUESTION", help="or - to read one a line and print JSON lines")
    ask.add_argument("--user", default="default", help="who asks; quoted answers are the same for everyone")
    ask.add_argument("--thread", help="the conversation; quoted answers do not depend on it")
    _add_filters(ask)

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

    command("status", "list the collections and their problems")
    command("reindex", "rebuild the index, or switch to another --preset")
    command("fetch", "download and convert the models, for use offline")
    return parser.parse_args(words or ["--help"])


def _add_common(parser: argparse.ArgumentParser) -> None:
    """These may stand before or after the command, so an absent one must leave no default behind."""
    group = parser.add_argument_group("for every command", argument_default=argparse.SUPPRESS)
    group.add_argument("--home", metavar="DIR", help="where the data lives (default: your user data folder)")
    group.add_argument("--collection", metavar="NAME", help="which set of documents (default: default)")
    group.add_argument("--preset", choices=["english", "multilingual"], help="the models of a new collection")
    group.add_argument("--jobs", type=int, metavar="N", help="how many cores to use (default: all)")
    group.add_argument("--model", metavar="PROVIDER:MODEL", help="accepted; this release answers by quoting")
    group.add_argument("--json", action="store_true", help="print JSON alone on standard output")
    group.add_argument("--debug", action="store_true", help="show tracebacks and detailed logs")


def _add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    group.add_argument("--path", action="append", default=[], metavar="GLOB", help="a file, folder or glob; repeatable")
    group.add_argument("--type", action="append", default=[], help="an extension, or 'code'; repeatable")
    group.add_argument("--tag", action="append", default=[], help="a front-matter tag; repeat to require several")
    group.add_argument("--since", metavar="DATE", help="dated on or after YYYY-MM-DD")
    group.add_argument("--until", metavar="DATE", help="dated on or before YYYY-MM-DD")
