"""The events that tell of one call."""

import itertools
import time
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from grpc import StatusCode

from grpc_steady import events
from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.plan import Again
from grpc_steady._call.reporter import Reporter

_call_numbers = itertools.count(1)
_new: Callable[[type[Any]], Any] = object.__new__


class CallEvents:
    _context: Context | None = None

    def __init__(self, reporter: Reporter, target: str, method: str) -> None:
        self._reporter, self._target, self._method, self._call = reporter, target, method, next(_call_numbers)

    def keep_context(self) -> CallEvents:
        """Report with the caller's context variables, on whichever thread the call goes on."""
        self._context = copy_context()
        return self

    def attempt_ended(self, attempt: Attempt) -> None:
        connection = attempt.connection
        fields = {
            "number": attempt.number,
            "kind": attempt.kind,
            "address": connection.address,
            "connection": connection.number,
            "connection_age": attempt.started - connection.ready_at,
            "code": attempt.code,
            "duration": attempt.ended - attempt.started,
        }
        self._report(events.Attempt, fields)

    def only_attempt_ended(
        self, connection: Connection, code: StatusCode, started: float, ended: float
    ) -> None:
        """For a call that was made without a `Call`."""
        attempt = Attempt(connection, started, 1, "first")
        attempt.code, attempt.ended = code, ended
        self.attempt_ended(attempt)
        self.call_ended(code, 1, ended - started)

    def retrying(self, number: int, again: Again, code: StatusCode) -> None:
        self._report(
            events.Retrying, {"number": number, "delay": again.delay, "reason": again.reason, "code": code}
        )

    def call_ended(self, code: StatusCode, attempts: int, duration: float) -> None:
        self._report(events.CallEnd, {"code": code, "attempts": attempts, "duration": duration})

    def _report(self, kind: type[events.Event], fields: dict[str, Any]) -> None:
        # A frozen dataclass's own __init__ would cost more than all the rest of a healthy call.
        event = _new(kind)
        vars(event).update(
            fields, target=self._target, time=time.time(), method=self._method, call=self._call
        )
        if self._context is None:
            self._reporter.report(event)
        else:
            # One context cannot be entered from two threads at once.
            self._context.copy().run(self._reporter.report, event)
