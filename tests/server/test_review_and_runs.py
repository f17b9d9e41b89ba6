"""Rules' scopes and history, what users see of rules and memories, and runs with subagents and limits."""

# ruff: noqa: F811  the fixtures are imported
import re

from playwright.sync_api import expect

from tests.agent.support import wait_until
from tests.server.browser import MARKUP, chromium, serving, site, visit  # noqa: F401
from tests.server.support import Server, new_key
from tests.standin import Answer
from tests.support import write
from wellread import Library, Memory, ToolCall
from wellread.cli import main

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
BOSS = '''
from wellread import Agent, Limits, subagent, tool

@tool(approval=True)
def order(dish: str) -> str:
    """Order a dish."""
    return f"Ordered {dish}."

@tool(effects="none")
def look() -> str:
    """Look around."""
    return "Seen."

clerk = Agent("You are the clerk.", [order], name="clerk")
agent = Agent("You are the boss.", [subagent(clerk, "Orders food."), look], name="boss", limits=Limits(turns=1))
'''


def _script(request):
    prompt, last = str(request["messages"]), request["messages"][-1]
    if last["content"].startswith(("Known:", "Earlier:", "Message:")):
        return {"facts": [], "instructions": []}
    if "how an assistant went wrong" in prompt:
        return {"rules": [{"evidence": [1], "rule": "Name the wages." if "wages" in prompt else "Name the month."}]}
    if last["role"] == "tool" or "You are the" not in prompt:
        return Answer("Done.", usage=(1000, 0))
    call = ToolCall("clerk", {"task": "Order soup"}) if "lunch" in prompt else ToolCall("look")
    return Answer(calls=[ToolCall("order", {"dish": "soup"}) if "the clerk." in prompt else call], usage=(1000, 0))


class Office:
    """The collections `default` and `pay`, and an agent with a subagent."""

    def __init__(self, folder, model):
        self.home, self.model = folder / "home", model
        with Library(self.home) as library:
            library.add_text("The rent is 1,850 euros a month.", name="lease.md")
            library.add_text("The wages are paid on Fridays.", name="pay.md", collection="pay")
        settings = {"model": "openai:any", "base_url": model.url, "window": 16000, "price": "3,15", "retries": 0}
        self.server = Server("--agent", write(folder / "boss.py", BOSS), home=self.home, rate_limit=10_000, **settings)
        self.url, self.close = self.server.url, self.server.close

    def api(self, *key):
        return self.server.http(new_key(*key))

    def rule(self, user, text, scope=None):
        with Memory(self.home) as memory:
            rule = memory.add(text, "procedural", user=user)
            return (memory.review.approve(rule.id, by="rita", scope=scope) if scope else rule).id


shared_site = serving(Office, _script)


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()
    # A phone's innerWidth grows with the page, so it would hide an overflow.
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url
    assert not re.search(r"`wellread|WELLREAD_| --[a-z]", page.locator("main").inner_text()), page.url


def test_users_see_every_rule_that_steers_them_without_others_evidence(site):
    scopes = ["team", "collection:pay", "collection:default", "agent:wellread", "user:bo", "user:cy"]
    texts = ["Cite pages.", "Round wages.", "Use euros.", "Stay formal.", "Write Dutch.", "Avoid jokes."]
    ids = {scope: site.rule("al", text, scope) for scope, text in zip(scopes, texts, strict=True)}

    def seen(*key):
        rules = site.api(*key).get("/api/memories/rules").json()["rules"]
        assert not any(each["evidence"] or each["reason"] for each in rules if each["user"] != key[0])
        return {each["scope"] for each in rules if each["id"] in ids.values()}

    assert seen("bo") == set(scopes[:5]) and seen("al") == set(scopes[:4])
    assert seen("bo", "user", ["default"]) == set(scopes[:5]) - {"collection:pay"}
    limited = site.api("bo", "user", ["default"])
    assert "Round wages" not in limited.get("/api/memories").text
    assert "Round wages" not in limited.post("/api/memories/search", json={"query": "Rounding wages"}).text


