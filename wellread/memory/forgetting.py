"""Erasing memories from the record, with all that was derived from them."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from wellread.agent.erasure import Erased, erase_runs, texts_in
from wellread.memory import episodes, facts, run_erasure, scrubbing
from wellread.memory.erased_words import ErasedWords, digest_of, digest_of_everything, split
from wellread.memory.erasure_plan import ErasurePlan, add_merges, add_suggestions, plan_erasure
from wellread.memory.language.wording import gist, stands_in
from wellread.memory.store import MemoryStore
from wellread.results import Receipt
from wellread.store import evaluation, jobs, proposals, runs, spaces, threads, traces, uploads
from wellread.store.memories import MemoryRow, MemoryRows
from wellread.store.proposals import Proposal
from wellread.telemetry import observed

MOST_NAMED = 10
LoadedMemories = tuple[MemoryRows, Sequence[MemoryRow]]  # one user's, with rows that were read from them


@observed("delete_memory")
def erase(
    store: MemoryStore,
    names: Mapping[str, Collection[str] | None],
    by: str,
    *,
    as_reviewer: bool = False,
    dry_run: bool = False,
) -> Receipt:
    """Erase memories in one transaction, and scrub the files. `names` are by user; None means all that they have.

    A dry run does the same work and rolls it back, so that it cannot differ from the real one.
    """
    receipt = Receipt(dry_run=dry_run)
    for space in filter(None, (store.find(user) for user, own in names.items() if own is not None)):
        episodes.settle(store, space)
        store.embedder(space)  # it is loaded before the write lock is taken
    with store.database.writing() as connection:
        attached_to = uploads.with_attachments(connection, [user for user, own in names.items() if own is None])
        for user, own in names.items():
            if found := spaces.find(connection, user):
                forget(store, MemoryRows(connection, found), own, by, receipt, as_reviewer=as_reviewer)
            elif own is None:
                delete_runs(connection, user, receipt)
        if dry_run:
            connection.rollback()
            return receipt
    scrubbing.scrub(store, receipt, even_if_clean=True)
    scrubbing.scrub_documents(store, attached_to)
    return receipt


def every_user(connection: sa.Connection) -> set[str]:
    with_runs = {each.user for each in runs.newest(connection, None)}
    with_cases = {each.user for each in evaluation.cases_of(connection, None)}
    with_titles = {each.user for each in threads.titled(connection, None)}
    return (
        with_runs
        | with_cases
        | with_titles
        | uploads.users(connection)
        | {each.user for each in spaces.every(connection)}
    )


def forget(
    store: MemoryStore,
    memories: MemoryRows,
    names: Collection[str] | None,
    by: str,
    receipt: Receipt,
    *,
    as_reviewer: bool = False,
) -> None:
    """None means all of the user's memories and runs. Commit, and then call `scrubbing.scrub`."""
    connection, user = memories.connection, memories.space.user
    before = memories.every()
    plan = plan_erasure(memories, before, names, as_reviewer=as_reviewer)
    _add_dependent_facts(plan, before)
    team = [
        each for each in plan.proposals.values() if each.kind == "semantic" and proposals.was_shared(connection, each)
    ]
    if team:  # a rule is added to each request as it is sent, so no log holds it
        words = ErasedWords((), ((each.text, "") for each in team))
        everyone = list(run_memories(connection))
        _erase_from_runs(connection, None, everyone, words, [each.name for each in team], [], by, receipt)
    if names is None:
        delete_runs(connection, user, receipt, memories.space.key)
    else:
        gone = [*plan.rows.values(), *(each for each, _ in plan.shortened.values())]
        # A run goes whole with its task, and when its own reply or episode is named.
        whole = [each for each in plan.rows.values() if each.details.get("is_task") or each.name in names]
        own = [(memories, memories.every() if team else before)]  # erasing a team fact may have deleted some
        _erase_from_runs(connection, user, own, plan.words, [each.name for each in gone], whole, by, receipt, gone)
    _carry_out(store, memories, plan, by, receipt)
    _add_tombstones(memories, plan)
    if names is not None:
        _bring_back_older_facts(memories, plan.facts, receipt)
        receipt.notices += _still_mentioned(plan, memories.every())


