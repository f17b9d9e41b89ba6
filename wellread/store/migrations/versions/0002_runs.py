"""Runs, their logs, cached replies, and local-only collections."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _run(table: str) -> sa.Column[int]:
    reference = sa.ForeignKey("runs.id", name=f"fk_{table}_run_id", ondelete="CASCADE")
    return sa.Column("run_id", Id, reference, nullable=False)


def upgrade() -> None:
    op.add_column("collections", sa.Column("local_only", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "runs",
        sa.Column("id", Id, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "agent", "user", "thread", "status")),
        sa.Column("previous_id", Id),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("last_seq", sa.Integer, nullable=False),
        sa.Column("updated", sa.Float(53), nullable=False),
        sa.UniqueConstraint("name", name="uq_runs_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_status", "runs", ["status"])
    op.create_index("ix_runs_user_thread", "runs", ["user", "thread"])
    op.create_table(
        "run_events",
        _run("run_events"),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("seq", "version")),
        sa.Column("at", sa.Float(53), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "envelope", "payload")),
        sa.PrimaryKeyConstraint("run_id", "seq", name="pk_run_events"),
    )
    op.create_table(
        "cached_replies",
        sa.Column("digest", sa.Text, primary_key=True),
        _run("cached_replies"),
        sa.Column("reply", sa.Text, nullable=False),
    )
    op.create_index("ix_cached_replies_run_id", "cached_replies", ["run_id"])
