"""Cases, baselines, and a collection's tuned weights."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("collections", sa.Column("weights", sa.JSON))
    op.create_table(
        "eval_cases",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("created", sa.Float(53), nullable=False),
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
