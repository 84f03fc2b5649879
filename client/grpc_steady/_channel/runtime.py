"""What the engine needs from threads or from an event loop."""

from collections.abc import Callable
from typing import Any, Protocol

import grpc

from grpc_steady._policy.options import Options
from grpc_steady._support.status import Status


class Timer(Protocol):
    def cancel(self) -> None: ...


class Link(Protocol):
    """One plain grpcio channel to one address."""

    state: Callable[[bool], int]
    """Its connectivity, as grpcio numbers it. True also starts connecting."""

    def check(self, timeout: float, done: Callable[[Status], None]) -> None:
        """Make a heartbeat call."""

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        """The same, and call `sent` if it leaves this host, which one behind a stream limit does not."""


class Runtime(Protocol):
    now: Callable[[], float]
    unusable: str | None
    """Why it cannot work in this process. Then the channel counts as closed."""

    def call_later(self, delay: float, action: Callable[[], None]) -> Timer: ...

    def call_soon(self, action: Callable[[], None]) -> None:
        """Safe from any thread."""

    def call_from_finalizer(self, action: Callable[[], object]) -> None:
        """Safe wherever the garbage collector may run. May do nothing if no timer is set."""

    def tell_user(self, action: Callable[[], None]) -> None:
        """Run the user's hooks, in order, where they cannot stop the timers for long."""

    def open_link(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> Link: ...

    def close_link(self, link: Any) -> None: ...

    def closed_error(self) -> Exception:
        """What a call on a closed channel raises."""
