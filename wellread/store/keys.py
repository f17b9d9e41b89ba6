"""Who may do what: keys, accounts, members, sessions and consents to MCP tools. Also the server's own values."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import sqlalchemy as sa

from wellread.store.tables import accounts, consents, keys, members, runs, server_values, sessions, spaces

# It is outside Latin-1, so no header can hold it, and no ordinary name does.
SEPARATOR = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
IDENTITY = "identity"  # the value that tells this record from its copies, which do not get it
_LOG = "access log:"  # each entry is one of the server's values, so no restore takes it away
_SEEN = "keys seen by:"


@dataclass(frozen=True)
class Key:
    """With an `email` it is an account, for OpenID Connect. Its holder has signed in if `issuer` is set."""

    name: str
    user: str
    role: str
    collections: list[str] | None
    forwards: bool
    created: float
    revoked: float | None = None
    email: str | None = None
    invited: bool | None = None
    issuer: str | None = None


@dataclass(frozen=True)
class Member:
    user: str
    role: str = "user"
    collections: list[str] | None = None


@dataclass(frozen=True)
class Actor:
    """Who changes access, and with which key. A command has neither."""

    user: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class AccessChange:
    """`action` is made, changed, revoked or unblocked. `holder` is as the change left it."""

    at: float
    by: Actor
    action: str
    holder: Key | Member


BY_COMMAND = Actor()
_KEYS = (
    sa.select(*((keys if each.name in keys.c else accounts).c[each.name] for each in fields(Key)))
    .select_from(keys.outerjoin(accounts, accounts.c.key == keys.c.name))
    .order_by(keys.c.created)
)


def sub_user(owner: str, name: str) -> str:
    return f"{owner}{SEPARATOR}{name}"


def owner_of(user: str) -> str:
    """Whose budget and rules bind this user. Most users are their own."""
    return user.partition(SEPARATOR)[0]


def create(
    connection: sa.Connection,
    user: str,
    role: str,
    collections: Sequence[str] | None,
    *,
    forwards: bool,
    name: str | None = None,
    by: Actor = BY_COMMAND,
) -> tuple[Key, str]:
    """Gives the secret too, which is not stored."""
    key = Key(name or new_name(), user, role, None if collections is None else list(collections), forwards, time.time())
    _log(connection, by, "made", key)
    return key, _insert(connection, key)


def _insert(connection: sa.Connection, key: Key) -> str:
    secret = f"sk-wellread-{key.name}-{secrets.token_hex(24)}"
    stored = {column: value for column, value in vars(key).items() if column in keys.c}
    connection.execute(sa.insert(keys), stored | {"digest": _digest(secret)})
    return secret


def new_name() -> str:
    return "k" + secrets.token_hex(5)


def create_account(
    connection: sa.Connection, email: str, user: str, role: str, collections: Sequence[str] | None, *, by: Actor | None
) -> Key:
    """`by` invites them. With None, the settings have let them in."""
    readable = None if collections is None else list(collections)
    key = Key(new_name(), user, role, readable, False, time.time(), email=email, invited=by is not None)
    _insert(connection, key)
    connection.execute(sa.insert(accounts).values(key=key.name, email=email, invited=key.invited))
    _log(connection, by or Actor(user, key.name), "made", key)
    return key


def account_of(connection: sa.Connection, issuer: str, subject: str) -> Key | None:
    """Also a blocked one."""
    row = connection.execute(_KEYS.where(accounts.c.issuer == issuer, accounts.c.subject == subject)).first()
    return Key(*row) if row else None


def accounts_with(connection: sa.Connection, email: str) -> list[Key]:
    return [Key(*row) for row in connection.execute(_KEYS.where(accounts.c.email == email))]


def bind_account(connection: sa.Connection, name: str, issuer: str, subject: str) -> None:
    connection.execute(sa.update(accounts).filter_by(key=name).values(issuer=issuer, subject=subject))


def is_user_known(connection: sa.Connection, user: str) -> bool:
    """Whether anyone has had rights, memories or runs under this name."""
    return any(
        connection.execute(sa.select(table.c.user).filter_by(user=user).limit(1)).first()
        for table in (keys, members, spaces, runs)
    )


def every(connection: sa.Connection) -> list[Key]:
    return [Key(*row) for row in connection.execute(_KEYS)]


def any_exist(connection: sa.Connection) -> bool:
    """Revoked ones count, so that revoking the last key does not open the server."""
    return connection.execute(sa.select(keys.c.name).limit(1)).first() is not None


def valid(connection: sa.Connection, *, secret: str | None = None, name: str | None = None) -> Key | None:
    wanted = keys.c.name == name if secret is None else keys.c.digest == _digest(secret)
    row = connection.execute(_KEYS.where(wanted, keys.c.revoked.is_(None))).first()
    return Key(*row) if row else None


def revoke(connection: sa.Connection, name: str, by: Actor = BY_COMMAND) -> None:
    """Blocking someone who has signed in also revokes their keys, which would otherwise still let them in."""
    if not (key := valid(connection, name=name)):
        return
    own = (each for each in every(connection) if each.user == key.user and not (each.email or each.revoked))
    for each in (key, *(own if key.issuer else ())):
        connection.execute(sa.update(keys).filter_by(name=each.name).values(revoked=time.time()))
        connection.execute(sa.delete(sessions).filter_by(key=each.name))
        _log(connection, by, "revoked", each)


def unblock(connection: sa.Connection, account: Key, by: Actor) -> None:
    """A revoked key stays revoked, since its secret may be known."""
    if account.email and account.revoked:
        connection.execute(sa.update(keys).filter_by(name=account.name).values(revoked=None))
        _log(connection, by, "unblocked", account)


def set_rights(connection: sa.Connection, key: Key, role: str, collections: list[str] | None, by: Actor) -> None:
    if (changed := replace(key, role=role, collections=collections)) != key:
        connection.execute(sa.update(keys).filter_by(name=key.name).values(role=role, collections=collections))
        _log(connection, by, "changed", changed)


def access_log(connection: sa.Connection) -> list[AccessChange]:
    """Newest first."""
    entries = (json.loads(text) for _, text in sorted(values_under(connection, _LOG).items(), reverse=True))
    return [
        AccessChange(at, Actor(**by), action, Key(**holder) if "name" in holder else Member(**holder))
        for at, by, action, holder in entries
    ]


def _log(connection: sa.Connection, by: Actor, action: str, holder: Key | Member) -> None:
    entry = [now := time.time(), vars(by), action, vars(holder)]
    set_value(connection, f"{_LOG}{now:020.6f} {secrets.token_hex(4)}", json.dumps(entry))


def opening(connection: sa.Connection, user: str) -> list[Key]:
    """The keys and accounts that can act as this user, or once could. Newest first."""
    rows = connection.execute(_KEYS.where(sa.or_(keys.c.user == owner_of(user), keys.c.forwards)))
    return [Key(*row) for row in rows][::-1]


def unseen_by(connection: sa.Connection, user: str, own: str) -> list[Key]:
    """Those of `opening` that are newer than the key `own`, and that its holder has not been shown."""
    every = opening(connection, user)
    since = max(
        [float(value(connection, _SEEN + own) or 0), *(each.created for each in every if each.name == own)],
    )
    return [each for each in every if each.created > since]


def mark_seen(connection: sa.Connection, own: str, newest: Key) -> None:
    """For that key alone, so that the holder of a new key cannot hide it from the user."""
    set_value(connection, _SEEN + own, repr(newest.created))


def start_session(connection: sa.Connection, key: Key, lifetime: float) -> str:
    """Gives the cookie, which is not stored."""
    cookie, now = secrets.token_urlsafe(32), time.time()
    connection.execute(sa.delete(sessions).where(sessions.c.created < now - lifetime))
    connection.execute(sa.insert(sessions).values(digest=_digest(cookie), key=key.name, created=now))
    return cookie


def of_session(connection: sa.Connection, cookie: str, lifetime: Callable[[Key], float]) -> Key | None:
    session = connection.execute(sa.select(sessions).filter_by(digest=_digest(cookie))).first()
    key = valid(connection, name=session.key) if session else None
    return key if session and key and time.time() - session.created < lifetime(key) else None


def end_session(connection: sa.Connection, cookie: str) -> None:
    connection.execute(sa.delete(sessions).filter_by(digest=_digest(cookie)))


def member(connection: sa.Connection, user: str) -> Member:
    row = connection.execute(sa.select(members).filter_by(user=user)).first()
    return Member(*row) if row else Member(user)


def every_member(connection: sa.Connection) -> list[Member]:
    return sorted((Member(*row) for row in connection.execute(sa.select(members))), key=lambda each: each.user)


def set_member(connection: sa.Connection, given: Member, by: Actor = BY_COMMAND) -> None:
    _log(connection, by, "changed", given)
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
