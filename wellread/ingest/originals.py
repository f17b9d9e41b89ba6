"""A document's file as it was read: its bytes, and its pages as images. No message here names a folder."""

import io
import os
import stat
import threading
import zipfile
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from wellread.errors import NotFoundError, WellreadError
from wellread.ingest import page_images, screening, secrets
from wellread.ingest.ingester import Ingester
from wellread.ingest.locating import QuotedWords
from wellread.ingest.page_images import PageLayout
from wellread.ingest.prepare import digest_of
from wellread.paths import TEXT_PREFIX, UPLOADS, ancestry
from wellread.store import uploads
from wellread.store.documents import DocumentRow

T = TypeVar("T")
WITH_IMAGES = ("pdf", "image")  # readers
_drawing = threading.BoundedSemaphore(2)  # each takes a process, and a link needs no sign-in
_waiting = threading.BoundedSemaphore(16)  # each of these takes one of the server's threads
_SECRETS = "The original is not given out, because it holds secrets such as keys or passwords."
_CHANGED = "The file has changed since it was read. The original is available again after the next ingest."


def bytes_of(ingester: Ingester, row: DocumentRow) -> bytes:
    """Only the very bytes that were read and screened, whatever file or link has the path now."""
    if not row.digest:
        raise NotFoundError("Nothing was read from this file, so its original is not given out.")
    if screening.lacks_its_secrets(ingester.screen.judged(row)):
        raise WellreadError(_SECRETS)
    if row.path.startswith(TEXT_PREFIX):
        with ingester.database.reading() as connection:
            data = uploads.data_of(connection, row)
        if data is None:
            remedy = " Upload it again to keep the original." if row.path.startswith(TEXT_PREFIX + UPLOADS) else ""
            raise NotFoundError(f"Only the text of this document was kept.{remedy}")
    else:
        data = _from_disk(row)
    if digest_of(data) != row.digest:
        raise WellreadError(_CHANGED)
    if row.reader == "zip" and not screening.is_allowed(row) and _names_a_secret(data):
        raise WellreadError(_SECRETS)
    return data


def _names_a_secret(archive: bytes) -> bool:
    """Reading passes over some members unscreened, such as generated ones, and a download would hold them."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return any(secrets.reason_by_path(path) for name in opened.namelist() for path in ancestry(name))


def _from_disk(row: DocumentRow) -> bytes:
    try:
        status = os.stat(row.path)
        if not stat.S_ISREG(status.st_mode) or status.st_size != row.size:
            raise WellreadError(_CHANGED)
        with open(row.path, "rb") as file:
            return file.read(status.st_size + 1)
    except OSError as error:
        raise NotFoundError(
            f"The server cannot open the original now ({error.strerror}). Ask an admin to ingest its folder again."
        ) from error


def layout_of(
    ingester: Ingester, row: DocumentRow, data: bytes, number: int, quotation: QuotedWords | None
) -> PageLayout:
    return _drawn(ingester, partial(page_images.layout_of, str(row.reader), number, quotation), data)


def image_of(ingester: Ingester, row: DocumentRow, number: int) -> bytes:
    if row.reader not in WITH_IMAGES:
        raise NotFoundError("Only a PDF or a picture has images of its pages. Read its chunks instead.")
    if image := _drawn(ingester, partial(page_images.image_of, row.reader, number), bytes_of(ingester, row)):
        return image
    raise NotFoundError(f"The document has no page {number}.")


def emphasis_of(ingester: Ingester, data: bytes) -> list[list[tuple[str, bool, bool]]]:
    """Of a Word document. The stored text has none, since it would get in the way of search and quotations."""
    from wellread.ingest.readers.docx import emphasis_in

    return _drawn(ingester, emphasis_in, data)


def _drawn(ingester: Ingester, function: Callable[[bytes], T], data: bytes) -> T:
    if not _waiting.acquire(blocking=False):
        raise WellreadError("The server is drawing too many pages at once. Try again in a moment.")
    try:
        with _drawing:
            result = ingester.parsers.call(function, data)
    finally:
        _waiting.release()
    if result.problem:
        cause = result.problem.partition(";")[0]  # the remedy that follows is for an ingest
        raise WellreadError(f"The page could not be drawn: {cause}. Download the original to see it.")
    drawn: T = result.value
    return drawn
