"""How calls start grpcio calls on a loop, and how a task waits for one."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, cast

import grpc

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call import Call
from grpc_steady._call.request import Metadata
from grpc_steady._call.seeker import Answered
from grpc_steady._call.stream import StreamCall
from grpc_steady._support import grpcio_internals, wire
from grpc_steady._support.grpcio_headers import WatchedAioCall
from grpc_steady._support.log import logger
from grpc_steady._support.status import CANNOT_DESERIALIZE, COLLECTED, Pairs, Status

EOF: Any = grpc.aio.EOF  # type: ignore[attr-defined, unused-ignore]
_OK = grpc.StatusCode.OK
_STATUS_WAIT = 0.25  # for the status that explains a failed send


def wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class AioCall(Call):
    __slots__ = ()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self.core.runtime.loop  # type: ignore[attr-defined, no-any-return]

    def _open(self, attempt: Attempt, timeout: float | None, metadata: Metadata | None) -> Any:
        route = self.route
        multicallable = attempt.connection.channel.multicallable(route, self.binding)
        raw = multicallable(
            None if route.headers_commit else self.payload,
            timeout=timeout,
            metadata=metadata,
            credentials=self.credentials,
            compression=self.compression,
        )
        if route.headers_commit:
            return WatchedAioCall(raw, self.payload, None if route.streams_responses else self._parse)
        return raw

    def _parse(self, payload: bytes) -> Any:
        deserializer = self.binding.deserializer
        try:
            return payload if deserializer is None else deserializer(payload)
        except Exception:
            logger.exception(CANNOT_DESERIALIZE.details)
            self.abort(CANNOT_DESERIALIZE)
            return None

    @staticmethod
    def trailers_of(raw: Any, /) -> Pairs:
        return tuple(grpcio_internals.aio_status(raw).trailing_metadata)

    def _open_place(
        self, connection: Connection, timeout: float, headers: Metadata, answered: Answered
    ) -> Callable[[], object]:
        take_place = connection.channel.grpcio.unary_stream(wire.PLACE_METHOD)
        place = take_place(
            b"", timeout=timeout, metadata=self._metadata + headers, credentials=self.credentials
        )

        async def listen() -> None:
            answered((await place.initial_metadata()).get(wire.TICKET_HEADER) or await place.code())

        listening = self.loop.create_task(listen())

        def cancel() -> None:
            self._cancel_raw(place)
            listening.cancel()

        return cancel

    def _has_headers(self, raw: WatchedAioCall) -> bool:
        return raw.has_headers()

    failure_of = staticmethod(grpcio_internals.aio_failure)

    def raw_ended(self, attempt: Attempt, raw: Any) -> None:
        if attempt.code is None:
            if grpcio_internals.aio_was_cancelled_here(raw):
                self.cancel()  # with the task that awaited it
            else:
                self._decide(self._ended, attempt, raw)

    def _cancel_raw(self, raw: Any) -> None:
        # At a close the loop may be about to stop, with no time left for grpcio's task to end by itself.
        if self.core.closed:
            raw.cancel()
        else:
            grpcio_internals.cancel_without_leak(raw)

    def change(self) -> asyncio.Future[None]:
        """A future for the call's next change."""
        future = self.loop.create_future()
        if self._watchers:  # those of waiters that were cancelled would pile up
            self._watchers = tuple(each for each in self._watchers if not cast(Any, each).args[0].done())
        self.watch(self.version, partial(wake, future))
        return future

    async def status(self) -> Status:
        while not self.done:
            await self.change()
        return self.final_status()

    def final_status(self) -> Status:
        if self.failure is not None:
            return self.failure
        assert self.current is not None
        return grpcio_internals.aio_status(self.current.raw)

    async def raise_for_status(self) -> None:
        if self.done and self.failure is None and self.current and self.current.code is _OK:
            return
        status = await self.status()
        if self.cancelled:
            raise asyncio.CancelledError
        if status.code is not _OK:
            raise grpcio_internals.aio_error(status)

    async def live_attempt(self) -> Attempt | None:
        """Wait for an attempt that is under way. None if the call is done."""
        while not self.done:
            attempt = self.current
            if attempt is not None and attempt.code is None:
                return attempt
            await self.change()
        return None

    async def headers(self) -> grpc.aio.Metadata | None:
        """Wait for the response headers of a stream. None if the call is done."""
        while (attempt := await self.live_attempt()) is not None:
            metadata: grpc.aio.Metadata = await attempt.raw.initial_metadata()
            if metadata or not attempt.raw.done():
                return metadata
            await self.outlive(attempt)
        return None

    async def outlive(self, attempt: Attempt) -> None:
        """Wait until the call has dealt with the end of an attempt."""
        while attempt.code is None and not self.done:
            await self.change()


