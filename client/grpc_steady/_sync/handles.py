"""What callers hold: grpcio's future and response iterator, over a call that may have many attempts."""

from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Any

import grpc

from grpc_steady._call.direct import DirectCall
from grpc_steady._support.status import COLLECTED
from grpc_steady._sync.calls import END, SyncCall, SyncStreamCall, wait, wait_until_done


class Future(grpc.RpcError, grpc.Call, grpc.Future):  # type: ignore[type-arg, misc, unused-ignore]
    def __init__(self, call: SyncCall | DirectCall[SyncCall]) -> None:
        self._held = call

    @property
    def _call(self) -> SyncCall:
        return self._held.full()

    def is_active(self) -> bool:
        return not self.done()

    running = is_active

    def done(self) -> bool:
        return (self._held.call or self._held).done

    def time_remaining(self) -> Any:
        return self._call.time_remaining()

    def cancel(self) -> bool:
        return self._call.cancel()

    def cancelled(self) -> bool:
        return self._call.cancelled

    def add_callback(self, callback: Callable[[], None]) -> bool:
        return self._held.when_done(callback)

    def add_done_callback(self, fn: Callable[[Any], None]) -> None:
        if not self._held.when_done(partial(fn, self)):
            fn(self)

    def initial_metadata(self) -> Any:
        call = self._call
        while not call.route.unary:
            version, attempt = call.version, call.current
            if call.done:
                break
            if attempt is not None and attempt.raw is not None:
                metadata = attempt.raw.initial_metadata()
                if metadata or not attempt.raw.done():
                    return metadata
            wait(call, version)
        finished, attempt = call.outcome(), call.current
        # A call that we ended keeps the headers that had come.
        return (attempt.raw if attempt and attempt.raw else finished).initial_metadata()

    def trailing_metadata(self) -> Any:
        return self._call.outcome().trailing_metadata()

    def code(self) -> Any:
        return self._call.outcome().code()

    def details(self) -> Any:
        return self._call.outcome().details()

    def debug_error_string(self) -> Any:
        return self._call.outcome().debug_error_string()

    def result(self, timeout: float | None = None) -> Any:
        return self._unless_cancelled(timeout).result()

    def exception(self, timeout: float | None = None) -> Any:
        return self._unless_cancelled(timeout).exception()

    def traceback(self, timeout: float | None = None) -> TracebackType | None:
        return self._unless_cancelled(timeout).traceback()  # type: ignore[no-any-return]

    def _unless_cancelled(self, timeout: float | None) -> Any:
        held = self._held
        wait_until_done(held, timeout)
        if type(held) is DirectCall and held.call is None:
            return held.raw
        finished = self._call.outcome()
        if self._call.cancelled:
            raise grpc.FutureCancelledError
        return finished

    def __repr__(self) -> str:
        return (
            repr(self._call.outcome())
            if self._call.done
            else f"<grpc_steady call of {self._call.route.name}>"
        )

    __str__ = __repr__

    def __del__(self) -> None:
        call = self._held.call or self._held
        if not call.settled:
            call.core.runtime.call_from_finalizer(partial(call.abort, COLLECTED, cancelled=True))


class Responses(Future):
    _held: SyncStreamCall

    def __iter__(self) -> Responses:
        return self

    def __next__(self) -> Any:
        call = self._held
        if call.direct is not None:
            try:
                response = next(call.direct)
            except StopIteration, grpc.RpcError:
                call.reader_saw_end(call.current)
            else:
                call.responding.streamed = True
                return response
        elif (response := call.read()) is not END:
            return response
        finished = call.outcome()
        if call.failure_of(finished) is None:
            raise StopIteration
        # Callers ask a stream's error whether they cancelled it.
        raise self if call.cancelled else finished

    next = __next__
