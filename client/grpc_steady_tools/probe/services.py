"""Asks one backend what it serves and how it is, through plain grpcio."""

from collections.abc import Sequence

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from grpc_steady._explain import Cause, explain
from grpc_steady._policy.policy import Policy
from grpc_steady._support.text import printable
from grpc_steady_tools.probe.endpoint import Endpoint
from grpc_steady_tools.probe.findings import REPORTED_HEALTH, Backend, Problem
from grpc_steady_tools.probe.pings import SilentCall
from grpc_steady_tools.probe.reflection import Reflection, ReflectionError, reflection_method

Name = tuple[str, str]  # a service, and one of its methods or ""

_HEALTH = "/grpc.health.v1.Health"
_STATUS_NAMES = {number: name for name, number in HealthCheckResponse.ServingStatus.items()}
# A server that turns the check away in these ways is up, and has said nothing about its health.
_NO_VERDICT = ("UNIMPLEMENTED", "UNAUTHENTICATED", "PERMISSION_DENIED")
_SERVER_SPOKE = (Cause.UNKNOWN, Cause.UNIMPLEMENTED, Cause.TIMED_OUT)


def names_in(policy: Policy) -> list[Name]:
    """Return what a policy from a service config names: methods, and whole services."""
    parts = (pattern.partition("/") for pattern in policy.methods if pattern != "*")
    return [(service, method.removesuffix("*")) for service, _, method in parts]


async def check_health(
    channel: grpc.aio.Channel, endpoint: Endpoint, service: str | None, backend: Backend
) -> None:
    """Set the backend's status. If a `service` is asked for by name, only SERVING will do."""
    check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"{_HEALTH}/Check")
    request = HealthCheckRequest(service=service).SerializeToString()
    try:
        response = await check(request, timeout=endpoint.timeout, metadata=endpoint.access.metadata)
        backend.health = _STATUS_NAMES.get(HealthCheckResponse.FromString(response).status, "UNKNOWN")
    except DecodeError, TypeError:
        backend.problem = Problem(Cause.NOT_GRPC, "the health check got a broken answer")
        return
    except grpc.aio.AioRpcError as error:
        cause = explain(error, secure=not endpoint.access.plaintext).cause
        if cause not in _SERVER_SPOKE:
            backend.problem = Problem(cause, printable(error.details() or ""))
            return
        backend.health = error.code().name
        if backend.health not in (*_NO_VERDICT, "NOT_FOUND"):
            backend.problem = Problem(cause, f"the health check failed with {_describe(error)}")
    # Some servers know their services' health only by name.
    acceptable = ("SERVING",) if service is not None else ("SERVING", "NOT_FOUND", *_NO_VERDICT)
    backend.status = "healthy" if backend.health in acceptable else "unhealthy"


async def check_health_watch(
    channel: grpc.aio.Channel, endpoint: Endpoint, service: str | None, backend: Backend
) -> None:
    """Try what a channel does to follow a server's health: a watch, which carries no call's metadata."""
    if backend.health not in REPORTED_HEALTH:
        return
    watch: grpc.aio.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream(f"{_HEALTH}/Watch")
    call = watch(HealthCheckRequest(service=service).SerializeToString(), timeout=endpoint.timeout)
    try:
        first = await call.read()
        status = HealthCheckResponse.FromString(first).status if isinstance(first, bytes) else None
        backend.health_watch = "no answer" if status is None else _STATUS_NAMES.get(status, "UNKNOWN")
    except DecodeError:
        backend.health_watch = "a broken answer"
    except grpc.aio.AioRpcError as error:
        backend.health_watch = error.code().name
    finally:
        call.cancel()


async def check_reflection(
    channel: grpc.aio.Channel, endpoint: Endpoint, expected: Sequence[Name] | None, backend: Backend
) -> None:
    """List the backend's services, and which of the `expected` names it lacks."""
    reflection = Reflection(channel, endpoint.access.metadata, endpoint.timeout)
    try:
        services = await reflection.service_names()
        backend.reflection = reflection.version
        backend.services = [printable(name) for name in services]
        if expected is not None:
            backend.missing_methods = await _missing(reflection, services, expected)
    except (ReflectionError, grpc.aio.AioRpcError) as error:
        if backend.reflection is None:
            backend.reflection_error = _describe(error)
        if expected is not None:
            backend.config_error = _describe(error)


async def _missing(reflection: Reflection, services: list[str], expected: Sequence[Name]) -> list[str]:
    wanted = {service for service, method in expected if method}.intersection(services)
    present = {(service, "") for service in services}
    for service in wanted:
        present.update((service, method.name) for method in (await reflection.service(service)).methods)
    return [printable("/".join(name).rstrip("/")) for name in expected if name not in present]


def silent_call_for(backend: Backend) -> SilentCall | None:
    if backend.health_watch in REPORTED_HEALTH:
        return SilentCall(f"{_HEALTH}/Watch", with_request=True)
    return (
        SilentCall(reflection_method(backend.reflection), with_request=False) if backend.reflection else None
    )


def _describe(error: Exception) -> str:
    if isinstance(error, grpc.aio.AioRpcError):
        return printable(f"{error.code().name}: {error.details()}")
    return printable(str(error))
