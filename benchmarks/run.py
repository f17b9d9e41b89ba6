"""Measure the figures in docs/benchmarks.md, and print one JSON line for each.

KIT is a folder with tools/score.py, tools/plain_stack.py and the public sets under data/.
Run nothing else meanwhile, and compare timings only within one run. Linux only.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from wellread import Filter, Library
from wellread.retrieval.encoders import Embedder

Row = dict[str, Any]
WELLREAD = str(Path(sys.executable).with_name("wellread"))
QUALITY = (  # task, set, preset, sample size
    ("ranking", "scifact", "english", None),
    ("ranking", "nfcorpus", "english", None),
    ("ranking", "cranfield", "english", None),
    ("answers", "xquad-answers", "english", None),
    ("spans", "chunking-eval", "english", 100),
    ("pages", "financebench", "english", None),
    ("documents", "documents", "english", None),
    ("ranking", "xquad-zh", "multilingual", 300),
    ("ranking", "poquad-pl", "multilingual", 100),
)
SAMPLE = 25  # queries, against the plain stack
REPEATS = 9
# Linux counts a parent's peak memory toward its child's, so a small process starts the one that is measured.
TIMER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def score(kit: Path, task: str, name: str, command: list[str], preset: str, limit: int | None) -> Row:
    line = [sys.executable, kit / "tools/score.py", task, kit / "data" / name, "--command", shlex.join(command)]
    line += ["--limit", str(limit)] if limit else []
    result: Row = json.loads(subprocess.check_output(line, env=os.environ | {"WELLREAD_PRESET": preset}))
    return result


def quality(kit: Path, sets: list[str]) -> Iterator[Row]:
    for task, name, preset, limit in QUALITY:
        if not sets or name in sets:
            yield score(kit, task, name, [WELLREAD], preset, limit) | {"preset": preset}


def notes() -> Iterator[Row]:
    """Model-labelled questions about examples/notes. Most of those with no answer are on the notes' own subjects."""
    here = Path(__file__).parent
    cases = [json.loads(line) for line in (here / "notes_questions.jsonl").read_text("utf-8").splitlines()]
    for preset in ("english", "multilingual"):
        with tempfile.TemporaryDirectory() as home, Library(home, preset=preset) as library:
            library.ingest(here.parent / "examples" / "notes")
            replies = [(case["answer"], library.ask(case["question"])) for case in cases]
        right = [reply.answered and wanted in reply.answer for wanted, reply in replies if wanted]
        declined = [not reply.answered for wanted, reply in replies if not wanted]
        yield {"preset": preset, "right": [sum(right), len(right)], "declined": [sum(declined), len(declined)]}


def in_checkout(folder: Path, *words: object) -> list[str]:
    """The command, with the package and the benchmarks of that checkout."""
    return ["env", f"PYTHONPATH={folder}:{folder / 'benchmarks'}", "PYTHONSAFEPATH=1", *map(str, words)]


def programs(release: Path | None) -> dict[str, list[str]]:
    return ({"release": in_checkout(release, WELLREAD)} if release else {}) | {"wellread": [WELLREAD]}


def baseline(kit: Path, release: Path | None) -> Iterator[Row]:
    plain = score(kit, "ranking", "cranfield", [sys.executable, str(kit / "tools/plain_stack.py")], "english", SAMPLE)
    yield {"program": "plain stack"} | plain
    for name, command in programs(release).items():
        own = score(kit, "ranking", "cranfield", command, "english", SAMPLE)
        ratios = {f"{each}_ratio": round(plain[each] / own[each], 2) for each in ("ingest_s", "query_p50_ms")}
        yield {"program": name} | own | ratios
    seconds = until_searchable(kit)
    yield {"searchable_s": round(seconds, 1), "searchable_ratio": round(plain["ingest_s"] / seconds, 1)}


def until_searchable(kit: Path) -> float:
    """From the start of `wellread ingest` until the index has the words of all of cranfield."""
    with tempfile.TemporaryDirectory() as scratch, Library(Path(scratch, "home")) as library:
        write_corpus(kit, "cranfield", docs := Path(scratch, "docs"))
        files, services, start = len(list(docs.iterdir())), library.services, time.perf_counter()
        with subprocess.Popen([WELLREAD, "ingest", docs, "--home", library.home], stdout=subprocess.DEVNULL) as child:
            while child.poll() is None:
                time.sleep(0.1)
                collection = services.retriever.look_up("default")[0]
                if collection and services.index_sync.index(collection).cursor() >= files:
                    child.kill()
                    return time.perf_counter() - start
    raise RuntimeError("The ingest ended before all its files could be found.")


