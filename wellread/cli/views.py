"""Results for a person. They are drawn from the JSON form, so the two cannot disagree."""

import os
import textwrap
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from wellread.cli.memory_views import receipt_lines
from wellread.cli.streams import printable
from wellread.cli.typesetting import INDENT, count_of, display, styled, wrapped
from wellread.paths import as_prefix
from wellread.retrieval.presets import PRESETS

Json = dict[str, Any]
MOST_WARNINGS, MOST_CHANGES, MOST_RELATED = 10, 20, 3
PREVIEW_CHARACTERS = 320


def show(command: str, result: Json) -> None:
    display(_VIEWS[command](result))


def short(path: str) -> str:
    """Relative to the current folder or the home folder, where that is possible."""
    for folder, mark in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if path.startswith(as_prefix(folder)) and os.path.dirname(folder) != folder:
            path = mark + path.removeprefix(as_prefix(folder))
            break
    return path.replace("\n", "\\n")


def place(label: str, passage: Json) -> Text:
    where = f"memory {passage['memory']}" if passage.get("memory") else short(passage["path"])
    first, last = passage.get("quote_lines") or passage["lines"] or (None, None)
    span = f"{first}" if first == last else f"{first}-{last}"
    where += f":{span}" if first and not passage["sheet"] else ""
    where += "".join(f", {name} {passage[name]}" for name in ("page", "sheet") if passage[name])
    where += f", row{'s' * (first != last)} {span}" if first and passage["sheet"] else ""
    heading = textwrap.shorten(" › ".join(passage["heading"][-3:]), 120, placeholder="…")
    return styled((label, "bold"), " ", (where, "cyan"), (f"  {heading}" if heading else "", "dim"))


def previews(hits: list[Json]) -> Iterator[Text]:
    for rank, hit in enumerate(hits, 1):
        words = " ".join(printable(hit["text"]).split())
        yield place(f"{rank:>2}.", hit)
        yield styled(wrapped(words[:PREVIEW_CHARACTERS] + ("…" if len(words) > PREVIEW_CHARACTERS else ""), INDENT))
        for name, label in (
            ("copies", "Also in"),
            ("older", "An older version is in"),
            ("newer", "A newer version is in"),
        ):
            if hit[name]:
                dated = f"Of {hit['date']}. " if name != "copies" else ""
                more = f" and {len(hit[name]) - MOST_RELATED} more" if len(hit[name]) > MOST_RELATED else ""
                yield styled((f"{INDENT}{dated}{label} {', '.join(map(short, hit[name][:MOST_RELATED]))}{more}", "dim"))
        if rank < len(hits):
            yield styled()


def _remarks(result: Json, most_warnings: int | None = None) -> Iterator[Text]:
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


def _changes(report: Json, most: int | None = None) -> Iterator[Text]:
    for change in report["changes"][:most]:
        origin = f" (from {short(change['previous'])})" if change["previous"] else ""
        yield styled(f"{change['action']:<8}", (short(change["path"]), "cyan"), origin)
    if most and len(report["changes"]) > most:
        yield styled(f"…and {len(report['changes']) - most:,} more")


def _watch(report: Json) -> Iterator[Text]:
    yield from _changes(report, MOST_CHANGES)
    yield from _remarks(report, MOST_WARNINGS)


def _dry_run(report: Json) -> Iterator[Text]:
    yield from _changes(report)
    yield from _ingest(report, with_chunks=False)
    yield styled(("This was a dry run: nothing was changed. A new file's faults show only when it is read.", "dim"))


def _ingest(report: Json, *, with_chunks: bool = True) -> Iterator[Text]:
    yield from _remarks(report, MOST_WARNINGS)
    counts = [f"{report[name]:,} {name}" for name in ("added", "updated", "unchanged", "removed")]
    counts[1] += f" ({report['moved']:,} moved)" if report["moved"] else ""
    counts += [count_of(len(report["problems"]), "problem")] if report["problems"] else []
    yield styled(("Files: ", "bold"), ", ".join(counts))
    if with_chunks:
        yield styled(("Chunks: ", "bold"), f"{report['chunks']:,} stored, {report['embedded']:,} embedded now")
    if report["skipped"]:
        yield styled(("Skipped: ", "bold"), ", ".join(f"{count:,} {why}" for why, count in report["skipped"].items()))


