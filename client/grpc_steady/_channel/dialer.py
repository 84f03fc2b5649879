"""Opens links, and remembers what servers have taught it about pings."""

import os
from collections.abc import Callable

import grpc

from grpc_steady._channel.runtime import Link, Runtime
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.options import Settings, connection_options
from grpc_steady._policy.policy import Keepalive
from grpc_steady._resolver.destination import Destination

Credentials = grpc.ChannelCredentials | Callable[[], grpc.ChannelCredentials]


class Dialer:
    def __init__(
        self,
        destination: Destination,
        settings: Settings,
        credentials: Credentials | None,
        compression: grpc.Compression | None,
    ) -> None:
        if compression is not None:
            compression = grpc.Compression(compression)
        self.nonce = os.urandom(8).hex()
        self._destination, self._settings = destination, settings
        self._credentials, self._compression = credentials, compression
        keepalive = settings.policy.keepalive
        self._ping_interval = seconds(keepalive.interval) if keepalive else None
        self._last_dialed = self._slowed_after = 0

    def dial(self, runtime: Runtime, address: str, number: int) -> Link:
        credentials = self._credentials
        if callable(credentials):
            credentials = credentials()
            # None would mean plaintext.
            if not isinstance(credentials, grpc.ChannelCredentials):
                raise TypeError(f"the credentials function returned a {type(credentials).__name__}")
        self._last_dialed = number
        options = connection_options(self._settings, nonce=self.nonce, ping_interval=self._ping_interval)
        target = self._destination.dial_target(address)
        link = runtime.open_link(target, options + self._destination.options, credentials, self._compression)
        link.state(True)
        return link

    def slow_pings(self, number: int) -> float | None:
        """Connection `number` was closed for too many pings. Return the new interval, if that is news."""
        if self._ping_interval is None or number <= self._slowed_after:
            return None
        # Each step of mere doubling would cut calls again.
        self._ping_interval = max(2 * self._ping_interval, seconds(Keepalive().interval))
        self._slowed_after = self._last_dialed
        return self._ping_interval


def check_credentials(credentials: object) -> None:
    if not (isinstance(credentials, grpc.ChannelCredentials) or callable(credentials)):
        kind = type(credentials).__name__
        raise TypeError(
            f"credentials must be grpc.ChannelCredentials or a function that returns them, not a {kind}"
        )
