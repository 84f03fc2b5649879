"""Makes a resolver of a blocking watch, which runs on a thread for as long as a channel listens."""

import contextlib
import random
import threading
from collections.abc import Callable

from grpc_steady._resolver.resolver import (
    FIRST_ANSWER_WITHIN,
    WAIT_FOR_FRESH,
    Listener,
    Resolution,
    Resolver,
    describe,
    no_answer,
)
from grpc_steady._support import worker
from grpc_steady._support.clock import now
from grpc_steady._support.fork_gate import fork_gate
from grpc_steady._support.log import guarded
from grpc_steady._support.timers import Timer

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0  # before a watch runs again: it doubles while the runs are short
_JITTER = 0.5  # all clients lose a source at the same moment


class Run:
    """One run of a watch. It is over when the watch returns or raises, or when the last channel leaves."""

    def __init__(self, resolver: Watching) -> None:
        self.over = threading.Event()
        self.on_hint: Callable[[], object] | None = None
        """Called when the endpoints may be out of date, at any rate. It must not block."""
        self._resolver = resolver
        self._lock = threading.Lock()
        self._wakers: list[Callable[[], object]] = []

    def report(self, resolution: Resolution) -> None:
        self._resolver.accept(self, resolution)

    def fail(self, error: str) -> None:
        """The last endpoints stay."""
        self.report(Resolution(self._resolver.endpoints, error))

    def on_stop(self, waker: Callable[[], object]) -> None:
        """The waker makes the watch return. It is called if the last channel leaves during this run."""
        with self._lock:
            self._wakers.append(waker)
        if self.over.is_set():
            self.wake()

    def wake(self) -> None:
        with self._lock:
            wakers, self._wakers = self._wakers, []
        for waker in wakers:
            guarded(waker)


type Watcher = Callable[[Run], object]


class Watching(Resolver):
    """`new_watcher` is called whenever listening begins. A watcher may keep state between its runs."""

    def __init__(self, new_watcher: Callable[[], Watcher]) -> None:
        super().__init__()
        self._new_watcher = new_watcher
        self._stop: threading.Event | None = None
        self._run: Run | None = None
        self._impatience: Timer | None = None
        """Set until the watch first reports. Meanwhile `latest` is from an earlier time of listening."""

    def look_again(self) -> None:
        if (run := self._run) and run.on_hint:
            run.on_hint()

    def greet(self, listener: Listener) -> None:
        if self._stop is not None and self._impatience is None:
            super().greet(listener)

    def listeners_changed(self) -> None:
        if self.refresh is not None and self._stop is None:
            self._begin()
        elif self.refresh is None and self._stop is not None:
            self._stop.set()
            self._be_patient()
            run, self._run, self._stop = self._run, None, None
            if run is not None:
                run.over.set()
                # Wakers may block. No thread starts while the interpreter exits, and none is needed.
                with contextlib.suppress(RuntimeError):
                    _start_thread(run.wake)

    def _begin(self) -> None:
        stop = threading.Event()
        try:
            _start_thread(lambda: self._keep_running(stop))
        except RuntimeError as error:
            self.publish(Resolution(self.endpoints, f"the watch could not start: {error}"))
            worker.timers.call_later(LONGEST_PAUSE, self._try_again)
            return
        self._stop = stop
        patience = WAIT_FOR_FRESH if self.endpoints else FIRST_ANSWER_WITHIN
        self._impatience = worker.timers.call_later(patience, lambda: self._stop_waiting(stop, patience))

    def _try_again(self) -> None:
        with self.lock:
            self.listeners_changed()

    def _stop_waiting(self, stop: threading.Event, waited: float) -> None:
        with self.lock:
            if self._impatience is not None and not stop.is_set():
                self._impatience = None
                self.publish(Resolution(self.endpoints, no_answer(waited), waited))

    def _be_patient(self) -> None:
        if self._impatience is not None:
            worker.timers.cancel(self._impatience)
            self._impatience = None

    def _keep_running(self, stop: threading.Event) -> None:
        watcher, pause = self._new_watcher(), FIRST_PAUSE
        while True:
            with fork_gate.working(), self.lock:
                if stop.is_set():
                    return
                self._run = run = Run(self)
            started = now()
            try:
                watcher(run)
            except BaseException as failure:  # not even a sys.exit() may end the watch
                run.fail(describe(failure))
            with fork_gate.working(), self.lock:
                run.over.set()
                if self._run is run:
                    self._run = None
            if now() - started > LONGEST_PAUSE:
                pause = FIRST_PAUSE
            stop.wait(pause * random.uniform(1 - _JITTER, 1))
            pause = min(2 * pause, LONGEST_PAUSE)

    def accept(self, run: Run, resolution: Resolution) -> None:
        with fork_gate.working(), self.lock:
            if run.over.is_set():
                return
            last = self.latest if self._impatience is None else None
            if last is None or (last.endpoints, last.error) != (resolution.endpoints, resolution.error):
                self._be_patient()
                self.publish(resolution)
            self.forget_collected()
            self.listeners_changed()


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="grpc-steady-watch", daemon=True).start()
