"""A file that is attached to a conversation is found by that conversation alone."""

import pytest

from wellread import Filter, Memory
from wellread.errors import NotFoundError
from wellread.retrieval.browsing import CollectionBrowser
from wellread.server.access import Caller
from wellread.server.state import AppState
from wellread.server.user_documents import UserDocuments

OFFER = b"# Offer\n\nThe salary of the zookeeper is 61,300 euros a year."
QUESTION = "What is the salary of the zookeeper?"


@pytest.fixture
def people(library):
    library.add_text("The ferry leaves at six in the morning.", "ferry.md")
    state = AppState(library)
    return UserDocuments(state, Caller("ada", "user")), UserDocuments(state, Caller("root", "admin"))


def on_disk(library, word):
    return [each.name for each in library.home.rglob("*") if each.is_file() and word in each.read_bytes().lower()]


def test_only_its_owners_thread_finds_it(library, people):
    ada, root = people
    offer = ada.attach("offer.md", OFFER, None, "t1")
    ada.attach("pay.csv", b"keeper,pay\nBo,700\nCy,41\n", None, "t1")
    assert [each.id for each in ada.attached("t1")] == [offer.id, offer.id + 1]
    assert ada.attached("t2") == root.attached("t1") == []

    def ask(question, user="ada", thread="t1", **options):
        return library.ask(question, user=user, thread=thread, **options).answer

    forged = Filter(attached=offer.path.removesuffix("offer.md"))
    for others in ({"thread": "t2"}, {"user": "root"}, {"user": "root", "where": forged}):
        assert "61,300" not in ask(QUESTION, **others)
        assert "offer.md" not in ask("Which documents do you have?", **others)
        assert "741" not in ask("What is the total pay in pay.csv?", **others)
    assert "61,300" in ask(QUESTION)
    assert "61,300" in ask(QUESTION, where=Filter(path="text:ferry.md"))
    assert "offer.md" in ask("Which documents do you have?")
    assert "741" in ask("What is the total pay in pay.csv?")

    for where in (None, Filter(type="md"), Filter(path="text:uploads")):
        assert {each.path for each in library.search(QUESTION, where=where)} <= {"text:ferry.md"}
    retriever = library.services.retriever
    browser = CollectionBrowser(retriever, retriever.existing("default"))
    assert (browser.mentions("zookeeper").found, browser.resolve("offer.md")) == ([], [])
    assert [each.path for each in ada.every()] == ["text:ferry.md"]
    assert library.status().collections[0].documents == 1
    for look in (lambda: root.read(offer.id), lambda: root.remove(offer.id), lambda: ada.id_of(offer.path)):
        with pytest.raises(NotFoundError):
            look()
    library.reindex()
    assert ada.read(offer.id)[1]


def test_dropping_it_leaves_no_byte_and_a_restore_does_not_bring_it_back(library, people, tmp_path):
    ada, root = people
    ada.attach("offer.md", OFFER, None, "t1")
    kept = root.attach("note.md", b"The gate opens at nine.", None, "t1")
    library.backup(tmp_path / "backup.zip")
    assert on_disk(library, b"zookeep")
    assert (ada.drop_attached("t1"), ada.drop_attached("t1")) == (1, 0)
    assert on_disk(library, b"zookeep") == []
    library.restore(tmp_path / "backup.zip", replace=True)
    assert (ada.attached("t1"), root.attached("t1")) == ([], [kept])


def test_forgetting_a_user_erases_their_attachments_and_removed_uploads(library, people):
    ada, _ = people
    ada.attach("offer.md", OFFER, None, "t1")
    ada.remove(ada.upload("old.md", b"The walrus is fed at noon.").id)
    shared = ada.upload("map.md", b"The gate is in the north.")
    with Memory(library.home) as memory:
        memory.forget_user("ada")
    assert on_disk(library, b"zookeep") == on_disk(library, b"walrus") == []
    assert shared in ada.every()
