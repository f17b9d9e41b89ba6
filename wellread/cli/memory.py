"""`memory`."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from wellread.cli.options import PATH, CliGroup, CommonFlags, mode_option, report, words_argument
from wellread.cli.terminal import (
    INDENT,
    Json,
    Lines,
    Prompter,
    count_of,
    is_interactive,
    local_time,
    login_name,
    note,
    one_line,
    preview,
    print_json,
    progress_display,
    reply_to_each_line,
    styled,
    wrapped,
)
from wellread.decoding import visible
from wellread.errors import UsageError, WellreadError

if TYPE_CHECKING:
    from wellread.memory.api import Memory
    from wellread.memory.results import MemoryRecord

NEWEST_EPISODIC, NEWEST_STATEMENTS = 10, 100  # in a list of all kinds
MOST_PROBLEMS = 50
_COLOURS = {"active": "green", "proposed": "yellow", "rejected": "red", "revoked": "red"}
_KIND = click.Choice(["semantic", "episodic", "procedural"])
memory_group = CliGroup("memory", help="Search, add, import and forget what is remembered.")
_id_argument = click.argument("id", help="The memory's id.")
_user_option = click.option("--user", metavar="NAME", help="Whose memories. Default: the user `default`.")
_owner_option = click.option("--user", metavar="NAME", help="Refuse an id that belongs to anyone else.")
_kind_option = click.option("--kind", type=_KIND, help="Only facts, only episodes, or only rules.")
_statements_option = click.option("--statements", is_flag=True, help="Only the facts, and what the user has stated.")
_as_of_option = click.option("--as-of", metavar="DATE", help="What held at the end of that day, or at that time.")


def open_memory(flags: CommonFlags, user: str | None) -> "Memory":
    from wellread.memory.api import Memory

    return Memory(flags.home, user=user, model=flags.model, preset=flags.preset, jobs=flags.jobs)


@memory_group.command()
@words_argument("query", "What to look for, or - to read a query from each line of input and print JSON lines.")
@_user_option
@click.option("-k", default=10, metavar="N", help="How many memories to list.")
@mode_option
@_kind_option
@_as_of_option
@_statements_option
def search(
    flags: CommonFlags,
    query: str,
    user: str | None,
    k: int,
    mode: str,
    kind: str | None,
    as_of: str | None,
    statements: bool,
) -> int:
    """List the best memories."""
    with open_memory(flags, user) as memory:

        def find(text: str) -> Json:
            hits = memory.search(text, k, kind=kind, as_of=as_of, mode=mode, statements=statements)
            return {"query": text, **with_their_notices("hits", hits)}

        if query == "-":
            return reply_to_each_line(find, lambda line: {"query": line, "hits": []})
        return report(flags, find(query), _search_view)


@memory_group.command("list")
@_user_option
@click.option("--all", is_flag=True, help="Also list those that are superseded, expired, proposed or turned down.")
@_kind_option
@_as_of_option
@_statements_option
def list_memories(
    flags: CommonFlags, user: str | None, all: bool, kind: str | None, as_of: str | None, statements: bool
) -> int:
    """List the active memories."""
    with open_memory(flags, user) as memory:
        found = memory.list(kind=kind, all=all, as_of=as_of, statements=statements)
        return report(flags, with_their_notices("memories", found), _list_view if kind or statements else _overview)


@memory_group.command()
@words_argument("text", "What to remember.")
@_user_option
@click.option("--kind", type=_KIND, default="semantic", help="A fact, an episode, or a rule.")
@click.option("--team", is_flag=True, help="Propose a fact for everyone.")
@click.option("--expires", metavar="DATE", help="The last day on which it holds.")
def add(flags: CommonFlags, text: str, user: str | None, kind: str, team: bool, expires: str | None) -> int:
    """Add a fact or an episode, or propose a rule."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.add(text, kind, team=team, expires=expires)), memory_view)


@memory_group.command()
@_id_argument
@click.argument("text", nargs=-1, help="The new text, or only the new value.")
@_owner_option
@click.option("--expires", metavar="DATE", help="The last day on which it holds, or `never`.")
def correct(flags: CommonFlags, id: str, text: list[str], user: str | None, expires: str | None) -> int:
    """Replace a fact or a statement, or set when a fact expires."""
    from wellread.memory.transfer import parse_time

    if not text and not expires:
        raise UsageError("Give the fact's new text, or --expires.")
    last_day = None if expires == "never" else expires
    if last_day:
        parse_time("--expires", last_day)  # refuses a bad date before the text is changed
    with open_memory(flags, user) as memory:
        if text:
            id = memory.correct(id, " ".join(text)).id
        return report(flags, asdict(memory.expire(id, last_day) if expires else memory.why(id).memory), memory_view)


