"""Keys, rights, the model and the spending, over REST and through the pages' forms."""

# ruff: noqa: F811  the fixtures are imported
import re

import pytest

from tests.server.browser import shared_site, site  # noqa: F401
from tests.server.support import new_key
from tests.standin import HttpError, StandIn
from tests.support import NOTES

KEYS = "/api/admin/keys"


def id_of(secret):
    return secret.split("-")[2]


def test_a_key_is_shown_once_and_its_rights_count_from_the_next_request(site):
    admin = site.server.http(site.user("admin")[1])
    made = admin.post(KEYS, json={"user": "kim", "collections": ["other"]}).json()
    kim, address = site.server.http(made["key"]), f"{KEYS}/{made['id']}"
    assert made["id"] in admin.get(KEYS).text and made["key"] not in admin.get(KEYS).text
    assert kim.get("/api/proposals").status_code == 403
    assert admin.patch(address, json={"role": "reviewer"}).json()["collections"] == ["other"]
    assert (
        kim.get("/api/proposals").status_code == 200
        and "lease" not in kim.get("/api/documents?collection=default").text
    )
    assert admin.patch(address, json={"collections": None}).json()["role"] == "reviewer"
    assert kim.get("/api/documents").json()["documents"]
    for bad in (
        {"user": " "},
        {"user": "a›b"},
        {"user": "a\0"},
        {"role": "root"},
        {"collections": []},
        {"collections": ["a/b"]},
    ):
        assert admin.post(KEYS, json={"user": "kim"} | bad).status_code == 400, bad
    assert admin.post("/api/admin/accounts", json={"email": "kim@example.org"}).status_code == 409  # it has no provider
    assert admin.delete(address).json()["revoked"] and kim.get("/api/documents").status_code == 401
    assert admin.patch(address, json={"role": "user"}).status_code == 409
    log = [each for each in admin.get("/api/admin/log").json()["changes"] if each["key"] == made["id"]]
    assert [(each["action"], each["role"], each["collections"]) for each in log[::-1]] == [
        ("made", "user", ["other"]),
        ("changed", "reviewer", ["other"]),
        ("changed", "reviewer", None),
        ("revoked", "reviewer", None),
    ]


def test_a_user_is_shown_a_key_that_an_admin_made_for_them_even_if_it_is_gone_again(site):
    user, admin, stranger = site.client(), site.client("admin"), site.client()
    assert "new key" not in user.get("/runs").text
    made = admin.post(KEYS, json={"user": user.user}).json()
    site.server.http(made["key"]).get("/account")  # its holder cannot dismiss the notice
    admin.delete(f"{KEYS}/{made['id']}")
    newest, own = [each for each in user.get("/api/account/keys").json()["access"] if not each["front_end"]]
    assert newest["new"] and newest["made_by"] == admin.user and own["in_use"] and own["made_by"] is None
    assert "new key" in user.get("/runs").text and f"by {admin.user}" in user.get("/account").text
    assert "new key" not in user.get("/runs").text and made["id"] not in stranger.get("/account").text
    assert re.search(rf"{admin.user}</span>\s+made a key of <b>{user.user}", admin.get("/admin/log").text)
    assert made["id"] not in site.client("admin", ["hr"]).get("/admin/log").text
    admin.post(KEYS, json={"user": "a-front-end", "front_end": True})
    assert "new key" in stranger.get("/runs").text and "new key" not in admin.get("/runs").text


def test_only_an_admin_gets_the_servers_paths(site):
    def replies(client):
        documents = client.get("/api/documents").json()["documents"]
        lease = next(f"/api/documents/{each['id']}" for each in documents if each["name"].startswith("lease"))
        run = client.post("/api/runs", json={"task": "How much is the rent?"}).json()
        found = [documents, run, client.post("/api/search", json={"query": "rent", "mode": "bm25"}).json()]
        routes = (lease, f"{lease}/chunks", "/api/collections", f"/api/threads/{run['thread']}")
        found += [client.get(each).json() for each in (*routes, f"/api/runs/{run['run']}/citations/1")]
        return [*found, client.post(f"{routes[-1]}/regenerate", json={"run": run["run"]}).json()]

    assert all(NOTES.name in str(each) for each in replies(site.client("admin")))
    documents, run, search, lease, *_ = shown = replies(site.client("reviewer"))
    assert repr(str(NOTES))[1:-1] not in str(shown) and all(each["path"] == each["name"] for each in documents)
    assert run["citations"][0]["path"] == search["hits"][0]["path"] == lease["path"]


def test_every_admin_route_and_page_refuses_a_reviewer(site):
    reviewer = site.client("reviewer")
    paths = reviewer.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/api/admin/")]
    routes += [("get", "/admin" + each) for each in ("", "/keys", "/people", "/log")]
    forms = ("", "/keys", "/keys/k", "/keys/k/revoke", "/accounts", "/accounts/k", "/accounts/k/block", "/users")
    for method, path in [*routes, *(("post", "/admin" + each) for each in forms)]:
        assert reviewer.request(method, re.sub(r"\{\w+\}", "k", path)).status_code == 403, (method, path)
    assert len(routes) > 12 and 'href="/admin"' not in reviewer.get("/").text


