"""Middleware that verifies what a model writes, a sentence at a time.

Sentences reach the answer, and the stream, as they pass. After a failed one the rest of the draft is held, and the
model is asked once for repairs. What fails again is set apart as unsupported, and the rest stands.
"""

import asyncio
import logging
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import filterfalse
from typing import Any

from wellread.agent.client_options import HEADING as CLIENT_HEADING
from wellread.agent.hooks import Block, End, Middleware, Notes, RunContext, Unverified
from wellread.agent.results import Run
from wellread.assistant.follow_ups import find_in_thread
from wellread.assistant.notes import (
    CITED,
    CLAIMS,
    FAILURES,
    HELD,
    IS_DRAFTING,
    IS_STATEMENT,
    MEMORY_QUOTES,
    OUTDATED,
    PARTS,
    PASSAGES,
    PIECES,
    REMARKS,
    UNSUPPORTED,
    HeldSentence,
    add_citation,
    add_piece,
    answer_of,
    text_of,
)
from wellread.assistant.quoting import DECLINED, NOTED, memory_line, quote_answer
from wellread.assistant.searching import Question, SearchScope
from wellread.assistant.verifier.markers import Splitter, renumbered, without_markers
from wellread.assistant.verifier.verdicts import Checked, SourceText, Support
from wellread.assistant.verifier.verifier import AnswerVerifier
from wellread.blocking import off_the_loop
from wellread.decoding import clean
from wellread.llm.messages import Message, Reply, Request
from wellread.results import Answer
from wellread.retrieval.analyzer import surface

log = logging.getLogger(__name__)
CUT_OFF = "Your answer was cut off."
REPAIR = f"Write only that again, corrected, with no comment. If the passages do not back it, reply: {DECLINED}"
UNVERIFIED = "The model's answer could not be verified"
UNCHECKED_LABEL = "Unchecked: this text was not compared with the documents.\n\n"
RETOLD = 0.6  # the likeness from which a sentence of a repair only says a sound one again
REPLAYED = 30  # shown sentences that the verifier reads again before a repair, to know the table or list that it is in
_AS_SUBJECT = re.compile(r"\[(\d{1,4})\] (\w+)")
_LEAD = re.compile(r"(\s*)(?:(?:[-*+>]|#{1,6}|\d{1,3}[.)]) +)*")


class CheckedAnswers(Middleware):
    """Only sentences that pass the check reach the answer, which is the run's `output`."""

    def given_beside_passages(self, run: RunContext[Any], request: Request) -> list[str]:
        """Other text that the model may take facts from."""
        passages = [str(each) for each in PASSAGES.of(run)]
        results = (message.text for message in request.messages if message.role == "tool")
        return [text for text in results if not any(passage in text for passage in passages)]

    async def before_model(self, run: RunContext[Any], request: Request) -> Request | End:
        if FAILURES.of(run)[-1:] == [None] and not PARTS.of(run):  # a whole answer was turned down by someone else
            for key in (PIECES, CITED, UNSUPPORTED, FAILURES):
                key.clear(run)
        said = "".join(piece.own_words for piece in PIECES.of(run)).strip()
        return with_reminders(request, [go_on(said)] if said and not HELD.of(run) and not PARTS.of(run) else [])

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        if request.purpose != "turn":
            return await proceed(request)
        given = self.given_beside_passages(run, request)
        verifier, is_repair = StreamVerifier(run, request, given), bool(HELD.of(run))
        reply = await proceed(replace(request, on_text=verifier.feed if request.on_text and not is_repair else None))
        if reply.calls:
            return reply
        if is_repair:
            await verifier.repair(reply.text if reply.finish == "complete" else "")
            FAILURES.add(run, None)
            return replace(reply, text=reply.text.strip() or "No repair.", finish="complete")
        if reply.finish == "refused" or not reply.text.strip():
            return reply
        if not reply.text.startswith(verifier.received):  # the stream began with thought
            verifier = StreamVerifier(run, request, given)
        await verifier.feed(reply.text.removeprefix(verifier.received))
        FAILURES.add(run, await verifier.finish() if reply.finish == "complete" else CUT_OFF)
        return reply if reply.finish == "complete" else replace(reply, finish="stopped")

    async def after_model(self, run: RunContext[Any], reply: Reply) -> Block | End | None:
        if reply.calls or reply.finish == "refused" or not reply.text.strip():
            return None
        if failure := FAILURES.of(run)[-1]:
            return Unverified(failure)
        if not PIECES.of(run) and not PARTS.of(run):
            return await fall_back(run, UNVERIFIED)
        return None

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        if not PIECES.of(run):
            add_piece(run, DECLINED, "declined")
        kinds = {piece.kind for piece in PIECES.of(run)}
        if not kinds & {"quoted", "no quotation", "unchecked", "noted"}:
            run.verdict = "PASSED"
        return text_of(PIECES.of(run))

    def output_of(self, result: Run, notes: Notes) -> Answer | None:
        return answer_of(result, notes)

    def shown_text(self, notes: Notes) -> str:
        return text_of(PIECES.stored_in(notes))


