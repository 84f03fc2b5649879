"""The four kinds of method on a sync channel."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import grpc

from grpc_steady._call.direct import DirectCall, conclude
from grpc_steady._call.dispatcher import Admitted, Dispatcher
from grpc_steady._call.request import Binding, CallOptions
from grpc_steady._support import grpcio_internals
from grpc_steady._support.status import CANNOT_SERIALIZE
from grpc_steady._sync.calls import BlockingAttempt, BlockingCall, SyncCall, SyncStreamCall
from grpc_steady._sync.handles import Future, Responses

_OK, _NEVER = grpc.StatusCode.OK, math.inf

Timeout = float | None
Credentials = grpc.CallCredentials | None
Compression = grpc.Compression | None


class _MultiCallable:
    def __init__(self, owner: object, core: Dispatcher, binding: Binding) -> None:
        self._owner = owner  # stubs keep the channel open
        self._core, self._binding = core, binding

    def _admit(self, request: Any, timeout: Timeout, metadata: Any, credentials: Credentials) -> Admitted:
        admitted = self._core.admit(self._binding, request, timeout, metadata, credentials)
        if admitted[6] is CANNOT_SERIALIZE:
            raise grpcio_internals.sync_error(CANNOT_SERIALIZE)
        return admitted

    def _stream(self, request: Any, timeout: Timeout, metadata: Any, options: CallOptions) -> SyncStreamCall:
        admitted = self._admit(request, timeout, metadata, options[0])
        return SyncStreamCall(self._core, self._binding, admitted, options).taking(request)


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
        core, binding = self._core, self._binding
        admitted = core.admit(binding, request, timeout, metadata, credentials)
        route, payload, metadata, _, _, limit, _, connection = admitted
        timeout, metadata = None if limit == _NEVER else limit, metadata or None
        raw: Any = None
        if connection is not None:
            code = None
            try:
                if route.sets_timers or connection.greetings_due:
                    plain = connection.channel.new_multicallable(route, binding)
                    raw = BlockingAttempt(
                        operator.call, plain, (payload, timeout, metadata, credentials, None, compression)
                    )
                else:
                    # Nothing but its own end can happen to it, so it needs no object at all.
                    plain = connection.channel.multicallable(route, binding)
                    result = (plain.with_call if _with_call else plain)(
                        payload, timeout, metadata, credentials, None, compression
                    )
                    code = _OK
                    return result
            except grpc.RpcError as error:
                raw = error.with_traceback(None)
            finally:
                if raw is None:
                    conclude(core, admitted, code, None)
        options = credentials, wait_for_ready, compression
        if raw is None:
            result = BlockingCall(core, binding, admitted, options).block()
        else:
            call = DirectCall(BlockingCall, core, binding, admitted, options, raw).call
            result = (raw.response, raw.finished) if call is None else call.block()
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
        core, binding, options = self._core, self._binding, (credentials, wait_for_ready, compression)
        admitted = self._admit(request, timeout, metadata, credentials)
        route, payload, metadata, _, _, limit, _, connection = admitted
        if connection is None:
            call = SyncCall(core, binding, admitted, options)
            call.start()
            return Future(call)
        try:
            raw = connection.channel.multicallable(route, binding).future(
                payload, None if limit == _NEVER else limit, metadata or None, credentials, None, compression
            )
        except BaseException:
            conclude(core, admitted, None, None)
            raise
        return Future(DirectCall(SyncCall, core, binding, admitted, options, raw))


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
        call = self._stream(request, timeout, metadata, (credentials, wait_for_ready, compression))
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
            request_iterator, timeout, metadata, (credentials, wait_for_ready, compression)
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
        call = self._stream(request_iterator, timeout, metadata, (credentials, wait_for_ready, compression))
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
        call = self._stream(request_iterator, timeout, metadata, (credentials, wait_for_ready, compression))
        call.start()
        return Responses(call)
