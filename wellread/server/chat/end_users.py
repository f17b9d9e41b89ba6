"""Whose memory a chat request uses, when it names the person that it is for."""

from collections.abc import Mapping
from dataclasses import replace

from wellread.agent.record import checked_name
from wellread.server.access import FORWARDED_USER
from wellread.server.desk import Desk
from wellread.store.memory.traces import digest
from wellread.store.serving import keys
from wellread.store.users import SEPARATOR, sub_user

LONGEST_NAME = 200


def for_end_user(desk: Desk, named: str | None, headers: Mapping[str, str]) -> Desk:
    """Only a front-end key, or a server with no keys, may name any user. Another key's names stay under its user."""
    caller = desk.caller
    if caller.key is None and (header := next(filter(None, map(headers.get, FORWARDED_USER)), None)):
        named = checked_name("The forwarded user", header)
    if not named or named == caller.user or caller.is_forwarded:
        return desk
    if caller.key is None:
        return Desk(desk.hub, replace(caller, user=_usable(named, LONGEST_NAME)), desk.address)
    with desk.hub.database.reading() as connection:
        key = keys.valid(connection, name=caller.key)
        member = keys.member(connection, _usable(named, LONGEST_NAME)) if key and key.forwards else None
    if member:
        limits = [set(each) for each in (caller.collections, member.collections) if each is not None]
        collections = tuple(sorted(set.intersection(*limits))) if limits else None
        caller = replace(caller, user=member.user, role=member.role, collections=collections, is_forwarded=True)
    else:
        name = _usable(named, LONGEST_NAME - len(caller.user) - len(SEPARATOR))
        caller = replace(caller, user=sub_user(caller.user, name))
    return Desk(desk.hub, caller, desk.address)


def _usable(name: str, room: int) -> str:
    """The protocol allows any text, so one that cannot be a name goes by its digest."""
    is_usable = name.isprintable() and len(name) <= room and SEPARATOR not in name
    return name if is_usable else digest(ascii(name))[:32]