def test_an_admin_of_some_collections_grants_no_more_than_those(site):
    wide_user, wide = site.user()
    front_end = new_key("webui", collections=["hr"], forwards=True)
    secret = site.user("admin", ["hr", "legal"])[1]
    admin = site.server.http(secret)
    made = admin.post(KEYS, json={"user": "hired", "role": "admin", "collections": ["hr"]}).json()
    for more in ({"collections": None}, {"collections": ["hr", "default"]}, {"front_end": True}, {"user": wide_user}):
        assert admin.post(KEYS, json={"user": "new", "collections": ["hr"]} | more).status_code == 403, more
    for id_ in (made["id"], id_of(secret)):
        assert admin.patch(f"{KEYS}/{id_}", json={"collections": None}).status_code == 403
    for id_ in map(id_of, (wide, front_end)):
        assert id_ not in admin.get(KEYS).text and admin.delete(f"{KEYS}/{id_}").status_code == 404
        assert admin.patch(f"{KEYS}/{id_}", json={"collections": ["hr"]}).status_code == 404
    assert admin.put("/api/admin/users/ann", json={"role": "admin", "collections": ["hr"]}).status_code == 403
    page = site.client("admin", ["hr"])
    refused = page.post("/admin/keys", data={"user": "typed-name", "reach": "all"})
    assert refused.status_code == 403 and 'value="typed-name"' in refused.text
    assert "sk-wellread-" in page.post("/admin/keys", data={"user": "typed-name", "collection": "hr"}).text


def test_a_front_ends_user_gets_a_role_but_cannot_make_keys(site):
    admin = site.client("admin")
    forwarded = site.server.http(new_key("chat-ui", forwards=True), **{"x-wellread-user": "u/7"})
    assert forwarded.get("/api/proposals").status_code == 403
    assert "u/7" in admin.post("/admin/users", data={"user": "u/7", "role": "reviewer", "reach": "all"}).text
    assert forwarded.get("/api/proposals").status_code == 200
    assert (
        admin.put("/api/admin/users/u/7", json={"role": "admin"}).json()
        in admin.get("/api/admin/users").json()["users"]
    )
    assert forwarded.post(KEYS, json={"user": "u/7", "role": "admin"}).status_code == 403


def test_the_model_and_the_spending_are_shown(site):
    admin, user = site.client("admin"), site.client()
    user.post("/api/runs", json={"task": "How much is the rent?"})
    state = admin.get("/api/admin/model").json()
    assert (state["model"], state["window"], state["input_price"], state["output_price"]) == (
        "openai:any",
        16000,
        3,
        15,
    )
    assert [each["status"] for each in admin.post("/api/admin/model/check").json()["checks"]] == ["ok"]
    (spent,) = (each for each in admin.get("/api/admin/spending").json()["users"] if each["name"] == user.user)
    assert spent["cost"] > 0 and user.user in admin.get("/admin").text
    assert user.user not in admin.get("/admin?month=2001-12").text
    assert admin.get("/api/admin/spending?month=2001-13").status_code == 400


@pytest.fixture
def server(serve):
    with StandIn(lambda request: HttpError(401, "Wrong key.")) as model:
        yield serve(model="openai:any", base_url=model.url, monthly_budget=0, user_monthly_tokens=5)


def test_neither_the_first_key_nor_the_last_admin_locks_anyone_out(server):
    browser = server.http(origin=server.url)
    for first in ({}, {"role": "admin", "collections": ["hr"]}, {"role": "admin", "front_end": True}):
        assert browser.post(KEYS, json={"user": "ada"} | first).status_code == 400
    form = {"user": "default", "role": "admin", "reach": "all", "once": "k0123456789"}
    assert "sk-wellread-k0123456789-" in browser.post("/admin/keys", data=form).text
    assert server.http().get(KEYS).status_code == 401
    again = browser.post("/admin/keys", data=form)
    assert again.status_code == 409 and "sk-wellread-" not in again.text and len(browser.get(KEYS).json()["keys"]) == 1
    own = f"{KEYS}/k0123456789"
    browser.post(KEYS, json={"user": "narrow", "role": "admin", "collections": ["hr"]})
    for reply in (
        browser.delete(own),
        *(browser.patch(own, json=each) for each in ({"role": "user"}, {"collections": ["hr"]})),
    ):
        assert reply.status_code == 409 and "last admin" in reply.text
    checked = browser.post("/admin").text
    assert 'class="note bad"' in checked and "All of the budget of $0.00 is spent" in checked
    browser.post(KEYS, json={"user": "next", "role": "admin"})
    assert browser.post("/admin/keys/k0123456789/revoke").headers["location"] == "/"
    assert browser.get(KEYS).status_code == 401
