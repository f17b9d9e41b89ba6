"""ZIP archives: each document in one, under its path."""

import lzma
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Sequence
from functools import cache, partial

from wellread.decoding import SNIFF_BYTES, detect_encoding
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import (
    DAMAGED,
    ZIP_FAILURES,
    add_part,
    is_left_out,
    label_of,
    open_zip,
    summarised,
)
from wellread.ingest.readers.source import NOT_DOCUMENTS, Source, suffix_of
from wellread.ingest.utterances import last_day_spoken

_ENCRYPTED, _UTF8_NAME, _UNICODE_PATH = 0x1, 0x800, 0x7075
# Windows writes names in its console's code page.
_CONSOLE_CODE_PAGES = ("cp850", "cp852", "cp866", "cp932", "cp949", "gb18030", "big5hkscs")


def read(source: Source) -> Document:
    whole = Document([])
    with open_zip(source) as archive:
        members = [each for each in archive.infolist() if not stat.S_ISLNK(each.external_attr >> 16)]
        source.count_rows(len(members))
        names, warnings = _names(members)
        by_name = dict(zip(names, members, strict=True))

        @cache
        def load(path: str) -> bytes | None:
            return _unpacked(source, archive, by_name[path], suffix_of(path)) if path in by_name else None

        def beside(name: str, path: str) -> bytes | None:
            return load(posixpath.normpath(posixpath.join(posixpath.dirname(name), path)))

        for name, member in zip(names, members, strict=True):
            if name.endswith("/") or not member.file_size or is_left_out(name) or suffix_of(name) in NOT_DOCUMENTS:
                continue
            try:
                data = _unpacked(source, archive, member, suffix_of(name))
            except UnreadableError as error:
                whole.warnings.append(f"{label_of(name)} in it was not read: {error}")
                continue
            if data:
                add_part(whole, source, name, data, beside=partial(beside, name))
            source.progress()
    failures = summarised([warning for warning in whole.warnings if " not read: " in warning])
    if failures and not whole.blocks:
        raise UnreadableError(failures[0] + (", and nothing else in it could be read" if failures[1:] else ""))
    whole.date = last_day_spoken(whole.blocks)
    whole.warnings = summarised(whole.warnings + (warnings if whole.blocks else []))
    return whole


def _unpacked(source: Source, archive: zipfile.ZipFile, member: zipfile.ZipInfo, suffix: str) -> bytes | None:
    """None if it is no document."""
    if member.flag_bits & _ENCRYPTED:
        raise UnreadableError("it is password-protected; unpack the archive, and ingest its folder")
    try:
        with archive.open(member) as opened:
            head = opened.read(SNIFF_BYTES)
            return head + opened.read(member.file_size) if source.readers.may_be_a_document(suffix, head) else None
    except NotImplementedError as error:
        method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
        remedy = "unpack the archive, and ingest its folder"
        raise UnreadableError(f"its compression ({method}) is not supported; {remedy}") from error
    except (*ZIP_FAILURES, OSError, ValueError, lzma.LZMAError) as error:
        raise UnreadableError(DAMAGED) from error


def _names(members: Sequence[zipfile.ZipInfo]) -> tuple[list[str], list[str]]:
    """Each member's path, and any warning about them."""
    written = list(map(_written_name, members))
    legacy = b" ".join(name for name in written if isinstance(name, bytes))
    code_page = (legacy and detect_encoding(legacy, _CONSOLE_CODE_PAGES)) or "cp437"
    names = [name.decode(code_page, "replace") if isinstance(name, bytes) else name for name in written]
    warning = f"its file names are not UTF-8, and were read as {code_page}; if they look wrong, pack it again"
    return [name.replace("\\", "/") for name in names], [warning] if legacy else []


def _written_name(member: zipfile.ZipInfo) -> str | bytes:
    """Bytes, where the archive does not tell their encoding."""
    if member.flag_bits & _UTF8_NAME:
        return member.filename
    raw, at = member.orig_filename.encode("cp437"), 0
    while at + 4 <= len(member.extra):
        kind, size = struct.unpack_from("<HH", member.extra, at)
        field, at = member.extra[at + 4 : at + 4 + size], at + 4 + size
        if kind == _UNICODE_PATH and field[1:5] == struct.pack("<I", zlib.crc32(raw)):
            return field[5:].decode(errors="replace")
    as_utf8 = raw.decode(errors="replace")  # macOS writes it without saying so
    return raw if "\ufffd" in as_utf8 else as_utf8
