"""What a channel needs from threads or from an event loop."""

from collections.abc import Callable
from typing import Protocol

import grpc

from grpc_steady._policy.options import Options
from grpc_steady._support.status import Status


class Timer(Protocol):
    def cancel(self) -> None: ...


class GrpcioChannel(Protocol):
    """The plain grpcio channel that holds one connection."""

    state: Callable[[bool], int]
    """Its connectivity, as grpcio numbers it. True also starts connecting."""

    def check(self, done: Callable[[Status], None]) -> None:
        """Ask why it failed to connect. That takes a call, which fails before it leaves."""

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        """Make a heartbeat call, and call `sent` if it leaves this host."""

    def close(self) -> None: ...


class Runtime(Protocol):
    now: Callable[[], float]
    unusable: str | None
    """Why it cannot work in this process. Then the channel counts as closed."""

    def call_later(self, delay: float, action: Callable[[], object]) -> Timer: ...

    def call_soon(self, action: Callable[[], None]) -> None:
        """Safe from any thread."""

    def call_from_finalizer(self, action: Callable[[], object]) -> None:
        """Safe wherever the garbage collector may run. May do nothing if no timer is set."""

    def tell_user(self, action: Callable[[], None]) -> None:
        """Run the user's hooks, in order, where they cannot stop other channels' timers."""

    def open_channel(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> GrpcioChannel: ...

    def close_channel(self, channel: GrpcioChannel) -> None: ...

    def check_call_credentials(self, *, secure: bool) -> None:
        """Raise what grpcio raises at once for call credentials on such a channel, if anything."""

    def closed_error(self) -> Exception:
        """What a call on a closed channel raises."""
