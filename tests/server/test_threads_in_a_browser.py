"""Conversations, in Chromium."""

# ruff: noqa: F811  the fixtures are imported
from playwright.sync_api import expect

from tests.server.browser import chromium, shared_site, site, visit  # noqa: F401
from tests.server.test_pages_in_a_browser import PHONE, ask


def test_an_answer_outlives_a_double_click_and_a_reload_and_leaves_the_reader_in_place(site, visit):
    page = visit(site.user()[1], viewport={"width": 900, "height": 420})
    site.model.hung_up.clear()
    page.get_by_label("Your question").fill("How much is the rent, slowly?")
    page.get_by_role("button", name="Ask", exact=True).dblclick()
    for _ in ("asked", "reloaded"):
        expect(page.locator(".pending")).to_contain_text("1,850")
        expect(page.locator(".activity")).to_have_text("Writing the answer…")
        page.reload()
    assert not site.model.hung_up.is_set()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".reply .badge")).to_have_text("Stopped")
    expect(page.locator(".answer")).to_contain_text("1,850")
    assert site.model.hung_up.wait(20) and not page.locator(".reply .bad").count()

    page.get_by_label("What to ask").select_option("shop")
    ask(page, "A long one." + "\nline" * 40)
    expect(page.locator("#latest", has_text="A long one.").locator(".controls")).to_be_in_viewport()
    ask(page, "wait")
    expect(page.locator(".activity")).to_have_text("Using the tool wait…")
    expect(page.locator(".activity")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".activity")).to_be_in_viewport()
    page.evaluate("scrollTo(0, 0)")
    site.shop.with_name("go").touch()
    expect(page.locator("#latest .answer")).to_have_text("Went.")
    assert page.evaluate("scrollY") == 0


def test_questions_sent_during_an_answer_wait_their_turn_and_an_edit_under_way_is_kept(site, visit):
    page = visit(site.user()[1])
    ask(page, "When is the deposit returned?")
    ask(page, "How much is the rent, slowly?")
    expect(page.locator(".pending")).to_contain_text("1,850")
    ask(page, "A mistake")
    ask(page, "How is sourdough made?")
    page.get_by_role("button", name="Take back").first.click()
    expect(page.get_by_label("Your question")).to_have_value("A mistake")
    expect(page.locator("#queued")).to_contain_text("How is sourdough made?")
    page.get_by_text("Edit question").click()
    expect(page.get_by_label("Edited question")).to_be_focused()
    page.get_by_role("button", name="Stop").dispatch_event("click")  # which leaves the focus where it is
    expect(page.locator("#latest .source").first).to_contain_text("baking.md")
    expect(page.locator(".question")).to_contain_text(["deposit", "slowly", "sourdough"])
    expect(page.get_by_label("Edited question").first).to_be_focused()


def test_on_a_phone_one_is_limited_attached_to_edited_copied_renamed_found_and_deleted(site, visit):
    page = visit(site.user()[1], permissions=["clipboard-read", "clipboard-write"], **PHONE)
    page.get_by_label("Your question").fill("typed")
    page.get_by_role("link", name="All documents").click()
    page.get_by_label("lease.txt").check()
    page.get_by_role("button", name="Use the ticked ones").click()
    expect(page.locator("#limit")).to_have_text("Only lease.txt")
    page.get_by_label("Attach a file").set_input_files({"name": "tea.txt", "mimeType": "text/plain", "buffer": b"Tea."})
    expect(page.locator(".chips")).to_contain_text("tea.txt")
    expect(page.get_by_label("Your question")).to_have_value("typed")
    page.locator("#suggestions button").first.click()

    page.get_by_text("Edit question").click()
    page.get_by_label("Edited question").fill("I live in Lisbon.")
    page.keyboard.press("Enter")
    expect(page.locator(".versions")).to_contain_text("2 of 2")
    ask(page, "How much is the rent?")
    expect(page.locator("#latest .source")).to_contain_text("lease.txt")
    page.locator("#latest").get_by_role("button", name="Regenerate").click()
    expect(page.locator("#latest .versions")).to_contain_text("2 of 2")
    page.locator("#latest").get_by_role("button", name="Copy").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("The rent is 1,850") and "Sources:\n\n- [1] lease.txt, line 4" in copied
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    page.get_by_text("Options").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Markdown").click()
    assert copied in download.value.path().read_text("utf-8")
    page.get_by_label("Title").fill("Shop costs")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Shop costs")
    expect(page).to_have_title("Shop costs · Wellread")
    page.get_by_role("link", name="All conversations").click()
    page.get_by_label("Search conversations").fill("euros")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_label("Delete Shop costs").click()
    page.get_by_label("Keep these words").check()
    page.get_by_role("button", name="Delete it").click()
    expect(page.get_by_text("The conversation is erased.")).to_be_visible()
    page.goto("/memories")
    expect(page.locator(".rows")).to_contain_text("Lisbon")


def test_after_a_crash_the_page_joins_the_answer_and_the_next_question_stays_in_its_conversation(serve, shop, chromium):
    server = serve("--agent", shop)
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        page.get_by_label("What to ask").select_option("shop")
        ask(page, "wait")
        expect(page.locator(".activity")).to_have_text("Using the tool wait…")
        server.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("connection to the server was lost")
        shop.with_name("go").touch()
        serve("--agent", shop, "--port", server.url.rpartition(":")[2])
        expect(page.locator(".answer")).to_have_text("Went.")
        ask(page, "And then?")
        expect(page.locator("#latest .answer")).to_contain_text("Heard: wait")
        expect(page.get_by_role("alert")).to_have_count(0)
