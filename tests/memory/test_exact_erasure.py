"""Erasure takes all that was meant, and nothing else."""

from dataclasses import replace

import pytest

from tests.memory.support import all_of, facts, files_holding, line, remembering, texts
from tests.support import write
from wellread import Memory, Runs, ToolCall, tool

SECRET = "I live in Zanzibar."


def fact_with(memory, word, **options):
    return next(each for each in memory.list(kind="semantic", **options) if word in each.text and each.reason is None)


@tool(effects="none")
def look_up(topic: str) -> str:
    """Look something up."""
    return f"All about {topic}."


@tool(approval=True)
def book(place: str) -> str:
    """Book a trip."""
    return f"Booked {place}."


@pytest.mark.parametrize(
    ("fact", "question", "used", "word"),
    [
        (SECRET, "Suggest a beach.", "Try Nungwi, since you are on Zanzibar.", "Zanzibar"),
        ("I'm allergic to quince.", "Suggest a dessert.", "I left out anything with quinces.", "quince"),
        ("My manager is Dana Whitfield.", "Who signs this?", "Ask Whitfield.", "Whitfield"),
        ("The spare key is under the turquoise urn.", "Where is the spare key?", "Try the turquoise one.", "turquoise"),
        ("Mieszkam w Zakopanem od maja.", "Gdzie jest dentysta?", "Najbliższy jest w Zakopanem.", "Zakopanem"),
    ],
)
def test_runs_that_were_only_offered_a_fact_keep_their_work(home, memory, fact, question, used, word):
    added = memory.add(fact)
    unrelated = {
        "Where do penguins live?": "Penguins live in Antarctica.",
        "What does a manager do?": "A manager plans the work. It is a key role.",
    }
    replies = unrelated | {question: f"Happy to help. {used} Enjoy the day."}

    def script(request):
        if request.messages[-1].role == "user":
            assert word in all_of(request)
            return ToolCall("look_up", {"topic": "birds"})
        return next(reply for task, reply in replies.items() if request.messages[-3].text.endswith(task))

    agent, _ = remembering(memory, script, [look_up])
    *others, user = [agent.run(task) for task in replies]
    receipt = memory.forget(added.id)
    assert (receipt.runs, receipt.prompts, files_holding(home, word)) == ([user.id], [each.id for each in others], [])
    assert agent.runs.get(user.id).answer == "Happy to help. (erased) Enjoy the day."
    for run in others:
        assert agent.runs.get(run.id).answer == unrelated[run.task]
        assert "All about birds." in str(agent.runs.timeline(run.id))
    assert set(unrelated.values()) <= set(texts(memory.list(kind="episodic")))


def test_a_name_that_a_run_had_from_elsewhere_stays(docs, library, memory):
    library.ingest(write(docs / "trip.md", "The retreat takes place in Zanzibar."))
    added = memory.add(SECRET)
    agent, _ = remembering(
        memory, [ToolCall("search_documents", {"query": "retreat"}), "In Zanzibar."], [library.as_tool()]
    )
    run, quoted = agent.run("Where is the retreat?"), library.ask("Where does the retreat take place?")
    receipt = memory.forget(added.id)
    assert receipt.runs == [] and run.id in receipt.notices[0]
    assert agent.runs.get(run.id).answer == "In Zanzibar." and agent.runs.get(quoted.run).answer == quoted.answer


def test_a_thread_goes_on_with_its_other_turns(memory):
    replies = ["Welcome to the spice island.", "Seven.", "Done."]
    agent, model = remembering(memory, replies)
    agent.run(SECRET, thread="t")
    sum_ = agent.run("What is three plus four?", thread="t")
    memory.forget(fact_with(memory, "Zanzibar").id)
    agent.run("And now?", thread="t")
    seen = all_of(model.requests[-1])
    assert (
        agent.runs.get(sum_.id).answer == "Seven." and "Seven." in seen and "spice" not in seen and "Zanz" not in seen
    )


def test_a_waiting_call_stays_unless_it_has_the_words(home, memory):
    added = memory.add(SECRET)
    agent, _ = remembering(
        memory,
        lambda request: (
            "Done."
            if request.messages[-1].role == "tool"
            else ToolCall("book", {"place": "Oslo" if "north" in all_of(request) else "Zanzibar"})
        ),
        [book],
    )
    north, back = agent.run("Book a trip to the north."), agent.run("Book my way home.")
    memory.forget(added.id)
    assert (agent.runs.get(back.id).status, files_holding(home, "Zanzibar")) == ("cancelled", [])
    agent.runs.approve(north.id)
    assert agent.resume(north.id).status == "completed"


