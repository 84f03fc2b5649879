"""One attempt of a call, and the events that tell of a call."""

import itertools
from contextvars import copy_context
from functools import partial
from typing import Any

from grpc import StatusCode

from grpc_steady import events
from grpc_steady._balancer.connection import Connection
from grpc_steady._call.plan import Again
from grpc_steady._channel.runtime import Runtime
from grpc_steady._support.reporter import Reporter

_call_numbers = itertools.count(1)


class Attempt:
    __slots__ = ("code", "connection", "cut_short", "ended", "kind", "number", "raw", "started", "timeout")

    def __init__(
        self, connection: Connection, started: float, number: int, kind: events.AttemptKind, timeout: float
    ) -> None:
        self.connection, self.number, self.kind = connection, number, kind
        self.started = self.ended = started
        self.timeout = timeout
        self.cut_short = False
        """The timeout is `attempt_timeout`, not all the time that the call had left."""
        self.raw: Any = None
        """The plain grpcio call, once it has been made."""
        self.code: StatusCode | None = None
        """Set when it ends, or is given up."""


class Narrator:
    """Reports one call's events, with its caller's context variables."""

    def __init__(self, reporter: Reporter, runtime: Runtime, target: str, method: str) -> None:
        self._reporter, self._runtime, self._context = reporter, runtime, copy_context()
        self._common: dict[str, Any] = {"target": target, "method": method, "call": next(_call_numbers)}

    def attempt_ended(self, attempt: Attempt) -> None:
        assert attempt.code is not None
        self._report(
            events.Attempt(
                number=attempt.number,
                kind=attempt.kind,
                address=attempt.connection.address,
                connection=attempt.connection.number,
                connection_age=attempt.started - attempt.connection.ready_at,
                code=attempt.code,
                duration=attempt.ended - attempt.started,
                **self._common,
            )
        )

    def retrying(self, number: int, again: Again, code: StatusCode) -> None:
        self._report(
            events.Retrying(number=number, delay=again.delay, reason=again.reason, code=code, **self._common)
        )

    def call_ended(self, code: StatusCode, attempts: int, duration: float) -> None:
        self._report(events.CallEnd(code=code, attempts=attempts, duration=duration, **self._common))

    def _report(self, event: events.Event) -> None:
        if not self._reporter.would_show(event):
            return
        # One context cannot be entered from two threads at once.
        self._runtime.tell_user(partial(self._context.copy().run, self._reporter.report, event))
