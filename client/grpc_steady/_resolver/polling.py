"""Makes a resolver of a blocking look-up, by repeating it on a schedule."""

import math
import random
import threading
from collections.abc import Callable
from typing import NamedTuple

from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.lingering import Lingering
from grpc_steady._resolver.refresh import RefreshSchedule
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
from grpc_steady._support.timers import Timer

# The system's resolver has tried twice by then. Another look-up may start beside the one that hangs.
HUNG_AFTER = 10.0
# A look-up that hangs cannot be stopped, only left behind.
_MAX_THREADS = 4


class Found(NamedTuple):
    endpoints: tuple[Endpoint, ...]
    ttl: float | None = None
    error: str | None = None
    """Why some endpoints may be missing."""


class Polling(Resolver):
    def __init__(self, look_up: Callable[[], Found], *, may_be_partial: bool = False) -> None:
        super().__init__()
        self._look_up = look_up
        self._lingering = Lingering() if may_be_partial else None
        self._schedule = RefreshSchedule(random.Random())
        self._timer: Timer | None = None
        self._threads = 0
        self._answered = self._trouble_at = -math.inf
        self._awaited: float | None = None
        self._repeat_at = self._give_up_at = math.inf

    def look_again(self) -> None:
        with self.lock:
            self._trouble_at = now()
            self._advance()

    def greet(self, listener: Listener) -> None:
        self._advance()
        if self._awaited is None:
            super().greet(listener)
        elif self.endpoints:
            self._repeat_at = min(self._repeat_at, now() + WAIT_FOR_FRESH)

    def listeners_changed(self) -> None:
        self._advance()

    def _advance(self) -> None:
        with self.lock:
            if self._timer is not None:
                worker.timers.cancel(self._timer)
                self._timer = None
            if (refresh := self.refresh) is not None:
                wake = min(self._act(now(), refresh), self._repeat_at, self._give_up_at)
                if wake < math.inf:
                    self._timer = worker.timers.call_later(wake - now(), self._advance)

    def _act(self, moment: float, refresh: float) -> float:
        """Do what is due, and return when to look again."""
        if moment >= self._repeat_at and self.latest is not None:
            self._report(self.endpoints, self.latest.error, self.latest.duration)
        if moment >= self._give_up_at:
            self._report((), no_answer(FIRST_ANSWER_WITHIN), FIRST_ANSWER_WITHIN)
        if self._awaited is not None:
            if moment < self._awaited + HUNG_AFTER:
                return self._awaited + HUNG_AFTER
            if self.latest is None:
                self._give_up_at = min(self._give_up_at, self._awaited + FIRST_ANSWER_WITHIN)
                self._awaited = None
            else:
                self._conclude(self._awaited, None, no_answer(HUNG_AFTER))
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
        found, error = None, None
        with fork_gate.working():
            try:
                found = self._look_up()
                error = found.error
            except BaseException as failure:  # even after a sys.exit() the thread must be counted out
                error = describe(failure)
            with self.lock:
                self._threads -= 1
                self._conclude(started, found, error)
                self._advance()

    def _conclude(self, started: float, found: Found | None, error: str | None) -> None:
        if self._awaited == started:
            self._awaited = None
        # A late answer must not undo a newer one.
        if started < self._answered:
            return
        if found:
            self._schedule.ttl, self._answered = found.ttl, started
            if self._lingering:
                self._lingering.note(found.endpoints, now())
        self._report(found.endpoints if found else self.endpoints, error, now() - started)

    def _report(self, endpoints: tuple[Endpoint, ...], error: str | None, duration: float) -> None:
        self._repeat_at = self._give_up_at = math.inf
        if self._lingering:
            endpoints, self._repeat_at = self._lingering.endpoints(now())
        self.publish(Resolution(self.reusing(endpoints), error, duration))
