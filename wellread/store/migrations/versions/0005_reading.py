"""What each file's reading relied on."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("documents", sa.Column("relied_on", sa.JSON, nullable=False, server_default="{}"))
