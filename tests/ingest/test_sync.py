import os
import random
import shutil
import sys
import time
from dataclasses import replace

import docx
import pytest

from tests.support import counts, found, linux_only, obey_permissions, pdf, posix_only, prose, saved, searchable, write
from wellread import Library, MassDeletionError
from wellread.ingest.readers import READERS
from wellread.ingest.sync import Manifest


@pytest.fixture(scope="module")
def opened_files():
    opened = []
    sys.addaudithook(lambda event, arguments: opened.append(str(arguments[0])) if event == "open" else None)
    return opened


def settle():
    time.sleep(0.05)  # a file written this instant is not trusted to stay as it is


def test_each_format_is_read_and_cited_by_its_place(library, docs):
    word = docx.Document()
    word.add_heading("Leave", 1)
    word.add_paragraph("About wombats.")
    write(docs / "a.docx", saved(word))
    write(docs / "b.pdf", pdf(["Cover."], ["About puffins."]))
    write(docs / "c.HTML", "<h2>Zoo</h2><p>About tapirs.")
    write(docs / "d.md", "# Zoo\n\nAbout lemurs.")
    write(docs / "README", "\nAbout newts.")
    write(docs / "f.py", "def count_geckos():\n    pass")
    write(docs / "misnamed.txt", pdf(["About ibises."]))
    report = library.ingest(docs)
    assert (counts(report), report.chunks, report.problems, report.warnings) == ({"added": 7}, 8, [], [])
    hits = [library.search(word)[0] for word in ("wombats", "puffins", "tapirs", "lemurs", "newts", "geckos", "ibises")]
    assert [(os.path.relpath(hit.path, docs), hit.heading, hit.page, hit.lines) for hit in hits] == [
        ("a.docx", ["Leave"], None, None),
        ("b.pdf", [], 2, None),
        ("c.HTML", ["Zoo"], None, None),
        ("d.md", ["Zoo"], None, (3, 3)),
        ("README", [], None, (2, 2)),
        ("f.py", ["count_geckos"], None, (1, 2)),
        ("misnamed.txt", [], 1, None),
    ]


def test_unchanged_files_are_not_opened(library, docs, opened_files):
    write(docs / "good.md", "Text.")
    write(docs / "bad.pdf", "not a PDF")
    settle()
    library.ingest(docs)
    assert str(docs / "good.md") in opened_files
    opened_files.clear()
    report = library.ingest(docs)
    assert (counts(report), report.chunks, len(report.problems)) == ({"unchanged": 1}, 1, 1)
    assert [path for path in opened_files if path.startswith(str(docs))] == []


def test_an_edit_embeds_only_what_changed(library, docs):
    sections = [f"## Part {number}\n\n{prose(number, 4)}\n\n" for number in range(10)]
    file = write(docs / "book.md", "".join(sections))
    assert library.ingest(docs).embedded == 10
    write(file, "".join(["## Preface\n\nAbout quokkas.\n\n", *sections[1:]]))
    report = library.ingest(docs)
    assert (counts(report), report.embedded, report.chunks) == ({"updated": 1}, 1, 10)
    assert library.search("quokkas")[0].lines == (3, 3)
    file.touch()
    assert counts(library.ingest(docs)) == {"unchanged": 1}


@posix_only
def test_an_edit_that_keeps_size_and_date_is_noticed(library, docs):
    file = write(docs / "a.md", "cats")
    before = file.stat()
    settle()
    library.ingest(docs)
    os.utime(write(file, "dogs"), ns=(before.st_atime_ns, before.st_mtime_ns))
    library.ingest(docs)
    assert found(library, "dogs") == ["a.md"]


def test_moves_copies_and_swaps_embed_nothing(library, docs):
    for name in "abc":
        write(docs / f"{name}.md", prose(name, 40))
    library.ingest(docs)
    (docs / "sub").mkdir()
    (docs / "a.md").rename(docs / "sub" / "renamed.md")
    report = library.ingest(docs)
    assert (counts(report), report.moved, report.embedded) == ({"updated": 1, "unchanged": 2}, 1, 0)
    assert set(found(library, "renamed")) == {"renamed.md"}

    write(docs / "b.md", prose("c", 40))
    write(docs / "c.md", prose("b", 40))
    shutil.copy(docs / "b.md", docs / "copy.md")
    report = library.ingest(docs)
    assert (counts(report), report.embedded) == ({"added": 1, "updated": 2, "unchanged": 1}, 0)


