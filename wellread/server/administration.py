"""Keys, accounts and front ends' users with their audit log, and a look at the model and the spending. It blocks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypedDict, Unpack

import sqlalchemy as sa

from wellread.agent.results import iso
from wellread.agent.run_store import checked_name
from wellread.agent.usage import UsageTracker
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.llm.model import chain_of, is_local
from wellread.results import Check, Usage
from wellread.server.access import Role, usable_name
from wellread.server.oidc import normal_email
from wellread.server.responses import ForbiddenError, NotAuthenticatedError
from wellread.server.user_services import UserServices
from wellread.settings import collection_name
from wellread.store import keys, spending
from wellread.store.keys import SEPARATOR, AccessChange, Actor, Key, Member, owner_of
from wellread.store.spending import Spending


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    """`collections` is null for all of them."""

    id: str
    user: str
    role: str
    collections: list[str] | None
    front_end: bool
    created: str
    revoked: str | None


@dataclass(frozen=True, kw_only=True)
class NewKey(KeyInfo):
    """`key` is not stored, so this reply is the only place that has it."""

    key: str


@dataclass(frozen=True, kw_only=True)
class AccountInfo:
    """A person who signs in through OpenID Connect. `status` is invited, active or blocked."""

    id: str
    email: str
    user: str
    role: str
    collections: list[str] | None
    status: str
    created: str


@dataclass(frozen=True, kw_only=True)
class AccessEntry:
    """`action` is made, changed, revoked or unblocked. It names a `key`, an account by its `email`, or else a front
    end's user, with the rights that the change left. `by` is null for a command on the server.
    """

    at: str
    by: str | None
    by_key: str | None
    action: str
    user: str
    key: str | None
    email: str | None
    front_end: bool
    role: str
    collections: list[str] | None


@dataclass(frozen=True, kw_only=True)
class OwnKey:
    """A key, or a sign-in by `email`, that opens your conversations and memories. A front end's opens everyone's.

    `made_by` is null if it was made with a command. It is `new` until you have seen it on your account's page.
    """

    id: str
    email: str | None
    front_end: bool
    in_use: bool
    new: bool
    created: str
    made_by: str | None
    revoked: str | None


@dataclass(frozen=True, kw_only=True)
class ModelState:
    """With no `model`, answers are quotations. Prices are US dollars for a million tokens, and null if unknown."""

    model: str | None = None
    fallbacks: Sequence[str] = ()
    local: bool | None = None
    window: int | None = None
    input_price: float | None = None
    output_price: float | None = None


@dataclass(frozen=True, kw_only=True)
class SpendingTotal:
    """`cost` is in US dollars, and leaves out the `unpriced_calls`."""

    name: str
    calls: int
    unpriced_calls: int
    tokens: int
    cost: float


@dataclass(frozen=True, kw_only=True)
class SpendingReport:
    """`budgets` has those that are set, by their settings' names. A user's total includes their sub-users'."""

    month: str
    total: SpendingTotal
    budgets: dict[str, float]
    users: list[SpendingTotal]
    models: list[SpendingTotal]
    purposes: list[SpendingTotal]


class RightsChange(TypedDict, total=False):
    """What is left out stays as it is."""

    role: Role | None
    collections: Sequence[str] | None