def test_a_scope_changes_in_one_step_and_the_log_looks_the_words_up(site):
    rule, rita = site.rule("di", "Sign as Zebulon.", "user"), site.api("rita", "reviewer")
    path = f"/api/proposals/{rule}/scope"
    assert site.api("di").post(path, json={"scope": "team"}).status_code == 403
    assert site.api("sam", "reviewer", ["default"]).post(path, json={"scope": "collection:pay"}).status_code == 404
    assert rita.post(path, json={"scope": "nowhere"}).status_code == 400
    changed = rita.post(path, json={"scope": "agent:boss", "seen_scope": "user:di"}).json()
    assert (changed["status"], changed["scope"]) == ("active", "agent:boss")
    assert rita.post(path, json={"scope": "team", "seen_scope": "user:di"}).status_code == 409
    rita.post(f"/api/proposals/{rule}/revoke")
    assert rita.post(path, json={"scope": "team"}).status_code == 409

    def logged():
        return [each["text"] for each in rita.get("/api/decisions").json()["decisions"] if each["proposal"] == rule]

    assert logged() == ["Sign as Zebulon."] * 3
    with Memory(site.home) as memory:
        memory.forget(rule)
    assert logged() == [None] * 4 and "Zebulon" not in rita.get("/review?show=log").text


def test_the_command_line_changes_a_scope(site, capsys):
    rule = site.rule("flo", "Prefer tables.", "user")
    assert not main(["review", "scope", rule, "user:gus"]) and not main(["review", "log", "--user", "flo"])
    assert re.search(r"for user:gus. Before, it was for user:flo.\s+Prefer tables", capsys.readouterr().out)


def test_suggesting_keeps_to_the_reviewers_collections_and_budget(site):
    for user, model, task in [("hal", "pay", "When are the wages paid?"), ("ivy", "default", "How much is the rent?")]:
        client = site.api(user)
        run = client.post("/api/runs", json={"task": task, "model": model}).json()["run"]
        assert client.post(f"/api/runs/{run}/case").status_code == 201
    assert client.post("/api/proposals/suggest").status_code == 403
    limited = site.api("sam", "reviewer", ["default"])
    report = limited.post("/api/proposals/suggest").json()
    assert [(each["user"], each["text"]) for each in report["proposals"]] == [("ivy", "Name the month.")]
    spending = site.api("root", "admin").get("/api/usage").json()["spending"]
    assert {each["user"] for each in spending if each["purpose"] == "suggestion"} == {"sam"}


def test_a_run_includes_what_its_subagent_cost_while_it_waits_and_once_cancelled(site):
    client = site.api("jo")
    run = client.post("/api/runs", json={"task": "Get lunch", "model": "boss"}).json()
    assert (run["status"], run["usage"]["input_tokens"], len(run["subagents"])) == ("waiting", 2000, 1)
    assert client.post(f"/api/runs/{run['run']}/cancel").json()["usage"] == run["usage"]
    run = client.post("/api/runs", json={"task": "Get lunch", "model": "boss"}).json()
    run = client.post(f"/api/runs/{run['run']}/approve").json()
    assert (run["status"], run["usage"]["input_tokens"]) == ("limit", 3000)
    path = f"/api/runs/{run['run']}/resume"
    assert [client.post(path, json={"limits": {"turns": n}}).status_code for n in (0, 1)] == [400, 400]
    run = client.post(path, json={"limits": {"turns": 2}}).json()
    assert (run["status"], run["usage"]["input_tokens"]) == ("completed", 4000)


def test_forgetting_everything_needs_confirming_and_reaches_only_the_caller(site):
    kit, lu = site.api("kit"), site.api("lu")
    for client in (kit, lu):
        client.post("/api/memories", json={"text": "I live in Porto."})
    assert kit.delete("/api/memories").status_code == 400
    assert len(kit.delete("/api/memories?dry_run=true").json()["facts"]) == 1
    assert len(kit.delete("/api/memories?confirm=true").json()["facts"]) == 1
    assert ["Porto" in each.get("/api/memories").text for each in (kit, lu)] == [False, True]


