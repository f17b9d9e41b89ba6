"""Whose memory a chat request uses, when it names the person that it is for."""

from collections.abc import Mapping
from dataclasses import replace

from wellread.server.access import acting_for, forwarded_in, usable_name
from wellread.server.desk import Desk
from wellread.store import keys


def for_end_user(desk: Desk, named: str | None, headers: Mapping[str, str]) -> Desk:
    """A forwarding header goes first, and the desk is then that user's already."""
    caller = desk.caller
    if not named or named == caller.user or forwarded_in(headers):
        return desk
    with desk.hub.database.reading() as connection:
        key = keys.valid(connection, name=caller.key) if caller.key else None
        member = keys.member(connection, usable_name(named)) if key and key.forwards else None
    if not member:
        return Desk(desk.hub, acting_for(caller, named), desk.address)
    limits = [set(each) for each in (caller.collections, member.collections) if each is not None]
    collections = tuple(sorted(set.intersection(*limits))) if limits else None
    caller = replace(caller, user=member.user, role=member.role, collections=collections, is_forwarded=True)
    return Desk(desk.hub, caller, desk.address)
