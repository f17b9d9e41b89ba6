"""Whether a process's servers answer, and the metrics that are read from the record."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest

from wellread import telemetry
from wellread.blocking import blocking
from wellread.dispatch import Dispatcher
from wellread.errors import StoreError, WellreadError
from wellread.ingest.ingester import Ingester
from wellread.store import collections, jobs, proposals, runs

log = logging.getLogger(__name__)
METRICS_TYPE = CONTENT_TYPE_PLAIN_0_0_4
PROBE_SECONDS = 2
FRESH_SECONDS = 1  # a probe's answer is reused for this long, since anyone may ask


class HealthChecks:
    def __init__(self, ingester: Ingester, dispatcher: Dispatcher | None) -> None:
        self._ingester = ingester
        self._counters = telemetry.start_metrics()
        self._asking = threading.Lock()
        self._probes: dict[str, Callable[[], object]] = {"record": self._collections}
        if ingester.settings.qdrant_url:
            self._probes["qdrant"] = ingester.index_sync.ping
        if dispatcher:
            self._probes["temporal"] = blocking(dispatcher.ping)
        self._latest: dict[str, tuple[float, Future[bool]]] = {}

    def readiness(self) -> tuple[int, dict[str, object]]:
        """Only the record decides: without Qdrant or Temporal, writes and decisions are still taken."""
        with self._asking:
            asked = {name: self._asked(name) for name in self._probes}
        wait(asked.values(), PROBE_SECONDS)
        checks = {name: "ok" if each.done() and each.result() else "down" for name, each in asked.items()}
        if checks["record"] == "down":
            return 503, {"status": "unavailable", "checks": checks}
        return 200, {"status": "degraded" if "down" in checks.values() else "ok", "checks": checks}

    def _asked(self, name: str) -> Future[bool]:
        at, answer = self._latest.get(name, (0, None))
        if not answer or (answer.done() and time.monotonic() > at + FRESH_SECONDS):
            self._latest[name] = time.monotonic(), (answer := Future())
            threading.Thread(target=self._probe, args=(name, answer), name="wellread-probe", daemon=True).start()
        return answer

    def _probe(self, name: str, answer: Future[bool]) -> None:
        is_up = False
        try:
            self._probes[name]()
            is_up = True
        except WellreadError as error:
            log.warning("%s", error)
        finally:
            answer.set_result(is_up)

    def _collections(self) -> list[collections.Collection]:
        with self._ingester.database.reading() as connection:
            return collections.every(connection)

    def counters(self) -> bytes:
        return generate_latest(self._counters.registry)

    def gauges(self, *, of_the_record: bool = True) -> bytes:
        """Those that cannot be read are left out, and `wellread_up` says why."""
        registry, (_, report) = CollectorRegistry(), self.readiness()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"wellread_{name}", meaning, labels, registry=registry)

        checks = report["checks"]
        assert isinstance(checks, dict)
        up = gauge("up", "Whether a part answers", "part")
        for part, state in checks.items():
            up.labels(part).set(state == "ok")
        try:
            if of_the_record and checks["record"] == "ok":
                self._measure(gauge, has_index=checks.get("qdrant") != "down")
        except StoreError as error:
            log.warning("Some metrics are missing. %s", error)
        return generate_latest(registry)

    def _measure(self, gauge: Callable[..., Gauge], *, has_index: bool) -> None:
        with self._ingester.database.reading() as connection:
            reviews, unread = len(proposals.for_reviewers(connection, waiting=True)), jobs.waiting(connection, None)
            unfinished = {status: runs.count(connection, status) for status in ("running", "waiting")}
        gauge("waiting_reviews", "Proposals that wait for a reviewer").set(reviews)
        gauge("waiting_extractions", "Messages that a model has yet to read").set(unread)
        by_status = gauge("runs", "Runs that have not ended", "status")
        for status, count in unfinished.items():
            by_status.labels(status).set(count)
        lag = gauge("index_lag_changes", "Changes that a collection's index lacks", "collection")
        for each in self._collections() if has_index else ():
            lag.labels(each.name).set(self._ingester.index_sync.lag(each))
