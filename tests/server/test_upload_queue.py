"""The queue of uploads, and what becomes of documents afterwards: replaced, removed, brought back or erased."""

# ruff: noqa: F811  the fixtures are imported
import io
import secrets
import zipfile
from contextlib import closing

import pytest

from tests.agent.support import wait_until
from tests.server.browser import shared_site, site  # noqa: F401
from tests.server.support import new_key
from tests.support import linux_only, pdf, prose, write
from wellread.settings import load_settings
from wellread.store import collections, open_database, tables, traces, uploads

PASSWORDS = b"name,url,username,password\nbank,https://bank.example,ada,Xk9!quokka-22\n"


@pytest.fixture
def place(site):
    """A collection that does not exist yet, with two users whose keys name it, and an admin."""
    name = f"c{secrets.token_hex(3)}"
    clients = [site.client(collections=[name]), site.client(collections=[name]), site.client("admin")]
    for each in clients:
        each.params = {"collection": name}
    return name, *clients


def queue(client, files, **query):
    sent = [("files", each) for each in files.items()]
    reply = client.post("/api/uploads", files=sent, params={**client.params, **query})
    assert reply.status_code == 202, reply.text
    return reply.json()["queued"]


def settled(client):
    def entries():
        return client.get("/api/uploads").json()["uploads"]

    wait_until(lambda: all(each["state"] not in ("waiting", "reading") for each in entries()))
    return {each["name"]: each for each in entries()}


def listed(client, **query):
    found = client.get("/api/documents", params={**client.params, **query}).json()["documents"]
    return {each["name"]: each for each in found}


def said(client, word):
    body = {"query": word, "mode": "bm25", "collection": client.params["collection"]}
    return [each["text"] for each in client.post("/api/search", json=body).json()["hits"]]


def record():
    return closing(open_database(load_settings()))


def turn_of(database, user):
    """While a test holds this, as another server would, the user's uploads wait."""
    return database.lock(f"uploads-{traces.digest(user)}").held()


def on_disk(site, word):
    return [each.name for each in site.home.glob("wellread.db*") if word in each.read_bytes()]


def test_each_file_ends_in_a_state_that_lasts_until_it_is_dismissed(site, place):
    name, ada, bob, _ = place
    queue(ada, {"a.exe": b"MZ\0", "b.pdf": b"%PDF-1.4", "empty.md": b" ", "export.csv": PASSWORDS})
    failed = settled(ada)
    assert {each["state"] for each in failed.values()} == {"failed"}
    assert [name for name, each in failed.items() if each["retryable"]] == ["b.pdf"]
    assert "damaged" in failed["b.pdf"]["notes"][0] and "Take the secrets out" in failed["export.csv"]["notes"][0]
    assert ada.post("/api/documents", files={"file": ("b.pdf", b"%PDF-1.4")}).status_code == 400
    assert ada.get("/api/collections").json()["collections"] == []
    assert "b.pdf" in ada.get("/documents").text and settled(bob) == {}

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
        opened.writestr("export.csv", PASSWORDS)
        opened.writestr("gate.md", "The gate opens at nine.")
    queue(
        ada,
        {
            "trip/../2026\\tea.md": b"Tea is at four.",
            "blank.html": b"<html><body></body></html>",
            "all.zip": archive.getvalue(),
        },
    )
    states = settled(ada)
    assert [states[each]["state"] for each in ("trip/2026/tea.md", "blank.html", "all.zip")] == [
        "ready",
        "no_text",
        "ready",
    ]
    assert states["trip/2026/tea.md"]["document"] == listed(bob)["trip/2026/tea.md"]["id"]
    assert bob.get(f"/api/documents/{states['trip/2026/tea.md']['document']}/original").content == b"Tea is at four."
    with record() as database, database.reading() as connection:
        kept = uploads.files(connection, collections.find(connection, name))
    assert [each.path.rpartition("/")[2] for each in kept] == ["blank.html", "tea.md"]
    wait_until(lambda: not on_disk(site, b"quokka"))

    broken = f"/api/uploads/{failed['b.pdf']['id']}"
    assert [each.post(f"{broken}/retry").status_code for each in (bob, ada)] == [404, 200]
    assert ada.post(f"/api/uploads/{failed['export.csv']['id']}/retry").status_code == 409
    assert settled(ada)["b.pdf"]["state"] == "failed"
    assert [each.delete(broken).status_code for each in (bob, ada, ada)] == [404, 204, 404]
    ada.post("/documents/uploads", data={"what": "dismiss", "collection": name})
    assert settled(ada) == {} and len(listed(ada)) == 3


