"""Reading one file's bytes, and knowing which version of the file they are."""

import hashlib
import os
import time
from dataclasses import dataclass
from typing import BinaryIO

from wellread.errors import UnreadableError
from wellread.ingest.walk import stamp_of

ATTEMPTS = 3


@dataclass(frozen=True)
class Loaded:
    data: bytes
    digest: str
    modified: float
    stamp: str | None


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def load(file: BinaryIO, max_file_mb: int) -> Loaded:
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
