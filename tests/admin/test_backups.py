import json
import sqlite3
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.agent.support import wait_until
from tests.server.support import Server, new_key, said
from tests.stores import sqlite_only
from tests.support import PROJECT, found, posix_only, searchable, write
from wellread import Agent, Library, Memory, RunError, Runs, ScriptedModel, ToolCall, UsageError, WellreadError, tool
from wellread.store import schema


def dump(home):
    with closing(sqlite3.connect(home / "wellread.db")) as sql:
        sql.executescript("BEGIN; UPDATE collections SET generation = 0; UPDATE spaces SET generation = 0;")
        sql.execute("UPDATE runs SET lease = 0")
        return sorted(line for line in sql.iterdump() if "sqlite_sequence" not in line)


def repacked(file, **members):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | members
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file


@pytest.fixture
def backup(library, memory, docs, tmp_path):
    library.ingest(write(docs / "a.md", "About wombats.").parent)
    memory.add("I live in Lyon.", kind="semantic")
    library.ask("What about wombats?")
    write(library.home / "wellread.toml", "jobs = 1\n")
    return Path(library.backup(tmp_path / "backups" / "first.zip").path)


@sqlite_only
def test_a_backup_restores_whole_into_another_home(cli, backup, home, tmp_path):
    other = tmp_path / "other"
    report = cli.json("restore", backup, "--home", other)
    assert (report["holds"]["documents"], report["holds"]["runs"], report["notices"]) == (1, 1, [])
    assert dump(other) == dump(home)
    assert sorted(each.name for each in other.iterdir()) == ["indexes", "locks", "wellread.db", "wellread.toml"]
    with Library(other) as library, Memory(other) as memory:
        assert found(library, "wombats") == ["a.md"] and "Lyon" in memory.search("Where do I live?")[0].text
        checks = library.doctor(dry_run=True).checks
        assert {check.status for check in checks if check.name not in ("OCR", "SQLite")} == {"ok"}


@posix_only
def test_a_backup_is_private_is_not_ingested_and_overwrites_only_a_backup(library, backup, docs):
    assert backup.stat().st_mode & 0o077 == 0
    assert library.backup(docs).path.startswith(str(docs / "wellread-"))
    assert library.ingest(docs).skipped == {"secret": 1}
    with pytest.raises(UsageError, match="--replace"):
        library.backup(backup)
    with pytest.raises(UsageError, match="not a backup"):
        library.backup(docs / "a.md", replace=True)
    library.backup(backup, replace=True)
    assert list(backup.parent.iterdir()) == [backup]


@sqlite_only
def test_backups_made_during_writes_are_each_whole(library, tmp_path):
    library.add_text("The first.")
    stop = threading.Event()
    writer = threading.Thread(target=lambda: [library.add_text(f"Text {n}.") for n in range(999) if not stop.is_set()])
    writer.start()
    try:
        reports = []
        for number in range(3):
            wait_until(lambda least=2 * number: len(searchable(library)) > least)
            reports.append(library.backup(tmp_path / f"{number}.zip"))
    finally:
        stop.set()
        writer.join()
    for number, report in enumerate(reports):
        with Library(tmp_path / f"home{number}") as restored:
            restored.restore(report.path)
            assert len(searchable(restored)) == report.holds["documents"] > 2 * number


def test_a_running_server_sees_a_restore_and_keys_are_not_rolled_back(cli, library, memory, backup, docs):
    revoked = new_key("ana")
    library.backup(backup, replace=True)
    cli.json("keys", "revoke", revoked)
    later = new_key("default")
    library.ingest(write(docs / "a.md", "About puffins.").parent, local_only=True)
    library.add_text("Private.", collection="later")
    memory.add("I play the cello.", kind="semantic")
    with closing(Server()) as server:

        def answer():
            return server.openai(later).chat.completions.create(model="wellread", messages=said("wombats puffins"))

        def search():
            return [hit["text"] for hit in server.http(later).post("/api/search", json={"query": "a"}).json()["hits"]]

        assert search() == ["About puffins."]
        assert "--replace" in cli.json("restore", backup, status=2)["error"]
        assert cli.json("restore", backup, "--replace")["notices"] == []
        assert search() == ["About wombats."]
        assert "About puffins" not in answer().choices[0].message.content
        assert server.http(revoked).get("/v1/models").status_code == 401
    assert all("cello" not in each.text for each in memory.search("cello"))
    assert [(each.name, each.local_only) for each in library.status().collections] == [("default", True)]
    assert len(list((library.home / "indexes").glob("*-*"))) == 2
    assert library.ingest(docs).updated == 1


def test_a_run_that_was_under_way_loses_its_lease_and_does_not_go_on_unasked(library, home, tmp_path):
    @tool(effects="none")
    def meanwhile() -> str:
        """Back up and restore."""
        return library.restore(library.backup(tmp_path / "b.zip").path, replace=True).notices[0]

    agent = Agent("Help.", [meanwhile], model=ScriptedModel([ToolCall("meanwhile"), "Done."]), home=home)
    with pytest.raises(RunError, match="taken over"):
        agent.run("Go.", id="one")
    with Runs(home) as runs:
        assert (runs.get("one").status, "backup" in runs.get("one").reason) == ("failed", True)


@sqlite_only
def test_a_damaged_record_is_set_aside(cli, backup, tmp_path):
    record = write(tmp_path / "broken" / "wellread.db", b"not a database" * 999)
    assert "damaged" in cli.json("restore", backup, "--home", record.parent, status=2)["error"]
    cli.json("restore", backup, "--replace", "--home", record.parent)
    assert [each.read_bytes() for each in record.parent.glob("*.damaged-*")] == [b"not a database" * 999]
    with Library(record.parent) as library:
        assert found(library, "wombats") == ["a.md"]


@sqlite_only
def test_a_bad_or_newer_backup_changes_nothing(library, backup, home, tmp_path):
    data, before = backup.read_bytes(), dump(home)
    newer = json.dumps({"format": 1, "record_format": schema.FORMAT + 1, "wellread": "9", "created": ""})
    older = json.dumps({"format": 1, "record_format": 7, "wellread": "0", "created": ""})
    for file, cause in (
        (write(tmp_path / "cut", data[:-200]), "damaged"),
        (write(tmp_path / "flipped", data[:2000] + bytes(50) + data[2050:]), "damaged"),
        (repacked(write(tmp_path / "empty", data), **{"wellread.db": b""}), "damaged"),
        (repacked(write(tmp_path / "newer", data), **{"wellread-backup.json": newer}), "newer Wellread"),
        (repacked(write(tmp_path / "older", data), **{"wellread-backup.json": older}), "older is in format 7"),
        (tmp_path / "missing", "cannot be read"),
    ):
        with pytest.raises(WellreadError, match=cause):
            library.restore(file, replace=True)
    assert dump(home) == before and not (home / "restoring").exists()


def test_a_backup_of_an_older_format_is_migrated(library, backup, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as sql:
        sql.executescript((PROJECT / "tests" / "store" / "format_8.sql").read_text("utf-8"))
        documents = sql.execute("SELECT count(*) FROM documents WHERE digest IS NOT NULL").fetchone()[0]
    library.restore(repacked(backup, **{"wellread.db": (tmp_path / "old.db").read_bytes()}), replace=True)
    assert sum(each.documents for each in library.status().collections) == documents > 0
