"""Commands for whoever runs Wellread: its servers, who may use them, and maintenance."""

import logging
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import click

from wellread.cli.agents import load_agent
from wellread.cli.options import PATH, CliGroup, CommonFlags, command, count_option, report
from wellread.cli.terminal import Json, Lines, columns, count_of, note, print_json, printable, progress_display, styled
from wellread.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from wellread.store.keys import Key

log = logging.getLogger(__name__)
keys_group = CliGroup("keys", help="Create, list and revoke the server's keys.")
users = CliGroup("users", help="Set what the users of a trusted front end may do.")
_agents_option = click.option(
    "--agent", "files", multiple=True, type=PATH, metavar="FILE.py", help="Also run this agent. Repeatable."
)
_role_option = click.option(
    "--role", type=click.Choice(["user", "reviewer", "admin"]), default="user", help="What the user may do."
)
_COLOURS = {"ok": "green", "repaired": "cyan", "warning": "yellow", "problem": "red"}


@command()
@click.argument("paths", nargs=-1, type=PATH, help="With --watch, more files and folders to follow.")
@click.option("--host", default="127.0.0.1", metavar="HOST", help="Where to listen. Beyond loopback, a key is needed.")
@click.option("--port", default=8000, metavar="N", help="The port. 0 takes a free one.")
@_agents_option
@click.option(
    "--watch",
    is_flag=False,
    flag_value="",
    multiple=True,
    type=PATH,
    metavar="[PATH]...",
    help="Follow edits in all that was ingested, and in these paths.",
)
def serve(flags: CommonFlags, paths: list[str], host: str, port: int, files: list[str], watch: list[str]) -> None:
    """Serve the chat endpoint, the pages, the REST API and MCP."""
    if paths and not watch:
        raise click.UsageError(f"To follow edits in {paths[0]}, put --watch before it.")
    from wellread.server.serving import serve
    from wellread.telemetry import as_json_lines

    def announce(address: str, has_keys: bool) -> None:
        access = (
            "Requests need a key or a sign-in." if has_keys else "There are no keys, so it serves this machine alone."
        )
        log.info("Wellread is at %s, and chat clients use %s/v1. %s", address, address, access)
        if flags.json:
            print_json({"url": address})

    watched = [*filter(None, watch), *paths] if watch else None  # a bare --watch gives ""
    with flags.open_library() as library:
        settings = library.services.settings
        if settings.log_format == "json":
            as_json_lines()
        if settings.temporal_address and settings.has_own_model:
            log.warning("With --model, runs stay in this process. To leave them to workers, set WELLREAD_MODEL.")
        serve(library, [load_agent(flags, file) for file in files], host, port, announce, watched)


@command()
@_agents_option
@count_option("--concurrency", 8, "How many runs of each agent go on at once.")
@click.option("--no-ingest", is_flag=True, help="Take no ingests, as on a machine that does not have the files.")
@click.option("--port", type=int, metavar="N", help="Serve /metrics, /healthz and /readyz on this port, with no key.")
@click.option("--host", default="127.0.0.1", metavar="HOST", help="Where that port listens.")
def worker(
    flags: CommonFlags, files: list[str], concurrency: int, no_ingest: bool, port: int | None, host: str
) -> None:
    """Take runs, extraction and ingests from Temporal."""
    from wellread.dispatch import require_temporal

    require_temporal()  # before the imports that need it

    import asyncio

    from wellread.admin.health import HealthChecks
    from wellread.telemetry import as_json_lines
    from wellread.temporal.worker import run_worker, serving_probes

    address = None

    def announce(routes: list[str]) -> None:
        probes = f" Its metrics are at {address}/metrics." if address else ""
        log.info("The worker is ready for these agents: %s.%s", ", ".join(routes), probes)
        if flags.json:
            print_json({"agents": routes, "url": address})

    with flags.open_library() as library, ExitStack() as stack:
        if library.services.settings.log_format == "json":
            as_json_lines()
        agents = [load_agent(flags, file) for file in files]
        if port is not None:
            health = HealthChecks(library.services.ingester, library.services.assistant.runs.dispatcher)
            address = stack.enter_context(serving_probes(health, host, port))
        asyncio.run(run_worker(library, agents, concurrency, announce, ingests=not no_ingest))


@command()
@click.option("--user", default="default", metavar="NAME", help="Whose memory to serve.")
@click.option("--local-client", is_flag=True, help="The client's model is local, so it may read local-only text.")
def mcp(flags: CommonFlags, user: str, local_client: bool) -> None:
    """Serve MCP on standard input and output."""
    import asyncio

    from wellread.server.mcp import serve_stdio
    from wellread.server.state import AppState

    user = _checked(user)
    with flags.open_library() as library:
        # The SDK reads in a thread that cannot be cancelled, so a KeyboardInterrupt would wait for the next line.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(serve_stdio(AppState(library), user, is_client_local=local_client))


@keys_group.command("create")
@click.option("--user", default="default", metavar="NAME", help="Whose key it is.")
@_role_option
@click.option("--front-end", is_flag=True, help="Trust the key to name its own users in a header.")
def create_key(flags: CommonFlags, user: str, role: str, front_end: bool) -> None:
    """Make a key, which is shown only this once.

    Repeat --collection to name what the key may read. Without it, that is every collection.
    """
    from wellread.store import keys

    with _connect(flags) as connection:
        key, secret = keys.create(connection, _main_user(user), role, _readable(connection, flags), forwards=front_end)
    if flags.json:
        print_json({"key": secret} | _key_json(key))
    else:
        print(secret)
        note(f"That is key {key.name}. It is not stored, so keep it now. The server needs a key from here on.")


