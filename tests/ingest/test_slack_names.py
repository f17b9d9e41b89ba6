import json

from tests.ingest.readers.test_chats import ANN, USERS, export, message


def test_a_changed_list_of_users_renames_speakers_and_a_moved_export_is_not_read_again(library, docs):
    (docs / "old" / "galley").mkdir(parents=True)
    for name, text in export(message(0, ANN, "The kettle leaks.")).items():
        (docs / "old" / name).write_text(text)
    library.ingest(docs)
    (docs / "old").rename(docs / "new")
    assert library.ingest(docs).moved == 3
    (docs / "new" / "users.json").write_text(json.dumps(USERS).replace("Ann Ray", "Ann Moss"))
    library.ingest(docs)
    assert "Ann Moss: The kettle" in library.search("kettle", mode="bm25")[0].text
