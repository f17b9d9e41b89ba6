"""Subagents' runs, trusted collections, workspaces' files, and consents to MCP tools."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("runs", sa.Column("parent_id", Id))
    op.create_index("ix_runs_parent_id", "runs", ["parent_id"])
    op.add_column("collections", sa.Column("trusted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "file_contents",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_file_contents"),
    )
    op.create_table(
        "file_uses",
        sa.Column(
            "run_id", Id, sa.ForeignKey("runs.id", ondelete="CASCADE", name="fk_file_uses_run_id"), nullable=False
        ),
        sa.Column("digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "digest", name="pk_file_uses"),
    )
    op.create_index("ix_file_uses_digest", "file_uses", ["digest"])
    op.create_table(
        "file_marks",
        sa.Column("folder", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("marks", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("folder", "path", name="pk_file_marks"),
    )
    op.create_table(
        "consents",
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("reviewed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("server", "tool", name="pk_consents"),
    )