@keys_group.command("list")
def list_keys(flags: CommonFlags) -> int:
    """List the keys."""
    from wellread.store import keys

    with _connect(flags) as connection:
        rows = [_key_json(each) for each in keys.every(connection)]
    return report(flags, {"keys": rows}, lambda _: _table(rows))


@keys_group.command("revoke")
@click.argument("id", help="The key's id, or the key itself.")
def revoke_key(flags: CommonFlags, id: str) -> int:
    """End a key, with its sessions and links."""
    from wellread.store import keys

    with _connect(flags) as connection:
        by_secret = keys.valid(connection, secret=id)
        name = by_secret.name if by_secret else _checked(id, "The id")
        keys.revoke(connection, name)
        revoked = next((each for each in keys.every(connection) if each.name == name), None)
    if not revoked:
        raise NotFoundError("There is no such key. `wellread keys list` shows the ids.")
    return report(flags, _key_json(revoked), lambda row: _table([row]))


@users.command("set")
@click.argument("user", help="The name that the front end forwards.")
@_role_option
def set_user(flags: CommonFlags, user: str, role: str) -> int:
    """Set a forwarded user's role and collections.

    Repeat --collection to name what the user may read. Without it, that is every collection.
    """
    from wellread.store import keys

    with _connect(flags) as connection:
        member = keys.Member(_main_user(user), role, _readable(connection, flags))
        keys.set_member(connection, member)
    return report(flags, asdict(member), lambda row: _table([row]))


@users.command("list")
def list_users(flags: CommonFlags) -> int:
    """List the forwarded users that have been set."""
    from wellread.store import keys

    with _connect(flags) as connection:
        rows = [asdict(each) for each in keys.every_member(connection)]
    return report(flags, {"users": rows}, lambda _: _table(rows))


@command()
@click.option("--month", metavar="YYYY-MM", help="Which month. Default: this one, in UTC.")
@click.option("--user", metavar="NAME", help="Only this user's spending.")
def usage(flags: CommonFlags, month: str | None, user: str | None) -> int:
    """Report a month's spending on language models."""
    from wellread.agent.usage import UsageTracker
    from wellread.settings import load_settings
    from wellread.store import open_database, spending

    month = month or spending.this_month()
    if not re.fullmatch(r"[0-9]{4}-(?:0[1-9]|1[0-2])", month):
        raise UsageError(f"--month is {month!r}. Write it as 2026-05.")
    settings = load_settings(flags.home)
    with closing(open_database(settings)) as database, database.reading() as connection:
        rows = [asdict(each) for each in spending.of_month(connection, month, user and _checked(user))]
        budgets = UsageTracker(database, settings).budgets
    result = {"month": month, "spending": rows, "cost": sum(each["cost"] for each in rows), "budgets": budgets}
    return report(flags, result, _usage_view)


@contextmanager
def _connect(flags: CommonFlags) -> Iterator["Connection"]:
    from wellread.settings import load_settings
    from wellread.store import open_database

    with closing(open_database(load_settings(flags.home))) as database, database.writing() as connection:
        yield connection


def _checked(name: str, label: str = "The user") -> str:
    from wellread.agent.run_store import checked_name

    return checked_name(label, name)


def _main_user(user: str) -> str:
    from wellread.store.keys import SEPARATOR

    if SEPARATOR in _checked(user):
        raise UsageError(f"The user {user} holds {SEPARATOR}, which marks a sub-user. Choose a name without it.")
    return user


def _readable(connection: "Connection", flags: CommonFlags) -> list[str] | None:
    """The collections that were named. None stands for all."""
    from wellread.settings import collection_name
    from wellread.store import collections

    names = [collection_name("--collection", name) for name in flags.collections]
    for name in names:
        if not collections.find(connection, name):
            note(f"Note: There is no collection {name} yet.")
    return list(dict.fromkeys(names)) or None


def _key_json(key: "Key") -> Json:
    from wellread.agent.results import iso

    return {
        "id": key.name,
        "user": key.user,
        "role": key.role,
        "collections": key.collections,
        "front_end": key.forwards,
        "email": key.email,
        "created": iso(key.created),
        "revoked": key.revoked and iso(key.revoked),
    }


def _usage_view(result: Json) -> Lines:
    yield from _table(result["spending"])
    yield from (styled(f"{name}: {amount:,}") for name, amount in result["budgets"].items())


def _table(rows: Sequence[Json]) -> Lines:
    def cell(name: str, value: object) -> str:
        if name == "collections":
            return ",".join(value) if isinstance(value, list) else "all"
        if name == "cost":
            return f"${value:.4f}"
        return "-" if value is None else printable(str(value))

    if not rows:
        return [styled("There are none.")]
    return columns([list(rows[0]), *([cell(*pair) for pair in row.items()] for row in rows)])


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
@click.option("--replace", is_flag=True, help="Replace the home's data. Keys, erasures and revocations stay.")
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
    Embedder(PRESETS[models.preset].embedder, settings)  # the verifier always uses the preset's own
    Entailer(entailer := PRESETS[models.preset].entailer, settings.device).load()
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