def test_a_renamed_root_is_a_move_and_no_mass_deletion(library, docs):
    for number in range(25):
        write(docs / "old" / f"{number}.md", f"Note {number}.")
    library.ingest(docs)
    (docs / "old").rename(docs / "new")
    assert library.ingest(docs).moved == 25
    report = library.ingest(docs.rename(docs.with_name("elsewhere")))
    assert (report.moved, report.embedded, len(searchable(library))) == (25, 0, 25)


def test_a_sync_deletes_only_under_its_own_roots(library, docs):
    gone, other = write(docs / "notes" / "gone.md", "Otters."), write(docs / "notes2" / "other.md", "Herons.")
    write(docs / "notes" / "kept.md", "")
    library.ingest(gone.parent, other.parent)
    gone.unlink()
    other.unlink()
    assert counts(library.ingest(gone.parent)) == {"removed": 1, "unchanged": 1}
    assert (searchable(library), found(library, "otters")) == (["other.md"], [])


@posix_only
def test_overlapping_roots_and_symlinks_double_nothing(library, docs, tmp_path):
    file = write(docs / "sub" / "one.md", "Otters.")
    write(tmp_path / "outside" / "two.md", "Herons.")
    for link, target in {
        "alias.md": file,
        "again": file.parent,
        "sub/up": tmp_path,
        "out": tmp_path / "outside",
    }.items():
        (docs / link).symlink_to(target)
    (tmp_path / "shortcut").symlink_to(docs)
    report = library.ingest(docs, docs / "sub", file, tmp_path / "shortcut")
    assert (counts(report), report.skipped) == ({"added": 2}, {"symlink loop": 1})
    assert counts(library.ingest(docs / "sub" / ".." / "sub")) == {"unchanged": 1}
    assert searchable(library) == ["one.md", "two.md"]

    for link in ("alias.md", "again", "out"):
        (docs / link).unlink()
    assert counts(library.ingest(docs)) == {"unchanged": 1, "removed": 1}
    assert searchable(library) == ["one.md"]


@posix_only
def test_a_file_stays_while_any_root_leads_to_it(library, docs, tmp_path):
    shared = write(tmp_path / "shared.md", "Otters.")
    for name in "ab":
        (docs / name).mkdir()
        (docs / name / "link.md").symlink_to(shared)
        library.ingest(docs / name)
    for name, left in (("b", ["shared.md"]), ("a", [])):
        (docs / name / "link.md").unlink()
        library.ingest(docs / name)
        assert searchable(library) == left


@posix_only
def test_a_named_symlink_is_followed_afresh(library, docs):
    old, new = write(docs / "v1" / "old.md", "Old prices."), write(docs / "v2" / "new.md", "New prices.")
    (docs / "current").symlink_to(old.parent)
    library.ingest(docs / "current")
    (docs / "current").unlink()
    (docs / "current").symlink_to(new.parent)
    assert counts(library.ingest()) == {"added": 1, "removed": 1}
    assert searchable(library) == ["new.md"]
    assert library.remove(docs / "current").removed == 1
    assert "remove --undo" in library.ingest(docs / "current").warnings[0].reason


def test_a_small_folder_that_goes_missing_is_synced_when_it_is_back(library, docs, tmp_path):
    write(docs / "a.md", "Text.")
    library.ingest(docs)
    docs.rename(tmp_path / "away")
    for removed in (1, 0):
        report = library.ingest(allow_mass_delete=bool(removed))
        assert (report.removed, report.problems, report.warnings[0].path) == (removed, [], str(docs))
    (tmp_path / "away").rename(docs)
    assert counts(library.ingest()) == {"added": 1}

    shutil.rmtree(docs)
    library.ingest(allow_mass_delete=True)
    assert library.remove(docs).problems == library.status().collections[0].roots == []


@pytest.mark.parametrize("whole_folder", [True, False])
def test_a_root_that_mostly_vanished_needs_a_flag(library, docs, whole_folder):
    files = [write(docs / f"{number}.md", f"Note {number}.") for number in range(30)]
    library.ingest(docs)
    if whole_folder:
        shutil.rmtree(docs)
    else:
        for file in files[:21]:
            file.unlink()
        write(docs / "new.md", "A new note.")
    with pytest.raises(MassDeletionError, match=r"of the 30 files.*--allow-mass-delete"):
        library.ingest(docs)
    assert (len(searchable(library)), library.search("note").unfinished) == (30, False)
    assert library.ingest(docs, allow_mass_delete=True).removed == (30 if whole_folder else 21)


