"""One logical call, from its first attempt to its outcome.

It is driven by callbacks: an attempt ends, its one timer fires, the pool changes, the caller cancels.
At any moment it has attempts under way, or it owes one (while it backs off or waits for a connection),
or it is settled. A driver supplies `_open` and `_failure_of`, and waits with `watch`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import grpc
from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Phase
from grpc_steady._call.attempt import Attempt, Narrator
from grpc_steady._call.deadlines import current_deadline
from grpc_steady._call.diagnosis import diagnose
from grpc_steady._call.plan import Again, CallPlan, Failure, first_hedge_delay
from grpc_steady._call.request import Binding, Metadata, metadata_problem
from grpc_steady._channel.core import Core
from grpc_steady._channel.runtime import Timer
from grpc_steady._support import wire
from grpc_steady._support.durations import format_duration
from grpc_steady._support.reporter import guarded
from grpc_steady._support.status import (
    CANCELLED,
    CANNOT_SERIALIZE,
    CHANNEL_CLOSED,
    EXPIRED,
    Status,
    own_status,
)
from grpc_steady.events import AttemptKind

_OK, _NEVER = StatusCode.OK, math.inf
_HEDGE_AGAIN_IN = 0.1  # when there was nowhere to send it
_TIMER_SLACK = 0.01  # grpcio's clock is not ours


class Call:
    __slots__ = (
        *("_by_default", "_done_callbacks", "_last_status", "_live", "_metadata", "_narrator", "_not_run"),
        *("_owed", "_plan", "_timer", "_tried", "_wait_for_ready", "_watchers", "attempts", "binding"),
        *("cancelled", "compression", "core", "credentials", "current", "deadline", "done", "failure"),
        *("payload", "route", "settled", "started", "version"),
    )

    def __init__(
        self,
        core: Core,
        binding: Binding,
        payload: Any,
        timeout: float | None,
        metadata: Any,
        credentials: grpc.CallCredentials | None,
        wait_for_ready: bool | None,
        compression: grpc.Compression | None,
    ) -> None:
        if not (credentials is None or isinstance(credentials, grpc.CallCredentials)):
            raise TypeError(f"credentials must be grpc.CallCredentials, not a {type(credentials).__name__}")
        self.core, self.binding, self.payload = core, binding, payload
        self.route = route = binding.route
        self.started = now = core.now()
        enclosing = current_deadline.get()
        limit, self._by_default = route.time_limit(timeout, None if enclosing is None else enclosing - now)
        self.deadline = now + limit
        self._metadata = tuple(metadata) if metadata else ()
        self.credentials, self.compression, self._wait_for_ready = credentials, compression, wait_for_ready
        self._narrator = self._new_narrator() if core.reporter.follows_calls() else None

        self.settled = False
        """The outcome is decided."""
        self.done = False
        """It has also been reported, so the caller may see it."""
        self.failure: Status | None = None
        """The outcome, if it is of our making."""
        self.cancelled = False
        self.current: Attempt | None = None
        """The attempt to read from and write to, or the one that gave the outcome."""
        self.version = 0
        """Counts the changes that a waiter could care about."""
        self.attempts = self._not_run = 0
        self._owed: AttemptKind | None = None
        self._live: tuple[Attempt, ...] = ()
        self._tried: tuple[Connection, ...] = ()
        self._last_status: Status | None = None
        self._plan: CallPlan | None = None
        self._timer: Timer | None = None
        self._watchers: tuple[Callable[[], object], ...] = ()
        self._done_callbacks: tuple[Callable[[], object], ...] = ()

    # What a driver supplies.

    def _open(self, attempt: Attempt, timeout: float | None, metadata: Metadata | None) -> Any:
        """Start a grpcio call. It must have `cancel` and `add_done_callback`."""
        raise NotImplementedError

    def _failure_of(self, raw: Any) -> Status | None:
        """The status of a grpcio call that is done, or None if it is OK."""
        raise NotImplementedError

    def _cancel_raw(self, raw: Any) -> None:
        raw.cancel()

    # What a driver calls.

    def start(self) -> None:
        core = self.core
        problem = metadata_problem(self._metadata) if self._metadata else None
        if problem or (self.payload is None and not self.route.streams_requests):
            self.abort(problem or CANNOT_SERIALIZE)
            return
        try:
            with core.lock:
                if core.closed:
                    raise core.runtime.closed_error()
                core.calls.add(self)
                core.balancer.totals.calls += 1
                connection = core.pick(self.route, self.started) if self.started < self.deadline else None
                attempt = connection and self._begin(connection, "first", self.started)
            if attempt:
                self._send(attempt, raising=True)
            else:
                self._owed = "first"
                self.launch()
        except BaseException:
            self.cancel()  # the caller gets no handle to do it with
            raise

    def take_over(self, connection: Connection, started: float, deadline: float, raw: Any) -> None:
        """Go on from a first attempt that was made without a `Call`, and failed."""
        attempt = Attempt(connection, started, 1, "first", deadline - started)
        attempt.raw = raw
        with self.core.lock:
            self.core.calls.add(self)
            self.started, self.deadline, self.attempts = started, deadline, 1
            self.current, self._live, self._tried = attempt, (attempt,), (connection,)
        self._raw_ended(attempt, raw)

    def watch(self, version: int, watcher: Callable[[], object]) -> bool:
        """Call `watcher` once, at the next change. Return False if there has been one since `version`."""
        with self.core.lock:
            # Added before the check, because `changed` takes the lock only if it sees a watcher.
            before, self._watchers = self._watchers, (*self._watchers, watcher)
            if self.version == version:
                return True
            self._watchers = before
            return False

    def unwatch(self, watcher: Callable[[], object]) -> None:
        with self.core.lock:
            self._watchers = tuple(other for other in self._watchers if other is not watcher)

    def when_done(self, callback: Callable[[], object]) -> bool:
        """Return False, and keep nothing, if it is done already."""
        with self.core.lock:
            if not self.done:
                self._done_callbacks += (callback,)
            return not self.done

    def time_remaining(self) -> float | None:
        return None if self.deadline == _NEVER else max(self.deadline - self.core.now(), 0)

    def cancel(self, status: Status = CANCELLED) -> bool:
        return self.abort(status, cancelled=True)

    def abort(self, status: Status, *, cancelled: bool = False) -> bool:
        with self.core.lock:
            if self.settled:
                return False
            self.cancelled = cancelled
            step = self._settle(status.code, status)
        step()
        return True

    def strand(self, status: Status) -> None:
        """End without touching grpcio or running callbacks: they belong to another process or loop."""
        if not self.settled:
            self.failure, self._live = status, ()
        self.settled = self.done = True

    # Starting attempts. Methods that return a step need the lock, and the step is taken outside it.

    def launch(self) -> None:
        """Start the attempt that is owed, if any."""
        with self.core.lock:
            step = self._place(self.core.now()) if self._owed and not self.settled else None
        if step is not None:
            step()

    def _place(self, now: float) -> Callable[[], None] | None:
        core, kind = self.core, self._owed
        assert kind is not None
        connection = core.pick(self.route, now, self._tried) if now < self.deadline else None
        if connection is None:
            return self._wait(now)
        self._owed = None
        core.waiting.pop(self, None)
        return partial(self._send, self._begin(connection, kind, now))

    def _wait(self, now: float) -> Callable[[], None] | None:
        core = self.core
        if core.closed:
            return self._settle(CHANNEL_CLOSED.code, CHANNEL_CLOSED)
        if now >= self.deadline:
            status = EXPIRED
            if self in core.waiting:
                status = core.no_backend(status.code, f"{self._expiry()} with ", self._last_status)
            return self._settle(status.code, status)
        wait_for_ready = self.route.wait_for_ready if self._wait_for_ready is None else self._wait_for_ready
        until = core.balancer.pool.wait_until(now, wait_for_ready)
        if core.balancer.outbox.stirred:
            core.upkeep.stir()
        if now >= until:
            return self._settle(
                StatusCode.UNAVAILABLE, core.no_backend(StatusCode.UNAVAILABLE, "", self._last_status)
            )
        core.waiting[self] = None
        self._set_timer(min(until, self.deadline) - now, self.launch)
        return None

    def _begin(self, connection: Connection, kind: AttemptKind, now: float) -> Attempt:
        route = self.route
        self.core.balancer.begin(connection, route, now)
        self.attempts = number = self.attempts + 1
        self.current = attempt = Attempt(connection, now, number, kind, self.deadline - now)
        self._live += (attempt,)
        self._tried += (connection,)
        if route.needs_plan:
            if not route.streams_responses and (limit := self._attempt_limit()) < attempt.timeout:
                attempt.timeout, attempt.cut_short = limit, True
            delay = self._plan.hedge_delay() if self._plan else first_hedge_delay(route)
            self._set_timer(delay, self._hedge)
        elif self._timer is not None:
            self._clear_timer()
        return attempt

    def _attempt_limit(self) -> float:
        return _NEVER if self._plan and self._plan.on_last_attempt else self.route.attempt_timeout

    def _send(self, attempt: Attempt, *, raising: bool = False) -> None:
        timeout, metadata = None if attempt.timeout == _NEVER else attempt.timeout, self._metadata
        if previous := attempt.number - 1 - self._not_run:
            metadata += ((wire.PREVIOUS_ATTEMPTS_HEADER, str(previous)),)
        try:
            attempt.raw = raw = self._open(attempt, timeout, metadata or None)
            raw.add_done_callback(partial(self._raw_ended, attempt))
        except Exception as error:
            if attempt.code is None:
                if raising:
                    raise
                self.abort(own_status(StatusCode.INTERNAL, f"grpcio could not start the call: {error!r}"))
            return
        # Whoever gave it up in the meantime had nothing to cancel yet.
        if attempt.code is not None:
            self._cancel_raw(raw)
        self.changed()

    def rescue(self) -> None:
        """Hedge if every attempt is on a silent connection, and there is a better one."""
        if all(attempt.connection.silent for attempt in self._live):
            self._hedge(CallPlan.may_rescue)

    def _hedge(self, allowed: Callable[[CallPlan], bool] = CallPlan.may_hedge) -> None:
        core = self.core
        with core.lock:
            if self.settled or not self._live:
                return
            now = core.now()
            for live in self._live:
                if live.connection.phase is Phase.READY:
                    core.upkeep.run_by(live.connection.overdue_at, now)
            connection = core.pick(self.route, now, self._tried)
            if connection is None or connection.suspect:
                if allowed is CallPlan.may_hedge:
                    self._set_timer(_HEDGE_AGAIN_IN, self._hedge)
                return
            if not allowed(self._planned()):
                return
            attempt = self._begin(connection, "hedge", now)
        self._send(attempt)

    # Ending attempts.

    def _raw_ended(self, attempt: Attempt, raw: Any) -> None:
        if attempt.code is not None:
            return
        status = self._failure_of(raw)
        with self.core.lock:
            if attempt.code is not None or self.settled:
                return
            if status is not None:
                step = self._failed(attempt, status)
            else:
                if attempt is not self.current:
                    self.route.latency.hedged_in_vain()
                    self.current = attempt
                self._release(attempt, _OK)
                step = self._settle(_OK, None, attempt)
        step()

    def _failed(self, attempt: Attempt, status: Status) -> Callable[[], None]:
        core, now = self.core, self.core.now()
        if core.closed:
            self._release(attempt, status.code)
            return self._settle(status.code, None, attempt)
        failure, own = diagnose(core, attempt, status, now), None
        if status.code is StatusCode.DEADLINE_EXCEEDED:
            if attempt.cut_short and now + _TIMER_SLACK >= attempt.started + self.route.attempt_timeout:
                return self._timed_out(attempt, "attempt_timeout", self.route.attempt_timeout)
            if self._by_default and now + _TIMER_SLACK >= self.deadline:
                own = own_status(status.code, f"{self._expiry()} on {self._whereabouts()}")
        return self._decide(attempt, status, failure, own)

    def _timed_out(self, attempt: Attempt, setting: str, limit: float) -> Callable[[], None]:
        problem = (
            f"nothing came from {self._whereabouts()} within Method.{setting} ({format_duration(limit)})"
        )
        status = own_status(StatusCode.DEADLINE_EXCEEDED, problem)
        return self._decide(attempt, status, Failure(status.code, timed_out=True), status)

    def _decide(
        self, attempt: Attempt, status: Status, failure: Failure, own: Status | None
    ) -> Callable[[], None]:
        self._release(attempt, status.code)
        self._last_status = status
        self._not_run += failure.not_run
        self._narrator = self._narrator or self._new_narrator()
        if self._live:
            delay = self._planned().after_failed_hedge(failure)
            if delay is not None:
                self.current = self._live[-1]
                self._set_timer(delay, self._hedge)
                return partial(self._go_on, attempt, None)
        elif again := self._again(failure, attempt.ended):
            self.current = None
            self._clear_timer()
            return partial(self._go_on, attempt, again)
        self.current = attempt
        return self._settle(status.code, own, attempt)

    def _again(self, failure: Failure, now: float) -> Again | None:
        return self._planned().after_failure(failure, now, responded=False, replayable=True)

    def _go_on(self, ended: Attempt, again: Again | None) -> None:
        assert self._narrator is not None
        assert ended.code is not None
        self._cancel_raw(ended.raw)
        self._narrator.attempt_ended(ended)
        if again is None:
            return
        self._narrator.retrying(self.attempts + 1, again, ended.code)
        with self.core.lock:
            if self.settled:
                return
            self._owed = "resume" if again.reason == "resume" else "retry"
            if again.delay:
                self._set_timer(again.delay, self.launch)
        if not again.delay:
            self.launch()

    def _release(self, attempt: Attempt, code: StatusCode) -> None:
        self._live = () if len(self._live) == 1 else tuple(each for each in self._live if each is not attempt)
        attempt.code = code
        attempt.ended = self.core.release(attempt.connection, self.route, attempt.started, code)

    # The outcome.

    def _settle(
        self, code: StatusCode, failure: Status | None, last: Attempt | None = None
    ) -> Callable[[], None]:
        self.settled = True
        given_up = self._live
        for attempt in given_up:
            self._release(attempt, StatusCode.CANCELLED)
        if failure is not None:
            self.failure = failure
        if self._timer is not None:
            self._clear_timer()
        if self._owed:
            self.core.waiting.pop(self, None)
        if given_up or failure or self._narrator:
            return partial(self._wind_up, code, last, given_up)
        return self._finish

    def _wind_up(self, code: StatusCode, last: Attempt | None, given_up: tuple[Attempt, ...]) -> None:
        ended = (last, *given_up) if last else given_up
        try:
            for attempt in ended if self.failure else given_up:
                if attempt.raw is not None:
                    self._cancel_raw(attempt.raw)
            if self._narrator is not None:
                for attempt in ended:
                    self._narrator.attempt_ended(attempt)
                self._narrator.call_ended(code, self.attempts, self.core.now() - self.started)
        finally:
            self._finish()

    def _finish(self) -> None:
        core = self.core
        with core.lock:
            self.done = True
            core.calls.discard(self)
        self.changed()
        if self._done_callbacks:
            callbacks, self._done_callbacks = self._done_callbacks, ()
            self._call_back(callbacks)

    def _call_back(self, callbacks: tuple[Callable[[], object], ...]) -> None:
        for callback in callbacks:
            guarded(callback)

    def changed(self) -> None:
        self.version += 1
        if self._watchers:
            with self.core.lock:
                watchers, self._watchers = self._watchers, ()
            for watcher in watchers:
                watcher()

    # Small parts.

    def _planned(self) -> CallPlan:
        if self._plan is None:
            self._plan = CallPlan(self.route, self.core.balancer.budgets, self.deadline, self.core.random)
        return self._plan

    def _set_timer(self, delay: float, action: Callable[[], None]) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None if delay == _NEVER else self.core.runtime.call_later(delay, action)

    def _clear_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _new_narrator(self) -> Narrator:
        return Narrator(self.core.reporter, self.core.runtime, self.core.destination.name, self.route.name)

    def _expiry(self) -> str:
        if not self._by_default:
            return "the deadline passed"
        limit = format_duration(self.route.default_timeout)
        return f"{self.route.name} was given no timeout, and Method.default_timeout ({limit}) passed"

    def _whereabouts(self) -> str:
        addresses = dict.fromkeys(connection.address for connection in self._tried)
        return f"{self.core.destination.name} ({', '.join(addresses)})"
