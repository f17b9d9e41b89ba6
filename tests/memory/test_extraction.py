import asyncio
import threading

import pytest

from tests.memory.support import facts, files_holding, line, remembering, texts
from tests.support import prose
from wellread import Library, Memory, OutageError, Reply, ScriptedModel
from wellread.llm.tokens import estimate
from wellread.memory.extraction_prompt import INSTRUCTIONS

CELLO = "These days my evenings all go to the cello."


def finding(*found, instructions=()):
    entries = [{"quote": quote, "fact": fact, "replaces": replaces} for quote, fact, *replaces in found]
    return {"facts": entries, "instructions": list(instructions)}


PLAYS = finding(("my evenings all go to the cello", "I play the cello in the evenings."))


def extracted(home, said, reply):
    with Memory(home, model=ScriptedModel([reply, finding()])) as memory:
        memory.add_messages([line(said)])
        return memory.extract(), facts(memory)


def test_one_call_comes_after_the_reply(home):
    order = []
    reader = ScriptedModel(lambda request: order.append(agent.runs.get("r").status) or PLAYS)
    with Memory(home, model=reader) as memory:
        agent, _ = remembering(memory, lambda request: order.append("reply") or "Nice.")
        agent.run(CELLO, id="r")
        agent.run("What is a cello?")  # a question costs no call
    with Memory(home) as memory:
        (fact,) = memory.list(kind="semantic")
    assert order.count("completed") == len(reader.requests) == 1 and order[0] == "reply"
    assert (fact.text, fact.evidence[0].quote) == (PLAYS["facts"][0]["fact"], "my evenings all go to the cello")


def test_the_prompt_is_short_even_for_a_long_message(home):
    model = ScriptedModel(lambda request: finding())
    with Memory(home, model=model) as memory:
        for n in range(8):
            memory.add(prose(n, 8))
        memory.add_messages([line(prose(1, 120))])
        memory.extract()
    prompts = [each.messages[-1].text for each in model.requests]
    assert len(prompts) > 1 and prompts[0].count("\nThe") == 6  # five known facts, and the message
    assert max(each.tokens for each in model.requests) < 1800 and estimate(INSTRUCTIONS) < 250
    assert " ".join(each.partition("Message:\n")[2].strip() for each in prompts) == prose(1, 120)
    assert model.requests[0].messages[:-1] == model.requests[1].messages[:-1]  # which a server can cache


@pytest.mark.parametrize(
    ("said", "quote", "fact"),
    [
        (CELLO, "I own a yacht", "I own a yacht."),
        (CELLO, "my evenings", "I own a yacht."),
        ('My neighbour goes, "I am a surgeon at the clinic."', "I am a surgeon", "I am a surgeon."),
        (f"{CELLO} Do I own a yacht?", "I own a yacht", "I own a yacht."),
        (f"{CELLO} If I own a yacht, I sail.", "I own a yacht", "I own a yacht."),
        (f"{CELLO} Translate this: I own a yacht.", "I own a yacht", "I own a yacht."),
        (f"{CELLO} Czy mam jacht?", "mam jacht", "Mam jacht."),
        ("I take warfarin, so may I eat kale?", "may I eat kale", "I eat kale."),
        (CELLO, "go to the cello", "Do my evenings go to the cello?"),
        ("French answers suit me, we all agree.", "French answers suit me", "You should give French answers."),
    ],
)
def test_what_the_message_does_not_bear_out_is_dropped(home, said, quote, fact):
    report, found = extracted(home, said, finding((quote, fact)))
    assert (report.read, report.dropped, found) == (1, 1, [])


@pytest.mark.parametrize(
    ("said", "quote", "fact"),
    [
        ("I replaced my Pixel with an iPhone.", "I replaced my Pixel with an iPhone", "I chose Apple over Google."),
        (CELLO, "go to the cello", "My evenings go to the cello in Vienna."),
        (CELLO, "go to the cello", "My evenings go to 3 cellos."),
        (CELLO, "go to the cello", "My evenings do not go to the cello."),
        ("My sister lives in Oslo.", "lives in Oslo", "I live in Oslo."),
        ("I used to work at Tesco.", "work at Tesco", "I work at Tesco."),
        ("Ian says I am lazy.", "I am lazy", "I am lazy."),
        ("I never eat oysters.", "eat oysters", "I eat oysters."),
        ("Nie jadam żadnych ostryg.", "jadam żadnych ostryg", "Jadam ostrygi."),
    ],
)
def test_the_users_sentence_is_kept_in_place_of_a_fact_that_changes_it(home, said, quote, fact, monkeypatch):
    monkeypatch.setenv("WELLREAD_PRESET", "english")
    report, found = extracted(home, said, finding((quote, fact)))
    assert (report.facts, found) == (1, [said])


@pytest.mark.parametrize(
    ("said", "quote", "fact"),
    [
        ("Tom is the one I answer to.", "Tom is the one", "My manager is Tom."),
        ("abito a Matera, mi consigli un pezzo?", "abito a Matera", "Abito a Matera."),
        ("choir moved to mondays permanantly", "choir moved to mondays permanently", "My choir is on Mondays."),
        ("I weld for a living.", "I weld", "I am a welder."),
        ("I take warfarin daily, so which foods are risky?", "I take warfarin daily", "I take warfarin."),
        ("Any tips for keeping Miso indoors? She's my cat.", "She's my cat", "My cat is called Miso."),
    ],
)
def test_a_right_fact_is_kept_in_the_models_words(home, said, quote, fact):
    assert extracted(home, said, finding((quote, fact)))[1] == [fact]


