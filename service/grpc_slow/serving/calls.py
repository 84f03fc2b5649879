"""Lets calls in and carries their faults out, the same way for the server and for the proxy."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from time import monotonic
from typing import Any, NoReturn

import grpc

from grpc_slow.faults import Fault, Faults
from grpc_slow.limits import BadInput
from grpc_slow.serving.records import Tally
from grpc_steady._support import wire

type Context = "grpc.aio.ServicerContext[Any, Any]"
type Handler = Callable[[Any, Context], Awaitable[Any]]

_RETRY_HEADERS = (wire.PREVIOUS_ATTEMPTS_HEADER, "grpc-previous-rpc-attempts")


class Gate:
    """What all calls to one server share: its faults, its capacity and its counts."""

    def __init__(
        self, faults: Faults, max_calls: int, workers: int | None, finish_cancelled: bool = False
    ) -> None:
        self.faults = faults
        self.tally = Tally()
        self._workers = asyncio.Semaphore(workers) if workers else contextlib.nullcontext()
        self._max_calls, self._finish_cancelled = max_calls, finish_cancelled

    async def spend(self, delay: float) -> None:
        async with self._workers:
            ends = monotonic() + delay
            try:
                await asyncio.sleep(delay)
            except asyncio.CancelledError:
                if self._finish_cancelled:
                    await asyncio.sleep(ends - monotonic())
                raise

    def handler(self, method: str, serve: Callable[[Any, Call], Awaitable[Any]]) -> Handler:
        """Return a grpcio handler that counts each call, draws its faults and hands it to `serve`."""
        tally = self.tally

        async def handle(request: Any, context: Context) -> Any:
            call = Call(self, method, context)
            if tally.open_calls >= self._max_calls:
                limit = f"grpc-slow: {self._max_calls} calls are open, which is the limit (--max-calls)"
                await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, limit)
            tally.open_calls += 1
            try:
                return await serve(request, call)
            except BadInput as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            # A write fails with InternalError if the caller has left and grpcio has yet to cancel the task.
            except asyncio.CancelledError, grpc.aio.InternalError:
                tally.cancelled += 1
                raise
            finally:
                tally.open_calls -= 1

        return handle


class Call:
    """One attempt, as it arrived, and the effect that faults have on it."""

    headers_sent = False
    replies = 0
    failure: Fault | None = None

    def __init__(self, gate: Gate, method: str, context: Context) -> None:
        self.context = context
        self.method = method
        self.peer = context.peer()
        self.deadline_left: float | None = context.time_remaining()
        self.connected_at = gate.tally.arrive(method, self.peer)
        self.attempt = 1
        for key, value in context.invocation_metadata() or ():
            if key in _RETRY_HEADERS and len(value) < 7 and value.isdigit():
                self.attempt += int(value)
        self.effect = gate.faults.draw(method, self.attempt)
        self._gate = gate

    async def hold(self) -> None:
        """Spend the delay that has built up, then fail if a refusal is due."""
        effect = self.effect
        if effect.delay:
            await self._gate.spend(effect.delay)
            effect.delay = 0
        if effect.refusal:
            await self.fail(effect.refusal)

    async def before_reply(self) -> None:
        """Pause, stall or fail, if that is due in place of the next reply."""
        effect = self.effect
        if effect.stall_after == self.replies:
            await asyncio.Event().wait()
        if effect.interval and self.replies:
            await asyncio.sleep(effect.interval)
        if fault := effect.failure_after(self.replies):
            await self.fail(fault)

    async def before_status(self) -> None:
        """Lose the answer of a call that ended without a reply, if that is due."""
        if self.effect.loss:
            await self.fail(self.effect.loss)

    async def send_headers(self, headers: tuple[tuple[str, str | bytes], ...]) -> None:
        self.headers_sent = True
        await self.context.send_initial_metadata(headers)

    async def write(self, reply: object) -> None:
        self.headers_sent = True
        self.replies += 1
        await self.context.write(reply)

    async def requests(self) -> AsyncIterator[Any]:
        """Yield the requests of a stream. It ends only if the caller ended it on purpose."""
        while (request := await self.context.read()) is not grpc.aio.EOF:
            yield request
        # grpcio reports a cancelled stream as EOF too, and cancels the handler a moment later. One more
        # trip through its event queue lets that come first, so that half an upload is not taken for all.
        await self.context.read()
        await asyncio.sleep(0)

    async def fail(self, fault: Fault) -> NoReturn:
        self.failure = fault
        if fault.headers_first and not self.headers_sent:
            await self.send_headers(())
        trailers: tuple[tuple[str, str], ...] = ()
        if fault.pushback is not None:
            trailers = (
                (wire.PUSHBACK_TRAILER, str(round(fault.pushback * 1000) if fault.pushback >= 0 else -1)),
            )
        what = "lost the reply to" if fault.lose_reply else "failed"
        details = fault.details or f"grpc-slow {what} attempt {self.attempt}, as asked"
        await self.context.abort(fault.code, details, trailers)
