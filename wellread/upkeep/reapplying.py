"""Before a backup takes the record's place, what the home has erased or withdrawn since is done to it too."""

from collections.abc import Sequence

import sqlalchemy as sa

from wellread.memory import forgetting, procedures, purging
from wellread.memory.bench import Bench
from wellread.memory.tombstones import digest_of, digest_of_everything
from wellread.results import Receipt
from wellread.store import collections, runs, snapshots
from wellread.store.memory import proposals, spaces, traces
from wellread.store.memory.items import Items
from wellread.store.memory.proposals import DecisionRow

BY = "a restore"


def reapply(home: sa.Connection, backup: sa.Connection, bench: Bench) -> list[str]:
    """Changes the backup's copy alone, and tells what was done."""
    known = {(each.proposal, each.action, each.at) for each in proposals.audit(backup)}
    since = [each for each in proposals.audit(home) if (each.proposal, each.action, each.at) not in known]
    snapshots.add_decisions(backup, [vars(each) for each in since])
    receipt = Receipt()
    withdrawn = _withdraw_again(home, backup, since)
    _forget_again(home, backup, bench, {each.proposal for each in since if each.action == "erased"}, receipt)
    purged = _purge_again(home, backup, receipt)
    snapshots.add_tombstones(backup, home)
    for space in filter(None, (spaces.find(backup, each.user) for each in spaces.every(home, only_unscrubbed=True))):
        spaces.count_unscrubbed(backup, space, 1)  # an erasure that was cut short must still be finished
    memories = len({*receipt.facts, *receipt.messages, *receipt.shortened, *receipt.episodes, *receipt.proposals})
    counts = {"memories": memories, "runs": len(receipt.runs), "documents": purged}
    listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    waiting = [
        row.name
        for row in runs.newest(backup, None, status="waiting", roots_only=True)
        if (now := runs.find(home, row.name)) and now.last_seq != row.last_seq
    ]
    return [
        *([f"What was erased since that backup is erased again ({listed})."] if listed else []),
        *([f"What was rejected or revoked since that backup stays so: {', '.join(withdrawn)}."] if withdrawn else []),
        *(f"Run {name} waits again, though it went on after that backup. Its call may have run." for name in waiting),
    ]


def _newer_tombstones(home: sa.Connection, backup: sa.Connection, owner: str) -> dict[str, float]:
    had = traces.tombstones(backup, owner)
    return {digest: at for digest, at in traces.tombstones(home, owner).items() if at > had.get(digest, -1)}


def _withdraw_again(home: sa.Connection, backup: sa.Connection, since: Sequence[DecisionRow]) -> list[str]:
    """The audit log keeps all its entries, so it also says where a restore has undone a decision."""
    active = proposals.for_reviewers(home, waiting=False)
    still_followed = {old.name for each in active for old in procedures.versions_before(home, each)}
    withdrawn = []
    for name in dict.fromkeys(each.proposal for each in since):
        old, now = proposals.named(backup, name), proposals.named(home, name)
        if not old or not now or now.closed == "erased" or (old.status, old.scope) == (now.status, now.scope):
            continue
        ends = [each for each in since if each.proposal == name and each.action in ("rejected", "revoked", "replaced")]
        is_withdrawn = now.status in ("rejected", "revoked") or (old.status == "active" and name not in still_followed)
        if ends and is_withdrawn and not old.closed:
            snapshots.close_proposal(backup, old.id, "rejected" if now.status == "rejected" else "revoked", ends[-1].at)
            withdrawn.append(name)
        else:
            proposals.log(backup, old, "restored", BY, f"It is {old.status}, as in the backup.")
    return withdrawn


def _forget_again(home: sa.Connection, backup: sa.Connection, bench: Bench, erased: set[str], receipt: Receipt) -> None:
    for user in sorted(forgetting.every_user(backup)):
        space, tombstones = spaces.find(backup, user), _newer_tombstones(home, backup, user)
        is_gone = digest_of_everything(user, space.key if space else "") in tombstones
        if not space:
            if is_gone:
                forgetting.delete_runs(backup, user, receipt)
            continue
        items = Items(backup, space)
        if names := [each.name for each in proposals.of_space(backup, space) if each.name in erased]:
            forgetting.forget(bench, items, names, BY, receipt, as_reviewer=True)
        if is_gone:
            forgetting.forget(bench, items, None, BY, receipt)
            continue
        # Facts go first. A message that then only loses a sentence has another digest, and stays.
        for forms in (("fact",), ("message", "episode")):
            if names := _covered(home, items, forms, tombstones):
                forgetting.forget(bench, items, names, BY, receipt)


def _covered(home: sa.Connection, items: Items, forms: Sequence[str], tombstones: dict[str, float]) -> list[str]:
    """What the home still has was not forgotten, even if its words are the same."""
    user = items.space.user
    return [
        each.name
        for each in (items.every() if tombstones else ())
        if each.form in forms
        if each.said <= tombstones.get(digest_of(user, each.text, each.key if each.form == "message" else ""), -1)
        if not spaces.holding(home, each.name)
    ]


def _purge_again(home: sa.Connection, backup: sa.Connection, receipt: Receipt) -> int:
    """A purged path also stays out of later syncs."""
    count = 0
    for collection in collections.every(backup):
        now = collections.find(home, collection.name)
        if not now or now.key != collection.key:
            continue
        owner = traces.owner_of_documents(collection.key)
        if marks := _newer_tombstones(home, backup, owner):
            count += purging.purge_again(backup, collection, marks, receipt)
        for path in collections.removals_of(home, now):
            if traces.digest_of_document(path) in marks:
                collections.add_removal(backup, collection, path)
    return count
