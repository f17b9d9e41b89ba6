"""Conversations through REST and the pages' forms, with no language model."""

import secrets
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.server.support import SHOP, Server, new_key
from tests.server.test_pages import links, texts
from tests.stores import fresh_store, only
from tests.support import write
from wellread import Library
from wellread.agent.runs import Runs
from wellread.store import runs, threads
from wellread.store.runs import Event

FILES = {
    "north/rent.md": "# North rent\n\nThe rent of the north shop is **$200.00** a month, *due* on the first day.",
    "south/rent[1].txt": "The rent of the south shop is *950* euros a month, due on the last day.",
    "south/rent1.txt": "The rent of the garage is 70 euros a month, due in the middle.",
}
RENT = "How much is the rent?"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    with fresh_store() as store:
        with only(store := store | {"WELLREAD_HOME": folder / "home"}), Library() as library:
            for name, text in FILES.items():
                write(folder / "shops" / name, text)
            library.ingest(folder / "shops")
            server = Server("--agent", write(folder / "agent" / "shop.py", SHOP), rate_limit=10_000)
        with closing(server):
            yield server, store, folder


@pytest.fixture
def site(started):
    server, store, folder = started
    with only(store):
        user = f"user-{secrets.token_hex(3)}"
        http = server.http(new_key(user), origin=server.url)
        http.follow_redirects = True

        def ask(task, thread, **fields):
            return http.post("/api/runs", json={"task": task, "thread": thread, **fields}).json()

        def listed(**query):
            return http.get("/api/threads", params=query).json()["threads"]

        def remembered(kind="semantic"):
            return [each["text"] for each in http.get("/api/memories", params={"kind": kind}).json()["memories"]]

        def files_with(word):
            files = (each for each in (folder / "home").rglob("*") if each.is_file())
            return [each.name for each in files if word.lower().encode() in each.read_bytes().lower()]

        yield SimpleNamespace(**locals())


def test_all_are_listed_and_found_by_what_was_said_and_by_nothing_else(site):
    with Runs() as all_runs, all_runs.store.database.writing() as connection:
        for n, thread in enumerate(["old", *["long"] * 201, *map(str, range(40))], 1):
            payload = {"task": f'Über "{thread}" 100%', "context": {"path": "/srv/hidden"}}
            said = [Event("started", {}, payload, 1, n), Event("ended", {}, {"answer": f"Ответ{thread}"}, 2, n)]
            runs.append(
                connection,
                runs.create(connection, f"{site.user}{n}", "shop", site.user, thread, None),
                said,
                "completed",
            )
    assert [each["id"] for each in site.listed()] == [*map(str, range(39, -1, -1)), "long", "old"]
    assert [each["id"] for each in site.listed(offset=40, limit=1)] == ["long"]
    assert site.listed(query='üBER "OLD" ответ')[0]["title"] == 'Über "old" 100%'
    assert [each["excerpt"] for each in site.listed(query="ответold")] == ["Ответold"]
    assert [site.listed(query=each) for each in ("hidden", "task", "1_0", "old long")] == [[]] * 4
    assert site.http.patch("/api/threads/old", json={"title": " Spring\nplan "}).json()["title"] == "Spring plan"
    assert texts(site.http.get("/conversations?query=spring+über"), "a.lead") == ["Spring plan"]
    assert len(texts(site.http.get("/conversations?page=2"), "a.lead")) == 17
    assert site.http.patch("/api/threads/old", json={"title": "x" * 201}).status_code == 400
    assert site.server.http(new_key("other")).get("/api/threads?query=old").json()["threads"] == []
    with Runs() as all_runs:
        all_runs.prune(10_000)
    with Runs() as all_runs, all_runs.store.database.reading() as connection:
        assert site.listed() == threads.titled(connection, site.user) == []


