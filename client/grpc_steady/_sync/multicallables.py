"""The four kinds of method on a sync channel."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import grpc

from grpc_steady._call.deadlines import current_deadline
from grpc_steady._call.request import Binding
from grpc_steady._channel.core import Core
from grpc_steady._support import grpcio_internals
from grpc_steady._support.status import CANNOT_SERIALIZE
from grpc_steady._sync.calls import SyncCall, SyncStreamCall
from grpc_steady._sync.handles import Future, Responses

_OK = grpc.StatusCode.OK

Timeout = float | None
Credentials = grpc.CallCredentials | None
Compression = grpc.Compression | None


class _MultiCallable:
    def __init__(self, owner: object, core: Core, binding: Binding) -> None:
        self._owner = owner  # stubs keep the channel open
        self._core, self._binding = core, binding

    def _serialized(self, request: Any) -> bytes:
        payload = self._binding.serialize(request)
        if payload is None:
            raise grpcio_internals.sync_error(CANNOT_SERIALIZE)
        return payload

    def _upload(self, requests: Iterator[Any], *options: Any) -> SyncStreamCall:
        call = SyncStreamCall(self._core, self._binding, None, *options)
        call.stream_from(requests)
        return call


class UnaryUnary(_MultiCallable, grpc.UnaryUnaryMultiCallable):  # type: ignore[type-arg]
    def __call__(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        return self._block(False, request, timeout, metadata, credentials, wait_for_ready, compression)

    def with_call(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        return self._block(True, request, timeout, metadata, credentials, wait_for_ready, compression)

    def future(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        payload = self._serialized(request)
        call = SyncCall(
            self._core, self._binding, payload, timeout, metadata, credentials, wait_for_ready, compression
        )
        call.start()
        return Future(call)

    def _block(
        self,
        with_call: bool,
        request: Any,
        timeout: Timeout,
        metadata: Any,
        credentials: Credentials,
        wait_for_ready: bool | None,
        compression: Compression,
    ) -> Any:
        """The hot path: a pick, a few counters and grpcio's call. A `Call` is made only if need be."""
        core, binding = self._core, self._binding
        route, payload = binding.route, self._serialized(request)
        metadata = metadata and tuple(metadata)  # a retry needs it again
        connection = failed = None
        if not (route.needs_plan or core.reporter.follows_calls()):
            with core.lock:
                started, enclosing = core.now(), current_deadline.get()
                limit, _ = route.time_limit(timeout, None if enclosing is None else enclosing - started)
                connection = None if core.closed or limit <= 0 else core.pick(route, started)
                if connection is not None:
                    core.balancer.totals.calls += 1
                    core.balancer.begin(connection, route, started)
        if connection is not None:
            try:
                link = connection.link
                plain = link.multicallables.get(binding.key) or link.multicallable(binding)
                result = (plain.with_call if with_call else plain)(
                    payload, None if limit == math.inf else limit, metadata, credentials, None, compression
                )
            except grpc.RpcError as error:
                failed = error.with_traceback(None)
            except BaseException:
                core.release(connection, route, started, grpc.StatusCode.CANCELLED)
                raise
            else:
                core.release(connection, route, started, _OK)
                return result
        call = SyncCall(core, binding, payload, timeout, metadata, credentials, wait_for_ready, compression)
        begin = call.start
        if connection is not None:
            begin = partial(call.take_over, connection, started, started + limit, failed)
        result = call.block(begin)
        return result if with_call else result[0]


class UnaryStream(_MultiCallable, grpc.UnaryStreamMultiCallable):  # type: ignore[type-arg]
    def __call__(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        options = timeout, metadata, credentials, wait_for_ready, compression
        call = SyncStreamCall(self._core, self._binding, self._serialized(request), *options)
        call.keep_for_resume(request)
        call.start()
        return Responses(call)


class StreamUnary(_MultiCallable, grpc.StreamUnaryMultiCallable):  # type: ignore[type-arg]
    def __call__(self, request_iterator: Iterator[Any], *arguments: Any, **options: Any) -> Any:
        return self.with_call(request_iterator, *arguments, **options)[0]

    def with_call(
        self,
        request_iterator: Iterator[Any],
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        call = self._upload(request_iterator, timeout, metadata, credentials, wait_for_ready, compression)
        return call.block(call.start)

    def future(
        self,
        request_iterator: Iterator[Any],
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        call = self._upload(request_iterator, timeout, metadata, credentials, wait_for_ready, compression)
        call.start()
        return Future(call)


class StreamStream(_MultiCallable, grpc.StreamStreamMultiCallable):  # type: ignore[type-arg]
    def __call__(
        self,
        request_iterator: Iterator[Any],
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        call = self._upload(request_iterator, timeout, metadata, credentials, wait_for_ready, compression)
        call.start()
        return Responses(call)
