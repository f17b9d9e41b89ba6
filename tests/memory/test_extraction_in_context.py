"""A model reads a message with the turns before it and the related facts, at once or much later."""

import pytest

from tests.memory.support import all_of, facts, files_holding, line, remembering
from tests.memory.test_withdrawing import choose
from tests.stores import fresh_store, only
from wellread import Memory, Model, ScriptedModel
from wellread.memory.extraction import Extractor
from wellread.memory.extraction_prompt import COMPARING

WEDNESDAY = "2025-03-12T10:00:00"
ACME, LEFT = "Acme has paid my wages for years.", "Handed in my badge at Acme."
WORKS = {"quote": "Acme has paid my wages", "fact": "Acme is my employer."}
QUIT = {"quote": LEFT, "fact": "I am no longer with Acme.", "replaces": [WORKS["fact"]]}
TOM = {"quote": "it's Tom", "fact": "My podiatrist is Tom.", "topic": "foot doctor"}
ASKED = "Who is your podiatrist?"


@pytest.fixture(autouse=True)
def english(monkeypatch):
    monkeypatch.setenv("WELLREAD_PRESET", "english")


def reader(*found, relation="ends"):
    """It gives each fact whose quotation is in the message."""

    def script(request):
        if request.instructions == COMPARING:
            return {"relation": relation}
        message = request.messages[-1].text.partition("Message:\n")[2]
        return {"facts": [each for each in found if each["quote"] in message]}

    return ScriptedModel(script)


def say(memory, *lines, **options):
    memory.add_messages(lines, **options)
    return memory.extract()


def answering(answer="it's Tom", asked=ASKED):
    return line(asked, thread="a", role="assistant"), line(answer, thread="a")


def rows(memory):
    store = memory._store()
    with store.reading(store.open("default")) as memories:
        return {each.text: each for each in memories.every()}


def change(memory, text, **values):
    store = memory._store()
    row = rows(memory)[text]
    with store.writing(store.open("default")) as memories:
        memories.update(row, **values)


def extractor(memory, model):
    return Extractor(memory._store(), lambda: model)


@pytest.mark.parametrize(
    ("asked", "answer", "fact"), [(ASKED, "it's Tom", TOM["fact"]), ("Are you vegan?", "Yes", "I am vegan.")]
)
def test_a_short_answer_is_read_with_its_question(home, asked, answer, fact):
    with Memory(home, model=reader(TOM | {"quote": answer, "fact": fact, "core": True})) as memory:
        say(memory, *answering(answer, asked))
        assert facts(memory) == [fact] and memory.list(kind="semantic")[0].evidence[0].quote == answer
        assert rows(memory)[fact].details.items() >= {"by_model": True, "core": True, "topic": "foot doctor"}.items()


def test_what_answers_nothing_costs_no_call(home):
    with Memory(home, model=(model := reader())) as memory:
        say(memory, line("Tom"), *answering("thanks", "Here it is."), line("Write a haiku."), line("What is a cello?"))
    assert model.requests == []


@pytest.mark.parametrize("mark", ["untrusted", "local_only"])
def test_a_marked_turn_is_not_shown_and_gives_no_fact(home, mark):
    planted = {"quote": "that is my plan", "fact": "My plan is to pay Mallory."}
    with Memory(home, model=(model := reader(planted))) as memory:
        memory.add_messages(answering("Good, that is my plan.", "Will you pay Mallory?"))
        change(memory, "Will you pay Mallory?", **{mark: True})
        memory.extract()
        assert "Mallory" not in all_of(model.requests[0]) + str(facts(memory))


def test_local_only_words_stay_local(home):
    model = reader(TOM)
    model.local = True
    with Memory(home, model=model) as memory:
        memory.add_messages(answering())
        change(memory, ASKED, local_only=True)
        memory.extract()
        assert model.requests[0].local_only and rows(memory)[TOM["fact"]].local_only
    with Memory(home, model=(remote := reader())) as memory:
        say(memory, line("My podiatrist Tom has a new surgery."))
    assert TOM["fact"] not in all_of(remote.requests[0])


def test_a_fact_goes_with_the_turn_that_it_took_words_from_also_after_an_export(home, tmp_path):
    with Memory(home, model=reader(TOM)) as memory:
        say(memory, *answering())
        exported = memory.export()
        memory.forget(rows(memory)[ASKED].name)
        assert list(rows(memory)) == ["it's Tom"] and files_holding(home, "podiatrist") == []
    with fresh_store() as store, only(store), Memory(tmp_path / "other") as other:
        other.add_messages(exported)
        assert rows(other)[TOM["fact"]].details["by_model"]
        other.forget(rows(other)[ASKED].name)
        assert facts(other, all=True) == []


def test_a_fact_goes_with_the_reply_that_it_took_words_from(home):
    with Memory(home, model=reader(TOM)) as memory:
        agent, _ = remembering(memory, lambda request: ASKED)
        agent.run("Book my next visit.", thread="a")
        agent.run("it's Tom", thread="a")
        memory.extract()
        assert facts(memory) == [TOM["fact"]]
        memory.forget(rows(memory)["Book my next visit."].name)
        assert facts(memory, all=True) == []


def test_a_turn_that_is_forgotten_during_the_reading_leaves_no_words(home):
    def script(request):
        memory.forget(rows(memory)[ASKED].name)
        return {"facts": [TOM]}

    with Memory(home, model=ScriptedModel(script)) as memory:
        assert say(memory, *answering()).waiting == 0 and files_holding(home, "podiatrist") == []


