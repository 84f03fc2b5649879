"""Interceptors for `grpc.server`."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, Protocol

import grpc

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration
from grpc_steady.server import _notice as rules
from grpc_steady.server._handlers import under_deadline


class Health(Protocol):
    def enter_graceful_shutdown(self) -> None: ...


class Drain(grpc.ServerInterceptor):
    """Stops a server without losing calls. Put it first among the interceptors, and call `stop`.

    `health` is the server's `grpc_health.v1.health.HealthServicer`, if it has one. `notice` is how long
    clients get to move away, and `grace` how long open calls then get to end.
    """

    def __init__(
        self,
        health: Health | None = None,
        *,
        notice: Duration = rules.DEFAULT_NOTICE,
        grace: Duration = rules.DEFAULT_GRACE,
    ) -> None:
        self._health = health
        self._notice = rules.Notice(checks.duration("notice", notice, least=0))
        self._grace = checks.duration("grace", grace, least=0)
        self._refusals = ThreadPoolExecutor(1, thread_name_prefix="grpc-steady-drain")

    def stop(self, server: grpc.Server) -> None:
        """Go NOT_SERVING, let clients move away, and return once `server` has stopped."""
        self._notice.give()
        if self._health is not None:
            self._health.enter_graceful_shutdown()
        for wait in self._notice.waits():
            time.sleep(wait)
        server.stop(self._grace).wait()
        self._refusals.shutdown()

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], grpc.RpcMethodHandler[Any, Any] | None],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        trailers = self._notice.refusal(handler_call_details)
        if trailers is None:
            return continuation(handler_call_details)

        def refuse(requests: object, context: grpc.ServicerContext) -> NoReturn:
            context.set_trailing_metadata(trailers)
            context.abort(rules.REFUSAL_CODE, rules.REFUSAL_DETAILS)

        # A refusal must not queue behind the slow calls that fill the server's own pool.
        refuse.experimental_thread_pool = self._refusals  # type: ignore[attr-defined]
        return grpc.stream_stream_rpc_method_handler(refuse)


class PassDeadline(grpc.ServerInterceptor):
    """Runs each handler inside `grpc_steady.deadline`, so its own calls get only the time that is left."""

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], grpc.RpcMethodHandler[Any, Any] | None],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        return under_deadline(continuation(handler_call_details))
