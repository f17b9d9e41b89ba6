"""XML read a piece at a time, since a large sheet's tree would take gigabytes."""

from collections.abc import Iterator
from typing import IO

from lxml import etree
from lxml.etree import _Element

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED


def elements(file: IO[bytes], *names: str) -> Iterator[_Element]:
    """Each element of these names, in any namespace, once it is complete. No entity is loaded."""
    found = etree.iterparse(
        file,
        tag=[f"{{*}}{name}" for name in names],
        resolve_entities=False,
        no_network=True,
        load_dtd=False,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        yield from (element for _, element in found)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(DAMAGED) from error


def rows_with(file: IO[bytes], row_end: bytes, values: tuple[bytes, bytes]) -> Iterator[object]:
    """A quick count of the rows that hold either mark of a value. It parses nothing, and errs low."""
    first, second = values
    while piece := file.read(4_000_000):
        yield from (row for row in piece.split(row_end)[:-1] if first in row or second in row)


def release(element: _Element) -> None:
    """Free it, and its like before it."""
    element.clear()
    parent, previous = element.getparent(), element.getprevious()
    if parent is not None and previous is not None and previous.tag == element.tag:
        parent.remove(previous)


def name_of(element: _Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attributes(element: _Element) -> dict[str, str]:
    """By their names without the namespace."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}
