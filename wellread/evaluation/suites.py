"""A suite: the cases of a file, of a BEIR folder, or those that the home keeps. A BEIR corpus gets its own home."""

import csv
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from wellread.errors import UsageError, WellreadError
from wellread.evaluation import cases
from wellread.evaluation.cases import Case, checked
from wellread.library import Library
from wellread.paths import PathLike
from wellread.results import Progress
from wellread.retrieval.presets import chosen_models
from wellread.services import Services
from wellread.store import collections, evaluation
from wellread.store.database import Database

KEPT = "kept-cases"  # the name of the home's own suite
_QRELS = ("query-id", "corpus-id", "score")


@dataclass(frozen=True)
class Suite:
    key: str  # what its baseline is stored under
    cases: list[Case]
    folder: Path  # what relative paths start from
    corpus: Path | None = None  # of a BEIR folder, which brings its own documents

    @property
    def name(self) -> str:
        return Path(self.key).name

    def sample(self, most: int | None) -> Self:
        """Evenly spaced, so that a short run is a fair one."""
        count = min(most or len(self.cases), len(self.cases))
        return replace(self, cases=[self.cases[at * len(self.cases) // count] for at in range(count)])


def load(database: Database, path: PathLike | None, split: str | None = None) -> Suite:
    if path is None:
        if not (suite := kept(database)).cases:
            raise UsageError(
                "This home keeps no cases. Name a file of cases or a BEIR folder, draft some with "
                "`wellread eval make`, or keep a bad run with `wellread eval add RUN`."
            )
        return suite
    place = Path(os.path.realpath(os.path.expanduser(path)))
    if place.is_dir():
        return _beir(place, split)
    if split:
        raise UsageError(f"--split chooses among the qrels of a BEIR folder, and {place} is a file. Leave it out.")
    return Suite(
        str(place),
        _distinct([(at, checked(Case, each, at)) for at, each in cases.read_records(place)], place),
        place.parent,
    )


def kept(database: Database, user: str | None = None) -> Suite:
    with database.reading() as connection:
        rows = evaluation.cases_of(connection, user)
    return Suite(KEPT, [checked(Case, row.content | {"id": row.name}, f"Case {row.name}") for row in rows], Path.cwd())


def _distinct(placed: Sequence[tuple[str, Case]], file: Path) -> list[Case]:
    """A case that stands twice would weigh double, and narrow the intervals."""
    first: dict[str, str] = {}
    for place, case in placed:
        if first.setdefault(case.name, place) != place:
            what = f"the id {case.id}" if case.id else "the case"
            raise UsageError(f"{place} repeats {what} of {first[case.name].rpartition(', ')[2]}. Change or delete it.")
    if not placed:
        example = '{"question": "When does the lease end?", "sources": ["lease.md"]}'
        raise UsageError(f"{file} holds no cases. Write one on each line, as in: {example}")
    return [case for _, case in placed]


def _beir(folder: Path, split: str | None) -> Suite:
    names = [f"qrels/{split}.tsv"] if split else ["qrels/test.tsv", "qrels.tsv", "qrels/dev.tsv"]
    qrels = next((folder / name for name in names if (folder / name).is_file()), folder / names[0])
    for needed in (folder / "corpus.jsonl", folder / "queries.jsonl", qrels):
        if not needed.is_file():
            raise UsageError(f"{needed} is missing. Name a file of cases, or a folder in BEIR's layout.")
    gains = _gains(qrels)
    asked = [(place, id_, text) for place, id_, _, text in entries(folder / "queries.jsonl") if gains.get(id_)]
    cases = [
        (place, checked(Case, {"id": id_, "question": text, "sources": gains[id_]}, place))
        for place, id_, text in asked
    ]
    if not cases:
        raise UsageError(f"No query of {folder / 'queries.jsonl'} has a relevant document in {qrels}. Check the ids.")
    return Suite(str(folder) + (f"-{split}" if split else ""), _distinct(cases, qrels), folder, folder / "corpus.jsonl")


def _gains(qrels: Path) -> dict[str, list[dict[str, Any]]]:
    """TREC's four columns serve too."""
    gains: defaultdict[str, dict[str, int]] = defaultdict(dict)
    rows = [(number, line) for number, line in enumerate(cases.read_text(qrels).split("\n"), 1) if line.strip()]
    header = [cell.lower().replace("_", "-") for cell in _cells(rows[0][1])] if rows else []
    named = [header.index(name) for name in _QRELS] if set(_QRELS) <= set(header) else None
    has_header = named or (header and not re.search(r"\d", header[-1]))
    for number, line in rows[bool(has_header) :]:
        cells = _cells(line)
        fits = max(named) < len(cells) <= len(header) if named else len(cells) in (3, 4)
        query, document, score = (cells[at] if fits else "" for at in named or (0, -2, -1))
        if not (query and document and (whole := re.fullmatch(r"(-?\d+)(?:\.0*)?", score))):
            raise UsageError(
                f"{qrels}, line {number}, is not a query's id, a document's id and a whole score, with tabs between. "
                "Correct it."
            )
        gains[query][document] = int(whole[1])
    return {query: [{"path": id_, "gain": n} for id_, n in own.items() if n > 0] for query, own in gains.items()}


def _cells(line: str) -> list[str]:
    """BEIR quotes as CSV does."""
    if "\t" not in line:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line.rstrip()], delimiter="\t"))]


