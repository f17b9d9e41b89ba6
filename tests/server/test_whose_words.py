"""Whose words a message holds, and when they were said."""

import openai
import pytest

from tests.memory.support import facts
from tests.server.support import new_key
from tests.server.test_chat_clients import asking
from tests.server.test_mcp import over_http
from wellread.store.keys import sub_user

WHERE = "Where do I live?"


@pytest.mark.parametrize("owner", [None, "ada"])
def test_a_forwarded_user_has_a_memory_of_their_own_in_each_interface(serve, memory, owner):
    key = owner and new_key(owner)
    server, kim = serve(), {"X-OpenWebUI-User-Id": "kim"}
    memory.add("I live in Oslo.", user=owner or "default")
    asking(server, key or "unused", **kim)("I live in Rome.", user="lee")
    server.http(key, **kim).post("/api/memories", json={"text": "I am allergic to tea."}).raise_for_status()
    with over_http(server, key, **kim) as agent:
        agent("remember", text="I work at Acme.")
    stated = ["I live in Rome.", "I am allergic to tea.", "I work at Acme."]
    assert facts(memory, user=sub_user(owner, "kim") if owner else "kim") == stated
    assert facts(memory, user=owner or "default") == ["I live in Oslo."]
    assert "Rome" in asking(server, key or "unused")(WHERE, user="kim")
    answer = asking(server, key or "unused", **{"X-Wellread-User": "lee"})(WHERE)
    assert "Rome" not in answer and "Oslo" not in answer


def test_an_old_chat_that_is_continued_supersedes_nothing_and_keeps_its_order(serve, memory):
    ask = asking(serve())
    ask("I moved to Lisbon.")
    old = ["I live in Lisbon, Portugal.", "Ok.", "I moved to Berlin.", "Ok.", "I work at Acme.", "Ok."]
    old += ["I work at Globex.", "Ok."]
    ask(*old, "Hello")
    assert sorted(facts(memory)) == ["I live in Lisbon.", "I work at Globex."]
    ask(*old, "I work at Initech.", "Ok.", "Hello")
    ask("I work at Umbrella.", "Ok.", "Hello")
    assert sorted(facts(memory)) == ["I live in Lisbon.", "I work at Initech."]
    assert "Berlin" not in ask(WHERE)
    ask("I moved to Rome.")
    assert sorted(facts(memory)) == ["I live in Rome.", "I work at Initech."]


def test_unseen_messages_follow_the_reply_before_them_and_nothing_later(serve, memory):
    ask = asking(serve())
    opening = "I live in Oslo. I work at Acme."
    reply = ask(opening)
    ask("I work at Globex.")
    ask(opening, reply, "I moved to Rome. I work at Initech.", "Ok.", "Hello")
    assert sorted(facts(memory)) == ["I live in Rome.", "I work at Globex."]


def speaking(server, **headers):
    create = server.openai().chat.completions.create

    def ask(*turns, **options):
        messages = [{"role": "user", "name": name, "content": text} for name, text in turns]
        return create(model="wellread", messages=messages, extra_headers=headers, **options)

    return ask


def by_subject(memory, user="default"):
    return sorted((each.subject, each.text) for each in memory.list(kind="semantic", user=user))


def test_in_a_group_chat_each_statement_is_about_its_speaker(serve, memory):
    ask = speaking(serve())
    ask(("Bob", "I live in Rome."), ("Ada", "I live in Oslo."), ("Cy", "I live in Bern."), user="ada")
    homes = [("Bob", "I live in Rome."), ("Cy", "I live in Bern."), ("user", "I live in Oslo.")]
    assert by_subject(memory, "ada") == homes
    ask(("Bob", "I am allergic to tea."), ("Cy", "I am allergic to soy."))
    assert by_subject(memory) == [("Bob", "I am allergic to tea."), ("Cy", "I am allergic to soy.")]
    with pytest.raises(openai.BadRequestError, match="name"):
        ask((["Bob"], "Hello"))


def test_one_name_throughout_is_the_users_until_another_speaks(serve, memory):
    server = serve()
    speaking(server)(("Ada_L", "I am allergic to tea."), ("Ada_L", "I am allergic to soy."))
    ask = speaking(server, **{"X-Thread-Id": "t"})
    for turn in (("Ada_L", "I live in Oslo."), ("Bob", "I live in Rome."), ("Cy", "I live in Rome.")):
        ask(turn)
    ask(("Cy", "I am allergic to fish."))
    assert by_subject(memory) == [
        ("Bob", "I live in Rome."),
        ("Cy", "I am allergic to fish."),
        ("Cy", "I live in Rome."),
        *(("user", text) for text in ("I am allergic to soy.", "I am allergic to tea.", "I live in Oslo.")),
    ]


def test_what_an_agent_asks_over_mcp_is_not_remembered(serve, memory):
    with over_http(serve(), None) as agent:
        agent("remember", text="I live in Oslo.")
        for words in ("I live in Rome.", "From now on, always answer in French.", "Remember that I like tea."):
            assert "I will remember" not in agent("ask", question=words)["answer"]
        assert "Oslo" in agent("ask", question=WHERE)["answer"]
    assert [each.text for each in memory.list(all=True)] == ["I live in Oslo."]


@pytest.mark.parametrize("command", [("keys", "create", "--user"), ("users", "set")])
def test_no_key_or_role_is_given_to_a_sub_users_name(cli, command):
    result = cli.run(*command, sub_user("ada", "kim"))
    assert result.returncode == 2 and "Choose a name without it" in result.stderr
