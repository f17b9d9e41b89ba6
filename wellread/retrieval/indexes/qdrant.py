"""An index in Qdrant: a dense vector, and a sparse one that the IDF modifier turns into BM25."""

from __future__ import annotations

import hashlib
import re
import ssl
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from wellread.errors import IndexOutageError, UsageError
from wellread.retrieval.indexes import Entry, Groups, Scores, Vector
from wellread.settings import Settings
from wellread.store.database import slices

QDRANT_PORT = 6333
TIMEOUT_SECONDS = 60
REQUEST_BYTES = 4_000_000  # a server takes 32 MB unless it is set otherwise
BYTES_A_NUMBER = 25  # in JSON, at most
# Through a leader, so that replicas apply a replacement and its deletion in one order.
_WRITE: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM}
_NUMBERS = models.IntegerIndexParams(type=models.IntegerIndexType.INTEGER, lookup=True, range=False)
_WORD = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD)
_TENANT = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
_CURSOR = 0  # the point that holds the cursor and no vector; entry ids start at 1
_POINTS_PER_REQUEST = 128
IDS_PER_FILTER = 50_000
IDS_PER_PAGE = 5_000
_PREFIX, _SHARED = "wellread-", "wellread-memories-"
_K1, _B = 1.2, 0.75  # as tantivy has them
TYPICAL_TERMS = 280  # in one entry


class QdrantIndexes:
    """A Qdrant collection for each index or, with `as_tenants`, one that all users' memories share."""

    def __init__(self, settings: Settings, *, as_tenants: bool = False) -> None:
        self._cluster, self._as_tenants = Cluster(settings), as_tenants

    def open(self, name: str) -> QdrantIndex:
        return (_TenantIndex if self._as_tenants else QdrantIndex)(self._cluster, name)

    def names(self, key: str) -> list[str]:
        with explained():
            if not self._as_tenants:
                return [name.removeprefix(_PREFIX) for name in self._cluster.collections(_PREFIX + key)]
            cursors = models.Filter(must=[_is("part", key)])
            found = (
                self._cluster.client.scroll(place, cursors, 100)[0] for place in self._cluster.collections(_SHARED)
            )
            return [(point.payload or {})["tenant"] for points in found for point in points]

    def promote(self, name: str) -> None:
        if not self._as_tenants:
            with explained():
                self._cluster.point_alias(_PREFIX + _key_of(name), _PREFIX + name)

    def drop(self, name: str) -> None:
        self.open(name).clear()

    def close(self) -> None:
        self._cluster.client.close()


