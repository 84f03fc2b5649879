"""Faults to and from their protobuf messages."""

from typing import Any

from google.protobuf.duration_pb2 import Duration
from h2.errors import ErrorCodes

from grpc_slow.faults import STATUS_BY_NUMBER, Fault, Faults
from grpc_slow.limits import BadInput
from grpc_slow.v1 import slow_pb2


def seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9


def set_seconds(duration: Duration, value: float) -> None:
    whole = int(value)
    duration.seconds = whole
    duration.nanos = int((value - whole) * 1e9)


def failure_fields(failure: slow_pb2.Failure) -> dict[str, Any]:
    """Return the fields of a `Fault` that fails as the message says."""
    status = failure.status if failure.HasField("status") else slow_pb2.UNAVAILABLE
    if status not in STATUS_BY_NUMBER:
        raise BadInput(f"status must be from 1 to 16, not {status}")
    return {
        "status": STATUS_BY_NUMBER[status],
        "details": failure.details,
        "fail_first": failure.fail_first,
        "pushback": seconds(failure.pushback) if failure.HasField("pushback") else None,
        "headers_first": failure.headers_first,
    }


def pace_fields(pace: slow_pb2.Pace) -> dict[str, Any]:
    return {
        "interval": seconds(pace.interval),
        "stall_after": pace.stall_after if pace.HasField("stall_after") else None,
        "break_after": pace.break_after if pace.HasField("break_after") else None,
    }


def faults_from(message: slow_pb2.Faults) -> Faults:
    return Faults(map(_fault_from, message.faults), message.seed if message.HasField("seed") else None)


def faults_message(faults: Faults) -> slow_pb2.Faults:
    return slow_pb2.Faults(faults=map(_fault_message, faults.all), seed=faults.seed)


def _fault_from(message: slow_pb2.Fault) -> Fault:
    failure = failure_fields(message.failure) if message.HasField("failure") else {}
    frames = {name: getattr(message, name) for name in ("reset", "goaway") if message.HasField(name)}
    if frames and not message.failure.HasField("status"):
        failure.pop("status", None)
    return Fault(
        method=message.method or "*",
        probability=message.probability if message.HasField("probability") else 1,
        delay=seconds(message.delay),
        jitter=seconds(message.jitter),
        size=message.size,
        lose_reply=message.lose_reply,
        **failure,
        **frames,
        **pace_fields(message.pace),
    )


def _fault_message(fault: Fault) -> slow_pb2.Fault:
    message = slow_pb2.Fault(
        method=fault.method,
        probability=fault.probability,
        delay=_duration(fault.delay or None),
        jitter=_duration(fault.jitter or None),
        size=fault.size,
        lose_reply=fault.lose_reply,
        reset=_name_of(fault.reset),
        goaway=_name_of(fault.goaway),
    )
    pace = slow_pb2.Pace(
        interval=_duration(fault.interval or None),
        stall_after=fault.stall_after,
        break_after=fault.break_after,
    )
    if pace.ListFields():
        message.pace.CopyFrom(pace)
    if fault.fails or fault.is_farewell:
        failure = slow_pb2.Failure(
            status=None if fault.needs_proxy else fault.code.name,
            details=fault.details,
            fail_first=fault.fail_first,
            pushback=_duration(fault.pushback),
            headers_first=fault.headers_first,
        )
        message.failure.CopyFrom(failure)
    return message


def _name_of(code: ErrorCodes | str | None) -> str | None:
    return code.name if isinstance(code, ErrorCodes) else code


def _duration(value: float | None) -> Duration | None:
    if value is None:
        return None
    duration = Duration()
    duration.FromNanoseconds(round(value * 1e9))
    return duration
