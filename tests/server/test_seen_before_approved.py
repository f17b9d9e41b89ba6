"""Edits, second clicks, stale pages and old tabs, in Chromium and over HTTP."""

# ruff: noqa: F811  the fixtures are imported
import json
import secrets

import pytest
from playwright.sync_api import expect

from tests.server.browser import Site, _script, chromium, site  # noqa: F401
from tests.server.test_pages import texts
from tests.standin import StandIn
from tests.stores import fresh_store, only
from wellread import Memory

# The task is a list of mails, which it sends one after another. Its answer says what the tool was given.
MAILER = '''
import json
from wellread import Agent, ScriptedModel, ToolCall, tool

@tool(approval=True)
def mail(to: str, cc: str | None = None) -> str:
    """Send a mail."""
    return f"To {to} and {cc}."

def script(request):
    mails = json.loads(next(each.text for each in request.messages if each.role == "user"))
    sent = [each.text.splitlines()[-1] for each in request.messages if each.role == "tool"]
    return ToolCall("mail", mails[len(sent)]) if mails[len(sent) :] else " ".join(sent)

agent = Agent(tools=[mail], model=ScriptedModel(script), name="mailer")
'''
WITH_AND_WITHOUT_SCRIPTS = pytest.mark.parametrize("scripts", [True, False])


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with fresh_store() as store, StandIn(_script) as model, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.server.browser.SHOP", MAILER)
        with only(store):
            started = Site(tmp_path_factory.mktemp("site"), model)
        yield started, store
        started.close()


@pytest.fixture
def tab(chromium, site):
    """Unlike `visit`, it expects refusals, which Chromium logs as errors."""
    contexts, faults = [], []

    def signed_in(key, path, scripts=True):
        contexts.append(chromium.new_context(base_url=site.url, java_script_enabled=scripts))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        sign_in(page, key)
        page.goto(path)
        return page

    yield signed_in
    for each in contexts:
        each.close()
    assert faults == []


def sign_in(page, key):
    page.goto("/sign-in")
    page.get_by_label("Your key").fill(key)
    press(page, "Sign in")


def press(page, name):
    """Gives the spot that was clicked."""
    button = page.get_by_role("button", name=name, exact=True)
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with page.expect_navigation():
        page.mouse.click(*spot)
    return spot


def mailing(client, *mails):
    return client.post("/api/runs", json={"model": "mailer", "task": json.dumps(mails)}).json()


def proposed(site):
    user = site.user()[0]
    return site.add(user, f"Always sign as {secrets.token_hex(4)}.", "procedural")


def as_it_stands(site, rule):
    with Memory(site.home) as memory:
        return [(each.text, each.status, each.scope) for each in memory.why(rule.id).history]


@WITH_AND_WITHOUT_SCRIPTS
def test_what_is_in_the_box_is_what_runs(site, tab, scripts):
    key = site.user()[1]
    run = mailing(site.server.http(key), {"to": "ada", "cc": "all"})["run"]
    page = tab(key, f"/runs/{run}", scripts)
    page.get_by_text("Edit the arguments").click()
    for mistake in ("", '{"cc": "all"}', '{"to": "a", "to": "b"}'):
        page.get_by_label("Arguments").fill(mistake)
        press(page, "Approve")
        expect(page.get_by_role("alert")).to_contain_text("still waits")
        expect(page.get_by_label("Arguments")).to_have_value(mistake)
    page.get_by_label("Arguments").fill('{"to": "bob"}')
    press(page, "Approve")
    expect(page.locator(".answer")).to_have_text("To bob and None.")


def test_an_edit_stays_in_its_box_when_the_page_updates(site, tab):
    key = site.user()[1]
    page = tab(key, f"/?thread={mailing(site.server.http(key), {'to': 'ada'})['thread']}")
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments").fill('{"to": "bob"}')
    page.get_by_label("Your question").fill("And then?")
    page.keyboard.press("Enter")
    expect(page.locator("#latest .question")).to_have_text("And then?")
    expect(page.get_by_label("Arguments").first).to_be_visible()
    expect(page.get_by_label("Arguments").first).to_have_value('{"to": "bob"}')