def delete_runs(connection: sa.Connection, user: str, receipt: Receipt, space_key: str = "") -> None:
    rows = runs.newest(connection, None, user=user)
    receipt.cached_replies += sum(runs.blank(connection, row.id, 0) for row in rows)
    runs.delete(connection, [row.id for row in rows])
    threads.delete(connection, user)
    receipt.cases += evaluation.drop(connection, user, lambda case: True)
    uploads.forget_user(connection, user)
    traces.drop_uses(connection, "run", (row.name for row in rows))
    receipt.runs = list(dict.fromkeys([*receipt.runs, *(row.name for row in rows)]))
    traces.add_tombstones(connection, user, {digest_of_everything(user, key): time.time() for key in ("", space_key)})


def run_memories(connection: sa.Connection) -> Iterator[LoadedMemories]:
    """For each user, the replies and episodes that runs have left."""
    for space in spaces.every(connection):
        memories = MemoryRows(connection, space)
        yield memories, [each for each in memories.every() if each.run and each.role != "user"]


def drew_on(row: MemoryRow, sources: Collection[str]) -> bool:
    return any(each in sources for each in row.details.get("sources", ()))


def _erase_from_runs(
    connection: sa.Connection,
    user: str | None,
    within: Sequence[LoadedMemories],
    words: ErasedWords,
    names: Sequence[str],
    whole: Sequence[MemoryRow],
    by: str,
    receipt: Receipt,
    said: Sequence[MemoryRow] = (),
) -> None:
    """Of one user, or of everyone. `names` are the memories that had the words, and `said` the rows of those."""
    sources, readers = {f"memory:{name}" for name in names}, {each.run for each in said if each.run}
    began = {each.thread: each.said for each in sorted(said, key=lambda each: -each.said) if each.run and each.thread}

    def retells(row: MemoryRow) -> bool:
        """A reply or an episode outlives a run that is pruned, so it is judged by what it recorded."""
        follows = row.said >= began.get(row.thread or row.details.get("thread", ""), float("inf"))
        task, _, work = row.text.partition("\n") if row.form == "episode" else ("", "", row.text)
        known, texts = set(gist(task)), (work, *texts_in(row.details.get("failures")))
        return (follows or drew_on(row, sources)) and any(words.taken_out(each, known) != each for each in texts)

    recipes = [each.name for each in said if each.form == "episode"]
    for _, rows in within:
        left = []
        for row in rows:  # oldest first, since an episode can retell one that it recalled
            if row.form == "episode" and row.run and row.name not in names and retells(row):
                left.append(row)
                sources.add(f"memory:{row.name}")
        recipes += [each.name for each in left]
        readers |= set(traces.uses_of(connection, [*names, *recipes]))
    erased = Erased()
    erase_runs(
        connection,
        user,
        origins=[each.run for each in whole if each.run and each.role == "user" and each.details.get("is_task")],
        readers=[each.run for each in whole if each.run and each.role != "user"],
        with_later_runs=False,
        erased=erased,
    )
    blanked, recallers = {row.name for row in erased.runs}, traces.uses_of(connection, recipes)
    run_erasure.erase_words(
        connection, user, words, whole=blanked, readers=readers, sources=sources, recallers=recallers, erased=erased
    )
    erase_what_runs_left(connection, erased, within, retells, by, receipt, recipes)


