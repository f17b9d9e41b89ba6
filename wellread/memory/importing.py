"""Importing histories and exports. A line that cannot be used is reported, and the others go on."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.memory import exporting, facts, histories, intake, procedures
from wellread.memory.bench import ASSISTANT, USER, Bench
from wellread.memory.histories import moment_in, name_in, optional_name_in, text_in
from wellread.memory.language.instructions import instructions_in, is_directive
from wellread.memory.language.speech import sentences
from wellread.memory.language.statements import Claim
from wellread.memory.language.wording import stands_in
from wellread.memory.results import BadLine, ImportReport
from wellread.memory.tombstones import Tombstones
from wellread.redaction import redacted
from wellread.results import Progress
from wellread.store.database import slices
from wellread.store.memory import proposals, traces
from wellread.store.memory.items import Evidence, Item, Items

BATCH = 200  # messages in one transaction
LATEST_ZONE = 2 * 86_400  # seconds by which a time with no zone may seem to be ahead
IMPORTED = "It was imported."
_NAME = re.compile(r"[a-z][0-9a-f]{12}")


class Import:
    def __init__(self, bench: Bench, user: str, *, extracts: bool) -> None:
        self._bench, self._space, self._extracts = bench, bench.open(user), extracts
        self._report, self._now = ImportReport(), time.time()
        self._messages: dict[str, tuple[int, Item, Json]] = {}
        self._latest: dict[str, float] = {}  # by thread, for a line with no date
        self._undated = 0
        self._renamed: dict[str | None, str] = {}

    def run(self, lines: Iterable[tuple[int, Any]], progress: Callable[[Progress], None] | None) -> ImportReport:
        steps = {"forgotten": self._tombstone, "message": self._message}
        later = {"fact": self._fact, "episode": self._episode, "proposal": self._proposal}
        derived = []
        for number, value in lines:
            try:
                line = histories.checked_object(value)
                form = _form_of(line)
                derived += [(number, later[form], line)] if form in later else []
                if form in steps:
                    steps[form](number, line)
            except UsageError as error:
                self._report.problems.append(BadLine(number, str(error)))
        self._store_messages(progress)
        for number, step, line in derived:
            try:
                step(line)
            except UsageError as error:
                self._report.problems.append(BadLine(number, str(error)))
        self._report.notices += filter(None, [self._bench.follower.follow(self._space)])
        if self._undated and self._report.facts:
            self._report.notices.append(
                'Messages with no "at" count as said now, so their facts supersede earlier ones.'
            )
        self._report.problems.sort(key=lambda each: each.line)
        return self._report

    def _words(self, line: Json, field: str) -> str:
        text = text_in(line, field)
        safe = text if line.get("role") == "tool" else redacted(text)
        self._report.redacted += safe != text
        return safe

    def _tombstone(self, number: int, line: Json) -> None:
        times = {name_in(line, "digest"): moment_in(line, "at") or self._now}
        with self._bench.writing(self._space) as items:
            traces.add_tombstones(items.connection, self._space.user, times)

    def _message(self, number: int, line: Json) -> None:
        key, thread, role = name_in(line, "id"), name_in(line, "thread"), histories.role_in(line)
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

    def _repeated(self, number: int, draft: Item, first: Item) -> None:
        if draft.text == first.text:
            self._report.unchanged += 1
        else:
            reason = f"The id {draft.key} belongs to another message of this user. Give each message its own."
            self._report.problems.append(BadLine(number, reason))

    def _store_messages(self, progress: Callable[[Progress], None] | None) -> None:
        report, done = self._report, 0
        for batch in slices(sorted(self._messages.values(), key=lambda each: each[1].said), BATCH):
            with self._bench.reading(self._space) as items:
                known = items.keyed("message", (draft.key for _, draft, _ in batch))
            readings, queued = [], set()
            for number, draft, line in batch:
                if draft.key in known:
                    self._repeated(number, draft, known[draft.key])
                    continue
                readings.append(intake.read(draft, finds_facts="version" not in line))
                if line.get("queued") is True or (self._extracts and "version" not in line):
                    queued.add(draft.key)
            taken = intake.take(self._bench, self._space, readings, extracts=queued)
            report.imported += len(taken.messages)
            report.unchanged += len(readings) - len(taken.messages) - taken.forgotten
            report.forgotten += taken.forgotten
            report.facts, report.proposals = report.facts + taken.new_facts, report.proposals + taken.new_proposals
            report.queued, done = report.queued + taken.queued, done + len(batch)
            if progress:
                progress(Progress(done=done, total=len(self._messages), fraction=done / len(self._messages)))

    def _fact(self, line: Json) -> None:
        text, details, evidence = self._words(line, "text"), _details(line), _evidence(line, self._now)
        if is_directive(text):
            self._proposal(line | {"kind": "procedural", "status": "proposed", "slot": None})
            return
        value, topic = (str(details.get(name, "")) for name in ("value", "topic"))
        claim = Claim(text, text_in(line, "slot"), value, topic[:100], bool(details.get("denies")))
        draft = _restored(facts.draft_of(claim, optional_name_in(line, "subject") or USER, self._now), line)
        (pieces,) = self._bench.pieces(self._space, [draft])
        with self._bench.writing(self._space) as items:
            if self._is_forgotten(items, text, evidence):
                return
            _check_quotations(items, evidence)
            is_new = False
            for place, each in enumerate(evidence):
                statement = replace(draft, said=each.said, since=each.said if place else draft.since, until=None)
                fact, added = facts.place(items, statement, pieces, each)
                is_new |= added
            if is_new and fact and draft.until is not None and fact.until is None:  # its successor may be forgotten
                facts.supersede(items, fact, draft.until, draft.successor)
        self._report.facts += is_new
        self._count(is_new)

    def _episode(self, line: Json) -> None:
        text, key = self._words(line, "text"), name_in(line, "id")
        subject = USER if line.get("subject") == USER else ASSISTANT
        draft = _restored(Item("episode", key, text, subject, self._now, self._now, self._now), line)
        draft = replace(draft, citable=subject == USER and not is_directive(text))
        details = _details(line)
        kept = {name: details[name] for name, kind in _EPISODE_DETAILS.items() if type(details.get(name)) is kind}
        kept["task_length"] = min(max(kept.get("task_length", 0), 0), len(text))
        kept["failures"] = [each for each in kept.get("failures", ()) if _is_a_failure(each)]
        instructs = any(instructions_in(part, sentences(part)) for part in (text, text.removeprefix("Task: ")))
        draft = replace(draft, details=draft.details | kept, withheld=draft.withheld or instructs)
        (pieces,) = self._bench.pieces(self._space, [draft])
        with self._bench.writing(self._space) as items:
            if self._is_forgotten(items, text, [Evidence(None, text, draft.said)]):
                return
            if is_new := not items.keyed("episode", [key]):
                items.add([(draft, pieces)])
        self._count(is_new)

    def _proposal(self, line: Json) -> None:
        """It arrives with no approval, and a rule for this user alone. One that was turned down stays so."""
        text, evidence, status = self._words(line, "text"), _evidence(line, self._now), line.get("status")
        (vector,) = self._bench.embed(self._space, [text])
        is_fact = line.get("kind") == "semantic"
        with self._bench.writing(self._space) as items:
            if self._is_forgotten(items, text, evidence):
                return
            own = proposals.of_space(items.connection, self._space)
            slot = None if line.get("slot") is None else text_in(line, "slot")
            draft = replace(
                procedures.draft_of(text, vector, items, IMPORTED, team_slot=(slot or text) if is_fact else None),
                name=_name(line),
                recorded=histories.recorded_in(line),
                previous=self._renamed.get(optional_name_in(line, "previous")),
                untrusted=line.get("untrusted") is True,
                local_only=line.get("local_only") is True,
            )
            draft = replace(
                draft,
                slot=draft.slot or slot,
            )
            draft = replace(draft, reason=text_in(line, "reason")) if line.get("reason") else draft
            if status in ("rejected", "revoked", "replaced"):
                draft = replace(draft, closed=status, closed_at=moment_in(line, "until") or self._now)
            saved = next(
                (
                    each
                    for each in own
                    if each.text == text and (draft.closed or not each.closed or each.name == draft.name)
                ),
                None,
            )
            if is_new := not saved:
                saved = proposals.add(items.connection, self._space, draft)
            assert saved
            proposals.add_evidence(items.connection, saved, evidence)
        self._renamed[draft.name or saved.name] = saved.name
        self._report.proposals += is_new and not draft.closed
        self._count(is_new)

    def _is_forgotten(self, items: Items, text: str, evidence: list[Evidence]) -> bool:
        tombstones = Tombstones(items.connection, self._space.user)
        covered = any(tombstones.cover([text, each.quote], "", each.said) for each in evidence)
        self._report.forgotten += covered
        return covered

    def _count(self, is_new: bool) -> None:
        self._report.imported += is_new
        self._report.unchanged += not is_new


_EPISODE_DETAILS = {"agent": str, "thread": str, "task_length": int, "has_recipe": bool, "failures": list}


def _is_a_failure(value: object) -> bool:
    names = ("sort", "tool", "call", "error", "mended")
    return isinstance(value, dict) and all(isinstance(value.get(name), str) for name in names)


def _form_of(line: Json) -> str:
    """Only an export's lines have a version, so a history may use "type" for something else."""
    version, form = line.get("version"), line.get("type")
    if form not in ("forgotten", "message", "fact", "episode", "proposal") or type(version) is not int:
        line.pop("version", None)
        return "message"
    if version > exporting.VERSION:
        raise UsageError("It was exported by a newer Wellread. Upgrade Wellread, and import it again.")
    return str(form)


