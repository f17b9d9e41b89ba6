"""Forgetting in the chat. One message asks, the reply shows what would go, and the next message confirms."""

import time
from collections.abc import Sequence
from dataclasses import replace

from wellread.memory import correcting, forgetting, lookup, scrubbing
from wellread.memory.language.speech import sentences
from wellread.memory.matching import MemoryMatch
from wellread.memory.store import MemoryStore
from wellread.results import Receipt
from wellread.retrieval.analyzer import surface
from wellread.store import traces
from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space

OFFERED = "to_forget"  # in the details of the message that asked: for each memory, digests of the sentences shown
SECONDS_TO_CONFIRM = 3600
# Erasure cannot be undone, so consent is a plain word, and no guess at a meaning.
_YES = {*surface("yes y yeah yep yup ok okay sure confirm confirmed ja tak sí oui sim да так 是 好").split()}
_WITH_YES = {*surface("please thanks do it that them go ahead forget erase delete bitte proszę").split()}
_NO = {*surface("no n nope cancel nein nie non não нет ні 不").split()}


def offer(store: MemoryStore, space: Space, key: str, matches: Sequence[MemoryMatch]) -> None:
    """Note on the message that asked what its reply shows, so that a yes erases exactly that."""
    shown = {each.source.name: [traces.digest(own.text) for own in sentences(each.words)] for each in matches}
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
    if (
        words
        and {*words} <= _YES | _WITH_YES
        and ({*words} & _YES or (len(words) > 1 and words[-2:] != ["forget", "it"]))
    ):
        return True
    return False if words and words[0] in _NO and len(words) <= 4 else None


def carry_out(store: MemoryStore, space: Space, request: MemoryRow) -> Receipt:
    """A fact goes with its earlier versions, which would else hold again. So does the request, which may repeat it."""
    receipt, names = Receipt(), [request.name]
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
                whole = replace(row, until=None)
                names += [correcting.add_statement(memories, whole, each, []).name for each in shown]
        forgetting.forget(store, memories, names, "the user", receipt)
    scrubbing.scrub(store, receipt, even_if_clean=True)
    return receipt
