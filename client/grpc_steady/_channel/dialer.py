"""Opens the grpcio channel of a connection, and remembers what servers have taught it about pings."""

import os
from collections.abc import Callable

import grpc

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.runtime import GrpcioChannel, Runtime
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.options import Options, Settings, connection_options
from grpc_steady._policy.values import Keepalive
from grpc_steady._resolver.destination import Destination

Credentials = grpc.ChannelCredentials | Callable[[], grpc.ChannelCredentials]

_RETRY_BUFFER = "grpc.per_rpc_retry_buffer_size"


class Dialer:
    def __init__(
        self,
        destination: Destination,
        settings: Settings,
        credentials: Credentials | None,
        compression: grpc.Compression | None,
    ) -> None:
        self.renew_nonce()
        self.settings, self.secure = settings, credentials is not None
        self.credentials_function = credentials if callable(credentials) else None
        self._credentials = None if callable(credentials) else credentials
        self._destination = destination
        self._compression = None if compression is None else grpc.Compression(compression)
        self._slowed_to = 0.0
        self._last_dialed = self._slowed_after = 0

    def renew_nonce(self) -> str:
        self.nonce = os.urandom(8).hex()
        return self.nonce

    def renew_credentials(self) -> None:
        """Runs the user's function, which may block."""
        assert self.credentials_function is not None
        self._credentials = ask_for_credentials(self.credentials_function)

    def options(self) -> Options:
        own = connection_options(self.settings, nonce=self.nonce, ping_interval=self._ping_interval)
        return [*self._destination.options, *own]

    def dial(
        self,
        runtime: Runtime,
        connection: Connection,
        *,
        spare: bool,
        retry_buffer: int,
    ) -> GrpcioChannel:
        assert self._credentials is not None or not self.secure
        # Of two equal options the first wins.
        options = [*self.options(), (_RETRY_BUFFER, retry_buffer)]
        if spare:
            options.insert(0, ("grpc.inhibit_health_checking", 1))  # a busy server is slow to answer that
        self._last_dialed = max(self._last_dialed, connection.number)
        target = self._destination.dial_target(connection.address)
        channel = runtime.open_channel(target, options, self._credentials, self._compression)
        channel.state(True)
        return channel

    @property
    def _ping_interval(self) -> float | None:
        keepalive = self.settings.policy.keepalive
        return max(seconds(keepalive.interval), self._slowed_to) if keepalive else None

    def slow_pings(self, number: int) -> float | None:
        """Connection `number` was closed for too many pings. Return the new interval, if that is news."""
        if self._ping_interval is None or number <= self._slowed_after:
            return None
        # Each step of mere doubling would cut calls again.
        self._slowed_to = max(2 * self._ping_interval, seconds(Keepalive().interval))
        self._slowed_after = self._last_dialed
        return self._slowed_to


def ask_for_credentials(function: Callable[[], object]) -> grpc.ChannelCredentials:
    credentials = function()
    # None would mean plaintext.
    if not isinstance(credentials, grpc.ChannelCredentials):
        raise TypeError(f"the credentials function returned a {type(credentials).__name__}")
    return credentials


def check_credentials(credentials: object) -> None:
    if not (isinstance(credentials, grpc.ChannelCredentials) or callable(credentials)):
        kind = type(credentials).__name__
        raise TypeError(
            f"credentials must be grpc.ChannelCredentials or a function that returns them, not a {kind}"
        )
