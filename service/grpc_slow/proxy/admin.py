"""Serves slow.v1.Admin on the proxy's main port, where there is no grpcio server to do so."""

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from grpc_slow.proxy import wire
from grpc_slow.proxy.context import Aborted, StreamContext
from grpc_slow.serving.admin import Admin
from grpc_slow.v1 import slow_pb2

METHODS = {
    f"/{method.containing_service.full_name}/{method.name}": method
    for method in slow_pb2.DESCRIPTOR.services_by_name["Admin"].methods
}
_MAX_REQUEST_SIZE = 2**20  # several times the largest set of faults


async def answer(admin: Admin, context: StreamContext) -> None:
    method, received = METHODS[context.path], bytearray()
    while data := await context.stream.read():
        received += data
        if len(received) > _MAX_REQUEST_SIZE:
            raise Aborted(grpc.StatusCode.RESOURCE_EXHAUSTED, "grpc-slow: an admin request is at most 1 MiB")
    message = bytes(received[wire.PREFIX_SIZE :])
    if wire.framed(message) != received:
        raise Aborted(grpc.StatusCode.UNIMPLEMENTED, "grpc-slow: send one request, without compression")
    try:
        request = message_factory.GetMessageClass(method.input_type).FromString(message)
    except DecodeError:
        details = f"the request is not a valid {method.input_type.full_name}"
        raise Aborted(grpc.StatusCode.INVALID_ARGUMENT, details) from None
    reply = await getattr(admin, method.name)(request, context)
    await context.send_initial_metadata(())
    await context.stream.send(wire.framed(reply.SerializeToString()))
    context.end_with(grpc.StatusCode.OK)
