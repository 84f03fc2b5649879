"""Passes one call to the upstream and its answer back, with faults on the way."""

import asyncio
import contextlib

import grpc
from h2.errors import ErrorCodes

from grpc_slow.proxy import wire
from grpc_slow.proxy.context import Aborted, StreamContext
from grpc_slow.proxy.http2 import Headers, Stream, StreamBroken
from grpc_slow.proxy.upstream import Unreachable, Upstream
from grpc_slow.serving.calls import Call


class Forwarding:
    def __init__(
        self, upstream: Upstream, max_request_size: int | None, context: StreamContext, call: Call
    ) -> None:
        self._upstream = upstream
        self._max_request_size = max_request_size
        self._context = context
        self._client = context.stream
        self._call = call
        self._task = asyncio.current_task()

    async def run(self) -> None:
        """Raises `Aborted` if the call is to end with a status of the proxy's."""
        try:
            await self._forward()
        except Aborted:
            fault = self._call.failure
            if fault and isinstance(fault.reset, ErrorCodes):
                self._client.reset(fault.reset)
            elif fault and isinstance(fault.goaway, ErrorCodes):
                self._context.connection.cut(fault.goaway, fault.details)
            else:
                raise

    async def _forward(self) -> None:
        effect = self._call.effect
        if effect.farewell:
            self._context.connection.go_away(effect.farewell.details)
        was_delayed = effect.delay > 0
        await self._call.hold()
        try:
            onward = await self._upstream.open(
                self._less_the_delay() if was_delayed else self._context.headers
            )
        except Unreachable as error:
            raise self._unavailable(f"cannot reach upstream {self._upstream.target}: {error}") from None
        sending = asyncio.create_task(self._pass_requests(onward))
        try:
            await self._pass_answer(onward)
        finally:
            sending.cancel()
            code = self._client.broken.code if self._client.broken else None
            onward.reset(ErrorCodes.CANCEL if code is None else code)

    def _less_the_delay(self) -> Headers:
        left = self._context.time_remaining()
        return [
            (header[0], wire.format_timeout(left))
            if header[0] == wire.TIMEOUT_HEADER and left is not None
            else header
            for header in self._context.headers
        ]

    async def _pass_requests(self, onward: Stream) -> None:
        cursor, limit = wire.MessageCursor(), self._max_request_size
        with contextlib.suppress(StreamBroken):  # which cancels the whole call
            while data := await self._client.read():
                if limit is None:
                    await onward.send(data)
                    continue
                for _, piece in cursor.split(data):
                    if cursor.largest > limit:
                        self._refuse_size(cursor.largest, limit)
                        return
                    await onward.send(piece)
            onward.end(self._client.trailers)

    def _refuse_size(self, size: int, limit: int) -> None:
        details = f"SERVER: Received message larger than max ({size} vs. {limit})"  # as grpcio says it
        self._context.end_with(grpc.StatusCode.RESOURCE_EXHAUSTED, details)
        if self._task:
            self._task.cancel()

    async def _pass_answer(self, onward: Stream) -> None:
        try:
            last_headers = await self._pass_replies(onward)
        except StreamBroken as broken:
            await self._call.before_status()
            if broken.code is None:
                raise self._unavailable(f"lost upstream {self._upstream.target}: {broken.reason}") from None
            self._client.reset(broken.code)
        else:
            await self._call.before_status()
            self._context.end(last_headers)

    async def _pass_replies(self, onward: Stream) -> Headers | None:
        """Return the headers that end the answer: its trailers, or its only ones."""
        call, cursor = self._call, wire.MessageCursor()
        headers = await onward.read_headers()
        if onward.exhausted and onward.trailers is None:
            return headers
        # A lost reply loses its headers too, or grpcio's own retries would not send the call again.
        if not call.effect.loss:
            self._context.send_headers(headers)
        while data := await onward.read():
            if not call.effect.touches_replies:
                await self._client.send(data)
                continue
            for begins, piece in cursor.split(data):
                if begins:
                    await call.before_reply()
                    call.replies += 1
                await self._client.send(piece)
        return onward.trailers

    @staticmethod
    def _unavailable(why: str) -> Aborted:
        return Aborted(grpc.StatusCode.UNAVAILABLE, f"grpc-slow: {why}")