def test_a_message_keeps_its_other_sentences(home, library, memory):
    told = library.ask(f"{SECRET} The spare key is under the blue pot. Is it going to rain?")
    receipt = memory.forget(fact_with(memory, "Zanzibar").id)
    (message,) = memory.list(kind="episodic")
    assert message.text == "The spare key is under the blue pot. Is it going to rain?"
    assert (receipt.shortened, receipt.messages, files_holding(home, "Zanzibar")) == ([message.id], [], [])
    assert "blue pot" in library.ask("Where is the spare key?").answer
    assert Runs(home).get(told.run).task.startswith("(erased) The spare key")


@pytest.mark.parametrize(
    "said",
    [
        ["I live in Berlin.", "I live in Lisbon.", "I live in Berlin."],
        ["I live in Berlin.", "I moved to Lisbon.", "I live in Berlin, Germany."],
        ["I live in Berlin.", "I live in Lisbon."],
    ],
)
def test_forgetting_an_old_version_leaves_the_current_fact(memory, tmp_path, said):
    history = [line(text, f"2024-0{month}-01") for month, text in enumerate(said, 1)]
    memory.add_messages(history)
    current, oldest = memory.list(), memory.list(kind="semantic", all=True)[0]
    assert memory.forget(oldest.id).facts == [oldest.id]
    assert memory.list() == current and memory.add_messages(history).forgotten == 1
    exported = memory.export()
    memory.add_messages(exported, user="copy")
    assert facts(memory, user="copy") == facts(memory) != []


def test_forgetting_the_text_before_a_correction_leaves_the_correction(memory):
    old = memory.add("The boiler is serviced by Quenneville and Sons")
    new = memory.correct(old.id, "The boiler is serviced by Quenneville and Sons, every May")
    receipt = memory.forget(old.id)
    assert facts(memory) == [new.text] and receipt.notices[0].endswith(new.id)


def test_forgetting_a_mistaken_fact_brings_the_older_one_back(library, memory):
    memory.add_messages([line("I live in Oslo.", "2024-01-01"), line(SECRET, "2024-02-01")])
    receipt = memory.forget(fact_with(memory, "Zanzibar").id)
    assert [(each.form, each.text) for each in memory.list()] == [
        ("message", "I live in Oslo."),
        ("fact", "I live in Oslo."),
    ]
    assert receipt.restored == [fact_with(memory, "Oslo").id] and "Oslo" in library.ask("Where do I live?").answer


def test_forgetting_a_fact_in_the_middle_brings_nothing_back(memory):
    memory.add_messages(
        line(f"I live in {city}.", f"2024-0{n}-01") for n, city in enumerate(["Oslo", "Bern", "Rome"], 1)
    )
    assert memory.forget(fact_with(memory, "Bern", all=True).id).restored == []
    assert facts(memory) == ["I live in Rome."] and facts(memory, as_of="2024-02-15") == ["I live in Oslo."]


def test_a_dry_run_lists_what_then_goes_and_changes_nothing(home, library, memory):
    library.ask("I live in Oslo.")
    library.ask(f"{SECRET} The spare key is under the blue pot.")
    asked = library.ask("Where do I live?")
    name, before = fact_with(memory, "Zanzibar").id, memory.export()
    plan = memory.forget(name, dry_run=True)
    assert memory.export() == before and Runs(home).get(asked.run).answer == asked.answer
    assert [plan.texts[each] for each in (*plan.facts, *plan.shortened, *plan.restored)] == [
        SECRET,
        SECRET,
        "I live in Oslo.",
    ]
    assert memory.forget_user("default", dry_run=True).facts and memory.export() == before
    done = memory.forget(name)
    assert replace(done, places=[], notices=[]) == replace(plan, dry_run=False, texts={}, notices=[])


@pytest.fixture
def approved_for_the_team(library, memory):
    memory.add("The offsite is in Zanzibar", user="ada")
    fact = memory.review.approve(memory.add("The offsite is in Zanzibar", team=True, user="ada").id, by="rita")
    library.ask("From now on, answer in Swahili.", user="ada")
    rule = memory.review.approve(memory.review.waiting()[0].id, by="rita", scope="team")
    return fact, rule, library.ask("Where is the offsite?", user="bob")


