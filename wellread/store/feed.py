"""The change feed: which documents an index must read again. It carries ids only."""

from collections.abc import Sequence

import sqlalchemy as sa

from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.tables import changes, collections


def announce(connection: sa.Connection, collection: Collection, document_ids: Sequence[int]) -> None:
    """Call this in the transaction that made the change."""
    for some in slices(document_ids):
        # A counter row, unlike a sequence, makes numbers commit in order.
        count_up = sa.update(collections).filter_by(id=collection.id)
        count_up = count_up.values(last_change=collections.c.last_change + len(some))
        last = connection.execute(count_up.returning(collections.c.last_change)).scalar_one()
        connection.execute(sa.delete(changes).where(changes.c.document_id.in_(some)))
        numbered = enumerate(some, last - len(some) + 1)
        rows = [{"collection_id": collection.id, "number": number, "document_id": id_} for number, id_ in numbered]
        connection.execute(sa.insert(changes), rows)


def after(connection: sa.Connection, collection: Collection, cursor: int, limit: int) -> dict[int, int]:
    """The next changes in order, as document ids by change number."""
    query = sa.select(changes.c.number, changes.c.document_id).filter_by(collection_id=collection.id)
    rows = connection.execute(query.where(changes.c.number > cursor).order_by(changes.c.number).limit(limit))
    return {row.number: row.document_id for row in rows}
