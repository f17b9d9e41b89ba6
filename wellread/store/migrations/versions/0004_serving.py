"""Keys, forwarded users, recognised conversations, and spending."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "keys",
        *_required(sa.Text, "name", "digest", "user", "role"),
        sa.Column("collections", sa.JSON),
        *_required(sa.Boolean, "forwards"),
        *_required(sa.Float(53), "created"),
        sa.Column("revoked", sa.Float(53)),
        sa.PrimaryKeyConstraint("name", name="pk_keys"),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
    )
    op.create_table(
        "members",
        *_required(sa.Text, "user", "role"),
        sa.Column("collections", sa.JSON),
        sa.PrimaryKeyConstraint("user", name="pk_members"),
    )
    op.create_table(
        "turns",
        sa.Column("run_id", Id, sa.ForeignKey("runs.id", name="fk_turns_run_id", ondelete="CASCADE"), nullable=False),
        *_required(sa.Text, "user", "asked", "message"),
        *(sa.Column(name, sa.Text) for name in ("answered", "request")),
        sa.PrimaryKeyConstraint("run_id", name="pk_turns"),
    )
    for column in ("asked", "answered", "request"):
        op.create_index(f"ix_turns_user_{column}", "turns", ["user", column])
    op.create_table(
        "spending",
        *_required(sa.Text, "month", "user", "purpose", "model"),
        *_required(Id, "calls", "unpriced_calls", "input_tokens", "output_tokens"),
        *_required(sa.Float(53), "cost"),
        sa.PrimaryKeyConstraint("month", "user", "purpose", "model", name="pk_spending"),
    )
    op.create_table(
        "server_values", *_required(sa.Text, "name", "value"), sa.PrimaryKeyConstraint("name", name="pk_server_values")
    )
