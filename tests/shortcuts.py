"""A new SQLite record gets a copy of what the migrations made once, which saves most tests a fifth of a second.

The tests of the store, and all that start a fresh Python, run the migrations themselves.
"""

from functools import cache

import sqlalchemy as sa

from wellread.store import schema

_upgrade = schema.upgrade


@cache
def statements():
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as connection:
        _upgrade(connection)
        return list(connection.connection.iterdump())[1:-1]  # without BEGIN and COMMIT


def upgrade(connection):
    if connection.dialect.name != "sqlite" or sa.inspect(connection).get_table_names():
        return _upgrade(connection)
    for each in statements():
        connection.exec_driver_sql(each)