def test_an_edit_branches_and_takes_back_its_facts_and_the_export_follows(site):
    first = site.ask("I live in Lisbon.", "a/b")
    site.ask(RENT, "a/b")
    edit = {"run": first["run"], "task": "I live in Porto."}
    assert site.http.post("/api/threads/a/b/regenerate", json=edit).status_code == 201
    assert "Lisbon" not in str(site.remembered()) and "Porto" in str(site.remembered())
    asked = site.ask("How much is the rent of the north shop?", "a/b")
    again = site.http.post("/api/threads/a/b/regenerate", json={"run": asked["run"]}).json()
    assert again["run"] != asked["run"] and again["answer"] == asked["answer"]
    exported = site.http.get("/api/threads/a/b/export")
    assert [each["is_current"] for each in exported.json()["turns"]] == [False, False, True, False, True]
    markdown = site.http.get("/conversations/export?thread=a/b&format=markdown")
    assert "- [1] rent.md, line 3" in markdown.text and "Lisbon" not in markdown.text
    assert "I-live-in-Porto.md" in markdown.headers["content-disposition"]
    assert str(site.folder) not in exported.text + markdown.text
    earlier = site.http.get(links(site.http.get("/?thread=a/b"), "[aria-label='Earlier version']")[0])
    assert texts(earlier, ".question") == ["I live in Lisbon.", RENT]
    after = exported.json()["turns"][1]["run"]
    went_on = site.http.post("/", data={"thread": "a/b", "after": after, "question": "Where do I live?"})
    assert "Lisbon" in texts(went_on, "#latest .answer")[0] and "Porto" not in str(site.remembered())


def test_an_answer_that_had_effects_is_not_regenerated(site):
    paid = site.ask("pay", "t", model="shop")
    assert site.http.post("/api/threads/t/regenerate", json={"run": paid["run"]}).status_code == 409
    assert (site.folder / "agent" / "paid").read_text() == "once\n"


def test_a_conversation_reads_only_its_sources_and_attachments(site):
    choices = site.http.get("/api/sources")
    ids = {each["name"]: each["id"] for each in choices.json()["sources"]}
    assert [*ids] == ["north", "north/rent.md", "south", "south/rent1.txt", "south/rent[1].txt"]
    assert str(site.folder) not in choices.text + site.http.get("/conversations/sources").text
    for name, cited in (("north", "**$200.00**"), ("south/rent[1].txt", "*950*")):
        thread = site.http.post("/api/threads").json()["id"]
        assert site.http.put(f"/api/threads/{thread}/sources", json={"sources": [ids[name]]}).status_code == 200
        (citation,) = site.ask(RENT, thread)["citations"]
        assert cited in citation["quote"]
        page = site.http.get(f"/?thread={thread}")
        assert texts(page, ".answer :is(strong, em)") == (["$200.00", "due"] if name == "north" else [])
    assert "70" not in site.ask("How much is the rent of the garage?", thread)["answer"]
    for path in (str(site.folder / "shops" / "north"), "north", "*"):
        assert site.http.put(f"/api/threads/{thread}/sources", json={"sources": [path]}).status_code == 404
    attached = [
        site.http.post(f"/api/threads/{thread}/documents", files={"file": (name, text)}).json()["id"]
        for name, text in (("tea.txt", b"Tea is served at four."), ("tea.txt.txt", b"Supper is served at nine."))
    ]
    assert "four" in site.ask("When is tea served?", thread)["answer"]
    assert "four" not in site.ask("When is tea served?", "another")["answer"]
    assert site.http.delete(f"/api/threads/another/documents/{attached[0]}").status_code == 404
    assert site.http.delete(f"/api/threads/{thread}/documents/{attached[0]}").status_code == 204
    page = site.http.get(f"/?thread={thread}")
    assert texts(page, ".chips a") == ["tea.txt.txt"]
    opened = site.http.get(*links(page, ".chips a"))
    assert texts(opened, "#viewer .meta") == ["attached to one conversation"]
    assert "for everyone" not in opened.text


def test_a_limit_follows_its_document_when_that_is_brought_back_or_replaced(site):
    def upload(name, hour, **query):
        file = {"file": (name, f"The ferry leaves at {hour}.".encode())}
        return site.http.post("/api/documents", files=file, params=query).json()["id"]

    thread, first = site.http.post("/api/threads").json()["id"], upload("ferry.txt", "six")
    site.http.put(f"/api/threads/{thread}/sources", json={"sources": [str(first)]})
    site.http.delete(f"/api/documents/{first}")
    assert "have been removed" in texts(site.http.get(f"/?thread={thread}"), "#place .warn")[0]
    second = upload("ferry.txt", "seven")
    assert texts(site.http.get(f"/?thread={thread}"), "#limit") == ["Only ferry.txt"]
    third = upload("ferry-2027.txt", "eight", replaces=second)
    other = upload("ferry.txt", "nine")
    (citation,) = site.ask("When does the ferry leave?", thread)["citations"]
    assert citation["quote"] == "The ferry leaves at eight."
    site.http.post("/api/documents/remove", json={"ids": [third, other]})


