"""Pairs of sentences that differ little, of which the checker must pass one and stop the other."""

import pytest

from wellread.assistant.checking.checker import Checker
from wellread.assistant.checking.verdicts import SentenceSource

FEES = (
    "A berth costs €1,300 and storage costs €540. Electricity is €25 a month, and a crane lift is €90. "
    "The marina supplies water, while owners bring their own ropes. The dock is closed from 10 to 24 January. "
    "The regatta was cancelled after a storm. The auditor reports to the committee, which appoints the treasurer."
)
PONTOONS = (
    "| Pontoon | Depth (m) | Fee (EUR) | Power |\n| - | - | - | - |\n"
    "| Heron | 2.5 | 22 | yes |\n| Osprey | 4.0 | 35 | yes |\n| Tern | 1.8 | 16 | no |"
)
SOURCES = [SentenceSource(1, FEES, "marina.md Attending"), SentenceSource(2, PONTOONS, "marina.md Pontoons", "table")]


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


def test_a_total_needs_no_word_to_announce_it():
    assert check("Storage is €540 and a crane lift is €90, so you'd pay €630.").kind == "computed"
    assert check("Storage is €540 and a crane lift is €90, so you'd pay €640.").failure


def test_a_refusal_may_say_whom_to_ask():
    def after_refusal(sentence):
        return Checker(SOURCES, "Is there a sauna?", said=["The documents do not say."]).check(sentence)

    assert after_refusal("Please ask the harbour office.").kind == "social"
    assert after_refusal("Call 555 0100.").failure
    assert check("Please ask the harbour office.").failure


def test_items_under_a_denying_heading_are_denied():
    sources = [SentenceSource(1, "Do not feed the gulls. Wear a life jacket.", "rules.md")]
    checker = Checker(sources, "What are the rules?", said=["## Don't"])
    assert checker.check("\n- Feed the gulls").supports
    assert checker.check("\n- Wear a life jacket").failure


def test_two_verbs_of_one_subject_may_cite_two_passages():
    sources = [
        SentenceSource(1, "The mill opened in 1820.", ""),
        SentenceSource(2, "Trade fell. The mill closed in 1911.", ""),
    ]
    sentence = "The mill opened in 1820 [1] and closed in 1911 [2]."
    assert Checker(sources, "When did it run?").check(sentence).text == sentence


def test_a_sentence_of_a_passage_passes_whatever_the_question():
    sources = [SentenceSource(1, "The rent is due in May. Pets welcome.", "")]
    assert Checker(sources, "When is the rent due?").check("Pets welcome [1].").supports


def test_prose_may_explain_code():
    code = (
        "MAX_TRIES = 4\n\n\ndef send(mail, urgent=False):\n    if mail.tries > MAX_TRIES:\n        raise GaveUp(mail)"
    )
    checker = Checker([SentenceSource(1, code, "mail.py", "code")], "How is mail sent?")
    assert checker.check("The `urgent` parameter defaults to `False`.").supports
    assert checker.check("`send` raises `GaveUp` after more than 4 tries.").supports
    assert checker.check("`send` raises `GaveUp` after more than 5 tries.").failure
