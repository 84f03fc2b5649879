"""The background work of a channel: one timer that reads its connections, and advances its balancer.

Connections are polled, not watched: before every attempt, quickly while they connect, and a few times a
second while calls are made. That takes no thread or task, and nothing at all while the channel is idle.
"""

import math
from collections.abc import Callable
from functools import partial

from grpc_steady._balancer.connection import Phase
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.runtime import Timer
from grpc_steady._channel.dialer import Dialer
from grpc_steady._channel.endpoints import EndpointFeed
from grpc_steady._channel.orders import Orders
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._resolver.destination import Destination
from grpc_steady._support.grpcio_internals import STATES
from grpc_steady._support.log import guarded

_AFTER_AN_ERROR = 1.0  # soon enough to recover, and slow enough for the log
_LONGEST_SLEEP = 3600.0  # an active channel keeps a timer, so that a thread is there to see it dropped


class Maintenance:
    def __init__(
        self,
        core: Dispatcher,
        destination: Destination,
        dialer: Dialer,
        is_wanted: Callable[[], bool],
        afterwards: Callable[[], None],
    ) -> None:
        """`is_wanted` says whether someone waits for the channel's state."""
        self._core, self._is_wanted, self._afterwards = core, is_wanted, afterwards
        self._runtime, self._lock, self._balancer = core.runtime, core.lock, core.balancer
        self._orders = Orders(core, dialer)
        self.endpoints = EndpointFeed(destination, core.balancer, self.run_soon)
        self._timer: Timer | None = None
        self._wake_at = math.inf
        self._soon = False

    def run_soon(self) -> None:
        """Safe from any thread, with or without the lock."""
        if not self._soon:
            self._soon = True
            try:
                self._runtime.call_soon(self.run)
            except BaseException:
                self._soon = False
                raise

    def run_by(self, moment: float) -> None:
        """Needs the lock."""
        if moment < self._wake_at:
            self._cancel_timer()
            self._timer = self._runtime.call_later(moment - self._runtime.now(), self.run)
            self._wake_at = moment

    def run(self) -> None:
        with self._lock:
            self._cancel_timer()
            now = self._runtime.now()
            wake = now + _AFTER_AN_ERROR
            try:
                wake = self._advance(now)
            finally:
                self.run_by(wake)
            orders, events, look_again = self._balancer.effects.take()
        for order, connection in orders:
            guarded(self._orders.carry_out, order, connection)
        if look_again:
            guarded(self.endpoints.look_again)
        if any(map(self._core.reporter.would_show, events)):
            guarded(self._runtime.tell_user, partial(self._core.reporter.report, *events))
        self._afterwards()

    def _advance(self, now: float) -> float:
        core, pool = self._core, self._balancer.pool
        self._soon = True  # whatever the resolver says at once is taken in below
        try:
            if pool.active:
                self.endpoints.follow(seconds_or_never(core.settings.policy.dns_refresh))
        finally:
            self._soon = False
        self.endpoints.take_in()
        self.read_states(now)
        wanted = self._is_wanted()
        if pool.active and (core.waiting or (wanted and not pool.ready)):
            pool.used_at = now
        wake = self._balancer.advance(now, watched=wanted or bool(core.waiting))
        if pool.active:
            return min(wake, now + _LONGEST_SLEEP)
        self.endpoints.follow(None)
        return wake

    def read_states(self, now: float) -> None:
        """Needs the lock."""
        pool, liveness = self._balancer.pool, self._balancer.liveness
        for connection in pool.connections():
            if connection.channel is not None:
                state = connection.channel.state(connection.phase in (Phase.DIALING, Phase.NOT_SERVING))
                pool.observe(connection, STATES[state], now)
        for spare in liveness.spares():
            if spare.channel is not None:
                liveness.observe_spare(spare, STATES[spare.channel.state(True)], now)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._wake_at = None, math.inf
