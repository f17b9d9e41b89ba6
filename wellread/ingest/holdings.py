"""What the record knows of a collection's files, which a walk starts from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from wellread.ingest import screening, walk
from wellread.ingest.walk import Survey
from wellread.ingest.workbench import Workbench
from wellread.paths import Subtrees
from wellread.retrieval.encoders.cache import cache_folder
from wellread.store import collections, documents
from wellread.store.collections import Collection, Root
from wellread.store.documents import DocumentRow


@dataclass(frozen=True)
class Holdings:
    own_folders: set[str]
    collection: Collection | None = None
    roots: set[Root] = field(default_factory=set)
    removals: set[str] = field(default_factory=set)
    stored: dict[str, DocumentRow] = field(default_factory=dict)

    @classmethod
    def of(cls, bench: Workbench, name: str, *, with_documents: bool = True) -> Self:
        own_folders = {str(bench.database.home), os.path.realpath(cache_folder())}
        with bench.database.reading() as connection:
            if not (collection := collections.find(connection, name)):
                return cls(own_folders)
            stored = {each.path: each for each in documents.every(connection, collection)} if with_documents else {}
            roots, removals = (
                collections.roots_of(connection, collection),
                collections.removals_of(connection, collection),
            )
        return cls(own_folders, collection, roots, removals, stored)

    @property
    def named(self) -> list[str]:
        return [root.path for root in self.roots if not root.link]

    @property
    def removed(self) -> Subtrees:
        return Subtrees(self.removals)

    def survey(self, paths: Sequence[str], *, allow_secrets: bool = False) -> Survey:
        """With no paths, of all that were ingested before."""
        survey = walk.survey(paths or self.named, self.roots, self.removed, self.own_folders)
        asked = Subtrees(map(os.path.realpath, paths if allow_secrets else ()))
        for path, found in survey.files.items():
            if path in asked or screening.is_allowed(self.stored.get(path)):
                survey.files[path] = replace(found, allows_secrets=True)
        return survey
