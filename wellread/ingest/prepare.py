"""One file's way from bytes to chunks, short of embedding and saving them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from wellread.decoding import SNIFF_BYTES
from wellread.errors import UnreadableError
from wellread.ingest import chunker, skipping
from wellread.ingest.blocks import Block, Document
from wellread.ingest.chunker import Draft
from wellread.ingest.loading import Loaded, load
from wellread.ingest.plan import has_current_reader
from wellread.ingest.readers import Reader, suffix_of
from wellread.ingest.readers.choosing import choose_reader, read_any
from wellread.ingest.readers.source import Source
from wellread.ingest.walk import Found, explain
from wellread.retrieval.encoders import Embedder
from wellread.store import documents
from wellread.store.database import Database
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """What to save for one document. `drafts` and `blocks` are None where the stored ones stay."""

    document: DocumentRow
    drafts: list[Draft] | None = None
    blocks: list[Block] | None = None
    skipped: str | None = None  # why it does not belong in the collection at all
    is_withdrawn: bool = False  # its stored text must go, though no new text replaces it


class Preparer:
    def __init__(self, database: Database, embedder: Callable[[], Embedder], max_file_mb: int) -> None:
        self._database, self._embedder, self._max_file_mb = database, embedder, max_file_mb

    def file(self, found: Found, stored: DocumentRow | None) -> Prepared:
        last = stored or DocumentRow(found.path)
        if last.stamp == found.stamp and has_current_reader(last) and not last.problem:
            return self.again(last)  # only the chunker is new
        try:
            with open(found.path, "rb") as file:
                head = file.read(SNIFF_BYTES)
                if not found.is_named and skipping.holds_a_key(head):
                    return Prepared(last, skipped=skipping.SECRET)
                if not (reader := choose_reader(suffix_of(found.path), head + file.read())):
                    if found.is_named or last.digest:
                        raise UnreadableError("it is binary data of no supported type; save it as PDF, DOCX or text")
                    return Prepared(last, skipped=skipping.NOT_A_DOCUMENT)
                loaded = load(file, self._max_file_mb)
        except PermissionError as error:
            return Prepared(DocumentRow(found.path, problem=explain(error)), is_withdrawn=True)
        except (OSError, UnreadableError) as error:
            cause = explain(error) if isinstance(error, OSError) else str(error)
            return Prepared(replace(last, stamp=None, problem=cause))
        return self.content(last, loaded, reader)

    def content(self, last: DocumentRow, loaded: Loaded, reader: Reader) -> Prepared:
        looked_at = replace(last, stamp=loaded.stamp, reader=reader.name, reader_version=reader.version)
        if loaded.digest == last.digest and has_current_reader(last) and last.reader == reader.name:
            same = replace(looked_at, modified=loaded.modified, problem=None)
            return Prepared(same) if same.chunker_version == chunker.VERSION else self.again(same)
        try:
            parsed = _parse(reader, loaded.data, last.path)
        except UnreadableError as error:
            return Prepared(replace(looked_at, problem=str(error)))
        is_blank = not parsed.blocks and reader.name != "code"  # an empty __init__.py is no news
        document = replace(
            looked_at,
            problem=None,
            digest=loaded.digest,
            size=len(loaded.data),
            modified=loaded.modified,
            title=parsed.title,
            date=parsed.date,
            tags=parsed.tags,
            warnings=parsed.warnings + (["it holds no text"] if is_blank else []),
        )
        return replace(self._chunked(document, parsed.blocks), blocks=parsed.blocks)

    def again(self, document: DocumentRow) -> Prepared:
        """Cut the stored blocks anew. The file is not needed."""
        with self._database.reading() as connection:
            stored = documents.blocks_of(connection, document.id)
        return self._chunked(document, [Block.from_stored(block) for block in stored])

    def _chunked(self, document: DocumentRow, blocks: list[Block]) -> Prepared:
        drafts = chunker.chunk_blocks(blocks, document.title, self._embedder()) if blocks else []
        return Prepared(replace(document, chunker_version=chunker.VERSION), drafts)


def _parse(reader: Reader, data: bytes, path: str) -> Document:
    return read_any(Source(data, suffix_of(path)), reader) or Document([])
