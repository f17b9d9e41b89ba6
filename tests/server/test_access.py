import re

from tests.server.support import new_key, said
from tests.support import NOTES, write


def test_with_no_keys_it_serves_loopback_alone_until_one_exists(cli, serve):
    assert "keys create" in cli.json("serve", "--host", "0.0.0.0", status=2)["error"]
    server = serve(allowed_hosts="wellread.example.org")
    assert server.http().get("/v1/models").status_code == 200
    assert server.http(host="wellread.example.org").get("/v1/models").status_code == 403
    made = cli.json("keys", "create", "--user", "ada", "--collection", "a", "--collection", "b")
    assert [server.http(key).get("/v1/models").status_code for key in (None, "wrong", made["key"])] == [401, 401, 200]
    assert server.http(made["key"], host="wellread.example.org").get("/v1/models").status_code == 200
    (listed,) = cli.json("keys", "list")["keys"]
    assert listed["collections"] == ["a", "b"] and "key" not in listed
    assert cli.json("keys", "revoke", listed["id"])["revoked"]
    assert [server.http(key).get("/v1/models").status_code for key in (None, made["key"])] == [401, 401]
    assert server.http().get("/healthz").status_code == 200


def test_a_key_is_not_stored(home):
    secret = new_key("ada").rpartition("-")[2].encode()
    assert not any(secret in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_every_route_needs_a_key_and_hides_what_is_not_the_callers(serve, library, shop):
    library.ingest(NOTES)
    library.add_text("The merger with Zanzibar Ltd closes in May.", "merger.md", collection="secret")
    ada, bob = new_key("ada", "admin"), new_key("bob", "admin", ["default"])
    server = serve("--agent", shop)
    own, other, nobody = server.http(ada), server.http(bob), server.http()
    run = own.post("/api/runs", json={"task": "order", "model": "shop", "thread": "private"}).json()
    own.post("/api/runs", json={"task": "When does the merger close?", "model": "secret"})
    ids = {
        "collections": "secret",
        "runs": run["run"],
        "threads": "private",
        "memories": own.post("/api/memories", json={"text": "I live in Zanzibar"}).json()["id"],
        "documents": own.get("/api/documents?collection=secret").json()["documents"][0]["id"],
        "ingests": own.post("/api/ingests", json={"collection": "secret"}).json()["id"],
        "uploads": own.post("/api/uploads?collection=secret", files={"files": ("a.md", b" ")}).json()["queued"][0][
            "id"
        ],
        "models": "secret",
        "responses": own.post("/v1/responses", json={"model": "secret", "input": "When is the merger?"}).json()["id"],
    }
    bodies = {
        "correct": {"text": "I live in Rome"},
        "settle": {"outcome": "done"},
        "{name}": {"name": "mine"},
        "search": {"query": "Zanzibar merger"},
    }
    walked = []
    for path, methods in own.get("/openapi.json").json()["paths"].items():
        kind = path.split("/")[:3][-1]
        for method in methods if kind not in ("healthz", "readyz", "proposals", "admin") else ():
            address = re.sub(r"\{\w+\}", str(ids.get(kind)), path.replace("{n}", "1"))
            body = bodies.get(path.rpartition("/")[2])
            assert nobody.request(method, address, json=body).status_code == 401, path
            reply = other.request(method, address, json=body)
            assert reply.status_code == 404 or "{" not in path, (method, path, reply.text)
            assert not re.search(f"Zanzibar Ltd|live in|merger.md|{run['run']}", reply.text), (method, path)
            if "{" in path and method == "get":
                mine = own.get(address)
                # These have no such part here, which only their owner is told.
                lacks_it = path.endswith(("/original", "/pages/{number}", "/citations/{n}"))
                assert mine.text != reply.text if lacks_it else mine.status_code == 200, path
            walked.append(path)
    assert len(walked) > 70
    for page in (
        "/",
        "/review",
        "/memories",
        "/documents",
        "/documents?collection=secret",
        "/runs",
        f"/runs/{run['run']}",
    ):
        assert not re.search("Zanzibar|merger|soup", other.get(page).text), page
    for reply in (
        other.get("/api/documents?collection=secret"),
        other.post("/api/search", json={"query": "merger", "collection": "secret"}),
        other.post("/api/documents?collection=secret", files={"file": ("a.md", b"Hi")}),
        other.post("/api/ingests", json={"collection": "secret"}),
        other.post("/v1/chat/completions", json={"model": "secret", "messages": said("Merger?")}),
    ):
        assert reply.status_code == 404, reply.url
    assert own.get(f"/api/runs/{run['run']}").json()["status"] == "waiting"


def test_a_narrow_key_does_not_reach_a_collection_through_its_users_past(serve, library, memory):
    library.ingest(NOTES)
    library.add_text("The merger with Zanzibar Ltd closes in May.", "merger.md", collection="secret")
    server = serve()
    wide, narrow = server.http(new_key("ada")), server.http(new_key("ada", "reviewer", ["default"]))
    run = wide.post("/api/runs", json={"task": "When does the merger close?", "model": "secret", "thread": "t"}).json()
    reply = wide.get("/api/memories").json()["memories"][-1]
    assert "Zanzibar" in run["answer"] and "Zanzibar" in reply["text"]
    for path in (f"/api/runs/{run['run']}", f"/runs/{run['run']}", "/api/threads/t", f"/api/memories/{reply['id']}"):
        assert narrow.get(path).status_code == 404, path
    assert narrow.post("/api/runs", json={"task": "And then?", "thread": "t"}).status_code == 404
    seen = [
        narrow.get(path) for path in ("/api/runs", "/api/memories?all=true", "/?thread=t", "/memories?kind=episodic")
    ]
    assert not any(
        "Zanzibar" in each.text for each in (*seen, narrow.post("/api/memories/search", json={"query": "merger"}))
    )
    rule = memory.add("Be brief.", "procedural").id
    assert narrow.post(f"/api/proposals/{rule}/approve", json={"scope": "collection:secret"}).status_code == 404


def test_roles(serve, library, memory, docs):
    library.ingest(NOTES)
    server = serve()
    user, reviewer, admin = (server.http(new_key(role, role)) for role in ("user", "reviewer", "admin"))
    asked = {"model": "wellread", "messages": said("I live in Zanzibar. From now on, answer in French.")}
    assert "await review:" not in user.post("/v1/chat/completions", json=asked).text
    assert "await review: 1" in reviewer.post("/v1/chat/completions", json=asked | {"messages": said("Hi")}).text
    listed = reviewer.get("/api/proposals")
    (proposal,) = listed.json()["proposals"]
    assert proposal["user"] == "user" and "answer in French" in listed.text and "Zanzibar" not in listed.text
    for action in ("", "/approve", "/reject", "/revoke", "/edit", "/try"):
        assert user.request("POST" if action else "GET", f"/api/proposals/{proposal['id']}{action}").status_code == 403
    assert user.get("/api/proposals").status_code == 403
    assert (
        reviewer.post(f"/api/proposals/{proposal['id']}/approve", json={"scope": "team"}).json()["status"] == "active"
    )
    assert user.delete(f"/api/memories/{proposal['id']}").status_code == 403  # that would revoke it for everyone
    assert [each.by for each in memory.review.log()] == ["reviewer"]

    folder = {"paths": [str(write(docs / "a.md", "Alpha.").parent)]}
    assert [each.post("/api/ingests", json=folder).status_code for each in (user, reviewer, admin)] == [403, 403, 202]
    lease = next(each["id"] for each in user.get("/api/documents").json()["documents"] if "lease" in each["path"])
    assert [each.delete(f"/api/documents/{lease}").status_code for each in (reviewer, admin)] == [403, 200]


def test_only_a_front_ends_key_may_name_its_users(cli, serve, library, memory):
    for name in ("a", "b", "c"):
        library.add_text("Text.", collection=name)
    front_end, plain = new_key("webui", "admin", ["a", "b"], forwards=True), new_key("ada")
    cli.json("users", "set", "u2", "--role", "reviewer", "--collection", "b", "--collection", "c")
    server = serve()
    u1, u2, ada = (
        server.http(key, **{"X-OpenWebUI-User-Id": name})
        for key, name in ((front_end, "u1"), (front_end, "u2"), (plain, "u1"))
    )
    u1.post("/api/memories", json={"text": "I like tea"})
    assert [len(each.get("/api/memories").json()["memories"]) for each in (u1, u2, ada)] == [1, 0, 0]
    assert [each.get("/api/proposals").status_code for each in (u1, u2)] == [403, 200]
    assert [[model["id"] for model in each.get("/v1/models").json()["data"]] for each in (u1, u2)] == [
        ["wellread", "a", "b"],
        ["wellread", "b"],
    ]
    assert [each.text for each in memory.list(user="u1")] == ["I like tea."]


def test_other_sites_are_turned_away(serve):
    server = serve(public_url="https://wellread.example.org")
    adding = {"url": "/api/memories", "json": {"text": "I like tea"}}
    for headers in (
        {"host": "evil.example"},
        {"origin": "https://evil.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert server.http(**headers).post(**adding).status_code == 403, headers
    done = server.http(origin=server.url).post(**adding)
    assert done.status_code == 201 and "default-src 'none'" in done.headers["content-security-policy"]


def test_limits_on_size_and_rate(serve):
    ada, bob = new_key("ada"), new_key("bob")
    server = serve(max_body_mb=1, max_upload_mb=2, rate_limit=8)
    client, megabyte = server.http(ada), b" " * 1_000_001
    assert client.post("/v1/chat/completions", content=megabyte).json()["error"]["code"] == "too_large"
    assert client.post("/api/search", content=iter([megabyte[:600_000]] * 2)).status_code == 413  # with no length
    assert client.post("/api/documents", files={"file": ("a.md", b"Hi." + megabyte)}).status_code == 201
    assert client.post("/api/documents", files={"file": ("a.md", megabyte * 2)}).status_code == 413
    replies = [client.get("/v1/models") for _ in range(12)]
    assert replies[-1].status_code == 429 and replies[-1].headers["retry-after"]
    assert server.http(bob).get("/v1/models").status_code == client.get("/healthz").status_code == 200
