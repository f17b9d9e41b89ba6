"""One user's messages, facts and episodes. No statement here runs without that user's space in its condition."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import sqlalchemy as sa

from wellread.store import spaces
from wellread.store.database import slices
from wellread.store.spaces import Space
from wellread.store.tables import evidence, memories, pieces, proposal_evidence, proposals

Form = Literal["message", "fact", "episode"]
Interval = tuple[float, float]
_INSERT = sa.insert(memories).returning(memories.c.id)


@dataclass(frozen=True)
class MemoryRow:
    """The table explains the fields."""

    form: Form
    key: str
    text: str
    subject: str
    said: float
    recorded: float
    since: float
    id: int = 0  # until it is saved
    name: str = ""  # likewise, unless it is to keep an id that it had elsewhere
    until: float | None = None
    expires: float | None = None
    successor: str | None = None
    withheld: bool = False
    citable: bool = False
    untrusted: bool = False
    local_only: bool = False
    slot: str | None = None
    role: str | None = None
    thread: str | None = None
    position: int | None = None
    run: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    message: str | None
    quote: str
    said: float


@dataclass(frozen=True)
class MemoryPiece:
    """The part of an item's text that one vector stands for."""

    start: int
    stop: int
    vector: bytes
    id: int = 0
    memory_id: int = 0


@dataclass(frozen=True)
class MemoryFilter:
    """Which items count: those that hold now, or that held at `as_of`."""

    now: float
    as_of: float | None = None
    forms: tuple[Form, ...] = ("message", "fact", "episode")
    only_citable: bool = False
    outside_thread: str | None = None  # leaves out this thread's messages
    without_key: str = ""
    barred: frozenset[str] = frozenset()  # sources that it may not have drawn on
    said_within: Sequence[Interval] = ()
    with_partial_messages: bool = False  # the user's lapsed or withheld ones, for `memory.remainders` to cut

    @property
    def moment(self) -> float:
        return self.now if self.as_of is None else self.as_of

    def has_ended(self, item: MemoryRow) -> bool:
        is_superseded = item.until is not None and (self.as_of is None or item.until <= self.as_of)
        return is_superseded or (item.expires is not None and item.expires <= self.moment)

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        of, moment = memories.c, self.moment
        holds = sa.and_(
            ~of.withheld,
            sa.or_(of.expires.is_(None), of.expires > moment),
            of.until.is_(None) if self.as_of is None else sa.or_(of.until.is_(None), of.until > moment),
        )
        found = [of.form.in_(self.forms), sa.or_(holds, of.role == "user") if self.with_partial_messages else holds]
        if self.as_of is not None:
            found.append(of.since <= moment)
        if self.only_citable:
            found.append(of.citable.is_(True))
        if self.outside_thread is not None:
            found.append(sa.or_(of.form != "message", of.thread != self.outside_thread))
        found += [~sa.type_coerce(of.details, sa.Text).contains(source) for source in self.barred]
        if self.without_key:
            found.append(of.key != self.without_key)
        if self.said_within:
            found.append(sa.or_(*(sa.and_(of.said >= start, of.said < end) for start, end in self.said_within)))
        return found


_COLUMNS = [memories.c[column.name] for column in fields(MemoryRow)]
_PIECES = sa.select(*(pieces.c[column.name] for column in fields(MemoryPiece)))
_OWN, _OTHER = memories.alias().c, memories.alias().c
_NEIGHBOURS = sa.select(_OWN.id, _OTHER.position - _OWN.position, _OTHER.id).where(
    _OWN.space_id == sa.bindparam("space"),
    _OWN.id.in_(sa.bindparam("ids", expanding=True)),
    _OTHER.space_id == sa.bindparam("space"),
    _OTHER.thread == _OWN.thread,
    _OTHER.position.between(_OWN.position - sa.bindparam("reach"), _OWN.position + sa.bindparam("reach")),
    _OTHER.id != _OWN.id,
)


def new_name(prefix: str) -> str:
    return prefix + secrets.token_hex(6)