class QdrantIndex:
    is_tenant = False

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._client, self._name = cluster, cluster.client, name
        self._mine: list[models.Condition] = []
        self._labels: dict[str, Any] = {}
        self._last_seen_in: str | None = None  # saves a search's queries two requests each

    def collection_for(self, dimensions: int) -> str:
        return _PREFIX + self._name

    def collections(self) -> list[str]:
        """The Qdrant collections that may have it."""
        return [name] if self._client.collection_exists(name := _PREFIX + self._name) else []

    def point_id(self, id_: int) -> int | str:
        return id_

    def _find(self) -> tuple[str | None, int]:
        """Its Qdrant collection, and its cursor."""
        for place in self.collections():
            for point in self._client.retrieve(place, [self.point_id(_CURSOR)]):
                self._last_seen_in = place
                return place, int((point.payload or {})["cursor"])
        self._last_seen_in = None
        return None, 0

    def cursor(self) -> int:
        with explained():
            return self._find()[1]

    def apply(self, groups: Groups, cursor: int) -> None:
        wanted = [(group, entry) for group, entries in groups.items() for entry in entries]
        with explained():
            if not (place := self._find()[0]):
                if not (width := max((len(entry.vector) for _, entry in wanted), default=0)):
                    return  # deletions can be replayed, and a group comes again with its first vectors
                place = self._begin(width)
            for some in slices(wanted, 8 * _POINTS_PER_REQUEST):
                numbers = [len(entry.vector) + 3 * len(entry.terms) + 10 for _, entry in some]
                self._cluster.upsert(place, [self._point(*each) for each in some], numbers)
            for part in _in_parts(groups):
                kept: list[models.ExtendedPointId] = [
                    self.point_id(entry.id) for entries in part.values() for entry in entries
                ]
                others = models.HasIdCondition(has_id=kept) if kept else None
                self._cluster.delete(place, models.Filter(must=[*self._mine, _is_any("group", part)], must_not=others))
            self._set_cursor(place, cursor)  # last, so that a failure above is replayed

    def _begin(self, dimensions: int) -> str:
        self._cluster.prepare(place := self.collection_for(dimensions), dimensions, for_tenants=self.is_tenant)
        if not self.is_tenant:  # as when a search builds it again
            self._cluster.point_alias(_PREFIX + _key_of(self._name), place, only_if_unset=True)
        self._set_cursor(place, 0)
        return place

    def _set_cursor(self, place: str, cursor: int) -> None:
        payload = self._labels | {"cursor": cursor} | ({"part": _key_of(self._name)} if self.is_tenant else {})
        self._cluster.upsert(place, [models.PointStruct(id=self.point_id(_CURSOR), vector={}, payload=payload)], [0])

    def _point(self, group: int, entry: Entry) -> models.PointStruct:
        counts = Counter(map(_term_number, entry.terms))
        damping = _K1 * (1 - _B + _B * len(entry.terms) / TYPICAL_TERMS)  # a stored weight cannot follow the average
        weights = [count * (_K1 + 1) / (count + damping) for count in counts.values()]
        own = self._labels | {"entry": entry.id} if self.is_tenant else {}
        dense = {"dense": entry.vector.tolist()} if len(entry.vector) else {}
        return models.PointStruct(
            id=self.point_id(entry.id),
            vector={**dense, "terms": models.SparseVector(indices=list(counts), values=weights)},
            payload={"group": group, "terms": list(counts), **own},
        )

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None = None) -> Scores:
        return self._query("dense", vector.tolist(), limit, within, [], self._cluster.dense_search)

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None = None, required: Sequence[str] = ()
    ) -> Scores:
        if not (counts := Counter(sorted(map(_term_number, terms)))):
            return {}
        query = models.SparseVector(indices=list(counts), values=list(map(float, counts.values())))
        # Or other users' words would move this one's scores.
        corpus = models.IdfCorpusParams(corpus=models.Filter(must=self._mine))
        needed = [_is("terms", _term_number(term)) for term in required]
        return self._query(
            "terms", query, limit, within, needed, models.SearchParams(idf=corpus) if self._mine else None
        )

    def _query(
        self,
        using: str,
        query: list[float] | models.SparseVector,
        limit: int,
        within: Collection[int] | None,
        needed: list[models.Condition],
        params: models.SearchParams | None,
    ) -> Scores:
        scopes = [[]] if within is None else [[_is_any("group", some)] for some in slices(list(within), IDS_PER_FILTER)]
        found = Scores()
        with explained():
            place = self._last_seen_in or self._find()[0]
            for scope in scopes if place else ():
                conditions = [*self._mine, *needed, *scope]
                reply = self._client.query_points(
                    place or "",
                    query,
                    using=using,
                    query_filter=models.Filter(must=conditions) if conditions else None,
                    search_params=params,
                    limit=limit,
                    with_payload=["entry"] if self.is_tenant else False,
                )
                found |= {int((each.payload or {}).get("entry", each.id)): each.score for each in reply.points}
        return dict(sorted(found.items(), key=lambda each: -each[1])[:limit])

    def having(self, choices: Sequence[Sequence[str]]) -> dict[int, int]:
        needed = [_is_any("terms", map(_term_number, each)) for each in choices]
        which, found, offset = self._entries(*needed), dict[int, int](), None
        with explained():
            place = self._find()[0]
            while place:
                points, offset = self._client.scroll(
                    place, which, IDS_PER_PAGE, offset=offset, with_payload=["group", "entry"]
                )
                found |= {
                    int(each.payload.get("entry", each.id)): each.payload["group"] for each in points if each.payload
                }
                if offset is None:
                    break
        return found

    def _entries(self, *conditions: models.Condition) -> models.Filter:
        cursor = models.HasIdCondition(has_id=[self.point_id(_CURSOR)])
        return models.Filter(must=[*self._mine, *conditions] or None, must_not=[cursor])

    def holds(self, groups: Groups) -> bool:
        wanted = [self._point(group, entry) for group, entries in groups.items() for entry in entries]
        with explained():
            if not (place := self._find()[0]):
                return not wanted
            for some in slices(wanted, _POINTS_PER_REQUEST):
                points = self._client.retrieve(place, [each.id for each in some], with_vectors=["dense"])
                by_id = {point.id: point for point in points}
                if not all(_is_same(by_id.get(each.id), each) for each in some):
                    return False
        return True

    def audited_size(self) -> int:
        with explained():
            return sum(self._client.count(place, self._entries(), exact=True).count for place in self.collections())

    def clear(self) -> None:
        self._last_seen_in = None
        with explained():
            self._client.delete_collection(_PREFIX + self._name)

    def scrub(self, read: Callable[[Sequence[int]], Groups]) -> None:
        """The server decides when deleted points leave its files."""

    def close(self) -> None:
        """The client belongs to QdrantIndexes."""


