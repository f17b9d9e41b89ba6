import math
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from wellread import Library
from wellread.assistant.excerpts import PassageWindow
from wellread.retrieval.encoders import scheduler as module
from wellread.retrieval.encoders.scheduler import Scheduler, mark_background
from wellread.telemetry import on_behalf_of, requesting_user


class Queue:
    """One core, which is held until all requests wait. A call is a name and its seconds, on a clock of its own."""

    def __init__(self, monkeypatch):
        self.scheduler, self.order, self.now, self.threads = Scheduler(), "", 1000.0, []
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))

    def call(self, item):
        self.order, self.now = self.order + item[0], self.now + item[1]

    def add(self, user, calls, seconds=0.125):
        def ask():
            if user == "_":
                mark_background()
            with on_behalf_of(user.lower()):
                self.scheduler.map(self.call, [(user, seconds)] * calls, 1)

        expected = self.scheduler.waiting() + calls
        self.threads.append(threading.Thread(target=ask))
        self.threads[-1].start()
        while self.scheduler.waiting() < expected:
            time.sleep(0.001)

    def order_of(self, *requests):
        self.scheduler.map(lambda _: [self.add(*each) for each in requests], [0], 1)
        for each in self.threads:
            each.join()
        return self.order


@pytest.fixture
def queue(monkeypatch):
    return Queue(monkeypatch)


def test_questions_go_before_background_work(queue, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", math.inf)
    assert queue.order_of(("_", 2), ("_", 1), ("a", 5)) == "aaaaa___"


def test_background_work_gets_one_call_after_each_wait(queue):
    assert queue.order_of(("_", 2), ("_", 2), ("a", 10)) == "aaaa_aaa_aaa__"


def test_many_requests_of_one_user_take_one_share(queue):
    assert queue.order_of(("a", 2), ("A", 2), ("A", 1), ("b", 2)) == "ababAAA"


def test_a_long_call_counts_by_its_time(queue):
    assert queue.order_of(("a", 2, 0.5), ("b", 6)) == "abbbbabb"


def test_time_used_earlier_is_not_held_against_a_user(queue):
    with on_behalf_of("a"):
        queue.scheduler.map(queue.call, [("", 0.125)] * 100, 1)
    assert queue.order_of(("a", 3), ("b", 3)) == "bababa"


def test_as_many_calls_run_at_once_as_there_are_jobs():
    scheduler, running, seen, pair = Scheduler(), [], [], threading.Barrier(2, timeout=60)

    def call(item):
        running.append(item)
        time.sleep(0.001)
        seen.append(len(running))
        running.pop()
        return -item

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: scheduler.map(call, range(n), 2), range(12)))
    assert results == [[-item for item in range(n)] for n in range(12)]
    assert max(seen) <= 2
    assert sorted(scheduler.map(lambda _: pair.wait(), "ab", 2)) == [0, 1]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("on_the_callers_thread", [True, False])
def test_a_failure_reaches_the_caller_and_frees_the_cores(error, on_the_callers_thread):
    scheduler, own, pair = Scheduler(), threading.current_thread(), threading.Barrier(2, timeout=60)

    def call(item):
        if item < 2:
            pair.wait()
        if (threading.current_thread() is own) == on_the_callers_thread:
            raise error

    with pytest.raises(error):
        scheduler.map(call, range(50), 2)
    assert scheduler.waiting() == 0
    assert sorted(scheduler.map(lambda _: pair.wait(), "ab", 2)) == [0, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_only_the_background_thread_loses_priority():
    before = os.nice(0)
    with ThreadPoolExecutor(1, initializer=mark_background) as pool:
        assert pool.submit(os.nice, 0).result() == min(before + module.NICENESS, 19)
    assert os.nice(0) == before


def test_an_ingest_waits_as_background_work_and_a_question_as_its_user(tmp_path, monkeypatch):
    (tmp_path / "rent.md").write_text("The rent is due on the first of each month.\n\n# Pets\n\nNone.")
    seen, urgency = set(), Scheduler._urgency
    monkeypatch.setattr(Scheduler, "_urgency", lambda own, request: seen.add(request.user) or urgency(own, request))
    with Library(tmp_path / "home") as library:
        library.ingest(tmp_path / "rent.md")
        assert None in seen
        seen.clear()
        assert library.ask("When is the rent due?", user="ann").answered
    assert seen == {"ann"}
    assert requesting_user.get() == ""


def test_one_users_quoting_does_not_wait_for_anothers(tmp_path, monkeypatch):
    (tmp_path / "rent.md").write_text("The rent is due on the first of each month. The roof is new.")
    both, excerpts = threading.Barrier(2, timeout=20), PassageWindow.excerpts
    monkeypatch.setattr(PassageWindow, "excerpts", lambda own: (both.wait(), excerpts(own))[1])
    with Library(tmp_path / "home") as library, ThreadPoolExecutor(2) as pool:
        library.ingest(tmp_path / "rent.md")
        answers = pool.map(lambda user: library.ask("When is the rent due?", user=user), ["ann", "leo"])
        assert all("first of each month" in each.answer for each in answers)
