"""How ingest grows with the number of files and of pages, and how soon a watch shows an edit.

KIT is as for run.py, and supplies the words. Run nothing else meanwhile.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import docx
import psutil
from fpdf import FPDF
from run import WELLREAD, Row, processor

from wellread import Library

SAMPLE_SECONDS = 0.1
EDITS = 15


class Words:
    """Paragraphs of real sentences in a new order, so that no vector is reused."""

    def __init__(self, kit: Path) -> None:
        lines = (kit / "data/scifact/corpus.jsonl").read_bytes().splitlines()
        texts = (json.loads(line)["text"].encode("ascii", "ignore").decode() for line in lines)
        self._sentences = [sentence for text in texts for sentence in text.split(". ") if 40 < len(sentence) < 200]
        self._chance = random.Random(0)

    def paragraph(self) -> str:
        return ". ".join(self._chance.sample(self._sentences, 3)) + "."


def write_pdf(file: Path, pages: int, words: Words) -> None:
    document = FPDF()
    document.set_font("helvetica", size=10)
    for _ in range(pages):
        document.add_page()
        for _ in range(6):
            document.multi_cell(0, 5, words.paragraph(), align="L")
            document.ln(5)
    document.output(str(file))


def write_files(folder: Path, count: int, words: Words) -> None:
    """Of each 100: 96 short texts in four formats, 3 Word files and a PDF of one page."""
    for number in range(count):
        file, text = folder / str(number // 100) / str(number), words.paragraph()
        file.parent.mkdir(parents=True, exist_ok=True)
        if number % 100 == 0:
            write_pdf(file.with_suffix(".pdf"), 1, words)
        elif number % 100 < 4:
            document = docx.Document()
            document.add_paragraph(text)
            document.save(str(file.with_suffix(".docx")))
        else:
            forms = {
                ".md": f"# Note\n\n{text}",
                ".txt": text,
                ".html": f"<p>{text}",
                ".eml": f"Subject: Note\n\n{text}",
            }
            suffix = list(forms)[number % 4]
            file.with_suffix(suffix).write_text(forms[suffix])


def ingested(docs: Path, home: Path) -> Row:
    """Memory is summed over its processes. `overlap` is the share of parsing done while the main process worked."""
    start, peak, parsing, overlapped, spent = time.perf_counter(), 0, 0.0, 0.0, dict[int, float]()
    with tempfile.TemporaryFile() as output:
        child = psutil.Popen(
            [WELLREAD, "ingest", docs, "--home", home, "--json"], stdout=output, stderr=subprocess.DEVNULL
        )
        while child.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            with suppress(psutil.NoSuchProcess):
                every, before = [child, *child.children(recursive=True)], spent.copy()
                peak = max(peak, sum(each.memory_info().rss for each in every))
                spent |= {each.pid: sum(each.cpu_times()[:2]) for each in every}
                main, *workers = (spent[each.pid] - before.get(each.pid, 0) for each in every)
                parsing, overlapped = parsing + sum(workers), overlapped + sum(workers) * (main > SAMPLE_SECONDS / 2)
        output.seek(0)
        report = json.load(output)
    assert not report["problems"], report["problems"]
    return {
        "chunks": report["chunks"],
        "seconds": round(time.perf_counter() - start, 1),
        "peak_mb": round(peak / 1e6),
        "overlap": round(overlapped / max(parsing, 1e-9), 2),
    }


def watched(docs: Path, home: Path) -> Row:
    """From an editor's atomic save until another process finds the new word."""
    delays = []
    line = [WELLREAD, "ingest", str(docs), "--home", str(home), "--watch", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch, Library(home) as library:
        assert watch.stdout
        watch.stdout.readline()
        for edit in range(EDITS):
            time.sleep(random.Random(edit).uniform(0, 3))
            word = f"zq{chr(97 + edit) * 4}"
            (docs / ".save").write_text(f"The word is {word}.")
            (docs / ".save").replace(docs / "edited.md")
            start = time.perf_counter()
            while not library.search(word, mode="bm25"):
                time.sleep(0.02)
            delays.append(time.perf_counter() - start)
        watch.terminate()
    return {"watch_median_s": round(median(delays), 2), "watch_slowest_s": round(max(delays), 2)}


def measurements(words: Words) -> Iterator[Row]:
    for files in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            docs, home = Path(scratch, "docs"), Path(scratch, "home")
            write_files(docs, files, words)
            yield {"files": files} | ingested(docs, home) | watched(docs, home)
    for files, pages in ((1, 200), (1, 2_000), (10, 50)):
        with tempfile.TemporaryDirectory() as docs, tempfile.TemporaryDirectory() as home:
            for number in range(files):
                write_pdf(Path(docs, f"{number}.pdf"), pages, words)
            yield {"files": files, "pages": pages} | ingested(Path(docs), Path(home))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path)
    words = Words(parser.parse_args().kit)
    subprocess.run([WELLREAD, "fetch"], check=True, stdout=subprocess.DEVNULL)
    print(json.dumps(processor()), flush=True)
    for row in measurements(words):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
