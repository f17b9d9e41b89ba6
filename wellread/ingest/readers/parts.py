"""Files inside files: attachments, and the members of archives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wellread.decoding import SNIFF_BYTES, clean
from wellread.errors import UnreadableError
from wellread.ingest import scan, secrets
from wellread.ingest.blocks import Block, Document
from wellread.ingest.readers import suffix_of
from wellread.ingest.readers.choosing import read_any, secrets_in
from wellread.ingest.readers.source import OverLimit, Source
from wellread.paths import ancestry

_ABOUT_A_PART = re.compile(r"(?s)(.*?) in it( was not read)?: (.*)")
_MOST_NAMES, _MOST_WARNINGS = 3, 10


def add_part(whole: Document, source: Source, name: str, data: bytes, above: tuple[str, ...] = ()) -> None:
    """Add an inner file's blocks under its name. One that cannot be read becomes a warning.

    Pages, sheets and lines are the inner file's own. Secrets, litter and what is no document are left out.
    """
    label = label_of(name)
    by_name = any(map(secrets.reason_by_path, ancestry(label.replace("\\", "/")))) and secrets.BY_NAME
    reason = by_name or secrets.reason_by_head(data[:SNIFF_BYTES])
    if is_left_out(label) or source.leaves_out(label, reason):
        return
    try:
        part = read_any(inner := source.inner(data, suffix_of(label)))
    except OverLimit:
        raise
    except UnreadableError as error:
        whole.warnings.append(f"{label} in it was not read: {error}")
        return
    if part is None or source.leaves_out(label, secrets_in(inner, part, label)):
        return
    add_document(whole, label, part, above)


def add_document(whole: Document, label: str, part: Document, above: tuple[str, ...] = ()) -> None:
    whole.warnings += [f"{label} in it: {warning}" for warning in part.warnings]
    if not part.blocks:
        return
    place = (*above, label)
    whole.blocks.append(Block("heading", label, place))
    if part.title and part.title != label and not any(part.title in block.heading for block in part.blocks):
        place = (*place, part.title)
        whole.blocks.append(Block("heading", part.title, place))
    whole.blocks += under(place, part.blocks)


def under(headings: tuple[str, ...], blocks: Iterable[Block]) -> list[Block]:
    return [replace(block, heading=headings + block.heading) for block in blocks]


def label_of(name: str) -> str:
    return " ".join(clean(name).split()) or "unnamed"


def is_left_out(name: str) -> bool:
    """Without a word. A hidden file of secrets is left out later, and named."""
    parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")]
    reasons = set(filter(None, map(scan.reason_by_name, parts)))
    return bool(reasons) and not (reasons == {scan.HIDDEN} and secrets.reason_by_path("/".join(parts)))


def summarised(warnings: Sequence[str]) -> list[str]:
    """Inner files that share a cause share a warning, so that an archive of a thousand scans gives one."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for warning in dict.fromkeys(warnings):
        about = _ABOUT_A_PART.fullmatch(warning)
        by_cause.setdefault((about[2] or "", about[3]) if about else ("", warning), []).append(
            about[1] if about else ""
        )
    lines = []
    for (verb, cause), labels in by_cause.items():
        lines += [cause] * ("" in labels)
        if names := list(filter(None, labels)):
            more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
            said = verb.replace("was", "were") if len(names) > 1 else verb
            lines.append(f"{', '.join(names[:_MOST_NAMES])}{more} in it{said}: {cause}")
    if len(lines) <= _MOST_WARNINGS:
        return lines
    return [
        *lines[: _MOST_WARNINGS - 1],
        f"there are {len(lines) - _MOST_WARNINGS + 1:,} more warnings about its parts",
    ]
