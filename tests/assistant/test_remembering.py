"""`ask` and memory."""

import datetime

import pytest

from tests.memory.support import all_of, facts, line
from tests.support import NOTES
from wellread import Library, OutageError, Runs, UsageError


def test_it_answers_from_memory_with_no_documents_and_no_model(library, memory):
    assert library.ask("I live in Berlin and my manager is Dana.").answer.startswith("I will remember")
    library.ask("I moved to Lisbon.")
    answer = library.ask("Where do I live?")
    (citation,) = answer.citations
    assert answer.answered and "Lisbon" in answer.answer and "Berlin" not in str(answer) and not answer.notices
    assert (citation.path, [citation.memory]) == (None, answer.memories)
    assert [each.run for each in memory.why(citation.memory).uses] == [answer.run]
    assert "Berlin" not in str(library.ask("Who is my manager?").citations)
    assert [len(each.evidence) for each in memory.list(kind="semantic")] == [1, 1]  # being recalled adds nothing


@pytest.mark.parametrize("question", ["Where does my sister live?", "Who is my dentist?", "Where does Tom live?"])
def test_a_near_miss_is_declined(library, question):
    library.ask("I live in Berlin and my manager is Dana.")
    assert not library.ask(question).answered


def test_a_statement_that_gives_no_fact_can_be_quoted(library):
    assert library.ask("The router is behind the sofa.", thread="t").answer.startswith("Noted")
    assert "behind the sofa" in library.ask("Where is the router?", thread="t").answer


def test_it_never_quotes_a_question_a_search_or_its_own_answer(library, memory):
    library.add_text("The retreat is in Zanzibar.", "trip.md")
    for asked in (
        "Where is the retreat?",
        "retreat location Zanzibar",
        "Is the retreat in Rome?",
        "the retreat is where",
    ):
        library.ask(asked)
    memory.add_messages([line("The retreat is in Oslo.", role="assistant")])
    library.remove("text:trip.md")
    assert not library.ask("Where is the retreat?").answered and facts(memory) == []


def test_documents_and_memory_each_answer_their_own(library):
    library.ingest(NOTES)
    library.ask("Remember that my rent at home is 900 euros.")
    assert library.ask("Who maintains the roof?").citations[0].path.endswith("lease.txt")
    assert library.ask("How much is my rent at home?").citations[0].memory


def test_a_question_about_a_time_quotes_what_was_said_then(library, memory):
    dated = {"I repainted the kitchen.": 7, "I sold the old bicycle.": 40}
    now = datetime.datetime.now()
    memory.add_messages(line(text, (now - datetime.timedelta(days)).isoformat()) for text, days in dated.items())
    assert [each.quote for each in library.ask("What did I tell you last week?").citations] == [
        "I repainted the kitchen."
    ]


def test_a_model_cites_memory_and_is_checked_against_it(assistant):
    replies = iter(["You live in Paris [1].", "You live in Lisbon [1]."])
    library, _ = assistant(lambda request: next(replies) if request.purpose == "turn" else {"facts": []})
    library.ask("I live in Lisbon.")
    answer = library.ask("Where do I live?")
    assert (answer.answer, answer.method, answer.citations[0].text) == (
        "You live in Lisbon [1].",
        "checked",
        "I live in Lisbon.",
    )


def test_while_the_model_is_down_the_rules_and_quotations_serve(assistant):
    library, _ = assistant(lambda request: OutageError("Down."))
    library.ask("My manager is Dana. What is the rent?")
    assert "Dana" in library.ask("Who is my manager?").answer


def test_a_trial_answers_both_ways_and_changes_nothing(home, assistant, memory):
    rent = "The rent is 1,850 euros a month [1]."
    library, model = assistant(lambda request: f"Hello! {rent}" if "Greet" in request.instructions else rent)
    library.ask("How much is the rent?")
    rule = memory.add("Greet the user first.", "procedural")
    before = (memory.export(), Runs(home).list(), memory.why(rule.id))
    (trial,) = library.try_rule(rule.id)
    assert (trial.without_rule.answer, trial.with_rule.answer) == (rent, f"Hello! {rent}")
    assert (memory.export(), Runs(home).list(), memory.why(rule.id)) == before
    memory.review.approve(rule.id, by="rita", scope="collection:default")
    assert library.ask("How much is the rent?", user="bob").memories == [rule.id]
    assert "Greet" in all_of(model.requests[-1])
    with Library(home) as modelless, pytest.raises(UsageError, match="none is set"):
        modelless.try_rule(rule.id)


def test_memory_can_be_switched_off(home, memory, monkeypatch):
    monkeypatch.setenv("WELLREAD_MEMORY", "false")
    with Library(home) as library:
        library.ask("I live in Oslo.")
    assert memory.list(all=True) == []


def test_a_question_about_the_past_gets_what_held_then(library, memory):
    said = {"I live in Leeds.": "2024-03-01", "I moved to Cardiff.": "2026-02-01", "I bought a kayak.": "2025-05-10"}
    memory.add_messages(line(text, at) for text, at in said.items())
    assert [each.text for each in library.ask("Where did I live in 2025?").citations] == ["I live in Leeds."]
    assert [library.ask(f"What did I buy in {month} 2025?").answered for month in ("May", "August")] == [True, False]


def test_a_relatives_fact_is_not_ones_own(library):
    library.ask("My daughter's birthday is 3 May.")
    assert [library.ask(f"When is my {whose}birthday?").answered for whose in ("", "daughter's ")] == [False, True]


def test_later_word_of_a_change_is_quoted_first(library):
    library.ask("I bank with Monzo.")
    library.ask("I closed my Monzo account and went over to Starling, where I bank now.")
    assert "Starling" in library.ask("Which bank am I with?").citations[0].quote
