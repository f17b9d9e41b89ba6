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
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "upload_files",
        sa.Column("collection_id", id_type, sa.ForeignKey("collections.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("uploaded", sa.Float(53), nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "upload_queue",
        sa.Column("id", id_type, primary_key=True),
        sa.Column("collection_id", id_type, sa.ForeignKey("collections.id", ondelete="CASCADE")),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("user", sa.Text, nullable=False, index=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("added", sa.Float(53), nullable=False),
        sa.Column("overwrites", sa.Boolean, nullable=False),
        sa.Column("replaces", id_type),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("path", sa.Text),
        sa.Column("data", sa.LargeBinary),
        sqlite_autoincrement=True,
    )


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
    op.create_table(
        "accounts",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("invited", sa.Boolean, nullable=False),
        sa.Column("issuer", sa.Text),
        sa.Column("subject", sa.Text),
    )
