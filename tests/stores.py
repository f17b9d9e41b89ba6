"""The record under test: SQLite, or with TEST_POSTGRES_URL, a new database on that server for each test."""

import os
import secrets
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pytest

from wellread.settings import load_settings
from wellread.store import open_database

SERVER = os.environ.get("TEST_POSTGRES_URL")
sqlite_only = pytest.mark.sqlite_only


def administer(statement, url=SERVER):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def _url_of(name):
    return f"{SERVER.rpartition('/')[0]}/{name}"


@cache
def _template():
    from wellread.store.postgres import Postgres

    administer(f"CREATE DATABASE {(name := f'template_{secrets.token_hex(4)}')}")
    with tempfile.TemporaryDirectory() as home:
        Postgres(_url_of(name), Path(home)).close()
    return name


@contextmanager
def new_database(*, with_tables=True):
    name = f"test_{secrets.token_hex(6)}"
    administer(f"CREATE DATABASE {name} TEMPLATE {_template() if with_tables else 'template0'}")
    yield _url_of(name)
    administer(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def fresh_store(*, is_on_server=True):
    """Gives the variables that select it."""
    if SERVER and is_on_server:
        with new_database() as url:
            yield {"WELLREAD_DATABASE_URL": url}
    else:
        yield {}


@contextmanager
def only(variables):
    """With none of the user's own settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WELLREAD_", "OTEL_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, str(value))
        yield


def opened(home=None):
    return closing(open_database(load_settings(home)))


def tamper(home, *statements):
    """SQL behind the product's back."""
    with opened(home) as database, database.writing() as connection:
        for each in statements:
            connection.exec_driver_sql(each)


def postgres_files():
    """The bytes of the test's tables and indexes on the server's disk."""
    if not (url := os.environ.get("WELLREAD_DATABASE_URL")):
        return {}
    administer("CHECKPOINT", url)
    paths = "SELECT pg_relation_filepath(oid) AS path FROM pg_class WHERE oid >= 16384"
    return dict(administer(f"SELECT path, pg_read_binary_file(path) FROM ({paths}) own WHERE path IS NOT NULL", url))
