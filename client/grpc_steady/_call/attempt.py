"""One attempt of a call."""

from typing import Any

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.request import Metadata
from grpc_steady._call.runtime import Timer
from grpc_steady.events import AttemptKind


class Attempt:
    __slots__ = ("code", "connection", "ended", "headers", "kind", "number", "raw", "started", "timer")

    raw: Any
    """The plain grpcio call, once it has been made."""
    code: StatusCode | None
    """Set when it ends, or is given up."""
    ended: float
    headers: Metadata
    """What it says to a server with `Admission`."""
    timer: Timer | None

    def __init__(self, connection: Connection, started: float, number: int, kind: AttemptKind) -> None:
        self.connection, self.started, self.number, self.kind = connection, started, number, kind
        self.raw = self.code = self.timer = None
        self.headers = ()