class Administration:
    """An admin of some collections sees and changes only the rights that lie within those."""

    def __init__(self, services: UserServices) -> None:
        services.caller.require("admin")
        self._caller, self._shared = services.caller, services.shared
        self._actor = Actor(self._caller.user, self._caller.key)

    def keys(self) -> list[KeyInfo]:
        """Newest first, with the revoked ones last."""
        return [_key_info(each) for each in self._visible() if not each.email]

    def create_key(
        self, user: str, role: Role, collections: Sequence[str] | None, *, front_end: bool, name: str | None = None
    ) -> NewKey:
        """A form gives the `name` in advance, so that sending it twice makes one key."""
        readable = self._grantable(collections)
        if self._caller.key is None and (role != "admin" or readable or front_end):
            raise UsageError(
                "Once there is a key, every request needs one. So the first must be an admin's own, "
                "for all collections. Make that one first."
            )
        if front_end and self._caller.collections is not None:
            raise ForbiddenError("A front-end key can act as any user, so only an admin of all collections makes one.")
        with self._changing() as connection:
            if any(each.name == name for each in keys.every(connection)):
                raise WellreadError("That key has been made, and is shown only once. If you lost it, revoke it.")
            user = self._usable_user(connection, user)
            key, secret = keys.create(connection, user, role, readable, forwards=front_end, name=name, by=self._actor)
            if (own := self._caller.key) and keys.unseen_by(connection, self._caller.user, own) == [key]:
                keys.mark_seen(connection, own, key)  # it is no news to its maker
        return NewKey(**vars(_key_info(key)), key=secret)

    def change_key(self, name: str, **change: Unpack[RightsChange]) -> KeyInfo:
        with self._changing() as connection:
            if (key := self._find(connection, name, is_account=False)).revoked:
                raise WellreadError("That key is revoked for good. Make a new one.")
            self._set_rights(connection, key, change)
            return _key_info(self._find(connection, name, is_account=False))

    def revoke_key(self, name: str) -> KeyInfo:
        with self._changing() as connection:
            keys.revoke(connection, self._find(connection, name, is_account=False).name, self._actor)
            return _key_info(self._find(connection, name, is_account=False))

    def accounts(self) -> list[AccountInfo]:
        return [_account_info(each) for each in self._visible() if each.email]

    def invite(self, email: str, user: str | None, role: Role, collections: Sequence[str] | None) -> AccountInfo:
        """Whoever first signs in with that verified address becomes `user`, who may have memories already."""
        if not self._shared.settings.oidc_issuer:
            raise WellreadError("This server has no sign-in through OpenID Connect. Make a key instead.")
        email = normal_email(checked_name("The email address", email))
        if not re.fullmatch(r"[^\s@]+@[^\s@]+", email):
            raise UsageError(f"{email!r} is no email address. Write it as ada@example.org.")
        readable = self._grantable(collections)
        with self._changing() as connection:
            earlier = keys.accounts_with(connection, email)
            if not all(each.revoked and self._reaches(each) for each in earlier):
                raise WellreadError(f"{email} has an account already. Change that one, or block it first.")
            user = self._usable_user(connection, user or usable_name(email))
            return _account_info(keys.create_account(connection, email, user, role, readable, by=self._actor))

    def change_account(self, name: str, *, blocked: bool | None = None, **change: Unpack[RightsChange]) -> AccountInfo:
        with self._changing() as connection:
            account = self._find(connection, name, is_account=True)
            self._set_rights(connection, account, change)
            if blocked:
                self._usable_user(connection, account.user)  # their keys go too
                keys.revoke(connection, name, self._actor)
            elif blocked is not None:
                keys.unblock(connection, self._find(connection, name, is_account=True), self._actor)
            return _account_info(self._find(connection, name, is_account=True))

    def members(self) -> list[Member]:
        with self._shared.database.reading() as connection:
            return [each for each in keys.every_member(connection) if self._covers(each.collections)]

    def set_member(self, user: str, role: Role, collections: Sequence[str] | None) -> Member:
        readable = self._grantable(collections)
        with self._changing() as connection:
            member = Member(self._usable_user(connection, user), role, readable)
            if not self._covers(keys.member(connection, member.user).collections):
                raise ForbiddenError(f"{member.user} may read more than you do. Ask an admin of all collections.")
            keys.set_member(connection, member, self._actor)
        return member

    def log(self) -> list[AccessEntry]:
        """Newest first."""
        with self._shared.database.reading() as connection:
            return [_entry(each) for each in keys.access_log(connection) if self._reaches(each.holder)]

    def model(self) -> ModelState:
        if not (model := self._shared.assistant.runner.resolved.model):
            return ModelState()
        first, *fallbacks = chain_of(model)
        cost_of = getattr(first, "cost_of", lambda _: None)
        # By a thousand tokens, since a long prompt may have a higher price.
        prices = [cost_of(each) for each in (Usage(input_tokens=1000), Usage(output_tokens=1000))]
        input_price, output_price = (each and round(each * 1000, 6) for each in prices)
        return ModelState(
            model=first.name,
            fallbacks=[each.name for each in fallbacks],
            local=is_local(first),
            window=first.window,
            input_price=input_price,
            output_price=output_price,
        )

    def check_model(self) -> list[Check]:
        """Asks each model for one word."""
        from wellread.admin.doctor import provider

        return list(provider(self._shared.settings, self._shared.model))

    def spending(self, month: str | None = None) -> SpendingReport:
        month = month or spending.this_month()
        with self._shared.database.reading() as connection:
            rows = spending.of_month(connection, month)
        return SpendingReport(
            month=month,
            total=_total("all", rows),
            budgets=UsageTracker(self._shared.database, self._shared.settings).budgets,
            users=_totals(rows, lambda row: owner_of(row.user)),
            models=_totals(rows, lambda row: row.model),
            purposes=_totals(rows, lambda row: row.purpose),
        )

    @contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        """One transaction, so that two admins cannot each remove the other."""
        if self._caller.is_forwarded:
            raise ForbiddenError("Rights cannot be changed through a front end. Use an admin's own key or sign-in.")
        with self._shared.database.writing() as connection:
            if self._caller.key is None and keys.any_exist(connection):
                raise NotAuthenticatedError("This server has just been given its first key. Sign in with it.")
            before = self._admins(connection)
            yield connection
            if self._admins(connection) < before:
                raise WellreadError("That is the last admin with these rights. Make someone else an admin first.")

    def _set_rights(self, connection: sa.Connection, key: Key, change: RightsChange) -> None:
        readable = self._grantable(change["collections"]) if "collections" in change else key.collections
        keys.set_rights(connection, key, change.get("role") or key.role, readable, self._actor)

    def _admins(self, connection: sa.Connection) -> tuple[bool, bool]:
        """Whether an admin of all collections can sign in, and whether any can. An invitation may never be used."""
        issuer = (self._shared.settings.oidc_issuer or "").rstrip("/")
        admins = [
            each
            for each in keys.every(connection)
            if each.role == "admin" and not each.revoked and (not each.email or each.issuer == issuer)
        ]
        return any(each.collections is None for each in admins), bool(admins)

    def _visible(self) -> list[Key]:
        with self._shared.database.reading() as connection:
            every = keys.every(connection)
        return sorted(filter(self._reaches, reversed(every)), key=lambda each: bool(each.revoked))

    def _find(self, connection: sa.Connection, name: str, *, is_account: bool) -> Key:
        for each in keys.every(connection):
            if each.name == name and bool(each.email) == is_account and self._reaches(each):
                return each
        raise NotFoundError(f"There is no such {'account' if is_account else 'key'}.")

    def _covers(self, collections: Sequence[str] | None) -> bool:
        if self._caller.collections is None:
            return True
        return collections is not None and all(map(self._caller.reads, collections))

    def _reaches(self, holder: Key | Member) -> bool:
        return self._covers(None if isinstance(holder, Key) and holder.forwards else holder.collections)

    def _grantable(self, collections: Sequence[str] | None) -> list[str] | None:
        if collections is not None and not collections:
            raise UsageError("No collection is chosen. Choose at least one, or all of them.")
        names = collections and [collection_name("A collection's name", each) for each in dict.fromkeys(collections)]
        if not self._covers(names):
            own = ", ".join(self._caller.collections or ())
            raise ForbiddenError(f"You can grant only the collections that you read yourself: {own}.")
        return list(names) if names else None

    def _usable_user(self, connection: sa.Connection, user: str) -> str:
        """A key opens its user's memories, so an admin of some collections makes none for someone outside them."""
        user = checked_name("The user's name", user.strip())
        if SEPARATOR in user:
            raise UsageError(f"The user {user} holds {SEPARATOR}, which marks a sub-user. Choose a name without it.")
        if self._caller.collections is not None and user != self._caller.user and keys.is_user_known(connection, user):
            held = [self._reaches(each) for each in keys.every(connection) if each.user == user]
            held += [self._covers(each.collections) for each in keys.every_member(connection) if each.user == user]
            if not held or not all(held):
                raise ForbiddenError(f"{user} may read more than you do. Ask an admin of all collections.")
        return user