def test_each_suggested_question_is_answered(site):
    questions = site.http.get("/api/suggestions").json()["questions"]
    assert "What is the rent of the south shop?" in questions and len(questions) == 3
    assert all(site.ask(each, None)["citations"] for each in questions)


def test_a_chat_starts_where_there_is_something_to_ask_and_says_if_its_collection_is_gone(site):
    admin = site.server.http(new_key("root", "admin"))
    for name in ("a-empty", "b-tea", "c-jam"):
        admin.post("/api/collections", json={"name": name}).raise_for_status()
    for name in ("b-tea", "c-jam"):
        admin.post(
            f"/api/documents?collection={name}", files={"file": ("a.txt", b"Tea is at four.")}
        ).raise_for_status()
    newcomer = site.server.http(new_key(site.user, collections=["a-empty", "b-tea", "c-jam"]))
    assert texts(newcomer.get("/"), "option[selected]") == ["b-tea"]
    site.ask("When is tea?", "t", model="c-jam")
    assert texts(newcomer.get("/"), "option[selected]") == ["c-jam"]
    assert not texts(site.http.get("/?thread=t"), "#place .warn")
    for name in ("a-empty", "b-tea", "c-jam"):
        admin.delete(f"/api/collections/{name}").raise_for_status()
    assert "has been deleted" in texts(site.http.get("/?thread=t"), "#place .warn")[0]


@pytest.mark.parametrize("keeps", [False, True])
def test_deleting_leaves_no_byte_but_what_is_kept_and_harms_no_other_conversation(site, keeps, cli, tmp_path):
    city, dog, topic, file, title = marks = [
        *(("Tromsdalen", "Quixbert") if keeps else ("Zwolle", "Ziggurat")),
        *(f"{each}{keeps}" for each in ("xylo", "yarrow", "zenith")),
    ]
    site.ask(RENT, "other")
    site.ask(f"I live in {city}. What is the {topic} tariff?", "t")
    site.ask(f"The vet said that my dog {dog} needs a new diet. Who sells {topic}?", "t")
    case = site.ask(RENT, "t")
    site.ask(f"Tell me of {topic}", "t", model="shop")
    site.http.post(f"/api/runs/{case['run']}/case")
    site.http.post("/api/threads/t/documents", files={"file": (f"{file}.txt", f"The code is {file}.".encode())})
    site.http.patch("/api/threads/t", json={"title": title})
    assert city in site.ask("Where do I live?", "other")["answer"]
    assert dog in site.ask("What did the vet say about my dog?", "other")["answer"]
    learned = texts(site.http.get("/conversations/delete?thread=t"), ".learned li")
    assert len(learned) == 2 and city in learned[0] and dog in learned[1] and topic not in str(learned)
    cli.json("backup", tmp_path / "before.zip")
    assert site.http.delete("/api/threads/t", params={"keep_learned": keeps}).json()["cases"] == [case["run"]]
    for step in ("deleted", "restored"):
        assert [each["id"] for each in site.listed()] == ["other"]
        assert [each for each in marks if site.files_with(each)] == ([city, dog] if keeps else []), step
        assert sorted(site.remembered()) == (sorted(learned) if keeps else [])
        assert site.http.get("/api/threads/other").json()["runs"][0]["task"] == RENT
        if step == "deleted":
            cli.json("restore", tmp_path / "before.zip", "--replace")
    assert (dog in site.ask("What did the vet say about my dog?", "new")["answer"]) == keeps
    assert site.http.delete("/api/threads/t").status_code == 404


def test_forgetting_a_fact_reaches_a_title_that_repeats_it(site):
    site.ask("I live in Valparaiso.", "told")
    for thread, title in (("a", "Moving to Valparaiso"), ("b", "Shop rents")):
        site.ask(RENT, thread)
        site.http.patch(f"/api/threads/{thread}", json={"title": title})
    (fact,) = site.http.get("/api/memories?kind=semantic").json()["memories"]
    site.http.delete(f"/api/memories/{fact['id']}")
    assert {each["id"]: each["title"] for each in site.listed()} == {"a": RENT, "b": "Shop rents", "told": "(erased)"}
    assert not site.files_with("Valparaiso")
