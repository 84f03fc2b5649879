"""The hot path: a unary call that has needed no decision is a pick, a few counters and grpcio's call.

It becomes a full `Call` when its attempt fails, when a hedge or a timeout is due, or when someone wants more
of it than its response.
"""

import math
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call import Call
from grpc_steady._call.call_events import CallEvents
from grpc_steady._call.dispatcher import Admitted, Dispatcher
from grpc_steady._call.plan import first_hedge_delay
from grpc_steady._call.request import Binding, CallOptions
from grpc_steady._call.runtime import Timer
from grpc_steady._call.waitable import Waitable
from grpc_steady._support.status import Status

_OK, _CANCELLED = StatusCode.OK, StatusCode.CANCELLED


def conclude(core: Dispatcher, admitted: Admitted, code: StatusCode | None, context: Context | None) -> None:
    """Count and report the end of a call that never became a `Call`. With no `code`, its caller gave up."""
    route, _, _, _, started, _, _, connection = admitted
    assert connection is not None
    try:
        ended = core.end(connection, route, started, code)
    finally:  # a signal handler may raise, and a lost place would lower the limit for good
        if route.gated:
            with core.lock:
                core.gate.leave(route.stats, started, core.now(), code or _CANCELLED)
    if core.reporter.follows_calls():
        CallEvents(core, route, context).only_attempt_ended(connection, code or _CANCELLED, started, ended)


class DirectCall[Full: Call](Waitable):
    __slots__ = (
        "_admitted",
        "_attempt",
        "_binding",
        "_context",
        "_kind",
        "_options",
        "_timer",
        "call",
        "raw",
    )

    call: Full | None
    """What it has become."""
    _attempt: Attempt
    _timer: Timer | None

    def __init__(
        self,
        kind: type[Full],
        core: Dispatcher,
        binding: Binding,
        admitted: Admitted,
        options: CallOptions,
        raw: Any,
    ) -> None:
        """`raw` is the grpcio call of its first attempt."""
        self._kind, self.core, self._binding = kind, core, binding
        self._admitted, self._options, self.raw = admitted, options, raw
        self.route = route = admitted[0]
        self._context = copy_context()
        self.settled = self.done = False
        self.call = self._timer = None
        self._watchers = self._done_callbacks = ()
        self.version = 0
        try:
            with core.lock:
                core.calls.add(self)
                if (
                    route.sets_timers
                    and (due := min(first_hedge_delay(route), route.attempt_timeout)) < math.inf
                ):
                    self._timer = core.runtime.call_later(due, self.full)
            raw.add_done_callback(self._raw_ended)
        except BaseException:
            self.full().cancel()  # the caller gets no handle to do it with
            raise

    def _raw_ended(self, raw: Any) -> None:
        with self.core.lock:
            self.settled = self.call is None and self._kind.failure_of(raw) is None
            if (connection := self._admitted[-1]) and connection.greetings_due and self.settled:
                self.core.note_greeting(connection, self._kind.trailers_of(raw))
        if not self.settled:
            self.full().raw_ended(self._attempt, raw)
            return
        try:
            if self._timer is not None:
                self._timer.cancel()
            conclude(self.core, self._admitted, _OK, self._context)
            self._drop_request()
        finally:
            self._finish()
            if self.call is not None and not self.call.done:
                self.call._finish()

    def full(self) -> Full:
        with self.core.lock:
            if self.call is None:
                call = self._new_call()
                self._attempt = call.adopt(self.raw, self._context, succeeded=self.settled)
                call.done = self.done
                if not self.done:
                    call._watchers, call._done_callbacks = self._watchers, self._done_callbacks
                    self._watchers = self._done_callbacks = ()
                if self._timer is not None:
                    self._timer.cancel()
                self.core.calls.discard(self)
                self._drop_request()
                self.call = call
                self.version += 1
            return self.call

    def _drop_request(self) -> None:
        """A finished future may be kept for long, and grpcio's holds no request."""
        route, _, metadata, key, started, limit, first, direct = self._admitted
        self._admitted = route, None, metadata, key, started, limit, first, direct

    def _new_call(self) -> Full:
        return self._kind(self.core, self._binding, self._admitted, self._options)

    def when_done(self, callback: Callable[[], object]) -> bool:
        with self.core.lock:
            return super().when_done(callback) if self.call is None else self.call.when_done(callback)

    # What the channel calls.

    def leave(self, connection: Connection) -> None:
        if connection is self._admitted[-1]:
            self.full().leave(connection)

    def hedge_off_silence(self) -> None:
        self.full().hedge_off_silence()

    def abort(self, status: Status, *, cancelled: bool = False) -> bool:
        return self.full().abort(status, cancelled=cancelled)

    def orphan(self, status: Status) -> None:
        """Without the lock, which a thread of another process may hold."""
        self.call = self._new_call()
        self.call.orphan(status)
