"""An index in Qdrant: a dense vector, and a sparse one that the IDF modifier turns into BM25."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException

from wellread.errors import StoreError, UsageError
from wellread.retrieval.indexes import TYPICAL_TERMS, Entry, Scores, Vector
from wellread.store.database import slices

_CURSOR_POINT = 0  # holds the cursor and no vector; entry ids start at 1
_POINTS_PER_REQUEST = 128
_PREFIX = "wellread-"
_K1, _B = 1.2, 0.75  # as FTS5 has them


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ApiException, QdrantException) as error:
        raise StoreError(
            f"Qdrant failed: {' '.join(str(error).split())}. Check WELLREAD_QDRANT_URL and the server. "
            "Your documents are safe, and the index catches up once Qdrant answers."
        ) from error


class QdrantIndex:
    def __init__(self, client: QdrantClient, name: str, *, is_server: bool) -> None:
        self._client, self._name, self._is_server = client, name, is_server

    def cursor(self) -> int:
        with _explained():
            if not self._client.collection_exists(self._name):
                return 0
            points = self._client.retrieve(self._name, [_CURSOR_POINT])
        return int((points[0].payload or {})["cursor"]) if points else 0

    def apply(self, groups: Mapping[int, Sequence[Entry]], cursor: int) -> None:
        points = [_point(group, entry) for group, entries in groups.items() for entry in entries]
        with _explained():
            if not self._client.collection_exists(self._name):
                if not points:
                    return  # the vectors' size is not known yet, and replaying deletions is harmless
                self._create(next(len(entries[0].vector) for entries in groups.values() if entries))
            for some in slices(points, _POINTS_PER_REQUEST):
                self._client.upsert(self._name, list(some))
            if groups:
                kept = models.HasIdCondition(has_id=[point.id for point in points])
                outdated = models.Filter(must=[_in_groups(groups)], must_not=[kept] if points else None)
                self._client.delete(self._name, models.FilterSelector(filter=outdated))
            # Last, so that a failure above is replayed.
            marker = models.PointStruct(id=_CURSOR_POINT, vector={}, payload={"cursor": cursor})
            self._client.upsert(self._name, [marker])

    def _create(self, dimensions: int) -> None:
        self._client.create_collection(
            self._name,
            vectors_config={"dense": models.VectorParams(size=dimensions, distance=models.Distance.COSINE)},
            sparse_vectors_config={"terms": models.SparseVectorParams(modifier=models.Modifier.IDF)},
        )
        if self._is_server:  # local mode has no payload indexes
            for field in ("group", "terms"):
                self._client.create_payload_index(self._name, field, models.PayloadSchemaType.INTEGER)

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None = None) -> Scores:
        return self._query("dense", vector.tolist(), limit, within, ())

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None = None, required: Sequence[str] = ()
    ) -> Scores:
        numbers = sorted({_term_number(term) for term in terms})
        query = models.SparseVector(indices=numbers, values=[1.0] * len(numbers))
        return self._query("terms", query, limit, within, required) if numbers else {}

    def _query(
        self,
        using: str,
        query: list[float] | models.SparseVector,
        limit: int,
        within: Collection[int] | None,
        required: Sequence[str],
    ) -> Scores:
        conditions: list[models.Condition] = [
            models.FieldCondition(key="terms", match=models.MatchValue(value=_term_number(term))) for term in required
        ]
        if within is not None:
            conditions.append(_in_groups(within))
        with _explained():
            if (within is not None and not within) or not self._client.collection_exists(self._name):
                return {}
            only = models.Filter(must=conditions) if conditions else None
            reply = self._client.query_points(
                self._name, query, using=using, query_filter=only, limit=limit, with_payload=False
            )
        return {int(point.id): point.score for point in reply.points}

    def holds(self, groups: Mapping[int, Sequence[Entry]]) -> bool:
        wanted = [(group, entry) for group, entries in groups.items() for entry in entries]
        with _explained():
            if wanted and not self._client.collection_exists(self._name):
                return False
            for some in slices(wanted, _POINTS_PER_REQUEST):
                points = self._client.retrieve(self._name, [entry.id for _, entry in some], with_vectors=["dense"])
                by_id = {point.id: point for point in points}
                if not all(_is_same(by_id.get(entry.id), group, entry) for group, entry in some):
                    return False
        return True

    def audited_size(self) -> int:
        with _explained():
            if not self._client.collection_exists(self._name):
                return 0
            entries = models.Filter(must_not=[models.HasIdCondition(has_id=[_CURSOR_POINT])])
            return self._client.count(self._name, entries, exact=True).count

    def clear(self) -> None:
        with _explained():
            self._client.delete_collection(self._name)

    def scrub(self) -> None:
        """The server decides when deleted points leave its files."""

    def close(self) -> None:
        """The client belongs to QdrantIndexes."""


def _point(group: int, entry: Entry) -> models.PointStruct:
    counts = Counter(map(_term_number, entry.terms))
    damping = _K1 * (1 - _B + _B * len(entry.terms) / TYPICAL_TERMS)  # a stored weight cannot follow the true average
    weights = [count * (_K1 + 1) / (count + damping) for count in counts.values()]
    return models.PointStruct(
        id=entry.id,
        vector={"dense": entry.vector.tolist(), "terms": models.SparseVector(indices=list(counts), values=weights)},
        payload={"group": group, "terms": list(counts)},
    )


def _is_same(point: models.Record | None, group: int, entry: Entry) -> bool:
    if not point or point.payload != _point(group, entry).payload or not isinstance(point.vector, dict):
        return False
    dense = np.array(point.vector.get("dense", ()))
    return dense.shape == entry.vector.shape and np.allclose(dense, entry.vector, atol=1e-4)


def _term_number(term: str) -> int:
    return int.from_bytes(hashlib.blake2s(term.encode(), digest_size=4).digest())


def _in_groups(groups: Collection[int]) -> models.FieldCondition:
    return models.FieldCondition(key="group", match=models.MatchAny(any=list(groups)))


class QdrantIndexes:
    def __init__(self, url: str, api_key: str | None = None) -> None:
        """`:memory:` is qdrant-client's local mode, which is too slow for anything but tests."""
        self._is_server = url != ":memory:"
        if self._is_server and not url.startswith(("http://", "https://")):
            raise UsageError("The Qdrant URL must start with http:// or https://, as in http://localhost:6333.")
        try:
            self._client = QdrantClient(url, api_key=api_key, timeout=60, check_compatibility=False)
        except ValueError as error:
            raise UsageError(f"The Qdrant URL is malformed: {error}. Use the form http://localhost:6333.") from error

    def open(self, name: str) -> QdrantIndex:
        return QdrantIndex(self._client, _PREFIX + name, is_server=self._is_server)

    def names(self) -> list[str]:
        with _explained():
            names = [collection.name for collection in self._client.get_collections().collections]
        return [name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)]

    def drop(self, name: str) -> None:
        self.open(name).clear()

    def close(self) -> None:
        self._client.close()