@memory_group.command()
@_user_option
def profile(flags: CommonFlags, user: str | None) -> int:
    """List what a model is told of the user in every prompt."""
    with open_memory(flags, user) as memory:
        return report(flags, {"memories": [asdict(each) for each in memory.profile()]}, _profile_view)


@memory_group.command()
@_id_argument
@_owner_option
def pin(flags: CommonFlags, id: str, user: str | None) -> int:
    """Put a fact or a statement in the profile."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.pin(id)), memory_view)


@memory_group.command()
@_id_argument
@_owner_option
def unpin(flags: CommonFlags, id: str, user: str | None) -> int:
    """Keep a fact or a statement out of the profile."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.unpin(id)), memory_view)


@memory_group.command()
@_id_argument
@_owner_option
def why(flags: CommonFlags, id: str, user: str | None) -> int:
    """Show a memory's evidence, history and uses."""
    with open_memory(flags, user) as memory:
        about = memory.why(id)
        return report(flags, asdict(about) | {"notices": about.memory.notices}, _why_view)


@memory_group.command()
@click.argument("ids", nargs=-1, help="The ids of the memories.")
@_user_option
@click.option("--all", is_flag=True, help="Erase all of one user's memories, proposals and runs.")
@click.option("--yes", is_flag=True, help="Confirm --all.")
@click.option("--dry-run", is_flag=True, help="List what would be erased, and erase nothing.")
def forget(flags: CommonFlags, ids: list[str], user: str | None, all: bool, yes: bool, dry_run: bool) -> int:
    """Erase memories, and all that came from them, for good."""
    if all == bool(ids):
        raise UsageError("Give either ids, which `wellread memory list` shows, or --all --yes.")
    owner = user or "default"
    if all and not (yes or dry_run):
        raise UsageError(
            f"This erases every memory, proposal and run of {owner}, for good. Add --yes to go on, or --dry-run to see."
        )
    by = login_name() or "the user"
    with open_memory(flags, user) as memory:
        receipt = (
            memory.forget_user(owner, by=by, dry_run=dry_run) if all else memory.forget(*ids, by=by, dry_run=dry_run)
        )
        return report(flags, asdict(receipt), receipt_view)


@memory_group.command("import")
@click.argument("file", type=PATH, help="JSON lines with id, thread, role and content, or - for standard input.")
@_user_option
@click.option("--no-extract", is_flag=True, help="Do not queue the messages for the model.")
def import_memories(flags: CommonFlags, file: str, user: str | None, no_extract: bool) -> int:
    """Import a chat history or an export."""
    with open_memory(flags, user) as memory:
        with progress_display("messages") as progress:
            done = memory.import_file(file, extract=not no_extract, progress=progress)
        if done.queued:
            done.notices.append(
                f"The model has {done.queued:,} messages to read, one call each. `wellread memory extract` does it now."
            )
        return report(flags, asdict(done), _import_view)


@memory_group.command()
@click.argument("file", type=PATH, default="-", help="The file of JSON lines to write. Default: standard output.")
@_user_option
def export(flags: CommonFlags, file: str, user: str | None) -> None:
    """Write all of a user's memories."""
    with open_memory(flags, user) as memory:
        lines = memory.export()
    if file == "-":
        for each in [lines] if flags.json else lines:
            print_json(each)
        return
    target = os.path.realpath(file)
    try:  # by way of a draft, so that a failure leaves an earlier export whole
        with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
            draft = os.path.join(folder, "export")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="utf-8") as stream:
                stream.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in lines)
            os.replace(draft, target)
    except OSError as error:
        raise WellreadError(f"{file} cannot be written: {error.strerror}. Name another file.") from error
    summary = f"Wrote {count_of(len(lines), 'line')} to "
    report(flags, {"path": target, "lines": len(lines)}, lambda _: [styled(summary, (target, "cyan"))])


@memory_group.command()
@click.option("--user", metavar="NAME", help="Only this user's messages. With --all, the default is `default`.")
@click.option("--all", is_flag=True, help="Also read those that no model has read. It shows the cost first.")
@click.option("--yes", is_flag=True, help="Go on with --all without asking.")
def extract(flags: CommonFlags, user: str | None, all: bool, yes: bool) -> int:
    """Have the model read the messages that wait."""
    with open_memory(flags, user) as memory:
        if all:
            cost = asdict(memory.extraction_cost())
            if not cost["messages"] or not (yes or (is_interactive() and not flags.json)):
                go_on = ["Nothing was read. Add --yes to go on."] if cost["messages"] else []
                return report(flags, cost | {"notices": go_on}, lambda cost: [styled(_cost_text(cost))])
            note(_cost_text(cost))
            if not yes and Prompter().choose(["yes", "no"], "Go on?") != "yes":
                return 0
        return report(flags, asdict(memory.extract(all=all)), _extract_view)


