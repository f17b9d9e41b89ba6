"""Vectors move to a table of their own, as float16, and blocks are compressed. Nothing is embedded again.

A former path also notes the upload that replaced its document.

It imports nothing from Wellread, so that it does the same whatever the tables and queries become later.
"""

import json
import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op
from tqdm import tqdm

revision = "11"
down_revision = "10"
log = logging.getLogger("wellread.store.migrations")
WORTH_TELLING = 20_000  # chunks


def upgrade() -> None:
    id_type, connection = sa.BigInteger().with_variant(sa.Integer(), "sqlite"), op.get_bind()

    def key(owner: str) -> sa.Column[int]:
        return sa.Column(f"{owner}_id", id_type, sa.ForeignKey(f"{owner}s.id", ondelete="CASCADE"), primary_key=True)

    op.add_column("former_paths", sa.Column("successor_id", id_type))
    vectors = op.create_table("vectors", key("chunk"), sa.Column("vector", sa.LargeBinary, nullable=False))
    op.create_table("embedding_queue", key("chunk"))
    packed = op.create_table(
        "document_blocks",
        key("document"),
        sa.Column("has_table", sa.Boolean, nullable=False),
        sa.Column("blocks", sa.LargeBinary, nullable=False),
    )
    chunks = sa.table("chunks", sa.column("id"), sa.column("vector", sa.LargeBinary))
    blocks = sa.table("blocks", sa.column("document_id"), sa.column("blocks", sa.JSON))
    total = sum(connection.scalar(sa.select(sa.func.count()).select_from(each)) or 0 for each in (chunks, blocks))
    if total > WORTH_TELLING:
        log.info("The record is being upgraded to a smaller format. That happens once, and nothing is embedded again.")
    with tqdm(desc="Upgrading the record", total=total, unit=" rows", delay=1, disable=None, leave=False) as bar:
        for rows in _batches(connection, chunks, 2000):
            connection.execute(vectors.insert(), [{"chunk_id": id_, "vector": _halved(each)} for id_, each in rows])
            bar.update(len(rows))
        for rows in _batches(connection, blocks, 20):
            connection.execute(packed.insert(), [{"document_id": id_, **_packed(each)} for id_, each in rows])
            bar.update(len(rows))
        op.drop_table("blocks")
        op.execute("ALTER TABLE chunks DROP COLUMN vector")


def _batches(connection: sa.Connection, table: sa.TableClause, size: int) -> Iterator[Sequence[Sequence[Any]]]:
    key, last = table.c[0], -1
    while rows := connection.execute(sa.select(table).where(key > last).order_by(key).limit(size)).all():
        yield rows
        last = rows[-1][0]


def _halved(vector: bytes) -> bytes:
    """One that is damaged stays so, for `doctor` to find."""
    with np.errstate(all="ignore"):
        return np.frombuffer(vector, "<f4", len(vector) // 4).astype("<f2").tobytes()


def _packed(blocks: list[dict[str, Any]]) -> dict[str, object]:
    has_table = any(each.get("kind") == "table" for each in blocks)
    return {"has_table": has_table, "blocks": zlib.compress(json.dumps(blocks, ensure_ascii=False).encode())}
