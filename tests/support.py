"""Files, processes and look-ups that many tests need."""

import ctypes
import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import tantivy
from fpdf import FPDF
from PIL import Image

from tests import forking
from wellread.ingest.readers import read_any, suffix_of
from wellread.ingest.readers.source import Source
from wellread.settings import ReaderSettings

PROJECT = Path(__file__).parents[1]
NOTES = PROJECT / "examples" / "notes"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes and permissions")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

WORDS = (
    "river stone lantern market copper winter garden signal harbour engine meadow ladder violet thunder basket "
    "orchard pencil saddle tunnel marble feather candle island compass blanket"
)


def prose(seed, sentences):
    chance, words = random.Random(seed), WORDS.split()
    return " ".join(f"The {' '.join(chance.choices(words, k=chance.randint(4, 14)))}." for _ in range(sentences))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def pdf(*pages, password=None):
    """A page is its paragraphs. "# " makes a bookmarked heading, and None a page with only a picture."""
    document = FPDF()
    document.set_font("helvetica", size=11)
    if password is not None:
        document.set_encryption(owner_password="owner", user_password=password)
    for paragraphs in pages:
        document.add_page()
        if paragraphs is None:
            document.image(Image.new("L", (40, 40), 128))
        for paragraph in paragraphs or []:
            if paragraph.startswith("# "):
                document.start_section(paragraph[2:])
            document.multi_cell(0, 5, paragraph.removeprefix("# "), align="L")
            document.ln(6)
    return bytes(document.output())


def saved(word_document):
    buffer = io.BytesIO()
    word_document.save(buffer)
    return buffer.getvalue()


def read_file(name, data, **settings):
    """What the reader that this name and content call for makes of it, in this process."""
    return read_any(
        Source(data if isinstance(data, bytes) else data.encode(), suffix_of(name), ReaderSettings(**settings))
    )


def names(passages):
    return [Path(passage.path).name for passage in passages]


def found(library, query, mode="bm25", **options):
    return names(library.search(query, 1000, mode=mode, **options))


def searchable(library, **options):
    """The name of each chunk's file, for all chunks that a search can reach."""
    return sorted(found(library, "anything", "dense", **options))


def counts(report):
    return {name: count for name in ("added", "updated", "unchanged", "removed") if (count := getattr(report, name))}


def obey_permissions():
    """For `preexec_fn`: root reads every file unless it gives up the two capabilities that let it."""
    if os.geteuid() == 0:
        drop_from_bounding_set = 24
        for capability in (1, 2):
            assert ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0) == 0


class Cli:
    """The real command, in a process of its own."""

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def line(*words):
        return [sys.executable, "-m", "wellread", *map(str, words)]

    def run(self, *words, env=None, **options):
        if forking.is_possible(env or {}) and options.keys() <= {"input"}:
            return forking.Forked(words, env or {}, self.folder, options.get("input", "")).finished(600)
        variables = os.environ | (env or {})
        options = {"encoding": "utf-8", "cwd": self.folder, "timeout": 600} | options
        return subprocess.run(self.line(*words), capture_output=True, env=variables, **options)

    def json(self, *words, status=0, **options):
        done = self.run(*words, "--json", **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    def start(self, *words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(self.line(*words), encoding="utf-8", cwd=self.folder, **pipes)


def indexed_terms(home):
    """Those of deleted entries too. tantivy packs its terms, so a search of the files' bytes may miss one."""
    indexes = [tantivy.Index.open(str(each.parent)) for each in (home / "indexes").rglob("meta.json")]
    return {term for each in indexes for term, _ in each.searcher().terms_with_prefix("terms", "")}
