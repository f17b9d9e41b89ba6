"""What a command's own process does to start and end quickly."""

import subprocess
import sys

from tests.support import write
from wellread import Library

MAIN = "from wellread.cli import main; status = main()"


def printed_by(code, *words):
    done = subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_question_imports_no_code_that_reads_files_or_calls_models(tmp_path):
    with Library(tmp_path / "home") as library:
        library.add_text("The lease ends on 31 March 2030.")
    code = f"{MAIN}; import sys; print(*sys.modules)"
    printed = printed_by(code, "ask", "When does the lease end?", "--home", tmp_path / "home")
    assert "31 March 2030" in printed
    unwanted = {"wellread.ingest.readers", "wellread.ingest.scan", "wellread.llm.model", "pydantic", "alembic", "torch"}
    assert not unwanted & {*printed.split()}


def test_garbage_is_collected_as_usual_once_the_start_is_over():
    code = f"import gc; usual = gc.get_threshold(); {MAIN}; kept = [[] for _ in range(300_000)]"
    assert printed_by(f"{code}; print(gc.get_threshold() == usual)", "--version").split()[-1] == "True"


def test_a_file_that_an_agents_module_leaves_open_is_flushed_at_the_exit(tmp_path):
    source = f"""
class Journal:
    def __del__(self):
        self.file.close()

journal = Journal()
journal.file, journal.itself = open({str(tmp_path / "journal")!r}, "w"), journal
journal.file.write("loaded")
"""
    write(tmp_path / "agent.py", source)
    printed_by(MAIN, "run", "Go", "--agent", tmp_path / "agent.py", "--home", tmp_path / "home")
    assert (tmp_path / "journal").read_text() == "loaded"