def entries(file: Path) -> Iterator[tuple[str, str, str, str]]:
    """The place, id, title and text of each query or document of a BEIR file."""
    for place, each in cases.read_records(file):
        if not isinstance(each, dict) or "_id" not in each or not isinstance(each.get("text"), str):
            raise UsageError(f"{place} lacks _id or text: {json.dumps(each)[:80]}. Add them.")
        yield place, str(each["_id"]), str(each.get("title") or ""), each["text"]


@contextmanager
def opened(
    library: Library, suite: Suite, folder: Path, progress: Callable[[Progress], None] | None
) -> Iterator[tuple[Library, dict[str, str]]]:
    """The library to search, and the path of each id. It has the models and weights of the user's collection."""
    if not suite.corpus:
        yield library, {}
        return
    settings = library.services.settings
    own, _ = library.services.retriever.look_up(settings.collection)
    models, paths = chosen_models(settings, own), _written(suite.corpus, folder / "corpus")
    with Library(Services(replace(settings.alone_in(folder / "home"), **(vars(models) if own else {})))) as scratch:
        retriever = scratch.services.retriever
        there, _ = retriever.look_up(settings.collection)
        if there and chosen_models(retriever.settings, there) != collections.models_of(there):
            scratch.reindex(progress=progress)
        if problems := scratch.ingest(folder / "corpus", allow_mass_delete=True, progress=progress).problems:
            raise WellreadError(f"{problems[0].path}, from {suite.corpus}, was not read: {problems[0].reason}.")
        collection = scratch.services.ingester.open_for_writing(settings.collection)
        with retriever.database.writing() as connection:
            collections.set_weights(
                connection, collection, own.weights if own and collections.models_of(own) == models else None
            )
        yield scratch, paths


def _written(corpus: Path, folder: Path) -> dict[str, str]:
    """An id says nothing of its text and may hold any character, so files are named by its hash."""
    paths: dict[str, str] = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for place, id_, title, text in entries(corpus):
            if id_ in paths:
                raise UsageError(f"{place} repeats the id {id_}. Give each document its own.")
            file = folder.resolve() / f"{int.from_bytes(hashlib.sha256(ascii(id_).encode()).digest()[:8])}.md"
            content = ((f"# {' '.join(title.split())}\n\n" if title.strip() else "") + text).encode(errors="replace")
            if not file.exists() or file.read_bytes() != content:
                file.write_bytes(content)
            paths[id_] = str(file)
        for stale in {str(file) for file in folder.resolve().glob("*.md") if file.stem.isdecimal()} - set(
            paths.values()
        ):
            Path(stale).unlink()
    except OSError as error:
        raise WellreadError(f"{folder} cannot be written: {error.strerror}. Name another place with --out.") from error
    if not paths:
        raise UsageError(f"{corpus} holds no documents. Write one on each line, with _id and text.")
    return paths
