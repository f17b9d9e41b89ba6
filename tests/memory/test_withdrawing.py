"""Messages that were edited away."""

from tests.memory.support import facts, files_holding, line
from tests.stores import fresh_store, only
from wellread import Memory, ScriptedModel
from wellread.memory.facts import choose_versions


def choose(memory, kept=(), replaced=(), coming=""):
    store = memory._store()
    kept, replaced = ([each["id"] for each in lines] for lines in (kept, replaced))
    return choose_versions(store, store.open("default"), kept, replaced, coming)


def test_a_fact_never_held_and_takes_its_old_place_when_it_returns(memory, tmp_path):
    rome = line("I moved to Rome.", "2025-02-01")
    memory.add_messages([line("I live in Oslo.", "2025-01-01"), rome])
    assert choose(memory, replaced=[rome]) == 1
    assert facts(memory) == facts(memory, as_of="2025-02-15") == ["I live in Oslo."]
    with fresh_store() as store, only(store), Memory(tmp_path / "other") as other:
        other.add_messages(memory.export())
        assert facts(other) == ["I live in Oslo."] and "Rome" not in str(other.list())
    memory.add_messages([line("I moved to Paris.", "2025-03-01")])
    choose(memory, kept=[rome])
    assert [facts(memory, as_of=f"2025-0{month}-15") for month in (1, 2, 3)] == [
        [f"I live in {city}."] for city in ("Oslo", "Rome", "Paris")
    ]
    assert "Rome" not in str(memory.list()) and len(memory.list(kind="semantic", all=True)) == 3


def test_a_fact_stays_while_anything_else_bears_it_out(memory, home):
    first, second = line("I live in Zanzibar. Wher is it?"), line("I live in Zanzibar. Where is it?")
    memory.add_messages([first])
    assert choose(memory, replaced=[first], coming=second["content"]) == 0
    memory.add_messages([second])
    assert [each.text for each in memory.list()] == ["I live in Zanzibar.", second["content"]]
    assert choose(memory, replaced=[first, second]) == 1 and memory.list() == []
    memory.forget(memory.list(kind="semantic", all=True)[0].id)
    assert files_holding(home, "Zanzibar") == []


def test_a_model_finds_no_fact_in_a_message_that_was_edited_away(home):
    found = {"quote": "my evenings all go to the cello", "fact": "My evenings go to the cello.", "replaces": 0}
    said = line("These days my evenings all go to the cello.")

    def edited_meanwhile(request):
        choose(memory, replaced=[said])
        return {"facts": [found], "instructions": []}

    with Memory(home, model=ScriptedModel(edited_meanwhile)) as memory:
        memory.add_messages([said])
        assert memory.extract().read == 1 and facts(memory, all=True) == []
