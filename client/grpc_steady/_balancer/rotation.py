"""Which ready connections take new calls. Nothing here ends a call that is open.

    in ──overdue──> in doubt ──heartbeat is late──> suspect ──heartbeat times out──> out: unresponsive
     ^                 │                               │                                 │
     └─────────────────┴──────── any answer ───────────┴─────────────────────────────────┘

- A connection in doubt is passed over while there are others. That costs little, so doubt comes early.
- A heartbeat that never left this host waits behind a stream limit. That connection is busy, not out.
- Five failures in a row, while the same method succeeds on another connection, put one out as failing;
  never more than half of them. It takes more where failures are so common that five could be luck. After
  a pause it is given one idempotent call, and a success brings it back. If no such call comes for half a
  minute, a heartbeat has to do.
- When every connection is out, all are used.
"""

import math

from grpc_steady._balancer.connection import Connection, Order
from grpc_steady._balancer.outbox import Outbox
from grpc_steady._balancer.picker import forgive
from grpc_steady._call.budget import Totals
from grpc_steady.events import Eject, Restore

FAILURES_TO_EJECT = 5
_BEYOND_LUCK = 1e-6
_FAILURE_RATE_WEIGHT = 0.02
FIRST_RECHECK, _LONGEST_RECHECK = 1.0, 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0
_WAIT_FOR_TRIAL = 30.0
_HEARTBEAT_GRACE = 0.015
_RESCUE_PAUSE = 10.0


