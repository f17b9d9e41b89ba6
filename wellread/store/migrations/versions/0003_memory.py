"""Long-term memory."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.Float(53)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _id() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def _owner(table: str, owner: str) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{owner}s.id", name=f"fk_{table}_{owner}_id", ondelete="CASCADE")
    return sa.Column(f"{owner}_id", Id, reference, nullable=False)


def _unique(table: str, *columns: str) -> sa.UniqueConstraint:
    return sa.UniqueConstraint(*columns, name=f"uq_{table}_{'_'.join(columns)}")


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def _create_part_of_a_memory(table: str, *columns: sa.Column[Any], **options: Any) -> None:
    reference = sa.ForeignKeyConstraint(
        ["space_id", "memory_id"], ["memories.space_id", "memories.id"], name=f"fk_{table}_space_id", ondelete="CASCADE"
    )
    op.create_table(table, _id(), *_required(Id, "space_id", "memory_id"), *columns, reference, **options)
    _index(table, "memory_id")


def upgrade() -> None:
    _create_memories()
    _create_proposals()
    op.create_table(
        "former_paths", _owner("former_paths", "collection"), *_required(sa.Text, "path"), *_required(Id, "document_id")
    )
    op.create_table(
        "uses",
        *_required(sa.Text, "memory", "run"),
        *_required(Time, "at"),
        sa.PrimaryKeyConstraint("memory", "run", name="pk_uses"),
    )
    _index("uses", "run")
    op.create_table(
        "forgotten",
        *_required(sa.Text, "owner", "digest"),
        *_required(Time, "at"),
        sa.PrimaryKeyConstraint("owner", "digest", name="pk_forgotten"),
    )


def _create_memories() -> None:
    op.create_table(
        "spaces",
        _id(),
        *_required(sa.Text, "user", "preset", "embedder", "reranker", "key"),
        *_required(sa.Integer, "generation", "unscrubbed"),
        *_required(sa.BigInteger, "last_change"),
        _unique("spaces", "user"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memories",
        _id(),
        _owner("memories", "space"),
        *_required(sa.Text, "name", "form", "key", "subject"),
        *_required(Time, "said", "recorded", "since"),
        *_optional(Time, "until", "expires"),
        *_required(sa.Boolean, "withheld", "citable", "untrusted", "local_only"),
        *_optional(sa.Text, "successor", "slot", "role", "thread", "run"),
        *_optional(sa.Integer, "position"),
        *_required(sa.Text, "details", "text"),
        _unique("memories", "name"),
        _unique("memories", "space_id", "id"),
        _unique("memories", "space_id", "form", "key"),
        sqlite_autoincrement=True,
    )
    for columns in (("thread", "position"), ("slot",), ("said",)):
        _index("memories", "space_id", *columns)
    _create_part_of_a_memory(
        "evidence", *_optional(sa.Text, "message"), *_required(sa.Text, "quote"), *_required(Time, "said")
    )
    _index("evidence", "space_id", "message")
    _create_part_of_a_memory(
        "pieces",
        *_required(sa.Integer, "start", "stop"),
        *_required(sa.LargeBinary, "vector"),
        sqlite_autoincrement=True,
    )
    _create_part_of_a_memory(
        "chores",
        *_required(sa.Text, "kind"),
        *_required(Time, "due"),
        *_required(sa.Integer, "progress"),
        sqlite_autoincrement=True,
    )
    _index("chores", "space_id", "kind")
    op.create_table(
        "memory_changes",
        _owner("memory_changes", "space"),
        *_required(sa.BigInteger, "number"),
        *_required(Id, "memory_id"),
        sa.PrimaryKeyConstraint("space_id", "number", name="pk_memory_changes"),
        _unique("memory_changes", "memory_id"),
    )


def _create_proposals() -> None:
    op.create_table(
        "proposals",
        _id(),
        _owner("proposals", "space"),
        *_required(sa.Text, "name", "kind", "text", "scope", "reason", "embedder"),
        *_optional(sa.Text, "previous", "closed", "slot"),
        *_required(Time, "recorded"),
        *_optional(Time, "closed_at"),
        *_required(sa.Boolean, "untrusted", "local_only"),
        *_required(sa.LargeBinary, "vector"),
        _unique("proposals", "name"),
        sqlite_autoincrement=True,
    )
    _index("proposals", "scope")
    op.create_table(
        "proposal_evidence",
        _id(),
        _owner("proposal_evidence", "proposal"),
        *_optional(sa.Text, "message"),
        *_required(sa.Text, "quote"),
        *_required(Time, "said"),
    )
    _index("proposal_evidence", "proposal_id")
    op.create_table(
        "decisions",
        _id(),
        *_required(sa.Text, "proposal", "action", "by", "scope", "note"),
        *_required(Time, "at"),
        sqlite_autoincrement=True,
    )
    _index("decisions", "proposal")
    op.create_table(
        "approvals",
        _owner("approvals", "proposal"),
        _owner("approvals", "decision"),
        *_required(sa.Text, "text", "scope"),
        sa.PrimaryKeyConstraint("proposal_id", name="pk_approvals"),
    )
