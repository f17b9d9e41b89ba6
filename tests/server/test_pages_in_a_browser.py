"""The main journeys, in Chromium."""

# ruff: noqa: F811  the fixtures are imported
import re

from playwright.sync_api import expect

from tests.server.browser import GREETING, MARKUP, chromium, shared_site, site, visit  # noqa: F401
from tests.support import prose, write

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def ask(page, question):
    page.get_by_label("Your question").fill(question)
    page.keyboard.press("Enter")


def press_to_leave(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_an_answer_has_its_sources_beside_it_and_a_marker_opens_the_passage(site, visit):
    page = visit(site.user()[1])
    expect(page.get_by_text("Ask your documents")).to_be_visible()
    ask(page, "How much is the rent?")
    expect(page.locator(".source")).to_contain_text("lease.txt, line 4")
    answer, source = page.locator(".answer").bounding_box(), page.locator(".source").bounding_box()
    assert source["x"] > answer["x"] + answer["width"]
    ask(page, "When is the deposit returned?")
    expect(page.locator(".source")).to_have_count(2)
    page.reload()
    expect(page.locator(".question")).to_have_text(["How much is the rent?", "When is the deposit returned?"])
    page.get_by_label("Source 1").first.click()
    expect(page.locator("mark")).to_contain_text("The rent is 1,850 euros")
    expect(page.locator("mark")).to_be_in_viewport()


def test_an_answer_shows_while_it_is_written_and_stop_ends_the_model_call(site, visit):
    page = visit(site.user()[1])
    ask(page, "How much is the rent, slowly?")
    expect(page.locator(".pending")).to_contain_text("1,850")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".reply .badge")).to_have_text("Stopped")
    assert site.model.hung_up.wait(20)


def test_the_chat_works_without_scripts(site, visit):
    page = visit(site.user()[1], java_script_enabled=False)
    page.get_by_label("Your question").fill("How much is the rent?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator(".source")).to_contain_text("lease.txt")


def test_markup_in_an_answer_a_document_or_a_memory_stays_text(site, visit):
    user, key = site.user()
    site.add(user, f"My motto is {MARKUP}", "episodic")
    page = visit(key)
    page.get_by_label("What to ask").select_option("shop")
    ask(page, MARKUP)
    expect(page.locator("#latest .answer")).to_have_text(f"Heard: {MARKUP}")
    assert page.locator("main img, main script").count() == 0
    page.goto("/documents")
    file = {"name": "<b>.txt", "mimeType": "text/plain", "buffer": MARKUP.encode()}
    page.get_by_label("Choose files").set_input_files(file)
    page.locator("a.lead", has_text="<b>.txt").click()
    expect(page.get_by_role("region", name="The document")).to_contain_text(MARKUP)
    page.goto("/memories?kind=episodic")
    expect(page.locator(".rows")).to_contain_text(MARKUP)


def test_a_reviewer_tries_edits_approves_rejects_and_revokes_from_the_keyboard(site, visit):
    proposer = site.user()[0]
    site.add(proposer, "Always begin with a greeting.", "procedural")
    site.add(proposer, "Never mention the weather.", "procedural")
    page = visit(site.user("reviewer")[1], "/review")
    for key in "jjk":
        page.keyboard.press(key)
    press_to_leave(page, "Enter")
    expect(page.locator("blockquote")).to_have_text("Always begin with a greeting.")

    page.get_by_label("Questions").fill("How much is the rent?")
    page.keyboard.press("Escape")
    press_to_leave(page, "t")
    expect(page.get_by_label("With the rule")).to_contain_text(GREETING)
    expect(page.get_by_label("Without the rule")).to_contain_text(re.compile(r"rule\s*The rent is"))

    page.keyboard.press("e")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("Always end with a greeting.")  # its letters must not act as keys
    page.keyboard.press("Tab")
    press_to_leave(page, "Enter")
    expect(page.locator(".diff del")).to_have_text("begin")
    expect(page.locator(".diff ins")).to_have_text("end")
    press_to_leave(page, "a")
    press_to_leave(page, "j")
    expect(page.locator(".statement")).to_have_text("Never mention the weather.")
    page.get_by_label("Keys").uncheck()
    page.keyboard.press("a")
    page.get_by_label("Keys").check()
    press_to_leave(page, "r")
    expect(page.get_by_text("No other proposal waits")).to_be_visible()

    page.goto("/review?show=active")
    page.get_by_role("link", name="Change…").click()
    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("link", name="‹ Review").click()
    page.get_by_role("link", name="Audit log").click()
    newest = page.locator(".rows li", has_text=proposer).locator(".badge")
    expect(newest).to_have_text(["revoked", "rejected", "approved", "replaced", "edited"])


def test_a_waiting_call_is_edited_in_the_queue_and_the_timeline_shows_it(site, visit):
    page = visit(site.user()[1])
    page.get_by_label("What to ask").select_option("shop")
    ask(page, "order")
    expect(page.locator(".call pre")).to_contain_text('"dish": "soup"')
    page.get_by_role("link", name="Review 1 waiting").click()
    page.wait_for_load_state()
    for key in "aje":  # no call is in focus for the first
        page.keyboard.press(key)
    expect(page.get_by_label("Arguments, as JSON")).to_be_focused()
    page.get_by_label("Arguments, as JSON").fill('{"dish": "salad"}')
    page.get_by_role("button", name="Approve as edited").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="order").click()
    expect(page.locator(".answer")).to_contain_text("Ordered salad.")
    expect(page.locator(".timeline")).to_contain_text("approved call 1.1")


