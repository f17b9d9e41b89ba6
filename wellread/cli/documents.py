"""`ingest`, `ask`, `search`, `show`, `status`, `remove` and `mark`."""

import os
import signal
import textwrap
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.memory import receipt_view
from wellread.cli.options import (
    PATH,
    CommonFlags,
    command,
    conversation_options,
    count_option,
    filter_options,
    mode_option,
    report,
    words_argument,
)
from wellread.cli.terminal import (
    INDENT,
    Json,
    Lines,
    Streamer,
    count_of,
    note,
    note_all,
    one_line,
    printable,
    progress_display,
    reply_to_each_line,
    styled,
    with_tables,
    wrapped,
)
from wellread.paths import as_prefix, identify

if TYPE_CHECKING:
    from rich.text import Text

    from wellread.results import IngestReport
    from wellread.retrieval.filters import Filter

RESULT_LINES = 12
MOST_WARNINGS, MOST_CHANGES, MOST_RELATED = 10, 20, 3
_local_only_option = click.option(
    "--local-only/--no-local-only", default=None, help="Keep the collection's text from remote models, from now on."
)


@command()
@click.argument("paths", nargs=-1, type=PATH, help="Files and folders. Default: all that were ingested before.")
@click.option("--watch", is_flag=True, help="Then follow edits, until Ctrl-C.")
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
@click.option("--allow-mass-delete", is_flag=True, help="Go on though a folder is missing, empty or mostly gone.")
@click.option("--allow-secrets", is_flag=True, help="Read files of passwords and keys at these paths, now and later.")
@_local_only_option
def ingest(flags: CommonFlags, paths: list[str], watch: bool, dry_run: bool, **options: Any) -> int:
    """Read files and folders, or sync them again."""
    if watch and dry_run:
        raise click.UsageError("Give either --watch or --dry-run.")
    with flags.open_library() as library:
        if watch:
            return _watch(flags, partial(library.watch, *paths, **options))
        with progress_display() as progress:
            result = library.ingest(*paths, **options, progress=progress, dry_run=dry_run)
        return report(flags, asdict(result), _dry_run_view if dry_run else _ingest_view)


