"""How far back a user's memory reaches."""

import sqlalchemy as sa

from wellread.store.memory.spaces import Space
from wellread.store.memory.tables import memories


def earliest_said(connection: sa.Connection, space: Space) -> float | None:
    said: float | None = connection.scalar(
        sa.select(sa.func.min(memories.c.said)).where(memories.c.space_id == space.id)
    )
    return said
