"""Makes a resolver of a blocking look-up, by repeating it on a schedule."""

import math
import random
import threading
from collections.abc import Callable

from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.lookups import Answer, LookupFailed
from grpc_steady._resolver.refresh import HUNG_AFTER, RefreshSchedule
from grpc_steady._resolver.resolver import Listener, Resolution, Resolver
from grpc_steady._support import worker
from grpc_steady._support.clock import now
from grpc_steady._support.fork_gate import fork_gate
from grpc_steady._support.timers import Timer

# A look-up that hangs cannot be stopped, only left behind.
_MAX_THREADS = 4
# A channel that wakes from idleness waits this long for a fresh answer before it gets the old one.
_WAIT_FOR_FRESH = 1.0


class Polling(Resolver):
    def __init__(self, look_up: Callable[[], Answer]) -> None:
        super().__init__()
        self._look_up = look_up
        self._schedule = RefreshSchedule(random.Random())
        self._timer: Timer | None = None
        self._threads = 0
        self._answered = self._trouble_at = -math.inf
        self._awaited: float | None = None
        self._repeat_at = math.inf

    def look_again(self) -> None:
        with self.lock:
            self._trouble_at = now()
            self._advance()

    def greet(self, listener: Listener) -> None:
        self._advance()
        if self._awaited is None:
            super().greet(listener)
        elif self.latest is not None and self.latest.endpoints:
            self._repeat_at = min(self._repeat_at, now() + _WAIT_FOR_FRESH)

    def listeners_changed(self) -> None:
        self._advance()

    def _advance(self) -> None:
        with self.lock:
            if self._timer is not None:
                worker.timers.cancel(self._timer)
                self._timer = None
            if refreshes := self.refreshes():
                wake = min(self._act(now(), min(refreshes)), self._repeat_at)
                if wake < math.inf:
                    self._timer = worker.timers.call_later(wake - now(), self._advance)

    def _act(self, moment: float, refresh: float) -> float:
        """Do what is due, and return when to look again."""
        if moment >= self._repeat_at and self.latest is not None:
            self._repeat_at = math.inf
            self.publish(self.latest)
        if self._awaited is not None:
            if moment < self._awaited + HUNG_AFTER:
                return self._awaited + HUNG_AFTER
            self._conclude(self._awaited, None, f"DNS look-up failed: no answer within {HUNG_AFTER:g}s")
        due = self._schedule.due(refresh, self._trouble_at)
        if moment < due:
            return due
        if self._threads >= _MAX_THREADS:
            return math.inf
        self._schedule.start(moment, refresh)
        try:
            threading.Thread(target=self._run, args=(moment,), name="grpc-steady-dns", daemon=True).start()
        except RuntimeError as error:
            self._conclude(moment, None, f"the look-up could not start: {error}")
            return self._schedule.due(refresh, self._trouble_at)
        self._awaited = moment
        self._threads += 1
        return moment + HUNG_AFTER

    def _run(self, started: float) -> None:
        answer, error = None, None
        with fork_gate.working():
            try:
                answer = self._look_up()
            except LookupFailed as failure:
                error = str(failure)
            except Exception as failure:
                error = f"the resolver raised {failure!r}"
            with self.lock:
                self._threads -= 1
                self._conclude(started, answer, error)
                self._advance()

    def _conclude(self, started: float, answer: Answer | None, error: str | None) -> None:
        if self._awaited == started:
            self._awaited = None
        # A late answer must not undo a newer one.
        if started < self._answered:
            return
        endpoints = self.latest.endpoints if self.latest else ()
        if answer:
            endpoints = tuple(Endpoint((address,)) for address in answer.addresses)
            self._schedule.ttl, self._answered = answer.ttl, started
        self._repeat_at = math.inf
        self.publish(Resolution(endpoints, error, now() - started))