@pytest.mark.parametrize(("held", "deleted"), [(20, 19), (44, 22)])
def test_fewer_deletions_need_no_flag(library, docs, held, deleted):
    files = [write(docs / f"{number}.md", "Note.") for number in range(held)]
    library.ingest(docs)
    for file in files[:deleted]:
        file.unlink()
    assert library.ingest(docs).removed == deleted


@posix_only
def test_files_that_cannot_be_read_are_named_and_the_rest_go_on(library, docs, monkeypatch):
    write(docs / "good.md", "Text.")
    write(docs / "empty.md", "")
    write(docs / "half.pdf", pdf(["Text."], None))
    write(docs / "scan.pdf", pdf(None))
    write(docs / "binary.txt", bytes(range(256)))
    write(docs / "sheet.xlsx", "x")
    write(docs / "zip.docx", b"PK\x05\x06" + bytes(18))
    write(docs / "huge.txt", "x" * 1_000_001)
    (docs / "dangling.md").symlink_to(docs / "nowhere")
    os.mkfifo(docs / "pipe.md")
    monkeypatch.setenv("WELLREAD_MAX_FILE_MB", "1")
    monkeypatch.setenv("WELLREAD_OCR", "false")
    with Library(library.home) as limited:
        report = limited.ingest(docs, docs / "pipe.md", docs / "typo")
    causes = {
        "binary.txt": "binary",
        "dangling.md": "does not exist",
        "huge.txt": "WELLREAD_MAX_FILE_MB",
        "pipe.md": "pipe",
        "scan.pdf": "OCR",
        "sheet.xlsx": "plain text",
        "typo": "no such file",
        "zip.docx": "save it again",
    }
    assert [os.path.basename(problem.path) for problem in report.problems] == list(causes)
    for problem, cause in zip(report.problems, causes.values(), strict=True):
        assert cause in problem.reason
    assert [os.path.basename(warning.path) for warning in report.warnings] == ["empty.md", "half.pdf"]
    assert searchable(library) == ["good.md", "half.pdf"]


def test_a_file_that_no_longer_parses_keeps_its_last_good_version(library, docs):
    good = pdf(["The ferry leaves at six."])
    file = write(docs / "times.pdf", good)
    library.ingest(docs)
    write(file, good[:200])
    for _ in range(2):
        report = library.ingest(docs)
        assert counts(report) == {} and "last good version" in report.problems[0].reason
    answer = library.ask("When does the ferry leave?")
    assert answer.answered and "last good version" in answer.notices[0]
    write(file, good)
    assert (library.ingest(docs).problems, library.search("ferry").notices) == ([], [])


@linux_only
@pytest.mark.parametrize("forbidden", ["private/pay.md", "private", "."])
def test_a_file_whose_permission_was_taken_away_leaves_search(cli, library, docs, forbidden):
    write(docs / "private" / "pay.md", "Salaries.")
    settle()
    library.ingest(docs)
    (docs / forbidden).chmod(0)
    report = cli.json("ingest", docs, status=1, preexec_fn=obey_permissions)
    (docs / forbidden).chmod(0o700)
    assert report["removed"] == 1 and "permission" in report["problems"][0]["reason"]
    assert searchable(library) == found(library, "salaries") == []
    assert [vars(problem) for problem in library.status().collections[0].problems] == report["problems"]
    assert counts(library.ingest(docs)) == {"added": 1}
    assert library.status().collections[0].problems == []


@linux_only
def test_odd_file_names_are_kept_exactly(library, docs):
    files = [write(docs / name, "Otters.") for name in (os.fsdecode(b"caf\xe9.md"), "new\nline.md", "50% [a]*'\".md")]
    library.ingest(docs)
    assert {hit.path for hit in library.search("otters")} == set(map(str, files))
    assert counts(library.ingest(docs)) == {"unchanged": 3}


def test_recent_and_cheap_files_go_first(library, docs, opened_files):
    os.utime(write(docs / "a_old.md", "Old."), (0, time.time() - 3 * 365 * 86_400))
    write(docs / "b_large.md", prose(0, 100))
    write(docs / "c_small.md", "Small.")
    opened_files.clear()
    seen = []
    with Library(library.home, jobs=1) as serial:
        serial.ingest(docs, progress=seen.append)
    order = [os.path.basename(path) for path in dict.fromkeys(opened_files) if path.startswith(str(docs))]
    assert order == ["c_small.md", "b_large.md", "a_old.md"]
    assert (seen[-1].done, seen[-1].total, seen[-1].fraction) == (3, 3, pytest.approx(1))


