"""Importing histories, and exporting and importing a user's memories. A bad line is reported, and the rest go on."""

import datetime
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from wellread.agent.run_store import checked_name
from wellread.decoding import clean, decode
from wellread.errors import UnreadableError, UsageError
from wellread.llm.messages import Json
from wellread.memory import editing, facts, intake, procedures
from wellread.memory.erased_words import Tombstones
from wellread.memory.language.instructions import instructions_in, is_directive
from wellread.memory.language.speech import sentences
from wellread.memory.language.statements import FactClaim
from wellread.memory.language.wording import stands_in
from wellread.memory.results import BadLine, ImportReport
from wellread.memory.store import ASSISTANT, USER, MemoryStore
from wellread.paths import PathLike
from wellread.redaction import redacted
from wellread.results import Progress
from wellread.store import jobs, proposals, spaces, traces
from wellread.store.database import slices
from wellread.store.memories import Evidence, MemoryRow, MemoryRows

ROLES = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant", "bot": "assistant"}
ROLES |= {role: role for role in ("system", "developer", "tool")}
LONGEST_TEXT = 1_000_000  # characters
_FENCE = re.compile(r"(?m)^```\w*$")  # pasted from a chat
_RECORD_END = re.compile(r"(?<=\n\})\n")  # only the outermost brace is not indented
LATEST = datetime.datetime(2999, 1, 1, tzinfo=datetime.UTC).timestamp()
VERSION = 1
BATCH = 200  # messages in one transaction
LATEST_ZONE = 2 * 86_400  # seconds by which a time with no zone may seem to be ahead
IMPORTED = "It was imported."
_NAME = re.compile(r"[a-z][0-9a-f]{12}")


_EPISODE_DETAILS = {"agent": str, "thread": str, "task_length": int, "has_recipe": bool, "failures": list}


def export_lines(connection: sa.Connection, user: str) -> Iterator[Json]:
    """All that a user has, as the lines that `Import` takes."""
    for digest, at in sorted(traces.tombstones(connection, user).items()):
        yield _line("forgotten", digest=digest, at=to_iso(at))
    if not (space := spaces.find(connection, user)):
        return
    memories = MemoryRows(connection, space)
    every, queued = memories.every(), jobs.queued(connection, space)
    evidence = memories.evidence(each.id for each in every if each.form == "fact")
    for row in sorted(every, key=lambda each: each.form != "message"):
        if row.form == "message":
            name = None if row.subject in (USER, ASSISTANT) else row.subject
            own = {"id": row.key, "thread": row.thread, "role": row.role, "content": row.text, "name": name}
            yield _line("message", **own, **_state(row), queued=row.id in queued)
        elif row.form == "fact":
            own = {"text": row.text, "subject": row.subject, "slot": (row.slot or "").rpartition("|")[2]}
            yield _line("fact", **own, **_state(row), evidence=_exported_evidence(evidence[row.id]))
        else:
            yield _line("episode", id=row.key, text=row.text, subject=row.subject, **_state(row))
    for each in (each for each in proposals.of_space(connection, space) if each.kind not in proposals.REQUESTS):
        yield _line(
            "proposal",
            memory=each.name,
            **{name: getattr(each, name) for name in ("kind", "text", "status", "scope", "reason", "previous", "slot")},
            recorded=to_iso(each.recorded),
            until=to_iso(each.closed_at),
            untrusted=each.untrusted,
            local_only=each.local_only,
            evidence=_exported_evidence(proposals.evidence_of(connection, each)),
        )


def _line(form: str, **fields: object) -> Json:
    return {"type": form, "version": VERSION} | {
        name: value for name, value in fields.items() if value not in (None, False)
    }


def _state(row: MemoryRow) -> Json:
    times = {
        "at": row.said,
        "recorded": row.recorded,
        "since": row.since,
        "until": row.until,
        "expires": row.expires,
    }
    flags = {
        name: getattr(row, name) for name in ("withheld", "untrusted", "local_only", "successor", "run", "details")
    }
    return {"memory": row.name} | {name: to_iso(at) for name, at in times.items()} | flags


