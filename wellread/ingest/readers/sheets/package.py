"""The parts of an XLSX or XLSB file, found by their relationships."""

import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote

from lxml.etree import _Element

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.sheets.sheet import PROTECTED, Sheet, area
from wellread.ingest.readers.sheets.streaming import elements


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # Some programs write other capitals than they refer to, or backslashes, and Excel opens their files.
        self._members = {_key(member.filename): member for member in archive.infolist()}
        self.workbook = next(iter(self.related("", "officeDocument")), "xl/workbook.xml")

    def open(self, part: str) -> IO[bytes]:
        if not (member := self._members.get(_key(part))):
            raise UnreadableError(DAMAGED)
        if member.flag_bits & 1:
            raise UnreadableError(PROTECTED)
        return self._archive.open(member)

    def elements(self, part: str, *names: str) -> Iterator[_Element]:
        with self.open(part) as file:
            yield from elements(file, *names)

    def related(self, part: str, kind: str) -> list[str]:
        return [path for each, path in self.relations(part).values() if each == kind and _key(path) in self._members]

    def relations(self, part: str) -> dict[str, tuple[str, str]]:
        """Each one's kind and path, by its id."""
        folder, name = posixpath.split(part)
        listing, found = posixpath.join(folder, "_rels", f"{name}.rels"), {}
        for each in self.elements(listing, "Relationship") if _key(listing) in self._members else ():
            path = posixpath.normpath(posixpath.join(folder, each.get("Target", "").replace("\\", "/")))
            found[each.get("Id", "")] = (each.get("Type", "").rpartition("/")[2], path.lstrip("/"))
        return found

    def add_text_boxes(self, sheet: Sheet, part: str) -> None:
        for drawing in self.related(part, "drawing"):
            for box in self.elements(drawing, "txBody"):
                if next(box.iterancestors("{*}Fallback"), None) is None:
                    paragraphs = (each.iter("{*}t", "{*}br") for each in box.iter("{*}p"))
                    sheet.text_boxes.append("\n".join("".join(run.text or " " for run in each) for each in paragraphs))

    def add_threads(self, sheet: Sheet, part: str) -> None:
        """Each thread also has a plain comment, with a notice for older versions of Excel, which this replaces."""
        listed = (self.elements(path, "threadedComment") for path in self.related(part, "threadedComment"))
        replies = [(area(each.get("ref", "")), each.findtext("{*}text", "")) for found in listed for each in found]
        placed = [(cell.top, cell.left, text) for cell, text in replies if cell]
        for row, column, _ in placed:
            sheet.comments.pop((row, column), None)
        for reply in placed:
            sheet.comment(*reply)


def _key(path: str) -> str:
    return unquote(path).replace("\\", "/").lstrip("/").lower()
