"""One file's way from the disk to chunks, short of embedding and saving them."""

from __future__ import annotations

import hashlib
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import BinaryIO

from wellread.decoding import SNIFF_BYTES, decode, is_binary
from wellread.errors import UnreadableError
from wellread.ingest import chunker, scan, screening, secrets
from wellread.ingest.blocks import Document, DocumentBlock
from wellread.ingest.chunker import ChunkDraft
from wellread.ingest.language import LANGUAGE, is_in_another_language, with_language
from wellread.ingest.parser_pool import OnPreview, ParserPool
from wellread.ingest.readers import CHOICE_VERSION, READERS, may_be_a_document, registered, suffix_of
from wellread.ingest.readers.source import BESIDE, OCR, PLUGINS, READER
from wellread.ingest.scan import NO_FILE, ScannedFile, explain, stamp_of
from wellread.ingest.screening import VERDICT
from wellread.retrieval.encoders import Embedder
from wellread.settings import ReaderSettings
from wellread.store import chunks, collections, documents, traces
from wellread.store.collections import Collection
from wellread.store.database import Database
from wellread.store.documents import DocumentRow

ATTEMPTS = 3
NO_DOCUMENT = "it is binary data of no supported type; save it as PDF, DOCX or text"
_CHOICE = "choice"
DRY_RUN_BYTES = 2_000_000  # a dry run looks for secrets in text files up to this size
MOST_NAMED_PARTS = 20


@dataclass(frozen=True)
class Prepared:
    """What to save for one document. `drafts` and `blocks` are None where the stored ones stay."""

    document: DocumentRow
    drafts: list[ChunkDraft] | None = None
    blocks: list[DocumentBlock] | None = None
    skipped: str | None = None  # why it does not belong in the collection at all. For a secret, `problem` says more.
    is_withdrawn: bool = False  # its stored text must go, though no new text replaces it
    is_held: bool = False  # its embedder is not settled, so it must go through `Preparer.resume` before it is saved


