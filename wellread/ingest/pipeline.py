"""Runs reading and embedding on a few threads, and hands finished documents back in batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from wellread.ingest.prepare import Prepared
from wellread.results import Progress
from wellread.retrieval.encoders import Embedder
from wellread.store import chunks
from wellread.store.chunks import VECTOR_TYPE
from wellread.store.database import Database, slices

SAVE_SECONDS = 0.5  # the most work that a crash loses, beside the files in hand
POLL_SECONDS = 0.05
CHUNKS_PER_TASK = 4  # at least, since each task that ends wakes the thread that hands them out
TASKS_AHEAD_PER_JOB = 16
FILES_AHEAD_PER_JOB = 4
REMEMBERED_VECTORS = 10_000


@dataclass(frozen=True)
class Task:
    prepare: Callable[[], Prepared]
    cost: float


@dataclass(frozen=True)
class Finished:
    prepared: Prepared
    vectors: list[bytes]


@dataclass(eq=False)
class _InHand:
    cost: float
    reading: Future[Prepared]
    vectors: dict[str, bytes] = field(default_factory=dict)  # by digest
    awaited: deque[Future[dict[str, bytes]]] | None = None  # None until the file has been read
    batches: int = 0

    def next_step(self) -> Future[Any]:
        return self.awaited[0] if self.awaited else self.reading


class Pipeline:
    """All heavy work runs on `jobs` threads, or in the worker that one waits for. The caller hands it out and saves."""

    def __init__(
        self, database: Database, embedder_name: str, embedder: Callable[[], Embedder], jobs: int, stop: threading.Event
    ) -> None:
        """`stop` is set when the work is given up, so that no reading under way delays the end."""
        self._stop = stop
        self._database, self._embedder_name, self._embedder, self._jobs = database, embedder_name, embedder, jobs
        # Vectors that the record does not show: those not saved yet, and those of text just replaced,
        # which may turn up in a later file.
        self._recent: dict[str, Future[dict[str, bytes]]] = {}
        self.embedded = 0

    def run(
        self, tasks: Sequence[Task], progress: Callable[[Progress], None] | None
    ) -> Generator[list[Finished], None, None]:
        waiting, in_hand, finished = deque(tasks), deque[_InHand](), list[Finished]()
        total_cost, done_cost, saved_at = sum(task.cost for task in tasks), 0.0, time.monotonic()
        pool = ThreadPoolExecutor(self._jobs, "wellread-ingest")
        try:
            while waiting or in_hand:
                while waiting and self._has_room(in_hand):
                    task = waiting.popleft()
                    in_hand.append(_InHand(task.cost, pool.submit(task.prepare)))
                wait([file.next_step() for file in in_hand], POLL_SECONDS, FIRST_COMPLETED)
                for file in in_hand:
                    self._advance(file, pool)
                # In any order, so that a slow scan holds up no other file.
                for file in [file for file in in_hand if file.awaited is not None and not file.awaited]:
                    in_hand.remove(file)
                    prepared, done_cost = file.reading.result(), done_cost + file.cost
                    finished.append(Finished(prepared, [file.vectors[d.chunk.digest] for d in prepared.drafts or []]))
                if finished and (time.monotonic() - saved_at > SAVE_SECONDS or not (waiting or in_hand)):
                    yield finished
                    finished, saved_at = [], time.monotonic()
                if progress:
                    begun = sum(
                        file.cost * (1 - len(file.awaited or ()) / file.batches) for file in in_hand if file.batches
                    )
                    done = len(tasks) - len(waiting) - len(in_hand)
                    progress(Progress(done=done, total=len(tasks), fraction=min((done_cost + begun) / total_cost, 1)))
        except BaseException:
            self._stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _has_room(self, in_hand: Sequence[_InHand]) -> bool:
        """Enough work ahead to keep every thread busy while a batch is saved, and little enough to bound memory."""
        unread = sum(file.awaited is None for file in in_hand)
        queued = sum(len(file.awaited or ()) or 1 for file in in_hand)
        return unread < FILES_AHEAD_PER_JOB * self._jobs and queued < TASKS_AHEAD_PER_JOB * self._jobs

    def _advance(self, file: _InHand, pool: ThreadPoolExecutor) -> None:
        if file.awaited is None and file.reading.done():
            file.awaited = self._start_embedding(file, pool)
            file.batches = len(file.awaited)
        while file.awaited and file.awaited[0].done():
            file.vectors |= file.awaited.popleft().result()

    def _start_embedding(self, file: _InHand, pool: ThreadPoolExecutor) -> deque[Future[dict[str, bytes]]]:
        prepared = file.reading.result()
        if not prepared.drafts:
            return deque()
        texts = {draft.chunk.digest: draft.embedded_text for draft in prepared.drafts}
        with self._database.reading() as connection:
            file.vectors = chunks.known_vectors(connection, list(texts), self._embedder_name)
            former = (
                chunks.of_documents(connection, [prepared.document.id], self._embedder_name)
                if prepared.document.id
                else []
            )
        replaced = Future[dict[str, bytes]]()
        replaced.set_result({old.chunk.digest: old.vector for old in former if old.chunk.digest not in texts})
        self._recent |= dict.fromkeys(replaced.result(), replaced)
        lacking = [digest for digest in texts if digest not in file.vectors]
        new = [digest for digest in lacking if digest not in self._recent]
        for batch in slices(new, max(self._embedder().batch_size, CHUNKS_PER_TASK)):
            self._recent |= dict.fromkeys(batch, pool.submit(self._embed, {digest: texts[digest] for digest in batch}))
        self.embedded += len(new)
        awaited = deque(dict.fromkeys(self._recent[digest] for digest in lacking))
        if len(self._recent) > 2 * REMEMBERED_VECTORS:
            self._recent = dict(list(self._recent.items())[-REMEMBERED_VECTORS:])
        return awaited

    def _embed(self, texts: dict[str, str]) -> dict[str, bytes]:
        vectors = self._embedder().embed_passages(list(texts.values()))
        return {digest: vector.astype(VECTOR_TYPE).tobytes() for digest, vector in zip(texts, vectors, strict=True)}