def _name(line: Json) -> str:
    return str(line["memory"]) if _NAME.fullmatch(str(line.get("memory"))) else ""


def _details(line: Json) -> Json:
    return histories.checked_object(line.get("details", {}))


def _restored(draft: Item, line: Json) -> Item:
    said, details = moment_in(line, "at") or draft.said, _details(line)
    kept = {
        name: [*map(str, details[name])] for name in ("collections", "sources") if isinstance(details.get(name), list)
    }
    return replace(
        draft,
        name=_name(line),
        said=said,
        since=min(moment_in(line, "since") or said, said),
        recorded=histories.recorded_in(line),
        until=moment_in(line, "until"),
        expires=moment_in(line, "expires"),
        successor=optional_name_in(line, "successor"),
        run=optional_name_in(line, "run"),
        withheld=line.get("withheld") is True,
        untrusted=line.get("untrusted") is True,
        local_only=line.get("local_only") is True,
        details=draft.details | kept | {name: True for name in ("undated", facts.WITHDRAWN) if details.get(name)},
    )


def _evidence(line: Json, now: float) -> list[Evidence]:
    listed = [
        Evidence(optional_name_in(each, "message"), redacted(text_in(each, "quote")), moment_in(each, "at") or now)
        for each in histories.objects_in(line, "evidence")
    ]
    return listed or [Evidence(None, redacted(text_in(line, "text")), moment_in(line, "at") or now)]


def _check_quotations(items: Items, evidence: list[Evidence]) -> None:
    sources = items.keyed("message", (each.message for each in evidence if each.message is not None))
    for each in evidence:
        if (source := sources.get(each.message or "")) and not stands_in(each.quote, source.text):
            raise UsageError(f"Its quotation is not in message {each.message}. Import the export as it was written.")