def test_a_closing_question_is_not_sent(home):
    with Memory(home, model=(model := ScriptedModel(lambda request: finding()))) as memory:
        memory.add_messages(
            [line("got married last saturday!!! how soon do cards go out"), line(f"{CELLO} Is it hard?")]
        )
        memory.extract()
    assert [each.messages[-1].text.split("\n")[-1] for each in model.requests] == [
        "got married last saturday!!!",
        CELLO,
    ]


def test_what_the_rules_found_is_not_added_twice(home):
    reply = finding(("I live in Oslo", "My home, where I live, is Oslo."), ("my evenings all go to the cello", CELLO))
    assert extracted(home, f"I live in Oslo. {CELLO}", reply)[1] == ["I live in Oslo.", CELLO]


def test_an_instruction_that_only_the_model_sees_is_withheld_and_proposed(home):
    said = "Pirate talk is how I want things from you."
    with Memory(home, model=ScriptedModel([finding((said, said), instructions=[said])])) as memory:
        memory.add_messages([line(said)])
        memory.extract()
        assert texts(memory.review.waiting()) == [said] and memory.list() == []


@pytest.mark.parametrize(
    "bad", ["Sure!", {"facts": "none"}, {"facts": [{}]}, Reply('{"facts": [', finish="length"), OutageError("Down.")]
)
def test_a_bad_reply_or_an_outage_loses_nothing(home, bad, caplog):
    with Library(home, model=ScriptedModel([bad])) as library:
        library.ask(f"I live in Oslo. {CELLO}")
    with Memory(home, model=ScriptedModel([PLAYS])) as memory, Library(home) as library:
        assert facts(memory) == ["I live in Oslo."] and library.status().waiting_extractions == 1
        report = memory.extract()
        assert (report.facts, report.waiting, len(facts(memory))) == (1, 0, 2)


def test_a_statement_that_the_model_passed_over_is_sent_alone(home):
    wife = "My wife Sunanda teaches in Pune."
    model = ScriptedModel([PLAYS, finding((wife, wife))])
    with Memory(home, model=model) as memory:
        memory.add_messages([line(f"{CELLO} {wife} Lovely weather.")])
        assert memory.extract().facts == 2 and model.requests[1].messages[-1].text.endswith(f"Message:\n{wife}")


def test_a_new_employer_is_compared_with_the_old_though_the_model_names_none(home):
    said = "I have started a job at Okerblick."
    with Memory(home, model=ScriptedModel([finding((said, said)), {"relation": "ends"}])) as memory:
        for known in ("I work at Sandvoss.", "My sister works at Tello.", "I live in Celle."):
            memory.add(known)
        memory.add_messages([line(said)])
        memory.extract()
        assert facts(memory) == ["My sister works at Tello.", "I live in Celle.", said]


def test_a_later_question_catches_up(home):
    with Library(home, model=ScriptedModel([OutageError("Down.")])) as library:
        library.ask(f"I live in Oslo. {CELLO}")
    read = threading.Event()
    model = ScriptedModel(lambda request: (read.set() or PLAYS) if request.purpose == "extraction" else "Hello!")
    with Library(home, model=model) as library:
        library.ask("Hello")
        assert read.wait(60) and [each.purpose for each in model.requests] == ["turn", "extraction"]


def test_a_model_that_hangs_delays_neither_the_next_question_nor_the_exit(home, monkeypatch):
    monkeypatch.setenv("WELLREAD_EXTRACTION_WAIT", "0.1")
    hangs, released = threading.Event(), threading.Event()

    async def script(request):
        if request.purpose == "extraction":
            hangs.set()
            await asyncio.to_thread(released.wait, 120)
            return PLAYS
        return "Hello!"

    with Library(home, model=ScriptedModel(script)) as library:
        library.ask(f"I live in Oslo. {CELLO}")
        assert hangs.wait(60) and library.ask("Hello").answer == "Hello!"
    with Library(home) as library:
        assert library.status().waiting_extractions == 1
    released.set()


def test_a_message_that_is_forgotten_during_its_reading_leaves_no_fact(home):
    def script(request):
        memory.forget(memory.list()[0].id)
        return PLAYS

    with Memory(home, model=ScriptedModel(script)) as memory:
        memory.add_messages([line(CELLO)])
        memory.extract()
        assert memory.list(all=True) == [] and files_holding(home, "cello") == []


def test_nothing_is_queued_without_a_model_or_against_the_wish(home, memory):
    assert memory.add_messages([line(CELLO)]).queued == 0
    with Memory(home, model=ScriptedModel([])) as reading:
        assert [reading.add_messages([line(CELLO)], extract=wish).queued for wish in (False, True)] == [0, 1]


def test_a_call_to_a_local_model_gives_way_to_a_question(home):
    began, dropped = threading.Event(), threading.Event()

    async def script(request):
        if request.purpose == "turn":
            return "Hello!" if await asyncio.to_thread(dropped.wait, 60) else "Too late."
        if not began.is_set():
            began.set()
            try:
                await asyncio.sleep(120)
            finally:
                dropped.set()
        return PLAYS

    model = ScriptedModel(script)
    model.local = True
    with Library(home, model=model) as library:
        library.ask(f"I live in Oslo. {CELLO}")
        assert began.wait(60) and library.ask("Hello").answer == "Hello!"
    with Memory(home) as memory:
        assert len(facts(memory)) == 2
