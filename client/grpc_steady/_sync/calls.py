"""How calls start grpcio calls on threads, and how a thread waits for one."""

import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any, Self

import grpc

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call import Call
from grpc_steady._call.direct import DirectCall
from grpc_steady._call.dispatcher import Admitted, Dispatcher
from grpc_steady._call.outcome import Step
from grpc_steady._call.replay import ReplayBuffer
from grpc_steady._call.request import Binding, CallOptions, Metadata
from grpc_steady._call.seeker import Answered
from grpc_steady._call.stream import StreamCall
from grpc_steady._call.waitable import Callbacks, Waitable
from grpc_steady._support import grpcio_headers, grpcio_internals, wire
from grpc_steady._support.fork_gate import fork_gate
from grpc_steady._support.log import logger
from grpc_steady._support.status import CANNOT_ITERATE, CHANNEL_CLOSED, Pairs
from grpc_steady._support.worker import in_background, timers

END = object()
_SIGNAL_POLL = 0.1  # how late Ctrl-C may be
_START_WAIT = 1.0  # for grpcio to hand over a call that it has begun to feed


def wait(call: Waitable, version: int, timeout: float = -1) -> None:
    """Block until the call changes from `version`, or the time is up. It may also return early."""
    # A signal that comes just before the wait does not end it, so the thread that handles them looks up.
    if not 0 <= timeout < _SIGNAL_POLL and threading.get_ident() == threading.main_thread().ident:
        timeout = _SIGNAL_POLL
    signal = threading.Lock()
    signal.acquire()
    wake = signal.release
    if call.watch(version, wake) and not signal.acquire(timeout=timeout):
        call.unwatch(wake)


def wait_until_done(held: SyncCall | DirectCall[SyncCall], timeout: float | None) -> None:
    ends = None if timeout is None else held.core.now() + timeout
    while True:
        call = held.call or held
        version = call.version
        if call.done:
            return
        if call.call is not None:
            continue
        if ends is None:
            wait(call, version)
        elif (left := ends - call.core.now()) > 0:
            wait(call, version, min(left, threading.TIMEOUT_MAX))
        else:
            raise grpc.FutureTimeoutError


class BlockingAttempt:
    """A blocking grpcio call that others can cancel.

    A future would cost a thread, and would never finish for a caller inside another future's callback.
    """

    def __init__(self, run: Callable[[Step], None], multicallable: Any, arguments: tuple[Any, ...]) -> None:
        self.interrupter = grpcio_internals.Interrupter(multicallable)
        self.cancel = self.interrupter.cancel
        self._start, self._multicallable, self._arguments = run, multicallable, arguments

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._start(partial(self._run, callback))

    def _run(self, callback: Callable[[Any], None]) -> None:
        try:
            self.response, self.finished = self._multicallable.with_call(*self._arguments)
        except grpc.RpcError as error:
            self.finished = error.with_traceback(None)
        except ValueError:  # its connection has been closed
            self.finished = grpcio_internals.sync_error(CHANNEL_CLOSED)
        callback(self.finished)


class SyncCall(Call):
    _chores: list[Step] | None = None
    """The attempts that a blocked caller is to make on its own thread."""
    _outcome: Any = None

    def _open(self, attempt: Attempt, timeout: float | None, metadata: Metadata | None) -> Any:
        channel, route = attempt.connection.channel, self.route
        arguments = (self._requests_for(attempt), timeout, metadata, self.credentials, None, self.compression)
        if self._chores is not None:
            run = in_background if attempt.kind == "hedge" else self._chores.append
            return BlockingAttempt(run, channel.new_multicallable(route, self.binding), arguments)
        multicallable = channel.multicallable(route, self.binding)
        return multicallable(*arguments) if route.streams_responses else multicallable.future(*arguments)

    def _requests_for(self, attempt: Attempt) -> Any:
        return self.payload

    failure_of = staticmethod(grpcio_internals.sync_failure)

    @staticmethod
    def trailers_of(raw: Any, /) -> Pairs:
        return grpcio_internals.sync_status(raw).trailing_metadata

    def _open_place(
        self, connection: Connection, timeout: float, headers: Metadata, answered: Answered
    ) -> Callable[[], object]:
        take_place = connection.channel.grpcio.unary_stream(wire.PLACE_METHOD)
        place = take_place(b"", timeout, self._metadata + headers, self.credentials)

        def listen() -> None:
            """grpcio has no callback for response headers."""
            answer = dict(place.initial_metadata() or ()).get(wire.TICKET_HEADER) or place.code()
            with fork_gate.working():
                answered(answer)

        threading.Thread(target=listen, name="grpc-steady-place", daemon=True).start()
        cancel: Callable[[], object] = place.cancel
        return cancel

    def _has_headers(self, raw: Any) -> bool:
        return grpcio_headers.sync_has_headers(raw.interrupter if type(raw) is BlockingAttempt else raw)

    def _take(self, step: Step) -> None:
        # The user's hooks and callbacks must not hold up the timers of the whole process.
        if threading.get_ident() == timers.thread_id and getattr(step, "func", None) != self._send:
            in_background(step)
        else:
            step()

    def _blocks(self) -> bool:
        return self._chores is not None

    def _finish(self) -> None:
        self.payload = None  # a finished future may be kept for long
        super()._finish()

    def _call_back(self, callbacks: Callbacks) -> None:
        # As in grpcio, not on the thread that cancels or closes: it may hold a lock that they need.
        if self.cancelled or self.core.closed:
            in_background(partial(super()._call_back, callbacks))
        else:
            super()._call_back(callbacks)

    def outcome(self) -> Any:
        """Wait for the finished grpcio call, or the error in its place."""
        if not self.done:
            wait_until_done(self, None)
        if self.failure is None:
            assert self.current is not None
            raw = self.current.raw
            return raw.finished if type(raw) is BlockingAttempt else raw
        if self._outcome is None:
            self._outcome = grpcio_internals.sync_error(self.failure)
        return self._outcome

    def block(self) -> tuple[Any, Any]:
        """Run the call on this thread, and return what `with_call` returns."""
        if self._chores is None:
            self._chores = []
        chores = self._chores
        try:
            if not self.attempts:
                self.start()
            while True:
                version = self.version
                if self.done:
                    break
                if chores:
                    chores.pop(0)()
                else:
                    wait(self, version)
        except BaseException:
            self.cancel()
            raise
        finished = self.outcome()
        if finished.code() is grpc.StatusCode.OK:
            return finished.result(), finished
        raise grpcio_internals.sync_error(self.failure or grpcio_internals.sync_status(finished))


