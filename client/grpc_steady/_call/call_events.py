"""The events that tell of one call."""

import itertools
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

from grpc import StatusCode

from grpc_steady import events
from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.plan import Again
from grpc_steady._call.route import Route

_call_numbers = itertools.count(1)
_new: Callable[[type[Any]], Any] = object.__new__


class CallEvents:
    """Reports in the caller's `context`, on whichever thread the call goes on. None is the current one."""

    __slots__ = ("_call", "_context", "_method", "_reporter", "_target")

    def __init__(self, core: Dispatcher, route: Route, context: Context | None) -> None:
        self._reporter, self._target, self._method = core.reporter, core.target, route.name
        self._context, self._call = context, next(_call_numbers)

    def attempt_ended(self, attempt: Attempt) -> None:
        number, kind, connection = attempt.number, attempt.kind, attempt.connection
        self._report(self._attempt(number, kind, connection, attempt.code, attempt.started, attempt.ended))

    def retrying(self, number: int, again: Again, code: StatusCode) -> None:
        event, fields = self._event(events.Retrying)
        fields.update(number=number, delay=again.delay, reason=again.reason, code=code)
        self._report(event)

    def call_ended(self, code: StatusCode, attempts: int, duration: float) -> None:
        self._report(self._end(code, attempts, duration))

    def only_attempt_ended(
        self, connection: Connection, code: StatusCode, started: float, ended: float
    ) -> None:
        self._report(
            self._attempt(1, "first", connection, code, started, ended), self._end(code, 1, ended - started)
        )

    def _attempt(
        self,
        number: int,
        kind: str,
        connection: Connection,
        code: StatusCode | None,
        started: float,
        ended: float,
    ) -> events.Event:
        event, fields = self._event(events.Attempt)
        fields["number"], fields["kind"], fields["code"] = number, kind, code
        fields["address"], fields["connection"] = connection.address, connection.number
        fields["connection_age"], fields["duration"] = started - connection.ready_at, ended - started
        return event

    def _end(self, code: StatusCode, attempts: int, duration: float) -> events.Event:
        event, fields = self._event(events.CallEnd)
        fields["code"], fields["attempts"], fields["duration"] = code, attempts, duration
        return event

    def _event(self, kind: type[events.Event]) -> tuple[events.Event, dict[str, Any]]:
        # A frozen dataclass's own __init__ would cost more than all the rest of a healthy call.
        event = _new(kind)
        fields = event.__dict__
        fields["target"], fields["time"] = self._target, time.time()
        fields["method"], fields["call"] = self._method, self._call
        return event, fields

    def _report(self, *made: events.Event) -> None:
        if self._context is None:
            self._reporter.report(*made)
        else:
            # One context cannot be entered from two threads at once.
            self._context.copy().run(self._reporter.report, *made)
