import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.support import echoing, scripted
from tests.memory.support import files_holding, line, texts
from wellread import Reply
from wellread.redaction import redacted

KEY = "sk-" + "proj4Xq9" * 4  # built here, so that no scanner takes this file for a leak


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {} for the call", KEY),
        ("token {}", "ghp_" + "a1B2" * 9),
        ("{} is the id", "AKIA" + "A7" * 8),
        ("my password is {}.", "hunter2"),
        ("password: {}", "swordfish"),
        ("The wifi password for the office is {}", "'blue horse'"),
        ("I changed my password to {}", "Tr0ub4dor&3"),
        ("my PIN is {}", "4821"),
        ("DB_PASSWORD={}", "abc123xyz"),
        ('{{"api_key": {}}}', '"abcd1234efgh5678"'),
        ("postgres://bob:{}@db/shop", "s3cr3t"),
        ("Authorization: Bearer {}", "abc123.def456.ghi"),
        ("my passphrase is {}. Thanks", "correct horse battery staple"),
        ("my wifi password is {}", "butterfly"),
        ("my wifi password is {}", "correct horse battery staple"),
        ("My password is {}", "Xy(z789q"),
        ("My password's {}", "Xyz789q"),
        ("The password I use for email is {}.", "Abc123q"),
        ("{} is my password", "Xyz789!q"),
        ("I changed my password from {0} to {0}", "Abc123!x"),
        ("PGPASSWORD={} psql", "Xyz789q"),
        ("Moje hasło to {}", "Zima2024!"),
        ("Here: {} and more", "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_goes_and_the_rest_stays(text, secret):
    assert redacted(text.format(secret)) == text.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "The password is required",
        "What is the password policy?",
        "The spare key is under the mat",
        "How do I reset the password to default?",
        "task-management-application-2024",
        "password = os.environ['PASSWORD']",
        "See https://example.org:8080/a@b",
        "The key is 4411",
        "Is the password for jo2024@example.org in notes2024.txt hashed with sha256?",
        "My password is stored in the safe",
    ],
)
def test_talk_about_secrets_stays(text):
    assert redacted(text) == text


@given(
    st.lists(st.sampled_from(["password", " is ", ":", "x1y2z3", " ", "'", KEY, "key", "\n", "://", "@"])).map("".join)
)
def test_redacting_twice_changes_nothing_more(text):
    assert redacted(redacted(text)) == redacted(text)


def test_no_message_of_a_user_stores_a_secret(home, library, memory):
    answer = library.ask(f"My API key is {KEY} and I live in Oslo.")
    assert "not stored" in answer.notices[0] and KEY not in answer.question
    assert memory.add_messages([line("my password is zq9hunter2")]).redacted == 1
    memory.add("The router's password is zq9hunter2")
    agent, model = scripted(["One.", "Two."])
    run = agent.start("Log in with password: zq9hunter2")
    agent.runs.send(run.id, f"or with {KEY}")
    agent.runs.fork(agent.resume(run.id).id, message="The password is zq9hunter2")
    assert "[redacted]" in model.requests[0].messages[0].text
    assert files_holding(home, "zq9hunter2") == files_holding(home, "proj4Xq9") == []


def test_documents_and_tool_traffic_stay_intact(library, memory):
    library.add_text(f"The staging key is {KEY}.", "keys.md")
    assert KEY in library.ask("What is the staging key?").answer
    agent, model = scripted([Reply(calls=(echoing(KEY),)), "Done."])
    agent.run("Echo it")
    assert model.requests[1].messages[-1].text == KEY
    memory.add_messages([line(KEY, role="tool")], user="ada")
    assert texts(memory.list(user="ada")) == [KEY]
