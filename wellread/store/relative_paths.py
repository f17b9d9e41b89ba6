"""`RelativePaths`: a document's path from the folder that was ingested. The folders above that say nothing of it."""

import os
from collections import defaultdict
from functools import lru_cache

import sqlalchemy as sa

from wellread.decoding import clean
from wellread.paths import ATTACHED, TEXT_PREFIX, Subtrees, as_prefix
from wellread.store.tables import roots


class RelativePaths:
    def __init__(self, paths_and_links: frozenset[tuple[str, str]]) -> None:
        self._links = {path: link for path, link in sorted(paths_and_links, key=lambda each: each[1]) if link}
        self._targets = Subtrees(self._links)
        self._tops = Subtrees(named := {path for path, link in paths_and_links if not link})
        self._named, alike = named, defaultdict(list)
        for top in named:
            if len(self._tops.covering(top)) == 1:
                alike[os.path.basename(top)].append(top)
        self._prefixes = dict[str, str]()  # for each ingested path, what can go without making it like another
        for group in alike.values():
            self._prefixes |= dict.fromkeys(group, os.path.commonpath([os.path.dirname(top) for top in group]))
        self._only_folder = as_prefix(*self._prefixes) if len(self._prefixes) == 1 else ""
        self._covering = lru_cache(maxsize=4096)(self._tops.covering)

    def name(self, path: str) -> str:
        """With several ingested folders, it begins with the folder's name."""
        if self._only_folder and path.startswith(self._only_folder):  # most collections, and far sooner
            return clean(path.removeprefix(self._only_folder).replace(os.sep, "/"))
        if path.startswith(ATTACHED):
            return f"attached/{path.rpartition('/')[2]}"
        path = self.linked(path)
        if top := self._top_of(path):
            path = path.removeprefix(top if len(self._prefixes) == 1 and top != path else self._prefixes[top])
            path = path.lstrip(os.sep)
        return clean(path.removeprefix(TEXT_PREFIX).replace(os.sep, "/"))

    def folders(self, path: str) -> tuple[str, ...]:
        """Those of its `name`."""
        is_rooted = path.startswith((self._only_folder or TEXT_PREFIX, TEXT_PREFIX)) or self._top_of(self.linked(path))
        return tuple(self.name(path).split("/")[:-1]) if is_rooted else ()

    def folders_below_root(self, path: str) -> tuple[str, ...]:
        """These stay the same when another folder is ingested, so an index can hold them."""
        linked = self.linked(path)
        top = self._top_of(linked)
        return tuple(clean(linked.removeprefix(top).lstrip(os.sep)).split(os.sep)[:-1]) if top else self.folders(path)

    def linked(self, path: str) -> str:
        """By way of the symlink through which it was found."""
        target = next(iter(self._targets.covering(path)), None) if self._links else None
        return self._links[target] + path.removeprefix(target) if target and not self._top_of(path) else path

    def _top_of(self, path: str) -> str | None:
        covering = self._covering(os.path.dirname(path)) if self._named else None
        return covering[-1] if covering else path if path in self._named else None


_ROOTS = sa.select(roots.c.path, roots.c.link).where(roots.c.collection_id == sa.bindparam("id"))
_of_roots = lru_cache(maxsize=32)(RelativePaths)


def of_collection(connection: sa.Connection, collection_id: int) -> RelativePaths:
    rows = connection.execute(_ROOTS, {"id": collection_id})
    return _of_roots(frozenset((path, link) for path, link in rows))
