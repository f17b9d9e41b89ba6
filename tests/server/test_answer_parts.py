"""Tables, computed results and unsupported sentences of the assistant and of an agent that cites, at each door."""

# ruff: noqa: F811  the fixtures are imported
import json
import secrets
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.citing import ANSWER, QUERY, QUESTION, UNBACKED, citing_agent, script
from tests.server.browser import chromium, visit  # noqa: F401
from tests.server.support import Server, new_key, said
from tests.server.test_mcp import over_http
from tests.server.test_pages_in_a_browser import PHONE, ask
from tests.standin import StandIn
from tests.stores import fresh_store, only
from tests.support import write
from wellread import Citation, Library
from wellread.agent.runs import Runs
from wellread.agent.state import fold
from wellread.server.citations import MOST_FILES, fields_of
from wellread.store.runs import events


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("citing")
    with fresh_store() as store, StandIn(script) as model:
        store |= {"WELLREAD_MODEL": "openai:any", "WELLREAD_BASE_URL": model.url, "WELLREAD_WINDOW": "16000"}
        with only(store := store | {"WELLREAD_HOME": folder / "home"}), Library() as library:
            library.ingest(write(folder / "other.txt", "The canteen opens at noon."))
            server = Server("--agent", citing_agent(library, folder), rate_limit=10_000)
        with closing(server):
            yield server, store, folder


@pytest.fixture
def site(started):
    server, store, folder = started
    with only(store):
        key = new_key(f"user-{secrets.token_hex(3)}")
        yield SimpleNamespace(server=server, url=server.url, key=key, folder=folder, client=server.openai(key))


@pytest.mark.parametrize("model", ["money", "clerk"])
def test_a_chat_client_gets_them_as_fields_and_in_the_text(site, model):
    reply = site.client.chat.completions.create(model=model, messages=said(QUESTION))
    chunks = list(site.client.chat.completions.create(model=model, messages=said(QUESTION), stream=True))
    response = site.client.responses.create(model=model, input=QUESTION)
    stored = site.client.responses.retrieve(response.id)
    for text, fields in [
        (reply.choices[0].message.content, reply),
        ("".join(each.choices[0].delta.content or "" for each in chunks), chunks[-1]),
        (response.output_text, response),
        (stored.output_text, stored),
    ]:
        answer, _, footer = text.partition("\n\n---\n")
        assert answer == ANSWER and footer.startswith(f"> **Not found in the sources:**\n> - {UNBACKED}\n\n- [1] ")
        assert QUERY in footer and "| north | 30 |" in footer and str(site.folder) not in text
        assert (fields.answered, fields.unsupported) == (True, [UNBACKED])
        assert [(each["label"], each["query"]) for each in fields.citations] == [("Computed from costs.csv", QUERY)]
    assert len(response.output[0].content[0].annotations) == 2


@pytest.mark.parametrize("opening", [QUESTION, "Another server was asked this."])
@pytest.mark.parametrize("is_rewrapped", [False, True])
def test_unsupported_sentences_do_not_come_back_with_the_history(site, opening, is_rewrapped):
    first = site.client.chat.completions.create(model="clerk", messages=said(QUESTION))
    text = first.choices[0].message.content
    resent = said(opening, " ".join(text.split()) if is_rewrapped else text, QUESTION)
    second = site.client.chat.completions.create(model="clerk", messages=resent)
    assert (second.thread == first.thread) == (opening == QUESTION)
    with Runs() as runs, runs.store.database.reading() as connection:
        row = runs.store.row(connection, second.run)
        earlier = str(fold(events(connection, row.id), runs.store.past(connection, row)).past.exchanges)
    assert "north" in earlier and "Zebulon" not in earlier


