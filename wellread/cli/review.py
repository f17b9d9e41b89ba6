"""`review`."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from wellread.cli.documents import unsupported_view
from wellread.cli.evaluation import agent_loader, rule_cases_view, try_rule_on_cases
from wellread.cli.memory import (
    conflict_lines,
    decisions_view,
    entry_lines,
    evidence_lines,
    memory_view,
    open_memory,
    with_their_notices,
)
from wellread.cli.options import CliGroup, CommonFlags, combined, report, words_argument
from wellread.cli.terminal import (
    INDENT,
    Json,
    Lines,
    Prompter,
    count_of,
    discard_typeahead,
    display,
    login_name,
    note,
    note_all,
    output_diverted,
    progress_display,
    styled,
    wrapped,
)
from wellread.decoding import visible
from wellread.errors import WellreadError

if TYPE_CHECKING:
    from rich.text import Text

    from wellread.memory.api import Memory
    from wellread.memory.results import MemoryRecord

RECENT_QUESTIONS = 3


def _inherited(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    """Lets the flag stand before or after the action."""
    return context.parent.params.get(option.name) if value is None and context.parent else value


_review_options = combined(
    click.option("--user", metavar="NAME", callback=_inherited, help="Only proposals from this user."),
    click.option("--by", metavar="NAME", callback=_inherited, help="Who decides. Default: your login name."),
)
_id_argument = click.argument("id", help="The proposal's id.")
_note_option = click.option("--note", default="", show_default=False, help="A note for the audit log.")
_seen_option = click.option(
    "--seen", type=click.Choice(["proposed", "rejected", "revoked"]), help="The status you saw, to overrule a decision."
)


def _reviewer(by: str | None) -> str:
    return by or login_name() or "a reviewer"


@click.group(cls=CliGroup, invoke_without_command=True)
@_review_options
def review(flags: CommonFlags, user: str | None, by: str | None) -> None:
    """Approve or reject proposed rules.

    With no command, it steps through the proposals that wait. With --json, it lists them.
    """
    context = click.get_current_context()
    if context.invoked_subcommand:
        return
    if flags.json:
        context.invoke(list_proposals, flags, user=user, by=by)
    else:
        with open_memory(flags, user) as memory:
            _ReviewSession(flags, memory, _reviewer(by)).loop()


@review.command("list")
@_review_options
def list_proposals(flags: CommonFlags, user: str | None, by: str | None) -> int:
    """List the proposals that wait."""
    with open_memory(flags, user) as memory:
        return report(flags, with_their_notices("proposals", memory.review.waiting()), _proposals_view)


@review.command()
@_id_argument
@click.option("--scope", help="user, user:NAME, team, collection:NAME or agent:NAME. Default: as proposed.")
@_note_option
@_seen_option
@_review_options
def approve(
    flags: CommonFlags, id: str, scope: str | None, note: str, seen: str | None, user: str | None, by: str | None
) -> int:
    """Make a proposal active."""
    with open_memory(flags, user) as memory:
        approved = memory.review.approve(id, by=_reviewer(by), scope=scope, note=note, seen=seen or "proposed")
        return report(flags, asdict(approved), memory_view)


@review.command("scope")
@_id_argument
@click.argument("scope", help="user, user:NAME, team, collection:NAME or agent:NAME.")
@_note_option
@_review_options
def change_scope(flags: CommonFlags, id: str, scope: str, note: str, user: str | None, by: str | None) -> int:
    """Change whom an active rule applies to."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.review.change_scope(id, scope, by=_reviewer(by), note=note)), memory_view)


@review.command()
@_id_argument
@_note_option
@_review_options
def reject(flags: CommonFlags, id: str, note: str, user: str | None, by: str | None) -> int:
    """Turn a proposal down."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.review.reject(id, by=_reviewer(by), note=note)), memory_view)


@review.command()
@_id_argument
@_note_option
@_review_options
def revoke(flags: CommonFlags, id: str, note: str, user: str | None, by: str | None) -> int:
    """Withdraw an approval."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.review.revoke(id, by=_reviewer(by), note=note)), memory_view)


@review.command()
@_id_argument
@words_argument("text", "The new text.")
@_seen_option
@_review_options
def edit(flags: CommonFlags, id: str, text: str, seen: str | None, user: str | None, by: str | None) -> int:
    """Propose a new version."""
    with open_memory(flags, user) as memory:
        return report(flags, asdict(memory.review.edit(id, text, by=_reviewer(by), seen=seen)), memory_view)