class Preparer:
    """Loads a file, has it parsed and screened for secrets, and cuts it into chunks."""

    def __init__(
        self,
        database: Database,
        collection: Collection | None,
        embedder: Callable[[], Embedder],
        settings: ReaderSettings,
        parsers: ParserPool,
        holds_foreign: bool = False,
    ) -> None:
        """`holds_foreign` leaves documents in other languages uncut, since they may yet bring in another embedder.

        With no collection, every document is left uncut.
        """
        self._collection, self._holds_foreign = collection, holds_foreign
        self._database, self._embedder, self._settings, self._parsers = database, embedder, settings, parsers
        self.staleness = Staleness(settings)
        self.stop = threading.Event()
        self.previewed = deque[ChunkDraft]()  # chunks that files which are still being read will probably have

    def prepare_file(self, found: ScannedFile, stored: DocumentRow | None, *, previews: bool = False) -> Prepared:
        last = stored or DocumentRow(found.path)
        if last.stamp == found.stamp and self._is_unchanged(last, found.allows_secrets):
            return self.rechunk(last)  # only the chunker's version has changed
        if isinstance(loaded := _load_or_skip(found, last, self._settings), Prepared):
            return loaded
        if not last.digest and self._was_purged(loaded.digest):
            return Prepared(last, skipped=scan.REMOVED)
        return self.prepare_bytes(
            last,
            loaded,
            is_expected=found.is_named or last.digest is not None,
            allows_secrets=found.allows_secrets,
            on_preview=partial(self._preview, set()) if previews else None,
        )

    def _preview(self, seen: set[str], beginning: Document) -> None:
        drafts = self._chunked(DocumentRow("", title=beginning.title), beginning.blocks).drafts or []
        self.previewed += [each for each in drafts[:-1] if each.chunk.digest not in seen]  # the last may go on
        seen.update(each.chunk.digest for each in drafts[:-1])

    def _was_purged(self, digest: str) -> bool:
        """Whether these bytes were purged under another path, and that removal has not been undone."""
        paths, tombstones = self._purges
        return any(traces.digest_of_document((path, digest)) in tombstones for path in paths)

    @cached_property
    def _purges(self) -> tuple[list[str], dict[str, float]]:
        if not self._collection:
            return [], {}
        with self._database.reading() as connection:
            tombstones = traces.tombstones(connection, traces.owner_of_documents(self._collection.key))
            removed = collections.removals_of(connection, self._collection)
        return [path for path in removed if traces.digest_of_document(path) in tombstones], tombstones

    def _is_unchanged(self, last: DocumentRow, allows_secrets: bool) -> bool:
        """Whether parsing the same bytes again would give what is stored."""
        gains_secrets = allows_secrets and screening.lacks_its_secrets(last)
        return self.staleness.has_current_reader(last) and not last.problem and not gains_secrets

    def prepare_bytes(
        self,
        last: DocumentRow,
        loaded: Loaded,
        reader: str | None = None,
        *,
        is_expected: bool = True,
        allows_secrets: bool = False,
        on_preview: OnPreview | None = None,
    ) -> Prepared:
        """Parse and chunk the bytes. `reader` overrules detection. Binary data is skipped unless `is_expected`."""
        if loaded.digest == last.digest and self._is_unchanged(last, allows_secrets):
            same = replace(last, stamp=loaded.stamp, modified=loaded.modified)
            return Prepared(same) if same.chunker_version == chunker.VERSION else self.rechunk(same)
        result = self._parsers.read(
            loaded.data, last.path, reader, self.stop, allows_secrets=allows_secrets, on_preview=on_preview
        )
        is_all_secret = result.secret_parts and result.document and not result.document.blocks
        if not allows_secrets and (result.secret or is_all_secret):
            return _skip_secret(last, result.secret or secrets.CREDENTIALS)
        stamp = None if result.is_transient else loaded.stamp  # with no stamp, the next ingest reads it again
        how = self.staleness.described(result.relied_on, last.path)
        looked_at = replace(last, stamp=stamp, **how)  # type: ignore[arg-type]
        if verdict := last.relied_on.get(screening.VERDICT):  # it holds for the last good version
            looked_at = screening.with_verdict(looked_at, verdict)
        if not (parsed := result.document):
            if result.problem or is_expected:
                return Prepared(replace(looked_at, problem=result.problem or NO_DOCUMENT))
            return Prepared(last, skipped=scan.NOT_A_DOCUMENT)
        if not parsed.blocks and parsed.warnings and self.staleness.lacks_ocr(result.relied_on):
            return Prepared(replace(looked_at, problem=parsed.warnings[0]))  # all its text is in pictures
        # An empty __init__.py or a photo with no text deserves no warning.
        is_blank = not parsed.blocks and not parsed.warnings and looked_at.reader not in ("code", "image")
        left_out = [] if allows_secrets else _warnings_for_parts(result.secret_parts)
        has_secrets = (
            result.secret
            or result.secret_parts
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

    def rechunk(self, document: DocumentRow) -> Prepared:
        """Cut the stored blocks anew. The file is not needed."""
        with self._database.reading() as connection:
            stored = documents.blocks_of(connection, document.id)
        return self._chunked(document, [DocumentBlock.from_stored(block) for block in stored])

    def redraft(self, ids: Sequence[int]) -> Prepared:
        """Stored chunks of any documents, to be embedded. It is never saved as a document."""
        with self._database.reading() as connection:
            stored = chunks.with_ids(connection, ids).values()
        drafts = [chunker.draft_of(each.chunk, each.document.title, self._embedder()) for each in stored]
        return Prepared(DocumentRow(""), drafts)

    def resume(self, held: Prepared) -> Prepared:
        return replace(self._chunked(held.document, held.blocks or []), blocks=held.blocks)

    def _chunked(self, document: DocumentRow, blocks: list[DocumentBlock]) -> Prepared:
        if LANGUAGE not in document.relied_on:
            document = with_language(document, blocks)
        if not self._collection or (self._holds_foreign and is_in_another_language(document)):
            return Prepared(document, blocks=blocks, is_held=True)
        drafts = chunker.chunk_blocks(blocks, document.title, self._embedder()) if blocks else []
        return Prepared(replace(document, chunker_version=chunker.VERSION), drafts)


def predict(found: ScannedFile, stored: DocumentRow | None, staleness: Staleness) -> Prepared:
    """For a dry run, what `Preparer.prepare_file` would give. Nothing is parsed, so it has no chunks."""
    last = stored or DocumentRow(found.path)
    if isinstance(loaded := _load_or_skip(found, last, staleness.settings), Prepared):
        return loaded
    is_same = loaded.digest == last.digest and staleness.is_current(last) and not last.problem
    is_judged = not (is_same or found.allows_secrets or is_binary(loaded.data) or len(loaded.data) > DRY_RUN_BYTES)
    if is_judged and (reason := secrets.reason_by_text(decode(loaded.data)[0], found.path)):
        return _skip_secret(last, reason)
    return Prepared(last, drafts=None if is_same else [])


def _skip_secret(last: DocumentRow, reason: str) -> Prepared:
    """Skip a file of secrets. If it is stored already it stays, so that reports name it until it is purged."""
    if screening.why_withheld(last):
        return Prepared(last)
    return Prepared(replace(last, problem=reason), skipped=scan.SECRET)


def _warnings_for_parts(left_out: Sequence[tuple[str, str]]) -> list[str]:
    named = [f"{part} in it was skipped: {reason}" for part, reason in dict.fromkeys(left_out)]
    more = len(named) - MOST_NAMED_PARTS
    if more <= 0:
        return named
    return [*named[:MOST_NAMED_PARTS], f"{more:,} more parts of it were skipped as secrets"]


@dataclass(frozen=True)
class Loaded:
    data: bytes
    digest: str
    modified: float
    stamp: str | None


@dataclass(frozen=True)
class Secret:
    reason: str


def _load_or_skip(found: ScannedFile, last: DocumentRow, settings: ReaderSettings) -> Loaded | Prepared:
    """The file's bytes, or else what to save in their place."""
    try:
        loaded = load_document(found, settings, was_read=last.digest is not None)
    except PermissionError as error:
        return Prepared(DocumentRow(found.path, problem=explain(error)), is_withdrawn=True)
    except (OSError, UnreadableError) as error:
        cause = explain(error) if isinstance(error, OSError) else str(error)
        return Prepared(replace(last, stamp=None, problem=cause))
    if isinstance(loaded, Secret):
        return _skip_secret(last, loaded.reason)
    return Prepared(last, skipped=loaded) if isinstance(loaded, str) else loaded


def load_document(found: ScannedFile, settings: ReaderSettings, *, was_read: bool) -> Loaded | Secret | str:
    """The file, or the reason to skip it."""
    suffix = suffix_of(found.path)
    is_expected = found.is_named or was_read
    if not found.allows_secrets and (reason := secrets.reason_by_path(found.path)):
        return Secret(reason)
    if not settings.ocr and not is_expected and suffix in READERS["image"].suffixes:
        return scan.NOT_A_DOCUMENT
    with open(found.path, "rb", opener=_without_waiting) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise UnreadableError(NO_FILE)
        head = file.read(SNIFF_BYTES)
        if not found.allows_secrets and (reason := secrets.reason_by_head(head)):
            return Secret(reason)
        if may_be_a_document(suffix, head):
            if elsewhere := scan.reason_by_content(head):
                raise UnreadableError(elsewhere)
            return _load(file, settings.max_file_mb)
    if is_expected:
        raise UnreadableError(NO_DOCUMENT)
    return scan.NOT_A_DOCUMENT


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


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Staleness:
    """Tells whether a stored document was read with today's readers, OCR languages and limits."""

    def __init__(self, settings: ReaderSettings) -> None:
        self.settings = settings
        self._plugins = registered()
        self._versions = {each.name: each.version for each in (*READERS.values(), *self._plugins.values())}

    @cached_property
    def _languages(self) -> str:
        from wellread.ingest.readers import ocr

        return "+".join(ocr.languages(self.settings))

    def _value(self, name: str, path: str) -> str:
        if name.startswith(BESIDE):
            return scan.file_beside(path, name.removeprefix(BESIDE))[1]
        if name.startswith(READER):
            return str(self._versions.get(name.removeprefix(READER)))
        if name == PLUGINS:
            return " ".join(sorted(self._plugins))
        if name == _CHOICE:
            return str(CHOICE_VERSION)
        return self._languages if name == OCR else str(getattr(self.settings, name, None))

    def lacks_ocr(self, relied_on: Iterable[str]) -> bool:
        return OCR in relied_on and not self._languages

    def described(self, relied_on: Iterable[str], path: str) -> dict[str, object]:
        """The fields of a document that tell how it was read."""
        values = {name: self._value(name, path) for name in (*relied_on, _CHOICE)}
        reader = next((name.removeprefix(READER) for name in values if name.startswith(READER)), None)
        values.pop(f"{READER}{reader}", None)
        return {"reader": reader, "reader_version": self._versions.get(reader or ""), "relied_on": values}

    def has_current_reader(self, document: DocumentRow) -> bool:
        plugin = self._plugins.get(suffix_of(document.path)) if self._plugins else None
        if _CHOICE not in document.relied_on or (plugin and plugin.name != document.reader):
            return False
        # Losing Tesseract, as under another PATH, must not lose what it read. Nor must losing users.json.
        return self._versions.get(document.reader or "") == document.reader_version and all(
            self._value(name, document.path) in (then, "" if name == OCR or name.startswith(BESIDE) else then)
            for name, then in document.relied_on.items()
            if name not in (VERDICT, LANGUAGE)
        )

    def is_current(self, document: DocumentRow) -> bool:
        is_chunked = document.problem is not None or document.chunker_version == chunker.VERSION
        return is_chunked and self.has_current_reader(document)