def _search(result: Json) -> Iterator[Text]:
    yield from previews(result["hits"]) if result["hits"] else [styled("Nothing was found.")]


def _ask(result: Json) -> Iterator[Text]:
    if result["answer"] is not None:  # None if it has been streamed
        answer = styled((wrapped(result["answer"]), "" if result["answered"] else "yellow"))
        answer.highlight_regex(r"(?m)\[\d\]$", "bold")
        yield answer
    if result["citations"]:
        yield styled()
        yield from (place(f"[{citation['n']}]", citation) for citation in result["citations"])
    if result["nearest"]:
        yield styled(("\nThe nearest passages:", "bold"))
        yield from previews(result["nearest"])


def _show(result: Json) -> Iterator[Text]:
    for number, chunk in enumerate(result["chunks"], 1):
        yield place(f"{number:>2}.", chunk)
        yield styled(textwrap.indent(printable(chunk["text"]), INDENT), "\n")
    yield styled((count_of(len(result["chunks"]), "chunk"), "dim"))


def _remove(report: Json) -> Iterator[Text]:
    yield from _remarks(report)
    for path in report["restored"]:
        yield styled("The next `wellread ingest` reads ", (short(path), "cyan"), " again.")
    if report["removed"] or not (report["restored"] or report["problems"]):
        yield styled(
            f"Removed {count_of(report['removed'], 'document')}. Syncs leave these paths out until `remove --undo`."
        )
    if report["purged"]:
        yield from receipt_lines(report["purged"])


def _status(status: Json) -> Iterator[Text]:
    yield styled(("Home: ", "bold"), status["home"])
    yield styled(("Model cache: ", "bold"), status["model_cache"])
    for name, label, command in (
        ("waiting_reviews", "Proposals that await review", "review"),
        ("waiting_extractions", "Messages that the model has yet to read", "memory extract"),
    ):
        if status[name]:
            yield styled((f"{label}: ", "bold"), f"{status[name]:,}. See: wellread {command}")
    if not status["collections"]:
        yield styled("\nNothing has been ingested. Start with: wellread ingest FOLDER")
    for each in status["collections"]:
        sizes = f"{count_of(each['documents'], 'document')}, {count_of(each['chunks'], 'chunk')}"
        mark = ", local-only" * each["local_only"] + ", trusted" * each["trusted"]
        yield styled((f"\nCollection {each['name']}: ", "bold"), f"{sizes}, preset {each['preset']}{mark}")
        if each["embedder"] != PRESETS[each["preset"]].embedder:
            yield styled(f"Embedder: {each['embedder']}")
        if each["weights"]:
            yield styled("Tuned weights: ", ", ".join(f"{name} {value:g}" for name, value in each["weights"].items()))
        for label, name in (("Synced from", "roots"), ("Removed", "removed")):
            yield from (styled(f"{label}: ", (short(path), "cyan")) for path in each[name])
        yield from _remarks(each)
        yield from (styled(("Note: ", "yellow"), notice) for notice in each["notices"])


def _mark(result: Json) -> Iterator[Text]:
    reach = "is local-only: no remote model gets its text" if result["local_only"] else "may go to any model"
    yield styled(
        f"Collection {result['collection']} {reach}. Its text is {'trusted' if result['trusted'] else 'untrusted'}."
    )


def _reindex(report: Json) -> Iterator[Text]:
    yield styled(
        f"Collection {report['collection']} is indexed with {report['embedder']}: "
        f"{count_of(report['documents'], 'document')}, {count_of(report['chunks'], 'chunk')}, "
        f"{report['embedded']:,} newly embedded."
    )


def _fetch(result: Json) -> Iterator[Text]:
    yield styled(f"The models of preset {result['preset']} are ready in ", (result["model_cache"], "cyan"))


_VIEWS = {
    "ingest": _ingest,
    "dry run": _dry_run,
    "watch": _watch,
    "search": _search,
    "ask": _ask,
    "show": _show,
    "remove": _remove,
    "mark": _mark,
    "status": _status,
    "reindex": _reindex,
    "fetch": _fetch,
}
