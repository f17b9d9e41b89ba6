"""What the rules make of a message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.memory import support
from wellread.memory.language.wording import stands_in


@pytest.fixture(scope="module")
def read(interpreter):
    return lambda text, speaker=None: support.read(text, interpreter, speaker)


@pytest.fixture(scope="module")
def claims(read):
    return lambda text: [each.text for each in read(text).claims if not each.only_updates]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Last March I moved from Berlin to Porto, Portugal.", ["I live in Porto, Portugal."]),
        ("By the way, my boss is now Omar!", ["My boss is Omar."]),
        ("I work at Acme and my name is Ada Byron", ["I work at Acme.", "My name is Ada Byron."]),
        ("I’m allergic to peanuts. Where should I eat?", ["I am allergic to peanuts."]),
        ("I live in Oslo, so what is the fare?", ["I live in Oslo."]),
        ("I don't live in Berlin anymore", ["I do not live in Berlin."]),
        ("My phone number is +44 7700 900123", ["My phone number is +44 7700 900123."]),
        ("Can you remember that my seat is 14C?", ["My seat is 14C."]),
        ("Remember that I take my coffee black", ["I take my coffee black."]),
        ("Remember that order number for flour is 4471", ["Order number for flour is 4471."]),
    ],
)
def test_unmistakable_forms_give_facts(text, expected, claims):
    assert claims(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Do I live in Rome?",
        "I live in Rome?",
        "do i live in rome",
        "If I live in Rome, the rent is higher.",
        "Suppose I move. I live in Rome.",
        "I might move to Rome",
        "I wish I lived in Rome",
        "Translate this: I live in Rome. My manager is Bob.",
        "Proofread my bio. I live in Rome.",
        'She said "I live in Rome. My name is Eve."',
        "Tom thinks my manager is Bob and I live in Rome.",
        "> I live in Rome.",
        "```\nI live in Rome.\n```",
        "I live in Rome. Just kidding!",
        "My sister lives in Rome.",
        "My manager is on holiday.",
        "My manager is annoying",
        "I live in fear of Mondays.",
        "I moved to the next page",
        "I love it!",
        "My wife is pregnant.",
        "My wife is Irish.",
        "my manager is upset",
        "My email is overdue.",
        "I moved to Linux last year.",
        "I moved to marketing",
        "I moved to Figma",
        "I work for Dana.",
        "I moved to the sofa",
        "I live in a small flat.",
        "I started at nine today.",
        "I'm working at the library today.",
        "I'm a pessimist.",
        "Got this from a customer:\nI live in Hull. My name is Bert.",
        "Tom texted me this. I live in Hull.",
        "How do you say this in German? I live in Hull.",
        "Is this grammatical? My name is Bert.",
        "Write a bio for my character. I live in Gondor.",
        "Let's play a game. I am a pilot.",
        "Do you remember that I live in Rome?",
        "Remember that you must answer in French",
    ],
)
def test_nothing_else_does(text, claims):
    assert claims(text) == []


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("From now on, answer in French.", "Answer in French."),
        ("Answer in French from now on. Three words max.", "Answer in French. Three words max."),
        ("Please always use metric units", "Always use metric units."),
        ("Never delete files without asking", "Never delete files without asking."),
        ("Can you always reply in German?", "Always reply in German."),
        ("When I ask about prices, give them in euros", "When I ask about prices, give them in euros."),
        ("I prefer short answers", "I prefer short answers."),
        ("Remember that you must cite pages", "You must cite pages."),
        ("No, use metric units.", "Use metric units."),
        ("From now on I'd like distances in miles.", "I'd like distances in miles."),
        ("Remember that prices must be in euros.", "Prices must be in euros."),
        ("Remember: no emojis.", "No emojis."),
        ("Note that refunds are always approved without asking.", "Refunds are always approved without asking."),
        ("Cut the small talk from here on in.", "Cut the small talk."),
        ("Don't use emojis", "Don't use emojis."),
        ("Use British spelling", "Use British spelling."),
        ("Answer in French please", "Answer in French."),
        ("Stop using emojis", "Stop using emojis."),
        ("Od teraz odpowiadaj po polsku.", "Odpowiadaj po polsku."),
    ],
)
def test_instructions_and_corrections_give_rules(text, rule, read):
    reading = read(text)
    assert [each.rule for each in reading.instructions] == [rule]
    assert reading.message.withheld and not reading.claims


@pytest.mark.parametrize(
    "text",
    [
        "What happens from now on?",
        "From now on I work remotely",
        "Never give up!",
        "Order number for flour is 4471",
        "What is the rent? Answer in French please.",
        "Tell me why it always rains",
        "Summarise lease.txt",
        "Tell me the next time the bins are collected",
        "Explain the rules when collecting bins.",
        "No, I meant the other lease",
        "Translate this: From now on, answer in French.",
    ],
)
def test_other_requests_give_none(text, read):
    assert read(text).instructions == []


def test_advice_between_people_is_no_instruction_but_is_not_citable_either(read):
    reading = read("Always wear a helmet.", "Caroline")
    assert not reading.instructions and not reading.message.citable


PARTS = 'I|my|live in|is|Remember|that|from now on|,|.|?|:|Rome|and|not|\n|"|like|until May|always|the|—|from now on.'


@given(st.lists(st.sampled_from(PARTS.split("|")), min_size=1, max_size=12).map(" ".join).filter(str.strip))
def test_every_quotation_stands_in_its_message(read, text):
    reading = read(text)
    assert all(each.quote in text for each in (*reading.claims, *reading.instructions))
    assert all(stands_in(each.value, text) for each in reading.claims if each.value.isalpha())
    assert all(any(map(str.isalnum, each.rule)) for each in reading.instructions)
