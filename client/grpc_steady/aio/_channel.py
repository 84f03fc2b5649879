"""The drop-in `grpc.aio.Channel`."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import grpc

from grpc_steady._call.request import Binding
from grpc_steady._call.route import Kind
from grpc_steady._channel.core import Core
from grpc_steady._channel.snapshot import Snapshot
from grpc_steady._support import grpcio_internals
from grpc_steady._support.plain_grpcio import InnerChannel
from grpc_steady.aio import _multicallables as multicallables
from grpc_steady.aio._calls import wake
from grpc_steady.aio._runtime import LoopRuntime


def _factory(kind: Kind, multicallable: type[Any]) -> Callable[..., Any]:
    def make(
        self: Channel,
        method: str,
        request_serializer: Callable[[Any], bytes] | None = None,
        response_deserializer: Callable[[bytes], Any] | None = None,
        _registered_method: bool | None = False,
    ) -> Any:
        binding = Binding(
            self._core.route(method, kind), request_serializer, response_deserializer, _registered_method
        )
        return multicallable(self, binding, grpcio_internals.interceptors_of(self, kind))

    return make


def _wake_all(waiters: set[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        wake(waiter)


class Channel(grpc.aio.Channel):
    """Make one with `insecure_channel` or `secure_channel`. It binds to a loop when it is first used."""

    def __init__(self, core: Core, interceptors: dict[Kind, list[Any]]) -> None:
        self._core = core
        # Under grpcio's names, because client libraries append to them.
        self._unary_unary_interceptors = interceptors["unary_unary"]
        self._unary_stream_interceptors = interceptors["unary_stream"]
        self._stream_unary_interceptors = interceptors["stream_unary"]
        self._stream_stream_interceptors = interceptors["stream_stream"]
        self._intercepting: set[asyncio.Task[Any]] = set()
        self._state_waiters: set[asyncio.Future[None]] = set()
        self._closing = False
        core.on_state, core.state_watchers = partial(_wake_all, self._state_waiters), self._state_waiters

    unary_unary = _factory("unary_unary", multicallables.UnaryUnary)
    unary_stream = _factory("unary_stream", multicallables.UnaryStream)
    stream_unary = _factory("stream_unary", multicallables.StreamUnary)
    stream_stream = _factory("stream_stream", multicallables.StreamStream)

    def _admit(self) -> asyncio.AbstractEventLoop:
        """Before each call."""
        if self._closing:
            raise self._core.runtime.closed_error()
        loop: asyncio.AbstractEventLoop | None = self._core.runtime.loop  # type: ignore[attr-defined]
        return loop if loop is not None and loop is asyncio._get_running_loop() else self._bind()

    def _bind(self) -> asyncio.AbstractEventLoop:
        runtime: Any = self._core.runtime
        bound: asyncio.AbstractEventLoop | None = runtime.loop
        running = asyncio._get_running_loop()
        if bound is not None:
            if running is bound or (running is None and not bound.is_closed()):
                return bound
            if not bound.is_closed():
                raise grpc.aio.UsageError(
                    "this channel is bound to another event loop that is still open: make one per loop"
                )
            for connection in self._core.balancer.connections():
                if connection.channel is not None:
                    with contextlib.suppress(RuntimeError):  # grpcio cannot wake a call that was left open
                        connection.channel.close()
            self._core.leave_behind("the call's event loop was closed")
            self._state_waiters.clear()
            self._intercepting.clear()
            runtime = self._core.runtime
        loop = runtime.loop = running or asyncio.get_event_loop()
        return loop

    def _track(self, task: asyncio.Task[Any]) -> None:
        self._intercepting.add(task)
        task.add_done_callback(self._intercepting.discard)

    def get_state(self, try_to_connect: bool = False) -> grpc.ChannelConnectivity:
        if try_to_connect:
            self._bind()
        return self._core.state(try_to_connect)

    async def wait_for_state_change(self, last_observed_state: grpc.ChannelConnectivity) -> None:
        loop = self._bind()
        while self.get_state() is last_observed_state:
            if self._core.closed:
                raise self._core.runtime.closed_error()
            waiter = loop.create_future()
            self._state_waiters.add(waiter)
            try:
                await waiter
            finally:
                self._state_waiters.discard(waiter)

    async def channel_ready(self) -> None:
        while (state := self.get_state(try_to_connect=True)) is not grpc.ChannelConnectivity.READY:
            await self.wait_for_state_change(state)

    @property
    def _channel(self) -> InnerChannel:
        return InnerChannel(self.snapshot().target, self.get_state)

    def snapshot(self) -> Snapshot:
        """The addresses, connections and budgets as they are now."""
        return self._core.snapshot()

    async def close(self, grace: float | None = None) -> None:
        if grace is not None and grace < 0:
            raise ValueError(f"grace must be non-negative, got {grace}.")
        if self._core.closed:
            return
        core, loop = self._core, cast(LoopRuntime, self._core.runtime).loop
        # As in grpcio, another loop may close it while its own stands still.
        stopped = loop is not None and not (loop.is_running() or loop.is_closed())
        loop, self._closing = loop if stopped else self._bind(), True
        try:
            if grace and not stopped:
                await self._wait_for_calls(loop, grace)
        finally:
            for task in list(self._intercepting):
                task.cancel()
            core.close(cancel=True)
            cast(LoopRuntime, core.runtime).reset_alarm()

    async def _wait_for_calls(self, loop: asyncio.AbstractEventLoop, grace: float) -> None:
        ends_at = loop.time() + grace
        # An interceptor may yet make its call.
        while (self._core.calls or self._intercepting) and loop.time() < ends_at:
            ends: list[asyncio.Future[Any]] = list(self._intercepting)
            for call in self._core.calls:
                ends.append(loop.create_future())
                call.when_done(partial(wake, ends[-1]))
            await asyncio.wait(ends, timeout=ends_at - loop.time())

    async def __aenter__(self) -> Channel:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __del__(self) -> None:
        self._core.abandon()

    def __repr__(self) -> str:
        return f"<grpc_steady.aio.Channel {self.snapshot()}>"
