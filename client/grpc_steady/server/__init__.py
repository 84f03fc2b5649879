"""For your own grpcio servers: sound options, a drain that loses no call, and deadlines that travel on."""

from grpc_steady.server import aio
from grpc_steady.server._settings import options
from grpc_steady.server._sync import Drain, PassDeadline

__all__ = ["Drain", "PassDeadline", "aio", "options"]
