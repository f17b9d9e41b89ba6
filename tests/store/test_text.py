"""Both stores give back what they were given."""

import datetime

from hypothesis import example, given
from hypothesis import strategies as st

from tests.stores import opened
from wellread import Agent, ScriptedModel
from wellread.paths import ATTACHED
from wellread.store import documents, keys
from wellread.store.documents import DocumentRow


def test_any_text_is_found_and_read_back_as_it_was(home):
    @given(st.text(st.sampled_from("\0\ufdd00a\\%é\U0010ffff")))
    @example("\ufdd00")
    def check(text):
        with database.writing() as connection:
            keys.set_value(connection, text, text)
            keys.set_member(connection, keys.Member(text, "user", [text]))
        with database.reading() as connection:
            assert (keys.value(connection, text), keys.member(connection, text).collections) == (text, [text])

    with opened(home) as database:
        check()


def test_documents_read_by_column_are_those_read_by_row(library):
    collection, database = library.services.ingester.open_for_writing("default"), library.services.database
    odd = {"title": 'é "\ufdd00\\', "tags": ["ü", "a,b"], "date": datetime.date(2020, 2, 29), "modified": 2e9}
    paths = ("/caf\udce9/\ufdd0\n.md", f"{ATTACHED}a/own.md", f"{ATTACHED}b/other.md")
    saved = [*(DocumentRow(each, digest="1", reader="text", **odd) for each in paths), DocumentRow("/a", digest="2")]
    with database.writing() as connection:
        assert documents.columns(connection, collection, None, odd)["id"] == []
        for each in (*saved, DocumentRow("/unread")):
            documents.save(connection, collection, each)
        columns = documents.columns(connection, collection, f"{ATTACHED}a/", [*odd, "reader"])
        rows = [each for each in documents.every(connection, collection, f"{ATTACHED}a/") if each.digest]
    expected = [tuple(getattr(each, name) for name in columns) for each in rows]
    assert len(rows) == 3 and sorted(zip(*columns.values(), strict=True)) == sorted(expected)


def test_nul_passes_through_runs_documents_and_memory(library, memory):
    agent = Agent(model=ScriptedModel(["a\0b\ud800"]), middleware=[memory.middleware()])
    run = agent.runs.get(agent.run("I keep a\0 quokka.").id)
    assert (run.task, run.answer) == ("I keep a\0 quokka.", "a\0b\ud800")
    library.add_text("Bees\0 gather nectar.", "bees")
    assert "gather nectar" in library.search("nectar\0")[0].text and "quokka" in memory.search("quokka\0")[0].text
