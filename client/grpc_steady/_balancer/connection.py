"""A connection, and the subchannel whose place it fills."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any

from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._support.wire import GREETINGS
from grpc_steady.events import CloseReason


class Phase(enum.Enum):
    DIALING = "connecting"
    CHECKING = "checking"  # the dial failed, and grpcio is being asked why
    NOT_SERVING = "not serving"
    READY = "ready"
    RETIRED = "closing"  # takes no new calls, and closes after its last


class Silence(enum.IntEnum):
    """How bad it looks that a connection has not answered."""

    NONE = 0
    OVERDUE = 1
    SUSPECT = 2  # the server is slow to shake hands, too
    UNRESPONSIVE = 3
    DEAD = 4


@dataclass(slots=True, eq=False, repr=False)
class Connection:
    number: int
    address: str
    subchannel: Subchannel
    dialed_at: float
    channel: Any = None
    """The plain grpcio channel that holds it. Only a runtime looks inside."""
    phase: Phase = Phase.DIALING
    seen_connecting: bool = False
    failures_before: int = 0
    """The failed dials that led up to it, which count on if it ends at once."""
    ready_at: float = math.inf
    expires_at: float = math.inf
    ended_for: CloseReason | None = None
    redial_failed_at: float = math.inf
    """When grpcio was seen to have failed to reconnect it, for calls that were queued on it."""
    blamed_for_pings_at: float = -math.inf

    used_at: float = -math.inf
    open_calls: int = 0
    open_unary: int = 0
    latency: float | None = None

    answered_at: float = -math.inf
    newest_answered: float = -math.inf
    """When the newest call that has succeeded began. Those from well before it have left too."""
    streamed: bool = False
    """Set for each streamed response, which is cheaper than reading the clock."""
    unanswered: int = 0
    """Unary attempts since the last answer."""
    overdue_at: float = math.inf
    """When the next answer should have come."""
    too_late_at: float = math.inf
    """When the first unanswered attempt is about to fail."""
    silence: Silence = Silence.NONE
    broken: bool = False
    """The server may be well, but not over this connection."""

    admitter: str | None = None
    """The name of its server's `Admission`, once that has shown itself."""
    greetings_due: int = GREETINGS
    """Answers that are still to be searched for that name."""
    keeps_places: bool = True

    @property
    def trusted(self) -> bool:
        return self.silence < Silence.SUSPECT and not self.subchannel.failing


@dataclass(slots=True, eq=False, repr=False)
class Address:
    """How the dials to one address of a subchannel have fared."""

    dial: Connection | None = None
    failures: int = 0
    failed_at: float = -math.inf
    jitter: float = 1.0
    error: str | None = None
    refusals: int = 0
    stops_by: float = -math.inf
    refused_on: Connection | None = None
    """Its server drains. This connection is kept, because its end shows that the server has stopped."""


@dataclass(slots=True, eq=False, repr=False)
class Subchannel:
    """A place for one connection to an endpoint."""

    endpoint: Endpoint
    addresses: dict[str, Address] = field(default_factory=dict)
    """Those that have been dialled."""
    connection: Connection | None = None
    last_address: str | None = None
    wanted: bool = True
    failing: bool = False
    idle_since: float = -math.inf
    cut_at: float = -math.inf
    ended: tuple[Connection, float, int] | None = None
    """A connection that the server ended, when, and its open calls. The next dial shows why."""

    def dials(self) -> list[Connection]:
        return [address.dial for address in self.addresses.values() if address.dial]
