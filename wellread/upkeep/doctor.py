"""The doctor: each check runs though another has failed, and what is derived is repaired."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wellread.dispatch import Dispatcher
from wellread.errors import WellreadError
from wellread.llm.messages import LanguageModel
from wellread.memory import scrubbing
from wellread.memory.bench import Bench
from wellread.results import Check, Diagnosis, Receipt
from wellread.settings import Settings
from wellread.store import collections, schema, snapshots
from wellread.store.database import RECORD_FILE, STAGE, Database
from wellread.store.failures import explained
from wellread.store.locks import HomeLock
from wellread.store.memory import spaces
from wellread.upkeep import surroundings
from wellread.upkeep.derived import Derived, mended
from wellread.upkeep.tidying import tidy


def diagnose(settings: Settings, model: str | LanguageModel | None, *, repairs: bool) -> Diagnosis:
    checks = [
        *_guarded("record", partial(_home, settings, repairs)),
        *_guarded("readers", partial(surroundings.readers, settings)),
        *_guarded("OCR", partial(surroundings.ocr, settings)),
        *_guarded("provider", partial(surroundings.provider, settings, model)),
    ]
    return Diagnosis(healthy=all(check.status != "problem" for check in checks), checks=checks)


def _guarded(name: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    try:
        yield from checks()
    except WellreadError as error:
        yield Check(name, "problem", str(error))


def _home(settings: Settings, repairs: bool) -> Iterator[Check]:
    file = settings.home / RECORD_FILE
    if not (settings.database_url or file.exists()):
        yield Check("record", "warning", f"{settings.home} holds nothing yet. Start with: wellread ingest FOLDER")
        yield from _guarded("models", partial(surroundings.models, settings, [], repairs))
        return
    if not settings.database_url and (damage := snapshots.damage(file)):
        remedy = "Run `wellread restore FILE --replace`. With no backup, move it away and ingest again."
        raise WellreadError(f"{file} is damaged: {damage}. {remedy}")
    unset: dict[str, Any] = dict.fromkeys(
        ("preset", "embedder", "reranker", "query_prefix", "passage_prefix", "embedder_window")
    )
    own = replace(settings, **unset)  # a repair switches no model
    with closing(Database.of(settings)) as database, closing(Derived(database, own, repairs)) as derived:
        state = "answers" if database.is_shared else "is whole"
        yield Check("record", "ok", f"{database.place} {state}, in format {schema.FORMAT}.")
        with database.reading() as connection:
            every, users = collections.every(connection), spaces.every(connection)
        yield from _guarded("models", partial(surroundings.models, settings, [*every, *users], repairs))
        if settings.temporal_address:
            yield from _guarded("Temporal", partial(surroundings.temporal, Dispatcher(database, settings)))
        for collection in every:
            yield from _guarded(name := f"collection {collection.name}", partial(derived.collection, name, collection))
        for space in users:
            yield from _guarded(name := f"memory of {space.user}", partial(derived.memory, name, space))
        yield from _guarded("leftovers", partial(_leftovers, derived.memory_bench, repairs))
        if repairs:
            tidy(database, derived.follower, derived.memory_bench.follower)


def _leftovers(bench: Bench, repairs: bool) -> Iterator[Check]:
    """Each of these may hold words that were erased."""
    home = bench.database.home
    indexes = sorted((home / "indexes").glob("*.db*"))  # before the record, where a new one is named first
    with bench.database.reading() as connection:
        keys = (*(each.key for each in collections.every(connection)), *(each.key for each in spaces.every(connection)))
        unscrubbed = spaces.every(connection, only_unscrubbed=True)
    if unscrubbed:
        finish = partial(scrubbing.scrub, bench, Receipt())
        yield mended("leftovers", "An erasure was cut short.", finish, repairs)
    with HomeLock(home, "backup").attempted(0) as is_idle, explained(home):
        if is_idle and (home / STAGE).exists():
            yield mended("leftovers", "A restore left its copy.", partial(shutil.rmtree, home / STAGE), repairs)
        if is_idle and (stray := [file for file in indexes if not file.name.startswith(keys)]):
            fault = "Some indexes belong to nothing in the record."
            yield mended("leftovers", fault, partial(_delete, stray), repairs)
    yield from (Check("leftovers", "warning", each) for each in bench.database.left_behind())
    for file in sorted(home.glob(f"{RECORD_FILE}.damaged-*[0-9]")):
        yield Check("leftovers", "warning", f"{file} is beyond erasure. Delete it when you no longer need it.")


def _delete(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
