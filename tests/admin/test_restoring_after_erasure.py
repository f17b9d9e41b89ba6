import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.memory.support import facts, files_holding, line, texts
from tests.stores import sqlite_only
from tests.support import PROJECT, found, write
from wellread import Agent, Library, Memory, Runs, ScriptedModel


@pytest.fixture
def restore(library, tmp_path):
    """Makes a backup now, and gives what restores it."""

    def back_up():
        file = library.backup(tmp_path / "backups" / "b.zip").path
        return lambda: library.restore(file, replace=True)

    return back_up


def test_a_sentence_that_was_forgotten_in_the_chat_stays_forgotten(home, library, memory, restore):
    library.ask("I keep bees. My locker is Quillon7.")
    go_back = restore()
    for message in ("Forget my locker", "yes"):
        library.ask(message, thread="t")
    go_back()
    assert texts(memory.list(statements=True)) == ["I keep bees."] and files_holding(home, "Quillon") == []


def test_a_forgotten_fact_and_user_stay_forgotten(home, library, memory, restore):
    library.ask("I live in Zanzibar. My manager is Dana. The spare key is under the blue pot.")
    library.ask("Where do I live?")
    library.ask("Quokkas are what I dream of.")
    for thread in ("a", "b"):
        memory.add_messages(
            [
                line(f"I like {thread}lmonds.", thread=thread),
                line("That is good to know.", thread=thread, role="assistant"),
            ]
        )
    library.ask("I live in Timbuktu.", user="ada")
    Agent(model=ScriptedModel(["Hi."])).run("Greetings from Kilimanjaro", user="ada")
    Agent(model=ScriptedModel(["Hi."])).run("Greetings from Ouagadougou", user="cy")
    go_back = restore()
    memory.forget(
        *(
            each.id
            for each in memory.list()
            if each.text in ("I live in Zanzibar.", "I like almonds.") or "Quokka" in each.text
        )
    )
    memory.forget_user("ada")
    memory.forget_user("cy")
    kept = texts(memory.list())
    memory.add("I play the cello.")
    for _ in range(2):  # the first restore must not lose what the home knows
        assert "erased again" in go_back().notices[0]
        assert texts(memory.list()) == kept and facts(memory) == ["My manager is Dana."]
        assert Runs(home).list(user="ada") == Runs(home).list(user="cy") == []
        for word in ("Zanzibar", "Quokka", "Timbuktu", "Kilimanjaro", "Ouagadougou"):
            assert files_holding(home, word) == []


def test_what_was_said_anew_after_an_erasure_is_restored(library, memory, restore):
    library.ask("I live in Zanzibar.")
    memory.forget_user("default")
    library.ask("I live in Zanzibar.")
    assert restore()().notices == [] and facts(memory) == ["I live in Zanzibar."]


@sqlite_only
def test_a_namesake_from_another_home_is_restored(library, memory, tmp_path):
    with Library(tmp_path / "other") as other:
        other.ask("I live in Oslo.")
        file = other.backup(tmp_path / "other.zip").path
    library.ask("I live in Zanzibar.")
    memory.forget_user("default")
    library.restore(file, replace=True)
    assert facts(memory) == ["I live in Oslo."]


def test_a_purged_file_stays_purged_and_a_removed_one_comes_back(home, docs, library, restore):
    write(docs / "pay.md", "The bonus for Quenneville is paid in March.")
    write(docs / "a.md", "About wombats.")
    write(docs / "b.md", "About puffins.")
    library.ingest(docs)
    library.add_text("The retreat takes place in Zanzibar.", name="trip")
    assert library.ask("When is the bonus paid?").answered
    go_back = restore()
    (docs / "pay.md").rename(docs / "new.md")
    library.ingest(docs)
    library.remove(docs / "new.md", "text:trip", purge=True)
    library.remove(docs / "a.md")
    assert go_back().holds["documents"] == 2 and found(library, "wombats")[0] == "a.md"
    library.ingest(docs)
    assert files_holding(home, "Quenneville") == files_holding(home, "Zanzibar") == []


def test_decisions_against_a_rule_hold_and_the_audit_log_keeps_all(home, memory, restore):
    def rule(text):
        return memory.add(text, "procedural").id

    revoked, edited, rejected, approved = map(rule, ["Answer in French.", "Use metres.", "Be rude.", "Cite pages."])
    erased = memory.add("The offsite is in Zanzibar", team=True).id
    for name in (revoked, edited, erased):
        memory.review.approve(name, by="rita", scope="team")
    go_back = restore()
    memory.review.revoke(revoked, by="sam", note="No.")
    memory.review.revoke(
        memory.review.approve(memory.review.edit(edited, "Use feet.", by="sam").id, by="sam").id, by="sam"
    )
    memory.review.reject(rejected, by="sam")
    memory.review.approve(approved, by="sam")
    memory.forget(erased)
    log = memory.review.log()
    go_back()
    statuses = {each.id: each.status for each in memory.list(all=True)}
    assert statuses == {revoked: "revoked", edited: "revoked", rejected: "rejected", approved: "proposed"}
    kept = [replace(each, text=None) if each.text == "Use feet." else each for each in log]  # written after the backup
    assert memory.review.log()[: len(log)] == kept and files_holding(home, "Zanzibar") == []
    assert (approved, "restored") in [(each.proposal, each.action) for each in memory.review.log()]


@sqlite_only
def test_a_removal_of_format_8_counts_as_a_purge(home, tmp_path):
    for folder in (tmp_path / "earlier", home):
        folder.mkdir()
        with closing(sqlite3.connect(folder / "wellread.db")) as sql:
            sql.executescript((PROJECT / "tests" / "store" / "format_8.sql").read_text("utf-8"))
            if folder == home:
                sql.executescript("UPDATE removals SET path = '/notes/ferry.md'")
    with Library(tmp_path / "earlier") as earlier:
        file = earlier.backup(tmp_path / "b.zip").path
    with Library(home) as library:
        library.restore(file, replace=True)
        assert "ferry.md" not in found(library, "ferry") and library.status().collections[0].documents == 2


@sqlite_only
def test_forgetting_clears_what_a_killed_restore_left_and_names_a_backup_in_the_home(home, library):
    with Memory(home) as memory:
        name = memory.add("I live in Zanzibar.").id
    kept = library.backup(home / "backups" / "b.zip").path
    for folder in ("restoring", "backups/.c.zip.partial"):
        shutil.unpack_archive(kept, home / folder)
    assert len(files_holding(home / "restoring", "Zanzibar")) == 1
    with Memory(home) as memory:
        assert memory.forget(name).notices == [
            f"{kept} is beyond erasure, and may have the words. Delete it if you can."
        ]
    assert files_holding(home, "Zanzibar") == [] and not (home / "restoring").exists()