@pytest.mark.parametrize("path", ["/review", "/runs/{run}", "/?thread={thread}"])
def test_a_second_click_does_not_approve_the_next_call(site, tab, path):
    key = site.user()[1]
    api = site.server.http(key)
    run = mailing(api, {"to": "ada"}, {"to": "bob"})
    page = tab(key, path.format(**run), scripts=False)
    spot = press(page, "Approve")
    expect(page.locator(".call pre")).to_contain_text("bob")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_have_count(0)
    page.mouse.click(*spot)
    assert api.get(f"/api/runs/{run['run']}").json()["waiting"][0]["arguments"]["to"] == "bob"
    page.reload()
    page.get_by_text("Decide on this call").click()
    press(page, "Approve")
    assert api.get(f"/api/runs/{run['run']}").json()["answer"] == "To ada and None. To bob and None."


def test_a_repeated_request_does_not_decide_the_next_call(site):
    user, key = site.user()
    api = site.server.http(key)
    run = mailing(api, {"to": "ada"}, {"to": "bob", "cc": "all"})
    address, first = f"/api/runs/{run['run']}", run["waiting"][0]
    (second,) = api.post(f"{address}/approve").json()["waiting"]
    for action in ("approve", "reject"):
        for body in (None, {"call": first["call"]}, {"call": first["id"]}):
            again = api.post(f"{address}/{action}", json=body)
            assert again.status_code == 409 and f"approved by {user}" in again.text
    edited = api.post(f"{address}/approve", json={"call": second["id"], "edit": {"to": "bob"}})
    assert edited.json()["answer"] == "To ada and None. To bob and None."


@WITH_AND_WITHOUT_SCRIPTS
def test_approve_takes_the_wording_in_the_box_and_a_second_click_decides_nothing(site, tab, scripts):
    rule, following = proposed(site), proposed(site)
    page = tab(site.user("reviewer")[1], f"/review/{rule.id}", scripts)
    page.get_by_label("It applies to").select_option("agent:mailer")
    page.get_by_text("Edit the wording").click()
    page.get_by_label("New wording").fill("Always sign as Ada.")
    page.mouse.click(*press(page, "Approve"))
    page.keyboard.press("a")
    expect(page.locator("main button")).to_have_count(0)
    assert as_it_stands(site, rule)[1:] == [("Always sign as Ada.", "active", "agent:mailer")]
    assert as_it_stands(site, following)[0][1] == "proposed"
    page.get_by_role("link", name="Next proposal").click()
    expect(page.locator("h1")).to_contain_text("awaits review")


def test_the_scope_and_the_note_outlast_a_trial_and_an_edit(site, tab):
    rule = proposed(site)
    page = tab(site.user("reviewer")[1], f"/review/{rule.id}")
    page.get_by_label("It applies to").select_option("agent:mailer")
    page.get_by_label("Note").fill("Asked for twice.")
    page.get_by_label("Questions").fill("How much is the rent?")
    press(page, "Try it")
    expect(page.get_by_label("With the rule")).to_contain_text("1,850")
    expect(page.get_by_label("It applies to")).to_have_value("agent:mailer")
    page.get_by_text("Edit the wording").click()
    page.get_by_label("New wording").fill("Always sign as Bob.")
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_contain_text("saved wording")
    press(page, "Save as a new version")
    expect(page.locator(".rows")).to_contain_text("Asked for twice.")
    with page.expect_navigation():
        page.keyboard.press("a")
    assert as_it_stands(site, rule)[1:] == [("Always sign as Bob.", "active", "agent:mailer")]