def own_keys(services: UserServices, *, marks_seen: bool = False) -> list[OwnKey]:
    """For any role. Newest first."""
    caller, database = services.caller, services.shared.database
    with database.reading() as connection:
        new = keys.unseen_by(connection, caller.user, caller.key or "")
        every, made = keys.opening(connection, caller.user), map(_entry, keys.access_log(connection))
    if new and marks_seen:
        with database.writing() as connection:
            keys.mark_seen(connection, caller.key or "", new[0])
    makers = {each.key: each.by for each in made if each.action == "made"}
    return [
        OwnKey(
            id=each.name,
            email=each.email,
            front_end=each.forwards,
            in_use=each.name == caller.key,
            new=each in new,
            created=iso(each.created),
            made_by=makers.get(each.name),
            revoked=iso(each.revoked) if each.revoked else None,
        )
        for each in every
    ]


def _entry(change: AccessChange) -> AccessEntry:
    key = change.holder if isinstance(change.holder, Key) else None
    return AccessEntry(
        at=iso(change.at),
        by=change.by.user,
        by_key=change.by.key,
        action=change.action,
        user=change.holder.user,
        key=key.name if key else None,
        email=key.email if key else None,
        front_end=bool(key and key.forwards),
        role=change.holder.role,
        collections=change.holder.collections,
    )


def _key_info(key: Key) -> KeyInfo:
    return KeyInfo(
        id=key.name,
        user=key.user,
        role=key.role,
        collections=key.collections,
        front_end=key.forwards,
        created=iso(key.created),
        revoked=iso(key.revoked) if key.revoked else None,
    )


def _account_info(key: Key) -> AccountInfo:
    return AccountInfo(
        id=key.name,
        email=key.email or "",
        user=key.user,
        role=key.role,
        collections=key.collections,
        status="blocked" if key.revoked else "active" if key.issuer else "invited",
        created=iso(key.created),
    )


def _total(name: str, rows: Sequence[Spending]) -> SpendingTotal:
    return SpendingTotal(
        name=name,
        calls=sum(each.calls for each in rows),
        unpriced_calls=sum(each.unpriced_calls for each in rows),
        tokens=sum(each.input_tokens + each.output_tokens for each in rows),
        cost=sum(each.cost for each in rows),
    )


def _totals(rows: Sequence[Spending], name_of: Callable[[Spending], str]) -> list[SpendingTotal]:
    """The dearest first."""
    groups = defaultdict(list)
    for row in rows:
        groups[name_of(row)].append(row)
    return sorted((_total(*each) for each in groups.items()), key=lambda each: (-each.cost, -each.tokens))