def start_up(release: Path | None) -> Iterator[Row]:
    """A cold `ask` on the example notes, and an ingest of a sheet of 20,000 rows. The programs take turns."""
    notes, questions = Path(__file__).parents[1] / "examples/notes", Path(__file__).with_name("notes_questions.jsonl")
    asked = [json.loads(line)["question"] for line in questions.read_text("utf-8").splitlines()][: 2 * REPEATS]
    with tempfile.TemporaryDirectory() as scratch:
        rows = (
            f"INV-{n},Client {n % 900} Ltd,2025-{n % 12 + 1:02}-{n % 28 + 1:02},{n * 37 % 9000}.50"
            for n in range(20_000)
        )
        (sheet := Path(scratch, "invoices.csv")).write_text("\n".join(["invoice,client,date,amount", *rows]))
        commands, times = programs(release), defaultdict(list)
        for words in (("ingest", notes), *(("ask", each) for each in asked), ("ingest", sheet)):
            for name, command in commands.items():
                times[name].append(measured(*words, "--home", Path(scratch, name), command=command)[0])
    for name, (_, _, *asks, ingest) in times.items():
        yield {"program": name, "cold_ask_s": round(median(asks), 2), "sheet_ingest_s": round(ingest, 1)}


def encoder(kit: Path) -> Iterator[Row]:
    """An ingest of scifact as a user starts it, beside the embedder alone on the same texts and threads."""
    with tempfile.TemporaryDirectory() as scratch:
        docs, home = Path(scratch, "docs"), Path(scratch, "home")
        write_corpus(kit, "scifact", docs)
        ingest_s = measured("ingest", docs, "--home", home)[0]
        with Library(home) as library:
            retriever = library.services.retriever
            collection, jobs = retriever.existing("default"), retriever.settings.jobs
            preparer = library.services.ingester.pipeline_for(collection)[0]
            texts = [
                [each.embedded_text]
                for file in retriever.documents(collection, Filter())
                for each in preparer.rechunk(file).drafts or ()
            ]
    with ThreadPoolExecutor(jobs) as pool:
        start = time.perf_counter()
        list(pool.map(Embedder(collection.embedder).embed_passages, texts))
        bare_s = time.perf_counter() - start
    yield {
        "chunks": len(texts),
        "ingest_s": round(ingest_s, 1),
        "bare_s": round(bare_s, 1),
        "share_of_its_rate": round(bare_s / ingest_s, 3),
    }


def measured(*words: object, lines: str = "", command: Sequence[str] = (WELLREAD,)) -> tuple[float, float]:
    """A new process's seconds and peak resident megabytes."""
    line = [sys.executable, "-S", "-c", TIMER, *command, *map(str, words)]
    seconds, kilobytes = subprocess.check_output(line, input=lines, text=True).split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def write_corpus(kit: Path, name: str, folder: Path) -> list[str]:
    """Write a set's documents as Markdown files, and give its queries."""
    folder.mkdir()
    corpus, queries = (
        [json.loads(line) for line in (kit / "data" / name / file).read_bytes().splitlines()]
        for file in ("corpus.jsonl", "queries.jsonl")
    )
    for number, document in enumerate(corpus):
        (folder / f"{number}.md").write_text(f"# {document['title']}\n\n{document['text']}", "utf-8")
    return [" ".join(query["text"].split()) for query in queries]


def budgets(kit: Path) -> Iterator[Row]:
    yield {"help_s": round(median(measured("--help")[0] for _ in range(REPEATS)), 2)}
    for preset, name in (("english", "cranfield"), ("multilingual", "poquad-pl")):
        with tempfile.TemporaryDirectory() as scratch:
            docs, home = Path(scratch, "docs"), ("--home", Path(scratch, "home"), "--preset", preset)
            queries = write_corpus(kit, name, docs)
            for number in range(len(list(docs.iterdir())), 5000):
                (docs / f"{number}.md").write_text(f"Note number {number}.")
            measured("ingest", docs, *home)
            yield {
                "preset": preset,
                "unchanged_5000_files_s": round(median(measured("ingest", docs, *home)[0] for _ in range(REPEATS)), 2),
                "cold_ask_s": round(median(measured("ask", query, *home)[0] for query in queries[:REPEATS]), 2),
                "search_peak_mb": round(measured("search", "-", *home, lines="\n".join(queries[:50]))[1]),
            }


def processor() -> Row:
    info = Path("/proc/cpuinfo").read_text()
    fields = {name: re.findall(rf"{name}\s*: (.*)", info)[:1] for name in ("model name", "cpu family")}
    return {"processor": fields, "cores": len(os.sched_getaffinity(0)), "vnni": "vnni" in info}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path)
    parser.add_argument("part", choices=["quality", "notes", "baseline", "start-up", "encoder", "budgets"])
    parser.add_argument("sets", nargs="*", help="for quality; default: all")
    parser.add_argument("--release", type=Path, help="a checkout of the last release, to measure in the same run")
    arguments = parser.parse_args()
    print(json.dumps(processor()), flush=True)
    for preset in ("english", "multilingual"):
        measured("fetch", "--preset", preset)  # downloads and conversion happen once, and are not timed
    kit = arguments.kit.resolve()
    parts = {
        "quality": quality(kit, arguments.sets),
        "notes": notes(),
        "baseline": baseline(kit, arguments.release),
        "start-up": start_up(arguments.release),
        "encoder": encoder(kit),
        "budgets": budgets(kit),
    }
    for row in parts[arguments.part]:
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
