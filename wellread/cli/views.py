"""Results for a person. They are drawn from the JSON form, so the two cannot disagree."""

import os
import textwrap
from collections.abc import Iterator
from typing import Any

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from wellread.cli.streams import printable
from wellread.paths import as_prefix

Json = dict[str, Any]
MOST_WARNINGS = 10
PREVIEW_CHARACTERS = 320
WIDEST = 100
INDENT = "    "


def show(command: str, result: Json) -> None:
    console = Console(highlight=False, soft_wrap=True)  # paths are never broken, so they stay clickable
    for line in _VIEWS[command](result):
        console.print(line)


def _line(*parts: str | tuple[str, str]) -> Text:
    """All text passes through here: never as markup, and without control characters."""
    return Text.assemble(
        *(printable(part) if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts)
    )


def _wrapped(text: str, indent: str = "") -> str:
    console = Console()
    width = max(min(console.width, WIDEST) - len(indent), 20) if console.is_terminal or indent else 10**6
    lines = (
        part
        for line in printable(text).split("\n")
        for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]
    )
    return "\n".join(indent + piece for line in lines for piece in chop_cells(line, width) or [""])


def _short(path: str) -> str:
    """Relative to the current folder or the home folder, where that is possible."""
    for folder, mark in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if path.startswith(as_prefix(folder)) and os.path.dirname(folder) != folder:
            path = mark + path.removeprefix(as_prefix(folder))
            break
    return path.replace("\n", "\\n")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _place(label: str, passage: Json) -> Text:
    place = _short(passage["path"])
    if lines := passage.get("quote_lines") or passage["lines"]:
        place += f":{lines[0]}" if lines[0] == lines[1] else f":{lines[0]}-{lines[1]}"
    place += "".join(f", {name} {passage[name]}" for name in ("page", "sheet") if passage[name])
    heading = textwrap.shorten(" › ".join(passage["heading"][-3:]), 120, placeholder="…")
    return _line((label, "bold"), " ", (place, "cyan"), (f"  {heading}" if heading else "", "dim"))


def _previews(hits: list[Json]) -> Iterator[Text]:
    for rank, hit in enumerate(hits, 1):
        words = " ".join(printable(hit["text"]).split())
        yield _place(f"{rank:>2}.", hit)
        yield _line(_wrapped(words[:PREVIEW_CHARACTERS] + ("…" if len(words) > PREVIEW_CHARACTERS else ""), INDENT))
        if rank < len(hits):
            yield _line()


def _remarks(result: Json, most_warnings: int | None = None) -> Iterator[Text]:
    warnings = result.get("warnings", [])
    for label, style, remarks in (
        ("Problem", "red", result["problems"]),
        ("Warning", "yellow", warnings[:most_warnings]),
    ):
        for remark in remarks:
            yield _line((f"{label}: ", style), (_short(remark["path"]), "cyan"), f": {remark['reason']}")
    if most_warnings and len(warnings) > most_warnings:
        yield _line((f"…and {len(warnings) - most_warnings:,} more warnings, which `wellread status` lists.", "yellow"))


def _ingest(report: Json) -> Iterator[Text]:
    yield from _remarks(report, MOST_WARNINGS)
    counts = [f"{report[name]:,} {name}" for name in ("added", "updated", "unchanged", "removed")]
    counts[1] += f" ({report['moved']:,} moved)" if report["moved"] else ""
    counts += [_count(len(report["problems"]), "problem")] if report["problems"] else []
    yield _line(("Files: ", "bold"), ", ".join(counts))
    yield _line(("Chunks: ", "bold"), f"{report['chunks']:,} stored, {report['embedded']:,} embedded now")
    if report["skipped"]:
        yield _line(("Skipped: ", "bold"), ", ".join(f"{count:,} {why}" for why, count in report["skipped"].items()))


def _search(result: Json) -> Iterator[Text]:
    yield from _previews(result["hits"]) if result["hits"] else [_line("Nothing was found.")]


def _ask(result: Json) -> Iterator[Text]:
    answer = _line((_wrapped(result["answer"]), "" if result["answered"] else "yellow"))
    answer.highlight_regex(r"(?m)\[\d\]$", "bold")
    yield answer
    if result["citations"]:
        yield _line()
        yield from (_place(f"[{citation['n']}]", citation) for citation in result["citations"])
    if result["nearest"]:
        yield _line(("\nThe nearest passages:", "bold"))
        yield from _previews(result["nearest"])


def _show(result: Json) -> Iterator[Text]:
    for number, chunk in enumerate(result["chunks"], 1):
        yield _place(f"{number:>2}.", chunk)
        yield _line(textwrap.indent(printable(chunk["text"]), INDENT), "\n")
    yield _line((_count(len(result["chunks"]), "chunk"), "dim"))


def _remove(report: Json) -> Iterator[Text]:
    yield from _remarks(report)
    for path in report["restored"]:
        yield _line("The next `wellread ingest` reads ", (_short(path), "cyan"), " again.")
    if report["removed"] or not (report["restored"] or report["problems"]):
        yield _line(
            f"Removed {_count(report['removed'], 'document')}. Syncs leave these paths out until `remove --undo`."
        )


def _status(status: Json) -> Iterator[Text]:
    yield _line(("Home: ", "bold"), status["home"])
    yield _line(("Model cache: ", "bold"), status["model_cache"])
    if not status["collections"]:
        yield _line("\nNothing has been ingested. Start with: wellread ingest FOLDER")
    for each in status["collections"]:
        sizes = f"{_count(each['documents'], 'document')}, {_count(each['chunks'], 'chunk')}"
        yield _line((f"\nCollection {each['name']}: ", "bold"), f"{sizes}, preset {each['preset']}")
        for label, name in (("Synced from", "roots"), ("Removed", "removed")):
            yield from (_line(f"{label}: ", (_short(path), "cyan")) for path in each[name])
        yield from _remarks(each)
        yield from (_line(("Note: ", "yellow"), notice) for notice in each["notices"])


def _reindex(report: Json) -> Iterator[Text]:
    yield _line(
        f"Collection {report['collection']} is indexed with {report['embedder']}: "
        f"{_count(report['documents'], 'document')}, {_count(report['chunks'], 'chunk')}, "
        f"{report['embedded']:,} newly embedded."
    )


def _fetch(result: Json) -> Iterator[Text]:
    yield _line(f"The models of preset {result['preset']} are ready in ", (result["model_cache"], "cyan"))


_VIEWS = {
    "ingest": _ingest,
    "search": _search,
    "ask": _ask,
    "show": _show,
    "remove": _remove,
    "status": _status,
    "reindex": _reindex,
    "fetch": _fetch,
}