@review.command("try")
@_id_argument
@click.option("-n", default=RECENT_QUESTIONS, metavar="N", help="How many recent questions to ask.")
@click.option("--question", multiple=True, help="Ask this in place of recent questions. Repeatable.")
@click.option("--no-cases", is_flag=True, help="Leave out the pinned cases.")
@_review_options
def try_rule(
    flags: CommonFlags, id: str, n: int, question: list[str], no_cases: bool, user: str | None, by: str | None
) -> int:
    """Run recent questions and the pinned cases with and without a rule, and change nothing."""
    with open_memory(flags, user) as memory:
        return _compare(flags, memory.why(id).memory, question, n, with_cases=not no_cases)


@review.command()
@click.option("-n", default=3, metavar="N", help="The most new rules for each user.")
@click.option("--no-cases", is_flag=True, help="Do not try the proposals on the pinned cases.")
@click.option("--user", metavar="NAME", callback=_inherited, help="Only this user's runs and rules.")
def suggest(flags: CommonFlags, n: int, no_cases: bool, user: str | None) -> int:
    """Have the model propose rules from what went wrong, and merge or retire active ones."""
    from wellread.evaluation.suggestions import suggest_rules

    with flags.open_library() as library, output_diverted(), progress_display("steps") as progress:
        agent_for = agent_loader(flags, library, None)
        done = suggest_rules(
            library, user=user, most=n, with_cases=not no_cases, agent_for=agent_for, progress=progress
        )
    return report(flags, asdict(done), _suggestions_view)


@review.command()
@_review_options
def log(flags: CommonFlags, user: str | None, by: str | None) -> int:
    """Print the audit log."""
    with open_memory(flags, user) as memory:
        return report(flags, {"decisions": [asdict(each) for each in memory.review.log()]}, _log_view)


def _compare(flags: CommonFlags, rule: "MemoryRecord", questions: Sequence[str], most: int, *, with_cases: bool) -> int:
    from wellread.assistant.trials import NothingToTry

    trials, nothing_asked = [], None
    with flags.open_library() as library:
        try:
            trials = [asdict(each) for each in library.try_rule(rule.id, questions=questions, most=most)]
        except NothingToTry as error:
            nothing_asked = error
        cases = try_rule_on_cases(flags, library, rule.id) if with_cases else None
    note_all(cases["notices"] if cases else ())
    if nothing_asked and not (cases and cases["trials"]):
        raise nothing_asked
    return report(flags, {"rule": asdict(rule), "trials": trials, "cases": cases}, _trials_view)


class _ReviewSession:
    def __init__(self, flags: CommonFlags, memory: "Memory", by: str) -> None:
        self._flags = flags
        self._memory = memory
        self._by = by
        self._prompter = Prompter()

    def loop(self) -> None:
        waiting = self._memory.review.waiting()
        note_all(with_their_notices("proposals", waiting).get("notices", ()))
        with suppress(EOFError):
            for number, each in enumerate(waiting, 1):
                self._decide(each.id, f"{number} of {len(waiting)}")
        left = len(self._memory.review.waiting())
        note(f"Still waiting: {left}." if left else "No proposal waits for review.")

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
                shown = name
                name = self._act(proposal)
            except WellreadError as error:
                note(str(error))

    def _show(self, proposal: "MemoryRecord", place: str) -> None:
        related = (
            []
            if proposal.form in ("erasure", "retirement")
            else [*filter(None, [proposal.replaces]), *proposal.conflicts]
        )
        others = []
        with open_memory(self._flags, None) as everyone:  # a team's rule may be another user's
            for name in related:
                with suppress(WellreadError):  # it has been forgotten
                    others.append(asdict(everyone.why(name).memory))
        display(_proposal_view(asdict(proposal), others, place))

    def _act(self, proposal: "MemoryRecord") -> str | None:
        """Asks for a decision. Returns the id to ask about next, or None if this proposal is settled."""
        from wellread.memory.procedures import SCOPES

        review, name = self._memory.review, proposal.id
        match self._prompter.choose(["approve", "edit", "reject", "skip", "try", "quit"]):
            case "approve":
                is_rule = proposal.form == "rule" and not proposal.retires  # a merge keeps its rules' scope
                scope = self._prompter.ask(f"Scope ({SCOPES}) [{proposal.scope}]: ").strip() if is_rule else ""
                decided = review.approve(name, by=self._by, scope=scope or None)
                done = {"erased": "Erased.", "applied": "Retired."}
                note(done.get(decided.status, f"Active for {decided.scope}."))
            case "reject":
                review.reject(name, by=self._by, note=self._prompter.ask("Why, for the audit log: "))
                note("Rejected.")
            case "edit":
                text = self._prompter.ask("New text: ").strip()
                return review.edit(name, text, by=self._by).id if text else name
            case "try":
                _compare(self._flags, proposal, [], RECENT_QUESTIONS, with_cases=True)
                return name
            case "quit":
                raise EOFError
            case None:
                return name
        return None