class MemoryRows:
    def __init__(self, connection: sa.Connection, space: Space) -> None:
        self.connection, self.space = connection, space
        self._mine = memories.c.space_id == space.id

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[MemoryRow]:
        query = sa.select(*_COLUMNS).where(self._mine, *conditions)
        return sorted(
            (MemoryRow(*row) for row in self.connection.execute(query)), key=lambda item: (item.said, item.id)
        )

    def _among(self, column: str, values: Iterable[object], *conditions: sa.ColumnElement[bool]) -> list[MemoryRow]:
        return [
            each for some in slices(list(values)) for each in self._where(memories.c[column].in_(some), *conditions)
        ]

    def latest_statements(self, count: int) -> list[str]:
        """The texts that came from the user, with no questions and no replies."""
        of = memories.c
        own = sa.or_(of.role == "user", sa.and_(of.form != "message", of.run.is_(None)))
        query = sa.select(of.text).where(self._mine, own, of.citable.is_(True)).order_by(of.id.desc())
        return list(self.connection.scalars(query.limit(count)))

    def every(self, memory_filter: MemoryFilter | None = None) -> list[MemoryRow]:
        """Oldest first."""
        return self._where(*(memory_filter.conditions() if memory_filter else ()))

    def with_ids(self, ids: Iterable[int], memory_filter: MemoryFilter | None = None) -> dict[int, MemoryRow]:
        return {
            each.id: each for each in self._among("id", ids, *(memory_filter.conditions() if memory_filter else ()))
        }

    def marked(self, keys: Iterable[str], memory_filter: MemoryFilter) -> list[MemoryRow]:
        """Those whose details have one of these as true."""
        details = sa.type_coerce(memories.c.details, sa.Text)
        return self._where(sa.or_(*(details.contains(f'"{key}":true') for key in keys)), *memory_filter.conditions())

    def last_said(self, before: MemoryRow, thread: str | None) -> MemoryRow | None:
        """The user's latest message apart from that one, in this thread or in any."""
        of = memories.c
        query = sa.select(*_COLUMNS).where(self._mine, of.role == "user", of.key != before.key, of.said <= before.said)
        query = query if thread is None else query.where(of.thread == thread)
        row = self.connection.execute(query.order_by(of.said.desc(), of.id.desc()).limit(1)).first()
        return MemoryRow(*row) if row else None

    def said_next(self, message: MemoryRow, seconds: float) -> MemoryRow | None:
        """Its speaker's next message in its thread. If there is none, one that opens another within `seconds`."""
        of, place = memories.c, message.position or 0
        own = sa.select(*_COLUMNS).where(self._mine, of.subject == message.subject, of.role == message.role).limit(1)
        following = of.position.between(place + 1, place + 2)
        in_thread = own.where(of.thread == message.thread, following).order_by(of.position)
        soon = own.where(of.said > message.said, of.said < message.said + seconds).order_by(of.said)
        if row := self.connection.execute(in_thread).first():
            return MemoryRow(*row)
        row = self.connection.execute(soon).first()
        return MemoryRow(*row) if row and row.position == 1 else None

    def named(self, name: str) -> MemoryRow | None:
        return next(iter(self._where(memories.c.name == name)), None)

    def keyed(self, form: Form, keys: Iterable[str]) -> dict[str, MemoryRow]:
        return {each.key: each for each in self._among("key", keys, memories.c.form == form)}

    def texts_among(self, texts: Iterable[str]) -> set[str]:
        return {each.text for each in self._among("text", texts, memories.c.form == "message")}

    def of_runs(self, runs: Iterable[str]) -> list[MemoryRow]:
        return self._among("run", runs)

    def in_slot(self, slot: str) -> list[MemoryRow]:
        return self._where(memories.c.slot == slot)

    def superseded_by(self, name: str) -> list[MemoryRow]:
        return self._where(memories.c.form == "fact", memories.c.successor == name)

    def newest_ids(self, memory_filter: MemoryFilter, limit: int) -> list[int]:
        query = sa.select(memories.c.id).where(self._mine, *memory_filter.conditions())
        return list(self.connection.scalars(query.order_by(memories.c.said.desc(), memories.c.id.desc()).limit(limit)))

    def neighbours(self, ids: Iterable[int], reach: int = 1) -> list[tuple[int, int, int]]:
        """For each message: its id, a distance along its thread, and the id of the message there."""
        given = ({"space": self.space.id, "reach": reach, "ids": some} for some in slices(list(ids)))
        return [(row[0], row[1], row[2]) for each in given for row in self.connection.execute(_NEIGHBOURS, each)]

    def replies_to(self, ids: Iterable[int]) -> list[MemoryRow]:
        """The assistant's messages that directly follow these."""
        following = self.with_ids(other for _, step, other in self.neighbours(ids) if step > 0)
        return [each for each in following.values() if each.role == "assistant"]

    def add(self, added: Sequence[tuple[MemoryRow, Sequence[MemoryPiece]]]) -> list[MemoryRow]:
        """A name that is taken is replaced."""
        saved = []
        for item, _ in added:
            is_free = item.name and not spaces.holding(self.connection, item.name)
            name = item.name if is_free else new_name(item.form[0])
            item = replace(item, name=name, key=item.key or name)
            values = {name: value for name, value in vars(item).items() if name != "id"} | {"space_id": self.space.id}
            saved.append(replace(item, id=self.connection.execute(_INSERT, values).scalar_one()))
        self.set_pieces({item.id: parts for item, (_, parts) in zip(saved, added, strict=True)})
        return saved

    def update(self, item: MemoryRow, **values: Any) -> MemoryRow:
        self.connection.execute(sa.update(memories).where(self._mine, memories.c.id == item.id), values)
        return replace(item, **values)

    def delete(self, ids: Sequence[int]) -> None:
        for some in slices(ids):
            self.connection.execute(sa.delete(memories).where(self._mine, memories.c.id.in_(some)))
        spaces.FEED.announce(self.connection, self.space.id, ids)

    def end_of_thread(self, thread: str) -> tuple[int, float, bool]:
        """The last message's position and time, and whether it is withheld."""
        query = sa.select(memories.c.position, memories.c.said, memories.c.withheld).filter_by(thread=thread)
        row = self.connection.execute(query.where(self._mine).order_by(memories.c.position.desc()).limit(1)).first()
        return (row.position, row.said, row.withheld) if row else (0, float("-inf"), False)

    def sort_thread(self, thread: str) -> None:
        for position, item in enumerate(self._where(memories.c.thread == thread), 1):
            if item.position != position:
                self.update(item, position=position)

    def pieces(self, column: Literal["id", "memory_id"], values: Iterable[int]) -> list[MemoryPiece]:
        mine = _PIECES.where(pieces.c.space_id == self.space.id).order_by(pieces.c.id)
        queries = (mine.where(pieces.c[column].in_(some)) for some in slices(list(values)))
        return [MemoryPiece(*row) for query in queries for row in self.connection.execute(query)]

    def set_pieces(self, by_item: dict[int, Sequence[MemoryPiece]]) -> None:
        for some in slices(list(by_item)):
            self.connection.execute(
                sa.delete(pieces).filter_by(space_id=self.space.id).where(pieces.c.memory_id.in_(some))
            )
        rows = [
            {"space_id": self.space.id, "memory_id": id_, "start": each.start, "stop": each.stop, "vector": each.vector}
            for id_, parts in by_item.items()
            for each in parts
        ]
        if rows:
            self.connection.execute(sa.insert(pieces), rows)
        spaces.FEED.announce(self.connection, self.space.id, list(by_item))

    def evidence(self, ids: Iterable[int]) -> dict[int, list[Evidence]]:
        found: dict[int, list[Evidence]] = {id_: [] for id_ in ids}
        mine = sa.select(evidence).filter_by(space_id=self.space.id).order_by(evidence.c.said, evidence.c.id)
        for some in slices(list(found)):
            for row in self.connection.execute(mine.where(evidence.c.memory_id.in_(some))):
                found[row.memory_id].append(Evidence(row.message, row.quote, row.said))
        return found

    def add_evidence(self, item: MemoryRow, given: Iterable[Evidence]) -> None:
        for each in given:
            self.connection.execute(
                sa.insert(evidence), {"space_id": self.space.id, "memory_id": item.id, **vars(each)}
            )

    def requote(self, item: MemoryRow, old: Evidence, quote: str) -> None:
        of_item = sa.update(evidence).filter_by(space_id=self.space.id, memory_id=item.id, quote=old.quote)
        self.connection.execute(of_item.values(quote=quote))

    def drop_evidence_from(self, item: MemoryRow, moment: float) -> None:
        of_item = sa.delete(evidence).filter_by(space_id=self.space.id, memory_id=item.id)
        self.connection.execute(of_item.where(evidence.c.said >= moment))

    def proposed_from(self, message_key: str) -> list[str]:
        """The words of a message that proposals quote."""
        query = sa.select(proposal_evidence.c.quote).join(proposals).where(proposals.c.space_id == self.space.id)
        return list(self.connection.scalars(query.where(proposal_evidence.c.message == message_key)))

    def resting_on(self, message_key: str) -> list[MemoryRow]:
        cited = sa.select(evidence.c.memory_id).filter_by(space_id=self.space.id, message=message_key)
        return self._where(memories.c.id.in_(cited))


def earliest_said(connection: sa.Connection, space: Space) -> float | None:
    said: float | None = connection.scalar(
        sa.select(sa.func.min(memories.c.said)).where(memories.c.space_id == space.id)
    )
    return said
