"""Secrets among the documents that a collection holds already. Such a document is kept, but no search returns it."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from wellread.paths import TEXT_PREFIX
from wellread.results import Remark
from wellread.store import documents
from wellread.store.collections import Collection
from wellread.store.database import Database, slices
from wellread.store.documents import DocumentRow

# A document's verdict is kept in `relied_on`. It is one of these, or else the reason why it is withheld.
VERDICT = "secrets"
CLEAN, ALLOWED, PARTS_LEFT_OUT = "none", "allowed", "parts left out"
_HEADINGS_OF_A_PART = {"zip": 1, "mail": 2, "msg": 2}
_PER_TRANSACTION = 200


def with_verdict(document: DocumentRow, verdict: str) -> DocumentRow:
    return replace(document, relied_on=document.relied_on | {VERDICT: verdict})


def is_allowed(document: DocumentRow | None) -> bool:
    return document is not None and document.relied_on.get(VERDICT) == ALLOWED


def lacks_its_secrets(document: DocumentRow) -> bool:
    """Whether `--allow-secrets` would change what is stored of it."""
    return document.relied_on.get(VERDICT) not in (CLEAN, ALLOWED)


def why_withheld(document: DocumentRow) -> str | None:
    verdict = document.relied_on.get(VERDICT, CLEAN)
    return None if verdict in (CLEAN, ALLOWED, PARTS_LEFT_OUT) or not document.digest else verdict


def remark_on(document: DocumentRow, collection: str) -> Remark | None:
    if not (reason := why_withheld(document)):
        return None
    target = shlex.quote(document.path)
    if collection != "default":
        target = f"--collection {shlex.quote(collection)} {target}"
    remedy = f"erase it with `wellread remove --purge {target}`"
    if not document.path.startswith(TEXT_PREFIX):
        remedy += f", or allow it with `wellread ingest --allow-secrets {target}`"
    return Remark(document.path, f"{reason}, and is stored, but kept out of search; {remedy}")


def remarks_on_all(judged: Iterable[DocumentRow], collection: str) -> list[Remark]:
    return sorted({remark for each in judged if (remark := remark_on(each, collection))})


class SecretScreen:
    """Judges the documents that have no verdict, by their stored blocks. Their files are not needed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._verdicts: dict[tuple[str, str], str] = {}  # until an ingest stores them

    def judged(self, document: DocumentRow) -> DocumentRow:
        if not document.digest or VERDICT in document.relied_on:
            return document
        if (key := (document.path, document.digest)) not in self._verdicts:
            self._verdicts[key] = self._reason(document) or CLEAN
        return with_verdict(document, self._verdicts[key])

    def withholds(self, document: DocumentRow) -> bool:
        return why_withheld(self.judged(document)) is not None

    def notices(self, collection: Collection, met: Iterable[DocumentRow]) -> list[str]:
        return [f"{each.path}: {each.reason}." for each in remarks_on_all(map(self.judged, met), collection.name)]

    def store_verdicts(self, collection: Collection, held: Iterable[DocumentRow]) -> list[DocumentRow]:
        """Judge and save the documents that have no verdict yet. Gives those documents."""
        judged = [self.judged(each) for each in held if each.digest and VERDICT not in each.relied_on]
        for some in slices(judged, _PER_TRANSACTION):
            with self._database.writing(f"collection {collection.id}") as connection:
                documents.save_relied_on(connection, some)
        return judged

    def _reason(self, document: DocumentRow) -> str | None:
        from wellread.ingest import secrets  # slow to import, and a search seldom meets a document with no verdict
        from wellread.ingest.blocks import DocumentBlock

        with self._database.reading() as connection:
            blocks = [DocumentBlock.from_stored(each) for each in documents.blocks_of(connection, document.id)]
        if depth := _HEADINGS_OF_A_PART.get(document.reader or ""):
            return secrets.reason_by_parts(blocks, depth)
        by_path = None if document.path.startswith(TEXT_PREFIX) else secrets.reason_by_path(document.path)
        return secrets.reason_by_content(blocks, document.path) or by_path
