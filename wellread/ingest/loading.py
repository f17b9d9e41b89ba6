"""Reading one file's bytes, and knowing which version of the file they are."""

import hashlib
import os
import stat
import time
from dataclasses import dataclass
from typing import BinaryIO

from wellread.decoding import SNIFF_BYTES
from wellread.errors import UnreadableError
from wellread.ingest import placeholders, secrets, skipping
from wellread.ingest.readers import READERS, suffix_of
from wellread.ingest.readers.choosing import may_be_a_document
from wellread.ingest.walk import NO_FILE, Found, stamp_of
from wellread.settings import Reading

ATTEMPTS = 3
NO_DOCUMENT = "it is binary data of no supported type; save it as PDF, DOCX or text"


@dataclass(frozen=True)
class Loaded:
    data: bytes
    digest: str
    modified: float
    stamp: str | None


@dataclass(frozen=True)
class Secret:
    reason: str


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def load_document(found: Found, settings: Reading, *, was_read: bool) -> Loaded | Secret | str:
    """The file, or the reason to skip it."""
    suffix, is_expected = suffix_of(found.path), found.is_named or was_read
    if not found.allows_secrets and (reason := secrets.reason_by_path(found.path)):
        return Secret(reason)
    if not settings.ocr and not is_expected and suffix in READERS["image"].suffixes:
        return skipping.NOT_A_DOCUMENT
    with open(found.path, "rb", opener=_without_waiting) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise UnreadableError(NO_FILE)
        head = file.read(SNIFF_BYTES)
        if not found.allows_secrets and (reason := secrets.reason_by_head(head)):
            return Secret(reason)
        if may_be_a_document(suffix, head):
            if elsewhere := placeholders.reason_by_content(head):
                raise UnreadableError(elsewhere)
            return _load(file, settings.max_file_mb)
    if is_expected:
        raise UnreadableError(NO_DOCUMENT)
    return skipping.NOT_A_DOCUMENT


def _without_waiting(path: str, flags: int) -> int:
    """A pipe may have taken the file's place since the walk."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _load(file: BinaryIO, max_file_mb: int) -> Loaded:
    for _ in range(ATTEMPTS):
        before, started = os.fstat(file.fileno()), time.time()
        if before.st_size > max_file_mb * 1_000_000:
            raise UnreadableError(f"it is larger than {max_file_mb} MB; raise WELLREAD_MAX_FILE_MB to read it")
        file.seek(0)
        data = file.read()
        if stamp_of(os.fstat(file.fileno())) == stamp_of(before):
            return Loaded(data, digest_of(data), before.st_mtime, _trusted_stamp(before, started))
    raise UnreadableError("it kept changing while it was read; ingest again when it has been saved")


def _trusted_stamp(status: os.stat_result, read_at: float) -> str | None:
    """None if the file changed so lately that a second edit could fall in the same tick of its clock."""
    tick = 2.0 if status.st_mtime_ns % 10**9 == 0 and status.st_ctime_ns % 10**7 == 0 else 0.02
    is_fresh = any(abs(read_at - moment) < tick for moment in (status.st_mtime, status.st_ctime))
    return None if is_fresh else stamp_of(status)
