"""Narrowing a search to some documents, before anything is ranked."""

import datetime
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from pathlib import PurePath
from typing import Any

from wellread.errors import UsageError
from wellread.paths import TEXT_PREFIX, Subtrees, identify
from wellread.retrieval.analyzer import fold
from wellread.store.collections import Root
from wellread.store.documents import DocumentRow
from wellread.typecheck import typechecked

_KINDS = {"code": ("json", "xml"), "text": ("csv", "rst", "subtitles")}  # these types take in other readers' files


@typechecked
@dataclass(frozen=True, kw_only=True)
class Filter:
    """A document must meet every field that is set: any of the paths, any of the types, and all of the tags."""

    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None  # a file, a folder or a glob
    type: str | Sequence[str] | None = None  # an extension, or a reader's name such as "code"
    tag: str | Sequence[str] | None = None
    since: datetime.date | str | None = None  # both days are included
    until: datetime.date | str | None = None
    attached: str | None = None  # the folder of one conversation's attachments, which no search finds otherwise


@dataclass(frozen=True)
class Predicate:
    fields: tuple[str, ...]  # of a document, whose values `test` takes. A large collection is read for these alone
    test: Callable[..., bool]


def predicates_of(where: Filter) -> list[Predicate]:
    return list(_tests(where))


def passing(columns: Mapping[str, Sequence[Any]], roots: Iterable[Root], tests: Sequence[Predicate]) -> set[int]:
    """The ids of those that pass, by their real path or by the symlink through which they were found."""
    links = defaultdict(list)
    for root in roots:
        if root.link:
            links[root.path].append(root.link)
    targets = Subtrees(links)
    linked = [
        (at, link + path.removeprefix(target))
        for at, path in enumerate(columns["path"] if links else ())
        for target in targets.covering(path)
        for link in links[target]
    ]
    values = {name: [*each, *(each[at] for at, _ in linked)] for name, each in columns.items()}
    values["path"] = [*columns["path"], *(path for _, path in linked)]
    verdicts = (map(each.test, *(values[name] for name in each.fields)) for each in tests)
    return set(compress(values["id"], map(all, zip(repeat(True), *verdicts))))


def fields_for(tests: Iterable[Predicate]) -> list[str]:
    return ["id", "path", *(name for each in tests for name in each.fields)]


def _tests(where: Filter) -> Iterator[Predicate]:
    if paths := [_path_test(pattern) for pattern in _each(where.path)]:
        yield Predicate(("path",), lambda path: any(test(path) for test in paths))
    if types := {name.lower().strip(". ") for names in _each(where.type) for name in names.split(",")}:
        types |= {kind for name in types for kind in _KINDS.get(name, ())}
        yield Predicate(
            ("path", "reader"), lambda path, reader: reader in types or os.path.splitext(path)[1][1:].lower() in types
        )
    if tags := {_tag_key(tag) for tag in _each(where.tag)}:
        yield Predicate(("tags",), lambda own: tags <= set(map(_tag_key, own)))
    if where.since is not None or where.until is not None:
        first = datetime.date.min if where.since is None else _day(where.since)
        last = datetime.date.max if where.until is None else _day(where.until)
        if first > last:
            raise UsageError(f"The dates run backwards: since {first}, until {last}. Swap them.")
        yield Predicate(("date", "modified"), lambda date, modified: first <= (date or _day_at(modified)) <= last)


def _each(values: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values or ())]


def _tag_key(tag: str) -> str:
    return fold(tag.strip().lstrip("#"))


def _day(value: datetime.date | str) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise UsageError(f"{value!r} is not a date. Write it as YYYY-MM-DD.") from None


def date_of(document: DocumentRow) -> datetime.date:
    return document.date or _day_at(document.modified)


def _day_at(modified: float | None) -> datetime.date:
    try:
        return datetime.date.fromtimestamp(modified or 0)
    except (OverflowError, OSError, ValueError):
        return datetime.date.min  # a file's clock can hold what no calendar does


def _path_test(pattern: str) -> Callable[[str], bool]:
    """The pattern as a plain path, or as a glob. A relative glob may match at any depth."""
    from pathspec import GitIgnoreSpec

    literal = Subtrees([top := identify(pattern)])
    is_text = pattern.startswith(TEXT_PREFIX)  # which names no file of the disk
    anchored = os.path.isabs(pattern) or (is_text and "/" in pattern) or re.match(r"~|\.\.?([/\\]|$)", pattern)
    glob = "/" + _comparable(top) if anchored else "**/" + _comparable(pattern)
    try:
        spec = GitIgnoreSpec.from_lines([glob, glob.replace("[", r"\[")])  # a name may have brackets
    except (ValueError, re.error) as error:
        raise UsageError(f"{pattern!r} is not a valid glob ({error}). An example: 'reports/**/*.pdf'.") from error

    def test(path: str) -> bool:
        if path.startswith(TEXT_PREFIX):
            return path in literal or spec.match_file(_comparable(path))
        # A stored file's path needs no tidying, which would take most of the time.
        is_match = not is_text and spec.match_file(unicodedata.normalize("NFC", path))
        return is_match or (path.startswith(top) and path in literal)

    return test


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", PurePath(path.removeprefix(TEXT_PREFIX)).as_posix().lstrip("/"))
