"""Browser sessions, and tombstones for purged documents.

It imports nothing from Wellread, so that it does the same whatever the tables and queries become later.
"""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"

# How format 8 stores a path: a byte that is not UTF-8 as a private-use character, and on PostgreSQL U+FDD0 doubled.
_FROM_STORED = {0x10FF00 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}
_ESCAPE = "\ufdd0"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("created", sa.Float(53), nullable=False),
    )
    # Format 8 does not say which removals were purges, so a restore must take each for one.
    connection = op.get_bind()
    removals = sa.text("SELECT key, path FROM collections JOIN removals ON collection_id = collections.id")
    add_tombstone = sa.text(
        "INSERT INTO forgotten (owner, digest, at) VALUES (:owner, :digest, 0) ON CONFLICT DO NOTHING"
    )
    for key, stored_path in connection.execute(removals).all():
        path = stored_path.translate(_FROM_STORED)
        if connection.dialect.name == "postgresql":
            path = path.replace(_ESCAPE * 2, _ESCAPE)
        connection.execute(add_tombstone, {"owner": _digest(f"\n{key}"), "digest": _digest(ascii(path))})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
