"""The record's format version, and the upgrade to it."""

from pathlib import Path

import sqlalchemy as sa

from wellread.errors import StoreError

FORMAT = 9  # the newest migration's revision; kept here so that an ordinary start need not import Alembic
BEING_FILLED = "unfinished_migration"  # a table that stands while `wellread migrate` fills a database


def needs_upgrade(connection: sa.Connection, place: str) -> bool:
    """Whether the record is older than this release. A newer one is refused."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return True
    found = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or "0"
    if not found.isdecimal() or int(found) > FORMAT:
        raise StoreError(
            f"{place} was written by a newer Wellread (format {found}; this one reads up to {FORMAT}). "
            "Upgrade Wellread, or use another home. Nothing was changed."
        )
    return int(found) < FORMAT


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
