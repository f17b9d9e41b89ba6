import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import wellread
from tests.support import NOTES, counts, found, prose, searchable, write
from wellread import Filter, Library, UsageError, WellreadError


def test_every_exported_name_loads():
    assert [getattr(wellread, name).__name__ for name in wellread.__all__] == wellread.__all__
    assert not hasattr(wellread, "Database")


def test_an_added_text_is_found_replaced_and_removed(library):
    path = library.add_text("The spare key hangs behind the boiler.", "keys.md", tags="house")
    assert path == "text:keys.md"
    assert library.ask("Where is the spare key?", where=Filter(tag="house")).citations[0].path == path

    library.add_text("The spare key is with the neighbour.", "keys.md")
    assert [passage.text for passage in library.show(path)] == ["The spare key is with the neighbour."]
    assert found(library, "key", where=Filter(tag="house")) == []

    assert library.remove(path).removed == 1
    assert searchable(library) == []
    library.add_text("The spare key is lost.", "keys.md")
    assert found(library, "lost") == [path]


def test_the_same_unnamed_text_is_added_once_and_survives_a_sync(library, docs):
    assert library.add_text("Water the ferns on Sunday.") == library.add_text("Water the ferns on Sunday.")
    library.ingest(docs)
    assert len(found(library, "ferns")) == 1


@pytest.mark.sqlite_only
def test_two_homes_in_one_process_stay_apart(tmp_path):
    with Library(tmp_path / "a") as first, Library(tmp_path / "b") as second:
        first.add_text("Otters hold hands.", "otters")
        second.add_text("Herons stand still.", "herons")
        assert (searchable(first), searchable(second)) == (["text:otters"], ["text:herons"])


def test_collections_stay_apart(library, docs):
    work, private = write(docs / "work" / "plan.md", "Launch in May."), write(docs / "diary.md", "Launch a boat.")
    library.ingest(work.parent, collection="work")
    library.ingest(private)
    assert (found(library, "launch", collection="work"), found(library, "launch")) == (["plan.md"], ["diary.md"])
    with pytest.raises(WellreadError, match=r"no collection wrok.*default, work"):
        library.search("launch", collection="wrok")


def test_it_works_inside_a_running_event_loop(library):
    async def main():
        library.ingest(NOTES)
        beside = await asyncio.to_thread(library.ask, "When does the mill deliver flour?")
        return library.ask("When does the mill deliver flour?"), beside

    inside, beside = asyncio.run(main())
    assert "Tuesdays and Fridays" in inside.answer
    assert inside == beside


def test_threads_may_write_and_search_at_once(library, docs):
    def work(number):
        if number % 2:
            library.add_text(f"Locker {number} holds codeword{number}x. {prose(number, 3)}", f"{number}")
        else:
            library.ingest(write(docs / f"{number}.md", f"Locker {number} holds codeword{number}x."))
        return library.search(f"codeword{number}x", 1, mode="hybrid")[0].text

    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(work, range(24)))
    assert all(f"codeword{number}x" in text for number, text in enumerate(texts))
    assert len(searchable(library)) == 24


def test_threads_may_open_a_new_home_at_once(home):
    def work(number):
        with Library(home) as opened:
            return opened.add_text(f"Note number {number}.")

    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(work, range(4)))
    with Library(home) as opened:
        assert searchable(opened) == sorted(paths)


def test_an_empty_home_says_how_to_start(library):
    result, answer = library.search("anything"), library.ask("anything?")
    assert (result.hits, answer.answered) == ([], False)
    assert "wellread ingest" in result.notices[0]


def test_paths_may_come_as_a_list_and_an_empty_list_syncs_nothing(library, docs):
    assert counts(library.ingest([write(docs / "a.md", "One."), str(write(docs / "b.md", "Two."))])) == {"added": 2}
    assert counts(library.ingest([])) == {}
    assert counts(library.ingest()) == {"unchanged": 2}


@pytest.mark.parametrize(
    "call",
    [
        lambda library: library.search("  "),
        lambda library: library.search(None),
        lambda library: library.search("x" * 100_001),
        lambda library: library.search("word", 0),
        lambda library: library.search("word", mode="fuzzy"),
        lambda library: library.search("word", collection="a/b"),
        lambda library: library.search("word", where=Filter(since="last week")),
        lambda library: library.search("word", where=Filter(since="2026-02-01", until="2026-01-01")),
        lambda library: library.add_text(" "),
        lambda library: library.add_text(b"bytes"),
        lambda library: library.ingest(""),
        lambda library: library.ingest(7),
        lambda library: library.ingest(each for each in [7]),
        lambda library: library.ingest("notes", allow_secrets="no"),
        lambda library: library.search("word", where={"type": "pdf"}),
        lambda library: library.show(None),
        lambda library: library.add_text("Text.", tags=[1]),
        lambda library: library.backup(7),
        lambda library: library.ingest(),
        lambda library: (library.close(), library.search("word")),
    ],
)
def test_wrong_arguments_are_usage_errors(library, call):
    with pytest.raises(UsageError):
        call(library)
