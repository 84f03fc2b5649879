"""Tells a busy server from a dead one by dialling it, which no interceptor sees.

    NONE ──> OVERDUE ──spare dial is late──> SUSPECT ──1 s──> UNRESPONSIVE ──keepalive timeout──> DEAD
      ^─────────┴───── any answer, or any spare dial that gets through ──┘

A server's transport shakes hands however busy its workers are, and a stopped process does not. So a
connection whose answer is overdue has its address dialled again. Only DEAD ends a call that is open.

That dial says nothing about the old connection's path. So a connection is also replaced when several calls
in a row go unanswered until they are about to fail, or when a heartbeat that the user asked for does.
And before open calls are ended, one heartbeat is sent unasked, which a dead server never sees.
"""

import math
from dataclasses import dataclass, field

from grpc import ChannelConnectivity as State

from grpc_steady._balancer.connection import Connection, Phase, Silence
from grpc_steady._balancer.dialing import poll_after
from grpc_steady._balancer.effects import Effects, Order
from grpc_steady._balancer.pool import Pool
from grpc_steady._policy.checks import seconds, seconds_or_never
from grpc_steady._policy.options import Settings
from grpc_steady._policy.values import Keepalive
from grpc_steady._support.clock import has_run_out
from grpc_steady.events import Eject, Restore

RECHECK = 10.0  # how long an open call may leave a connection silent once it has answered others
ALMOST_EXPIRED = 0.75  # of a timeout: late enough to outlast a pause, and in time for the next call
_UNANSWERED_TO_REPLACE = 3  # one or two may just be long calls
_SUSPECT_AFTER = 0.015  # on top of two handshakes: what a busy processor adds to one
_LONG_SILENCE = 1.0  # no longer a hiccup
_QUICK_DIAL_EVERY, _QUICK_DIAL_BURST = 5.0, 5  # handshakes cost the server, and most alarms are false
_PAUSE_GROWTH = 3  # times the silence so far: a long call costs only a few dials
_HUNG_DIALS_TO_DIE = 10  # behind one address, some dials reach a frozen server by chance
_HUNG_DIALS_TO_ASK = 9  # a proxy at its limit of connections shakes no hands, and still serves the old ones


@dataclass(slots=True)
class _Inquiry:
    """Into one silence of one connection."""

    since: float
    dial_at: float = -math.inf
    spares: list[Connection] = field(default_factory=list)
    hung: int = 0
    hanging_since: float = math.inf
    heartbeat_at: float = math.inf
    heartbeat_left: bool = False


