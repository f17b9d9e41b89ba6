"""The page of documents, in Chromium."""

# ruff: noqa: F811  the fixtures are imported
from playwright.sync_api import expect

from tests.server.browser import chromium, shared_site, site, visit  # noqa: F401
from tests.server.test_upload_queue import record, turn_of
from tests.support import write


def drop(page, *paths):
    """As from a file manager."""
    data = {"items": [], "files": [str(each) for each in paths], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 250, "data": data})


def test_a_dropped_folder_is_followed_and_its_documents_are_replaced_removed_and_brought_back(site, visit, docs):
    write(docs / "trip" / "plans" / "ferry.md", "The ferry leaves at six.")
    write(docs / "trip" / "plans" / "train.md", "The train leaves at nine.")
    write(docs / "trip" / "hotel.md", "The hotel is by the sea.")
    write(docs / "trip" / "broken.pdf", "%PDF-1.4")
    write(docs / "trip" / ".git" / "config", "[core]")
    user, key = site.user(collections=["travel"])
    page = visit(key, "/documents?collection=travel")
    queue, rows = page.locator(".queue > li"), page.locator("a.lead")
    with record() as database, turn_of(database, user):
        drop(page, docs / "trip", write(docs / "huge.txt", "a" * 1_100_000))
        expect(queue.locator(".badge")).to_have_text(["waiting"] * 4)
        expect(page.locator("#not-sent")).to_contain_text("huge.txt is larger than 1 MB")
        page.get_by_role("button", name="Stop trip/hotel.md").click()
        expect(queue.filter(has_text="hotel.md")).to_contain_text("stopped")
    expect(rows).to_have_text(["trip/plans/ferry.md", "trip/plans/train.md"])
    page.reload()
    expect(queue.filter(has_text="broken.pdf")).to_contain_text("damaged")
    page.get_by_label("Choose trip/plans/ferry.md").check()
    page.get_by_role("button", name="Retry trip/hotel.md").click()
    expect(rows).to_have_count(3)
    expect(page.get_by_label("Choose trip/plans/ferry.md")).to_be_checked()
    page.get_by_role("button", name="Dismiss the finished").click()
    expect(page.locator("#uploads")).to_be_hidden()

    page.get_by_label("Order").select_option("largest")
    page.get_by_label("Filter by words").fill("plans")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(["trip/plans/train.md", "trip/plans/ferry.md"])
    expect(rows.last).to_be_in_viewport()
    rows.first.click()
    page.get_by_role("link", name="‹ Documents").click()
    expect(rows).to_have_text(["trip/plans/train.md", "trip/plans/ferry.md"])

    page.get_by_role("link", name="Replace trip/plans/ferry.md").click()
    page.get_by_label("The new version").set_input_files(write(docs / "boat.md", "The boat leaves at seven or so."))
    page.get_by_role("button", name="Replace it").click()
    expect(rows).to_have_text(["trip/plans/boat.md", "trip/plans/train.md"])
    expect(page.locator(".listed li").first).to_contain_text(user)

    page.get_by_label("Choose all").check()
    page.get_by_text("Remove the chosen").click()
    page.get_by_role("button", name="Remove them").click()
    page.get_by_role("link", name="Removed (3)").click()
    page.get_by_role("button", name="Bring back trip/plans/train.md").click()
    expect(rows).to_have_text(["trip/hotel.md", "trip/plans/train.md"])


def test_a_refused_form_leaves_the_page_following_its_own_collection(site, visit):
    key = site.user("admin")[1]
    site.server.http(key).post("/api/documents?collection=menus", files={"file": ("soup.md", b"Soup is hot.")})
    page = visit(key, "/documents?collection=menus")
    page.get_by_text("Ingest a folder").click()
    page.get_by_label("Absolute path").fill("nowhere")
    # Chromium logs a status of 400 as an error, which would fail the test.
    page.route("**/documents/ingest", lambda route: route.fulfill(response=route.fetch(), status=200))
    with page.expect_navigation():
        page.get_by_role("button", name="Ingest").click()
    expect(page.locator(".note.bad")).to_contain_text("Give an absolute path")
    page.get_by_label("Choose files").set_input_files({"name": "tea.md", "mimeType": "text/plain", "buffer": b"Tea."})
    expect(page.locator("a.lead")).to_have_text(["soup.md", "tea.md"])
    assert page.url.endswith("/documents?collection=menus")
    page.get_by_label("Choose files").set_input_files({"name": "tea.md", "mimeType": "text/plain", "buffer": b"Chai."})
    page.get_by_role("button", name="Remove the earlier tea.md").click()
    expect(page.locator("a.lead")).to_have_text(["soup.md", "tea (2).md"])
