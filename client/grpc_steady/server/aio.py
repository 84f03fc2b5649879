"""Interceptors for `grpc.aio.server`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import grpc

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration
from grpc_steady.server import _notice as rules
from grpc_steady.server._aio_admission import Admission
from grpc_steady.server._handlers import under_deadline

__all__ = ["Admission", "Drain", "PassDeadline"]


class Health(Protocol):
    async def enter_graceful_shutdown(self) -> None: ...


class Drain(grpc.aio.ServerInterceptor):
    """`grpc_steady.server.Drain` for an aio server, whose `health` is a `health.aio.HealthServicer`."""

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

    async def give_notice(self) -> None:
        """Do the first half of `stop`, for a server that has endless streams to close before the second."""
        self._notice.give()
        if self._health is not None:
            await self._health.enter_graceful_shutdown()
        for wait in self._notice.waits():
            await asyncio.sleep(wait)

    async def stop(self, server: grpc.aio.Server) -> None:
        """Go NOT_SERVING, let clients move away, and return once `server` has stopped."""
        await self.give_notice()
        await server.stop(self._grace)

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler[Any, Any] | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        trailers = self._notice.refusal(handler_call_details)
        if trailers is None:
            return await continuation(handler_call_details)

        async def refuse(requests: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
            await context.abort(rules.REFUSAL_CODE, rules.REFUSAL_DETAILS, trailers)

        return grpc.stream_stream_rpc_method_handler(refuse)


class PassDeadline(grpc.aio.ServerInterceptor):
    """`grpc_steady.server.PassDeadline` for an aio server."""

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler[Any, Any] | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        return under_deadline(await continuation(handler_call_details))
