"""Creating, renaming and deleting collections."""

# ruff: noqa: F811  the fixtures are imported
import secrets
from contextlib import closing

from tests.server.browser import shared_site, site  # noqa: F401
from tests.server.support import new_key, said
from wellread import Library, Memory
from wellread.admin.backup import reapply
from wellread.cli import main
from wellread.settings import Settings, load_settings
from wellread.store import collections, evaluation, keys, open_database, renaming, runs

LEASE = b"The rent is 1,850 euros a month, due on the third working day. The landlord is Quillfeather."
QUESTION = "How much is the rent?"


def api(site, role="user", limited_to=None):
    name, key = site.user(role, limited_to)
    client = site.server.http(key)
    client.user = name
    return client


def filled(admin):
    name = f"c{secrets.token_hex(3)}"
    assert admin.post("/api/collections", json={"name": name}).status_code == 201
    assert admin.post("/api/documents", params={"collection": name}, files={"file": ("a.txt", LEASE)}).is_success
    return name


def names(client):
    return [each["name"] for each in client.get("/api/collections").json()["collections"]]


def rule_for(site, scope, text="Always begin with a greeting."):
    with Memory(site.home) as memory:
        rule = memory.add(text, "procedural", user=f"u{secrets.token_hex(3)}")
        return memory.review.approve(rule.id, by="rita", scope=scope).id


def ask(client, model, **more):
    return client.post("/api/runs", json={"task": QUESTION, "model": model, **more}).json()


def stopped_run(site, user, collection):
    with Library(site.home) as library:
        context = {"collection": collection, "where": {}}
        run = library.services.assistant.runner.start(QUESTION, {"user": user, "context": context}, None)
        library.services.assistant.runs.store.interrupt(run.name, "Stopped.")
        return run.name


def test_who_may_create_which_name(site):
    admin, user, promised = api(site, "admin"), api(site), api(site, "user", ["promised"])
    for name, status in {"shop": 400, "Wellread": 400, "a/b": 400, "": 400, "x" * 65: 400, "DEFAULT": 409}.items():
        assert admin.post("/api/collections", json={"name": name}).status_code == status, name
    assert admin.patch("/api/collections/default", json={"name": "shop"}).status_code == 400
    assert main(["ingest", str(site.shop), "--collection", "wellread"]) == 2 and "wellread" not in names(admin)
    assert user.post("/api/collections", json={"name": "mine"}).status_code == 403
    assert promised.post("/api/collections", json={"name": "mine"}).status_code == 403
    assert admin.patch("/api/collections/default", json={"name": "promised"}).status_code == 409
    rule_for(site, "collection:ruled")
    assert admin.patch("/api/collections/default", json={"name": "ruled"}).status_code == 409
    assert promised.post("/api/collections", json={"name": "promised"}).status_code == 201
    assert promised.delete("/api/collections/promised").status_code == 403
    assert user.patch("/api/collections/default", json={"name": "mine"}).status_code == 403
    assert api(site, "admin", ["promised"]).delete("/api/collections/default").status_code == 404
    with closing(open_database(load_settings())) as database, collections.ingest_lock(database, "promised").held():
        assert "being read" in admin.delete("/api/collections/promised").text
    assert {"default", "promised"} <= set(names(admin)) and "mine" not in names(admin)


def test_a_rename_carries_all_that_names_it_and_leaves_nothing_for_the_old_name(site):
    admin = api(site, "admin")
    old = filled(admin)
    new, user, rule = f"{old}-new", api(site, "user", [old]), rule_for(site, f"collection:{old}")
    with closing(open_database(load_settings())) as database, database.writing() as connection:
        keys.set_member(connection, keys.Member(f"kim-{old}", "user", [old]))
    member = site.server.http(new_key("front", forwards=True), **{"x-wellread-user": f"kim-{old}"})
    first, stopped = ask(user, old), stopped_run(site, user.user, old)
    assert user.post(f"/api/runs/{first['run']}/case").status_code == 201
    chat = member.post("/v1/chat/completions", json={"model": old, "messages": said(QUESTION)}).json()

    assert admin.patch(f"/api/collections/{old}", json={"name": new}).json()["documents"] == 1
    assert admin.post("/api/collections", json={"name": old}).status_code == 201
    assert names(user) == names(member) == [new]
    approved = admin.get(f"/api/proposals/{rule}").json()
    assert (approved["status"], approved["scope"]) == ("active", f"collection:{new}")
    assert {each["collection"] for each in user.get("/api/runs").json()["runs"]} == {new}
    assert "1,850" in user.post(f"/api/runs/{stopped}/resume").json()["answer"]
    assert "1,850" in user.get(user.get(f"/api/runs/{first['run']}").json()["citations"][0]["url"]).text
    history = said(QUESTION, chat["choices"][0]["message"]["content"], "And when is the rent due?")
    followed = member.post("/v1/chat/completions", json={"model": new, "messages": history}).json()
    assert followed["thread"] == chat["thread"]
    assert "begin with a greeting" in str(site.model.requests[-3:])
    with closing(open_database(load_settings())) as database, database.reading() as connection:
        assert [each.content["collection"] for each in evaluation.cases_of(connection, user.user)] == [new]
    left = admin.delete(f"/api/collections/{old}", params={"dry_run": True}).json()
    assert left.pop("name") == old and not any(left.values())