def test_a_stale_page_does_not_overrule_a_reviewer_and_a_revoked_rule_needs_a_scope(site, tab):
    rule, (other, key) = proposed(site), site.user("reviewer")
    api, address = site.server.http(key), f"/api/proposals/{rule.id}"
    page = tab(site.user("reviewer")[1], f"/review/{rule.id}")
    api.post(f"{address}/reject").raise_for_status()
    page.get_by_text("Edit the wording").click()
    page.get_by_label("New wording").fill("Always sign as Cleo.")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text(f"rejected by {other}")
    expect(page.get_by_label("Text")).to_have_value("Always sign as Cleo.")
    assert api.post(f"{address}/approve").status_code == 409
    api.post(f"{address}/approve", json={"seen": "rejected", "scope": "agent:mailer"}).raise_for_status()
    api.post(f"{address}/revoke").raise_for_status()
    page.goto(f"/review/{rule.id}")
    page.get_by_text("Approve it all the same").click()
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("Choose whom")
    page.get_by_label("It applies to").select_option(rule.scope)
    press(page, "Approve")
    assert as_it_stands(site, rule) == [(rule.text, "active", rule.scope)]


@WITH_AND_WITHOUT_SCRIPTS
def test_an_old_tab_files_nothing_under_the_next_user_and_keeps_what_was_typed(site, tab, scripts):
    (ada, first), second = site.user(), site.user()[1]
    chat = tab(first, "/", scripts)
    memories, documents, other = (chat.context.new_page() for _ in range(3))
    memories.goto("/memories")
    documents.goto("/documents")
    other.goto("/runs")
    press(other, "Sign out")
    sign_in(other, second)

    chat.get_by_label("Your question").fill("I live in Lisbon.")
    chat.get_by_role("button", name="Ask").click()
    memories.get_by_text("Add a memory").click()
    memories.get_by_label("What to remember").fill("I live in Lisbon.")
    press(memories, "Add")
    documents.get_by_label("Files to upload").set_input_files({"name": "ada.txt", "mimeType": "", "buffer": b"Mine."})
    if not scripts:  # a script sends it at once
        press(documents, "Upload")
    for page in (chat, memories, documents):
        expect(page.get_by_role("alert").filter(has_text=f"opened by {ada}")).to_be_visible()
    for page in (chat, memories):
        assert "I live in Lisbon." in [each.input_value() for each in page.locator("textarea").all()]
    api = site.server.http(second)
    assert api.get("/api/runs").json()["runs"] == api.get("/api/memories?kind=semantic").json()["memories"] == []
    assert "ada.txt" not in api.get("/api/documents").text


def test_a_page_that_updates_itself_takes_in_nothing_of_the_next_user(site, tab):
    (ada, first), second = site.user(), site.user()[1]
    mailing(site.server.http(second), {"to": "a secret admirer"})
    chat = tab(first, "/")
    sign_in(chat.context.new_page(), second)
    chat.bring_to_front()
    chat.evaluate("document.getElementById('turns').dataset.live = ''; followLiveParts()")
    expect(chat.get_by_role("alert")).to_contain_text(f"{ada} is no longer signed in")
    expect(chat.locator("main")).not_to_contain_text("admirer")


def test_signing_out_or_in_again_ends_every_copy_of_the_cookie_and_no_other_session(site):
    key = site.user()[1]
    leaves, returns, stays = browsers = [site.server.http(origin=site.url) for _ in range(3)]
    for each in browsers:
        each.post("/sign-in", data={"key": key})
    copies = [site.server.http(origin=site.url, cookie="=".join(*each.cookies.items())) for each in browsers]
    leaves.post("/sign-out")
    returns.post("/sign-in", data={"key": key})
    assert [each.get("/api/runs").status_code for each in (*copies, returns, stays)] == [401, 401, 200, 200, 200]
    refused = copies[0].post("/", data={"question": "Wo ist <b>Köln</b>?", "once": "abc"})
    assert (refused.status_code, texts(refused, "textarea")) == (401, ["Wo ist <b>Köln</b>?"])
