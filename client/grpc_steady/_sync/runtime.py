"""Timers and connections for a sync channel."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from grpc_steady._call.request import Binding
from grpc_steady._call.route import Route
from grpc_steady._call.runtime import GrpcioChannel
from grpc_steady._channel.plain_channel import CHECK_TIMEOUT, PlainChannel
from grpc_steady._policy.options import Options
from grpc_steady._support import clock, grpcio_headers, grpcio_internals, wire
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.status import Status
from grpc_steady._support.timers import Timer
from grpc_steady._support.worker import Worker, timers

_CLOSE_WAIT = 1.0  # bounded: a connection closes only after its callbacks, and one may be the caller


class SyncChannel(PlainChannel):
    def new_multicallable(self, route: Route, binding: Binding) -> Any:
        multicallable = super().new_multicallable(route, binding)
        return grpcio_headers.watch_headers(multicallable) if route.headers_commit else multicallable

    def check(self, done: Callable[[Status], None]) -> None:
        with contextlib.suppress(ValueError):  # the channel was closed in the meantime
            try:
                self.grpcio.unary_unary(wire.HEARTBEAT_METHOD)(b"", CHECK_TIMEOUT)
            except grpc.RpcError as error:
                done(grpcio_internals.sync_status(error))

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        late_at = clock.now() + timeout / 2

        def requests() -> Iterator[bytes]:
            yield b""
            # grpcio asks for more once that has gone out, or else when the time is up.
            if clock.now() < late_at:
                sent()

        with contextlib.suppress(ValueError):
            future = self.grpcio.stream_unary(wire.HEARTBEAT_METHOD).future(requests(), timeout)
            future.add_done_callback(lambda raw: done(grpcio_internals.sync_status(raw)))

    def close(self) -> None:
        self.mark_closed()
        self.grpcio.close()


class ThreadRuntime:
    """Timers run on the process's one thread. What may block, a close or the user's hook, gets another."""

    def __init__(self) -> None:
        self.now = clock.now
        self.unusable = fork_damage.sync
        self.call_later: Callable[[float, Callable[[], object]], Timer] = timers.call_later
        self.callbacks = Worker("grpc-steady-callbacks")
        self._closer = Worker("grpc-steady-closer")

    def call_soon(self, action: Callable[[], None]) -> None:
        timers.call_later(0, action)

    def call_from_finalizer(self, action: Callable[[], object]) -> None:
        timers.call_from_finalizer(action)

    def tell_user(self, action: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # with no thread to be had, it waits for the next event's
            self.callbacks.call_later(0, action)

    def open_channel(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> SyncChannel:
        return SyncChannel(grpcio_internals.sync_channel(target, options, credentials, compression))

    def close_channel(self, channel: GrpcioChannel) -> None:
        self._closer.call_later(0, channel.close)

    def check_call_credentials(self, *, secure: bool) -> None:
        pass

    def closed_error(self) -> Exception:
        return ValueError(self.unusable or "Cannot invoke RPC on closed channel!")

    def wait_until_idle(self) -> None:
        timers.end_if_idle()
        self._closer.wait_until_idle(_CLOSE_WAIT)
        self.callbacks.wait_until_idle(_CLOSE_WAIT)
