"""`backup`, `migrate`, `restore` and `doctor`. The last two must work where the record does not open."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

from rich.text import Text

from wellread.admin.backup import back_up, restore
from wellread.admin.doctor import diagnose
from wellread.cli.arguments import setting_flags
from wellread.cli.progress import progress_display
from wellread.cli.streams import note, print_json
from wellread.cli.typesetting import display, styled
from wellread.errors import UsageError
from wellread.results import BackupReport, Diagnosis
from wellread.settings import Settings, load_settings
from wellread.store import open_database

_COLOURS = {"ok": "green", "repaired": "cyan", "warning": "yellow", "problem": "red"}


def run(arguments: Namespace) -> int:
    settings, as_json = load_settings(**setting_flags(arguments)), "json" in arguments
    if arguments.command == "doctor":
        diagnosis = diagnose(settings, None, repairs=not arguments.dry_run)
        print_json(asdict(diagnosis)) if as_json else display(_checks(diagnosis))
        return 0 if diagnosis.healthy else 1
    if arguments.command == "migrate":
        return _migrate(settings, arguments.to, as_json)
    if arguments.command == "restore":
        report, done = restore(settings, arguments.file, arguments.replace), "Restored the backup of {} from "
    else:
        with closing(open_database(settings)) as database:
            report, done = back_up(database, arguments.file, arguments.replace), "Saved the home as of {} to "
    print_json(asdict(report)) if as_json else display(_contents(done.format(report.created), report))
    for notice in report.notices:
        note(f"Note: {notice}")
    return 0


def _migrate(settings: Settings, url: str, as_json: bool) -> int:
    from wellread.admin.migrating import migrate
    from wellread.store.postgres import PostgresConnector  # only this needs PostgreSQL's driver

    if settings.database_url and PostgresConnector(settings.database_url).place != PostgresConnector(url).place:
        raise UsageError(
            "The record is in PostgreSQL already, and this would copy the home's own. To move it, use "
            "`wellread backup` and `wellread restore`, or pg_dump."
        )
    with progress_display("rows") as progress:
        done = migrate(settings.home, url, progress)
    summary = f"Copied {sum(done.rows.values()):,} rows, whose counts and hashes agree, to "
    print_json(asdict(done)) if as_json else display([styled(summary, (done.to, "cyan"))])
    note("Set WELLREAD_DATABASE_URL to use it, and run `wellread doctor` to build its indexes.")
    for notice in done.notices:
        note(f"Note: {notice}")
    return 0


def _contents(done: str, report: BackupReport) -> Iterator[Text]:
    yield styled(done, (report.path, "cyan"))
    yield styled(", ".join(f"{name}: {count:,}" for name, count in report.holds.items()).capitalize())


def _checks(diagnosis: Diagnosis) -> Iterator[Text]:
    for check in diagnosis.checks:
        yield styled((f"{check.status:<9}", _COLOURS[check.status]), (f"{check.name}: ", "bold"), check.detail)