def _proposals_view(result: Json) -> Lines:
    if not result["proposals"]:
        yield styled("No proposal waits for review.")
    for each in result["proposals"]:
        yield from entry_lines(each)
        yield styled((wrapped(each["reason"], INDENT), "dim"))
        if each["retires"] or any(name.startswith("run:") for name in each["sources"]):
            yield from evidence_lines(each)
        yield from _trial_lines(each)
        yield from conflict_lines(each)


def _log_view(result: Json) -> Lines:
    if not result["decisions"]:
        yield from decisions_view(result)
    for each in result["decisions"]:
        yield from decisions_view({"decisions": [each]})
        yield styled(
            wrapped(visible(each["text"]), INDENT) if each["text"] else (f"{INDENT}Its words are erased.", "dim")
        )


def _suggestions_view(result: Json) -> Lines:
    yield from _proposals_view(result) if result["proposals"] else ()
    yield from (styled(("Problem: ", "red"), each) for each in result["problems"])
    if result["read"] or result["compared"]:
        read = f"{count_of(result['read'], 'mistake')} and compared {count_of(result['compared'], 'pair')} of rules"
        left_out = {"dropped": "dropped as unfounded", "repeated": "proposed before"}
        counts = "".join(f"; {result[name]:,} {label}" for name, label in left_out.items() if result[name])
        yield styled(f"The model read {read}: {count_of(len(result['proposals']), 'proposal')}{counts}.")
    elif not result["problems"]:
        yield styled("There is nothing new to learn from: no bad answer, failed run, correction or related rules.")
    if result["proposals"]:
        yield styled(("Nothing changes until you approve it: wellread review", "dim"))


def _trial_lines(proposal: Json) -> Lines:
    if trial := proposal["trial"]:
        effects = [f"{word} {' '.join(trial[word]) or 'none'}" for word in ("mends", "breaks")]
        unchecked = f" {trial['unchecked']:,} could not be checked." if trial["unchecked"] else ""
        told = f"Tried on {count_of(trial['cases'], 'pinned case')}: it {', and '.join(effects)}.{unchecked}"
        yield styled((wrapped(told, INDENT), "red" if trial["breaks"] else "green" if trial["mends"] else "dim"))


def _proposal_view(proposal: Json, others: list[Json], place: str) -> Lines:
    yield styled((f"\nProposal {place}, from {proposal['user']}", "bold"))
    yield from entry_lines(proposal)
    yield styled(("Reason: ", "bold"), proposal["reason"])
    yield styled(("Evidence:", "bold"))
    yield from evidence_lines(proposal)
    yield from _trial_lines(proposal)
    for other in others:
        relation = "Changes from" if other["id"] == proposal["replaces"] else "May conflict with"
        yield styled((f"{relation} {other['id']} ({other['status']}, {other['scope']}):", "bold"))
        yield _diff(visible(other["text"]).split(), visible(proposal["text"]).split())


def _diff(old: list[str], new: list[str]) -> "Text":
    parts: list[str | tuple[str, str]] = [INDENT]
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        before, after = " ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])
        if tag == "equal":
            parts.append(f"{before} ")
        if tag in ("delete", "replace"):
            parts.append((f"[-{before}-] ", "red"))
        if tag in ("insert", "replace"):
            parts.append((f"{{+{after}+}} ", "green"))
    return styled(*parts)


def _trials_view(result: Json) -> Lines:
    from rich.console import Console
    from rich.table import Table

    if result["trials"]:
        title = styled(visible(result["rule"]["text"]))
        table = Table("Question", "Without the rule", "With it", title=title, show_lines=True)
        for each in result["trials"]:
            sides = each["without_rule"], each["with_rule"]
            answers = (
                styled("\n").join(
                    [styled(side["answer"]), *unsupported_view(side["unsupported"]), *map(styled, side["notices"])]
                )
                for side in sides
            )
            table.add_row(styled(each["question"]), *answers)
        Console(highlight=False).print(table)  # unlike other lines, its cells must wrap
    return rule_cases_view(result["cases"]) if result["cases"] else ()
