"""Who is calling, and what they may reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from wellread.agent.run_store import checked_name
from wellread.server.responses import ForbiddenError, NotAuthenticatedError
from wellread.server.state import AppState
from wellread.store import keys
from wellread.store.keys import SEPARATOR, Key, sub_user
from wellread.store.traces import digest

ROLES = ("user", "reviewer", "admin")  # each may do what those before it may
COOKIE = "wellread_session"
SESSION_SECONDS = 30 * 86_400
FORWARDED_USER = ("x-wellread-user", "x-openwebui-user-id")
LONGEST_NAME = 200
UNKNOWN_KEY = "That key is unknown or revoked. An admin makes one with `wellread keys create`."


@dataclass(frozen=True)
class Caller:
    user: str
    role: str = "admin"
    collections: tuple[str, ...] | None = None  # None means all
    key: str | None = None  # its id; None on a server that has no keys
    by_cookie: bool = False
    is_forwarded: bool = False

    def has(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: str) -> None:
        if not self.has(role):
            raise ForbiddenError(f"That takes the role {role}, and yours is {self.role}. Ask an admin for another key.")

    def reads(self, collection: str) -> bool:
        return self.collections is None or collection in self.collections


def identify(app_state: AppState, headers: Mapping[str, str], cookie: str | None) -> Caller:
    """The record is asked each time, so a new or revoked key counts at once."""
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    with app_state.services.database.reading() as connection:
        if app_state.is_loopback and not keys.any_exist(connection):
            return Caller("default")
        if scheme.lower() != "bearer":
            if not cookie:
                raise NotAuthenticatedError("This server needs a key. Send it as `Authorization: Bearer KEY`.")
            if not (key := keys.of_session(connection, cookie, SESSION_SECONDS)):
                raise NotAuthenticatedError("The session has ended. Sign in again.")
            return _own(key, by_cookie=True)
        if not (key := keys.valid(connection, secret=secret.strip())):
            raise NotAuthenticatedError(UNKNOWN_KEY)
        forwarded = forwarded_in(headers)
        if not key.forwards or not forwarded:
            return _own(key)
        member = keys.member(connection, checked_name("The forwarded user", forwarded))
    collections = common_collections(key.collections, member.collections)
    return Caller(member.user, member.role, collections, key.name, is_forwarded=True)


def common_collections(*allowed: Sequence[str] | None) -> tuple[str, ...] | None:
    """The collections that every list allows. None means all."""
    limits = [set(each) for each in allowed if each is not None]
    return tuple(sorted(set.intersection(*limits))) if limits else None


def forwarded_in(headers: Mapping[str, str]) -> str | None:
    return next(filter(None, map(headers.get, FORWARDED_USER)), None)


def acting_for(caller: Caller, named: str | None) -> Caller:
    """With no keys, a request may name any user. Under an ordinary key, its names stay under the key's user."""
    if not named or named == caller.user or caller.is_forwarded:
        return caller
    if caller.key is None:
        return replace(caller, user=usable_name(named))
    room = LONGEST_NAME - len(caller.user) - len(SEPARATOR)
    return replace(caller, user=sub_user(caller.user, usable_name(named, room)))


def for_forwarded_user(caller: Caller, headers: Mapping[str, str]) -> Caller:
    """Call it after the rate has been counted under the key's own user. A browser acts as whoever signed in."""
    return caller if caller.by_cookie else acting_for(caller, forwarded_in(headers))


def usable_name(name: str, room: int = LONGEST_NAME) -> str:
    """The protocol allows any text, so one that cannot be a name goes by its digest."""
    is_usable = name.isprintable() and len(name) <= room and SEPARATOR not in name
    return name if is_usable else digest(ascii(name))[:32]


def start_session(app_state: AppState, secret: str, earlier: str | None) -> str:
    """Gives the cookie. The browser's `earlier` one ends, since nobody could sign out of it any more."""
    with app_state.services.database.reading() as connection:
        if not (key := keys.valid(connection, secret=secret.strip())):
            raise NotAuthenticatedError(UNKNOWN_KEY)
    with app_state.services.database.writing() as connection:
        keys.end_session(connection, earlier or "")
        return keys.start_session(connection, key, SESSION_SECONDS)


def end_session(app_state: AppState, cookie: str) -> None:
    with app_state.services.database.writing() as connection:
        keys.end_session(connection, cookie)


def _own(key: Key, *, by_cookie: bool = False) -> Caller:
    return Caller(key.user, key.role, None if key.collections is None else tuple(key.collections), key.name, by_cookie)
