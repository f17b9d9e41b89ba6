import shutil

import pytest

from tests.support import NOTES, counts, found, posix_only, prose, searchable, write
from wellread import Filter, Library, UsageError, WellreadError
from wellread.retrieval.presets import PRESETS


def test_a_removal_holds_until_it_is_undone(library, docs):
    file, _ = write(docs / "a.md", "Otters."), write(docs / "b.md", "Herons.")
    library.ingest(docs)
    assert library.remove(file).removed == 1
    assert file.exists() and found(library, "otters") == []

    write(file, "Otters again.")
    assert library.ingest(docs).skipped == {"removed": 1}
    assert "remove --undo" in library.ingest(file).warnings[0].reason
    with pytest.raises(WellreadError, match="remove --undo"):
        library.show(file)
    assert searchable(library) == ["b.md"]

    assert library.remove(file, undo=True).restored == [str(file)]
    assert counts(library.ingest()) == {"added": 1, "unchanged": 1}


def test_a_removed_folder_keeps_out_new_files_in_that_collection_only(library, docs):
    old = write(docs / "private" / "a.md", "Text.")
    write(docs / "private2" / "b.md", "Text.")
    library.ingest(docs)
    library.remove(old.parent)
    write(docs / "private" / "new.md", "Text.")
    library.ingest(docs)
    library.ingest(docs, collection="other")
    assert (searchable(library), len(searchable(library, collection="other"))) == (["b.md"], 3)
    assert str(old.parent) in library.remove(old, undo=True).problems[0].reason


@posix_only
def test_a_folder_includes_what_its_symlinks_lead_to(library, docs, tmp_path):
    (docs / "link").symlink_to(write(tmp_path / "outside" / "linked.md", "Text.").parent)
    (docs / "other.md").symlink_to(write(tmp_path / "second" / "rooted.md", "Text."))
    library.ingest(docs, tmp_path / "second")
    assert searchable(library, where=Filter(path=docs)) == ["linked.md", "rooted.md"]
    assert library.remove(docs).removed == 1
    assert searchable(library) == ["rooted.md"]
    library.remove(docs, undo=True)
    assert counts(library.ingest()) == {"added": 1, "unchanged": 1}


def test_a_path_that_is_not_there_is_a_problem_and_is_not_remembered(library, docs):
    library.ingest(docs)
    assert "not in collection" in library.remove(docs / "typo.md").problems[0].reason
    assert "was not removed" in library.remove(docs / "typo.md", undo=True).problems[0].reason


def test_a_removal_during_an_ingest_holds(library, docs):
    for number in range(5):
        write(docs / f"{number}.md", prose(number, 3))
    library.ingest(docs, progress=lambda _: library.remove(docs / "4.md"))
    assert searchable(library) == ["0.md", "1.md", "2.md", "3.md"]


def test_a_collection_keeps_its_embedder_until_reindex(home, docs):
    write(docs / "najem.txt", "Czynsz wynosi dwa tysiące złotych miesięcznie.")
    write(docs / "long.txt", prose(0, 18))
    write(docs / "empty.txt", "")
    with Library(home) as english, Library(home, preset="multilingual") as multilingual:
        with Library(home, preset="english") as chosen:
            before = chosen.ingest(docs).chunks
        with pytest.raises(UsageError, match=r"reindex.*--preset multilingual"):
            multilingual.ingest(docs)
        result = multilingual.search("czynsz")
        assert result.hits == english.search("czynsz").hits and "reindex" in result.notices[0]

        shutil.rmtree(docs)
        report = multilingual.reindex()
        assert report.embedded == report.chunks > before  # a smaller window, so more chunks
        assert english.status().collections[0].embedder == PRESETS["multilingual"].embedder
        assert "dwa tysiące" in english.ask("How much is the monthly rent?").answer  # no preset named, so it follows


def test_an_interrupted_reindex_leaves_search_whole_and_goes_on(home, docs, monkeypatch):
    monkeypatch.setattr("wellread.ingest.ingester.SAVE_SECONDS", 0)
    for number in range(60):
        write(docs / f"{number}.md", prose(number, 2))

    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    with Library(home) as library, Library(home, preset="multilingual", jobs=1) as switching:
        library.ingest(docs)
        before = library.search("copper lantern")
        with pytest.raises(KeyboardInterrupt):
            switching.reindex(progress=interrupt)
        assert library.search("copper lantern") == before
        assert 0 < switching.reindex().embedded < 60
        assert len(searchable(library)) == 60


def test_a_text_added_during_a_reindex_is_not_lost(home):
    with Library(home) as library, Library(home, preset="multilingual") as switching:
        library.ingest(NOTES)
        added = []
        switching.reindex(progress=lambda _: added or added.append(library.add_text("Otters hold hands.", "late")))
        assert found(library, "otters", "hybrid")[0] == "text:late"
