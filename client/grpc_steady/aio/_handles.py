"""What callers hold: grpc.aio's four kinds of call, over a call that may have many attempts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from functools import partial
from typing import Any

import grpc

from grpc_steady._call.direct import DirectCall
from grpc_steady._support.grpcio_internals import aio_error
from grpc_steady._support.status import own_status
from grpc_steady.aio._calls import EOF, AioCall, AioStreamCall, Holder, wake

# In grpcio's words.
MIXED_STYLES = "The iterator and read/write APIs may not be mixed on a single RPC."
FINISHED = "RPC already finished."
HALF_CLOSED = 'RPC is half closed after calling "done_writing".'

_UNREAD = own_status(grpc.StatusCode.INTERNAL, "the server has ended the call: read on to get its status")


class _Handle:
    def __init__(self, call: AioCall | DirectCall[AioCall]) -> None:
        self._held = call

    @property
    def _call(self) -> AioCall:
        return self._held.full()

    def cancel(self) -> bool:
        return self._call.cancel()

    def cancelled(self) -> bool:
        return self._call.done and self._call.final_status().code is grpc.StatusCode.CANCELLED

    def done(self) -> bool:
        return (self._held.call or self._held).done

    def time_remaining(self) -> float | None:
        return self._call.time_remaining()

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        if not self._held.when_done(partial(callback, self)):
            callback(self)

    async def initial_metadata(self) -> grpc.aio.Metadata:
        call = self._call
        if not call.route.unary and (metadata := await call.headers()) is not None:
            return metadata
        await call.status()
        # A call that we ended keeps the headers that had come.
        return (
            await call.current.raw.initial_metadata()
            if call.current and call.current.raw
            else grpc.aio.Metadata()
        )

    async def trailing_metadata(self) -> grpc.aio.Metadata:
        return grpc.aio.Metadata(*(await self._call.status()).trailing_metadata)

    async def code(self) -> grpc.StatusCode:
        return (await self._call.status()).code

    async def details(self) -> str:
        return (await self._call.status()).details

    async def debug_error_string(self) -> str | None:
        return (await self._call.status()).debug

    async def wait_for_connection(self) -> None:
        call = self._call
        # grpcio waits for the server's headers unless the caller may have to write first.
        await (call.live_attempt() if call.route.streams_requests else self.initial_metadata())
        if call.done:
            await call.raise_for_status()

    def __repr__(self) -> str:
        call = self._call
        outcome = f"ended {call.final_status().code.name}" if call.done else "under way"
        return f"<grpc_steady.aio call of {call.route.name}, {outcome}>"


class _UnaryResponse(_Handle):
    def __await__(self) -> Generator[Any, None, Any]:
        held = self._held
        try:
            if type(held) is DirectCall:
                # An attempt that is given up for a hedge may take long to end, so then it is not awaited.
                if held.route.sets_timers and held.call is None and not held.done:
                    changed = asyncio.get_running_loop().create_future()
                    held.watch(held.version, partial(wake, changed))
                    yield from changed
                if held.call is None:
                    try:
                        return (yield from held.raw.__await__())
                    except grpc.aio.AioRpcError:
                        pass
                    except asyncio.CancelledError:
                        # We end an attempt on a dead connection ourselves, and grpcio reports that alike.
                        if (task := asyncio.current_task()) is None or task.cancelling():
                            raise
            call = self._call
            while not call.done:
                yield from call.change()
        except asyncio.CancelledError:
            self._call.cancel()
            raise
        if call.failure is None:
            return (yield from call.current.raw.__await__())  # type: ignore[union-attr]
        raise asyncio.CancelledError if call.cancelled else aio_error(call.failure)


class _Stream(_Handle):
    _held: AioStreamCall

    def __init__(self, holder: Holder, *, has_iterator: bool) -> None:
        self._held, self._holder, self._has_iterator = holder.call, holder, has_iterator


class _StreamResponse(_Stream):
    _iterator: AsyncIterator[Any] | None = None
    _was_read = False

    def __aiter__(self) -> AsyncIterator[Any]:
        if self._was_read:
            raise grpc.aio.UsageError(MIXED_STYLES)
        if self._iterator is None:
            self._iterator = _responses(self._holder)
        return self._iterator

    async def read(self) -> Any:
        if not self._held.done:
            if self._iterator is not None:
                raise grpc.aio.UsageError(MIXED_STYLES)
            self._was_read = True
        return await self._held.read()


async def _responses(holder: Holder) -> AsyncIterator[Any]:
    call = holder.call
    while (response := await call.read()) is not EOF:
        yield response


class _StreamRequest(_Stream):
    async def write(self, request: Any) -> None:
        call = self._held
        if self._has_iterator:
            raise grpc.aio.UsageError(MIXED_STYLES)
        if call.done and not (call.attempts or call.cancelled):
            await call.raise_for_status()  # on grpcio it would not have failed before this write
        if call.done or self._done_writing_flag:
            raise asyncio.InvalidStateError(FINISHED if call.done else HALF_CLOSED)
        call.add_request(request)
        if not await self._flush():
            if not call.done:
                raise aio_error(_UNREAD)
            await call.raise_for_status()

    async def done_writing(self) -> None:
        if self._has_iterator:
            raise grpc.aio.UsageError(MIXED_STYLES)
        assert self._held.requests is not None
        self._held.requests.finished = True
        await self._flush()

    @property
    def _done_writing_flag(self) -> bool:
        return self._held.requests is not None and self._held.requests.finished

    async def _flush(self) -> bool:
        try:
            return await self._held.flush()
        except asyncio.CancelledError:
            self._held.cancel()
            raise


class UnaryUnaryCall(_UnaryResponse, grpc.aio.UnaryUnaryCall):  # type: ignore[type-arg]
    pass


class UnaryStreamCall(_StreamResponse, grpc.aio.UnaryStreamCall):  # type: ignore[type-arg]
    pass


class StreamUnaryCall(_StreamRequest, _UnaryResponse, grpc.aio.StreamUnaryCall):  # type: ignore[type-arg]
    pass


class StreamStreamCall(_StreamRequest, _StreamResponse, grpc.aio.StreamStreamCall):  # type: ignore[type-arg]
    pass
