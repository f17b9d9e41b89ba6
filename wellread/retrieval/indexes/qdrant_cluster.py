"""A Qdrant server or cluster: reaching it, laying collections out on it, and writing to it."""

import ssl
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from wellread.errors import IndexOutageError, UsageError
from wellread.settings import Settings

TIMEOUT_SECONDS = 60
REQUEST_BYTES = 4_000_000  # a server takes 32 MB unless it is set otherwise
BYTES_A_NUMBER = 25  # in JSON, at most
# Through a leader, so that replicas apply a replacement and its deletion in one order.
_WRITE: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM}
_NUMBERS = models.IntegerIndexParams(type=models.IntegerIndexType.INTEGER, lookup=True, range=False)
_WORD = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD)
_TENANT = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (ApiException, QdrantException) as error:
        is_refused = isinstance(error, UnexpectedResponse) and error.status_code in (401, 403)
        setting = "API_KEY" if is_refused else "CA_FILE" if "CERTIFICATE_VERIFY" in str(error) else "URL"
        raise IndexOutageError(
            f"Qdrant failed: {' '.join(str(error).split()).rstrip('.')}. Check WELLREAD_QDRANT_{setting} and the "
            "server. Your documents are safe, and the index catches up once Qdrant answers."
        ) from error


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
                    url, api_key=settings.qdrant_api_key, timeout=TIMEOUT_SECONDS, check_compatibility=False, **trust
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


def _confirm(result: models.UpdateResult) -> None:
    """A write that timed out is answered with 200 too."""
    if result.status != models.UpdateStatus.COMPLETED:
        raise QdrantException(f"a write was not completed, but is in the state {result.status.value}")
