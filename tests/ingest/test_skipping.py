import os
import shutil
import subprocess

import pytest

from tests.support import counts, posix_only, searchable, write
from wellread import Library

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nnot a real key\n"


def test_hidden_secret_and_generated_files_are_skipped_and_counted(library, docs):
    for name in (
        ".hidden.md",
        ".git/config",
        ".env",
        "prod.env",
        "id_rsa",
        "tls.pem",
        "node_modules/a/b.js",
        "~$a.docx",
    ):
        write(docs / name, "Text.")
    write(docs / "deploy.txt", KEY)
    write(docs / "song.mp3", "x")
    write(docs / "program", bytes(range(256)))
    write(docs / "keys.md", "How to make a key.")
    for _ in range(2):
        report = library.ingest(docs)
        assert report.skipped == {"secret": 5, "hidden": 2, "generated": 2, "not a document": 2}
        assert (searchable(library), report.problems) == (["keys.md"], [])


def test_a_path_named_outright_is_read_and_stays_when_its_folder_is_synced(library, docs):
    write(docs / ".gitignore", "build/\n*.log")
    named = [write(docs / name, "Text.") for name in (".plan", "run.log", "a.md~")]
    folders = [write(docs / name, "Text.").parent for name in (".notes/a.md", "build/b.md")]
    assert counts(library.ingest(named, folders)) == {"added": 5}
    report = library.ingest(docs)
    assert (counts(report), report.skipped) == ({"unchanged": 5}, {"hidden": 1})


@pytest.mark.skipif(not shutil.which("git"), reason="compares with git")
def test_ignore_files_mean_what_they_mean_to_git(library, docs):
    write(
        docs / ".gitignore",
        "# note\n*.log\n!keep.log\n/top.md\nbuild/\n!build/inner.md\nsub/**/deep.md\nout/*\n!out/in.md\n[\n",
    )
    write(docs / "sub" / ".gitignore", "\ufeff!sub.log\r\nlocal.md\r\n")
    files = "a.log keep.log top.md local.md build/inner.md out/in.md out/no.md sub/top.md sub/sub.log sub/b.log"
    for name in [*files.split(), "sub/local.md", "sub/x/y/deep.md", "sub/build"]:
        write(docs / name, "Text.")
    subprocess.run(["git", "init", "-q", docs], check=True)
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-per-directory=.gitignore"], cwd=docs, text=True
    )
    expected = {str(docs / name) for name in listed.split() if ".gitignore" not in name}

    library.ingest(docs / "sub")  # inherits the repository's rules
    assert {hit.path for hit in library.search("text", 100)} == {path for path in expected if str(docs / "sub") in path}
    library.ingest(docs)
    assert {hit.path for hit in library.search("text", 100)} == expected


def test_wellreadignore_overrules_gitignore_and_withdraws_what_was_read(library, docs):
    for name in ("wanted.log", *(f"drafts/{number}.md" for number in range(25))):
        write(docs / name, "Text.")
    write(docs / ".gitignore", "*.log")
    library.ingest(docs)
    write(docs / ".wellreadignore", "!wanted.log\ndrafts")
    assert counts(library.ingest(docs)) == {"added": 1, "removed": 25}
    assert searchable(library) == ["wanted.log"]


def test_an_unreadable_ignore_file_stops_its_folder(library, docs):
    write(docs / "old.md", "Text.")
    library.ingest(docs)
    write(docs / "private.md", "Text.")
    write(docs / ".wellreadignore", bytes(range(256)))
    assert ".wellreadignore" in library.ingest(docs).problems[0].reason
    assert searchable(library) == ["old.md"]


@posix_only
def test_a_symlink_does_not_lead_to_secrets(library, docs, tmp_path):
    (docs / "notes.txt").symlink_to(write(tmp_path / "app" / ".env", "TOKEN=1"))
    (docs / "more.txt").symlink_to(write(tmp_path / ".config" / "token.txt", "1"))
    assert library.ingest(docs).skipped == {"secret": 1, "hidden": 1}
    assert searchable(library) == []


@posix_only
def test_ignore_files_hold_through_symlinks(library, docs, tmp_path):
    write(docs / ".wellreadignore", "*.log\n/shared/pay/\n/private")
    for name in ("a.log", "pay/b.md", "kept.md"):
        write(tmp_path / "outside" / name, "Text.")
    (docs / "shared").symlink_to(tmp_path / "outside")
    (docs / "alias.md").symlink_to(write(docs / "private" / "c.md", "Text."))
    assert library.ingest(docs).skipped == {"ignored": 4, "hidden": 1}
    assert searchable(library) == ["kept.md"]


def test_a_home_inside_the_folder_is_not_ingested(docs):
    write(docs / "a.md", "Text.")
    with Library(docs / "home") as library:
        report = library.ingest(docs)
    assert (counts(report), report.skipped) == ({"added": 1}, {"generated": 1})


def test_litter_is_skipped_quietly_and_placeholders_are_reported(library, docs):
    for name in ("~$a.docx", ".~lock.a.odt#", "Thumbs.db", "._a.md", "a.pdf.crdownload", "@eaDir/a.md", "a.md~"):
        write(docs / name, b"\0\1")
    write(docs / "plan.md", "The plan.")
    library.ingest(docs)
    (docs / "plan.md").rename(docs / ".plan.md.icloud")
    write(docs / "budget.gsheet", '{"doc_id": "1"}')
    write(docs / "big.pdf", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    report = library.ingest(docs)
    assert [os.path.basename(each.path) for each in report.problems] == ["big.pdf", "budget.gsheet", "plan.md"]
    for problem, cause in zip(report.problems, ("git lfs pull", "Google Drive", "only in the cloud"), strict=True):
        assert cause in problem.reason
    assert (report.warnings, searchable(library)) == ([], ["plan.md"])


def test_an_ignore_file_matches_decomposed_names_and_tells_of_a_guessed_encoding(library, docs, caplog):
    write(docs / "re\u0301sume\u0301 prive\u0301.md", "Private.")
    write(docs / ".wellreadignore", "# Les fichiers privés à éviter\r\nrésumé privé.md\r\n".encode("cp1252"))
    assert library.ingest(docs).skipped == {"hidden": 1, "ignored": 1}
    assert ".wellreadignore: it is not UTF-8" in caplog.text