class StreamVerifier:
    """Checks one reply as it arrives, and lets it through a sentence at a time."""

    def __init__(self, run: RunContext[Any], request: Request, given: Sequence[str]) -> None:
        self._run, self._request, self._given = run, request, given
        self._passages = {each.n: each for each in PASSAGES.of(run)}
        self._shown = [piece.own_words for piece in PIECES.of(run) if piece.own_words]
        self._cited = {each.passage for each in CITED.of(run)}
        self._splitter, self._has_copied = Splitter(), False
        self._verifier: AnswerVerifier | None = None
        self._held: list[tuple[Checked, str]] = []  # with their kinds. What claims nothing waits for what does
        self._is_first = not HELD.of(run)
        self.received = ""

    async def feed(self, text: str) -> None:
        self.received += text
        await self._take(self._splitter.feed(text))

    async def finish(self) -> str | None:
        """Gives the request for repairs, if any are needed."""
        await self._take(self._splitter.finish())
        if not (failed := [each for each, _ in self._held if each.verdict == "unsupported"]):
            await self._release(is_last=True)
            return None
        for each, _ in self._held:
            HELD.add(self._run, HeldSentence(each.text, each.verdict == "unsupported"))
        listed = "\n".join(f'- "{each.text.strip()}" {each.reason}' for each in failed)
        return f"This failed the check:\n{listed}\n{REPAIR}"

    async def repair(self, text: str) -> None:
        """Put the sentences of `text` in the place of the failed ones, and let through all that passes."""
        run, held = self._run, HELD.of(self._run)
        HELD.clear(run)
        for sentence in self._shown[-REPLAYED:]:
            await self._check(sentence)
        splitter, dropped = Splitter(), ""
        repairs = _repairs_for(held, self._shown, [*splitter.feed(text), *splitter.finish()])
        refusal: list[tuple[Checked, str]] = []
        since_a_claim = 0
        for place, each in enumerate(held):
            if each.has_failed:
                tried = [await self._check(sentence) for sentence in repairs[place]]
                refusal += [pair for pair in tried if pair[1] == "declined"]
                passed = [pair for pair in tried if pair[1] in CLAIMS]
            else:
                passed = [pair for pair in [await self._check(each.text)] if pair[1] != "unsupported"]
            if not passed:
                UNSUPPORTED.add(run, without_markers(each.text[len(_lead(each.text)) :]).strip())
                dropped, since_a_claim = _after_dropping(dropped, each.text), len(self._held)
                continue
            first, kind = passed[0]
            lead = _lead(_after_dropping(dropped, each.text))
            self._held += [(replace(first, text=lead + first.text[len(_lead(first.text)) :]), kind), *passed[1:]]
            dropped = ""
            if kind in CLAIMS:
                await self._release(is_last=False)
                since_a_claim = 0
        # A lead-in or a table's header goes with all that it led to, and courtesies alone are no answer.
        stands = any(piece.kind in CLAIMS for piece in PIECES.of(run))
        kept = enumerate(self._held)
        self._held = [pair for at, pair in kept if pair[1] == "declined" or (stands and at >= since_a_claim)]
        if not stands and not self._held:
            self._held = refusal[:1]
        await self._release(is_last=True)

    async def _take(self, sentences: Sequence[str]) -> None:
        shown = {gist for gist in map(_gist, self._shown) if gist.strip()}
        for sentence in map(self._with_its_subject, filterfalse(self._copies_the_prompt, sentences)):
            if sentence.strip() and _gist(sentence) not in shown:
                self._held.append(await self._check(sentence))
                kinds = [kind for _, kind in self._held]
                if kinds[-1] in CLAIMS and "unsupported" not in kinds:
                    await self._release(is_last=False)

    def _copies_the_prompt(self, sentence: str) -> bool:
        """A small model with no answer may read out a passage's header and what follows, which would pass the check."""
        headers = (f"[{each.n}] {each.label}" for each in self._passages.values() if " " in each.label)
        self._has_copied |= " ".join(sentence.split()).startswith(tuple(headers))
        return self._has_copied and _gist(sentence) != _gist(DECLINED)

    def _with_its_subject(self, sentence: str) -> str:
        """In "[2] mentions asbestos" the marker is the subject, so the file's name must take its place."""
        lead = _lead(sentence)
        found = _AS_SUBJECT.match(sentence, len(lead))
        path = self._passages[int(found[1])].place["path"] if found and int(found[1]) in self._passages else None
        if not (found and path and found[2].islower()):
            return sentence
        return f"{lead}{clean(os.path.basename(path))} {sentence[len(lead) :]}"

    async def _check(self, sentence: str) -> tuple[Checked, str]:
        """The verdict, and the kind of piece that the sentence would be."""
        if IS_DRAFTING.of(self._run):
            return self._unchecked(sentence)
        try:
            self._verifier = self._verifier or await asyncio.to_thread(self._open_verifier)
            checked = await asyncio.to_thread(self._verifier.check, sentence)
        except Exception as error:  # a fault of ours must not cost the user the answer
            log.exception("The verifier failed in run %s.", self._run.id)
            self._run.notify(
                f"The verifier failed, so some of the answer is unchecked. {type(error).__name__}: {error}"
            )
            return self._unchecked(sentence)
        self._run.notify(*self._verifier.notices)
        if quoted := self._up_to_date(checked):
            return quoted, "cited"
        if checked.verdict == "supported":
            return checked, "cited" if checked.supports else "conversation"
        if checked.declines or _gist(sentence) == _gist(DECLINED):
            is_told = IS_STATEMENT.of(self._run) and not PIECES.of(self._run)
            return Checked(NOTED if is_told else without_markers(sentence), "no_claim"), "declined"
        return checked, "unsupported" if checked.verdict == "unsupported" else "layout"

    def _up_to_date(self, checked: Checked) -> Checked | None:
        """An old value is never given alone. The user's own words then take the sentence's place, the latest first.

        That also goes for a sentence that fails, since an old statement counts against the new value.
        """
        later, cited = dict(OUTDATED.of(self._run)), [each.n for each in checked.supports]
        is_old = (
            not later.keys().isdisjoint(cited) if checked.verdict == "supported" else checked.verdict == "unsupported"
        )
        if not later or not is_old or not self._cited.isdisjoint(later.values()):
            self._cited.update(cited if checked.verdict == "supported" else ())
            return None
        n = next((n for n in cited if n in later), next(iter(later)))
        new, old = self._passages[later[n]], self._passages[n]
        self._cited.add(new.n)
        lines = f"{memory_line(new.label, new.text, new.n)}\n{memory_line(old.label, old.text, old.n, is_earlier=True)}"
        supports = tuple(Support(each.n, 0, len(each.text)) for each in (new, old))
        return Checked(_lead(checked.text) + lines, "supported", supports)

    def _unchecked(self, sentence: str) -> tuple[Checked, str]:
        """It keeps the model's own citations, if they all exist."""
        numbers: list[int] = []
        renumbered(sentence, lambda n: numbers.append(n) or n)  # type: ignore[func-returns-value]
        if not set(numbers) <= self._passages.keys():
            return Checked(without_markers(sentence), "no_claim"), "unchecked"
        supports = tuple(Support(n, 0, len(self._passages[n].text)) for n in numbers)
        return Checked(sentence, "no_claim", supports), "unchecked"

    def _open_verifier(self) -> AnswerVerifier:
        run, scope = self._run, SearchScope.of(self._run)
        evidence = [
            SourceText(each.n, each.text, each.label, each.kind, each.is_part) for each in self._passages.values()
        ]
        evidence += [SourceText(None, text) for text in (*REMARKS.of(run), *self._given)]
        asked_for = self._request.instructions
        if run.agent.is_built_in:
            asked_for = asked_for.removeprefix(run.agent.instructions)
        own, _, of_client = asked_for.partition(CLIENT_HEADING)
        of_client = re.sub(r"\d", "", of_client)  # it sets the tone, and is no source of figures
        instructions = [line for line in f"{own}\n{of_client}".splitlines() if line.strip()]
        collection, settings = scope.retriever.look_up(scope.name)[0], scope.retriever.settings
        preset = collection.preset if collection else None
        return AnswerVerifier(evidence, run.task, run.history, settings, instructions=instructions, preset=preset)

    async def _release(self, *, is_last: bool) -> None:
        run, held, self._held = self._run, self._held, []
        if any(piece.kind in CLAIMS for piece in PIECES.of(run)) or not is_last or len(PARTS.of(run)) > 1:
            held = [pair for pair in held if _gist(pair[0].text) != _gist(DECLINED)]  # it would deny the rest
        text = "".join(self._note(*pair) for pair in held)
        if text and self._request.on_text:
            await run.save_shown(text.strip())  # first, so that no crash takes it back
            await self._request.on_text(text)

    def _note(self, checked: Checked, kind: str) -> str:
        run, text = self._run, checked.text
        numbers = {each.n: add_citation(run, self._passages[each.n], each.start, each.end) for each in checked.supports}
        text = renumbered(text, numbers.__getitem__) if numbers else text
        if not text[:1].isspace() and (self._is_first or (PARTS.of(run) and not self.received)):
            # It follows what an earlier reply left off with.
            text = ("\n" if PARTS.of(run) or _lead(text) or text[:1] == "|" else " ") + text
        if kind == "unchecked" and all(piece.kind != "unchecked" for piece in PIECES.of(run)):
            # Within a checked answer a label could cut a table in two, so there the notice alone says it.
            text = text if PIECES.of(run) else f"{UNCHECKED_LABEL}{text.lstrip()}"
        self._is_first = False
        return add_piece(run, text, kind, checked.text)


