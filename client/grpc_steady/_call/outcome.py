"""How a call ends: once, and with all that it holds given back.

Methods that return a step need the lock, and the step is taken outside it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from grpc import StatusCode

from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call_events import CallEvents
from grpc_steady._call.runtime import Timer
from grpc_steady._call.waitable import Waitable
from grpc_steady._support.log import guarded, logger
from grpc_steady._support.status import CANCELLED, Status, own_status
from grpc_steady.events import AttemptKind

type Step = Callable[[], None]

_NEVER = math.inf


class Outcome(Waitable):
    __slots__ = (
        "_entered_at", "_events", "_live", "_owed", "_timer", "attempts", "cancelled", "deadline", "failure",
        "started",
    )  # fmt: skip

    started: float
    deadline: float
    failure: Status | None
    """The outcome, if it is of our making."""
    cancelled: bool
    attempts: int
    _entered_at: float | None
    """When it passed the gate of `max_calls`."""
    _owed: AttemptKind | None
    _live: tuple[Attempt, ...]
    _timer: Timer | None
    _events: CallEvents | None

    def _stop_waiting(self) -> None:
        """Leave the lines that it waits in for its next attempt."""
        raise NotImplementedError

    # What a driver may change.

    def _cancel_raw(self, raw: Any) -> None:
        raw.cancel()

    def _take(self, step: Step) -> None:
        """It may run the user's code."""
        step()

    def time_remaining(self) -> float | None:
        return None if self.deadline == _NEVER else max(self.deadline - self.core.now(), 0)

    # Ending it.

    def cancel(self, status: Status = CANCELLED) -> bool:
        return self.abort(status, cancelled=True)

    def abort(self, status: Status, *, cancelled: bool = False) -> bool:
        with self.core.lock:
            if self.settled:
                return False
            self.cancelled = cancelled
            step = self._settle(status.code, status)
        self._take(step)
        return True

    def orphan(self, status: Status) -> None:
        """End without touching grpcio or running callbacks: they belong to another process or loop."""
        if not self.settled:
            self.failure, self._live = status, ()
        self.settled = self.done = True

    def _decide(self, decision: Callable[..., Step | None], *arguments: Any) -> None:
        """Every callback comes through here, so that no error of ours leaves the call unfinished."""
        try:
            with self.core.lock:
                step = None if self.settled else decision(*arguments)
        except Exception as error:
            step = partial(self._crash, error)
        if step is not None:
            self._take(step)

    def _release(self, attempt: Attempt, code: StatusCode, *, blame: bool = True) -> None:
        self._live = () if len(self._live) == 1 else tuple(each for each in self._live if each is not attempt)
        attempt.code = code
        if attempt.timer is not None:
            attempt.timer.cancel()
        attempt.ended = self.core.end(
            attempt.connection, self.route, attempt.started, code if blame else None
        )

    def _settle(self, code: StatusCode, failure: Status | None, last: Attempt | None = None) -> Step:
        self.settled = True
        if failure is not None:
            self.failure = failure
        given_up = self._live
        for attempt in given_up:
            self._release(attempt, StatusCode.CANCELLED)
        if self._timer is not None:
            self._clear_timer()
        if self._entered_at is not None:
            self.core.gate.leave(self.route.stats, self._entered_at, self.core.now(), code)
        if self._owed:
            self._stop_waiting()
        if given_up or failure or self._events:
            return partial(self._wind_up, code, last, given_up)
        return self._finish

    def _wind_up(self, code: StatusCode, last: Attempt | None, given_up: tuple[Attempt, ...]) -> None:
        ended = (last, *given_up) if last else given_up
        try:
            for attempt in ended if self.failure else given_up:
                if attempt.raw is not None:
                    self._cancel_raw(attempt.raw)
            if self._events is not None:
                for attempt in ended:
                    self._events.attempt_ended(attempt)
                self._events.call_ended(code, self.attempts, self.core.now() - self.started)
        finally:
            self._finish()

    def _crash(self, error: Exception) -> None:
        logger.error("a call of %s met an error inside grpc-steady", self.route.name, exc_info=error)
        status = own_status(StatusCode.INTERNAL, f"an error inside the library: {error!r}")
        guarded(self.abort, status)
        if not self.done:
            self.settled, self.failure = True, status
            self._finish()

    # Its timers.

    def _later(self, delay: float, decision: Callable[..., Step | None], *arguments: Any) -> Timer:
        return self.core.runtime.call_later(delay, partial(self._decide, decision, *arguments))

    def _set_timer(self, delay: float, decision: Callable[[], Step | None]) -> None:
        """In place of the last one, which may have fired already and be waiting for the lock."""
        self._clear_timer()
        if delay < _NEVER:
            self._timer = timer = self._later(delay, lambda: decision() if self._timer is timer else None)

    def _clear_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
