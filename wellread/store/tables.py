"""The tables of the record. A change here needs a migration and a new `FORMAT` in schema.py. Times are Unix seconds."""

import json
import re
from typing import Any

import sqlalchemy as sa

# A file name that is not UTF-8 reaches Python as lone surrogates, which no database stores.
_TO_STORED = {code: 0x10FF00 + (code & 0xFF) for code in range(0xDC80, 0xDD00)}
_FROM_STORED = {stored: code for code, stored in _TO_STORED.items()}
_ESCAPE = "\ufdd0"  # Unicode keeps this one for a program's own use
_ESCAPED = re.compile(f"{_ESCAPE}([0{_ESCAPE}])")
Time = sa.Float(53)


class _WithoutNul(sa.TypeDecorator[str]):
    """PostgreSQL refuses NUL, so it is stored escaped, and comes back as it does from SQLite."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace(_ESCAPE, _ESCAPE * 2).replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda found: "\0" if found[1] == "0" else _ESCAPE, value)


Text = sa.Text().with_variant(_WithoutNul(), "postgresql")


class PathText(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[str]:
        return _WithoutNul() if dialect.name == "postgresql" else sa.Text()

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value if value is None or value.isascii() else value.translate(_TO_STORED)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value if value is None or value.isascii() else value.translate(_FROM_STORED)


class JsonText(sa.TypeDecorator[dict[str, Any]]):
    """JSON that keeps whatever a tool or a model wrote, lone surrogates and NUL included."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: dict[str, Any] | None, dialect: sa.Dialect) -> str:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return text if text.isascii() else re.sub("[\ud800-\udfff]", lambda lone: f"\\u{ord(lone[0]):x}", text)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> dict[str, Any] | None:
        return None if value is None else dict(json.loads(value))


Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite counts up only a column typed INTEGER
metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def belongs_to(owner: str, *, primary_key: bool = False) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{owner}s.id", ondelete="CASCADE")
    return sa.Column(f"{owner}_id", Id, reference, nullable=False, primary_key=primary_key)


