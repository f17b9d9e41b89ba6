"""The tables of the first release. Homes were made with this, so it must never change."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.Float(53)


def upgrade() -> None:
    _create_documents()
    _create_runs()
    _create_memories()
    _create_proposals()
    _create_server_tables()
    _create_evaluation_tables()
    _create_toolkit_tables()


def _create_documents() -> None:
    op.create_table(
        "collections",
        _id(),
        *_required(sa.Text, "name", "preset", "embedder", "reranker", "key"),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("last_change", sa.BigInteger, nullable=False),
        sa.Column("local_only", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("weights", sa.JSON),
        sa.Column("trusted", sa.Boolean, nullable=False, server_default=sa.false()),
        _unique("collections", "name"),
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
        _id(),
        _owner("documents", "collection"),
        sa.Column("path", sa.Text, nullable=False),
        *_optional(sa.Text, "stamp", "reader", "problem", "digest", "title"),
        *_optional(sa.Integer, "reader_version", "chunker_version"),
        sa.Column("size", sa.BigInteger),
        sa.Column("modified", Time),
        sa.Column("date", sa.Date),
        *_required(sa.JSON, "tags", "warnings"),
        sa.Column("relied_on", sa.JSON, nullable=False, server_default="{}"),
        _unique("documents", "collection_id", "path"),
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
        _id(),
        _owner("chunks", "document"),
        sa.Column("position", sa.Integer, nullable=False),
        *_required(sa.Text, "embedder", "digest", "kind"),
        *_optional(sa.Integer, "page", "first_line", "last_line"),
        sa.Column("sheet", sa.Text),
        sa.Column("heading", sa.JSON, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        _unique("chunks", "document_id", "embedder", "position"),
        sqlite_autoincrement=True,
    )
    _index("chunks", "digest")
    op.create_table(
        "changes",
        _owner("changes", "collection"),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("document_id", Id, nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "number", name="pk_changes"),
        _unique("changes", "document_id"),
    )
    op.create_table(
        "former_paths", _owner("former_paths", "collection"), *_required(sa.Text, "path"), *_required(Id, "document_id")
    )
    op.create_table(
        "ingest_batches",
        _id(),
        _owner("ingest_batches", "collection"),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("is_done", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )


def _create_runs() -> None:
    op.create_table(
        "runs",
        _id(),
        *_required(sa.Text, "name", "agent", "user", "thread", "status"),
        sa.Column("previous_id", Id),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("last_seq", sa.Integer, nullable=False),
        sa.Column("updated", Time, nullable=False),
        sa.Column("parent_id", Id),
        _unique("runs", "name"),
        sqlite_autoincrement=True,
    )
    _index("runs", "status")
    _index("runs", "parent_id")
    _index("runs", "user", "thread")
    op.create_table(
        "run_events",
        _owner("run_events", "run"),
        *_required(sa.Integer, "seq", "version"),
        sa.Column("at", Time, nullable=False),
        *_required(sa.Text, "kind", "envelope", "payload"),
        sa.PrimaryKeyConstraint("run_id", "seq", name="pk_run_events"),
    )
    op.create_table(
        "cached_replies",
        sa.Column("digest", sa.Text, primary_key=True),
        _owner("cached_replies", "run"),
        sa.Column("reply", sa.Text, nullable=False),
    )
    _index("cached_replies", "run_id")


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


def _create_server_tables() -> None:
    op.create_table(
        "keys",
        *_required(sa.Text, "name", "digest", "user", "role"),
        sa.Column("collections", sa.JSON),
        *_required(sa.Boolean, "forwards"),
        *_required(Time, "created"),
        sa.Column("revoked", Time),
        sa.PrimaryKeyConstraint("name", name="pk_keys"),
        _unique("keys", "digest"),
    )
    op.create_table(
        "members",
        *_required(sa.Text, "user", "role"),
        sa.Column("collections", sa.JSON),
        sa.PrimaryKeyConstraint("user", name="pk_members"),
    )
    op.create_table(
        "turns",
        _owner("turns", "run"),
        *_required(sa.Text, "user", "asked", "message"),
        *_optional(sa.Text, "answered", "request"),
        sa.PrimaryKeyConstraint("run_id", name="pk_turns"),
    )
    for column in ("asked", "answered", "request"):
        _index("turns", "user", column)
    op.create_table(
        "spending",
        *_required(sa.Text, "month", "user", "purpose", "model"),
        *_required(Id, "calls", "unpriced_calls", "input_tokens", "output_tokens"),
        *_required(Time, "cost"),
        sa.PrimaryKeyConstraint("month", "user", "purpose", "model", name="pk_spending"),
    )
    op.create_table(
        "server_values", *_required(sa.Text, "name", "value"), sa.PrimaryKeyConstraint("name", name="pk_server_values")
    )


def _create_evaluation_tables() -> None:
    op.create_table(
        "eval_cases",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("created", Time, nullable=False),
        sa.Column("drew_on", sa.JSON, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_eval_cases"),
    )
    op.create_table(
        "eval_baselines",
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("suite", name="pk_eval_baselines"),
    )


def _create_toolkit_tables() -> None:
    op.create_table(
        "file_contents",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_file_contents"),
    )
    op.create_table(
        "file_uses",
        _owner("file_uses", "run"),
        sa.Column("digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "digest", name="pk_file_uses"),
    )
    _index("file_uses", "digest")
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
