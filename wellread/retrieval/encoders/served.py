"""Vectors from a server that speaks OpenAI's embeddings protocol."""

import logging
import time
from collections.abc import Sequence
from functools import cache

import httpx2
import numpy as np

from wellread.errors import ModelError
from wellread.llm.address import Address, locate
from wellread.retrieval.encoders.backends import Floats, Input
from wellread.settings import Settings

log = logging.getLogger(__name__)
USUAL_WINDOW = 320  # by our estimate, which errs high: about the size of the English preset's chunks
LONGEST_PAUSE = 30


def address_of(model: str, settings: Settings) -> Address:
    return locate(model, settings.embedder_url, settings.embedder_api_key, settings.embedder_is_local)


@cache
def _client(proxied: bool) -> httpx2.Client:
    return httpx2.Client(trust_env=proxied)


class ServedModel:
    batch_size = 32

    def __init__(self, model: str, settings: Settings, width: int | None) -> None:
        """`width` is that of the vectors which are stored already."""
        self._address, self._settings, self._width = address_of(model, settings), settings, width

    def run(self, inputs: Sequence[Input]) -> Floats:
        reply = self._post([text for (text,) in inputs])
        try:
            rows = sorted(reply.json()["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure(f"its reply holds no embeddings: {reply.text[:200]}") from error
        if (
            vectors.ndim != 2
            or len(vectors) != len(inputs)
            or not (np.isfinite(vectors).all() and vectors.any(1).all())
        ):
            raise self._failure(f"it did not give one sound vector for each of {len(inputs)} texts")
        if self._width not in (None, vectors.shape[1]):
            raise self._failure(f"its vectors have {vectors.shape[1]} numbers, and the stored ones {self._width}")
        return vectors

    def _post(self, texts: list[str]) -> httpx2.Response:
        address, attempt = self._address, 0
        url = httpx2.URL(address.url)
        while True:
            pause = 0.5 * 2**attempt
            try:
                reply = _client(address.proxied).post(
                    url.copy_with(path=f"{url.path.rstrip('/')}/embeddings"),
                    json={"model": address.model, "input": texts, "encoding_format": "float"},
                    headers={"authorization": f"Bearer {address.key}"} if address.key else {},
                    timeout=self._settings.timeout,
                )
            except httpx2.HTTPError as error:
                cause = f"it cannot be reached ({error or type(error).__name__})"
            else:
                if reply.is_success:
                    return reply
                cause = f"it answered {reply.status_code}: {address.hide_secrets(reply.text)[:300]}"
                if reply.status_code < 500 and reply.status_code not in (408, 429):
                    raise self._failure(cause)
                pause = int(asked) if (asked := reply.headers.get("retry-after", "")).isdecimal() else pause
            if (attempt := attempt + 1) > self._settings.retries:
                raise self._failure(cause)
            log.debug("The embedder is asked again, since %s.", address.hide_secrets(cause))
            time.sleep(min(pause, LONGEST_PAUSE))

    def _failure(self, cause: str) -> ModelError:
        return ModelError(
            f"The embedder {self._address.name} at {self._address.server} failed: "
            f"{' '.join(self._address.hide_secrets(cause).split())}. Check the server, and the settings embedder_url, "
            "embedder_api_key and embedder_window. Nothing is lost, and `search --mode bm25` needs no embedder."
        )
