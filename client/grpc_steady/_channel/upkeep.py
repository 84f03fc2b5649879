"""The background work of a channel: one timer that reads the links, advances the pool and obeys it.

Links are polled, not watched: before every attempt, quickly while they connect, and a few times a second
otherwise. That takes no thread or task per connection.
"""

import math
from functools import partial
from typing import TYPE_CHECKING

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Order, Phase
from grpc_steady._channel.addresses import AddressFeed
from grpc_steady._channel.runtime import Timer
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.policy import Heartbeat
from grpc_steady._support import grpcio_internals, wire
from grpc_steady._support.status import Status
from grpc_steady.events import KeepaliveSlowed

if TYPE_CHECKING:
    from grpc_steady._channel.core import Core

_CHECK_TIMEOUT = 10.0
_UNANSWERED = (StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)


class Upkeep:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._runtime, self._lock, self._balancer = core.runtime, core.lock, core.balancer
        self._pool = core.balancer.pool
        self.addresses = AddressFeed(core.destination, core.policy, core.balancer, core.random, self.stir)
        heartbeat = core.policy.heartbeat
        self._heartbeat_timeout = seconds(
            (heartbeat if isinstance(heartbeat, Heartbeat) else Heartbeat()).timeout
        )
        self._timer: Timer | None = None
        self._wake_at = math.inf
        self._stirring = False

    def stir(self) -> None:
        """Run soon. Safe from any thread."""
        if not self._stirring:
            self._stirring = True
            self._runtime.call_soon(self.run)

    def run_by(self, moment: float, now: float) -> None:
        """Needs the lock."""
        if moment < self._wake_at:
            self._cancel_timer()
            self._timer, self._wake_at = self._runtime.call_later(moment - now, self.run), moment

    def run(self) -> None:
        self._stirring = False
        with self._lock:
            self._cancel_timer()
            now = self._runtime.now()
            self.read_links(now)
            self.addresses.take_in(now)
            self._pool.calls_waiting = bool(self._core.waiting)
            self.run_by(min(self._balancer.advance(now), self.addresses.poll()), now)
            orders, events = self._balancer.outbox.take()
        for order, connection in orders:
            self._obey(order, connection)
        if any(map(self._core.reporter.would_show, events)):
            self._runtime.tell_user(partial(self._core.reporter.report, *events))
        self._core.after_upkeep()

    def read_links(self, now: float) -> None:
        """Needs the lock."""
        for connection in self._pool.connections():
            if connection.link is not None:
                state = connection.link.state(connection.phase in (Phase.DIALING, Phase.NOT_SERVING))
                self._pool.observe(connection, grpcio_internals.STATES[state], now)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._wake_at = None, math.inf

    def _obey(self, order: Order, connection: Connection) -> None:
        if order is Order.DIAL:
            self._dial(connection)
        elif order is Order.CLOSE:
            if connection.link is not None:
                self._runtime.close_link(connection.link)
        elif order is Order.SLOW_PINGS:
            self._slow_pings(connection)
        elif order is Order.CHECK:
            connection.link.check(_CHECK_TIMEOUT, partial(self._checked, connection))
        else:
            sent, ended = (
                partial(self._heartbeat_sent, connection),
                partial(self._heartbeat_ended, connection),
            )
            connection.link.heartbeat(self._heartbeat_timeout, sent, ended)

    def _dial(self, connection: Connection) -> None:
        try:
            link = self._core.dialer.dial(self._runtime, connection.address, connection.number)
        except Exception as error:
            with self._lock:
                self._pool.checked(connection, self._runtime.now(), f"could not start: {error!r}")
            self.stir()
            return
        with self._lock:
            wanted = connection.phase is Phase.DIALING
            if wanted:
                connection.link = link
        if not wanted:
            self._runtime.close_link(link)

    def _slow_pings(self, connection: Connection) -> None:
        if interval := self._core.dialer.slow_pings(connection.number):
            slowed = KeepaliveSlowed(target=self._core.destination.name, interval=interval)
            with self._lock:
                self._balancer.outbox.events.append(slowed)
            self.stir()

    def _checked(self, connection: Connection, status: Status) -> None:
        with self._lock:
            if connection.phase is not Phase.CHECKING:
                return
            error = None
            if status.trailer(wire.NOT_RUN_TRAILER) == self._core.dialer.nonce:
                error = "the server is shutting down"
            elif status.code in _UNANSWERED or connection.link.state(False) != grpcio_internals.READY:
                error = grpcio_internals.dial_error(status)
            serving = not grpcio_internals.is_not_serving(status)
            self._pool.checked(connection, self._runtime.now(), error, serving=serving)
        self.stir()

    def _heartbeat_sent(self, connection: Connection) -> None:
        with self._lock:
            connection.heartbeat_left = True

    def _heartbeat_ended(self, connection: Connection, status: Status) -> None:
        with self._lock:
            if connection.phase is not Phase.READY:
                return
            now = self._runtime.now()
            state = connection.link.state(False)
            self._pool.observe(connection, grpcio_internals.STATES[state], now)
            # By time: a server may answer DEADLINE_EXCEEDED, and grpc.aio may turn ours into INTERNAL.
            expired = now - connection.heartbeat_at > 0.95 * self._heartbeat_timeout
            expired &= status.code is not StatusCode.UNIMPLEMENTED
            answered = state == grpcio_internals.READY and not expired
            self._balancer.rotation.heartbeat_ended(connection, now, answered=answered)
        self.stir()