class AioStreamCall(AioCall, StreamCall):
    _writable: Attempt | None = None
    _readable: Attempt | None = None
    _half_closed: Attempt | None = None

    def start_with(self, request: Any, holder: Holder) -> None:
        """For a stream of requests it is their iterator, or None if they come through `write`."""
        self.keep(request)
        if self.requests is not None:
            self._sending = asyncio.Lock()
        self.start()
        if self.requests is not None and request is not None and not self.done:
            self._spawn(self._consume(request, holder))

    def drop(self) -> None:
        """Nobody can read or write any more. As in grpcio, the server still gets all that it was sent."""
        if self.done:
            return
        if self.requests is not None and not self.requests.finished:
            self.cancel(COLLECTED)
        elif self.route.streams_responses:
            self._spawn(self._cancel_once_answered())

    async def _cancel_once_answered(self) -> None:
        await self.headers()
        self.cancel(COLLECTED)

    def _open(self, attempt: Attempt, timeout: float | None, metadata: Metadata | None) -> Any:
        raw = super()._open(attempt, timeout, metadata)
        if self.requests is not None and attempt.number > 1:
            self._spawn(self.flush())
        return raw

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self.when_done(self.loop.create_task(work).cancel)

    async def _consume(self, source: Iterable[Any] | AsyncIterable[Any], holder: Holder) -> None:
        assert self.requests is not None
        try:
            if isinstance(source, AsyncIterable):
                async for request in source:
                    self.add_request(request)
                    if not await self.flush():
                        return
            else:
                for request in source:
                    self.add_request(request)
                    if not await self.flush():
                        return
            self.requests.finished = True
            await self.flush()
        except Exception:
            logger.exception("the request iterator raised")
            self.cancel()
        except BaseException:
            self.cancel()
            raise

    async def flush(self) -> bool:
        """Send all that the current attempt has not had. Return False if the server takes no more."""
        requests = self.requests
        assert requests is not None
        async with self._sending:
            while True:
                attempt = self._writable
                if attempt is None or attempt.code is not None:
                    self._writable = attempt = await self.live_attempt()
                    if attempt is None:
                        return False
                    # grpcio's task sends the headers first.
                    await (attempt.raw.listening() if self.route.headers_commit else asyncio.sleep(0))
                    continue
                payload = self.next_request(attempt)
                if payload is None:
                    if attempt is self._half_closed or not self.has_sent_all(attempt):
                        return True
                    self._half_closed = attempt
                if not await grpcio_internals.send(attempt.raw, payload):
                    if not await self._ends_soon(attempt):
                        with self.core.lock:
                            requests.commit()
                        return False
                elif not (requests.unsent or requests.finished):
                    return True

    async def _ends_soon(self, attempt: Attempt) -> bool:
        """After a failed send. grpcio holds the status back while responses are unread, so do not insist."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(
                self.outlive(attempt), _STATUS_WAIT if self.route.streams_responses else None
            )
        return attempt.code is not None

    async def read(self) -> Any:
        """The next response, or EOF."""
        if self.route.sets_timers:
            self.reading_since = self.core.now()
        try:
            while self.failure is None:
                attempt = self.current
                if attempt is None:
                    await self.change()
                    continue
                if attempt is not self._readable:
                    await attempt.raw.initial_metadata()
                    self._readable = attempt
                payload = await grpcio_internals.receive(attempt.raw)
                # Accepted before it is parsed, so that the kept requests and the response never add up.
                if payload is not EOF and (self.direct is not None or self.accept(attempt, None)):
                    response, attempt.connection.streamed = self._parse(payload), True
                    if self.direct is None:
                        self._last_response = response
                    if self.failure is None:
                        return response
                await self.outlive(attempt)
                if self.done and attempt is self.current:
                    break
        except asyncio.CancelledError:
            self.cancel()
            raise
        await self.raise_for_status()
        return EOF


class Holder:
    """Whatever can still read or write a stream holds this. The channel holds only the call."""

    def __init__(self, call: AioStreamCall) -> None:
        self.call = call

    def __del__(self) -> None:
        if not self.call.done:
            self.call.core.runtime.call_from_finalizer(self.call.drop)