@memory_group.command()
@_user_option
def reindex(flags: CommonFlags, user: str | None) -> int:
    """Rebuild a user's index, or switch it to another --preset."""
    with open_memory(flags, user) as memory:
        count = memory.reindex()
    return report(flags, {"embedded": count}, lambda _: [styled(f"The index is rebuilt. Newly embedded: {count:,}.")])


def with_their_notices(name: str, records: Sequence["MemoryRecord"]) -> Json:
    """A list says once what several of its memories have to say."""
    notices = list(dict.fromkeys(notice for each in records for notice in each.notices))
    return {name: [asdict(each) for each in records]} | ({"notices": notices} if notices else {})


def entry_lines(memory: Json, *, whole: bool = False) -> Lines:
    is_reviewed = memory["reason"] is not None
    about = memory["scope"] if is_reviewed else memory["subject"]
    form = "statement" if memory["is_statement"] else memory["form"]
    details = f"{form}, {about}, {local_time(memory['since'] or memory['recorded'])}"
    if end := memory["until"] or memory["expires"]:
        details += f", until {local_time(end)}"
    if memory["thread"]:
        details += f", thread {memory['thread']}"
    if memory["pinned"] is not None:
        details += ", pinned" if memory["pinned"] else ", unpinned"
    if memory["untrusted"]:
        details += ", read untrusted text"
    status = (f"  {memory['status']}", _COLOURS.get(memory["status"], "yellow"))
    is_plain = memory["status"] == "active" and not is_reviewed
    yield styled((memory["id"], "cyan"), "" if is_plain else status, (f"  {details}", "dim"))
    if is_reviewed:  # nothing of a rule is shortened or hidden: this is what a person approves
        yield styled(wrapped(visible(memory["text"]), INDENT))
    else:
        yield styled(wrapped(memory["text"] if whole else preview(memory["text"]), INDENT))


def memory_view(memory: Json) -> Lines:
    yield from entry_lines(memory, whole=True)
    yield from conflict_lines(memory)
    if memory["status"] == "proposed":
        yield styled((f"It has no effect until it is approved: wellread review approve {memory['id']}", "dim"))


def conflict_lines(memory: Json) -> Lines:
    if memory["conflicts"]:
        yield styled((f"{INDENT}It may conflict with: {' '.join(memory['conflicts'])}", "yellow"))


def evidence_lines(memory: Json) -> Lines:
    for each in memory["evidence"]:
        source = f"message {each['message']}" if each["message"] else "added by hand"
        if (each["message"] or "").startswith(("run:", "rule:")):  # a suggestion's
            source = each["message"].replace(":", " ", 1)
        yield styled(wrapped(f"“{each['quote']}” ({source}, {local_time(each['at'])})", INDENT))


def decisions_view(result: Json) -> Lines:
    if not result["decisions"]:
        yield styled("Nothing has been decided.")
    for each in result["decisions"]:
        what = f"  {each['action']} by {each['by']}, for {each['scope']}. {each['note']}".rstrip()
        yield styled((f"{local_time(each['at'])}  ", "dim"), (each["proposal"], "cyan"), what)


def _list_view(result: Json) -> Lines:
    if not result["memories"]:
        yield styled("There are no such memories.")
    for memory in result["memories"]:
        yield from entry_lines(memory)


def _overview(result: Json) -> Lines:
    """Statements stand beside the facts, and questions and replies do not crowd them out."""
    stated = [each for each in result["memories"] if each["is_statement"]]
    episodic = [each for each in result["memories"] if each["kind"] == "episodic" and not each["is_statement"]]
    others = [each for each in result["memories"] if each["kind"] != "episodic"]
    yield from _list_view({"memories": [*episodic[-NEWEST_EPISODIC:], *stated[-NEWEST_STATEMENTS:], *others]})
    if older := len(episodic[:-NEWEST_EPISODIC]) + len(stated[:-NEWEST_STATEMENTS]):
        yield styled((f"…and {older:,} older episodic ones, which --kind episodic lists.", "dim"))


def _profile_view(result: Json) -> Lines:
    if not result["memories"]:
        yield styled("The profile is empty. `wellread memory pin ID` adds to it.")
    for memory in result["memories"]:
        yield from entry_lines(memory, whole=True)
        yield from (styled((wrapped(each, INDENT), "yellow")) for each in memory["notices"])


