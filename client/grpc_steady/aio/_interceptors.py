"""Runs grpc.aio's client interceptors around a logical call, so that each fires once for all its attempts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any

import grpc

from grpc_steady._call.route import Kind
from grpc_steady.aio._calls import EOF
from grpc_steady.aio._handles import FINISHED, HALF_CLOSED, MIXED_STYLES

KINDS: dict[Kind, type] = {
    "unary_unary": grpc.aio.UnaryUnaryClientInterceptor,
    "unary_stream": grpc.aio.UnaryStreamClientInterceptor,
    "stream_unary": grpc.aio.StreamUnaryClientInterceptor,
    "stream_stream": grpc.aio.StreamStreamClientInterceptor,
}

Invoke = Callable[[grpc.aio.ClientCallDetails, Any], Any]


def by_kind(interceptors: Iterable[Any] | None) -> dict[Kind, list[Any]]:
    """Unlike in grpcio, an object of several kinds is used for all of them."""
    given = list(interceptors or ())
    for interceptor in given:
        if not isinstance(interceptor, tuple(KINDS.values())):
            raise ValueError(
                f"Interceptor {interceptor} must be one of {[kind.__name__ for kind in KINDS.values()]}"
            )
    return {name: [each for each in given if isinstance(each, kind)] for name, kind in KINDS.items()}


class _Deferred:
    """A call that a task will produce. The task gives a call, a response or an iterator of responses."""

    def __init__(self, result: asyncio.Future[Any], made: Sequence[Any]) -> None:
        self._result = result
        self._made = made  # real calls; the last answers for all but the responses
        self._iterator: AsyncIterator[Any] | None = None

    @property
    def _behind(self) -> Any:
        return self._made[-1] if self._made else None

    def _call_now(self) -> Any:
        """Needs the result. None if it is an exception, or no real call stands behind it."""
        if self._result.cancelled() or self._result.exception() is not None:
            return None
        result = self._result.result()
        return result if isinstance(result, grpc.aio.Call) else self._behind

    def cancel(self) -> bool:
        if not self._result.done():
            return self._result.cancel()
        call = self._call_now()
        return call is not None and bool(call.cancel())

    def cancelled(self) -> bool:
        if not self._result.done() or self._result.cancelled():
            return self._result.cancelled()
        if isinstance(error := self._result.exception(), grpc.aio.AioRpcError):
            return error.code() is grpc.StatusCode.CANCELLED
        call = self._call_now()
        return call is not None and call.cancelled()

    def done(self) -> bool:
        return self._result.done() and ((call := self._call_now()) is None or call.done())

    def time_remaining(self) -> float | None:
        return None if self._behind is None else self._behind.time_remaining()

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        if not self._result.done():
            self._result.add_done_callback(lambda _: self.add_done_callback(callback))
        elif (call := self._call_now()) is None:
            callback(self)
        else:
            call.add_done_callback(lambda _: callback(self))

    async def _ask(self, accessor: str, if_ok: Any, if_cancelled: Any) -> Any:
        if not self._result.done():
            await asyncio.wait([self._result])  # awaiting it directly would pass a waiter's cancel on
        if self._result.cancelled():
            return if_cancelled
        try:
            self._result.result()
        except grpc.aio.AioRpcError as error:
            return getattr(error, accessor)()
        call = self._call_now()
        return if_ok if call is None else await getattr(call, accessor)()

    async def initial_metadata(self) -> Any:
        return await self._ask("initial_metadata", None, None) or grpc.aio.Metadata()

    async def trailing_metadata(self) -> Any:
        return await self._ask("trailing_metadata", None, None) or grpc.aio.Metadata()

    async def code(self) -> Any:
        return await self._ask("code", grpc.StatusCode.OK, grpc.StatusCode.CANCELLED)

    async def details(self) -> Any:
        return await self._ask("details", "", "Locally cancelled by application!") or ""

    async def debug_error_string(self) -> Any:
        return await self._ask("debug_error_string", None, "")

    async def wait_for_connection(self) -> None:
        await self._result
        if (call := self._call_now()) is not None:
            await call.wait_for_connection()


class _UnaryResponse(_Deferred):
    def __await__(self) -> Generator[Any, None, Any]:
        result = yield from self._result
        return (yield from result.__await__()) if isinstance(result, grpc.aio.Call) else result  # type: ignore[attr-defined]


class _StreamResponse(_Deferred):
    def __aiter__(self) -> AsyncIterator[Any]:
        if self._iterator is None:
            self._iterator = _responses(self._result)
        return self._iterator

    async def read(self) -> Any:
        return await anext(self.__aiter__(), EOF)


async def _responses(result: asyncio.Future[Any]) -> AsyncIterator[Any]:
    async for response in await result:
        yield response


class _Writes:
    """Interceptors take an iterator of requests, so what the caller writes is made into one."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue(maxsize=1)
        self._call_ended = False
        self.half_closed = False

    async def requests(self) -> AsyncIterator[Any]:
        while (request := await self._queue.get()) is not EOF:
            yield request

    async def put(self, request: Any) -> None:
        await self._queue.put(request)
        if self._call_ended:
            self.end()  # for the next writer in line
        await asyncio.sleep(0)  # the call may be about to end

    def end(self) -> None:
        """Make room, since nothing else will any more."""
        self._call_ended = True
        if self._queue.full():
            self._queue.get_nowait()


