"""Taking forgotten words out of runs, sentence by sentence, so that a run that was only offered them keeps its work."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import sqlalchemy as sa

from wellread.agent.erasure import Erased, erase_runs, rewrite_run, texts_in
from wellread.agent.state import ERASED
from wellread.memory.erased_words import ErasedWords, numbers_in
from wellread.memory.language.wording import gist
from wellread.store import evaluation, files, runs, threads
from wellread.store.runs import Event, RunRow

_BY_A_MODEL = ("shown", "replied", "revised", "summarised")
_BROUGHT_IN = ("started", "prepared", "said", "returned")
_LABELS = ("name", "kind", "role", "type", "id", "memory", "collection")  # values that code reads, and no one's words
_RECALLED_EPISODE = re.compile(r"(?m)^- A task of \d{4}-.*$")  # as `prompting.RecalledMemory` writes it


@dataclass
class _Exposure:
    """What a run has had so far, with what its thread and its parent had."""

    has_read_them: bool = False
    has_retold_them: bool = False  # from then on a tool's result may echo the model
    has_subagents: bool = False  # whose reports are a model's words
    has_a_model: bool = False
    known: set[str] = field(default_factory=set)  # stems that people, documents and tools brought in


def erase_words(
    connection: sa.Connection,
    user: str | None,
    words: ErasedWords,
    *,
    whole: Collection[str],
    readers: Collection[str],
    sources: Collection[str],
    recallers: Collection[str],
    erased: Erased,
) -> None:
    """From the runs of a user, or of everyone.

    `whole` are runs that have been blanked already. `readers` were given the words, as were runs that drew on
    `sources`. `recallers` were given an episode that is erased.
    """
    rows = list(reversed(runs.newest(connection, None, user=user)))
    by_name, parents = {row.name: row.id for row in rows}, {row.parent_id for row in rows}
    had_them = {by_name[name] for name in (*whole, *readers) if name in by_name}
    for row in reversed(rows):  # newest first: a subagent's report is in its parent's log
        had_them |= {row.parent_id} if row.id in had_them and row.parent_id else set()
    exposures: dict[int | None, _Exposure] = {}
    with_files = []
    for row in rows:
        events = runs.events(connection, row.id)
        origins = (by_name.get(each.envelope["origin"]) for each in events if each.kind == "forked")
        before = [exposures[id_] for id_ in (row.previous_id, row.parent_id, *origins) if id_ in exposures]
        exposures[row.id] = exposure = _Exposure(
            has_read_them=row.id in had_them
            or any(each.has_read_them for each in before)
            or any(source in sources for each in events for source in each.envelope.get("sources", ()))
            or any(words.anywhere.stand_in(text) for each in events for text in texts_in(each.payload)),
            has_retold_them=row.name in whole or any(each.has_retold_them for each in before),
            has_subagents=row.id in parents,
            known=set(exposures[row.previous_id].known) if row.previous_id in exposures else set(),
        )
        if not exposure.has_read_them:
            continue
        kept = [_without(words, row, each, exposure, drops_episodes=row.name in recallers) for each in events]
        if _has_them_in_files(connection, row, events, words, exposure.known):
            with_files.append(row.name)
        else:
            rewrite_run(connection, row, events, kept, erased)
            if any(words.are_retold(text) for each in kept for text in texts_in(each.payload)):
                erased.mentioning.append(row.name)
    if with_files:  # a file is known by its digest, so it cannot be changed in place
        erase_runs(connection, user, readers=with_files, erased=erased)
        for name in with_files:
            (start,) = runs.events(connection, by_name[name], through=1)
            runs.rewrite(connection, by_name[name], [replace(start, payload=_mapped(start.payload, words.taken_out))])
    _erase_titles(connection, user, words)
    changed = {row.name for row in erased.runs}
    erased.cases += evaluation.drop(
        connection,
        user,
        lambda case: case.name in changed or _has_them(case, words, sources, exposures.get(by_name.get(case.name, 0))),
    )


def _erase_titles(connection: sa.Connection, user: str | None, words: ErasedWords) -> None:
    """A title that retells the words goes, unless it has them from the questions that are left in its thread."""
    for each in threads.titled(connection, user):
        if each.title and words.taken_out(each.title, set()) != each.title:
            rows = runs.newest(connection, None, user=each.user, thread=each.name)
            known = {
                stem for task in threads.tasks(connection, [row.id for row in rows]).values() for stem in gist(task)
            }
            if words.taken_out(each.title, known) != each.title:
                threads.save(connection, each.user, each.name, title=None)


def _without(words: ErasedWords, row: RunRow, event: Event, exposure: _Exposure, *, drops_episodes: bool) -> Event:
    exposure.has_a_model |= event.kind in _BY_A_MODEL
    if event.kind == "started":
        is_derived = row.parent_id is not None  # its task is its parent's words
    elif event.kind in _BROUGHT_IN:
        is_derived = event.kind == "returned" and (exposure.has_retold_them or exposure.has_subagents)
    else:
        is_derived = exposure.has_a_model

    def derived(text: str) -> str:
        left = words.taken_out(text, exposure.known)
        exposure.has_retold_them |= left != text
        return left

    def brought_in(text: str) -> str:
        left = words.taken_out(_RECALLED_EPISODE.sub(ERASED, text) if drops_episodes else text)
        own = _RECALLED_EPISODE.sub("", left)
        exposure.known.update(gist(own), numbers_in(own))
        return left

    payload, change = dict(event.payload), derived if is_derived else brought_in
    payload.pop("native", None)  # a provider's signed or encrypted reasoning, which cannot be searched or edited
    for name, value in payload.items():
        if name in ("notes", "history"):  # pairs of a label and a value
            payload[name] = [[label, _mapped(each, derived if name == "history" else change)] for label, each in value]
        elif name not in _LABELS:
            payload[name] = _mapped(value, change, is_free=name == "arguments")
    return replace(event, payload=payload)


def _mapped(value: Any, change: Callable[[str], str], *, is_free: bool = False) -> Any:
    """Within a call's arguments, any key may hold words."""
    if isinstance(value, str):
        return change(value)
    if is_free and isinstance(value, int):
        return value if change(str(value)) == str(value) else ERASED
    if isinstance(value, list):
        return [_mapped(each, change, is_free=is_free) for each in value]
    if isinstance(value, dict):
        return {
            name: each
            if name in _LABELS and not is_free
            else _mapped(each, change, is_free=is_free or name == "arguments")
            for name, each in value.items()
        }
    return value


def _has_them_in_files(
    connection: sa.Connection, row: RunRow, events: Sequence[Event], words: ErasedWords, known: set[str]
) -> bool:
    if not files.are_used_by(connection, row.id):
        return False
    names = (json.dumps(each.payload.get("notes"), ensure_ascii=False) for each in events if each.kind == "noted")
    contents = (data.decode(errors="replace") for data in files.contents_of(connection, row.id))
    return any(words.taken_out(text, known) != text for text in chain(names, contents))


def _has_them(
    case: evaluation.CaseRow, words: ErasedWords, sources: Collection[str], exposure: _Exposure | None
) -> bool:
    """A case copies its run's thread, and may outlive it."""
    texts = list(texts_in(case.content))
    if any(each in sources for each in case.drew_on) or (exposure and exposure.has_read_them):
        known = exposure.known if exposure else set(gist(case.content.get("question", "")))
        return any(words.taken_out(text, known) != text for text in texts)
    return any(map(words.anywhere.stand_in, texts))
