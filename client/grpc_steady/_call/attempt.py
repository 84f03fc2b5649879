"""One attempt of a call."""

from typing import Any

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.request import Metadata
from grpc_steady._call.runtime import Timer
from grpc_steady.events import AttemptKind


class Attempt:
    raw: Any = None
    """The plain grpcio call, once it has been made."""
    code: StatusCode | None = None
    """Set when it ends, or is given up."""
    ended = 0.0
    headers: Metadata = ()
    """What it says to a server with `Admission`."""
    timer: Timer | None = None

    def __init__(self, connection: Connection, started: float, number: int, kind: AttemptKind) -> None:
        self.connection, self.started, self.number, self.kind = connection, started, number, kind
