"""Passes calls of any kind on to the upstream, with faults on the way."""

from __future__ import annotations

import asyncio
import sys
from functools import partial
from typing import Any

import grpc

from grpc_slow.faults import Faults
from grpc_slow.serving import standard
from grpc_slow.serving.calls import Call, Gate
from grpc_slow.serving.endless import EndlessCalls
from grpc_slow.serving.upstream import Upstream, UpstreamCall
from grpc_steady._support import wire

_NEVER_FAULTY = (*(f"/{name}/" for name in (standard.HEALTH, *standard.REFLECTION)), wire.HEARTBEAT_METHOD)

# grpcio shows empty headers and no headers alike. They differ, because headers end a client's retries. So
# empty ones go out with the first reply, or after this long without a reply or a status.
_EMPTY_HEADERS_WAIT = 0.05


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, upstream: Upstream, gate: Gate, endless: EndlessCalls) -> None:
        self._endless = endless
        self._upstream = upstream
        self._gate = gate
        self._side_gate = Gate(Faults(), max_calls=sys.maxsize, workers=None)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler[Any, Any]:
        path = handler_call_details.method
        gate = self._side_gate if path.startswith(_NEVER_FAULTY) else self._gate
        handler = gate.handler(path.lstrip("/"), partial(self._forward, path))
        if path == f"/{standard.HEALTH}/Watch":
            handler = self._endless.endable(handler)
        return grpc.stream_stream_rpc_method_handler(handler)

    async def _forward(self, path: str, _: object, call: Call) -> None:
        """Each way holds one message at a time, so flow control reaches from one end to the other."""
        await call.hold()
        context = call.context
        onward = self._upstream.call(path, context.invocation_metadata() or (), context.time_remaining())
        sending = asyncio.create_task(onward.send_all(call.requests()))
        try:
            await _pass_replies(onward, call)
            status = self._upstream.explained(await onward.status())
            await call.before_status()
        finally:
            sending.cancel()
            onward.cancel()
        context.set_code(status.code)
        context.set_details(status.details)
        context.set_trailing_metadata(status.trailers)


async def _pass_replies(onward: UpstreamCall, call: Call) -> None:
    headers = await onward.headers()
    # A lost reply loses its headers too, or grpcio's own retries would not send the call again.
    if headers and not call.effect.loss:
        await call.send_headers(headers)
    if call.headers_sent or call.effect.loss:
        reply = await onward.next_reply()
    else:
        reply = await _first_reply_or_empty_headers(onward, call)
    while reply is not None:
        await call.before_reply()
        await call.write(reply)
        reply = await onward.next_reply()


async def _first_reply_or_empty_headers(onward: UpstreamCall, call: Call) -> bytes | None:
    sending: list[asyncio.Task[None]] = []

    def send_headers() -> None:
        if not onward.ended:
            sending.append(asyncio.create_task(call.send_headers(())))

    timer = asyncio.get_running_loop().call_later(_EMPTY_HEADERS_WAIT, send_headers)
    try:
        return await onward.next_reply()
    finally:
        timer.cancel()
        if sending:
            await sending[0]