def _cost_text(cost: Json) -> str:
    if not cost["messages"]:
        return "A model has read every message."
    price = "The model's price is not known." if cost["cost"] is None else f"That costs about ${cost['cost']:,.4f}."
    return (
        f"Reading {count_of(cost['messages'], 'message')} takes at least {count_of(cost['calls'], 'call')}, with about "
        f"{cost['input_tokens']:,} input and {cost['output_tokens']:,} output tokens. {price}"
    )


def _search_view(result: Json) -> Lines:
    if not result["hits"]:
        yield styled("Nothing was found.")
    for hit in result["hits"]:
        yield from entry_lines(hit)
        for near in hit["neighbours"]:
            words = one_line(near["text"], 120)
            yield styled((wrapped(f"beside it, {near['subject']}: {words}", INDENT), "dim"))


def _why_view(result: Json) -> Lines:
    memory = result["memory"]
    yield from entry_lines(memory, whole=True)
    sections = {
        "Reason": [styled(wrapped(memory["reason"], INDENT))] if memory["reason"] else [],
        "Evidence": list(evidence_lines(memory)),
        "History": [line for each in result["history"] for line in entry_lines(each)]
        if len(result["history"]) > 1
        else [],
        "Derived from it": [line for each in result["derived"] for line in entry_lines(each)],
        "Decisions": list(decisions_view(result)) if result["decisions"] else [],
        "Used by": [styled(f"{INDENT}run {each['run']}, {local_time(each['at'])}") for each in result["uses"]],
    }
    for title, lines in sections.items():
        yield from [styled((f"\n{title}", "bold")), *lines] if lines else ()


def receipt_view(receipt: Json) -> Lines:
    def listed(name: str, label: str, remark: str = "") -> Lines:
        ids, texts = receipt[name], receipt["texts"]
        if any(each in texts for each in ids):
            yield styled(f"{INDENT}{count_of(len(ids), label)}{remark}:")
            yield from (styled(wrapped(f"{each}  {visible(texts.get(each, ''))}", 2 * INDENT)) for each in ids)
        elif ids:
            shown = " ".join(ids) if receipt["dry_run"] else preview(" ".join(ids))
            yield styled(wrapped(f"{count_of(len(ids), label)}{remark}: {shown}", INDENT))

    yield styled(("Would be erased (nothing has changed)" if receipt["dry_run"] else "Erased", "bold"))
    yield from listed("facts", "fact")
    yield from listed("messages", "message")
    yield from listed("shortened", "message", " in part")
    yield from listed("episodes", "episode")
    yield from listed("proposals", "proposal")
    yield from listed("runs", "run log", ", where they have the words")
    yield from listed("prompts", "run log", ", only where it was recalled")
    yield from listed("cases", "evaluation case")
    yield styled(f"{INDENT}Vectors of memories: {receipt['vectors']:,}. Cached replies: {receipt['cached_replies']:,}.")
    for name, label, heading in (
        ("restored", "older fact", "Current again"),
        ("referred", "proposal", "Kept until a reviewer decides"),
    ):
        if receipt[name]:
            yield styled((heading, "bold"))
            yield from listed(name, label)
    if receipt["places"]:
        yield styled(("Rewritten, so that no deleted byte stays", "bold"))
        yield from (styled(INDENT + place) for place in receipt["places"])


def _extract_view(result: Json) -> Lines:
    yield from (styled(("Problem: ", "red"), each) for each in result["problems"])
    found = f"{count_of(result['facts'], 'new fact')} and {count_of(result['proposals'], 'proposal')}"
    yield styled(f"Read {count_of(result['read'], 'message')}: {found}; {result['dropped']:,} dropped as unfounded.")
    if result["waiting"]:
        yield styled(f"Still waiting: {result['waiting']:,}.")


def _import_view(result: Json) -> Lines:
    problems = result["problems"]
    yield from (styled((f"Line {each['line']}: ", "red"), each["reason"]) for each in problems[:MOST_PROBLEMS])
    if len(problems) > MOST_PROBLEMS:
        yield styled((f"…and {len(problems) - MOST_PROBLEMS:,} more, which --json lists.", "red"))
    counts = [f"{result['imported']:,} imported", f"{result['unchanged']:,} unchanged"]
    rare = {"forgotten": "left out as forgotten", "redacted": "with a secret redacted"}
    counts += [f"{result[name]:,} {label}" for name, label in rare.items() if result[name]]
    if problems:
        counts.append(count_of(len(problems), "problem"))
    yield styled(("Lines: ", "bold"), ", ".join(counts))
    yield styled(("New: ", "bold"), f"{count_of(result['facts'], 'fact')}, {count_of(result['proposals'], 'proposal')}")
