"""Timers and connections for an aio channel."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable
from contextvars import Context
from typing import Any

import grpc

from grpc_steady._call.request import Binding
from grpc_steady._call.route import Route
from grpc_steady._call.runtime import GrpcioChannel
from grpc_steady._channel.plain_channel import CHECK_TIMEOUT, PlainChannel
from grpc_steady._policy.options import Options
from grpc_steady._support import clock, grpcio_internals, wire
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.grpcio_internals import finished
from grpc_steady._support.log import guarded
from grpc_steady._support.status import Status
from grpc_steady._support.timers import Timer, TimerQueue


class AioChannel(PlainChannel):
    def __init__(self, channel: Any) -> None:
        super().__init__(channel)
        self._own_calls: set[Any] = set()

    def new_multicallable(self, route: Route, binding: Binding) -> Any:
        if route.headers_commit:
            return self._bind("stream_stream", route.path, None, binding.registered)  # see WatchedAioCall
        return super().new_multicallable(route, binding)

    def close(self) -> None:
        self.mark_closed()
        finished(self.grpcio.close())

    def _follow(self, call: Any, done: Callable[[Any], None]) -> None:
        self._own_calls.add(call)
        call.add_done_callback(self._own_calls.discard)
        call.add_done_callback(done)

    def check(self, done: Callable[[Status], None]) -> None:
        with contextlib.suppress(grpc.aio.UsageError):  # the channel was closed in the meantime
            call = self.grpcio.unary_unary(wire.HEARTBEAT_METHOD)(b"", timeout=CHECK_TIMEOUT)
            self._follow(call, lambda raw: done(grpcio_internals.aio_status(raw)))

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        async def requests() -> AsyncIterator[bytes]:
            yield b""
            sent()  # grpcio asks for more only once that has gone out

        with contextlib.suppress(grpc.aio.UsageError):
            call = self.grpcio.stream_unary(wire.HEARTBEAT_METHOD)(requests(), timeout=timeout)
            self._follow(call, lambda raw: done(grpcio_internals.aio_status(raw)))


class LoopRuntime:
    """Has no loop until the channel is first used."""

    def __init__(self) -> None:
        self.now = clock.now
        self.unusable = fork_damage.aio
        self.loop: Any = None
        # Background work must not carry the first caller's trace for ever.
        self._context = Context()
        self._timers = TimerQueue()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    def call_later(self, delay: float, action: Callable[[], object]) -> Timer:
        due = self.now() + delay
        if due < self._alarm_at:
            self._set_alarm(due)
        return self._timers.add(due, action)

    def _set_alarm(self, due: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, due
        if due < math.inf:
            self._alarm = self.loop.call_later(due - self.now(), self._ring, context=self._context)

    def _ring(self) -> None:
        now, self._alarm_at = self.now(), -math.inf
        try:
            while self._timers.next_due() <= now:
                if action := self._timers.pop():
                    guarded(action)
        finally:
            self.reset_alarm()

    def reset_alarm(self) -> None:
        """A cancelled timer leaves the alarm set, and the loop holds on to this runtime until it rings."""
        self._set_alarm(self._timers.next_due())

    def call_soon(self, action: Callable[[], object]) -> None:
        if self.loop is not None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                self.loop.call_soon_threadsafe(action, context=self._context)

    call_from_finalizer = call_soon

    def tell_user(self, action: Callable[[], None]) -> None:
        action()

    def open_channel(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> AioChannel:
        return AioChannel(grpcio_internals.aio_channel(target, options, credentials, compression))

    def close_channel(self, channel: GrpcioChannel) -> None:
        channel.close()

    def check_call_credentials(self, *, secure: bool) -> None:
        if not secure:
            raise grpc.aio.UsageError("Call credentials are only valid on secure channels")

    def closed_error(self) -> Exception:
        return grpc.aio.UsageError(self.unusable or "Channel is closed.")