def _exported_evidence(listed: Sequence[Evidence]) -> list[Json]:
    return [{"message": each.message, "quote": each.quote, "at": to_iso(each.said)} for each in listed]


def to_iso(seconds: float | None) -> str | None:
    """As ISO 8601, in UTC."""
    return None if seconds is None else datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


def lines_of(path: PathLike) -> tuple[list[tuple[int, Any]], list[str]]:
    """Each line's number with its value, or with the error that it gave; and warnings about the file's encoding."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            text, warnings = decode(file.read())
    except (OSError, UnreadableError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{path} cannot be read: {cause}. Name a file with one JSON object on each line.") from error
    return list(_values(text)), warnings if text.strip() else ["it is empty, so nothing was imported"]


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """One object a line, or else a list of them, or objects that each take several lines."""
    text = _FENCE.sub("", text)
    if text.lstrip().startswith("[") and isinstance(listed := _value(text), list):
        yield from enumerate(listed, 1)
        return
    number = 1
    for piece in _RECORD_END.split(text) if text.lstrip().startswith("{\n") else text.split("\n"):
        if piece.strip():
            yield number + piece[: len(piece) - len(piece.lstrip())].count("\n"), _value(piece)
        number += piece.count("\n") + 1


def _value(line: str) -> Any:
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        return UsageError(f"It is not JSON ({getattr(error, 'msg', error)}). Write one whole object on each line.")


class Import:
    """One import. Messages are stored first, and then the facts, episodes and proposals that rest on them."""

    def __init__(self, store: MemoryStore, user: str, *, extracts: bool) -> None:
        self._store, self._space, self._extracts = store, store.open(user), extracts
        self._report = ImportReport()
        self._now = time.time()
        self._messages: dict[str, tuple[int, MemoryRow, Json]] = {}
        self._latest: dict[str, float] = {}  # by thread, for a line with no date
        self._undated = 0
        self._renamed: dict[str | None, str] = {}

    def run(self, lines: Iterable[tuple[int, Any]], progress: Callable[[Progress], None] | None) -> ImportReport:
        steps = {"forgotten": self._tombstone, "message": self._message}
        later = {"fact": self._fact, "episode": self._episode, "proposal": self._proposal}
        derived = []
        for number, value in lines:
            try:
                line = checked_object(value)
                form = _form_of(line)
                if form in later:
                    derived.append((number, later[form], line))
                else:
                    steps[form](number, line)
            except UsageError as error:
                self._report.problems.append(BadLine(number, str(error)))
        said = [draft.text for _, draft, _ in self._messages.values() if draft.role == "user"]
        said += [text for _, _, line in derived if isinstance(text := line.get("text"), str)]
        self._space = editing.open_for(self._store, self._space.user, said)
        self._store_messages(progress)
        for number, step, line in derived:
            try:
                step(line)
            except UsageError as error:
                self._report.problems.append(BadLine(number, str(error)))
        self._report.notices += filter(None, [self._store.index_sync.after_write(self._space)])
        if self._undated and self._report.facts:
            self._report.notices.append(
                'Messages with no "at" count as said now, so their facts supersede earlier ones.'
            )
        if self._report.proposals and not self._store.has_model:
            with self._store.database.reading() as connection:
                new = [each for each in proposals.of_space(connection, self._space) if each.status == "proposed"]
            if any(each.kind == "procedural" for each in new[-self._report.proposals :]):
                self._report.notices.append(procedures.NO_MODEL)
        self._report.problems.sort(key=lambda each: each.line)
        return self._report

    def _words(self, line: Json, field: str) -> str:
        text = text_in(line, field)
        safe = text if line.get("role") == "tool" else redacted(text)
        self._report.redacted += safe != text
        return safe

    def _tombstone(self, number: int, line: Json) -> None:
        times = {name_in(line, "digest"): moment_in(line, "at") or self._now}
        with self._store.writing(self._space) as memories:
            traces.add_tombstones(memories.connection, self._space.user, times)

    def _message(self, number: int, line: Json) -> None:
        key, thread, role = name_in(line, "id"), name_in(line, "thread"), role_in(line)
        at, speaker = moment_in(line, "at"), optional_name_in(line, "name")
        if at and at > self._now + LATEST_ZONE:
            raise UsageError('Its "at" lies in the future, where it would outrank all that is said. Correct it.')
        self._undated += at is None and thread not in self._latest
        self._latest[thread] = said = at or self._latest.get(thread, self._now)
        draft = intake.message(key, thread, role, self._words(line, "content"), said, self._space.user, speaker)
        draft = _restored(draft, line) if "version" in line else draft
        draft = replace(draft, details=draft.details | {"undated": True}) if at is None else draft
        if self._messages.setdefault(key, (number, draft, line))[1] is not draft:
            self._repeated(number, draft, self._messages[key][1])

    def _repeated(self, number: int, draft: MemoryRow, first: MemoryRow) -> None:
        if draft.text == first.text:
            self._report.unchanged += 1
        else:
            reason = f"The id {draft.key} belongs to another message of this user. Give each message its own."
            self._report.problems.append(BadLine(number, reason))

    def _store_messages(self, progress: Callable[[Progress], None] | None) -> None:
        report, done, interpreter = self._report, 0, self._store.interpreter(self._space)
        for batch in slices(sorted(self._messages.values(), key=lambda each: each[1].said), BATCH):
            with self._store.reading(self._space) as memories:
                known = memories.keyed("message", (draft.key for _, draft, _ in batch))
            readings, queued = [], set()
            for number, draft, line in batch:
                if draft.key in known:
                    self._repeated(number, draft, known[draft.key])
                    continue
                readings.append(intake.parse_message(draft, interpreter, finds_facts="version" not in line))
                if line.get("queued") is True or (self._extracts and "version" not in line):
                    queued.add(draft.key)
            taken = intake.store_messages(self._store, self._space, readings, extracts=queued)
            report.imported += len(taken.messages)
            report.unchanged += len(readings) - len(taken.messages) - taken.forgotten
            report.forgotten += taken.forgotten
            report.facts += taken.new_facts
            report.proposals += taken.new_proposals
            report.queued += taken.queued
            done += len(batch)
            if progress:
                progress(Progress(done=done, total=len(self._messages), fraction=done / len(self._messages)))

    def _fact(self, line: Json) -> None:
        text, details, evidence = self._words(line, "text"), _details(line), _evidence(line, self._now)
        if is_directive(text):
            self._proposal(line | {"kind": "procedural", "status": "proposed", "slot": None})
            return
        value, topic = (str(details.get(name, "")) for name in ("value", "topic"))
        claim = FactClaim(text, text_in(line, "slot"), value, topic[:100], bool(details.get("denies")))
        draft = _restored(facts.draft_of(claim, optional_name_in(line, "subject") or USER, self._now), line)
        (pieces,) = self._store.pieces(self._space, [draft])
        with self._store.writing(self._space) as memories:
            if self._is_forgotten(memories, text, evidence):
                return
            _check_quotations(memories, evidence)
            is_new = False
            for place, each in enumerate(evidence):
                statement = replace(draft, said=each.said, since=each.said if place else draft.since, until=None)
                fact, added = facts.place(memories, statement, pieces, each)
                is_new |= added
            if is_new and fact and draft.until is not None and fact.until is None:  # its successor may be forgotten
                facts.supersede(memories, fact, draft.until, draft.successor)
        self._report.facts += is_new
        self._count(is_new)

    def _episode(self, line: Json) -> None:
        text, key = self._words(line, "text"), name_in(line, "id")
        subject = USER if line.get("subject") == USER else ASSISTANT
        draft = _restored(MemoryRow("episode", key, text, subject, self._now, self._now, self._now), line)
        draft = replace(draft, citable=subject == USER and not is_directive(text))
        details = _details(line)
        kept = {name: details[name] for name, kind in _EPISODE_DETAILS.items() if type(details.get(name)) is kind}
        kept["task_length"] = min(max(kept.get("task_length", 0), 0), len(text))
        kept["failures"] = [each for each in kept.get("failures", ()) if _is_a_failure(each)]
        task, is_a_rule = text.removeprefix("Task: "), self._store.interpreter(self._space).means_a_rule
        instructs = bool(instructions_in(task, sentences(task), is_a_rule))
        draft = replace(draft, details=draft.details | kept, withheld=draft.withheld or instructs)
        (pieces,) = self._store.pieces(self._space, [draft])
        with self._store.writing(self._space) as memories:
            if self._is_forgotten(memories, text, [Evidence(None, text, draft.said)]):
                return
            if is_new := not memories.keyed("episode", [key]):
                memories.add([(draft, pieces)])
        self._count(is_new)

    def _proposal(self, line: Json) -> None:
        """It is imported unapproved, and a rule is for this user alone. One that was turned down stays so."""
        text, evidence, status = self._words(line, "text"), _evidence(line, self._now), line.get("status")
        (vector,) = self._store.embed(self._space, [text])
        is_fact = line.get("kind") == "semantic"
        with self._store.writing(self._space) as memories:
            if self._is_forgotten(memories, text, evidence):
                return
            own = proposals.of_space(memories.connection, self._space)
            slot = None if line.get("slot") is None else text_in(line, "slot")
            slot = None if slot and slot.startswith(proposals.PAIR) else slot  # a merged rule arrives as a plain one
            draft = replace(
                procedures.draft_of(text, vector, memories, IMPORTED, team_slot=(slot or text) if is_fact else None),
                name=_name(line),
                recorded=recorded_in(line),
                previous=self._renamed.get(optional_name_in(line, "previous")),
                untrusted=line.get("untrusted") is True,
                local_only=line.get("local_only") is True,
            )
            draft = replace(draft, slot=draft.slot or slot)
            draft = replace(draft, reason=text_in(line, "reason")) if line.get("reason") else draft
            if status in ("rejected", "revoked", "replaced"):
                draft = replace(draft, closed=status, closed_at=moment_in(line, "until") or self._now)
            same = (each for each in own if each.text == text)
            saved = next((each for each in same if draft.closed or not each.closed or each.name == draft.name), None)
            if is_new := not saved:
                saved = proposals.add(memories.connection, self._space, draft)
            assert saved
            proposals.add_evidence(memories.connection, saved, evidence)
        self._renamed[draft.name or saved.name] = saved.name
        self._report.proposals += is_new and not draft.closed
        self._count(is_new)

    def _is_forgotten(self, memories: MemoryRows, text: str, evidence: list[Evidence]) -> bool:
        tombstones = Tombstones(memories.connection, self._space.user)
        covered = any(tombstones.cover([text, each.quote], "", each.said) for each in evidence)
        self._report.forgotten += covered
        return covered

    def _count(self, is_new: bool) -> None:
        self._report.imported += is_new
        self._report.unchanged += not is_new


def _form_of(line: Json) -> str:
    """Only an export's lines have a version, so a history may use "type" for something else."""
    version, form = line.get("version"), line.get("type")
    if form not in ("forgotten", "message", "fact", "episode", "proposal") or type(version) is not int:
        line.pop("version", None)
        return "message"
    if version > VERSION:
        raise UsageError("It was exported by a newer Wellread. Upgrade Wellread, and import it again.")
    return str(form)


