"""Runs the user's hooks for the timer thread, which a slow hook must not hold up.

The timer thread waits for a quick hook, so that it hears of things in order and before the caller does.
A slow one uses up that patience, and falls behind on its own thread.
"""

import threading
from collections.abc import Callable

from grpc_steady._support.clock import now
from grpc_steady._support.worker import Worker

_LONGEST_WAIT = 0.1
_SHARE_OF_TIME = 0.1


class HookRunner:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._last_done: threading.Event | None = None
        self._patience, self._waited_at = _LONGEST_WAIT, now()

    def run(self, hook: Callable[[], None]) -> None:
        keeping_up = self._last_done is None or self._last_done.is_set()
        self._last_done = done = threading.Event()
        self._worker.call_later(0, hook)
        self._worker.call_later(0, done.set)
        if keeping_up:
            self._wait_for(done)

    def _wait_for(self, done: threading.Event) -> None:
        started = now()
        patience = min(self._patience + _SHARE_OF_TIME * (started - self._waited_at), _LONGEST_WAIT)
        done.wait(max(patience, 0))
        self._waited_at = now()
        self._patience = patience - (self._waited_at - started)
