"""The tables of serving. A change here needs a migration and a new `FORMAT` in schema.py. Times are Unix seconds."""

import sqlalchemy as sa

from wellread.store.tables import Id, Text, belongs_to, metadata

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
