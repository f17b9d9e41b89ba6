"""`review`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from wellread.assistant.trials import NothingToTry
from wellread.cli.arguments import setting_flags
from wellread.cli.chat import discard_typeahead, readers
from wellread.cli.memory_commands import Json, opened, report
from wellread.cli.run_commands import person
from wellread.cli.streams import note
from wellread.errors import WellreadError
from wellread.memory.api import Memory
from wellread.memory.procedures import SCOPES
from wellread.memory.results import MemoryRecord

CHOICES = ("approve", "edit", "reject", "skip", "try", "quit")


def run(arguments: Namespace) -> int:
    with opened(arguments) as memory:
        review, by = memory.review, vars(arguments).get("by") or person() or "a reviewer"
        match arguments.action:
            case None if "json" not in arguments:
                return _Stepper(memory, arguments, by).go()
            case None | "list":
                return report(arguments, "proposals", {"proposals": [asdict(each) for each in review.waiting()]})
            case "log":
                return report(arguments, "log", {"decisions": [asdict(each) for each in review.log()]})
            case "try":
                return report(
                    arguments,
                    "trials",
                    _tried(arguments, memory.why(arguments.id).memory, arguments.question, arguments.n),
                )
            case "approve":
                seen = arguments.seen or "proposed"
                decided = review.approve(arguments.id, by=by, scope=arguments.scope, note=arguments.note, seen=seen)
            case "edit":
                decided = review.edit(arguments.id, " ".join(arguments.text), by=by, seen=arguments.seen)
            case _:
                decided = getattr(review, arguments.action)(arguments.id, by=by, note=arguments.note)
        return report(arguments, "memory", asdict(decided))


def _tried(arguments: Namespace, rule: MemoryRecord, questions: Sequence[str], most: int) -> Json:
    from wellread.cli.eval_commands import tried_on_cases
    from wellread.library import Library

    with Library(**setting_flags(arguments)) as library:
        try:
            trials, nothing_asked = library.try_rule(rule.id, questions=questions, most=most), None
        except NothingToTry as error:
            trials, nothing_asked = [], error
        cases = None if vars(arguments).get("no_cases") else tried_on_cases(library, arguments, rule.id)
    for notice in cases.notices if cases else ():
        note(f"Note: {notice}")
    if nothing_asked and not (cases and cases.trials):
        raise nothing_asked
    return {"rule": asdict(rule), "trials": [asdict(each) for each in trials], "cases": cases and asdict(cases)}


class _Stepper:
    def __init__(self, memory: Memory, arguments: Namespace, by: str) -> None:
        self._memory, self._arguments, self._by = memory, arguments, by
        self._read = readers([])[1]

    def go(self) -> int:
        waiting = self._memory.review.waiting()
        with suppress(EOFError):
            for number, each in enumerate(waiting, 1):
                self._decide(each.id, f"{number} of {len(waiting)}")
        left = len(self._memory.review.waiting())
        note(f"Still waiting: {left}." if left else "No proposal waits for review.")
        return 0

    def _decide(self, name: str | None, place: str) -> None:
        """An edit gives a new version, which is then shown in the old one's place."""
        shown = None
        while name:
            try:
                if not (proposal := next((each for each in self._memory.review.waiting() if each.id == name), None)):
                    return  # someone else has decided
                if shown != name:
                    self._show(proposal, place)
                    discard_typeahead()
                shown, name = name, self._act(proposal)
            except WellreadError as error:
                note(str(error))

    def _show(self, proposal: MemoryRecord, place: str) -> None:
        related = [] if proposal.form == "erasure" else [*filter(None, [proposal.replaces]), *proposal.conflicts]
        others = []
        with opened(Namespace(**vars(self._arguments) | {"user": None})) as everyone:  # a team's rule may be another's
            for name in related:
                with suppress(WellreadError):  # it has been forgotten
                    others.append(asdict(everyone.why(name).memory))
        report(self._arguments, "proposal", {"proposal": asdict(proposal), "others": others, "place": place})

    def _act(self, proposal: MemoryRecord) -> str | None:
        """Gives the id to ask about next, if it is not done with."""
        review, name = self._memory.review, proposal.id
        typed = self._read(f"{', '.join(CHOICES[:-1])} or {CHOICES[-1]}: ").strip().lower()
        match next((each for each in CHOICES if typed and each.startswith(typed)), None):
            case "approve":
                is_rule = proposal.form == "rule"
                scope = self._read(f"Scope ({SCOPES}) [{proposal.scope}]: ").strip() if is_rule else ""
                decided = review.approve(name, by=self._by, scope=scope or None)
                note("Erased." if decided.form == "erasure" else f"Active for {decided.scope}.")
            case "reject":
                review.reject(name, by=self._by, note=self._read("Why, for the audit log: "))
                note("Rejected.")
            case "edit":
                text = self._read("New text: ").strip()
                return review.edit(name, text, by=self._by).id if text else name
            case "try":
                report(self._arguments, "trials", _tried(self._arguments, proposal, [], 3))
                return name
            case "quit":
                raise EOFError
            case None:
                return name
        return None