def erase_what_runs_left(
    connection: sa.Connection,
    erased: Erased,
    within: Iterable[LoadedMemories],
    is_derived: Callable[[MemoryRow], bool],
    by: str,
    receipt: Receipt,
    also: Collection[str] = (),
) -> None:
    """Erase these runs' replies and episodes, and rules drawn from those. The user's own messages stay.

    `is_derived` judges those whose run has been pruned.
    """
    names, existing = {row.name for row in erased.runs}, {row.name for row in runs.newest(connection, None)}
    receipt.runs = list(dict.fromkeys([*receipt.runs, *(row.name for row in erased.runs)]))
    receipt.prompts = [name for name in dict.fromkeys([*receipt.prompts, *erased.prompts]) if name not in receipt.runs]
    receipt.cached_replies += erased.cached_replies
    receipt.cases += erased.cases
    receipt.notices += [f"Run {name} had not ended, and is cancelled." for name in erased.cancelled]
    receipt.notices += [f"Run {name} was under way, and is stopped. It can be resumed." for name in erased.interrupted]
    if erased.mentioning:
        listed = _some_of(erased.mentioning)
        receipt.notices.append(
            f"These runs had the same thing from a task, a document or a tool, and keep it: {listed}"
        )
    for user in {user for user, _ in erased.answers}:
        said = (answer for whose, answer in erased.answers if whose == user)
        traces.add_tombstones(connection, user, {digest_of(user, answer, ""): time.time() for answer in said})
    for memories, rows in within:
        left = [
            each
            for each in rows
            if each.run and each.role != "user"
            if each.run in names or each.name in also or (each.run not in existing and is_derived(each))
        ]
        keys, plan = {each.key for each in left if each.details.get("failures")}, ErasurePlan()
        plan.rows = {each.id: each for each in left}
        _add_dependent_facts(plan, memories.every() if left else ())
        _bring_back_older_facts(memories, plan.facts, receipt)
        for proposal in proposals.of_space(connection, memories.space) if keys else ():
            grounds = proposals.evidence_of(connection, proposal)
            if proposal.kind == "procedural" and proposal.slot and any(each.message in keys for each in grounds):
                is_shared = proposals.was_shared(connection, proposal)
                (plan.referred if is_shared else plan.proposals)[proposal.id] = proposal
                plan.dropped_evidence += [(proposal, each) for each in grounds if is_shared]
        add_suggestions(plan, memories, {*names, *erased.cases, *(each.run for each in left if each.run)})
        if left or plan.proposals or plan.referred:
            _delete(memories, plan, by, receipt)


def _carry_out(store: MemoryStore, memories: MemoryRows, plan: ErasurePlan, by: str, receipt: Receipt) -> None:
    for fact, evidence in plan.requoted:
        memories.requote(fact, evidence, fact.details["value"] or fact.text)  # it stays, with only its own words
    _delete(memories, plan, by, receipt)
    for message, left in plan.shortened.values():
        _shorten(store, memories, message, left, receipt)


def _shorten(store: MemoryStore, memories: MemoryRows, message: MemoryRow, left: str, receipt: Receipt) -> None:
    receipt.shortened.append(message.name)
    receipt.vectors += len(memories.pieces("memory_id", [message.id]))
    _show(receipt, message.name, " ".join(split(message.text, lambda sentence: sentence not in left)[1]))
    until = message.until if facts.WITHDRAWN in message.details else None
    shortened = memories.update(message, text=left, until=until, expires=None)
    for fact in memories.resting_on(message.key):  # it lapses only with the facts that stay
        facts.supersede(memories, fact, fact.until, fact.successor)
    memories.set_pieces({message.id: store.pieces(memories.space, [shortened])[0]})
    jobs.renew_extraction(memories.connection, memories.space, shortened)


