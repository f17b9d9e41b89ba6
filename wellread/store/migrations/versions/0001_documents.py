"""Collections, documents, chunks and the change feed."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _owner(table: str, owner: str) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{owner}s.id", name=f"fk_{table}_{owner}_id", ondelete="CASCADE")
    return sa.Column(f"{owner}_id", Id, reference, nullable=False)


def upgrade() -> None:
    op.create_table(
        "collections",
        sa.Column("id", Id, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "preset", "embedder", "reranker", "key")),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("last_change", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("name", name="uq_collections_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "roots",
        _owner("roots", "collection"),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("link", sa.Text, nullable=False),
        sa.Column("unfinished", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "path", "link", name="pk_roots"),
    )
    op.create_table(
        "removals",
        _owner("removals", "collection"),
        sa.Column("path", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "path", name="pk_removals"),
    )
    op.create_table(
        "documents",
        sa.Column("id", Id, primary_key=True),
        _owner("documents", "collection"),
        sa.Column("path", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("stamp", "reader", "problem", "digest", "title")),
        *(sa.Column(name, sa.Integer) for name in ("reader_version", "chunker_version")),
        sa.Column("size", sa.BigInteger),
        sa.Column("modified", sa.Float(53)),
        sa.Column("date", sa.Date),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("tags", "warnings")),
        sa.UniqueConstraint("collection_id", "path", name="uq_documents_collection_id_path"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "blocks",
        _owner("blocks", "document"),
        sa.Column("blocks", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("document_id", name="pk_blocks"),
    )
    op.create_table(
        "chunks",
        sa.Column("id", Id, primary_key=True),
        _owner("chunks", "document"),
        sa.Column("position", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("embedder", "digest", "kind")),
        *(sa.Column(name, sa.Integer) for name in ("page", "first_line", "last_line")),
        sa.Column("sheet", sa.Text),
        sa.Column("heading", sa.JSON, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("document_id", "embedder", "position", name="uq_chunks_document_id_embedder_position"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_chunks_digest", "chunks", ["digest"])
    op.create_table(
        "changes",
        _owner("changes", "collection"),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("document_id", Id, nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "number", name="pk_changes"),
        sa.UniqueConstraint("document_id", name="uq_changes_document_id"),
    )
