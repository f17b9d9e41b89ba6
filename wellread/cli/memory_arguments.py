"""The flags of `memory` and `review`."""

import argparse
from collections.abc import Callable

AddCommand = Callable[[str, str], argparse.ArgumentParser]
KINDS = ["semantic", "episodic", "procedural"]


def add_memory(action: AddCommand) -> None:
    def of_a_user(name: str, summary: str) -> argparse.ArgumentParser:
        added = action(name, summary)
        added.add_argument("--user", help="whose memories (default: default)")
        return added

    def on_an_id(name: str, summary: str) -> argparse.ArgumentParser:
        added = action(name, summary)
        added.add_argument("id", metavar="ID")
        added.add_argument("--user", help="refuse an id of anyone else")
        return added

    search = of_a_user("search", "list the best memories")
    search.add_argument("query", nargs="+", metavar="QUERY", help="or - to read one a line and print JSON lines")
    search.add_argument("-k", type=int, default=10, help="how many (default: 10)")
    search.add_argument(
        "--mode", choices=["bm25", "dense", "hybrid", "rerank"], default="rerank", help="default: rerank"
    )
    listing = of_a_user("list", "list the active memories")
    listing.add_argument("--all", action="store_true", help="add the superseded, expired, proposed and other ones")
    for each in (search, listing):
        each.add_argument("--kind", choices=KINDS, help="default: all three")
        each.add_argument("--as-of", metavar="DATE", help="what held at the end of that day, or at that time")

    add = of_a_user("add", "add a fact or an episode, or propose a rule")
    add.add_argument("text", nargs="+", metavar="TEXT")
    add.add_argument("--kind", choices=KINDS, default="semantic", help="default: semantic")
    add.add_argument("--team", action="store_true", help="propose a fact for everyone")
    correct = on_an_id("correct", "supersede a fact, or set its expiry")
    correct.add_argument("text", nargs="*", metavar="TEXT")
    add.add_argument("--expires", metavar="DATE", help="the last day on which it holds")
    correct.add_argument("--expires", metavar="DATE", help="the last day on which it holds, or never")
    on_an_id("why", "show a memory's evidence, history and uses")

    forget = of_a_user("forget", "erase memories, and all that came from them, for good")
    forget.add_argument("ids", nargs="*", metavar="ID")
    forget.add_argument("--all", action="store_true", help="all of one user's memories, proposals and runs")
    forget.add_argument("--yes", action="store_true", help="needed with --all")
    forget.add_argument("--dry-run", action="store_true", help="list what would be erased, and erase nothing")

    importing = of_a_user("import", "import a history or an export")
    importing.add_argument("file", metavar="FILE.jsonl", help='lines of {"id", "thread", "role", "content"}; or -')
    importing.add_argument("--no-extract", action="store_true", help="do not queue the messages for the model")
    of_a_user("export", "write all of a user's memories").add_argument(
        "file", nargs="?", metavar="FILE.jsonl", help="default: standard output"
    )
    action("extract", "have the model read the messages that wait").add_argument("--user", help="default: everyone's")
    of_a_user("reindex", "rebuild a user's index, or switch to another --preset")


def add_review(parser: argparse.ArgumentParser, action: AddCommand) -> None:
    """These flags may stand before or after the action, so an absent one must leave no default behind."""

    def with_shared_flags(added: argparse.ArgumentParser) -> argparse.ArgumentParser:
        added.add_argument(
            "--user", default=argparse.SUPPRESS, help="only proposals from this user (default: everyone)"
        )
        added.add_argument("--by", default=argparse.SUPPRESS, metavar="NAME", help="who decides (default: your login)")
        return added

    def on_an_id(name: str, summary: str) -> argparse.ArgumentParser:
        added = with_shared_flags(action(name, summary))
        added.add_argument("id", metavar="ID")
        return added

    with_shared_flags(parser)
    with_shared_flags(action("list", "list the proposals that wait"))
    approve = on_an_id("approve", "activate a proposal")
    approve.add_argument("--scope", help="user, user:NAME, team, collection:NAME or agent:NAME (default: as proposed)")
    for each in (approve, on_an_id("reject", "turn a proposal down"), on_an_id("revoke", "withdraw an approval")):
        each.add_argument("--note", default="", metavar="TEXT", help="for the audit log")
    edit = on_an_id("edit", "propose a new version")
    edit.add_argument("text", nargs="+", metavar="TEXT")
    for each in (approve, edit):
        each.add_argument(
            "--seen",
            choices=["proposed", "rejected", "revoked"],
            help="the status that you saw, to overrule a decision",
        )
    trial = on_an_id("try", "run recent questions and the pinned cases with and without a rule, changing nothing")
    trial.add_argument("--no-cases", action="store_true", help="leave out the pinned cases")
    trial.add_argument("-n", type=int, default=3, help="how many questions (default: 3)")
    trial.add_argument("--question", action="append", default=[], help="in place of recent ones; repeatable")
    with_shared_flags(action("log", "print the audit log"))
