"""The four kinds of method on a sync channel."""

import math
from collections.abc import Iterator
from typing import Any

import grpc

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.call_events import CallEvents
from grpc_steady._call.dispatcher import Admitted, Dispatcher
from grpc_steady._call.request import Binding
from grpc_steady._support import grpcio_internals
from grpc_steady._support.status import CANNOT_SERIALIZE
from grpc_steady._sync.calls import SyncCall, SyncStreamCall
from grpc_steady._sync.handles import Future, Responses

_OK, _CANCELLED, _NEVER = grpc.StatusCode.OK, grpc.StatusCode.CANCELLED, math.inf

Timeout = float | None
Credentials = grpc.CallCredentials | None
Compression = grpc.Compression | None


class _MultiCallable:
    def __init__(self, owner: object, core: Dispatcher, binding: Binding) -> None:
        self._owner = owner  # stubs keep the channel open
        self._core, self._binding = core, binding

    def _admit(self, request: Any, timeout: Timeout, metadata: Any, credentials: Credentials) -> Admitted:
        admitted = self._core.admit(self._binding, request, timeout, metadata, credentials)
        if admitted[-1] is CANNOT_SERIALIZE:
            raise grpcio_internals.sync_error(CANNOT_SERIALIZE)
        return admitted

    def _stream(
        self, request: Any, timeout: Timeout, metadata: Any, credentials: Credentials, *options: Any
    ) -> SyncStreamCall:
        admitted = self._admit(request, timeout, metadata, credentials)
        return SyncStreamCall(self._core, self._binding, admitted, credentials, *options).taking(request)


class UnaryUnary(_MultiCallable, grpc.UnaryUnaryMultiCallable):  # type: ignore[type-arg]
    def __call__(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
        _with_call: bool = False,
    ) -> Any:
        """The hot path: a pick, a few counters and grpcio's call. A `Call` is made only if need be."""
        core, binding, failed = self._core, self._binding, None
        admitted = core.admit(binding, request, timeout, metadata, credentials)
        route, payload, metadata, _, started, limit, connection = admitted
        if (
            type(connection) is Connection
            and not connection.greetings_due
            and started >= core.fleet.matters_until
            and not route.sets_timers
        ):
            code = None
            try:
                plain = connection.channel.multicallable(route, binding)
                result = (plain.with_call if _with_call else plain)(
                    payload,
                    None if limit == _NEVER else limit,
                    metadata or None,
                    credentials,
                    None,
                    compression,
                )
                code = _OK
            except grpc.RpcError as error:
                failed = error.with_traceback(None)
            else:
                return result
            finally:
                if failed is None:
                    ended = core.end(connection, route, started, code)
                    if route.gated:
                        with core.lock:
                            core.gate.leave(route.stats, started, ended, code or _CANCELLED)
                    if core.reporter.follows_calls():
                        events = CallEvents(core.reporter, core.target, route.name)
                        events.only_attempt_ended(connection, code or _CANCELLED, started, ended)
        call = SyncCall(core, binding, admitted, credentials, wait_for_ready, compression)
        result = call.block(failed)
        return result if _with_call else result[0]

    def with_call(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        return self(request, timeout, metadata, credentials, wait_for_ready, compression, True)

    def future(
        self,
        request: Any,
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        admitted = self._admit(request, timeout, metadata, credentials)
        call = SyncCall(self._core, self._binding, admitted, credentials, wait_for_ready, compression)
        call.start()
        return Future(call)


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
        call = self._stream(request, timeout, metadata, credentials, wait_for_ready, compression)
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
        return self._stream(
            request_iterator, timeout, metadata, credentials, wait_for_ready, compression
        ).block()

    def future(
        self,
        request_iterator: Iterator[Any],
        timeout: Timeout = None,
        metadata: Any = None,
        credentials: Credentials = None,
        wait_for_ready: bool | None = None,
        compression: Compression = None,
    ) -> Any:
        call = self._stream(request_iterator, timeout, metadata, credentials, wait_for_ready, compression)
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
        call = self._stream(request_iterator, timeout, metadata, credentials, wait_for_ready, compression)
        call.start()
        return Responses(call)
