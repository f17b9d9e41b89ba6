"""Narrowing a search to some documents, before anything is ranked."""

import datetime
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from wellread.errors import UsageError
from wellread.paths import TEXT_PREFIX, Subtrees, identify
from wellread.retrieval.analyzer import fold
from wellread.store.collections import Root
from wellread.store.documents import DocumentRow
from wellread.typecheck import typechecked

Predicate = Callable[[DocumentRow], bool]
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


def predicates_of(where: Filter) -> list[Predicate]:
    return list(_tests(where))


def passing(documents: Iterable[DocumentRow], roots: Iterable[Root], tests: Sequence[Predicate]) -> set[int]:
    """The ids of those that pass, by their real path or by the symlink through which they were found."""
    links = defaultdict(list)
    for root in roots:
        if root.link:
            links[root.path].append(root.link)
    targets = Subtrees(links)

    def under_each_path(document: DocumentRow) -> Iterator[DocumentRow]:
        yield document
        for target in targets.covering(document.path):
            yield from (replace(document, path=link + document.path.removeprefix(target)) for link in links[target])

    return {
        each.id for document in documents for each in under_each_path(document) if all(test(each) for test in tests)
    }


def _tests(where: Filter) -> Iterator[Predicate]:
    if paths := [_path_test(pattern) for pattern in _each(where.path)]:
        yield lambda document: any(test(document.path) for test in paths)
    if types := {name.lower().strip(". ") for names in _each(where.type) for name in names.split(",")}:
        types |= {kind for name in types for kind in _KINDS.get(name, ())}
        yield lambda document: document.reader in types or os.path.splitext(document.path)[1][1:].lower() in types
    if tags := {_tag_key(tag) for tag in _each(where.tag)}:
        yield lambda document: tags <= set(map(_tag_key, document.tags))
    if where.since is not None or where.until is not None:
        first = datetime.date.min if where.since is None else _day(where.since)
        last = datetime.date.max if where.until is None else _day(where.until)
        if first > last:
            raise UsageError(f"The dates run backwards: since {first}, until {last}. Swap them.")
        yield lambda document: first <= date_of(document) <= last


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
    if document.date:
        return document.date
    try:
        return datetime.date.fromtimestamp(document.modified or 0)
    except (OverflowError, OSError, ValueError):
        return datetime.date.min  # a file's clock can hold what no calendar does


def _path_test(pattern: str) -> Callable[[str], bool]:
    """The pattern as a plain path, or as a glob. A relative glob may match at any depth."""
    from pathspec import GitIgnoreSpec

    literal = Subtrees([identify(pattern)])
    is_text = pattern.startswith(TEXT_PREFIX)  # which names no file of the disk
    anchored = os.path.isabs(pattern) or (is_text and "/" in pattern) or re.match(r"~|\.\.?([/\\]|$)", pattern)
    glob = "/" + _comparable(identify(pattern)) if anchored else "**/" + _comparable(pattern)
    try:
        spec = GitIgnoreSpec.from_lines([glob])
    except (ValueError, re.error) as error:
        raise UsageError(f"{pattern!r} is not a valid glob ({error}). An example: 'reports/**/*.pdf'.") from error
    return lambda path: (
        path in literal or ((path.startswith(TEXT_PREFIX) or not is_text) and spec.match_file(_comparable(path)))
    )


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", PurePath(path.removeprefix(TEXT_PREFIX)).as_posix().lstrip("/"))
