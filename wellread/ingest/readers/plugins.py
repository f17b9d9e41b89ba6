"""Readers that other packages register."""

from dataclasses import replace
from functools import cache, partial

from wellread.decoding import clean
from wellread.errors import WellreadError
from wellread.ingest.blocks import Document
from wellread.ingest.readers import READERS, Reader
from wellread.ingest.readers.source import Source

GROUP = "wellread.readers"


@cache
def registered() -> dict[str, Reader]:
    """By suffix. One that is broken stops the ingest, or its files would be read another way without a word."""
    from importlib.metadata import entry_points

    by_suffix: dict[str, Reader] = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.value):
        try:
            reader = _checked(entry.load(), by_suffix)
        except Exception as error:
            package = entry.dist.name if entry.dist else entry.module
            raise WellreadError(
                f"The reader {entry.value} cannot be used ({type(error).__name__}: {error}). "
                f"Mend or uninstall the package {package}."
            ) from error
        by_suffix |= dict.fromkeys(reader.suffixes, reader)
    return by_suffix


def _checked(reader: object, taken: dict[str, Reader]) -> Reader:
    if not isinstance(reader, Reader) or not isinstance(reader.version, int):
        raise TypeError("it must be a wellread.readers.Reader, with a whole number as its version")
    if reader.name in READERS or any(reader.name == other.name for other in taken.values()):
        raise ValueError(f"another reader is named {reader.name}")
    listed = reader.suffixes.split() if isinstance(reader.suffixes, str) else reader.suffixes
    suffixes = frozenset("." + suffix.lower().lstrip(".") for suffix in listed)
    for suffix in sorted(suffixes & taken.keys()):
        raise ValueError(f"the reader {taken[suffix].name} reads {suffix} files too")
    return replace(reader, suffixes=suffixes, read=partial(_cleaned, reader))


def _cleaned(reader: Reader, source: Source) -> Document:
    """Text that no store accepts must not get past its own file."""
    document = reader.read(source)
    blocks = [
        replace(
            each,
            text=clean(each.text),
            heading=tuple(map(clean, each.heading)),
            sheet=each.sheet and clean(each.sheet),
        )
        for each in document.blocks
    ]
    tags, warnings = list(map(clean, document.tags)), list(map(clean, document.warnings))
    return Document(blocks, document.title and clean(document.title), document.date, tags, warnings)