def test_only_an_admin_or_a_key_that_names_it_makes_a_collection_and_no_model_is_hidden(site):
    file = {"files": ("a.md", b"Hello.")}
    assert site.client().post("/api/uploads?collection=nowhere", files=file).status_code == 404
    for client in (site.client("admin"), site.client(collections=["shop"])):
        assert "has a model named" in client.post("/api/uploads?collection=shop", files=file).text


def test_an_upload_is_stopped_while_it_waits_or_is_read(place):
    _, ada, _, admin = place
    with record() as database, turn_of(database, ada.user):
        long, short = queue(ada, {"long.txt": prose(1, 5000).encode(), "tea.md": b"Tea is at four."})
        assert admin.post(f"/api/uploads/{short['id']}/stop").json()["state"] == "stopped"
    wait_until(lambda: ada.get(f"/api/uploads/{long['id']}").json()["state"] == "reading")
    assert ada.post(f"/api/uploads/{long['id']}/stop").json()["state"] == "stopped"
    ada.post(f"/api/uploads/{short['id']}/retry")
    assert [each["state"] for each in settled(ada).values()] == ["stopped", "ready"]
    assert list(listed(ada)) == ["tea.md"]
    assert ada.post(f"/api/uploads/{short['id']}/stop").status_code == 409


def test_the_queue_outlives_a_crash_and_two_servers_share_it(serve):
    key, first = new_key("ada"), serve()
    with record() as database:
        with turn_of(database, "ada"):
            queued = queue(first.http(key), {f"{n}.md": f"Note {n}.".encode() for n in range(3)})
            with database.writing() as connection:  # as a crash in the middle of a file leaves it
                assert uploads.move(connection, queued[0]["id"], ["waiting"], "reading")
            first.process.kill()
        clients = [serve().http(key), serve().http(key)]
    for n in range(3, 9):
        queue(clients[n % 2], {"same.md": f"Note {n}.".encode()})
    settled(clients[0])
    assert [each["state"] for each in clients[1].get("/api/uploads").json()["uploads"]] == ["ready"] * 9
    names = ["0.md", "1.md", "2.md", "same.md", *(f"same ({n}).md" for n in range(2, 7))]
    assert list(listed(clients[0], sort="oldest")) == names


def test_a_replaced_document_answers_until_the_new_one_is_read(place):
    _, ada, bob, admin = place
    queue(ada, {"hr/leave.md": b"Leave is 25 days."})
    old = settled(ada)["hr/leave.md"]["document"]
    refused = bob.post("/api/uploads", files={"files": ("new.md", b"Leave is 99 days.")}, params={"replaces": old})
    assert (refused.status_code, bob.get(f"/documents/{old}/replace").status_code) == (403, 403)
    queue(admin, {"new.pdf": b"%PDF-1.4"}, replaces=old)
    queue(admin, {"blank.html": b"<html><body></body></html>"}, replaces=old)
    assert [each["state"] for each in settled(admin).values()] == ["failed", "no_text"]
    with record() as database, turn_of(database, admin.user):
        queue(admin, {"leave-2027.md": b"Leave is 30 days."}, replaces=old)
        assert said(bob, "leave") == ["Leave is 25 days."]
    settled(admin)
    assert said(bob, "leave") == ["Leave is 30 days."]
    ((name, new),) = listed(bob).items()
    assert (name, new["uploader"]) == ("hr/leave-2027.md", admin.user)
    assert [each["name"] for each in ada.get("/api/removed").json()["removed"]] == ["hr/leave.md"]


