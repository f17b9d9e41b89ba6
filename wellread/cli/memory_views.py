"""Memories and proposals, for a person. They are drawn from the JSON form, so the two cannot disagree."""

import datetime
import difflib
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wellread.cli.typesetting import INDENT, count_of, display, styled, wrapped
from wellread.decoding import visible

Json = dict[str, Any]
PREVIEW_CHARACTERS = 320
NEWEST_EPISODIC = 10  # in a list of all kinds
MOST_PROBLEMS = 50
_COLOURS = {"active": "green", "proposed": "yellow", "rejected": "red", "revoked": "red"}


def show(view: str, result: Json) -> None:
    if view == "trials":
        from wellread.cli.eval_views import cases_tried

        if result["trials"]:
            Console(highlight=False).print(_trials(result))
        display(cases_tried(result["cases"]) if result["cases"] else ())
    else:
        display(_VIEWS[view](result))


def _when(at: str) -> str:
    return f"{datetime.datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}"


def _preview(text: str, most: int = PREVIEW_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _entry(memory: Json, *, whole: bool = False) -> Iterator[Text]:
    is_reviewed = memory["reason"] is not None
    details = [
        memory["form"],
        memory["scope"] if is_reviewed else memory["subject"],
        _when(memory["since"] or memory["recorded"]),
    ]
    details += [f"until {_when(end)}" for end in [memory["until"] or memory["expires"]] if end]
    details += [f"thread {memory['thread']}"] * bool(memory["thread"]) + ["read untrusted text"] * memory["untrusted"]
    status = (f"  {memory['status']}", _COLOURS.get(memory["status"], "yellow"))
    is_plain = memory["status"] == "active" and not is_reviewed
    yield styled((memory["id"], "cyan"), "" if is_plain else status, (f"  {', '.join(details)}", "dim"))
    # Nothing of a rule is shortened or hidden: this is what a person approves.
    yield styled(
        wrapped(
            visible(memory["text"]) if is_reviewed else memory["text"] if whole else _preview(memory["text"]), INDENT
        )
    )


def _memory(memory: Json) -> Iterator[Text]:
    yield from _entry(memory, whole=True)
    yield from _conflicts(memory)
    if memory["status"] == "proposed":
        yield styled((f"It has no effect until it is approved: wellread review approve {memory['id']}", "dim"))


def _conflicts(memory: Json) -> Iterator[Text]:
    if memory["conflicts"]:
        yield styled((f"{INDENT}It may conflict with: {' '.join(memory['conflicts'])}", "yellow"))


def _list(result: Json) -> Iterator[Text]:
    if not result["memories"]:
        yield styled("There are no such memories.")
    for memory in result["memories"]:
        yield from _entry(memory)


def _overview(result: Json) -> Iterator[Text]:
    episodic = [each for each in result["memories"] if each["kind"] == "episodic"]
    yield from _list(
        {"memories": episodic[-NEWEST_EPISODIC:] + [each for each in result["memories"] if each["kind"] != "episodic"]}
    )
    if len(episodic) > NEWEST_EPISODIC:
        yield styled(
            (f"…and {len(episodic) - NEWEST_EPISODIC:,} older episodic ones, which --kind episodic lists.", "dim")
        )


def _search(result: Json) -> Iterator[Text]:
    if not result["hits"]:
        yield styled("Nothing was found.")
    for hit in result["hits"]:
        yield from _entry(hit)
        for near in hit["neighbours"]:
            words = _preview(" ".join(near["text"].split()), 120)
            yield styled((wrapped(f"beside it, {near['subject']}: {words}", INDENT), "dim"))


def _evidence(memory: Json) -> Iterator[Text]:
    for each in memory["evidence"]:
        source = f"message {each['message']}" if each["message"] else "added by hand"
        yield styled(wrapped(f"“{each['quote']}” ({source}, {_when(each['at'])})", INDENT))


def _why(result: Json) -> Iterator[Text]:
    memory = result["memory"]
    yield from _entry(memory, whole=True)
    sections = {
        "Reason": [styled(wrapped(memory["reason"], INDENT))] if memory["reason"] else [],
        "Evidence": list(_evidence(memory)),
        "History": [line for each in result["history"] for line in _entry(each)] if len(result["history"]) > 1 else [],
        "Derived from it": [line for each in result["derived"] for line in _entry(each)],
        "Decisions": list(_log(result)) if result["decisions"] else [],
        "Used by": [styled(f"{INDENT}run {each['run']}, {_when(each['at'])}") for each in result["uses"]],
    }
    for title, lines in sections.items():
        yield from [styled((f"\n{title}", "bold")), *lines] if lines else ()


def _proposals(result: Json) -> Iterator[Text]:
    if not result["proposals"]:
        yield styled("No proposal waits for review.")
    for each in result["proposals"]:
        yield from _entry(each)
        yield styled((wrapped(each["reason"], INDENT), "dim"))
        yield from _conflicts(each)


def _proposal(result: Json) -> Iterator[Text]:
    proposal = result["proposal"]
    yield styled((f"\nProposal {result['place']}, from {proposal['user']}", "bold"))
    yield from _entry(proposal)
    yield styled(("Reason: ", "bold"), proposal["reason"])
    yield styled(("Evidence:", "bold"))
    yield from _evidence(proposal)
    for other in result["others"]:
        relation = "Changes from" if other["id"] == proposal["replaces"] else "May conflict with"
        yield styled((f"{relation} {other['id']} ({other['status']}, {other['scope']}):", "bold"))
        yield _diff(visible(other["text"]).split(), visible(proposal["text"]).split())


def _diff(old: list[str], new: list[str]) -> Text:
    parts: list[str | tuple[str, str]] = [INDENT]
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        gone, come = " ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])
        changed = [(f"[-{gone}-] ", "red")] * bool(gone) + [(f"{{+{come}+}} ", "green")] * bool(come)
        parts += [f"{gone} "] if tag == "equal" else changed
    return styled(*parts)


def _log(result: Json) -> Iterator[Text]:
    if not result["decisions"]:
        yield styled("Nothing has been decided.")
    for each in result["decisions"]:
        what = f"  {each['action']} by {each['by']}, for {each['scope']}. {each['note']}".rstrip()
        yield styled((f"{_when(each['at'])}  ", "dim"), (each["proposal"], "cyan"), what)


def _trials(result: Json) -> Table:
    table = Table(
        "Question", "Without the rule", "With it", title=styled(visible(result["rule"]["text"])), show_lines=True
    )
    for each in result["trials"]:
        answers = ("\n".join([each[side]["answer"], *each[side]["notices"]]) for side in ("without_rule", "with_rule"))
        table.add_row(styled(each["question"]), *map(styled, answers))
    return table


def receipt_lines(receipt: Json) -> Iterator[Text]:
    def listed(name: str, label: str, remark: str = "") -> Iterator[Text]:
        ids, texts = receipt[name], receipt["texts"]
        if any(each in texts for each in ids):
            yield styled(f"{INDENT}{count_of(len(ids), label)}{remark}:")
            yield from (styled(wrapped(f"{each}  {visible(texts.get(each, ''))}", 2 * INDENT)) for each in ids)
        elif ids:
            shown = " ".join(ids) if receipt["dry_run"] else _preview(" ".join(ids))
            yield styled(wrapped(f"{count_of(len(ids), label)}{remark}: {shown}", INDENT))

    yield styled(("Would be erased (nothing has changed)" if receipt["dry_run"] else "Erased", "bold"))
    yield from listed("facts", "fact")
    yield from listed("messages", "message")
    yield from listed("shortened", "message", " in part")
    yield from listed("episodes", "episode")
    yield from listed("proposals", "proposal")
    yield from listed("runs", "run log", ", where they have the words")
    yield from listed("prompts", "run log", ", only where it was recalled")
    yield from listed("cases", "evaluation case")
    yield styled(f"{INDENT}Vectors of memories: {receipt['vectors']:,}. Cached replies: {receipt['cached_replies']:,}.")
    for name, label, heading in (
        ("restored", "older fact", "Current again"),
        ("referred", "proposal", "Kept until a reviewer decides"),
    ):
        if receipt[name]:
            yield styled((heading, "bold"))
            yield from listed(name, label)
    if receipt["places"]:
        yield styled(("Rewritten, so that no deleted byte stays", "bold"))
        yield from (styled(INDENT + place) for place in receipt["places"])


def _import(report: Json) -> Iterator[Text]:
    problems = report["problems"]
    yield from (styled((f"Line {each['line']}: ", "red"), each["reason"]) for each in problems[:MOST_PROBLEMS])
    if len(problems) > MOST_PROBLEMS:
        yield styled((f"…and {len(problems) - MOST_PROBLEMS:,} more, which --json lists.", "red"))
    counts = [f"{report['imported']:,} imported", f"{report['unchanged']:,} unchanged"]
    counts += [f"{report['forgotten']:,} left out as forgotten"] * bool(report["forgotten"])
    counts += [f"{report['redacted']:,} with a secret redacted"] * bool(report["redacted"])
    yield styled(("Lines: ", "bold"), ", ".join(counts + [count_of(len(problems), "problem")] * bool(problems)))
    yield styled(("New: ", "bold"), f"{count_of(report['facts'], 'fact')}, {count_of(report['proposals'], 'proposal')}")


def _extract(report: Json) -> Iterator[Text]:
    yield from (styled(("Problem: ", "red"), each) for each in report["problems"])
    found = f"{count_of(report['facts'], 'new fact')} and {count_of(report['proposals'], 'proposal')}"
    yield styled(f"Read {count_of(report['read'], 'message')}: {found}; {report['dropped']:,} dropped as unfounded.")
    if report["waiting"]:
        yield styled(f"Still waiting: {report['waiting']:,}.")


_VIEWS: dict[str, Callable[[Json], Iterator[Text]]] = {
    "memory": _memory,
    "list": _list,
    "overview": _overview,
    "search": _search,
    "why": _why,
    "proposals": _proposals,
    "proposal": _proposal,
    "log": _log,
    "receipt": receipt_lines,
    "import": _import,
    "extract": _extract,
    "export": lambda result: iter([styled(f"Wrote {count_of(result['lines'], 'line')} to ", (result["path"], "cyan"))]),
    "reindex": lambda result: iter([styled(f"The index is rebuilt. Newly embedded: {result['embedded']:,}.")]),
}
