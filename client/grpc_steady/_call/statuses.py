"""The failures that the channel words itself. Each names its cause."""

from grpc import StatusCode

from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.route import Route
from grpc_steady._support.durations import format_duration
from grpc_steady._support.status import Status, own_status


def no_backend(core: Dispatcher, last: Status | None) -> Status:
    return own_status(StatusCode.UNAVAILABLE, _no_backend(core, last))


def expired_waiting(core: Dispatcher, route: Route, limit: float, last: Status | None) -> Status:
    return own_status(StatusCode.DEADLINE_EXCEEDED, f"{_expiry(route, limit)} with {_no_backend(core, last)}")


def expired_on(where: str, route: Route, limit: float) -> Status:
    return own_status(StatusCode.DEADLINE_EXCEEDED, f"{_expiry(route, limit)} on {where}")


def silent(where: str, setting: str, limit: float) -> Status:
    problem = f"nothing came from {where} within Method.{setting} ({format_duration(limit)})"
    return own_status(StatusCode.DEADLINE_EXCEEDED, problem)


def dead(where: str) -> Status:
    problem = f"{where} stopped answering, and new connections to it timed out"
    return own_status(StatusCode.UNAVAILABLE, problem)


def too_many_calls(core: Dispatcher) -> Status:
    problem = f"{core.gate.open} calls to {core.target} are open, which is all that Policy.max_calls allows"
    return own_status(StatusCode.RESOURCE_EXHAUSTED, f"{problem}, and this one cannot wait any longer")


def _no_backend(core: Dispatcher, last: Status | None) -> str:
    after = f"; the last attempt ended {last.code.name}: {last.details}" if last else ""
    return f"no backend for {core.target}: {core.why_no_backend()}{after}"


def _expiry(route: Route, limit: float) -> str:
    if limit != route.default_timeout:
        return "the deadline passed"
    return f"{route.name}'s Method.default_timeout ({format_duration(limit)}) passed"
