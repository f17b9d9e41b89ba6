"""This process's Prometheus counters. A server or a worker starts them."""

import threading

BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)  # seconds


class Counters:
    def __init__(self) -> None:
        from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.seconds = Histogram(
            "wellread_operation_seconds", "Latency", ["operation", "outcome"], buckets=BUCKETS, registry=own
        )
        self.tokens = Counter("wellread_tokens", "Tokens of language models", ["model", "direction"], registry=own)
        self.cost = Counter("wellread_cost_dollars", "Cost of the calls whose price is known", ["model"], registry=own)


_started: list[Counters] = []
_starting = threading.Lock()


def start() -> Counters:
    with _starting:
        if not _started:
            _started.append(Counters())
        return _started[0]


def took(operation: str, seconds: float, *, failed: bool) -> None:
    for each in _started:
        each.seconds.labels(operation, "error" if failed else "ok").observe(seconds)


def spent(model: str, input_tokens: int, output_tokens: int, cost: float | None) -> None:
    for each in _started:
        each.tokens.labels(model, "input").inc(max(input_tokens, 0))
        each.tokens.labels(model, "output").inc(max(output_tokens, 0))
        each.cost.labels(model).inc(max(cost or 0, 0))