class _TenantIndex(QdrantIndex):
    """One user's index, as a part of a shared Qdrant collection."""

    is_tenant = True

    def __init__(self, cluster: Cluster, name: str) -> None:
        super().__init__(cluster, name)
        self._mine, self._labels = [_is("tenant", name)], {"tenant": name}

    def collection_for(self, dimensions: int) -> str:
        return f"{_SHARED}{dimensions}"

    def collections(self) -> list[str]:
        return self._cluster.collections(_SHARED)

    def point_id(self, id_: int) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._name} {id_}"))

    def clear(self) -> None:
        with explained():
            if place := self._find()[0]:
                self._set_cursor(place, 0)  # first, so that a deletion that is cut short leaves no claim
            for place in self.collections():
                self._cluster.delete(place, models.Filter(must=self._mine))


class Cluster:
    def __init__(self, settings: Settings) -> None:
        """The URL `:memory:` is qdrant-client's local mode, which is too slow for anything but tests."""
        url, self._settings = settings.qdrant_url or "", settings
        self.is_server = url != ":memory:"
        if self.is_server and not url.startswith(("http://", "https://")):
            raise UsageError("The Qdrant URL must start with http:// or https://, as in http://localhost:6333.")
        try:
            trust: dict[str, Any] = {}
            if settings.qdrant_ca_file:
                trust["verify"] = ssl.create_default_context(cafile=settings.qdrant_ca_file)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Api key is used with an insecure")  # as on a private network
                self.client = QdrantClient(
                    url,
                    port=_default_port(url),
                    api_key=settings.qdrant_api_key,
                    timeout=TIMEOUT_SECONDS,
                    check_compatibility=False,
                    **trust,
                )
        except ssl.SSLError as error:
            raise UsageError(f"{settings.qdrant_ca_file} holds no certificate. Give one in PEM form.") from error
        except ValueError as error:
            raise UsageError(f"The Qdrant URL is malformed: {error}. Use the form http://localhost:6333.") from error
        rescoring = models.QuantizationSearchParams(rescore=True, oversampling=2)
        is_quantised = self.is_server and settings.qdrant_quantization != "none"
        self.dense_search = models.SearchParams(quantization=rescoring) if is_quantised else None

    def collections(self, prefix: str) -> list[str]:
        return sorted(each.name for each in self.client.get_collections().collections if each.name.startswith(prefix))

    def prepare(self, name: str, dimensions: int, *, for_tenants: bool) -> None:
        """Repeating it is harmless, and finishes an attempt that was cut short."""
        try:
            if not self.client.collection_exists(name):
                self._create(name, dimensions, for_tenants)
        except UnexpectedResponse:
            if not self.client.collection_exists(name):  # else another process was first
                raise
        if self.is_server:  # local mode has no payload indexes
            fields = {"group": _NUMBERS, "terms": _NUMBERS} | (
                {"tenant": _TENANT, "part": _WORD} if for_tenants else {}
            )
            for field in sorted(fields.keys() - self.client.get_collection(name).payload_schema.keys()):
                _confirm(self.client.create_payload_index(name, field, fields[field], **_WRITE))

    def _create(self, name: str, dimensions: int, for_tenants: bool) -> None:
        replicas, is_quantised = self._settings.qdrant_replicas, self._settings.qdrant_quantization != "none"
        small = models.ScalarQuantizationConfig(type=models.ScalarType.INT8, quantile=0.99, memory=models.Memory.PINNED)
        dense = models.VectorParams(
            size=dimensions, distance=models.Distance.COSINE, memory=models.Memory.COLD if is_quantised else None
        )
        self.client.create_collection(
            name,
            vectors_config={"dense": dense},
            sparse_vectors_config={"terms": models.SparseVectorParams(modifier=models.Modifier.IDF)},
            shard_number=self._settings.qdrant_shards,
            replication_factor=replicas,
            write_consistency_factor=(replicas + 1) // 2,  # so that writes outlive one node of two or three
            quantization_config=models.ScalarQuantization(scalar=small) if is_quantised else None,
            hnsw_config=models.HnswConfigDiff(m=0, payload_m=16) if for_tenants else None,  # a graph for each tenant
        )

    def upsert(self, name: str, points: Sequence[models.PointStruct], numbers: Sequence[int]) -> None:
        """`numbers` says how many each point holds."""
        batch, size = list[models.PointStruct](), 0
        for point, count in zip(points, numbers, strict=True):
            if batch and size + count * BYTES_A_NUMBER > REQUEST_BYTES:
                _confirm(self.client.upsert(name, batch, **_WRITE))
                batch, size = [], 0
            batch, size = [*batch, point], size + count * BYTES_A_NUMBER
        if batch:
            _confirm(self.client.upsert(name, batch, **_WRITE))

    def delete(self, name: str, which: models.Filter) -> None:
        _confirm(self.client.delete(name, models.FilterSelector(filter=which), **_WRITE))

    def point_alias(self, alias: str, name: str, *, only_if_unset: bool = False) -> None:
        """In one request, which Qdrant applies as a whole."""
        now = next((each for each in self.client.get_aliases().aliases if each.alias_name == alias), None)
        if (now and (only_if_unset or now.collection_name == name)) or not self.client.collection_exists(name):
            return
        old = [models.DeleteAliasOperation(delete_alias=models.DeleteAlias(alias_name=alias))] if now else []
        new = models.CreateAliasOperation(create_alias=models.CreateAlias(collection_name=name, alias_name=alias))
        self.client.update_collection_aliases([*old, new])


