"""Wraps method handlers of any kind and style, and makes one run under its caller's deadline."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any

import grpc

from grpc_steady._call.deadlines import current_deadline, deadline

_KINDS = {
    (False, False): ("unary_unary", grpc.unary_unary_rpc_method_handler),
    (False, True): ("unary_stream", grpc.unary_stream_rpc_method_handler),
    (True, False): ("stream_unary", grpc.stream_unary_rpc_method_handler),
    (True, True): ("stream_stream", grpc.stream_stream_rpc_method_handler),
}
# For a call without a deadline, a sync server reports centuries where an aio server reports None.
AS_GOOD_AS_NO_DEADLINE = 10**9


def behaviour_of(handler: grpc.RpcMethodHandler[Any, Any]) -> Callable[..., Any]:
    kind, _ = _KINDS[handler.request_streaming, handler.response_streaming]
    behaviour: Callable[..., Any] = getattr(handler, kind)
    return behaviour


def with_behaviour(
    handler: grpc.RpcMethodHandler[Any, Any], behaviour: Callable[..., Any]
) -> grpc.RpcMethodHandler[Any, Any]:
    _, make_handler = _KINDS[handler.request_streaming, handler.response_streaming]
    return make_handler(behaviour, handler.request_deserializer, handler.response_serializer)


def under_deadline(handler: grpc.RpcMethodHandler[Any, Any] | None) -> grpc.RpcMethodHandler[Any, Any] | None:
    if handler is None:
        return None
    behaviour = behaviour_of(handler)
    # grpcio treats each style of function in its own way, so the wrapper must be of the same style.
    wrapper: Callable[..., Any]
    if inspect.iscoroutinefunction(behaviour):
        wrapper = _coroutine(behaviour)
    elif inspect.isasyncgenfunction(behaviour):
        wrapper = _async_generator(behaviour)
    else:
        wrapper = _function(behaviour, handler.response_streaming)
    return with_behaviour(handler, functools.update_wrapper(wrapper, behaviour))


def _adopt_deadline(context: grpc.ServicerContext) -> None:
    """Set it for good, in variables that end with the call. A `with` could not span a stream's yields."""
    left = context.time_remaining()
    if left is not None and left < AS_GOOD_AS_NO_DEADLINE:
        with deadline(left):
            ends = current_deadline.get()
        current_deadline.set(ends)


def _coroutine(behaviour: Callable[..., Any]) -> Callable[..., Any]:
    async def run(request: object, context: grpc.ServicerContext) -> object:
        _adopt_deadline(context)
        return await behaviour(request, context)

    return run


def _async_generator(behaviour: Callable[..., Any]) -> Callable[..., Any]:
    async def run(request: object, context: grpc.ServicerContext) -> AsyncIterator[object]:
        _adopt_deadline(context)
        async with aclosing(behaviour(request, context)) as replies:
            async for reply in replies:
                yield reply

    return run


def _function(behaviour: Callable[..., Any], streams: bool) -> Callable[..., Any]:
    def run(request: object, context: grpc.ServicerContext, *callback: object) -> object:
        # An aio server runs these in pool threads, whose variables outlive the call.
        variables = contextvars.copy_context()
        variables.run(_adopt_deadline, context)
        result = variables.run(behaviour, request, context, *callback)
        # Given a callback (as grpcio's health service is), a stream sends through that and returns nothing.
        return _stepped_in(variables, iter(result)) if streams and not callback else result

    return run


def _stepped_in(variables: contextvars.Context, replies: Iterator[object]) -> Iterator[object]:
    end = object()
    try:
        while (reply := variables.run(next, replies, end)) is not end:
            yield reply
    finally:
        if inspect.isgenerator(replies):
            variables.run(replies.close)
