import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.stores import opened, sqlite_only
from tests.support import searchable, write
from tests.toolkits.support import call, in_turn
from wellread import Agent, Filter, Library, Memory, ScriptedModel, WellreadError, deep_agent, tool
from wellread.store import keys, schema, spending, traces
from wellread.store.tables import metadata

RELEASED = range(schema.OLDEST_FORMAT, schema.FORMAT + 1)


def restore(home, version):
    """Each dump was written by the release of its format. Never edit one: add the next."""
    home.mkdir()
    with closing(sqlite3.connect(home / "wellread.db")) as connection:
        connection.executescript(Path(__file__).with_name(f"format_{version}.sql").read_text("utf-8"))


def test_the_migrations_give_the_tables_that_the_code_uses(home):
    with opened(home) as database, database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == str(schema.FORMAT)


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_a_home_of_each_released_format_opens_whole(home, version):
    restore(home, version)
    with Library(home) as library:
        (collection,) = library.status().collections
        assert (collection.documents, collection.roots, collection.removed) == (3, ["/notes"], ["/notes/old.md"])
        assert [problem.path for problem in collection.problems] == ["/notes/broken.pdf"]
        (citation,) = library.ask(
            "When does the ferry leave?", where=Filter(tag="travel", until="2026-01-31")
        ).citations
        assert (citation.path, citation.heading, citation.lines) == ("/notes/ferry.md", ["Ferry"], (7, 7))
        assert library.search("lighthouse")[0].page == 2
    with Library(home, preset="multilingual") as library:  # needs the stored blocks
        library.reindex()
        assert searchable(library) == ["ferry.md", "guide.pdf", "text:keys"]


@sqlite_only
def test_a_newer_store_is_refused_and_left_alone(home):
    Library(home).close()
    with closing(sqlite3.connect(home / "wellread.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [str(schema.FORMAT + 1)])
    before = (home / "wellread.db").read_bytes()
    with pytest.raises(WellreadError, match=r"newer Wellread.*Upgrade"):
        Library(home)
    assert (home / "wellread.db").read_bytes() == before


@sqlite_only
def test_a_home_from_before_the_first_release_is_refused_and_left_alone(home, cli):
    restore(home, schema.OLDEST_FORMAT)
    with closing(sqlite3.connect(home / "wellread.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '7'")
    before = (home / "wellread.db").read_bytes()
    with pytest.raises(WellreadError, match=r"wellread\.db is in format 7.*first release.*Nothing was changed"):
        Library(home)
    assert "is in format 7" in cli.json("ask", "Why?", status=1)["error"]
    assert (home / "wellread.db").read_bytes() == before


def definitions(home):
    """Of each table, with the order of its columns and the names of its constraints."""
    with opened(home) as database, database.reading() as connection:
        inspector = sa.inspect(connection)
        counted = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"
        parts = ("columns", "pk_constraint", "foreign_keys", "unique_constraints", "indexes")
        return {
            part: {table: repr(each) for table, each in getattr(inspector, f"get_multi_{part}")().items()}
            for part in parts
        } | {"autoincrement": set(connection.exec_driver_sql(counted).scalars())}


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_a_new_home_has_the_same_tables_as_one_that_a_release_made(home, tmp_path, version):
    restore(home, version)
    assert definitions(tmp_path / "new") == definitions(home)


@sqlite_only
def test_the_removals_of_format_8_get_the_tombstones_that_a_purge_leaves(home):
    restore(home, 8)
    with closing(sqlite3.connect(home / "wellread.db")) as connection, connection:
        connection.execute("INSERT INTO removals SELECT id, ? FROM collections", ["/notes/caf\U0010ffe9.md"])
        (key,) = connection.execute("SELECT key FROM collections").fetchone()
    with opened(home) as database, database.reading() as connection:
        assert traces.tombstones(connection, traces.owner_of_documents(key)) == {
            traces.digest_of_document(path): 0 for path in ("/notes/old.md", "/notes/caf\udce9.md")
        }


@sqlite_only
def test_a_damaged_record_is_named(home):
    write(home / "wellread.db", "not a database " * 100)
    with pytest.raises(WellreadError, match=r"wellread\.db.*backup"):
        Library(home)


def test_a_home_that_is_a_file_is_named(home):
    write(home, "a file")
    with pytest.raises(WellreadError, match="home is a folder"):
        Library(home)


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_the_runs_of_each_released_format_go_on(home, version):
    @tool(approval=True)
    def buy_ticket(seats: int) -> str:
        """Buy ferry tickets."""
        return f"Bought {seats}."

    restore(home, version)
    model = ScriptedModel(lambda request: " / ".join(message.text for message in request.messages if message.text))
    model.local = True
    agent = Agent(tools=[buy_ticket], model=model)
    assert [(run.id, run.status) for run in agent.runs.list(user="ada")] == [("two", "waiting"), ("one", "completed")]
    agent.runs.approve("two")
    assert agent.resume("two").answer == "Hello / Hello, Ada. / Buy two tickets / Bought 2."
    with Library(home) as library:
        assert library.status().collections[0].local_only
        assert "six" in library.ask("And when does it leave?", user="bob", thread="ferry").answer


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_the_memories_of_each_released_format_open_whole(home, version):
    restore(home, version)
    with Memory(home, user="cy") as memory:
        assert [(each.text, each.status) for each in memory.list(all=True) if each.kind != "episodic"] == [
            ("I live in Oslo.", "superseded"),
            ("I live in Rome.", "active"),
            ("Answer in French.", "active"),
            ("Be brief.", "proposed"),
        ]
        assert [(each.action, each.by) for each in memory.review.log()] == [("approved", "rita")]
        assert memory.search("Where do I live?")[0].sources == ["2"]
        resent = {"id": "4", "thread": "t", "role": "user", "content": "I like mead."}
        report = memory.add_messages([resent, resent | {"id": "5", "content": "I now live in Bern."}])
        assert (report.forgotten, [each.text for each in memory.list(kind="semantic")]) == (1, ["I live in Bern."])


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_the_keys_and_spending_of_each_released_format_hold(home, version):
    restore(home, version)
    with opened(home) as database, database.reading() as connection:
        key = keys.valid(connection, secret="an old key")
        assert (key.user, key.role, key.collections) == ("rita", "reviewer", ["default"])
        assert keys.member(connection, "u1").role == "admin"
        assert [(each.user, each.calls, each.cost) for each in spending.of_month(connection, "2026-01")] == [
            ("ada", 1, 0.5)
        ]


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_the_cases_baselines_and_weights_of_each_released_format_hold(home, version, cli):
    restore(home, version)
    assert cli.json("eval", "--mode", "hybrid")["comparison"]["parts"][0]["gained"] == ["three"]
    with Library(home) as library:
        assert library.status().collections[0].weights == {"dense_share": 0.3, "rerank_weight": 0.1}


@sqlite_only
@pytest.mark.parametrize("version", RELEASED)
def test_the_subagents_and_files_of_each_released_format_go_on(home, version):
    restore(home, version)
    agent = deep_agent(
        tools=[tool(lambda: "Sent.", name="send", egress=True)],
        model=in_turn(call("read_file", path="note"), call("read_file", path="note")),
    )
    (waiting,) = agent.runs.get("deep").waiting
    assert (waiting.call, waiting.tool) == ("2.1/1.1", "send")
    agent.runs.approve("deep")
    assert agent.resume("deep").status == "completed"
    assert agent.run("Read", thread="files").answer == "Kept. | Kept."
    with Library(home) as library:
        assert library.status().collections[0].trusted
