"""`doctor`, `backup`, `restore`, `migrate`, `reindex` and `fetch`."""

from contextlib import closing
from dataclasses import asdict
from functools import partial

import click

from wellread.cli.options import PATH, CommonFlags, command, report
from wellread.cli.terminal import Json, Lines, count_of, note, progress_display, styled
from wellread.errors import UsageError

_COLOURS = {"ok": "green", "repaired": "cyan", "warning": "yellow", "problem": "red"}


@command()
@click.option("--dry-run", is_flag=True, help="Repair nothing.")
def doctor(flags: CommonFlags, dry_run: bool) -> int:
    """Check the home, models, OCR and provider, and repair the indexes."""
    from wellread.admin.doctor import diagnose

    diagnosis = diagnose(flags.load_settings(), None, repairs=not dry_run)  # also where the record does not open
    report(flags, asdict(diagnosis), _checks_view)
    return 0 if diagnosis.healthy else 1


@command()
@click.argument("file", type=PATH, help="The file to write, or a folder for a file with the date in its name.")
@click.option("--replace", is_flag=True, help="Overwrite an earlier backup of that name.")
def backup(flags: CommonFlags, file: str, replace: bool) -> int:
    """Save the whole home to one file, also while it is in use."""
    from wellread.admin.backup import back_up
    from wellread.store import open_database

    with closing(open_database(flags.load_settings())) as database:
        result = back_up(database, file, replace)
    return report(flags, asdict(result), partial(_backup_view, f"Saved the home as of {result.created} to "))


@command()
@click.argument("file", type=PATH, help="A file that `wellread backup` wrote.")
@click.option("--replace", is_flag=True, help="Go on though the home holds data, which is lost.")
def restore(flags: CommonFlags, file: str, replace: bool) -> int:
    """Restore the home from a backup, also while it is in use."""
    from wellread.admin.backup import restore

    result = restore(flags.load_settings(), file, replace)  # also where the record does not open
    return report(flags, asdict(result), partial(_backup_view, f"Restored the backup of {result.created} from "))


@command()
@click.option("--to", "url", required=True, metavar="URL", help="The database, as postgresql://USER@HOST/DATABASE.")
def migrate(flags: CommonFlags, url: str) -> None:
    """Copy the home's record to PostgreSQL, and leave the home as it is."""
    from wellread.admin.migrating import migrate
    from wellread.store.postgres import PostgresConnector

    settings = flags.load_settings()
    if settings.database_url and PostgresConnector(settings.database_url).place != PostgresConnector(url).place:
        raise UsageError(
            "The record is in PostgreSQL already, and this would copy the home's own. To move it, use "
            "`wellread backup` and `wellread restore`, or pg_dump."
        )
    with progress_display("rows") as progress:
        result = migrate(settings.home, url, progress)
    summary = f"Copied {sum(result.rows.values()):,} rows, whose counts and hashes agree, to "
    report(flags, asdict(result), lambda _: [styled(summary, (result.to, "cyan"))])
    note("Set WELLREAD_DATABASE_URL to use it, and run `wellread doctor` to build its indexes.")


@command()
def reindex(flags: CommonFlags) -> int:
    """Rebuild a collection's index, or switch it to another --preset."""
    with flags.open_library() as library, progress_display() as progress:
        result = library.reindex(progress=progress)
    return report(flags, asdict(result), _reindex_view)


@command()
def fetch(flags: CommonFlags) -> int:
    """Download and convert the models, for use offline."""
    from wellread.retrieval.encoders import Embedder, Entailer, Reranker
    from wellread.retrieval.encoders.cache import cache_folder
    from wellread.retrieval.presets import PRESETS, chosen_models, on_this_machine

    settings = flags.load_settings()
    models = chosen_models(settings)
    Embedder(on_this_machine(models).embedder, settings)
    Reranker(models.reranker, settings.device)
    if entailer := PRESETS[models.preset].entailer:
        Entailer(entailer, settings.device).load()
    return report(flags, asdict(models) | {"entailer": entailer, "model_cache": str(cache_folder())}, _fetch_view)


def _checks_view(diagnosis: Json) -> Lines:
    for each in diagnosis["checks"]:
        yield styled((f"{each['status']:<9}", _COLOURS[each["status"]]), (f"{each['name']}: ", "bold"), each["detail"])


def _backup_view(summary: str, result: Json) -> Lines:
    yield styled(summary, (result["path"], "cyan"))
    yield styled(", ".join(f"{name}: {count:,}" for name, count in result["holds"].items()).capitalize())


def _reindex_view(result: Json) -> Lines:
    yield styled(
        f"Collection {result['collection']} is indexed with {result['embedder']}: "
        f"{count_of(result['documents'], 'document')}, {count_of(result['chunks'], 'chunk')}, "
        f"{result['embedded']:,} newly embedded."
    )


def _fetch_view(result: Json) -> Lines:
    yield styled(f"The models of preset {result['preset']} are ready in ", (result["model_cache"], "cyan"))
