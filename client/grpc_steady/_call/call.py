"""One logical call, from its first attempt to its outcome.

It is driven by callbacks: an attempt ends, a timer fires, the pool changes, the caller cancels. At any moment
it has attempts under way, or it owes one (while it backs off or waits for a connection), or it is settled.
A driver supplies `_open`, `failure_of` and `_has_headers`, and waits with `watch`.
"""

import math
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Self

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Phase, Silence
from grpc_steady._call import statuses
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call_events import CallEvents
from grpc_steady._call.diagnosis import diagnose
from grpc_steady._call.dispatcher import Admitted, Dispatcher
from grpc_steady._call.gate import Gate
from grpc_steady._call.outcome import Outcome, Step
from grpc_steady._call.plan import Again, CallPlan, Failure, first_hedge_delay
from grpc_steady._call.request import Binding, CallOptions, Metadata
from grpc_steady._call.seeker import Answered, Seeker, is_final
from grpc_steady._support import wire
from grpc_steady._support.clock import has_run_out
from grpc_steady._support.status import CHANNEL_CLOSED, EXPIRED, Pairs, Status, own_status
from grpc_steady.events import AttemptKind

_OK, _FULL, _NEVER = StatusCode.OK, StatusCode.RESOURCE_EXHAUSTED, math.inf
_HEDGE_AGAIN_IN = 0.1  # when there was nowhere to send it
_TRIED_KEPT = 16  # enough to steer retries, and a long stream must not hold on to every old connection
# gRPC counts 32 bytes for each header, and adds headers of its own.
_HEADER_OVERHEAD, _OWN_HEADERS = 32, 512