@pytest.mark.parametrize("how", ["what it came from", "everything", "by name"])
def test_a_user_cannot_take_what_the_team_approved(home, memory, approved_for_the_team, how):
    fact, rule, answer = approved_for_the_team
    message = next(each for each in memory.list(user="ada", all=True) if each.role == "user")
    names = [fact.id, rule.id] if how == "by name" else [fact_with(memory, "Zanzibar", user="ada").id, message.id]
    with Memory(home, user="ada") as own:
        receipt = own.forget_user("ada") if how == "everything" else own.forget(*names)
    assert (sorted(receipt.referred), receipt.proposals) == (sorted([fact.id, rule.id]), [])
    assert [each.id for each in memory.list(user="bob") if each.scope == "team"] == [fact.id, rule.id]
    assert "Zanzibar" in answer.answer == Runs(home).get(answer.run).answer
    assert memory.why(rule.id).memory.evidence == []
    assert sorted((each.form, each.replaces) for each in memory.review.waiting()) == sorted(
        [("erasure", fact.id), ("erasure", rule.id)]
    )


def test_a_reviewer_erases_or_keeps_what_a_user_has_asked_about(home, memory, approved_for_the_team):
    fact, rule, answer = approved_for_the_team
    memory.forget_user("ada")
    requests = {each.replaces: each for each in memory.review.waiting()}
    assert [each.kind for each in requests.values()] == ["semantic", "procedural"] and memory.export(user="ada")
    memory.review.reject(requests[rule.id].id, by="rita")
    memory.review.approve(requests[fact.id].id, by="rita")
    assert [each.id for each in memory.list(user="bob") if each.scope == "team"] == [rule.id]
    assert memory.review.waiting() == [] and files_holding(home, "Zanzibar") == []
    assert Runs(home).get(answer.run).task == "Where is the offsite?"
    assert (fact.id, "erased", "rita") in [(each.proposal, each.action, each.by) for each in memory.review.log()]


def test_forgetting_a_fact_leaves_a_rule_from_the_same_message(memory):
    memory.add_messages([line(f"{SECRET} From now on, answer in French.")])
    rule = memory.review.approve(memory.review.waiting()[0].id, by="rita", scope="team")
    receipt = memory.forget(fact_with(memory, "Zanzibar").id)
    assert (receipt.proposals, receipt.referred, memory.why(rule.id).memory.status) == ([], [], "active")


def test_a_purged_file_stays_out_under_another_name_until_that_is_undone(home, docs, library):
    write(docs / "a.md", "About wombats.")
    library.ingest(write(docs / "pay.md", "The bonus for Quenneville is paid in March.").parent)
    library.remove(docs / "pay.md", purge=True)
    (docs / "pay.md").rename(docs / "old pay.md")
    assert library.ingest(docs).skipped == {"removed": 1} and files_holding(home, "Quenneville") == []
    library.remove(docs / "pay.md", undo=True)
    assert library.ingest(docs).added == 1


@pytest.mark.parametrize(
    ("fact", "argument", "trace"),
    [
        ("My phone number is 555 0193 771.", "tel:+15550193771", "550193"),
        ("My phone number is 555 0193 771.", 5550193771, "550193"),
        ("I live in Tromsø.", "https://maps.test/?q=Troms%C3%B8", "Troms%"),
    ],
)
def test_a_value_goes_from_a_call_in_which_it_is_written_another_way(home, memory, fact, argument, trace):
    added = memory.add(fact)
    agent, _ = remembering(
        memory, [ToolCall("use", {"value": argument}), "Done."], [tool(lambda value: "Fine.", name="use")]
    )
    run = agent.run("Go ahead.")
    assert files_holding(home, trace)
    assert memory.forget(added.id).runs == [run.id] and files_holding(home, trace) == []


def test_a_sentence_that_another_memory_rests_on_stays(memory):
    memory.add_messages([line(f"{SECRET} Remember for the team that the Zanzibar depot closes at four.")])
    shared = memory.review.approve(memory.review.waiting()[0].id, by="rita")
    receipt = memory.forget(fact_with(memory, "live").id)
    assert (receipt.messages, receipt.referred) == ([], []) and memory.why(shared.id).memory.evidence
    assert memory.why(receipt.shortened[0]).memory.text.startswith("Remember") and "are kept" in receipt.notices[0]
