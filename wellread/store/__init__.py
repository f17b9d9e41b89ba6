"""The record: SQL tables from which every index can be rebuilt."""

from wellread.settings import Settings
from wellread.store.database import Database


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        from wellread.store.postgres import Postgres

        return Postgres(settings.database_url, settings.home)
    from wellread.store.sqlite import Sqlite

    return Sqlite(settings.home)
