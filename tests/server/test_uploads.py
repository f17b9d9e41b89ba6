"""An upload replaces another only when that was asked for, and then says so."""

from concurrent.futures import ThreadPoolExecutor

from tests.server.test_upload_queue import settled


def stored(client):
    return {
        each["path"].rpartition("/")[2]: client.get(f"/api/documents/{each['id']}/chunks").json()["chunks"][0]["text"]
        for each in client.get("/api/documents").json()["documents"]
    }


def send(client, *texts, name="notes.md", **form):
    files = [("files", (name, text.encode())) for text in texts]
    client.post("/documents", files=files, data=form)
    settled(client)
    return client.get("/documents").text


def test_a_documents_page_marks_what_search_leaves_out(serve):
    client = serve().http()
    send(client, "Add ~~salt~~ sugar.")
    [document] = client.get("/api/documents").json()["documents"]
    assert stored(client) == {"notes.md": "Add ~~salt~~ sugar."}
    assert "Add <s>salt</s> sugar." in client.get(f"/documents/{document['id']}").text
    assert [hit["text"] for hit in client.post("/api/search", json={"query": "salt"}).json()["hits"]] == ["Add sugar."]


def test_the_pages_keep_files_of_the_same_name(serve):
    client = serve().http()
    assert "this one is notes (2).md" in send(client, "Flour.", "Salt.")
    assert "this one is notes (3).md" in send(client, "Yeast.")
    send(client, "Flour.", "Salt.")  # the same bytes again add nothing
    assert stored(client) == {"notes.md": "Flour.", "notes (2).md": "Salt.", "notes (3).md": "Yeast."}
    assert len(client.post("/api/search", json={"query": "flour, salt and yeast"}).json()["hits"]) == 3

    assert "it replaced your earlier upload" in send(client, "Rye.", "Oats.", replace="true")
    assert [stored(client)[name] for name in ("notes.md", "notes (4).md")] == ["Rye.", "Oats."]

    texts = [f"List {n}." for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: send(client, text, name="list.md"), texts))
    assert sorted(text for name, text in stored(client).items() if name.startswith("list")) == texts


def test_rest_says_that_it_replaced_and_can_keep_both(serve):
    client = serve().http()

    def post(text, **query):
        return client.post("/api/documents", files={"file": ("notes.md", text)}, params=query).json()["warnings"]

    assert post(b"Flour.") == []
    assert post(b"Salt.") == ["it replaced your earlier upload of that name"]
    assert post(b"Yeast.", replace=False) == ["you have another upload of that name, so this one is notes (2).md"]
    assert stored(client) == {"notes.md": "Salt.", "notes (2).md": "Yeast."}