class Rotation:
    def __init__(self, outbox: Outbox, totals: Totals, *, heartbeats: bool) -> None:
        self.ready: list[Connection] = []
        self.candidates: list[Connection] = []
        """The best class of ready connections that is not empty."""
        self.on_trial: list[Connection] = []
        self.heartbeats = heartbeats
        self._outbox, self._totals = outbox, totals
        self._failure_rate, self._successes_counted = 0.0, 0
        self._rescued_at = self._rescued_in_vain_at = -math.inf

    def set_ready(self, ready: list[Connection]) -> None:
        self.ready = ready
        self.on_trial = [connection for connection in self.on_trial if connection in ready]
        self._sort()

    def _sort(self) -> None:
        trusted = [connection for connection in self.ready if connection.trusted]
        self.candidates = (
            [connection for connection in trusted if not connection.in_doubt]
            or trusted
            or [connection for connection in self.ready if not connection.ejected]
            or self.ready
        )

    def doubt(self, connection: Connection, now: float) -> None:
        connection.overdue_at = math.inf
        if self.heartbeats and not connection.in_doubt:
            connection.doubted_at = now
            self._outbox.stirred = True
            self._sort()

    def heard(self, connection: Connection, now: float) -> None:
        """The server behind this connection said something."""
        connection.answered_at = now
        connection.overdue_at = now + FIRST_RECHECK if connection.open_unary else math.inf
        if connection.doubted_at < math.inf:
            self._outbox.stirred |= connection.suspect
            if connection.suspect and self._rescued_at >= connection.doubted_at:
                self._rescued_in_vain_at = now
            connection.doubted_at, connection.suspect = math.inf, False
            if connection.ejected == "unresponsive":
                self._restore(connection)
            self._sort()

    def succeeded(self, connection: Connection, started: float) -> None:
        """Needed only for a connection that has failures."""
        if connection.ejected is None:
            connection.failures = 0
        elif connection.ejected == "failing" and started >= connection.ejected_at:
            connection.failures = 0
            self._restore(connection)

    def failed(self, connection: Connection, method_succeeded_at: float, now: float) -> None:
        if not connection.failures:
            connection.failing_since = now
            self._count_first_failure()
        connection.failures += 1
        if connection.failures < FAILURES_TO_EJECT or not self._is_in(connection):
            return
        if self._failure_rate**connection.failures > _BEYOND_LUCK:
            return
        out = sum(other.ejected is not None for other in self.ready)
        if method_succeeded_at > connection.failing_since and 2 * (out + 1) <= len(self.ready):
            connection.ejected, connection.ejections = "failing", 0
            self._eject(connection, now)
            self._pause(connection, now)

    def _count_first_failure(self) -> None:
        """Only the first of a run counts, so that a broken backend does not make failure seem usual."""
        successes = self._totals.successes
        self._failure_rate *= (1 - _FAILURE_RATE_WEIGHT) ** (successes - self._successes_counted)
        self._successes_counted = successes
        self._failure_rate += (1 - self._failure_rate) * _FAILURE_RATE_WEIGHT

    def take_rescue(self, now: float) -> bool:
        """Whether hedged calls may leave silent connections now. Backends that were only busy must not be
        sent each other's calls over and over."""
        if now < self._rescued_in_vain_at + _RESCUE_PAUSE:
            return False
        self._rescued_at = now
        return True

    def take_trial(self, now: float) -> Connection:
        connection = self.on_trial.pop()
        self._pause(connection, now)
        return connection

    def heartbeat_ended(self, connection: Connection, now: float, *, answered: bool) -> None:
        asked_at, connection.heartbeat_at = connection.heartbeat_at, math.inf
        self._outbox.stirred = True
        if answered:
            self.heard(connection, now)
            # A long call is not asked after every second.
            wait = connection.recheck_after = min(
                2 * connection.recheck_after or FIRST_RECHECK, _LONGEST_RECHECK
            )
            if connection.open_unary:
                connection.overdue_at = now + wait
            if connection.ejected == "failing" and now > connection.trial_at + _WAIT_FOR_TRIAL:
                connection.failures = FAILURES_TO_EJECT - 1
                self._restore(connection)
        elif connection.heartbeat_left and connection.doubted_at <= asked_at and self._is_in(connection):
            connection.ejected = "unresponsive"
            self._eject(connection, now)

    def advance(self, now: float) -> float:
        """Act on what is due, and return when the next thing is."""
        return min((self._advance(connection, now) for connection in self.ready), default=math.inf)

    def _advance(self, connection: Connection, now: float) -> float:
        if now >= connection.overdue_at:
            self.doubt(connection, now)
        if connection.ejected == "failing" and now >= connection.trial_at:
            if connection not in self.on_trial:
                self.on_trial.append(connection)
            if now > connection.trial_at + _WAIT_FOR_TRIAL:
                self._send_heartbeat(connection, now)
        if not connection.in_doubt:
            return math.inf
        self._send_heartbeat(connection, now)
        if connection.suspect:
            return math.inf
        # The dial took a round trip or more, so a distant server gets longer.
        late_at = (
            connection.doubted_at + _HEARTBEAT_GRACE + min(connection.ready_at - connection.dialed_at, 0.25)
        )
        if now < late_at:
            return late_at
        connection.suspect, self._outbox.trouble_at = True, now
        self._sort()
        return math.inf

    def _send_heartbeat(self, connection: Connection, now: float) -> None:
        if connection.heartbeat_at == math.inf:
            connection.heartbeat_at, connection.heartbeat_left = now, False
            self._outbox.order(Order.HEARTBEAT, connection)

    def _is_in(self, connection: Connection) -> bool:
        return not connection.ejected and connection in self.ready

    def _pause(self, connection: Connection, now: float) -> None:
        connection.trial_at = now + min(_FIRST_PAUSE * 2 ** min(connection.ejections, 10), _LONGEST_PAUSE)
        connection.ejections += 1

    def _eject(self, connection: Connection, now: float) -> None:
        connection.ejected_at = self._outbox.trouble_at = now
        self._outbox.report(Eject, connection, reason=connection.ejected)
        self._sort()

    def _restore(self, connection: Connection) -> None:
        connection.ejected, connection.trial_at = None, math.inf
        forgive(connection)
        if connection in self.on_trial:
            self.on_trial.remove(connection)
        if connection in self.ready:
            self._outbox.report(Restore, connection)
        self._sort()