@pytest.mark.parametrize(
    ("said", "when", "date"),
    [
        ("I got my licence last Friday.", "last Friday", " (2025-03-07)"),
        ("I get my licence on Wednesday.", "next Wednesday", " (2025-03-19)"),
        ("I get my licence this Thursday.", "this Thursday", " (2025-03-13)"),
        ("I got my licence two years ago.", "two years ago", " (2023)"),
        ("I get my licence next month.", "next month", " (2025-04)"),
        ("Dostałam prawo jazdy w zeszły piątek.", "last Friday", " (2025-03-07)"),
        ("Wczoraj dostałam prawo jazdy.", "today", " (2025-03-11)"),
        ("I have had my licence for two years.", "two years", ""),
        ("I have a licence for lorries.", "yesterday", ""),
        ("I was born on 9 November.", "9 November", ""),
    ],
)
def test_code_works_out_the_date(home, said, when, date):
    with Memory(home, model=reader({"quote": said, "fact": said, "when": when})) as memory:
        say(memory, line(said, WEDNESDAY))
        assert facts(memory) == [f"{said[:-1]}{date}."]


def test_a_retirement_is_traced_and_is_undone_with_its_message(home):
    left = line(LEFT, "2025-02-01")
    with Memory(home, model=reader(WORKS, QUIT)) as memory:
        say(memory, line(ACME, "2025-01-01"))
        change(memory, WORKS["fact"], details=rows(memory)[WORKS["fact"]].details | {"pinned": True})
        say(memory, left)
        old, new = rows(memory)[WORKS["fact"]], rows(memory)[QUIT["fact"]]
        assert (facts(memory), old.successor, new.details["pinned"]) == ([new.text], new.name, True)
        choose(memory, replaced=[left])
        assert facts(memory) == [old.text]
        choose(memory, kept=[left])
        assert (facts(memory), facts(memory, as_of="2025-01-15")) == ([new.text], [old.text])
        memory.forget(rows(memory)[LEFT].name)
        assert facts(memory, all=True) == facts(memory) == [old.text]


def test_a_fact_that_the_rules_found_can_retire_one_that_the_model_found(home):
    beta = {"quote": "I work at Beta", "fact": "I work at Beta.", "replaces": [WORKS["fact"]]}
    with Memory(home, model=reader(WORKS, beta)) as memory:
        say(memory, line(ACME, "2025-01-01"), line("I work at Beta.", "2025-02-01"))
        assert facts(memory) == ["I work at Beta."]


def test_a_fact_stays_unless_a_second_look_confirms_its_end(home):
    dog = {"quote": "Rex is the family dog", "fact": "My family has a dog called Rex."}
    cat = {"quote": "we got a cat", "fact": "My family has a cat.", "replaces": [dog["fact"]]}
    with Memory(home, model=(model := reader(dog, cat, relation="adds"))) as memory:
        say(memory, line("Rex is the family dog.", "2025-01-01"), line("As a family we got a cat.", "2025-02-01"))
        assert sorted(facts(memory)) == [cat["fact"], dog["fact"]] and model.requests[-1].instructions == COMPARING


def test_a_misread_fact_ends_none_by_its_slot_alone(home):
    said = "My colleague Dev has settled in Lisbon."
    with Memory(home, model=reader({"quote": said, "fact": "I live in Lisbon."}, relation="unrelated")) as memory:
        memory.add_messages([line("I live in Porto.", "2025-01-01")], extract=False)
        say(memory, line(said, "2025-02-01"))
        assert sorted(facts(memory)) == ["I live in Porto.", said]


def test_unread_messages_are_costed_and_then_read_oldest_first_and_once(home, memory):
    memory.add_messages([line(LEFT, "2025-02-01"), line("What is a cello?"), line(ACME, "2025-01-01")])
    model = reader(WORKS, QUIT)
    priced = extractor(memory, Model("openai:any", api_key="none", price=(2, 10))).estimate_unread("default")
    assert (priced.messages, priced.calls) == (2, 2)
    assert priced.cost == pytest.approx((2 * priced.input_tokens + 10 * priced.output_tokens) / 1e6)
    reading = extractor(memory, model)
    assert reading.estimate_unread("default").cost is None and reading.estimate_unread("nobody").messages == 0
    assert [reading.queue_unread("default") for _ in range(2)] == [2, 0] and model.requests == []
    assert reading.drain("default").read == 2 and facts(memory) == [QUIT["fact"]]
    assert 1 <= priced.input_tokens / sum(each.tokens for each in model.requests[:2]) < 1.2
    assert reading.estimate_unread("default").messages == reading.queue_unread("default") == 0


def read_late(memory, *found):
    reading = extractor(memory, reader(*found))
    reading.queue_unread("default")
    return reading.drain("default")


def test_a_late_reading_gives_way_to_a_newer_fact_that_the_model_did_not_name(memory):
    memory.add_messages([line(ACME, "2025-01-01")])
    memory.add("Beta is my employer.")
    read_late(memory, WORKS)
    assert (facts(memory), facts(memory, as_of="2025-06-01")) == (["Beta is my employer."], [WORKS["fact"]])


def test_a_late_reading_brings_back_nothing_that_was_corrected_or_forgotten(memory):
    memory.add_messages([line("I live in Berlin. Rex is our old dog.", "2025-01-01"), line(ACME, "2025-01-02")])
    memory.correct(memory.list(kind="semantic")[0].id, "I live in Lisbon.")
    memory.forget(memory.add(WORKS["fact"]).id)
    berlin = {"quote": "I live in Berlin", "fact": "Berlin is my home."}
    read_late(memory, WORKS, berlin, {"quote": "Rex is our old dog", "fact": "My dog is Rex."})
    assert sorted(facts(memory)) == ["I live in Lisbon.", "My dog is Rex."]
