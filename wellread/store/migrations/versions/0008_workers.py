"""The batches of an ingest that is spread over workers."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    owner = sa.ForeignKey("collections.id", ondelete="CASCADE", name="fk_ingest_batches_collection_id")
    op.create_table(
        "ingest_batches",
        sa.Column("id", Id, primary_key=True),
        sa.Column("collection_id", Id, owner, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("is_done", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
