"""Work that many tests would repeat is done once in each process.

A new SQLite record gets a copy of what the migrations made, and an encoder remembers its output for each text. The
tests of the store, and all that start a fresh Python, run the migrations themselves. Outside the tests of ingest, the
processes that read files serve one test after another, since each takes a second to start.
"""

import threading
from functools import cache

import numpy as np
import sqlalchemy as sa

from wellread.ingest.parser_pool import ParserPool
from wellread.retrieval.encoders.backends import OnnxBackend
from wellread.store import schema

_upgrade = schema.upgrade
_run = OnnxBackend.run
_start_pool = ParserPool.__init__
_idle_parsers, _taking_a_parser = [], threading.Lock()


def share_parsers(monkeypatch):
    def start(pool, settings):
        _start_pool(pool, settings)
        pool._idle, pool._lock = _idle_parsers, _taking_a_parser

    monkeypatch.setattr(ParserPool, "__init__", start)
    monkeypatch.setattr(ParserPool, "stop_idle", lambda pool, keep=1: None)


def remember_encoder_outputs():
    def run(backend, inputs):
        outputs = vars(backend).setdefault("outputs", {})
        for each in inputs:
            if each not in outputs:
                outputs[each] = _run(backend, [each])[0]
        return np.stack([outputs[each] for each in inputs])

    OnnxBackend.run = run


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
