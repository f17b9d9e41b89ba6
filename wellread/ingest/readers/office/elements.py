"""XML by local names. Strict and transitional OOXML, and each generation of ODF, differ mostly in namespaces."""

import re
from collections.abc import Iterator

from lxml.etree import XMLSyntaxError, _Element

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED, parse_xml

Element = _Element
_INTEGER = re.compile(r"-?\d{1,12}")


def parse(data: bytes) -> Element:
    try:
        return parse_xml(data)
    except XMLSyntaxError as error:
        raise UnreadableError(DAMAGED) from error


def name_of(element: Element) -> str:
    """An entity reference has none."""
    tag: object = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def child(element: Element | None, *path: str) -> Element | None:
    for name in path:
        element = None if element is None else next(element.iterchildren("{*}" + name), None)
    return element


def children(element: Element | None, name: str) -> Iterator[Element]:
    return iter(()) if element is None else element.iterchildren("{*}" + name)


def descendants(element: Element | None, *names: str) -> Iterator[Element]:
    return iter(()) if element is None else element.iter(*("{*}" + name for name in names))


def attribute(element: Element | None, name: str, default: str = "") -> str:
    for key, value in () if element is None else element.items():
        if key.rpartition("}")[2] == name:
            return value
    return default


def integer(element: Element | None, name: str, default: int = 0) -> int:
    found = _INTEGER.match(attribute(element, name))
    return int(found[0]) if found else default


def value(element: Element | None, *path: str) -> str:
    """OOXML keeps most settings in the `val` of an element."""
    return attribute(child(element, *path), "val")