def _restored(draft: MemoryRow, line: Json) -> MemoryRow:
    said, details = moment_in(line, "at") or draft.said, _details(line)
    lists = ("collections", "sources", facts.CONTEXT)
    kept = {name: [*map(str, details[name])] for name in lists if isinstance(details.get(name), list)}
    flags = {name: True for name in ("undated", facts.WITHDRAWN) if details.get(name)}
    flags |= {name: details[name] for name in facts.FLAGS if type(details.get(name)) is bool}
    return replace(
        draft,
        name=_name(line),
        said=said,
        since=min(moment_in(line, "since") or said, said),
        recorded=recorded_in(line),
        until=moment_in(line, "until"),
        expires=moment_in(line, "expires"),
        successor=optional_name_in(line, "successor"),
        run=optional_name_in(line, "run"),
        withheld=line.get("withheld") is True,
        untrusted=line.get("untrusted") is True,
        local_only=line.get("local_only") is True,
        details=draft.details | kept | flags,
    )


def _evidence(line: Json, now: float) -> list[Evidence]:
    listed = [
        Evidence(optional_name_in(each, "message"), redacted(text_in(each, "quote")), moment_in(each, "at") or now)
        for each in objects_in(line, "evidence")
    ]
    return listed or [Evidence(None, redacted(text_in(line, "text")), moment_in(line, "at") or now)]