class _StreamRequest(_Deferred):
    _writes: _Writes | None = None

    def take_writes(self, writes: _Writes) -> None:
        self._writes = writes
        self.add_done_callback(lambda _: writes.end())

    async def write(self, request: Any) -> None:
        writes = self._writable()
        if not self.done():
            if writes.half_closed:
                raise asyncio.InvalidStateError(HALF_CLOSED)
            await writes.put(request)
        if self.done():
            await self.code()  # raises what an interceptor raised
            raise asyncio.InvalidStateError(FINISHED)

    async def done_writing(self) -> None:
        writes = self._writable()
        if not (writes.half_closed or self.done()):
            writes.half_closed = True
            await writes.put(EOF)

    def _writable(self) -> _Writes:
        if self._writes is None:
            raise grpc.aio.UsageError(MIXED_STYLES)
        return self._writes


class _UnaryUnary(_UnaryResponse, grpc.aio.UnaryUnaryCall):  # type: ignore[type-arg]
    pass


class _UnaryStream(_StreamResponse, grpc.aio.UnaryStreamCall):  # type: ignore[type-arg]
    pass


class _StreamUnary(_StreamRequest, _UnaryResponse, grpc.aio.StreamUnaryCall):  # type: ignore[type-arg]
    pass


class _StreamStream(_StreamRequest, _StreamResponse, grpc.aio.StreamStreamCall):  # type: ignore[type-arg]
    pass


_CALLS: dict[Kind, type[_Deferred]] = {
    "unary_unary": _UnaryUnary,
    "unary_stream": _UnaryStream,
    "stream_unary": _StreamUnary,
    "stream_stream": _StreamStream,
}


class _Chain:
    """One call's way through the interceptors."""

    def __init__(self, kind: Kind, interceptors: Sequence[Any], invoke: Invoke) -> None:
        self._kind, self._interceptors, self._invoke = kind, tuple(interceptors), invoke
        self.made: list[Any] = []

    async def run(self, details: grpc.aio.ClientCallDetails, request: Any) -> Any:
        try:
            return await self._proceed(0, details, request)
        except BaseException:
            # The caller will never get hold of these.
            for call in self.made:
                call.cancel()
            raise

    async def _proceed(self, index: int, details: grpc.aio.ClientCallDetails, request: Any) -> Any:
        if index == len(self._interceptors):
            self.made.append(call := self._invoke(details, request))
            return call
        step = getattr(self._interceptors[index], f"intercept_{self._kind}")
        result = await step(partial(self._proceed, index + 1), details, request)
        if isinstance(result, grpc.aio.Call):
            return result
        # The interceptor before this one expects a call. A response in its place means success.
        given = asyncio.get_running_loop().create_future()
        given.set_result(result)
        return _CALLS[self._kind](given, self.made[-1:] if self._kind.endswith("stream") else ())


def intercept(
    loop: asyncio.AbstractEventLoop,
    kind: Kind,
    interceptors: Sequence[Any],
    invoke: Invoke,
    details: grpc.aio.ClientCallDetails,
    request: Any,
) -> tuple[Any, asyncio.Task[Any]]:
    """Return the call for the caller, and the task that runs the interceptors."""
    chain = _Chain(kind, interceptors, invoke)
    writes = _Writes() if request is None and kind.startswith("stream") else None
    task = loop.create_task(chain.run(details, writes.requests() if writes else request))
    call: Any = _CALLS[kind](task, chain.made)
    if writes:
        call.take_writes(writes)
    return call, task
