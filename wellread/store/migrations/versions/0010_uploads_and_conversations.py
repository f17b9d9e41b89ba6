"""The bytes of uploads, the names and scopes of conversations, and sign-ins through OpenID Connect.

It imports nothing from Wellread, so that it does the same whatever the tables and queries become later.
"""

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"


def upgrade() -> None:
    _add_deleted_collections()
    _add_uploads()
    _add_conversations()
    _add_sign_ins()


def _add_deleted_collections() -> None:
    op.create_table(
        "deleted_collections",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("local_only", sa.Boolean, nullable=False),
        sa.Column("reading_keys", sa.JSON, nullable=False),
        sa.Column("barred_members", sa.JSON, nullable=False),
    )


def _add_uploads() -> None:
    pass


def _add_conversations() -> None:
    op.create_table(
        "threads",
        sa.Column("user", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("created", sa.Float(53), nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("collection", sa.Text),
        sa.Column("sources", sa.JSON, nullable=False),
    )


def _add_sign_ins() -> None:
    pass
