"""What only a shared database has. The rest of the suite runs on it too."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scripts.servers import PostgresServer
from tests.agent.support import echoing, scripted, wait_until
from tests.stores import administer, new_database, opened, tamper
from tests.support import found, indexed_terms, write
from wellread import Agent, Library, Memory, ScriptedModel, ToolCall, UsageError, WellreadError, tool
from wellread.store import keys, schema

HOLDER = """
import sys, time
from tests.stores import opened
from wellread.store import postgres
postgres.STALLED_WRITER_SECONDS, postgres.SILENCE_SECONDS = 2, 3
with opened() as database, database.lock("job").held(), database.writing():
    print(flush=True)
    time.sleep(600)
"""


def is_free(database, name):
    with database.lock(name).attempted(0) as acquired:
        return acquired


def test_several_processes_may_meet_an_empty_database(cli, monkeypatch):
    with new_database(with_tables=False) as url:
        monkeypatch.setenv("WELLREAD_DATABASE_URL", url)
        started = [cli.start("keys", "create", "--home", cli.folder / str(each), "--json") for each in range(3)]
        assert [(each.communicate()[1], each.returncode) for each in started] == [("", 0)] * 3
        assert len(cli.json("keys", "list")["keys"]) == 3


def test_a_newer_database_is_refused(home):
    tamper(home, f"UPDATE alembic_version SET version_num = '{schema.FORMAT + 1}'")
    with pytest.raises(WellreadError, match=r"PostgreSQL at .* newer Wellread"):
        Library(home)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda url: url.replace("wellread:", "wellread:hunter2"), WellreadError, "authentication failed"),
        (lambda url: url + "x", WellreadError, "does not exist"),
        (lambda url: "mysql://a:hunter2@127.0.0.1/b", UsageError, "postgresql://USER"),
        (lambda url: url + "?hunter2", UsageError, "malformed"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(monkeypatch, change, error, words):
    url = os.environ["WELLREAD_DATABASE_URL"]
    monkeypatch.setenv("WELLREAD_DATABASE_URL", change(url))
    with pytest.raises(error, match=words) as raised:
        Library()
    assert "hunter2" not in str(raised.value) and url.split(":")[2].partition("@")[0] not in str(raised.value)


def test_writers_take_turns_unless_they_name_different_rows(home):
    def count_up(_):
        with database.writing() as connection:
            keys.set_value(connection, "count", str(int(keys.value(connection, "count") or 0) + 1))

    def write_to(name):
        with database.writing(name):
            return True

    with opened(home) as database, ThreadPoolExecutor(8) as pool:
        list(pool.map(count_up, range(80)))
        with database.writing("one") as connection:
            assert keys.value(connection, "count") == "80"
            assert pool.submit(write_to, "other").result(60)
            held_up = [pool.submit(write_to, "one"), pool.submit(write_to, None)]
            wait_until(lambda: administer("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0] >= 2)
            assert not any(each.done() for each in held_up)
        assert all(each.result(60) for each in held_up)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_process_loses_its_locks(home, how):
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE) as holder, opened(home) as database:
        try:
            holder.stdout.readline()
            assert not is_free(database, "job") and is_free(database, "another")
            holder.send_signal(how)
            with database.lock("job").held(), database.writing() as connection:
                assert keys.value(connection, "absent") is None
                assert not is_free(database, "job")  # nor to another thread
        finally:
            holder.kill()


def test_a_run_outlives_a_restart_and_keeps_its_lock(monkeypatch, home):
    with PostgresServer() as server:
        monkeypatch.setenv("WELLREAD_DATABASE_URL", server.url)
        calls = []

        @tool
        def restart() -> str:
            calls.append(server.stop(signal.SIGQUIT))  # as a crash
            threading.Timer(1, server.start).start()
            return "Done."

        @tool
        def look() -> str:
            wait_until(
                lambda: administer("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", server.url)[0][0]
            )
            with opened(home) as other:
                return str(is_free(other, "run-1"))

        model = ScriptedModel([ToolCall("restart"), ToolCall("look"), "Over."])
        run = Agent(tools=[restart, look], model=model).run("Go")
        assert (run.answer, len(calls), model.requests[-1].messages[-1].text) == ("Over.", 1, "False")


def test_dropped_connections_are_made_again(home):
    agent, _ = scripted([echoing("a"), "One.", "Two."])
    assert agent.run("Go").answer == "One."
    others = "datname = current_database() AND pid != pg_backend_pid()"
    assert administer(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}", os.environ["WELLREAD_DATABASE_URL"]
    )
    assert agent.run("Again").answer == "Two."


def test_another_machine_follows_changes_and_erasures_into_its_own_index(library, docs, tmp_path):
    def is_on_its_disk(word):
        return any(term.startswith(word.decode()) for term in indexed_terms(other))

    other = tmp_path / "other"
    write(docs / "safe.md", "The zanzibar safe opens at noon.")
    write(docs / "bees.md", "Bees gather nectar.")
    library.ingest(docs)
    with Library(other) as there, Memory(other) as remembered, Memory(library.home) as memory:
        fact = memory.add("I keep a quokka.")
        assert found(there, "zanzibar") == ["safe.md"] and remembered.search("quokka")
        assert is_on_its_disk(b"zanzibar") and is_on_its_disk(b"quokka")
        library.remove(docs / "safe.md", purge=True)
        assert any("write-ahead log" in each for each in memory.forget(fact.id).notices)
        assert found(there, "zanzibar") == [] and remembered.search("quokka") == []
        assert there.doctor().healthy
        assert not is_on_its_disk(b"zanzibar") and not is_on_its_disk(b"quokka")


def test_a_stream_of_events_ends_with_an_error_if_the_record_fails(serve, shop, home):
    http = serve("--agent", shop).http()
    run = http.post("/api/runs?wait=0", json={"model": "shop", "task": "wait"}).json()["run"]
    wait_until(shop.with_name("waiting").exists)
    with http.stream("GET", f"/api/runs/{run}/events") as stream:
        lines = stream.iter_lines()
        next(lines)
        tamper(home, "ALTER TABLE run_events RENAME TO elsewhere")
        kind, data, _ = list(lines)[-3:]
    assert kind == "event: error" and "store_failed" in data
