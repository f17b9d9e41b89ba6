"""The tables of memory. A change here needs a migration and a new `FORMAT` in schema.py. Times are Unix seconds."""

import sqlalchemy as sa

from wellread.store.tables import Id, JsonText, Text, belongs_to, metadata

Time = sa.Float(53)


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
chores = sa.Table(
    "chores",
    metadata,
    sa.Column("id", Id, primary_key=True),
    *_of_a_memory(),
    sa.Column("kind", Text, nullable=False),  # extract or settle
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
