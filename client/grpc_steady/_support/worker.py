"""A thread that runs timers, and exists only while it has some."""

import contextlib
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable

from grpc_steady._support.clock import now
from grpc_steady._support.fork_gate import fork_gate
from grpc_steady._support.log import guarded
from grpc_steady._support.timers import Timer, TimerQueue

_LONGEST_SLEEP = 3600.0


class Worker:
    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._timers = TimerQueue()
        self._thread: threading.Thread | None = None
        self.thread_id: int | None = None
        self._sleeps_until = -math.inf
        # Releasing a bare lock is safe inside a finalizer.
        self._bell = threading.Lock()
        self._bell.acquire()
        self._from_finalizers: deque[Callable[[], object]] = deque()

    def call_later(self, delay: float, action: Callable[[], object]) -> Timer:
        if sys.is_finalizing():
            raise RuntimeError("grpc-steady: no thread can run while the interpreter shuts down")
        with self._lock:
            due = now() + delay
            timer = self._timers.add(due, action)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                thread.start()
                self._thread = thread
            elif due < self._sleeps_until:
                self._sleeps_until = -math.inf
                self._ring()
        return timer

    def cancel(self, timer: Timer) -> None:
        """Unlike `timer.cancel()`, this also lets the thread end now if it has no other timer."""
        timer.cancel()
        self.end_if_idle()

    def end_if_idle(self) -> None:
        with self._lock:
            if self._timers.next_due() == math.inf:
                self._ring()

    def call_from_finalizer(self, action: Callable[[], object]) -> None:
        self._from_finalizers.append(action)
        self._ring()

    def wait_until_idle(self, timeout: float) -> None:
        """Let the thread see that its timers were cancelled, and end."""
        thread = self._thread
        if thread is not None and thread is not threading.current_thread():
            self._ring()
            thread.join(timeout)

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # it is ringing already
            self._bell.release()

    def _run(self) -> None:
        self.thread_id = threading.get_ident()
        while self._step():
            pass

    def _step(self) -> bool:
        action = None
        with self._lock:
            due = self._timers.next_due()
            if due == math.inf and not self._from_finalizers:
                self._thread = self.thread_id = None
                return False
            sleep = due - now()
            self._sleeps_until = due if sleep > 0 else -math.inf
            if sleep <= 0:
                action = self._timers.pop()
        if sleep > 0 and self._from_finalizers:
            action = self._from_finalizers.popleft()
        elif sleep > 0:
            self._bell.acquire(timeout=min(sleep, _LONGEST_SLEEP))
        if action is not None:
            # Not even a hook's sys.exit() may end the thread while it has timers.
            with fork_gate.working(), contextlib.suppress(BaseException):
                guarded(action)
        return True


def in_background(action: Callable[[], object]) -> None:
    """Run what may block on a thread of its own or, if none can be had, here."""

    def run() -> None:
        with fork_gate.working():
            guarded(action)

    try:
        threading.Thread(target=run, name="grpc-steady-task", daemon=True).start()
    except RuntimeError:
        guarded(action)


timers = Worker("grpc-steady")
"""The one for the whole process. What runs on it must never block."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=timers.reset)
