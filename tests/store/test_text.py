"""Both stores give back what they were given."""

from hypothesis import example, given
from hypothesis import strategies as st

from tests.stores import opened
from wellread import Agent, ScriptedModel
from wellread.store import keys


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


def test_nul_passes_through_runs_documents_and_memory(library, memory):
    agent = Agent(model=ScriptedModel(["a\0b\ud800"]), middleware=[memory.middleware()])
    run = agent.runs.get(agent.run("I keep a\0 quokka.").id)
    assert (run.task, run.answer) == ("I keep a\0 quokka.", "a\0b\ud800")
    library.add_text("Bees\0 gather nectar.", "bees")
    assert "gather nectar" in library.search("nectar\0")[0].text and "quokka" in memory.search("quokka\0")[0].text
