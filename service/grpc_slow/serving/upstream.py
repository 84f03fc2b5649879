"""The proxy's side towards its upstream: one channel, and calls on it that carry bytes."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Iterable
from typing import NamedTuple, TypeVar

import grpc

from grpc_slow.limits import BadInput
from grpc_slow.serving import tls
from grpc_slow.settings import Settings

T = TypeVar("T")
Metadata = tuple[tuple[str, str | bytes], ...]

# Far above gRPC's defaults, so that the two ends do the refusing, as they would without a proxy.
MAX_MESSAGE_SIZE = 256 * 2**20
METADATA_OPTIONS = [("grpc.max_metadata_size", 2**20), ("grpc.absolute_max_metadata_size", 2**20)]

_KEY = re.compile(r"[0-9a-z_.-]+")
_FAILED_WRITE = "Internal error from Core"


class Status(NamedTuple):
    code: grpc.StatusCode
    details: str
    trailers: Metadata


class Upstream:
    def __init__(self, target: str, settings: Settings) -> None:
        self._target = target
        options: list[tuple[str, int | str]] = [
            ("grpc.max_receive_message_length", MAX_MESSAGE_SIZE),
            *METADATA_OPTIONS,
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            # All clients share this channel, so one connection's stream limit would be too tight.
            ("grpc.service_config", json.dumps({"connectionScaling": {"maxConnectionsPerSubchannel": 10}})),
            # An upstream that has restarted should soon be in use again.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 500),
            ("grpc.dns_min_time_between_resolutions_ms", 1000),
            ("grpc.min_reconnect_backoff_ms", 5000),  # really the connect timeout
        ]
        if settings.upstream_authority:
            options.append(("grpc.default_authority", settings.upstream_authority))
        if credentials := tls.upstream_credentials(settings):
            self._channel = grpc.aio.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.aio.insecure_channel(target, options)

    def call(
        self, path: str, metadata: Iterable[tuple[str, str | bytes]], timeout: float | None
    ) -> UpstreamCall:
        """Without protos every call looks like a two-way stream, which on the wire it is."""
        metadata = tuple(metadata)
        for key, value in metadata:
            # grpcio would not send it, and would leave the call hanging.
            if not _KEY.fullmatch(key) or (
                isinstance(value, str) and not (value.isascii() and value.isprintable())
            ):
                raise BadInput(f"grpc-slow: metadata {key[:100]!r} holds characters that gRPC does not allow")
        return UpstreamCall(self._channel.stream_stream(path)(metadata=metadata, timeout=timeout))

    def explained(self, status: Status) -> Status:
        """Name the upstream in a failure to reach it, which would otherwise seem to be about the proxy."""
        is_down = self._channel.get_state() is grpc.ChannelConnectivity.TRANSIENT_FAILURE
        if status.code is grpc.StatusCode.UNAVAILABLE and is_down:
            return status._replace(
                details=f"grpc-slow: cannot reach upstream {self._target}: {status.details}"
            )
        return status

    async def close(self) -> None:
        await self._channel.close(None)


class UpstreamCall:
    """A grpc.aio call whose status is always the server's.

    When a write meets a call that the server has just ended, grpc.aio sets a status of its own, INTERNAL,
    either a moment before the real one or on top of it. So the first status is kept as it is set, and if
    that is grpc.aio's own, the real one is waited for.
    """

    def __init__(self, call: grpc.aio.StreamStreamCall[bytes, bytes]) -> None:
        self._call = call
        self._replies = aiter(call)  # read() would drop the replies that a failed write leaves unread
        self._first_status: asyncio.Future[Status] = asyncio.get_running_loop().create_future()
        call.add_done_callback(self._keep_status)

    @property
    def ended(self) -> bool:
        return self._first_status.done()

    async def send_all(self, requests: AsyncIterator[bytes]) -> None:
        # Either call may end at any moment, and the side that passes replies on deals with that.
        ended = (grpc.aio.AioRpcError, grpc.aio.BaseError, asyncio.InvalidStateError)
        with contextlib.suppress(*ended):
            async for request in requests:
                await self._call.write(request)
            await self._call.done_writing()

    async def headers(self) -> Metadata:
        return tuple(await self._call.initial_metadata())

    async def next_reply(self) -> bytes | None:
        try:
            return await anext(self._replies, None)
        except grpc.aio.AioRpcError:
            return None

    async def status(self) -> Status:
        status = await self._first_status
        for _ in range(100):
            if status[:2] != (grpc.StatusCode.INTERNAL, _FAILED_WRITE):
                break
            await asyncio.sleep(0.002)
            status = self._status_now()
        return status

    def cancel(self) -> None:
        self._first_status.cancel()
        self._call.cancel()

    def _keep_status(self, _: object) -> None:
        if not self._first_status.done():
            self._first_status.set_result(self._status_now())

    def _status_now(self) -> Status:
        call = self._call
        return Status(
            _at_once(call.code()), _at_once(call.details()), tuple(_at_once(call.trailing_metadata()))
        )


def _at_once[T](ready: Awaitable[T]) -> T:
    """Return the result of something that has no need to wait, without letting the loop run."""
    try:
        next(ready.__await__())
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a call that has ended knows its status")
