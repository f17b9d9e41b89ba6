"""Chat clients that name their users, send no history, or send a very long one."""

import openai
import pytest

from tests.memory.support import facts
from tests.server.support import RENT, new_key, said
from tests.support import NOTES
from wellread import Runs
from wellread.server.chat.requests import MOST_MESSAGES
from wellread.store.keys import sub_user


def asking(server, key="unused", model="wellread", **headers):
    create = server.openai(key).chat.completions.create

    def ask(*texts, **options):
        completion = create(model=model, messages=said(*texts), extra_headers=headers, **options)
        return completion.choices[0].message.content

    return ask


def test_a_client_that_sends_only_the_last_message_keeps_its_facts_and_its_conversation(serve, memory, shop):
    server = serve("--agent", shop)
    ask = asking(server, **{"X-OpenWebUI-Chat-Id": "c"})
    stated = ["I live in Oslo.", "I am allergic to tea.", "I work at Acme."]
    assert not any("no longer counts" in ask(text) for text in stated) and "Oslo" in ask("Where do I live?")
    ask("I am allergic to soy.", ask("I am allergic to soy."), "I am allergic to fish.")
    ask("I am allergic to mead.")
    assert facts(memory) == [*stated, "I am allergic to soy.", "I am allergic to fish.", "I am allergic to mead."]

    heard = asking(server, model="shop", **{"X-OpenWebUI-Chat-Id": "d"})
    assert [heard(text) for text in "abb"] == ["Heard: a", *["Heard: a | Heard: a | b"] * 2]
    heard = asking(server, model="shop", **{"X-OpenWebUI-Chat-Id": "e"})
    heard("a", heard("a"), "b")
    assert heard("c") == "Heard: c"  # this client does send histories


def test_a_trimmed_history_is_no_edit(serve, memory):
    ask = asking(serve(), **{"X-OpenWebUI-Chat-Id": "c"})
    window = []
    for text in ("Hello", "I am allergic to tea.", "Hello", "I am allergic to soy."):
        window = [text, ask(*window, text)]
    assert facts(memory) == ["I am allergic to tea.", "I am allergic to soy."]


def test_with_no_keys_the_request_names_its_user(serve, memory, shop):
    server = serve("--agent", shop)
    ask = asking(server)
    ask("I live in Oslo.", user="ada")
    assert "Oslo" in ask("Where do I live?", safety_identifier="ada")
    assert "Oslo" in asking(server, **{"X-OpenWebUI-User-Id": "ada"})("Where do I live?")
    assert "Oslo" not in ask("Where do I live?", user="bob") + ask("Where do I live?")
    assert facts(memory, user="ada") == ["I live in Oslo."]
    cited = server.openai().chat.completions.create(model="wellread", messages=said("Where do I live?"), user="ada")
    assert "Oslo" in server.http().get(cited.citations[0]["url"]).text
    with pytest.raises(openai.BadRequestError, match="user must be a text"):
        ask("Hello", user=["ada"])

    heard = asking(server, model="shop", **{"X-Thread-Id": "t"})
    assert [heard("a", user="ada"), heard("b", user="bob")] == ["Heard: a", "Heard: b"]
    waiting = server.openai().chat.completions.create(model="shop", messages=said("order"), user="ada")
    assert server.http().get(f"/runs/{waiting.run}").status_code == 200
    assert server.http().post(f"/api/runs/{waiting.run}/approve").json()["answer"] == "Ordered soup."


def test_a_front_end_names_any_user_and_another_key_only_its_own(serve, memory, shop):
    keys = {"ada": new_key("ada"), "bob": new_key("bob"), "front": new_key("webui", forwards=True)}
    server = serve("--agent", shop)
    ada, bob, front = (asking(server, key) for key in keys.values())
    ada("I live in Oslo.")
    ada("I live in Rome.", user="kim")
    assert facts(memory, user=sub_user("ada", "kim")) == ["I live in Rome."]
    assert "Rome" in ada("Where do I live?", user="kim") and "Oslo" in ada("Where do I live?", user="ada")
    assert "Oslo" in front("Where do I live?", user="ada")
    by_header = asking(server, keys["front"], **{"X-Wellread-User": "bob"})
    others = [ada("Where do I live?", user="lee"), by_header("Where do I live?", user="ada")]
    others += [ask("Where do I live?", user=name) for ask in (bob, front) for name in ("kim", sub_user("ada", "kim"))]
    others += [bob("Where do I live?", user=name) for name in ("ada", "../ada", "ada\n", "a" * 300)]
    assert not any(city in each for each in others for city in ("Oslo", "Rome"))

    def link(key, user):
        asked = server.openai(keys[key]).chat.completions.create
        return asked(model="wellread", messages=said("Where do I live?"), user=user).citations[0]["url"]

    own, forwarded = link("ada", "kim"), link("front", "ada")
    assert ["Rome" in server.http(key).get(own).text for key in (keys["ada"], keys["bob"], None)] == [
        True,
        False,
        False,
    ]
    assert "Oslo" in server.http().get(forwarded).text

    run = server.openai(keys["ada"]).chat.completions.create(model="shop", messages=said("order"), user="kim").run
    assert server.http(keys["bob"]).post(f"/api/runs/{run}/approve").status_code == 404
    assert server.http(keys["ada"]).post(f"/api/runs/{run}/approve").json()["answer"] == "Ordered soup."


def test_a_keys_budget_and_rules_bind_all_its_users(served, serve, library, memory):
    library.ingest(NOTES)
    model, key = served(lambda body: RENT), new_key("ada")
    memory.review.approve(memory.add("Always answer briefly.", "procedural", user="ada").id, by="rita")
    server = serve(user_monthly_tokens=10)
    ask = asking(server, key)
    ask("How much is the rent?", user="kim")
    assert "Always answer briefly." in str(model.requests)
    with pytest.raises(openai.RateLimitError, match="budget of ada"):
        ask("How much is the rent?", user="lee")
    assert [each["user"] for each in server.http(key).get("/api/usage").json()["spending"]] == [sub_user("ada", "kim")]


def test_a_keys_users_share_its_rate_limit(serve):
    key = new_key("ada")
    post, statuses = serve(rate_limit=2).http(key).post, []
    for name in "abcd":
        body = {"model": "wellread", "messages": said("Name it"), "user": name}
        statuses.append(post("/v1/chat/completions", json=body, headers={"X-Wellread-Task": "title"}).status_code)
    assert statuses[0] == 200 and 429 in statuses


def test_a_resent_history_is_limited_and_no_model_reads_it_for_memory(served, serve, library, memory, home):
    library.ingest(NOTES)
    model = served(lambda body: RENT)
    ask = asking(serve(window=4096))
    with pytest.raises(openai.BadRequestError, match="the limit is 2,000"):
        ask(*["I am allergic to tea."] * (MOST_MESSAGES + 1))
    assert Runs(home).list() == []
    history = [text for n in range(30) for text in (f"I saw {n} herons by the river on my walk.", "How nice. " * 200)]
    answer = ask("I live in Oslo.", "Fine.", *history, "How much is the rent?")
    assert RENT in answer and "only the latest" in answer
    assert facts(memory) == ["I live in Oslo."] and not any(
        each["queued"] for each in memory.export() if "queued" in each
    )
    assert len(model.requests) == 1
