"""The four kinds of method on an aio channel."""

import asyncio
import math
from functools import partial
from typing import Any, Protocol

import grpc

from grpc_steady._call.direct import DirectCall, conclude
from grpc_steady._call.request import Binding
from grpc_steady._channel.core import Core
from grpc_steady.aio import _handles as handles
from grpc_steady.aio._calls import AioCall, AioStreamCall, Holder
from grpc_steady.aio._interceptors import intercept

_NEVER = math.inf


class Owner(Protocol):
    _core: Core

    def _admit(self) -> asyncio.AbstractEventLoop: ...
    def _track(self, task: asyncio.Task[Any]) -> None: ...


class _MultiCallable:
    _handle: type[Any]

    def __init__(self, channel: Owner, binding: Binding, interceptors: list[Any]) -> None:
        self._channel, self._core, self._binding = channel, channel._core, binding
        self._interceptors = interceptors  # the channel's own list, to which libraries append

    def _start(
        self,
        binding: Binding,
        request: Any,
        timeout: float | None,
        metadata: Any,
        credentials: Any,
        wait_for_ready: bool | None,
        compression: Any,
    ) -> Any:
        core, options = self._core, (credentials, wait_for_ready, compression)
        admitted = core.admit(binding, request, timeout, metadata, credentials)
        route, payload, metadata, _, _, limit, _, connection = admitted
        if connection is not None and route.unary and not route.headers_commit:
            try:
                raw = connection.channel.multicallable(route, binding)(
                    payload,
                    timeout=None if limit == _NEVER else limit,
                    metadata=metadata or None,
                    credentials=credentials,
                    compression=compression,
                )
            except BaseException:
                conclude(core, admitted, None, None)
                raise
            return handles.UnaryUnaryCall(DirectCall(AioCall, core, binding, admitted, options, raw))
        if route.unary:
            call = AioCall(core, binding, admitted, options)
            call.start()
            return handles.UnaryUnaryCall(call)
        holder = Holder(AioStreamCall(core, binding, admitted, options))
        holder.call.start_with(request, holder)
        return self._handle(holder, has_iterator=request is not None)

    def _intercepted(
        self,
        request: Any,
        timeout: Any,
        metadata: Any,
        credentials: Any,
        wait_for_ready: Any,
        compression: Any,
    ) -> Any:
        loop, route = self._channel._admit(), self._binding.route
        if not isinstance(metadata, grpc.aio.Metadata):
            metadata = grpc.aio.Metadata(*metadata or ())
        path: Any = route.path.encode()  # interceptors get it as bytes
        details = grpc.aio.ClientCallDetails(path, timeout, metadata, credentials, wait_for_ready)
        invoke = partial(self._after_interceptors, compression)
        call, task = intercept(loop, route.kind, self._interceptors, invoke, details, request)
        self._channel._track(task)
        return call

    def _after_interceptors(self, compression: Any, details: Any, request: Any) -> Any:
        binding = self._binding
        route = self._core.route(details.method, binding.route.kind)
        if route.path != binding.route.path:
            binding = Binding(route, binding.serializer, binding.deserializer, False)
        options = details.timeout, details.metadata, details.credentials, details.wait_for_ready, compression
        return self._start(binding, request, *options)


class _UnaryRequest(_MultiCallable):
    def __call__(
        self,
        request: Any,
        *,
        timeout: float | None = None,
        metadata: Any = None,
        credentials: grpc.CallCredentials | None = None,
        wait_for_ready: bool | None = None,
        compression: grpc.Compression | None = None,
    ) -> Any:
        if self._interceptors:
            return self._intercepted(request, timeout, metadata, credentials, wait_for_ready, compression)
        self._channel._admit()
        return self._start(
            self._binding, request, timeout, metadata, credentials, wait_for_ready, compression
        )


class _StreamRequest(_MultiCallable):
    def __call__(
        self,
        request_iterator: Any = None,
        timeout: float | None = None,
        metadata: Any = None,
        credentials: grpc.CallCredentials | None = None,
        wait_for_ready: bool | None = None,
        compression: grpc.Compression | None = None,
    ) -> Any:
        options = timeout, metadata, credentials, wait_for_ready, compression
        if self._interceptors:
            return self._intercepted(request_iterator, *options)
        self._channel._admit()
        return self._start(self._binding, request_iterator, *options)


class UnaryUnary(_UnaryRequest, grpc.aio.UnaryUnaryMultiCallable):  # type: ignore[type-arg]
    pass


class UnaryStream(_UnaryRequest, grpc.aio.UnaryStreamMultiCallable):  # type: ignore[type-arg]
    _handle = handles.UnaryStreamCall


class StreamUnary(_StreamRequest, grpc.aio.StreamUnaryMultiCallable):  # type: ignore[type-arg]
    _handle = handles.StreamUnaryCall


class StreamStream(_StreamRequest, grpc.aio.StreamStreamMultiCallable):  # type: ignore[type-arg]
    _handle = handles.StreamStreamCall
