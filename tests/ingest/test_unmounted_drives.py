import os
import shutil
import threading

import pytest

from tests.support import counts, posix_only, searchable, write
from wellread import MassDeletionError


def refuses(library, *paths):
    before = searchable(library)
    for dry_run in (True, False):
        with pytest.raises(MassDeletionError, match="--allow-mass-delete"):
            library.ingest(*paths, dry_run=dry_run)
    assert searchable(library) == before
    return library.ingest(*paths, allow_mass_delete=True).removed


@pytest.mark.parametrize(
    ("held", "left"), [(1, None), (20, []), (2, [".DS_Store", "lost+found/x", "Thumbs.db"]), (3, ["NOT MOUNTED.txt"])]
)
def test_a_root_that_is_missing_or_empty_is_refused_at_any_size(library, docs, held, left):
    for number in range(held):
        write(docs / "sub" / f"{number}.md", "Note.")
    library.ingest(docs)
    shutil.rmtree(docs if left is None else docs / "sub")
    for name in left or []:
        write(docs / name, "Litter.")
    assert refuses(library) == held


def test_a_named_file_is_removed_only_while_its_folder_is_in_use(library, docs):
    first, second = write(docs / "a.md", "One."), write(docs / "b.md", "Two.")
    library.ingest(first, second)
    first.unlink()
    assert counts(library.ingest()) == {"removed": 1, "unchanged": 1}
    second.unlink()
    assert refuses(library) == 1


def test_a_mount_inside_a_root_is_told_from_a_folder_that_was_emptied(library, docs, monkeypatch):
    files = [write(docs / name, f"In {name}.") for name in ("a.md", "inbox/b.md", "drive/c.md")]
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(docs / "drive") and files[2].exists())
    library.ingest(docs)
    files[1].unlink()
    assert library.ingest(docs).removed == 1
    files[2].unlink()
    assert refuses(library, docs) == 1
    assert library.status().collections[0].roots == [str(docs)]


@posix_only
def test_a_link_to_a_missing_drive_is_refused(library, docs, tmp_path):
    write(docs / "a.md", "Here.")
    (docs / "drive").symlink_to(write(tmp_path / "drive" / "b.md", "There.").parent)
    library.ingest(docs)
    shutil.rmtree(tmp_path / "drive")
    assert refuses(library, docs) == 1


def test_a_lone_file_may_be_renamed_and_edited(library, docs):
    file = write(docs / "a.md", "One.")
    library.ingest(docs)
    write(file.rename(docs / "b.md"), "Two.")
    assert counts(library.ingest(docs)) == {"added": 1, "removed": 1}


def test_a_watch_reports_it_and_keeps_the_documents(library, docs):
    file = write(docs / "a.md", "One.")
    reports = library.watch(docs, stop=threading.Event())
    next(reports)
    file.unlink()
    assert "vanished" in next(reports).problems[0].reason
    reports.close()
    assert searchable(library) == ["a.md"]