class Liveness:
    def __init__(self, settings: Settings, pool: Pool, effects: Effects) -> None:
        self._pool, self._effects = pool, effects
        self._inquiries: dict[Connection, _Inquiry] = {}
        self._spares: dict[Connection, Connection] = {}  # each to the connection that it asks about
        self._dials_paid_at = -math.inf
        self._fled_at = self._fled_in_vain_at = -math.inf
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._policy = settings.policy
        # Where options make grpcio wait longer for a ping, so do we.
        ping_timeout = settings.option("grpc.http2.ping_timeout_ms")
        self.dead_after = max(
            seconds((self._policy.keepalive or Keepalive()).timeout),
            ping_timeout / 1000 if isinstance(ping_timeout, int) else 0,
        )

    def may_flee(self, silent: list[Connection], now: float) -> bool:
        """Whether hedged calls may leave silent connections now.

        Backends that were only paused must not be sent each other's calls over and over. One that is
        unresponsive is past that doubt.
        """
        if now < self._fled_in_vain_at + RECHECK and all(each.silence is Silence.SUSPECT for each in silent):
            return False
        self._fled_at = now
        return True

    def spares(self) -> list[Connection]:
        return list(self._spares)

    # What happened.

    def overdue(self, connection: Connection, now: float) -> None:
        connection.overdue_at, connection.streamed = math.inf, False
        inquiry = self._inquiries.get(connection)
        if inquiry is None or inquiry.since <= connection.answered_at:
            self._inquiries[connection] = _Inquiry(now)
        connection.silence = max(connection.silence, Silence.OVERDUE)
        self._effects.pending = True

    def heard(self, connection: Connection, now: float) -> None:
        """The server said something over this connection."""
        connection.answered_at, connection.unanswered = now, 0
        connection.overdue_at = now + RECHECK if connection.open_unary else math.inf
        if inquiry := self._inquiries.get(connection):
            if connection.silence >= Silence.SUSPECT and self._fled_at >= inquiry.since:
                self._fled_in_vain_at = now
            self._close(connection)
        if connection.silence is not Silence.DEAD:
            connection.broken = False
            self._set(connection, Silence.NONE)

    def observe_spare(self, spare: Connection, state: State | None, now: float) -> None:
        """None says that the dial could not start."""
        if state is State.CONNECTING:
            spare.seen_connecting = True
        elif spare in self._spares and (state is not State.IDLE or spare.seen_connecting):
            timeout = seconds_or_never(self._policy.connect_timeout)
            if state is not State.TRANSIENT_FAILURE or not has_run_out(now - spare.dialed_at, timeout):
                # A refusal is a sign of life too: the server may be full, or finishing its last calls.
                self._got_through(self._spares[spare], now)

    def heartbeat_left(self, connection: Connection) -> None:
        """It has left this host, which one that waits behind a stream limit has not."""
        if inquiry := self._inquiries.get(connection):
            inquiry.heartbeat_left = True

    def heartbeat_missed(self, connection: Connection, sent_at: float) -> None:
        inquiry = self._inquiries.get(connection)
        if inquiry and inquiry.heartbeat_at <= sent_at:
            if inquiry.heartbeat_left:
                connection.broken = True
                self._set(connection, Silence.UNRESPONSIVE)
            inquiry.heartbeat_at, inquiry.heartbeat_left, self._effects.pending = math.inf, False, True

    def close(self) -> None:
        for connection in list(self._inquiries):
            self._close(connection)

    # What is due.

    def advance(self, now: float) -> float:
        """Act on what is due, and return when the next thing is."""
        for connection in (*self._pool.ready, *self._pool.retired):
            if now >= connection.overdue_at:
                self.overdue(connection, now)
        return min((self._pursue(*each, now) for each in list(self._inquiries.items())), default=math.inf)

    def _pursue(self, connection: Connection, inquiry: _Inquiry, now: float) -> float:
        if connection.streamed:
            self.heard(connection, now)
        elif connection.answered_at >= inquiry.since or not self._is_watched(connection):
            self._close(connection)
        elif connection.silence:
            self._replace_if_hopeless(connection, now)
            wake = self._heartbeat(connection, inquiry, now) if self._policy.heartbeat else -math.inf
            return wake if now < wake else self._dial(connection, inquiry, now)
        return math.inf

    def _is_watched(self, connection: Connection) -> bool:
        if connection.phase is Phase.READY:
            return True
        # A server that is on its way out may shake no hands, and still finish its calls.
        left_by_us = connection.ended_for in ("lifetime", "idle", "unresponsive")
        return connection in self._pool.retired and (left_by_us or connection.silence >= Silence.SUSPECT)

    def _replace_if_hopeless(self, connection: Connection, now: float) -> None:
        hopeless = connection.unanswered >= _UNANSWERED_TO_REPLACE and now >= connection.too_late_at
        if hopeless and not connection.broken and connection.phase is Phase.READY:
            connection.broken = self._may_dial_quickly(now)

    def _heartbeat(self, connection: Connection, inquiry: _Inquiry, now: float) -> float:
        """Return when it is late."""
        if inquiry.heartbeat_at == math.inf and connection.phase is Phase.READY:
            inquiry.heartbeat_at = now
            self._effects.order(Order.HEARTBEAT, connection)
        late_at = inquiry.since + _grace(connection)
        if now >= late_at and connection.silence is Silence.OVERDUE:
            self._set(connection, Silence.SUSPECT)
        return late_at

    def _dial(self, connection: Connection, inquiry: _Inquiry, now: float) -> float:
        if not inquiry.hung:
            long_at = inquiry.since + _LONG_SILENCE
            if now < inquiry.dial_at or (now < long_at and not self._may_dial_quickly(now)):
                return max(inquiry.dial_at, long_at)
            inquiry.hanging_since = now
        if now >= inquiry.dial_at:
            if inquiry.hung >= _HUNG_DIALS_TO_DIE:
                self._close(connection)
                self._pool.give_up(connection, now)
                return now
            spare = Connection(connection.number, connection.address, connection.subchannel, now)
            self._spares[spare] = connection
            inquiry.spares.append(spare)
            self._effects.order(Order.DIAL_SPARE, spare)
            # Dials are counted, not seconds, so a pause of this process condemns nobody.
            inquiry.hung += 1
            if inquiry.hung == _HUNG_DIALS_TO_ASK and connection.open_calls and not self._policy.heartbeat:
                self._effects.order(Order.HEARTBEAT, connection)
            inquiry.dial_at = now + max(self.dead_after / _HUNG_DIALS_TO_DIE, _grace(connection))
        late = now - inquiry.hanging_since - _grace(connection)
        if late >= 0:
            worse = Silence.UNRESPONSIVE if late >= _LONG_SILENCE else Silence.SUSPECT
            self._set(connection, max(connection.silence, worse))
        return now + poll_after(now - inquiry.spares[-1].dialed_at)

    def _got_through(self, connection: Connection, now: float) -> None:
        inquiry = self._inquiries[connection]
        self._drop_spares(inquiry)
        pause = min(max(_PAUSE_GROWTH * (now - inquiry.since), _LONG_SILENCE), RECHECK)
        inquiry.hung, inquiry.dial_at = 0, now + pause
        if self._policy.heartbeat and connection.phase is Phase.READY:
            return
        if self._policy.connections_per_address > 1 and connection.phase is Phase.READY:
            # The address hides several servers, and another may have answered.
            connection.broken = True
        else:
            connection.overdue_at = inquiry.dial_at if connection.open_unary else math.inf
            self._set(connection, Silence.NONE)

    def _may_dial_quickly(self, now: float) -> bool:
        paid_at = max(self._dials_paid_at, now - _QUICK_DIAL_EVERY * _QUICK_DIAL_BURST) + _QUICK_DIAL_EVERY
        if paid_at <= now:
            self._dials_paid_at = paid_at
        return paid_at <= now

    def _set(self, connection: Connection, silence: Silence) -> None:
        before, connection.silence = connection.silence, silence
        if before is silence or max(before, silence) < Silence.SUSPECT:
            return
        self._effects.changed()
        self._effects.look_again |= silence > before
        if connection.phase is Phase.READY and silence is Silence.UNRESPONSIVE:
            self._effects.report(Eject, connection, reason="unresponsive")
        elif connection.phase is Phase.READY and before is Silence.UNRESPONSIVE:
            self._effects.report(Restore, connection)

    def _close(self, connection: Connection) -> None:
        self._drop_spares(self._inquiries.pop(connection))

    def _drop_spares(self, inquiry: _Inquiry) -> None:
        while inquiry.spares:
            spare = inquiry.spares.pop()
            spare.phase = Phase.RETIRED
            del self._spares[spare]
            self._effects.order(Order.CLOSE, spare)


def _grace(connection: Connection) -> float:
    return _SUSPECT_AFTER + 2 * (connection.ready_at - connection.dialed_at)
