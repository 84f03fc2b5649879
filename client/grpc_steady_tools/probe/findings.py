"""What a probe finds. Times are in seconds, and None means not seen. All text is safe for a terminal."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from grpc_steady._explain import Cause
from grpc_steady._support.text import printable

Status = Literal["healthy", "unhealthy", "unreachable"]
REPORTED_HEALTH = ("SERVING", "NOT_SERVING")


@dataclass(frozen=True)
class Problem:
    cause: Cause
    details: str


class ProbeError(Exception):
    def __init__(self, cause: Cause, details: str) -> None:
        self.problem = Problem(cause, printable(details))
        super().__init__(self.problem.details)


@dataclass(frozen=True, kw_only=True)
class Certificate:
    names: tuple[str, ...]
    issuer: str
    expires: datetime


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What ended the connections that were held open."""

    max_connection_age: float | None = None
    max_connection_idle: float | None = None
    silent_drop: float | None = None  # the shortest silence after which a connection was found dead
    silence_survived: float | None = None  # the longest silence, short of that, after which one answered
    interruption: str | None = None  # an end that was no limit, such as a restart


@dataclass(frozen=True, kw_only=True)
class PingTolerance:
    """The shortest ping interval that drew no GOAWAY (0 if none did), and the longest that drew one."""

    tolerated: float | None
    refused: float | None
    during_call: bool


@dataclass(kw_only=True)
class Backend:
    address: str
    status: Status = "unreachable"
    problem: Problem | None = None
    connect_time: float | None = None
    handshake_time: float | None = None
    tls_version: str | None = None
    certificate: Certificate | None = None
    max_concurrent_streams: int | None = None
    health: str | None = None  # the serving status, or the code that the check failed with
    health_watch: str | None = None  # the same for a watch with no headers, as a channel makes it
    reflection: str | None = None  # its version
    reflection_error: str | None = None
    services: list[str] = field(default_factory=list)
    missing_methods: list[str] | None = None  # None if not checked
    config_error: str | None = None  # why not, if that was asked for
    watched: float | None = None
    limits: Limits | None = None
    pings: PingTolerance | None = None


@dataclass(kw_only=True)
class Findings:
    """The limits of a target are the strictest of its backends'."""

    target: str
    status: Status = "unreachable"
    problem: Problem | None = None
    dns_ttl: float | None = None
    unprobed_addresses: int = 0
    backends: list[Backend] = field(default_factory=list)

    @property
    def reached(self) -> list[Backend]:
        return [backend for backend in self.backends if backend.status != "unreachable"]

    @property
    def max_concurrent_streams(self) -> int | None:
        return _least(backend.max_concurrent_streams for backend in self.reached)

    @property
    def watched(self) -> float | None:
        return _least(backend.watched for backend in self.backends)

    @property
    def limits(self) -> Limits:
        seen = [backend.limits for backend in self.backends if backend.limits]
        dropping = [limits for limits in seen if limits.silent_drop] or seen
        return Limits(
            max_connection_age=_least(limits.max_connection_age for limits in seen),
            max_connection_idle=_least(limits.max_connection_idle for limits in seen),
            silent_drop=_least(limits.silent_drop for limits in seen),
            silence_survived=_least(limits.silence_survived or 0 for limits in dropping) or None,
        )

    @property
    def min_ping_interval(self) -> float | None:
        """The shortest interval that every backend that was tried tolerated."""
        tolerated = [backend.pings.tolerated for backend in self.backends if backend.pings]
        known = [interval for interval in tolerated if interval is not None]
        return max(known) if known and known == tolerated else None

    @property
    def missing_methods(self) -> list[str] | None:
        checked = [
            backend.missing_methods for backend in self.backends if backend.missing_methods is not None
        ]
        return sorted({name for names in checked for name in names}) if checked else None


def _least[Number: (int, float)](values: Iterable[Number | None]) -> Number | None:
    return min((value for value in values if value is not None), default=None)
