import json
import os
import queue
import shutil
import signal
import threading
from contextlib import contextmanager

import pytest
import watchfiles

from tests.agent.support import wait_until
from tests.support import found, posix_only, searchable, write
from wellread.ingest import watching


@contextmanager
def watched(library, *paths):
    stop, reports = threading.Event(), queue.SimpleQueue()
    thread = threading.Thread(target=lambda: [*map(reports.put, library.watch(*paths, stop=stop))])
    thread.start()
    try:
        reports.get(timeout=60)
        yield reports
    finally:
        stop.set()
        thread.join()


@pytest.fixture(params=["events", "polling"])
def _one_way_alone(request, monkeypatch):
    def out_of_watches(*paths, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watching, "WITH_EVENTS", (600, 1))
    monkeypatch.setattr(watching, "WITHOUT_EVENTS", (600, 1) if request.param == "events" else (0.1, 1))
    if request.param == "polling":
        monkeypatch.setattr(watchfiles, "watch", out_of_watches)


@pytest.mark.usefixtures("_one_way_alone")
def test_edits_atomic_saves_renames_and_deletions_are_followed(library, docs, tmp_path):
    note, single = write(docs / "note.md", "About wombats."), write(tmp_path / "apart" / "single.md", "About ibises.")
    with watched(library, docs, single) as reports:
        write(note, "About puffins.")
        wait_until(lambda: found(library, "puffins"))
        for file, word in ((note, "tapirs"), (single, "lemurs"), (single, "geckos")):
            write(file.with_name(".save.tmp"), f"About {word}.").replace(file)
            wait_until(lambda: found(library, word) == [file.name])  # noqa: B023
        (docs / "new" / "deep").mkdir(parents=True)
        note.rename(docs / "new" / "deep" / "moved.md")
        wait_until(lambda: searchable(library) == ["moved.md", "single.md"])
        write(docs / ".wellreadignore", "deep/")
        wait_until(lambda: searchable(library) == ["single.md"])
        shutil.rmtree(docs)
        write(docs / "again.md", "The folder is back.")
        wait_until(lambda: searchable(library) == ["again.md", "single.md"])
    told = [reports.get() for _ in range(reports.qsize())]
    assert [each.embedded for each in told if each.moved] == [0]


def test_a_file_system_that_is_silent_is_still_polled(library, docs, monkeypatch):
    def silent(*paths, stop_event, **options):
        stop_event.wait()
        yield from ()

    monkeypatch.setattr(watchfiles, "watch", silent)
    monkeypatch.setattr(watching, "WITH_EVENTS", (0.1, 1))
    with watched(library, docs):
        write(docs / "note.md", "About puffins.")
        wait_until(lambda: found(library, "puffins"))


def test_an_unmounted_drive_is_reported_and_the_watch_goes_on(library, docs, tmp_path):
    for number in range(25):
        write(docs / f"{number}.md", f"Note {number}.")
    with watched(library, docs) as reports:
        docs.rename(tmp_path / "away")
        assert "mounted" in reports.get(timeout=60).problems[0].reason
        assert len(searchable(library)) == 25
        write(tmp_path / "away" / "new.md", "About newts.")
        (tmp_path / "away").rename(docs)
        back = reports.get(timeout=60)
        assert (back.added, back.unchanged, back.problems) == (1, 25, [])


@posix_only
def test_the_command_prints_a_line_for_each_change_and_ends_cleanly(cli, docs):
    write(docs / "a.md", "One.")
    process = cli.start("ingest", docs, "--watch", "--json")
    try:
        assert json.loads(process.stdout.readline())["added"] == 1
        os.replace(write(docs / ".b", "Two."), docs / "b.md")
        assert json.loads(process.stdout.readline())["changes"] == [
            {"path": str(docs / "b.md"), "action": "added", "previous": None}
        ]
    finally:
        process.send_signal(signal.SIGTERM)
        rest, log = process.communicate(timeout=60)
    assert (process.returncode, rest) == (0, ""), log
