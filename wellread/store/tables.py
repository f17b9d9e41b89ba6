"""The tables of the record. A change here needs a migration and a new `FORMAT` in schema.py."""

import json
import re
from typing import Any

import sqlalchemy as sa

# A file name that is not UTF-8 reaches Python as lone surrogates, which no database stores.
_TO_STORED = {code: 0x10FF00 + (code & 0xFF) for code in range(0xDC80, 0xDD00)}
_FROM_STORED = {stored: code for code, stored in _TO_STORED.items()}
_ESCAPE = "\ufdd0"  # Unicode keeps this one for a program's own use
_ESCAPED = re.compile(f"{_ESCAPE}([0{_ESCAPE}])")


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
)

blocks = sa.Table(
    "blocks",
    metadata,
    belongs_to("document", primary_key=True),
    sa.Column("blocks", sa.JSON, nullable=False),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("id", Id, primary_key=True),  # never reused, so a stale index cannot point at other text
    belongs_to("document"),
    sa.Column("embedder", Text, nullable=False),  # whose tokens sized it, and whose vector it holds
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("digest", Text, nullable=False, index=True),  # of the text that was embedded
    sa.Column("kind", Text, nullable=False),
    sa.Column("heading", sa.JSON, nullable=False),
    sa.Column("page", sa.Integer),
    sa.Column("sheet", Text),
    sa.Column("first_line", sa.Integer),
    sa.Column("last_line", sa.Integer),
    sa.Column("text", Text, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),  # little-endian float32
    sa.UniqueConstraint("document_id", "embedder", "position"),
    sqlite_autoincrement=True,
)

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
    sa.Column("content", JsonText, nullable=False),  # its files
    sa.Column("outcome", JsonText, nullable=False),  # what was saved so far
    sa.Column("is_done", sa.Boolean, nullable=False),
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
