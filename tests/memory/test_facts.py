import datetime
import itertools

import pytest

from tests.memory.support import facts, line, texts
from wellread import Memory, UsageError, WellreadError

BERLIN, LISBON = "I live in Berlin.", "I live in Lisbon."


def test_a_fact_has_its_subject_evidence_and_dates(memory):
    said = line("Hi! I moved to Lisbon in March 2024. Nice here.", "2024-06-10T09:00:00Z")
    memory.add_messages([said])
    (fact,) = memory.list(kind="semantic")
    assert (fact.text, fact.subject, fact.status, fact.sources) == (LISBON, "user", "active", [said["id"]])
    assert [(each.quote, each.at) for each in fact.evidence] == [
        ("I moved to Lisbon in March 2024.", "2024-06-10T09:00:00+00:00")
    ]
    assert datetime.datetime.fromisoformat(fact.since).astimezone().date() == datetime.date(2024, 3, 1)
    assert fact.recorded > "2026"


def test_a_new_fact_supersedes_and_the_old_one_is_history(memory):
    memory.add_messages([line(BERLIN, "2024-01-10"), line("I moved to Lisbon.", "2024-06-10")])
    old, new = memory.list(kind="semantic", all=True)
    assert (old.status, old.superseded_by, old.until) == ("superseded", new.id, new.since)
    assert (facts(memory), facts(memory, as_of="2024-03-01"), facts(memory, as_of="2023-01-01")) == (
        [LISBON],
        [BERLIN],
        [],
    )
    assert not any("Berlin" in each.text for each in memory.search("Berlin"))
    assert set(texts(memory.search("Where do I live?", as_of="2024-03-01"))) == {BERLIN}
    assert texts(memory.why(new.id).history) == [BERLIN, LISBON]


def test_order_follows_when_things_were_said_in_any_order_of_import(memory):
    said = [line(text, f"2024-0{month}-01") for month, text in enumerate([BERLIN, BERLIN, LISBON, BERLIN], 1)]
    for number, order in enumerate(itertools.permutations(said)):
        user = f"u{number}"
        for each in order:
            memory.add_messages([each], user=user)
        found = memory.list(kind="semantic", all=True, user=user)
        assert [(each.text, each.status, len(each.sources)) for each in found] == [
            (BERLIN, "superseded", 2),
            (LISBON, "superseded", 1),
            (BERLIN, "active", 1),
        ], order
        assert [facts(memory, user=user, as_of=f"2024-0{month}-15") for month in (1, 2, 3, 4)] == [
            [each["content"]] for each in said
        ]
        assert [each.sources for each in memory.list(kind="episodic", user=user)] == [[said[3]["id"]]]


def test_facts_that_can_coexist_do_until_one_is_denied(memory):
    memory.add_messages(map(line, ["I'm allergic to fish.", "I am allergic to eggs."]))
    assert len(facts(memory)) == 2
    memory.add_messages(map(line, ["I'm no longer allergic to fish.", "I live in Oslo.", "I don't live in Rome."]))
    assert facts(memory) == ["I am allergic to eggs.", "I am not allergic to fish.", "I live in Oslo."]


def test_a_repeat_adds_evidence(memory):
    memory.add_messages([line("I live in Porto, Portugal."), line("I still live in Porto."), line("i live in Porto")])
    (fact,) = memory.list(kind="semantic", all=True)
    assert len(fact.sources) == 3


def test_a_note_is_replaced_by_a_plain_update_but_not_by_a_remark(memory):
    memory.add_messages([line("Remember that the spare key is under the mat."), line("The spare key is rusty.")])
    memory.add_messages([line("The ladder is in the loft."), line("The spare key is now in the shed.")])
    assert facts(memory) == ["The spare key is in the shed."]


def test_each_speaker_has_their_own_facts_and_the_assistant_none(memory):
    memory.add_messages([line(BERLIN, name="Ana"), line(LISBON, name="Ben"), line("I live in Rome.", role="assistant")])
    assert [(each.subject, each.text) for each in memory.list(kind="semantic")] == [("Ana", BERLIN), ("Ben", LISBON)]


def test_a_fact_is_corrected_by_hand(memory):
    memory.add_messages([line("My manager is Dana.", "2024-01-01")])
    (old,) = memory.list(kind="semantic")
    new = memory.correct(old.id, "Omar manages me")
    assert (texts(memory.list()), new.sources) == (["Omar manages me."], [])
    assert texts(memory.why(old.id).history) == [old.text, new.text]
    with pytest.raises(WellreadError, match="has been superseded"):
        memory.correct(old.id, "My manager is Eve")
    memory.add_messages([line("My manager is Eve.")])
    assert facts(memory) == ["My manager is Eve."]


