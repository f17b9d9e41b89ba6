"""Files that hold other files: opening ZIP and XML safely, and reading attachments and the members of archives."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from wellread.decoding import SNIFF_BYTES, clean
from wellread.errors import UnreadableError
from wellread.ingest import secrets
from wellread.ingest.blocks import Document, DocumentBlock
from wellread.ingest.readers.source import HIDDEN, ReadLimitError, Source, reason_by_name, suffix_of
from wellread.paths import ancestry

if TYPE_CHECKING:
    from lxml.etree import _Element

DAMAGED = "it is damaged or cut short; download it again, or open it and save it again"
ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError)


@contextmanager
def open_zip(source: Source) -> Iterator[zipfile.ZipFile]:
    """The whole declared size is counted at once. zipfile gives no member more bytes than it declares."""
    try:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            source.count_unpacked(sum(member.file_size for member in archive.infolist()))
            yield archive
    except ZIP_FAILURES as error:
        raise UnreadableError(DAMAGED) from error


def parse_xml(data: bytes) -> "_Element":
    """Raises lxml's XMLSyntaxError. References to a document's own entities stay in the tree, unexpanded."""
    from lxml import etree

    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, huge_tree=True, remove_comments=True, remove_pis=True
    )
    return etree.fromstring(data, parser)


# --- Files inside files: attachments, and the members of archives.

_ABOUT_A_PART = re.compile(r"(?s)(.*?) in it( was not read)?: (.*)")
_MOST_NAMES, _MOST_WARNINGS = 3, 10


def add_part(
    whole: Document,
    source: Source,
    name: str,
    data: bytes,
    above: tuple[str, ...] = (),
    beside: Callable[[str], bytes | None] = lambda path: None,
) -> None:
    """Add an inner file's blocks under its name. One that cannot be read becomes a warning.

    Pages, sheets and lines are the inner file's own. Secrets, litter and what is no document are left out.
    """
    label = label_of(name)
    by_name = any(map(secrets.reason_by_path, ancestry(label.replace("\\", "/")))) and secrets.BY_NAME
    reason = by_name or secrets.reason_by_head(data[:SNIFF_BYTES])
    if is_left_out(label) or source.leaves_out(label, reason):
        return
    try:
        part = source.readers.read(inner := replace(source.inner(data, suffix_of(label)), beside=beside))
    except ReadLimitError:
        raise
    except UnreadableError as error:
        whole.warnings.append(f"{label} in it was not read: {error}")
        return
    if part is None or source.leaves_out(label, source.readers.secrets_in(inner, part, label)):
        return
    add_document(whole, label, part, above)


def add_document(whole: Document, label: str, part: Document, above: tuple[str, ...] = ()) -> None:
    whole.warnings += [f"{label} in it: {warning}" for warning in part.warnings]
    if not part.blocks:
        return
    place = (*above, label)
    whole.blocks.append(DocumentBlock("heading", label, place))
    if part.title and part.title != label and not any(part.title in block.heading for block in part.blocks):
        place = (*place, part.title)
        whole.blocks.append(DocumentBlock("heading", part.title, place))
    whole.blocks += under(place, part.blocks)


def under(headings: tuple[str, ...], blocks: Iterable[DocumentBlock]) -> list[DocumentBlock]:
    return [replace(block, heading=headings + block.heading) for block in blocks]


def label_of(name: str) -> str:
    return " ".join(clean(name).split()) or "unnamed"


def is_left_out(name: str) -> bool:
    """Whether an inner file is skipped silently. A hidden file of secrets is skipped later, and reported."""
    parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")]
    reasons = set(filter(None, map(reason_by_name, parts)))
    return bool(reasons) and not (reasons == {HIDDEN} and secrets.reason_by_path("/".join(parts)))


def summarised(warnings: Sequence[str]) -> list[str]:
    """Inner files that share a cause share a warning, so that an archive of a thousand scans gives one."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for warning in dict.fromkeys(warnings):
        about = _ABOUT_A_PART.fullmatch(warning)
        label, verb, cause = about.groups("") if about else ("", "", warning)
        by_cause.setdefault((verb, cause), []).append(label)
    lines = []
    for (verb, cause), labels in by_cause.items():
        if "" in labels:
            lines.append(cause)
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