def _watch(flags: CommonFlags, start: Callable[..., Generator["IngestReport", None, None]]) -> int:
    """A signal is how it ends, so that is no failure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress_display() as progress:
            results = stack.enter_context(closing(start(progress=progress)))
            previous = asdict(next(results))
        report(flags, previous, _ingest_view)
        note("Watching for changes. Ctrl-C stops.")
        for result in map(asdict, results):
            news = {
                name: [each for each in result[name] if each not in previous[name]]
                for name in ("problems", "warnings", "secrets", "stored_secrets")
            }
            report(flags, result if flags.json else result | news, _watch_view)
            previous = result
    return 0


@command()
@words_argument("question", "The question, or - to read one from each line of input and print JSON lines.")
@conversation_options
def ask(flags: CommonFlags, question: str, user: str, thread: str | None, filters: Json) -> int:
    """Answer a question, with citations."""
    from wellread.results import Answer

    def no_answer(line: str) -> Json:
        return asdict(
            Answer(question=line, answer="", answered=False, citations=[], nearest=[], unfinished=False, notices=[])
        )

    with flags.open_library() as library:
        library.services.preload_models()
        answer_to = partial(library.ask, where=_checked_filter(filters), user=user, thread=thread)
        if question == "-":
            return reply_to_each_line(lambda line: asdict(answer_to(line)), no_answer)
        if flags.json or not library.services.settings.model:
            return report(flags, asdict(answer_to(question)), answer_view)
        with Streamer() as streamer:
            answer = answer_to(question, on_text=streamer.write)
        return report(flags, asdict(answer) | {"answer": None}, answer_view)


@command()
@words_argument("query", "What to look for, or - to read a query from each line of input and print JSON lines.")
@count_option("-k", 10, "How many passages to list.")
@mode_option
@filter_options
def search(flags: CommonFlags, query: str, k: int, mode: str, filters: Json) -> int:
    """List the best passages."""
    from wellread.results import SearchResult

    def no_hits(line: str) -> Json:
        return asdict(SearchResult(query=line, hits=[], unfinished=False, notices=[]))

    with flags.open_library() as library:
        if mode == "rerank":
            library.services.preload_models()
        find = partial(library.search, k=k, mode=mode, where=_checked_filter(filters))
        if query == "-":
            return reply_to_each_line(lambda line: asdict(find(line)), no_hits)
        return report(flags, asdict(find(query)), _search_view)


def _checked_filter(filters: Json) -> "Filter":
    from wellread.retrieval.filters import Filter, predicates_of

    where = Filter(**filters)
    predicates_of(where)  # a wrong filter ends the command, and is not blamed on each line of input
    return where


@command()
@click.argument("path", type=PATH, help="A file that was ingested.")
def show(flags: CommonFlags, path: str) -> int:
    """Print what was read from a file."""
    with flags.open_library() as library:
        chunks = [asdict(passage) for passage in library.show(path)]
        return report(flags, {"path": identify(path), "chunks": chunks}, _show_view)


@command()
def status(flags: CommonFlags) -> int:
    """List the collections and their problems."""
    with flags.open_library() as library:
        return report(flags, asdict(library.status(collection=flags.overrides().get("collection"))), _status_view)


@command()
@click.argument("paths", nargs=-1, required=True, type=PATH, help="The files themselves are not touched.")
@click.option("--undo", is_flag=True, help="Let the next ingest read them again.")
@click.option("--purge", is_flag=True, help="Also erase their words from runs, memory and every file of the home.")
def remove(flags: CommonFlags, paths: list[str], undo: bool, purge: bool) -> int:
    """Take files or folders out of search, and keep them out."""
    with flags.open_library() as library:
        result = library.remove(*paths, undo=undo, purge=purge)
        note_all(result.purged.notices if result.purged else ())
        return report(flags, asdict(result), _remove_view)


@command()
@_local_only_option
@click.option("--trusted/--no-trusted", default=None, help="Say that only people whom you trust can write its text.")
def mark(flags: CommonFlags, local_only: bool | None, trusted: bool | None) -> int:
    """Mark a collection as local-only or as trusted, or lift that."""
    with flags.open_library() as library:
        name = library.services.settings.collection
        library.status(collection=name)  # a misspelt name must not pass for a protected collection
        library.mark(local_only=local_only, trusted=trusted)
        (marked,) = library.status(collection=name).collections
    return report(flags, {"collection": name, "local_only": marked.local_only, "trusted": marked.trusted}, _mark_view)


def short(path: str) -> str:
    """Relative to the current folder or the home folder, where that is possible."""
    for folder, mark in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if path.startswith(as_prefix(folder)) and os.path.dirname(folder) != folder:
            path = mark + path.removeprefix(as_prefix(folder))
            break
    return path.replace("\n", "\\n")


def place(label: str, passage: Json) -> "Text":
    if passage.get("query") is not None:
        files = passage["files"]
        more = f" and {len(files) - MOST_RELATED:,} more" if len(files) > MOST_RELATED else ""
        named = ", ".join(map(short, files[:MOST_RELATED])) or "the collection"
        return styled((label, "bold"), " Computed from ", (named, "cyan"), more)
    where = f"memory {passage['memory']}" if passage.get("memory") else short(passage["path"])
    first, last = passage.get("quote_lines") or passage["lines"] or (None, None)
    span = f"{first}" if first == last else f"{first}-{last}"
    if first and not passage["sheet"]:
        where += f":{span}"
    where += "".join(f", {name} {passage[name]}" for name in ("page", "sheet") if passage[name])
    if first and passage["sheet"]:
        where += f", row {span}" if first == last else f", rows {span}"
    heading = textwrap.shorten(" › ".join(passage["heading"][-3:]), 120, placeholder="…")
    return styled((label, "bold"), " ", (where, "cyan"), (f"  {heading}" if heading else "", "dim"))


def previews(hits: list[Json]) -> Lines:
    related = {"copies": "Also in", "older": "An older version is in", "newer": "A newer version is in"}
    for rank, hit in enumerate(hits, 1):
        yield place(f"{rank:>2}.", hit)
        yield styled(wrapped(one_line(printable(hit["text"])), INDENT))
        for name, label in related.items():
            if hit[name]:
                dated = f"Of {hit['date']}. " if name != "copies" else ""
                more = f" and {len(hit[name]) - MOST_RELATED} more" if len(hit[name]) > MOST_RELATED else ""
                yield styled((f"{INDENT}{dated}{label} {', '.join(map(short, hit[name][:MOST_RELATED]))}{more}", "dim"))
        if rank < len(hits):
            yield styled()


def _ingest_view(result: Json, *, with_chunks: bool = True) -> Lines:
    yield from _remarks(result, MOST_WARNINGS)
    counts = [f"{result[name]:,} {name}" for name in ("added", "updated", "unchanged", "removed")]
    counts[1] += f" ({result['moved']:,} moved)" if result["moved"] else ""
    counts += [count_of(len(result["problems"]), "problem")] if result["problems"] else []
    yield styled(("Files: ", "bold"), ", ".join(counts))
    if with_chunks:
        yield styled(("Chunks: ", "bold"), f"{result['chunks']:,} stored, {result['embedded']:,} embedded now")
    if result["skipped"]:
        yield styled(("Skipped: ", "bold"), ", ".join(f"{count:,} {why}" for why, count in result["skipped"].items()))


def _dry_run_view(result: Json) -> Lines:
    yield from _changes(result)
    yield from _ingest_view(result, with_chunks=False)
    yield styled(("This was a dry run: nothing was changed. A new file's faults show only when it is read.", "dim"))


def _watch_view(result: Json) -> Lines:
    yield from _changes(result, MOST_CHANGES)
    yield from _remarks(result, MOST_WARNINGS)


def _changes(result: Json, most: int | None = None) -> Lines:
    for change in result["changes"][:most]:
        origin = f" (from {short(change['previous'])})" if change["previous"] else ""
        yield styled(f"{change['action']:<8}", (short(change["path"]), "cyan"), origin)
    if most and len(result["changes"]) > most:
        yield styled(f"…and {len(result['changes']) - most:,} more")


def _remarks(result: Json, most_warnings: int | None = None) -> Lines:
    warnings = result.get("warnings", [])
    for label, style, remarks in (
        ("Problem", "red", result["problems"]),
        ("Warning", "yellow", warnings[:most_warnings]),
        ("Stored secret", "red", result.get("stored_secrets", [])),
        ("Skipped as secret", "yellow", result.get("secrets", [])),
    ):
        for remark in remarks:
            yield styled((f"{label}: ", style), (short(remark["path"]), "cyan"), f": {remark['reason']}")
    if result.get("secrets"):
        yield styled(("To read such a file all the same: wellread ingest --allow-secrets FILE", "dim"))
    if most_warnings and len(warnings) > most_warnings:
        yield styled(
            (f"…and {len(warnings) - most_warnings:,} more warnings, which `wellread status` lists.", "yellow")
        )


def answer_view(result: Json) -> Lines:
    if result["answer"] is not None:  # None if it has been streamed
        answer = styled((with_tables(result["answer"]), "" if result["answered"] else "yellow"))
        answer.highlight_regex(r"(?m)\[\d\]$", "bold")
        yield answer
    if result["citations"]:
        yield styled()
        yield from (line for each in result["citations"] for line in citation_view(each))
    yield from unsupported_view(result["unsupported"])
    if result["nearest"]:
        yield styled(("\nThe nearest passages:", "bold"))
        yield from previews(result["nearest"])


def citation_view(citation: Json, *, full: bool = False) -> Lines:
    """With `full`, all of its text. Otherwise only the start of a computed result, which no file holds."""
    yield place(f"[{citation['n']}]", citation)
    is_computed, lines = citation["query"] is not None, citation["text"].split("\n")
    if is_computed:
        yield styled((wrapped(citation["query"], INDENT), "dim"))
    if full or is_computed:
        yield styled(with_tables("\n".join(lines if full else lines[:RESULT_LINES]), INDENT))
    if is_computed and not full and len(lines) > RESULT_LINES:
        yield styled(
            (f"{INDENT}…and {count_of(len(lines) - RESULT_LINES, 'more line')}. See: wellread runs show --full", "dim")
        )


def unsupported_view(sentences: list[str]) -> Lines:
    if sentences:
        yield styled(("\nNot found in the sources:", "bold yellow"))
        yield from (styled((f"  - {wrapped(each, INDENT).lstrip()}", "yellow")) for each in sentences)


def _search_view(result: Json) -> Lines:
    yield from previews(result["hits"]) if result["hits"] else [styled("Nothing was found.")]


def _show_view(result: Json) -> Lines:
    for number, chunk in enumerate(result["chunks"], 1):
        yield place(f"{number:>2}.", chunk)
        yield styled(textwrap.indent(printable(chunk["text"]), INDENT), "\n")
    yield styled((count_of(len(result["chunks"]), "chunk"), "dim"))


def _status_view(status: Json) -> Lines:
    from wellread.retrieval.presets import PRESETS

    yield styled(("Home: ", "bold"), status["home"])
    yield styled(("Model cache: ", "bold"), status["model_cache"])
    for name, label, action in (
        ("waiting_reviews", "Proposals that await review", "review"),
        ("waiting_extractions", "Messages that the model has yet to read", "memory extract"),
    ):
        if status[name]:
            yield styled((f"{label}: ", "bold"), f"{status[name]:,}. See: wellread {action}")
    if not status["collections"]:
        yield styled("\nNothing has been ingested. Start with: wellread ingest FOLDER")
    for each in status["collections"]:
        sizes = f"{count_of(each['documents'], 'document')}, {count_of(each['chunks'], 'chunk')}"
        marks = "".join(f", {name.replace('_', '-')}" for name in ("local_only", "trusted") if each[name])
        yield styled((f"\nCollection {each['name']}: ", "bold"), f"{sizes}, preset {each['preset']}{marks}")
        if each["embedder"] != PRESETS[each["preset"]].embedder:
            yield styled(f"Embedder: {each['embedder']}")
        if each["weights"]:
            yield styled("Tuned weights: ", ", ".join(f"{name} {value:g}" for name, value in each["weights"].items()))
        for label, name in (("Synced from", "roots"), ("Removed", "removed")):
            yield from (styled(f"{label}: ", (short(path), "cyan")) for path in each[name])
        yield from _remarks(each)
        yield from (styled(("Note: ", "yellow"), notice) for notice in each["notices"])


def _remove_view(result: Json) -> Lines:
    yield from _remarks(result)
    for path in result["restored"]:
        yield styled("The next `wellread ingest` reads ", (short(path), "cyan"), " again.")
    if result["removed"] or not (result["restored"] or result["problems"]):
        yield styled(
            f"Removed {count_of(result['removed'], 'document')}. Syncs leave these paths out until `remove --undo`."
        )
    if result["purged"]:
        yield from receipt_view(result["purged"])


def _mark_view(result: Json) -> Lines:
    reach = "is local-only: no remote model gets its text" if result["local_only"] else "may go to any model"
    yield styled(
        f"Collection {result['collection']} {reach}. Its text is {'trusted' if result['trusted'] else 'untrusted'}."
    )
