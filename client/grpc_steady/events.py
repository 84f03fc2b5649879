"""What a channel tells `on_event` and the `grpc_steady` logger. No event holds metadata or messages."""

import logging
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import grpc

from grpc_steady._support.durations import format_duration
from grpc_steady._support.text import printable

CloseReason = Literal[
    "lifetime",  # replaced because of connection_lifetime
    "idle",
    "unlisted",  # the resolver no longer returns its address
    "goaway",  # the server ended it and took a new one: a max connection age, an idle limit
    "lost",  # the server ended it and took no new one: a crash, a stop
    "draining",  # the server is shutting down and refuses new calls
    "unresponsive",
    "channel closed",
]
AttemptKind = Literal["first", "retry", "hedge", "resume"]


class Trouble(NamedTuple):
    """Says that an event begins a spell of trouble, or ends one if there was any."""

    kind: Literal["outage", "ejection", "look-up"]
    subject: str
    began: bool


@dataclass(frozen=True, kw_only=True)
class Event:
    """The base of all events. `str(event)` is one line that is safe for a terminal."""

    target: str
    time: float = field(default_factory=time.time)

    @property
    def level(self) -> int:
        """The level that it is logged at, unless it is `trouble` and so a warning."""
        return logging.DEBUG

    @property
    def trouble(self) -> Trouble | None:
        return None

    def _describe(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return printable(self._describe())


@dataclass(frozen=True, kw_only=True)
class Lookup(Event):
    """A look-up ended. After a failure, `addresses` are the last good ones."""

    addresses: tuple[str, ...]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    duration: float
    error: str | None

    @property
    def level(self) -> int:
        return logging.INFO if self.error or self.added or self.removed else logging.DEBUG

    @property
    def trouble(self) -> Trouble:
        return Trouble("look-up", self.target, self.error is not None)

    def _describe(self) -> str:
        if self.error:
            return f"look-up failed: {self.error}"
        changes = [f"+{address}" for address in self.added] + [f"-{address}" for address in self.removed]
        return f"look-up changed: {' '.join(changes)}" if changes else "look-up answered, unchanged"


@dataclass(frozen=True, kw_only=True)
class Outage(Event):
    """A call has found that no backend can be reached."""

    cause: str

    @property
    def level(self) -> int:
        return logging.INFO

    @property
    def trouble(self) -> Trouble:
        return Trouble("outage", self.target, True)

    def _describe(self) -> str:
        return f"outage: {self.cause}"


@dataclass(frozen=True, kw_only=True)
class Recovery(Event):
    """A backend is ready again, `duration` seconds into an outage."""

    duration: float

    @property
    def level(self) -> int:
        return logging.INFO

    @property
    def trouble(self) -> Trouble:
        return Trouble("outage", self.target, False)

    def _describe(self) -> str:
        return f"the outage is over after {format_duration(self.duration)}"


@dataclass(frozen=True, kw_only=True)
class ConnectionEvent(Event):
    """The base of events about one connection. `connection` numbers a channel's dials from 1."""

    address: str
    connection: int

    @property
    def level(self) -> int:
        return logging.INFO

    @property
    def _name(self) -> str:
        return f"connection {self.connection} to {self.address}"


@dataclass(frozen=True, kw_only=True)
class Dial(ConnectionEvent):
    """A dial ended: the connection is ready unless `error` says why not."""

    duration: float
    error: str | None

    def _describe(self) -> str:
        if self.error:
            return f"{self._name} failed: {self.error}"
        return f"{self._name} ready in {format_duration(self.duration)}"


@dataclass(frozen=True, kw_only=True)
class Close(ConnectionEvent):
    """A connection takes no more calls. It stays open until its `open_calls` have ended."""

    reason: CloseReason
    age: float
    open_calls: int

    @property
    def trouble(self) -> Trouble | None:
        # A failing backend stays out when its connection is merely renewed.
        return None if self.reason in ("lifetime", "goaway") else Trouble("ejection", self.address, False)

    def _describe(self) -> str:
        reason = "GOAWAY from the server" if self.reason == "goaway" else self.reason
        finishing = f", {self.open_calls} still open" if self.open_calls else ""
        return f"{self._name} closed at age {format_duration(self.age)}: {reason}{finishing}"


@dataclass(frozen=True, kw_only=True)
class Eject(ConnectionEvent):
    """A connection is out of the rotation until it proves itself again."""

    reason: Literal["unresponsive", "failing"]

    @property
    def trouble(self) -> Trouble:
        return Trouble("ejection", self.address, True)

    def _describe(self) -> str:
        return f"{self._name} taken out: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Restore(ConnectionEvent):
    """An ejected connection is back in the rotation."""

    @property
    def trouble(self) -> Trouble:
        return Trouble("ejection", self.address, False)

    def _describe(self) -> str:
        return f"{self._name} is back in"


@dataclass(frozen=True, kw_only=True)
class Attempt(Event):
    """An attempt ended. Attempts of one call share `call`, and count up in `number` from 1.

    The hook runs with the caller's context variables, and before the caller sees the result.
    """

    method: str
    call: int
    number: int
    kind: AttemptKind
    address: str
    connection: int
    connection_age: float
    code: grpc.StatusCode
    duration: float

    def _describe(self) -> str:
        label = "hedge" if self.kind == "hedge" else "attempt"
        took = format_duration(self.duration)
        return f"{self.method} {label} {self.number} on {self.address}: {self.code.name} in {took}"


@dataclass(frozen=True, kw_only=True)
class Retrying(Event):
    """Attempt `number` of a call will start in `delay` seconds, because the last one ended with `code`."""

    method: str
    call: int
    number: int
    delay: float
    code: grpc.StatusCode
    reason: Literal["not run", "failover", "backoff", "pushback", "resume", "server full"]

    @property
    def level(self) -> int:
        return logging.DEBUG if self.reason == "server full" else logging.INFO

    def _describe(self) -> str:
        wait = format_duration(self.delay)
        return f"{self.method} retry after {self.code.name}: attempt {self.number} in {wait} ({self.reason})"


@dataclass(frozen=True, kw_only=True)
class CallEnd(Event):
    """A call ended, after `attempts` attempts. It is delivered like `Attempt`."""

    method: str
    call: int
    code: grpc.StatusCode
    attempts: int
    duration: float

    def _describe(self) -> str:
        took = format_duration(self.duration)
        return f"{self.method} ended {self.code.name} in {took}, attempts: {self.attempts}"


@dataclass(frozen=True, kw_only=True)
class KeepaliveSlowed(Event):
    """A server closed a connection for too many pings. New connections ping every `interval` seconds."""

    interval: float

    @property
    def level(self) -> int:
        return logging.WARNING

    def _describe(self) -> str:
        return (
            f"the server closed a connection for too many pings; now pinging every "
            f"{format_duration(self.interval)}. Raise Keepalive.interval, or let the server accept "
            "faster pings with grpc.http2.min_ping_interval_without_data_ms"
        )
