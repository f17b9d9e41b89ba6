import pytest

from tests.memory.support import line, texts
from wellread.memory import recall
from wellread.store.memories import MemoryFilter

GREETINGS = [
    "Hey Priya!",
    "Thanks, Priya.",
    "Good to see you, Priya.",
    "Priya, that is great.",
    "Bye for now, Priya.",
    "Well done, Priya!",
]
TOLD = "My brother and I drove up to the lake last weekend and spent both days in a kayak."


def small_talk(name):
    return [
        line(TOLD, name=name),
        *(line(text, name="Omar") for text in GREETINGS),
        *(line(text.replace("Priya", "Omar"), name=name) for text in GREETINGS),
    ]


@pytest.mark.parametrize(
    ("speaker", "asked"),
    [
        ("Priya", "What sport does Priya do?"),
        ("Priya", "priya’s sport"),
        ("Priya Raman", "What sport does Priya Raman do?"),
    ],
)
def test_a_speakers_name_does_not_outweigh_the_topic(memory, speaker, asked):
    memory.add_messages(small_talk(speaker))
    assert texts(memory.search(asked, 1, mode="hybrid")) == [TOLD]


def test_a_name_alone_finds_that_speaker(memory):
    memory.add_messages(small_talk("Priya"))
    assert {each.subject for each in memory.search("Who is Priya?", 3, mode="hybrid")} == {"Priya"}


def test_the_cosine_is_that_of_the_whole_query(memory):
    memory.add_messages(small_talk("Priya"))
    store, asked = memory._store(), "What sport does Priya do?"
    space = store.open("default")
    hit = recall.search(store, space, asked, 1, "dense", MemoryFilter(0, forms=("message",)))[0]
    embedder = store.embedder(space)
    whole = embedder.embed_passages([f"Priya: {TOLD}"])[0] @ embedder.embed_query(asked)
    assert (hit.row.text, hit.cosine) == (TOLD, pytest.approx(whole, abs=0.01))


@pytest.mark.parametrize(
    ("first", "speaker", "second"),
    [
        ("I saw the photos. Where was the wedding?", "Ben", "In Porto."),
        ("Where was the wedding？ See you soon.", "Ben", "In Porto."),
        ("The wedding is in Braga.", "Ana", "Sorry, I meant Porto."),
    ],
)
def test_an_answer_or_a_continuation_ranks_above_a_reaction(memory, first, speaker, second):
    reaction = [line("The wedding was lovely.", thread="a", name="Ana"), line("That is nice.", thread="a", name="Ben")]
    memory.add_messages([*reaction, line(first, thread="b", name="Ana"), line(second, thread="b", name=speaker)])
    found = texts(memory.search("wedding", kind="episodic", mode="bm25"))
    assert found.index(second) < found.index("That is nice.")


def test_a_compound_in_the_query_finds_its_parts(memory):
    memory.add_messages([line("Die Pauschale wird monatlich gezahlt."), line("Die Rechnung ist neu.")])
    assert texts(memory.search("Kilometerpauschale", mode="bm25")) == ["Die Pauschale wird monatlich gezahlt."]
