"""Carries out the balancer's orders, outside the lock, and tells it what came of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from grpc import ChannelConnectivity, StatusCode

from grpc_steady._balancer.connection import Connection, Phase
from grpc_steady._balancer.effects import Order
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._channel.dialer import Dialer
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.values import Heartbeat
from grpc_steady._support import grpcio_internals
from grpc_steady._support.clock import has_run_out
from grpc_steady._support.status import Status
from grpc_steady._support.worker import in_background
from grpc_steady.events import KeepaliveSlowed


class Orders:
    def __init__(self, core: Dispatcher, dialer: Dialer) -> None:
        self._core, self._dialer = core, dialer
        # A fork replaces these in the core, and callbacks from before it must not reach the new ones.
        self._runtime, self._lock, self._balancer = core.runtime, core.lock, core.balancer

    def carry_out(self, order: Order, connection: Connection) -> None:
        match order:
            case Order.DIAL | Order.DIAL_SPARE:
                self._dial(connection, spare=order is Order.DIAL_SPARE)
            case Order.CHECK:
                connection.channel.check(partial(self._checked, connection))
            case Order.HEARTBEAT:
                self._heartbeat(connection)
            case Order.SLOW_PINGS:
                self._slow_pings(connection)
            case Order.ABORT:
                for call in self._core.calls.copy():
                    call.leave(connection)
                self._runtime.close_channel(connection.channel)
            case Order.CLOSE if connection.channel is not None:
                self._runtime.close_channel(connection.channel)

    def _tell(self, report: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        with self._lock:
            report(*arguments, **keywords)
            self._core.wake()

    def _dial(self, connection: Connection, *, spare: bool) -> None:
        def renew_credentials() -> None:
            try:
                self._dialer.renew_credentials()
            except Exception as error:
                self._not_started(connection, spare, error)
            else:
                self._runtime.call_soon(partial(self._open, connection, spare))

        # A spare takes the last credentials, or a slow function would make its server look dead.
        if self._dialer.credentials_function is None or spare:
            self._open(connection, spare)
        else:
            in_background(renew_credentials)

    def _open(self, connection: Connection, spare: bool) -> None:
        if connection.phase is not Phase.DIALING:
            return
        try:
            buffer = self._core.replay_memory.transparent_retry_buffer
            channel = self._dialer.dial(self._runtime, connection, spare=spare, retry_buffer=buffer)
        except Exception as error:
            self._not_started(connection, spare, error)
            return
        with self._lock:
            wanted = connection.phase is Phase.DIALING
            if wanted:
                connection.channel = channel
        if not wanted:
            self._runtime.close_channel(channel)

    def _not_started(self, connection: Connection, spare: bool, error: Exception) -> None:
        if spare:
            self._tell(self._balancer.liveness.observe_spare, connection, None, self._runtime.now())
        else:
            problem = f"could not start: {error!r}"
            self._tell(self._balancer.pool.dial_failed, connection, self._runtime.now(), problem)

    def _checked(self, connection: Connection, status: Status) -> None:
        error, serving = grpcio_internals.dial_error(status), not grpcio_internals.is_not_serving(status)
        self._tell(self._balancer.pool.dial_failed, connection, self._runtime.now(), error, serving=serving)

    def _slow_pings(self, connection: Connection) -> None:
        if interval := self._dialer.slow_pings(connection.number):
            slowed = KeepaliveSlowed(target=self._core.target, interval=interval)
            self._tell(self._balancer.effects.announce, slowed)

    def _heartbeat(self, connection: Connection) -> None:
        heartbeat, liveness = self._core.settings.policy.heartbeat, self._balancer.liveness
        timeout = seconds((heartbeat if isinstance(heartbeat, Heartbeat) else Heartbeat()).timeout)
        sent_at = self._runtime.now()

        def ended(status: Status) -> None:
            if connection.phase is not Phase.READY and connection not in self._balancer.pool.retired:
                return
            now, state = self._runtime.now(), grpcio_internals.STATES[connection.channel.state(False)]
            self._balancer.pool.observe(connection, state, now)
            # By time: a server may answer DEADLINE_EXCEEDED, and grpc.aio may turn ours into INTERNAL.
            if has_run_out(now - sent_at, timeout) and status.code is not StatusCode.UNIMPLEMENTED:
                liveness.heartbeat_missed(connection, sent_at)
            elif state is ChannelConnectivity.READY:
                liveness.heard(connection, now)

        left = partial(self._tell, liveness.heartbeat_left, connection)
        connection.channel.heartbeat(timeout, left, partial(self._tell, ended))