collections = sa.Table(
    "collections",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("name", Text, nullable=False, unique=True),
    sa.Column("preset", Text, nullable=False),
    sa.Column("embedder", Text, nullable=False),
    sa.Column("reranker", Text, nullable=False),
    sa.Column("key", Text, nullable=False),  # random, so that homes can share an index server
    sa.Column("generation", sa.Integer, nullable=False),  # of the index; `reindex` starts the next
    sa.Column("last_change", sa.BigInteger, nullable=False),  # the feed's counter
    sa.Column("local_only", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("weights", sa.JSON(none_as_null=True)),  # of its ranking, where they were tuned; else the preset's
    sa.Column("trusted", sa.Boolean, nullable=False, server_default=sa.false()),  # its text does not mark a run
    sqlite_autoincrement=True,
)

# Runs and memories still name these by key. The row says who may see those, and whether they stay local.
deleted_collections = sa.Table(
    "deleted_collections",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("local_only", sa.Boolean, nullable=False),
    sa.Column("reading_keys", sa.JSON, nullable=False),  # the ids of the keys that could read it
    sa.Column("barred_members", sa.JSON, nullable=False),  # the users who could not
)

roots = sa.Table(
    "roots",
    metadata,
    belongs_to("collection", primary_key=True),
    sa.Column("path", PathText, primary_key=True),
    sa.Column("link", PathText, primary_key=True),  # the symlink that leads here; empty if the user named it
    sa.Column("unfinished", sa.Boolean, nullable=False),
)

removals = sa.Table(
    "removals",
    metadata,
    belongs_to("collection", primary_key=True),
    sa.Column("path", PathText, primary_key=True),
)

documents = sa.Table(
    "documents",
    metadata,
    sa.Column("id", Id, primary_key=True),
    belongs_to("collection"),
    sa.Column("path", PathText, nullable=False),
    # The latest look at the file. Without a stamp, the next ingest looks again.
    sa.Column("stamp", Text),
    sa.Column("reader", Text),
    sa.Column("reader_version", sa.Integer),
    # All else that, if it changes, has the file read again: OCR's languages, a limit that it met, its parts' readers.
    sa.Column("relied_on", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("problem", Text),
    # The last good version. Without a digest, there is none.
    sa.Column("digest", Text),
    sa.Column("size", sa.BigInteger),
    sa.Column("modified", sa.Float(53)),
    sa.Column("title", Text),
    sa.Column("date", sa.Date),
    sa.Column("tags", sa.JSON, nullable=False),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("chunker_version", sa.Integer),
    sa.UniqueConstraint("collection_id", "path"),
    sqlite_autoincrement=True,
)

# Where documents were before they moved or were deleted, so that a purge still finds the runs that read them.
former_paths = sa.Table(
    "former_paths",
    metadata,
    belongs_to("collection"),
    sa.Column("path", PathText, nullable=False),
    sa.Column("document_id", Id, nullable=False),
    sa.Column("successor_id", Id),  # the latest upload that replaced it under another name
)

document_blocks = sa.Table(
    "document_blocks",
    metadata,
    belongs_to("document", primary_key=True),
    sa.Column("has_table", sa.Boolean, nullable=False),
    sa.Column("blocks", sa.LargeBinary, nullable=False),  # JSON, compressed with zlib
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("id", Id, primary_key=True),  # never reused, so a stale index cannot point at other text
    belongs_to("document"),
    sa.Column("embedder", Text, nullable=False),  # whose tokens sized it, and whose vector it has
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("digest", Text, nullable=False, index=True),  # of the text that was embedded
    sa.Column("kind", Text, nullable=False),
    sa.Column("heading", sa.JSON, nullable=False),
    sa.Column("page", sa.Integer),
    sa.Column("sheet", Text),
    sa.Column("first_line", sa.Integer),
    sa.Column("last_line", sa.Integer),
    sa.Column("text", Text, nullable=False),
    sa.UniqueConstraint("document_id", "embedder", "position"),
    sqlite_autoincrement=True,
)

# Apart from their chunks, since a row that grows later would leave SQLite's pages half empty.
vectors = sa.Table(
    "vectors",
    metadata,
    belongs_to("chunk", primary_key=True),
    sa.Column("vector", sa.LargeBinary, nullable=False),  # little-endian float16
)

# The chunks that wait for a vector. One that is in neither table needs none.
embedding_queue = sa.Table("embedding_queue", metadata, belongs_to("chunk", primary_key=True))

# The change feed. It keeps only each document's latest change, so replaying all of it rebuilds an index.
changes = sa.Table(
    "changes",
    metadata,
    belongs_to("collection", primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("document_id", Id, nullable=False, unique=True),
)

ingest_batches = sa.Table(
    "ingest_batches",
    metadata,
    sa.Column("id", Id, primary_key=True),
    belongs_to("collection"),
    sa.Column("content", JsonText, nullable=False),  # its files, or the ids of its chunks
    sa.Column("outcome", JsonText, nullable=False),  # what was saved so far
    sa.Column("is_done", sa.Boolean, nullable=False),
    sqlite_autoincrement=True,
)

# The bytes of uploads. They outlive a removal, so that it can be undone.
upload_files = sa.Table(
    "upload_files",
    metadata,
    belongs_to("collection", primary_key=True),
    sa.Column("path", PathText, primary_key=True),
    sa.Column("digest", Text, nullable=False),
    sa.Column("uploaded", Time, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# Uploads that wait to be read, and what became of the others.
upload_queue = sa.Table(
    "upload_queue",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("collection_id", Id, sa.ForeignKey("collections.id", ondelete="CASCADE")),
    sa.Column("collection", Text, nullable=False),  # the name, for a collection that does not exist yet
    sa.Column("user", Text, nullable=False, index=True),
    sa.Column("name", Text, nullable=False),  # with its folders
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("added", Time, nullable=False),
    sa.Column("overwrites", sa.Boolean, nullable=False),  # the user's upload of that name; else it gets a number
    sa.Column("replaces", Id),  # the document that is removed once this one is read
    sa.Column("state", Text, nullable=False, index=True),
    sa.Column("notes", sa.JSON, nullable=False),  # why it failed, or its warnings
    sa.Column("path", PathText),  # of its document, once it has one
    sa.Column("data", sa.LargeBinary),  # while it may yet be read
    sqlite_autoincrement=True,
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", Id, primary_key=True),  # never reused, and in the order of starting
    sa.Column("name", Text, nullable=False, unique=True),  # the id that users see, and may choose
    sa.Column("agent", Text, nullable=False),
    sa.Column("user", Text, nullable=False),
    sa.Column("thread", Text, nullable=False),
    sa.Column("previous_id", Id),  # the run whose conversation this one continues
    sa.Column("lease", sa.BigInteger, nullable=False),  # counts up with each holder, which shuts out the one before
    # What the log says, kept here for lists.
    sa.Column("status", Text, nullable=False, index=True),
    sa.Column("last_seq", sa.Integer, nullable=False),
    sa.Column("updated", sa.Float(53), nullable=False),
    sa.Column("parent_id", Id, index=True),  # the run whose subagent it is
    sa.Index(None, "user", "thread"),
    sqlite_autoincrement=True,
)

# What a user has chosen for a conversation. Most have no row: a thread is its runs.
threads = sa.Table(
    "threads",
    metadata,
    sa.Column("user", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("created", Time, nullable=False),
    sa.Column("title", Text),
    sa.Column("collection", Text),  # the key of the one that its sources and attachments are in
    sa.Column("sources", sa.JSON, nullable=False),  # ids of the documents and folders that it is limited to
)

run_events = sa.Table(
    "run_events",
    metadata,
    belongs_to("run", primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("at", sa.Float(53), nullable=False),
    sa.Column("envelope", JsonText, nullable=False),  # what control needs, and no one's words
    sa.Column("payload", JsonText, nullable=False),  # the words; a log still folds when this is blanked to {}
)

cached_replies = sa.Table(
    "cached_replies",
    metadata,
    sa.Column("digest", Text, primary_key=True),  # of the request
    belongs_to("run"),  # so that it goes when the run that paid for it does
    sa.Column("reply", JsonText, nullable=False),
    sa.Index(None, "run_id"),
)

eval_cases = sa.Table(
    "eval_cases",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("user", Text, nullable=False),
    sa.Column("created", sa.Float(53), nullable=False),
    sa.Column("drew_on", sa.JSON, nullable=False),
    sa.Column("content", JsonText, nullable=False),
)

eval_baselines = sa.Table(
    "eval_baselines",
    metadata,
    sa.Column("suite", PathText, primary_key=True),
    sa.Column("content", JsonText, nullable=False),  # ids and scores, and no one's words
)

# The contents of workspaces' files, for as long as a run's log names them.
file_contents = sa.Table(
    "file_contents",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

file_uses = sa.Table(
    "file_uses",
    metadata,
    belongs_to("run", primary_key=True),
    sa.Column("digest", Text, primary_key=True, index=True),
)

# What the run that wrote a file had read, for whichever run reads it. It holds digests, and no names.
file_marks = sa.Table(
    "file_marks",
    metadata,
    sa.Column("folder", Text, primary_key=True),
    sa.Column("path", Text, primary_key=True),
    sa.Column("digest", Text, nullable=False),
    sa.Column("marks", sa.JSON, nullable=False),
)

# The descriptions of MCP tools that may be offered to a model.
consents = sa.Table(
    "consents",
    metadata,
    sa.Column("server", Text, primary_key=True),
    sa.Column("tool", Text, primary_key=True),
    sa.Column("description", Text, nullable=False),  # with its parameters
    sa.Column("reviewed", sa.Boolean, nullable=False),  # by a person; else it is only what the server first gave
)


def _of_a_memory() -> list[sa.Column[int] | sa.ForeignKeyConstraint]:
    """The key includes the space, so that no row can tie one user's data to another's."""
    return [
        sa.Column("space_id", Id, nullable=False),
        sa.Column("memory_id", Id, nullable=False, index=True),
        sa.ForeignKeyConstraint(["space_id", "memory_id"], ["memories.space_id", "memories.id"], ondelete="CASCADE"),
    ]


# One user's memories, with an index of their own.
spaces = sa.Table(
    "spaces",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("user", Text, nullable=False, unique=True),
    sa.Column("preset", Text, nullable=False),
    sa.Column("embedder", Text, nullable=False),
    sa.Column("reranker", Text, nullable=False),
    sa.Column("key", Text, nullable=False),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("last_change", sa.BigInteger, nullable=False),
    sa.Column("unscrubbed", sa.Integer, nullable=False),  # erasures whose bytes may still be in the files
    sqlite_autoincrement=True,
)

memories = sa.Table(
    "memories",
    metadata,
    sa.Column("id", Id, primary_key=True),
    belongs_to("space"),
    sa.Column("name", Text, nullable=False, unique=True),  # the id that users see
    sa.Column("form", Text, nullable=False),  # message, fact or episode
    sa.Column("key", Text, nullable=False),  # a message's id; an episode has that of its task
    sa.Column("text", Text, nullable=False),
    sa.Column("subject", Text, nullable=False),  # who spoke, or whom a fact is about
    sa.Column("said", Time, nullable=False),
    sa.Column("recorded", Time, nullable=False),
    sa.Column("since", Time, nullable=False),
    sa.Column("until", Time),  # when it was superseded
    sa.Column("expires", Time),
    sa.Column("successor", Text),
    sa.Column("withheld", sa.Boolean, nullable=False),  # it holds an instruction, which only a rule may carry
    sa.Column("citable", sa.Boolean, nullable=False),  # a fact, or a person's message that states something
    sa.Column("untrusted", sa.Boolean, nullable=False),
    sa.Column("local_only", sa.Boolean, nullable=False),
    sa.Column("slot", Text),  # facts of one subject and slot exclude each other
    sa.Column("role", Text),
    sa.Column("thread", Text),
    sa.Column("position", sa.Integer),  # in the thread
    sa.Column("run", Text),
    sa.Column("details", JsonText, nullable=False),
    sa.UniqueConstraint("space_id", "id"),
    sa.UniqueConstraint("space_id", "form", "key"),
    sa.Index(None, "space_id", "thread", "position"),
    sa.Index(None, "space_id", "slot"),
    sa.Index(None, "space_id", "said"),
    sqlite_autoincrement=True,
)

evidence = sa.Table(
    "evidence",
    metadata,
    sa.Column("id", Id, primary_key=True),
    *_of_a_memory(),
    sa.Column("message", Text),  # none for a fact that was added by hand
    sa.Column("quote", Text, nullable=False),
    sa.Column("said", Time, nullable=False),
    sa.Index(None, "space_id", "message"),
)

pieces = sa.Table(
    "pieces",
    metadata,
    sa.Column("id", Id, primary_key=True),  # never reused, so a stale index cannot point at other text
    *_of_a_memory(),
    sa.Column("start", sa.Integer, nullable=False),
    sa.Column("stop", sa.Integer, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

memory_changes = sa.Table(
    "memory_changes",
    metadata,
    belongs_to("space", primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("memory_id", Id, nullable=False, unique=True),
)

# The durable queue: messages that a model has yet to read, and those whose run has yet to leave its episode.
memory_jobs = sa.Table(
    "chores",
    metadata,
    sa.Column("id", Id, primary_key=True),
    *_of_a_memory(),
    sa.Column("kind", Text, nullable=False),  # extract, settle or forget
    sa.Column("due", Time, nullable=False),
    sa.Column("progress", sa.Integer, nullable=False),  # bad replies so far, or the run's last step that was seen
    sa.Index(None, "space_id", "kind"),
    sqlite_autoincrement=True,
)

# Rules and team facts. Nothing here can make one active: only a matching row of `approvals` does.
proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("id", Id, primary_key=True),
    belongs_to("space"),  # of whoever it came from
    sa.Column("name", Text, nullable=False, unique=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("text", Text, nullable=False),
    sa.Column("scope", Text, nullable=False, index=True),
    sa.Column("reason", Text, nullable=False),
    sa.Column("recorded", Time, nullable=False),
    sa.Column("previous", Text),  # the version that it would replace
    sa.Column("closed", Text),  # rejected, revoked or replaced
    sa.Column("closed_at", Time),
    sa.Column("slot", Text),
    sa.Column("untrusted", sa.Boolean, nullable=False),
    sa.Column("local_only", sa.Boolean, nullable=False),
    sa.Column("embedder", Text, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

proposal_evidence = sa.Table(
    "proposal_evidence",
    metadata,
    sa.Column("id", Id, primary_key=True),
    belongs_to("proposal"),
    sa.Column("message", Text),
    sa.Column("quote", Text, nullable=False),
    sa.Column("said", Time, nullable=False),
    sa.Index(None, "proposal_id"),
)

# The audit log. It outlives what it speaks of, so it holds none of its words.
decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("proposal", Text, nullable=False, index=True),
    sa.Column("action", Text, nullable=False),
    sa.Column("by", Text, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("scope", Text, nullable=False),
    sa.Column("note", Text, nullable=False),  # the reviewer's own, which erasure blanks
    sqlite_autoincrement=True,
)

approvals = sa.Table(
    "approvals",
    metadata,
    belongs_to("proposal", primary_key=True),
    belongs_to("decision"),
    sa.Column("text", Text, nullable=False),
    sa.Column("scope", Text, nullable=False),
)

# Which runs were given which memories and rules, by name. A row is written before the run sees the text.
uses = sa.Table(
    "uses",
    metadata,
    sa.Column("memory", Text, primary_key=True),
    sa.Column("run", Text, primary_key=True),
    sa.Column("at", Time, nullable=False),
    sa.Index(None, "run"),
)

# Digests of what was forgotten, so that a resent history cannot bring it back.
forgotten = sa.Table(
    "forgotten",
    metadata,
    sa.Column("owner", Text, primary_key=True),  # a digest of the user's name
    sa.Column("digest", Text, primary_key=True),
    sa.Column("at", Time, nullable=False),
)


keys = sa.Table(
    "keys",
    metadata,
    sa.Column("name", Text, primary_key=True),  # the id that lists show
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("user", Text, nullable=False),
    sa.Column("role", Text, nullable=False),
    sa.Column("collections", sa.JSON(none_as_null=True)),  # none means all
    sa.Column("forwards", sa.Boolean, nullable=False),  # a front end's, which names its users
    sa.Column("created", sa.Float(53), nullable=False),
    sa.Column("revoked", sa.Float(53)),
)

# People who sign in through OpenID Connect. Each has a key whose secret nobody knows, which holds their rights.
accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("email", Text, nullable=False),
    sa.Column("invited", sa.Boolean, nullable=False),  # by an admin, and not let in by the settings
    sa.Column("issuer", Text),  # this and the subject are set at the first sign-in
    sa.Column("subject", Text),
)

# Browsers that have signed in. Signing out deletes the row, which ends every copy of the cookie.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", Text, primary_key=True),  # of the cookie
    sa.Column("key", Text, nullable=False),  # the id of the key that signed in
    sa.Column("created", sa.Float(53), nullable=False),
)

# What the users that a front end forwards may do. One with no row has the role "user".
members = sa.Table(
    "members",
    metadata,
    sa.Column("user", Text, primary_key=True),
    sa.Column("role", Text, nullable=False),
    sa.Column("collections", sa.JSON(none_as_null=True)),
)

# Clients resend whole conversations. These digests tell which run gave which reply.
turns = sa.Table(
    "turns",
    metadata,
    belongs_to("run", primary_key=True),
    sa.Column("user", Text, nullable=False),
    sa.Column("asked", Text, nullable=False),  # of the messages through the user's last
    sa.Column("answered", Text),  # of those and the reply, once it has been sent
    sa.Column("request", Text),  # of the client's idempotency key
    sa.Column("message", Text, nullable=False),  # the id under which the user's message is remembered
    sa.Index(None, "user", "asked"),
    sa.Index(None, "user", "answered"),
    sa.Index(None, "user", "request"),
)

# Totals, which outlive the runs that are pruned or erased.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("month", Text, primary_key=True),  # as 2026-05, in UTC
    sa.Column("user", Text, primary_key=True),
    sa.Column("purpose", Text, primary_key=True),
    sa.Column("model", Text, primary_key=True),
    sa.Column("calls", Id, nullable=False),
    sa.Column("unpriced_calls", Id, nullable=False),
    sa.Column("input_tokens", Id, nullable=False),
    sa.Column("output_tokens", Id, nullable=False),
    sa.Column("cost", sa.Float(53), nullable=False),
)

server_values = sa.Table(
    "server_values",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("value", Text, nullable=False),
)
