"""One span for a call. It is written when the call ends, under the span that was current when it began."""

from collections.abc import Sequence

from grpc import StatusCode
from opentelemetry import trace

from grpc_steady.events import Attempt, CallEnd, Retrying
from grpc_steady.otel._labels import METHOD, STATUS, TARGET, canonical_target


def record_span(tracer: trace.Tracer, end: CallEnd, steps: Sequence[Attempt | Retrying]) -> None:
    started = end.time - end.duration
    span = tracer.start_span(
        end.method,
        kind=trace.SpanKind.CLIENT,
        start_time=_nanoseconds(started),
        attributes={
            "rpc.system": "grpc",
            METHOD: end.method,
            TARGET: canonical_target(end.target),
            STATUS: end.code.name,
            "grpc_steady.attempts": end.attempts,
        },
    )
    if span.is_recording():
        for step in steps:
            if isinstance(step, Attempt):
                _add_attempt(span, step, started)
            else:
                _add_retry(span, step)
        if end.code is not StatusCode.OK:
            span.set_status(trace.StatusCode.ERROR, end.code.name)
    span.end(_nanoseconds(end.time))


def _add_attempt(span: trace.Span, attempt: Attempt, call_started: float) -> None:
    span.add_event(
        "attempt",
        {
            STATUS: attempt.code.name,
            "grpc_steady.number": attempt.number,
            "grpc_steady.kind": attempt.kind,
            "grpc_steady.address": attempt.address,
            "grpc_steady.connection": attempt.connection,
            "grpc_steady.duration": attempt.duration,
        },
        _nanoseconds(max(attempt.time - attempt.duration, call_started)),
    )


def _add_retry(span: trace.Span, retry: Retrying) -> None:
    span.add_event(
        "retrying",
        {"grpc_steady.reason": retry.reason, "grpc_steady.delay": retry.delay},
        _nanoseconds(retry.time),
    )


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
