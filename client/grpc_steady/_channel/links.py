"""The part of a link that is the same for sync and aio."""

import threading
from typing import Any

from grpc_steady._call.request import Binding
from grpc_steady._channel.core import MAX_ROUTES
from grpc_steady._support import grpcio_internals


class PlainChannel:
    """A grpcio channel, with a multicallable for each method that has used it."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.state = grpcio_internals.state_reader(channel)
        self.multicallables: dict[object, Any] = {}
        self._lock = threading.Lock()
        self._closed = False

    def multicallable(self, binding: Binding) -> Any:
        if len(self.multicallables) >= MAX_ROUTES:
            self.multicallables.clear()
        return self.multicallables.setdefault(binding.key, self.new_multicallable(binding))

    def new_multicallable(self, binding: Binding) -> Any:
        # Registering a method on a closed channel crashes the process.
        with self._lock:
            if self._closed:
                raise ValueError("Cannot invoke RPC on closed channel!")
            return binding.multicallable(self.channel)

    def mark_closed(self) -> None:
        with self._lock:
            self._closed = True
