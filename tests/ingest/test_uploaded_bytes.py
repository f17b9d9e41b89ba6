"""An upload keeps its bytes: in backups, for a newer reader, and until a purge."""

from dataclasses import replace

from tests.support import found
from wellread.ingest import uploading
from wellread.store import documents, uploads

PATH, DATA = "text:uploads/ada/zoo.md", b"# Zoo\n\nThe okapi is fed at noon. <!-- marmalade -->"


def stored(library):
    collection = library.services.retriever.existing("default")
    with library.services.database.reading() as connection:
        row = documents.find(connection, collection, PATH)
        return collection, row, uploads.data_at(connection, collection, PATH)


def test_a_backup_has_them_and_a_purge_erases_them_also_after_a_restore(library, tmp_path):
    uploading.add_file(library.services.ingester, "default", PATH, DATA)
    library.backup(tmp_path / "backup.zip")
    uploading.add_file(library.services.ingester, "default", PATH, b"Another.")
    library.restore(tmp_path / "backup.zip", replace=True)
    assert stored(library)[2] == DATA
    library.remove(PATH)
    assert found(library, "okapi") == []
    assert library.remove(PATH, undo=True).restored == [PATH] and len(found(library, "okapi")) == 1
    library.remove(PATH)
    assert library.remove(PATH, purge=True).problems == []
    assert not [each for each in library.home.rglob("*") if each.is_file() and b"marmalade" in each.read_bytes()]
    library.restore(tmp_path / "backup.zip", replace=True)
    assert stored(library)[1:] == (None, None)


def test_a_newer_reader_reads_it_again_at_the_next_ingest(library):
    uploading.add_file(library.services.ingester, "default", PATH, DATA)
    collection, row, _ = stored(library)
    assert library.ingest().updated == 0
    with library.services.database.writing() as connection:  # as an older reader left it
        documents.save(connection, collection, replace(row, reader_version=row.reader_version - 1, title="Misread"))
    assert [library.ingest(dry_run=True).updated, library.ingest().updated, library.ingest().updated] == [1, 1, 0]
    assert stored(library)[1:] == (row, DATA)


def test_a_text_that_takes_its_path_does_not_get_its_bytes(library):
    uploading.add_file(library.services.ingester, "default", PATH, DATA)
    library.add_text("Something else.", PATH)
    row = stored(library)[1]
    with library.services.database.reading() as connection:
        assert uploads.data_of(connection, row) is None
