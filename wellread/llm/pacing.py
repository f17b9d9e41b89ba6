"""When the next request may go."""

import random
import threading
from asyncio import sleep
from collections import deque
from time import monotonic

from wellread.llm.failures import Failure

LONGEST_WAIT = 60  # seconds; past this, a fallback or an error serves a waiting user better


class RateLimit:
    """At most so many requests in any minute, across threads and event loops."""

    def __init__(self, per_minute: int) -> None:
        self._starts: deque[float] = deque(maxlen=per_minute)
        self._lock = threading.Lock()

    async def wait(self) -> None:
        while seconds := self._take_turn():
            await sleep(seconds)

    def _take_turn(self) -> float:
        with self._lock:
            now = monotonic()
            if len(self._starts) == self._starts.maxlen and now < self._starts[0] + 60:
                return self._starts[0] + 60 - now
            self._starts.append(now)
            return 0


async def back_off(failure: Failure, retries_made: int) -> None:
    asked = failure.retry_after
    await sleep(min(0.5 * 2**retries_made, 30) * random.uniform(0.75, 1) if asked is None else asked)
