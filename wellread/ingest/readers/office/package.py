"""The parts of an OOXML package, which refer to one another by relationships."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import unquote

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED, open_zip
from wellread.ingest.readers.office.content import EMPTY
from wellread.ingest.readers.office.elements import Element, attribute, children, parse
from wellread.ingest.readers.source import Source


class Archive:
    """Names are matched as Office does: in any case, with either slash."""

    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source, self._archive, self._read = source, archive, set[str]()
        self._members = {self._key(member.filename): member for member in archive.infolist()}

    @staticmethod
    def _key(path: str) -> str:
        return posixpath.normpath("/" + unquote(path).replace("\\", "/").lstrip("/")).lower()

    def __contains__(self, path: str) -> bool:
        return self._key(path) in self._members

    def read(self, path: str) -> bytes:
        if not (member := self._members.get(key := self._key(path))):
            raise UnreadableError(DAMAGED)
        self._source.count_unpacked(member.file_size if key in self._read else 0)  # once is counted already
        self._read.add(key)
        return self._archive.read(member)


@contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    if not source.data:
        raise UnreadableError(EMPTY)
    with open_zip(source) as archive:
        yield Archive(source, archive)


class Part:
    def __init__(self, archive: Archive, path: str = "") -> None:
        self.archive, self.path = archive, path

    def read(self) -> bytes:
        return self.archive.read(self.path)

    @cached_property
    def root(self) -> Element:
        return parse(self.read())

    def of_kind(self, kind: str) -> "Part | None":
        paths = (path for each, path in self._relationships.values() if each == kind and path in self.archive)
        return next((Part(self.archive, path) for path in paths), None)

    def root_of(self, kind: str) -> Element | None:
        part = self.of_kind(kind)
        return part.root if part else None

    def named_by(self, element: Element | None, name: str = "id") -> "Part | None":
        """The part that an attribute such as `r:id` names. None if it is missing, or outside the file."""
        for key, identifier in () if element is None else element.items():
            if key.endswith(f"relationships}}{name}") and identifier in self._relationships:
                path = self._relationships[identifier][1]
                return Part(self.archive, path) if path in self.archive else None
        return None

    @cached_property
    def _relationships(self) -> dict[str, tuple[str, str]]:
        folder, name = posixpath.split(self.path)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            attribute(each, "Id"): (
                attribute(each, "Type").rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, attribute(each, "Target").replace("\\", "/"))),
            )
            for each in children(parse(self.archive.read(listing)) if listing in self.archive else None, "Relationship")
            if attribute(each, "TargetMode") != "External"
        }


def main_part(archive: Archive, usual_path: str) -> Part:
    return Part(archive).of_kind("officeDocument") or Part(archive, usual_path)
