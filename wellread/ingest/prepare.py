"""One file's way from bytes to chunks, short of embedding and saving them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wellread.decoding import decode, is_binary
from wellread.errors import UnreadableError
from wellread.ingest import chunker, screening, secrets, skipping
from wellread.ingest.blocks import Block
from wellread.ingest.chunker import Draft
from wellread.ingest.currency import Currency
from wellread.ingest.loading import NO_DOCUMENT, Loaded, Secret, load_document
from wellread.ingest.walk import Found, explain
from wellread.ingest.workers import Workers
from wellread.retrieval.encoders import Embedder
from wellread.settings import Reading
from wellread.store import collections, documents
from wellread.store.collections import Collection
from wellread.store.database import Database
from wellread.store.documents import DocumentRow
from wellread.store.memory import traces

FORESEEN_BYTES = 2_000_000
MOST_NAMED_PARTS = 20


@dataclass(frozen=True)
class Prepared:
    """What to save for one document. `drafts` and `blocks` are None where the stored ones stay."""

    document: DocumentRow
    drafts: list[Draft] | None = None
    blocks: list[Block] | None = None
    skipped: str | None = None  # why it does not belong in the collection at all. For a secret, `problem` says more.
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
    if isinstance(loaded, Secret):
        return _refused(last, loaded.reason)
    return Prepared(last, skipped=loaded) if isinstance(loaded, str) else loaded


def _refused(last: DocumentRow, reason: str) -> Prepared:
    """One that is stored with its secrets stays, so that reports go on naming it until it is purged."""
    if screening.why_withheld(last):
        return Prepared(last)
    return Prepared(replace(last, problem=reason), skipped=skipping.SECRET)


def _about_parts(left_out: Sequence[tuple[str, str]]) -> list[str]:
    named = [f"{part} in it was skipped: {reason}" for part, reason in dict.fromkeys(left_out)]
    more = len(named) - MOST_NAMED_PARTS
    return named[:MOST_NAMED_PARTS] + [f"{more:,} more parts of it were skipped as secrets"] * (more > 0)


def foresee(found: Found, stored: DocumentRow | None, currency: Currency) -> Prepared:
    """As `Preparer.file`, but a file that would be parsed is taken to give no chunks and no problem."""
    last = stored or DocumentRow(found.path)
    if isinstance(loaded := _loaded(found, last, currency.settings), Prepared):
        return loaded
    is_same = loaded.digest == last.digest and currency.is_current(last) and not last.problem
    is_judged = not (is_same or found.allows_secrets or is_binary(loaded.data) or len(loaded.data) > FORESEEN_BYTES)
    if is_judged and (reason := secrets.reason_by_text(decode(loaded.data)[0], found.path)):
        return _refused(last, reason)
    return Prepared(last, drafts=None if is_same else [])


class Preparer:
    def __init__(
        self,
        database: Database,
        collection: Collection,
        embedder: Callable[[], Embedder],
        settings: Reading,
        workers: Workers,
    ) -> None:
        self._collection = collection
        self._database, self._embedder, self._settings, self._workers = database, embedder, settings, workers
        self.currency, self.stop = Currency(settings), threading.Event()

    def file(self, found: Found, stored: DocumentRow | None) -> Prepared:
        last = stored or DocumentRow(found.path)
        if last.stamp == found.stamp and self._stands(last, found.allows_secrets):
            return self.again(last)  # only the chunker is new
        if isinstance(loaded := _loaded(found, last, self._settings), Prepared):
            return loaded
        if not last.digest and self._was_purged(loaded.digest):
            return Prepared(last, skipped=skipping.REMOVED)
        return self.content(
            last, loaded, is_expected=found.is_named or last.digest is not None, allows_secrets=found.allows_secrets
        )

    def _was_purged(self, digest: str) -> bool:
        """Under another name, and that removal has not been undone."""
        paths, tombstones = self._purges
        return any(traces.digest_of_document((path, digest)) in tombstones for path in paths)

    @cached_property
    def _purges(self) -> tuple[list[str], dict[str, float]]:
        with self._database.reading() as connection:
            tombstones = traces.tombstones(connection, traces.owner_of_documents(self._collection.key))
            removed = collections.removals_of(connection, self._collection)
        return [path for path in removed if traces.digest_of_document(path) in tombstones], tombstones

    def _stands(self, last: DocumentRow, allows_secrets: bool) -> bool:
        """Whether the same bytes would give what is stored."""
        gains = allows_secrets and screening.lacks_its_secrets(last)
        return self.currency.has_current_reader(last) and not last.problem and not gains

    def content(
        self,
        last: DocumentRow,
        loaded: Loaded,
        reader: str | None = None,
        *,
        is_expected: bool = True,
        allows_secrets: bool = False,
    ) -> Prepared:
        """`reader` overrules the choice by content. What is not expected to be a document may be skipped."""
        if loaded.digest == last.digest and self._stands(last, allows_secrets):
            same = replace(last, stamp=loaded.stamp, modified=loaded.modified)
            return Prepared(same) if same.chunker_version == chunker.VERSION else self.again(same)
        outcome = self._workers.read(loaded.data, last.path, reader, self.stop, allows_secrets=allows_secrets)
        is_all_secret = outcome.secret_parts and outcome.document and not outcome.document.blocks
        if not allows_secrets and (outcome.secret or is_all_secret):
            return _refused(last, outcome.secret or secrets.CREDENTIALS)
        stamp, how = None if outcome.may_pass else loaded.stamp, self.currency.described(outcome.relied_on)
        looked_at = replace(last, stamp=stamp, **how)  # type: ignore[arg-type]
        if verdict := last.relied_on.get(screening.VERDICT):  # it holds for the last good version
            looked_at = screening.with_verdict(looked_at, verdict)
        if not (parsed := outcome.document):
            if outcome.problem or is_expected:
                return Prepared(replace(looked_at, problem=outcome.problem or NO_DOCUMENT))
            return Prepared(last, skipped=skipping.NOT_A_DOCUMENT)
        if not parsed.blocks and parsed.warnings and self.currency.lacks_ocr(outcome.relied_on):
            return Prepared(replace(looked_at, problem=parsed.warnings[0]))  # all its text is in pictures
        # An empty __init__.py is no news, and nor is a photo.
        is_blank = not parsed.blocks and not parsed.warnings and looked_at.reader not in ("code", "image")
        left_out = [] if allows_secrets else _about_parts(outcome.secret_parts)
        has_secrets = (
            outcome.secret
            or outcome.secret_parts
            or secrets.reason_by_path(last.path)
            or secrets.reason_by_head(loaded.data)
        )
        verdict = screening.PARTS_LEFT_OUT if left_out else screening.CLEAN
        if allows_secrets and (has_secrets or screening.is_allowed(last)):
            verdict = screening.ALLOWED
        document = replace(
            screening.with_verdict(looked_at, verdict),
            problem=None,
            digest=loaded.digest,
            size=len(loaded.data),
            modified=loaded.modified,
            title=parsed.title,
            date=parsed.date,
            tags=parsed.tags,
            warnings=left_out + parsed.warnings + (["it holds no text"] if is_blank else []),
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
