"""The change feed: which documents or memories an index must read again. It carries ids only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.tables import changes, collections


class FeedOwner(Protocol):
    @property
    def id(self) -> int: ...


@dataclass(frozen=True)
class Feed:
    """`owners` has the counter `last_change`. `owner` and `item` are columns of the table of changes."""

    owners: sa.Table
    owner: sa.Column[int]
    item: sa.Column[int]

    def announce(self, connection: sa.Connection, owner_id: int, item_ids: Sequence[int]) -> None:
        """Call this in the transaction that made the change."""
        table, counter = self.item.table, self.owners.c.last_change
        for some in slices(item_ids):
            # A counter row, unlike a sequence, makes numbers commit in order.
            count_up = sa.update(self.owners).filter_by(id=owner_id).values(last_change=counter + len(some))
            last = connection.execute(count_up.returning(counter)).scalar_one()
            connection.execute(sa.delete(table).where(self.item.in_(some)))
            numbered = enumerate(some, last - len(some) + 1)
            rows = [{self.owner.name: owner_id, "number": number, self.item.name: id_} for number, id_ in numbered]
            connection.execute(sa.insert(table), rows)

    def after(self, connection: sa.Connection, owner_id: int, cursor: int, limit: int) -> dict[int, int]:
        """The next changes in order, as item ids by change number."""
        number = self.item.table.c.number
        query = sa.select(number, self.item).where(self.owner == owner_id, number > cursor)
        return {row[0]: row[1] for row in connection.execute(query.order_by(number).limit(limit))}


_DOCUMENTS = Feed(collections, changes.c.collection_id, changes.c.document_id)


def announce(connection: sa.Connection, collection: FeedOwner, document_ids: Sequence[int]) -> None:
    _DOCUMENTS.announce(connection, collection.id, document_ids)


def after(connection: sa.Connection, collection: FeedOwner, cursor: int, limit: int) -> dict[int, int]:
    return _DOCUMENTS.after(connection, collection.id, cursor, limit)
