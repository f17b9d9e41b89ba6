"""Forgetting in the chat. One message asks, the reply shows what would go, and the next message confirms."""

import time
from collections.abc import Mapping

from wellread.memory import scrubbing
from wellread.memory.language.speech import sentences
from wellread.memory.store import MemoryStore
from wellread.results import Receipt
from wellread.retrieval.analyzer import surface
from wellread.store import jobs, traces
from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space

OFFERED = "to_forget"  # in the details of the message that asked: for each memory, digests of the sentences shown
SECONDS_TO_CONFIRM = 3600
# Erasure cannot be undone, so consent is a plain word, and no guess at a meaning.
_YES = {*surface("yes y yeah yep yup ok okay sure confirm confirmed ja tak sí oui sim да так 是 好").split()}
_WITH_YES = {*surface("please thanks do it that them go ahead forget erase delete bitte proszę").split()}
_NO = {*surface("no n nope cancel nein nie non não нет ні 不").split()}


def offer(store: MemoryStore, space: Space, key: str, words: Mapping[str, str]) -> None:
    """Note on the message that asked which `words` of which memories its reply shows. A yes erases exactly those."""
    shown = {name: [traces.digest(each.text) for each in sentences(text)] for name, text in words.items()}
    with store.writing(space) as memories:
        for asking in memories.keyed("message", [key]).values():
            memories.update(asking, citable=False, details=asking.details | {OFFERED: shown})


def awaiting(store: MemoryStore, space: Space, message: MemoryRow) -> MemoryRow | None:
    """The request that this message may answer: the one before it in its thread, or if it opens one, in any."""
    with store.reading(space) as memories:
        before = memories.last_said(message, message.thread) or memories.last_said(message, None)
    is_open = before and OFFERED in before.details and time.time() - before.said < SECONDS_TO_CONFIRM
    return before if is_open and before and before.subject == message.subject else None


def consent_in(text: str) -> bool | None:
    """None if it is neither yes nor no."""
    words = surface(text[:100]).split()
    if {*words} & _YES and {*words} <= _YES | _WITH_YES:
        return True
    return False if words and words[0] in _NO and len(words) <= 4 else None


def confirm(store: MemoryStore, space: Space, request: MemoryRow) -> None:
    """Queue it. An erasure stops the runs of its thread, so it must wait for the end of the one that confirms."""
    with store.writing(space) as memories:
        jobs.add(memories.connection, space, "forget", memories.with_ids([request.id]).values())


def carry_out_confirmed(store: MemoryStore, space: Space) -> list[str]:
    """Gives the receipts' notices. A job goes with its request, in the same transaction."""
    with store.reading(space) as memories:
        requests = memories.with_ids(jobs.queued(memories.connection, space, "forget")).values()
    return [notice for each in requests for notice in _carry_out(store, space, each).notices]


def _carry_out(store: MemoryStore, space: Space, request: MemoryRow) -> Receipt:
    """A fact goes with its earlier versions, which would else hold again. So does the request, which may repeat it."""
    from wellread.memory import correcting, forgetting, lookup  # slow to import, and every run passes this module

    receipt, names = Receipt(), list[str]()
    store.embedder(space)  # it is loaded before the write lock is taken
    with store.writing(space) as memories:
        for name, digests in request.details[OFFERED].items():
            if not (row := memories.named(name)):
                continue
            if row.form != "message":
                names += [each.name for each in lookup.history_of(memories, row)]
                continue
            parsed = [each for each in sentences(row.text) if each.core]
            shown = [each.text for each in parsed if traces.digest(" ".join(each.text.split())) in digests]
            if len(shown) == len(parsed) or not shown:
                names.append(name)
            else:
                names += [correcting.add_statement(memories, row, each, []).name for each in shown]
        forgetting.forget(store, memories, names, "the user", receipt)
        forgetting.forget(store, memories, [request.name], "the user", Receipt())  # others may well share its words
    scrubbing.scrub(store, receipt, even_if_clean=True)
    return receipt