def test_uploads_are_removed_together_and_brought_back_unless_erased(site, place):
    _, ada, bob, admin = place
    queue(ada, {"Café menu.md": b"Soup is hot.", "walrus.md": b"The walrus naps.", "yak.md": b"The yakety yak hums."})
    queue(bob, {"menu.md": b"Bread is warm."})
    settled(ada), settled(bob)
    assert list(listed(bob, q=f"MENU cafe {ada.user}")) == ["Café menu.md"]
    assert next(iter(listed(bob, sort="largest"))) == "yak.md"
    before = listed(ada)
    assert ada.post("/api/documents/remove", json={"ids": [each["id"] for each in before.values()]}).status_code == 403
    own = [each["id"] for each in before.values() if each["removable"]]
    assert ada.post("/api/documents/remove", json={"ids": own}).json()["removed"] == 3
    assert ada.get("/api/uploads").json()["uploads"] == []
    assert bob.get("/api/removed").json()["removed"] == []
    menu, walrus, yak = (f"/api/removed/{each['id']}" for each in ada.get("/api/removed").json()["removed"])
    assert [each.post(f"{menu}/restore").status_code for each in (bob, admin)] == [404, 202]
    settled(ada)
    back = listed(bob)["Café menu.md"]
    assert (back["uploader"], back["modified"]) == (ada.user, before["Café menu.md"]["modified"])
    assert (ada.delete(walrus).status_code, admin.delete(yak).status_code) == (204, 204)
    assert [admin.post(f"{each}/restore").status_code for each in (walrus, yak)] == [404, 404]
    assert on_disk(site, b"walrus naps") == on_disk(site, b"yakety") == []


@linux_only
def test_an_ingest_is_stopped_and_a_mended_file_of_the_server_comes_back(site, place, docs):
    name, ada, _, admin = place
    write(docs / "hr" / "rota.pdf", "%PDF-1.4")
    write(docs / "old.md", "The gate opens at nine.")
    (docs / "z.md").symlink_to(docs.parent / "gone for good" / "z.md")

    def ended():
        wait_until(lambda: admin.get("/api/ingests").json()["ingests"][0]["status"] != "running")
        return admin.get("/api/ingests").json()["ingests"][0]["status"]

    body = {"paths": [str(docs)], "collection": name}
    with record() as database, collections.ingest_lock(database, name).held():
        stop = f"/api/ingests/{admin.post('/api/ingests', json=body).json()['id']}/stop"
        assert [each.post(stop).status_code for each in (ada, admin)] == [403, 202]
    assert ended() == "stopped"
    admin.post("/api/ingests", json=body)
    assert ended() == "completed"
    page = ada.get("/documents").text
    assert "rota.pdf" in page and str(docs.parent) not in page
    assert "files left to read" not in page
    with record() as database, database.writing() as connection:  # as a crash leaves it
        connection.execute(tables.roots.update().filter_by(path=str(docs.resolve())).values(unfinished=True))
    assert "files left to read" in ada.get("/documents").text and "Read the rest" in admin.get("/documents").text
    run = ada.post("/api/runs", json={"task": "When does the gate open?", "model": name})
    for reply in (run.text, ada.get("/api/collections").text):
        assert "is unfinished" in reply and str(docs.parent) not in reply
    assert (list(listed(ada)), listed(ada, q=docs.parent.name)) == (["hr/rota.pdf", "old.md", "z.md"], {})

    admin.delete(f"/api/documents/{listed(ada)['hr/rota.pdf']['id']}")
    admin.delete(f"/api/documents/{listed(ada)['old.md']['id']}", params={"purge": True})
    write(docs / "hr" / "rota.pdf", pdf(["Bo works on Monday."]))
    admin.post("/api/ingests", json=body)
    assert ended() == "completed" and "bring it back" in admin.get("/documents").text
    assert ada.get("/api/removed").json()["removed"] == []
    removed = admin.get("/api/removed").json()["removed"]
    assert [(each["name"], each["purged"]) for each in removed] == [("hr/rota.pdf", False), ("old.md", True)]
    assert [admin.post(f"/api/removed/{each['id']}/restore").status_code for each in removed] == [202, 409]
    assert ended() == "completed" and said(ada, "Monday gate") == ["Bo works on Monday."]
