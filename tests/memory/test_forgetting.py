import pytest

from tests.memory.support import all_of, facts, files_holding, line, remembering, texts
from tests.stores import opened
from tests.support import prose, write
from wellread import Agent, Library, Memory, Reply, RunError, Runs, ScriptedModel, ToolCall, WellreadError, tool
from wellread.errors import StoreError

SECRET = "I live in Zanzibar."


def the_fact(memory, word="Zanzibar", **options):
    return next(each for each in memory.list(kind="semantic", **options) if word in each.text)


def test_no_byte_of_the_home_keeps_what_was_forgotten(home, monkeypatch):
    monkeypatch.setenv("WELLREAD_REPLY_CACHE", "true")

    @tool(effects="none")
    def weather(city: str) -> str:
        """Look up the weather."""
        return f"Sunny in {city}."

    def script(request):
        if request.purpose == "summary":
            return "They are in Zanzibar."
        if request.messages[-1].role == "user":
            return ToolCall("weather", {"city": "ZANZIBAR" if "Zanzibar" in all_of(request) else "Oslo"})
        return f"{request.messages[-1].text.title()} {prose(len(request.messages), 20)}"

    with Memory(home) as memory, Library(home) as library:
        memory.add_messages(line(prose(n, 3)) for n in range(150))
        library.ask(f"My manager is Dana. {SECRET}")
        memory.add_messages(
            [line("I still live in Zanzibar!", thread="i"), line("Enjoy Zanzibar.", thread="i", role="assistant")]
        )
        memory.add_messages(line(prose(n, 3)) for n in range(150, 300))
        assert "Zanzibar" in library.ask("Where do I live?").answer
        agent, model = remembering(memory, script, [weather], window=1500)
        runs = [agent.run(f"How is the weather, take {n}?", thread="t") for n in range(5)]
        fork = agent.resume(agent.runs.fork(runs[0].id, 3).id)
        Agent(model=ScriptedModel(["Zanzibar, noted."])).run(SECRET)  # an agent with no memory
        assert "summary" in [each.purpose for each in model.requests] and len(files_holding(home, "Zanzibar")) >= 2

        receipt = memory.forget(the_fact(memory).id)
        assert files_holding(home, "Zanzibar") == []
        assert (
            {*(each.id for each in runs), fork.id} <= set(receipt.runs) and receipt.cached_replies and receipt.vectors
        )
        assert (
            len(receipt.facts) == 1
            and receipt.episodes
            and any("wellread.db" in each or "PostgreSQL" in each for each in receipt.places)
        )
        assert facts(memory) == ["My manager is Dana."] and len(memory.search(prose(7, 3), 20)) == 20

        assert agent.run("And tomorrow?", thread="t").status == "completed"  # this process had the thread cached
        assert all(each.text for each in model.requests[-2].messages if not each.calls)
        assert files_holding(home, "Zanzibar") == []
        assert [step.kind for step in agent.runs.timeline(runs[0].id)][-1] == "ended"


def test_forgotten_words_do_not_return_unless_they_are_said_anew(memory, library):
    history = [
        line(SECRET, "2024-01-01", thread="t"),
        line("Zanzibar!", "2024-01-01", thread="t", role="assistant"),
        line("Yes."),
    ]
    memory.add_messages(history)
    exported = memory.export()
    memory.forget(the_fact(memory).id)
    resent = [line(f"Hello. {SECRET.lower()}"), line("I now live in Zanzibar.", "2024-02-01")]
    report = memory.add_messages([*history, *resent])
    assert (report.imported, report.forgotten, report.unchanged) == (0, 4, 1)
    assert memory.add_messages(exported).imported == 0 and texts(memory.list(all=True)) == ["Yes."]
    assert memory.add_messages(history, user="bob").imported == 3
    library.ask(SECRET)
    assert facts(memory) == [SECRET]


def test_forgetting_a_message_takes_its_facts_and_rules(home, memory):
    memory.add_messages([line(f"{SECRET} From now on, answer in Swahili.")])
    rule = memory.review.edit(memory.review.waiting()[0].id, "Answer in formal Swahili.", by="sam")
    memory.review.approve(rule.id, by="rita", note="Swahili is fine")
    receipt = memory.forget(memory.list(kind="episodic", all=True)[0].id)
    assert memory.list(all=True) == [] and len(receipt.proposals) == 2 and "was active" in receipt.notices[0]
    assert files_holding(home, "Swahili") == files_holding(home, "Zanzibar") == []
    assert [each.action for each in memory.review.log()][-2:] == ["erased", "erased"]


def test_the_receipt_names_other_mentions(memory):
    memory.add_messages([line(SECRET), line("Is Zanzibar hot?")])
    assert memory.forget(the_fact(memory).id).notices[0].endswith(memory.list()[0].id)


def test_a_team_fact_is_erased_from_other_users_runs(home, memory, library):
    fact = memory.review.approve(memory.add("The offsite is in Zanzibar", team=True, user="ada").id, by="rita")
    answer = library.ask("Where is the offsite?", user="bob")
    assert memory.forget(fact.id).runs == [answer.run] and files_holding(home, "Zanzibar") == []