def _repairs_for(held: Sequence[HeldSentence], shown: Sequence[str], written: Sequence[str]) -> dict[int, list[str]]:
    """For each failed sentence, the new ones that are most like it. Models often write the whole answer again."""
    sound = [*shown, *(each.text for each in held if not each.has_failed)]
    repairs: dict[int, list[str]] = {place: [] for place, each in enumerate(held) if each.has_failed}
    for sentence in written:
        fitting = [place for place in repairs if _cells(held[place].text) == _cells(sentence)]
        if not fitting or not _gist(sentence).strip():
            continue
        place = max(fitting, key=lambda each: _likeness(held[each].text, sentence))
        own = _likeness(held[place].text, sentence)
        if all(_likeness(each, sentence) < max(own, RETOLD) and _gist(each) != _gist(sentence) for each in sound):
            repairs[place].append(sentence if sentence[:1].isspace() else f" {sentence}")
    return repairs


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, _gist(one).split(), _gist(other).split(), autojunk=False).ratio()


def _cells(sentence: str) -> int:
    """Of a table's row, and 0 for any other sentence."""
    return sentence.count("|") if sentence.lstrip().startswith("|") else 0


def _lead(sentence: str) -> str:
    """Its white space, and the marks of its list, quotation or heading."""
    found = _LEAD.match(sentence)
    return found[0] if found else ""