def test_the_page_of_a_run_follows_it_to_its_end(site, visit):
    key = site.user()[1]
    run = site.server.http(key).post("/api/runs?wait=0", json={"model": "shop", "task": "wait"}).json()["run"]
    page = visit(key, f"/runs/{run}")
    expect(page.locator(".card .badge")).to_have_text("running")
    write(site.shop.with_name("go"), "")
    expect(page.locator(".answer")).to_have_text("Went.")


def test_a_fact_is_added_corrected_and_forgotten_after_a_confirmation(site, visit):
    page = visit(site.user()[1], "/memories")
    page.get_by_text("Add a memory").click()
    page.get_by_label("What to remember").fill("I live in Lisbon.")
    page.get_by_role("button", name="Add").click()
    page.get_by_text("Correct it").click()
    page.get_by_label("What is true now").fill("I live in Porto.")
    page.get_by_role("button", name="Save the correction").click()
    expect(page.locator(".rows li")).to_have_text([re.compile("Porto"), re.compile("Lisbon.*superseded", re.S)])
    page.get_by_role("link", name="Forget").click()
    page.get_by_role("link", name="Keep it").click()
    page.get_by_role("link", name="Forget").click()
    page.get_by_role("button", name="Forget it").click()
    expect(page.get_by_role("heading", name="Facts", exact=True)).to_be_visible()
    page.goto("/memories?all=true")
    expect(page.locator("main")).not_to_contain_text("Porto")


def test_an_admin_ingests_a_folder_sees_its_problem_and_removes_a_document(site, visit, docs):
    write(docs / "broken.pdf", b"%PDF-1.4 and no more")
    for number in range(8):
        write(docs / f"note{number}.txt", prose(number, 20))
    page = visit(site.user("admin")[1], "/documents")
    page.get_by_text("Ingest a folder").click()
    page.get_by_label("Absolute path").fill(str(docs))
    page.get_by_label("Into the collection").fill("ingested")
    page.get_by_role("button", name="Ingest").click()
    expect(page.locator("#ingest")).to_contain_text("8 added")
    expect(page.locator(".rows li", has_text="broken.pdf")).to_contain_text("not read")
    page.get_by_role("link", name="note0.txt", exact=True).click()
    expect(page.get_by_role("region", name="The document")).to_contain_text(prose(0, 1))
    page.get_by_text("Remove this document").click()
    page.get_by_role("button", name="Remove it").click()
    expect(page.locator(".rows li")).to_have_count(8)


def test_every_page_fits_a_phone_in_the_dark_and_signing_out_ends_the_session(site, visit):
    user, key = site.user("admin")
    long_word, api = "x" * 150, site.server.http(key)
    rule, fact = site.add(user, f"Always say {long_word}.", "procedural"), site.add(user, f"My code is {long_word}.")
    asked = api.post("/api/runs", json={"task": "How much is the rent?"}).json()
    held = api.post("/api/runs", json={"model": "shop", "task": "order"}).json()
    document = api.get("/api/documents").json()["documents"][0]["id"]
    page = visit(key, color_scheme="dark", **PHONE)
    for path in (
        *("/", f"/?thread={asked['thread']}", asked["citations"][0]["url"], "/review", f"/review/{rule.id}"),
        *("/review?show=log", "/memories", f"/memories/{fact.id}", f"/memories/{fact.id}/forget", "/documents"),
        *(f"/documents/{document}", "/runs", f"/runs/{asked['run']}", f"/runs/{held['run']}", "/api/docs"),
    ):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"], path
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 24, 22)")
    api.post(f"/api/proposals/{rule.id}/reject").raise_for_status()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.goto("/runs")
    expect(page.get_by_label("Your key")).to_be_visible()


def test_a_thumbs_down_keeps_a_case_and_can_be_undone(site, visit, cli):
    user, key = site.user()
    page = visit(key)
    ask(page, "How much is the rent?")
    page.get_by_text("Bad answer").click()
    page.get_by_label("What went wrong").select_option("context")
    page.get_by_label("A few words").fill("third working day")
    page.get_by_role("button", name="Keep it as a case").click()
    expect(page.get_by_text("marked as bad")).to_be_visible()
    (case,) = [each for each in cli.json("eval", "cases")["cases"] if each["user"] == user]
    assert (case["fault"], case["answer"]) == ("context", {"contains": ["third working day"]})
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Bad answer")).to_be_visible()
