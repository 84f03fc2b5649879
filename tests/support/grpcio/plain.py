import grpc
import pytest
from grpc_health.v1 import health_pb2

from grpc_steady._policy.options import connection_options, settle
from grpc_steady._support import grpcio_internals
from tests.conformance.peer import METHOD, PATIENCE, hang

OWN_CONNECTION = ("grpc.use_local_subchannel_pool", 1)
NONCE = "0123456789abcdef"


def our_options(policy=None, options=None, ping_interval=None):
    return connection_options(settle(policy, options), nonce=NONCE, ping_interval=ping_interval)


def call(channel, request=b"x", method=METHOD, **options):
    return channel.unary_unary(method)(request, **{"timeout": PATIENCE, **options})


def failure(channel, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(channel, *arguments, **options)
    return grpcio_internals.sync_status(raised.value)


def state(channel):
    return grpcio_internals.STATES[grpcio_internals.state_reader(channel)(False)]


def not_serving():
    """A handler for a health service that says NOT_SERVING."""

    def watch(request, context):
        yield health_pb2.HealthCheckResponse(status="NOT_SERVING").SerializeToString()
        hang(request, context)

    handlers = {"Watch": grpc.unary_stream_rpc_method_handler(watch)}
    return grpc.method_handlers_generic_handler("grpc.health.v1.Health", handlers)
