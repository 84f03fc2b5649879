"""`Admission` for `grpc.aio.server`."""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing
from time import monotonic
from typing import Any

import grpc

from grpc_steady._policy import checks
from grpc_steady._support import wire
from grpc_steady.server._desk import REFUSAL_CODE, Desk, Handler
from grpc_steady.server._handlers import behaviour_of, with_behaviour
from grpc_steady.server._line import DEFAULT_MAX_WAITING, State
from grpc_steady.server.events import Event, Load

type Context = grpc.aio.ServicerContext[Any, Any]


class Admission(grpc.aio.ServerInterceptor):
    """`grpc_steady.server.Admission` for an aio server. `threads` is for handlers that are not async."""

    def __init__(
        self,
        workers: int,
        *,
        methods: Mapping[str, bool] | None = None,
        max_waiting: int = DEFAULT_MAX_WAITING,
        on_event: Callable[[Event], object] | None = None,
        threads: Executor | None = None,
    ) -> None:
        checks.instance("threads", threads, Executor, type(None))
        self._desk = Desk(workers, methods, max_waiting, on_event, _call_later)
        self._threads = threads or ThreadPoolExecutor(workers, thread_name_prefix="grpc-steady-worker")

    def load(self) -> Load:
        return self._desk.load()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Handler | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Handler | None:
        path = handler_call_details.method
        if path == wire.PLACE_METHOD:
            return grpc.stream_stream_rpc_method_handler(self._take_place)
        return self._desk.handler_for(path, await continuation(handler_call_details), self._counted)

    def _counted(self, method: str, handler: Handler) -> Handler:
        desk, behaviour = self._desk, behaviour_of(handler)

        async def coroutine(request: object, context: Context) -> object:
            if not desk.walk_in(method):
                await self._wait_for_turn(method, handler, context)
            started = monotonic()
            try:
                result = await behaviour(request, context)
            finally:
                desk.finish(method, started)
            desk.greet(context)
            return result

        async def generator(request: object, context: Context) -> AsyncIterator[object]:
            if not desk.walk_in(method):
                await self._wait_for_turn(method, handler, context)
            # grpcio drops a generator whose caller has left, and does not close it.
            started, task = monotonic(), asyncio.current_task()
            assert task is not None
            task.add_done_callback(lambda _: desk.finish(method, started))
            async with aclosing(behaviour(request, context)) as replies:
                async for reply in replies:
                    yield reply
            desk.greet(context)

        async def function(request: object, context: Context) -> object:
            if not desk.walk_in(method):
                await self._wait_for_turn(method, handler, context)
            started, loop = monotonic(), asyncio.get_running_loop()
            run = contextvars.copy_context().run
            try:
                work = loop.run_in_executor(
                    self._threads, run, _ThreadContext(context).serve, handler, request
                )
            except RuntimeError:  # the pool has been shut down
                desk.give_back()
                raise

            def finish(_: object) -> None:
                desk.finish(method, started)
                work.exception()  # or asyncio would log it, if the caller has left

            # A thread cannot be cancelled, so it keeps the worker even if its caller leaves.
            work.add_done_callback(finish)
            await asyncio.wait([work])
            desk.greet(context)
            return work.result()

        if inspect.iscoroutinefunction(behaviour):
            return with_behaviour(handler, coroutine)
        return with_behaviour(handler, generator if inspect.isasyncgenfunction(behaviour) else function)

    async def _wait_for_turn(self, method: str, handler: Handler, context: Context) -> None:
        decided = asyncio.Event()
        visitor = self._desk.add_call(method, handler, context, lambda *_: decided.set())
        try:
            await decided.wait()
        except asyncio.CancelledError:
            if visitor.state is State.ADMITTED:
                self._desk.give_back()
            self._desk.leave(visitor)
            raise
        if visitor.state is State.REFUSED:
            await context.abort(REFUSAL_CODE, *visitor.refusal())

    async def _take_place(self, requests: object, context: Context) -> AsyncIterator[bytes]:
        """A generator, because that is what interceptors expect of a stream."""
        states: asyncio.Queue[State] = asyncio.Queue()
        place = self._desk.add_place(context, lambda _, state: states.put_nowait(state))
        try:
            while await states.get() is State.OFFERED:
                await context.send_initial_metadata(place.ticket_headers())
        finally:
            self._desk.leave(place)
        return
        yield


def _call_later(delay: float, action: Callable[[], None]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(delay, action)


class _ThreadContext:
    """A call's context, for a handler that runs on a thread."""

    def __init__(self, context: Context) -> None:
        self._context: Any = context
        self._loop = asyncio.get_running_loop()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def serve(self, handler: Handler, request: object) -> object:
        context = self._context
        if handler.request_streaming:
            request = iter(lambda: self._on_loop(context.read()), grpc.aio.EOF)
        result = behaviour_of(handler)(request, self)
        if not handler.response_streaming:
            return result
        for reply in result:
            self._on_loop(context.write(reply))
        return None

    def abort(self, *status: Any, **keywords: Any) -> None:
        self._on_loop(self._context.abort(*status, **keywords))

    def abort_with_status(self, status: grpc.Status) -> None:
        self._on_loop(self._context.abort_with_status(status))

    def send_initial_metadata(self, metadata: Any) -> None:
        self._on_loop(self._context.send_initial_metadata(metadata))

    def add_callback(self, callback: Callable[[], object]) -> None:
        self._context.add_done_callback(lambda _: callback())

    def _on_loop(self, step: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(step, self._loop).result()
