"""The embedded index's words: BM25 over the analyzer's terms, by tantivy."""

import hashlib
import json
import math
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Occur, Query

from wellread.retrieval.indexes import Entry, Groups, Scores

WRITER_BYTES = 64_000_000
UNSEEN = 20  # entries that are supposed beside the real ones, so that words count in a tiny collection too
MOST_TIED = 1_000
WIDE_FILTER, FETCHED_FOR_EACH = 1_000, 4  # groups, and hits for each that is asked for
SEGMENTS_A_MERGE, _NO_GROUP = 8, 2**62
_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_unsigned_field("id", fast=True)
    .add_unsigned_field("group", indexed=True, fast=True)
    .add_unsigned_field("digest", fast=True)  # of the terms, which cannot be read back
    .build()
)


class WordIndex:
    """One state of it. Open another to see a change.

    That goes for a writer too: tantivy lists its files as it opens, and never deletes one that is not on its list.
    """

    def __init__(self, folder: Path | None, *, is_new: bool = False) -> None:
        """A new one with no folder stays empty."""
        self._folder = folder or Path()
        self._index = (
            tantivy.Index(_SCHEMA, str(folder) if folder else None) if is_new else tantivy.Index.open(str(folder))
        )
        self._index.config_reader("manual")  # or a thread would watch the folder
        self._searcher = self._index.searcher()
        self._size = sum(each["max_doc"] for each in self._segments()) if folder else 0  # with deleted entries

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None, required: Sequence[str]
    ) -> Scores:
        weighted = (Query.boost_query(_term(each), n * self._weight(each)) for each, n in Counter(terms).items())
        query = Query.boolean_query([(Occur.Should, each) for each in weighted])
        query = _only(query, map(_term, required))
        if within is None:
            return {id_: score for score, id_, _ in self._best(query, limit)}
        if len(within) > WIDE_FILTER:  # a filter keeps tantivy from skipping poor matches, and most hits pass this one
            found = self._best(query, FETCHED_FOR_EACH * limit)
            passed = [(id_, score) for score, id_, group in found if group in within]
            if len(passed) >= limit or len(found) < FETCHED_FOR_EACH * limit:
                return dict(passed[:limit])
        return {id_: score for score, id_, _ in self._best(_only(query, [_any("group", within)]), limit)}

    def _weight(self, term: str) -> float:
        """From tantivy's IDF to Robertson's, which gives nothing for a word that half of all entries have."""
        having = self._searcher.doc_freq("terms", term)
        others = max(self._size - having, 0)
        wanted = math.log((others + UNSEEN + 0.5) / (having + 0.5))
        return max(wanted, 1e-3) / math.log(1 + (others + 0.5) / (having + 0.5))

    def _best(self, query: Query, limit: int) -> list[tuple[float, int, int]]:
        """Ties go by id, so that the order does not depend on how the index grew."""
        for depth in (limit + 1, limit + MOST_TIED):
            hits = self._searcher.search(query, max(1, min(depth, self._searcher.num_docs)), count=False).hits
            scores = [float(f"{score:.5g}") for score, _ in hits]  # the order of a sum changes its last digits
            if len(scores) <= limit or scores[limit - 1] > scores[limit]:
                break
        places = self._values([address for _, address in hits], "id", "group")
        found = ((score, id_, group) for score, (id_, group) in zip(scores, places, strict=True))
        return sorted(found, key=lambda hit: (-hit[0], hit[1]))[:limit]

    def _all(self, query: Query) -> list[tantivy.DocAddress]:
        count = self._searcher.search(query, 1).count  # type: ignore[attr-defined]
        return [address for _, address in self._searcher.search(query, count, count=False).hits] if count else []

    def _values(self, addresses: list[tantivy.DocAddress], *fields: str) -> list[tuple[Any, ...]]:
        return list(zip(*(self._searcher.fast_field_values(each, addresses) for each in fields), strict=True))

    def having(self, choices: Sequence[Sequence[str]]) -> dict[int, int]:
        needed = Query.boolean_query([(Occur.Must, _any("terms", each)) for each in choices])
        return dict(self._values(self._all(needed if choices else Query.all_query()), "id", "group"))

    def differing(self, groups: Groups) -> set[int]:
        held = self._values(self._all(_any("group", groups)), "group", "id", "digest")
        wanted = {(group, each.id, _digest(each)) for group, entries in groups.items() for each in entries}
        return {group for group, _, _ in wanted.symmetric_difference(held)}

    def replace(self, batches: Iterable[Groups], *, ballast: int = 0) -> None:
        """In one commit. `ballast` is a number of empty entries to add and delete again."""
        writer = self._index.writer(WRITER_BYTES, 1)
        try:
            for groups in batches:
                writer.delete_documents_by_query(_any("group", groups))
                for group, entries in groups.items():
                    for entry in entries:
                        writer.add_document(
                            _document(" ".join(entry.terms), id=entry.id, group=group, digest=_digest(entry))
                        )
            if ballast:
                for empty in repeat(_document("", id=0, group=_NO_GROUP, digest=0), ballast):
                    writer.add_document(empty)
                writer.delete_documents_by_query(_any("group", [_NO_GROUP]))
            writer.commit()
        finally:
            writer.wait_merging_threads()  # which also frees its lock

    def step_to_merge_all(self, group: Groups) -> bool:
        """Write this group again, so as to have all segments merged. Tells whether no more steps are needed.

        tantivy's Python package has no call for a merge. Its policy goes down the segments by their size as written,
        and merges eight or more that are not much smaller than what is left of the first. So a largest segment of
        which little is left takes all others with it.
        """
        sizes = [each["max_doc"] for each in self._segments()]
        is_last = len(sizes) >= SEGMENTS_A_MERGE - 1
        self.replace([group], ballast=max(sizes) if is_last else 0)
        return is_last

    def beside_deleted(self) -> list[int]:
        """The group of each entry in a segment with deleted ones. Those go only when it is merged or wholly deleted."""
        mixed = {place for place, each in enumerate(self._segments()) if each["deletes"]}
        addresses = [each for each in self._all(Query.all_query()) if each.segment_ord in mixed] if mixed else []
        return sorted(group for (group,) in self._values(addresses, "group"))

    def _segments(self) -> list[dict[str, Any]]:
        return list(json.loads((self._folder / "meta.json").read_bytes())["segments"])

    def _segment_files(self) -> dict[Path, bool]:
        """Each with whether its segment is in use."""
        used = {each["segment_id"].replace("-", "") for each in self._segments()}
        files = (each for each in self._folder.iterdir() if each.name != "meta.json" and each.name[0] != ".")
        return {each: each.name.partition(".")[0] in used for each in files}

    def other_files(self) -> list[Path]:
        return [file for file, is_used in self._segment_files().items() if not is_used]

    def check(self) -> None:
        """Each file ends in its checksum, which tantivy's Python package has no call to compare."""
        for file in (file for file, is_used in self._segment_files().items() if is_used):
            data = memoryview(file.read_bytes())
            end = -8 - int.from_bytes(data[-8:-4], "little")
            if zlib.crc32(data[:end]) != json.loads(bytes(data[end:-8]))["crc"]:
                raise ValueError(f"{file.name} does not match its checksum")


def _document(terms: str, **numbers: int) -> tantivy.Document:
    document = tantivy.Document()
    document.add_text("terms", terms)
    for name, value in numbers.items():
        document.add_unsigned(name, value)
    return document


def _term(term: str) -> Query:
    return Query.term_query(_SCHEMA, "terms", term, "freq")


def _any(field: str, values: Iterable[int | str]) -> Query:
    return Query.term_set_query(_SCHEMA, field, list(values))


def _only(query: Query, filters: Iterable[Query]) -> Query:
    needed = [(Occur.Must, Query.const_score_query(each, 0)) for each in filters]
    return Query.boolean_query([(Occur.Must, query), *needed]) if needed else query


def _digest(entry: Entry) -> int:
    return int.from_bytes(hashlib.blake2s(" ".join(entry.terms).encode(), digest_size=8).digest())
