"""`Admission` for `grpc.server`."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from time import monotonic
from typing import Any, NoReturn

import grpc

from grpc_steady._policy import checks
from grpc_steady._support import grpcio_server, wire
from grpc_steady._support.log import logger
from grpc_steady._support.worker import Worker
from grpc_steady.server._desk import REFUSAL_CODE, Desk, Handler, Visitor
from grpc_steady.server._handlers import behaviour_of, with_behaviour
from grpc_steady.server._line import DEFAULT_MAX_WAITING, State
from grpc_steady.server.events import Event, Load


class _Thread(threading.local):
    started: float | None = None
    """When its job got a worker, until it gives that back."""


_this_thread = _Thread()

# Not the channels' thread: ending a call takes the lock under which grpcio runs interceptors, and an
# interceptor may be waiting for a channel.
timers = Worker("grpc-steady-admission")
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=timers.reset)


class Admission(grpc.ServerInterceptor):
    """Works on `workers` calls at once. A grpc-steady channel takes the rest to a server that has room.

    Unary calls count, but for health, reflection and channelz; `methods` maps patterns to other choices.
    Calls that count run on `workers` threads of their own, or on `threads`, and leave the server's pool
    to the rest. Up to `max_waiting` of them wait in line, without a thread.
    """

    def __init__(
        self,
        workers: int,
        *,
        methods: Mapping[str, bool] | None = None,
        max_waiting: int = DEFAULT_MAX_WAITING,
        on_event: Callable[[Event], object] | None = None,
        threads: Executor | None = None,
    ) -> None:
        grpcio_server.check()
        checks.instance("threads", threads, Executor, type(None))
        self._desk = Desk(workers, methods, max_waiting, on_event, timers.call_later)
        self._threads = threads or ThreadPoolExecutor(workers, thread_name_prefix="grpc-steady-worker")
        self._places = _place_handler(self._desk)

    def load(self) -> Load:
        return self._desk.load()

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Handler | None],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Handler | None:
        path = handler_call_details.method
        if path == wire.PLACE_METHOD:
            return self._places
        return self._desk.handler_for(path, continuation(handler_call_details), self._counted)

    def _counted(self, method: str, handler: Handler) -> Handler:
        desk, behaviour = self._desk, behaviour_of(handler)

        def run(request: object, context: grpc.ServicerContext, *callback: object) -> object:
            if (started := _this_thread.started) is not None:
                result = behaviour(request, context, *callback)
                if not handler.response_streaming:  # the next call can be fetched while this is answered
                    _this_thread.started = None
                    desk.finish(method, started)
            elif handler.response_streaming and not callback:
                result = stream_in_turn(request, context)
            else:
                with _turn_on_this_thread(desk, method, handler, context):
                    result = behaviour(request, context, *callback)
            desk.greet(context)
            return result

        def stream_in_turn(request: object, context: grpc.ServicerContext) -> Iterator[object]:
            with _turn_on_this_thread(desk, method, handler, context):
                yield from behaviour(request, context)

        threads = getattr(behaviour, "experimental_thread_pool", None) or self._threads
        vars(run).update(
            experimental_thread_pool=_Door(desk, method, handler, threads),
            experimental_non_blocking=getattr(behaviour, "experimental_non_blocking", False),
        )
        return with_behaviour(handler, run)


class _Door(ThreadPoolExecutor):
    """Holds a method's jobs back until it is their turn. It has no threads, but grpcio demands this class."""

    def __init__(self, desk: Desk, method: str, handler: Handler, threads: Executor) -> None:
        self._desk, self._method, self._handler, self._workers = desk, method, handler, threads

    def submit(self, run: Callable[..., Any], /, *job: Any, **_: Any) -> Future[Any]:
        desk = self._desk
        if desk.walk_in(self._method) and (running := self._start(run, job)):
            return running
        call, ended = grpcio_server.PendingCall(job), Future[None]()

        def wake(visitor: Visitor, state: State) -> None:
            if state is State.ADMITTED:
                if running := self._start(run, job):
                    running.add_done_callback(lambda _: ended.set_result(None))
                    return
                call.end(grpc.StatusCode.UNAVAILABLE, "the server has no thread to run this call on", ())
            elif state is State.REFUSED:
                call.end(REFUSAL_CODE, *visitor.refusal())
            ended.set_result(None)

        visitor = desk.add_call(self._method, self._handler, call.context, wake)
        call.context.add_callback(functools.partial(desk.leave, visitor))
        return ended

    def _start(self, run: Callable[..., Any], job: tuple[Any, ...]) -> Future[None] | None:
        try:
            return self._workers.submit(self._work, run, job)
        except RuntimeError:  # the pool has been shut down
            timers.call_later(0, self._desk.give_back)  # at once, it would recurse through the whole line
            return None

    def _work(self, run: Callable[..., Any], job: tuple[Any, ...]) -> None:
        _this_thread.started = started = monotonic()
        try:
            run(*job)
        finally:
            if _this_thread.started is not None:
                _this_thread.started = None
                self._desk.finish(self._method, started)


@functools.cache
def _warn_of_wrapper() -> None:
    logger.warning(
        "An interceptor before Admission wraps handlers without functools.wraps, so calls wait on the "
        "server's threads and cannot be sent on while those are busy. Put Admission before it."
    )


@contextlib.contextmanager
def _turn_on_this_thread(
    desk: Desk, method: str, handler: Handler, context: grpc.ServicerContext
) -> Iterator[None]:
    _warn_of_wrapper()
    if not desk.walk_in(method):
        states: queue.SimpleQueue[State] = queue.SimpleQueue()
        visitor = desk.add_call(method, handler, context, lambda _, state: states.put(state))
        if not context.add_callback(functools.partial(desk.leave, visitor)):
            desk.leave(visitor)
        state = states.get()
        if state is State.GONE:
            context.abort(grpc.StatusCode.CANCELLED, "the caller has left")
        if state is State.REFUSED:
            details, trailers = visitor.refusal()
            context.set_trailing_metadata(trailers)
            context.abort(REFUSAL_CODE, details)
    started = monotonic()
    try:
        yield
    finally:
        desk.finish(method, started)


def _place_handler(desk: Desk) -> Handler:
    def keep_no_place(requests: object, context: grpc.ServicerContext) -> NoReturn:
        """It runs only behind a wrapper that hides the door, where a place would hold a thread."""
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "this server keeps no places")

    vars(keep_no_place).update(experimental_thread_pool=_PlaceDoor(desk))
    return grpc.stream_stream_rpc_method_handler(keep_no_place)


class _PlaceDoor(ThreadPoolExecutor):
    """Answers a place's stream itself, and never runs its job."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def submit(self, run: Callable[..., Any], /, *job: Any, **_: Any) -> Future[Any]:
        stream, ended = grpcio_server.PendingCall(job), Future[None]()
        ended.set_result(None)  # or it would count towards the server's maximum_concurrent_rpcs

        def wake(place: Visitor, state: State) -> None:
            if state is State.OFFERED:
                with contextlib.suppress(grpc.RpcError):  # it has just been cancelled
                    stream.context.send_initial_metadata(place.ticket_headers())
            else:
                stream.end(grpc.StatusCode.OK, "", ())

        place = self._desk.add_place(stream.context, wake)
        stream.context.add_callback(functools.partial(self._desk.leave, place))
        return ended