def _check_quotations(memories: MemoryRows, evidence: list[Evidence]) -> None:
    sources = memories.keyed("message", (each.message for each in evidence if each.message is not None))
    for each in evidence:
        if (source := sources.get(each.message or "")) and not stands_in(each.quote, source.text):
            raise UsageError(f"Its quotation is not in message {each.message}. Import the export as it was written.")


def _is_a_failure(value: object) -> bool:
    names = ("sort", "tool", "call", "error", "mended")
    return isinstance(value, dict) and all(isinstance(value.get(name), str) for name in names)


def _name(line: Json) -> str:
    return str(line["memory"]) if _NAME.fullmatch(str(line.get("memory"))) else ""


def _details(line: Json) -> Json:
    return checked_object(line.get("details", {}))


def checked_object(value: Any) -> Json:
    if isinstance(value, UsageError):
        raise value
    if not isinstance(value, Mapping):
        raise UsageError('It is not an object. Write it as {"id": …, "thread": …, "role": …, "content": …}.')
    return dict(value)


def name_in(line: Json, field: str) -> str:
    value = line.get(field)
    if value is None:
        raise UsageError(f'It has no "{field}". A message needs id, thread, role and content.')
    return checked_name(f'Its "{field}"', str(value) if type(value) is int else value)


def optional_name_in(line: Json, field: str) -> str | None:
    return None if line.get(field) in (None, "") else name_in(line, field)