def test_a_reviewer_changes_decisions_and_the_proposer_sees_what_became_of_them(site, visit):
    text = f"Never write {MARKUP}"
    rule = site.rule("mo", text)
    page, mo = visit(new_key("rita", "reviewer"), f"/review/{rule}"), visit(new_key("mo"), "/memories", **PHONE)
    page.get_by_label("Note, for the audit log").fill("Too broad")
    press(page, "Reject")
    press(mo, "Proposals")
    assert len({each.bounding_box()["y"] for each in mo.locator(".tabs a").all()}) == 1
    expect(mo.locator(".rows li")).to_contain_text(
        re.compile(r"Never write <img[\s\S]*rejected by rita[\s\S]*Too broad")
    )
    for undo in ("Revoke", None):
        press(page, "Change this decision…")
        page.get_by_text("Approve it all the same").click()
        page.get_by_label("It applies to").select_option("team")
        press(page, "Approve")
        if undo:
            press(page, "Change this decision…")
            press(page, undo)
    press(page, "Change this decision…")
    page.get_by_label("It applies to").select_option("collection:pay")
    press(page, "Change the scope")
    press(mo, "Rules")
    expect(mo.locator(".rows li", has_text="Never write")).to_contain_text("for the collection pay")
    press(page, "‹ Review")
    press(page, "Suggest rules")
    expect(page.get_by_role("heading", name="Suggested rules")).to_be_visible()
    press(page, "‹ Review")
    press(page, "Audit log")
    expect(page.get_by_role("link", name=text)).to_have_count(5)


def test_a_user_follows_pins_extracts_and_forgets_memories(site, visit):
    key = new_key("ned")
    client = site.server.http(key)
    said = {"id": "1", "thread": "old", "role": "user", "content": "The boiler in my flat broke last winter."}
    with Memory(site.home, user="ned") as memory:
        memory.add_messages([said])
    thread = client.post("/api/runs", json={"task": "I live in Lisbon."}).json()["thread"]
    wait_until(lambda: not client.get("/api/memories/extraction").json()["queued"])
    page = visit(key, "/memories", java_script_enabled=False)
    page.locator(".rows li", has_text="Lisbon").get_by_role("link", name="Conversation").click()
    expect(page).to_have_url(re.compile(f"thread={thread}"))
    page.goto("/memories")
    page.locator(".rows li", has_text="boiler").get_by_role("link", name="Conversation").click()
    press(page, said["content"])
    press(page, "Pin to the profile")
    expect(page.locator(".rows li", has_text="boiler")).to_contain_text("pinned")
    page.locator(".rows li", has_text="boiler").get_by_role("button", name="Unpin").click()
    expect(page.locator("main")).not_to_contain_text("boiler")
    page.goto("/memories")
    press(page, "Read older messages…")
    expect(page.locator(".figures")).to_contain_text("about $0.0")
    asked = len(site.model.requests)
    press(page, "Read them")
    wait_until(lambda: not client.get("/api/memories/extraction").json()["estimate"]["messages"])
    assert "boiler" in str(site.model.requests[asked:])
    press(page, "‹ Memories")
    press(page, "Forget everything…")
    page.get_by_label("I understand").check()
    press(page, "Forget everything")
    press(page, "Back to memories")
    expect(page.get_by_text("No facts yet")).to_be_visible()
    assert client.get("/api/runs").json()["runs"] == []


def test_runs_on_a_phone_link_to_subagents_resume_and_ask_before_cancelling(site, visit):
    key = new_key("oz")
    client = site.server.http(key)
    for task, model in [("Get lunch", "boss"), ("Look", "boss"), ("When are the wages paid?", "pay")]:
        client.post("/api/runs", json={"task": task, "model": model})
    page = visit(key, "/runs", **PHONE)
    expect(page.locator(".rows li").first).to_contain_text("collection pay")
    press(page, "Look")
    press(page, "Resume under these limits")
    expect(page.locator(".card .badge")).to_have_text("completed")
    press(page, "‹ Runs")
    press(page, "Get lunch")
    press(page, "Order soup")
    press(page, "Get lunch")
    press(page, "Cancel for good…")
    assert len(client.get("/api/runs?status=waiting").json()["runs"]) == 1
    press(page, "Cancel the run")
    expect(page.locator(".card .badge")).to_have_text("cancelled")
    expect(page.locator(".figures")).to_contain_text("2,000")


def test_an_admin_creates_renames_and_deletes_a_collection(site, visit):
    page = visit(new_key("root", "admin"), "/collections", **PHONE)
    page.get_by_label("Name of a new collection").fill("drafts")
    press(page, "Create")
    press(page, "Rename drafts")
    page.get_by_label("New name").fill("papers")
    press(page, "Rename")
    press(page, "Delete papers")
    expect(page.locator("main")).to_contain_text("0 documents will be deleted")
    page.get_by_label("Type papers to confirm").fill("papers")
    press(page, "Delete the collection")
    expect(page.locator(".rows .lead")).to_have_text(["default", "pay"])
