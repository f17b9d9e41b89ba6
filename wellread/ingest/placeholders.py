"""Files that stand for something kept elsewhere. Opening some of them would download it."""

import os
import re

_RECALLED_ON_USE = 0x1000 | 0x40000 | 0x400000  # Windows' attributes: offline, recall on open, recall on data access
_DATALESS = 0x40000000  # macOS's flag
_STUB = re.compile(r"\.(.+)\.icloud|(.+\.\w+)\.(?:nextcloud|owncloud)")
_ONLINE_ONLY = re.compile(r"(?i).*\.g(doc|sheet|slides|draw)")
IN_THE_CLOUD = "it is only in the cloud, and was not downloaded; keep it on this device, and ingest again"


def stands_for(name: str) -> str | None:
    """The name of the file that this stub has taken the place of."""
    stub = _STUB.fullmatch(name)
    return stub and (stub[1] or stub[2])


def reason_by_status(path: str, status: os.stat_result) -> str | None:
    if getattr(status, "st_file_attributes", 0) & _RECALLED_ON_USE or getattr(status, "st_flags", 0) & _DATALESS:
        return IN_THE_CLOUD
    if _ONLINE_ONLY.fullmatch(path):
        return "it only links to a file in Google Drive; download that as an Office file or a PDF"
    return None


def reason_by_content(head: bytes) -> str | None:
    if re.match(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid ", head):
        return "it is only a Git LFS pointer; run `git lfs pull`, and ingest again"
    return None
