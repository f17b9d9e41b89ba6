import os

import pytest

from tests.store.test_schema import restore
from tests.stores import administer, new_database, opened, sqlite_only, tamper
from tests.support import found, write
from wellread import Library, Memory, Runs, UsageError, WellreadError
from wellread.admin.migrating import migrate
from wellread.store import schema, snapshots

pytestmark = sqlite_only


class Stop(Exception):
    pass


@pytest.fixture
def url():
    with new_database(with_tables=False) as made:
        yield made


def contents(home):
    with Library(home) as library, Memory(home, user="cy") as memory, Runs(home) as runs:
        return library.status(), library.search("ferry").hits, memory.list(all=True), runs.list()


def stop_after(rows):
    def progress(now):
        if now.done >= rows:
            raise Stop

    return progress


@pytest.mark.parametrize("version", [schema.OLDEST_FORMAT, schema.FORMAT])
def test_a_home_arrives_whole_and_is_left_as_it_was(home, url, cli, monkeypatch, tmp_path, version):
    restore(home, version)
    before = (home / "wellread.db").read_bytes()
    done = cli.json("migrate", "--to", url)
    assert done["rows"]["documents"] >= 3 and done["copied"] == sum(done["rows"].values())
    assert (home / "wellread.db").read_bytes() == before
    expected = contents(home)
    monkeypatch.setenv("WELLREAD_DATABASE_URL", url)
    assert contents(home) == expected
    with Library(home) as library:
        library.add_text("Bees gather nectar.", "bees")  # new ids follow the old
        assert found(library, "nectar") == ["text:bees"]
    assert "no erasure reaches it" in done["notices"][0]
    assert "in PostgreSQL already" in cli.json("migrate", "--to", url + "2", status=2)["error"]
    assert "holds a record already" in cli.json("migrate", "--to", url, status=2)["error"]


def test_it_resumes_and_copies_again_only_what_differs(home, url, monkeypatch):
    restore(home, schema.FORMAT)
    monkeypatch.setattr(snapshots, "MOST_ROWS", 2)
    with pytest.raises(Stop):
        migrate(home, url, stop_after(30))
    with monkeypatch.context() as patch, pytest.raises(WellreadError, match="is unfinished"):
        patch.setenv("WELLREAD_DATABASE_URL", url)
        Library(home)
    assert administer("UPDATE keys SET role = 'admin' RETURNING 1", url)
    done = migrate(home, url)
    assert 0 < done.copied < sum(done.rows.values()) - 20
    assert administer("SELECT role FROM keys", url) == [("reviewer",)]


def test_a_home_that_changes_meanwhile_is_not_taken_for_copied(library, home, url):
    library.add_text("Bees gather nectar.", "bees")
    with pytest.raises(WellreadError, match="changed while it was copied"):
        migrate(home, url, lambda now: now.done == 1 and library.add_text("Owls hunt at night.", "owls"))
    assert migrate(home, url).rows["documents"] == 2


def test_a_copy_that_differs_is_found_out(library, home, url):
    library.add_text("Bees gather nectar.", "bees")
    with pytest.raises(WellreadError, match="chunks differs"):
        migrate(home, url, lambda _: administer("UPDATE chunks SET text = 'Wasps.'", url))


def test_odd_text_and_used_ids_carry_over(library, home, docs, url, monkeypatch):
    for name in (os.fsdecode(b"caf\xe9.md"), "last.md"):
        write(docs / name, "Bees gather nectar.")
        library.ingest(docs)
    library.remove(docs / "last.md")
    tamper(home, "UPDATE chunks SET text = 'a' || char(0) || char(64976) || '0'")
    migrate(home, url)
    monkeypatch.setenv("WELLREAD_DATABASE_URL", url)
    with Library(home) as there, opened(home) as database, database.reading() as connection:
        assert [each.text for each in there.show(docs / os.fsdecode(b"caf\xe9.md"))] == ["a\0\ufdd00"]
        assert snapshots.last_ids(connection)["documents"] == 2


def test_an_empty_home_is_named(home, url):
    with pytest.raises(UsageError, match="no record"):
        migrate(home, url)


def test_a_backup_restores_into_either_store(home, url, monkeypatch, tmp_path):
    restore(home, schema.FORMAT)
    expected = contents(home)[1:]
    with Library(home) as library:
        library.backup(tmp_path / "one.zip")
    monkeypatch.setenv("WELLREAD_DATABASE_URL", url)
    with Library(tmp_path / "second") as library:
        library.restore(tmp_path / "one.zip")
        assert contents(library.home)[1:] == expected
        library.backup(tmp_path / "two.zip")
    monkeypatch.delenv("WELLREAD_DATABASE_URL")
    with Library(tmp_path / "third") as library:
        library.restore(tmp_path / "two.zip")
        assert contents(library.home)[1:] == expected
