"""Who may do what: keys, members, sessions and consents to MCP tools. Also the server's own values."""

import hashlib
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import sqlalchemy as sa

from wellread.store.tables import consents, keys, members, server_values, sessions

# It is outside Latin-1, so no header can hold it, and no ordinary name does.
SEPARATOR = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
IDENTITY = "identity"  # the value that tells this record from its copies, which do not get it


@dataclass(frozen=True)
class Key:
    name: str
    user: str
    role: str
    collections: list[str] | None
    forwards: bool
    created: float
    revoked: float | None = None


@dataclass(frozen=True)
class Member:
    user: str
    role: str = "user"
    collections: list[str] | None = None


_KEYS = sa.select(*(keys.c[column.name] for column in fields(Key))).order_by(keys.c.created)


def sub_user(owner: str, name: str) -> str:
    return f"{owner}{SEPARATOR}{name}"


def owner_of(user: str) -> str:
    """Whose budget and rules bind this user. Most users are their own."""
    return user.partition(SEPARATOR)[0]


def create(
    connection: sa.Connection, user: str, role: str, collections: Sequence[str] | None, *, forwards: bool
) -> tuple[Key, str]:
    """Gives the secret too, which is not stored."""
    key = Key("k" + secrets.token_hex(5), user, role, list(collections) if collections else None, forwards, time.time())
    secret = f"sk-wellread-{key.name}-{secrets.token_hex(24)}"
    connection.execute(sa.insert(keys), vars(key) | {"digest": _digest(secret)})
    return key, secret


def every(connection: sa.Connection) -> list[Key]:
    return [Key(*row) for row in connection.execute(_KEYS)]


def any_exist(connection: sa.Connection) -> bool:
    """Revoked ones count, so that revoking the last key does not open the server."""
    return connection.execute(sa.select(keys.c.name).limit(1)).first() is not None


def valid(connection: sa.Connection, *, secret: str | None = None, name: str | None = None) -> Key | None:
    wanted = keys.c.name == name if secret is None else keys.c.digest == _digest(secret)
    row = connection.execute(_KEYS.where(wanted, keys.c.revoked.is_(None))).first()
    return Key(*row) if row else None


def revoke(connection: sa.Connection, name: str) -> None:
    connection.execute(sa.update(keys).filter_by(name=name, revoked=None).values(revoked=time.time()))


def start_session(connection: sa.Connection, key: Key, lifetime: float) -> str:
    """Gives the cookie, which is not stored."""
    cookie, now = secrets.token_urlsafe(32), time.time()
    connection.execute(sa.delete(sessions).where(sessions.c.created < now - lifetime))
    connection.execute(sa.insert(sessions).values(digest=_digest(cookie), key=key.name, created=now))
    return cookie


def of_session(connection: sa.Connection, cookie: str, lifetime: float) -> Key | None:
    lasts = sessions.c.digest == _digest(cookie), sessions.c.created >= time.time() - lifetime
    name = connection.scalar(sa.select(sessions.c.key).where(*lasts))
    return valid(connection, name=name) if name else None


def end_session(connection: sa.Connection, cookie: str) -> None:
    connection.execute(sa.delete(sessions).filter_by(digest=_digest(cookie)))


def member(connection: sa.Connection, user: str) -> Member:
    row = connection.execute(sa.select(members).filter_by(user=user)).first()
    return Member(*row) if row else Member(user)


def every_member(connection: sa.Connection) -> list[Member]:
    return sorted((Member(*row) for row in connection.execute(sa.select(members))), key=lambda each: each.user)


def set_member(connection: sa.Connection, given: Member) -> None:
    connection.execute(sa.delete(members).filter_by(user=given.user))
    connection.execute(sa.insert(members), vars(given))


def value(connection: sa.Connection, name: str) -> str | None:
    found: str | None = connection.scalar(sa.select(server_values.c.value).filter_by(name=name))
    return found


def drop_value(connection: sa.Connection, name: str) -> None:
    connection.execute(sa.delete(server_values).filter_by(name=name))


def set_value(connection: sa.Connection, name: str, text: str) -> None:
    drop_value(connection, name)
    connection.execute(sa.insert(server_values).values(name=name, value=text))


def values_under(connection: sa.Connection, prefix: str) -> dict[str, str]:
    rows = connection.execute(sa.select(server_values).where(server_values.c.name.startswith(prefix)))
    return {row.name.removeprefix(prefix): row.value for row in rows}


def consents_of(connection: sa.Connection, server: str) -> dict[str, tuple[str, bool]]:
    """Each tool's description, and whether a person has reviewed it."""
    rows = connection.execute(sa.select(consents).filter_by(server=server))
    return {row.tool: (row.description, row.reviewed) for row in rows}


def give_consent(connection: sa.Connection, server: str, descriptions: Mapping[str, str], *, reviewed: bool) -> None:
    for tool, description in descriptions.items():
        connection.execute(sa.delete(consents).filter_by(server=server, tool=tool))
        connection.execute(
            sa.insert(consents).values(server=server, tool=tool, description=description, reviewed=reviewed)
        )


def _digest(secret: str) -> str:
    """A key is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()