def test_forgetting_a_user_leaves_the_others(home, memory, library):
    library.ask(SECRET, user="ada")
    library.ask("Always mention Timbuktu.", user="ada")
    Agent(model=ScriptedModel(["Hi."])).run("Greetings from Kilimanjaro", user="ada")
    library.ask("I live in Oslo.", user="bob")
    receipt = memory.forget_user("ada")
    assert len(receipt.runs) == 3 and memory.list(user="ada", all=True) == [] and Runs(home).list(user="ada") == []
    assert [files_holding(home, word) for word in ("Zanzibar", "Timbuktu", "Kilimanjaro")] == [[], [], []]
    assert "Oslo" in library.ask("Where do I live?", user="bob").answer
    assert not library.ask("Where do I live?", user="ada").answered


def test_a_live_run_cannot_write_the_words_back(home, memory):
    memory.add(SECRET)

    def script(request):
        assert "Zanzibar" in all_of(request)
        assert "is stopped" in memory.forget(the_fact(memory).id).notices[0]
        return Reply("You live in Zanzibar.")

    agent, _ = remembering(memory, script)
    with pytest.raises(RunError, match="erased"):
        agent.run("Where do I live?", id="r")
    assert agent.runs.get("r").status == "failed" and files_holding(home, "Zanzibar") == []
    assert remembering(memory, all_of)[0].resume("r").answer.endswith("(erased)\n\nWhere do I live?")


def test_an_interrupted_erasure_is_finished_by_the_next_command(home, memory, monkeypatch):
    memory.add_messages([line(SECRET)])

    def full(self):
        raise StoreError("The disk is full.")

    with opened() as database, monkeypatch.context() as patch, pytest.raises(WellreadError, match="may still be in"):
        patch.setattr(type(database), "scrub", full)
        memory.forget(the_fact(memory).id)
    assert files_holding(home, "Zanzibar")
    assert memory.list() == [] and files_holding(home, "Zanzibar") == []


def test_an_unknown_id_erases_nothing(memory):
    with pytest.raises(WellreadError, match="no memory f0"):
        memory.forget(memory.add(SECRET).id, "f0")
    assert facts(memory) == [SECRET]


@pytest.mark.parametrize("removed_before", [False, True])
def test_a_purge_does_the_same_for_a_document(home, docs, library, memory, removed_before):
    write(docs / "trip.md", "# Trip\n\nThe retreat takes place in Zanzibar.")
    for n in range(20):
        write(docs / f"{n}.md", f"{prose(n, 30)} Crate {n} is full.")
    library.ingest(docs)
    assert "Zanzibar" in library.ask("Where does the retreat take place?").answer
    script = [ToolCall("search_documents", {"query": "retreat"}), "In Zanzibar.", "Zanzibar, as I said."]
    agent, _ = remembering(memory, script, [library.as_tool()])
    agent.run("Where is the retreat?", thread="t")
    agent.run("Where?", thread="t")
    if removed_before:
        library.remove(docs / "trip.md")
    report = library.remove(docs / "trip.md", purge=True)
    assert (len(report.purged.runs), report.problems, files_holding(home, "Zanzibar")) == (3, [], [])
    assert library.ingest(docs).added == 0 and len(library.search("crate", 20)) == 20


def test_a_stock_reply_elsewhere_and_a_successor_stay_but_keep_none_of_the_words(home, memory):
    said = [(SECRET, "a"), ("I like tea.", "b")]
    for text, thread in said:
        memory.add_messages([line(text, thread=thread), line("That is good to know.", thread=thread, role="assistant")])
    old = memory.add("The parcel goes to Timbuktu")
    memory.correct(old.id, "Parcels are held here")
    memory.forget(the_fact(memory).id, old.id)
    assert texts(memory.list(kind="episodic")) == ["I like tea.", "That is good to know."]
    assert facts(memory) == ["Parcels are held here."] and files_holding(home, "Timbuktu") == []


def test_what_a_pruned_run_left_is_erased_too(home, docs, library, memory):
    library.ingest(write(docs / "pay.md", "The bonus for Quenneville is high."))
    memory.add(SECRET)
    tools = [library.as_tool()]
    remembering(memory, [ToolCall("search_documents", {"query": "bonus"}), "Quenneville's."], tools)[0].run(
        "Whose?", user="bob"
    )
    remembering(memory, [ToolCall("search_documents", {"query": "Zanzibar weather"}), "Hot."], tools)[0].run("Weather?")
    assert Runs(home).prune(0).pruned == 2 and files_holding(home, "Quenneville") and files_holding(home, "Zanzibar")
    memory.forget(the_fact(memory).id)
    library.remove(docs / "pay.md", purge=True)
    assert files_holding(home, "Quenneville") == files_holding(home, "Zanzibar") == []


@pytest.mark.parametrize("edited", [False, True])
def test_a_purge_follows_a_renamed_file(home, docs, library, edited):
    text = "The bonus for Quenneville is paid in March."
    library.ingest(write(docs / "pay.md", text).parent)
    assert library.ask("When is the bonus paid?").answered
    write((docs / "pay.md").rename(docs / "new.md"), text + " It is taxed." * edited)
    library.ingest(docs, allow_mass_delete=True)
    if not edited:
        library.remove(docs / "new.md")
    library.remove(docs / "new.md", purge=True)
    assert files_holding(home, "Quenneville") == []


def test_other_facts_of_the_same_sentence_and_longer_ones_stay(home, memory):
    memory.add_messages(
        map(
            line,
            [
                "I'm allergic to sesame and I'm allergic to quince.",
                "Note that I like tea.",
                "Note that I like tea tree shampoo.",
            ],
        )
    )
    memory.forget(the_fact(memory, "quince").id, the_fact(memory, "tea.").id)
    assert (
        facts(memory) == ["I am allergic to sesame.", "I like tea tree shampoo."]
        and files_holding(home, "quince") == []
    )
