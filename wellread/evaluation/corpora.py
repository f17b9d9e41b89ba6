"""A BEIR corpus as a collection, in a home of its own, so that it never mixes with the user's documents."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from wellread.errors import UsageError, WellreadError
from wellread.evaluation import suites
from wellread.evaluation.suites import Suite
from wellread.library import Library
from wellread.results import Progress
from wellread.retrieval.presets import chosen_models
from wellread.services import Services
from wellread.store import collections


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
    with Library(Services(replace(settings.alone_in(folder / "home"), **vars(models)))) as scratch:
        retriever = scratch.services.retriever
        there, _ = retriever.look_up(settings.collection)
        if there and chosen_models(retriever.settings, there) != collections.models_of(there):
            scratch.reindex(progress=progress)
        if problems := scratch.ingest(folder / "corpus", allow_mass_delete=True, progress=progress).problems:
            raise WellreadError(f"{problems[0].path}, from {suite.corpus}, was not read: {problems[0].reason}.")
        collection = scratch.services.ingester.open_for_writing(settings.collection)
        with retriever.database.writing() as connection:
            collections.weigh(
                connection, collection, own.weights if own and collections.models_of(own) == models else None
            )
        yield scratch, paths


def _written(corpus: Path, folder: Path) -> dict[str, str]:
    """An id says nothing of its text and may hold any character, so files are named by its hash."""
    paths: dict[str, str] = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for place, id_, title, text in suites.entries(corpus):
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
