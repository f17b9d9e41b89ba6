"""What old Word and PowerPoint files share: the OLE compound file around them, and their pictures."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import olefile

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.model import EMPTY, Picture
from wellread.ingest.readers.source import Source

_PICTURE_HEADER = re.compile(rb"[\xa0\xb0]\x46\x1d\xf0|[\x20\x30]\x6e\x1d\xf0|[\x00\x10]\x6e\x1e\xf0")  # JPEG, PNG


def read_streams(source: Source, *names: str) -> list[bytes]:
    """The first stream is required. Any other that is missing is returned empty."""
    if not source.data:
        raise UnreadableError(EMPTY)
    try:
        with olefile.OleFileIO(io.BytesIO(source.data)) as container:
            sizes = [container.get_size(name) if container.exists(name) else 0 for name in names]
            if not sizes[0] or max(sizes) > len(source.data):
                raise UnreadableError(DAMAGED)
            found = [
                container.openstream(name).read() if size else b"" for name, size in zip(names, sizes, strict=True)
            ]
    except (OSError, ValueError, IndexError, OverflowError, struct.error) as error:
        raise UnreadableError(DAMAGED) from error
    if list(map(len, found)) != sizes:
        raise UnreadableError(DAMAGED)
    return found


@contextmanager
def overruns_as_damage() -> Iterator[None]:
    """These formats are made of offsets, and a damaged one points outside its stream."""
    try:
        yield
    except (struct.error, IndexError) as error:
        raise UnreadableError(DAMAGED) from error


def unpack(form: str, data: bytes, at: int = 0) -> int:
    """One little-endian value, by its letter in `struct`."""
    value: int = struct.unpack_from("<" + form, data, at)[0]
    return value


def picture_at(stream: bytes, at: int) -> bytes:
    """The image in a picture record, after its one or two checksums. Empty for a vector drawing."""
    if not _PICTURE_HEADER.match(stream, at):
        return b""
    checksums = 2 if stream[at] & 0x10 else 1
    return stream[at + 8 + 16 * checksums + 1 : at + 8 + int.from_bytes(stream[at + 4 : at + 8], "little")]


def pictures_in(stream: bytes) -> Iterator[Picture]:
    at = 0
    while found := _PICTURE_HEADER.search(stream, at):
        at = found.end() + 4 + int.from_bytes(stream[found.end() : found.end() + 4], "little")
        if at <= len(stream):
            yield Picture(load=partial(picture_at, stream, found.start()))
        else:
            at = found.end()
