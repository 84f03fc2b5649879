"""One span for a call. It is written when the call ends, under the span that was current when it began.

Its attributes follow OpenTelemetry's semantic conventions for gRPC clients, as of version 1.45.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from grpc import StatusCode
from opentelemetry import trace

from grpc_steady._resolver.address import is_ip, split_host_port
from grpc_steady._resolver.target import parse_target
from grpc_steady.events import Attempt, CallEnd, Retrying
from grpc_steady.otel._labels import ADDRESS, METHOD, REASON, STATUS, TARGET, canonical_target


def record_span(tracer: trace.Tracer, end: CallEnd, steps: Sequence[Attempt | Retrying]) -> None:
    started = end.time - end.duration
    span = tracer.start_span(
        end.method,
        kind=trace.SpanKind.CLIENT,
        start_time=_nanoseconds(started),
        attributes={
            "rpc.system.name": "grpc",
            "rpc.method": end.method,
            "rpc.status_code": end.code.name,
            "rpc.response.status_code": end.code.name,  # its earlier name, which back ends still read
            **_server(end.target),
            METHOD: end.method,
            TARGET: canonical_target(end.target),
            STATUS: end.code.name,
            "grpc_steady.attempts": end.attempts,
        },
    )
    if span.is_recording():
        span.set_attributes(_peer(end, steps))
        for step in steps:
            if isinstance(step, Attempt):
                _add_attempt(span, step, started)
            else:
                _add_retry(span, step)
        if end.code is not StatusCode.OK:
            span.set_attribute("error.type", end.code.name)
            span.set_status(trace.StatusCode.ERROR, end.code.name)
    span.end(_nanoseconds(end.time))


@lru_cache(maxsize=1024)
def _server(target: str) -> Mapping[str, str | int]:
    """The name that was dialled. A target that is not one host or one socket stands for itself."""
    parsed = parse_target(target)
    if parsed.host:
        return {"server.address": parsed.host, "server.port": parsed.port}
    if parsed.text.startswith("unix:"):
        return {"server.address": parsed.text.removeprefix("unix:").removeprefix("//")}
    return {"server.address": target}


def _peer(end: CallEnd, steps: Sequence[Attempt | Retrying]) -> Mapping[str, str | int]:
    """The backend whose answer the call ended with."""
    for step in reversed(steps):
        if isinstance(step, Attempt) and step.code is end.code:
            return _ip_and_port(step.address)
    return {}


@lru_cache(maxsize=1024)
def _ip_and_port(address: str) -> Mapping[str, str | int]:
    """Empty for what grpcio resolves by itself, such as a socket's path or a name behind a proxy."""
    try:
        host, port = split_host_port(address)
    except ValueError:
        return {}
    return {"network.peer.address": host, "network.peer.port": port} if is_ip(host) else {}


def _add_attempt(span: trace.Span, attempt: Attempt, call_started: float) -> None:
    span.add_event(
        "attempt",
        {
            STATUS: attempt.code.name,
            "grpc_steady.number": attempt.number,
            "grpc_steady.kind": attempt.kind,
            ADDRESS: attempt.address,
            "grpc_steady.connection": attempt.connection,
            "grpc_steady.duration": attempt.duration,
        },
        _nanoseconds(max(attempt.time - attempt.duration, call_started)),
    )


def _add_retry(span: trace.Span, retry: Retrying) -> None:
    span.add_event(
        "retrying",
        {REASON: retry.reason, "grpc_steady.delay": retry.delay},
        _nanoseconds(retry.time),
    )


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
