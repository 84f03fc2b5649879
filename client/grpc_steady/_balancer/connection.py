"""What the pool knows about a connection, and about the place that it fills."""

import enum
import math
from dataclasses import dataclass
from typing import Any, Literal

from grpc_steady._balancer.latency import MethodLatency
from grpc_steady.events import CloseReason


class Phase(enum.Enum):
    DIALING = "connecting"
    CHECKING = "checking"  # a heartbeat asks why the dial failed, or whether the server still drains
    NOT_SERVING = "not serving"
    READY = "ready"
    RETIRED = "closing"  # takes no new calls, and closes after its last


class Order(enum.Enum):
    """What the pool asks a driver to do with a connection."""

    DIAL = enum.auto()
    CHECK = enum.auto()  # a plain heartbeat
    HEARTBEAT = enum.auto()  # one that also tells whether it left this host
    SLOW_PINGS = enum.auto()  # of later connections: this one was closed for too many
    CLOSE = enum.auto()


@dataclass(slots=True, eq=False, repr=False)
class Connection:
    number: int
    address: str
    slot: Slot
    dialed_at: float
    phase: Phase = Phase.DIALING
    link: Any = None  # the driver's
    seen_connecting: bool = False
    ready_at: float = math.inf
    expires_at: float = math.inf
    lost_at: float = -math.inf
    used_at: float = -math.inf
    open_calls: int = 0
    open_unary: int = 0
    cut_a_call: bool = False
    pings_blamed_at: float = -math.inf

    # Liveness.
    overdue_at: float = math.inf
    answered_at: float = -math.inf
    doubted_at: float = math.inf
    suspect: bool = False
    heartbeat_at: float = math.inf
    heartbeat_left: bool = False
    recheck_after: float = 0.0
    ejected: Literal["unresponsive", "failing"] | None = None
    ejected_at: float = math.inf
    ejections: int = 0
    failures: int = 0
    failing_since: float = math.inf
    trial_at: float = math.inf

    # Picking.
    latency: float | None = None
    erred: bool = False  # its latest answer was an error, so its few open calls do not show room
    slowness: float = 1.0
    chance: float = 1.0  # that its run of slow attempts is mere bad luck
    slow_method: MethodLatency | None = None  # of its latest slow attempt
    excess: float = 0.0  # what that attempt took over the baseline
    marked_at: float = -math.inf
    held_since: float = 0.0
    held_from_pick: int = 0
    held_for_picks: int = 0

    def inherit_failures(self, previous: Connection) -> None:
        """A new connection is no proof that a failing server has recovered."""
        self.failures, self.failing_since = previous.failures, previous.failing_since
        if previous.ejected == "failing":
            self.ejected, self.ejected_at = previous.ejected, previous.ejected_at
            self.ejections, self.trial_at = previous.ejections, previous.trial_at

    @property
    def in_doubt(self) -> bool:
        return self.doubted_at < math.inf

    @property
    def trusted(self) -> bool:
        return not self.suspect and self.ejected is None

    @property
    def silent(self) -> bool:
        """Its open calls are unlikely to be answered. A retired connection gets no more heartbeats."""
        return self.suspect or (self.in_doubt and self.phase is Phase.RETIRED)


@dataclass(slots=True, eq=False, repr=False)
class Slot:
    """A place for one connection to an address, and for the one that is about to replace it."""

    address: str
    listed: bool = True
    current: Connection | None = None
    next: Connection | None = None
    failed_dials: int = 0
    stillborn_after: int = 0  # the failed dials before `current`, which count on if it ends at once
    failed_at: float = -math.inf
    jitter: float = 1.0
    error: str | None = None
    idle_since: float = -math.inf
    was_draining: bool = False
    stalled: bool = False  # its dial has taken too long for calls to go on waiting for it
    cut_at: float = -math.inf
    # A connection that the server ended, and when. The next dial shows which reason to report.
    ended: tuple[Connection, float, int] | None = None
    replacing_for: CloseReason = "lifetime"
