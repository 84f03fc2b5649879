"""Listens, gives each call a task, and stops."""

import asyncio
import logging
import sys
from typing import Any, NamedTuple, cast

import grpc
from h2.errors import ErrorCodes

import grpc_steady.server
from grpc_slow import addresses
from grpc_slow.faults import Faults
from grpc_slow.proxy import admin
from grpc_slow.proxy.context import Aborted, StreamContext
from grpc_slow.proxy.downstream import Downstream
from grpc_slow.proxy.forwarding import Forwarding
from grpc_slow.proxy.http2 import Stream
from grpc_slow.proxy.upstream import Upstream
from grpc_slow.serving import ports, standard, tls
from grpc_slow.serving.admin import Admin
from grpc_slow.serving.calls import Call, Context, Gate
from grpc_slow.settings import Settings
from grpc_steady._support import wire

_NEVER_FAULTY = (*(f"/{name}/" for name in (standard.HEALTH, *standard.REFLECTION)), wire.HEARTBEAT_METHOD)
_HEALTH_WATCH = f"/{standard.HEALTH}/Watch"
_SHUTTING_DOWN = (grpc.StatusCode.UNAVAILABLE, "the server is shutting down")
_GOAWAY_REASON = "Server shutdown"  # as grpcio says it
_BACKLOG = 4096  # Linux's own limit by default; asyncio's 100 would drop a burst of connections

_log = logging.getLogger(__name__)


class _CallDetails(NamedTuple):
    method: str
    invocation_metadata: tuple[tuple[str, str], ...]


class Proxy:
    """`own_admin` is served on the main port, in place of the upstream's."""

    def __init__(self, target: str, settings: Settings, gate: Gate, own_admin: Admin | None) -> None:
        self._settings = settings
        self._gate = gate
        self._side_gate = Gate(Faults(), max_calls=sys.maxsize, workers=None)
        self._admin = own_admin
        self._tls = tls.server_context(settings)
        self._upstream = Upstream(target, settings)
        self._drain = grpc_steady.server.aio.Drain(notice=settings.drain_notice, grace=settings.drain_grace)
        self._listeners: list[asyncio.Server] = []
        self._connections: set[Downstream] = set()
        self._calls: dict[asyncio.Task[None], StreamContext] = {}
        self._gave_notice = self._leaving = False

    async def start(self) -> str:
        """Return the address that it listens on, with the port filled in."""
        loop, address = asyncio.get_running_loop(), self._settings.listen

        def accept() -> Downstream:
            return Downstream(self._settings, self._add_connection, self._add_call)

        for listener in ports.bind(address):
            serve = loop.create_unix_server if address.startswith("unix:") else loop.create_server
            self._listeners.append(await serve(accept, sock=listener, ssl=self._tls, backlog=_BACKLOG))
        if address.startswith("unix:"):
            return address
        return addresses.join(addresses.split(address)[0], self._listeners[0].sockets[0].getsockname()[1])

    async def drain(self) -> None:
        """Stop serving without losing a call. `stop` must still follow."""
        self._gave_notice = True
        await self._drain.give_notice()
        self._stop_listening()
        for connection in list(self._connections):
            connection.go_away(_GOAWAY_REASON)
        for task, context in self._calls.items():
            if context.path == _HEALTH_WATCH:  # it would never end by itself
                context.end_with(*_SHUTTING_DOWN)
                task.cancel()
        if closings := [connection.closed for connection in self._connections]:
            await asyncio.wait(closings, timeout=self._settings.drain_grace)

    async def stop(self) -> None:
        """Cut whatever is still open."""
        self._stop_listening()
        endings: list[asyncio.Future[None]] = [*self._calls]
        for connection in list(self._connections):
            connection.cut(ErrorCodes.NO_ERROR, _GOAWAY_REASON)
            connection.transport.abort()
            endings.append(connection.closed)
        for listener in self._listeners:
            listener.abort_clients()  # those still in their TLS handshake
        if endings:
            await asyncio.wait(endings)
        await self._upstream.close()

    def _stop_listening(self) -> None:
        self._leaving = True
        for listener in self._listeners:
            listener.close()

    def _add_connection(self, connection: Downstream) -> None:
        self._connections.add(connection)
        connection.closed.add_done_callback(lambda _: self._connections.discard(connection))
        if self._leaving:
            connection.go_away(_GOAWAY_REASON)

    def _add_call(self, connection: Downstream, stream: Stream) -> None:
        context = StreamContext(connection, stream)
        task = asyncio.create_task(self._serve(context))
        self._calls[task] = context
        task.add_done_callback(self._calls.pop)
        stream.on_broken = task.cancel

    async def _serve(self, context: StreamContext) -> None:
        try:
            async with asyncio.timeout(context.time_remaining()):
                await self._route(context)
        except Aborted as end:
            context.end_with(end.code, end.details, end.trailers)
        except TimeoutError:
            context.end_with(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")
        except Exception:
            _log.exception("a call failed in the proxy")
            context.stream.reset(ErrorCodes.INTERNAL_ERROR)

    async def _route(self, context: StreamContext) -> None:
        async def forward(_: object, call: Call) -> None:
            await Forwarding(self._upstream, self._settings.max_request_size, context, call).run()

        path = context.path
        if self._gave_notice:
            await self._refuse_if_draining(context)
        if self._admin and path in admin.METHODS:
            await admin.answer(self._admin, context)
        else:
            gate = self._side_gate if path.startswith(_NEVER_FAULTY) else self._gate
            await gate.handler(path.lstrip("/"), forward)(None, cast(Context, context))

    async def _refuse_if_draining(self, context: StreamContext) -> None:
        """Ask `Drain` as a grpcio server would. It gives a handler only to a call that it refuses."""

        async def no_handler(_: object) -> None:
            return None

        details: Any = _CallDetails(context.path, context.invocation_metadata())
        refusal: Any = await self._drain.intercept_service(no_handler, details)
        if refusal:
            await refusal.stream_stream(None, context)
        if self._leaving and context.path == _HEALTH_WATCH:
            raise Aborted(*_SHUTTING_DOWN)
