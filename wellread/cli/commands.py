"""Each command: one call into the API, then its result as JSON or for a person."""

import signal
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

from wellread.cli.arguments import filter_flags, setting_flags
from wellread.cli.progress import progress_display
from wellread.cli.streams import Streamer, input_lines, note, print_json
from wellread.errors import UsageError
from wellread.library import Library
from wellread.paths import identify
from wellread.results import Answer, SearchResult
from wellread.retrieval.encoders import Embedder, Entailer, Reranker
from wellread.retrieval.encoders.cache import cache_folder
from wellread.retrieval.filters import Filter, tests_of
from wellread.retrieval.presets import PRESETS, chosen_models, on_this_machine
from wellread.settings import load_settings, positive_number


def run(arguments: Namespace) -> int:
    settings = setting_flags(arguments)
    if arguments.command == "fetch":
        return _fetch(arguments, settings)
    with Library(**settings) as library:
        return _COMMANDS[arguments.command](library, arguments)


def _print(arguments: Namespace, result: dict[str, Any], view: str | None = None) -> int:
    if "json" in arguments:
        print_json(result)
    else:
        from wellread.cli.views import show  # rich is imported only for people

        show(view or arguments.command, result)
    for notice in result.get("notices", []):
        note(f"Note: {notice}")
    return 1 if result.get("problems") else 0


def _ingest(library: Library, arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("allow_mass_delete", "allow_secrets", "local_only")}
    if arguments.watch:
        return _watch(library, arguments, options)
    with progress_display() as progress:
        report = library.ingest(*arguments.paths, **options, progress=progress, dry_run=arguments.dry_run)
    return _print(arguments, asdict(report), "dry run" if arguments.dry_run else None)


def _watch(library: Library, arguments: Namespace, options: dict[str, Any]) -> int:
    """A signal is how it ends, so that is no failure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress_display() as progress:
            reports = stack.enter_context(closing(library.watch(*arguments.paths, **options, progress=progress)))
            told = asdict(next(reports))
        _print(arguments, told)
        note("Watching for changes. Ctrl-C stops.")
        for report in map(asdict, reports):
            news = {
                name: [each for each in report[name] if each not in told[name]]
                for name in ("problems", "warnings", "secrets", "stored_secrets")
            }
            _print(arguments, report if "json" in arguments else report | news, "watch")
            told = report
    return 0


def _search(library: Library, arguments: Namespace) -> int:
    where, k = _filter(arguments), positive_number("-k", arguments.k)
    return _query(
        arguments,
        lambda query: library.search(query, k, mode=arguments.mode, where=where),
        lambda query: SearchResult(query=query, hits=[], unfinished=False, notices=[]),
    )


def _ask(library: Library, arguments: Namespace) -> int:
    ask = partial(library.ask, where=_filter(arguments), user=arguments.user, thread=arguments.thread)
    if load_settings(**setting_flags(arguments)).model and "json" not in arguments and arguments.query != ["-"]:
        with Streamer() as streamer:
            answer = ask(" ".join(arguments.query), on_text=streamer.write)
        return _print(arguments, asdict(answer) | {"answer": None})
    return _query(
        arguments,
        ask,
        lambda question: Answer(
            question=question, answer="", answered=False, citations=[], nearest=[], unfinished=False, notices=[]
        ),
    )


def _filter(arguments: Namespace) -> Filter:
    where = Filter(**filter_flags(arguments))
    tests_of(where)  # a wrong filter ends the command, and is not blamed on each line of input
    return where


Reply = TypeVar("Reply", SearchResult, Answer)


def _query(arguments: Namespace, reply_to: Callable[[str], Reply], nothing_for: Callable[[str], Reply]) -> int:
    if arguments.query != ["-"]:
        return _print(arguments, asdict(reply_to(" ".join(arguments.query))))
    status = 0
    for line in input_lines():
        try:
            print_json(asdict(reply_to(line)))
        except UsageError as error:  # each line gets its reply, so that a caller never falls out of step
            print_json(asdict(nothing_for(line)) | {"error": str(error)})
            status = 1 if line else status
    return status


def _show(library: Library, arguments: Namespace) -> int:
    passages = library.show(arguments.file)
    return _print(arguments, {"path": identify(arguments.file), "chunks": [asdict(passage) for passage in passages]})


def _remove(library: Library, arguments: Namespace) -> int:
    report = library.remove(*arguments.paths, undo=arguments.undo, purge=arguments.purge)
    for notice in report.purged.notices if report.purged else ():
        note(f"Note: {notice}")
    return _print(arguments, asdict(report))


def _mark(library: Library, arguments: Namespace) -> int:
    name = load_settings(**setting_flags(arguments)).collection
    library.status(collection=name)  # a misspelt name must not pass for a protected collection
    library.mark(local_only=arguments.local_only, trusted=arguments.trusted)
    (marked,) = library.status(collection=name).collections
    return _print(arguments, {"collection": name, "local_only": marked.local_only, "trusted": marked.trusted})


def _status(library: Library, arguments: Namespace) -> int:
    return _print(arguments, asdict(library.status(collection=vars(arguments).get("collection"))))


def _reindex(library: Library, arguments: Namespace) -> int:
    with progress_display() as progress:
        report = library.reindex(progress=progress)
    return _print(arguments, asdict(report))


def _fetch(arguments: Namespace, flags: dict[str, Any]) -> int:
    settings = load_settings(**flags)
    models = chosen_models(settings)
    Embedder(on_this_machine(models).embedder, settings)
    Reranker(models.reranker, settings.device)
    if entailer := PRESETS[models.preset].entailer:
        Entailer(entailer, settings.device).load()
    return _print(arguments, asdict(models) | {"entailer": entailer, "model_cache": str(cache_folder())})


_COMMANDS = {
    "ingest": _ingest,
    "search": _search,
    "ask": _ask,
    "show": _show,
    "remove": _remove,
    "mark": _mark,
    "status": _status,
    "reindex": _reindex,
}
