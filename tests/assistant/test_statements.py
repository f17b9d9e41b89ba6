"""With no model, `ask` answers from the user's own words."""

import pytest

from tests.memory.support import facts, files_holding, line, texts
from tests.support import NOTES
from wellread import Library


def say(library, *messages, thread=None):
    return [library.ask(each, thread=thread) for each in messages][-1]


def quotes(answer):
    return [each.quote for each in answer.citations]


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("The offsite budget is 30k.", "Correction, the budget is 22k, not 30k.", "What's the offsite budget?"),
        ("I'm Noor, a vet based in Tartu.", "We finally moved to Narva last month.", "Where do I live?"),
        ("I drive a Mazda 3.", "Sold the Mazda and picked up a Kona.", "What car do I drive?"),
        ("I work at Brightwater.", "I left Brightwater in May.", "Where do I work?"),
    ],
)
def test_the_latest_statement_comes_first(library, old, new, question):
    say(library, old, "We've got a collie called Fly.", new)
    answer = library.ask(question)
    assert answer.answered and quotes(answer)[0] == new and "collie" not in answer.answer


def test_a_message_comes_with_its_correction_and_its_other_sentences_without(library):
    say(library, "I live in Graz. I have three kids.", "Sorry, I meant Linz.", thread="t")
    assert quotes(library.ask("Where do I live?")) == ["Sorry, I meant Linz.", "I live in Graz."]
    assert "Graz" not in (answer := library.ask("How many kids do I have?").answer) and "three" in answer


def test_what_was_said_of_someone_else_is_no_answer_about_the_user(library):
    say(library, "My cousin Mira is allergic to eggs and lives in Split.", "My husband works at Orlo Bank.")
    for question in ("What am I allergic to?", "Where do I live?", "Where do I work?"):
        answer = library.ask(question)
        assert not answer.answered and not answer.citations, question
    assert "Split" in library.ask("Where does Mira live?").answer
    assert not library.ask("What is Anna allergic to?").citations


def test_the_users_own_is_no_answer_about_someone_else(library):
    say(library, "My sister lives in Graz.", "My phone number is 555 0100.", "I live in Leeds.")
    say(library, "I adopted a greyhound, we named her Pixel.", "I'm travelling to London next week.")
    for question in ("What is my wife's phone number?", "What's my cat called?"):
        assert not library.ask(question).citations, question
    assert quotes(library.ask("Where does my sister live?")) == ["My sister lives in Graz."]
    assert quotes(library.ask("Where do I live?")) == ["I live in Leeds."]


def test_a_correction_needs_no_thread_and_can_be_corrected_in_turn(library, memory):
    say(library, "The team lunch is on Monday.", "Sorry, I meant Wednesday.")
    answer = library.ask("When is the team lunch?")
    assert "Wednesday" in quotes(answer)[0]
    memory.correct(answer.citations[0].memory, "Friday")
    assert "Friday" in quotes(library.ask("When is the team lunch?"))[0]


def test_memory_does_not_displace_a_documents_answer(library):
    library.ingest(NOTES)
    say(library, "I need the rent for the shop", "I worry about the rent every month.")
    assert "1,850" in library.ask("I'm doing the books. How much is the rent?").answer


def test_the_last_statement_is_forgotten_without_being_named(library, memory):
    say(library, "I keep bees.", "I owe Quillon a favour.", "Forget what I just told you", "yes", thread="t")
    assert texts(memory.list(statements=True)) == ["I keep bees."]
    assert "--all" in library.ask("Forget everything about me").answer


def test_a_move_to_a_program_is_no_new_home(library, memory):
    say(library, "I live in Graz.", "I moved to Figma")
    assert facts(memory) == ["I live in Graz."] == quotes(library.ask("Where do I live?"))


def test_it_answers_in_another_language(home):
    with Library(home, preset="multilingual") as library:
        say(library, "Ich wohne in Trier.", "Meine Schwester arbeitet bei Bosch.", "Wir sind jetzt nach Ulm gezogen.")
        assert "Ulm" in quotes(library.ask("Wo wohne ich?"))[0]
        assert not library.ask("Wo arbeite ich?").answered


def test_a_guess_says_so_and_is_no_answer(library, monkeypatch):
    monkeypatch.setattr("wellread.assistant.remembering.SURE", 1.0)
    library.ask("We've got a collie called Fly.")
    answer = library.ask("What's my dog called?")
    assert answer.answer.startswith("This may be what you mean") and "Fly" in answer.answer and not answer.answered


def test_a_statement_is_acknowledged_and_one_that_the_documents_bear_on_gets_them_too(library):
    library.ingest(NOTES)
    assert library.ask("Who maintains the roof?", thread="t").answered
    for thread in (None, "t"):
        assert library.ask("Sold my old kayak yesterday.", thread=thread).answer == "Noted."
    answer = library.ask("The landlord maintains the roof.")
    assert answer.answer.startswith("Noted.") and answer.citations[0].path.endswith("lease.txt")


def test_the_value_before_the_one_that_is_named_is_given_too(library):
    say(library, "My manager is Dana.", "My manager is Tom.")
    assert quotes(library.ask("Who was my manager before Tom?")) == ["My manager is Tom.", "My manager is Dana."]
    assert "Dana" not in library.ask("Who is my manager?").answer


def test_all_that_is_known_is_given_or_counted(library, memory, monkeypatch):
    allergies = [f"I'm badly allergic to {each}." for each in ("sesame", "latex", "penicillin")]
    memory.add_messages(map(line, [*allergies, *(f"I planted {n} tulips in bed {n}." for n in range(20))]))
    assert len(library.ask("What do you know about me?").citations) == 23
    monkeypatch.setattr("wellread.assistant.memory_replies.MOST_LISTED", 5)
    answer = library.ask("What do you remember about me?")
    assert set(allergies) <= set(quotes(answer)) and "And 18 more." in answer.answer


@pytest.mark.parametrize("thread", ["t", None])
def test_forgetting_in_the_chat_takes_one_yes_and_only_that_sentence(home, library, memory, thread):
    say(library, "My phone number is 555 0100.", "My phone number is 555 0199.")
    say(
        library,
        "You can ring my mobile number 555 0142 any time. I keep two goats.",
        "I keep bees. My locker is Quillon7.",
    )
    assert "555 0199" in library.ask("What's my phone number?").answer
    assert "555 0199" in library.ask("Forget my phone number", thread=thread).answer and facts(memory)
    done = library.ask("Yes please", thread=thread)
    assert (done.answer, done.notices) == ("It is erased.", [])
    assert facts(memory, all=True) == [] and files_holding(home, "5 0199") == files_holding(home, "5 0100") == []
    say(library, "Forget my locker", "yes", thread=thread)
    assert files_holding(home, "Quillon") == [] and "I keep bees." in texts(memory.list(statements=True))


def test_nothing_is_erased_without_a_yes_in_the_very_next_message(library, memory):
    say(library, "I live in Leeds.")
    assert say(library, "Forget where I live", "No", thread="a").answer == "Nothing was erased."
    say(library, "Forget where I live", "What is the rent?", "yes", thread="b")
    library.ask("Forget where I live", thread="c")
    library.ask("yes", thread="c", user="bob")
    library.ask("yes", thread="b")
    assert "nothing was erased" in library.ask("Forget my blood type").answer
    assert facts(memory) == ["I live in Leeds."]
