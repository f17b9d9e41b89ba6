"""Workers, plugins, and reading again when something that a file relied on has changed."""

import io
import os
import shutil
import signal

import psutil
import pytest

from tests.agent.support import wait_until
from tests.ingest.readers.ocr_support import needs_ocr, picture_of
from tests.support import counts, found, pdf, posix_only, searchable, write
from wellread import Library

PLUGIN = """
import os, pathlib, time
from wellread.readers import Document, Outline, Reader, UnreadableError

def read(source):
    text = source.data.decode()
    if text == "crash":
        os.abort()
    if text.startswith("hang"):
        pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
        time.sleep(600)
    if text == "swell":
        held = b"x" * 400_000_000
        time.sleep(600)
    if text == "slow":
        for _ in range(15):
            time.sleep(0.2)
            source.progress()
    if text == "refuse":
        raise UnreadableError("it is no recipe; write one")
    print("noise")
    outline = Outline()
    outline.add("text", text + " v{version}\\0", page=3)
    return Document(outline.blocks)

reader = Reader(name="recipe", version={version}, suffixes=[".recipe"], read=read)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a real package with an entry point on the path of the commands."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install(version=1, source=PLUGIN):
        write(site / "recipes.py", source.format(version=version))
        write(site / "recipes-1.dist-info" / "METADATA", "Metadata-Version: 2.1\nName: recipes\nVersion: 1\n")
        write(site / "recipes-1.dist-info" / "entry_points.txt", "[wellread.readers]\nrecipe = recipes:reader\n")
        return site

    return install


def reasons(report):
    return {os.path.basename(problem["path"]): problem["reason"] for problem in report["problems"]}


@posix_only
def test_a_crash_a_hang_or_a_swelling_parser_costs_one_file(cli, library, docs, install):
    install()
    for word in ("crash", "hang", "swell", "refuse", "slow", "soup"):
        write(docs / f"{word}.recipe", word)
    write(docs / "note.md", "A note.")
    caps = {"WELLREAD_MAX_READ_SECONDS": "2.5", "WELLREAD_MAX_READ_MB": "250"}
    problems = reasons(cli.json("ingest", docs, status=1, env=caps))
    causes = {"crash": "crashed", "hang": "MAX_READ_SECONDS", "refuse": "no recipe", "swell": "MAX_READ_MB"}
    assert list(problems) == [f"{name}.recipe" for name in causes]
    for name, cause in causes.items():
        assert cause in problems[f"{name}.recipe"]
    assert searchable(library) == ["note.md", "slow.recipe", "soup.recipe"]


@posix_only
def test_ctrl_c_does_not_wait_for_a_parser_and_leaves_none_behind(cli, docs, install):
    noted = install() / "pid"
    write(docs / "a.recipe", "hang")
    ingest = cli.start("ingest", docs)
    worker = int(wait_until(lambda: noted.exists() and noted.read_text()))
    ingest.send_signal(signal.SIGINT)
    ingest.communicate(timeout=60)
    assert ingest.returncode == 130 and not psutil.pid_exists(worker)


def test_a_new_or_improved_reader_reads_its_files_again_also_inside_archives(cli, library, docs, tmp_path, install):
    file = write(docs / "a.recipe", "soup")
    shutil.make_archive(docs / "all", "zip", write(tmp_path / "packed" / "b.recipe", "stew").parent)
    write(docs / "note.md", "A note.")
    library.ingest(docs)
    for version in (1, 2):
        install(version)
        report = cli.json("ingest", docs)
        assert (report["updated"], report["unchanged"]) == (2, 1)
        assert [(each.text, each.page) for each in library.show(file)] == [(f"soup v{version}", 3)]
        assert sorted(found(library, f"v{version}")) == ["a.recipe", "all.zip"]
    assert cli.json("ingest", docs)["unchanged"] == 3


def test_a_broken_plugin_stops_the_ingest_by_name(cli, docs, install):
    install(source="reader = 5")
    write(docs / "note.md", "A note.")
    assert "Mend or uninstall the package recipes" in cli.json("ingest", docs, status=1)["error"]


def test_a_file_over_a_limit_is_read_once_the_limit_is_raised(home, docs, monkeypatch):
    write(docs / "long.pdf", pdf(["One."], ["Two."], ["Three."]))
    for limit, added in (("2", {}), ("3", {"added": 1})):
        monkeypatch.setenv("WELLREAD_MAX_PAGES", limit)
        with Library(home) as library:
            report = library.ingest(docs)
        assert counts(report) == added
        assert ["WELLREAD_MAX_PAGES" in each.reason for each in report.problems] == [True] * (not added)


@needs_ocr
@posix_only
def test_a_scan_names_the_install_command_and_is_read_once_tesseract_is_there(cli, library, docs, tmp_path):
    saved = io.BytesIO()
    picture_of("The boiler was serviced in March").save(saved, "PNG")
    write(docs / "scan.png", saved.getvalue())
    without = {"PATH": str(tmp_path)}
    assert "install it with `" in reasons(cli.json("ingest", docs, status=1, env=without))["scan.png"]
    assert counts(library.ingest(docs)) == {"added": 1}
    assert cli.json("ingest", docs, env=without)["unchanged"] == 1
    assert found(library, "boiler") == ["scan.png"]
