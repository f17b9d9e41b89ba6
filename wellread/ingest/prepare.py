"""One file's way from bytes to chunks, short of embedding and saving them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from wellread.errors import UnreadableError
from wellread.ingest import chunker, skipping
from wellread.ingest.blocks import Block
from wellread.ingest.chunker import Draft
from wellread.ingest.currency import Currency
from wellread.ingest.loading import NO_DOCUMENT, Loaded, load_document
from wellread.ingest.readers import suffix_of
from wellread.ingest.walk import Found, explain
from wellread.ingest.workers import Workers
from wellread.retrieval.encoders import Embedder
from wellread.settings import Reading
from wellread.store import documents
from wellread.store.database import Database
from wellread.store.documents import DocumentRow


@dataclass(frozen=True)
class Prepared:
    """What to save for one document. `drafts` and `blocks` are None where the stored ones stay."""

    document: DocumentRow
    drafts: list[Draft] | None = None
    blocks: list[Block] | None = None
    skipped: str | None = None  # why it does not belong in the collection at all
    is_withdrawn: bool = False  # its stored text must go, though no new text replaces it


def _loaded(found: Found, last: DocumentRow, settings: Reading) -> Loaded | Prepared:
    """The file's bytes, or else what to save in their place."""
    try:
        loaded = load_document(found, settings, was_read=last.digest is not None)
    except PermissionError as error:
        return Prepared(DocumentRow(found.path, problem=explain(error)), is_withdrawn=True)
    except (OSError, UnreadableError) as error:
        cause = explain(error) if isinstance(error, OSError) else str(error)
        return Prepared(replace(last, stamp=None, problem=cause))
    return Prepared(last, skipped=loaded) if isinstance(loaded, str) else loaded


def foresee(found: Found, stored: DocumentRow | None, currency: Currency) -> Prepared:
    """As `Preparer.file`, but a file that would be parsed is taken to give no chunks and no problem."""
    last = stored or DocumentRow(found.path)
    if isinstance(loaded := _loaded(found, last, currency.settings), Prepared):
        return loaded
    is_same = loaded.digest == last.digest and currency.is_current(last) and not last.problem
    return Prepared(last, drafts=None if is_same else [])


class Preparer:
    def __init__(self, database: Database, embedder: Callable[[], Embedder], settings: Reading, workers: Workers):
        self._database, self._embedder, self._settings, self._workers = database, embedder, settings, workers
        self.currency, self.stop = Currency(settings), threading.Event()

    def file(self, found: Found, stored: DocumentRow | None) -> Prepared:
        last = stored or DocumentRow(found.path)
        if last.stamp == found.stamp and self.currency.has_current_reader(last) and not last.problem:
            return self.again(last)  # only the chunker is new
        if isinstance(loaded := _loaded(found, last, self._settings), Prepared):
            return loaded
        return self.content(last, loaded, is_expected=found.is_named or last.digest is not None)

    def content(
        self, last: DocumentRow, loaded: Loaded, reader: str | None = None, *, is_expected: bool = True
    ) -> Prepared:
        """`reader` overrules the choice by content. What is not expected to be a document may be skipped."""
        if loaded.digest == last.digest and self.currency.has_current_reader(last) and not last.problem:
            same = replace(last, stamp=loaded.stamp, modified=loaded.modified)
            return Prepared(same) if same.chunker_version == chunker.VERSION else self.again(same)
        outcome = self._workers.read(loaded.data, suffix_of(last.path), reader, self.stop)
        stamp, how = None if outcome.may_pass else loaded.stamp, self.currency.described(outcome.relied_on)
        looked_at = replace(last, stamp=stamp, **how)  # type: ignore[arg-type]
        if not (parsed := outcome.document):
            if outcome.problem or is_expected:
                return Prepared(replace(looked_at, problem=outcome.problem or NO_DOCUMENT))
            return Prepared(last, skipped=skipping.NOT_A_DOCUMENT)
        if not parsed.blocks and parsed.warnings and self.currency.lacks_ocr(outcome.relied_on):
            return Prepared(replace(looked_at, problem=parsed.warnings[0]))  # all its text is in pictures
        # An empty __init__.py is no news, and nor is a photo.
        is_blank = not parsed.blocks and not parsed.warnings and looked_at.reader not in ("code", "image")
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
