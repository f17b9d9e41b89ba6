"""The record's format version, and the upgrade to it."""

from pathlib import Path

import sqlalchemy as sa

from wellread.errors import StoreError

FORMAT = 11  # the newest migration's revision; kept here so that an ordinary start need not import Alembic
OLDEST_FORMAT = 8  # that of the first release
BEING_FILLED = "unfinished_migration"  # a table that stands while `wellread migrate` fills a database


def needs_upgrade(connection: sa.Connection, place: str) -> bool:
    """Whether the record is older than this release. One that it cannot read is refused."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return True
    found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if not found:
        return True
    if not found.isdecimal() or int(found) > FORMAT:
        raise StoreError(
            f"{place} was written by a newer Wellread (format {found}; this one reads up to {FORMAT}). "
            "Upgrade Wellread, or use another home. Nothing was changed."
        )
    refuse_if_too_old(int(found), place)
    return int(found) < FORMAT


def refuse_if_too_old(found: int, place: object) -> None:
    if found < OLDEST_FORMAT:
        raise StoreError(
            f"{place} is in format {found}, from before Wellread's first release; this one reads {OLDEST_FORMAT} "
            "and later. Open or restore it with the first release, which upgrades it, "
            "or ingest again into another home. Nothing was changed."
        )


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