@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_caps_the_threads(home, docs, jobs):
    import threading

    for number in range(30):
        write(docs / f"{number}.md", prose(number, 10))
    counts = []
    with Library(home, jobs=jobs) as library:
        library.ingest(docs, progress=lambda _: counts.append(sum("ingest" in t.name for t in threading.enumerate())))
    assert max(counts) == jobs


def test_a_new_chunker_uses_the_stored_blocks_and_a_new_reader_the_file(library, docs, monkeypatch, opened_files):
    file = write(docs / "a.md", "Text.")
    settle()
    library.ingest(docs)
    opened_files.clear()
    monkeypatch.setattr("wellread.ingest.chunker.VERSION", 99)
    assert (counts(library.ingest(docs)), str(file) in opened_files) == ({"updated": 1}, False)
    assert counts(library.ingest(docs)) == {"unchanged": 1}
    monkeypatch.setitem(READERS, "markdown", replace(READERS["markdown"], version=99))
    assert (counts(library.ingest(docs)), str(file) in opened_files) == ({"updated": 1}, True)


def test_random_changes_leave_exactly_what_is_on_disk(library, docs):
    chance = random.Random(3)
    places = [docs / folder / f"{name}.md" for folder in ("", "a", "a/b") for name in "xyz"]
    (docs / "a" / "b").mkdir(parents=True)
    for _ in range(25):
        for _ in range(3):
            one, other = chance.sample(places, 2)
            if not one.exists() or chance.random() < 0.3:
                write(one, prose(chance.randrange(6), 1))
            elif chance.random() < 0.6:
                one.replace(other)
            else:
                one.unlink()
        library.ingest(chance.choice([docs / "a", docs / "a" / "b"]))
        library.ingest(docs)
        stored = sorted((hit.path, hit.text) for hit in library.search("the", 100, mode="hybrid"))
        assert stored == sorted((str(place), place.read_text()) for place in places if place.exists())


def test_a_dry_run_names_what_would_change_and_changes_nothing(cli, library, docs):
    for name in ("same", "touched", "edited", "moved", "deleted"):
        write(docs / f"{name}.md", f"The {name} file.")
    assert counts(library.ingest(docs, dry_run=True)) == {"added": 5}
    assert library.status().collections == []
    assert library.ingest(docs).changes == []
    os.utime(docs / "touched.md", (0, 1e9))
    write(docs / "edited.md", "Other words.")
    write(docs / "new.md", "New.")
    write(docs / "program", bytes(range(256)))
    (docs / "moved.md").rename(docs / "renamed.md")
    (docs / "deleted.md").unlink()
    before, rehearsed = searchable(library), library.ingest(docs, dry_run=True)
    assert [(os.path.basename(each.path), each.action) for each in rehearsed.changes] == [
        ("deleted.md", "removed"),
        ("edited.md", "updated"),
        ("new.md", "added"),
        ("renamed.md", "moved"),
    ]
    assert "moved   docs/renamed.md (from docs/moved.md)" in cli.run("ingest", "--dry-run").stdout.replace("\\", "/")
    assert searchable(library) == before
    done = library.ingest(docs)
    assert (counts(done), done.moved, done.skipped) == (counts(rehearsed), rehearsed.moved, rehearsed.skipped)


@pytest.mark.parametrize("has_a_mount_point", [False, True])
def test_a_drive_that_returns_just_after_the_walk_loses_nothing(
    library, docs, tmp_path, monkeypatch, has_a_mount_point
):
    library.ingest(write(docs / "bees.md", "Bees gather nectar.").parent)
    away, scan_files = docs.rename(tmp_path / "away"), Manifest.scan_files
    if has_a_mount_point:
        docs.mkdir()

    def then_it_returns(*arguments, **options):
        seen = scan_files(*arguments, **options)
        if away.exists():
            docs.mkdir(exist_ok=True)
            (away / "bees.md").rename(docs / "bees.md")
            away.rmdir()
        return seen

    monkeypatch.setattr(Manifest, "scan_files", then_it_returns)
    report = library.ingest(docs)
    assert (report.removed, report.unchanged, searchable(library)) == (0, 1, ["bees.md"])
