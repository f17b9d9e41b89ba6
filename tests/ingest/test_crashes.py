"""Real processes, stopped at bad moments."""

import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.forking import Forked
from tests.support import posix_only, prose, write
from wellread import Library

pytestmark = posix_only

# Ingests with one file to a batch, and dies just before the Nth commit to the record or the index.
DIE_AT_COMMIT = """
import itertools, os, signal, sqlite3, sys
commits, connect = itertools.count(1), sqlite3.connect
def commit():
    if next(commits) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    def trace(statement):
        if statement == "COMMIT" and changes[0] != connection.total_changes:
            changes[0] = connection.total_changes
            commit()
    changes = [0]
    connection.set_trace_callback(trace)
    return connection
sqlite3.connect = traced
from wellread import Library
from wellread.ingest import ingester
from wellread.retrieval.indexes.embedded import EmbeddedIndex
index_commit = EmbeddedIndex._commit
EmbeddedIndex._commit = lambda *arguments: (commit(), index_commit(*arguments))
ingester.SAVE_SECONDS, ingester.FILES_AHEAD_PER_JOB = 0, 1
Library(sys.argv[1], jobs=1).ingest(sys.argv[2])
"""


def fill(docs, files, version, sections=3):
    for number in range(files):
        parts = (f"# Part {part}\n\n{version} {prose(f'{version}{number} {part}', 8)}\n\n" for part in range(sections))
        write(docs / f"{number}.md", "".join(parts))


def versions(library):
    """For each file, the version of each of its chunks. Once all is embedded, both kinds of search show the same."""
    seen = []
    for query, mode in (("text", "dense"), ("old new", "bm25")):
        files = {}
        for hit in library.search(query, 10_000, mode=mode):
            files.setdefault(hit.path, []).append(hit.text.split()[0])
        seen.append(files)
    assert all(set(own) <= set(seen[1][path]) for path, own in seen[0].items())
    assert seen[0] == seen[1] or library.status().collections[0].unembedded
    return seen[1]


def test_a_kill_at_any_commit_leaves_each_file_old_or_new(home, docs, tmp_path):
    fill(docs, 5, "old")
    with Library(home) as library:
        library.ingest(docs)
    (docs / "4.md").unlink()
    (docs / "3.md").rename(docs / "moved.md")
    fill(docs, 3, "new")
    final = {str(docs / f"{number}.md"): ["new"] * 3 for number in range(3)} | {str(docs / "moved.md"): ["old"] * 3}
    half_done = 0
    for commit in range(1, 50):
        copy = shutil.copytree(home, tmp_path / f"home{commit}")
        status = Forked(["-c", DIE_AT_COMMIT, copy, docs, commit], {}, tmp_path).finished(600).returncode
        with Library(copy) as library:
            state = versions(library)
            assert all(chunks in (["old"] * 3, ["new"] * 3) for chunks in state.values())
            assert (str(docs / "3.md") in state) != (str(docs / "moved.md") in state)
            if commit > 1 and state != final:
                assert "interrupted" in library.search("text").notices[0]
            saved = sum(chunks[0] == "new" for chunks in state.values())
            half_done += 0 < saved < 3
            waiting = library.status().collections[0].unembedded
            assert library.ingest(docs).embedded == 3 * (3 - saved) + waiting
            assert versions(library) == final and not library.search("text").unfinished
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert status == 0 and half_done


def test_a_kill_while_the_home_is_made_leaves_one_that_opens(docs, tmp_path):
    fill(docs, 1, "new")
    for commit in (1, 2, 3):
        home = tmp_path / f"home{commit}"
        assert (
            subprocess.run([sys.executable, "-c", DIE_AT_COMMIT, home, docs, str(commit)]).returncode == -signal.SIGKILL
        )
        with Library(home) as library:
            assert library.ingest(docs).added == 1


def test_a_full_disk_ends_clearly_and_the_next_ingest_goes_on(cli, home, docs):
    import resource

    fill(docs, 3, "old")
    cli.json("ingest", docs)
    fill(docs, 70, "new")
    limit = 500_000  # no file may grow past this, which is how a full disk looks to a writer
    failure = cli.json(
        "ingest", docs, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert re.search("Free some disk space", failure["error"])
    with Library(home) as library:
        assert all(chunks in (["old"] * 3, ["new"] * 3) for chunks in versions(library).values())
        assert library.search("text").unfinished
        library.ingest(docs)
        assert list(versions(library).values()) == [["new"] * 3] * 70


def test_another_process_searches_during_an_ingest_and_hears_that_it_is_unfinished(cli, library, docs, monkeypatch):
    monkeypatch.setattr("wellread.ingest.ingester.SAVE_SECONDS", 0)
    fill(docs, 30, "new")
    replies = []

    def search_once(progress):
        if progress.done and not replies:
            replies.append(cli.json("search", "lantern"))

    library.ingest(docs, progress=search_once)
    assert replies[0]["hits"] and replies[0]["unfinished"] and "still running" in replies[0]["notices"][0]
    assert cli.json("search", "lantern")["unfinished"] is False


def test_two_ingests_at_once_double_nothing(cli, library, docs):
    fill(docs, 20, "new")
    processes = [cli.start("ingest", docs) for _ in range(2)]
    outputs = sorted(process.communicate()[0].split(",")[0] for process in processes)
    assert outputs == ["Files: 0 added", "Files: 20 added"]
    assert list(versions(library).values()) == [["new"] * 3] * 20


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_was_saved(cli, library, docs, stop):
    fill(docs, 600, "new")
    process = cli.start("ingest", docs, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    while process.poll() is None and not any(each.documents for each in library.status().collections):
        time.sleep(0.05)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert 0 < len(versions(library)) < 600