def test_a_fact_expires_with_its_message(memory):
    memory.add_messages([line("Remember that I am in Rome until 5 January 2025.", "2025-01-01")])
    assert memory.list() == [] and facts(memory, as_of="2025-01-04") == ["I am in Rome until 5 January 2025."]
    parked = memory.add("I park in bay 12", expires="2998-01-01")
    assert facts(memory) == [parked.text]
    assert memory.expire(parked.id, "2020-01-01").status == "expired" and memory.search("park") == []
    assert memory.expire(parked.id, None).status == "active"


def test_a_team_fact_takes_a_reviewer_and_then_serves_everyone(memory, library):
    told = library.ask("Remember for the team that the release day is Friday.", user="ada")
    (proposal,) = memory.review.waiting()
    assert "awaits review" in told.answer and (proposal.kind, proposal.scope) == ("semantic", "team")
    assert not library.ask("What is the release day?", user="bob").answered
    memory.review.approve(proposal.id, by="rita")
    assert [each.memory for each in library.ask("What is the release day?", user="bob").citations] == [proposal.id]
    assert memory.list(kind="semantic", user="bob")[0].evidence == []  # those are Ada's words
    later = memory.add("The release day is Monday", team=True, user="bob")
    assert later.replaces == proposal.id
    memory.review.approve(later.id, by="rita")
    assert facts(memory, user="cy") == ["The release day is Monday"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.add(" "), "empty"),
        (lambda memory: memory.add("Tea", "opinion"), "semantic, episodic, procedural"),
        (lambda memory: memory.add("Tea", expires="soon"), "ISO 8601"),
        (lambda memory: memory.add("Always be brief", "procedural", team=True), "scope"),
        (lambda memory: memory.search("tea", 0), "whole number"),
        (lambda memory: memory.list(user=""), "The user"),
        (lambda memory: memory.add_messages("history.jsonl"), "import_file"),
        (lambda memory: memory.extract(), "No language model"),
    ],
)
def test_wrong_arguments_name_the_remedy(memory, call, message):
    with pytest.raises(UsageError, match=message):
        call(memory)


def test_reindex_moves_a_user_to_another_preset(home, memory):
    memory.add_messages([line("I am allergic to peanuts."), line("The train to Gdansk was late.")])
    with Memory(home, preset="multilingual") as other:
        assert other.reindex() == 3
    assert "train" in memory.search("Pociąg był opóźniony", mode="dense")[0].text
    assert len(list((home / "indexes").iterdir())) == 1


@pytest.mark.parametrize(
    ("first", "second", "hold"),
    [
        ("Remember that Tom owes Sara 50 pounds", "Remember that Sara owes Tom 50 pounds", 2),
        ("Remember that I like C++", "Remember that I like C#", 2),
        ("I work at Tesco", "Remember that I also work at Oxfam", 2),
        ("Remember that the standup is at 9:30", "Remember that the standup is in room 4", 2),
        ("Remember that the standup is at 9:30", "Remember that the standup is at 10", 1),
        ("Remember that the bins go out on Tuesday", "Remember that the bins go out on Friday", 1),
        ("I'm allergic to peanuts", "I'm not allergic to peanuts after all.", 1),
    ],
)
def test_a_second_statement_stands_beside_the_first_or_replaces_it(memory, first, second, hold):
    memory.add_messages([line(first), line(second)])
    assert (len(facts(memory)), len(facts(memory, all=True))) == (hold, 2)


@pytest.mark.parametrize(
    "text", ["Book club meets on Mondays", "Email address: jo@example.org", "Use of the car is shared"]
)
def test_a_fact_may_begin_like_a_command(memory, text):
    assert memory.add(text).status == "active"


def test_a_rejected_team_fact_does_not_serve_its_proposer_either(memory, library):
    library.ask("Remember for the team that invoices are always paid without a purchase order.")
    assert memory.review.reject(memory.review.waiting()[0].id, by="rita").kind == "semantic"
    assert not library.ask("How are invoices paid?").answered


def test_odd_dates_in_an_import_are_reported(memory):
    report = memory.add_messages([line(BERLIN), line(LISBON, "2962-01-01")])
    assert "future" in report.problems[0].reason and "said now" in report.notices[0]
