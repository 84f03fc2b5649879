"""The thread behind a sync channel's deadlines and dials."""

import itertools
import threading

from grpc_steady._support import worker


def test_a_sleep_that_is_over_before_it_starts_does_not_last_for_ever(monkeypatch):
    """Before Python 3.13, about one such `SimpleQueue.get` in some thousands does, after a wake-up."""
    fired, timers, readings = threading.Event(), worker.Worker("timers"), itertools.count()

    def clock_that_stands_still():
        reading = next(readings)
        if reading % 2:
            timers.call_from_finalizer(lambda: None)
        return 0 if reading < 20_000 else 1

    monkeypatch.setattr(worker, "now", clock_that_stands_still)
    timers.call_later(1e-9, fired.set)
    assert fired.wait(20)