class Call(Outcome):
    __slots__ = (
        "_first", "_key", "_last_status", "_limit", "_metadata", "_not_run", "_plan", "_seeker", "_tried",
        "_wait_for_ready", "binding", "compression", "credentials", "current", "payload",
    )  # fmt: skip

    call = None
    """As for a `DirectCall`."""
    current: Attempt | None
    """The attempt to read from and write to, or the one that gave the outcome."""
    _tried: tuple[Connection, ...]
    _last_status: Status | None
    _plan: CallPlan | None
    _seeker: Seeker | None

    def __init__(self, core: Dispatcher, binding: Binding, admitted: Admitted, options: CallOptions) -> None:
        self.core, self.binding = core, binding
        self.route, self.payload, self._metadata, self._key, self.started, self._limit, self._first, _ = (
            admitted
        )
        self.deadline = self.started + self._limit
        self.credentials, self._wait_for_ready, self.compression = options
        self.settled = self.done = self.cancelled = False
        self.version = self.attempts = self._not_run = 0
        self.failure = self.current = self._entered_at = self._owed = self._last_status = None
        self._plan = self._seeker = self._timer = self._events = None
        self._live = self._tried = self._watchers = self._done_callbacks = ()

    # What a driver supplies.

    def _open(self, attempt: Attempt, timeout: float | None, metadata: Metadata | None) -> Any:
        """Start a grpcio call. It must have `cancel` and `add_done_callback`."""
        raise NotImplementedError

    @staticmethod
    def failure_of(raw: Any, /) -> Status | None:
        """The status of a grpcio call that is done, or None if it is OK."""
        raise NotImplementedError

    @staticmethod
    def trailers_of(raw: Any, /) -> Pairs:
        """Those of a grpcio call that is done."""
        return ()

    def _open_place(
        self, connection: Connection, timeout: float, headers: Metadata, answered: Answered
    ) -> Callable[[], object]:
        """Take a place in the line of a server with `Admission`, and return what gives it up."""
        raise NotImplementedError

    def _has_headers(self, raw: Any) -> bool:
        """Whether response headers have come, even empty ones. Asked only if `route.headers_commit`."""
        raise NotImplementedError

    def _blocks(self) -> bool:
        """Whether its caller waits inside the function that starts it."""
        return False

    # What a driver calls.

    def start(self) -> None:
        core, first, attempt = self.core, self._first, None
        try:
            with core.lock:
                self._enter(copy_context())
                if type(first) is Connection and self.started < core.fleet.matters_until:
                    first = self._seek().first(first, self.started)
                if type(first) is Connection:
                    attempt = self._begin(first, "first", self.started)
            if attempt is None:
                self._decide(self._start_unplaced, first)
            elif core.closed:
                self.abort(CHANNEL_CLOSED)
            else:
                self._send(attempt, raising=True)
        except BaseException:
            self.cancel()  # the caller gets no handle to do it with
            raise

    def adopt(self, raw: Any, context: Context, *, succeeded: bool) -> Attempt:
        """In place of `start`, if the first attempt has been made already. Needs the lock."""
        connection = self._first
        assert type(connection) is Connection
        if succeeded:
            self.current = attempt = Attempt(connection, self.started, 1, "first")
            self.settled, self.attempts, attempt.code = True, 1, _OK
        else:
            self._enter(context)
            attempt = self._begin(connection, "first", self.started)
        attempt.raw = raw
        return attempt

    def full(self) -> Self:
        """As for a `DirectCall`."""
        return self

    def _enter(self, context: Context) -> None:
        self.core.calls.add(self)
        if self.core.reporter.follows_calls():
            self._events = CallEvents(self.core, self.route, context)
        if self.route.gated and not isinstance(self._first, Status | Gate):
            self._entered_at = self.started
        self._first = None

    # What the channel calls.

    def launch(self) -> None:
        """Start the attempt that is owed, if any."""
        self._decide(self._place)

    def let_in(self) -> None:
        self._entered_at = self.core.now()
        self._clear_timer()
        self.core.runtime.call_soon(self.launch)  # a new limit comes from any thread

    def hedge_off_silence(self) -> None:
        """Hedge if every attempt is on a silent connection, and there is a better one."""
        least = min((attempt.connection.silence for attempt in self._live), default=Silence.NONE)
        if least >= Silence.SUSPECT:
            certain = least >= Silence.UNRESPONSIVE
            self._decide(self._hedge, partial(CallPlan.may_leave_silence, certain=certain))

    def leave(self, connection: Connection) -> None:
        """End its attempts on a dead connection, or move a stream that can resume off a silent one."""
        for attempt in self._live:
            if attempt.connection is connection:
                self._decide(self._leave, attempt)

    # Starting attempts.

    def _start_unplaced(self, first: Status | Gate | None) -> Step | None:
        if isinstance(first, Status):
            step: Step | None = self._settle(first.code, first)
        else:
            self._owed = "first"
            step = self._place() if first is None else self._line_up()
        if step is None or not self.settled or self._blocks():
            return step
        # As in grpcio it ends later, or a caller that loops on failure would hog its loop or its stack.
        self.core.runtime.call_soon(partial(self._take, step))
        return None

    def _line_up(self) -> Step | None:
        core, now = self.core, self.core.now()
        if core.closed or core.gate.enter():
            self._entered_at = None if core.closed else now
            return self._place()
        if (left := self.deadline - core.gate.time_needed(self.route.stats, now) - now) > 0:
            core.gate.line[self] = None
            self._set_timer(left, self._line_up)
            return None
        core.gate.refused_at = now
        status = statuses.too_many_calls(core)
        return self._settle(status.code, status)

    def _place(self) -> Step | None:
        core, kind, now = self.core, self._owed, self.core.now()
        if kind is None:
            return None
        if core.closed:
            return self._settle(CHANNEL_CLOSED.code, CHANNEL_CLOSED)
        if now >= self.deadline:
            return self._expire()
        seeker, connection = self._seeker, None
        if seeker is not None and seeker.is_searching:
            connection = seeker.begin(now)
            if seeker.waits_until > now:
                self._set_timer(seeker.waits_until - now, self._place)
                return partial(seeker.take_places, self._open_place, self.launch)
        connection = connection or core.begin(self.route, now, self.deadline - now, self._tried, self._key)
        if connection is None:
            return self._wait(now)
        self._owed = None
        core.waiting.pop(self, None)
        self._clear_timer()
        return partial(self._send, self._begin(connection, kind, now))

    def _wait(self, now: float) -> Step | None:
        core = self.core
        wait_for_ready = self.route.wait_for_ready if self._wait_for_ready is None else self._wait_for_ready
        until = core.balancer.outages.wait_until(now, wait_for_ready)
        if core.balancer.effects.pending:
            core.wake()
        if now >= until:
            return self._settle(StatusCode.UNAVAILABLE, statuses.no_backend(core, self._last_status))
        core.waiting[self] = None
        self._set_timer(min(until, self.deadline) - now, self._place)
        return None

    def _stop_waiting(self) -> None:
        self.core.waiting.pop(self, None)
        self.core.gate.line.pop(self, None)

    def _expire(self) -> Step:
        status = EXPIRED
        if self in self.core.waiting:
            status = statuses.expired_waiting(self.core, self.route, self._limit, self._last_status)
        return self._settle(status.code, status)

    def _begin(self, connection: Connection, kind: AttemptKind, now: float) -> Attempt:
        self.attempts = number = self.attempts + 1
        self.current = attempt = Attempt(connection, now, number, kind)
        self._live += (attempt,)
        if self._seeker is not None:
            attempt.headers = self._seeker.attempt_begun()
        if self.route.sets_timers:
            self._set_timers(attempt)
        return attempt

    def _set_timers(self, attempt: Attempt) -> None:
        route, age = self.route, self.core.now() - attempt.started
        if route.hedge is not None:
            delay = self._plan.hedge_delay() if self._plan else first_hedge_delay(route)
            self._set_timer(delay - age, self._hedge)
        if route.attempt_timeout < _NEVER:
            attempt.timer = self._later(route.attempt_timeout - age, self._attempt_timed_out, attempt)

    def _send(self, attempt: Attempt, *, raising: bool = False) -> None:
        timeout = None if self.deadline == _NEVER else self.deadline - attempt.started
        metadata = self._metadata + attempt.headers
        if previous := attempt.number - 1 - self._not_run:
            metadata += ((wire.PREVIOUS_ATTEMPTS_HEADER, str(previous)),)
        try:
            attempt.raw = raw = self._open(attempt, timeout, metadata or None)
            raw.add_done_callback(partial(self.raw_ended, attempt))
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
        if self._seeker is not None:
            self._seeker.leave_places()

    def _hedge(self, allowed: Callable[[CallPlan], bool] = CallPlan.may_hedge) -> Step | None:
        core, now = self.core, self.core.now()
        if not self._live:
            return None
        in_use = tuple(attempt.connection for attempt in self._live)
        for each in in_use:
            if each.phase is Phase.READY:
                core.wake(each.overdue_at)
        connection = core.begin(self.route, now, self.deadline - now, self._tried + in_use, self._key)
        if connection is not None and connection.silence < Silence.SUSPECT:
            if allowed(self._planned()):
                return partial(self._send, self._begin(connection, "hedge", now))
        elif allowed is CallPlan.may_hedge:
            self._set_timer(_HEDGE_AGAIN_IN, self._hedge)
        if connection is not None:
            core.end(connection, self.route, now, None)
        return None

    # Ending attempts.

    def raw_ended(self, attempt: Attempt, raw: Any) -> None:
        if attempt.code is None:
            self._decide(self._ended, attempt, raw)

    def _ended(self, attempt: Attempt, raw: Any) -> Step | None:
        if attempt.code is not None:
            return None
        status = self.failure_of(raw)
        if status is not None:
            return self._failed(attempt, status)
        if attempt.connection.greetings_due:
            self.core.note_greeting(attempt.connection, self.trailers_of(raw))
        if attempt is not self.current:
            self.route.stats.hedged_in_vain()
            self.current = attempt
        self._release(attempt, _OK)
        return self._settle(_OK, None, attempt)

    def _failed(self, attempt: Attempt, status: Status) -> Step | None:
        core, now = self.core, self.core.now()
        if core.closed:
            self._release(attempt, status.code)
            return self._settle(status.code, None, attempt)
        if attempt.connection.silence is Silence.DEAD:
            return self._leave(attempt)
        if status.code is _FULL and (full := wire.full_in(status.trailer(wire.FULL_TRAILER), core.nonce)):
            return self._refused(attempt, status, full, now)
        failure, own = diagnose(core.balancer.pool, core.nonce, attempt, status, now), None
        expired = status.code is StatusCode.DEADLINE_EXCEEDED and has_run_out(now - self.started, self._limit)
        if expired and self._limit == self.route.default_timeout:
            own = statuses.expired_on(self._whereabouts(attempt), self.route, self._limit)
        return self._move_on(attempt, status, failure) or self._end_with(attempt, status.code, own)

    def _refused(self, attempt: Attempt, status: Status, full: wire.Full, now: float) -> Step | None:
        """A server with `Admission` has not run it."""
        seeker, moves = self._seek(), len(self._live) > 1 or not is_final(attempt.headers)
        seeker.refused(attempt.connection, full, attempt.started, now)
        self.core.balancer.liveness.heard(attempt.connection, now)
        status = Status(status.code, status.details, debug=status.debug)  # the trailer must not be relayed
        step = self._move_on(attempt, status, Failure(status.code, not_run=moves, full=True))
        seeker.is_searching = moves and not self._live
        return step or self._end_with(attempt, status.code, status, blame=False)

    def _attempt_timed_out(self, attempt: Attempt) -> Step | None:
        """Giving up gains nothing unless another attempt can follow."""
        if attempt.code is not None:
            return None
        status = statuses.silent(self._whereabouts(attempt), "attempt_timeout", self.route.attempt_timeout)
        return self._move_on(attempt, status, Failure(status.code, timed_out=True))

    def _leave(self, attempt: Attempt) -> Step | None:
        if attempt.code is not None:
            return None
        status = statuses.dead(self._whereabouts(attempt))
        step = self._move_on(attempt, status, Failure(status.code, broken=True))
        if step is None and attempt.connection.silence is Silence.DEAD:
            return self._end_with(attempt, status.code, status)
        return step

    def _move_on(self, attempt: Attempt, status: Status, failure: Failure) -> Step | None:
        """End an attempt and go on with others. If the plan has none, change nothing and return None."""
        again = None
        if len(self._live) > 1:
            delay = self._planned().after_failed_hedge(failure)
            if delay is None:
                return None
            self._set_timer(delay, self._hedge)
        else:
            if self.route.headers_commit:
                failure = failure._replace(committed=self._is_committed(attempt))
            if (again := self._again(attempt, failure)) is None:
                return None
            self._clear_timer()
        self._release(attempt, status.code, blame=not (failure.not_run or failure.full))
        self.current = self._live[-1] if self._live else None
        self._last_status, self._tried = status, (*self._tried, attempt.connection)[-_TRIED_KEPT:]
        self._not_run += failure.not_run
        self._events = self._events or CallEvents(self.core, self.route, copy_context())
        return partial(self._go_on, attempt, again)

    def _is_committed(self, attempt: Attempt) -> bool:
        headers = sum(_HEADER_OVERHEAD + len(key) + len(value or "") for key, value in self._metadata)
        too_large = _OWN_HEADERS + headers + self._request_size() > self.route.settings.retry_buffer_size
        return too_large or (attempt.raw is not None and self._has_headers(attempt.raw))

    def _request_size(self) -> int:
        return len(self.payload or b"")

    def _again(self, attempt: Attempt, failure: Failure) -> Again | None:
        return self._planned().after_failure(failure, self.core.now(), responded=False, replayable=True)

    def _go_on(self, ended: Attempt, again: Again | None) -> None:
        assert self._events is not None
        assert ended.code is not None
        try:
            if ended.raw is not None:
                self._cancel_raw(ended.raw)
            self._events.attempt_ended(ended)
            if again is not None:
                self._events.retrying(self.attempts + 1, again, ended.code)
        finally:
            if again is not None:
                self._decide(self._owe, again)

    def _owe(self, again: Again) -> Step | None:
        self._owed = "resume" if again.reason == "resume" else "retry"
        if not again.delay:
            return self._place()
        self._set_timer(again.delay, self._place)
        return None

    def _end_with(
        self, attempt: Attempt, code: StatusCode, own: Status | None, *, blame: bool = True
    ) -> Step:
        self._release(attempt, code, blame=blame)
        self.current = attempt
        return self._settle(code, own, attempt)

    # Small parts.

    def _planned(self) -> CallPlan:
        if self._plan is None:
            self._plan = CallPlan(self.route, self.deadline, self.core.random)
        return self._plan

    def _seek(self) -> Seeker:
        if self._seeker is None:
            self._seeker = Seeker(self.core, self.route, self._request_size(), self._key, self.deadline)
            self._done_callbacks = (self._seeker.end, *self._done_callbacks)
        return self._seeker

    def _whereabouts(self, attempt: Attempt) -> str:
        addresses = dict.fromkeys(connection.address for connection in (*self._tried, attempt.connection))
        return f"{self.core.target} ({', '.join(addresses)})"
