"""Wellread beside Haystack and mem0, through one scorer, with the same models. `make bench` runs this.

It prints the table of docs/benchmarks.md, and draws its plot. Run nothing else meanwhile.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from matplotlib import pyplot

Row = dict[str, Any]
HERE = Path(__file__).resolve().parent
PLOT = HERE.parents[1] / "docs" / "images" / "peers.svg"
HAYSTACK, MEM0 = ([sys.executable, str(HERE / name)] for name in ("with_haystack.py", "with_mem0.py"))
CONTESTS = (  # task, set, sample size, measure, the peers
    ("ranking", "cranfield", 50, "ndcg@10", {"Haystack": HAYSTACK}),
    ("spans", "chunking-eval", 100, "evidence_recall", {"Haystack": HAYSTACK}),
    ("locomo", "locomo", 1, "turn_recall@10", {"mem0": MEM0, "mem0, reranking": [*MEM0, "--rerank"]}),
)
COLUMNS = {
    "quality": "Quality",
    "query_p50_ms": "Median query, ms",
    "ingest_s": "Ingest, s",
    "peak_mb": "Peak memory, MB",
}
SAMPLE_SECONDS = 0.25


def scored(kit: Path, task: str, name: str, limit: int, command: list[str]) -> Row:
    """Memory is the peak of the sum over the program's processes."""
    line = [sys.executable, kit / "tools/score.py", task, kit / "data" / name, "--limit", str(limit)]
    with tempfile.TemporaryFile() as output:
        scorer, peak = psutil.Popen([*line, "--command", shlex.join(command)], stdout=output), 0
        while scorer.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in scorer.children(recursive=True)))
            time.sleep(SAMPLE_SECONDS)
        if scorer.returncode:
            raise subprocess.CalledProcessError(scorer.returncode, command)
        output.seek(0)
        return {**json.load(output), "peak_mb": round(peak / 1e6)}


def written(column: str, value: float) -> str:
    return f"{value:.3f}" if column == "quality" else f"{value:,.0f}"


def draw(rows: list[Row]) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "peers", "font.size": 9}
    figure, plots = pyplot.subplots(1, len(COLUMNS), figsize=(10, 3), sharey=True, layout="constrained")
    sets = list(dict.fromkeys(each["set"] for each in rows))
    places = [at + 0.6 * sets.index(each["set"]) for at, each in enumerate(rows)]
    colours = ["#1f6fb2" if each["program"] == "Wellread" else "#b9c0c6" for each in rows]
    for plot, (column, title) in zip(plots, COLUMNS.items(), strict=True):
        values = [each[column] for each in rows]
        plot.bar_label(plot.barh(places, values, color=colours), [written(column, each) for each in values], padding=3)
        plot.set(
            title=f"{title} ({'higher' if column == 'quality' else 'lower'} wins)",
            xticks=[],
            xlim=(0, 1.3 * max(values)),
        )
        plot.title.set_fontsize(9)
        plot.spines[["top", "right", "bottom"]].set_visible(False)
    plots[0].set_yticks(places, [f"{each['set']}: {each['program']}" for each in rows])
    plots[0].invert_yaxis()
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path)
    parser.add_argument("wellread", type=Path, help="the command")
    options, rows = parser.parse_args(), []
    if not (options.kit / "tools/score.py").is_file():
        sys.exit(f"{options.kit} has no tools/score.py. Name the folder of the public sets: make bench KIT=FOLDER")
    print(f"| Set | Questions | Program | {' | '.join(COLUMNS.values())} |\n{'|---' * (3 + len(COLUMNS))}|", flush=True)
    for task, name, limit, measure, peers in CONTESTS:
        for program, command in {"Wellread": [str(options.wellread.absolute())], **peers}.items():
            row = scored(options.kit.resolve(), task, name, limit, command)
            rows.append(row := row | {"program": program, "quality": row[measure]})
            print(
                f"| {name} | {row['n']} | {program} | {' | '.join(written(each, row[each]) for each in COLUMNS)} |",
                flush=True,
            )
    draw(rows)


if __name__ == "__main__":
    main()
