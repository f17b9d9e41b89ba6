import shutil
import sqlite3
from contextlib import closing
from functools import cache

import pytest

from tests.cli.conftest import served  # noqa: F401
from tests.standin import HttpError
from tests.stores import sqlite_only
from tests.support import found, prose, searchable, write
from wellread import Library, Memory
from wellread.admin import doctor


@pytest.fixture
def filled(home, docs):
    write(docs / "a.md", "About wombats.")
    write(docs / "long.md", prose(0, 90))
    with Library(home) as library, Memory(home) as memory:
        library.ingest(docs)
        library.ingest(docs, collection="twin")
        memory.add("I live in Lyon.", kind="semantic")
        memory.search("Lyon")
        return [(hit.path, hit.text, round(hit.score, 3)) for hit in library.search("wombats river", mode="hybrid")]


def change(file, statement):
    with closing(sqlite3.connect(file)) as sql:
        sql.executescript(statement)


def not_ok(diagnosis):
    own = (each for each in diagnosis.checks if each.name not in ("OCR", "SQLite"))
    return {(each.name, each.status) for each in own if each.status != "ok"}


def test_an_sqlite_with_the_wal_reset_bug_gets_a_warning():
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 4)]
    affected = [(3, 40, 1), (3, 44, 5), (3, 46, 1), (3, 50, 6), (3, 51, 0), (3, 51, 2)]
    assert [each for each in fixed + affected if next(doctor.sqlite_library(each)).status == "warning"] == affected


def flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


EVERY_INDEX = ["collection default", "collection twin", "memory of default"]
FLAW_OF_EACH_MODEL = cache(doctor.flaw_of)  # so that each is loaded once, and not at every check-up


@sqlite_only
@pytest.mark.parametrize(
    ("files", "statement", "faulty"),
    [
        ("indexes/*/state.json", None, EVERY_INDEX),
        ("indexes/*/words/*.idx", flipped, EVERY_INDEX),
        ("indexes/*/vectors/*.codes", lambda data: flipped(data[::-1])[::-1], EVERY_INDEX),
        ("wellread.db", "DELETE FROM vectors", EVERY_INDEX[:2]),
        (
            "wellread.db",
            "PRAGMA foreign_keys = ON; DELETE FROM chunks WHERE position = 0 AND document_id <= 2",
            ["collection default"],
        ),
        ("wellread.db", "UPDATE vectors SET vector = x'00'; UPDATE pieces SET vector = x'00'", EVERY_INDEX),
        ("wellread.db", "UPDATE vectors SET vector = (SELECT vector FROM pieces LIMIT 1)", EVERY_INDEX[:2]),
        ("wellread.db", "DELETE FROM changes; DELETE FROM memory_changes", EVERY_INDEX),
    ],
)
def test_what_is_derived_is_checked_and_repaired(home, filled, files, statement, faulty, monkeypatch):
    monkeypatch.setattr(doctor, "flaw_of", FLAW_OF_EACH_MODEL)
    for file in home.glob(files):
        if isinstance(statement, str):
            change(file, statement)
        else:
            file.write_bytes(statement(file.read_bytes()) if statement else b"damaged" * 999)
    with Library(home) as library, Memory(home) as memory:
        assert not_ok(library.doctor(dry_run=True)) == {(name, "problem") for name in faulty}
        repair = library.doctor()
        assert repair.healthy and not_ok(repair) == {(name, "repaired") for name in faulty}
        assert not_ok(library.doctor(dry_run=True)) == set()
        hits = library.search("wombats river", mode="hybrid")
        assert [(hit.path, hit.text, round(hit.score, 3)) for hit in hits] == filled
        assert "Lyon" in memory.search("Where do I live?")[0].text


def test_leftovers_are_cleared_and_a_missing_folder_is_named(library, home, docs, filled):
    stray = [write(home / "indexes" / "0123-1-abc.db", "x"), write(home / "restoring" / "wellread.db", "x")]
    shutil.rmtree(docs)
    before = searchable(library)
    assert not_ok(library.doctor()) == {("leftovers", "repaired"), *((name, "warning") for name in EVERY_INDEX[:2])}
    assert not any(file.exists() for file in stray)
    assert searchable(library) == before and found(library, "wombats")


@sqlite_only
def test_a_damaged_record_is_a_problem_and_the_other_checks_still_run(cli, home, filled):
    data = (home / "wellread.db").read_bytes()
    write(home / "wellread.db", data[: len(data) // 2])
    checks = cli.json("doctor", status=1)["checks"]
    assert checks[0]["status"] == "problem" and "wellread restore" in checks[0]["detail"]
    assert [check["name"] for check in checks] == ["record", "SQLite", "readers", "OCR", "provider"]


def test_each_model_of_the_provider_is_tried_by_itself(cli, served, tmp_path):  # noqa: F811
    served(lambda body: "OK" if body["model"] == "spare" else HttpError(401))
    done = cli.run("doctor", env={"WELLREAD_FALLBACK_MODELS": "openai:spare", "PATH": str(tmp_path)})
    first, spare = done.stdout.splitlines()[-2:]
    assert done.returncode == 1 and first.startswith("problem") and "API key" in first
    assert spare.startswith("ok") and "openai:spare answered" in spare
