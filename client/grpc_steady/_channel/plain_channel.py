"""The part of a connection's grpcio channel that is the same for sync and aio."""

import threading
from collections.abc import Callable
from typing import Any

from grpc_steady._call.dispatcher import MAX_ROUTES
from grpc_steady._call.request import Binding
from grpc_steady._call.route import Route
from grpc_steady._support import grpcio_internals

CHECK_TIMEOUT = 0.1  # the call fails at once, and must not hold up the timers if it does not


class PlainChannel:
    """A grpcio channel, with a multicallable for each method that has used it."""

    def __init__(self, channel: Any) -> None:
        self.grpcio = channel
        self.state = grpcio_internals.state_reader(channel)
        self.multicallables: dict[object, Any] = {}
        self._lock = threading.Lock()
        self._closed = False

    def multicallable(self, route: Route, binding: Binding) -> Any:
        """It takes bytes."""
        key = route, binding.deserializer
        if (known := self.multicallables.get(key)) is not None:
            return known
        if len(self.multicallables) >= MAX_ROUTES:
            self.multicallables.clear()
        return self.multicallables.setdefault(key, self.new_multicallable(route, binding))

    def new_multicallable(self, route: Route, binding: Binding) -> Any:
        return self._bind(route.kind, route.path, binding.deserializer, binding.registered)

    def _bind(
        self, kind: str, path: str, deserializer: Callable[[bytes], Any] | None, registered: bool
    ) -> Any:
        # Registering a method on a closed channel crashes the process.
        with self._lock:
            if self._closed:
                raise ValueError("Cannot invoke RPC on closed channel!")
            return getattr(self.grpcio, kind)(path, None, deserializer, registered)

    def mark_closed(self) -> None:
        with self._lock:
            self._closed = True