def test_deleting_removes_the_bytes_and_the_index_and_passes_nothing_on(site):
    admin = api(site, "admin")
    name = filled(admin)
    secret = b"The vault's word is zanzibarquartz."
    admin.post("/api/documents", params={"collection": name}, files={"file": ("b.txt", secret)})
    user, rule = api(site, "user", [name]), rule_for(site, f"collection:{name}")
    both = api(site, "user", [name, "default"])
    elsewhere = site.server.http(new_key(both.user, "user", ["default"]))
    stopped = stopped_run(site, user.user, name)
    with closing(open_database(load_settings())) as database:
        with database.reading() as connection:
            collection = collections.find(connection, name)
        vault = admin.get("/api/documents", params={"collection": name}).json()["documents"][1]["id"]
        assert list((site.home / "indexes").glob(f"{collection.key}*"))
        read = ask(both, name)["run"]
        both.post(f"/api/runs/{read}/case")
        thread = user.post("/api/threads").json()["id"]
        user.post(f"/api/threads/{thread}/documents", files={"file": ("c.txt", LEASE)})
        assert "1 attached file will be deleted" in admin.get(f"/collections/{name}/delete").text
        with database.writing() as connection:
            collections.mark(connection, collection, local_only=True)

        gone = admin.delete(f"/api/collections/{name}").json()
        assert gone == {
            "name": name,
            "documents": 2,
            "attachments": 1,
            "rules": 1,
            "keys": 2,
            "members": 0,
            "cases": 1,
            "unfinished_runs": 1,
        }
        with database.reading() as connection:
            assert runs.any_local_only(connection, [f"collection:{collection.key}"])
    assert not list((site.home / "indexes").glob(f"{collection.key}*"))
    assert admin.get(f"/api/documents/{vault}").status_code == 404
    assert admin.post("/api/collections", json={"name": name}).status_code == 201
    assert (names(user), names(both)) == ([], ["default"])
    assert "You have access to no collection" in user.get("/documents").text
    assert "user · no collection" in admin.get("/admin/keys", params={"q": user.user}).text
    assert admin.get(f"/api/proposals/{rule}").json()["status"] == "revoked"
    assert user.get(f"/api/runs/{stopped}").json()["status"] == "cancelled"
    run = both.get(f"/api/runs/{read}").json()
    assert run["collection"] == f"{name} (deleted)" and both.get("/", params={"thread": run["thread"]}).is_success
    assert elsewhere.get(f"/api/runs/{read}").status_code == 404


def test_a_page_left_open_does_not_make_a_renamed_collection_anew(site):
    admin = api(site, "admin")
    old = filled(admin)
    admin.patch(f"/api/collections/{old}", json={"name": f"{old}-new"})
    refused = admin.post("/documents", data={"collection": old}, files={"files": ("b.txt", LEASE)})
    assert refused.status_code == 404 and f"{old}-new" in refused.text
    assert "<code>collection</code> names default" in admin.get("/collections/default/rename").text


def test_no_file_keeps_the_words_of_a_deleted_collection(site):
    admin = api(site, "admin")
    name = filled(admin)
    admin.post("/api/documents", params={"collection": name}, files={"file": ("b.txt", b"Ask for xylocarpium.")})

    def holders():
        return [each for each in site.home.rglob("*") if each.is_file() and b"xylocarp" in each.read_bytes()]

    assert holders() and admin.delete(f"/api/collections/{name}").is_success and not holders()


def test_a_restored_record_takes_the_names_that_the_homes_keys_use(tmp_path):
    models = collections.Models("english", "embedder", "reranker")
    with (
        closing(open_database(Settings(tmp_path / "home"))) as home_database,
        home_database.writing() as home,
        closing(open_database(Settings(tmp_path / "backup"))) as backup_database,
        backup_database.writing() as backup,
    ):
        made = {name: collections.find_or_create(home, name, models) for name in "abc"}
        backup.execute(collections.collections.insert(), [vars(each) for each in made.values()])
        renaming.delete(home, made["c"], "ada")
        renaming.rename(home, made["b"], "c")
        renaming.rename(home, made["a"], "b")
        notices = reapply(home, backup, store=None)
        restored = {each.key: each.name for each in collections.every(backup)}
    assert [restored[each.key] for each in made.values()] == ["b", "c", f"c-{made['c'].key[:8]}"]
    assert [each.partition(" is ")[0] for each in notices] == [
        *(f"The backup's collection {name}" for name in "abc"),
        f"The deleted collection {restored[made['c'].key]}",
    ]