def _after_dropping(dropped: str, sentence: str) -> str:
    """A sentence takes over the paragraph or the list item that a dropped one began."""
    own, inherited = _lead(sentence), _lead(dropped)
    if dropped and "\n" not in own:
        return inherited + sentence[len(own) :]
    return "\n" * (inherited.count("\n") - own.count("\n")) + sentence


def _gist(sentence: str) -> str:
    return surface(without_markers(sentence))


def go_on(shown: str) -> str:
    return f'The user has already read: "{shown}" Write only what comes after that.'


def with_reminders(request: Request, reminders: Sequence[str]) -> Request:
    if not reminders:
        return request
    *earlier, last = request.messages
    if last.role == "user":  # some chat templates refuse two in a row
        return replace(request, messages=[*earlier, Message("user", "\n\n".join([last.text, *reminders]))])
    return replace(request, messages=[*earlier, last, Message("user", "\n\n".join(reminders))])


async def fall_back(run: RunContext[Any], why: str, *notices: str) -> End:
    """End with what was computed, or else with a quotation, in place of the model's answer."""
    run.notify(*notices)
    # The note on a partial reading is numbered as a result, but answers nothing.
    computed = (each for each in PASSAGES.of(run) if each.kind == "result")
    if (results := [each for each in computed if not each.place["query"].startswith("read ")]) and not PIECES.of(run):
        result = results[-1]  # earlier queries only led up to it
        n, what = add_citation(run, result, 0, len(result.text)), "part of " * result.is_part + "the query's result"
        add_piece(run, f"\n\n{why}, so here is {what} [{n}]:\n\n{result.text}", "quoted")
        return End(text_of(PIECES.of(run)))
    found = await off_the_loop(find_in_thread, SearchScope.of(run), Question(run.task, run.history))
    await off_the_loop(quote_answer, run, found, MEMORY_QUOTES.of(run), why)
    return End(text_of(PIECES.of(run)))
