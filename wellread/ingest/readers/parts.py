"""Files inside files: attachments, and the members of archives."""

from dataclasses import replace

from wellread.decoding import SNIFF_BYTES, clean
from wellread.errors import UnreadableError
from wellread.ingest import skipping
from wellread.ingest.blocks import Block, Document
from wellread.ingest.readers import suffix_of
from wellread.ingest.readers.choosing import read_any
from wellread.ingest.readers.source import OverLimit, Source


def add_part(whole: Document, source: Source, name: str, data: bytes, above: tuple[str, ...] = ()) -> None:
    """Add an inner file's blocks under its name. One that cannot be read becomes a warning.

    Pages, sheets and lines are the inner file's own. Secrets, litter and what is no document are left out.
    """
    label = " ".join(clean(name).split()) or "unnamed"
    folders_and_name = [part for part in label.replace("\\", "/").split("/") if part.strip(".")]
    if any(map(skipping.reason_by_name, folders_and_name)) or skipping.holds_a_key(data[:SNIFF_BYTES]):
        return
    try:
        part = read_any(source.inner(data, suffix_of(label)))
    except OverLimit:
        raise
    except UnreadableError as error:
        whole.warnings.append(f"{label} in it was not read: {error}")
        return
    if part is None:
        return
    whole.warnings += [f"{label} in it: {warning}" for warning in part.warnings]
    if part.blocks:
        place = (*above, label)
        whole.blocks.append(Block("heading", label, place))
        whole.blocks += [replace(block, heading=place + block.heading) for block in part.blocks]