class BlockingCall(SyncCall):
    """One that another thread may hedge before its caller comes to `block`."""

    def __init__(self, core: Dispatcher, binding: Binding, admitted: Admitted, options: CallOptions) -> None:
        super().__init__(core, binding, admitted, options)
        self._chores = []


class SyncStreamCall(SyncCall, StreamCall):
    _reading: Attempt | None = None

    def taking(self, request: Any) -> Self:
        self.keep(request)
        if self.requests is not None:
            self._source, self._pulling, self._context = request, threading.Lock(), copy_context()
        return self

    def _requests_for(self, attempt: Attempt) -> Any:
        return self.payload if self.requests is None else self._feed(attempt)

    def _feed(self, attempt: Attempt) -> Iterator[bytes]:
        """Runs on the thread that grpcio starts for an attempt's requests."""
        requests = self.requests
        assert requests is not None
        while attempt.code is None:
            self._pull(attempt, requests)
            payload = self.next_request(attempt)
            if payload is not None:
                yield payload
            elif self.has_sent_all(attempt):
                return
        # Returning half-closes, so first make sure that the server sees a cancel.
        version = self.version
        if attempt.raw is None:
            wait(self, version, _START_WAIT)
        if attempt.raw is None:
            raise RuntimeError("the call was given up while it started")  # grpcio then cancels it
        attempt.raw.cancel()

    def _pull(self, attempt: Attempt, requests: ReplayBuffer) -> None:
        if requests.unsent:
            return
        # An earlier attempt's thread may still be inside the caller's iterator. What it gets is kept for us.
        with self._pulling:
            if requests.unsent or requests.finished or attempt.code is not None:
                return
            try:
                self.add_request(self._context.run(next, self._source))
            except StopIteration:
                requests.finished = True
            except Exception:
                logger.exception(CANNOT_ITERATE.details)
                self.abort(CANNOT_ITERATE)

    def read(self) -> Any:
        """The next response, or END."""
        while True:
            version, attempt = self.version, self.current
            if self.route.sets_timers:
                self.reading_since = min(self.reading_since, self.core.now())
            readable = attempt is not None and attempt.raw is not None and self.failure is None
            if attempt and readable and (response := self._read_from(attempt)) is not END:
                return response
            if self.done and (attempt is self.current or self.failure):
                return END
            wait(self, version)

    def _read_from(self, attempt: Attempt) -> Any:
        self._reading, ended = attempt, False
        try:
            response = next(attempt.raw)
            return response if self.accept(attempt, response) else END
        except StopIteration, grpc.RpcError:
            ended = True
            return END
        finally:
            self._reading = None
            if ended or attempt.raw.done():
                self.reader_saw_end(attempt)

    def raw_ended(self, attempt: Attempt, raw: Any) -> None:
        # A response that the reader is about to take must count before the next attempt is made.
        if attempt is not self._reading:
            super().raw_ended(attempt, raw)

    def reader_saw_end(self, attempt: Attempt | None) -> None:
        assert attempt is not None
        # After a response that it cannot parse, grpcio calls back only once the server has finished.
        self.raw_ended(attempt, attempt.raw)
