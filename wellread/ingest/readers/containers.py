"""ZIP and XML, opened safely. Nothing is written to disk, no entity is loaded, and no address is fetched."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wellread.errors import UnreadableError
from wellread.ingest.readers.source import Source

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
