"""The XML of OOXML and OpenDocument files, and the ZIP packages that hold it.

Names are matched without their namespace, which is the main difference between the versions of each format.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO
from urllib.parse import unquote

from lxml import etree

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED, open_zip, parse_xml
from wellread.ingest.readers.office.model import EMPTY, PASSWORD
from wellread.ingest.readers.source import Source

Element = etree._Element
TRUE = ("1", "true", "on")
ODF_MANIFEST = "META-INF/manifest.xml"
_INTEGER = re.compile(r"-?\d{1,12}")


def parse(data: bytes) -> Element:
    try:
        return parse_xml(data)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(DAMAGED) from error


def name_of(element: Element) -> str:
    """Empty for an entity reference."""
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


def attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def integer(element: Element | None, name: str, default: int = 0) -> int:
    found = _INTEGER.match(attribute(element, name))
    return int(found[0]) if found else default


def value(element: Element | None, *path: str) -> str:
    """OOXML keeps most settings in the `val` of an element."""
    return attribute(child(element, *path), "val")


def stream_elements(file: IO[bytes], *names: str) -> Iterator[Element]:
    """The elements of these names, one at a time, since a large sheet's tree takes gigabytes. No entity is loaded."""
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


def release_element(element: Element) -> None:
    """Free the memory of a streamed element, and of the one before it."""
    element.clear()
    parent, previous = element.getparent(), element.getprevious()
    if parent is not None and previous is not None and previous.tag == element.tag:
        parent.remove(previous)


class ZipPackage:
    """Names are matched as Office does: in any case, with either slash."""

    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self.source = source
        self._archive = archive
        self._read: set[str] = set()
        self._members = {self._key(member.filename): member for member in archive.infolist()}

    @staticmethod
    def _key(path: str) -> str:
        return posixpath.normpath("/" + unquote(path).replace("\\", "/").lstrip("/")).lower()

    def __contains__(self, path: str) -> bool:
        return self._key(path) in self._members

    def size_of(self, path: str) -> int:
        return self._members[self._key(path)].file_size

    def open(self, path: str) -> IO[bytes]:
        if not (member := self._members.get(self._key(path))):
            raise UnreadableError(DAMAGED)
        if member.flag_bits & 1:
            raise UnreadableError(PASSWORD)
        return self._archive.open(member)

    def read(self, path: str) -> bytes:
        if (key := self._key(path)) in self._read:  # the first reading was counted when the package was opened
            self.source.count_unpacked(self.size_of(path))
        with self.open(path) as file:
            self._read.add(key)
            return file.read()

    def refuse_encrypted_odf(self) -> None:
        if ODF_MANIFEST in self and b"encryption-data" in self.read(ODF_MANIFEST):
            raise UnreadableError(PASSWORD)


@contextmanager
def open_package(source: Source) -> Iterator[ZipPackage]:
    if not source.data:
        raise UnreadableError(EMPTY)
    with open_zip(source) as archive:
        yield ZipPackage(source, archive)


class PackagePart:
    """A file in an OOXML package. Parts refer to one another by relationships, each with an id and a kind."""

    def __init__(self, package: ZipPackage, path: str = "") -> None:
        self.package = package
        self.path = path

    def read(self) -> bytes:
        return self.package.read(self.path)

    @cached_property
    def root(self) -> Element:
        return parse(self.read())

    def stream(self, *names: str) -> Iterator[Element]:
        with self.package.open(self.path) as file:
            yield from stream_elements(file, *names)

    def all_of_kind(self, kind: str) -> list["PackagePart"]:
        paths = (path for each, path in self._relationships.values() if each == kind)
        return [PackagePart(self.package, path) for path in paths]

    def of_kind(self, kind: str) -> "PackagePart | None":
        return next(iter(self.all_of_kind(kind)), None)

    def root_of(self, kind: str) -> Element | None:
        part = self.of_kind(kind)
        return part.root if part else None

    def with_id(self, identifier: str) -> "PackagePart | None":
        """None if the part is missing, or outside the file."""
        found = self._relationships.get(identifier)
        return PackagePart(self.package, found[1]) if found else None

    def named_by(self, element: Element | None, name: str = "id") -> "PackagePart | None":
        """The part that an attribute such as `r:id` names."""
        for key, identifier in () if element is None else element.items():
            if key.endswith(f"relationships}}{name}"):
                return self.with_id(identifier)
        return None

    @cached_property
    def _relationships(self) -> dict[str, tuple[str, str]]:
        """The kind and the path of each related part that is in the package, by id."""
        folder, name = posixpath.split(self.path)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self.package:
            return {}
        found = {}
        for each in children(parse(self.package.read(listing)), "Relationship"):
            path = posixpath.normpath(posixpath.join(folder, attribute(each, "Target").replace("\\", "/")))
            if attribute(each, "TargetMode") != "External" and path in self.package:
                found[attribute(each, "Id")] = attribute(each, "Type").rpartition("/")[2], path
        return found


def main_part(package: ZipPackage, usual_path: str) -> PackagePart:
    return PackagePart(package).of_kind("officeDocument") or PackagePart(package, usual_path)
