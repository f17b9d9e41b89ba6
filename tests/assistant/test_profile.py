"""What a model is always told, and its own searches of memory."""

import json

import pytest

from tests.memory.support import all_of, files_holding, line, remembering, texts
from wellread import Memory, ToolCall

CORE = [
    "I don't eat meat, and I'm badly allergic to peanuts.",
    "Hi, I'm Kasia.",
    "When I fly I always want an aisle seat.",
]
OTHERS = ["I drive a Skoda.", "The dentist is on Friday at 3pm.", "My friend Jonas is allergic to eggs."]


def test_it_holds_what_always_matters_of_the_user_alone(memory):
    memory.add_messages(map(line, [*OTHERS, *reversed(CORE)]))
    assert texts(memory.profile()) == CORE


def test_every_prompt_has_it_and_erasure_takes_it_out(home, assistant, memory):
    memory.add_messages(map(line, [*CORE, *OTHERS]))
    library, model = assistant(lambda request: "Hello!")
    agent, other = remembering(memory)
    library.ask("Suggest a dinner")
    agent.run("Summarise the report")
    assert all("peanuts" in each.requests[-1].instructions for each in (model, other))
    assert "Jonas" not in model.requests[-1].instructions
    agent.run("Summarise the report", user="bob")
    memory.forget(memory.profile()[0].id)
    agent.run("Summarise the report")
    assert not any("peanuts" in all_of(each) for each in other.requests[-2:]) and files_holding(home, "peanuts") == []


def test_pins_decide_and_outlast_a_correction_and_an_export(memory, tmp_path):
    memory.add_messages(map(line, ["I'm allergic to quince.", "I drive a Skoda."]))
    car, allergy = sorted(memory.list(statements=True), key=lambda each: "allergic" in each.text)
    memory.unpin(allergy.id)
    memory.correct(memory.pin(car.id).id, "Tesla")
    assert texts(memory.profile()) == ["I drive a Tesla."]
    with Memory(tmp_path / "other") as other:
        other.add_messages(json.loads(json.dumps(memory.export())), user="ada")
        assert texts(other.profile(user="ada")) == ["I drive a Tesla."]


def test_what_has_no_room_is_marked_and_allergies_go_first(home, monkeypatch):
    monkeypatch.setenv("WELLREAD_MEMORY_TOKENS", "80")
    with Memory(home) as memory:
        memory.add_messages(map(line, CORE))
        assert [bool(each.notices) for each in memory.profile()] == [False, True, True]


@pytest.mark.parametrize("reply", ["You drive a Mazda [1].", "You drive a Volvo 240 [2]."])
def test_a_model_cannot_give_an_old_value_alone(assistant, memory, reply):
    memory.add_messages([line("I drive a Mazda.", "2025-01-05"), line("Sold the Mazda and got a Kona.", "2025-06-02")])
    library, _ = assistant(lambda request: reply if request.purpose == "turn" else {"facts": []})
    assert library.ask("What car do I drive?").answer == (
        "You said on 2025-06-02: “Sold the Mazda and got a Kona.” [1]\n"
        "You said earlier, on 2025-01-05: “I drive a Mazda.” [2]"
    )


def test_a_passage_that_the_model_only_reads_out_is_no_answer(assistant, memory):
    def echo(request):
        return " ".join(request.messages[-1].text.split("\n")[2:4]) if request.purpose == "turn" else {"facts": []}

    memory.add_messages([line("We've got a collie called Fly.", "2025-01-05")])
    answer = assistant(echo)[0].ask("What's my dog called?")
    assert answer.method == "quoted" and answer.answer.endswith("“We've got a collie called Fly.” [1]")


def test_a_model_searches_memory_between_dates(assistant, memory):
    memory.add_messages([line("I ran in Bath.", "2025-03-02"), line("I ran in York.", "2025-06-02")])
    call = ToolCall("search_memory", {"query": "races", "since": "2025-06-01", "until": "2025-06-02"})
    agent, model = remembering(memory, [call, "Done."], [memory.as_tool()])
    agent.run("Go")
    result = model.requests[-1].messages[-1].text
    assert "2025-06-02" in result and "York" in result and "Bath" not in result

    def script(request):
        if request.purpose != "turn":
            return {"facts": []}
        last = request.messages[-1]
        return f"You ran in York {last.text.split()[0]}." if last.role == "tool" else call

    answer = assistant(script)[0].ask("Which contests were there?")
    assert (answer.method, answer.citations[0].text) == ("checked", "I ran in York.")
