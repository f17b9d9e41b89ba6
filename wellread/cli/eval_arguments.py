"""The flags of `eval` and `explain`."""

import argparse
from collections.abc import Callable, Sequence

from wellread.cli.memory_arguments import AddCommand

ACTIONS = ("run", "make", "add", "cases", "drop", "tune", "judge", "explain")
FAULTS = ("ingest", "retrieval", "context", "tool", "guardrail", "model")
AddFilters = Callable[[argparse.ArgumentParser], None]
_TAKE_A_VALUE = ("--home", "--collection", "--preset", "--jobs", "--model")


def with_action(words: Sequence[str]) -> list[str]:
    """`eval CASES` is short for `eval run CASES`."""
    bare = [
        at
        for at, word in enumerate(words)
        if not word.startswith("-") and (not at or words[at - 1] not in _TAKE_A_VALUE)
    ]
    if not bare or words[bare[0]] != "eval" or (bare[1:] and words[bare[1]] in ACTIONS):
        return list(words)
    wants_help = not bare[1:] and {"-h", "--help"} & set(words)
    return list(words) if wants_help else [*words[: bare[0] + 1], "run", *words[bare[0] + 1 :]]


def add_eval(action: AddCommand, add_filters: AddFilters) -> None:
    run = action("run", "measure search and agents on some cases (`run` may be left out)")
    tune = action("tune", "fit the ranking weights to some cases, and keep them if they win on others")
    for each in (run, tune):
        each.add_argument(
            "cases", nargs="?", metavar="CASES", help="a file or a BEIR folder (default: the cases that the home keeps)"
        )
        each.add_argument("-k", type=int, default=10, help="how many ranks count (default: 10)")
        each.add_argument("--limit", type=int, metavar="N", help="take an evenly spaced sample")
        each.add_argument("--split", help="of a BEIR folder's qrels (default: test)")
        each.add_argument(
            "--out", metavar="DIR", help="for reports and a BEIR folder's index (default: wellread-eval/NAME)"
        )
    run.add_argument(
        "--mode", action="append", choices=["bm25", "dense", "hybrid", "rerank"], help="repeatable (default: all)"
    )
    run.add_argument("--agent", metavar="FILE.py", help="default: each case's own, else the built-in assistant")
    run.add_argument("--user", default="default", help="whose memory and rules apply, where a case names no one")
    run.add_argument("--judge", metavar="PROVIDER:MODEL", help="the model that weighs judge, reference and bad")
    run.add_argument("--allow-effects", action="store_true", help="let tools that have effects really run")
    run.add_argument("--pin", action="store_true", help="make this run the baseline")
    run.add_argument("--baseline", metavar="FILE", help="keep the baseline in a file, as for CI (default: in the home)")
    run.add_argument("--tolerate", type=int, default=0, metavar="N", help="how many cases may newly fail (default: 0)")
    run.add_argument("--fresh", action="store_true", help="start anew, though an earlier run is unfinished")
    how = tune.add_mutually_exclusive_group()
    how.add_argument("--dry-run", action="store_true", help="keep nothing")
    how.add_argument("--reset", action="store_true", help="go back to the preset's weights")

    make = action("make", "draft questions from your documents, by the language model or else by rule")
    make.add_argument("-n", type=int, default=50, help="how many (default: 50)")
    make.add_argument("--out", default="questions.jsonl", metavar="FILE", help="default: questions.jsonl")
    make.add_argument("--seed", type=int, default=0, help="another gives other passages")
    add_filters(make)

    add = action("add", "keep a bad run as a case, with its class of fault")
    add.add_argument("run", metavar="RUN")
    add.add_argument("--fault", choices=FAULTS, help="default: the earliest stage that shows one")
    for flag, metavar, about in (
        ("--expect", "PATH", "a file that holds the answer"),
        ("--answer", "TEXT", "words that the answer must contain"),
        ("--call", "TOOL", "a tool that is to be called, in this order"),
        ("--forbid", "TOOL", "a tool that is not to be called"),
    ):
        add.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{about}; repeatable")
    add.add_argument("--declines", action="store_true", help="the assistant is to decline")
    add.add_argument("--note", default="")
    action("cases", "list the cases that the home keeps; with --json, as a file of cases")
    action("drop", "delete cases that the home keeps").add_argument("ids", nargs="+", metavar="ID")

    judge = action("judge", "check a judge against labelled answers")
    judge.add_argument("file", metavar="FILE")
    judge.add_argument("--judge", metavar="PROVIDER:MODEL", help="default: the model that is set")
    add_explain(action, add_filters)


def add_explain(command: AddCommand, add_filters: AddFilters) -> None:
    explain = command("explain", "say where a search loses a passage that you expect")
    explain.add_argument("query", nargs="+", metavar="QUERY")
    explain.add_argument("--expect", required=True, metavar="PATH", help="the file, or the end of its path")
    explain.add_argument("--text", help="words of the passage (default: the file's best passage)")
    explain.add_argument("--page", type=int)
    explain.add_argument("-k", type=int, default=10, help="the last rank that counts as found (default: 10)")
    add_filters(explain)