def _delete(memories: MemoryRows, plan: ErasurePlan, by: str, receipt: Receipt) -> None:
    connection = memories.connection
    add_merges(plan, memories)
    receipt.vectors += len(memories.pieces("memory_id", plan.rows)) + len(plan.proposals)
    memories.delete(list(plan.rows))
    for form, listed in (("fact", receipt.facts), ("message", receipt.messages), ("episode", receipt.episodes)):
        listed[:] = dict.fromkeys([*listed, *(each.name for each in plan.rows.values() if each.form == form)])
    for proposal in plan.proposals.values():
        if proposal.kind == proposals.ERASURE:
            proposals.close_request(connection, proposal)
        elif proposal.name not in receipt.proposals:
            proposals.erase(connection, proposal, by)
            receipt.proposals.append(proposal.name)
            if proposal.status == "active":
                receipt.notices.append(f"{proposal.name} was active for {proposal.scope}.")
    for proposal, evidence in plan.dropped_evidence:
        proposals.drop_evidence(connection, proposal, evidence)
    for proposal in (each for each in plan.referred.values() if each.name not in receipt.referred + receipt.proposals):
        proposals.ask_to_erase(connection, memories.space, proposal)
        receipt.referred.append(proposal.name)
        receipt.notices.append(
            f"{proposal.name} was approved for others, so it stays, with its words, unless a reviewer agrees to erase "
            "it. The request goes to the review queue."
        )
    erased = (each for each in plan.proposals.values() if each.kind != proposals.ERASURE)
    rows: list[MemoryRow | Proposal] = [*plan.rows.values(), *erased, *plan.referred.values()]
    for each in rows:
        _show(receipt, each.name, each.text)
    traces.drop_uses(connection, "memory", [*(each.name for each in plan.rows.values()), *receipt.proposals])
    spaces.count_unscrubbed(connection, memories.space, 1)


def _show(receipt: Receipt, name: str, text: str) -> None:
    if receipt.dry_run:
        receipt.texts[name] = text


def _add_tombstones(memories: MemoryRows, plan: ErasurePlan) -> None:
    """Words that a later fact says too are covered only up to the time of what was forgotten."""
    user, now = memories.space.user, time.time()
    then = max((each.said for each in plan.rows.values()), default=now)
    gone = [*plan.rows.values(), *(each for each, _ in plan.shortened.values())]
    texts = [*plan.said, *((each.text, each.key if each.form == "message" else "") for each in gone)]
    times = {digest_of(user, text, key): then if plan.still_said.stand_in(text) else now for text, key in texts}
    traces.add_tombstones(memories.connection, user, times)


def _add_dependent_facts(plan: ErasurePlan, every: Iterable[MemoryRow]) -> None:
    """A fact goes with an earlier turn that it took words from. Its own message has no such words, and stays."""
    changed = (*plan.rows.values(), *(each for each, _ in plan.shortened.values()))
    keys = {each.key for each in changed if each.form == "message"}
    found = [each for each in every if each.id not in plan.rows and keys & {*each.details.get(facts.CONTEXT, ())}]
    if found:
        plan.rows |= {each.id: each for each in found}
        plan.words = plan.words.including(each.text for each in found)


def _bring_back_older_facts(memories: MemoryRows, gone: Sequence[MemoryRow], receipt: Receipt) -> None:
    """It is as if the forgotten fact had never been said."""
    forgotten = {each.name: each for each in gone}
    for fact in [each for name in forgotten for each in memories.superseded_by(name) if each.name not in forgotten]:
        last = replace(fact, until=None)
        while last.successor in forgotten:
            last = forgotten[last.successor]
        if facts.supersede(memories, fact, last.until, last.successor).until is None:
            receipt.restored.append(fact.name)
            _show(receipt, fact.name, fact.text)


def _still_mentioned(plan: ErasurePlan, remaining: Iterable[MemoryRow]) -> list[str]:
    values = [each.details["value"] for each in plan.facts if each.details.get("value")]
    names = [
        each.name
        for each in remaining
        if plan.still_said.stand_in(each.text) or any(stands_in(value, each.text) for value in values)
    ]
    return [f"Other memories mention the same thing, and are kept: {_some_of(names)}"] if names else []


def _some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return " ".join(names[:MOST_NAMED]) + more
