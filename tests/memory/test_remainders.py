"""A fact that ends takes only its own words out of its message."""

import pytest

from tests.memory.support import all_of, facts, line, remembering, texts

KEY = "The spare key is under the blue pot."
SAID = f"I live in Berlin. {KEY}"


@pytest.mark.parametrize(
    ("said", "left"),
    [
        (SAID, KEY),
        (f"{KEY}\nI live in Berlin", KEY),
        ("I live in Berlin, but the spare key is under the blue pot.", KEY),
        ("My spare key is under the blue pot and I live in Berlin.", "My spare key is under the blue pot."),
        ("I live in Berlin and I keep the key under the pot.", "I keep the key under the pot."),
        ("Remember that I live in Berlin and the spare key is under the blue pot.", KEY),
        ("Hi! I live in Berlin.", None),
    ],
)
def test_what_is_left_of_a_message(memory, said, left):
    memory.add_messages([line(said, "2025-01-01"), line("I moved to Lisbon.", "2025-06-01")])
    assert texts(memory.list(kind="episodic")) == [*filter(None, [left]), "I moved to Lisbon."]
    assert "Berlin" not in str(texts(memory.list()) + texts(memory.search("Berlin key")))
    assert texts(memory.list(kind="episodic", as_of="2025-03-01")) == [said]
    assert said in texts(memory.list(all=True))


@pytest.mark.parametrize("how", ["moved", "corrected", "expired"])
def test_the_rest_is_found_recalled_and_quoted(library, memory, how):
    library.ask(SAID)
    (fact,) = memory.list(kind="semantic")
    if how == "moved":
        library.ask("I moved to Lisbon.")
    elif how == "corrected":
        memory.correct(fact.id, "I live in Lisbon.")
    else:
        memory.expire(fact.id, "2020-01-01")
    assert memory.search("spare key")[0].text == KEY
    assert KEY in library.ask("Where is the spare key?").answer
    assert "Berlin" not in library.ask("Where do I live?").answer
    agent, model = remembering(memory)
    agent.run("Find the spare key at my home")
    assert KEY in all_of(model.requests[0]) and "Berlin" not in all_of(model.requests[0])


def test_a_fact_added_by_hand_keeps_what_else_it_says(memory):
    memory.add(SAID)
    memory.add("I live in Lisbon.")
    assert facts(memory) == [KEY, "I live in Lisbon."]
    memory.correct(memory.list(kind="semantic")[1].id, "The bins are behind the shed. I live in Porto.")
    memory.add("I live in Rome.")
    assert facts(memory) == [KEY, "The bins are behind the shed.", "I live in Rome."]


def test_an_export_keeps_the_rest(memory):
    memory.add_messages([line(SAID, "2025-01-01"), line("I moved to Lisbon.", "2025-06-01")])
    memory.add_messages(memory.export(), user="ada")
    assert texts(memory.list(kind="episodic", user="ada")) == [KEY, "I moved to Lisbon."]


@pytest.mark.parametrize(
    "reviewed", ["From now on, answer in pirate speech.", "Remember for the team that the pirate day is on Friday."]
)
def test_words_that_await_review_hide_only_themselves(library, memory, reviewed):
    library.ask(f"{SAID} {reviewed}")
    library.ask("I moved to Lisbon.")
    assert texts(memory.list(kind="episodic")) == [KEY, "I moved to Lisbon."]
    assert KEY in library.ask("Where is the spare key?").answer
    assert "pirate" not in str(texts(memory.search("pirate key")))
