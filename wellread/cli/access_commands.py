"""`keys`, `users` and `usage`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

import sqlalchemy as sa

from wellread.agent.ledger import Ledger
from wellread.agent.record import checked_name
from wellread.agent.results import iso
from wellread.cli.streams import note, print_json, printable
from wellread.errors import NotFoundError, UsageError
from wellread.llm.messages import Json
from wellread.settings import collection_name, load_settings
from wellread.store import collections, keys, open_database, spending
from wellread.store.keys import SEPARATOR, Key, Member


def run(arguments: Namespace) -> int:
    settings = load_settings(vars(arguments).get("home"))
    result: Json
    with closing(open_database(settings)) as database, database.writing() as connection:
        if arguments.command == "usage":
            result = _usage(connection, arguments) | {"budgets": Ledger(database, settings).budgets}
        else:
            result = (_keys if arguments.command == "keys" else _users)(connection, arguments)
    if "json" in arguments:
        print_json(result)
    elif "key" in result:
        print(result["key"])
        note(f"That is key {result['id']}. It is not stored, so keep it now. The server needs a key from here on.")
    else:
        _table(next((value for name, value in result.items() if name in ("keys", "users", "spending")), [result]))
        for name, amount in result.get("budgets", {}).items():
            print(f"{name}: {amount:,}")
    return 0


def _keys(connection: sa.Connection, arguments: Namespace) -> Json:
    if arguments.action == "create":
        user, readable = _own_name(arguments.user), _collections(connection, arguments)
        key, secret = keys.create(connection, user, arguments.role, readable, forwards=arguments.front_end)
        return {"key": secret} | _described(key)
    if arguments.action == "list":
        return {"keys": [_described(each) for each in keys.every(connection)]}
    name = held.name if (held := keys.valid(connection, secret=arguments.id)) else checked_name("The id", arguments.id)
    keys.revoke(connection, name)
    if found := next((each for each in keys.every(connection) if each.name == name), None):
        return _described(found)
    raise NotFoundError("There is no such key. `wellread keys list` shows the ids.")


def _users(connection: sa.Connection, arguments: Namespace) -> Json:
    if arguments.action == "list":
        return {"users": [asdict(each) for each in keys.every_member(connection)]}
    member = Member(_own_name(arguments.user), arguments.role, _collections(connection, arguments))
    keys.set_member(connection, member)
    return asdict(member)


def _own_name(user: str) -> str:
    if SEPARATOR in checked_name("The user", user):
        raise UsageError(f"The user {user} holds {SEPARATOR}, which marks a sub-user. Choose a name without it.")
    return user


def _usage(connection: sa.Connection, arguments: Namespace) -> Json:
    month = arguments.month or spending.this_month()
    if not re.fullmatch(r"[0-9]{4}-(?:0[1-9]|1[0-2])", month):
        raise UsageError(f"--month is {month!r}. Write it as 2026-05.")
    rows = spending.of_month(connection, month, arguments.user and checked_name("The user", arguments.user))
    return {"month": month, "spending": [asdict(each) for each in rows], "cost": sum(each.cost for each in rows)}


def _collections(connection: sa.Connection, arguments: Namespace) -> list[str] | None:
    names = [collection_name("--collection", name) for name in vars(arguments).get("collections", ())]
    for name in names:
        if not collections.find(connection, name):
            note(f"Note: There is no collection {name} yet.")
    return list(dict.fromkeys(names)) or None


def _described(key: Key) -> Json:
    times = {"created": iso(key.created), "revoked": key.revoked and iso(key.revoked)}
    return {
        "id": key.name,
        "user": key.user,
        "role": key.role,
        "collections": key.collections,
        "front_end": key.forwards,
    } | times


def _table(rows: Sequence[Json]) -> None:
    def cell(name: str, value: object) -> str:
        if name == "collections":
            return ",".join(value) if isinstance(value, list) else "all"
        return f"${value:.4f}" if name == "cost" else "-" if value is None else printable(str(value))

    lines = [list(rows[0]), *([cell(*pair) for pair in row.items()] for row in rows)] if rows else [["There are none."]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
