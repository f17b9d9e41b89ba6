"""Which documents are not in English, and whether a collection has enough of them to need other models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wellread.ingest.blocks import DocumentBlock, table_cells
from wellread.retrieval.languages import MOST_SAMPLES, is_foreign
from wellread.store import documents
from wellread.store.collections import Collection
from wellread.store.database import Database, slices
from wellread.store.documents import DocumentRow

# Kept in a document's `relied_on`: how many characters it has, after the word "foreign" if it is not in English.
LANGUAGE, _FOREIGN = "language", "foreign "
WHOLE = 500  # characters: a shorter text counts as part of a document
# The multilingual models are slower, and worse at English, so a few strays do not bring them in.
SHARE_OF_DOCUMENTS, SHARE_OF_TEXT = 0.05, 0.2
_PER_TRANSACTION = 200


def with_language(document: DocumentRow, blocks: Sequence[DocumentBlock]) -> DocumentRow:
    paragraphs = [each.text for each in blocks if each.kind == "text"]
    rows = [row for each in blocks if each.kind == "table" for row in each.text.split("\n", MOST_SAMPLES)[:-1]]
    cells = [max(table_cells(row), key=len) for row in rows[:MOST_SAMPLES]]
    mark = _FOREIGN if is_foreign(paragraphs + cells) else ""
    size = sum(len(each.text) for each in blocks if each.kind != "table") + sum(map(len, cells))
    return replace(document, relied_on=document.relied_on | {LANGUAGE: f"{mark}{size}"})


def is_in_another_language(document: DocumentRow) -> bool:
    return document.relied_on.get(LANGUAGE, "").startswith(_FOREIGN)


def store_languages(database: Database, collection: Collection, held: Iterable[DocumentRow]) -> list[DocumentRow]:
    """Judge and save the documents that have no language yet, by their stored blocks. Gives those documents."""
    judged: list[DocumentRow] = []
    for some in slices([each for each in held if each.digest and LANGUAGE not in each.relied_on], _PER_TRANSACTION):
        with database.reading() as connection:
            for each in some:
                blocks = [DocumentBlock.from_stored(block) for block in documents.blocks_of(connection, each.id)]
                judged.append(with_language(each, blocks))
        with database.writing(f"collection {collection.id}") as connection:
            documents.save_relied_on(connection, judged[-len(some) :])
    return judged


def needs_multilingual(held: Iterable[DocumentRow], unread: int = 0) -> bool:
    """Unread files count as English, so that the order of reading cannot change the outcome."""
    sizes: dict[bool, list[int]] = {True: [], False: []}
    for each in held:
        sizes[is_in_another_language(each)].append(int(each.relied_on.get(LANGUAGE, "0").removeprefix(_FOREIGN)))
    foreign, english = (sum(min(size / WHOLE, 1) for size in sizes[side]) for side in (True, False))
    if foreign > SHARE_OF_DOCUMENTS * (foreign + english + unread):
        return True
    return not unread and sum(sizes[True]) > SHARE_OF_TEXT * (sum(sizes[True]) + sum(sizes[False]))
