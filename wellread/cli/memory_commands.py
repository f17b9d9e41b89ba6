"""`memory`."""

import json
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from wellread.cli.arguments import setting_flags
from wellread.cli.progress import progress_display
from wellread.cli.run_commands import person
from wellread.cli.streams import input_lines, note, print_json
from wellread.errors import UsageError, WellreadError
from wellread.memory.api import Memory
from wellread.memory.transfer import moment

Json = dict[str, Any]


def run(arguments: Namespace) -> int:
    with opened(arguments) as memory:
        return _ACTIONS[arguments.action](memory, arguments)


def opened(arguments: Namespace) -> Memory:
    flags = {name: value for name, value in setting_flags(arguments).items() if name != "collection"}
    return Memory(**flags, user=vars(arguments).get("user"))


def report(arguments: Namespace, view: str, result: Json) -> int:
    if "json" in arguments:
        print_json(result)
    else:
        from wellread.cli.memory_views import show  # rich is imported only for people

        show(view, result)
    for notice in result.get("notices", []):
        note(f"Note: {notice}")
    return 1 if result.get("problems") else 0


def _search(memory: Memory, arguments: Namespace) -> int:
    def hits(query: str) -> Json:
        found = memory.search(query, arguments.k, kind=arguments.kind, as_of=arguments.as_of, mode=arguments.mode)
        return {"query": query, "hits": [asdict(each) for each in found]}

    if arguments.query != ["-"]:
        return report(arguments, "search", hits(" ".join(arguments.query)))
    status = 0
    for line in input_lines():
        try:
            print_json(hits(line))
        except UsageError as error:  # each line gets its reply, so that a caller never falls out of step
            print_json({"query": line, "hits": [], "error": str(error)})
            status = 1 if line else status
    return status


def _list(memory: Memory, arguments: Namespace) -> int:
    found = memory.list(kind=arguments.kind, all=arguments.all, as_of=arguments.as_of)
    return report(arguments, "list" if arguments.kind else "overview", {"memories": [asdict(each) for each in found]})


def _add(memory: Memory, arguments: Namespace) -> int:
    added = memory.add(" ".join(arguments.text), arguments.kind, team=arguments.team, expires=arguments.expires)
    return report(arguments, "memory", asdict(added))


def _correct(memory: Memory, arguments: Namespace) -> int:
    if not arguments.text and not arguments.expires:
        raise UsageError("Give the fact's new text, or --expires.")
    expires = None if arguments.expires == "never" else arguments.expires
    if expires:
        moment("--expires", expires)  # before the text is changed
    name = memory.correct(arguments.id, " ".join(arguments.text)).id if arguments.text else arguments.id
    return report(
        arguments, "memory", asdict(memory.expire(name, expires) if arguments.expires else memory.why(name).memory)
    )


def _forget(memory: Memory, arguments: Namespace) -> int:
    if arguments.all == bool(arguments.ids):
        raise UsageError("Give either ids, which `wellread memory list` shows, or --all --yes.")
    user, by = arguments.user or "default", person() or "the user"
    if arguments.all and not (arguments.yes or arguments.dry_run):
        raise UsageError(
            f"This erases every memory, proposal and run of {user}, for good. Add --yes to go on, or --dry-run to see."
        )
    forget = partial(memory.forget_user, user) if arguments.all else partial(memory.forget, *arguments.ids)
    receipt = forget(by=by, dry_run=arguments.dry_run)
    return report(arguments, "receipt", asdict(receipt))


def _import(memory: Memory, arguments: Namespace) -> int:
    with progress_display("messages") as progress:
        done = memory.import_file(arguments.file, extract=not arguments.no_extract, progress=progress)
    if done.queued:
        done.notices.append(
            f"The model has {done.queued:,} messages to read, one call each. `wellread memory extract` does it now."
        )
    return report(arguments, "import", asdict(done))


def _export(memory: Memory, arguments: Namespace) -> int:
    lines = memory.export()
    if arguments.file in (None, "-"):
        for each in [lines] if "json" in arguments else lines:
            print_json(each)
        return 0
    target = os.path.realpath(arguments.file)
    try:
        with tempfile.TemporaryDirectory(
            dir=os.path.dirname(target)
        ) as folder:  # so that no failure costs an old export
            draft = os.path.join(folder, "export")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="utf-8") as file:
                file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in lines)
            os.replace(draft, target)
    except OSError as error:
        raise WellreadError(f"{arguments.file} cannot be written: {error.strerror}. Name another file.") from error
    return report(arguments, "export", {"path": target, "lines": len(lines)})


_ACTIONS: dict[str, Callable[[Memory, Namespace], int]] = {
    "search": _search,
    "list": _list,
    "add": _add,
    "correct": _correct,
    "why": lambda memory, arguments: report(arguments, "why", asdict(memory.why(arguments.id))),
    "forget": _forget,
    "import": _import,
    "export": _export,
    "extract": lambda memory, arguments: report(arguments, "extract", asdict(memory.extract())),
    "reindex": lambda memory, arguments: report(arguments, "reindex", {"embedded": memory.reindex()}),
}