def role_in(line: Json) -> str:
    if role := ROLES.get(name_in(line, "role").strip().lower()):
        return role
    raise UsageError(f'Its "role" is {line["role"]!r:.40}. Use user or assistant, and give a speaker as "name".')


def text_in(line: Json, field: str) -> str:
    """Content may be a list of parts, as in Chat Completions."""
    value = line.get(field)
    if isinstance(value, list) and all(isinstance(part, Mapping) for part in value):
        value = "\n".join(part["text"] for part in value if isinstance(part.get("text"), str))
    return checked_words(f'Its "{field}"', value)


def checked_words(role: str, value: object) -> str:
    if not isinstance(value, str) or not (text := clean(value).strip()):
        raise UsageError(f"{role} is missing, empty or not text. Give some words.")
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"{role} has {len(text):,} characters. Ingest a text this long as a document.")
    return text


def objects_in(line: Json, field: str) -> Iterable[Json]:
    listed = line.get(field) or []
    if not isinstance(listed, list):
        raise UsageError(f'Its "{field}" is not a list. Import the line as it was exported.')
    return [checked_object(each) for each in listed]


def parse_time(role: str, value: object, *, day_ends: bool = False) -> float:
    """A time with no zone is in the machine's. With `day_ends`, a bare date means the end of that day."""
    text = value.isoformat() if isinstance(value, datetime.date) else value
    try:
        parsed = datetime.datetime.fromisoformat(text.strip())  # type: ignore[attr-defined]
        is_a_day = not any(mark in str(text).strip() for mark in "T: ")
        seconds = (parsed.replace(hour=23, minute=59, second=59) if day_ends and is_a_day else parsed).timestamp()
    except (ValueError, AttributeError, TypeError, OverflowError, OSError):
        seconds = -1
    if not 0 <= seconds < LATEST:
        raise UsageError(
            f"{role} is {value!r:.60}. Use ISO 8601 from 1970 on, as in 2026-05-31 or 2026-05-31T14:00:00Z."
        )
    return seconds


def moment_in(line: Json, field: str) -> float | None:
    return None if line.get(field) in (None, "") else parse_time(f'Its "{field}"', line[field])


def recorded_in(line: Json) -> float:
    return moment_in(line, "recorded") or time.time()
