"""Timers and links for a sync channel."""

import contextlib
from collections.abc import Callable, Iterator

import grpc

from grpc_steady._channel.links import PlainChannel
from grpc_steady._policy.options import Options
from grpc_steady._support import clock, grpcio_internals, wire
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.status import Status
from grpc_steady._support.timers import Timer
from grpc_steady._support.worker import Worker
from grpc_steady._sync.hooks import HookRunner

_CLOSE_WAIT = 1.0


class SyncLink(PlainChannel):
    def check(self, timeout: float, done: Callable[[Status], None]) -> None:
        with contextlib.suppress(ValueError):  # the channel was closed in the meantime
            future = self.channel.unary_unary(wire.HEARTBEAT_METHOD).future(b"", timeout)
            future.add_done_callback(lambda raw: done(grpcio_internals.sync_status(raw)))

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        late_at = clock.now() + timeout / 2

        def requests() -> Iterator[bytes]:
            yield b""
            # grpcio asks for more once that has gone out, or else when the time is up.
            if clock.now() < late_at:
                sent()

        with contextlib.suppress(ValueError):
            future = self.channel.stream_unary(wire.HEARTBEAT_METHOD).future(requests(), timeout)
            future.add_done_callback(lambda raw: done(grpcio_internals.sync_status(raw)))

    def close(self) -> None:
        self.mark_closed()
        self.channel.close()


class ThreadRuntime:
    """One thread runs timers. What may block, a close or the user's callback, gets another."""

    def __init__(self) -> None:
        self.now = clock.now
        self.unusable = fork_damage.sync
        self.timers = Worker("grpc-steady")
        self.callbacks = Worker("grpc-steady-callbacks")
        self._hooks = HookRunner(self.callbacks)
        self._closer = Worker("grpc-steady-closer")

    def call_later(self, delay: float, action: Callable[[], None]) -> Timer:
        return self.timers.call_later(delay, action)

    def call_soon(self, action: Callable[[], None]) -> None:
        self.timers.call_later(0, action)

    def call_from_finalizer(self, action: Callable[[], object]) -> None:
        self.timers.call_from_finalizer(action)

    def tell_user(self, action: Callable[[], None]) -> None:
        if self.timers.is_current:
            self._hooks.run(action)
        else:
            action()

    def open_link(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> SyncLink:
        return SyncLink(grpcio_internals.sync_channel(target, options, credentials, compression))

    def close_link(self, link: SyncLink) -> None:
        self._closer.call_later(0, link.close)

    def closed_error(self) -> Exception:
        return ValueError(self.unusable or "Cannot invoke RPC on closed channel!")

    def wait_until_idle(self) -> None:
        """Bounded: a link closes only after its callbacks have returned, and one may be our caller."""
        self.timers.wait_until_idle(_CLOSE_WAIT)
        self._closer.wait_until_idle(_CLOSE_WAIT)
        self.callbacks.wait_until_idle(_CLOSE_WAIT)
