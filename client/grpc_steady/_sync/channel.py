"""The drop-in `grpc.Channel`."""

import sys
from collections.abc import Callable
from typing import Any, cast

import grpc

from grpc_steady._call.request import Binding
from grpc_steady._call.route import Kind
from grpc_steady._channel.core import Core
from grpc_steady._channel.snapshot import Snapshot
from grpc_steady._support import grpcio_internals
from grpc_steady._support.plain_grpcio import InnerChannel
from grpc_steady._sync import multicallables
from grpc_steady._sync.runtime import ThreadRuntime
from grpc_steady._sync.subscriptions import Subscriber, Subscriptions


def _factory(kind: Kind, multicallable: type[Any]) -> Callable[..., Any]:
    def make(
        self: _Methods,
        method: str,
        request_serializer: Callable[[Any], bytes] | None = None,
        response_deserializer: Callable[[bytes], Any] | None = None,
        _registered_method: bool | None = False,
    ) -> Any:
        route = self.core.route(method, kind)
        return multicallable(
            self, self.core, Binding(route, request_serializer, response_deserializer, _registered_method)
        )

    return make


class _Methods:
    """Makes multicallables. The channel closes itself when neither they nor the user refer to this."""

    def __init__(self, core: Core) -> None:
        self.core = core

    unary_unary = _factory("unary_unary", multicallables.UnaryUnary)
    unary_stream = _factory("unary_stream", multicallables.UnaryStream)
    stream_unary = _factory("stream_unary", multicallables.StreamUnary)
    stream_stream = _factory("stream_stream", multicallables.StreamStream)

    def __del__(self) -> None:
        self.core.abandon()


class Channel(grpc.Channel):
    """Make one with `insecure_channel` or `secure_channel`."""

    def __init__(self, core: Core, patched: grpc.Channel | None) -> None:
        self._core = core
        self._subscriptions = Subscriptions(core)
        self._methods: Any = _Methods(core)
        if patched is not None:
            self._methods = grpcio_internals.graft(patched, self._methods)

    def unary_unary(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._methods.unary_unary(method, *arguments, **options)

    def unary_stream(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._methods.unary_stream(method, *arguments, **options)

    def stream_unary(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._methods.stream_unary(method, *arguments, **options)

    def stream_stream(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._methods.stream_stream(method, *arguments, **options)

    def subscribe(self, callback: Subscriber, try_to_connect: bool | None = False) -> None:
        self._subscriptions.add(callback, bool(try_to_connect))

    def unsubscribe(self, callback: Subscriber) -> None:
        self._subscriptions.remove(callback)

    @property
    def _channel(self) -> InnerChannel:
        return InnerChannel(self.snapshot().target, self._core.state)

    def snapshot(self) -> Snapshot:
        """The addresses, connections and budgets as they are now."""
        return self._core.snapshot()

    def close(self) -> None:
        # No thread can run any more, so one that holds a lock never lets go of it.
        if sys.is_finalizing():
            return
        self._core.close()
        cast(ThreadRuntime, self._core.runtime).wait_until_idle()

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<grpc_steady.Channel {self.snapshot()}>"