def _default_port(url: str) -> int | None:
    """For a URL with no port. None leaves the scheme's, where an ingress listens.

    An ingress routes by a domain name or a path. Plain HTTP with neither, as in http://localhost, is Qdrant itself.
    """
    return QDRANT_PORT if re.fullmatch(r"http://([^./]+|[\d.]+)/?", url) else None


def _confirm(result: models.UpdateResult) -> None:
    """A write that timed out is answered with 200 too."""
    if result.status != models.UpdateStatus.COMPLETED:
        raise QdrantException(f"a write was not completed, but is in the state {result.status.value}")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (ApiException, QdrantException) as error:
        is_refused = isinstance(error, UnexpectedResponse) and error.status_code in (401, 403)
        setting = "API_KEY" if is_refused else "CA_FILE" if "CERTIFICATE_VERIFY" in str(error) else "URL"
        port = f", its port (Qdrant's own is {QDRANT_PORT})" if setting == "URL" else ""
        raise IndexOutageError(
            f"Qdrant failed: {' '.join(str(error).split()).rstrip('.')}. Check WELLREAD_QDRANT_{setting}{port} and the "
            "server. Your documents are safe, and the index catches up once Qdrant answers."
        ) from error


def _key_of(name: str) -> str:
    return name.partition("-")[0]


def _in_parts(groups: Groups) -> Iterator[Groups]:
    part, size = dict[int, Sequence[Entry]](), 0
    for group, entries in groups.items():
        if part and size + len(entries) >= IDS_PER_FILTER:
            yield part
            part, size = {}, 0
        part[group], size = entries, size + len(entries) + 1
    if part:
        yield part


def _is_same(point: models.Record | None, wanted: models.PointStruct) -> bool:
    if not point or point.payload != wanted.payload or not isinstance(point.vector, dict):
        return False
    assert isinstance(wanted.vector, dict)
    dense, expected = np.array(point.vector.get("dense", ())), np.array(wanted.vector.get("dense", ()))
    return dense.shape == expected.shape and np.allclose(dense, expected, atol=1e-3)


def _term_number(term: str) -> int:
    return int.from_bytes(hashlib.blake2s(term.encode(), digest_size=4).digest())


def _is(field: str, value: int | str) -> models.Condition:
    return models.FieldCondition(key=field, match=models.MatchValue(value=value))


def _is_any(field: str, values: Iterable[int]) -> models.FieldCondition:
    return models.FieldCondition(key=field, match=models.MatchAny(any=list(values)))