def test_rest_has_them_also_for_an_agent_that_is_not_served(site, cli):
    http = site.server.http(new_key("default"))
    served = http.post("/api/runs", json={"task": QUESTION, "model": "clerk"}).json()
    other = write(site.folder / "unserved.py", (site.folder / "clerk.py").read_text().replace('"clerk"', '"other"'))
    for run in (served, http.get(f"/api/runs/{cli.json('run', QUESTION, '--agent', other)['run']}").json()):
        assert (run["answer"], run["unsupported"]) == (ANSWER, [UNBACKED])
        assert QUERY in http.get(run["citations"][0]["url"]).text


def test_an_mcp_client_gets_them_as_fields(site):
    with over_http(site.server, site.key) as call:
        answer = call("ask", question=QUESTION, collection="money")
    assert (answer["answer"], answer["unsupported"]) == (ANSWER, [UNBACKED])
    (cited,) = answer["citations"]
    assert (cited["query"], cited["files"], cited["memory"]) == (QUERY, [cited["path"]], None)
    assert "| north | 30 |" in cited["result"]


def test_an_agent_is_only_for_keys_that_may_read_its_collection(site):
    for collections, status in ((["default"], 404), (["money"], 201)):
        http = site.server.http(new_key("narrow", collections=collections))
        assert ("clerk" in [each["id"] for each in http.get("/v1/models").json()["data"]]) == (status == 201)
        assert http.post("/api/runs", json={"task": QUESTION, "model": "clerk"}).status_code == status


def test_a_front_ends_link_shows_the_result_while_its_files_are_there(site):
    client = site.server.openai(new_key("webui", forwards=True))
    (cited,) = client.chat.completions.create(model="clerk", messages=said(QUESTION), user="kim").citations
    page = site.server.http().get(cited["url"]).text
    assert "<li>costs.csv</li>" in page and "<td>north</td>" in page and str(site.folder) not in page
    with Library() as library:
        library.remove(cited["path"], collection="money")
        library.remove(cited["path"], collection="money", undo=True)
        library.ingest(cited["path"], collection="money")
    assert site.server.http().get(cited["url"]).status_code == 404


@pytest.mark.parametrize(("count", "named"), [(0, "the collection"), (5000, "5,000 files")])
def test_a_listing_of_no_file_or_of_thousands_is_small_and_no_memory(count, named):
    files = [f"/{n}.txt" for n in range(count)]
    place = {"path": next(iter(files), None), "heading": [], "page": None, "sheet": None, "lines": None}
    fields = fields_of(Citation(**place, text="", n=1, quote="", quote_lines=None, query="All files", files=files))
    assert fields.items() >= {"label": f"Computed from {named}", "file_count": count}.items()
    assert fields["files"] == files[:MOST_FILES]


def test_the_page_is_sent_the_answer_drawn_while_it_grows(site):
    http = site.server.http(site.key, origin=site.url)
    lines = http.post("/chat/stream", data={"question": QUESTION, "model": "money"}).text.splitlines()
    html = json.loads(lines[-1])["html"]
    assert "<strong>totals</strong>" in html and '<td class="number">30 <a class="marker"' in html


def test_on_a_phone_the_table_is_whole_and_its_marker_opens_the_query(site, visit):
    page = visit(site.key, **PHONE)
    page.get_by_label("What to ask").select_option("clerk")
    ask(page, QUESTION)
    for _ in ("live", "reloaded"):
        expect(page.locator("#latest .answer td")).to_have_text(["north", "30 1", "south", "7 1"])
        expect(page.locator(".unsupported")).to_have_text(f"Not found in the sources {UNBACKED}")
        expect(page.locator(".answer")).not_to_contain_text("Zebulon")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        page.reload()
    page.get_by_label("Source 1").first.click()
    expect(page.locator("pre")).to_have_text(QUERY)
    expect(page.locator("#cited td")).to_have_text(["north", "30", "south", "7"])
    page.get_by_role("link", name="costs.csv", exact=True).click()
    expect(page.locator(".formatted")).to_contain_text("18")
