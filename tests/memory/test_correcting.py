"""A correction retires what it names, with its other wordings, and nothing else."""

import pytest

from tests.memory.support import line, texts
from wellread import UsageError


def known(memory):
    return sorted(texts(memory.list(statements=True)))


def id_of(memory, words):
    return next(each.id for each in memory.list(statements=True) if words in each.text)


def test_other_wordings_go_and_other_things_stay(memory):
    kept = ["I work in Berlin.", "My sister lives in Berlin.", "I visited Berlin in 2015."]
    said = [
        "I live in Berlin. I have two kids.",
        "I've been living in Berlin since 2019",
        "I'm based in Berlin.",
        *kept,
    ]
    memory.add_messages(map(line, said))
    (fact,) = memory.list(kind="semantic")
    corrected = memory.correct(fact.id, "Lisbon")
    assert known(memory) == sorted(["I live in Lisbon.", "I have two kids.", *kept])
    memory.forget(corrected.id)
    assert "I'm based in Berlin." in texts(memory.list())


@pytest.mark.parametrize(
    ("said", "typed", "expected"),
    [
        ("The Q1 budget for my team is 120k.", "95k", ["The Q1 budget for my team is 95k."]),
        ("I report to Daniel Roth.", "Priya", ["I report to Priya."]),
        ("Dentist is booked for Friday with Dr Nowak.", "Monday", ["Dentist is booked for Monday with Dr Nowak."]),
        ("We've got a beagle called Rex.", "poodle", ["We've got a poodle called Rex."]),
        ("I drive a Skoda. I keep bees.", "I drive a Tesla", ["I drive a Tesla.", "I keep bees."]),
        ("I don't eat meat, and I hate flying.", "I eat meat again", ["I eat meat again.", "I hate flying."]),
        ("I drive a Skoda. I keep bees.", "I drive a Tesla. I keep bees.", ["I drive a Tesla. I keep bees."]),
    ],
)
def test_a_statement_is_corrected_as_a_fact_is(memory, said, typed, expected):
    memory.add_messages([line(said)])
    corrected = memory.correct(id_of(memory, said), typed)
    assert known(memory) == expected and len(memory.why(corrected.id).history) == 2


def test_a_value_with_no_clear_place_is_refused(memory):
    memory.add_messages([line("I fly from Oslo to Rome.")])
    with pytest.raises(UsageError, match="whole sentence"):
        memory.correct(id_of(memory, "fly"), "Paris")
    assert known(memory) == ["I fly from Oslo to Rome."]


def test_only_what_the_user_stated_can_be_corrected(memory):
    memory.add_messages([line("Where is Rome?"), line("Rome is in Italy.", role="assistant")])
    for each in memory.list():
        with pytest.raises(UsageError, match="no fact or statement"):
            memory.correct(each.id, "Rome is in Georgia.")
