"""Browser sessions, and tombstones for purged documents."""

import sqlalchemy as sa
from alembic import op

from wellread.store.tables import collections, removals
from wellread.store.traces import add_tombstones, digest_of_document, owner_of_documents

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("created", sa.Float(53), nullable=False),
    )
    # Format 8 does not say which removals were purges, so a restore must take each for one.
    connection = op.get_bind()
    for key, path in connection.execute(sa.select(collections.c.key, removals.c.path).join(removals)).all():
        add_tombstones(connection, owner_of_documents(key), {digest_of_document(path): 0})
