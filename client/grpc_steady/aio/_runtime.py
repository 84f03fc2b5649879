"""Timers and links for an aio channel."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable
from contextvars import Context
from typing import Any

import grpc

from grpc_steady._call.request import Binding
from grpc_steady._channel.links import PlainChannel
from grpc_steady._policy.options import Options
from grpc_steady._support import clock, grpcio_internals, wire
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.grpcio_internals import finished
from grpc_steady._support.status import Status
from grpc_steady._support.timers import Timer, TimerQueue


def status_of(raw: Any) -> Status:
    return Status(
        finished(raw.code()),
        finished(raw.details()) or "",
        finished(raw.initial_metadata()),
        finished(raw.trailing_metadata()),
        finished(raw.debug_error_string()),
    )


class AioLink(PlainChannel):
    def __init__(self, channel: Any) -> None:
        super().__init__(channel)
        self._heartbeats: set[Any] = set()

    def new_multicallable(self, binding: Binding) -> Any:
        return grpcio_internals.taking_pairs(super().new_multicallable(binding))

    def close(self) -> None:
        self.mark_closed()
        for call in list(self._heartbeats):
            call.cancel()
        finished(self.channel.close())

    def _follow(self, call: Any, done: Callable[[Any], None]) -> None:
        self._heartbeats.add(call)
        call.add_done_callback(self._heartbeats.discard)
        call.add_done_callback(done)

    def check(self, timeout: float, done: Callable[[Status], None]) -> None:
        with contextlib.suppress(grpc.aio.UsageError):  # the channel was closed in the meantime
            call = self.channel.unary_unary(wire.HEARTBEAT_METHOD)(b"", timeout=timeout)
            self._follow(call, lambda raw: done(status_of(raw)))

    def heartbeat(self, timeout: float, sent: Callable[[], None], done: Callable[[Status], None]) -> None:
        async def requests() -> AsyncIterator[bytes]:
            yield b""
            sent()  # grpcio asks for more only once that has gone out

        with contextlib.suppress(grpc.aio.UsageError):
            call = self.channel.stream_unary(wire.HEARTBEAT_METHOD)(requests(), timeout=timeout)
            self._follow(call, lambda raw: done(status_of(raw)))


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

    def call_later(self, delay: float, action: Callable[[], None]) -> Timer:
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
                    action()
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

    def open_link(
        self,
        target: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None,
    ) -> AioLink:
        return AioLink(grpcio_internals.aio_channel(target, options, credentials, compression))

    def close_link(self, link: AioLink) -> None:
        link.close()

    def closed_error(self) -> Exception:
        return grpc.aio.UsageError(self.unusable or "Channel is closed.")
