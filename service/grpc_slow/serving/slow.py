"""The service slow.v1.Slow."""

from __future__ import annotations

from functools import partial
from time import monotonic
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from grpc_slow import messages
from grpc_slow.faults import Fault
from grpc_slow.limits import MAX_COUNT, MAX_SECONDS, MAX_SIZE, BadInput, short, within
from grpc_slow.serving.calls import Call, Context, Gate
from grpc_slow.serving.records import Runs
from grpc_slow.v1 import slow_pb2

SERVICE = "slow.v1.Slow"
METHODS = ("Get", "Put", "Post", "Download", "Upload", "Chat")
_DEFAULT_COUNT = 10

Request = (
    slow_pb2.GetRequest
    | slow_pb2.PutRequest
    | slow_pb2.PostRequest
    | slow_pb2.DownloadRequest
    | slow_pb2.UploadRequest
    | slow_pb2.ChatRequest
)
AnyRequest = TypeVar("AnyRequest", bound=Request)


def _parse[AnyRequest: Request](kind: type[AnyRequest], data: bytes) -> AnyRequest:
    """Left to grpcio, a corrupt request would be UNKNOWN, with a traceback in the log."""
    request = kind()
    try:
        request.ParseFromString(data)
    except DecodeError:
        raise BadInput(f"the request is not a valid slow.v1.{kind.__name__}") from None
    return request


class _Exchange:
    """The requests that one call has brought so far, and the reply that they earn."""

    call_id = ""
    run = 0
    size = 0
    received = 0
    received_bytes = 0

    def __init__(self, call: Call, runs: Runs) -> None:
        self._call = call
        self._runs = runs

    def take(self, request: Request, **pace: Any) -> None:
        """Check the request, record the run, and add what it asks for to the call's effect."""
        call, effect = self._call, self._call.effect
        delay = 0.0
        if request.HasField("delay"):
            delay = messages.seconds(request.delay)
            within("delay", delay, MAX_SECONDS, " s")
        if size := request.size:
            within("size", size, MAX_SIZE, " bytes")
        fields = pace | messages.failure_fields(request.failure) if request.HasField("failure") else pace
        fault = Fault(**fields) if fields else None

        if not self.received and (call_id := request.id):
            short("id", call_id)
            self.call_id = call_id
            if not effect.refusal:
                self.run = self._runs.add(call_id)
        self.received += 1
        self.received_bytes += len(request.payload)
        self.size = size
        effect.delay += delay
        if fault:
            effect.add(fault, max(call.attempt, self.run))

    def reply(self, server: str, number: int = 0) -> slow_pb2.Reply:
        call = self._call
        reply = slow_pb2.Reply(
            server=server,
            connection=call.peer,
            attempt=call.attempt,
            id=self.call_id,
            number=number,
            received=self.received,
            received_bytes=self.received_bytes,
            payload=bytes(self.size or call.effect.size),
        )
        messages.set_seconds(reply.connection_age, monotonic() - call.connected_at)
        if call.deadline_left is not None:
            messages.set_seconds(reply.deadline_left, call.deadline_left)
        return reply


class Slow:
    def __init__(self, name: str, gate: Gate, runs: Runs) -> None:
        self._name = name
        self._gate = gate
        self._runs = runs

    def handlers(self) -> grpc.GenericRpcHandler:
        methods: dict[str, tuple[Any, Any]] = {
            "Get": (grpc.unary_unary_rpc_method_handler, partial(self._unary, slow_pb2.GetRequest)),
            "Put": (grpc.unary_unary_rpc_method_handler, partial(self._unary, slow_pb2.PutRequest)),
            "Post": (grpc.unary_unary_rpc_method_handler, partial(self._unary, slow_pb2.PostRequest)),
            "Download": (grpc.unary_stream_rpc_method_handler, self._download),
            "Upload": (grpc.stream_unary_rpc_method_handler, self._upload),
            "Chat": (grpc.stream_stream_rpc_method_handler, self._chat),
        }
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            name: kind(
                self._gate.handler(f"{SERVICE}/{name}", serve),
                response_serializer=slow_pb2.Reply.SerializeToString,
            )
            for name, (kind, serve) in methods.items()
        }
        handlers["Runs"] = grpc.unary_unary_rpc_method_handler(
            self._count_runs, slow_pb2.RunsRequest.FromString, slow_pb2.RunsReply.SerializeToString
        )
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    async def _unary(self, kind: type[Request], data: bytes, call: Call) -> slow_pb2.Reply:
        exchange = _Exchange(call, self._runs)
        exchange.take(_parse(kind, data))
        await call.hold()
        await call.before_reply()
        return exchange.reply(self._name)

    async def _download(self, data: bytes, call: Call) -> None:
        request = _parse(slow_pb2.DownloadRequest, data)
        count = request.count if request.HasField("count") else _DEFAULT_COUNT
        within("count", count, MAX_COUNT)
        within("start", request.start, count)
        exchange = _Exchange(call, self._runs)
        exchange.take(request, **messages.pace_fields(request.pace))
        await call.hold()
        for number in range(request.start, count):
            await call.before_reply()
            await call.write(exchange.reply(self._name, number))
        await call.before_status()

    async def _upload(self, _: object, call: Call) -> slow_pb2.Reply:
        exchange = _Exchange(call, self._runs)
        await call.hold()
        async for data in call.requests():
            exchange.take(_parse(slow_pb2.UploadRequest, data))
            await call.hold()
        await call.before_reply()
        return exchange.reply(self._name)

    async def _chat(self, _: object, call: Call) -> None:
        exchange = _Exchange(call, self._runs)
        await call.hold()
        async for data in call.requests():
            exchange.take(_parse(slow_pb2.ChatRequest, data))
            await call.hold()
            await call.before_reply()
            await call.write(exchange.reply(self._name, call.replies))
        await call.before_status()

    async def _count_runs(self, request: slow_pb2.RunsRequest, context: Context) -> slow_pb2.RunsReply:
        return slow_pb2.RunsReply(runs={call_id: self._runs.count(call_id) for call_id in request.ids})
