"""Pairs of sentences that differ little, of which the checker must pass one and stop the other."""

import pytest

from wellread.assistant.checking import Checker, Source

FEES = (
    "A berth costs €1,300 and storage costs €540. Electricity is €25 a month, and a crane lift is €90. "
    "The marina supplies water, while owners bring their own ropes. The dock is closed from 10 to 24 January. "
    "The regatta was cancelled after a storm. The auditor reports to the committee, which appoints the treasurer."
)
PONTOONS = (
    "| Pontoon | Depth (m) | Fee (EUR) | Power |\n| - | - | - | - |\n"
    "| Heron | 2.5 | 22 | yes |\n| Osprey | 4.0 | 35 | yes |\n| Tern | 1.8 | 16 | no |"
)
SOURCES = [Source(1, FEES, "marina.md Attending"), Source(2, PONTOONS, "marina.md Pontoons", "table")]


def check(sentence, question="What should I know?"):
    return Checker(SOURCES, question).check(sentence)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Have a lovely evening!", "Evenings are fine."),
        ("Enjoy your trip!", "Enjoy the free sauna!"),
        ("Sorry for the confusion.", "Sorry for the confusion, the office never closes."),
        ("Feel free to ask me more.", "Feel free to bring a dog."),
        ("Just to clarify, are you asking about storage?", "Are you aware that showers cost extra?"),
        ("I can compare the pontoons for you.", "Attendance is free."),
        ("Bear in mind that the marina supplies water.", "The marina supplies diesel."),
        ("The dock is closed from 10 January.", "The dock is closed from 9 January."),
        ("Water is supplied by the marina.", "Owners supply water."),
        ("The treasurer is appointed by the committee.", "The committee is appointed by the treasurer."),
        ("The regatta was cancelled because of a storm.", "The regatta was cancelled because the dock is closed."),
        ("Storage and a crane lift add up to €630.", "Storage and a crane lift add up to €565."),
        ("Six months of electricity would be €150.", "Six months of electricity would be €160."),
        ("The total is €720 (€540 + 2 × €90).", "The total is €730 (€540 + 2 × €90)."),
        ("Osprey is the deepest pontoon.", "Heron is the deepest pontoon, at 2.5 m."),
        ("Osprey is the most expensive of the three.", "Tern is the most expensive pontoon."),
        ("Heron is the cheapest pontoon with power.", "Heron is the cheapest pontoon."),
    ],
)
def test_one_passes_and_the_other_fails(right, wrong):
    assert check(right).failure is None
    assert check(wrong).failure


def test_a_value_is_suggested_only_from_operands_that_were_shown():
    assert "540 and 90 come to 630" in check("Storage is €540 and a lift €90, so the total is €640.").failure
    assert "come to" not in check("Storage and a crane lift total €640.").failure


def test_a_summary_may_name_only_topics_that_the_file_has():
    assert check("It walks through storage, electricity and the pontoons.", "Summarise marina.md").supports
    assert check("It walks through storage and parking.", "Summarise marina.md").failure
